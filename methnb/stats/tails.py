"""p-values, computed as tails so that strong results do not tie at 0."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def t_pvalue(t: np.ndarray, df: ArrayLike) -> np.ndarray:
    """Two-sided p-value of Student's t; `df` broadcasts against `t`."""
    return 2 * special.stdtr(df, -np.abs(t))


def f_pvalue(f: np.ndarray, df1: int, df2: ArrayLike) -> np.ndarray:
    """Upper tail of F; `df2` broadcasts against `f` and may be infinite."""
    if df1 == 1:
        return t_pvalue(np.sqrt(f), df2)
    return np.where(np.isinf(df2), special.chdtrc(df1, f * df1), special.fdtrc(df1, df2, f))


def inflation(pvalues: np.ndarray) -> float:
    """Genomic inflation λ: the median χ²₁ of the p-values over its null median; NaN if there are none."""
    tested = pvalues[~np.isnan(pvalues)]
    return float(special.chdtri(1, np.median(tested)) / special.chdtri(1, 0.5)) if len(tested) else np.nan
