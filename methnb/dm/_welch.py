"""Welch's t-test."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, Names, SiteResult, bulk_inputs, join_samples, walk
from methnb.core.checks import check_betas
from methnb.core.results import explain_untested
from methnb.dm._linear import linear_test
from methnb.dm._result import false_discovery, refuse_covariates, site_result
from methnb.errors import InputError
from methnb.stats.ols import CONSTANT, TESTED, TOO_FEW
from methnb.stats.tails import t_pvalue


def welch(
    betas: Betas,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    subject: str | None = None,
    adjust: str = "BH",
) -> SiteResult:
    """Compare the mean beta of two groups at each CpG (row of `betas`), with a variance for each group.

    Missing values are skipped; a CpG needs two values in each group. With `subject` it is the paired t-test.
    `difference` is case minus control, and `adjust` is as in `limma`. It takes no covariates.

    >>> import methnb as mn
    >>> betas, samples, _, _ = mn.simulate.example_study()
    >>> list(welch(betas, samples, phenotype="disease", control="control").table.columns[:4])
    ['difference', 'statistic', 'pvalue', 'fdr']
    """
    refuse_covariates("Welch's test", covariates, "limma")
    matrix = check_betas(betas)
    inputs = bulk_inputs(matrix, samples, phenotype=phenotype, control=control, case=case)
    design, notes = inputs.design, inputs.notes
    design.require_groups("Welch's test")
    design.require_one_contrast("Welch's test")
    members = np.array([design.values == level for level in (design.control, design.case)])
    if members.sum(axis=1).min() < 2:
        raise InputError(f"Welch's test needs two samples each of {design.control!r} and {design.case!r}. Use limma.")
    matrix = inputs.betas.select(columns=np.flatnonzero(members.any(axis=0)))
    if subject:
        (sheet,) = join_samples(matrix.columns, {"sample sheet": samples}, [])
        model: dict[str, Any] = {"phenotype": phenotype, "control": design.control, "subject": subject}
        result = linear_test("welch", matrix, sheet, shrink=False, adjust=adjust, **model)
        result.notes[:] = dict.fromkeys([*notes, *result.notes])
        return result
    members = members[:, members.any(axis=0)].astype(np.float64)
    difference, se, df, observed, status = walk(partial(_test_block, members), matrix, label="Welch")
    statistic = difference / se
    pvalue = t_pvalue(statistic, df)
    fdr, rule, pi0 = false_discovery(pvalue, adjust, notes)
    columns = {"difference": difference, "statistic": statistic, "pvalue": pvalue, "fdr": fdr, "se": se, "df": df}
    columns |= {"n": observed, "reason": explain_untested(status, notes)}
    return site_result(
        "welch", design, matrix.index, columns, notes, rule=rule, parameters={"adjust": adjust}, details={"pi0": pi0}
    )


def _test_block(members: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """`members` is 2 x samples. Squares of betas lose little to cancellation; rows that would are centred first."""
    sums = members @ y.T
    sizes = np.repeat(members.sum(axis=1)[:, None], len(y), axis=1)
    squares = members @ np.square(y).T - sums**2 / sizes
    means = sums / sizes
    with np.errstate(divide="ignore", invalid="ignore"):
        if len(redo := np.flatnonzero(~(squares.sum(axis=0) > 1e-5 * y.shape[1]))):
            seen = ~np.isnan(y[redo])
            filled = np.where(seen, y[redo], 0.0)
            sizes[:, redo] = members @ seen.T
            means[:, redo] = members @ filled.T / sizes[:, redo]
            squares[:, redo] = members @ np.square((filled - np.nan_to_num(means[:, redo].T) @ members) * seen).T
        spread = np.maximum(squares, 0) / (sizes * (sizes - 1))
        variance = spread.sum(axis=0)
        df = variance**2 / (spread**2 / (sizes - 1)).sum(axis=0)
    status = np.where(sizes.min(axis=0) < 2, TOO_FEW, np.where(variance > 1e-28, TESTED, CONSTANT)).astype(np.int8)
    se = np.where(status == TESTED, np.sqrt(variance), np.nan)
    return means[1] - means[0], se, df, sizes.sum(axis=0).astype(np.int64), status
