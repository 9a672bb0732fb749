"""Gene set tests. The originals' times are those on the real 450k map, whose sizes these inputs copy."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Inputs

import methnb as mn

GENES = 20_619


def study(n_cpgs: int, n_sets: int) -> Inputs:
    """p-values with signal in 300 genes, a map of 364,645 of the CpGs in an order of its own, and sets of 50 to 500."""
    rng = np.random.default_rng(0)
    symbols, lengths = np.array([f"G{i}" for i in range(GENES)]), rng.lognormal(0, 0.8, GENES)
    gene = rng.choice(GENES, n_cpgs, p=lengths / lengths.sum())
    cpgs = pd.DataFrame({"p": rng.random(n_cpgs) ** np.where(gene < 300, 4, 1)}, [f"cg{i:08d}" for i in range(n_cpgs)])
    sizes = np.geomspace(50, 500, n_sets).astype(int)
    members = np.concatenate([rng.choice(symbols, size, replace=False) for size in sizes])
    return {
        "cpgs": cpgs,
        "genes": pd.DataFrame({"gene": symbols[gene]}, cpgs.index).sample(min(n_cpgs, 364_645), random_state=0),
        "sets": pd.DataFrame({"set": np.repeat(np.arange(n_sets), sizes), "gene": members}),
    }


def run(method: Callable[..., pd.DataFrame], cpgs: pd.DataFrame, genes: pd.DataFrame, sets: pd.DataFrame) -> object:
    return method(cpgs["p"], mn.enrich.GeneSets.from_pairs(sets["set"], sets["gene"]), genes["gene"])


CASES = [
    Case(name, size, partial(study, n_cpgs, n_sets), partial(run, mn.enrich.METHODS[name.lower()]), recorded, target)
    for name, size, n_cpgs, n_sets, recorded, target in (
        ("methylglm", "450k CpGs, 300 sets", 485_577, 300, 16.3, 25),
        ("methylRRA", "364,645 CpGs, 122 sets", 364_645, 122, 2.32, 10),
        ("gometh", "364,645 CpGs, 6,709 sets", 364_645, 6709, 39.4, 10),
    )
]
