"""From the adaptive method's prior and a CpG's whitened estimate z to its posterior."""

import numpy as np
from scipy import special

from methnb.csdm._adaptive_prior import INCLUSION, MANY, NONE, Prior, moments
from methnb.stats.mixture import Densities, coefficients, monomials

NEGLIGIBLE = 0.002  # of the CpGs with an effect: the lightest components that hold this share are dropped


class Posterior:
    """Called on rows of z and their df, it gives the log probability of no effect, and the mean and SD of θ."""

    def __init__(self, prior: Prior) -> None:
        changed = prior.components.kind != NONE
        order = np.argsort(np.where(changed, prior.counts, np.inf))
        light = np.cumsum(prior.counts[order]) < NEGLIGIBLE * prior.counts[changed].sum()
        kept = np.sort(order[~light | (prior.components.kind[order] == MANY)])
        parts, self.counts, self.floor = prior.components.take(kept), prior.counts[kept], prior.floor[kept]
        self.unchanged = (parts.members == 0).astype(float)

        z_mean, z_covariance, mean, covariance, cross = moments(parts, prior.view)
        self.densities = Densities.of(z_mean, z_covariance)
        gain = np.linalg.solve(z_covariance, cross.mT).mT
        variance = np.diagonal(covariance - gain @ cross.mT, axis1=1, axis2=2)
        # In a component, the posterior mean is linear in [1, z] and the mean square is linear in z's monomials.
        self.mean = np.concatenate([mean[:, :, None] - gain @ z_mean[:, :, None], gain], axis=2)
        self.square = np.ascontiguousarray(coefficients(self.mean[..., :, None] * self.mean[..., None, :]))
        self.square[:, :, 0] += variance
        self.many = np.flatnonzero(parts.kind == MANY)
        self.variance, self.prior_variance = variance[self.many], np.diagonal(covariance[self.many], axis1=1, axis2=2)

    def __call__(self, z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms, padded = monomials(z), np.column_stack([np.ones(len(z)), z])
        likelihood = self.densities.evaluate(terms, df)[0]
        # A CpG's own share is taken out of the counts, so that it cannot vouch for itself.
        share = likelihood * (-1 / (likelihood @ self.counts))[:, None]
        share += 1
        share *= self.counts
        np.maximum(share, self.floor, out=share)
        share *= likelihood
        share /= share.sum(axis=1, keepdims=True)

        null = share @ self.unchanged + np.einsum("ic,ick->ik", share[:, self.many], self._null_in_many(padded, df))
        mean = np.einsum("ikt,it->ik", np.tensordot(share, self.mean, 1), padded)
        square = np.einsum("ikt,it->ik", np.tensordot(share, self.square, 1), terms)
        return np.log(np.clip(null, 1e-300, 1)), mean, np.sqrt(np.maximum(square - mean**2, 0))

    def _null_in_many(self, padded: np.ndarray, df: np.ndarray) -> np.ndarray:
        """Where members are not listed, each cell type is weighed alone, with a normal prior on the others."""
        precision = np.maximum(1 / self.variance - 1 / self.prior_variance, 1e-12)
        score = (np.tensordot(padded, self.mean[self.many], (1, 2)) / self.variance) ** 2 / precision
        ratio, nu = 1 + precision * self.prior_variance / INCLUSION, df[:, None, None]
        log_factor = (nu + 1) / 2 * np.log((nu + score) / (nu + score / ratio)) - 0.5 * np.log(ratio)
        return special.expit(-log_factor - special.logit(INCLUSION))
