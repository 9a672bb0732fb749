"""Markers by t-tests, plain or moderated. All follow from each cell type's moments."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas
from methnb.core.results import check_level
from methnb.errors import choose, warn
from methnb.markers._sorted import SortedCells, at_least, largest, sorted_cells
from methnb.stats.linalg import kernel
from methnb.stats.moderation import moderate
from methnb.stats.tails import t_pvalue

LEAST_VARIANCE = 1e-14  # under this, a variance is the rounding of a constant CpG
DIRECTIONS = {"both": (1, -1), "hypo": (1,), "hyper": (-1,), "any": (0,)}


def one_vs_all_ttest(
    betas: Betas, labels: pd.Series, *, top: int = 100, direction: str = "both", pvalue: float = 1e-8
) -> pd.Index:
    """Markers by a pooled-variance t-test of each cell type against all other samples (Song and Kuan 2022).

    `betas` is CpGs x sorted samples, and `labels` gives each sample's cell type. Of the CpGs under `pvalue`, each type
    gets the `top` with the largest mean difference: half less and half more methylated than in the rest ("both"),
    of one sign ("hypo", "hyper") or of "any". The lists are joined in alphabetical order of the types, without
    repeats. Missing values are left out of their CpG's test.

    >>> betas = pd.DataFrame([[0.1, 0.11, 0.9, 0.91], [0.5, 0.6, 0.5, 0.6]], ["cg1", "cg2"], list("abcd"))
    >>> labels = pd.Series(["NK", "NK", "Neu", "Neu"], list("abcd"))
    >>> one_vs_all_ttest(betas, labels, top=2, pvalue=0.001).tolist()
    ['cg1']
    """
    cells = sorted_cells(betas, labels)
    return _joined(cells, one_vs_all_rows(cells, top, direction, pvalue, moderated=False))


def one_vs_all_limma(
    betas: Betas, labels: pd.Series, *, top: int = 100, direction: str = "both", fdr: float = 1e-6
) -> pd.Index:
    """As `one_vs_all_ttest`, with a moderated t (Smyth 2004) and a Benjamini-Hochberg cut-off within each type.

    >>> betas = pd.DataFrame([[0.1, 0.11, 0.9, 0.91], [0.5, 0.6, 0.5, 0.6]], ["cg1", "cg2"], list("abcd"))
    >>> one_vs_all_limma(betas, pd.Series(list("AABB"), list("abcd")), top=2, fdr=0.01).tolist()
    ['cg1']
    """
    cells = sorted_cells(betas, labels)
    return _joined(cells, one_vs_all_rows(cells, top, direction, fdr, moderated=True))


def marker_sets(
    betas: Betas, labels: pd.Series, *, top: int = 100, direction: str = "hyper", pvalue: float = 1e-8
) -> dict[str, pd.Index]:
    """The lists of `one_vs_all_ttest`, one for each cell type; by default the CpGs most methylated in it.

    >>> betas = pd.DataFrame([[0.1, 0.11, 0.9, 0.91], [0.8, 0.81, 0.2, 0.21]], ["cg1", "cg2"], list("abcd"))
    >>> marker_sets(betas, pd.Series(list("AABB"), list("abcd")), top=1, pvalue=0.001)["B"].tolist()
    ['cg1']
    """
    cells = sorted_cells(betas, labels)
    rows = one_vs_all_rows(cells, top, direction, pvalue, moderated=False)
    return {name: cells.betas.index[part] for name, part in zip(cells.types, rows, strict=True)}


def pairwise_limma(
    betas: Betas, labels: pd.Series, *, top: int = 100, fdr: float = 0.01, difference: float = 0.2, signed: bool = False
) -> pd.Index:
    """Markers by a moderated t-test of each pair of cell types, from one fit of all types (Song and Kuan 2022).

    A pair gets the `top` CpGs by |t| among those under `fdr` whose medians differ by more than `difference`.
    `signed=True` ranks by t itself, as the paper did; that favours CpGs which are more methylated in the type whose
    name comes first.

    >>> betas = pd.DataFrame([[0.1, 0.11, 0.9, 0.91], [0.5, 0.6, 0.5, 0.6]], ["cg1", "cg2"], list("abcd"))
    >>> pairwise_limma(betas, pd.Series(list("AABB"), list("abcd")), top=1).tolist()
    ['cg1']
    """
    at_least(1, top=top)
    cells = sorted_cells(betas, labels)
    counts, means, within = cells.moments()
    df = counts.sum(axis=0) - len(cells.types)
    variance, df, _, _ = moderate(within / np.where(df > 0, df, np.nan), df)
    spread, shares = np.sqrt(np.maximum(variance, LEAST_VARIANCE)), 1 / np.maximum(counts.T, 1).T
    chosen, short = [], []
    for a, b in itertools.combinations(range(len(cells.types)), 2):
        t = (means[a] - means[b]) / (spread * np.sqrt(shares[a] + shares[b]))
        passed = _significant(t, df, check_level(fdr), adjust=True)
        ranked = passed[largest(t[passed] if signed else np.abs(t[passed]), len(passed))]
        chosen.append(_first_apart(cells, ranked, (a, b), difference, top))
        if len(chosen[-1]) < top:
            short.append(f"{cells.types[a]} and {cells.types[b]}: {len(chosen[-1])}")
    _warn_short(short, top)
    return _joined(cells, chosen)


def _first_apart(
    cells: SortedCells, ranked: np.ndarray, pair: tuple[int, int], difference: float, top: int
) -> np.ndarray:
    """The first `top` ranked rows whose medians differ enough. Rows are read only as far as needed."""
    found, start, step = ranked[:0], 0, 4 * top
    while len(found) < top and start < len(ranked):
        rows = ranked[start : start + step]
        values = cells.betas.select(rows=rows).frame().to_numpy()
        median = np.nanmedian if np.isnan(values).any() else np.median
        first, second = (median(values[:, cells.codes == code], axis=1) for code in pair)
        found = np.append(found, rows[np.abs(first - second) > difference])
        start, step = start + step, min(4 * step, 20_000)
    return found[:top]


def one_vs_all_statistics(cells: SortedCells, *, moderated: bool) -> Iterator[tuple[np.ndarray, ...]]:
    """For each cell type: the mean of the other samples minus its own, t, and the degrees of freedom."""
    counts, means, within = cells.moments()
    n = counts.sum(axis=0)
    grand, total = _pooled(counts, means, within, n)
    residual_df = np.maximum(n - 2, 0)
    for own, mean in zip(counts, means, strict=True):
        (difference, between, variance), df = _against_rest(own, mean, n, grand, total), residual_df
        if moderated:
            variance, df, _, _ = moderate(variance, df)
        yield difference, _t_values(difference, between, variance), df


@kernel
def _pooled(counts: np.ndarray, means: np.ndarray, within: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each CpG's mean over all samples, and its sum of squares about that."""
    grand, total = np.zeros(len(n)), within.copy()
    for i in range(len(n)):
        for k in range(len(counts)):
            grand[i] += counts[k, i] * means[k, i]
        grand[i] /= max(n[i], 1)
        for k in range(len(counts)):
            total[i] += counts[k, i] * (means[k, i] - grand[i]) ** 2
    return grand, total


