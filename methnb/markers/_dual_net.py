"""Markers by a pair of small neural networks."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from methnb.core import Betas
from methnb.errors import InputError, count
from methnb.markers._learning import Seed, complete
from methnb.markers._sorted import at_least, largest, sorted_cells
from methnb.markers._tests import pairwise_limma

MASKS, SAMPLES, SWAPS = 32, 16, 2  # in a batch
MOST_CANDIDATES = 20_000
RATE = 0.002
LEAST_GAIN = 0.05  # in SDs of the loss: near the best mask the selector is flat, and smaller gains are its noise


def dual_net(
    betas: Betas,
    labels: pd.Series,
    *,
    size: int | None = None,
    candidates: Iterable[str] | None = None,
    batches: int = 1000,
    rng: Seed = 0,
) -> pd.Index:
    """The subset of `size` candidates on which a network best tells the cell types apart (Wojtas and Chen 2020).

    An operator network classifies samples from masked CpGs, and a selector network learns its loss under each mask.
    For the first 60% of the `batches` the masks are random; then half of them lie around the selector's best mask.
    That mask is returned, most important CpG first. By default the candidates are those of `pairwise_limma`, and
    `size` is half of them, at most 1,000.

    >>> import methnb as mn
    >>> len(dual_net(*mn.simulate.sorted_cells(300, ["CD4T", "Neu"]), size=5, batches=20))
    5
    """
    cells, random = sorted_cells(betas, labels), np.random.default_rng(rng)
    cpgs = pairwise_limma(cells.betas, labels) if candidates is None else pd.Index(candidates).unique()
    if len(cpgs) > MOST_CANDIDATES:
        raise InputError(f"The dual net takes at most {MOST_CANDIDATES:,} candidates, not {len(cpgs):,}. Preselect.")
    cells = complete(cells, cpgs)
    width = len(cells.betas)
    size = min(width // 2, 1000) if size is None else size
    at_least(1, size=size, batches=batches)
    if size >= width:
        raise InputError(f"size must be under the {count(width, 'candidate CpG')}, but it is {size}.")
    x, y = cells.betas.frame().to_numpy(np.float32).T, cells.indicators.astype(np.float32)
    x = (x - x.mean(axis=0)) / max(x.std(axis=0).mean(), 1e-6)
    # Once the operator is never wrong, its loss says nothing about a mask; this much noise keeps it unsure.
    noise = np.float32(0.25 * np.sqrt(size))
    operator = _Network([2 * width, 60, 30, 20, len(cells.types)], random)
    selector = _Network([width, 100, 50, 10, 1], random)
    selector.weights[0] *= 0.01  # random slopes would outweigh the learnt ones in the ranking
    for batch in range(batches):
        order = random.random((MASKS, width))
        if batch >= 0.6 * batches:
            order[: MASKS // 2] -= _best_mask(selector, size)
        masks = order.argsort(axis=1).argsort(axis=1) < size
        for mask in masks[1 : MASKS // 2] if batch >= 0.6 * batches else ():
            swapped = [
                random.choice(np.flatnonzero(side), min(SWAPS, size, width - size), False) for side in (mask, ~mask)
            ]
            mask[np.concatenate(swapped)] ^= True
        rows = random.choice(len(x), SAMPLES)
        values = x[rows] + noise * random.standard_normal((SAMPLES, width), np.float32)
        inputs = np.empty((MASKS, SAMPLES, 2, width), np.float32)
        inputs[:, :, 0], inputs[:, :, 1] = masks[:, None] * values, masks[:, None]
        targets = np.tile(y[rows], (MASKS, 1))
        logs = log_softmax(operator.forward(inputs.reshape(len(targets), -1) / np.float32(np.sqrt(size))), axis=1)
        operator.learn(np.exp(logs) - targets)
        losses = -(logs * targets).reshape(MASKS, -1).sum(axis=1, keepdims=True)
        selector.learn(selector.forward(_centred(masks, size)) - (losses - losses.mean()) / (losses.std() + 1e-6))
    mask = _best_mask(selector, size)
    return cells.betas.index[largest(np.where(mask, _importance(selector, _centred(mask, size)), np.nan), size)]


def _centred(masks: np.ndarray, size: int) -> np.ndarray:
    return np.atleast_2d(masks - size / masks.shape[-1]).astype(np.float32)


def _importance(selector: "_Network", point: np.ndarray) -> np.ndarray:
    """How fast the predicted loss falls as each CpG is let in."""
    selector.forward(point)
    return -(selector.errors(np.ones((1, 1), np.float32))[0] @ selector.weights[0].T)[0]


def _best_mask(selector: "_Network", size: int) -> np.ndarray:
    """The most important CpGs at the mean mask; then the weakest yields to the best outsider while that pays."""
    mask = np.zeros(len(selector.weights[0]), bool)
    mask[largest(_importance(selector, _centred(mask, 0)), size)] = True
    for _ in range(5):
        importance, other = _importance(selector, _centred(mask, size)), mask.copy()
        other[[np.where(mask, importance, np.inf).argmin(), np.where(mask, -np.inf, importance).argmax()]] ^= True
        now, then = selector.forward(_centred(np.array([mask, other]), size))
        if then > now - LEAST_GAIN:
            break
        mask = other
    return mask


class _Network:
    """A perceptron with tanh hidden layers, trained by Adam."""

    def __init__(self, sizes: list[int], rng: np.random.Generator) -> None:
        self.weights = [rng.normal(0, a**-0.5, (a, b)).astype(np.float32) for a, b in itertools.pairwise(sizes)]
        self.biases = [np.zeros(b, np.float32) for b in sizes[1:]]
        self.moments = [np.zeros((2, *part.shape), np.float32) for part in self.weights + self.biases]
        self.inputs: list[np.ndarray] = []
        self.steps = 0

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.inputs = [x]
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            self.inputs.append(np.tanh(self.inputs[-1] @ weights + biases))
        return self.inputs[-1] @ self.weights[-1] + self.biases[-1]

    def errors(self, error: np.ndarray) -> list[np.ndarray]:
        """The loss's gradient at each layer's output in the last forward pass, given that at the last."""
        errors = [error]
        for weights, x in zip(self.weights[:0:-1], self.inputs[:0:-1], strict=True):
            errors.insert(0, errors[0] @ weights.T * (1 - x**2))
        return errors

    def learn(self, error: np.ndarray) -> None:
        errors, self.steps = self.errors(error / len(error)), self.steps + 1
        gradients = [x.T @ e for x, e in zip(self.inputs, errors, strict=True)] + [e.sum(axis=0) for e in errors]
        rate = RATE * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for part, gradient, (mean, square) in zip(self.weights + self.biases, gradients, self.moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            part -= rate * mean / (np.sqrt(square) + 1e-8)
