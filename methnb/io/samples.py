"""Reading tables with one row for each sample: sample sheets and cell fractions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from methnb.core.ids import check_unique, looks_like_probes, match_ids
from methnb.core.variables import find_column, label
from methnb.errors import InputError, listing
from methnb.io.columns import is_row_numbers
from methnb.io.layout import NUMBER, split
from methnb.io.tables import BINARY, locate, read_table, typed
from methnb.io.text import open_text

ID_NAMES = ("sampleid", "samplename", "sample", "geoaccession", "id")


def read_samples(path: str | Path, *, ids: pd.Index | None = None, id_column: str | None = None) -> pd.DataFrame:
    """Read a sample sheet, indexed by sample id as text. A GEO series matrix gives its sample characteristics.

    The ids are `id_column`; else the column that best matches `ids`, such as the columns of the betas; else row
    names, a column named like `sample_id` or `Sample_Name`, or the first column.
    """
    file, _ = locate(path)
    table = _series_samples(file) if file.suffix.casefold() not in BINARY else None
    table = read_table(path, _joined_sample_tables) if table is None else table
    return typed(index_by_sample(table, file.name, ids, id_column))


def read_fractions(path: str | Path, *, ids: pd.Index | None = None) -> pd.DataFrame:
    """Read cell fractions as samples x cell types. With `ids`, a table of cell types x samples is transposed.

    Columns of words, such as remarks, are ignored.
    """
    table, file = read_table(path, _summing_to_one), locate(path)[0].name
    turned = ids is not None and 2 * (match_ids(table.columns, ids) >= 0).sum() >= table.shape[1]
    fractions = typed(index_by_sample(table, file, None if turned else ids))
    for name, column in fractions.select_dtypes(exclude="number").items():
        cells = _text(column.dropna())
        words = cells[[not NUMBER.fullmatch(cell) for cell in cells]]
        if len(words) < len(cells):
            found = listing((words if len(words) else cells).unique())
            raise InputError(f"In {file}, {name!r} is not numeric: it holds {found}. Write NA for a missing value.")
    if (fractions := fractions.select_dtypes("number")).empty:
        raise InputError(f"{file} has no column of numbers. Give sample ids and cell fractions.")
    return (fractions.T if turned else fractions).astype(np.float64)


def index_by_sample(
    table: pd.DataFrame, file: str, ids: pd.Index | None = None, id_column: str | None = None
) -> pd.DataFrame:
    """Make one column the index, as text, and drop stray row numbers."""
    if table.empty:
        raise InputError(f"{file} has a header but no rows.")
    table = table.set_axis([name or f"Unnamed: {i}" for i, name in enumerate(table.columns)], axis=1)
    check_unique(table.columns, f"column names in {file}")
    plain = {re.sub(r"[\W_]", "", name.casefold()): name for name in table.columns[:500]}
    if {"sentrixid", "sentrixposition"} <= plain.keys() and "Sentrix_Name" not in table:
        table["Sentrix_Name"] = _text(table[plain["sentrixid"]]) + "_" + _text(table[plain["sentrixposition"]])
    stray = [name for name in table.columns[:3] if is_row_numbers(name, table[name].tolist())]
    name = find_column(table, id_column) if id_column else _matching_column(table, ids, file)
    if name is None:
        rest = [column for column in table.columns[:500] if column not in stray] or stray
        named = [plain[key] for key in ID_NAMES if key in plain and any(_text(table[plain[key]]))]
        unique = [column for column in rest if not pd.api.types.is_float_dtype(typed(table[[column]])[column])]
        if stray and not named and not any(table[column].is_unique for column in unique[:1]):
            rest = stray
        name = rest[0] if rest[0].startswith("Unnamed") or not named else named[0]
    index = pd.Index(_text(table[name]).tolist(), name=None if name.startswith("Unnamed") else name)
    if (index == "").any():
        raise InputError(f"Row {np.flatnonzero(index == '')[0] + 1} of {file} has no sample id in column {name!r}.")
    check_unique(index, f"sample ids in {file}")
    return table.drop(columns=list({name, *stray})).set_axis(index)


def _text(column: pd.Series) -> pd.Series:
    cells = column.astype(object).map(lambda cell: cell if isinstance(cell, str) else label(cell), na_action="ignore")
    return cells.astype(object).where(column.notna(), "")


def _matching_column(table: pd.DataFrame, ids: pd.Index | None, file: str) -> str | None:
    if ids is None:
        return None
    matches = {name: match_ids(ids, pd.Index(_text(column).drop_duplicates())) for name, column in table.items()}
    most = max((found >= 0).sum() for found in matches.values())
    best = [name for name, found in matches.items() if most and (found >= 0).sum() == most]
    best = [name for name in best if not name.startswith("Unnamed")] or best
    if any(not np.array_equal(matches[name], matches[best[0]]) for name in best):
        raise InputError(f"In {file}, each of {listing(best)} could be the sample id. Name it with id_column.")
    return best[0] if best else None


def _joined_sample_tables(tables: dict[str, pd.DataFrame]) -> list[pd.DataFrame]:
    """R data often keep phenotypes and covariates in several tables with the same row names."""
    sheets = [t for t in tables.values() if not looks_like_probes(pd.Index(t.iloc[:200, 0]))]
    if sheets and all(t.columns[0] == "" and t.iloc[:, 0].equals(sheets[0].iloc[:, 0]) for t in sheets):
        return [pd.concat([sheets[0], *(t.iloc[:, 1:] for t in sheets[1:])], axis=1)]
    return sheets


def _summing_to_one(tables: dict[str, pd.DataFrame]) -> list[pd.DataFrame]:
    numbers = ((table, table.select_dtypes("number")) for table in tables.values())
    return [table for table, part in numbers if part.shape[1] > 1 and (part.sum(axis=1) - 1).abs().max() < 0.2]


def _series_samples(path: Path) -> pd.DataFrame | None:
    """The samples in a series matrix's header, or None for another file. Each characteristic is `key: value`."""
    lines = []
    with open_text(path) as stream:
        while (line := stream.readline(2**24)).lstrip('"').startswith("!") or line.isspace():
            lines.append(line)
    rows = [row for row in split(lines, "\t") if row and row[0].startswith("!Sample_")]
    accessions = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), None)
    if accessions is None:
        return None
    records: list[dict[str, str]] = [{"geo_accession": accession} for accession in accessions]
    for field, *cells in rows:
        for record, cell in zip(records, cells, strict=False):
            key, colon, value = cell.partition(":")
            if field.startswith("!Sample_characteristics") and colon:
                record[key.strip()] = value.strip()
            elif found := re.search(r"GSM\d+_(\w*\d+_R\d\dC\d\d)_(Grn|Red)\.idat", cell):
                record["Sentrix_Name"] = found[1]
            elif field[8:] in ("title", "source_name_ch1", "description", "platform_id"):
                record.setdefault(field[8:], cell)
    return pd.DataFrame([record for record in records if record["geo_accession"]], dtype=object).fillna("")
