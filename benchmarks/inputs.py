"""Simulated inputs that several benchmarks share."""

import numpy as np
import pandas as pd
from harness import Inputs


def mixtures(n_cpgs: int, n_samples: int, n_types: int, *, missing: float = 0.0, seed: int = 0) -> Inputs:
    """betas, samples (disease, age, sex), fractions and reference; 5% of CpGs differ in each of two cell types."""
    rng = np.random.default_rng(seed)
    cpgs = pd.Index([f"cg{i:08d}" for i in range(n_cpgs)])
    ids = pd.Index([f"s{i:04d}" for i in range(n_samples)])
    types = [f"type{k}" for k in range(n_types)]
    profiles = rng.beta(0.6, 0.6, (n_cpgs, n_types)) * 0.8 + 0.1
    weights = rng.dirichlet(np.linspace(12, 3, n_types), n_samples)
    disease = np.arange(n_samples) % 2
    values = rng.standard_normal((n_cpgs, n_samples))
    values *= rng.lognormal(np.log(0.015), 0.4, (n_cpgs, 1))
    values += profiles @ weights.T
    for k in range(2):
        values[k::20] += 0.15 * weights[:, k] * disease
    np.clip(values, 0.001, 0.999, out=values)
    values.flat[rng.integers(values.size, size=int(missing * values.size))] = np.nan
    sheet = {"disease": disease, "age": rng.integers(20, 80, n_samples), "sex": rng.integers(2, size=n_samples)}
    return {
        "betas": pd.DataFrame(values, cpgs, ids),
        "samples": pd.DataFrame(sheet, ids),
        "fractions": pd.DataFrame(weights, ids, types),
        "reference": pd.DataFrame(profiles, cpgs, types),
    }
