"""Beta-mixture quantile normalisation of type II probes."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas, run_tasks
from methnb.errors import InputError, count, listing, warn
from methnb.preprocess._probes import look_up
from methnb.preprocess._work import Work

MAX_ITERATIONS, TOLERANCE = 5, 0.001  # stopping early is part of the method: convergence moves betas by up to 0.02
FEWEST = 50  # probes of each type
CHUNK = 2**14


class NoFit(Exception):
    """A sample's betas do not show three states."""


def bmiq(betas: Betas, probe_types: pd.Series) -> pd.DataFrame:
    """Map each sample's type II betas onto the distribution of its type I betas (Teschendorff 2013).

    `probe_types` is 1 or 2 by CpG. Each type gets a mixture of three beta distributions. Unmethylated and highly
    methylated type II probes take the type I value of the same quantile, and those between are stretched to fit.
    Type I values stay, except that 0 and 1 become the nearest others. Missing values stay missing.

    It follows ChAMP, but fits all probes instead of a random 10,000, so neither a seed nor their order matters.

    >>> rng = np.random.default_rng(0)
    >>> one, two = (rng.beta(np.repeat([a, 6, 30], 300), np.repeat([30, 6, a], 300)) for a in (2, 5))
    >>> result = bmiq(pd.DataFrame({"s1": [*one, *two]}), pd.Series([1] * 900 + [2] * 900))
    >>> [round(float(values[:300].mean()), 1) for values in (one, result["s1"].to_numpy()[900:])]
    [0.1, 0.1]
    """
    normalise(work := Work(betas), probe_types)
    return work.frame()


def normalise(work: Work, probe_types: pd.Series) -> None:
    if not isinstance(probe_types, pd.Series) or not probe_types.dropna().isin([0, 1, 2]).all():
        raise InputError("probe_types must be a Series of 1 and 2 by CpG, such as probe_annotation('450k')['type'].")
    types = look_up(probe_types.where(probe_types != 0).astype(float), work.index, "probe type").to_numpy()
    if (unknown := np.isnan(types)).any():
        warn(work.notes, f"BMIQ left {count(unknown.sum(), 'probe')} of unknown type: {listing(work.index[unknown])}.")
    task = partial(_normalise_sample, np.flatnonzero(types == 1), np.flatnonzero(types == 2))
    samples = ((name, work.values[:, j].astype(float)) for j, name in enumerate(work.columns))
    changes = []
    for j, (values, change) in enumerate(run_tasks(task, samples, label="BMIQ", total=len(work.columns))):
        work.values[:, j] = values
        changes.append(change)
    work.notes.append(
        f"BMIQ moved the betas of {count((types == 2).sum(), 'type II probe')} by {np.mean(changes):.3f} on average "
        f"({min(changes):.3f} to {max(changes):.3f} in a sample)."
    )


def _normalise_sample(
    first: np.ndarray, second: np.ndarray, sample: tuple[str, np.ndarray]
) -> tuple[np.ndarray, float]:
    name, values = sample
    observed = ~np.isnan(values)
    first, second = first[observed[first]], second[observed[second]]
    try:
        one, two = _inside(values[first]), _inside(values[second])
        mapped = _map(one, two)
    except NoFit as reason:
        raise InputError(
            f"BMIQ cannot normalise sample {name!r}: {reason}. It needs unmethylated, intermediate and methylated "
            "probes of both types, as on a whole array. Drop the sample if its array failed, or leave BMIQ out."
        ) from None
    values[first], values[second] = one, mapped
    return values, float(np.abs(mapped - two).mean())


def _inside(y: np.ndarray) -> np.ndarray:
    inner = (y > 0) & (y < 1)
    if inner.sum() < FEWEST:
        raise NoFit(f"one probe type has only {count(inner.sum(), 'value')} between 0 and 1")
    return y if inner.all() else np.clip(y, y[inner].min(), y[inner].max())


def _map(one: np.ndarray, two: np.ndarray) -> np.ndarray:
    target, _, low, high = fit_mixture(one, 0.2, 0.75)
    low += _mode(two[two < 0.4]) - _mode(one[one < low])
    high += _mode(two[two > 0.6]) - _mode(one[one > high])
    source, _, low, high = fit_mixture(two, low, high)
    bottom, top = two < low, two > max(high, source[2, 0] / source[2].sum())
    middle, result = ~(bottom | top), np.empty_like(two)
    below, between, above = two[bottom], two[middle], two[top]
    if not len(above) or np.ptp(between) == 0:
        raise NoFit("its type II states cannot be told apart")
    result[bottom] = lower = _match_quantiles(below, source[0], target[0])
    result[top] = upper = _match_quantiles(above, source[2], target[2])
    start, stop = between.min() + lower.max() - below.max(), between.max() + upper.min() - above.min()
    if stop <= start:
        raise NoFit("its unmethylated and methylated states would overlap")
    result[middle] = start + (between - between.min()) * ((stop - start) / np.ptp(between))
    return result


