"""HIRE's EM iteration, without ever forming the cell-level means and covariances.

With residual r and variance v of one value, the E step enters only through a = r/v and h = a² - 1/v. A missing value
has a = h = 0. T is a CpG's coefficients, by variable (the intercept first) and then cell type; s is its K variances
and then that of the noise; x is the variables with a leading 1; w is the fractions.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from methnb.core import Matrix, walk
from methnb.stats.linalg import cholesky, cholesky_solve, kernel, vector_kernel

VARIANCE_FLOOR = 1e-10
CHUNK_VALUES = 2**15  # a and h of one chunk stay in the second-level cache
LOG_ROWS = 16  # a product of this many variances cannot underflow


class State(NamedTuple):
    coefficients: np.ndarray  # m x K(p + 1)
    variances: np.ndarray  # m x (K + 1)
    fractions: np.ndarray  # n x K


def iterate(betas: Matrix | np.ndarray, x: np.ndarray, state: State) -> tuple[float, State]:
    """The log-likelihood of `state`, but for its constant, and the state after one iteration."""
    t, s, w = state
    n, size = w.shape
    design = (x[:, :, None] * w[:, None, :]).reshape(n, -1)
    padded = np.column_stack([w, np.ones(n)])
    rows = min(max(CHUNK_VALUES // n // LOG_ROWS, 4), 16) * LOG_ROWS
    block = partial(_sweep, design, padded**2, x.T @ x, rows)
    t, s, deviance, by_a, by_h, plain = walk(block, betas, t, s, sums=4, block_size=8 * rows, label="HIRE")

    # Σⱼ E[uu']/ε² for each sample, and the gradient, which is the same expression for the noise's row.
    spread = np.zeros((n, size + 1, size + 1))
    first, second = np.tril_indices(size + 1)
    spread[:, first, second] = spread[:, second, first] = by_h
    spread *= padded[:, :, None] * padded[:, None, :]
    cross = np.einsum("ikql,iq->ikl", by_a.reshape(n, size + 1, -1, size), x) * padded[:, :, None]
    means = np.tensordot(x[:, :, None] * x[:, None, :], plain[:-1].reshape(2 * (x.shape[1], size)), ([1, 2], [0, 2]))
    hessian = means + np.diag(plain[-1, :size]) + spread[:, :-1, :-1] + cross[:, :-1] + cross[:, :-1].transpose(0, 2, 1)
    gradient = cross[:, -1] + spread[:, -1, :-1]
    return -deviance / 2, State(t, s, _update_fractions(np.ascontiguousarray(hessian), gradient, w))


def _sweep(
    design: np.ndarray, squares: np.ndarray, gram: np.ndarray, rows: int, y: np.ndarray, t: np.ndarray, s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray, np.ndarray, np.ndarray]:
    """New T and s of a block of CpGs, and its terms of the deviance and of the sums that update w."""
    (n, d), parts = design.shape, s.shape[1]
    new_t, new_s = np.empty_like(t), np.empty_like(s)
    a, h, products = np.empty((rows, n)), np.empty((rows, n)), np.ones((-(-len(y) // rows), rows // LOG_ROWS, n))
    for_a, for_h = np.empty((rows, parts * d)), np.empty((rows, parts * (parts + 1) // 2))
    by_a, by_h = np.zeros((n, for_a.shape[1])), np.zeros((n, for_h.shape[1]))
    design_rows, square_rows, deviance = design.T.copy(), squares.T.copy(), 0.0
    for start, product in zip(range(0, len(y), rows), products, strict=True):
        here, used = slice(start, start + rows), min(rows, len(y) - start)
        a, h, for_a, for_h = a[:used], h[:used], for_a[:used], for_h[:used]
        np.matmul(t[here], design_rows, out=a)
        np.matmul(s[here], square_rows, out=h)
        deviance += _expect(y[here], a, h, product)
        _maximise(t[here], s[here], a @ design, h @ squares, gram, new_t[here], new_s[here], for_a, for_h)
        by_a += a.T @ for_a
        by_h += h.T @ for_h
    precision = 1 / new_s[:, -1]
    plain = np.vstack([(t.T * precision) @ t, np.resize(precision @ s, d)])
    return new_t, new_s, deviance + np.log(products).sum(), by_a, by_h, plain


@vector_kernel
def _expect(y: np.ndarray, a: np.ndarray, h: np.ndarray, products: np.ndarray) -> float:
    """Turn means into a and variances into h, multiply the variances into `products`, and return Σ r²/v."""
    total = 0.0
    for j in range(len(y)):
        group = j // LOG_ROWS
        for i in range(y.shape[1]):
            seen = y[j, i] == y[j, i]
            residual, variance = y[j, i] - a[j, i] if seen else 0.0, h[j, i]
            weight = (1.0 if seen else 0.0) / variance
            scaled = residual * weight
            products[group, i] *= variance if seen else 1.0
            a[j, i], h[j, i] = scaled, scaled * scaled - weight
            total += scaled * residual
    return total


@kernel
def _maximise(
    t: np.ndarray,
    s: np.ndarray,
    a_sums: np.ndarray,
    h_sums: np.ndarray,
    gram: np.ndarray,
    new_t: np.ndarray,
    new_s: np.ndarray,
    for_a: np.ndarray,
    for_h: np.ndarray,
) -> None:
    """One coordinate sweep over T, new variances, and the tables s⊗T/ε² and ss'/ε² that a and h are summed with."""
    d, size, variables, per_sample = t.shape[1], s.shape[1] - 1, len(gram), 1 / gram[0, 0]
    steps, inverse = np.empty(variables), 1 / np.diag(gram)
    for j in range(len(t)):
        for k in range(size):
            change = s[j, k] * s[j, k] * h_sums[j, k]
            for q in range(variables):
                column = q * size + k
                pull = s[j, k] * a_sums[j, column]
                for earlier in range(q):
                    pull -= gram[q, earlier] * steps[earlier]
                value = t[j, column] + pull * inverse[q]
                if q == 0:
                    value = min(max(value, 0.0), 1.0)
                new_t[j, column], steps[q] = value, value - t[j, column]
                change += steps[q] * (gram[q, q] * steps[q] - 2 * pull)
            new_s[j, k] = max(s[j, k] + change * per_sample, VARIANCE_FLOOR)
        new_s[j, size] = max(s[j, size] + s[j, size] * s[j, size] * h_sums[j, size] * per_sample, VARIANCE_FLOOR)
        precision = 1 / new_s[j, size]
        for k in range(size + 1):
            scale, start = s[j, k] * precision, k * (k + 1) // 2
            for column in range(d):
                for_a[j, np.uintp(k * d + column)] = scale * t[j, column]
            for other in range(k + 1):
                for_h[j, np.uintp(start + other)] = scale * s[j, other]


