"""Robust rank aggregation of each gene's p-values, then over-representation."""

import numpy as np
import pandas as pd
from scipy import special

from methnb.enrich._gometh import urn_tails
from methnb.enrich._universe import Sets, Universe, select, universe
from methnb.errors import InputError, count
from methnb.stats.fdr import bh


def methylrra(
    pvalues: pd.Series,
    gene_sets: Sets,
    cpg_genes: pd.Series,
    *,
    min_size: int = 15,
    max_size: int = 500,
    threshold: float = 0.05,
    top: int | None = None,
) -> pd.DataFrame:
    """Test whether significant genes are over-represented in each set (Ren and Kuan 2019), called as `methylglm` is.

    A gene with n ascending p-values scores ρ = min(1, n · minₖ P(Beta(k, n - k + 1) ≤ pₖ)) (Kolde 2012). It is
    significant if its Benjamini-Hochberg adjusted ρ is below `threshold`, or if it is among the `top` smallest.
    `count` and `genes` are a set's significant genes, and `pvalue` is the hypergeometric P(X ≥ count). methylGSA
    reports P(X > count), which is too small.

    >>> import methnb as mn
    >>> p = pd.Series(np.linspace(0, 1, 3000), [f"cg{i:08d}" for i in range(3000)])
    >>> annotation, sets = mn.simulate.gene_annotation(p.index, planted=p.index[:60])
    >>> methylrra(p, sets, annotation["genes"], top=30).index[0][:5]
    'SIM:1'
    """
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
    genes = universe(pvalues, gene_sets, cpg_genes, min_size, max_size)
    rho = gene_scores(genes)
    significant = select(rho, bh(rho) < threshold, top)
    drawn = int(significant.sum())
    genes.notes.append(f"methylRRA took {count(drawn, 'gene')} as significant.")
    counts, even = (genes.members @ significant).astype(np.int64), np.ones(len(genes.names))
    pvalue = urn_tails(counts, genes.sizes, even, even, len(rho), drawn)
    return genes.result(pvalue, np.argsort(rho, kind="stable")[:drawn], count=counts)


def gene_scores(genes: Universe) -> np.ndarray:
    """Each gene's ρ."""
    p, sizes = genes.pvalues[genes.cpg], genes.gene_sums()
    order = np.argsort(p)
    order = order[np.argsort(genes.gene[order], kind="stable")]
    gene, starts = genes.gene[order], np.cumsum(sizes) - sizes
    before = np.arange(len(p)) - starts[gene]
    tails = special.betainc(before + 1, sizes[gene] - before, p[order])
    return np.minimum(sizes * np.minimum.reduceat(tails, starts), 1)
