"""Estimates of π₀, the share of true nulls. A q-value is π₀ times the Benjamini-Hochberg value."""

import functools
from collections.abc import Callable

import numpy as np


def storey_pi0(pvalues: np.ndarray) -> float:
    """Storey's estimate as in the qvalue package: λ = 0.05, ..., 0.95. NaN if no p-value reaches 0.95.

    >>> round(storey_pi0(np.r_[np.zeros(1000), np.linspace(0, 1, 1000)]), 2)
    0.5
    """
    grid = 0.05 + 0.05 * np.arange(19)
    above = (1 - _share_below(pvalues, grid)) / (1 - grid)
    pi0 = min(float(_spline_end(len(grid)) @ above), 1.0)
    return pi0 if pi0 > 0 and above[-1] > 0 else np.nan


def siggenes_pi0(pvalues: np.ndarray) -> float:
    """Storey's estimate as in siggenes and dmpFinder: λ = 0, ..., 0.95. NaN where they would give 0."""
    grid = 0.05 * np.arange(20)
    above = (1 - _share_below(pvalues, np.nextafter(grid, 1))) / (1 - grid)
    fitted = float(_spline_end(len(grid)) @ above)
    return min(fitted if fitted > 0 else float(above[10]), 1.0) or np.nan


def slim_pi0(pvalues: np.ndarray) -> float:
    """The sliding linear model of methylKit (Wang, Tuominen and Tsai 2011). NaN where it would give 0."""
    ordered = np.sort(pvalues[~np.isnan(pvalues)])
    size = len(ordered)
    ends = np.arange(19, 101, 9) / 100
    grid = np.linspace(ends - 0.09, ends, 11, axis=1)
    centred = 0.009 * (np.arange(11) - 5)
    slopes = np.searchsorted(ordered, grid) / size @ centred / (centred @ centred)
    candidates = np.minimum(np.quantile(slopes, np.arange(1, 100) / 100), 1)
    adjusted = np.minimum.accumulate((ordered * size / np.arange(1, size + 1))[::-1])[::-1]
    called = np.where(candidates > 1e-12, np.searchsorted(adjusted, 0.05 / (1 - 0.95 * candidates)), 0)
    pi0 = float(candidates[np.abs(np.searchsorted(ordered, 0.05, "right") - called).argmin()])
    return pi0 if pi0 > 1e-12 else np.nan


def _share_below(pvalues: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(pvalues < cut) for cut in cuts]) / np.count_nonzero(~np.isnan(pvalues))


@functools.cache
def _spline_end(points: int) -> np.ndarray:
    """Weights that give the last value of a cubic smoothing spline with 3 degrees of freedom on an even grid."""
    second = np.diff(np.eye(points), 2, axis=0)
    inner = (4 * np.eye(points - 2) + np.eye(points - 2, k=1) + np.eye(points - 2, k=-1)) / 6
    roughness, vectors = np.linalg.eigh(second.T @ np.linalg.solve(inner, second))
    low, high = 0.0, 1e6
    for _ in range(60):
        penalty = (low + high) / 2
        shrink = 1 / (1 + penalty * roughness)
        low, high = (penalty, high) if shrink.sum() > 3 else (low, penalty)
    return vectors @ (shrink * vectors[-1])


# Each option of `adjust=`: the name of its rule, and its π₀.
RULES: dict[str, tuple[str, Callable[[np.ndarray], float]]] = {
    "BH": ("Benjamini-Hochberg", lambda _: 1.0),
    "storey": ("Storey's q-value", storey_pi0),
    "siggenes": ("Storey's q-value as in siggenes", siggenes_pi0),
    "slim": ("SLIM q-value", slim_pi0),
}
