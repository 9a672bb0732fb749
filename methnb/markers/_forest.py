"""Markers by their importance in a random forest."""

import math

import numpy as np
import pandas as pd

from methnb.core import Betas
from methnb.markers._learning import Seed, held_out, kappa, preselected
from methnb.markers._sorted import at_least, largest
from methnb.stats.forest import grow_forest

MTRY = (3, 5, 10, 15, 18, 20, 24, 26, 30, 32, 34, 36, 40, 45, 50, 55, 60)
MOST_SIZES = 30


def rf_preselect(
    betas: Betas, labels: pd.Series, *, preselect: int = 300, pvalue: float = 1e-8, rng: Seed = 0
) -> pd.Index:
    """The third of `one_vs_all_ttest`'s `preselect` CpGs a type with the most Gini importance (Song and Kuan 2022).

    The CpGs tried at each split are tuned by kappa in 3 x 5-fold validation. The original forgets to sort by
    importance, and returns the markers of the first types; this does not.

    >>> import methnb as mn
    >>> len(rf_preselect(*mn.simulate.sorted_cells(1000, ["CD4T", "Neu", "NK"]), preselect=30))
    30
    """
    at_least(3, preselect=preselect)
    cells, random = preselected(betas, labels, preselect, pvalue), np.random.default_rng(rng)
    values, codes, scores = cells.betas.frame().to_numpy(), cells.codes, []
    tests = held_out(codes, 3, random)
    for mtry in MTRY:
        forests = ((test, grow_forest(values, codes, ~test, mtry, random)) for test in tests)
        scores.append(np.mean([kappa(codes[test], forest.predicted[test]) for test, forest in forests]))
        if scores[-1] == 1:  # ties go to the first
            break
    forest = grow_forest(values, codes, codes >= 0, MTRY[np.argmax(scores)], random)
    return cells.betas.index[largest(forest.gini, preselect // 3 * len(cells.types))]


def rfe_preselect(
    betas: Betas, labels: pd.Series, *, preselect: int = 300, pvalue: float = 1e-8, rng: Seed = 0
) -> pd.Index:
    """Feature elimination by forests among `one_vs_all_ttest`'s `preselect` CpGs a type (Song and Kuan 2022).

    In each of 5 folds a forest ranks the CpGs by permutation importance, and further forests are fitted to the first
    s, for up to 30 sizes from a third of the preselection to all. The smallest s of the best accuracy wins, and the s
    CpGs of the highest mean importance are returned.

    >>> import methnb as mn
    >>> len(rfe_preselect(*mn.simulate.sorted_cells(1000, ["CD4T", "Neu", "NK"]), preselect=30))
    30
    """
    at_least(3, preselect=preselect)
    cells, random = preselected(betas, labels, preselect, pvalue), np.random.default_rng(rng)
    values, codes, scores = cells.betas.frame().to_numpy(), cells.codes, []
    tests = held_out(codes, 1, random)
    importances = [grow_forest(values, codes, ~test, math.isqrt(len(values)), random).accuracy for test in tests]
    least = min(preselect // 3 * len(cells.types), len(values))
    sizes = np.unique(np.linspace(least, len(values), MOST_SIZES).astype(int))
    for size in sizes:
        right = []
        for test, importance in zip(tests, importances, strict=True):
            forest = grow_forest(values[largest(importance, size)], codes, ~test, math.isqrt(size), random)
            right.append((forest.predicted == codes)[test].mean())
        scores.append(np.mean(right))
        if scores[-1] == 1:
            break
    return cells.betas.index[largest(np.mean(importances, axis=0), sizes[np.argmax(scores)])]
