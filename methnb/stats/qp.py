"""Exact solutions of small quadratic programs with box and sum constraints."""

import numpy as np

from methnb.stats.linalg import add_outer, cholesky, cholesky_solve, kernel

# The constraint on the sum of the solution.
ANY_SUM, AT_MOST_ONE, ONE = range(3)


def constrained_least_squares(
    x: np.ndarray, y: np.ndarray, *, lower: float = 0.0, upper: float = np.inf, total: int = ANY_SUM
) -> np.ndarray:
    """For each row of y (m x n), minimise ||y - xw||² over lower ≤ w ≤ upper, on that row's observed entries.

    Returns m x K, with NaN for a row whose observed entries do not identify w.
    """
    x = np.array(x, dtype=np.float64, order="C")
    right = y @ x
    incomplete = np.flatnonzero(np.isnan(right[:, 0]))
    missing = np.ascontiguousarray(np.isnan(y[incomplete]))
    right[incomplete] = np.where(missing, 0.0, y[incomplete]) @ x
    bounds = np.full(x.shape[1], float(lower)), np.full(x.shape[1], float(upper))
    return _solve_rows(x, x.T @ x, np.ascontiguousarray(right), incomplete, missing, *bounds, total)


@kernel
def _solve_rows(
    x: np.ndarray,
    gram: np.ndarray,
    right: np.ndarray,
    incomplete: np.ndarray,
    missing: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    total: int,
) -> np.ndarray:
    result, own = np.empty_like(right), gram.copy()
    work, state = qp_workspace(len(gram))
    seen = 0
    for row in range(len(right)):
        a = gram
        if seen < len(incomplete) and incomplete[seen] == row:
            for i in range(len(gram)):
                for j in range(i + 1):
                    own[i, j] = 0.0
            for i in range(len(x)):
                if not missing[seen, i]:
                    add_outer(own, x[i], 1.0)
            a, seen = own, seen + 1
        if not solve_qp(a, right[row], lower, upper, total, result[row], work, state):
            for i in range(len(gram)):
                result[row, i] = np.nan
    return result


@kernel
def qp_workspace(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Scratch arrays for `solve_qp`, to be made once outside a loop."""
    return np.empty((size + 2, size)), np.empty((2, size), np.int64)


@kernel
def solve_qp(
    a: np.ndarray,
    b: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    total: int,
    w: np.ndarray,
    work: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Write the minimiser of ½w'Aw - b'w into w. A's lower triangle is read; False if A is singular.

    A convex problem whose sum exceeds 1 without that constraint has its constrained optimum at a sum of 1.
    """
    if not _active_set(a, b, lower, upper, total == ONE, w, work, state):
        return False
    if total == AT_MOST_ONE and w.sum() > 1.0:
        return _active_set(a, b, lower, upper, total == AT_MOST_ONE, w, work, state)
    return True


@kernel
def _active_set(
    a: np.ndarray,
    b: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    sum_to_one: bool,
    w: np.ndarray,
    work: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Primal active set from a feasible point; `held` is -1 at the lower bound, 1 at the upper and 0 if free."""
    size = len(b)
    held, free, target, ones = state[0], state[1], work[size], work[size + 1]
    scale = 0.0
    for i in range(size):
        held[i] = 0
        w[i] = min(max(1.0 / size, lower[i]), upper[i])
        scale = max(scale, a[i, i])
    for _ in range(20 * size + 20):
        count, spare = 0, 1.0
        for i in range(size):
            if held[i] != 0:
                spare -= w[i]
                continue
            free[count], target[count], ones[count] = i, b[i], 1.0
            for j in range(count + 1):
                work[count, j] = a[i, free[j]]
            for j in range(size):
                if held[j] != 0:
                    target[count] -= a[max(i, j), min(i, j)] * w[j]
            count += 1
        if cholesky(work, count, 1e-14 * scale) < count:
            return False
        cholesky_solve(work, target, count)
        multiplier = 0.0
        if sum_to_one and count > 0:
            cholesky_solve(work, ones, count)
            multiplier = (target[:count].sum() - spare) / ones[:count].sum()
            for j in range(count):
                target[j] -= multiplier * ones[j]

        step, blocked, side = 1.0, -1, 0
        for j in range(count):
            i = free[j]
            if target[j] < lower[i] and (lower[i] - w[i]) / (target[j] - w[i]) <= step:
                step, blocked, side = (lower[i] - w[i]) / (target[j] - w[i]), i, -1
            elif target[j] > upper[i] and (upper[i] - w[i]) / (target[j] - w[i]) <= step:
                step, blocked, side = (upper[i] - w[i]) / (target[j] - w[i]), i, 1
        for j in range(count):
            w[free[j]] += step * (target[j] - w[free[j]])
        if blocked >= 0:
            held[blocked] = side
            w[blocked] = lower[blocked] if side < 0 else upper[blocked]
            continue

        worst, released = 0.0, -1
        for i in range(size):
            if held[i] != 0:
                gradient, magnitude = multiplier - b[i], abs(b[i])
                for j in range(size):
                    term = a[max(i, j), min(i, j)] * w[j]
                    gradient, magnitude = gradient + term, magnitude + abs(term)
                if gradient * held[i] > max(worst, 1e-13 * magnitude):
                    worst, released = gradient * held[i], i
        if released < 0:
            break
        held[released] = 0
    return True
