"""DSS: a Wald test on beta-binomial counts with shrunken dispersions."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs, site_keys
from methnb.dm._result import FEW_NEARBY, NO_READS, TESTED, count_result, refuse_covariates
from methnb.errors import InputError, count, warn
from methnb.stats.betabinomial import log_likelihood, tally
from methnb.stats.linalg import kernel

NEARBY = 100  # bp on each side whose reads decide whether a site is tested
DEFAULT_PRIOR = (-3.0, 1.0)


def dss(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    smooth: bool = False,
    span: int = 500,
    equal_dispersion: bool = False,
    adjust: str = "BH",
) -> SiteResult:
    """Compare two groups at each site as DMLtest does (Feng, Conneely and Wu 2014; Wu et al. 2015).

    Each group's dispersion is shrunk towards a log-normal prior from all sites. `smooth` pools the reads within
    `span` bp, which finds regions but gives too many calls on real data. A group of one sample needs `smooth` or
    `equal_dispersion`. It takes no covariates.

    The table has `difference` (case minus control), `se`, z as `statistic`, and each group's mean, dispersion and
    reads at the site itself. `details` has the mean and SD of each prior on the log dispersion.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> dss(counts, samples, phenotype="group", control="control").contrast
    'case minus control'
    """
    refuse_covariates("DSS", covariates, "methylkit or radmeth")
    inputs = count_inputs("DSS", counts, samples, all_levels=False, phenotype=phenotype, control=control, case=case)
    members, sizes = inputs.members, inputs.members.sum(axis=0)
    if sizes.min() < 2 and not (smooth or equal_dispersion):
        raise InputError("DSS cannot estimate the dispersion of one sample. Use smooth=True or equal_dispersion=True.")
    if span < 2:
        raise InputError(f"span is a width in bp, such as 500; got {span}.")
    reach, data = span // 2 if smooth else 0, (*inputs.reads, *inputs.places)
    pools = np.ones((len(members), 1)) if equal_dispersion else members  # samples that share a dispersion

    keep, ratios, covered, spreads = walk(partial(_survey, members, pools), *data, overlap=NEARBY, label="DSS 1/3")
    pseudo = np.array([ratios.sum(axis=0) / np.maximum(covered.sum(axis=0), 1), np.ones(2)])
    pseudo *= np.where((sizes == 1) & smooth, 0.4, 1)
    priors = [_prior(spread) for spread in spreads.T]
    del ratios, covered, spreads
    fit = partial(_dispersions, members, pools, pseudo, priors, reach)
    phi, weights = walk(fit, *data, keep, overlap=reach, label="DSS 2/3")
    weights = weights.sum(axis=0) / (max(keep.sum(), 1) * sizes)
    test = partial(_wald, members, pseudo, weights, reach)
    means, se, reads = walk(test, *data, keep, phi, overlap=reach, label="DSS 3/3")

    status = np.where(np.isnan(se), np.where(keep, np.int8(NO_READS), np.int8(FEW_NEARBY)), np.int8(TESTED))
    if borrowed := int(np.sum((reads.min(axis=1) == 0) & (status == TESTED))):
        warn(inputs.notes, f"At {count(borrowed, 'tested site')} a group has no reads: smoothed DSS used neighbours.")
    statistic = (means[:, 1] - means[:, 0]) / se
    columns = {"statistic": statistic, "pvalue": 2 * special.ndtr(-np.abs(statistic)), "means": means, "se": se}
    for g, group in enumerate(("control", "case")):
        columns |= {f"dispersion_{group}": phi[:, g], f"reads_{group}": reads[:, g]}
    parameters = {"smooth": smooth, "span": span, "equal_dispersion": equal_dispersion, "adjust": adjust}
    name = "dss_smooth" if smooth else "dss"
    return count_result(name, inputs, columns, status, adjust, parameters=parameters, details={"priors": priors})


def _window(keys: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    return np.searchsorted(keys, keys - reach), np.searchsorted(keys, keys + reach, "right")


def _window_sums(values: np.ndarray, keys: np.ndarray, reach: int) -> np.ndarray:
    if not reach:
        return values
    start, stop = _window(keys, reach)
    totals = np.concatenate([np.zeros((1, 2)), np.cumsum(values, axis=0)])
    return totals[stop] - totals[start]


def _means(
    x: np.ndarray, n: np.ndarray, members: np.ndarray, pseudo: np.ndarray, keys: np.ndarray, reach: int
) -> np.ndarray:
    return _window_sums(x @ members + pseudo[0], keys, reach) / _window_sums(n @ members + pseudo[1], keys, reach)


def _restore(keep: np.ndarray, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """Values of the kept sites, among all."""
    whole = np.full((len(keep), *values.shape[1:]), fill)
    whole[keep] = values
    return whole


def _survey(members: np.ndarray, pools: np.ndarray, x: np.ndarray, n: np.ndarray, *places: Any) -> tuple[Any, ...]:
    """The sites to keep, their sums of ratios and of covered samples, and their moment estimates of ln φ.

    Such an estimate is NaN unless every sample has over 10 reads, and -∞ if the ratios are all equal.
    """
    keep = (_window_sums(n @ members, site_keys(*places), NEARBY) > 2 * members.sum(axis=0)).all(axis=1)
    ratios = x / np.maximum(n, 1) * keep[:, None]
    spreads = np.full((len(x), pools.shape[1]), np.nan)
    for spread, pool, shallow in zip(spreads.T, pools.T > 0, ((n <= 10) @ pools).T, strict=True):
        if pool.sum() > 1:
            deep = ratios[rows := keep & (shallow == 0)][:, pool]
            mean, variance = deep.mean(axis=1), (deep - deep[:, :1]).var(axis=1, ddof=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                spread[rows] = np.where(variance > 0, np.log(variance / (mean * (1 - mean))), -np.inf)
    return keep, ratios @ members, ((n > 0) @ members * keep[:, None]).astype(np.int32), spreads


def _prior(spread: np.ndarray) -> tuple[float, float]:
    if np.count_nonzero(~np.isnan(spread)) < 50 or not (finite := np.isfinite(spread)).any():
        return DEFAULT_PRIOR
    low, middle, high = np.quantile(spread[finite], [0.25, 0.5, 0.75])
    return (float(middle), float(high - low) / 1.39) if high > low else DEFAULT_PRIOR


def _dispersions(
    members: np.ndarray, pools: np.ndarray, pseudo: np.ndarray, priors: list[Any], reach: int, *block: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's dispersion, and its sum of weights."""
    keep = block[-1]
    x, n, *places = (part[keep] for part in block[:-1])
    group = members[:, 1].astype(np.int64)
    means, tallied = _means(x, n, members, pseudo, site_keys(*places), reach), tally(x, n, group)
    spans = [(0, 2)] if pools.shape[1] == 1 else [(0, 1), (1, 2)]
    phi = np.empty((len(x), 2))
    for (first, last), prior in zip(spans, priors, strict=True):
        phi[:, first:last] = _posterior_modes(*tallied, means, first, last, *prior)[:, None]
    return _restore(keep, phi), _restore(keep, 1 / (1 + (n - 1) * phi[:, group]) @ members, 0.0)


