"""The designs of simulated cell-type-specific studies: Li and Kuan's (2025), and harder ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from methnb import parameters
from methnb.errors import InputError, choose, unknown

SIZES = ("fixed", "normal", "lognormal")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The design of a study. σ is a CpG's SD between donors within a cell type.

    ranges: each cell type's fraction is uniform on its range, before a sample's fractions are scaled to sum to 1.
        Empty for a real cohort, which brings its own fractions and noise.
    effects: the share of all CpGs that change in each group of cell types. A group is a cell type, several joined
        by "+", "all", "dominant" (the most abundant), or drawn anew for each CpG: "one", "pair", "subset".
    snr: the size of an effect in units of σ.
    sizes: "fixed"; "normal", the magnitude of a normal with SD `snr`; or "lognormal", median `snr` and log SD 0.5.
    share_negative: the chance that an effect lowers methylation.
    independent: draw size and sign for each changed cell type of a CpG, not once for the CpG.
    sd_ratios: cell types whose SD is this multiple of σ.
    tail_df: noise follows Student's t with these degrees of freedom, scaled to the same variance and cut at 20 SDs.
    array_spread: the log SD of a factor on each sample's noise.
    shift: factors on the fractions of cases.
    estimate_fractions: methods get fractions from RPC, with a reference averaged over six other donors.
    fraction_noise: the SD of noise on the fractions that methods get, which are then cut at 0 and rescaled.
    continuous: the phenotype is a normal `exposure` with SD 0.5, as a balanced 0/1 phenotype has.
    confounding: the SD over CpGs of the effect of one SD of `age` on the mixture, in σ. Cases are then older.
    missing: the share of betas that are missing.
    clip: cut betas to [0, 1].
    """

    description: str = ""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    effects: Mapping[str, float] = field(default_factory=dict)
    n_cpgs: int = 10_000
    n_samples: int = 200
    snr: float = 7.0
    sizes: str = "fixed"
    share_negative: float = 0.0
    independent: bool = False
    sd_ratios: Mapping[str, float] = field(default_factory=dict)
    tail_df: float = math.inf
    array_spread: float = 0.0
    shift: Mapping[str, float] = field(default_factory=dict)
    estimate_fractions: bool = False
    fraction_noise: float = 0.0
    continuous: bool = False
    confounding: float = 0.0
    missing: float = 0.0
    clip: bool = False

    def __post_init__(self) -> None:
        choose("distribution of sizes", self.sizes, dict.fromkeys(SIZES))
        for name in (*self.sd_ratios, *self.shift) if self.ranges else ():
            choose("cell type", name, self.ranges)
        spreads = (self.snr, self.array_spread, self.fraction_noise, self.confounding)
        simulated_only = self.sd_ratios or self.shift or self.estimate_fractions or self.array_spread
        rules = {
            "n_cpgs must be at least 1, and n_samples at least 4": self.n_cpgs >= 1 and self.n_samples >= 4,
            "ranges needs at least two cell types": len(self.ranges) != 1,
            "each range must be two numbers, rising from 0 or more": all(
                len(ends) == 2 and 0 <= ends[0] < ends[1] < math.inf for ends in self.ranges.values()
            ),
            "the shares in effects must lie between 0 and 1": all(0 <= share <= 1 for share in self.effects.values()),
            "snr, array_spread, fraction_noise and confounding must be 0 or more": all(
                0 <= value < math.inf for value in spreads
            ),
            "share_negative and missing must lie between 0 and 1": 0 <= self.share_negative <= 1 > self.missing >= 0,
            "tail_df must exceed 2, or the noise has no variance": self.tail_df > 2,
            "the factors in sd_ratios and shift must be positive": all(
                0 < factor < math.inf for factor in (*self.sd_ratios.values(), *self.shift.values())
            ),
            "a real cohort keeps its own noise and composition, so sd_ratios, tail_df, array_spread, shift and "
            "estimate_fractions do not apply": self.ranges or not (simulated_only or self.tail_df < math.inf),
        }
        for rule, met in rules.items():
            if not met:
                raise InputError(f"In a scenario, {rule}.")

    def change(self, description: str | None = None, **changes: Any) -> "Scenario":
        """A copy with other settings.

        >>> SCENARIOS["450k"].change(snr=11, n_samples=100).snr
        11
        """
        known = [item.name for item in fields(self)]
        for name in changes:
            if name not in known:
                raise unknown("scenario setting", name, known)
        return replace(self, description=description or self.description, **changes)

    def settings(self) -> pd.DataFrame:
        """The settings that differ from the defaults, and always the sizes, as a table of text."""
        plain, shown = Scenario(), {}
        for name, value in vars(self).items():
            if name != "description" and (value != getattr(plain, name) or name in ("n_cpgs", "n_samples", "snr")):
                shown[name] = "; ".join(f"{k}: {v}" for k, v in value.items()) if isinstance(value, Mapping) else value
        return pd.DataFrame({"setting": list(shown), "value": list(map(str, shown.values()))})

    def parse(self, settings: Mapping[str, Any]) -> "Scenario":
        """`change`, for settings that arrive as text from a command line or a profile.

        >>> SCENARIOS["450k"].parse({"shift": {"CD4T": "0.6"}, "clip": "yes"}).shift
        {'CD4T': 0.6}
        """
        kinds = {item.name: item.type.__name__ for item in fields(self)}  # type: ignore[union-attr]
        declared = {
            name: parameters.Parameter(kind.replace("Mapping", "dict"), None, "") for name, kind in kinds.items()
        }
        changes = parameters.check(settings, declared)
        for name, table in changes.items():
            if isinstance(table, dict):
                entry = parameters.Parameter("list[float]" if name == "ranges" else "float", None, "")
                changes[name] = parameters.check(table, dict.fromkeys(table, entry))
        return self.change(**changes)


