"""Least trimmed squares by concentration steps (Rousseeuw and Van Driessen 2006)."""

import numpy as np
from scipy import special

from methnb.stats.linalg import vector_kernel
from methnb.stats.robust import residuals_into, select, weighted_fit

KEPT = 5  # the starts that are followed to convergence
CUTOFF = special.ndtri(0.9875)
# Pison et al. (2002), at alpha 0.5 and 0.875: a factor and an exponent for each of two anchors.
_ANCHORS = np.array(
    [
        [0.746945886714663, 0.56264937192689, 0.535478048924724, 0.543323462033445],
        [0.458580153984614, 1.12236071104403, 0.267178168108996, 1.1022478781154],
    ]
)


def subset_sizes(n: int, p: int, alphas: np.ndarray) -> np.ndarray:
    """The rows that each alpha keeps, out of n, with p coefficients."""
    half = (n + p + 1) // 2
    return np.floor(2 * half - n + 2 * (n - half) * alphas).astype(np.int64)


def scale_factors(n: int, p: int, alphas: np.ndarray) -> np.ndarray:
    """What turns the root of each alpha's trimmed sum of squares into a normal SD, at this sample size."""
    slopes, sizes = p - 1, subset_sizes(n, p, alphas)
    third, fifth = (np.log(_ANCHORS[:, i] / slopes ** _ANCHORS[:, i + 1]) for i in (0, 2))
    power = (third - fifth) / np.log(5 / 3)
    shrinkage = np.interp(alphas, [0.5, 0.875, 1], [*(1 - np.exp(third) * (3 * slopes**2 / n) ** power), 1])
    z = special.ndtri((n + sizes) / (2 * n))
    return 1 / (shrinkage * np.sqrt(sizes - 2 * n * z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))


def reweight(columns: np.ndarray, y: np.ndarray, fit: np.ndarray, scale: float) -> np.ndarray:
    """Least squares on the rows that a trimmed fit does not call outliers; NaN if they do not identify it."""
    kept = np.abs(y - fit @ columns) <= CUTOFF * max(scale, 1e-7)
    refit, work = np.empty_like(fit), np.empty((len(fit) + 1, len(y)))
    return refit if weighted_fit(columns, y, kept.astype(float), refit, work) else refit * np.nan


@vector_kernel
def search(columns: np.ndarray, y: np.ndarray, sizes: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each subset size, the best fit found of y on X (given as p x n), and its trimmed sum of squares.

    `draws` is sizes x starts x p, uniform on [0, 1): the rows of each random start. Every start takes two steps, and
    the best few go on to convergence. These also start the next size, as plain least squares does.
    """
    p, n = columns.shape
    starts = draws.shape[1]
    # The numbers of steps below are not literals, for each of which numba would compile anew.
    fits, sums = np.empty((len(sizes), p)), np.full(len(sizes), np.inf)
    pool, scores = np.empty((starts + 1 + KEPT, p)), np.empty(starts + 1 + KEPT)
    work, weights, few, target = np.empty((p + 2, n)), np.empty(n), np.empty((p, p)), np.empty(p)
    for which in range(len(sizes)):
        size, entries = sizes[which], len(pool) if which else starts + 1
        for i in range(n):
            weights[i] = 1.0
        weighted_fit(columns, y, weights, pool[starts], work)
        for start in range(starts):
            for j in range(p):
                row = int(draws[which, start, j] * n)
                target[j] = y[row]
                for k in range(p):
                    few[k, j] = columns[k, row]
            weighted_fit(few, target, weights, pool[start], work)
        for entry in range(entries):
            scores[entry] = _concentrate(columns, y, size, pool[entry], np.int64(2), weights, work)
        leaders = np.empty((KEPT, p))
        for rank in range(KEPT):
            best = 0
            for entry in range(entries):
                best = entry if scores[entry] < scores[best] else best
            scores[best] = np.inf
            total = _concentrate(columns, y, size, pool[best], np.int64(100), weights, work)
            for k in range(p):
                leaders[rank, k] = pool[best, k]
                fits[which, k] = pool[best, k] if total < sums[which] else fits[which, k]
            sums[which] = min(sums[which], total)
        for rank in range(KEPT):
            for k in range(p):
                pool[starts + 1 + rank, k] = leaders[rank, k]
    return fits, sums


@vector_kernel
def _concentrate(
    columns: np.ndarray,
    y: np.ndarray,
    size: int,
    fit: np.ndarray,
    steps: np.int64,
    weights: np.ndarray,
    work: np.ndarray,
) -> float:
    """Refit on the `size` smallest residuals until their sum of squares, which is returned, stops falling."""
    previous = total = np.inf
    copy = work[0]
    for step in range(steps + 1):
        residuals_into(columns, y, fit, weights)
        for i in range(len(y)):
            copy[i] = weights[i] = weights[i] * weights[i]
        limit, total = select(copy, len(y), size - 1, work[1]), 0.0
        for i in range(len(y)):
            total += min(weights[i] - limit, 0.0)  # ties at the limit count only up to the size
            weights[i] = 1.0 if weights[i] <= limit else 0.0
        total += size * limit
        if step == steps or total >= previous:
            break
        previous = total
        weighted_fit(columns, y, weights, fit, work)
    return max(total, 0.0)
