"""Noise that many rows share (noisy samples, hidden factors), and least squares that resists outliers."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from methnb.stats.ols import TESTED, Fit, LinearModel

CLIP = 2.5  # residual SDs beyond which a value is pulled in
MAD_TO_SD = np.sqrt(np.pi / 2)  # from the mean absolute value of a normal variable
MOST_FACTORS, DF_PER_FACTOR, ROWS_PER_FACTOR = 20, 6, 20
EDGE_MARGIN = 1.1  # over the largest eigenvalue that noise alone gives
WEIGHT_PRIOR_ROWS = 20


class SharedNoise(NamedTuple):
    """Multiply each sample by `scale`, then fit on `design`: the scaled one, followed by a column for each factor."""

    scale: np.ndarray
    design: np.ndarray
    factors: np.ndarray  # samples x factors, not scaled: the part of each that the residuals show
    doubt: np.ndarray  # samples x factors: a row's whitened estimates have the further variance |row @ doubt|²


def resistant_fit(model: LinearModel, y: np.ndarray) -> tuple[Fit, np.ndarray]:
    """Fit each row of y with its outliers pulled in, and return the variance that goes with those estimates.

    These are two steps towards Huber's estimate. An outlier is moved towards what the other samples predict for it,
    so that one of high leverage cannot hold on to the fit. The variance is the pooled one, or the sandwich variance
    (HC2) in the direction of the estimate if that is larger.
    """
    fit = model.fit(y)
    residuals, estimate, observed = fit.residuals, fit.estimate, np.maximum(fit.observed, 1)
    free = np.maximum(1 - np.einsum("ij,ij->i", model.basis, model.basis), 0.05)
    seen, stretch = ~np.isnan(y[fit.incomplete]), free**-0.5
    for _ in range(2):
        excess = residuals * stretch
        limit = CLIP * MAD_TO_SD * np.abs(excess).sum(axis=1, keepdims=True) / observed[:, None]
        excess -= np.clip(excess, -limit, limit)
        excess *= stretch
        shift = excess @ model.basis
        residuals -= excess
        residuals += shift @ model.basis.T
        residuals[fit.incomplete] *= seen
        estimate -= shift @ model.contrasts.T
    kept = 1 - (excess != 0).sum(axis=1) / observed
    influence = np.square(estimate @ np.linalg.solve(fit.covariance, model.contrasts) @ model.basis.T)
    squares = np.square(residuals)
    with np.errstate(divide="ignore", invalid="ignore"):
        sandwich = (influence * squares) @ (1 / free) / influence.sum(axis=1)
        return fit, np.maximum(squares.sum(axis=1) / fit.df, sandwich * len(free) / observed) / kept**2


def shared_noise(y: np.ndarray, design: np.ndarray, tested: np.ndarray, n_factors: int | None = None) -> SharedNoise:
    """Learn from the rows of y, none of them constant, how precise each sample is and what the design lacks.

    Residuals show only the part of a hidden factor that is orthogonal to the design. The part that lies along the
    `tested` columns is what biases the tests. It is found by regressing the rows' estimates on their loadings, which
    assumes that most rows have no effect.
    """
    n, d = design.shape
    scale = _sample_scale(y, design)
    model = LinearModel(design * scale[:, None], np.eye(d)[tested])
    residuals, estimate = _standardised(model, y * scale)
    factors = _components(residuals, n - d, n_factors)
    if not factors.shape[1]:
        return SharedNoise(scale, design * scale[:, None], factors, factors)
    loadings, whiten = residuals @ factors, whitener(model)
    noise = np.linalg.norm(residuals - loadings @ factors.T, axis=1, keepdims=True) / np.sqrt(n - d - len(factors.T))
    slopes, doubt = _resistant_slopes(loadings / noise, estimate @ whiten.T / noise, n - d)
    whole = factors + model.basis @ (whiten @ model.contrasts).T @ slopes.T
    design = np.column_stack([design, whole / scale[:, None]])
    final = scale * _sample_scale(y * scale, design * scale[:, None])
    return SharedNoise(final, design * final[:, None], factors / scale[:, None], factors * scale[:, None] @ doubt)


def whitener(model: LinearModel) -> np.ndarray:
    """The matrix T for which T times a complete row's estimates has uncorrelated errors with the residual SD."""
    return np.linalg.inv(np.linalg.cholesky(model.contrasts @ model.contrasts.T))


