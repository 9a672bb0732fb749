"""TCA's estimates of each sample's methylation in each cell type, and the regression of a phenotype on them."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methnb.core import Betas, CellTypeResult, Names, bulk_inputs, cell_inputs, check_betas, walk
from methnb.core.checks import check_ids
from methnb.core.design import check_rank
from methnb.csdm._linear import cell_result
from methnb.csdm._tca import fit_tca
from methnb.errors import InputError, choose, listing
from methnb.stats.batched import solve_weighted
from methnb.stats.ols import TESTED, TOO_FEW
from methnb.stats.tails import f_pvalue, t_pvalue


class _Shared(NamedTuple):
    """The part of a fit that all CpGs share."""

    design: np.ndarray
    within: np.ndarray
    tau: float


def _shared(details: dict[str, Any]) -> _Shared:
    return _Shared(details["design"].to_numpy(), details["within"], details["tau"])


def _cell_values(fit: _Shared, y: np.ndarray, theta: np.ndarray, sd: np.ndarray, *, scale: bool = False) -> np.ndarray:
    """Posterior means, m x K x n."""
    size, s = sd.shape[1], sd**2
    w = fit.design[:, :size].T
    v = s @ w**2 + fit.tau**2
    means = theta[:, : size * fit.within.shape[1]].reshape(len(y), -1, size).transpose(0, 2, 1) @ fit.within.T
    gain = s[:, :, None] * w
    values = means + gain * ((y - theta @ fit.design.T) / v)[:, None]
    return values / np.sqrt(s[:, :, None] - gain**2 / v[:, None]) if scale else values


def tca_tensor(
    result: CellTypeResult, betas: Betas, *, cpgs: Collection[str] | None = None, scale: bool = False
) -> dict[str, pd.DataFrame]:
    """For each cell type, the posterior mean methylation (CpGs x samples), from a result of `tca` or `tcareg`.

    `betas` are those of the fit. The output is K times their size, so name the `cpgs` of a large study. `scale` divides
    by the posterior SD. Values are not clipped, and are NaN where the beta is missing or the CpG was not fitted.
    They contain the fitted effects: testing them against the fit's phenotype would be circular.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> result = mn.csdm.tca(betas, samples, fractions, phenotype="disease", control="control")
    >>> len(tca_tensor(result, betas, cpgs=betas.index[:3])["CD4T"])
    3
    """
    if "tau" not in result.details:
        raise InputError(f"Cell-level values need a result of tca or tcareg, not of {result.method}.")
    matrix, details = check_ids(betas), result.details
    ids, wanted = details["design"].index, result.cpgs.index if cpgs is None else pd.Index(list(cpgs)).unique()
    for what, absent in (
        ("The fit lacks the CpGs", wanted.difference(result.cpgs.index)),
        ("The betas lack the CpGs", wanted.difference(matrix.index)),
        ("The betas lack the samples", ids.difference(matrix.columns)),
    ):
        if len(absent):
            raise InputError(f"{what} {listing(absent)}. Give the betas that TCA was fitted to, and CpGs among them.")
    if wanted.empty:
        return {name: pd.DataFrame(index=wanted, columns=ids, dtype=float) for name in details["sd"]}
    matrix = check_betas(matrix.select(rows=matrix.index.get_indexer(wanted), columns=matrix.columns.get_indexer(ids)))
    theta, sd = (details[name].loc[wanted].to_numpy() for name in ("coefficients", "sd"))
    (values,) = walk(partial(_tensor_block, _shared(details), scale), matrix, theta, sd)
    return {name: pd.DataFrame(values[:, k], wanted, ids, copy=False) for k, name in enumerate(details["sd"])}


def _tensor_block(fit: _Shared, scale: bool, y: np.ndarray, theta: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray]:
    return (_cell_values(fit, y, theta, sd, scale=scale),)


def tcareg(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    outcome_covariates: Names = None,
    test: str = "marginal_conditional",
    renormalise: bool = True,
    **options: Any,
) -> CellTypeResult:
    """Regress the phenotype on each CpG's cell-level methylation: the fast mode of tcareg (Rahmani et al. 2019).

    TCA is fitted without the phenotype, with `covariates`, `cell_covariates` and the other `options` of `tca`. The
    phenotype is then the response of least squares on the `outcome_covariates` and on all cell types' values
    ("marginal_conditional"), or on one at a time ("marginal"). `effect` is phenotype per unit of methylation.

    `details` are those of `tca`, with `joint_pvalue` (a Series: the F test of all cell types) and `single_effect`
    (effect and p-value of their sum).

    >>> import methnb as mn
    >>> tcareg(*mn.simulate.example_study()[:3], phenotype="disease", control="control").contrast
    'disease[case] per unit of methylation'
    """
    marginal = choose("test", test, {"marginal_conditional": False, "marginal": True})
    levels = {"phenotype": phenotype, "control": control, "case": case}
    model = {"covariates": covariates, "cell_covariates": cell_covariates}
    outer = bulk_inputs(betas, samples, covariates=outcome_covariates, **levels)
    inputs = cell_inputs(outer.betas, samples, fractions, renormalise=renormalise, **levels, **model)
    design, size = inputs.design, inputs.fractions.shape[1]
    if design.phenotype.shape[1] > 1:
        raise InputError(f"tcareg needs a numeric or two-level response. Keep two levels of {phenotype!r}.")
    adjusted = outer.design.covariates.loc[design.samples]
    known = np.column_stack([np.ones(len(adjusted)), adjusted, design.phenotype])
    check_rank(known, ["intercept", *adjusted.columns, *design.phenotype.columns])
    contrast = f"{design.phenotype.columns[0]} per unit of methylation"
    inputs = replace(
        inputs,
        design=replace(design, phenotype=design.phenotype.iloc[:, :0], control=None, contrast=contrast),
        notes=list(dict.fromkeys([*outer.notes, *inputs.notes])),
        model=np.delete(inputs.model, np.s_[size : 2 * size], axis=1),
        names=inputs.names[:size] + inputs.names[2 * size :],
        tested=inputs.tested[:, :0],
    )
    details, _, _, observed, status = fit_tca(inputs, **options)
    block = partial(_regress_block, _shared(details), np.linalg.qr(known[:, :-1])[0].T, known[:, -1], marginal)
    theta, sd = details["coefficients"].to_numpy(), details["sd"].to_numpy()
    tests, joint, single = walk(block, inputs.betas, theta, sd, block_size=64, label="tcareg")
    status[~np.isnan(sd[:, 0])] = np.where(np.isnan(tests[:, 2]).any(axis=1), TOO_FEW, TESTED)[~np.isnan(sd[:, 0])]
    details["joint_pvalue"] = pd.Series(joint, inputs.betas.index, name="joint_pvalue")
    details["single_effect"] = pd.DataFrame(single[:, :, 0], inputs.betas.index, ["effect", "se", "pvalue"])
    return cell_result(
        "tcareg",
        inputs,
        effect=tests[:, 0],
        se=tests[:, 1],
        pvalue=tests[:, 2],
        observed=observed,
        status=status,
        parameters={"phenotype": phenotype, **model, "outcome_covariates": outcome_covariates, "test": test, **options},
        details=details,
    )


def _regress_block(
    fit: _Shared, known: np.ndarray, response: np.ndarray, marginal: bool, *blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = _cell_values(fit, *blocks)
    regress = partial(_regress, known, response - response.mean(), ~np.isnan(values[:, 0]))
    tests, joint = regress(values)
    if marginal:
        tests = np.concatenate([regress(values[:, [k]])[0] for k in range(values.shape[1])], axis=2)
    return tests, joint, regress(values.sum(axis=1, keepdims=True))[0]


def _regress(
    known: np.ndarray, response: np.ndarray, seen: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Effect, se and p-value (m x 3 x c) of the m x c x n values beside the known columns, and their joint p-value."""
    c, q, n, mask = values.shape[1], len(known), seen.sum(axis=1), seen[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.where(mask, values - np.nansum(values, axis=2, keepdims=True) / n[:, None, None], 0.0)
        length = np.linalg.norm(values, axis=2)
        x, y = np.concatenate([known * mask, np.nan_to_num(values / length[:, :, None])], axis=1), response * seen
        packed, right = (x @ x.transpose(0, 2, 1))[:, *np.tril_indices(q + c)], (x @ y[:, :, None])[:, :, 0]
        theta, roots, rank = solve_weighted(packed, right[:, None], np.eye(q + c)[q:])
        df, explained = np.where(n > rank, n - rank, np.nan), np.vecdot(theta[:, 0], right)
        variance = (np.vecdot(y, y) - explained) / df
        se = np.linalg.norm(roots, axis=2) * np.sqrt(variance)[:, None] / length
        effect = theta[:, 0, q:] / length + 0.0 * se  # NaN where not estimable
        without = solve_weighted(packed[:, : q * (q + 1) // 2], right[:, None, :q], np.empty((0, q)))[0]
        f = (explained - np.vecdot(without[:, 0], right[:, :q])).clip(0) / (c * variance) + 0.0 * se.sum(axis=1)
        return np.stack([effect, se, t_pvalue(effect / se, df[:, None])], axis=1), f_pvalue(f, c, df)
