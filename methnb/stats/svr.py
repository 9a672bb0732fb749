"""Linear nu-support vector regression, solved in the primal by an interior-point method."""

import numpy as np

from methnb.stats.linalg import cholesky, cholesky_solve, vector_kernel
from methnb.stats.robust import residuals_into, weighted_gram

GAP = 1e-9  # the objective's ½||v||² keeps v within √(2·GAP) of its optimum


def nu_svr(x: np.ndarray, y: np.ndarray, costs: np.ndarray, nus: np.ndarray) -> np.ndarray:
    """For each nu, the slopes v that minimise ½||v||² + Σ cost·(nu·ε + max(0, |y - xv - b| - ε)) over v, b and ε.

    x is n x K. Returns one row for each nu, NaN if the method did not converge.
    """
    n, size = x.shape
    sides = np.ones((size + 2, 2 * n))  # each observation bounds the fit from both sides; the last row is ε's
    sides[:size, :n] = x.T - x.mean(axis=0)[:, None]
    sides[: size + 1, n:] = -sides[: size + 1, :n]
    centred = y - y.mean()
    return _interior_point(sides, np.append(centred, -centred), np.tile(costs, 2), nus * costs.sum())


@vector_kernel
def _interior_point(sides: np.ndarray, targets: np.ndarray, costs: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Mehrotra's predictor-corrector for ½||v||² + price·ε + costs·excess, over θ = (v, b, ε).

    With A = sides', slack = Aθ + excess - targets and excess are non-negative, with multipliers `inner` and
    `outer` = costs - inner. Eliminating these four diagonal blocks leaves a system the size of θ.
    """
    p, n = sides.shape
    slopes, theta, move, factor = np.empty((len(prices), p - 2)), np.empty(p), np.empty(p), np.empty((p + 1, max(n, p)))
    slack, excess, inner, outer = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    d_slack, d_excess, d_inner, weight = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    over_inner, over_outer, pull, work = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    margin = 1e-6
    for i in range(n):
        margin += abs(targets[i]) / n
    for which in range(len(prices)):
        for k in range(p):
            theta[k] = 0.0
        for i in range(n):
            excess[i] = max(targets[i], 0.0) + margin
            slack[i], inner[i], outer[i] = excess[i] - targets[i], costs[i] / 2, costs[i] / 2
        gap = np.inf
        for _ in range(100):
            gap = 0.0
            for i in range(n):
                gap += inner[i] * slack[i] + outer[i] * excess[i]
                over_inner[i], over_outer[i] = 1 / inner[i], 1 / outer[i]
                weight[i] = 1 / (slack[i] * over_inner[i] + excess[i] * over_outer[i])
                d_slack[i], d_excess[i] = -slack[i], -excess[i]
            if gap < GAP:
                break
            weighted_gram(sides, weight, factor)
            for k in range(p - 2):
                factor[k, k] += 1.0
            cholesky(factor, p, 0.0)
            step = 1.0
            for stage in range(2):
                for i in range(n):
                    pull[i] = d_slack[i] - d_excess[i]
                    work[i] = inner[i] + weight[i] * pull[i]
                for k in range(p):
                    side, total = sides[k], 0.0
                    for i in range(n):
                        total += side[i] * work[i]
                    move[k] = total - (theta[k] if k < p - 2 else 0.0)
                move[p - 1] -= prices[which]
                cholesky_solve(factor, move, p)
                residuals_into(sides, pull, move, d_inner)
                for i in range(n):
                    d_inner[i] *= weight[i]
                    d_slack[i] -= slack[i] * d_inner[i] * over_inner[i]
                    d_excess[i] += excess[i] * d_inner[i] * over_outer[i]
                for i in range(n):
                    primal = max(-d_slack[i] / slack[i], -d_excess[i] / excess[i])
                    work[i] = max(primal, max(-d_inner[i] * over_inner[i], d_inner[i] * over_outer[i]))
                step = 1 / _largest(work)
                if stage == 0:
                    left = 0.0
                    for i in range(n):
                        left += (inner[i] + step * d_inner[i]) * (slack[i] + step * d_slack[i])
                        left += (outer[i] - step * d_inner[i]) * (excess[i] + step * d_excess[i])
                    aim = (left / gap) ** 3 * gap / (2 * n)
                    for i in range(n):
                        d_slack[i] = (aim - d_inner[i] * d_slack[i]) * over_inner[i] - slack[i]
                        d_excess[i] = (aim + d_inner[i] * d_excess[i]) * over_outer[i] - excess[i]
            step *= 0.995
            for k in range(p):
                theta[k] += step * move[k]
            for i in range(n):
                slack[i] += step * d_slack[i]
                excess[i] += step * d_excess[i]
                inner[i] += step * d_inner[i]
                outer[i] -= step * d_inner[i]
        for k in range(p - 2):
            slopes[which, k] = theta[k] if gap < 1000 * GAP else np.nan
    return slopes


@vector_kernel
def _largest(values: np.ndarray) -> float:
    """The largest of the values and 1. Four running maxima, since a single one cannot be vectorised."""
    a = b = c = d = 1.0
    quarter = len(values) // 4
    for i in range(len(values) - 3 * quarter):
        a, b = max(a, values[i]), max(b, values[i + quarter])
        c, d = max(c, values[i + 2 * quarter]), max(d, values[i + 3 * quarter])
    return max(max(a, b), max(c, d))