def fit_mixture(
    y: np.ndarray, low: float, high: float, iterations: int = MAX_ITERATIONS
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """EM for three beta distributions, from the states that two thresholds cut.

    Returns the shapes (states x 2), the states' shares, and the thresholds between the fitted states.
    """
    logs = np.array([np.log(y), np.log1p(-y), np.ones(len(y))])  # all that the likelihood needs
    states = (y <= low, (y > low) & (y <= high), y > high)
    sums, means = np.array([logs @ state for state in states]), np.full(3, np.inf)
    for iteration in range(iterations):
        if sums[:, 2].min() < 3:
            raise NoFit("one of the three states is empty")
        shapes, shares = _fit_betas(sums[:, :2] / sums[:, 2:]), sums[:, 2] / len(y)
        coefficients = np.column_stack([shapes - 1, np.log(shares) - special.betaln(*shapes.T)])
        previous, means = means, shapes[:, 0] / shapes.sum(axis=1)
        if np.abs(means - previous).max() < TOLERANCE or iteration == iterations - 1:
            break
        sums = np.zeros((3, 3))
        for start in range(0, len(y), CHUNK):
            weights = coefficients @ logs[:, start : start + CHUNK]
            weights -= weights.max(axis=0)
            np.exp(weights, out=weights)
            sums += weights / weights.sum(axis=0) @ logs[:, start : start + CHUNK].T
    unmethylated, middle, methylated = coefficients @ logs
    # The wide middle state also wins the far tails; such values must not move the thresholds.
    inner = (middle > unmethylated) & (middle >= methylated) & (y > means[0]) & (y < means[2])
    if not inner.any():
        raise NoFit("one of the three states is empty")
    least, most = y[inner].min(), y[inner].max()
    return shapes, shares, (least + y[y < least].max()) / 2, (most + y[y > most].min()) / 2


def _fit_betas(mean_logs: np.ndarray) -> np.ndarray:
    """Maximum-likelihood shapes from rows of (mean log y, mean log(1 - y)), by Newton's method."""
    geometric = np.exp(mean_logs)
    if (spread := 1 - geometric.sum(axis=1, keepdims=True)).min() < 1e-9:
        raise NoFit("the values of one state are all equal")
    shapes = 0.5 + geometric / (2 * spread)
    for _ in range(100):
        total = shapes.sum(axis=1, keepdims=True)
        gradient = mean_logs - special.digamma(shapes) + special.digamma(total)
        information = special.zeta(2, shapes)[:, :, None] * np.eye(2) - special.zeta(2, total)[:, :, None]
        step = np.linalg.solve(information, gradient[:, :, None])[:, :, 0]
        shapes = np.maximum(shapes + step, shapes / 10)
        if np.abs(step / shapes).max() < 1e-8:
            break
    return shapes


def _mode(y: np.ndarray) -> float:
    """The peak of R 4.2's default density estimate, on its grids, whose spacing shows in the result."""
    if len(y) < 2 or (sd := y.std(ddof=1)) == 0:
        raise NoFit("one of the three states is empty")
    width = 0.9 * (min(sd, np.ptp(np.percentile(y, [25, 75])) / 1.34) or sd) * len(y) ** -0.2
    grid = np.linspace(y.min() - 7 * width, y.max() + 7 * width, 512)
    place = (y - grid[0]) / (grid[1] - grid[0])
    left = place.astype(np.intp)
    mass = np.bincount(left, 1 - (place - left), 512) + np.bincount(left + 1, place - left, 512)
    lags = np.arange(-511, 512) * 2 * np.ptp(grid) / 1023
    density = np.convolve(mass, np.exp(-0.5 * (lags / width) ** 2), "valid")
    points = np.linspace(y.min() - 3 * width, y.max() + 3 * width, 512)
    return float(points[np.argmax(np.interp(points, grid, density))])


def _match_quantiles(y: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The target's quantile at the source's probability of y, through a monotone spline on the logit scale."""
    from scipy.interpolate import PchipInterpolator

    logits = np.log(y / (1 - y))
    knots = np.linspace(logits.min(), logits.max() + 1e-6, 400)
    tails = []
    for sign, (a, b), (c, d) in ((1, source, target), (-1, source[::-1], target[::-1])):  # each tail from its own end
        probability = np.clip(special.betainc(a, b, special.expit(sign * knots)), 1e-100, 1 - 1e-16)
        tails.append(sign * special.logit(np.clip(special.betaincinv(c, d, probability), 1e-300, 1 - 1e-16)))
    mapped = np.where(knots <= np.log(source[0] / source[1]), *tails)
    return special.expit(PchipInterpolator(knots, mapped)(logits))
