"""Local quadratic regression as locfit evaluates it: fits at the vertices of a tree, and cubics between them."""

import numpy as np

from methnb.stats.linalg import cholesky, cholesky_solve, kernel

CUT = 0.8  # an interval is halved while it is longer than this many bandwidths
HUBER = 2.0


def smooth(
    at: np.ndarray, position: np.ndarray, y: np.ndarray, reads: np.ndarray | None, width: float, neighbours: int = 0
) -> np.ndarray:
    """The curve through y (at ascending `position`), evaluated `at` other positions and continued linearly.

    With `reads`, y counts successes among them and the curve is a logit; without, it is fitted under Huber's loss.
    Weights are tricube, over `width` or as far as the `neighbours` nearest points lie, whichever is more.
    """
    trials = np.empty(0) if reads is None else reads
    knots, value, slope = _vertices(position.astype(np.float64), y, trials, float(width), neighbours)
    inside = np.clip(at, knots[0], knots[-1])
    left = np.minimum(np.searchsorted(knots, inside, "right") - 1, len(knots) - 2)
    length, rise = np.diff(knots)[left], np.diff(value)[left]
    t, first, second = (inside - knots[left]) / length, slope[left] * length, slope[left + 1] * length
    curve = value[left] + t * (first + t * (3 * rise - 2 * first - second + t * (first + second - 2 * rise)))
    return curve + (at - inside) * np.where(at < inside, slope[0], slope[-1])


@kernel
def _bandwidth(position: np.ndarray, centre: float, width: float, neighbours: int) -> tuple[float, int, int]:
    """The bandwidth at a point, and the range of points that it covers."""
    start, end = 0, len(position)
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if position[middle] < centre else (start, middle)
    stop = start
    while stop - start < len(position):
        before = centre - position[start - 1] if start > 0 else np.inf
        after = position[stop] - centre if stop < len(position) else np.inf
        if stop - start >= neighbours and min(before, after) >= width:
            break
        width = max(width, min(before, after))
        start, stop = (start - 1, stop) if before < after else (start, stop + 1)
    return width, start, stop


@kernel
def _vertices(
    position: np.ndarray, y: np.ndarray, reads: np.ndarray, width: float, neighbours: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices from left to right, with the value and slope of the local fit at each."""
    knots, pending = [position[0]], [position[-1]]
    here = _bandwidth(position, position[0], width, neighbours)[0]
    while len(pending):
        there = _bandwidth(position, pending[-1], width, neighbours)[0]
        if pending[-1] - knots[-1] > CUT * min(here, there):
            pending.append((knots[-1] + pending[-1]) / 2)
        else:
            knots.append(pending.pop())
            here = there
    places, values, slopes = np.empty(len(knots)), np.empty(len(knots)), np.empty(len(knots))
    for i, knot in enumerate(knots):
        h, start, stop = _bandwidth(position, knot, width, neighbours)
        values[i], slope = _fit(position, y, reads, knot, h, start, stop)
        places[i], slopes[i] = knot, slope / h
    return places, values, slopes


@kernel
def _fit(
    position: np.ndarray, y: np.ndarray, reads: np.ndarray, centre: float, h: float, start: int, stop: int
) -> tuple[float, float]:
    """Newton's method with step halving on the weighted log likelihood of a quadratic in (position - centre)/h."""
    best, step, score, matrix = np.zeros(3), np.zeros(3), np.empty(3), np.empty((3, 3))
    highest, size = -np.inf, 0.0
    for _ in range(200):
        a, b, c = best[0] + size * step[0], best[1] + size * step[1], best[2] + size * step[2]
        value = g0 = g1 = g2 = m0 = m1 = m2 = m3 = m4 = 0.0
        for i in range(start, stop):
            u = (position[i] - centre) / h
            weight, eta = (1 - min(abs(u), 1.0) ** 3) ** 3, a + u * (b + u * c)
            if len(reads):
                odds = np.exp(-abs(eta))
                larger = 1 / (1 + odds)
                value += weight * (y[i] * eta - reads[i] * (max(eta, 0.0) - np.log(larger)))
                residual = y[i] - reads[i] * (larger if eta > 0 else odds * larger)
                curvature = reads[i] * odds * larger * larger
            else:
                residual = min(max(y[i] - eta, -HUBER), HUBER)
                value -= weight * residual * (y[i] - eta - residual / 2)
                curvature = 1.0 if abs(residual) < HUBER else 1e-3
            g, m = weight * residual, weight * curvature
            g0, g1, g2 = g0 + g, g1 + g * u, g2 + g * u * u
            m0, m1, m2, m3, m4 = m0 + m, m1 + m * u, m2 + m * u**2, m3 + m * u**3, m4 + m * u**4
        if not value > highest - 1e-12 * abs(highest):
            size /= 2
            continue
        highest, size = value, 1.0
        best[0], best[1], best[2] = a, b, c
        score[0], score[1], score[2] = g0, g1, g2
        matrix[0, 0], matrix[1, 0], matrix[1, 1], matrix[2, 0], matrix[2, 1], matrix[2, 2] = m0, m1, m2, m2, m3, m4
        cholesky(matrix, 3, 1e-15 * m0)
        cholesky_solve(matrix, score, 3)
        step[0], step[1], step[2] = score[0], score[1], score[2]
        if step[0] * g0 + step[1] * g1 + step[2] * g2 < (1e-6 if len(reads) else 1e-16):
            return a + step[0], b + step[1]
    return best[0], best[1]
