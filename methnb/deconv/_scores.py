"""Scores that rank samples by a cell type, and are not fractions (Song and Kuan 2022)."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from methnb.core import Betas, check_betas, walk
from methnb.core.checks import check_ids
from methnb.errors import InputError, choose, count, listing, warn
from methnb.markers._elastic_net import fit_classifier
from methnb.markers._learning import Seed, preselected
from methnb.markers._sorted import shared_rows

SCORES = dict.fromkeys(("estimate", "ssgsea", "mcp_counter"))


def class_probabilities(
    betas: Betas, sorted_betas: Betas, labels: pd.Series, *, preselect: int = 300, pvalue: float = 1e-8, rng: Seed = 0
) -> pd.DataFrame:
    """Samples x cell types: the probabilities that the model of `mn.markers.glmnet_preselect` gives to mixtures.

    The penalty pulls them towards 1/K, so use them as ranks. The model is trained on the CpGs that every sample has.

    >>> import methnb as mn
    >>> cells, labels = mn.simulate.sorted_cells(1000, ["CD4T", "Neu", "NK"])
    >>> class_probabilities(cells[["NK_1"]], cells, labels, preselect=20).idxmax(axis=1).item()
    'NK'
    """
    matrix, library = check_ids(betas), check_betas(sorted_betas, "sorted betas")
    if not len(shared := shared_rows(library.index, matrix.index)):
        raise InputError(f"The betas have none of the sorted samples' CpGs, such as {listing(library.index, 3)}.")
    cells = preselected(library.select(rows=shared), labels, preselect, pvalue)
    values = check_betas(matrix.select(rows=matrix.index.get_indexer(cells.betas.index))).frame().dropna()
    if len(values) < len(cells.betas) / 2:
        raise InputError("Most markers are missing in some sample. Impute the betas, or remove the sparse samples.")
    model = fit_classifier(cells.at(values.index), np.random.default_rng(rng))
    logits = values.loc[model.slopes.index].T @ model.slopes + model.intercepts
    return pd.DataFrame(softmax(logits.to_numpy(), axis=1), values.columns, cells.types)


def enrichment_scores(betas: Betas, markers: Mapping[Any, Iterable[str]], *, method: str = "estimate") -> pd.DataFrame:
    """Samples x cell types: how high each type's `markers` (see `mn.markers.marker_sets`) rank among all CpGs.

    "estimate" is the markers' mean position in a sample, weighted by rank^0.25, minus that of the other CpGs.
    "ssgsea" takes whole ranks, and subtracts each type's least score. "mcp_counter" is the log of the markers' mean
    beta. Compare scores across samples, within a type. Missing values are left out.

    >>> betas = pd.DataFrame({"a": [0.9, 0.5, 0.1], "b": [0.1, 0.5, 0.9]}, ["cg1", "cg2", "cg3"])
    >>> enrichment_scores(betas, {"NK": ["cg1"]})["NK"].round(1).tolist()
    [1.5, -1.5]
    """
    choose("score", method, SCORES)
    matrix, scores = check_betas(betas), {}
    asked = {name: matrix.index.get_indexer(pd.Index(cpgs).unique()) for name, cpgs in markers.items()}
    sets = {name: found[found >= 0] for name, found in asked.items()}
    if (empty := [name for name, rows in sets.items() if not 0 < len(rows) < len(matrix)]) or not sets:
        raise InputError(
            f"Each cell type needs markers in the betas, and other CpGs to rank them in: {listing(empty)}."
        )
    if thin := [name for name in sets if len(sets[name]) < 0.9 * len(asked[name])]:
        warn([], f"The betas lack over a tenth of the markers of {count(len(thin), 'cell type')}: {listing(thin)}.")
    rows = np.unique(np.concatenate([*sets.values()]))
    values = matrix.select(rows=rows).frame().reset_index(drop=True).set_axis(rows)
    if method == "mcp_counter":
        with np.errstate(divide="ignore", invalid="ignore"):
            return pd.DataFrame({name: np.log(values.loc[own].mean()) for name, own in sets.items()})
    counting = partial(_count_below, values.to_numpy(), rows)
    below, total = walk(counting, matrix, np.arange(len(matrix)), sums=2, block_size=2**22 // matrix.shape[1] + 1)
    ranks, positions = (values * 0 + part for part in ((below[0] + below[2] + 1) / 2, below[1]))
    weights = (np.floor(ranks) if method == "ssgsea" else ranks) ** 0.25
    for name, own in sets.items():
        weight, position = weights.loc[own], positions.loc[own]
        others = (total * (total + 1) / 2 - position.sum()) / (total - position.count())
        scores[name] = (weight * position).sum() / weight.sum() - others
    table = pd.DataFrame(scores)
    return table - table.min() if method == "ssgsea" else table


def _count_below(values: np.ndarray, rows: np.ndarray, block: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each marker and sample, the block's CpGs that are lower; also those equal and not earlier; also all equal.

    Complex numbers sort by value and then by row, which settles ties as a stable sort would.
    """
    below = np.empty((3, *values.shape))
    ties = np.array([np.full(len(rows), -1e15), -rows, np.ones(len(rows))]) * 1j
    for sample, column in enumerate(block.T):
        below[:, :, sample] = np.sort(column - 1j * at).searchsorted(values[:, sample] + ties, "right")
    return below, (~np.isnan(block)).sum(axis=0)
