"""The methods of the basic study."""

from functools import partial

from harness import Case
from inputs import mixtures

import methnb as mn

MODEL = {"phenotype": "disease", "covariates": ["age", "sex"]}

CASES = [
    Case(
        "Houseman",
        "600 x 1,000 x 7",
        partial(mixtures, 600, 1000, 7),
        lambda betas, reference, **_: mn.deconv.houseman(betas, reference),
        recorded=0.084,
        target=5,
        r_packages=("minfi",),
        r_call="minfi:::projectCellType(betas, reference)",
    ),
    Case(
        "RPC",
        "600 x 1,000 x 7",
        partial(mixtures, 600, 1000, 7),
        lambda betas, reference, **_: mn.deconv.rpc(betas, reference),
        recorded=2.3,
        target=30,
        r_packages=("EpiDISH",),
        r_call="epidish(betas, reference, method = 'RPC')",
    ),
    Case(
        "CellDMC",
        "10,000 x 200 x 6, 2 covariates",
        partial(mixtures, 10_000, 200, 6),
        lambda betas, samples, fractions, **_: mn.csdm.celldmc(betas, samples, fractions, **MODEL),
        recorded=18.1,
        target=400,
        r_packages=("EpiDISH",),
        r_call="CellDMC(betas, samples$disease, fractions, cov.mod = model.matrix(~ age + sex, samples))",
    ),
    Case(
        "TOAST",
        "100,000 x 200 x 6, 2 cell covariates",
        partial(mixtures, 100_000, 200, 6),
        lambda betas, samples, fractions, **_: mn.csdm.toast(betas, samples, fractions, **MODEL),
        recorded=2.2,
        target=6,
        r_packages=("TOAST",),
        r_setup="samples$disease <- factor(samples$disease)",
        r_call="csTest(fitModel(makeDesign(samples, fractions), betas), coef = 'disease', verbose = FALSE)",
    ),
    Case(
        "limma",
        "450,000 x 100",
        partial(mixtures, 450_000, 100, 6),
        lambda betas, samples, **_: mn.dm.limma(betas, samples, phenotype="disease"),
        recorded=4.3,
        target=8,
        r_packages=("limma",),
        r_call="b <- pmin(pmax(betas, 1e-5), 1 - 1e-5); fit <- lmFit(log2(b / (1 - b)), cbind(1, samples$disease));"
        "p.adjust(eBayes(fit)$p.value[, 2], 'BH'); rowMeans(betas[, samples$disease == 1]);"
        "rowMeans(betas[, samples$disease == 0])",
    ),
]