_TISSUE = Scenario(
    description="Li and Kuan's 450k design: 5% of CpGs rise in each of Epi, CD4T and Mono",
    ranges={"Epi": (0.3, 0.4), "Fib": (0.35, 0.45), "CD4T": (0.1, 0.2), "Mono": (0, 0.1), "Bcell": (0, 0.1)},
    effects={"Epi": 0.05, "CD4T": 0.05, "Mono": 0.05},
)
_BLOOD = Scenario(
    ranges={"Neu": (0.4, 0.6), "CD4T": (0.2, 0.3), "CD8T": (0.05, 0.15)}
    | dict.fromkeys(("Mono", "Bcell", "NK"), (0, 0.1)),
    n_cpgs=20_000,
)
_APART = {"CD4T": 0.05, "CD8T": 0.05, "Mono": 0.05}
_TOGETHER = {"CD4T": 0.025, "CD8T": 0.025, "CD4T+CD8T": 0.025, "Mono": 0.05}
_MINOR = ("CD4nv", "CD4mem", "Treg", "CD8nv", "CD8mem", "Bnv", "Bmem", "NK", "Mono", "Eos", "Bas")
_SPREAD: dict[str, Any] = {"sizes": "lognormal", "share_negative": 0.5}
_SHIFTED: dict[str, Any] = {"fraction_noise": 0.02, "shift": {"CD4T": 0.6}}
_REAL = Scenario(n_cpgs=500, n_samples=300)

