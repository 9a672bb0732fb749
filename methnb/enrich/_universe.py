"""What the gene set tests share: checked inputs, the genes that were measured, and the table of results."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from methnb.core.ids import check_unique, has_epic_v2_ids, probe_cpgs
from methnb.enrich._ontology import incidence
from methnb.enrich._sets import GeneSets
from methnb.errors import InputError, count, listing, warn
from methnb.stats.fdr import bh

Sets = Mapping[str, Collection[Any]]
SMALLEST = 1e-300  # p-values that underflowed are raised to this


@dataclass(frozen=True)
class Universe:
    """The genes with a tested CpG, in text order, and the sets of an allowed size among them."""

    pvalues: np.ndarray  # of all tested CpGs, with a gene or without
    cpg: np.ndarray  # for each distinct pair of CpG and gene, its position in `pvalues`
    gene: np.ndarray  # and in `genes`
    genes: pd.Index
    names: pd.Series
    members: sparse.csr_array  # sets x genes
    collection: GeneSets
    notes: list[str]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr).astype(np.int64)

    def gene_sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """Add a value of each pair over each gene, or count its CpGs."""
        return np.bincount(self.gene, values, len(self.genes))

    def smallest(self) -> np.ndarray:
        """Each gene's smallest p-value."""
        smallest = np.ones(len(self.genes))
        np.minimum.at(smallest, self.gene, self.pvalues[self.cpg])
        return smallest

    def result(self, pvalue: np.ndarray, leading: np.ndarray, most: int | None = None, **columns: Any) -> pd.DataFrame:
        """The table by p-value. Each set lists its members among the genes `leading`, in that order, up to `most`."""
        chosen = self.members[:, leading].sorted_indices()
        symbols = self.collection.symbols(self.genes[leading]).to_numpy(object)
        rows = zip(chosen.indptr[:-1], chosen.indptr[1:], strict=True)
        genes = [", ".join(symbols[chosen.indices[start:stop][:most]]) for start, stop in rows]
        table = pd.DataFrame({"name": self.names, "size": self.sizes, **columns, "pvalue": pvalue, "fdr": bh(pvalue)})
        table = table.assign(genes=genes).rename_axis("set").sort_values("pvalue", kind="stable")
        table.attrs = {"notes": self.notes, "source": self.collection.source}
        return table


def universe(
    pvalues: pd.Series, gene_sets: Sets, cpg_genes: pd.Series, min_size: int, max_size: int, *, every_gene: bool = False
) -> Universe:
    """Join p-values, annotation and sets.

    A CpG counts for its first gene, as in methylGSA. With `every_gene` it counts for all its genes, and names that
    the collection cannot identify are left out, as in missMethyl.
    """
    if not 1 <= min_size <= max_size:
        raise InputError(f"Set sizes need 1 <= min_size <= max_size, not {min_size} and {max_size}.")
    if not isinstance(cpg_genes, pd.Series):
        raise InputError("cpg_genes must be a Series of CpG -> gene. Make it with mn.enrich.cpg_genes(annotation).")
    notes: list[str] = []
    sets, pvalues = GeneSets.of(gene_sets), _checked(pvalues, notes)
    if sets.simulated and not cpg_genes.attrs.get("simulated"):
        raise InputError("Simulated gene sets go only with their own simulated map of CpGs to genes.")
    cpg, gene, genes = _pairs(pvalues.index, cpg_genes, sets, every_gene)
    if not len(genes):
        raise InputError(
            f"No tested CpG has a gene. The p-values are of {listing(pvalues.index, 3)}, and the annotation of "
            f"{listing(cpg_genes.index, 3)}. Use the annotation of the array that was measured."
        )
    mapped = np.count_nonzero(np.bincount(cpg))
    message = f"{mapped:,} of {count(len(pvalues), 'tested CpG')} map to {count(len(genes), 'gene')}"
    if mapped < 0.15 * len(pvalues):
        warn(notes, f"Only {message}. Check that the annotation is that of the array.")
    else:
        notes.append(f"{message}, which are the background.")

    columns = genes.get_indexer(sets.identify(sets.genes))
    if (columns >= 0).sum() < max(0.02 * min(len(genes), len(columns)), 1):
        raise InputError(
            f"The gene sets and the annotation share almost no gene. The sets name {listing(sets.genes, 3)}, and the "
            f"annotation {listing(genes, 3)}. Use one species and one kind of name (symbols or Entrez ids) in both."
        )
    members = (sets.members @ incidence(np.arange(len(columns)), columns, (len(columns), len(genes)))).sign()
    sizes = np.diff(members.indptr)
    kept = np.flatnonzero((sizes >= min_size) & (sizes <= min(max_size, len(genes) - 1)))
    message = f"{len(kept):,} of {count(len(sets), 'set')} ({sets.label}) have {min_size:,} to {max_size:,} such genes"
    if len(kept):
        notes.append(f"{message}, and were tested.")
    else:
        warn(notes, f"{message}, so nothing was tested; the largest has {sizes.max():,}.")
    values = np.maximum(pvalues.to_numpy(float), SMALLEST)
    return Universe(values, cpg, gene, genes, sets.names.iloc[kept], members[kept], sets, notes)