def _wald(
    members: np.ndarray, pseudo: np.ndarray, mean_weights: np.ndarray, reach: int, *block: np.ndarray
) -> tuple[np.ndarray, ...]:
    keep, reads = block[-2], (block[1] @ members).astype(np.int32)
    x, n, *places, _, phi = (part[keep] for part in block)
    keys, group = site_keys(*places), members[:, 1].astype(np.int64)
    weights = 1 / ((1 + (n - 1) * phi[:, group]) * mean_weights[group])
    n = n * weights
    means = _means(x * weights, n, members, pseudo, keys, reach)
    if reach:
        n += 1 / members.sum(axis=0)[group]
    spread = means * (1 - means)
    total = spread * (n * (1 + (n - 1) * phi[:, group]) @ members)
    for g in range(2 if reach else 0):
        own = np.ascontiguousarray(n[:, group == g] * (spread * phi)[:, [g]])
        total[:, g] = _smoothed_variance(total[:, g].copy(), own, keys, *_window(keys, reach))
    with np.errstate(invalid="ignore"):
        variance = (total / _window_sums(n @ members, keys, reach) ** 2).sum(axis=1)
    if reach:
        variance = np.where(variance < 1e-5, 1e-4, np.where(variance > 1 - 1e-5, 1 - 1e-4, variance))
    means[np.isnan(variance)] = np.nan
    return _restore(keep, means), _restore(keep, np.sqrt(np.maximum(variance, 1e-5))), reads


