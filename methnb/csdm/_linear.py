"""The least-squares fit that the cell-type-specific methods share, and the labelling of their results."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methnb.core import CellInputs, CellTypeResult, Matrix, Names, walk
from methnb.core.design import as_names
from methnb.core.results import explain_untested
from methnb.errors import InputError, count, listing, warn
from methnb.stats.fdr import bh
from methnb.stats.ols import REASONS, TESTED, LinearModel
from methnb.stats.tails import f_pvalue

BH_RULE = "Benjamini-Hochberg within each cell type"
DRIFTED = 0.9  # a refitted fraction that correlates less with its start no longer stands for the same cell type


class CellFit(NamedTuple):
    """m CpGs, each with T tests of r contrasts. Where r > 1 a test has no single effect, and these are NaN."""

    effect: np.ndarray  # m x T
    unscaled_se: np.ndarray  # m x T
    sum_of_squares: np.ndarray  # m x T: the rise in RSS without the tested terms
    variance: np.ndarray  # m
    df: np.ndarray
    observed: np.ndarray
    status: np.ndarray


def fit_cells(betas: Matrix, model: np.ndarray, contrasts: np.ndarray, label: str) -> CellFit:
    """Fit every CpG on the n x d model; `contrasts` is T x r x d."""
    linear = LinearModel(model, contrasts.reshape(-1, model.shape[1]))
    return CellFit(*walk(partial(_fit_block, linear, len(contrasts)), betas, label=label))


def _fit_block(model: LinearModel, tests: int, y: np.ndarray) -> CellFit:
    fit = model.fit(y)
    if fit.estimate.shape[1] == tests:
        effect, se = fit.estimate, fit.unscaled_se
        squares = (effect / se) ** 2
    else:
        groups = np.arange(fit.estimate.shape[1]).reshape(tests, -1)
        squares = np.column_stack([fit.sum_of_squares(group) for group in groups])
        effect = se = np.full(squares.shape, np.nan)
    return CellFit(effect, se, squares, fit.variance, fit.df, fit.observed, fit.status)


def tested_contrasts(inputs: CellInputs) -> np.ndarray:
    """The K x r x d contrasts that pick each cell type's tested columns."""
    return np.eye(inputs.model.shape[1])[inputs.tested]


def f_tests(sum_of_squares: np.ndarray, rank: int, variance: np.ndarray, df: np.ndarray) -> np.ndarray:
    """p-values (m x T) of tests with `rank` numerator degrees of freedom."""
    return walk(partial(_f_block, rank), sum_of_squares, variance, df)[0]


def _f_block(rank: int, sum_of_squares: np.ndarray, variance: np.ndarray, df: np.ndarray) -> tuple[np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (f_pvalue(sum_of_squares / (rank * variance[:, None]), rank, df[:, None]),)


def usable_rows(inputs: CellInputs, method: str) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """The CpGs that may enter a fit that pools them, with every CpG's number of samples and status."""
    size = inputs.fractions.shape[1]
    needed = np.eye(inputs.model.shape[1])[inputs.tested.ravel() if inputs.tested.size else slice(size)]
    observed, status = walk(partial(_status_block, LinearModel(inputs.model, needed)), inputs.betas, label=method)
    if (status != TESTED).all():
        raise InputError(f"{method} has no CpG to fit: each is constant or has too few observed samples.")
    return inputs.betas.select(rows=np.flatnonzero(status == TESTED)), observed, status


def _status_block(model: LinearModel, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fit = model.fit(y)
    return fit.observed, fit.status


def scatter(values: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Put the rows of the tested CpGs among all CpGs, with NaN for the others."""
    if len(values) == len(status):
        return values
    whole = np.full((len(status), values.shape[1]), np.nan)
    whole[status == TESTED] = values
    return whole


def only_cell_covariates(method: str, covariates: Names, cell_covariates: Names, notes: list[str]) -> list[str]:
    """Both kinds of covariate as cell covariates, for a method that has no others."""
    if as_names(covariates):
        notes.append(f"{method} has only cell covariates: it let the covariates act within each cell type.")
    return [*as_names(cell_covariates), *as_names(covariates)]


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def describe_drift(method: str, start: pd.DataFrame, final: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """How far each cell type's refitted fractions are from their start, with a warning where that is far."""
    with np.errstate(divide="ignore", invalid="ignore"):
        drift = pd.DataFrame({"correlation": start.corrwith(final), "mean_change": (final - start).abs().mean()})
    notes.append(
        f"{method} refitted the fractions to the tested data and takes them as known, so its tests are liberal."
    )
    if len(far := drift["correlation"][~(drift["correlation"] >= DRIFTED)]):
        warn(
            notes,
            f"{method}'s fractions of {listing(far.index, 20)} drifted from their start (correlation down to "
            f"{far.min():.2f}): their results may not belong to those cell types.",
        )
    return drift.rename_axis("cell_type")


def cell_result(
    method: str,
    inputs: CellInputs,
    *,
    effect: np.ndarray,
    se: np.ndarray,
    observed: np.ndarray,
    status: np.ndarray,
    pvalue: np.ndarray | None = None,
    log_null: np.ndarray | None = None,
    fdr: np.ndarray | None = None,
    rule: str = BH_RULE,
    reasons: tuple[str, ...] = REASONS,
    **fields: Any,
) -> CellTypeResult:
    """Label CpGs x cell types arrays. Give `pvalue` (whose default `fdr` is BH), or `log_null`, `fdr` and `rule`."""

    def labelled(values: np.ndarray | None) -> pd.DataFrame | None:
        return (
            None if values is None else pd.DataFrame(values, inputs.betas.index, inputs.fractions.columns, copy=False)
        )

    if fdr is None and pvalue is not None:
        fdr = bh(pvalue)
    notes = list(inputs.notes)
    cpgs = pd.DataFrame({"n": observed, "reason": explain_untested(status, notes, reasons)}, inputs.betas.index)
    if inputs.design.control is not None and (beyond := (np.abs(effect) > 1).sum()):
        notes.append(f"{method} has {count(beyond, 'estimate')} beyond the possible ±1; they are not clipped.")
    return CellTypeResult(
        method=method,
        contrast=inputs.design.contrast,
        rule=rule,
        effect=labelled(effect),
        se=labelled(se),
        pvalue=labelled(pvalue),
        posterior=None if log_null is None else labelled(-np.expm1(log_null)),
        log_null=labelled(log_null),
        fdr=labelled(fdr),
        cpgs=cpgs,
        notes=notes,
        **fields,
    )
