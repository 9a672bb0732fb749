"""HIRE."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellInputs, CellTypeResult, Matrix, Names, bulk_inputs, cell_inputs, walk
from methnb.core.design import first_dependent
from methnb.csdm._hire_em import VARIANCE_FLOOR, State, iterate
from methnb.csdm._linear import (
    cell_result,
    check_count,
    describe_drift,
    f_tests,
    fit_cells,
    only_cell_covariates,
    scatter,
    tested_contrasts,
    usable_rows,
)
from methnb.errors import InputError, count, listing, warn
from methnb.stats.ols import REASONS, TESTED
from methnb.stats.qp import ONE, constrained_least_squares

HELD_VALUES = 2**25  # up to this size, the betas are converted once and not in every iteration
BIC_LEVEL = 0.01
COLLAPSED = len(REASONS)


def hire(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame | None = None,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    n_cell_types: int | None = None,
    max_iter: int = 1000,
    tol: float = 1e-5,
    start_variances: float | pd.DataFrame = 1 / 399,
    rng: int | np.random.Generator = 0,
    renormalise: bool = True,
) -> CellTypeResult:
    """Estimate the fractions and the cell-type effects together by EM, then test as `celldmc` does (Luo et al. 2019).

    For each CpG (row of `betas`), uₖ ~ N(μₖ + βₖ'x, σₖ²) and y ~ N(Σₖ wₖuₖ, ε²); `covariates` join x. The fractions w
    start at `fractions`, or, given `n_cell_types` instead, at a random reference-free estimate with unlabelled
    components. EM stops when the log-likelihood changes by at most `tol` of itself, or with a warning at `max_iter`.
    `start_variances` is a number, or CpGs x (the cell types and "noise"). `effect` is EM's estimate; `se` and `pvalue`
    come from least squares on the final fractions.

    Those fractions are fitted to the tested data, so false calls exceed the FDR, and nothing ties a component to its
    label. `details` has `converged`, `iterations`, `loglik` (by iteration), `bic` (penalised), the final `fractions`,
    their `drift` from the start, and for each CpG `coefficients`, `coefficient_pvalues` and `variances`.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> hire(betas, samples, fractions, phenotype="disease", control="control", max_iter=2).details["converged"]
    False
    """
    check_count("max_iter", max_iter)
    if not 0 <= tol < 1:
        raise InputError(f"tol is a relative change of the log-likelihood, such as 1e-5; got {tol}.")
    if (fractions is None) == (n_cell_types is None):
        raise InputError("HIRE needs either fractions to start from, or n_cell_types for a reference-free start.")
    notes: list[str] = []
    model = {
        "phenotype": phenotype,
        "cell_covariates": only_cell_covariates("HIRE", covariates, cell_covariates, notes),
    }
    if n_cell_types is not None:
        betas = bulk_inputs(betas, samples, control=control, case=case, **model).betas
        fractions = _reference_free(betas, check_count("n_cell_types", n_cell_types, 2), np.random.default_rng(rng))
        notes.append("HIRE started without a reference: its components are not known cell types, and depend on rng.")
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    inputs.notes.extend(notes)

    types, contrasts = inputs.fractions.columns, tested_contrasts(inputs)
    x = np.column_stack([np.ones(len(inputs.model)), inputs.design.phenotype, inputs.design.cell_covariates])
    used, observed, status = usable_rows(inputs, "HIRE")
    start = _start(inputs, used, start_variances)
    state, loglik, converged = _run(used, x, start, max_iter, tol, observed[status == TESTED].sum())
    if not converged:
        warn(
            inputs.notes,
            f"HIRE did not converge in {count(max_iter, 'iteration')}: the result depends on max_iter, and the "
            "effects, which start at 0, may be too small.",
        )
    final = pd.DataFrame(state.fractions, inputs.fractions.index, types)
    drift = describe_drift("HIRE", inputs.fractions, final, inputs.notes)

    design = (x[:, :, None] * state.fractions[:, None, :]).reshape(len(x), -1)
    if (dependent := first_dependent(design)) is not None:
        raise InputError(
            f"With HIRE's refitted fractions, {inputs.names[dependent[0]]!r} is 0 or collinear with other terms, so "
            "nothing can be tested. Use fewer cell types, or a method that keeps the fractions."
        )
    terms = fit_cells(inputs.betas, design, np.eye(design.shape[1])[len(types) :, None], "HIRE, tests")
    term_pvalues = f_tests(terms.sum_of_squares, 1, terms.variance, terms.df)
    fit = fit_cells(inputs.betas, design, contrasts, "HIRE, tests")
    pvalue = f_tests(fit.sum_of_squares, contrasts.shape[1], fit.variance, fit.df)

    coefficients, variances = scatter(state.coefficients, status), scatter(state.variances, status)
    status = np.where(status == TESTED, fit.status, status)
    if (collapsed := variances[:, -1] <= VARIANCE_FLOOR).any():
        status[collapsed] = COLLAPSED
        warn(inputs.notes, f"HIRE bent the fractions to fit {listing(inputs.betas.index[collapsed])} exactly.")
    effect = coefficients[:, inputs.tested[:, 0]] + 0.0 * fit.effect  # NaN where there is no single effect
    se = fit.unscaled_se * np.sqrt(fit.variance)[:, None]
    for table in (effect, se, pvalue, term_pvalues):
        table[status != TESTED] = np.nan
    free = (len(types) - 1) * len(x) + state.coefficients.size + state.variances.size
    free -= (term_pvalues > BIC_LEVEL / (len(used) * term_pvalues.shape[1])).sum()
    cpgs = inputs.betas.index
    return cell_result(
        "hire",
        inputs,
        effect=effect,
        se=se,
        pvalue=pvalue,
        observed=observed,
        status=status,
        reasons=(*REASONS, "its variance collapsed"),
        parameters={**model, "n_cell_types": n_cell_types, "max_iter": max_iter, "tol": tol},
        details={
            "converged": converged,
            "iterations": len(loglik),
            "loglik": pd.Series(loglik, range(1, len(loglik) + 1), name="loglik"),
            "bic": float(np.log(len(x)) * free - 2 * loglik[-1]),
            "fractions": final,
            "drift": drift,
            "coefficients": pd.DataFrame(coefficients, cpgs, inputs.names, copy=False),
            "coefficient_pvalues": pd.DataFrame(term_pvalues, cpgs, inputs.names[len(types) :], copy=False),
            "variances": pd.DataFrame(variances, cpgs, [*types, "noise"], copy=False),
        },
    )


def _start(inputs: CellInputs, betas: Matrix, variances: float | pd.DataFrame) -> State:
    w, parts = np.array(inputs.fractions, order="C"), [*inputs.fractions.columns, "noise"]
    given = variances.reindex(index=betas.index, columns=parts) if isinstance(variances, pd.DataFrame) else variances
    start = np.array(np.broadcast_to(given, (len(betas), len(parts))), dtype=np.float64, order="C")
    if not ((start >= VARIANCE_FLOOR) & (start <= 1)).all():
        raise InputError(
            f"start_variances must lie between {VARIANCE_FLOOR} and 1. A table needs a row for each CpG, and the "
            f"columns {listing(parts, 20)}."
        )
    coefficients = np.zeros((len(betas), inputs.model.shape[1]))
    coefficients[:, : w.shape[1]] = fit_cells(betas, w, np.eye(w.shape[1])[:, None], "HIRE, start").effect
    return State(coefficients, start, w)


def _run(
    betas: Matrix, x: np.ndarray, state: State, max_iter: int, tol: float, observed: int
) -> tuple[State, list[float], bool]:
    """The last state, the log-likelihood after each iteration, and whether it settled."""
    values = betas.piece(0, len(betas)).read() if len(betas) * len(x) <= HELD_VALUES else betas
    constant = -observed * np.log(2 * np.pi) / 2
    loglik, (_, following) = [1.0], iterate(values, x, state)
    for _ in range(max_iter):
        state = following
        value, following = iterate(values, x, state)
        loglik.append(value + constant)
        if abs(loglik[-1] - loglik[-2]) <= tol * abs(loglik[-2]):
            return state, loglik[1:], True
    return state, loglik[1:], False


def _reference_free(betas: Matrix, size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Alternate between profiles in [0, 1] and fractions on the simplex, on the most variable CpGs."""
    m, n = betas.shape
    (spread,) = walk(_spread, betas)
    chosen = np.sort(
        np.argsort(-spread, kind="stable")[: min(m if m <= 1000 else max(3 * n, m // 10), (spread > 0).sum())]
    )
    if len(chosen) < n:
        raise InputError(f"A reference-free start needs as many varying CpGs as samples ({n}), not {len(chosen)}.")
    y = betas.frame(betas.index[chosen]).to_numpy()
    w, rss = rng.dirichlet(np.full(size, 2.0), n), np.inf
    for _ in range(1000):
        profiles = constrained_least_squares(w, y, upper=1.0)
        known = ~np.isnan(profiles[:, 0])
        w = constrained_least_squares(profiles[known], y[known].T, total=ONE)
        if np.isnan(w).any():
            raise InputError(
                f"The betas of {listing(betas.columns[np.isnan(w[:, 0])])} do not determine {size} components. "
                "Lower n_cell_types, or drop samples that are mostly missing."
            )
        previous, rss = rss, np.nansum((y - profiles @ w.T) ** 2)
        if abs(previous - rss) < 0.1:
            break
    return pd.DataFrame(w, betas.columns, [f"component{k + 1}" for k in range(size)])


def _spread(y: np.ndarray) -> tuple[np.ndarray]:
    return (np.ma.masked_invalid(y).std(axis=1).filled(0.0).round(12),)
