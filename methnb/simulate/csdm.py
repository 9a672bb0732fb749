"""Studies of mixed tissue with known cell-type-specific effects, after Li and Kuan (2025)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methnb import deconv
from methnb.errors import InputError, choose, count, listing, unknown
from methnb.simulate.csdm_scenarios import SCENARIOS, Scenario
from methnb.simulate.csdm_sources import CellMoments, Cohort, blood_cohort, bundled_moments
from methnb.simulate.profiles import Seed

Source = CellMoments | Cohort
GROUPS = ("all", "dominant", "one", "pair", "subset")
REFERENCE_DONORS = 6
_FURTHEST = 20  # SDs; heavy tails would else give the odd beta of 10, which every method refuses
_ROWS = 4096  # drawn at a time, so that a whole array needs no second copy


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedStudy:
    """Run a method as `method(study.betas, study.samples, study.fractions, **study.model)`.

    `truth` is CpGs x cell types: the effect in betas, case minus control, and 0 where there is none. `fractions` are
    what an analyst would have, which may not be `true_fractions`. `reference` has the marker CpGs of a simulated
    tissue, averaged over other donors; for a real cohort it has no rows.
    """

    betas: pd.DataFrame
    samples: pd.DataFrame
    fractions: pd.DataFrame
    truth: pd.DataFrame
    true_fractions: pd.DataFrame
    reference: pd.DataFrame
    model: dict[str, Any]
    scenario: Scenario

    @property
    def groups(self) -> pd.Series:
        """The phenotype for figures: a categorical that starts with the control, or the quantity."""
        values = self.samples[self.model["phenotype"]]
        return values if self.scenario.continuous else values.astype(pd.CategoricalDtype(["control", "case"]))

    def summary(self) -> pd.DataFrame:
        """For each cell type: its fractions, their error, and its effects in the cells and in the mixture."""
        sizes = self.truth.abs().where(self.truth != 0)
        return pd.DataFrame(
            {
                "mean fraction": self.true_fractions.mean(),
                "SD of fraction": self.true_fractions.std(),
                "RMSE of given fraction": np.sqrt(((self.fractions - self.true_fractions) ** 2).mean()),
                "higher": (self.truth > 0).sum(),
                "lower": (self.truth < 0).sum(),
                "median size": sizes.median(),
                "median size in the mixture": sizes.median() * self.true_fractions.mean(),
            }
        ).rename_axis("cell type")

    def __repr__(self) -> str:
        size = f"{count(len(self.betas), 'CpG')} x {count(len(self.samples), 'sample')}"
        return f"Simulated study, {size}\n{self.summary().to_string(float_format='{:.3g}'.format)}"


def as_scenario(scenario: str | Scenario) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else choose("scenario", scenario, SCENARIOS)


def source_for(scenario: Scenario, source: Source | None = None) -> Source:
    """The given source if it suits the scenario; by default the bundled profiles, or the real blood cohort."""
    if source is None:
        source = bundled_moments(tuple(scenario.ranges), scenario.n_cpgs) if scenario.ranges else blood_cohort()
    if not isinstance(source, CellMoments if scenario.ranges else Cohort):
        needed = "cell_moments(betas, labels)" if scenario.ranges else "real_cohort(betas, fractions)"
        raise InputError(f"The source of this scenario must come from mn.simulate.{needed}.")
    if isinstance(source, Cohort):
        if scenario.n_samples > len(source.fractions):
            raise InputError(f"The cohort has {len(source.fractions)} samples: lower n_samples ({scenario.n_samples}).")
    elif lacking := [name for name in scenario.ranges if name not in source.means]:
        raise InputError(
            f"The scenario needs sorted {listing(lacking)}, but the samples are labelled "
            f"{listing(source.means.columns, 15)}. Rename the labels, or change the scenario's ranges."
        )
    if scenario.n_cpgs > len(source.sd):
        raise InputError(f"The source has {count(len(source.sd), 'usable CpG')}: lower n_cpgs ({scenario.n_cpgs:,}).")
    return source


def csdm_study(
    scenario: str | Scenario = "450k", source: Source | None = None, *, rng: Seed = 0, **changes: Any
) -> SimulatedStudy:
    """Simulate one replicate of a scenario: a name in `SCENARIOS` or a `Scenario`, with `changes` to its settings.

    A sample's beta at CpG c is Σₖ wₖ(μₖ + βₖx + σeₖ), with fractions w, phenotype x, effects β and standard normal e.
    μ and σ come from `source`. The sum of the noise terms is drawn at once, which has the same distribution. Marker
    CpGs are in every replicate (up to half of it) and carry no effect; the others are drawn anew. The first half of
    the samples are cases. In a real cohort, random samples get random labels and Σₖ wₖβₖx is added to their betas.

    >>> study = csdm_study("epic_2b", n_cpgs=1000, n_samples=40, snr=11)
    >>> (study.truth != 0).sum().to_dict()
    {'Neu': 0, 'CD4T': 50, 'CD8T': 50, 'Mono': 50, 'Bcell': 0, 'NK': 0}
    """
    design = as_scenario(scenario).change(**changes)
    source, random = source_for(design, source), np.random.default_rng(rng)
    n = design.n_samples
    x = random.normal(0, 0.5, n) if design.continuous else (np.arange(n) < n // 2).astype(float)
    if isinstance(source, Cohort):
        rows = np.sort(random.choice(len(source.sd), design.n_cpgs, replace=False))
        columns = random.choice(len(source.fractions), n, replace=False)
        fractions, values = source.fractions.iloc[columns], source.betas.to_numpy()[np.ix_(rows, columns)]
        reference = fractions.iloc[:0]
    else:
        fractions = _draw_fractions(design, x, random)
        rows, values, reference = _draw_mixtures(design, source, fractions, random)
    sd, weights = source.sd.iloc[rows].rename_axis("cpg"), fractions.to_numpy()
    sizes = _draw_effects(design, fractions.mean(), ~sd.index.isin(reference.index), random)
    truth = pd.DataFrame(sizes * sd.to_numpy()[:, None], sd.index, fractions.columns)

    samples, model = _describe_samples(design, x, fractions.index, random)
    slopes = random.normal(0, design.confounding, len(sd)) * sd.to_numpy()
    terms = np.column_stack([truth, slopes])
    variables = np.vstack([weights.T * x, (samples["age"] - samples["age"].mean()) / samples["age"].std()])
    for start in range(0, len(values), _ROWS):
        block = values[start : start + _ROWS]
        block += terms[start : start + _ROWS] @ variables
        if design.clip:
            block.clip(0, 1, out=block)
        if design.missing:
            block[random.random(block.shape) < design.missing] = np.nan
    betas = pd.DataFrame(values, sd.index, fractions.index, copy=False)

    given = deconv.rpc(betas, reference).fractions if design.estimate_fractions else fractions
    if design.fraction_noise:
        noisy = (given + random.normal(0, design.fraction_noise, given.shape)).clip(lower=0)
        given = noisy.div(noisy.sum(axis=1), axis=0)
    return SimulatedStudy(betas, samples, given, truth, fractions, reference, model, design)


def _draw_fractions(design: Scenario, x: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    low, high = np.array(list(design.ranges.values()), float).T
    factors = np.array([design.shift.get(name, 1.0) for name in design.ranges])
    raw = random.uniform(low, high, (len(x), len(low))) * factors ** x[:, None]
    ids = pd.Index([f"sim{number + 1:04}" for number in range(len(x))], name="sample")
    return pd.DataFrame(raw / raw.sum(axis=1, keepdims=True), ids, list(design.ranges))


def _draw_mixtures(
    design: Scenario, source: CellMoments, fractions: pd.DataFrame, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """The source's rows that were drawn, their betas without effects, and a reference at the markers."""
    markers = random.permutation(source.sd.index.get_indexer(source.markers))[: design.n_cpgs // 2]
    others = random.choice(np.delete(np.arange(len(source.sd)), markers), design.n_cpgs - len(markers), replace=False)
    rows = np.r_[np.sort(markers), np.sort(others)]
    means, sd = source.means.iloc[rows][fractions.columns], source.sd.to_numpy()[rows, None]
    ratios = np.array([design.sd_ratios.get(name, 1.0) for name in fractions])
    scale = np.linalg.norm(fractions * ratios, axis=1)
    scale *= random.lognormal(-(design.array_spread**2), design.array_spread, len(scale))  # its mean square is 1
    values, df = means.to_numpy() @ fractions.to_numpy().T, design.tail_df
    for start in range(0, len(values), _ROWS):
        block = values[start : start + _ROWS]
        if df < math.inf:
            noise = (random.standard_t(df, block.shape) * math.sqrt(1 - 2 / df)).clip(-_FURTHEST, _FURTHEST)
        else:
            noise = random.standard_normal(block.shape)
        block += noise * sd[start : start + _ROWS] * scale
    error = random.normal(0, sd[: len(markers)] * ratios / math.sqrt(REFERENCE_DONORS))
    return rows, values, (means.iloc[: len(markers)] + error).clip(0, 1).rename_axis("cpg")


def _draw_effects(design: Scenario, abundance: pd.Series, free: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Effects in units of σ, CpGs x cell types, on disjoint sets of the `free` CpGs."""
    numbers = [math.ceil(round(share * len(free), 6)) for share in design.effects.values()]
    if sum(numbers) > free.sum():
        raise InputError(
            f"The effects need {sum(numbers):,} CpGs, but only {free.sum():,} are not markers. Lower the shares."
        )
    active = np.zeros((len(free), len(abundance)), bool)
    sets = np.split(random.permutation(np.flatnonzero(free)), np.cumsum(numbers, dtype=int))
    for group, rows in zip(design.effects, sets, strict=False):
        active[rows] = _members(group, abundance, len(rows), random)
    shape = active.shape if design.independent else (len(active), 1)
    sizes = np.where(random.random(shape) < design.share_negative, -1.0, 1.0) * design.snr
    if design.sizes != "fixed":
        normal = random.standard_normal(shape)
        sizes *= np.abs(normal) if design.sizes == "normal" else np.exp(0.5 * normal)
    return np.where(active, sizes, 0.0)


def _members(group: str, abundance: pd.Series, number: int, random: np.random.Generator) -> np.ndarray:
    types = abundance.index
    if group in ("one", "pair", "subset"):
        members = {"one": 1, "pair": 2}.get(group) or 1 + random.binomial(len(types) - 1, 0.35, (number, 1))
        return random.random((number, len(types))).argsort(axis=1) < members
    names = {"all": list(types), "dominant": [abundance.idxmax()]}.get(group, group.split("+"))
    for name in names:
        if name not in types:
            raise unknown("cell type or group of effects", name, [*types, *GROUPS])
    return types.isin(names)


def _describe_samples(
    design: Scenario, x: np.ndarray, ids: pd.Index, random: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The sample sheet, and the arguments that give a method the right model."""
    age = np.round(random.normal(50 + 8 * x * bool(design.confounding), 10), 1)
    name, values = ("exposure", x) if design.continuous else ("disease", np.where(x == 1, "case", "control"))
    model: dict[str, Any] = {"phenotype": name} if design.continuous else {"phenotype": name, "control": "control"}
    return pd.DataFrame({name: values, "age": age}, ids), model | (
        {"covariates": ["age"]} if design.confounding else {}
    )
