"""Writing tables."""

from pathlib import Path
from typing import Any

import pandas as pd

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
        flat = table.reset_index(allow_duplicates=True) if labelled else table.copy(deep=False)
        for position, dtype in enumerate(flat.dtypes):
            if not pd.api.types.is_numeric_dtype(dtype):
                flat.isetitem(position, flat.iloc[:, position].map(_as_text, na_action="ignore"))
        flat.rename(columns=_as_text).to_csv(partial, sep="\t" if ".tsv" in path.suffixes else ",", index=False)
    return path


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