@kernel
def _smoothed_variance(
    own: np.ndarray, loading: np.ndarray, keys: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """The variance of a window's reads as DSS has it: without its last site, and with the centre's `own` for each."""
    result, later = own.copy(), np.zeros(len(own))  # later[a]: the covariances of a with the sites after it, so far
    decay = np.ones(4096)
    for lag in range(1, len(decay)):
        decay[lag] = 0.8 * decay[lag - 1] if lag < 1000 else 0.0
    b = 0
    for i in range(len(own)):
        while b < stop[i] - 1:
            for a in range(start[i], b):
                product = 0.0
                for j in range(loading.shape[1]):
                    product += loading[a, j] * loading[b, j]
                later[a] += product * decay[min((keys[b] - keys[a]) // 50, 4095)]
            b += 1
        if stop[i] - start[i] > 1:
            result[i] = 0.0
            for a in range(start[i], stop[i] - 1):
                result[i] += own[i] + 2 * later[a]
    return result


@kernel
def _posterior_modes(
    counts: np.ndarray, bounds: np.ndarray, means: np.ndarray, first: int, last: int, centre: float, sd: float
) -> np.ndarray:
    """The dispersion that groups `first` to `last` share, by Brent's bounded search on ln φ at DSS's tolerance.

    x is the best point so far, w the second best and v the one before w; u is the point being tried.
    """
    golden, result = (3 - np.sqrt(5.0)) / 2, np.full(len(counts), np.exp(centre))
    for site in range(len(counts)):
        if counts[site, 2, bounds[first + 1] - 1] + counts[site, 2, bounds[last] - 1] == 0:
            continue
        low, high = -5.0, np.log(0.99)
        u = x = w = v = low + golden * (high - low)
        fx = fw = fv = step = earlier = 0.0
        for trial in range(200):
            phi, fu = np.exp(u), (u - centre) ** 2 / (2 * sd * sd)
            for g in range(first, last):
                fu -= log_likelihood(counts, site, bounds[g], bounds[g + 1], means[site, g], phi / (1 - phi))
            if trial == 0:
                fx = fw = fv = fu
            elif fu <= fx:
                low, high = (low, x) if u < x else (x, high)
                v, fv, w, fw, x, fx = w, fw, x, fx, u, fu
            else:
                low, high = (u, high) if u < x else (low, u)
                if fu <= fw or w == x:
                    v, fv, w, fw = w, fw, u, fu
                elif fu <= fv or v in (x, w):
                    v, fv = u, fu
            middle, tolerance = (low + high) / 2, 2.0**-26 * abs(x) + 1e-3 / 3
            if abs(x - middle) <= 2 * tolerance - (high - low) / 2:
                break
            r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
            p, q = (x - v) * q - (x - w) * r, 2 * (q - r)
            p, q = -p if q > 0 else p, abs(q)
            if abs(earlier) > tolerance and abs(p) < abs(q * earlier / 2) and q * (low - x) < p < q * (high - x):
                earlier, step = step, p / q  # to the vertex of the parabola
                if min(x + step - low, high - x - step) < 2 * tolerance:
                    step = tolerance if x < middle else -tolerance
            else:
                earlier = (high if x < middle else low) - x
                step = golden * earlier
            u = x + (step if abs(step) >= tolerance else tolerance if step > 0 else -tolerance)
        result[site] = np.exp(x)
    return result