PAPER_SCENARIOS = {
    "450k": _TISSUE,
    "epic_1a": _BLOOD.change("EPIC 1a: effects in Neu, CD4T, CD8T and Mono", effects={"Neu": 0.05, **_APART}),
    "epic_1b": _BLOOD.change("EPIC 1b: as 1a, with half shared by CD4T and CD8T", effects={"Neu": 0.05, **_TOGETHER}),
    "epic_2a": _BLOOD.change("EPIC 2a: effects in CD4T, CD8T and Mono", effects=_APART),
    "epic_2b": _BLOOD.change("EPIC 2b: as 2a, with half shared by CD4T and CD8T", effects=_TOGETHER),
}
SCENARIOS = PAPER_SCENARIOS | {
    "unequal_variances": _TISSUE.change(
        "The SD differs fourfold between cell types", sd_ratios={"Epi": 1.4, "Fib": 0.7, "Mono": 2.0, "Bcell": 0.5}
    ),
    "spread_sizes": _TISSUE.change("Log-normal sizes, both signs", **_SPREAD),
    "subsets": _TISSUE.change(
        "Random subsets of cell types; normal sizes and both signs in each",
        effects={"subset": 0.15},
        sizes="normal",
        share_negative=0.5,
        independent=True,
    ),
    "pairs": _TISSUE.change(
        "Random pairs of cell types share an effect; spread sizes", effects={"pair": 0.15}, **_SPREAD
    ),
    "shared": _TISSUE.change("Most effects are shared by all cell types", effects={"all": 0.12, "one": 0.03}),
    "shared_small": _TISSUE.change("Mostly shared effects, at SNR 3", effects={"all": 0.12, "one": 0.03}, snr=3.0),
    "dominant": _TISSUE.change(
        "Large effects in the most abundant type", effects={"dominant": 0.1}, snr=10.0, **_SPREAD
    ),
    "sparse": _TISSUE.change("Only 0.5% of CpGs change; spread sizes", effects={"one": 0.005}, **_SPREAD),
    "heavy_tails": _TISSUE.change("Noise follows t with 3 degrees of freedom", tail_df=3.0),
    "noisy_arrays": _TISSUE.change("Some arrays are noisier than others", array_spread=0.4, tail_df=5.0),
    "estimated_fractions": _TISSUE.change("Fractions are estimated by RPC", estimate_fractions=True),
    "noisy_fractions_01": _TISSUE.change("Fractions have noise of SD 0.01", fraction_noise=0.01),
    "noisy_fractions_02": _TISSUE.change("Fractions have noise of SD 0.02", fraction_noise=0.02),
    "shift": _TISSUE.change("Cases have 40% fewer CD4T", shift={"CD4T": 0.6}),
    "noisy_shift": _TISSUE.change("Cases have 40% fewer CD4T, and fractions have noise of SD 0.02", **_SHIFTED),
    "covariates": _TISSUE.change(
        "A continuous phenotype, confounded by age; 2% of betas missing", continuous=True, confounding=0.3, missing=0.02
    ),
    "two_types": _TISSUE.change(
        "Two cell types", ranges={"Epi": (0.6, 0.8), "Neu": (0.2, 0.4)}, effects={"one": 0.15}, snr=3.0, **_SPREAD
    ),
    "twelve_types": _TISSUE.change(
        "Twelve blood cell types", ranges={"Neu": (0.4, 0.6)} | dict.fromkeys(_MINOR, (0, 0.09)), effects={"one": 0.15}
    ),
    "complete_null": _TISSUE.change("No effects", effects={}),
    "null_unequal": _TISSUE.change(
        "No effects; Mono's SD is ten times the others'", effects={}, sd_ratios={"Mono": 10}
    ),
    "null_noisy_shift": _TISSUE.change(
        "No effects; noisy fractions, and cases have fewer CD4T", effects={}, **_SHIFTED
    ),
    "real_blood": _REAL.change("Real blood, random labels, planted effects", effects={"dominant": 0.05, "one": 0.1}),
    "real_null": _REAL.change("Real blood, random labels, no effects"),
}


def describe_scenarios(scenarios: Mapping[str, Scenario] = SCENARIOS) -> pd.DataFrame:
    """A table of scenarios and their sizes.

    >>> describe_scenarios().loc["complete_null", "description"]
    'No effects'
    """
    rows = {name: (s.description, s.n_cpgs, s.n_samples, s.snr if s.effects else None) for name, s in scenarios.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["description", "CpGs", "samples", "SNR"]).rename_axis(
        "scenario"
    )
