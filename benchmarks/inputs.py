"""Simulated inputs that several benchmarks share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Inputs


def cohort(n_samples: int, n_types: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A sample sheet (disease, age, sex) and fractions."""
    ids = pd.Index([f"s{i:04d}" for i in range(n_samples)])
    sheet = {
        "disease": np.arange(n_samples) % 2,
        "age": rng.integers(20, 80, n_samples),
        "sex": rng.integers(2, size=n_samples),
    }
    weights = rng.dirichlet(np.linspace(12, 3, n_types), n_samples)
    return pd.DataFrame(sheet, ids), pd.DataFrame(weights, ids, [f"type{k}" for k in range(n_types)])


def beta_blocks(
    n_cpgs: int, samples: pd.DataFrame, fractions: pd.DataFrame, rng: np.random.Generator, step: int, dtype: type
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Blocks of betas with their cell profiles. 5% of the CpGs differ in each of the first two cell types."""
    weights = fractions.to_numpy(dtype)
    for start in range(0, n_cpgs, step):
        cpgs = pd.Index([f"cg{i:08d}" for i in range(start, min(start + step, n_cpgs))])
        profiles = rng.beta(0.6, 0.6, (len(cpgs), weights.shape[1])) * 0.8 + 0.1
        values = rng.standard_normal((len(cpgs), len(samples)), dtype)
        values *= rng.lognormal(np.log(0.015), 0.4, (len(cpgs), 1)).astype(dtype)
        values += profiles.astype(dtype) @ weights.T
        for k in range(2):
            values[k::20] += 0.15 * weights[:, k] * samples["disease"].to_numpy()
        np.clip(values, 0.001, 0.999, out=values)
        yield pd.DataFrame(values, cpgs, samples.index, copy=False), pd.DataFrame(profiles, cpgs, fractions.columns)


def mixtures(n_cpgs: int, n_samples: int, n_types: int, *, missing: float = 0.0, seed: int = 0) -> Inputs:
    """betas, samples, fractions and reference."""
    rng = np.random.default_rng(seed)
    samples, fractions = cohort(n_samples, n_types, rng)
    ((betas, reference),) = beta_blocks(n_cpgs, samples, fractions, rng, n_cpgs, np.float64)
    betas = betas.mask(rng.random(betas.shape, np.float32) < missing) if missing else betas.copy()
    return {"betas": betas, "samples": samples, "fractions": fractions, "reference": reference}
