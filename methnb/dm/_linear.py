"""The linear model behind limma, dmpFinder and the paired t-test."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, Design, Names, SiteResult, bulk_inputs, fraction_covariates, join_samples, walk
from methnb.core.checks import check_fractions, check_ids
from methnb.core.design import as_names, check_rank
from methnb.core.results import explain_untested
from methnb.core.variables import find_column, label
from methnb.dm._result import false_discovery, site_result
from methnb.errors import InputError, choose, count, listing, warn
from methnb.stats.linalg import kernel
from methnb.stats.moderation import moderate
from methnb.stats.ols import REASONS, TESTED, TOO_FEW, Fit, LinearModel
from methnb.stats.tails import f_pvalue

CLIP = 1e-5
HAS_GAPS = "missing values, which dmpFinder allows only with shrink=True"


@dataclass(frozen=True)
class Model:
    """A design with its subjects, if any, taken out by orthonormal contrasts within each."""

    fitted: LinearModel
    subjects: np.ndarray | None = None  # codes from 0
    # With three samples of a subject, a gap spoils more contrasts than it should: such rows get subject indicators.
    with_indicators: LinearModel | None = None

    def reduce(self, y: np.ndarray) -> np.ndarray:
        return y if self.subjects is None else _within(y, self.subjects)

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each row: estimate, unscaled standard error, tested sum of squares, variance, df, n and status."""
        fit = self.fitted.fit(self.reduce(y))
        columns, gaps = _columns(fit), fit.incomplete
        if self.subjects is not None:
            fit.observed[:] = y.shape[1]
            fit.observed[gaps] -= np.isnan(y[gaps]).sum(axis=1)
        if self.with_indicators is not None and len(gaps):
            for column, exact in zip(columns, _columns(self.with_indicators.fit(y[gaps])), strict=True):
                column[gaps] = exact
        return columns

    def estimate(self, y: np.ndarray) -> np.ndarray:
        estimate = self.reduce(y) @ (self.fitted.basis @ self.fitted.contrasts[0])
        if (gaps := np.isnan(estimate)).any():
            estimate[gaps] = self.fit(y[gaps])[0]
        return estimate


def linear_test(
    method: str,
    betas: Betas,
    samples: pd.DataFrame,
    *,
    shrink: bool,
    adjust: str,
    scale: str = "beta",
    covariates: Names = None,
    fractions: pd.DataFrame | None = None,
    subject: str | None = None,
    as_minfi: bool = False,
    **contrast: Any,
) -> SiteResult:
    """Fit, moderate if `shrink`, and test. `as_minfi` follows dmpFinder in its handling of gaps and of df."""
    logit = choose("scale", scale, {"m": True, "beta": False})
    notes: list[str] = []
    covariates = as_names(covariates)
    if fractions is not None:
        betas = check_ids(betas)
        samples, fractions = join_samples(betas.columns, {"sample sheet": samples, "fractions": fractions}, notes)
        cells = fraction_covariates(check_fractions(fractions, notes)).add_prefix("fraction of ")
        samples, covariates = samples.join(cells), [*covariates, *cells.columns]
    inputs = bulk_inputs(betas, samples, covariates=covariates, **contrast)
    design, tested = inputs.design, len(inputs.design.tested)
    notes += inputs.notes
    subjects = _subjects(design, samples, subject, notes) if subject else None
    model = _model(design, subjects, design.covariates, notes)
    plain = _model(design, subjects, design.covariates.iloc[:, :0], notes) if logit or covariates else None
    difference, coefficient, se, squares, variance, df, observed, status = walk(
        partial(_fit_block, model, plain, logit), inputs.betas, label=method
    )

    details = {}
    if shrink:
        variance, capped, details["prior_variance"], details["prior_df"] = moderate(variance, df)
        df = df + details["prior_df"] if as_minfi else capped
    elif as_minfi and design.control is not None:
        gaps = observed < len(design.samples)
        squares[gaps], status[gaps] = np.nan, len(REASONS)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = squares / (tested * variance)
    pvalue = f_pvalue(f, tested, df)
    status[(status == TOO_FEW) & ~np.isnan(pvalue)] = TESTED  # the prior stands in for absent degrees of freedom
    se *= np.sqrt(variance)
    if tested > 1:
        difference[:] = coefficient[:] = se[:] = np.nan
    fdr, rule, details["pi0"] = false_discovery(pvalue, adjust, notes)
    columns = {
        "difference": difference,
        "statistic": f if tested > 1 else np.copysign(np.sqrt(f), coefficient),
        "pvalue": pvalue,
        "fdr": fdr,
        "coefficient": coefficient,
        "se": se,
        "n": observed,
        "reason": explain_untested(status, notes, (*REASONS, HAS_GAPS)),
    }
    parameters = {"covariates": covariates, "subject": subject, "scale": scale, "shrink": shrink, "adjust": adjust}
    index = inputs.betas.index
    return site_result(method, design, index, columns, notes, rule=rule, parameters=parameters, details=details)


