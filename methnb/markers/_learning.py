"""What the selectors that train a classifier share: preselection, folds and the score."""

import numpy as np
import pandas as pd

from methnb.core import Betas
from methnb.errors import InputError, count, warn
from methnb.markers._sorted import SortedCells, sorted_cells
from methnb.markers._tests import one_vs_all_rows

Seed = int | np.random.Generator


def preselected(betas: Betas, labels: pd.Series, top: int, pvalue: float) -> SortedCells:
    """The sorted cells at the complete CpGs of `one_vs_all_ttest`."""
    cells = sorted_cells(betas, labels)
    rows = np.concatenate(one_vs_all_rows(cells, top, "both", pvalue, moderated=False))
    return complete(cells, cells.betas.index[rows].unique())


def complete(cells: SortedCells, cpgs: pd.Index) -> SortedCells:
    """The sorted cells at those of the CpGs that have no missing value."""
    kept = cells.at(cpgs).betas.frame().dropna().index
    if len(kept) < 2:
        raise InputError(
            f"Only {count(len(kept), 'candidate CpG')} without missing values is left to choose from. Loosen the "
            "preselection, impute, or add sorted samples."
        )
    if len(kept) < len(cpgs):
        warn([], f"Left out {count(len(cpgs) - len(kept), 'candidate CpG')} with missing values.")
    return cells.at(kept)


def held_out(codes: np.ndarray, repeats: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Masks of the test samples in repeated stratified 5-fold validation; fewer folds if a type has under 5 samples."""
    folds, masks = min(5, np.bincount(codes).min()), []
    for _ in range(repeats):
        fold = np.argsort(np.lexsort((rng.random(len(codes)), codes))) % folds
        masks += [fold == number for number in range(folds)]
    return masks


def kappa(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Cohen's agreement beyond chance."""
    chance = (truth[:, None] == predicted).mean()
    return float(((truth == predicted).mean() - chance) / (1 - chance))
