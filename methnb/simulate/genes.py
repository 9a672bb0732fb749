"""A simulated map of probes to genes, with gene sets in an ontology, for use without a download."""

import itertools
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from methnb.core.ids import check_unique
from methnb.enrich import GeneSets, Ontology
from methnb.errors import InputError

Planted = Collection[str] | Mapping[str, Collection[str]] | None
BRANCHES = (12, 4, 3)  # children of a term at each level
REGIONS = ("Body", "TSS200", "TSS1500", "5'UTR", "1stExon", "3'UTR")


def gene_annotation(
    cpgs: Collection[str], *, planted: Planted = None, rng: int | np.random.Generator = 0
) -> tuple[pd.DataFrame, GeneSets]:
    """Invent a probe annotation for these CpGs, and gene sets to go with it. Both are marked as simulated.

    Genes have skewed numbers of CpGs; a fifth of the CpGs have no gene and a tenth have two. The sets form a tree of
    three levels (SIM:1, SIM:1.1, SIM:1.1.1), in which a gene belongs to about three leaves. Half of the `planted`
    CpGs go to the genes of SIM:1.1; given a mapping of several lists, those of the second go to SIM:2.1, and so on.
    The names of these sets say so. All other sets are random.

    >>> annotation, sets = gene_annotation([f"cg{i:08d}" for i in range(3000)])
    >>> list(annotation), len(sets)
    (['type', 'chrom', 'position', 'genes', 'regions'], 205)
    """
    index, random = pd.Index(cpgs, name="cpg"), np.random.default_rng(rng)
    check_unique(index, "CpG ids")
    if (size := len(index)) < 20:
        raise InputError(f"Simulated genes need at least 20 CpGs, not {size}.")
    n_genes = min(size // 4, 4000)
    symbols = np.array([f"SIMG{i + 1}" for i in range(n_genes)], object)
    lengths = random.lognormal(0, 0.7, n_genes)
    gene = random.choice(n_genes, size, p=lengths / lengths.sum())
    has_gene = random.random(size) < 0.8

    paths = [path for depth in range(4) for path in itertools.product(*(range(1, n + 1) for n in BRANCHES[:depth]))]
    numbers = pd.Series([".".join(map(str, path)) or "0" for path in paths])
    ids = "SIM:" + numbers
    terms = pd.DataFrame({"name": "simulated process " + numbers, "namespace": "SIM"}).set_axis(ids)
    leaves = ids[[len(path) == len(BRANCHES) for path in paths]].to_numpy(object)
    per_leaf = np.clip(random.poisson(np.clip(n_genes / 50, 8, 40), len(leaves)), 1, n_genes)
    leaf = np.repeat(leaves, per_leaf)
    member = np.concatenate([random.choice(n_genes, n, replace=False) for n in per_leaf])

    groups = planted if isinstance(planted, Mapping) else {} if planted is None else {"signal": planted}
    for branch, (label, chosen) in zip(range(1, BRANCHES[0] + 1), groups.items(), strict=False):
        rows = np.flatnonzero(index.isin(list(chosen)))
        targets = np.unique(member[pd.Index(leaf).str.startswith(f"SIM:{branch}.1.")])
        rows = random.permutation(rows)[: (len(rows) + 1) // 2]
        gene[rows], has_gene[rows] = np.resize(random.permutation(targets), len(rows)), True
        if len(rows):
            terms.loc[terms.index.str.startswith(f"SIM:{branch}.1"), "name"] += f" (planted: {label})"

    region = random.choice(np.array(REGIONS, object), size, p=[0.4, 0.15, 0.2, 0.12, 0.08, 0.05])
    two = random.random(size) < 0.1
    chrom = np.array([*map(str, range(1, 23)), "X"], object)[gene * 23 // n_genes]
    columns = {
        "type": np.where(random.random(size) < 0.28, 1, 2),
        "chrom": "chr" + chrom,
        "position": gene * 50_000 + random.integers(1, 50_000, size),
        "genes": np.where(has_gene, symbols[gene] + np.where(two, ";" + symbols[gene - 1], ""), ""),
        "regions": np.where(has_gene, region + np.where(two, ";Body", ""), ""),
    }
    annotation = pd.DataFrame(columns, index)
    annotation.attrs = {"source": "a simulated map of CpGs to invented genes", "simulated": True}
    parents = ids[1:].str.replace(r"\.\d+$", "", regex=True).where(ids[1:].str.contains(".", regex=False), "SIM:0")
    ontology = Ontology.build(terms, ids[1:], parents, pd.Series(leaf))
    details = {"label": "simulated", "source": "a simulated ontology with no biological meaning", "simulated": True}
    return annotation, GeneSets.from_ontology(ontology, leaf, symbols[member], **details)
