"""ARIC: marker pruning for each sample, then weighted support vector regression."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas, Deconvolution, mixture_inputs
from methnb.deconv._cbs import NUS
from methnb.deconv._result import clip_and_rescale, fit_samples, least_error
from methnb.errors import InputError, listing, warn
from methnb.stats.robust import huber_rows
from methnb.stats.svr import nu_svr

SHRUNK = 0.1  # a fraction this far from the unpenalised fit is more the ridge term's than the data's
CONFIDENCE, ROUNDS, WEIGHT_CAP, PER_SIDE = 0.75, 10, 10, 100


def aric(
    betas: Betas, reference: pd.DataFrame, *, scale: float = 0.1, unknown: bool = False, preselect: bool = False
) -> Deconvolution:
    """Cell fractions by ARIC (Zhang et al. 2022), which aims at rare cell types.

    For each sample it drops up to a tenth of the markers to lower the condition number, then the outliers of a Huber
    fit, and runs a nu-support vector regression that weights each CpG by the inverse of its fitted beta. With
    `unknown` the fractions are not rescaled, and the diagnostics' `unknown` is what they lack of 1. `preselect` first
    keeps, for each ordered pair of types, the 100 CpGs with the most unequal ratio. CpGs are matched by id, and the
    regression is solved exactly.

    The data are multiplied by `scale` first. A small one strengthens the ridge term, which pulls the fractions of
    similar types together where markers are few or weak. The diagnostics add `shrinkage`, the largest distance of a
    fraction from the Huber fit's, and `nu`, `raw_sum` and `n_kept`.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> mixture = (0.7 * reference["Neu"] + 0.3 * reference["NK"]).to_frame("a")
    >>> print(aric(mixture, reference).fractions.loc["a", "Neu"].round(2))
    0.7
    """
    if not 0.001 <= scale <= 100:
        raise InputError(f"scale must lie between 0.001 and 100, not {scale}.")
    fit = functools.partial(_fit, scale, unknown, preselect)
    parameters = {"scale": scale, "unknown": unknown, "preselect": preselect}
    diagnostics = ["nu", "raw_sum", "n_kept", "shrinkage"]
    result = fit_samples("aric", mixture_inputs(betas, reference), fit, parameters, diagnostics)
    if (shrunk := result.diagnostics["shrinkage"] > SHRUNK).any():
        warn(
            result.notes,
            f"ARIC's ridge term moves fractions by over {SHRUNK} in {listing(shrunk.index[shrunk])}: the markers are "
            "too few or too weak for it. Raise scale, or use another method.",
        )
    if unknown:
        result.diagnostics["unknown"] = (1 - result.diagnostics["raw_sum"]).clip(lower=0)
    return result


def _fit(scale: float, unknown: bool, preselect: bool, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[float]]:
    try:
        x, y, costs, fit = weighted_markers(scale * x, scale * y, unknown, preselect)
    except np.linalg.LinAlgError:
        return np.full(x.shape[1], np.nan), [np.nan]
    slopes = np.maximum(nu_svr(x, y, costs, np.array(NUS)), 0)
    candidates = slopes if unknown else clip_and_rescale(slopes)
    best = least_error(x, y, candidates)
    shrinkage = np.abs(clip_and_rescale(slopes[best]) - clip_and_rescale(fit)).max()
    return candidates[best], [NUS[best], slopes[best].sum(), len(y), shrinkage]


def weighted_markers(x: np.ndarray, y: np.ndarray, unknown: bool, preselect: bool) -> tuple[np.ndarray, ...]:
    """The reference and the sample at the markers that survive, with their costs and the last Huber fit."""
    rows = x.max(axis=1) > 0
    if preselect:
        rows &= _unequal(x)
    x, y = x[rows], y[rows]
    rows = _best_conditioned(x, y)
    x, y = x[rows], y[rows]
    size, types, limit = len(y), x.shape[1], None
    fit = _huber(x, y)
    for _ in range(ROUNDS):
        errors = np.abs(y - x @ (fit if unknown else fit / fit.sum()))
        if errors.max() < 1e-12:  # an exact fit has no outliers
            break
        errors /= np.sqrt(errors @ errors / (len(y) - types))
        limit = np.sort(errors)[int(CONFIDENCE * size)] if limit is None else limit
        if (rows := errors <= limit).all() or rows.sum() <= types:
            break
        x, y = x[rows], y[rows]
        fit = _huber(x, y)
        if len(y) < size // 2:
            break
    fitted = np.abs(x @ fit)
    costs = 1 / np.maximum(fitted / fitted.max(), 1 / WEIGHT_CAP)
    return x, y, costs / costs.mean(), fit


def _huber(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (fit,), _ = huber_rows(np.ascontiguousarray(x.T), y[None], 49, special.ndtri(0.75), 1e-8)
    if not fit.sum() > 0:
        raise np.linalg.LinAlgError
    return fit


def _unequal(x: np.ndarray) -> np.ndarray:
    kept = np.zeros(len(x), bool)
    for a, b in itertools.permutations(x.T, 2):
        with np.errstate(invalid="ignore"):
            kept[np.argsort(a / (a + b), kind="stable")[:PER_SIDE]] = True
    return kept


def _best_conditioned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows left after as many deletions as minimise the largest componentwise condition number."""
    order, inverses = _deletions(x.tobytes(), x.shape[1])
    kept = np.ones(len(y), bool)
    if len(order):
        right = y @ x - np.cumsum(x[order] * y[order, None], axis=0)
        norms = np.maximum(y @ y - np.cumsum(y[order] ** 2), 0)
        fits = np.maximum(np.abs(np.einsum("dij,dj->di", inverses, right)), 1e-100)
        kappas = (norms[:, None] * np.einsum("dii->di", inverses) / fits**2).max(axis=1)
        kept[order[: kappas.argmin() + 1]] = False
    return kept


@functools.lru_cache(maxsize=4)
def _deletions(values: bytes, types: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that least separate the two closest types, in turn, and (X'X)⁻¹ after each. Samples share this."""
    x = np.frombuffer(values).reshape(-1, types)
    first, second = (x.T[side] for side in np.triu_indices(types, 1))
    squares, sums = (first - second) ** 2, first + second
    ratios, distances = np.abs(first - second) / np.where(sums == 0, 1e-100, sums), squares.sum(axis=1)
    order = np.empty(len(x) // 10, np.int64)
    for step in range(len(order)):
        order[step] = row = ratios[distances.argmin()].argmin()
        ratios[:, row] = np.inf
        distances -= squares[:, row]
    return order, np.linalg.inv(x.T @ x - np.cumsum(x[order, :, None] * x[order, None, :], axis=0))
