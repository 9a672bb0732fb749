"""Least squares of many rows on one design, each row on its own observed samples."""

from dataclasses import dataclass

import numpy as np

from methnb.stats.linalg import add_outer, cholesky, cholesky_solve, forward_solve, kernel, vector_kernel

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
        solved[rows] = b[rows] / own[:, 0] if len(contrasts) == 1 else np.linalg.solve(own, b[rows, :, None])[:, :, 0]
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
        filled, shared = y[incomplete], self.contrasts @ self.contrasts.T
        rows, samples = np.divmod(np.flatnonzero(np.isnan(filled)), n)
        if len(incomplete):
            filled[rows, samples] = 0.0
            own, starts = filled @ self.basis, np.searchsorted(rows, np.arange(len(incomplete) + 1))
            done = _downdate(starts, samples, self.basis, self.basis @ self.contrasts.T, shared, own, covariance)
            if not done.all():
                rank[incomplete] = _refactor(starts, samples, done, self.basis, self.contrasts, own, covariance)
            theta[incomplete] = own
            observed[incomplete] -= np.diff(starts)
        estimate = theta @ self.contrasts.T
        estimate[incomplete] += 0.0 * np.diagonal(covariance, axis1=1, axis2=2)  # NaN where not estimable
        residuals = theta @ self.basis.T
        np.subtract(y, residuals, out=residuals)
        residuals[incomplete[rows], samples] = 0.0
        rss = np.einsum("ij,ij->i", residuals, residuals)

        df = observed - rank
        constant = is_constant(y)
        status = np.where((df == 0) | np.isnan(estimate).any(axis=1), TOO_FEW, np.where(constant, CONSTANT, TESTED))
        estimate[constant], rss[constant] = np.nan, 0.0
        return Fit(estimate, residuals, rss, df, observed, status.astype(np.int8), shared, incomplete, covariance)


def is_constant(y: np.ndarray) -> np.ndarray:
    """Whether the observed values of each row are all equal."""
    suspects = np.flatnonzero(~(np.abs(y[:, 0] - y[:, -1]) > 0))
    constant = np.zeros(len(y), dtype=bool)
    constant[suspects] = np.fmax.reduce(y[suspects], axis=1) == np.fmin.reduce(y[suspects], axis=1)
    return constant


@vector_kernel
def _downdate(
    starts: np.ndarray,
    missing: np.ndarray,
    basis: np.ndarray,
    influence: np.ndarray,
    shared: np.ndarray,
    theta: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    """Turn each row's Q'y into its coefficients by Woodbury's identity, one missing sample at a time.

    A row lacks the samples missing[starts[row] : starts[row + 1]]. `influence` is each sample's on the contrasts.
    Returns which rows are done: not those with many gaps, or with one that the design hardly does without.
    """
    d, c = basis.shape[1], len(shared)
    done = np.zeros(len(theta), np.bool_)
    steps, moves = np.empty((d, d)), np.empty((d, c))  # the inverse Gram matrix is I + steps' steps
    for row in range(len(theta)):
        gaps, usable = starts[row + 1] - starts[row], 0
        while usable < gaps <= d:
            g, sample = usable, missing[starts[row] + usable]
            free = 1.0
            for i in range(d):
                steps[g, i] = basis[sample, i]
                free -= basis[sample, i] ** 2
            for a in range(c):
                moves[g, a] = influence[sample, a]
            for h in range(g):
                overlap = 0.0
                for i in range(d):
                    overlap += steps[h, i] * basis[sample, i]
                free -= overlap**2
                for i in range(d):
                    steps[g, i] += overlap * steps[h, i]
                for a in range(c):
                    moves[g, a] += overlap * moves[h, a]
            if free < 0.01:
                break
            scale = 1 / np.sqrt(free)
            for i in range(d):
                steps[g, i] *= scale
            for a in range(c):
                moves[g, a] *= scale
            usable += 1
        if usable < gaps:
            continue
        done[row] = True
        for a in range(c):
            for b in range(c):
                covariance[row, a, b] = shared[a, b]
        given = theta[row].copy()
        for g in range(gaps):
            along = 0.0
            for i in range(d):
                along += steps[g, i] * given[i]
            for i in range(d):
                theta[row, i] += along * steps[g, i]
            for a in range(c):
                for b in range(c):
                    covariance[row, a, b] += moves[g, a] * moves[g, b]
    return done


@kernel
def _refactor(
    starts: np.ndarray,
    missing: np.ndarray,
    done: np.ndarray,
    basis: np.ndarray,
    contrasts: np.ndarray,
    theta: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    """The same for the other rows, by taking the missing samples out of Q'Q = I and factoring it. Returns all ranks."""
    c, d = contrasts.shape
    ranks = np.full(len(theta), d)
    gram, solved = np.empty((d, d)), np.empty((c, d))
    for row in range(len(theta)):
        if done[row]:
            continue
        for i in range(d):
            for j in range(d):
                gram[i, j] = i == j
        for at in range(starts[row], starts[row + 1]):
            add_outer(gram, basis[missing[at]], -1.0)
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
