"""From the adaptive method's prior and a CpG's whitened estimate z to its posterior."""

import numpy as np
from scipy import special

from methnb.csdm._adaptive_prior import EQUAL, INCLUSION, MANY, NONE, Prior, group_likelihood, moments
from methnb.stats.mixture import Densities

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
        self.grouped = np.flatnonzero((parts.kind == EQUAL) & (np.count_nonzero(parts.members, axis=1) > 1))
        several = np.count_nonzero(prior.groups, axis=1) > 1
        self.groups, self.in_group, self.whiten = prior.groups[several], prior.in_group[several], prior.view.whiten

        z_mean, z_covariance, mean, covariance, cross = moments(parts, prior.view)
        self.densities = Densities.of(z_mean, z_covariance)
        gain = np.linalg.solve(z_covariance, cross.mT).mT
        self.variance = np.diagonal(covariance - gain @ cross.mT, axis1=1, axis2=2).copy()
        mean = np.concatenate([mean[:, :, None] - gain @ z_mean[:, :, None], gain], axis=2)  # linear in [1, z]
        self.by_type = [(at := np.flatnonzero(members), mean[at, k]) for k, members in enumerate(parts.members.T)]
        self.many = np.flatnonzero(parts.kind == MANY)
        self.many_mean, self.many_prior = mean[self.many], np.diagonal(covariance[self.many], axis1=1, axis2=2)

    def __call__(self, z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        padded, likelihood = np.column_stack([np.ones(len(z)), z]), self.densities.evaluate(z, df)[0]
        # A CpG's own share is taken out of the counts, so that it cannot vouch for itself.
        share = likelihood * (-1 / (likelihood @ self.counts))[:, None]
        share += 1
        share *= self.counts
        np.maximum(share, self.floor, out=share)
        share *= likelihood
        share /= share.sum(axis=1, keepdims=True)

        null = share @ self.unchanged + np.einsum("ic,ick->ik", share[:, self.many], self._null_in_many(padded, df))
        null += self._doubt_in_groups(share[:, self.grouped], z, df)
        mean, square, by_component = np.empty(z.shape), share @ self.variance, np.ascontiguousarray(share.T)
        for k, (components, forms) in enumerate(self.by_type):
            means, weighted = forms @ padded.T, by_component[components]
            weighted *= means
            mean[:, k] = weighted.sum(axis=0)
            square[:, k] += np.einsum("ci,ci->i", weighted, means)
        return np.log(np.clip(null, 1e-300, 1)), mean, np.sqrt(np.maximum(square - mean**2, 0))

    def _doubt_in_groups(self, share: np.ndarray, z: np.ndarray, df: np.ndarray) -> np.ndarray:
        """What to add to the probability of no effect, since a group also stands in for similar ones left out."""
        doubt, total = np.zeros(z.shape), share.sum(axis=1, keepdims=True)
        if len(rows := np.flatnonzero(total > 0.1)):
            weights = group_likelihood(self.groups, self.whiten, z[rows], df[rows]) * self.in_group
            outside = weights @ (self.groups == 0) / weights.sum(axis=1, keepdims=True)
            doubt[rows] = np.maximum(total[rows] * outside - share[rows] @ self.unchanged[self.grouped], 0)
        return doubt

    def _null_in_many(self, padded: np.ndarray, df: np.ndarray) -> np.ndarray:
        """Where members are not listed, each cell type is weighed alone, with a normal prior on the others."""
        variance = self.variance[self.many]
        precision = np.maximum(1 / variance - 1 / self.many_prior, 1e-12)
        score = (np.tensordot(padded, self.many_mean, (1, 2)) / variance) ** 2 / precision
        ratio, nu = 1 + precision * self.many_prior / INCLUSION, df[:, None, None]
        log_factor = (nu + 1) / 2 * np.log((nu + score) / (nu + score / ratio)) - 0.5 * np.log(ratio)
        return special.expit(-log_factor - special.logit(INCLUSION))
