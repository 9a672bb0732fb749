"""The prior of the adaptive method: which cell types change together and by how much, learned from all CpGs.

θ is a CpG's K effects over its residual SD, and z its whitened estimate: Tθ plus noise, if the fractions are exact.
Fractions vary little, so nearly all of Tθ lies along the bulk direction T1, and only the rest tells the cell type.
"""

from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from methnb.stats.mixture import Densities, fit_counts, thin

# The kinds of component: no effect; one size in all members; a size of its own in each; too many members to list.
NONE, EQUAL, FREE, MANY = range(4)

SMALLEST = 3.0  # of the lengths of Tθ; smaller effects cannot be told from none, and would take the null's weight
STEP, WIDTH = 1.5, 0.2  # the ratio of neighbouring sizes, and the relative SD within one
NULL_VARIANCES = (1.0, 1.5, 3.0)  # of z: real noise has heavier tails than t
INCLUSION = 0.35  # the chance that a cell type changes, in MANY
PARSIMONY = 0.03  # the log likelihood that each member of a pattern must earn at each CpG
BLUR_PARSIMONY = 0.3  # more of it, times the share of the contrasts between types that blur takes
STRENGTH = 5.0  # CpGs of each size that stay spread over all patterns
GROUPS = (8, 48)  # groups with one size that are kept, beside the single types and all together
UNLISTED = 0.02  # the share of CpGs whose group may be left out
LISTED = 35  # subsets of one size are listed up to this number, which covers all of seven cell types
SCREEN_CPGS, FIT_CPGS = 500, (2500, 20_000)
LOST_SD = 0.25  # the relative error in what blur takes from an effect
EXACT_MARGIN = 0.01  # log likelihood at each CpG by which exact fractions must beat a measured blur


class View(NamedTuple):
    """How effects show in z: as (whiten - lost)θ, with error in what is lost and a stray share in other types."""

    name: str
    whiten: np.ndarray
    lost: np.ndarray
    stray: float


class Components(NamedTuple):
    """C normal priors on θ."""

    members: np.ndarray  # C x K: 0 where a cell type does not change, and -1 where it opposes the others
    kind: np.ndarray
    size: np.ndarray  # the typical length of Tθ; for NONE, the variance of z
    sign: np.ndarray  # 0 for a prior that is centred on 0
    base: np.ndarray  # weight before any data

    def take(self, which: np.ndarray) -> "Components":
        return Components(*(field[which] for field in self))


class Prior(NamedTuple):
    components: Components
    view: View
    counts: np.ndarray  # CpGs in each component
    floor: np.ndarray  # the part of them that no CpG's own data put there
    groups: np.ndarray  # all that were screened, G x K
    in_group: np.ndarray  # screened CpGs in each


def bulk_direction(whiten: np.ndarray) -> np.ndarray:
    """The unit vector along which a change in all cell types moves z."""
    return whiten.sum(axis=1) / np.linalg.norm(whiten.sum(axis=1))


def _across(whiten: np.ndarray) -> np.ndarray:
    return np.eye(len(whiten)) - np.outer(bulk_direction(whiten), bulk_direction(whiten))


def _views(whiten: np.ndarray, blur: np.ndarray) -> list[View]:
    """No blur; the measured one, if any, with a narrow and a wide margin; and a blur that the residuals hide."""
    lost, margins = whiten - whiten @ blur, () if np.allclose(blur, np.eye(len(blur))) else (0.08, 0.2)
    return [
        View("none", whiten, 0 * whiten, 0.08),
        *(View("measured", whiten, lost, stray) for stray in margins),
        View("assumed", whiten, 0.3 * _across(whiten) @ whiten, 0.25),
    ]


