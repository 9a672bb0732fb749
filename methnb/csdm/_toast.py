"""TOAST."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellTypeResult, Names, cell_inputs
from methnb.core.design import as_names
from methnb.csdm._linear import CellFit, cell_result, f_tests, fit_cells, tested_contrasts
from methnb.stats.ols import TESTED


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
    renormalise: bool = True,
) -> CellTypeResult:
    """Test the phenotype in each cell type, with every covariate acting within cell types (Li et al. 2019).

    The model is that of `celldmc`, with `covariates` treated as `cell_covariates`. With `floor`, no test uses a
    residual variance under the 10th percentile of all tested CpGs; the reported standard error is not floored.
    `renormalise=False` leaves the fractions' sums as given.

    Unlike the original, it fits a CpG with missing values on its observed samples.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> toast(betas, samples, fractions, phenotype="disease", control="control").pvalue.shape[1]
    6
    """
    model = {"phenotype": phenotype, "cell_covariates": [*as_names(cell_covariates), *as_names(covariates)]}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    if as_names(covariates):
        inputs.notes.append("TOAST has only cell covariates: it let the covariates act within each cell type.")
    fit = fit_cells(inputs.betas, inputs.model, tested_contrasts(inputs), "TOAST")
    return cell_result(
        "toast",
        inputs,
        effect=fit.effect,
        se=fit.unscaled_se * np.sqrt(fit.variance)[:, None],
        pvalue=f_tests(fit.sum_of_squares, inputs.tested.shape[1], floored(fit) if floor else fit.variance, fit.df),
        observed=fit.observed,
        status=fit.status,
        parameters={**model, "floor": floor},
    )


def floored(fit: CellFit) -> np.ndarray:
    """Residual variances, raised to the 10th percentile of those of the tested CpGs."""
    tested = fit.variance[fit.status == TESTED]
    return np.maximum(fit.variance, np.quantile(tested, 0.1)) if len(tested) else fit.variance
