"""TOAST."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellInputs, CellTypeResult, Names, SiteResult, cell_inputs
from methnb.core.results import explain_untested
from methnb.csdm._linear import CellFit, cell_result, f_tests, fit_cells, only_cell_covariates, tested_contrasts
from methnb.errors import InputError, choose
from methnb.stats.fdr import bh
from methnb.stats.ols import TESTED

Weights = Mapping[str, float]


def toast(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    floor: bool = True,
    means: bool = False,
    renormalise: bool = True,
) -> CellTypeResult:
    """Test the phenotype in each cell type, with every covariate acting within cell types (Li et al. 2019).

    The model is that of `celldmc`, with `covariates` treated as `cell_covariates`. With `floor`, no test uses a
    residual variance under the 10th percentile of all tested CpGs; the reported standard error is not floored.
    With `means`, `details` has `mean` (μ, with all variables at 0 or their first level) and `effect_size`, which is
    effect / (μ + effect / 2). `renormalise=False` leaves the fractions' sums as given.

    Unlike the original, it fits a CpG with missing values on its observed samples.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> toast(betas, samples, fractions, phenotype="disease", control="control").pvalue.shape[1]
    6
    """
    notes: list[str] = []
    model = {
        "phenotype": phenotype,
        "cell_covariates": only_cell_covariates("TOAST", covariates, cell_covariates, notes),
    }
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    inputs.notes.extend(notes)
    fit = fit_cells(inputs.betas, inputs.model, tested_contrasts(inputs), "TOAST")
    details = {}
    if means:
        first = np.eye(inputs.model.shape[1])[: len(inputs.tested), None]
        mean = fit_cells(inputs.betas, inputs.model, first, "TOAST, means").effect
        details["mean"] = pd.DataFrame(mean, inputs.betas.index, inputs.fractions.columns)
        details["effect_size"] = fit.effect / (details["mean"] + fit.effect / 2)
    return cell_result(
        "toast",
        inputs,
        effect=fit.effect,
        se=fit.unscaled_se * np.sqrt(fit.variance)[:, None],
        pvalue=f_tests(fit.sum_of_squares, inputs.tested.shape[1], floored(fit) if floor else fit.variance, fit.df),
        observed=fit.observed,
        status=fit.status,
        parameters={**model, "floor": floor},
        details=details,
    )


def toast_contrast(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    contrast: str | Weights | Sequence[Weights] = "joint",
    between: Sequence[str] | None = None,
    floor: bool = True,
    renormalise: bool = True,
) -> SiteResult:
    """One F test for each CpG (row of `betas`) in the model of `toast`, across cell types.

    `contrast` is "joint" (an effect in any cell type), or compares the two cell types of `between`, first minus second,
    in their "effect", or in their methylation among "controls" or "cases" (with covariates at 0 or their first level).
    It can also map terms to weights, such as {"CD4T:age": 1, "NK:age": -1}; a list of those is tested jointly.
    `details["terms"]` lists the terms. The table's `difference` is NaN for a test of several rows.

    >>> import methnb as mn
    >>> study, model = mn.simulate.example_study()[:3], {"phenotype": "disease", "control": "control"}
    >>> toast_contrast(*study, contrast="effect", between=["CD4T", "NK"], **model).contrast
    'CD4T minus NK: effect (case minus control)'
    """
    notes: list[str] = []
    model = {
        "phenotype": phenotype,
        "cell_covariates": only_cell_covariates("TOAST", covariates, cell_covariates, notes),
    }
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    notes += inputs.notes
    if (between is not None) != (isinstance(contrast, str) and contrast != "joint"):
        raise InputError("between= names two cell types, and goes with contrast='effect', 'controls' or 'cases'.")
    if isinstance(contrast, str):
        rows, name = _named_contrast(inputs, contrast, between)
    else:
        rows, name = _weighted_contrast(inputs.names, [contrast] if isinstance(contrast, Mapping) else contrast)
    fit = fit_cells(inputs.betas, inputs.model, rows[None], "TOAST")
    variance = floored(fit) if floor else fit.variance
    pvalue = f_tests(fit.sum_of_squares, len(rows), variance, fit.df)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = fit.sum_of_squares[:, 0] / (len(rows) * variance)
    table = {"difference": fit.effect[:, 0], "statistic": statistic, "pvalue": pvalue, "fdr": bh(pvalue)}
    return SiteResult(
        method="toast",
        contrast=name,
        rule="Benjamini-Hochberg",
        table=pd.DataFrame({**table, "reason": explain_untested(fit.status, notes)}, inputs.betas.index),
        parameters={**model, "contrast": contrast, "between": between, "floor": floor},
        details={"terms": inputs.names},
        notes=notes,
    )


def _named_contrast(inputs: CellInputs, contrast: str, between: Sequence[str] | None) -> tuple[np.ndarray, str]:
    effects, design = tested_contrasts(inputs), inputs.design
    means = np.eye(effects.shape[2])[: len(effects), None]
    named = {"joint": effects, "effect": effects, "controls": means, "cases": means + effects}
    rows = choose("contrast", contrast, named)
    if between is None:
        return np.concatenate(rows), f"{design.contrast}, in any cell type"
    if isinstance(between, str) or len(between) != 2 or between[0] == between[1]:
        raise InputError(f"between= takes two different cell types, not {between!r}.")
    if contrast == "cases":
        design.require_one_contrast("A comparison among cases")
    if contrast != "effect":
        design.require_groups(f"contrast={contrast!r}")
    first, second = (choose("cell type", name, dict(zip(inputs.fractions, rows, strict=True))) for name in between)
    return first - second, f"{between[0]} minus {between[1]}: {contrast} ({design.contrast})"


def _weighted_contrast(terms: list[str], given: Sequence[Weights]) -> tuple[np.ndarray, str]:
    if not all(isinstance(row, Mapping) for row in given):
        raise InputError("A contrast maps terms to weights, such as {'CD4T:age': 1}, or is a list of such mappings.")
    positions, rows = {term: i for i, term in enumerate(terms)}, np.zeros((len(given), len(terms)))
    for row, weights in zip(rows, given, strict=True):
        row[[choose("term", term, positions) for term in weights]] = list(weights.values())
    if not len(rows) or not np.isfinite(rows).all() or np.linalg.matrix_rank(rows) < len(rows):
        raise InputError("The contrast's rows must be finite, not 0, and independent of each other.")
    return rows, "; ".join(" ".join(f"{row[i]:+g} {terms[i]}" for i in np.flatnonzero(row)) for row in rows)


def floored(fit: CellFit) -> np.ndarray:
    """Residual variances, raised to the 10th percentile of those of the tested CpGs."""
    tested = fit.variance[fit.status == TESTED]
    return np.maximum(fit.variance, np.quantile(tested, 0.1)) if len(tested) else fit.variance
