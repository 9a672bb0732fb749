"""A labelled CpGs x samples matrix that is read a block at a time, from memory or from a store."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from methnb.errors import InputError, listing


class Piece(NamedTuple):
    """Rows that are not read yet. It pickles small: a view of an array, or the address of a store."""

    values: Any
    rows: slice | np.ndarray
    columns: np.ndarray | None

    def view(self) -> np.ndarray:
        """The values in their own type and order; not to be written to."""
        values = self.values[self.rows]
        return values if self.columns is None else values[:, self.columns]

    def read(self) -> np.ndarray:
        """A float64 copy in row order."""
        return np.array(self.view(), dtype=np.float64, order="C")


@dataclass(frozen=True, eq=False)
class Matrix:
    """CpGs x samples, with `index`, `columns` and `shape` as a DataFrame has them. Selecting copies nothing."""

    values: Any = field(repr=False)  # a NumPy or Zarr array
    index: pd.Index = field(repr=False)
    columns: pd.Index = field(repr=False)
    row_positions: np.ndarray | None = field(default=None, repr=False)
    column_positions: np.ndarray | None = field(default=None, repr=False)
    checked: bool = False  # the values have passed `check_betas`
    notes: tuple[str, ...] = ()  # what was converted or found on the way here

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.columns)

    def __len__(self) -> int:
        return len(self.index)

    def select(self, *, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Matrix":
        """The rows and columns at these positions."""
        result = self
        if rows is not None and not np.array_equal(rows, np.arange(len(self.index))):
            positions = rows if self.row_positions is None else self.row_positions[rows]
            result = replace(result, index=self.index[rows], row_positions=positions)
        if columns is not None and not np.array_equal(columns, np.arange(len(self.columns))):
            positions = columns if self.column_positions is None else self.column_positions[columns]
            result = replace(result, columns=self.columns[columns], column_positions=positions)
        return result

    def piece(self, start: int, stop: int) -> Piece:
        rows = slice(start, stop) if self.row_positions is None else self.row_positions[start:stop]
        if isinstance(self.values, np.ndarray):
            return Piece(self.values[rows], slice(None), self.column_positions)
        return Piece(self.values, rows, self.column_positions)

    def frame(self, cpgs: Any = None) -> pd.DataFrame:
        """Read the named CpGs, or all of them, into a float64 DataFrame."""
        part = self
        if cpgs is not None:
            rows = self.index.get_indexer(cpgs)
            if (rows < 0).any():
                raise InputError(f"These CpGs are not in the data: {listing(pd.Index(cpgs)[rows < 0])}.")
            part = self.select(rows=rows)
        return pd.DataFrame(part.piece(0, len(part)).read(), part.index, part.columns, copy=False)


Betas: TypeAlias = pd.DataFrame | Matrix


def as_matrix(data: Betas, what: str = "betas") -> Matrix:
    """Wrap a numeric DataFrame, without checking its ids or range."""
    if isinstance(data, Matrix):
        return data
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"The {what} must be a DataFrame with ids on both axes, not {type(data).__name__}.")
    if data.empty:
        raise InputError(f"The {what} are empty ({data.shape[0]} x {data.shape[1]}).")
    types = set(data.dtypes)
    if not all(pd.api.types.is_numeric_dtype(dtype) for dtype in types):
        text = [name for name, dtype in data.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
        raise InputError(f"The {what} have columns that are not numeric: {listing(text)}. Ids belong in the index.")
    plain = all(isinstance(dtype, np.dtype) for dtype in types)
    values = data.to_numpy() if plain else data.to_numpy(np.float64, na_value=np.nan)
    return Matrix(values, data.index, data.columns, notes=tuple(data.attrs.get("notes", ())))
