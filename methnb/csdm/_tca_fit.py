"""TCA's alternating fit on plain arrays.

A CpG has coefficients θ of the design X, and variances s of the K cell types. A value's variance is v = w²·s + τ²,
where the noise τ² is shared by all CpGs. A missing value has weight 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from methnb.core import Matrix, walk
from methnb.stats.batched import solve_boxed, solve_weighted
from methnb.stats.linalg import pair_products
from methnb.stats.qp import ANY_SUM

MIN_SD = 1e-4  # the original's moment estimator applies this to variances, and so does ours
STOP = 1e-3


@dataclass(frozen=True)
class Options:
    mle: bool = False
    max_iter: int = 10
    noise: float | None = None  # a fixed τ²
    bounds: tuple[float, float] | None = None  # of the cell types' means


class Fit(NamedTuple):
    coefficients: np.ndarray  # m x d
    variances: np.ndarray  # m x K
    noise: float
    passes: int
    converged: bool


class Model:
    """The design (n x d, the K fractions first) and the tables that turn weights into Gram matrices."""

    def __init__(self, design: np.ndarray, size: int) -> None:
        self.design, self.size = np.ascontiguousarray(design), size
        basis, triangle = np.linalg.qr(design)
        self.basis, self.back = np.ascontiguousarray(basis), np.ascontiguousarray(np.linalg.inv(triangle))
        self.pairs = pair_products(basis)
        self.squares = np.column_stack([design[:, :size] ** 2, np.ones(len(design))])
        self.square_pairs = pair_products(self.squares)

    def variance(self, s: np.ndarray, noise: float) -> np.ndarray:
        return np.column_stack([s, np.full(len(s), noise)]) @ self.squares.T

    def walk(self, function: Callable[..., tuple], *sources: Matrix | np.ndarray, sums: int = 0) -> tuple:
        return walk(partial(function, self), *sources, sums=sums, label="TCA")


def alternate(betas: Matrix, model: Model, options: Options, warm: Fit | None = None) -> Fit:
    """Fit means and variances in turn until the log-likelihood of all CpGs gains less than a thousandth."""
    s, noise = (np.ones((len(betas), model.size)), 0.0) if warm is None else (warm.variances, warm.noise)
    previous = -np.inf
    for passes in range(1, options.max_iter + 1):
        cold = warm is None and passes == 1
        theta, s, total = model.walk(partial(_pass, options=options, noise=noise, cold=cold), betas, s, sums=1)
        if options.noise is not None:
            noise = options.noise
        else:
            noise = _likeliest_noise(betas, model, theta, s, total / len(s)) if options.mle else total / len(s)
        value = loglik(betas, model, theta, s, noise)
        if value - previous < STOP * abs(value):
            return Fit(theta, s, noise, passes, True)
        previous = value
    return Fit(theta, s, noise, passes, False)


def loglik(betas: Matrix, model: Model, theta: np.ndarray, s: np.ndarray, noise: float) -> float:
    return model.walk(partial(_loglik, noise=noise), betas, theta, s, sums=1)[0]


def _loglik(model: Model, y: np.ndarray, theta: np.ndarray, s: np.ndarray, *, noise: float) -> tuple[float]:
    missing, v = hide_missing(y), model.variance(s, noise)
    y -= theta @ model.design.T
    y[missing], v[missing] = 0.0, 1.0
    constant = (y.size - len(missing[0])) * np.log(2 * np.pi)
    return (-(np.vdot(y, y / v) + np.log(v, out=v).sum() + constant) / 2,)


def hide_missing(y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Overwrite missing values with 0, and return their positions."""
    missing = np.divmod(np.flatnonzero(np.isnan(y)), y.shape[1])
    y[missing] = 0.0
    return missing


