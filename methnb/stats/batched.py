"""Many small systems at once. Each row of `packed` is a Gram matrix, as `weights @ pair_products(x)` gives it."""

import numpy as np

from methnb.stats.linalg import cholesky, cholesky_solve, forward_solve, kernel
from methnb.stats.qp import ONE, qp_workspace, solve_qp


def solve_weighted(
    packed: np.ndarray, right: np.ndarray, contrasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve G·θ = right (m x r x d), with 0 for dependent columns; also returns roots and ranks.

    The roots (m x c x d) of the c x d contrasts C satisfy roots·roots' = C·G⁻¹·C'; NaN marks one that is not estimable.
    """
    return _solve_weighted(np.ascontiguousarray(packed), np.array(right, order="C"), np.array(contrasts, order="C"))


@kernel
def _solve_weighted(
    packed: np.ndarray, right: np.ndarray, contrasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    c, d = contrasts.shape
    factor, roots, ranks = np.empty((d, d)), np.empty((len(packed), c, d)), np.empty(len(packed), np.int64)
    for row in range(len(packed)):
        largest = 0.0
        for i in range(d):
            for j in range(i + 1):
                factor[i, j] = packed[row, i * (i + 1) // 2 + j]
            largest = max(largest, factor[i, i])
        ranks[row] = cholesky(factor, d, 1e-12 * largest)
        for a in range(right.shape[1]):
            cholesky_solve(factor, right[row, a], d)
        for a in range(c):
            size = 0.0
            for i in range(d):
                roots[row, a, i] = contrasts[a, i]
                size = max(size, abs(contrasts[a, i]))
            if forward_solve(factor, roots[row, a], d) > 1e-6 * size:
                roots[row, a, 0] = np.nan
    return right, roots, ranks


def solve_boxed(packed: np.ndarray, right: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: int) -> np.ndarray:
    """For each row, minimise ½θ'Gθ - right'θ between the bounds, under one of `qp`'s constraints on the sum."""
    return _solve_boxed(np.ascontiguousarray(packed), np.ascontiguousarray(right), lower, upper, total)


@kernel
def _solve_boxed(packed: np.ndarray, right: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: int) -> np.ndarray:
    d, result = right.shape[1], np.empty_like(right)
    a, b, scale, low, high, w = np.empty((d, d)), np.empty(d), np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    work, state = qp_workspace(d)
    for row in range(len(packed)):
        for i in range(d):
            diagonal = packed[row, i * (i + 3) // 2]
            scale[i] = 1 / np.sqrt(diagonal) if total != ONE and diagonal > 0 else 1.0
            b[i], low[i], high[i] = right[row, i] * scale[i], lower[i] / scale[i], upper[i] / scale[i]
            for j in range(i + 1):
                a[i, j] = packed[row, i * (i + 1) // 2 + j] * scale[i] * scale[j]
        if not solve_qp(a, b, low, high, total, w, work, state):
            for i in range(d):  # a slight ridge picks one of the equally good solutions
                a[i, i] += 1e-10 * max(a[i, i], 1.0)
            solve_qp(a, b, low, high, total, w, work, state)
        for i in range(d):
            result[row, i] = w[i] * scale[i]
    return result
