"""Reduced-representation bisulfite counts with known differences, after the design of Budkina et al. (2023)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from methnb.core.counts import Counts
from methnb.errors import InputError, choose


class Layout(NamedTuple):
    chrom: str
    controls: int
    cases: int
    read_length: int
    level: tuple[float, float]  # the range of the samples' mean levels
    depth: tuple[float, float]  # and of their mean depths
    variance: float | None  # of the baseline level as published; None for μ(1 - μ)/2


DESIGNS = {
    "human": Layout("chr22", 16, 16, 100, (0.65, 0.65), (30, 30), 0.01),
    "mouse": Layout("chr19", 11, 12, 50, (0.383, 0.419), (17, 58), None),
}
DIFFERENCES = (0.10, 0.15, 0.20, 0.30)
CONVERSION = 0.998


class SimulatedCounts(NamedTuple):
    counts: Counts  # unfiltered
    samples: pd.DataFrame  # `group` is control or case
    truth: pd.Series  # the expected case minus control at each site; 0 outside the changed islands


def rrbs_study(
    design: str = "human",
    *,
    difference: float = 0.2,
    n_sites: int = 10_000,
    n_controls: int | None = None,
    n_cases: int | None = None,
    changed: float = 0.1,
    dispersion: float = 0.05,
    depth_cv: float = 1.0,
    as_published: bool = False,
    rng: int | np.random.Generator = 0,
) -> SimulatedCounts:
    """Counts at CpGs on generated restriction fragments, for the "human" (16 + 16) or "mouse" (11 + 12) design.

    The sites of a fragment share a gamma distributed depth, whose SD over its mean is `depth_cv`; 1 is the paper's
    exponential. A share `changed` of the islands differs in cases, half of them upwards. By default each site has a
    baseline near its island's, samples vary around it with beta `dispersion`, and cases are shifted by exactly
    `difference`; 0 gives a null.

    `as_published` draws levels as RRBSsim did for the paper: independently, with no baselines, and with cases in the
    changed islands methylated more often too. The true differences are then far from the nominal one.

    >>> counts, samples, truth = rrbs_study(n_sites=500, difference=0.3)
    >>> counts.shape, sorted(set(truth.round(2)))
    ((500, 32), [-0.3, 0.0, 0.3])
    """
    layout, rng = choose("design", design, DESIGNS), np.random.default_rng(rng)
    sizes = [layout.controls if n_controls is None else n_controls, layout.cases if n_cases is None else n_cases]
    if not (
        0 <= difference <= 0.33 and 0 <= changed <= 1 and 0 < dispersion < 1 and min(n_sites, depth_cv, *sizes) > 0
    ):
        raise InputError(
            "The simulation needs a difference from 0 to 0.33, changed from 0 to 1, a dispersion between 0 and 1, and "
            "a positive depth_cv and number of sites, controls and cases."
        )
    case = np.repeat([False, True], sizes)
    position, fragment, island = _positions(n_sites, layout.read_length, rng)
    islands = island.max() + 1
    direction, chosen = np.zeros(islands), rng.permutation(islands)[: 2 * int(np.ceil(changed * islands / 2))]
    direction[chosen] = np.resize([1, -1], len(chosen)) * (difference > 0)
    shift = difference * direction[island]
    if as_published:
        level, truth = _published_levels(layout, shift, case, rng)
    else:
        centre = special.logit(np.mean(layout.level)) + 1.5 * rng.standard_normal(islands)
        baseline = special.expit(centre[island] + 0.4 * rng.standard_normal(n_sites))
        baseline = 0.02 + (0.96 - np.abs(shift)) * baseline + np.maximum(-shift, 0)  # leaves room for the shift
        mean, precision = baseline[:, None] + shift[:, None] * case, 1 / dispersion - 1
        level, truth = rng.beta(mean * precision, (1 - mean) * precision), shift
    depths = rng.gamma(
        depth_cv**-2, rng.uniform(*layout.depth, len(case)) * depth_cv**2, (fragment.max() + 1, len(case))
    )
    coverage = depths.astype(np.int32)[fragment]
    methylated = rng.binomial(coverage, 1 - CONVERSION * (1 - level)).astype(np.int32)
    groups = np.where(case, "case", "control")
    ids = pd.Index([f"{group}{j + 1:02d}" for j, group in enumerate(groups)], name="sample")
    sites = pd.DataFrame({"chrom": layout.chrom, "position": position})
    counts = Counts(sites, pd.DataFrame(methylated, columns=ids), pd.DataFrame(coverage, columns=ids))
    return SimulatedCounts(counts, pd.DataFrame({"group": groups}, ids), pd.Series(truth, name="difference"))


def _positions(n_sites: int, read_length: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Position, fragment and island of each site. Fragments of 40-220 bp are read from both ends."""
    fragments = n_sites // 2 + 20
    length = rng.integers(40, 221, fragments)
    opens_island = rng.random(fragments) < 0.35
    gap = np.where(opens_island, 500 + rng.exponential(3000, fragments), rng.exponential(40, fragments)).astype(int)
    fragment = np.repeat(np.arange(fragments), 2 + rng.poisson(length / 18))
    offset = 2 * rng.integers(length[fragment] // 2)
    read = np.minimum(offset, length[fragment] - offset) < read_length
    position, first = np.unique((np.cumsum(length + gap)[fragment] - offset + 10_000)[read], return_index=True)
    fragment = fragment[read][first][:n_sites]
    return position[:n_sites], fragment, np.cumsum(opens_island)[fragment] - opens_island[0]


def _published_levels(
    layout: Layout, shift: np.ndarray, case: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    own, shifted = rng.uniform(*layout.level, len(case)), (shift[:, None] != 0) & case
    mean = own + shift[:, None] * case
    precision = np.where(shifted | (layout.variance is None), 1, mean * (1 - mean) / (layout.variance or 1) - 1)
    level = rng.beta(mean * precision, (1 - mean) * precision)
    level *= rng.random(mean.shape) < np.where(shifted, 0.99, 0.67)
    return level, np.where(shift != 0, 0.99 * (own.mean() + shift) - 0.67 * own.mean(), 0.0)
