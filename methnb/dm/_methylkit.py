"""methylKit: logistic regression on counts."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs
from methnb.core.design import as_names
from methnb.dm._result import DIVERGED, FEW_SAMPLES, TESTED, count_result, pooled_ratios
from methnb.errors import choose, warn
from methnb.stats.betabinomial import regress
from methnb.stats.linalg import kernel
from methnb.stats.tails import f_pvalue

UNEVEN = 0.15  # the mean share of variance missed, from which on about 7% of null sites have p < 0.05


def methylkit(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    overdispersion: bool = True,
    test: str = "F",
    min_samples: int | None = None,
    min_coverage: int = 1,
    adjust: str = "BH",
) -> SiteResult:
    """Test each site by the deviance of a binomial logistic regression, as calculateDiffMeth does (Akalin et al. 2012).

    `overdispersion` divides the deviance by Pearson's estimate of the dispersion (at least 1), and refers it to F, or
    to χ² with `test="chisq"`. Without it, any variation between individuals counts as an effect. Two samples get
    Fisher's exact test. A site needs `min_coverage` reads in every sample, or in `min_samples` of each group.
    `adjust="slim"` gives methylKit's q-values, which can be far too small. The correction presumes that samples are
    about equally deep at a site, and warns where they are not.

    `difference` is case minus control of the pooled ratios, not adjusted for covariates; `statistic` is the scaled
    deviance, and `dispersion` its scale.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> methylkit(counts, samples, phenotype="group", control="control", min_samples=2).rule
    'Benjamini-Hochberg'
    """
    use_f = choose("test", test, {"F": True, "chisq": False})
    model = {"phenotype": phenotype, "control": control, "case": case, "covariates": covariates}
    inputs = count_inputs("methylKit", counts, samples, all_levels=True, **model)
    members, sizes = inputs.members, inputs.members.sum(axis=0)
    least = np.maximum(sizes if min_samples is None else np.minimum(min_samples, sizes), 1)
    if len(members) == 2 and not as_names(covariates):
        test_block: Any = _fisher_block
    else:
        test_block = partial(_deviance_block, members, *inputs.design.bulk_model(), overdispersion, use_f)
    means, status, statistic, dispersion, pvalue, shortfall = walk(
        partial(_block, test_block, members, least, min_coverage), *inputs.reads, sums=1, label="methylKit"
    )
    if min_samples is None and (lost := np.mean(status == FEW_SAMPLES)) > 0.5:
        message = f"methylKit skipped the {lost:.0%} of sites that lack reads in some sample."
        warn(inputs.notes, f"{message} With min_samples=2 it tests those that two of each group cover.")
    if overdispersion and shortfall > UNEVEN * np.count_nonzero(status == TESTED):
        message = "Depth differs widely between samples, so methylKit's correction falls short"
        warn(inputs.notes, f"{message} and its p-values are too small. Prefer dss.")
    columns = {"statistic": statistic, "pvalue": pvalue, "means": means, "dispersion": dispersion}
    parameters = {"covariates": as_names(covariates), "overdispersion": overdispersion, "test": test, "adjust": adjust}
    parameters |= {"min_samples": min_samples, "min_coverage": min_coverage}
    name = "methylkit" if overdispersion else "methylkit_plain"
    return count_result(name, inputs, columns, status, adjust, parameters=parameters)


def _block(
    test: Any, members: np.ndarray, least: np.ndarray, min_coverage: int, x: np.ndarray, n: np.ndarray
) -> tuple[np.ndarray, ...]:
    x, n = x * (n >= min_coverage), n * (n >= min_coverage)
    usable = ((n > 0) @ members >= least).all(axis=1)
    status, columns = np.full(len(x), FEW_SAMPLES, np.int8), np.full((3, len(x)), np.nan)
    status[usable], *results = test(x[usable], n[usable])
    columns[:, usable] = results
    columns[:, status != TESTED] = np.nan
    # One scale for all samples understates the variance by about (1 - 1/scale) times the squared CV of their depths.
    unevenness = np.einsum("ij,ij->i", n, n) * np.count_nonzero(n, axis=1) / np.maximum(n.sum(axis=1), 1) ** 2 - 1
    return pooled_ratios(x, n, members[:, :2]), status, *columns, np.nansum((1 - 1 / columns[1]) * unevenness)


def _deviance_block(
    members: np.ndarray,
    design: np.ndarray,
    tested: np.ndarray,
    overdispersion: bool,
    use_f: bool,
    x: np.ndarray,
    n: np.ndarray,
) -> tuple[np.ndarray, ...]:
    status = np.full(len(x), TESTED)
    if design.shape[1] == 2:  # the fitted means are the pooled ratios
        cells = np.stack([x @ members, (n - x) @ members])
        expected = cells.sum(axis=0) * (cells.sum(axis=2) / cells.sum(axis=(0, 2)))[:, :, None]
        gain = special.rel_entr(cells, expected).sum(axis=(0, 2))
        fitted = pooled_ratios(x, n, members) @ members.T
    else:
        full, null = (regress(x, n, matrix, overdispersed=False) for matrix in (design, np.delete(design, tested, 1)))
        gain, fitted = full.likelihood - null.likelihood, full.fitted
        status[~(full.converged & null.converged)] = DIVERGED
    df, dispersion = (n > 0).sum(axis=1) - design.shape[1], np.ones(len(x))
    if overdispersion:
        pearson = ((x - n * fitted) ** 2 / np.maximum(n * fitted * (1 - fitted), 1e-300)).sum(axis=1)
        dispersion = np.maximum(pearson / np.maximum(df, 1), 1)
        status[df < 1] = FEW_SAMPLES
    statistic, k = 2 * np.maximum(gain, 0) / dispersion, len(tested)
    pvalue = special.erfc(np.sqrt(statistic / 2)) if k == 1 else special.chdtrc(k, statistic)
    if use_f:
        wide = (dispersion > 1) & (df > 0)
        pvalue[wide] = f_pvalue(statistic[wide] / k, k, df[wide])
    return status, statistic, dispersion, pvalue


def _fisher_block(x: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, ...]:
    undefined = np.full(len(x), np.nan)
    return np.full(len(x), TESTED), undefined, undefined, _fisher(x.astype(np.int64), n.astype(np.int64))


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def _fisher(x: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Two-sided: the probability of the tables that are no more likely than the observed one."""
    pvalue = np.zeros(len(x))
    for i in range(len(x)):
        a, b, total = n[i, 0], n[i, 1], x[i, 0] + x[i, 1]
        observed, tables = _log_choose(a, x[i, 0]) + _log_choose(b, x[i, 1]), _log_choose(a + b, total)
        for k in range(max(total - b, 0), min(total, a) + 1):
            ways = _log_choose(a, k) + _log_choose(b, total - k)
            if ways <= observed + 1e-7:
                pvalue[i] += np.exp(ways - tables)
        pvalue[i] = min(pvalue[i], 1.0)
    return pvalue
