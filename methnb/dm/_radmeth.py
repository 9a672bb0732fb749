"""RADMeth: beta-binomial regression, with p-values combined over neighbours."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs, site_keys
from methnb.core.design import as_names
from methnb.dm._result import AGREE, DIVERGED, NO_READS, TESTED, count_result, mean_ratios
from methnb.stats.betabinomial import regress
from methnb.stats.linalg import kernel

REACH = 200  # bp over which sites are taken to be correlated


def radmeth(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    combine: bool = True,
    adjust: str = "BH",
) -> SiteResult:
    """Test each site by a beta-binomial likelihood ratio, then pool neighbours (Dolzhenko and Smith 2014).

    The models with and without the phenotype each have their own dispersion. `pvalue` is the site's own. With
    `combine`, `fdr` adjusts `combined_pvalue`, a Stouffer-Liptak test of the sites within 201 bp that allows for their
    correlation; it ignores direction, and can call an unchanged site beside changed ones. `difference` is case minus
    control of the mean ratios, not adjusted for covariates.

    Unlike the original, it tests perfectly separated sites and takes continuous covariates.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> radmeth(counts, samples, phenotype="group", control="control").rule
    'Benjamini-Hochberg on p-values combined over neighbours'
    """
    model = {"phenotype": phenotype, "control": control, "case": case, "covariates": covariates}
    inputs = count_inputs("RADMeth", counts, samples, all_levels=True, **model)
    design, tested = inputs.design.bulk_model()
    means, status, statistic, dispersion = walk(
        partial(_block, inputs.members, design, tested), *inputs.reads, label="RADMeth"
    )
    pvalue = special.chdtrc(len(tested), statistic)
    columns = {"statistic": statistic, "pvalue": pvalue, "means": means, "dispersion": dispersion}
    if combine:
        columns["combined_pvalue"] = combine_neighbours(pvalue, site_keys(*inputs.places))
    parameters = {"covariates": as_names(covariates), "combine": combine, "adjust": adjust}
    rule = " on p-values combined over neighbours" * combine
    return count_result("radmeth", inputs, columns, status, adjust, parameters=parameters, rule=rule)


def _block(
    members: np.ndarray, design: np.ndarray, tested: np.ndarray, x: np.ndarray, n: np.ndarray
) -> tuple[np.ndarray, ...]:
    means = mean_ratios(x, n, members[:, : 1 + len(tested)])
    agree = ~x.any(axis=1) | (x == n).all(axis=1)
    status = np.where(np.isnan(means).any(axis=1), NO_READS, np.where(agree, AGREE, TESTED)).astype(np.int8)
    rows = np.flatnonzero(status == TESTED)
    full, null = (regress(x[rows], n[rows], m, overdispersed=True) for m in (design, np.delete(design, tested, 1)))
    status[rows[~(full.converged & null.converged)]] = DIVERGED
    columns = np.full((2, len(x)), np.nan)
    columns[:, rows] = 2 * np.maximum(full.likelihood - null.likelihood, 0), full.dispersion
    columns[:, status != TESTED] = np.nan
    return means[:, :2], status, *columns


def combine_neighbours(pvalue: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Combined p-values. A site keeps its own where the estimated correlations give no positive variance."""
    tested, combined = ~np.isnan(pvalue), pvalue.copy()
    z, keys = -special.ndtri(np.clip(pvalue[tested], 1e-6, 1 - 1e-6)), keys[tested]
    pairs, left, right, left2, right2, both = _pair_moments(z, keys)
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads = np.array([left2 - left**2 / pairs, right2 - right**2 / pairs])
        correlation = (both - left * right / pairs) / np.sqrt(spreads.prod(axis=0))
    correlation[(pairs < 2) | ~(spreads.min(axis=0) > 1e-12 * pairs) | (np.arange(REACH + 1) < 2)] = 0.0
    pooled = _stouffer(z, keys, correlation)
    combined[tested] = np.where(np.isnan(pooled), pvalue[tested], special.ndtr(-pooled))
    return combined


@kernel
def _pair_moments(z: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """By distance: the number of pairs, and the sums of left, right, their squares and their product."""
    moments = np.zeros((6, REACH + 1))
    for a in range(len(z)):
        for b in range(a + 1, len(z)):
            if keys[b] - keys[a] > REACH:
                break
            for k, term in enumerate((1.0, z[a], z[b], z[a] * z[a], z[b] * z[b], z[a] * z[b])):
                moments[k, keys[b] - keys[a]] += term
    return moments


@kernel
def _stouffer(z: np.ndarray, keys: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    pooled, later = np.empty(len(z)), np.zeros(len(z))  # later[a]: the correlations of a with the sites after it
    start = stop = 0
    for i in range(len(z)):
        while keys[i] - keys[start] > REACH + 1:
            start += 1
        while stop < len(z) and keys[stop] - keys[i] <= REACH + 1:
            for a in range(start, stop):
                if keys[stop] - keys[a] <= REACH:
                    later[a] += correlation[keys[stop] - keys[a]]
            stop += 1
        total = variance = 0.0
        for a in range(start, stop):
            total, variance = total + z[a], variance + 1 + 2 * later[a]
        pooled[i] = total / np.sqrt(variance) if variance > 1e-9 else np.nan
    return pooled
