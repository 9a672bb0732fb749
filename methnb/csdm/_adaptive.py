"""methnb's own empirical-Bayes test."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, CellInputs, CellTypeResult, Matrix, Names, cell_inputs, walk
from methnb.csdm._adaptive_posterior import Posterior
from methnb.csdm._adaptive_prior import bulk_direction, describe_prior, learn_prior
from methnb.csdm._linear import cell_result
from methnb.errors import InputError, count, warn
from methnb.stats.fdr import by_rank
from methnb.stats.latent import SharedNoise, attenuation, resistant_fit, shared_noise, whitener
from methnb.stats.ols import CONSTANT, TESTED, LinearModel, is_constant
from methnb.stats.tails import f_pvalue

NOISE_CPGS = 2000
FEW_CPGS = 400
SATURATED = 1.1e-5  # a beta this near to 0 or 1 was cut off there, so it no longer follows the fractions
CAP = 6  # times the level: the largest probability of no effect in a call, lest sure calls pay for doubtful ones
SHIFT_CAP, SHIFT_LEVEL = 3, 0.001  # where composition follows the phenotype, errors in it can pass for effects
RULE = "mean probability of no effect among a cell type's calls, capped for each call"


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
    max_factors: int | None = None,
) -> CellTypeResult:
    """Test the phenotype in each cell type, with a prior on the effects that is learned from all CpGs.

    The mean model is CellDMC's, fitted with a weight for each sample, hidden factors as covariates, and outliers
    pulled in. A mixture over which cell types change, and by how much, is fitted to the estimates of all CpGs (rows
    of `betas`), so give it the whole array and not chosen hits. `max_factors` limits the hidden factors (by default
    20); 0 suits a phenotype that changes most CpGs, such as tumour against normal. docs/adaptive.md has the model.

    `posterior` is the probability of an effect. `effect` and `se` are the posterior mean and SD, in betas of the cell
    type, case minus control or per unit: they are shrunk, and not meant for a meta-analysis. `details` has:

    - `patterns`: the estimated number of CpGs that change in each set of cell types, by direction;
    - `sharing`: cell types x cell types, the estimated number that change in both;
    - `sample_weights`, `n_factors`, and the `fraction_error` allowed for: "none", "measured" or "assumed";
    - `composition_shift`: whether the fractions follow the phenotype, in which case a call needs a higher posterior.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study(2000)
    >>> result = adaptive(betas, samples, fractions, phenotype="disease", control="control")
    >>> sorted(result.details["patterns"].index[:3])
    ['CD4T', 'Mono', 'Neu']
    """
    if max_factors is not None and not (isinstance(max_factors, int | np.integer) and max_factors >= 0):
        raise InputError(f"max_factors must be a whole number, 0 or more; got {max_factors!r}.")
    model: dict[str, Any] = {"phenotype": phenotype, "covariates": covariates, "cell_covariates": cell_covariates}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, **model)
    inputs.design.require_one_contrast("adaptive")
    rows, tested = _some_rows(inputs.betas), inputs.tested[:, 0]
    noise = shared_noise(rows, inputs.model, tested, max_factors)
    linear = LinearModel(noise.design, np.eye(noise.design.shape[1])[tested])
    whiten = whitener(linear)
    score = partial(_score_block, linear, whiten, noise.scale, noise.doubt)
    z, sd, df, observed, status, saturated = walk(score, inputs.betas, sums=1, label="Adaptive")
    if saturated:
        inputs.notes.append(f"adaptive left out {count(saturated, 'beta')} at 0 or 1, where mixing is not linear.")

    usable = status == TESTED
    if usable.sum() < FEW_CPGS:
        warn(
            inputs.notes,
            f"adaptive learns its prior from all CpGs, but has only {count(usable.sum(), 'CpG')} to test. Give it the "
            "whole array, or use celldmc for chosen CpGs.",
        )
    log_null, effect, se = (np.full(z.shape, np.nan) for _ in range(3))
    z, df = z[usable], df[usable]
    prior = learn_prior(z, df, whiten, _fraction_blur(rows, inputs, noise))
    log_null[usable], effect[usable], se[usable] = walk(Posterior(prior), z, df, block_size=192)
    weights, shifted = noise.scale**2, _composition_shifts(inputs)
    rule = partial(_capped_mean, SHIFT_CAP if shifted else CAP)
    return cell_result(
        "adaptive",
        inputs,
        effect=effect * sd[:, None],
        se=se * sd[:, None],
        log_null=log_null,
        fdr=np.maximum(by_rank(np.exp(log_null), rule), _any_effect_pvalue(z, df, whiten)),
        rule=RULE,
        observed=observed,
        status=status,
        parameters={**model, "max_factors": max_factors},
        details={
            **describe_prior(prior, inputs.fractions.columns),
            "sample_weights": pd.Series(weights / weights.mean(), inputs.design.samples, name="weight"),
            "n_factors": noise.factors.shape[1],
            "fraction_error": prior.view.name,
            "composition_shift": shifted,
        },
    )


def _some_rows(betas: Matrix) -> np.ndarray:
    """Varying CpGs, chosen by a hash of their ids so that the order of the rows does not matter."""
    hashes = pd.util.hash_array(betas.index.to_numpy(object), categorize=False)
    rows = betas.frame(betas.index[np.sort(np.argsort(hashes)[:NOISE_CPGS])]).to_numpy()
    rows = rows[~is_constant(rows)]
    _hide_saturated(rows)
    return rows


def _hide_saturated(y: np.ndarray) -> int:
    """Make the values at 0 or 1 missing, and count them."""
    if not len(y) or (np.fmin.reduce(y, axis=None) > SATURATED and np.fmax.reduce(y, axis=None) < 1 - SATURATED):
        return 0
    at_bound = np.abs(np.abs(y - 0.5) - 0.5) < SATURATED
    y[at_bound] = np.nan
    return int(np.count_nonzero(at_bound))


def _fraction_blur(rows: np.ndarray, inputs: CellInputs, noise: SharedNoise) -> np.ndarray:
    """K x K: column k is how a unit effect in cell type k appears through the fractions' error."""
    weights = inputs.fractions.to_numpy()
    eye = np.eye(weights.shape[1])
    slopes = attenuation(rows, inputs.design.bulk_model()[0], weights[:, :-1], noise)
    change = eye[:, :-1] @ (slopes - eye[:-1, :-1]) @ (eye[:-1] - eye[-1])  # in contrasts with the last type
    return eye + change - weights.mean(axis=0) @ change  # the effect on the mean sample stays


