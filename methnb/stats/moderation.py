"""Empirical-Bayes moderation of variances (Smyth 2004), without trend or robustness."""

from typing import NamedTuple

import numpy as np
from scipy import special


class Moderated(NamedTuple):
    variance: np.ndarray
    df: np.ndarray  # residual plus prior, at most the sum of all residual df
    prior_variance: float
    prior_df: float


def moderate(variance: np.ndarray, df: np.ndarray) -> Moderated:
    """Shrink residual variances towards a scaled inverse χ² prior that is fitted to all of them."""
    usable = (df > 0) & ~np.isnan(variance)
    if usable.sum() < 2:
        return Moderated(variance, df.astype(float), np.nan, 0.0)
    prior_variance, prior_df = _fit_prior(variance[usable], df[usable].astype(np.int64))
    if np.isinf(prior_df):
        posterior = np.full(len(variance), prior_variance)
    else:
        posterior = (prior_df * prior_variance + df * np.where(usable, variance, 0)) / (prior_df + df)
    return Moderated(posterior, np.minimum(df + prior_df, df[usable].sum()), prior_variance, prior_df)


def _fit_prior(variance: np.ndarray, df: np.ndarray) -> tuple[float, float]:
    """Match the moments of log variance. The few distinct df spare a digamma for each row."""
    floored = np.maximum(variance, 1e-5 * (np.median(variance) or 1.0))
    half = np.maximum(np.arange(df.max() + 1), 1) / 2
    centred = np.log(floored) - (special.digamma(half) - np.log(half))[df]
    excess = centred.var(ddof=1) - special.polygamma(1, half)[df].mean()
    if excess <= 0:
        return float(floored.mean()), np.inf
    half_prior = _inverse_trigamma(excess)
    return float(np.exp(centred.mean() + special.digamma(half_prior) - np.log(half_prior))), 2 * half_prior


def _inverse_trigamma(value: float) -> float:
    """Newton's method on 1/trigamma, which is nearly linear."""
    x = 0.5 + 1 / value
    for _ in range(100):
        trigamma = special.polygamma(1, x)
        step = trigamma * (1 - trigamma / value) / special.polygamma(2, x)
        x += step
        if abs(step) < 1e-12 * x:
            break
    return float(x)
