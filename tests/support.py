"""Access to the golden cases and the shared data, and comparisons that the tests share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("METHNB_SHARED", ROOT.parent / "shared"))


def shared(relative):
    """A path in the material that may not enter the repository; skips the test where that is absent."""
    if not (SHARED / relative).exists():
        pytest.skip(f"needs the shared file {relative}")
    return SHARED / relative


def golden(case, name, **options):
    """A table of a golden case, such as golden("csdm/synthetic/paper", "in_beta"). Synthetic ones are fixtures."""
    relative = f"golden/{case}/{name}.tsv.gz"
    path = ROOT / "tests" / relative if "/synthetic" in case else shared(relative)
    return pd.read_csv(path, sep="\t", **{"index_col": 0, **options})


def quantity(table, name):
    """The columns "name:cell type" of a golden table, named by cell type."""
    columns = [column for column in table if column.startswith(f"{name}:")]
    assert columns, f"no {name} in {list(table)}"
    return table[columns].rename(columns=lambda column: column.split(":", 1)[1])


def assert_close(actual, expected, atol=0.0, rtol=0.0):
    """Equal within tolerance, with NaN in the same places; labelled data are compared by label."""
    if isinstance(expected, pd.DataFrame) and isinstance(actual, pd.DataFrame):
        actual = actual.loc[expected.index, expected.columns]
    elif isinstance(expected, pd.Series) and isinstance(actual, pd.Series):
        actual = actual.loc[expected.index]
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), atol=atol, rtol=rtol)


def assert_same_pvalues(actual, expected, atol):
    """Compare on the log10 scale, so that small p-values count."""
    assert_close(np.log10(actual), np.log10(expected), atol=atol)
