"""Differential methylation and the H-score. limma itself is among the core cases."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Inputs
from inputs import mixtures

import methnb as mn
from methnb.evaluate.h_score import hobotnica
from methnb.simulate.rrbs import rrbs_study

BSSEQ = (
    "bs <- BSseq(chr = sites$chrom, pos = sites$position, M = unname(as.matrix(methylated)),"
    "Cov = unname(as.matrix(coverage)), sampleNames = rownames(samples));"
    "a <- rownames(samples)[samples$group == 'control']; b <- setdiff(rownames(samples), a)"
)


def reads(n_sites: int) -> Inputs:
    """6 + 6 samples at a mean depth of 25, every cell covered."""
    counts, samples, _ = rrbs_study(n_sites=n_sites, n_controls=6, n_cases=6)
    rng = np.random.default_rng(0)
    coverage = 1 + rng.negative_binomial(4, 4 / 28, counts.shape)
    methylated = rng.binomial(coverage, counts.ratios().fillna(0.5))
    tables = {"methylated": methylated, "coverage": coverage}
    tables = {name: pd.DataFrame(values, columns=samples.index) for name, values in tables.items()}
    return {"sites": counts.sites, "samples": samples, **tables}


def on_reads(name: str, method: str, recorded: float, target: float, n_sites: int = 20_000, **original) -> Case:  # noqa: ANN003
    def run(samples: pd.DataFrame, **tables: pd.DataFrame) -> object:
        return mn.dm.METHODS[method](mn.Counts(**tables), samples, phenotype="group", control="control")

    return Case(name, f"{n_sites:,} sites x 12", partial(reads, n_sites), run, recorded, target, **original)


def on_betas(name: str, method: str, recorded: float, target: float) -> Case:
    def run(betas: pd.DataFrame, samples: pd.DataFrame, **_: pd.DataFrame) -> object:
        return mn.dm.METHODS[method](betas, samples, phenotype="disease")

    return Case(name, "450,000 x 100", partial(mixtures, 450_000, 100, 6), run, recorded, target)


DSS = {"r_packages": ("DSS",), "r_setup": BSSEQ}
CASES = [
    on_betas("Welch", "welch", 3.6, 10),
    on_betas("dmpFinder", "dmpfinder", 8.6, 20),
    on_reads("DSS", "dss", 6.5, 50, **DSS, r_call="DMLtest(bs, a, b, ncores = 1)"),
    on_reads("DSS, smoothed", "dss_smooth", 6.8, 50, **DSS, r_call="DMLtest(bs, a, b, smoothing = TRUE, ncores = 1)"),
    on_reads("methylKit", "methylkit", 19.7, 500),
    on_reads("methylSig", "methylsig", 18.3, 100),
    on_reads("RADMeth", "radmeth", 24.6, 50),
    on_reads(
        "BSmooth",
        "bsmooth",
        6.4,
        20,
        r_packages=("bsseq",),
        r_setup=BSSEQ,
        r_call="BSmooth.tstat(BSmooth(bs, BPPARAM = BiocParallel::SerialParam()), b, a, estimate.var = 'same')",
    ),
    on_reads("HMM-DM", "hmmdm", 27.1, 200, n_sites=800),
    Case(
        "Hobotnica null",
        "200 draws of 10,000 CpGs, 100 samples",
        partial(mixtures, 45_000, 100, 6),
        lambda betas, samples, **_: hobotnica(betas, samples["disease"], betas.index[:10_000], n_random=200),
        recorded=38.0,
        target=30,
    ),
]
