"""methylSig: a beta-binomial likelihood ratio with a t reference."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs
from methnb.dm._result import FEW_SAMPLES, NO_READS, TESTED, count_result, pooled_ratios, refuse_covariates
from methnb.stats.betabinomial import derivatives, log_likelihood, tally
from methnb.stats.linalg import kernel
from methnb.stats.tails import t_pvalue

MIN_THETA, MAX_THETA = 1e-6, 1e3


def methylsig(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    adjust: str = "BH",
) -> SiteResult:
    """Compare two groups at each site as diff_methylsig does without a local window (Park et al. 2014).

    Both groups share one `precision`, α + β of the beta distribution, which is estimated at their pooled ratios.
    `statistic` is twice the log likelihood ratio; its root is referred to t with as many `df` as covered samples, of
    which a site needs four. `difference` is case minus control of the fitted means. It takes no covariates.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> methylsig(counts, samples, phenotype="group", control="control").method
    'methylsig'
    """
    refuse_covariates("methylSig", covariates, "methylkit or radmeth")
    model = {"phenotype": phenotype, "control": control, "case": case}
    inputs = count_inputs("methylSig", counts, samples, all_levels=False, **model)
    means, status, statistic, precision, df = walk(partial(_block, inputs.members), *inputs.reads, label="methylSig")
    pvalue = t_pvalue(np.sqrt(statistic), np.maximum(df, 1))
    columns = {"statistic": statistic, "pvalue": pvalue, "means": means, "precision": precision, "df": df}
    return count_result("methylsig", inputs, columns, status, adjust, parameters={"adjust": adjust})


def _block(members: np.ndarray, x: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, ...]:
    means, df = pooled_ratios(x, n, members), (n > 0).sum(axis=1)
    status = np.where(np.isnan(means).any(axis=1), NO_READS, np.where(df < 4, FEW_SAMPLES, TESTED)).astype(np.int8)
    statistic, precision = _fit(*tally(x, n, members[:, 1].astype(np.int64)), means, status == TESTED)
    return means, status, statistic, precision, df


@kernel
def _fit(
    counts: np.ndarray, bounds: np.ndarray, means: np.ndarray, tested: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replaces the pooled ratios in `means` by the fitted means."""
    statistic, precision = np.full(len(counts), np.nan), np.full(len(counts), np.nan)
    for site in range(len(counts)):
        if not tested[site]:
            continue
        theta, gain = _best_theta(counts, site, bounds, means[site, 0], means[site, 1]), 0.0
        for g in range(2):
            means[site, g] = _best_mean(counts, site, bounds, g, 1, means[site, g], theta)
        common = _best_mean(counts, site, bounds, 0, 2, (means[site, 0] + means[site, 1]) / 2, theta)
        for g in range(2):
            gain += log_likelihood(counts, site, bounds[g], bounds[g + 1], means[site, g], theta)
            gain -= log_likelihood(counts, site, bounds[g], bounds[g + 1], common, theta)
        statistic[site], precision[site] = max(2 * gain, 0.0), 1 / theta
    return statistic, precision


@kernel
def _best_theta(counts: np.ndarray, site: int, bounds: np.ndarray, first: float, second: float) -> float:
    """The root of the score in θ, by Newton's method within a bracket. The upper limit is rare, so tried late."""
    theta, low, high = MIN_THETA, MIN_THETA, MAX_THETA
    for trial in range(100):
        _, score, _, _, slope = derivatives(counts, site, bounds[0], bounds[1], first, theta, 3)
        _, other, _, _, other_slope = derivatives(counts, site, bounds[1], bounds[2], second, theta, 3)
        score, slope = score + other, slope + other_slope
        if (trial == 0 and score <= 1e-7) or (theta == MAX_THETA and score >= 0):
            break
        if trial == 0:
            theta = 0.05
            continue
        low, high = (theta, high) if score > 0 else (low, theta)
        # The score falls about as fast as 1/(θ + 0.03)², and is nearly straight once that is taken out.
        proposal = theta - score / (slope + 2 * score / (theta + 0.03))
        if abs(proposal - theta) < 1e-4 * theta:
            return proposal
        theta = proposal if low < proposal < high else np.sqrt(low * high)
        if trial == 4 and high == MAX_THETA:
            theta = MAX_THETA
    return theta


@kernel
def _best_mean(
    counts: np.ndarray, site: int, bounds: np.ndarray, first: int, groups: int, mu: float, theta: float
) -> float:
    """The maximum-likelihood mean that `groups` groups from `first` share, starting from `mu`."""
    low, high = 0.0, 1.0
    for _ in range(100 if 0 < mu < 1 else 0):
        score = slope = 0.0
        for g in range(first, first + groups):
            by_m, _, by_mm, _, _ = derivatives(counts, site, bounds[g], bounds[g + 1], mu, theta, 2)
            score, slope = score + by_m, slope + by_mm
        low, high = (mu, high) if score > 0 else (low, mu)
        proposal = mu - score / slope
        if abs(proposal - mu) < 1e-4 * mu * (1 - mu):
            return proposal
        mu = proposal if low < proposal < high else (low + high) / 2
    return mu