@kernel
def _update_fractions(hessian: np.ndarray, gradient: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Solve under Σw = 1, fix all negative entries at 0 and repeat; keep the old w where that is no better."""
    size, new = old.shape[1], old.copy()
    factor, target, ones, w = np.empty((size, size)), np.empty(size), np.empty(size), np.empty(size)
    free = np.empty(size, np.bool_)
    for i in range(len(old)):
        for k in range(size):
            free[k] = True
        for _ in range(size):
            for k in range(size):
                target[k], ones[k] = gradient[i, k], 1.0
                for j in range(size):
                    target[k] += hessian[i, k, j] * old[i, j]
                    factor[k, j] = hessian[i, k, j] if free[k] and free[j] else 0.0
            cholesky(factor, size, 0.0)
            cholesky_solve(factor, target, size)
            cholesky_solve(factor, ones, size)
            multiplier, done = (target.sum() - 1) / ones.sum(), True
            for k in range(size):
                w[k] = target[k] - multiplier * ones[k]
                if w[k] < 0:
                    free[k], done = False, False
            if done:
                break
        rise = 0.0
        for k in range(size):
            slope = -gradient[i, k]
            for j in range(size):
                slope += hessian[i, k, j] * (w[j] - old[i, j]) / 2
            rise += slope * (w[k] - old[i, k])
        if rise <= 0:
            for k in range(size):
                new[i, k] = w[k]
    return new