@kernel
def _against_rest(
    own: np.ndarray, mean: np.ndarray, n: np.ndarray, grand: np.ndarray, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rest minus one type, the sum of squares between the two, and their pooled variance."""
    difference, between, variance = np.empty(len(n)), np.empty(len(n)), np.empty(len(n))
    for i in range(len(n)):
        offset = mean[i] - grand[i]
        difference[i] = offset * n[i] / (own[i] - n[i])
        between[i] = -own[i] * offset * difference[i]
        rest = total[i] - between[i]
        variance[i] = (0.0 if rest < 0 else rest) / max(n[i] - 2, 0)
    return difference, between, variance


@kernel
def _t_values(difference: np.ndarray, between: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(between / np.maximum(variance, LEAST_VARIANCE)), difference)


def one_vs_all_rows(cells: SortedCells, top: int, direction: str, level: float, *, moderated: bool) -> list[np.ndarray]:
    """Each cell type's markers, as row positions."""
    signs = choose("direction", direction, DIRECTIONS)
    at_least(len(signs), top=top)
    each, chosen = top // len(signs), []
    for difference, t, df in one_vs_all_statistics(cells, moderated=moderated):
        passed = _significant(t, df, check_level(level), adjust=moderated)
        if direction in ("hypo", "hyper"):
            passed = passed[signs[0] * difference[passed] > 0]
        d = difference[passed]
        chosen.append(pd.unique(np.concatenate([passed[largest(s * d if s else np.abs(d), each)] for s in signs])))
    sizes = zip(cells.types, map(len, chosen), strict=True)
    _warn_short([f"{name}: {size}" for name, size in sizes if size < each * len(signs)], top)
    return chosen


def _significant(t: np.ndarray, df: np.ndarray, level: float, *, adjust: bool) -> np.ndarray:
    """Rows whose p-value, raw or adjusted, is under the level. Only those past the critical t need a p-value."""
    rows = np.flatnonzero(np.abs(t) > -0.999 * special.stdtrit(df.max(), level / 2))
    pvalues, cut = t_pvalue(t[rows], df[rows]), np.nextafter(level, 0)
    if adjust:
        ascending, tests = np.sort(pvalues), len(t) - np.isnan(t).sum()
        cut = ascending[ascending * tests / np.arange(1, len(rows) + 1) < level].max(initial=-1)
    return rows[pvalues <= cut]


def _warn_short(short: list[str], top: int) -> None:
    if short:
        sizes = ", ".join(short[:8]) + (", ..." if len(short) > 8 else "")
        warn([], f"Fewer than {top} markers passed the cut-off ({sizes}). Loosen it, or add sorted samples.")


def _joined(cells: SortedCells, rows: list[np.ndarray]) -> pd.Index:
    return cells.betas.index[pd.unique(np.concatenate(rows))]
