"""The prior of the adaptive method: which cell types change together and by how much, learned from all CpGs.

θ is a CpG's K effects over its residual SD, and z = Tθ + noise its whitened estimate, with T the `whiten` matrix.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from methnb.stats.mixture import Densities, coefficients, fit_counts, monomials, thin

NONE, EQUAL, FREE, MANY = range(4)
KINDS = ("none", "equal", "independent", "unresolved")

SMALLEST, STEP, WIDTH = 3.0, 1.5, 0.2
NULL_VARIANCES = (1.0, 1.5, 3.0)
KEPT, KEPT_SD, STRAY = 0.7, 0.2, 0.25
INCLUSION = 0.3
PARSIMONY = 0.05
STRENGTH = 5.0
GROUPS = 12
FREE_SIZE = 2
STEPS = 80
ROWS = 3000


class Components(NamedTuple):
    """C normal priors on θ."""

    members: np.ndarray  # C x K: the cell types that change
    kind: np.ndarray
    size: np.ndarray  # the typical length of Tθ; for no effect, the variance of z
    sign: np.ndarray
    blurred: np.ndarray  # seen through fractions with error
    base: np.ndarray  # weight before any data

    def take(self, which: np.ndarray) -> "Components":
        return Components(*(field[which] for field in self))


class Prior(NamedTuple):
    components: Components
    counts: np.ndarray
    floor: np.ndarray


def moments(parts: Components, whiten: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean and covariance of θ, those of z, and the covariance of θ with z, in each component."""
    eye, members = np.eye(len(whiten)), parts.members.astype(float)
    equal = parts.kind == EQUAL
    shape = np.where(equal[:, None, None], members[:, :, None] * members[:, None, :], members[:, :, None] * eye)
    unit = parts.size / np.sqrt(np.maximum((shape * (whiten.T @ whiten)).sum(axis=(1, 2)), 1e-300))
    unit[parts.kind == NONE] = 0
    mean = members * (unit * parts.sign)[:, None]
    covariance = shape * (np.where(equal, WIDTH, 1) * unit)[:, None, None] ** 2

    bulk = whiten.sum(axis=1) / np.linalg.norm(whiten.sum(axis=1))
    across = eye - np.outer(bulk, bulk)
    blurred = parts.blurred[:, None, None]
    seen = whiten - blurred * (1 - KEPT) * (across @ whiten)
    specific = across @ whiten @ (covariance + mean[:, :, None] * mean[:, None, :]) @ whiten.T @ across
    stray = np.trace(specific, axis1=1, axis2=2)[:, None, None] * across / (len(eye) - 1)
    noise = np.where(parts.kind == NONE, parts.size, 1)[:, None, None] * eye
    noise += blurred * (KEPT_SD**2 * specific + STRAY**2 * stray)
    cross = covariance @ seen.mT
    return mean, covariance, (seen @ mean[:, :, None])[:, :, 0], seen @ cross + noise, cross


def _pattern_base(members: np.ndarray) -> np.ndarray:
    k, number = members.shape[1], members.sum(axis=1)
    return np.where(number == 1, 2, np.where(number == k, 0.3, 0.5 ** (number - 1) + 0.05)) / special.comb(k, number)


def _subsets(k: int, sizes: list[int]) -> np.ndarray:
    chosen = [subset for size in sizes for subset in itertools.combinations(range(k), size)]
    members = np.zeros((len(chosen), k), dtype=bool)
    for row, subset in zip(members, chosen, strict=True):
        row[list(subset)] = True
    return members


