"""Huber regression by iteratively reweighted least squares."""

import numpy as np

from methnb.stats.linalg import cholesky, cholesky_solve, kernel, vector_kernel

HUBER_K = 1.345


@kernel
def select(values: np.ndarray, size: int, rank: int, spare: np.ndarray) -> float:
    """The value of 0-based `rank` among the first `size`, which must not be NaN. Both arrays are overwritten.

    Each round copies the values under and over the pivot apart without a branch: on residuals, a mispredicted
    comparison costs more than the copy.
    """
    while size > 1:
        first, middle, last = values[0], values[size // 2], values[size - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        under = over = np.uint64(0)
        for i in range(size):
            value = values[i]
            values[under] = spare[over] = value
            under += np.uint64(value < pivot)
            over += np.uint64(value > pivot)
        if rank < np.int64(under):
            size = int(np.int64(under))
        elif rank < size - np.int64(over):
            return pivot
        else:
            rank, size = rank - (size - int(np.int64(over))), int(np.int64(over))
            values, spare = spare, values
    return values[0]


@vector_kernel
def median_absolute(values: np.ndarray, size: int, work: np.ndarray) -> float:
    """The median of |values[:size]|; `work` is 2 x size or wider."""
    for i in range(size):
        work[0, i] = abs(values[i])
    high = select(work[0], size, size // 2, work[1])
    if size % 2:
        return high
    under, low = 0, 0.0
    for i in range(size):
        under += abs(values[i]) < high
        low = max(low, abs(values[i]) if abs(values[i]) < high else 0.0)
    return (low + high) / 2 if under == size // 2 else high


@vector_kernel
def residuals_into(columns: np.ndarray, y: np.ndarray, coefficients: np.ndarray, out: np.ndarray) -> None:
    """out = y - Xb, with X given as its columns (p x n)."""
    for i in range(len(y)):
        out[i] = y[i]
    for k in range(len(coefficients)):
        column, coefficient = columns[k], coefficients[k]
        for i in range(len(y)):
            out[i] -= coefficient * column[i]


@vector_kernel
def weighted_gram(columns: np.ndarray, weights: np.ndarray, work: np.ndarray) -> float:
    """Write the lower triangle of X'WX (X given as p x n) into `work`, and return its largest entry.

    `work` is (p + 1) x max(n, p).
    """
    p, n = columns.shape
    weighted, scale = work[p], 0.0
    for a in range(p):
        first = columns[a]
        for i in range(n):
            weighted[i] = weights[i] * first[i]
        for b in range(a + 1):
            second, total = columns[b], 0.0
            for i in range(n):
                total += weighted[i] * second[i]
            work[a, b] = total
        scale = max(scale, work[a, a])
    return scale


@vector_kernel
def weighted_fit(
    columns: np.ndarray, y: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, work: np.ndarray
) -> bool:
    """Weighted least squares of y on X (given as p x n) into `coefficients`; False if X'WX is singular.

    `work` is (p + 1) x max(n, p).
    """
    p, scale = len(columns), weighted_gram(columns, weights, work)
    for a in range(p):
        column, total = columns[a], 0.0
        for i in range(len(y)):
            total += weights[i] * column[i] * y[i]
        coefficients[a] = total
    full_rank = cholesky(work, p, 1e-13 * scale) == p
    cholesky_solve(work, coefficients, p)
    return full_rank


@vector_kernel
def huber_rows(
    columns: np.ndarray, y: np.ndarray, max_iter: int, quartile: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Huber fits of the rows of y (m x n, NaN for missing) on X (given as p x n).

    The scale is median|r|/quartile, and a fit stops when its residuals move by at most `tolerance` of their norm.
    Returns the coefficients (NaN where X is singular on the observed entries) and whether each fit converged.
    """
    p, n = columns.shape
    coefficients, converged = np.empty((len(y), p)), np.zeros(len(y), np.bool_)
    work = np.empty((p + 2, max(n, p)))
    for row in range(len(y)):
        x, target = observed_part(columns, y[row])
        size = len(target)
        weights, residuals, previous = np.ones(size), np.zeros(size), np.zeros(size)
        for iteration in range(max_iter + 1):
            if not weighted_fit(x, target, weights, coefficients[row], work):
                for k in range(p):
                    coefficients[row, k] = np.nan
                break
            residuals, previous = previous, residuals
            residuals_into(x, target, coefficients[row], residuals)
            moved = norm = 0.0
            for i in range(size):
                moved += (residuals[i] - previous[i]) ** 2
                norm += previous[i] ** 2
            converged[row] = iteration > 0 and moved <= tolerance**2 * max(norm, 1e-20)
            if converged[row]:
                break
            limit = HUBER_K * median_absolute(residuals, size, work) / quartile
            if limit <= 1e-14:  # an exact fit, up to rounding
                converged[row] = True
                break
            for i in range(size):
                weights[i] = limit / max(abs(residuals[i]), limit)
    return coefficients, converged


@vector_kernel
def observed_part(columns: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X (given as p x n) and y, without the entries where y is missing."""
    size = 0
    for i in range(len(y)):
        size += y[i] == y[i]
    if size == len(y):
        return columns, y
    x, target, size = np.empty((len(columns), size)), np.empty(size), 0
    for i in range(len(y)):
        if y[i] == y[i]:
            target[size] = y[i]
            for k in range(len(columns)):
                x[k, size] = columns[k, i]
            size += 1
    return x, target