def attenuation(y: np.ndarray, exact: np.ndarray, measured: np.ndarray, noise: SharedNoise) -> np.ndarray:
    """The matrix that turns true slopes on the `measured` columns into those that least squares finds.

    Error in those columns leaves factors in the residuals, on which each row loads in proportion to its slopes.
    Regressing loadings on slopes over the rows of y gives the error, taken to be independent of the true values.
    """
    first, k = exact.shape[1], measured.shape[1]
    if not noise.factors.shape[1]:
        return np.eye(k)
    basis, triangle = np.linalg.qr(np.column_stack([exact, measured, noise.factors]) * noise.scale[:, None])
    scores = _standardised(LinearModel(basis, np.eye(basis.shape[1])[first:]), y * noise.scale)[1]
    spread, axes = np.linalg.eigh(scores[:, :k].T @ scores[:, :k])
    spread = np.maximum(spread - len(scores), spread / 2 + 1)  # less the slopes' own noise, as far as that is stable
    error = (axes / spread) @ axes.T @ scores[:, :k].T @ scores[:, k:]
    root = triangle[first : first + k, first : first + k]
    return np.linalg.solve((np.eye(k) + error @ error.T) @ root, root)


def _standardised(model: LinearModel, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals and estimates over the residual SD, of the rows that can be tested and are not mostly missing."""
    fit = model.fit(y)
    usable = (fit.status == TESTED) & (fit.rss > 1e-20) & (2 * fit.observed >= fit.observed.max(initial=0))
    sd = np.sqrt(fit.variance[usable])[:, None]
    return fit.residuals[usable] / sd, fit.estimate[usable] / sd


def _sample_scale(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    """One over each sample's residual SD, which is drawn to 1 where few rows show it."""
    model = LinearModel(design, np.eye(design.shape[1])[:1])
    squares = _standardised(model, y)[0] ** 2
    expected = np.count_nonzero(squares, axis=0) * (1 - np.einsum("ij,ij->i", model.basis, model.basis))
    return np.sqrt((expected + WEIGHT_PRIOR_ROWS) / (squares.sum(axis=0) + WEIGHT_PRIOR_ROWS))


def _components(residuals: np.ndarray, df: int, limit: int | None) -> np.ndarray:
    """The leading right singular vectors that stand above the Marchenko-Pastur edge."""
    m, n = residuals.shape
    most = min(MOST_FACTORS if limit is None else limit, df // DF_PER_FACTOR, m // ROWS_PER_FACTOR)
    if not most:
        return np.empty((n, 0))
    gram = residuals.T @ residuals if n <= m else residuals @ residuals.T
    values, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))
    values, vectors, taken = values[::-1], vectors[:, ::-1], np.arange(most)
    left = np.trace(gram) - np.cumsum(values)
    edge = (left + values) * ((m - taken) ** -0.5 + (df - taken) ** -0.5) ** 2
    found = int(np.cumprod((values > EDGE_MARGIN * edge) & (left > 1e-8 * values[0])).sum())
    return vectors[:, :found] if n <= m else residuals.T @ vectors[:, :found] / np.sqrt(values[:found])


def _resistant_slopes(loadings: np.ndarray, scores: np.ndarray, df: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress the scores on the loadings with Tukey's weights, which leave out the rows that have an effect.

    Also returns a root of the slopes' mean squared error. By chance alone a slope has variance 1/df, and the unit
    noise in the loadings hides part of it: all of it, for a factor that only rejected rows load on.
    """
    (m, r), k = loadings.shape, scores.shape[1]
    x = np.column_stack([np.ones(m), loadings])
    coefficients, doubt = np.zeros((r + 1, k)), np.eye(r) / np.sqrt(df)
    for _ in range(20):
        variance = 1 + ((loadings @ doubt) ** 2).sum(axis=1)
        distance = ((scores - x @ coefficients) ** 2).sum(axis=1) / variance
        spread = max(np.quantile(distance, 0.25) / special.chdtri(k, 0.75), 1.0)
        weighted = x.T * (np.maximum(1 - distance / (spread * special.chdtri(k, 1e-5)), 0) ** 2 / variance)
        gram = weighted @ x + np.eye(r + 1)
        coefficients = np.linalg.solve(gram, weighted @ scores)
        values, axes = np.linalg.eigh(gram[1:, 1:] / gram[0, 0])
        size = np.linalg.cholesky(np.eye(r) / df + coefficients[1:] @ coefficients[1:].T / k)
        doubt = (axes / np.maximum(values, 1)) @ axes.T @ size
    return coefficients[1:], doubt
