"""The cell-type-specific methods beyond CellDMC and TOAST."""

from functools import partial

from harness import Case
from inputs import mixtures

import methnb as mn

MODEL = {"phenotype": "disease", "covariates": ["age", "sex"]}
SIZE, STUDY = "10,000 x 200 x 6, 2 covariates", partial(mixtures, 10_000, 200, 6)

CASES = [
    Case(
        "TCA",
        SIZE,
        STUDY,
        lambda betas, samples, fractions, **_: mn.csdm.tca(betas, samples, fractions, **MODEL),
        recorded=53.4,
        target=200,
        r_packages=("TCA",),
        r_setup="x <- as.matrix(samples)",
        r_call="tca(betas, fractions, C1 = x[, 'disease', drop = FALSE], C2 = x[, c('age', 'sex')], verbose = FALSE)",
    ),
    Case(
        "CeDAR",
        f"{SIZE}, both trees",
        STUDY,
        lambda betas, samples, fractions, **_: [
            mn.csdm.cedar(betas, samples, fractions, tree=tree, **MODEL) for tree in ("single", "full")
        ],
        recorded=12.9,
        target=100,
    ),
    Case(
        "HIRE",
        f"{SIZE}, 20 iterations",
        STUDY,
        lambda betas, samples, fractions, **_: mn.csdm.hire(betas, samples, fractions, max_iter=20, tol=0, **MODEL),
        recorded=46.6,
        target=60,
    ),
]