def _subjects(design: Design, samples: pd.DataFrame, subject: str, notes: list[str]) -> np.ndarray:
    """A code for the subject of each sample. A sample without one stands alone."""
    (sheet,) = join_samples(design.samples, {"sample sheet": samples}, [])
    names = sheet[find_column(sheet, subject)].astype(object).map(label, na_action="ignore")
    codes = pd.factorize(names.where(names != ""))[0]
    codes[codes < 0] = codes.max() + 1 + np.arange((codes < 0).sum())
    if (design.values.groupby(codes).nunique() < 2).all():
        raise InputError(
            f"No subject in {subject!r} has samples that differ in {design.values.name!r}, so there is nothing to "
            "compare within subjects. Average the repeated samples of each subject, if any, and leave out subject=."
        )
    if len(alone := design.samples[np.bincount(codes)[codes] == 1]):
        warn(notes, f"The paired test ignores {count(len(alone), 'sample')} without a partner: {listing(alone)}.")
    return codes


def _model(design: Design, subjects: np.ndarray | None, covariates: pd.DataFrame, notes: list[str]) -> Model:
    frame = pd.concat([design.phenotype, covariates], axis=1)
    values, names, tested = frame.to_numpy(np.float64), frame.columns, np.array(design.tested)
    if subjects is None:
        matrix = np.column_stack([np.ones(len(values)), values])
        check_rank(matrix, ["intercept", *names])
        return Model(LinearModel(matrix, np.eye(matrix.shape[1])[1 + tested]))
    within = _within(np.ascontiguousarray(values.T), subjects).T
    kept = np.abs(within).max(axis=0) > 1e-12 * np.abs(values).max(axis=0)
    kept[tested] = True
    if not kept.all():
        notes.append(f"Pairing already adjusts for what is constant within subjects: {listing(names[~kept])}.")
    if len(within) <= kept.sum():
        raise InputError(
            f"The subjects give {count(len(within), 'comparison')} for {count(kept.sum(), 'parameter')}, which leaves "
            "no degrees of freedom. Use more pairs or fewer covariates."
        )
    check_rank(within[:, kept], list(names[kept]))
    contrasts = np.eye(len(kept))[np.ix_(tested, kept)]
    exact = None
    if np.bincount(subjects).max() > 2:
        indicators = np.eye(subjects.max() + 1)[subjects]
        padded = np.pad(contrasts, ((0, 0), (indicators.shape[1], 0)))
        exact = LinearModel(np.column_stack([indicators, values[:, kept]]), padded)
    return Model(LinearModel(within[:, kept], contrasts), subjects, exact)


def _fit_block(model: Model, plain: Model | None, logit: bool, y: np.ndarray) -> tuple[np.ndarray, ...]:
    difference = None if plain is None else plain.estimate(y)
    if logit:
        np.clip(y, CLIP, 1 - CLIP, out=y)
        y /= 1 - y
        np.log2(y, out=y)
    columns = model.fit(y)
    return (columns[0] if difference is None else difference, *columns)


def _columns(fit: Fit) -> tuple[np.ndarray, ...]:
    squares = fit.sum_of_squares(np.arange(fit.estimate.shape[1]))
    return fit.estimate[:, 0], fit.unscaled_se[:, 0], squares, fit.variance, fit.df, fit.observed, fit.status


@kernel
def _within(y: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Helmert contrasts: each later sample of a subject minus the mean of its earlier ones, at unit variance."""
    n, groups = len(subjects), subjects.max() + 1
    earlier, seen, scale = np.zeros(n), np.zeros(groups), np.zeros(n)
    for j in range(n):
        earlier[j] = seen[subjects[j]]
        seen[subjects[j]] += 1
        scale[j] = 1 / np.sqrt(earlier[j] * (earlier[j] + 1))
    contrasts, totals = np.empty((len(y), n - groups)), np.empty(groups)
    for i in range(len(y)):
        k = 0
        for j in range(n):
            if earlier[j] == 0:
                totals[subjects[j]] = y[i, j]
            else:
                contrasts[i, k] = (earlier[j] * y[i, j] - totals[subjects[j]]) * scale[j]
                totals[subjects[j]] += y[i, j]
                k += 1
    return contrasts
