"""Over-representation of the genes of significant CpGs, in an urn that favours genes with many CpGs."""

import numpy as np
import pandas as pd

from methnb.enrich._universe import Sets, Universe, select, universe
from methnb.errors import InputError, count
from methnb.stats.linalg import kernel


def gometh(
    pvalues: pd.Series,
    gene_sets: Sets,
    cpg_genes: pd.Series,
    *,
    min_size: int = 15,
    max_size: int = 500,
    threshold: float = 0.001,
    top: int | None = None,
) -> pd.DataFrame:
    """Test whether significant CpGs are over-represented in each set (Phipson 2016; Maksimovic 2021).

    It is called as `methylglm` is. Significant CpGs have p below `threshold`, or are the `top` smallest. For a list
    of CpGs, give a boolean Series over all that were tested. Probes that are not CpGs (ch., rs) are left out.

    A CpG with c genes gives each 1/c, and a gene counts up to 1; `count` is a set's sum, rounded down. A gene's prior
    chance of a hit is smoothed from the genes with about as many CpGs. `pvalue` is P(X ≥ count) in Wallenius'
    non-central hypergeometric distribution. It is exact, where missMethyl's far tail is not.

    >>> import methnb as mn
    >>> hits = pd.Series(np.arange(3000) < 60, [f"cg{i:08d}" for i in range(3000)])
    >>> annotation, sets = mn.simulate.gene_annotation(hits.index, planted=hits.index[hits])
    >>> gometh(hits, sets, annotation["genes"]).index[0][:5]
    'SIM:1'
    """
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
    if isinstance(pvalues, pd.Series) and pvalues.dtype.kind == "b":
        if top is not None:
            raise InputError("top needs p-values to rank the CpGs by. Leave it out for a list of CpGs.")
        pvalues = 1 - pvalues.astype(float)
    if isinstance(cpg_genes, pd.Series):
        cpg_genes = cpg_genes[~cpg_genes.index.astype(str).str.startswith(("ch.", "rs"))]
    genes = universe(pvalues, gene_sets, cpg_genes, min_size, max_size, every_gene=True)
    significant = select(genes.pvalues, genes.pvalues < threshold, top)
    weight, prior = gene_weights(genes, significant)
    drawn, total = int(np.count_nonzero(weight)), len(weight)
    genes.notes.append(f"gometh took {count(significant.sum(), 'CpG')} in {count(drawn, 'gene')} as significant.")
    counts = np.floor(genes.members @ weight + 1e-9).astype(np.int64)
    inside, sizes = genes.members @ prior, genes.sizes
    outside = np.maximum(prior.sum() - inside, 0) / (total - sizes)
    pvalue = urn_tails(counts, sizes, inside / sizes, outside, total, drawn)
    order = np.argsort(genes.smallest(), kind="stable")
    return genes.result(pvalue, order[weight[order] > 0], count=counts)


def gene_weights(genes: Universe, significant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each gene counts, and its prior: a tricube moving average of hits over half the genes, by CpG number."""
    share = 1 / np.bincount(genes.cpg)[genes.cpg]
    weight = np.minimum(genes.gene_sums(share * significant[genes.cpg]), 1)
    equivalent = np.zeros(len(weight), np.longdouble)  # R's sums have this precision, which decides the ties
    np.add.at(equivalent, genes.gene, share.astype(np.longdouble))
    order, half = np.argsort(equivalent.astype(float), kind="stable"), len(weight) // 4
    distance = np.abs(np.arange(-half, half + 1)) / max(half, 1) * (2 * half + 1) / (2 * half + 2)
    window = (1 - distance**3) ** 3
    prior = np.empty(len(weight))
    prior[order] = np.convolve(weight[order] > 0, window, "same") / np.convolve(np.ones(len(weight)), window, "same")
    return weight, prior


@kernel
def urn_tails(
    counts: np.ndarray, sizes: np.ndarray, inside: np.ndarray, outside: np.ndarray, total: int, drawn: int
) -> np.ndarray:
    """For each set, P(at least `count` of its genes are drawn), when they weigh `inside` and the others `outside`.

    The chance of each smaller count is carried through the draws. No term is negative, so far tails keep their digits.
    """
    tails = np.ones(len(counts))
    for s in range(len(counts)):
        needed, size, tail = counts[s], sizes[s], 0.0
        if needed == 0:
            continue
        stay, move = np.zeros(needed), np.zeros(needed + 1)
        move[0] = 1.0
        arrived = move.copy()
        for draw in range(drawn):
            for k in range(needed):
                chance = stay[k] + arrived[k]
                chance = chance if chance > 1e-305 else 0.0  # subnormal numbers are slow
                ours, theirs = inside[s] * (size - k), outside[s] * max(total - size - draw + k, 0)
                chance /= ours + theirs
                stay[k], move[k + 1] = chance * theirs, chance * ours
            tail += move[needed]
            arrived, move = move, arrived
            arrived[0] = 0.0
        tails[s] = min(tail, 1.0)
    return tails
