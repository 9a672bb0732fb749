"""Stand-ins for the four case studies: each has its series' design and keys, and invented values.

Cell profiles are those of `cell_profiles`. The planted effects are large, so that a small run has something to find,
and say nothing about the diseases.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methnb import datasets
from methnb.errors import InputError
from methnb.simulate.profiles import BLOOD, Seed, cell_profiles, donor_sd, draw_donors

LEAST_CPGS = 2000
BLOOD_SHARES = pd.Series([0.06, 0.16, 0.09, 0.07, 0.56, 0.06], BLOOD)
ARRAY_SD = 0.005


class StandIn(NamedTuple):
    betas: pd.DataFrame  # CpGs x samples
    samples: pd.DataFrame
    fractions: pd.DataFrame  # the true ones
    effects: pd.DataFrame  # CpGs x cell types: case minus control, 0 where nothing was planted
    sorted_cells: tuple[pd.DataFrame, pd.Series] | None = None  # betas and labels, to build a reference from
    normals: pd.DataFrame | None = None  # betas of tissue without tumour


def rheumatoid_arthritis(n_cpgs: int = 3000, *, rng: Seed = 0) -> StandIn:
    """354 patients and 335 controls, as in GSE42861. Patients have more neutrophils, and effects in B, CD4T and Neu.

    >>> rheumatoid_arthritis(2000).betas.shape
    (2000, 689)
    """
    random, profiles = _start(n_cpgs, "blood_450k", rng)
    second = datasets.reference("blood_epic")[list(BLOOD)]  # so that two references can be compared
    profiles = pd.concat([second.drop(profiles.index[:600], errors="ignore"), profiles])
    profiles = profiles[~profiles.index.duplicated()].iloc[:n_cpgs]
    case = np.arange(689) < 354
    smoking = np.repeat(np.array(["ex", "current", "never", "occasional", None]), [228, 200, 193, 66, 2])
    samples = _sheet(
        {
            "disease state": np.where(case, "rheumatoid arthritis", "Normal"),
            "age": random.integers(18, 71, 689),
            "gender": random.permutation(np.repeat(["f", "m"], [492, 197])),
            "smoking status": random.permutation(smoking),
        }
    )
    fractions = _fractions(random, samples, BLOOD_SHARES, {"Neu": 1 + 0.3 * case})
    effects = _plant(random, profiles, {"Bcell": 0.3, "CD4T": 0.15, "Neu": 0.04})
    smoker = (samples["smoking status"] == "current").to_numpy()
    shifts = _shift(random, profiles, samples["age"] / 40) + _shift(random, profiles, smoker)
    return StandIn(_mix(random, profiles, fractions, effects, case, shifts), samples, fractions, effects)


def depression(n_cpgs: int = 3000, *, rng: Seed = 0) -> StandIn:
    """89 women (39 with depression) and 58 men (27), as in GSE251780. Only women have effects, all in B cells."""
    random, profiles = _start(n_cpgs, "blood_epic", rng)
    group = np.repeat(np.arange(4), [50, 39, 31, 27])
    case, female = group % 2 == 1, group < 2
    samples = _sheet(
        {
            "diagnosis": np.where(case, "MDD", "Control"),
            "sex": np.where(female, "Female", "Male"),
            "age": random.integers(20, 71, 147),
            "bmi": random.lognormal(3.2, 0.15, 147).round(1),
        }
    )
    fractions = _fractions(random, samples, BLOOD_SHARES, {})
    effects = _plant(random, profiles, {"Bcell": 0.55})
    shifts = _shift(random, profiles, samples["age"] / 40) + _shift(random, profiles, female)
    return StandIn(_mix(random, profiles, fractions, effects, case & female, shifts), samples, fractions, effects)


def breast_cancer(n_cpgs: int = 10_000, *, rng: Seed = 0) -> StandIn:
    """72 patients before and after radiation, 35 of them with chemotherapy, as in GSE140038.

    Radiation lowers the lymphocytes. Chemotherapy raises the monocytes, and changes some CpGs in all cell types alike.
    """
    random, profiles = _start(n_cpgs, "blood_epic", rng)
    patient, after = np.tile(np.arange(72), 2), np.arange(144) >= 72
    chemotherapy = patient >= 37
    samples = _sheet(
        {
            "time point": after.astype(int),
            "patient": [f"P{number + 1}" for number in patient],
            "treatment": np.where(chemotherapy, "radiation and chemotherapy", "radiation"),
            "age": random.integers(35, 76, 72)[patient],
        }
    )
    own = random.dirichlet(60 * BLOOD_SHARES, 72)[patient]
    treated = after & chemotherapy
    factors = {"Bcell": 1 - 0.3 * after, "CD4T": 1 - 0.3 * after, "CD8T": 1 - 0.25 * (after & ~treated)}
    shares = pd.DataFrame(own + 0.005, samples.index, BLOOD)
    fractions = _fractions(random, samples, shares, {**factors, "Mono": 1 + 0.5 * treated}, precision=250)
    planted = _plant(random, profiles, {"Neu": 0.04})["Neu"]
    effects = pd.DataFrame(dict.fromkeys(BLOOD, planted))
    personal = 0.5 * donor_sd(profiles)[["Neu"]].to_numpy() * random.standard_normal((n_cpgs, 72))[:, patient]
    return StandIn(_mix(random, profiles, fractions, effects, treated, personal), samples, fractions, effects)


def melanoma(n_cpgs: int = 10_000, *, rng: Seed = 0) -> StandIn:
    """15 desmoplastic melanomas and 15 MPNSTs, as in GSE112308, with sorted cells and 20 normal samples.

    The cancer cells are epithelial cells in which many CpGs have switched state. MPNSTs have more of them, and their
    effects lie in them alone.
    """
    random, profiles = _start(n_cpgs, "blood_epic", rng, (*BLOOD, "Epi"))
    case = np.arange(30) >= 15
    samples = _sheet({"condition": np.where(case, "superficial MPNST", "desmoplastic melanoma")})
    shares = pd.Series([0.06, 0.08, 0.08, 0.09, 0.06, 0.05, 0.58], profiles.columns)
    fractions = _fractions(random, samples, shares, {"Epi": 1 + 1.0 * case}, precision=20)
    effects = _plant(random, profiles, {"Epi": 0.3})
    extreme = (profiles.max(axis=1) < 0.2) | (profiles.min(axis=1) > 0.8)
    switched = extreme & (effects["Epi"] == 0) & (random.random(n_cpgs) < 0.4)
    cancer = profiles.assign(Epi=profiles["Epi"].mask(switched, 1 - profiles["Epi"]))
    healthy = _fractions(random, pd.DataFrame(index=[f"normal_{i + 1}" for i in range(20)]), shares, {})
    normals = _mix(random, profiles, healthy, effects, np.zeros(20))
    betas = _mix(random, cancer, fractions, effects, case)
    return StandIn(betas, samples, fractions, effects, draw_donors(profiles, 12, rng=random), normals)


def _start(
    n_cpgs: int, reference: str, rng: Seed, cell_types: tuple[str, ...] = BLOOD
) -> tuple[np.random.Generator, pd.DataFrame]:
    if n_cpgs < LEAST_CPGS:
        raise InputError(f"A stand-in needs at least {LEAST_CPGS:,} CpGs, not {n_cpgs}: many are cell type markers.")
    random = np.random.default_rng(rng)
    return random, cell_profiles(n_cpgs, cell_types, reference=reference, rng=random)


def _sheet(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns).rename(index=lambda number: f"sim_{number + 1}").rename_axis("sample")


def _fractions(
    random: np.random.Generator,
    samples: pd.DataFrame,
    shares: pd.Series | pd.DataFrame,
    factors: dict[str, np.ndarray],
    precision: float = 40,
) -> pd.DataFrame:
    """Dirichlet draws around the shares, after multiplying some of them by a factor for each sample."""
    means = pd.DataFrame(factors, samples.index).reindex(columns=shares.keys(), fill_value=1.0) * shares
    draws = pd.DataFrame(random.gamma(precision * means.div(means.sum(axis=1), axis=0)), means.index, means.columns)
    return draws.div(draws.sum(axis=1), axis=0)


def _plant(random: np.random.Generator, profiles: pd.DataFrame, sizes: dict[str, float]) -> pd.DataFrame:
    """Effects of about these sizes, towards one half, at 4% of the CpGs for each cell type; none is a marker."""
    effects, each = profiles * 0.0, len(profiles) // 25
    free = random.permutation(np.flatnonzero(np.ptp(profiles.to_numpy(), axis=1) < 0.15))
    for (name, size), rows in zip(sizes.items(), free[: each * len(sizes)].reshape(len(sizes), each), strict=True):
        towards = np.sign(0.5 - profiles[name].iloc[rows])
        effects.loc[towards.index, name] = towards * size * random.uniform(0.5, 1.3, len(rows))
    return effects


def _shift(random: np.random.Generator, profiles: pd.DataFrame, variable: Any) -> np.ndarray:
    """A covariate's effect on the mixture, at 5% of the CpGs."""
    values = np.asarray(variable, float)
    slopes = donor_sd(profiles)["Neu"] * random.standard_normal(len(profiles)) * (random.random(len(profiles)) < 0.05)
    return np.outer(slopes, values - values.mean())


def _mix(
    random: np.random.Generator,
    profiles: pd.DataFrame,
    fractions: pd.DataFrame,
    effects: pd.DataFrame,
    affected: np.ndarray,
    shifts: np.ndarray | float = 0.0,
) -> pd.DataFrame:
    """Each cell type varies between donors on its own, and the array adds noise."""
    means = profiles @ fractions.T + (effects @ fractions.T) * affected + shifts
    spread = np.sqrt(donor_sd(profiles) ** 2 @ (fractions**2).T + ARRAY_SD**2)
    return (means + spread * random.standard_normal(means.shape)).clip(0.001, 0.999).rename_axis(None, axis=1)