def _checked(pvalues: pd.Series, notes: list[str]) -> pd.Series:
    if not isinstance(pvalues, pd.Series) or pvalues.dtype.kind not in "fiu":
        raise InputError("The p-values must be a numeric Series indexed by CpG, such as result.pvalue['CD4T'].")
    check_unique(pvalues.index, "CpG ids among the p-values")
    if missing := pvalues.isna().sum():
        notes.append(f"Left out {count(missing, 'CpG')} with no p-value.")
        pvalues = pvalues.dropna()
    if pvalues.empty:
        raise InputError("There are no p-values. Give those of all tested CpGs.")
    if pvalues.min() < 0 or pvalues.max() > 1:
        raise InputError(
            f"The p-values range from {pvalues.min():.3g} to {pvalues.max():.3g}. Give raw p-values, not their "
            "logarithms or test statistics."
        )
    if pvalues.max() <= 0.1:
        warn(notes, "No p-value is above 0.1. Give all tested CpGs, not only the hits: they are the background.")
    if has_epic_v2_ids(pvalues.index):
        replicates = pvalues.groupby(probe_cpgs(pvalues.index).to_numpy(), sort=False)
        pvalues = (replicates.min() * replicates.size()).clip(upper=1)
        notes.append("Removed EPICv2 suffixes; replicate probes gave their CpG a Bonferroni-corrected smallest p.")
    return pvalues


def _pairs(
    cpgs: pd.Index, cpg_genes: pd.Series, sets: GeneSets, every_gene: bool
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """The positions of the CpG and the gene in each distinct pair, and the genes."""
    ids = pd.Index(probe_cpgs(cpg_genes.index)) if has_epic_v2_ids(cpg_genes.index) else cpg_genes.index
    rows = np.arange(len(cpgs)) if cpgs.equals(ids) else cpgs.get_indexer(ids)
    codes, fields = cpg_genes.factorize()  # text is handled once for each distinct field
    if not every_gene:
        codes[pd.Index(np.where(codes < 0, -1, rows)).duplicated()] = -1
    fields = fields.astype("int64") if fields.dtype.kind == "f" else fields  # Entrez ids in a column with gaps
    names = pd.Series(fields.astype(str)).str.split(";").explode().str.strip()
    names = names[~names.isin(["", "NA"])]
    names = names if every_gene else names[~names.index.duplicated()]
    if every_gene and sets.gene_names is not None:
        names = names[sets.gene_names.ids.index.get_indexer(names) >= 0]
    columns, genes = sets.identify(pd.Index(names, dtype=str)).factorize(sort=True)
    by_field = incidence(names.index.to_numpy(int), columns, (len(fields), len(genes)))
    cpg, gene = (incidence(rows, codes, (len(cpgs), len(fields))) @ by_field).nonzero()
    present = np.bincount(gene, minlength=len(genes)) > 0
    return cpg, (np.cumsum(present) - 1)[gene], genes[present]


def select(values: np.ndarray, passed: np.ndarray, top: int | None) -> np.ndarray:
    """`passed`, or with `top` the mask of that many smallest values, ties in order."""
    if top is None:
        return passed
    if not 1 <= top < len(values):
        raise InputError(f"top must be between 1 and {len(values) - 1:,}, not {top}.")
    return np.bincount(np.argsort(values, kind="stable")[:top], minlength=len(values)) > 0
