"""Mixtures of multivariate t distributions whose components are fixed and whose weights are learned."""

from typing import NamedTuple

import numpy as np

DISCOUNT = 1.0
FAMILY_FLOOR = 0.1  # rows that each family keeps, so that a lone strong row can still be explained


class Densities(NamedTuple):
    """C densities in K dimensions. Each squared distance is linear in the products of pairs of [1, z]."""

    forms: np.ndarray  # C x pairs
    pairs: tuple[np.ndarray, np.ndarray]
    log_scale: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray, log_weight: np.ndarray | float = 0.0) -> "Densities":
        k = mean.shape[1]
        centre = np.concatenate([-mean[:, :, None], np.broadcast_to(np.eye(k), covariance.shape)], axis=2)
        first, second = np.tril_indices(k + 1)
        forms = (centre.mT @ np.linalg.inv(covariance) @ centre)[:, first, second] * np.where(first == second, 1, 2)
        return cls(forms, (first, second), log_weight - 0.5 * np.linalg.slogdet(covariance)[1])

    def evaluate(self, z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows x C likelihoods over each row's largest, and the log of that largest, up to a constant."""
        padded = np.column_stack([np.ones(len(z)), z]) / np.sqrt(df)[:, None]
        values = (padded[:, self.pairs[0]] * padded[:, self.pairs[1]]) @ self.forms.T
        values += 1
        np.log(values, out=values)
        values *= -0.5 * (df[:, None] + z.shape[1])
        values += self.log_scale
        top = values.max(axis=1)
        values -= top[:, None]
        return np.exp(np.maximum(values, -600, out=values), out=values), top


def thin(importance: np.ndarray, order: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """About `size` rows, taken at even steps along `order` in proportion to importance, and how many each stands for.

    >>> thin(np.ones(6), np.arange(6), 3)
    (array([0, 2, 4]), array([2., 2., 2.]))
    """
    if len(order) <= size:
        return order, np.ones(len(order))
    chance = importance[order]
    for _ in range(10):
        chance = np.minimum(chance * size / chance.sum(), 1)
    taken = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
    return order[taken], 1 / chance[taken]


def fit_counts(
    likelihood: np.ndarray,
    rows: np.ndarray,
    start: np.ndarray,
    base: np.ndarray,
    family: np.ndarray,
    strength: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """How many rows each component holds, and how many of those it owes to the prior alone.

    Row i of the likelihoods stands for `rows[i]` rows. The share of each `family` of components is free. Within a
    family, the shares have a Dirichlet prior worth `strength` rows, centred on `base`. This is EM with Nesterov's
    momentum and a fixed number of steps, so that rounding cannot change when it stops. At the end each component gives
    up to one row back to its family's prior, which matters where many components hold a few rows each.
    """
    base = base / np.bincount(family, base)[family]
    likelihood = np.maximum(likelihood, 1e-20, dtype=np.float32)  # halves the memory that each step reads
    counts = ahead = start
    for step in range(steps):
        weights = np.maximum(ahead, 1e-10).astype(np.float32)
        held = weights * ((rows / (likelihood @ weights)).astype(np.float32) @ likelihood)
        total = np.bincount(family, held)[family] + FAMILY_FLOOR
        floor = strength * base * total / (total + strength)
        previous, counts = counts, held * total / (total + strength) + floor
        ahead = counts * np.clip(counts / previous, 0.5, 2) ** (step / (step + 3))
    taken = np.minimum(counts - floor, DISCOUNT)
    spread = base * np.bincount(family, taken)[family]
    return counts - taken + spread, floor + spread
