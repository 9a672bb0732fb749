"""The small simulated study that the example report and the docs use."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from methnb.simulate.profiles import BLOOD, Seed, cell_profiles, donor_sd

SOURCE = "Blood of cases and controls, simulated on a real reference panel and a real whole-blood baseline."
COMPOSITION = {"Bcell": 0.07, "CD4T": 0.17, "CD8T": 0.09, "Mono": 0.08, "Neu": 0.53, "NK": 0.06}
EFFECTS = {"Neu": 0.12, "CD4T": 0.25, "Mono": 0.3}  # the mean size in each affected cell type


class ExampleStudy(NamedTuple):
    betas: pd.DataFrame
    samples: pd.DataFrame  # disease (control or case), age, sex
    fractions: pd.DataFrame
    truth: pd.DataFrame  # the planted effects, CpGs x cell types


def example_study(n_cpgs: int = 5000, n_samples: int = 200, *, rng: Seed = 0) -> ExampleStudy:
    """Simulate a case-control study of blood that `blood_450k` deconvolves.

    Cases have more neutrophils. In each of Neu, CD4T and Mono, 1.5% of the CpGs differ; reference CpGs never do.

    >>> example_study(1000, 40).betas.shape
    (1000, 40)
    """
    random = np.random.default_rng(rng)
    profiles = cell_profiles(n_cpgs, BLOOD, rng=random)
    ids = pd.Index([f"S{number + 1:03d}" for number in range(n_samples)], name="sample")
    is_case = np.arange(n_samples) % 2 == 1
    age = random.integers(25, 75, n_samples)
    sex = random.choice(["F", "M"], n_samples)
    samples = pd.DataFrame({"disease": np.where(is_case, "case", "control"), "age": age, "sex": sex}, ids)

    shapes = (
        25 * pd.Series(COMPOSITION)[list(BLOOD)].to_numpy() * (1 + 0.3 * np.outer(is_case, profiles.columns == "Neu"))
    )
    weights = random.gamma(shapes)
    weights /= weights.sum(axis=1, keepdims=True)
    truth = profiles * 0.0
    size = round(0.015 * n_cpgs)
    chosen = n_cpgs - 1 - random.choice(int(0.4 * n_cpgs), (len(EFFECTS), size), replace=False)
    for rows, (name, effect) in zip(chosen, EFFECTS.items(), strict=True):
        towards_half = np.sign(0.5 - profiles[name].iloc[rows])
        truth.loc[towards_half.index, name] = towards_half * effect * random.uniform(0.5, 1.5, size)

    values = profiles.to_numpy() @ weights.T + truth.to_numpy() @ weights.T * is_case
    spread = np.sqrt(donor_sd(profiles).to_numpy() ** 2 @ (weights**2).T + 0.008**2)
    values += spread * (random.standard_normal(values.shape) + np.outer(random.normal(0, 0.005, n_cpgs), age - 50))
    betas = pd.DataFrame(np.clip(values, 0.001, 0.999), profiles.index, ids)
    return ExampleStudy(betas, samples, pd.DataFrame(weights, ids, profiles.columns), truth)
