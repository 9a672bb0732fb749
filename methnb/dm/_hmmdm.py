"""HMM-DM: a hidden Markov model of lower, equal and higher methylation."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Names, SiteResult, walk
from methnb.core.counts import Counts, count_inputs
from methnb.dm._result import NO_READS, TESTED, count_result, mean_ratios, refuse_covariates
from methnb.errors import InputError
from methnb.stats.linalg import kernel

CHAIN = 200  # consecutive sites that share a transition matrix
TASK = 5 * CHAIN  # sites that share a random stream, whatever the block size
NEAR_ZERO, NEAR_ONE = np.array([0.010, 0.011, 0.012, 0.013]), np.array([0.990, 0.992, 0.993, 0.994])


def hmmdm(
    counts: Counts,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    sweeps: int = 60,
    min_posterior: float = 0.95,
    rng: int | np.random.Generator = 0,
) -> SiteResult:
    """Sample each site's state from the groups' ratios and its neighbours' states (Yu and Sun 2016).

    A differential state has one group high and the other low. Depth and distance play no part. The second half of the
    `sweeps` gives the probabilities `lower` and `higher` (in cases), so at the original's 60 they are multiples of
    1/30 and vary with `rng`. `statistic` is higher minus lower; `called` marks the sites where one of them reaches
    `min_posterior`. `difference` is case minus control of the mean ratios. It takes no covariates.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300)
    >>> "pvalue" in hmmdm(counts, samples, phenotype="group", control="control").table
    False
    """
    refuse_covariates("HMM-DM", covariates, "methylkit or radmeth")
    if sweeps < 2 or not 0.5 <= min_posterior <= 1:
        raise InputError(
            f"HMM-DM needs 2 sweeps or more, and min_posterior from 0.5 to 1; got {sweeps}, {min_posterior}."
        )
    inputs = count_inputs("HMM-DM", counts, samples, all_levels=False, phenotype=phenotype, control=control, case=case)
    (means,) = walk(partial(_means, inputs.members), *inputs.reads)
    tested = ~np.isnan(means).any(axis=1)
    edges = [0]
    for start, stop in itertools.pairwise(inputs.chromosome_edges):
        edges += [*(start + np.flatnonzero(tested[start:stop])[TASK::TASK]).tolist(), stop]
    sample = partial(_block, inputs.members, sweeps, int(np.random.default_rng(rng).integers(2**63)))
    lower, higher = walk(sample, *inputs.reads, *inputs.places, tested, edges=edges, label="HMM-DM")
    columns = {"statistic": higher - lower, "means": means, "lower": lower, "higher": higher}
    columns["called"] = np.maximum(lower, higher) >= min_posterior
    return count_result(
        "hmmdm",
        inputs,
        columns,
        np.where(tested, np.int8(TESTED), np.int8(NO_READS)),
        rule=f"a posterior of at least {min_posterior:g}, with no control of errors",
        parameters={"sweeps": sweeps, "min_posterior": min_posterior},
    )


def _means(members: np.ndarray, x: np.ndarray, n: np.ndarray) -> tuple[np.ndarray]:
    return (mean_ratios(x, n, members),)


def _block(members: np.ndarray, sweeps: int, seed: int, *block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, n, chromosome, position, tested = block
    rng = np.random.default_rng([seed, chromosome[0], position[0]])
    y, seen, pick = np.round(x / np.maximum(n, 1), 4)[tested], n[tested] > 0, rng.integers(4, size=n[tested].shape)
    y = np.where(y == 0, NEAR_ZERO[pick], np.where(y == 1, NEAR_ONE[pick], y))
    sums = np.stack([seen @ members, np.log(y) * seen @ members, np.log1p(-y) * seen @ members], axis=1)
    visits = np.full((len(x), 3), np.nan)
    visits[tested] = _sample(sums, sweeps, rng) / (sweeps - sweeps // 2)
    return visits[:, 0], visits[:, 2]


@kernel
def _log_density(value: float, other: float, size: float, logs: float) -> float:
    """Of one shape of a beta distribution, given the `other` shape; or given that it is 1, if `other` is 0."""
    if other == 0:
        return size * np.log(value) + value * logs
    return size * (math.lgamma(value + other) - math.lgamma(value)) + value * logs - np.log(value + other)


@kernel
def _slice(value: float, other: float, size: float, logs: float, rng: np.random.Generator) -> float:
    """One step of slice sampling. The density has one mode, so shrinking its whole range equals stepping out."""
    low, high = (1.0, 10.0) if other == 0 else (0.0, 100 - other)
    level = _log_density(value, other, size, logs) + np.log(rng.random())
    for _ in range(100):
        trial = low + (high - low) * rng.random()
        if _log_density(trial, other, size, logs) >= level:
            return trial
        low, high = (trial, high) if trial < value else (low, trial)
    return value


@kernel
def _sample(sums: np.ndarray, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Visits to the states lower, equal and higher. `sums` is sites x (samples, Σ ln y, Σ ln(1 - y)) x groups."""
    visits, transition, weight = np.zeros((len(sums), 3)), np.empty((3, 3)), np.empty(3)
    shapes, state = np.full((len(sums), 6), 4.0), np.empty(len(sums), np.int64)
    for start in range(0, len(sums), CHAIN):
        stop = min(start + CHAIN, len(sums))
        for i in range(start, stop):
            state[i] = int(3 * rng.random())
        for sweep in range(sweeps):
            transition[:] = 10.0
            for i in range(start + 1, stop):
                transition[state[i - 1], state[i]] += 1
            for s in range(3):
                for t in range(3):
                    weight[t] = rng.standard_gamma(transition[s, t])
                for t in range(3):
                    transition[s, t] = weight[t] / (weight[0] + weight[1] + weight[2])
            left = 0  # the left neighbour's state in the previous sweep
            for i in range(start, stop):
                size, ones = sums[i, 0, 0] + sums[i, 0, 1], sums[i, 1, 0] + sums[i, 1, 1]
                zeros = sums[i, 2, 0] + sums[i, 2, 1]
                a = shapes[i, 4] = _slice(shapes[i, 4], shapes[i, 5], size, ones, rng)
                b = shapes[i, 5] = _slice(shapes[i, 5], a, size, zeros, rng)
                weight[:] = 0.0
                weight[1] = size * (math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))
                weight[1] += (a - 1) * ones + (b - 1) * zeros
                for k in range(4):  # each group, in the lower and in the higher state
                    group, higher = k % 2, k // 2
                    logs = sums[i, 1 if group == higher else 2, group]
                    shapes[i, k] = _slice(shapes[i, k], 0.0, sums[i, 0, group], logs, rng)
                    weight[2 * higher] += _log_density(shapes[i, k], 0.0, sums[i, 0, group], logs) - logs
                top = max(weight[0], weight[1], weight[2])
                for s in range(3):
                    weight[s] = np.exp(weight[s] - top) * (transition[left, s] if i > start else 1.0)
                    weight[s] *= transition[s, state[i + 1]] if i + 1 < stop else 1.0
                draw, left = rng.random() * (weight[0] + weight[1] + weight[2]), state[i]
                state[i] = 0 if draw < weight[0] else 1 if draw < weight[0] + weight[1] else 2
                visits[i, state[i]] += sweep >= sweeps // 2
    return visits
