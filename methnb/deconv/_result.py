"""The diagnostics that every reference-based method reports."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Deconvolution, MixtureInputs
from methnb.core.inputs import LOW_OVERLAP
from methnb.errors import InputError, count, listing, warn

POOR_FIT = 0.1  # the reconstruction error above which Vellame et al. (2023) doubt a reference


def clip_and_rescale(weights: np.ndarray) -> np.ndarray:
    """Set negative weights to 0 and make each row sum to 1; NaN if none is positive."""
    positive = np.maximum(weights, 0)
    sums = positive.sum(axis=-1, keepdims=True)
    return positive / np.where(sums > 0, sums, np.nan)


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
