"""methnb's own empirical-Bayes test."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellTypeResult, Matrix, Names, cell_inputs, walk
from methnb.csdm._adaptive_prior import Posterior, describe_prior, learn_prior
from methnb.csdm._linear import cell_result
from methnb.stats.fdr import by_rank
from methnb.stats.latent import resistant_fit, shared_noise
from methnb.stats.ols import CONSTANT, TESTED, LinearModel, is_constant

NOISE_CPGS = 2000
CAP = 4
RULE = "mean probability of no effect among a cell type's calls, none of which exceeds four times the level"


def adaptive(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    n_factors: int | None = None,
) -> CellTypeResult:
    """Test the phenotype in each cell type, with a prior on the effects that is learned from all CpGs."""
    model = {"phenotype": phenotype, "covariates": covariates, "cell_covariates": cell_covariates}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, **model)
    inputs.design.require_one_contrast("adaptive")
    tested = inputs.tested[:, 0]
    scale, design = shared_noise(_some_rows(inputs.betas), inputs.model, tested, n_factors)
    linear = LinearModel(design, np.eye(design.shape[1])[tested])
    whiten = np.linalg.inv(np.linalg.cholesky(linear.contrasts @ linear.contrasts.T))
    z, sd, df, observed, status = walk(partial(_score_block, linear, scale, whiten), inputs.betas, label="Adaptive")

    usable = status == TESTED
    prior = learn_prior(z[usable], df[usable], whiten)
    log_null, effect, se = (np.full(z.shape, np.nan) for _ in range(3))
    log_null[usable], effect[usable], se[usable] = walk(Posterior(prior, whiten), z[usable], df[usable], block_size=256)
    return cell_result(
        "adaptive",
        inputs,
        effect=effect * sd[:, None],
        se=se * sd[:, None],
        log_null=log_null,
        fdr=by_rank(np.exp(log_null), lambda q: np.maximum(np.cumsum(q) / np.arange(1, len(q) + 1), q / CAP)),
        rule=RULE,
        observed=observed,
        status=status,
        parameters={**model, "n_factors": n_factors},
        details={
            **describe_prior(prior, inputs.fractions.columns),
            "prior": prior,
            "z": z,
            "whiten": whiten,
            "n_factors": design.shape[1] - inputs.model.shape[1],
        },
    )


def _some_rows(betas: Matrix) -> np.ndarray:
    """CpGs chosen by a hash of their ids, so that the order of the rows does not matter."""
    hashes = pd.util.hash_array(betas.index.to_numpy(object), categorize=False)
    part = betas.select(rows=np.sort(np.argsort(hashes)[:NOISE_CPGS]))
    return walk(_varying, part)[0]


def _varying(y: np.ndarray) -> tuple[np.ndarray]:
    y[is_constant(y)] = np.nan
    return (y,)


def _score_block(model: LinearModel, scale: np.ndarray, whiten: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    constant = is_constant(y)
    y *= scale
    fit, variance = resistant_fit(model, y)
    k = len(whiten)
    relative = whiten @ fit.incomplete_covariance @ whiten.T
    mean = np.trace(relative, axis1=1, axis2=2) / k
    variance[fit.incomplete] *= mean + np.sqrt(np.maximum((relative**2).sum(axis=(1, 2)) / k - mean**2, 0) * (k - 1))
    status = np.where(constant | (variance < 1e-24), CONSTANT, fit.status)
    sd = np.sqrt(np.where(status == TESTED, variance, np.nan))
    return fit.estimate @ whiten.T / sd[:, None], sd, fit.df.astype(float), fit.observed, status
