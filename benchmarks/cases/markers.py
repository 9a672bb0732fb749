"""Marker selection from sorted cells."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Inputs

import methnb as mn


def library(n_cpgs: int, n_samples: int, n_types: int, share: float = 0.05) -> Inputs:
    """Sorted samples in which `share` of the CpGs mark one cell type each."""
    rng = np.random.default_rng(0)
    profiles = np.tile(0.1 + 0.8 * rng.beta(0.4, 0.4, (n_cpgs, 1)), n_types)
    marked = rng.permutation(n_cpgs)[: int(share * n_cpgs)]
    shifts = rng.uniform(0.15, 0.5, len(marked)) * np.sign(0.5 - profiles[marked, 0])
    profiles[marked, np.arange(len(marked)) % n_types] += shifts
    codes, ids = np.arange(n_samples) % n_types, [f"s{i}" for i in range(n_samples)]
    noise = rng.standard_normal((n_cpgs, n_samples)) * rng.lognormal(np.log(0.02), 0.4, (n_cpgs, 1))
    return {
        "betas": pd.DataFrame(np.clip(profiles[:, codes] + noise, 0, 1), [f"cg{i:08d}" for i in range(n_cpgs)], ids),
        "labels": pd.DataFrame({"cell_type": [f"type{code}" for code in codes]}, ids),
    }


def case(name: str, method: Callable[..., object], shape: tuple, recorded: float, target: float = 10) -> Case:
    return Case(name, "{:,} x {} x {}".format(*shape), partial(library, *shape), method, recorded, target)


CASES = [
    case("Markers: one-versus-all t-test", mn.markers.one_vs_all_ttest, (450_000, 36, 6), 2.0),
    case("Markers: one-versus-all limma", mn.markers.one_vs_all_limma, (450_000, 36, 6), 14.9, 50),
    case("Markers: pairwise limma", mn.markers.pairwise_limma, (450_000, 36, 6), 61.5, 100),
    case("Markers: highly variable", mn.markers.highly_variable, (45_000, 36, 6), 0.525),
    case("Markers: multinomial elastic net", mn.markers.multi_glmnet, (210, 44, 7, 1), 42, 30),
    case("Markers: pairwise elastic net", mn.markers.pairwise_glmnet, (300, 18, 3, 0.3), 23.7),
    case("Markers: forest", partial(mn.markers.rf_preselect, preselect=30), (1800, 44, 7, 0.5), 24.5),
    case("Markers: elimination", partial(mn.markers.rfe_preselect, preselect=6), (1800, 44, 7, 0.5), 4.1),
]
