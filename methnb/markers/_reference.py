"""From a library of sorted samples to a reference."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, check_betas, walk
from methnb.core.design import first_dependent
from methnb.core.ids import check_unique, has_epic_v2_ids, probe_cpgs
from methnb.errors import InputError, choose, count, listing, warn
from methnb.markers._sorted import shared_rows, sorted_cells
from methnb.stats.tails import f_pvalue


def build_reference(
    betas: Betas,
    labels: pd.Series,
    cpgs: Iterable[str] | None = None,
    *,
    select: str | Callable[..., pd.Index] = "one_vs_all_ttest",
    available: Iterable[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The mean beta of each cell type at its markers: CpGs x cell types, in alphabetical order of the types.

    The markers are `cpgs`, or else those that `select` picks with `options`: a name in `METHODS`, or a function of
    (betas, labels). To carry a library to another array, give that array's CpGs as `available`; markers are then
    chosen among those that both have.

    >>> betas = pd.DataFrame([[0.1, 0.2, 0.9], [0.8, 0.8, 0.2], [0.5, 0.5, 0.1]], ["x", "y", "z"], list("abc"))
    >>> build_reference(betas, pd.Series(["NK", "NK", "Neu"], list("abc")), betas.index).loc["x"].round(2).to_dict()
    {'Neu': 0.9, 'NK': 0.15}
    """
    from methnb.markers import METHODS

    cells = sorted_cells(betas, labels, least=1)
    if cpgs is not None and options:
        raise InputError(f"The options {listing(options)} steer a selection, but cpgs are given. Leave out either.")
    if available is not None:
        offered = available if isinstance(available, pd.Index) else pd.Index(available)
        offered = pd.Index(probe_cpgs(offered)) if has_epic_v2_ids(offered) else offered
        if not len(shared := shared_rows(cells.betas.index, offered)):
            raise InputError(f"The sorted samples have none of the available CpGs, such as {listing(offered, 3)}.")
        cells = replace(cells, betas=cells.betas.select(rows=shared))
        cpgs = None if cpgs is None else pd.Index(cpgs).intersection(offered, sort=False)
    if cpgs is None:
        selector = select if callable(select) else choose("selection method", select, METHODS)
        cpgs = selector(cells.betas, pd.Series(cells.types[cells.codes], cells.betas.columns), **options)
    cells = cells.at(pd.Index(cpgs).unique())
    reference = pd.DataFrame(cells.moments().means.T, cells.betas.index, cells.types)
    if (gaps := reference.isna().any(axis=1)).any():
        warn([], f"Dropped {count(gaps.sum(), 'marker')} missing in a whole cell type: {listing(gaps.index[gaps])}.")
        reference = reference[~gaps]
    if len(reference) <= len(cells.types):
        raise InputError(
            f"{count(len(reference), 'marker')} cannot tell {len(cells.types)} cell types apart. Loosen the selection "
            "(such as pvalue=1e-4), or add sorted samples."
        )
    if (dependent := first_dependent(reference.to_numpy())) is not None:
        raise InputError(
            f"At these markers {cells.types[dependent[0]]!r} is a mixture of {listing(cells.types[dependent[1]])}. "
            "Merge or remove one of them."
        )
    return reference


def extend_library(
    betas: Betas, labels: pd.Series, new_betas: Betas, new_labels: pd.Series | str
) -> tuple[pd.DataFrame, pd.Series]:
    """Append sorted samples to a library, on the CpGs that both have. One name labels all the new samples.

    Pass the result to `build_reference`. Nothing corrects for batch, so process both sets of arrays alike.

    >>> betas = pd.DataFrame({"a": [0.1, 0.8], "b": [0.9, 0.2]}, ["cg1", "cg2"])
    >>> more = pd.DataFrame({"c": [0.5, 0.4]}, ["cg2", "cg1"])
    >>> extend_library(betas, pd.Series({"a": "NK", "b": "Neu"}), more, "Epi")[1].tolist()
    ['NK', 'Neu', 'Epi']
    """
    old, new = check_betas(betas), check_betas(new_betas, "added betas")
    if isinstance(new_labels, str):
        new_labels = pd.Series(new_labels, new.columns)
    check_unique(old.columns.append(new.columns), "sample ids in the two libraries")
    shared = old.index[shared_rows(old.index, new.index)]
    if not len(shared):
        raise InputError(f"The libraries share no CpG: they have {listing(old.index, 3)} and {listing(new.index, 3)}.")
    if len(shared) < 0.9 * len(old):
        warn([], f"The added samples have only {len(shared):,} of the library's {count(len(old), 'CpG')}.")
    both = pd.concat([old.frame(shared), new.frame(shared)], axis=1)
    cells = sorted_cells(both, pd.concat([labels, new_labels]), least=1)
    return both[cells.betas.columns], pd.Series(cells.types[cells.codes], cells.betas.columns, name="cell_type")


def describe_library(betas: Betas, labels: pd.Series) -> pd.DataFrame:
    """For each CpG: the one-way F over cell types and its p-value, each type's mean, and the range over samples.

    >>> betas = pd.DataFrame([[0.1, 0.2, 0.8, 0.9]], ["cg1"], list("abcd"))
    >>> print(describe_library(betas, pd.Series(list("AABB"), list("abcd"))).loc["cg1", "statistic"].round(1))
    98.0
    """
    cells = sorted_cells(betas, labels, least=1)
    counts, means, within = cells.moments()
    n, groups = counts.sum(axis=0), len(cells.types)
    low, high = walk(_extremes, cells.betas)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (counts * (means - (counts * means).sum(axis=0) / n) ** 2).sum(axis=0)
        f = np.where((high > low) & (n > groups), between / (groups - 1) / (within / (n - groups)), np.nan)
    columns = [f, f_pvalue(f, groups - 1, n - groups), *means, low, high, high - low]
    names = ["statistic", "pvalue", *cells.types, "low", "high", "range"]
    return pd.DataFrame(np.column_stack(columns), cells.betas.index, names)


def _extremes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
