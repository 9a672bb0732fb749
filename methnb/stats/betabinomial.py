"""The beta-binomial likelihood of integer counts, without gamma functions.

With mean μ and θ = φ/(1 - φ) for dispersion φ, x methylated reads of N have the log likelihood
Σ_{k<x} ln(μ + kθ) + Σ_{k<N-x} ln(1 - μ + kθ) - Σ_{k<N} ln(1 + kθ). Samples of one mean share these terms, so with their
counts sorted the cost follows the largest depth and not the total. θ = 0 is the binomial.
"""

import math
from typing import NamedTuple

import numpy as np

from methnb.stats.linalg import cholesky, cholesky_solve, kernel

OFFSET, MAX_THETA = 0.02, 1e8  # Newton's method works on ln(θ + OFFSET), which keeps θ = 0 within reach


def tally(x: np.ndarray, n: np.ndarray, pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sites x 3 x samples of x, N - x and N, each ascending within a pattern's samples; and the patterns' bounds."""
    counts = np.empty((len(x), 3, len(pattern)), np.int64)
    counts[:, 0], counts[:, 2] = x, n
    counts[:, 1] = counts[:, 2] - counts[:, 0]
    counts += pattern << 32
    counts.sort(axis=2)
    counts &= 2**32 - 1
    return counts, np.r_[0, np.cumsum(np.bincount(pattern))]


@kernel
def log_likelihood(counts: np.ndarray, site: int, start: int, stop: int, mu: float, theta: float) -> float:
    """Of the samples from `start` to `stop` in a tally. Terms are multiplied, and logged only before they overflow."""
    result, ratio = 0.0, 1.0
    for side in range(3):
        base = mu if side == 0 else 1 - mu if side == 1 else 1.0
        total, carried, running, product, k = 0.0, 0.0, 1.0, 1.0, 0
        for j in range(start, stop):
            while k < counts[site, side, j]:
                running *= base + k * theta
                k += 1
                if not 1e-100 < running < 1e100:
                    carried, running = carried + np.log(running), 1.0
            total += carried
            product *= running
            if not 1e-100 < product < 1e100:
                total, product = total + np.log(product), 1.0
        result, ratio = (result + total, ratio * product) if side < 2 else (result - total, ratio / product)
    return result + np.log(ratio)


@kernel
def derivatives(
    counts: np.ndarray, site: int, start: int, stop: int, mu: float, theta: float, sides: int
) -> tuple[float, float, float, float, float]:
    """Of `log_likelihood`, by μ, θ, μμ, μθ and θθ. `sides` is 3, or 2 if those by θ are not wanted."""
    by_m = by_t = by_mm = by_mt = by_tt = 0.0
    for side in range(sides):
        base = mu if side == 0 else 1 - mu if side == 1 else 1.0
        s0 = s1 = q0 = q1 = q2 = 0.0
        k = 0
        for j in range(start, stop):
            while k < counts[site, side, j]:
                inverse = 1 / (base + k * theta)
                first = (stop - j) * inverse
                second = first * inverse
                s0, s1, q0, q1, q2 = s0 + first, s1 + k * first, q0 + second, q1 + k * second, q2 + k * k * second
                k += 1
        if side == 2:
            by_t, by_tt = by_t - s1, by_tt + q2
        else:
            sign = 1 - 2 * side
            by_m, by_t, by_mm, by_mt, by_tt = by_m + sign * s0, by_t + s1, by_mm - q0, by_mt - sign * q1, by_tt - q2
    return by_m, by_t, by_mm, by_mt, by_tt


class Regression(NamedTuple):
    likelihood: np.ndarray
    fitted: np.ndarray  # sites x samples
    dispersion: np.ndarray
    converged: np.ndarray


def regress(x: np.ndarray, n: np.ndarray, design: np.ndarray, *, overdispersed: bool) -> Regression:
    """Maximum likelihood of logit μ = design·η at each site (row), with one dispersion or as a binomial."""
    rows, pattern = np.unique(design, axis=0, return_inverse=True)
    members = np.eye(len(rows))[pattern]
    prior = 1e-9 if len(rows) == design.shape[1] else 0.5  # where each pattern has its own mean, start at that mean
    logits = np.log((x @ members + prior) / ((n - x) @ members + prior))
    basis = np.ascontiguousarray(np.linalg.qr(rows)[0] * np.sqrt(len(rows)))
    parameters = np.full((len(x), basis.shape[1] + 1), np.log(OFFSET + 0.03 * overdispersed))
    parameters[:, :-1] = logits @ basis / len(rows)
    likelihood, converged = _maximise(*tally(x, n, pattern), basis, parameters, overdispersed)
    theta = np.maximum(np.exp(parameters[:, -1]) - OFFSET, 0)
    fitted = 1 / (1 + np.exp(-np.clip(parameters[:, :-1] @ basis.T, -35, 35)))
    return Regression(likelihood, fitted[:, pattern], theta / (1 + theta), converged)


@kernel
def _mean(basis: np.ndarray, pattern: int, point: np.ndarray) -> float:
    logit = 0.0
    for a in range(basis.shape[1]):
        logit += basis[pattern, a] * point[a]
    return 1 / (1 + np.exp(-min(max(logit, -35.0), 35.0)))


@kernel
def _maximise(
    counts: np.ndarray, bounds: np.ndarray, basis: np.ndarray, parameters: np.ndarray, overdispersed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method with step halving, from and into `parameters`: η, then ln(θ + OFFSET)."""
    patterns, d = basis.shape
    low, high = np.log(OFFSET), np.log(MAX_THETA)
    likelihood, converged = np.empty(len(counts)), np.zeros(len(counts), np.bool_)
    trial, step, gradient, hessian = np.empty(d + 1), np.empty(d + 1), np.empty(d + 1), np.empty((d + 1, d + 1))
    slopes = np.empty((patterns, 4))
    for site in range(len(counts)):
        best, size = -np.inf, 0.0
        step[:] = 0.0
        for _ in range(300):
            for a in range(d + 1):
                trial[a] = parameters[site, a] + size * step[a]
            trial[d] = min(max(trial[d], low), high)
            scale = math.exp(trial[d])
            theta, value = np.maximum(scale - OFFSET, 0.0), 0.0
            for p in range(patterns):
                value += log_likelihood(counts, site, bounds[p], bounds[p + 1], _mean(basis, p, trial), theta)
            if not value > best:
                size /= 2
                if size < 1e-7:
                    converged[site] = True  # no step uphill is left
                    break
                continue
            best, rise, by_u, by_uu = value, value - best, 0.0, 0.0
            for a in range(d + 1):
                parameters[site, a] = trial[a]
            for p in range(patterns):
                mu = _mean(basis, p, trial)
                m, t, mm, mt, tt = derivatives(counts, site, bounds[p], bounds[p + 1], mu, theta, 2 + overdispersed)
                v = mu * (1 - mu)
                slopes[p, 0], slopes[p, 1], slopes[p, 2] = m * v, -mm * v * v, -m * v * (1 - 2 * mu)
                slopes[p, 3] = -mt * v * scale
                by_u, by_uu = by_u + t * scale, by_uu - (tt * scale + t) * scale
            held = not overdispersed or (trial[d] <= low and by_u <= 0) or (trial[d] >= high and by_u >= 0)
            free = d if held else d + 1
            for exact in (True, False):  # if the Hessian is not negative definite, one that is stands in
                hessian[:], gradient[:] = 0.0, 0.0
                gradient[d], hessian[d, d] = by_u, by_uu if exact else max(abs(by_uu), abs(by_u) / 2)
                for p in range(patterns):
                    curvature = slopes[p, 1] + slopes[p, 2]
                    curvature = curvature if exact else max(abs(curvature), abs(slopes[p, 0]) / 2)
                    for a in range(d):
                        gradient[a] += slopes[p, 0] * basis[p, a]
                        hessian[d, a] += exact * slopes[p, 3] * basis[p, a]
                        for b in range(a + 1):
                            hessian[a, b] += curvature * basis[p, a] * basis[p, b]
                if cholesky(hessian, free, 1e-12) == free:
                    break
            for a in range(d + 1):
                step[a] = gradient[a] if a < free else 0.0
            cholesky_solve(hessian, step, free)
            gain, longest = 0.0, 0.0
            for a in range(free):
                gain, longest = gain + step[a] * gradient[a], max(longest, abs(step[a]))
            if min(gain, rise) < 1e-10:
                converged[site] = True
                break
            size = min(1.0, 3 / longest)
        likelihood[site] = best
    return likelihood, converged
