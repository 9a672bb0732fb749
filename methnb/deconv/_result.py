"""What the reference-based methods share: the walk over samples, the choice of a fit, and the diagnostics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Deconvolution, MixtureInputs, walk
from methnb.core.design import first_dependent
from methnb.core.inputs import LOW_OVERLAP
from methnb.errors import InputError, count, listing, warn

POOR_FIT = 0.1  # the reconstruction error above which Vellame et al. (2023) doubt a reference


def clip_and_rescale(weights: np.ndarray) -> np.ndarray:
    """Set negative weights to 0 and make each row sum to 1; NaN if none is positive."""
    positive = np.where(weights < 1e-12, 0, weights)  # a flat sample must not have its rounding rescaled
    sums = positive.sum(axis=-1, keepdims=True)
    return positive / np.where(sums > 0, sums, np.nan)


def least_error(x: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> int:
    """The row of candidate fractions that reconstructs y best; the first on ties."""
    errors = ((candidates @ x.T - y) ** 2).sum(axis=1)
    return int(np.where(np.isnan(errors), np.inf, errors).argmin())


def grid(name: str, values: float | Sequence[float], low: float, high: float) -> np.ndarray:
    """One or more values to try, each strictly between the bounds."""
    tried = np.array(values, float, ndmin=1)
    if not len(tried) or not ((low < tried) & (tried < high)).all():
        raise InputError(f"Each {name} must lie between {low:.2g} and {high:.2g}, but got {values!r}.")
    return tried


def fit_samples(
    method: str,
    inputs: MixtureInputs,
    fit: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, Sequence[float]]],
    parameters: dict[str, Any],
    diagnostics: Sequence[str],
) -> Deconvolution:
    """Call `fit(reference, sample)` on each sample's observed CpGs, for its fractions and the named diagnostics."""
    block = partial(_fit_block, fit, len(diagnostics), inputs.reference)
    fractions, values = walk(block, inputs.mixtures, block_size=16, label=method)
    return deconvolution(method, inputs, fractions, parameters, **dict(zip(diagnostics, values.T, strict=True)))


def _fit_block(fit: Callable[..., Any], width: int, x: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fractions, values = np.full((len(block), x.shape[1]), np.nan), np.full((len(block), width), np.nan)
    for row, y in enumerate(block):
        seen = ~np.isnan(y)
        if seen.sum() > x.shape[1] and np.ptp(y[seen]) > 0 and (seen.all() or first_dependent(x[seen]) is None):
            fractions[row], values[row] = fit(x[seen], y[seen])
    return fractions, values


def deconvolution(
    method: str, inputs: MixtureInputs, fractions: np.ndarray, parameters: dict[str, Any], **diagnostics: np.ndarray
) -> Deconvolution:
    """Label the fractions (NaN rows for failures), and add each sample's fit error and marker overlap."""
    errors = fractions @ inputs.reference.T
    errors -= inputs.mixtures
    squares = np.einsum("ij,ij->i", errors, errors)
    markers = np.full(len(errors), errors.shape[1])
    gaps = np.flatnonzero(np.isnan(squares))
    markers[gaps] -= np.isnan(inputs.mixtures[gaps]).sum(axis=1)
    squares[gaps] = np.nansum(errors[gaps] ** 2, axis=1)

    notes, sparse = inputs.notes, markers <= fractions.shape[1]
    failed = sparse | ~(fractions.sum(axis=1) > 0)
    fractions = np.where(failed[:, None], np.nan, fractions)
    rmse = np.sqrt(squares / np.where(failed, np.nan, markers))
    if failed.all():
        raise InputError(f"{method} can fit no sample: too few markers are observed, or the reference does not suit.")
    if failed.any():
        warn(notes, f"{method} found no fractions for {listing(inputs.samples[failed])}; see the diagnostics' reason.")
    if (thin := ~failed & (markers < LOW_OVERLAP * errors.shape[1])).any():
        warn(notes, f"Over a tenth of the markers are missing in {listing(inputs.samples[thin])}.")
    if (poor := rmse > POOR_FIT).any():
        warn(
            notes,
            f"The reference fits {count(poor.sum(), 'sample')} poorly (RMSE above {POOR_FIT}): "
            f"{listing(inputs.samples[poor])}. Check that it suits the tissue, age and array.",
        )
    reasons = ["", "fit not identified", "too few observed markers"]
    table = {
        "rmse": rmse,
        "n_markers": markers,
        "marker_overlap": markers / inputs.reference_size,
        "poor_fit": poor,
        **diagnostics,
        "reason": pd.Categorical.from_codes(failed.astype(np.int8) + sparse, reasons),
    }
    return Deconvolution(
        method=method,
        fractions=pd.DataFrame(fractions, inputs.samples, inputs.cell_types),
        diagnostics=pd.DataFrame(table, inputs.samples),
        parameters=parameters,
        details={"marker_overlap": inputs.marker_overlap},
        notes=notes,
    )
