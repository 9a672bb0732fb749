"""Noise that many rows share (noisy samples, hidden factors), and least squares that resists outliers."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from methnb.stats.ols import TESTED, Fit, LinearModel

CLIP = 2.5  # residual SDs beyond which a value is pulled in
MOST_FACTORS = 20
DF_PER_FACTOR = 6
EDGE_MARGIN = 1.1  # over the largest eigenvalue that noise alone gives
WEIGHT_PRIOR_ROWS = 20
MAD_TO_SD = np.sqrt(np.pi / 2)  # from the mean absolute value of a normal variable


class SharedNoise(NamedTuple):
    """Multiply each sample by `scale`, then fit on `design`: the scaled one, followed by a column for each factor."""

    scale: np.ndarray
    design: np.ndarray


def resistant_fit(model: LinearModel, y: np.ndarray) -> tuple[Fit, np.ndarray]:
    """Fit each row of y with its outliers pulled in, and return the variance that goes with those estimates.

    These are two steps towards Huber's estimate. An outlier is moved towards what the other samples predict for it,
    so that one of high leverage cannot hold on to the fit.
    """
    fit = model.fit(y)
    residuals, estimate = fit.residuals, fit.estimate
    free = np.maximum(1 - np.einsum("ij,ij->i", model.basis, model.basis), 0.05)
    seen, moved = ~np.isnan(y[fit.incomplete]), np.zeros(y.shape, dtype=bool)
    for _ in range(2):
        size = np.abs(residuals)
        size *= free**-0.5
        limit = CLIP * MAD_TO_SD * size.sum(axis=1) / np.maximum(fit.observed, 1)
        size -= limit[:, None]
        moved |= size > 0
        excess = np.copysign(np.maximum(size, 0, out=size), residuals, out=size)
        excess *= free**-0.5
        shift = excess @ model.basis
        residuals -= excess
        residuals += shift @ model.basis.T
        residuals[fit.incomplete] *= seen
        estimate -= shift @ model.contrasts.T
    kept = 1 - np.count_nonzero(moved, axis=1) / np.maximum(fit.observed, 1)
    return fit, np.einsum("ij,ij->i", residuals, residuals) / np.where(fit.df > 0, fit.df * kept**2, np.nan)


def shared_noise(y: np.ndarray, design: np.ndarray, tested: np.ndarray, n_factors: int | None = None) -> SharedNoise:
    """Learn from the rows of y how precise each sample is, and which hidden factors the design lacks.

    Residuals show only the part of a factor that is orthogonal to the design. The part that lies along the `tested`
    columns is what biases the tests. It is found as in Wang et al. (2017): over the rows, most of which have no
    effect, the estimates are regressed on the loadings.
    """
    n, d = design.shape
    contrasts = np.eye(d)[tested]
    scale = _sample_scale(y, design)
    model = LinearModel(design * scale[:, None], contrasts)
    residuals, estimate = _standardised(model, y * scale)
    factors = _components(residuals, n - d, n_factors)
    if not factors.shape[1]:
        return SharedNoise(scale, design * scale[:, None])
    loadings = residuals @ factors
    whiten = np.linalg.inv(np.linalg.cholesky(model.contrasts @ model.contrasts.T))
    noise = np.sqrt(((residuals - loadings @ factors.T) ** 2).sum(axis=1, keepdims=True) / (n - d - factors.shape[1]))
    slopes = _resistant_slopes(loadings / noise, estimate @ whiten.T / noise)
    factors = factors + model.basis @ (whiten @ model.contrasts).T @ slopes.T
    design = np.column_stack([design, factors / scale[:, None]])
    scale = scale * _sample_scale(y * scale, design * scale[:, None])
    return SharedNoise(scale, design * scale[:, None])


def _standardised(model: LinearModel, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals and estimates over the residual SD, of the rows that can be tested."""
    fit = model.fit(y)
    usable = (fit.status == TESTED) & (fit.rss > 0) & (fit.observed >= 0.5 * np.median(fit.observed))
    sd = np.sqrt(fit.variance[usable])[:, None]
    return fit.residuals[usable] / sd, fit.estimate[usable] / sd


def _sample_scale(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    """One over each sample's residual SD, which is drawn to 1 where few rows show it."""
    model = LinearModel(design, np.eye(design.shape[1])[:1])
    squares = _standardised(model, y)[0] ** 2
    free = 1 - np.einsum("ij,ij->i", model.basis, model.basis)
    expected = np.count_nonzero(squares, axis=0) * free
    return np.sqrt((expected + WEIGHT_PRIOR_ROWS) / (squares.sum(axis=0) + WEIGHT_PRIOR_ROWS))


def _components(residuals: np.ndarray, df: int, wanted: int | None) -> np.ndarray:
    """Leading right singular vectors: `wanted`, or those that stand above the Marchenko-Pastur edge."""
    m, n = residuals.shape
    most = min(MOST_FACTORS if wanted is None else wanted, df // DF_PER_FACTOR, m // 20)
    if not most:
        return np.empty((n, 0))
    gram = residuals.T @ residuals if n <= m else residuals @ residuals.T
    values, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))
    values, vectors, before = values[::-1], vectors[:, ::-1], np.arange(most)
    noise = (np.trace(gram) - np.cumsum(values) + values) / ((m - before) * (df - before))
    above = values > EDGE_MARGIN * noise * (np.sqrt(m - before) + np.sqrt(df - before)) ** 2
    above = (above | (wanted is not None)) & (noise > 1e-8)
    found = int(np.cumprod(above).sum())
    return vectors[:, :found] if n <= m else residuals.T @ vectors[:, :found] / np.sqrt(values[:found])


def _resistant_slopes(loadings: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Regress the scores on the loadings with Tukey's weights, which leave out the rows that have an effect."""
    x = np.column_stack([np.ones(len(loadings)), loadings])
    k = scores.shape[1]
    coefficients = np.zeros((x.shape[1], k))
    for _ in range(20):
        distance = ((scores - x @ coefficients) ** 2).sum(axis=1)
        spread = max(np.quantile(distance, 0.25) / special.chdtri(k, 0.75), 1.0)
        weighted = x.T * np.maximum(1 - distance / (spread * special.chdtri(k, 1e-5)), 0) ** 2
        coefficients = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted @ scores)
    return coefficients[1:]