def moments(parts: Components, view: View) -> tuple[np.ndarray, ...]:
    """In each component: the mean and covariance of z, those of θ, and the covariance of θ with z."""
    whiten, members = view.whiten, parts.members.astype(float)
    eye, equal = np.eye(len(whiten)), parts.kind == EQUAL
    shape = members[:, :, None] * members[:, None, :] * np.where(equal[:, None, None], 1, eye)
    unit = parts.size / np.sqrt(np.tensordot(shape, whiten.T @ whiten) + (parts.kind == NONE))
    mean = members * (unit * parts.sign)[:, None]
    covariance = shape * (np.where(equal, WIDTH, 1) * unit)[:, None, None] ** 2

    second, across, seen = covariance + mean[:, :, None] * mean[:, None, :], _across(whiten), whiten - view.lost
    specific = np.tensordot(second, whiten.T @ across @ whiten) / (len(eye) - 1)
    noise = np.where(parts.kind == NONE, parts.size, 1)[:, None, None] * eye
    noise += LOST_SD**2 * view.lost @ second @ view.lost.T + view.stray**2 * specific[:, None, None] * across
    cross = covariance @ seen.T
    return mean @ seen.T, seen @ cross + noise, mean, covariance, cross


def learn_prior(z: np.ndarray, df: np.ndarray, whiten: np.ndarray, blur: np.ndarray) -> Prior:
    """Fit the mixture to the CpGs' z. `blur` turns true effects into those seen through the fractions' error.

    CpGs with a clear effect first choose the groups of cell types and the view. The weights are then fitted to a
    sample that favours strong CpGs. Both samples follow the order of the bulk statistic, not that of the rows.
    """
    k, bulk, length = len(whiten), z @ bulk_direction(whiten), (z**2).sum(axis=1)
    evidence, order = np.maximum(bulk**2, length - k - np.sqrt(2 * k)), np.argsort(bulk)  # about χ²₁ under the null
    clear = thin(np.ones(len(z)), order[evidence[order] > 12], SCREEN_CPGS)[0]
    groups, in_group, chosen = _screen_groups(z[clear], df[clear], whiten)
    parts = _dictionary(groups[chosen], np.sqrt(length.max(initial=1)))

    views = _views(whiten, blur)
    scores = [_fit(parts, view, z[clear], df[clear], np.ones(len(clear)), PARSIMONY, 25)[2] for view in views]
    if len(views) > 2:  # the residuals show error in the fractions
        scores[0] -= 2 + EXACT_MARGIN * len(clear)
    rows, stands_for = thin(np.clip(evidence / 9, 0.1, 1), order, int(np.clip(len(z) // 10, *FIT_CPGS)))
    view = views[np.argmax(scores)]
    parsimony = PARSIMONY + BLUR_PARSIMONY * np.trace(np.linalg.solve(whiten, view.lost)) / (k - 1)
    counts, floor, _ = _fit(parts, view, z[rows], df[rows], stands_for, parsimony, 60)
    return Prior(parts, view, counts, floor, groups, in_group)


def _fit(
    parts: Components, view: View, z: np.ndarray, df: np.ndarray, rows: np.ndarray, parsimony: float, steps: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The counts and floor of `fit_counts`, and the penalised log likelihood. Each size is one family."""
    null, (mean, covariance, *_) = parts.kind == NONE, moments(parts, view)
    number = np.where(parts.kind == MANY, 2, np.count_nonzero(parts.members, axis=1))
    penalty = np.where(null, 0, PARSIMONY + parsimony * (number - 1))
    likelihood, top = Densities.of(mean, covariance, -penalty).evaluate(z, df)
    family = np.unique(np.where(null, -parts.size, parts.size), return_inverse=True)[1]
    start = np.where(null, parts.size**-6, 0.1 * parts.base / parts.base.sum())
    counts, floor = fit_counts(likelihood, rows, start * (rows.sum() + 1), parts.base, family, STRENGTH, steps)
    return counts, floor, rows @ (np.log(likelihood @ counts / counts.sum()) + top)


def _subsets(k: int, sizes: list[int]) -> np.ndarray:
    eye = np.eye(k, dtype=int)
    return np.vstack([eye[np.array(list(combinations(range(k), size)))].sum(axis=1) for size in sizes])


def _base(members: np.ndarray) -> np.ndarray:
    """Single cell types are the most likely; subsets of one size share their weight."""
    k, number = members.shape[1], np.count_nonzero(members, axis=1)
    return np.where(number == 1, 2, np.where(number == k, 0.3, 0.5 ** (number - 1) + 0.05)) / special.comb(k, number)


def group_likelihood(groups: np.ndarray, whiten: np.ndarray, z: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Rows x groups: how well one size in all members fits, at the best such size, relative to the best group."""
    directions = groups @ whiten.T
    along = z @ (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T
    misfit = np.log(((z**2).sum(axis=1) + df)[:, None] - along**2) * ((df[:, None] + len(whiten)) / 2)
    misfit += PARSIMONY * np.count_nonzero(groups, axis=1)
    return np.exp(np.maximum(misfit.min(axis=1, keepdims=True) - misfit, -600))


def _screen_groups(z: np.ndarray, df: np.ndarray, whiten: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All groups and opposed pairs, the CpGs that each holds, and which of them enter the mixture."""
    k, pairs = len(whiten), _subsets(len(whiten), [2])
    groups = _subsets(k, [size for size in range(1, k + 1) if special.comb(k, size) < 1000])
    groups = np.vstack([groups, pairs * (3 - 2 * pairs.cumsum(axis=1))])  # the second member as -1
    chosen, base, likelihood = (
        np.isin(groups.sum(axis=1), (1, k)),
        _base(groups),
        group_likelihood(groups, whiten, z, df),
    )
    counts = fit_counts(likelihood, np.ones(len(z)), base, base, np.zeros(len(base), int), STRENGTH, 25)[0]
    others = np.flatnonzero(~chosen)[np.argsort(-counts[~chosen], kind="stable")]
    needed = (np.cumsum(counts[others][::-1]) > UNLISTED * counts.sum()).sum()
    chosen[others[: np.clip(needed, *GROUPS)]] = True
    return groups, counts, chosen


def _dictionary(groups: np.ndarray, longest: float) -> Components:
    k = groups.shape[1]
    sizes = SMALLEST * STEP ** np.arange(np.clip(np.ceil(np.log(longest / SMALLEST) / np.log(STEP)), 2, 20) + 1)
    listed = k if special.comb(k, k // 2) <= LISTED else 2

    def cross(members: np.ndarray, base: np.ndarray, kind: int, sizes: np.ndarray, signs: list[int]) -> Components:
        row, size, sign = (axis.ravel() for axis in np.meshgrid(np.arange(len(members)), sizes, signs, indexing="ij"))
        return Components(members[row], np.full(len(row), kind), size, sign, base[row] / len(signs))

    subsets = _subsets(k, list(range(2, max(listed, 3))))
    blocks = [
        cross(np.zeros((1, k), int), np.ones(1), NONE, np.array(NULL_VARIANCES), [0]),
        cross(groups, _base(groups), EQUAL, sizes, [-1, 1]),
        cross(subsets, _base(subsets), FREE, sizes[1::2], [0]),
        cross(np.ones((1, k), int), np.array([0.5]), MANY, sizes[1:], [0]),
    ]
    return Components(*(np.concatenate(field) for field in zip(*blocks, strict=True)))


def describe_prior(prior: Prior, cell_types: pd.Index) -> dict[str, pd.DataFrame]:
    """The numbers of CpGs that the prior puts in each pattern, and in each pair of cell types."""
    changed = prior.components.kind != NONE
    parts, counts = prior.components.take(changed), prior.counts[changed]
    names = [str(name) for name in cell_types]
    labels = [
        "several, unresolved" if kind == MANY else "all cell types" if all(row) else " + ".join(compress(names, row))
        for row, kind in zip(parts.members.tolist(), parts.kind.tolist(), strict=True)
    ]
    by_sign = counts[:, None] * ((parts.sign * (parts.members >= 0).all(axis=1))[:, None] == [1, -1, 0])
    patterns = pd.DataFrame(by_sign, pd.Index(labels, name="pattern"), ["higher", "lower", "mixed"])
    patterns = patterns.groupby(level=0).sum()
    chance = np.abs(parts.members) * np.where(parts.kind == MANY, INCLUSION, 1)[:, None]
    sharing = (chance.T * counts) @ chance
    np.fill_diagonal(sharing, counts @ chance)
    return {
        "patterns": patterns.assign(cpgs=patterns.sum(axis=1)).sort_values("cpgs", ascending=False),
        "sharing": pd.DataFrame(sharing, cell_types, cell_types),
    }
