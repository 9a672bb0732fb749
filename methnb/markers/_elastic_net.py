"""Markers as the CpGs that a tuned elastic net uses to classify the sorted samples."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from methnb.core import Betas, walk
from methnb.errors import InputError, count, warn
from methnb.markers._learning import Seed, held_out, kappa, preselected
from methnb.markers._sorted import SortedCells, largest, sorted_cells
from methnb.stats.elastic_net import Path

ALPHAS, PENALTIES = np.arange(1, 11) / 10, np.arange(100, -1, -1) / 100
SCREENED = 500  # the CpGs of each cell type that tuning sees, and that may enter the last fit at a time


@dataclass(frozen=True)
class Classifier:
    intercepts: pd.Series
    slopes: pd.DataFrame  # the CpGs in use, class by class, x cell types
    alpha: float
    penalty: float


def multi_glmnet(betas: Betas, labels: pd.Series, *, rng: Seed = 0) -> pd.Index:
    """The CpGs with a coefficient in a multinomial elastic net of the cell type (Song and Kuan 2022).

    Mixing (0.1 to 1) and penalty (0 to 1) are tuned by kappa in 3 x 5-fold validation; ties go to the largest penalty,
    then the least mixing. Tuning sees each type's 500 most correlated CpGs, and the last fit all that are complete.

    >>> import methnb as mn
    >>> betas, labels = mn.simulate.sorted_cells(300, ["CD4T", "Neu", "NK"])
    >>> 10 < len(multi_glmnet(betas, labels)) < 300
    True
    """
    return fit_classifier(sorted_cells(betas, labels), np.random.default_rng(rng)).slopes.index


def pairwise_glmnet(betas: Betas, labels: pd.Series, *, rng: Seed = 0) -> pd.Index:
    """The union of `multi_glmnet` over all pairs of cell types, where it is a binomial elastic net.

    >>> import methnb as mn
    >>> betas, labels = mn.simulate.sorted_cells(300, ["CD4T", "Neu", "NK"])
    >>> 10 < len(pairwise_glmnet(betas, labels)) < 300
    True
    """
    cells, random, chosen = sorted_cells(betas, labels), np.random.default_rng(rng), []
    for pair in itertools.combinations(range(len(cells.types)), 2):
        columns = np.flatnonzero(np.isin(cells.codes, pair))
        codes = np.searchsorted(pair, cells.codes[columns])
        chosen.append(
            fit_classifier(SortedCells(cells.betas.select(columns=columns), codes, cells.types[[*pair]]), random)
        )
    return pd.concat([model.slopes for model in chosen]).index.unique()


def glmnet_preselect(
    betas: Betas, labels: pd.Series, *, preselect: int = 300, pvalue: float = 1e-8, rng: Seed = 0
) -> pd.Index:
    """`multi_glmnet` among the `preselect` CpGs a type of `one_vs_all_ttest`.

    >>> import methnb as mn
    >>> betas, labels = mn.simulate.sorted_cells(1000, ["CD4T", "Neu", "NK"])
    >>> 10 < len(glmnet_preselect(betas, labels, preselect=20)) <= 60
    True
    """
    return fit_classifier(preselected(betas, labels, preselect, pvalue), np.random.default_rng(rng)).slopes.index


def fit_classifier(cells: SortedCells, rng: np.random.Generator) -> Classifier:
    """Tune on screened CpGs, then let in every other CpG whose gradient exceeds the lasso term, until none does."""
    y = cells.indicators
    (gradients,) = walk(partial(_gradients, y - y.mean(axis=0)), cells.betas)
    if not (rows := _strongest(gradients)).size:
        raise InputError("The elastic net needs CpGs that vary and have no missing value. Impute the sorted samples.")
    if (lost := np.isnan(gradients[:, 0]).sum()) > 0.1 * len(gradients):
        warn([], f"The elastic net left out {count(lost, 'CpG')} with missing or constant values.")
    values = cells.betas.select(rows=rows).frame()
    alpha, penalty, score = tune(values.to_numpy(), cells.codes, held_out(cells.codes, 3, rng))
    while True:
        path = Path(values.to_numpy(), y, alpha)
        path.lower(penalty, 1e-12)
        (gradients,) = walk(partial(_gradients, y - softmax(path.logits.T, axis=1)), cells.betas)
        gradients[rows] = np.nan
        if not (more := _strongest(np.where(gradients > alpha * path.penalty, gradients, np.nan))).size:
            break
        rows = np.union1d(rows, more)
        values = cells.betas.select(rows=rows).frame()
    if score < 0.8 or not path.converged:
        fault = f"classifies {', '.join(cells.types)} poorly (kappa {score:.2f})" if score < 0.8 else "did not converge"
        warn([], f"The elastic net {fault}. Check the labels, or merge similar types.")
    intercepts, slopes = path.coefficients()
    table = pd.DataFrame(slopes.T, values.index, cells.types).iloc[pd.unique(np.nonzero(slopes)[1])]
    return Classifier(pd.Series(intercepts, cells.types), table, alpha, penalty)


def tune(values: np.ndarray, codes: np.ndarray, tests: list[np.ndarray]) -> tuple[float, float, float]:
    """The best mixing and penalty, and their mean kappa. After a kappa of 1, only larger penalties can still win."""
    y, best = np.eye(codes.max() + 1)[codes], (-np.inf, 0.0, 0.0)
    for alpha in ALPHAS:
        paths: list[Path] = []
        for penalty in PENALTIES:
            if (1.0, penalty) <= best[:2]:
                break
            paths, scores = paths or [Path(values[:, ~test], y[~test], alpha) for test in tests], []
            for path, test in zip(paths, tests, strict=True):
                path.lower(penalty, 1e-6)
                intercepts, slopes = path.coefficients()
                scores.append(kappa(codes[test], ((slopes @ values).T[test] + intercepts).argmax(axis=1)))
                if (round(1 - (len(scores) - sum(scores)) / len(tests), 12), penalty) <= best[:2]:
                    break  # perfect scores in the other folds would not help
            else:
                best = (round(sum(scores) / len(tests), 12), float(penalty), float(alpha))
    return best[::-1]


def _gradients(residuals: np.ndarray, block: np.ndarray) -> tuple[np.ndarray]:
    """|z'r|/n of each standardised CpG and class; NaN for a CpG that is constant or incomplete."""
    block -= block.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", block, block)
    return (np.abs(block @ residuals) / np.sqrt(np.where(squares > 1e-20, squares, np.nan) * len(residuals))[:, None],)


def _strongest(gradients: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate([largest(column, SCREENED) for column in gradients.T]))
