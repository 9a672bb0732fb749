"""Collections of gene sets, the names of genes, and the genes of each CpG."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from methnb.enrich._ontology import Ontology, incidence
from methnb.errors import InputError, choose, listing

REGIONS = {
    "all": (),
    "body": ("Body", "1stExon"),
    "promoter1": ("TSS200", "TSS1500"),
    "promoter2": ("TSS200", "TSS1500", "1stExon", "5'UTR"),
}


@dataclass(frozen=True, eq=False)
class GeneNames:
    """`symbols` maps Entrez id -> current symbol, and `ids` maps every symbol, alias and id -> Entrez id."""

    symbols: pd.Series = field(repr=False)
    ids: pd.Series = field(repr=False)

    @classmethod
    def build(cls, symbols: pd.Series, aliases: pd.Series) -> "GeneNames":
        """From id -> symbol and id -> alias, as text. A current symbol stands; a shared alias takes the lowest id."""
        aliases = aliases.sort_index(key=lambda ids: ids.astype(int), kind="stable")
        names = pd.concat([symbols.index.to_series(), symbols, aliases]).drop_duplicates()
        return cls(symbols, pd.Series(names.index, names.to_numpy()))


@dataclass(frozen=True, eq=False)
class GeneSets(Mapping[str, list[str]]):
    """A mapping of set id -> genes that also knows its source, its sets' names and perhaps their ontology.

    With `gene_names`, the tests match genes by Entrez id, so outdated symbols count. Otherwise they match them as text.

    >>> sets = GeneSets.of({"cycle": ["CDK1", "CDK2", "CDK1"]})
    >>> dict(sets)
    {'cycle': ['CDK1', 'CDK2']}
    """

    names: pd.Series = field(repr=False)  # set id -> name
    genes: pd.Index = field(repr=False)
    members: sparse.csr_array = field(repr=False)  # sets x genes
    label: str = "gene sets"
    source: str = ""  # release, checksum and terms of use
    ontology: Ontology | None = field(default=None, repr=False)
    gene_names: GeneNames | None = field(default=None, repr=False)
    simulated: bool = False

    @classmethod
    def of(cls, sets: Mapping[str, Collection[Any]], **details: Any) -> "GeneSets":
        """From a plain mapping."""
        if isinstance(sets, GeneSets):
            return sets
        if not isinstance(sets, Mapping) or not sets or any(isinstance(genes, str) for genes in sets.values()):
            raise InputError("The gene sets must map each set's name to a list of genes. See mn.datasets.gene_sets.")
        ids = pd.Index(list(sets)).repeat([len(genes) for genes in sets.values()])
        return cls.from_pairs(ids, pd.Index(list(itertools.chain.from_iterable(sets.values()))).astype(str), **details)

    @classmethod
    def from_pairs(cls, sets: Any, genes: Any, names: pd.Series | None = None, **details: Any) -> "GeneSets":
        """From the set and the gene of each membership."""
        (rows, ids), (columns, distinct) = pd.Index(sets).factorize(), pd.Index(genes).factorize()
        plain = ids.to_series().astype(str)
        names = plain if names is None else names.reindex(ids).fillna(plain)
        return cls(names, distinct, incidence(rows, columns, (len(ids), len(distinct))), **details)

    @classmethod
    def from_ontology(cls, graph: Ontology, terms: Any, genes: Any, **details: Any) -> "GeneSets":
        """From direct annotations: a term's set holds its own genes and those of all its descendants."""
        columns, distinct = pd.Index(genes).factorize()
        direct = incidence(graph.terms.index.get_indexer(terms), columns, (len(graph.terms), len(distinct)))
        members = (graph.lineage.T @ direct).sign().tocsr()
        used = np.flatnonzero(np.diff(members.indptr))
        details.setdefault("ontology", graph)
        return cls(graph.terms["name"].iloc[used], distinct, members[used], **details)

    def identify(self, genes: pd.Index) -> pd.Index:
        """The Entrez id of each gene that has one, else the name as given."""
        return genes if self.gene_names is None else _translate(genes, self.gene_names.ids)

    def symbols(self, genes: pd.Index) -> pd.Index:
        """The current symbol of each Entrez id, else the name as given."""
        return genes if self.gene_names is None else _translate(genes, self.gene_names.symbols)

    def __getitem__(self, key: str) -> list[str]:
        row = self.names.index.get_loc(key)
        start, stop = self.members.indptr[row : row + 2]
        return self.symbols(self.genes[self.members.indices[start:stop]]).tolist()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names.index)

    def __len__(self) -> int:
        return len(self.names)


def _translate(names: pd.Index, table: pd.Series) -> pd.Index:
    positions = table.index.get_indexer(names)
    return names.where(positions < 0, table.array[positions])


def cpg_genes(annotation: pd.DataFrame, region: str = "all") -> pd.Series:
    """The genes of each CpG in a probe annotation, separated by semicolons, as the tests take them.

    `region` keeps the CpGs whose first gene has them in its "body", in "promoter1" (within 1,500 bases before the
    start of transcription) or in "promoter2" (that, the 5' UTR and the first exon), as methylGSA's `group` does.

    >>> cpg_genes(pd.DataFrame({"genes": ["A;B", ""]})).tolist()
    ['A;B']
    """
    if "genes" not in annotation:
        raise InputError("The probe annotation names no genes. Give one with a column 'gene' or 'UCSC_RefGene_Name'.")
    genes = annotation["genes"]
    if wanted := choose("region", region, REGIONS):
        first = annotation.get("regions", pd.Series("", genes.index)).str.replace(";.*", "", regex=True)
        if absent := set(wanted) - set(first.unique()):
            raise InputError(f"The probe annotation has no region {listing(sorted(absent))}. Use region='all'.")
        genes = genes[first.isin(wanted)]
    return genes[genes.notna() & (genes != "")]
