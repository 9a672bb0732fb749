"""BSmooth: t-statistics of smoothed methylation."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs
from methnb.dm._result import LEFT_OUT, NO_SPREAD, NOT_SMOOTHED, TESTED, count_result, refuse_covariates
from methnb.errors import InputError, choose
from methnb.stats.locfit import smooth

NEIGHBOURS, WIDTH = 70, 1000
CORRECTION_WIDTH, CORRECTION_STEP = 25_000, 2000


def bsmooth(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    variance: str = "same",
    local_correction: bool = True,
    sites: pd.Index | None = None,
    tail: float = 0.05,
) -> SiteResult:
    """Smooth each sample along the genome, and compare two groups by t (Hansen, Langmead and Irizarry 2012).

    It is made for whole-genome data, and needs over 70 covered sites on a chromosome in every sample. All counts are
    smoothed, but only `sites` are tested, if given. The SD comes from both groups (`variance="same"`), the "control"
    or the "case". `local_correction` subtracts the trend of t over 25 kb, and with it any change as broad as that.

    There are no p-values. `called` marks the share `tail` of sites at each end of `statistic`, whether or not anything
    differs. `difference` is case minus control of the smoothed levels; the table also has each group's reads.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> int(bsmooth(counts, samples, phenotype="group", control="control").calls().sum())
    30
    """
    refuse_covariates("BSmooth", covariates, "methylkit or radmeth")
    groups = choose("variance", variance, {"same": [0, 1], "control": [0], "case": [1]})
    inputs = count_inputs("BSmooth", counts, samples, all_levels=False, phenotype=phenotype, control=control, case=case)
    if inputs.members[:, groups].sum() <= len(groups):
        raise InputError(f"BSmooth needs replicates to estimate variance={variance!r}. Use dss(smooth=True).")
    if not 0 < tail < 0.5:
        raise InputError(f"tail is the share of sites to call at each end, such as 0.05; got {tail}.")
    wanted = np.ones(len(counts), bool) if sites is None else counts.index.isin(sites)
    test = partial(_chromosome, inputs.members, groups, local_correction)
    means, status, statistic, se, reads = walk(
        test, *inputs.reads, inputs.places[1], wanted, edges=inputs.chromosome_edges, label="BSmooth"
    )
    low, high = (np.nan, np.nan) if status.all() else np.nanquantile(statistic, [tail, 1 - tail])
    columns = {"statistic": statistic, "means": means, "se": se, "called": (statistic <= low) | (statistic >= high)}
    columns |= {"reads_control": reads[:, 0], "reads_case": reads[:, 1]}
    rule = f"the {100 * tail:g}% of sites at each end of t, with no control of errors"
    parameters = {"variance": variance, "local_correction": local_correction, "tail": tail}
    return count_result("bsmooth", inputs, columns, status, rule=rule, parameters=parameters)


def smoothed_levels(x: np.ndarray, n: np.ndarray, position: np.ndarray) -> np.ndarray:
    """The level of each sample (column) at each site of one chromosome; NaN for a sample with too few sites."""
    levels = np.full(x.shape[::-1], np.nan)
    for level, methylated, reads in zip(levels, x.T, n.T, strict=True):
        if (seen := reads > 0).sum() > NEIGHBOURS:
            y = np.clip(methylated[seen], 0.01, reads[seen] - 0.01)
            level[:] = special.expit(smooth(position, position[seen], y, reads[seen], WIDTH, NEIGHBOURS))
    return levels.T


def t_statistics(
    levels: np.ndarray, position: np.ndarray, members: np.ndarray, groups: list[int], correct: bool
) -> tuple[np.ndarray, np.ndarray]:
    """t and its standard error along one chromosome, with the SD of `groups` floored and averaged over 101 sites."""
    sizes = members.sum(axis=0)
    means = levels @ members / sizes
    squares = (levels - means @ members.T) ** 2 @ members[:, groups].sum(axis=1)
    sd = np.sqrt(squares / (sizes[groups] - 1).sum())
    padded = np.pad(np.maximum(sd, np.quantile(sd, 0.75)), 50, constant_values=np.median(sd))
    se = np.convolve(padded, np.full(101, 1 / 101), "valid") * np.sqrt((1 / sizes).sum())
    t = (means[:, 1] - means[:, 0]) / np.where(se > 1e-12, se, np.nan)
    if correct and position[-1] - position[0] > CORRECTION_WIDTH and not np.isnan(t).any():
        grid = np.arange(position[0], position[-1] + 1, CORRECTION_STEP)
        t -= smooth(position, grid, np.interp(grid, position, t), None, CORRECTION_WIDTH)
    return t, se


def _chromosome(members: np.ndarray, groups: list[int], correct: bool, *block: np.ndarray) -> tuple[np.ndarray, ...]:
    x, n, position, wanted = block
    levels = smoothed_levels(x, n, position)
    status = np.where(wanted, NOT_SMOOTHED if np.isnan(levels[0]).any() else TESTED, LEFT_OUT).astype(np.int8)
    t, se = np.full((2, len(x)), np.nan)
    if (rows := status == TESTED).any():
        t[rows], se[rows] = t_statistics(levels[rows], position[rows], members, groups, correct)
    status[rows & np.isnan(t)] = NO_SPREAD
    return levels @ members / members.sum(axis=0), status, t, se, (n @ members).astype(np.int32)
