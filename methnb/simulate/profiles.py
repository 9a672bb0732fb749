"""Simulated genome-wide profiles of cell types, and sorted replicates of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from methnb import datasets
from methnb.errors import InputError, listing, unknown

Seed = int | Sequence[int] | np.random.Generator

BLOOD = ("Bcell", "CD4T", "CD8T", "Mono", "Neu", "NK")
CELL_TYPES = (*BLOOD, "Epi", "Fib", "cfDNA")
SOURCE = (
    "Simulated cell profiles: a real blood reference panel, and invented differences between cell lineages on a "
    "real whole-blood baseline. Epithelial, fibroblast and cfDNA profiles and all donors are invented."
)

# Branches of the lineage, ancestors first, with the share of CpGs that switch state on each.
_BRANCHES = {
    "Mono Neu": 0.015, "Mono": 0.008, "Neu": 0.008, "Bcell CD4T CD8T NK": 0.025, "Bcell": 0.02, "CD4T CD8T NK": 0.01,
    "CD4T CD8T": 0.015, "CD8T NK": 0.002, "CD4T": 0.002, "CD8T": 0.002, "NK": 0.008,
    "Epi Fib cfDNA": 0.08, "Epi": 0.10, "Fib": 0.10, "cfDNA": 0.05,
}  # fmt: skip
# Plasma DNA comes mostly from leukocytes; the last share is that of the solid tissue on its own branch.
_PLASMA = {"Neu": 0.52, "Mono": 0.16, "CD4T": 0.06, "CD8T": 0.04, "Bcell": 0.04, "NK": 0.03, "cfDNA": 0.15}
_PANEL_SHARE = 0.6  # of the CpGs, at most
_EDGE = 0.005  # arrays never read exactly 0 or 1


def cell_profiles(
    n_cpgs: int, cell_types: Sequence[str] = BLOOD, *, reference: str = "blood_450k", rng: Seed = 0
) -> pd.DataFrame:
    """Simulate the mean betas of cell types, CpGs x cell types, from `CELL_TYPES`.

    The first rows are the CpGs of `reference`, where blood cells keep their real values, so that mixtures can be
    deconvolved with it (all 600 of a bundled panel, from 1,000 CpGs up). The rest start from real whole blood and
    diverge along a lineage tree: CD4T and CD8T are the closest pair, Epi and Fib are far from blood, and cfDNA is 85%
    leukocytes. Ids are real until the baseline's 20,000 run out, then cg90000000 and up. A cell type's profile does
    not depend on which others are asked for.

    >>> cell_profiles(2000, ["CD4T", "Epi"]).shape
    (2000, 2)
    """
    if n_cpgs < 1:
        raise InputError(f"n_cpgs must be at least 1, not {n_cpgs}.")
    for name in cell_types:
        if name not in CELL_TYPES:
            raise unknown("cell type", name, CELL_TYPES)
    random, panel = np.random.default_rng(rng), datasets.reference(reference)
    if lacking := [name for name in BLOOD if name not in panel]:
        raise InputError(f"The reference lacks {listing(lacking)}. Use 'blood_450k' or 'blood_epic'.")
    blood = datasets.blood_baseline().mean(axis=1).drop(panel.index, errors="ignore")
    panel = panel.iloc[np.sort(random.permutation(len(panel))[: int(_PANEL_SHARE * n_cpgs)])][list(BLOOD)]
    rows = np.resize(random.permutation(len(blood)), n_cpgs - len(panel))
    invented = [f"cg{90_000_000 + number}" for number in range(len(rows) - len(blood))]
    index = pd.Index([*panel.index, *blood.index[rows[: len(blood)]], *invented], name="cpg")

    root = logit(np.clip(np.r_[panel.median(axis=1), blood.to_numpy()[rows]], _EDGE, 1 - _EDGE))
    states = {name: root.copy() for name in CELL_TYPES}
    for members, share in _BRANCHES.items():
        shift = random.normal(0, np.sqrt(share), n_cpgs)
        at = np.flatnonzero(random.random(n_cpgs) < share)
        state = states[members.split()[0]][at]
        other_extreme = -np.sign(state) * random.uniform(1, 3, len(at))
        shift[at] = random.uniform(0.3, 1, len(at)) * (other_extreme - state)
        for name in members.split():
            states[name] += shift
    profiles = pd.DataFrame({name: np.clip(expit(state), _EDGE, 1 - _EDGE) for name, state in states.items()}, index)
    profiles.iloc[: len(panel), : len(BLOOD)] = panel.to_numpy(np.float64)
    profiles["cfDNA"] = profiles[list(_PLASMA)] @ pd.Series(_PLASMA)
    return profiles[list(cell_types)]


def donor_sd(profiles: pd.DataFrame) -> pd.DataFrame:
    """The SD between donors of each value in `profiles`: about 0.05 at a beta of one half, and 0.01 near 0 and 1.

    Each CpG has a log-normal factor of its own. It comes from the CpG's id, so that every draw of donors agrees on
    which CpGs are noisy.
    """
    quantile = (pd.util.hash_array(profiles.index.to_numpy(object)) % 2**20 + 0.5) / 2**20
    means = profiles.clip(_EDGE, 1 - _EDGE)
    binomial = means * (1 - means)
    return np.minimum((0.006 + 0.16 * binomial).mul(np.exp(0.4 * ndtri(quantile)), axis=0), 0.7 * np.sqrt(binomial))


def draw_donors(
    profiles: pd.DataFrame, n_replicates: int | Mapping[str, int] = 6, *, rng: Seed = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Draw sorted samples around `profiles`: betas (CpGs x samples) and each sample's cell type.

    Values are beta-distributed, with the profile as mean and `donor_sd` as SD. `n_replicates` is one number, or
    one for each cell type. Another `rng` gives further donors of the same cell types.

    >>> betas, labels = draw_donors(cell_profiles(1000, ["Neu", "NK"]), {"Neu": 2, "NK": 1}, rng=1)
    >>> labels.to_dict()
    {'Neu_1': 'Neu', 'Neu_2': 'Neu', 'NK_1': 'NK'}
    """
    counts = n_replicates if isinstance(n_replicates, Mapping) else dict.fromkeys(profiles.columns, n_replicates)
    if set(counts) != set(profiles.columns) or min(counts.values()) < 1:
        raise InputError(f"n_replicates must be at least 1 for each of {listing(profiles.columns)}, and no others.")
    random, means = np.random.default_rng(rng), profiles.clip(_EDGE, 1 - _EDGE)
    precision = means * (1 - means) / donor_sd(profiles) ** 2 - 1
    shapes = means * precision, (1 - means) * precision
    labels = pd.Series(
        {f"{name}_{number + 1}": name for name in profiles for number in range(counts[name])}, name="cell_type"
    ).rename_axis("sample")
    values = np.column_stack([random.beta(shapes[0][name], shapes[1][name]) for name in labels])
    return pd.DataFrame(values, profiles.index, labels.index, copy=False), labels


def sorted_cells(
    n_cpgs: int,
    cell_types: Sequence[str] = BLOOD,
    n_replicates: int | Mapping[str, int] = 6,
    *,
    reference: str = "blood_450k",
    rng: Seed = 0,
) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate sorted samples: betas (CpGs x samples) and each sample's cell type.

    Their true means are `cell_profiles` with the same `n_cpgs`, `reference` and seed; pass those to `draw_donors`
    for further donors.

    >>> betas, labels = sorted_cells(1000, ["CD4T", "CD8T"], 3)
    >>> betas.shape, labels["CD8T_1"]
    ((1000, 6), 'CD8T')
    """
    random = np.random.default_rng(rng)
    return draw_donors(cell_profiles(n_cpgs, cell_types, reference=reference, rng=random), n_replicates, rng=random)
