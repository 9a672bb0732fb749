"""Multiple testing. Each column is one family, and missing values stay out of its count."""

from collections.abc import Callable

import numpy as np


def by_rank(values: np.ndarray, rule: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply `rule` to the ascending non-missing values of each column, and return its results in input order."""
    columns = np.ascontiguousarray(np.atleast_2d(values.T), dtype=np.float64)
    result = np.full(columns.shape, np.nan)
    for column, out in zip(columns, result, strict=True):
        order = np.flatnonzero(~np.isnan(column))
        order = order[np.argsort(column[order])]
        out[order] = rule(column[order])
    return result.T.reshape(values.shape)


def bh(pvalues: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg adjusted p-values.

    >>> bh(np.array([0.01, np.nan, 0.04]))
    array([0.02,  nan, 0.04])
    """
    return by_rank(pvalues, lambda p: np.minimum.accumulate((p * len(p) / np.arange(1, len(p) + 1))[::-1])[::-1])


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's step-down adjusted p-values."""
    return by_rank(pvalues, lambda p: np.minimum(np.maximum.accumulate(p * np.arange(len(p), 0, -1)), 1))


def bonferroni(pvalues: np.ndarray) -> np.ndarray:
    """Bonferroni adjusted p-values."""
    return np.minimum(pvalues * (~np.isnan(pvalues)).sum(axis=0), 1)


ADJUSTMENTS = {"BH": bh, "holm": holm, "bonferroni": bonferroni}
