"""Columns of a sample sheet as numbers or categories."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from methnb.errors import InputError, listing, unknown, warn

BATCH_NAME = re.compile(r"(^|[^a-z])(batch|plate|chip|slide|sentrix|array)([^a-z]?(id|no|number))?$", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def find_column(samples: pd.DataFrame, name: Any) -> Any:
    """The column of that name, or the only one that differs from it by case, spaces or GEO's ':ch1'."""
    if name in samples.columns:
        return name

    def plain(text: Any) -> str:
        return str(text).strip().casefold().removesuffix(":ch1")

    alike = [column for column in samples.columns if plain(column) == plain(name)]
    if len(alike) != 1:
        raise unknown("sample sheet column", name, samples.columns)
    return alike[0]


def label(value: Any) -> str:
    """A level as text, so that 1, 1.0 and '1' are one level."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(str(value).split())


def level_key(value: Any) -> str:
    """What two spellings of a level share. Case counts only in genotypes, such as AA, Aa and aa."""
    text = unicodedata.normalize("NFKC", label(value)).rstrip(".")
    return text if len(text) == 2 and text[0].casefold() == text[1].casefold() else text.casefold()


def as_levels(values: pd.Series, notes: list[str]) -> pd.Series:
    """Text labels, with those that differ only by case or spaces given their most common spelling."""
    spelling: dict[str, str] = {}
    present = [value for value, times in values.value_counts().items() if times]
    if broken := [value for value in present if SPREADSHEET_ERROR.fullmatch(str(value))]:
        raise InputError(f"Column {values.name!r} holds the spreadsheet error {listing(broken)}. Mend it, or write NA.")
    levels = {value: spelling.setdefault(level_key(value), label(value)) or None for value in present}
    if len(spelling) < len(levels):
        merged = [value for value in present if str(value) != levels[value]]
        notes.append(f"In {values.name!r}, merged labels that differ only by case or spaces: {listing(merged)}.")
    return values.astype(object).map(levels)


def as_variable(values: pd.Series, notes: list[str]) -> pd.Series:
    """A column as float64 if it is a quantity, and as text labels if it is a category."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return as_levels(values, notes)
    if not pd.api.types.is_numeric_dtype(values):
        levels = as_levels(values, notes)
        numbers = pd.to_numeric(levels, errors="coerce")
        words = levels[numbers.isna() & levels.notna()].unique()
        padded = any(re.fullmatch(r"0\d+", level) for level in levels.dropna().unique())
        if padded or numbers.nunique() <= 5 or numbers.notna().mean() < 0.5:
            return levels
        if len(words):
            raise InputError(
                f"Column {values.name!r} holds numbers, but also {listing(words)}. Replace those by a number, or by "
                "NA if they mean missing."
            )
        values = numbers
    numbers = pd.Series(values.to_numpy(np.float64, na_value=np.nan), values.index, name=values.name)
    if np.isinf(numbers).any():
        raise InputError(f"Column {values.name!r} is infinite for {listing(values.index[np.isinf(numbers)])}.")
    if _is_batch_id(str(values.name), numbers.to_numpy()):
        warn(notes, f"Column {values.name!r} holds numbers that look like chip or batch ids: used as categories.")
        return as_levels(numbers, notes)
    return numbers


def _is_batch_id(name: str, numbers: np.ndarray) -> bool:
    seen = numbers[~np.isnan(numbers)]
    distinct = np.unique(seen)
    if not 2 < len(distinct) <= len(seen) / 2 or (distinct % 1).any():
        return False
    return bool(distinct[0] >= 1e9 or BATCH_NAME.search(name))


def indicators(levels: pd.Series, reference: str | None = None) -> pd.DataFrame:
    """A 0/1 column for each level but the reference, which is by default the first in alphabetical order."""
    names = sorted(levels.unique(), key=str.casefold)
    names.remove(names[0] if reference is None else reference)
    columns = levels.to_numpy(object)[:, None] == np.array(names, dtype=object)
    return pd.DataFrame(columns.astype(np.float64), levels.index, [f"{levels.name}[{name}]" for name in names])
