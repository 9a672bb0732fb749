"""Least squares of many rows on one design, each row on its own observed samples."""

from dataclasses import dataclass

import numpy as np

from methnb.stats.linalg import add_outer, cholesky, cholesky_solve, forward_solve, kernel

# Why a row has no test. `Fit.status` indexes this.
REASONS = ("", "constant", "too few observed samples")
TESTED, CONSTANT, TOO_FEW = range(3)


@dataclass(frozen=True)
class Fit:
    """Fits of m rows, reduced to c contrasts. Covariances are unscaled: multiply by the residual variance."""

    estimate: np.ndarray  # m x c; NaN where the row is constant or the contrast is not estimable
    residuals: np.ndarray  # m x n; 0 where missing
    rss: np.ndarray
    df: np.ndarray
    observed: np.ndarray  # samples in each row
    status: np.ndarray
    covariance: np.ndarray  # c x c, shared by the complete rows
    incomplete: np.ndarray  # positions of the rows with missing values
    incomplete_covariance: np.ndarray  # their own c x c

    @property
    def variance(self) -> np.ndarray:
        """Residual variance; NaN without degrees of freedom."""
        return self.rss / np.where(self.df > 0, self.df, np.nan)

    @property
    def unscaled_se(self) -> np.ndarray:
        """Standard errors at a residual variance of 1 (m x c)."""
        se = np.tile(np.sqrt(np.diag(self.covariance)), (len(self.rss), 1))
        se[self.incomplete] = np.sqrt(np.diagonal(self.incomplete_covariance, axis1=1, axis2=2))
        se[np.isnan(self.estimate)] = np.nan
        return se

    def sum_of_squares(self, contrasts: np.ndarray) -> np.ndarray:
        """The rise in RSS when the contrasts at these positions are all held at 0."""
        b = self.estimate[:, contrasts]
        solved = b @ np.linalg.inv(self.covariance[np.ix_(contrasts, contrasts)])
        usable = ~np.isnan(b[self.incomplete]).any(axis=1)
        own = self.incomplete_covariance[np.ix_(usable, contrasts, contrasts)]
        rows = self.incomplete[usable]
        solved[rows] = np.linalg.solve(own, b[rows, :, None])[:, :, 0]
        return np.einsum("ij,ij->i", b, solved)


class LinearModel:
    """One factorisation of a full-rank n x d design, for c x d contrasts of its coefficients (default: all)."""

    def __init__(self, design: np.ndarray, contrasts: np.ndarray | None = None) -> None:
        basis, triangle = np.linalg.qr(design)
        self.basis = np.ascontiguousarray(basis)
        wanted = np.eye(design.shape[1]) if contrasts is None else contrasts
        self.contrasts = np.ascontiguousarray(np.linalg.solve(triangle.T, wanted.T).T)

    def fit(self, y: np.ndarray) -> Fit:
        """Fit every row of y (m x n, NaN for missing)."""
        n, d = self.basis.shape
        theta = y @ self.basis
        incomplete = np.flatnonzero(np.isnan(theta[:, 0]))
        observed, rank = np.full(len(y), n), np.full(len(y), d)
        covariance = np.empty((len(incomplete), len(self.contrasts), len(self.contrasts)))
        missing = np.isnan(y[incomplete])
        if len(incomplete):
            own = np.where(missing, 0.0, y[incomplete]) @ self.basis
            rank[incomplete] = _solve_incomplete(missing, self.basis, self.contrasts, own, covariance)
            theta[incomplete] = own
            observed[incomplete] -= missing.sum(axis=1)
        estimate = theta @ self.contrasts.T
        estimate[incomplete] += 0.0 * np.diagonal(covariance, axis1=1, axis2=2)  # NaN where not estimable
        residuals = theta @ self.basis.T
        np.subtract(y, residuals, out=residuals)
        residuals[incomplete] = np.where(missing, 0.0, residuals[incomplete])
        rss = np.einsum("ij,ij->i", residuals, residuals)

        df = observed - rank
        constant = is_constant(y)
        status = np.where((df == 0) | np.isnan(estimate).any(axis=1), TOO_FEW, np.where(constant, CONSTANT, TESTED))
        estimate[constant], rss[constant] = np.nan, 0.0
        shared = self.contrasts @ self.contrasts.T
        return Fit(estimate, residuals, rss, df, observed, status.astype(np.int8), shared, incomplete, covariance)


def is_constant(y: np.ndarray) -> np.ndarray:
    """Whether the observed values of each row are all equal."""
    suspects = np.flatnonzero(~(np.abs(y[:, 0] - y[:, -1]) > 0))
    constant = np.zeros(len(y), dtype=bool)
    constant[suspects] = np.fmax.reduce(y[suspects], axis=1) == np.fmin.reduce(y[suspects], axis=1)
    return constant


@kernel
def _solve_incomplete(
    missing: np.ndarray, basis: np.ndarray, contrasts: np.ndarray, theta: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Turn each row's Q'y into its coefficients by taking the missing samples out of Q'Q = I; returns the ranks."""
    c, d = contrasts.shape
    ranks = np.empty(len(theta), np.int64)
    gram, solved = np.empty((d, d)), np.empty((c, d))
    for row in range(len(theta)):
        for i in range(d):
            for j in range(d):
                gram[i, j] = i == j
        for sample in range(len(basis)):
            if missing[row, sample]:
                add_outer(gram, basis[sample], -1.0)
        ranks[row] = cholesky(gram, d, 1e-9)
        cholesky_solve(gram, theta[row], d)
        for a in range(c):
            size = 0.0
            for i in range(d):
                solved[a, i] = contrasts[a, i]
                size = max(size, abs(contrasts[a, i]))
            if forward_solve(gram, solved[a], d) > 1e-6 * size:
                solved[a, 0] = np.nan
            for b in range(a + 1):
                total = 0.0
                for i in range(d):
                    total += solved[a, i] * solved[b, i]
                covariance[row, a, b] = covariance[row, b, a] = total
    return ranks
