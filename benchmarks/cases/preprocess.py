"""Normalisation and imputation."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Inputs
from inputs import mixtures

import methnb as mn


def one_array(size: int = 485_577) -> Inputs:
    """Three methylation states, compressed towards the middle in type II probes."""
    rng = np.random.default_rng(0)
    types, state = rng.choice([1, 2], size, p=[0.28, 0.72]), rng.choice(3, size, p=[0.35, 0.2, 0.45])
    shapes = np.array([[[2, 40], [4, 4], [40, 3]], [[4, 35], [5, 5], [30, 5]]])[types - 1, state]
    cpgs = pd.Index([f"cg{i:08d}" for i in range(size)])
    return {"betas": pd.DataFrame({"s1": rng.beta(*shapes.T)}, cpgs), "probes": pd.DataFrame({"type": types}, cpgs)}


CASES = [
    Case(
        "BMIQ",
        "one 450k sample",
        one_array,
        lambda betas, probes: mn.preprocess.bmiq(betas, probes["type"]),
        recorded=4.1,
        target=20,
    ),
    Case(
        "impute.knn",
        "100,000 x 100, 0.5% missing",
        partial(mixtures, 100_000, 100, 6, missing=0.005),
        lambda betas, **_: mn.preprocess.impute_knn(betas),
        recorded=7.7,
        target=4,
        r_packages=("impute",),
        r_call="impute.knn(betas, k = 10)",
    ),
]
