"""Checks of betas and cell fractions: their ids, scale and range."""

from dataclasses import replace

import numpy as np
import pandas as pd

from methnb.core.blocks import run_tasks
from methnb.core.ids import check_unique, collapse_replicates, has_epic_v2_ids, looks_like_probes
from methnb.core.matrix import Betas, Matrix, Piece, as_matrix
from methnb.errors import InputError, count, listing, warn

LOW, HIGH = -0.25, 1.25  # batch correction and simulation overshoot [0, 1] this far
IMPOSSIBLE = 5.0  # further than this from 0.5, a value is a code for "missing", such as -9 or 99
SUM_TOLERANCE = 0.15  # unconstrained estimators give sums this far from 1
SURVEY_VALUES = 2**20


def check_ids(betas: Betas, what: str = "betas") -> Matrix:
    """Wrap a matrix whose CpGs are rows and whose ids are unique, with EPICv2 replicates collapsed."""
    matrix = as_matrix(betas, what)
    if matrix.checked:
        return matrix
    if looks_like_probes(matrix.columns) and not looks_like_probes(matrix.index):
        raise InputError(f"The {what} have CpGs in their columns, but CpGs must be the rows: transpose them.")
    if isinstance(betas, pd.DataFrame) and has_epic_v2_ids(betas.index):
        matrix = as_matrix(collapse_replicates(betas), what)
    check_unique(matrix.columns, f"column ids in the {what}")
    check_unique(matrix.index, f"CpG ids in the {what}", "If they are EPICv2 replicates, keep their suffixes.")
    return matrix


def check_betas(betas: Betas, what: str = "betas") -> Matrix:
    """Check ids and scale. The result's notes count missing values and overshoot; checking it again is free."""
    matrix = check_ids(betas, what)
    if matrix.checked:
        return matrix
    rows = len(matrix)
    step = max(SURVEY_VALUES // matrix.shape[1], 1)
    pieces = (matrix.piece(start, start + step) for start in range(0, rows, step))
    surveys = np.array(list(run_tasks(_survey, pieces, label="Checking betas", total=-(-rows // step))))
    low, high = np.fmin.reduce(surveys[:, 0]), np.fmax.reduce(surveys[:, 1])
    missing, overshoot, outside = surveys[:, 2:].sum(axis=0).astype(np.int64)
    observed = rows - missing
    if not observed.any():
        raise InputError(f"The {what} hold only missing values.")
    _check_scale(what, matrix.columns, low, high, outside, observed)
    notes = list(matrix.notes)
    if missing.any():
        notes.append(f"The {what} have {count(missing.sum(), 'missing value')} ({missing.mean() / rows:.2%}).")
    if overshoot.any():
        notes.append(f"Kept {count(overshoot.sum(), 'value')} of the {what} slightly outside [0, 1].")
    return replace(matrix, checked=True, notes=tuple(notes))


def _survey(piece: Piece) -> np.ndarray:
    """For each column: minimum, maximum, and the numbers missing, outside [0, 1] and outside [LOW, HIGH]."""
    values = piece.view()
    survey = np.zeros((5, values.shape[1]))
    least = values.min()
    if np.isnan(least):
        least, survey[2] = np.fmin.reduce(values, axis=None), np.isnan(values).sum(axis=0, dtype=np.uint32)
    if least >= 0 and (most := np.fmax.reduce(values, axis=None)) <= 1:  # nothing to place in a column, which is slower
        survey[0], survey[1] = least, most
        return survey
    survey[:2] = np.fmin.reduce(values), np.fmax.reduce(values)
    for row, (low, high) in ((3, (0, 1)), (4, (LOW, HIGH))):
        if (survey[0] < low).any() or (survey[1] > high).any():
            survey[row] = ((values < low) | (values > high)).sum(axis=0)
    return survey


def _check_scale(
    what: str, samples: pd.Index, low: np.ndarray, high: np.ndarray, outside: np.ndarray, observed: np.ndarray
) -> None:
    least, most = np.nanmin(low), np.nanmax(high)
    span = f"they range from {least:.3g} to {most:.3g}"
    if outside.sum() > 0.01 * observed.sum():
        if least < LOW:
            guess = "M-values. Convert them with 2**m / (1 + 2**m), or read them with scale='m'"
        elif most <= 110:
            guess = "percentages. Divide them by 100, or read them with scale='percent'"
        elif most <= 1100:
            guess = "a 0-1000 scale. Divide them by 1000, or read them with scale='permille'"
        else:
            guess = "signal intensities or counts. Give methylated / (methylated + unmethylated)"
        where = f" in {listing(samples[outside > 0])}" if (outside > 0).mean() < 0.5 else ""
        raise InputError(f"The {what} must lie between 0 and 1, but {span}{where}. They look like {guess}.")
    if (other := (outside > 0.25 * observed) & (observed >= 20)).any():
        raise InputError(f"The {what} of {listing(samples[other])} are not on the 0-1 scale of the others: {span}.")
    if (coded := (low < 0.5 - IMPOSSIBLE) | (high > 0.5 + IMPOSSIBLE)).any():
        raise InputError(
            f"The {what} of {listing(samples[coded])} hold impossible values: {span}. If that is a code for a missing "
            "value, replace it by NA."
        )


def check_fractions(fractions: pd.DataFrame, notes: list[str], *, renormalise: bool = True) -> pd.DataFrame:
    """Samples x cell types without rounding noise, each row summing to 1. Rows with a missing value are dropped."""
    values = as_matrix(fractions, "fractions").piece(0, len(fractions)).read()
    complete = ~np.isnan(values).any(axis=1)
    if not complete.any():
        raise InputError("Every sample has a missing cell fraction. Remove the empty cell type.")
    if not complete.all():
        lost = fractions.index[~complete]
        warn(notes, f"Dropped {count(len(lost), 'sample')} with missing cell fractions: {listing(lost)}.")
    values, samples = values[complete], fractions.index[complete]
    if (negative := (values < -1e-6).any(axis=1)).any():
        raise InputError(
            f"The fractions of {listing(samples[negative])} are negative (down to {values.min():.3g}). "
            "Estimate them with a non-negative method."
        )
    values[values < 1e-12] = 0.0
    sums = values.sum(axis=1)
    if 50 < np.median(sums) < 150:
        raise InputError(f"The fractions look like percentages: rows sum to {np.median(sums):.3g}. Divide by 100.")
    if (far := ~(np.abs(sums - 1) <= SUM_TOLERANCE)).any():
        raise InputError(
            f"The fractions of each sample must sum to about 1, but those of {listing(samples[far])} sum to between "
            f"{sums[far].min():.3g} and {sums[far].max():.3g}. Give every cell type, and nothing else."
        )
    if renormalise and (off := np.abs(sums - 1) > 1e-6).any():
        values /= sums[:, None]
        notes.append(
            f"Renormalised the fractions of {count(off.sum(), 'sample')} to sum to 1; "
            f"the sums were {sums.min():.4g} to {sums.max():.4g}."
        )
    return pd.DataFrame(values, samples, fractions.columns)
