"""Moderated t-tests on M-values."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, Names, SiteResult, bulk_inputs, fraction_covariates, walk
from methnb.core.checks import check_fractions
from methnb.core.design import as_names
from methnb.core.ids import join_samples
from methnb.core.results import explain_untested
from methnb.errors import choose
from methnb.stats.fdr import bh
from methnb.stats.moderation import moderate
from methnb.stats.ols import TESTED, TOO_FEW, LinearModel
from methnb.stats.tails import f_pvalue

CLIP = 1e-5


def limma(
    betas: Betas,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    fractions: pd.DataFrame | None = None,
    scale: str = "m",
) -> SiteResult:
    """Test each CpG (row of `betas`) by least squares with a moderated variance (Smyth 2004).

    The response is M = log₂(β/(1 - β)), with β clipped to [1e-5, 1 - 1e-5] as in RnBeads, or β itself with
    `scale="beta"`. `fractions` (samples x cell types) adjusts for composition; the most abundant type is left out.

    In the table, `coefficient` and `se` are the model's, on that scale. `difference` is case minus control (or the
    slope) of the plain betas, without adjustment. `statistic` is t, or F for `case="any"`. Unlike RnBeads, it leaves
    untested CpGs out of the FDR. `details` has the prior's variance and degrees of freedom.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> limma(betas, samples, phenotype="disease", control="control", fractions=fractions).contrast
    'case minus control'
    """
    logit = choose("scale", scale, {"m": True, "beta": False})
    notes: list[str] = []
    covariates = as_names(covariates)
    if fractions is not None:
        samples, fractions = join_samples(betas.columns, {"sample sheet": samples, "fractions": fractions}, notes)
        cells = fraction_covariates(check_fractions(fractions, notes)).add_prefix("fraction of ")
        samples, covariates = samples.join(cells), [*covariates, *cells.columns]
    inputs = bulk_inputs(betas, samples, phenotype=phenotype, control=control, case=case, covariates=covariates)
    notes += inputs.notes
    design, tested = inputs.design.bulk_model()
    model = LinearModel(design, np.eye(design.shape[1])[tested])
    plain = design[:, : 1 + inputs.design.phenotype.shape[1]]
    unadjusted = LinearModel(plain, np.eye(plain.shape[1])[tested[:1]])
    difference, coefficient, se, squares, variance, df, observed, status = walk(
        partial(_fit_block, model, unadjusted, logit), inputs.betas, label="limma"
    )

    moderated = moderate(variance, df)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = squares / (len(tested) * moderated.variance)
    pvalue = f_pvalue(f, len(tested), moderated.df)
    status[(status == TOO_FEW) & ~np.isnan(pvalue)] = TESTED  # the prior stands in for absent degrees of freedom
    se *= np.sqrt(moderated.variance)
    if len(tested) > 1:
        difference[:] = coefficient[:] = se[:] = np.nan
    table = {
        "difference": difference,
        "statistic": f if len(tested) > 1 else np.copysign(np.sqrt(f), coefficient),
        "pvalue": pvalue,
        "fdr": bh(pvalue),
        "coefficient": coefficient,
        "se": se,
        "n": observed,
        "reason": explain_untested(status, notes),
    }
    return SiteResult(
        method="limma",
        contrast=inputs.design.contrast,
        rule="Benjamini-Hochberg",
        table=pd.DataFrame(table, inputs.betas.index, copy=False),
        parameters={"phenotype": phenotype, "covariates": covariates, "scale": scale},
        details={"prior_variance": moderated.prior_variance, "prior_df": moderated.prior_df},
        notes=list(dict.fromkeys(notes)),
    )


def _fit_block(model: LinearModel, unadjusted: LinearModel, logit: bool, y: np.ndarray) -> tuple[np.ndarray, ...]:
    difference = y @ (unadjusted.basis @ unadjusted.contrasts[0])
    if (gaps := np.isnan(difference)).any():
        difference[gaps] = unadjusted.fit(y[gaps]).estimate[:, 0]
    if logit:
        np.clip(y, CLIP, 1 - CLIP, out=y)
        y /= 1 - y
        np.log2(y, out=y)
    fit = model.fit(y)
    squares = fit.sum_of_squares(np.arange(fit.estimate.shape[1]))
    return (
        difference,
        fit.estimate[:, 0],
        fit.unscaled_se[:, 0],
        squares,
        fit.variance,
        fit.df,
        fit.observed,
        fit.status,
    )
