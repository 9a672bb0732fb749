"""A whole table from text, a workbook, Parquet, R or AnnData, with its ids as ordinary columns."""

import csv
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from methnb.errors import InputError, choose, listing, optional_import
from methnb.io.layout import SERIES_END, Layout, find_header, find_layout, split
from methnb.io.text import MISSING, existing, open_text, to_numbers
from methnb.io.write import FORMULA_STARTS

R_SUFFIXES = (".rds", ".rda", ".rdata")
CONTAINERS = (*R_SUFFIXES, ".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
BINARY = (*CONTAINERS, *PARQUET, ".h5ad")
REFUSED = {".xls": "Save it as .xlsx or CSV", ".pkl": "A pickle can run code; save the table as Parquet"}
MAX_TABLE_CELLS = 10**8

Picker = Callable[[dict[str, pd.DataFrame]], list[pd.DataFrame]]


def locate(source: str | Path) -> tuple[Path, str]:
    """The file, and the name after a colon that picks an R object or a worksheet in it."""
    file, _, member = str(source).rpartition(":")
    path, member = (existing(file), member) if file.casefold().endswith(CONTAINERS) else (existing(source), "")
    if path.suffix.casefold() in REFUSED:
        raise InputError(f"{path.name} is in a format that is not read. {REFUSED[path.suffix.casefold()]}.")
    return path, member


def read_table(source: str | Path, pick: Picker | None = None) -> pd.DataFrame:
    """Read a table; row names become a first column named "". Cells of a text file or workbook stay text.

    In a file with several tables, `file:name` names one, or else `pick` must narrow them to one.
    """
    path, member = locate(source)
    suffix = path.suffix.casefold()
    if suffix not in BINARY:
        layout = find_layout(path)
        rows = list(itertools.islice(text_rows(path, layout), MAX_TABLE_CELLS // len(layout.names) + 1))
        if len(rows) * len(layout.names) > MAX_TABLE_CELLS:
            raise InputError(f"{path.name} has more than the limit of {MAX_TABLE_CELLS:,} cells for a sheet.")
        return _text_table(layout.names, rows, layout.decimal)
    tables = load_binary(path)
    if member:
        return choose(f"table in {path.name}", member, tables)
    picked = pick(tables) if pick and len(tables) > 1 else list(tables.values())
    if not tables:
        raise InputError(f"{path.name} holds no table with row and column names.")
    if len(picked) != 1:
        raise InputError(f"{path.name} holds the tables {listing(tables, 20)}. Name one, as in '{path.name}:NAME'.")
    return picked[0]


def text_rows(path: Path, layout: Layout) -> Iterator[list[str]]:
    """The rows of data, each with as many fields as the header."""
    width = len(layout.names)
    with open_text(path) as stream:
        try:
            for number, row in enumerate(split(itertools.islice(stream, layout.skip, None), layout.separator), 1):
                if row and row[0].casefold() in (SERIES_END, "[controls]"):
                    return
                if not any(row) or (row[0].startswith("#") and not any(row[1:])):
                    continue
                if len(row) < width or any(row[width:]):
                    raise ragged(path, f"Row {layout.skip + number} ({row[0][:40]!r})", len(row), width)
                yield row[:width]
        except csv.Error as error:
            raise InputError(f"{path.name} has a quotation mark that is never closed: {error}.") from error


def ragged(path: Path, where: str, found: int, expected: int) -> InputError:
    cause = "is truncated, or lacks a value there" if found < expected else "has a stray separator there"
    return InputError(f"{where} of {path.name} has {found} fields, but the header has {expected}: the file {cause}.")


def unguard(text: str) -> str:
    """Text without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _text_table(names: list[str], rows: list[list[str]], decimal: str = ".") -> pd.DataFrame:
    names = [unguard(name) for name in names]
    table = pd.DataFrame([[unguard(cell) for cell in row] for row in rows], columns=names, dtype=object)
    table = table.loc[:, [bool(name) or table.iloc[:, i].any() for i, name in enumerate(names)]]
    table.attrs["decimal"] = decimal
    return table


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Give text columns their gaps, and make numbers of those that hold only numbers without leading zeros."""
    decimal, table = table.attrs.get("decimal", "."), table.copy()
    for position, (_, column) in enumerate(table.items()):
        if pd.api.types.infer_dtype(column) != "string":
            continue
        cells = column.fillna("").tolist()
        try:
            numbers = pd.Series(to_numbers(cells, decimal), table.index)
        except ValueError:
            numbers = None
        if numbers is None or any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in cells):
            table.isetitem(position, column.mask(column.isin(MISSING)).infer_objects())
        else:
            whole = (numbers.abs() < 1e16).all() and not (numbers % 1).any()
            table.isetitem(position, numbers.astype("int64") if whole else numbers)
    table.attrs.clear()
    return table


def load_binary(path: Path) -> dict[str, pd.DataFrame]:
    """Every table in the file, by name."""
    suffix = path.suffix.casefold()
    anndata: Any = optional_import("anndata", "anndata") if suffix == ".h5ad" else None
    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix in PARQUET:
                return {"": with_row_names(pd.read_parquet(path))}
            if anndata:
                return {"": with_row_names(anndata.read_h5ad(path, backed="r").obs)}
            if suffix in R_SUFFIXES:
                import rdata

                return _r_tables(rdata.read_rds(path) if suffix == ".rds" else rdata.read_rda(path))
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path.name}; it may be truncated, damaged or misnamed: {error}") from error
    return {name: table for name, sheet in sheets.items() if (table := _worksheet(sheet)) is not None}


def with_row_names(table: pd.DataFrame) -> pd.DataFrame:
    """Move an index that is more than row numbers into a first column."""
    table = table.rename(columns=str)
    if isinstance(table.index, pd.RangeIndex) or table.index.tolist()[:3] == [1, 2, 3]:
        return table.reset_index(drop=True) if table.index.name is None else table.reset_index()
    return table.reset_index(names=[name or "" for name in table.index.names], allow_duplicates=True)


def _worksheet(sheet: pd.DataFrame) -> pd.DataFrame | None:
    rows = [[cell.strip() for cell in row] for row in sheet.fillna("").to_numpy().tolist()]
    rows = [row for row in rows if any(row)]
    rows = rows[next((i + 1 for i, row in enumerate(rows) if row[0].casefold() == "[data]"), 0) :]
    if len(rows) < 2:
        return None
    at, names = find_header(rows[:60])
    return _text_table(names, rows[at + 1 :])


def _r_tables(value: Any, name: str = "") -> dict[str, pd.DataFrame]:
    """Data frames and matrices with dimnames, also within lists. They are named `list$name` if names repeat."""
    if isinstance(value, list):
        value = {str(i): item for i, item in enumerate(value, 1)}
    if isinstance(value, dict):
        found = {k: t for key, item in value.items() for k, t in _r_tables(item, f"{name}${key}").items()}
        short = {key.rpartition("$")[2]: table for key, table in found.items()}
        return found if name else short if len(short) == len(found) else {key[1:]: t for key, t in found.items()}
    if hasattr(value, "to_pandas") and value.ndim == 2:
        value = value.to_pandas().rename_axis(index=None, columns=None)
    return {name: with_row_names(value)} if isinstance(value, pd.DataFrame) else {}
