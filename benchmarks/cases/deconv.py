"""Deconvolution beyond Houseman and RPC."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Inputs
from inputs import mixtures

import methnb as mn


def tumours(n_cpgs: int = 10_000, n: int = 30) -> Inputs:
    """As many tumours as normals. A third of the CpGs change in cancer cells."""
    rng = np.random.default_rng(0)
    normal = rng.beta(0.5, 0.5, (n_cpgs, 1))
    change = (rng.random((n_cpgs, 1)) < 1 / 3) * (1 - 2 * normal)
    purity = np.append(rng.uniform(0.2, 0.9, n), np.zeros(n))
    betas = pd.DataFrame(0.1 + 0.8 * (normal + change * purity) + rng.normal(0, 0.02, (n_cpgs, 2 * n))).clip(0, 1)
    return {"betas": betas.iloc[:, :n], "normals": betas.iloc[:, n:]}


CASES = [
    Case(
        "CBS",
        "600 x 40 x 7",
        partial(mixtures, 600, 40, 7),
        lambda betas, reference, **_: mn.deconv.cbs(betas, reference),
        recorded=40 * 0.148,
        target=50,
        r_packages=("EpiDISH",),
        r_call="epidish(betas, reference, method = 'CBS')",
    ),
    Case(
        "MethylResolver",
        "600 x 20 x 7",
        partial(mixtures, 600, 20, 7),
        lambda betas, reference, **_: mn.deconv.methylresolver(betas, reference),
        recorded=20 * 0.90,
        target=50,
    ),
    Case(
        "ARIC",
        "600 x 50 x 7",
        partial(mixtures, 600, 50, 7),
        lambda betas, reference, **_: mn.deconv.aric(betas, reference),
        recorded=50 * 0.053,
        target=15,
    ),
    Case(
        "RefFreeEWAS",
        "1,000 x 200, K = 6",
        partial(mixtures, 1000, 200, 6),
        lambda betas, **_: mn.deconv.reffree(betas, 6),
        recorded=1.07,
        target=20,
        r_packages=("TOAST",),
        r_call="myRefFreeCellMix(betas, mu0 = myRefFreeCellMixInitialize(betas, K = 6), verbose = FALSE)",
    ),
    Case(
        "csDeconv",
        "40,000 x 50, K = 6, 5 iterations",
        partial(mixtures, 40_000, 50, 6),
        lambda betas, **_: mn.deconv.csdeconv(betas, 6, iterations=5, bound_negative=True),
        recorded=6.8,
        target=20,
        r_packages=("TOAST",),
        r_call="csDeconv(betas, K = 6, TotalIter = 5, bound_negative = TRUE)",
    ),
    Case("Tumour purity", "10,000 x (30 + 30)", tumours, mn.deconv.purity, recorded=1.782, target=10),
]
