"""A graph of terms with the genes annotated to them, and the similarity of two terms."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from methnb.errors import InputError, listing


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix with 1 at each given pair of positions, however often it is given. Pairs with a -1 are left out."""
    known = (rows >= 0) & (columns >= 0)
    matrix = sparse.csr_array((np.ones(known.sum()), (rows[known], columns[known])), shape=shape)
    matrix.data[:] = 1
    return matrix


@dataclass(frozen=True, eq=False)
class Ontology:
    """`terms` has name, namespace and frequency: the share of the namespace's annotations on the term or below it.

    `lineage` is terms x terms, with 1 where the column is the row or one of its ancestors.
    """

    terms: pd.DataFrame = field(repr=False)
    lineage: sparse.csr_array = field(repr=False)

    @classmethod
    def build(cls, terms: pd.DataFrame, children: pd.Series, parents: pd.Series, annotated: pd.Series) -> "Ontology":
        """From terms (name, namespace), edges, and the term of each direct annotation.

        Edges between namespaces are ignored.
        """
        size, namespace = len(terms), pd.factorize(terms["namespace"])[0]
        child, parent = terms.index.get_indexer(children), terms.index.get_indexer(parents)
        parent[namespace[child] != namespace[parent]] = -1
        lineage = incidence(np.r_[child, :size], np.r_[parent, :size], (size, size))
        while (longer := (lineage @ lineage).sign()).nnz > lineage.nnz:
            lineage = longer
        direct = annotated.value_counts().reindex(terms.index, fill_value=0).to_numpy(float)
        totals = np.maximum(np.bincount(namespace, direct), 1)
        return cls(terms.assign(frequency=direct @ lineage / totals[namespace]), lineage)

    def positions(self, terms: Collection[str]) -> np.ndarray:
        """The rows of terms that have annotations; others are refused."""
        rows = self.terms.index.get_indexer(list(terms))
        if (absent := (rows < 0) | (self.terms["frequency"].to_numpy()[rows] == 0)).any():
            raise InputError(
                f"The ontology has no annotated term {listing(pd.Index(list(terms))[absent])}. "
                "Use the ontology of the gene sets that were tested."
            )
        return rows

    def similarity(self, terms: Collection[str], *, own_ancestor: bool = False) -> pd.DataFrame:
        """SimRel (Schlicker 2006): 2 ln q(c) / (ln q(a) + ln q(b)) · (1 - q(c)).

        q is the frequency and c the rarest common ancestor. In REVIGO a term is not among its own ancestors; in
        GOSemSim and rrvgo it is (`own_ancestor=True`).
        """
        rows, frequency = self.positions(terms), self.terms["frequency"].to_numpy()
        ancestors = self.lineage[rows].tocsc()
        common = np.ones((len(rows), len(rows)))
        shared = np.flatnonzero(np.diff(ancestors.indptr) > 1)
        for ancestor in shared[np.argsort(-frequency[shared])]:  # rarer ones overwrite
            below = ancestors.indices[ancestors.indptr[ancestor] : ancestors.indptr[ancestor + 1]]
            below = below if own_ancestor else below[rows[below] != ancestor]
            common[np.ix_(below, below)] = frequency[ancestor]
        information = -np.log(frequency[rows])
        values = 2 * np.abs(np.log(common)) * (1 - common) / np.maximum(information[:, None] + information, 1e-300)
        np.fill_diagonal(values, 1 - frequency[rows])
        return pd.DataFrame(values, self.terms.index[rows], self.terms.index[rows])