def _likely_groups(z: np.ndarray, df: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """Each single cell type, all together, and the other groups whose equal change fits the most CpGs."""
    k = len(whiten)
    groups = _subsets(k, [size for size in range(1, k + 1) if special.comb(k, size) < 1000 or size == 1])
    always = np.isin(groups.sum(axis=1), (1, k))
    if len(z) and (~always).sum() > GROUPS:
        directions = groups @ whiten.T
        along = z @ (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T
        misfit = np.log1p(((z**2).sum(axis=1, keepdims=True) - along**2) / df[:, None]) * (df[:, None] + k) / 2
        misfit += PARSIMONY * groups.sum(axis=1)
        base = _pattern_base(groups)
        likelihood = np.exp(misfit.min(axis=1, keepdims=True) - misfit)
        counts, _ = fit_counts(likelihood, np.ones(len(z)), base, base, np.zeros(len(base), int), STRENGTH, 25)
        always[np.argsort(-np.where(always, 0, counts), kind="stable")[:GROUPS]] = True
        return groups[always]
    return groups if len(z) else groups[always]


def _dictionary(groups: np.ndarray, longest: float) -> Components:
    k = groups.shape[1]
    sizes = SMALLEST * STEP ** np.arange(max(np.ceil(np.log(longest / SMALLEST) / np.log(STEP)), 2) + 1)
    pairs = _subsets(k, list(range(2, min(FREE_SIZE, k) + 1)))

    def cross(members: np.ndarray, base: np.ndarray, kind: int, sizes: np.ndarray, signs: list[int]) -> Components:
        grid = np.meshgrid(np.arange(len(members)), sizes, signs, [False, True][: 1 + (kind != NONE)], indexing="ij")
        row, size, sign, blurred = (axis.ravel() for axis in grid)
        return Components(members[row], np.full(len(row), kind), size, sign, blurred, base[row] / len(signs))

    blocks = [
        cross(np.zeros((1, k), bool), np.ones(1), NONE, np.array(NULL_VARIANCES), [0]),
        cross(groups, _pattern_base(groups), EQUAL, sizes, [-1, 1]),
        cross(pairs, _pattern_base(pairs), FREE, sizes[1::2], [0]),
        cross(np.ones((1, k), bool), np.array([0.5]), MANY, sizes[1:], [0]),
    ]
    return Components(*(np.concatenate(field) for field in zip(*blocks, strict=True)))


def learn_prior(z: np.ndarray, df: np.ndarray, whiten: np.ndarray) -> Prior:
    k = len(whiten)
    bulk = z @ whiten.sum(axis=1) / np.linalg.norm(whiten.sum(axis=1))
    length = (z**2).sum(axis=1)
    evidence = np.maximum(bulk**2, length - k - np.sqrt(2 * k))
    order = np.argsort(bulk, kind="stable")
    rows, stands_for = thin(np.clip(evidence / 9, 0.1, 1), order, int(np.clip(len(z) // 8, ROWS, 20_000)))
    clear = order[evidence[order] > 12]
    clear = thin(np.ones(len(z)), clear, 600)[0]
    parts = _dictionary(_likely_groups(z[clear], df[clear], whiten), np.sqrt(length.max(initial=1)))

    likelihood = Densities.of(*moments(parts, whiten)[2:4]).relative(monomials(z[rows]), df[rows])
    likelihood *= np.exp(-PARSIMONY * np.where(parts.kind == MANY, 1, parts.members.sum(axis=1)))
    family = np.unique(np.where(parts.kind == NONE, -parts.size, parts.size), return_inverse=True)[1]
    start = np.where(parts.kind == NONE, parts.size**-6, 0.1 * parts.base / parts.base.sum()) * len(z)
    counts, floor = fit_counts(likelihood, stands_for, start, parts.base, family, STRENGTH, STEPS)
    return Prior(parts, counts, floor)


def describe_prior(prior: Prior, cell_types: pd.Index) -> dict[str, pd.DataFrame]:
    """The numbers of CpGs that the prior puts in each pattern, and in each pair of cell types."""
    parts, changed = prior.components, prior.components.kind != NONE
    names = np.array([str(name) for name in cell_types], dtype=object)
    labels = [
        "several, unresolved" if kind == MANY else "all cell types" if row.all() else " + ".join(names[row])
        for row, kind in zip(parts.members[changed], parts.kind[changed], strict=True)
    ]
    by_sign = prior.counts[changed, None] * (parts.sign[changed, None] == [1, -1, 0])
    patterns = pd.DataFrame(by_sign, pd.Index(labels, name="pattern"), ["higher", "lower", "independent"])
    patterns = patterns.groupby(level=0).sum()
    chance = parts.members * np.where(parts.kind == MANY, INCLUSION, 1)[:, None]
    sharing = (chance.T * prior.counts) @ chance
    np.fill_diagonal(sharing, prior.counts @ chance)
    return {
        "patterns": patterns.assign(cpgs=patterns.sum(axis=1)).sort_values("cpgs", ascending=False),
        "sharing": pd.DataFrame(sharing, cell_types, cell_types),
    }


class Posterior:
    """Turns whitened estimates into the log probability of no effect, and the mean and SD of θ."""

    def __init__(self, prior: Prior, whiten: np.ndarray) -> None:
        self.prior = prior
        parts = prior.components
        mean, covariance, z_mean, z_covariance, cross = moments(parts, whiten)
        self.densities = Densities.of(z_mean, z_covariance)
        gain = np.linalg.solve(z_covariance, cross.mT).mT
        self.mean = np.concatenate([mean[:, :, None] - gain @ z_mean[:, :, None], gain], axis=2)  # of [1, z]
        variance = np.diagonal(covariance - gain @ cross.mT, axis1=1, axis2=2)
        self.square = coefficients(self.mean[..., :, None] * self.mean[..., None, :])
        self.square[:, :, 0] += variance
        self.many = np.flatnonzero(parts.kind == MANY)
        self.variance = variance[self.many]
        self.prior_variance = np.diagonal(covariance[self.many], axis1=1, axis2=2)

    def __call__(self, z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts, counts, floor = self.prior
        terms, padded = monomials(z), np.column_stack([np.ones(len(z)), z])
        likelihood = self.densities.relative(terms, df)
        share = likelihood * counts
        share /= -share.sum(axis=1, keepdims=True)
        share += counts
        np.maximum(share, floor, out=share)
        share *= likelihood
        share /= share.sum(axis=1, keepdims=True)

        null = share @ (~parts.members).astype(float)
        precision = np.maximum(1 / self.variance - 1 / self.prior_variance, 1e-12)
        score = (np.tensordot(padded, self.mean[self.many], (1, 2)) / self.variance) ** 2 / precision
        ratio, nu = 1 + precision * self.prior_variance / INCLUSION, df[:, None, None]
        odds = (nu + 1) / 2 * np.log((nu + score) / (nu + score / ratio)) - 0.5 * np.log(ratio)
        null += np.einsum("ic,ick->ik", share[:, self.many], special.expit(-odds - special.logit(INCLUSION)))

        def average(forms: np.ndarray, terms: np.ndarray) -> np.ndarray:
            return np.einsum("ikt,it->ik", np.tensordot(share, forms, 1), terms)

        mean = average(self.mean, padded)
        sd = np.sqrt(np.maximum(average(self.square, terms) - mean**2, 0))
        return np.log(np.clip(null, 1e-300, 1)), mean, sd
