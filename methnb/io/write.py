"""Writing tables."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from methnb.files import atomic

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(table: pd.DataFrame, path: str | Path) -> Path:
    """Write Parquet, TSV or CSV, by the path's suffix. A half-written file never takes that name.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe, which the readers remove.
    """
    path = Path(path)
    labelled = not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
    with atomic(path) as partial:
        if path.suffix == ".parquet":
            table.to_parquet(partial, index=labelled)
            return path
        flat = table.reset_index(allow_duplicates=True) if labelled else table
        names = [_as_text(str(name)) for name in flat.columns]
        with pa.output_stream(partial) as stream:  # pandas takes ten times as long to write numbers
            options = csv.WriteOptions(delimiter="\t" if ".tsv" in path.suffixes else ",")
            csv.write_csv(pa.table([_column(values) for _, values in flat.items()], names), stream, options)
    return path


def write_parquet_parts(parts: Iterable[pd.DataFrame], path: str | Path) -> None:
    """Write tables with the same columns as one Parquet file, holding one at a time. Categories become plain text."""
    with atomic(path) as partial, ExitStack() as stack:
        writer = None
        for part in parts:
            table = pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata()
            labels = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
            text = pa.dictionary(pa.int32(), pa.string())
            table = table.cast(pa.schema([(f.name, text if f.name in labels else f.type) for f in table.schema]))
            options: dict[str, Any] = {"use_dictionary": labels, "store_schema": False, "write_statistics": False}
            options["compression"] = {name: "snappy" if name in labels else "none" for name in table.column_names}
            writer = writer or stack.enter_context(parquet.ParquetWriter(partial, table.schema, **options))
            writer.write_table(table)


def _column(values: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values)
    codes, distinct = pd.factorize(values)
    return pa.array([_as_text(value) for value in distinct.tolist()], pa.string()).take(pa.array(codes, mask=codes < 0))


def _as_text(value: Any) -> str:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else str(value)
