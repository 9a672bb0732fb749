"""CellDMC."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellTypeResult, Names, cell_inputs
from methnb.csdm._linear import BH_RULE, cell_result, f_tests, fit_cells, tested_contrasts
from methnb.errors import choose
from methnb.stats.fdr import ADJUSTMENTS


def celldmc(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    adjust: str = "BH",
    renormalise: bool = True,
) -> CellTypeResult:
    """Test the phenotype in each cell type by least squares (Zheng et al. 2018).

    For each CpG (row of `betas`), E[y] = Σₖ wₖ(μₖ + βₖx) + Cδ, with fractions w, phenotype x and covariates C.
    The effect βₖ is case minus control, or per unit, in betas of cell type k, tested with the other types free.
    `adjust` is "BH", "holm" or "bonferroni". `renormalise=False` leaves the fractions' sums as given.

    Unlike EpiDISH, it fits a CpG with missing values on its observed samples, and does not clip effects to ±1.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> celldmc(betas, samples, fractions, phenotype="disease", control="control").contrast
    'case minus control'
    """
    adjustment = choose("adjustment", adjust, ADJUSTMENTS)
    model = {"phenotype": phenotype, "covariates": covariates, "cell_covariates": cell_covariates}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    fit = fit_cells(inputs.betas, inputs.model, tested_contrasts(inputs), "CellDMC")
    pvalue = f_tests(fit.sum_of_squares, inputs.tested.shape[1], fit.variance, fit.df)
    return cell_result(
        "celldmc",
        inputs,
        effect=fit.effect,
        se=fit.unscaled_se * np.sqrt(fit.variance)[:, None],
        pvalue=pvalue,
        fdr=adjustment(pvalue),
        rule=BH_RULE if adjust == "BH" else f"{adjust.title()} within each cell type",
        observed=fit.observed,
        status=fit.status,
        parameters=model,
    )
