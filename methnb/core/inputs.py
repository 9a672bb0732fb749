"""What each family of methods calls first: inputs checked, joined by id and put in one order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methnb.core.checks import check_betas, check_fractions, check_ids
from methnb.core.design import Design, build_design, check_rank, first_dependent
from methnb.core.ids import join_samples
from methnb.core.matrix import Betas, Matrix
from methnb.errors import InputError, count, listing, warn

LOW_OVERLAP = 0.9
RARE_MEAN, RARE_ZEROS, RARE_SD = 0.02, 0.3, 0.005
MERGE_CURE = "Merge it into a related type, or drop it, with mn.core.merge_cell_types."


@dataclass(frozen=True)
class BulkInputs:
    betas: Matrix  # columns in the design's order
    design: Design
    notes: list[str]


@dataclass(frozen=True)
class CellInputs(BulkInputs):
    fractions: pd.DataFrame
    model: np.ndarray  # full rank: [W, W∘each phenotype column, W∘each cell covariate, covariates]
    names: list[str]  # of the model's columns
    tested: np.ndarray  # K x r positions in the model: cell type by tested phenotype column


@dataclass(frozen=True)
class MixtureInputs:
    mixtures: np.ndarray  # samples x shared CpGs, in row order, NaN for missing
    reference: np.ndarray  # shared CpGs x cell types, of full rank
    samples: pd.Index
    cpgs: pd.Index
    cell_types: pd.Index
    reference_size: int
    marker_overlap: pd.Series  # share of each cell type's markers that the data have
    notes: list[str]


def bulk_inputs(betas: Betas, samples: pd.DataFrame, **model: Any) -> BulkInputs:
    """Inputs of a test on the mixture. `model` holds the arguments of `build_design`."""
    matrix = check_betas(betas)
    notes = list(matrix.notes)
    (sheet,) = join_samples(matrix.columns, {"sample sheet": samples}, notes)
    design = build_design(sheet, notes, **model)
    return BulkInputs(matrix.select(columns=matrix.columns.get_indexer(design.samples)), design, notes)


def cell_inputs(
    betas: Betas, samples: pd.DataFrame, fractions: pd.DataFrame, *, renormalise: bool = True, **model: Any
) -> CellInputs:
    """Inputs of a cell-type-specific test. `model` holds the arguments of `build_design`."""
    matrix = check_betas(betas)
    notes = list(matrix.notes)
    sheet, fractions = join_samples(matrix.columns, {"sample sheet": samples, "fractions": fractions}, notes)
    fractions = check_fractions(fractions, notes, renormalise=renormalise)
    design = build_design(sheet.loc[fractions.index], notes, **model)
    fractions = fractions.loc[design.samples]
    _check_cell_types(fractions, design, notes)

    weights, types = fractions.to_numpy(), [str(name) for name in fractions.columns]
    within = np.column_stack([np.ones(len(weights)), design.phenotype, design.cell_covariates])
    variables = [*design.phenotype.columns, *design.cell_covariates.columns]
    products = (within[:, :, None] * weights[:, None, :]).reshape(len(weights), -1)
    full = np.column_stack([products, design.covariates])
    names = [*types, *(f"{cell}:{name}" for name in variables for cell in types), *design.covariates.columns]
    check_rank(full, names, "Leave out such a covariate, or merge such a cell type into another.")
    tested = np.arange(len(types))[:, None] + len(types) * (1 + np.array(design.tested))
    matrix = matrix.select(columns=matrix.columns.get_indexer(design.samples))
    return CellInputs(matrix, design, notes, fractions, full, names, tested)


def _check_cell_types(fractions: pd.DataFrame, design: Design, notes: list[str]) -> None:
    weights = fractions.to_numpy()
    if weights.shape[1] < 2:
        raise InputError("Cell-type-specific tests need the fractions of at least two cell types.")
    if (absent := ~weights.any(axis=0)).any():
        raise InputError(f"The fraction of {listing(fractions.columns[absent])} is zero in every sample. {MERGE_CURE}")
    for level in design.values.unique() if design.control is not None else ():
        if (absent := ~weights[(design.values == level).to_numpy()].any(axis=0)).any():
            raise InputError(
                f"The fraction of {listing(fractions.columns[absent])} is zero in every sample of group {level!r}, "
                f"so it has no effect to estimate. {MERGE_CURE}"
            )
    means, zeros, spreads = weights.mean(axis=0), (weights == 0).mean(axis=0), weights.std(axis=0, ddof=1)
    for k in np.flatnonzero((means < RARE_MEAN) | (zeros > RARE_ZEROS) | (spreads < RARE_SD)):
        warn(
            notes,
            f"Cell type {str(fractions.columns[k])!r} is rare or nearly constant (mean {means[k]:.3f}, SD "
            f"{spreads[k]:.3f}, zero in {zeros[k]:.0%} of samples): its tests are weak and rest on few samples.",
        )


def mixture_inputs(betas: Betas, reference: pd.DataFrame) -> MixtureInputs:
    """Inputs of a reference-based deconvolution. Only the reference's rows of the betas are read."""
    matrix, panel = check_ids(betas), check_betas(reference, "reference values")
    profiles, notes = panel.piece(0, len(panel)).read(), list(panel.notes)
    if panel.shape[1] < 2:
        raise InputError("The reference needs at least two cell types.")
    rows = matrix.index.get_indexer(panel.index)
    shared = (rows >= 0) & ~np.isnan(profiles).any(axis=1)
    if shared.sum() <= panel.shape[1]:
        raise InputError(
            f"The betas have {shared.sum()} of the reference's {count(len(panel), 'CpG')}: too little overlap for "
            f"{panel.shape[1]} cell types. The betas have {listing(matrix.index, 3)}, and the reference "
            f"{listing(panel.index, 3)}. Use a reference for this array, and betas from before any filtering."
        )
    markers = check_betas(matrix.select(rows=rows[shared]))
    notes += markers.notes
    if (dependent := first_dependent(profiles[shared])) is not None:
        raise InputError(
            f"On the {count(shared.sum(), 'shared CpG')}, the reference cannot tell {panel.columns[dependent[0]]!r} "
            f"from a mixture of {listing(panel.columns[dependent[1]])}: they are collinear. Remove one of them."
        )
    overlap = _marker_overlap(profiles, shared, panel.columns)
    if shared.mean() < LOW_OVERLAP or overlap.min() < LOW_OVERLAP:
        warn(
            notes,
            f"Low marker overlap: the betas have {shared.sum():,} of the reference's {len(panel):,} CpGs "
            f"({shared.mean():.0%}), and {overlap.min():.0%} of the markers of {overlap.idxmin()}. "
            "The fractions may be biased.",
        )
    mixtures = np.array(markers.piece(0, len(markers)).view().T, dtype=np.float64, order="C")
    return MixtureInputs(
        mixtures, profiles[shared], markers.columns, markers.index, panel.columns, len(panel), overlap, notes
    )


def _marker_overlap(profiles: np.ndarray, shared: np.ndarray, cell_types: pd.Index) -> pd.Series:
    """A CpG marks the cell type that lies furthest from the mean of all."""
    marked = np.abs(profiles - profiles.mean(axis=1, keepdims=True)).argmax(axis=1)
    total, present = (np.bincount(part, minlength=len(cell_types)) for part in (marked, marked[shared]))
    return pd.Series(present / np.where(total > 0, total, np.nan), cell_types, name="marker_overlap")