def _score_block(
    model: LinearModel, whiten: np.ndarray, scale: np.ndarray, doubt: np.ndarray, y: np.ndarray
) -> tuple[Any, ...]:
    """Whitened estimates over their SD, that SD, df, observed samples and status; the number of saturated values."""
    constant = is_constant(y)
    saturated = _hide_saturated(y)
    fit, variance = resistant_fit(model, y * scale)
    gaps, k = fit.incomplete, len(whiten)
    # All CpGs must share one covariance: with missing values it is scaled up to a bound on the largest eigenvalue.
    relative = whiten @ fit.incomplete_covariance @ whiten.T
    mean = np.trace(relative, axis1=1, axis2=2) / k
    variance[gaps] *= mean + np.sqrt(np.maximum((relative**2).sum(axis=(1, 2)) / k - mean**2, 0) * (k - 1))
    status = np.where((fit.status == TESTED) & (variance < 1e-24), CONSTANT, fit.status)
    status[constant] = CONSTANT
    centre = np.nansum(y[gaps], axis=1, keepdims=True) / np.maximum(fit.observed[gaps, None], 1)
    y[gaps] = np.nan_to_num(y[gaps] - centre)
    sd = np.sqrt(np.where(status == TESTED, variance + ((y @ doubt) ** 2).sum(axis=1), np.nan))
    return fit.estimate @ whiten.T / sd[:, None], sd, fit.df.astype(float), fit.observed, status, saturated


def _composition_shifts(inputs: CellInputs) -> bool:
    """Whether any cell type's fraction depends on the phenotype, given the covariates."""
    design, position = inputs.design.bulk_model()
    fit = LinearModel(design, np.eye(design.shape[1])[position]).fit(inputs.fractions.to_numpy().T.copy())
    pvalues = f_pvalue(fit.sum_of_squares(np.arange(1)) / np.maximum(fit.variance, 1e-24), 1, fit.df)
    return bool((pvalues * len(pvalues) < SHIFT_LEVEL).any())


def _capped_mean(cap: float, null: np.ndarray) -> np.ndarray:
    return np.maximum(np.cumsum(null) / np.arange(1, len(null) + 1), null / cap)


def _any_effect_pvalue(z: np.ndarray, df: np.ndarray, whiten: np.ndarray) -> float:
    """Simes' test that no CpG changes, from each one's bulk and joint tests. Below it, no level makes a call.

    Correlated CpGs can mislead the mixture, which counts them as independent, but not this test.
    """
    pvalues = []
    for squares, rank in (((z @ bulk_direction(whiten)) ** 2, 1), ((z**2).sum(axis=1), len(whiten))):
        top = np.argsort(-squares)[:1000]  # leaving out the rest can only raise the result
        pvalues.append(f_pvalue(squares[top] / rank, rank, df[top]))
    ordered = np.sort(np.concatenate(pvalues))
    return float((ordered * 2 * len(z) / np.arange(1, len(ordered) + 1)).min(initial=1))
