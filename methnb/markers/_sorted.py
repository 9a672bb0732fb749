"""Sorted-cell samples with their labels, and the one pass that summarises them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from methnb.core import Betas, Matrix, check_betas, join_samples, walk
from methnb.core.variables import as_levels
from methnb.errors import InputError, count, listing, warn


class Moments(NamedTuple):
    counts: np.ndarray  # cell types x CpGs: observed samples
    means: np.ndarray  # cell types x CpGs, NaN where a type was never observed
    within: np.ndarray  # each CpG's sum of squares about its types' means


@dataclass(frozen=True)
class SortedCells:
    betas: Matrix
    codes: np.ndarray  # each sample's position in `types`
    types: pd.Index  # in alphabetical order, ignoring case

    @property
    def indicators(self) -> np.ndarray:
        """Samples x cell types, 1 for a sample's own type."""
        return np.eye(len(self.types))[self.codes]

    def at(self, cpgs: pd.Index) -> "SortedCells":
        rows = self.betas.index.get_indexer(cpgs)
        if (rows < 0).any():
            raise InputError(f"These CpGs are not in the sorted samples: {listing(cpgs[rows < 0])}.")
        return replace(self, betas=self.betas.select(rows=rows))

    def moments(self) -> Moments:
        counts, means, within = walk(partial(block_moments, self.indicators), self.betas, label="Summarising")
        return Moments(np.ascontiguousarray(counts.T), np.ascontiguousarray(means.T), within)


def sorted_cells(betas: Betas, labels: pd.Series, *, least: int = 2, least_types: int = 2) -> SortedCells:
    """Join the labels to the betas by sample id. Each cell type needs `least` samples."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if not isinstance(labels, pd.Series):
        raise InputError(
            f"The labels must be a Series of cell types indexed by sample id, such as samples['cell_type'], not "
            f"{type(labels).__name__}."
        )
    matrix, notes = check_betas(betas), list[str]()
    (joined,) = join_samples(matrix.columns, {"labels": labels.to_frame("cell type")}, notes)
    labels = as_levels(joined["cell type"], notes)
    if labels.hasnans:
        warn(notes, f"Dropped the sorted samples without a label: {listing(labels.index[labels.isna()])}.")
    labels = labels.dropna()
    types = pd.Index(sorted(labels.unique(), key=str.casefold))
    if len(types) < least_types:
        raise InputError(
            f"The labels must name {count(least_types, 'cell type')} or more, not {listing(types) or 'none'}."
        )
    codes = types.get_indexer(labels)
    if (few := np.bincount(codes) < least).any():
        raise InputError(
            f"Each cell type needs at least {count(least, 'sorted sample')}, and {listing(types[few])} has fewer. "
            "Check the spelling of the labels, or leave that type out."
        )
    return SortedCells(matrix.select(columns=matrix.columns.get_indexer(labels.index)), codes, types)


def block_moments(indicators: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts and means (CpGs x groups) and the sum of squares within groups. Missing values become 0 in the block."""
    counts = np.tile(indicators.sum(axis=0).astype(np.int32), (len(block), 1))
    sums = block @ indicators
    if len(gaps := np.flatnonzero(np.isnan(sums[:, 0]))):
        counts[gaps] = ~np.isnan(block[gaps]) @ indicators
        block[gaps] = np.nan_to_num(block[gaps])
        sums[gaps] = block[gaps] @ indicators
    with np.errstate(invalid="ignore"):
        means = sums / counts
    within = np.einsum("ij,ij->i", block, block) - np.einsum("ij,ij->i", sums, means)
    return counts, means, np.maximum(within, 0)


def largest(scores: np.ndarray, top: int) -> np.ndarray:
    """Positions of the `top` largest scores, largest first; ties keep their order and NaN is left out."""
    kept = np.flatnonzero(~np.isnan(scores))
    if 0 < top < len(kept):
        kept = kept[scores[kept] >= np.partition(scores[kept], -top)[-top]]
    return kept[np.argsort(-scores[kept], kind="stable")[:top]]


def shared_rows(ids: pd.Index, others: pd.Index) -> np.ndarray:
    """The ascending positions of those unique `ids` that `others` has too; far faster than `isin` on text."""
    found = np.zeros(len(ids) + 1, bool)
    found[ids.get_indexer(others)] = True
    return np.flatnonzero(found[:-1])


def at_least(least: int, **options: int) -> None:
    """Refuse options that are not whole numbers from `least` upwards."""
    for name, value in options.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
