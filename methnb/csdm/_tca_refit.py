"""TCA's re-estimation of the fractions, on CpGs that ReFACTor selects."""

from functools import partial

import numpy as np

from methnb.core import CellInputs, Matrix, walk
from methnb.csdm._tca_fit import STOP, Fit, Model, Options, alternate, ascend, loglik
from methnb.errors import InputError
from methnb.stats.batched import solve_boxed
from methnb.stats.ols import LinearModel
from methnb.stats.qp import ONE

MIN_SPREAD = 0.02


def refit_design(betas: Matrix, design: np.ndarray, within: np.ndarray, size: int, options: Options) -> np.ndarray:
    """The design after fitting the model and each sample's fractions in turn.

    It starts with the products of `within` (n x q, the ones first) and the `size` fractions.
    """
    y, design, columns = betas.frame().to_numpy(), design.copy(), within.shape[1] * size
    fit, previous = None, -np.inf
    for _ in range(options.max_iter):
        fit = alternate(betas, Model(design, size), options, fit)
        rest = (y - fit.coefficients[:, columns:] @ design[:, columns:].T).T
        (w,) = walk(partial(_likeliest_fractions, fit), rest, within, design[:, :size])
        design[:, :columns] = (within[:, :, None] * w[:, None, :]).reshape(len(w), -1)
        if np.linalg.matrix_rank(design / np.abs(design).max(axis=0).clip(1e-300)) < design.shape[1]:
            raise InputError("TCA's refitted fractions lost a cell type. Refit on more CpGs, or merge rare cell types.")
        value = loglik(betas, Model(design, size), fit.coefficients, fit.variances, fit.noise)
        if value - previous < STOP * abs(value):
            break
        previous = value
    return design


def _likeliest_fractions(fit: Fit, y: np.ndarray, within: np.ndarray, start: np.ndarray) -> tuple[np.ndarray]:
    """Fisher scoring on the simplex for a block of samples (rows of y); w enters both mean and variance."""
    s, size, seen = fit.variances, start.shape[1], ~np.isnan(y)
    cells = fit.coefficients[:, : within.shape[1] * size].reshape(len(s), -1, size)
    means, y = np.tensordot(within, cells, (1, 1)), np.where(seen, y, 0.0)
    first, second = np.tril_indices(size)

    def residuals(rows: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y[rows] - np.einsum("ijk,ik->ij", means[rows], w), w**2 @ s.T + fit.noise

    def value(rows: np.ndarray, w: np.ndarray) -> np.ndarray:
        r, v = residuals(rows, w)
        return -((np.log(v) + r**2 / v) * seen[rows]).sum(axis=1) / 2

    def propose(rows: np.ndarray, w: np.ndarray) -> np.ndarray:
        r, v = residuals(rows, w)
        weights, mean = seen[rows] / v, means[rows]
        score = np.einsum("ij,ijk->ik", weights * r, mean) + w * ((weights * (r**2 / v - 1)) @ s)
        information = ((mean * weights[:, :, None]).transpose(0, 2, 1) @ mean)[:, first, second]
        information += 2 * w[:, first] * w[:, second] * (weights**2 @ (s[:, first] * s[:, second]))
        full = np.empty((len(w), size, size))
        full[:, first, second] = full[:, second, first] = information
        right = score + np.einsum("ikl,il->ik", full, w)
        return np.where(seen[rows].any(axis=1)[:, None], solve_boxed(information, right, *bounds, ONE), w)

    bounds = np.zeros(size), np.ones(size)
    return (ascend(value, propose, start).clip(0),)


def refactor(betas: Matrix, inputs: CellInputs, variables: np.ndarray, number: int) -> np.ndarray:
    """Positions of the CpGs that K principal components describe best (Rahmani et al. 2016), given the variables.

    The components are exact, from the samples' Gram matrix. A missing value has a residual of 0.
    """
    size, model = inputs.fractions.shape[1], LinearModel(variables)
    (gram,) = walk(partial(_gram, model), betas, sums=1, label="ReFACTor")
    (kept,) = walk(partial(_explained, model, np.linalg.eigh(gram)[1][:, -size:]), betas, label="ReFACTor")
    if (kept > 0).sum() <= size:
        raise InputError(f"Too few CpGs have an SD of {MIN_SPREAD} for ReFACTor. Name the CpGs to refit on instead.")
    return np.sort(np.argsort(-kept, kind="stable")[: min(number, (kept > 0).sum())])


def _standardised(model: LinearModel, y: np.ndarray) -> np.ndarray:
    fit = model.fit(y)
    varies = (np.nanstd(y, axis=1, ddof=1) >= MIN_SPREAD) & (fit.rss > 0)
    return fit.residuals / np.sqrt(np.where(varies, fit.rss, np.inf))[:, None]


def _gram(model: LinearModel, y: np.ndarray) -> tuple[np.ndarray]:
    z = _standardised(model, y)
    return (z.T @ z,)


def _explained(model: LinearModel, components: np.ndarray, y: np.ndarray) -> tuple[np.ndarray]:
    """The length of each unit row's projection; ReFACTor's distance falls as this rises."""
    return (np.linalg.norm(_standardised(model, y) @ components, axis=1),)
