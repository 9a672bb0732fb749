"""TCA."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellInputs, CellTypeResult, Matrix, Names, cell_inputs, walk
from methnb.csdm._linear import cell_result, check_count, describe_drift, f_tests, scatter, usable_rows
from methnb.csdm._tca_fit import MIN_SD, Model, Options, alternate, regress_block
from methnb.csdm._tca_refit import refactor, refit_design
from methnb.errors import InputError, choose, count, listing, warn
from methnb.stats.ols import REASONS, TESTED, TOO_FEW

REFIT_CPGS = 500
CONSTRAINED = len(REASONS)


def tca(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    variances: str = "moments",
    tau: float | None = None,
    constrain_means: bool = False,
    refit: bool | int | Collection[str] = False,
    max_iter: int = 10,
    renormalise: bool = True,
) -> CellTypeResult:
    """Test the phenotype in each cell type, with a variance for each cell type (Rahmani et al. 2019).

    For each CpG (row of `betas`), Zₖ ~ N(μₖ + βₖx + γₖ'c, σₖ²) and y = Σₖ wₖZₖ + Cδ + N(0, τ²), with cell covariates c
    and covariates C; τ is shared by all CpGs, and estimated unless `tau` is given. `variances` is "moments" (σ and τ
    are then at least 0.01) or "mle". `constrain_means` keeps μ within the betas' range, and gives no tests. `refit`
    re-estimates the fractions first: on the CpGs named, or on that number of CpGs chosen by ReFACTor (True: 500).

    As in the original, `se` and `pvalue` come from a weighted regression with an extra intercept, so effect / se is
    not quite the test statistic. `details` has, for each CpG, `coefficients`, `coefficient_pvalues`, `sd` (σ), and
    `joint_pvalue` (an effect in any cell type, by variable); also `tau`, `passes`, `converged`, `fractions`, `design`,
    `within` (the variables that act within cell types), and after a refit `drift` and `refit_cpgs`. `tca_tensor` turns
    the result into cell-level values.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> list(tca(betas, samples, fractions, phenotype="disease", control="control").details["joint_pvalue"])
    ['disease']
    """
    model = {"phenotype": phenotype, "covariates": covariates, "cell_covariates": cell_covariates}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    options: dict[str, Any] = {"variances": variances, "tau": tau, "constrain_means": constrain_means, "refit": refit}
    details, se, pvalue, observed, status = fit_tca(inputs, max_iter=max_iter, **options)
    effect = details["coefficients"].to_numpy()[:, inputs.tested[:, 0]]
    if inputs.tested.shape[1] > 1:
        effect = se = np.full(effect.shape, np.nan)
    return cell_result(
        "tca",
        inputs,
        effect=effect,
        se=se,
        pvalue=pvalue,
        observed=observed,
        status=status,
        reasons=(*REASONS, "constrained means have no tests"),
        parameters={**model, **options, "max_iter": max_iter},
        details=details,
    )


def fit_tca(
    inputs: CellInputs,
    *,
    variances: str = "moments",
    tau: float | None = None,
    constrain_means: bool = False,
    refit: bool | int | Collection[str] = False,
    max_iter: int = 10,
) -> tuple[dict[str, Any], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The details of `tca`, the tested terms' se and p-values, and each CpG's number of samples and status."""
    if tau is not None and not MIN_SD <= tau <= 1:
        raise InputError(f"tau is the SD of the noise in betas, between {MIN_SD} and 1; got {tau}.")
    mle = choose("estimator of the variances", variances, {"moments": False, "mle": True})
    options = Options(mle, check_count("max_iter", max_iter), None if tau is None else tau**2)
    design, fractions, cpgs = inputs.design, inputs.fractions, inputs.betas.index
    size, matrix, details = fractions.shape[1], inputs.model, dict[str, Any]()
    used, observed, status = usable_rows(inputs, "TCA")
    within = np.column_stack([np.ones(len(matrix)), design.phenotype, design.cell_covariates])
    if refit is not False:
        subset = _refit_cpgs(used, inputs, within, refit)
        matrix = refit_design(subset, matrix, within, size, _bounded(options, subset) if constrain_means else options)
        fractions = pd.DataFrame(matrix[:, :size], fractions.index, fractions.columns)
        details = {
            "drift": describe_drift("TCA", inputs.fractions, fractions, inputs.notes),
            "refit_cpgs": subset.index,
        }
    model = Model(matrix, size)
    fit = alternate(used, model, _bounded(options, used) if constrain_means else options)
    if not fit.converged:
        warn(inputs.notes, f"TCA did not converge in {count(max_iter, 'iteration')}: the result depends on max_iter.")

    # Groups of columns for F tests: each variable in all cell types, and for an omnibus test each cell type.
    joint = {design.values.name: inputs.tested.ravel()} if inputs.tested.size else {}
    for q, name in enumerate(design.cell_covariates, 1 + design.phenotype.shape[1]):
        joint[name] = q * size + np.arange(size)
    rank = inputs.tested.shape[1]
    groups = [*joint.values(), *(inputs.tested if rank > 1 else ())]
    t, se, f, df = model.walk(partial(regress_block, noise=fit.noise, groups=groups), used, fit.variances)
    fit.coefficients[np.isnan(se) & (df > 0)[:, None]] = np.nan
    if constrain_means:
        t[:] = se[:] = f[:] = np.nan
    ones = np.ones(len(df))
    terms = scatter(f_tests(t[:, size:] ** 2, 1, ones, df), status)
    for i, group in enumerate(groups):
        f[:, i : i + 1] = f_tests(f[:, i : i + 1] * len(group), len(group), ones, df)
    f, first = scatter(f, status), inputs.tested[:, :1].ravel()
    details |= {
        "coefficients": pd.DataFrame(scatter(fit.coefficients, status), cpgs, inputs.names, copy=False),
        "coefficient_pvalues": pd.DataFrame(terms, cpgs, inputs.names[size:], copy=False),
        "joint_pvalue": pd.DataFrame(f[:, : len(joint)], cpgs, list(joint)),
        "sd": pd.DataFrame(scatter(np.sqrt(fit.variances), status), cpgs, fractions.columns, copy=False),
        "tau": float(np.sqrt(fit.noise)),
        "passes": fit.passes,
        "converged": fit.converged,
        "fractions": fractions,
        "design": pd.DataFrame(matrix, fractions.index, inputs.names),
        "within": within,
    }
    se = scatter(se[:, first], status)
    status[status == TESTED] = CONSTRAINED if constrain_means else np.where(df > 0, TESTED, TOO_FEW)
    return details, se, f[:, len(joint) :] if rank > 1 else terms[:, first - size], observed, status


def _refit_cpgs(betas: Matrix, inputs: CellInputs, within: np.ndarray, refit: int | Collection[str]) -> Matrix:
    size = inputs.fractions.shape[1]
    if not isinstance(refit, Collection):
        number = REFIT_CPGS if refit is True else check_count("refit", refit, size + 1)
        return betas.select(rows=refactor(betas, inputs, np.column_stack([within, inputs.design.covariates]), number))
    named = pd.Index([refit] if isinstance(refit, str) else list(refit))
    if len(absent := named.difference(inputs.betas.index, sort=False)):
        raise InputError(f"These CpGs to refit on are not in the data: {listing(absent)}.")
    rows = np.flatnonzero(betas.index.isin(named))
    if len(rows) <= size:
        raise InputError(f"Refitting {size} fractions needs more than {count(len(rows), 'usable CpG')}.")
    return betas.select(rows=rows)


def _bounded(options: Options, betas: Matrix) -> Options:
    low, high = walk(_extremes, betas)
    return replace(options, bounds=(low.min() + 1e-5, high.max() - 1e-5))


def _extremes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.nanmin(y, axis=1), np.nanmax(y, axis=1)