def _pass(
    model: Model, y: np.ndarray, s: np.ndarray, *, options: Options, noise: float, cold: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """New θ and s, and the sum of the CpGs' own τ²."""
    spread = np.nanvar(y, axis=1, ddof=1) if options.mle and cold else None
    missing, v = hide_missing(y), model.variance(s, noise)
    weights = 1 / v
    weights[missing] = 0.0
    right = (weights * y) @ model.basis
    theta = solve_weighted(weights @ model.pairs, right[:, None], model.back[:0])[0][:, 0] @ model.back.T
    if options.bounds is not None:
        lower, upper = np.full((2, theta.shape[1]), [[-np.inf], [np.inf]])
        lower[: model.size], upper[: model.size] = options.bounds
        out = ((theta < lower) | (theta > upper)).any(axis=1)
        gram = weights[out] @ pair_products(model.design)
        theta[out] = solve_boxed(gram, (weights[out] * y[out]) @ model.design, lower, upper, ANY_SUM)
    y -= theta @ model.design.T
    y *= y

    if options.mle:
        if spread is not None:
            s, noise = np.repeat(spread[:, None] / model.size, model.size, axis=1), options.noise or 0.01**2
        return theta, _likeliest_variances(model, y, weights > 0, s, noise), noise * len(y)
    if cold:
        weights.fill(1.0)
    else:
        v -= y
        np.divide(1.0, np.maximum(np.square(v, out=v), 1e-12, out=v), out=weights)
    weights[missing] = 0.0
    free = model.size + (options.noise is None)
    if options.noise is not None:
        y -= options.noise
    y *= weights
    gram, right = weights @ model.square_pairs[:, : free * (free + 1) // 2], y @ model.squares[:, :free]
    solved = solve_boxed(gram, right, np.full(free, MIN_SD), np.full(free, np.inf), ANY_SUM)
    return theta, solved[:, : model.size], solved[:, model.size :].sum()


def ascend(
    value: Callable[[np.ndarray, np.ndarray], np.ndarray],
    propose: Callable[[np.ndarray, np.ndarray], np.ndarray],
    start: np.ndarray,
) -> np.ndarray:
    """Maximise a log-likelihood for each row of `start`, halving proposed steps until they gain.

    Both functions take the positions of the rows that still move, and those rows' parameters.
    """
    x, rows = start.copy(), np.arange(len(start))
    best = value(rows, x)
    for _ in range(200):
        before, trying, step = best[rows], rows, propose(rows, x[rows]) - x[rows]
        for _ in range(12):
            trial = value(trying, x[trying] + step)
            gains = trial >= best[trying] - 1e-11
            x[trying[gains]] += step[gains]
            best[trying[gains]] = trial[gains]
            trying, step = trying[~gains], step[~gains] / 2
            if not len(trying):
                break
        if not len(rows := rows[best[rows] - before > 1e-11]):
            break
    return x


def _likeliest_variances(model: Model, u: np.ndarray, seen: np.ndarray, s: np.ndarray, noise: float) -> np.ndarray:
    """Fisher scoring of s, from the squared residuals u."""
    squares = model.squares[:, :-1]
    pairs, lower, upper = pair_products(squares), np.full(model.size, MIN_SD**2), np.full(model.size, np.inf)

    def value(rows: np.ndarray, s: np.ndarray) -> np.ndarray:
        v = model.variance(s, noise)
        return -np.einsum("ij,ij->i", np.log(v) + u[rows] / v, seen[rows]) / 2

    def propose(rows: np.ndarray, s: np.ndarray) -> np.ndarray:
        weights = seen[rows] / model.variance(s, noise) ** 2
        return solve_boxed(weights @ pairs, (weights * (u[rows] - noise)) @ squares, lower, upper, ANY_SUM)

    return ascend(value, propose, np.maximum(s, MIN_SD**2))


def _likeliest_noise(betas: Matrix, model: Model, theta: np.ndarray, s: np.ndarray, noise: float) -> float:
    """Fisher scoring of τ², with a pass over all CpGs for each step."""
    for _ in range(100):
        score, information = model.walk(partial(_noise_score, noise=noise), betas, theta, s, sums=2)
        previous, noise = noise, max(noise + score / information, noise / 10, MIN_SD**2)
        if abs(noise - previous) <= 1e-7 * noise:
            break
    return noise


def _noise_score(model: Model, y: np.ndarray, theta: np.ndarray, s: np.ndarray, *, noise: float) -> tuple[float, float]:
    missing, weights = hide_missing(y), 1 / model.variance(s, noise)
    weights[missing] = 0.0
    scaled = (y - theta @ model.design.T) * weights
    return np.vdot(scaled, scaled) - weights.sum(), np.vdot(weights, weights)


def regress_block(
    model: Model, y: np.ndarray, s: np.ndarray, *, noise: float, groups: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """TCA's test regression, y/√v on X/√v and a column of ones: t, standard errors, F of each group of columns, df.

    The ones are nearly collinear with the rest, so they are partialled out through explicit residuals.
    """
    missing, v = hide_missing(y), model.variance(s, noise)
    weights = 1 / v
    weights[missing] = 0.0
    ones = np.sqrt(v, out=v)
    right = np.stack([(weights * y) @ model.basis, (weights * ones) @ model.basis], axis=1)
    solved, roots, rank = solve_weighted(weights @ model.pairs, right, model.back)
    y -= solved[:, 0] @ model.basis.T
    ones -= solved[:, 1] @ model.basis.T
    weighted = weights * ones
    length = np.vecdot(weighted, ones)
    inverse = np.divide(1, length, out=np.zeros(len(y)), where=length > 1e-14 * y.shape[1])
    cross = np.vecdot(weighted, y)
    df = y.shape[1] - np.bincount(missing[0], minlength=len(y)) - rank - (inverse > 0)
    rss = np.maximum(np.vecdot(np.multiply(weights, y, out=weights), y) - cross**2 * inverse, 1e-300)
    scale = rss / np.where(df > 0, df, np.nan)

    shift = solved[:, 1] @ model.back.T
    theta = solved[:, 0] @ model.back.T - (cross * inverse)[:, None] * shift
    shift *= np.sqrt(inverse)[:, None]
    se = np.sqrt((np.einsum("ijk,ijk->ij", roots, roots) + shift**2) * scale[:, None])
    f = np.empty((len(y), len(groups)))
    for column, group in zip(f.T, groups, strict=True):
        first, second = np.tril_indices(len(group))
        part, b = roots[:, group], theta[:, group]
        covariance = (part @ part.transpose(0, 2, 1))[:, first, second] + pair_products(shift[:, group])
        column[:] = np.vecdot(solve_weighted(covariance, b[:, None], b[:0])[0][:, 0], b) / (len(group) * scale)
        column[np.isnan(se[:, group]).any(axis=1)] = np.nan
    return theta / se, se, f, df
