"""Least trimmed squares deconvolution (MethylResolver)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, Deconvolution, mixture_inputs
from methnb.deconv._result import clip_and_rescale, fit_samples, grid, least_error
from methnb.errors import InputError
from methnb.stats import trimmed

ALPHAS = tuple(0.5 + 0.05 * step for step in range(9))
DIAGNOSTICS = ["alpha", "intercept", "raw_sum", "correlation", "trimmed_rmse", "trimmed_correlation"]


def methylresolver(
    betas: Betas,
    reference: pd.DataFrame,
    *,
    alpha: float | Sequence[float] = ALPHAS,
    n_starts: int = 60,
    rng: int | np.random.Generator = 0,
) -> Deconvolution:
    """Cell fractions by least trimmed squares (Arneson et al. 2020).

    For each `alpha`, a search from `n_starts` random starts finds the share of the CpGs that an intercept and the
    reference fit best, and least squares is repeated without that fit's outliers. Negative slopes become 0, the rest
    are scaled to sum to 1, and the alpha that reconstructs the whole sample best is kept. All samples share the same
    starts. The diagnostics add `alpha`, `intercept`, `raw_sum`, the `correlation` of sample and reconstruction, and
    `trimmed_rmse` and `trimmed_correlation` on the CpGs of the trimmed fit.

    That choice of alpha counts the outliers too, so give one low `alpha` where many are expected.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> mixture = (0.7 * reference["Neu"] + 0.3 * reference["NK"]).to_frame("a")
    >>> mixture.iloc[::5] = 0.99
    >>> print(methylresolver(mixture, reference, alpha=0.75).fractions.loc["a", "Neu"].round(6))
    0.7
    """
    alphas = np.sort(grid("alpha", alpha, np.nextafter(0.5, 0), 1))
    if n_starts < trimmed.KEPT:
        raise InputError(f"n_starts must be at least {trimmed.KEPT}, not {n_starts}.")
    inputs = mixture_inputs(betas, reference)
    draws = np.random.default_rng(rng).random((len(alphas), n_starts, len(inputs.cell_types) + 1))
    parameters = {"alpha": alphas.tolist(), "n_starts": n_starts}
    return fit_samples("methylresolver", inputs, partial(_fit, alphas, draws), parameters, DIAGNOSTICS)


def _fit(alphas: np.ndarray, draws: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[float]]:
    columns = np.ascontiguousarray(np.vstack([np.ones(len(y)), x.T]))
    p, n = columns.shape
    if n <= 2 * p:
        return np.full(p - 1, np.nan), [np.nan]
    sizes = trimmed.subset_sizes(n, p, alphas)
    fits, sums = trimmed.search(columns, y, sizes, draws)
    scales = np.sqrt(sums) * trimmed.scale_factors(n, p, alphas)
    refits = np.array([trimmed.reweight(columns, y, *pair) for pair in zip(fits, scales, strict=True)])
    candidates = clip_and_rescale(refits[:, 1:])
    best = least_error(x, y, candidates)
    subset = np.argsort(np.abs(y - fits[best] @ columns))[: sizes[best]]
    fitted = x @ candidates[best]
    with np.errstate(invalid="ignore", divide="ignore"):
        whole, part = (np.corrcoef(y[rows], fitted[rows])[0, 1] for rows in (np.arange(n), subset))
    rmse = np.sqrt(np.mean((y - fitted)[subset] ** 2))
    return candidates[best], [alphas[best], refits[best, 0], np.maximum(refits[best, 1:], 0).sum(), whole, rmse, part]
