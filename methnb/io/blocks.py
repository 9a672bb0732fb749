"""A methylation table in any format as a stream of blocks of CpGs."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from methnb.core.ids import check_unique, looks_like_probes
from methnb.errors import InputError, listing, optional_import
from methnb.io.columns import Plan, plan_columns
from methnb.io.layout import SERIES_END, Layout, find_layout
from methnb.io.samples import index_by_sample
from methnb.io.tables import BINARY, PARQUET, locate, ragged, read_table, text_rows, typed, unguard
from methnb.io.text import MISSING, encoding, reading, to_numbers


class Block(NamedTuple):
    cpgs: pd.Index
    samples: pd.Index
    values: np.ndarray
    detection: np.ndarray | None  # p-values, if asked for and present


def read_blocks(source: str | Path, notes: list[str], *, detection: bool = False) -> Iterator[Block]:
    """Stores, and delimited text and Parquet with CpGs in rows, are streamed; other layouts come as one block."""
    if Path(source).suffix == ".zarr":
        yield from _from_store(source, notes)
        return
    path, _ = locate(source)
    suffix = path.suffix.casefold()
    if suffix == ".h5ad":
        with reading(path):
            table = optional_import("anndata", "anndata").read_h5ad(path).to_df()
        table = table if looks_like_probes(table.index) else table.T
        yield Block(table.index, table.columns, table.to_numpy(), None)
    elif suffix in PARQUET:
        yield from _from_parquet(path, notes, detection)
    elif suffix in BINARY:
        yield from _from_table(path, read_table(source, _with_probes), notes, detection)
    else:
        layout = find_layout(path)
        if not layout.head:
            _ = list(itertools.islice(text_rows(path, layout), 1))  # names a ragged row, if that is the cause
            raise InputError(f"{path.name} has a header but no rows of values.")
        if looks_like_probes(pd.Index(layout.names[1:201])):
            yield _from_transposed_text(path, layout, notes)
        else:
            plan = plan_columns(path.name, layout.names, layout.head)
            yield from _blocks(
                path, plan, _text_batches(path, layout, plan, detection), notes, detection, layout.decimal
            )


def _from_store(path: str | Path, notes: list[str]) -> Iterator[Block]:
    from methnb.io.store import open_betas  # Zarr is slow to import

    matrix = open_betas(path)
    notes += matrix.notes
    for start in range(0, len(matrix), step := matrix.values.chunk_rows):
        yield Block(matrix.index[start : start + step], matrix.columns, matrix.piece(start, start + step).view(), None)


def _with_probes(tables: dict[str, pd.DataFrame]) -> list[pd.DataFrame]:
    return [t for t in tables.values() if looks_like_probes(pd.Index(t.iloc[:200, 0])) or looks_like_probes(t.columns)]


def _from_table(path: Path, table: pd.DataFrame, notes: list[str], detection: bool) -> Iterator[Block]:
    if table.empty:
        raise InputError(f"{path.name} has no rows of values.")
    if looks_like_probes(table.columns[1:]):
        notes.append(f"{path.name} has CpGs in its columns, and was transposed.")
        table = typed(index_by_sample(table, path.name))
        yield Block(table.columns, table.index, table.to_numpy().T, None)
        return
    plan = plan_columns(path.name, list(table.columns), table.head(30).to_numpy(object).tolist())
    columns = {str(i): pa.array(column, from_pandas=True) for i, (_, column) in enumerate(table.items())}
    yield from _blocks(path, plan, [pa.table(columns)], notes, detection)


def _from_parquet(path: Path, notes: list[str], detection: bool) -> Iterator[Block]:
    try:
        with reading(path), parquet.ParquetFile(path) as file:
            names = ["" if name.startswith("__index_level") else name for name in file.schema_arrow.names]
            if looks_like_probes(pd.Index(names[1:201])) or not file.metadata.num_rows:
                yield from _from_table(path, read_table(path), notes, detection)
                return
            batches = file.iter_batches(max(2**23 // len(names), 256))
            first = next(batches)
            order = sorted(range(len(names)), key=lambda i: bool(names[i]) and _is_numeric(first.column(i)))
            head = list(zip(*(first.column(i)[:30].to_pylist() for i in order), strict=True))
            plan = plan_columns(path.name, [names[i] for i in order], head)
            numbers = [str(i) for i in range(len(names))]
            renamed = (batch.select(order).rename_columns(numbers) for batch in itertools.chain([first], batches))
            yield from _blocks(path, plan, renamed, notes, detection)
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {path.name}; it may be truncated or damaged: {error}") from error


def _from_transposed_text(path: Path, layout: Layout, notes: list[str]) -> Block:
    first = next(i for i, name in enumerate(layout.names) if looks_like_probes(pd.Index([name])))
    if first == 0:
        raise InputError(f"{path.name} has CpGs in its columns, but no first column of sample ids.")
    last = max(i for i, name in enumerate(layout.names) if name) + 1
    samples, rows = [], []
    for row in text_rows(path, layout):
        samples.append(unguard(row[first - 1]))
        rows.append(_numbers(path, samples[-1], pa.array(row[first:last]), layout.decimal))
    notes.append(f"{path.name} has CpGs in its columns, and was transposed.")
    check_unique(pd.Index(samples), f"sample ids in {path.name}")
    return Block(pd.Index(layout.names[first:last]), pd.Index(samples), np.array(rows).T, None)


def _text_batches(path: Path, layout: Layout, plan: Plan, detection: bool) -> Iterator[pa.RecordBatch]:
    """Batches whose columns are named by position."""
    types = {str(i): pa.float64() for i in plan.values + plan.unmethylated}
    types |= {str(i): pa.string() for i in [plan.ids, *plan.detection * detection]}
    names = [str(i) for i in range(len(layout.names))]
    odd: list[Any] = []

    def on_odd_row(row: Any) -> str:
        text = row.text.strip(layout.separator + ' "\t')
        odd.append(row)
        return "skip" if not text or text.startswith(("#", SERIES_END)) else "error"

    if layout.separator == " ":  # runs of spaces are one separator, which Arrow cannot be told
        rows = text_rows(path, layout)
        while part := list(itertools.islice(rows, 2**20 // len(names) + 1)):
            yield pa.record_batch([pa.array(column) for column in zip(*part, strict=True)], names)
        return
    read = csv.ReadOptions(
        skip_rows=layout.skip, column_names=names, encoding=encoding(path), block_size=2**22 + 1024 * layout.line_length
    )
    parse = csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=on_odd_row)
    gaps = [*MISSING, SERIES_END, *(f" {gap}" for gap in MISSING), *(f" {gap} " for gap in MISSING)]
    convert = csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=gaps, decimal_point=layout.decimal
    )
    ended = False
    try:
        with reading(path), csv.open_csv(path, read, parse, convert) as batches:
            for batch in batches:
                ended = ended or SERIES_END in batch.column(str(plan.ids))[-5:].to_pylist()
                yield batch
    except pa.ArrowInvalid as error:
        if found := re.search(r"column #(\d+).*invalid value ('.*')", str(error)):
            raise _not_a_number(path, layout.names[int(found[1])], found[2]) from None
        if odd:
            raise ragged(path, f"The row {odd[-1].text[:20]!r}", odd[-1].actual_columns, len(names)) from None
        raise InputError(f"Cannot read {path.name}: {error}") from error
    if layout.series_matrix and not ended and not any(SERIES_END in row.text for row in odd):
        raise InputError(f"{path.name} is truncated: it lacks its last line, {SERIES_END}. Download it again.")


def _blocks(
    path: Path, plan: Plan, batches: Iterable[Any], notes: list[str], detection: bool, decimal: str = "."
) -> Iterator[Block]:
    notes += plan.notes
    samples = pd.Index(plan.samples)

    def stack(batch: Any, positions: list[int], bounds: bool = False) -> np.ndarray:
        columns = [batch.column(str(i)) for i in positions]
        if bounds:  # "<1E-16"
            columns = [column if _is_numeric(column) else pc.utf8_ltrim(column, " <") for column in columns]
        return np.array([_numbers(path, *pair, decimal) for pair in zip(plan.samples, columns, strict=False)]).T

    for batch in batches:
        ids = pc.utf8_trim(batch.column(str(plan.ids)).cast(pa.string()).fill_null(""), ' "\t').to_pandas()
        values = plan.betas(stack(batch, plan.values), stack(batch, plan.unmethylated))
        pvalues = stack(batch, plan.detection, bounds=True) if detection and plan.detection else None
        if (blank := (ids.isin(["", SERIES_END]) | ids.str.startswith("#")).to_numpy()).any():
            if not np.isnan(values[blank]).all():
                raise InputError(f"A row of {path.name} has values but no CpG id: {listing(values[blank][0], 3)}.")
            ids, values, pvalues = ids[~blank], values[~blank], None if pvalues is None else pvalues[~blank]
        yield Block(pd.Index(ids), samples, values, pvalues)


def _is_numeric(column: Any) -> bool:
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type)


def _numbers(path: Path, name: str, column: Any, decimal: str) -> np.ndarray:
    if pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    try:
        return to_numbers(column.cast(pa.string()), decimal)
    except ValueError as error:
        found = re.search(r"'.*'", str(error))
        raise _not_a_number(path, name, found[0] if found else "text") from None


def _not_a_number(path: Path, name: str, value: str) -> InputError:
    return InputError(
        f"{name!r} in {path.name} holds {value[:80]}, which is not a number. Write NA for a missing value, use one "
        "decimal mark throughout, and remove columns that are not samples."
    )
