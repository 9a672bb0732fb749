"""REVIGO's reduction of a list of terms to representatives."""

import numpy as np
import pandas as pd

from methnb.core.ids import check_unique
from methnb.enrich._ontology import Ontology
from methnb.errors import InputError

GENERAL = 0.05  # a term with a larger share of all annotations says little
THEME = 0.4  # representatives that are more alike than this share a theme


def revigo(
    pvalues: pd.Series, ontology: Ontology, *, cutoff: float = 0.7, rng: int | np.random.Generator = 0
) -> pd.DataFrame:
    """Reduce significant terms (p-values by term id) to representatives, within each namespace (Supek 2011).

    Pairs are visited from the most similar down, ties in random order, and each loses one term: a very general one,
    else the clearly less significant, else the descendant (unless it holds over 75% of its ancestor's annotations).
    That similarity is the loser's `dispensability`. Terms at or below `cutoff` are their own `representative`, so a
    lower cutoff gives a shorter list. `theme` is the representative at a cutoff of 0.4, and `uniqueness` is
    (1 - mean similarity to the others)². Frequencies are the ontology's own, so the web service's list will differ.

    >>> import methnb as mn
    >>> _, sets = mn.simulate.gene_annotation([f"cg{i:08d}" for i in range(3000)])
    >>> terms = pd.Series([1e-9, 1e-3], ["SIM:1.1.1", "SIM:1.1.2"])
    >>> revigo(terms, sets.ontology, cutoff=0.5)["representative"].tolist()
    ['SIM:1.1.1', 'SIM:1.1.1']
    """
    if not 0 <= cutoff <= 1 or not pvalues.between(0, 1).all():
        raise InputError("The cutoff and the terms' p-values must lie between 0 and 1, and none may be missing.")
    check_unique(pvalues.index, "term ids")
    pvalues = pvalues.sort_index().sort_values(kind="stable")
    rows = ontology.positions(pvalues.index)
    table = ontology.terms.iloc[rows].assign(pvalue=pvalues.to_numpy(float))
    similarity = ontology.similarity(table.index).to_numpy()
    value, frequency = -np.log10(np.maximum(table["pvalue"].to_numpy(), 1e-300)), table["frequency"].to_numpy()
    descends = ontology.lineage[rows][:, rows].toarray() > 0

    first, second = np.nonzero(np.triu(similarity, 1))
    shuffled = np.random.default_rng(rng).permutation(len(first))
    order = shuffled[np.argsort(-similarity[first, second].round(8)[shuffled], kind="stable")]
    winners, dispensability = list(range(len(table))), np.zeros(len(table))
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if winners[a] == a and winners[b] == b:
            loser = _loser(a, b, value, frequency, descends)
            winners[loser], dispensability[loser] = a + b - loser, similarity[a, b]

    def follow(limit: float) -> pd.Index:
        step = np.where(dispensability > limit, winners, np.arange(len(table))).astype(int)
        while (step[step] != step).any():
            step = step[step]
        return table.index[step]

    others = table.groupby("namespace")["pvalue"].transform("size").to_numpy() - 1
    return table.assign(
        uniqueness=(1 - (similarity.sum(axis=1) - similarity.diagonal()) / np.maximum(others, 1)) ** 2,
        dispensability=dispensability,
        representative=follow(cutoff),
        theme=follow(min(THEME, cutoff)),
    )


def _loser(a: int, b: int, value: np.ndarray, frequency: np.ndarray, descends: np.ndarray) -> int:
    """Which of two terms to remove, when `a` is at least as significant as `b`."""
    if (frequency[a] > GENERAL) != (frequency[b] > GENERAL):
        return a if frequency[a] > GENERAL else b
    if value[a] - value[b] < 0.1 * (value[a] + value[b]) / 2 and (descends[a, b] or descends[b, a]):
        child, ancestor = (a, b) if descends[a, b] else (b, a)
        return ancestor if frequency[child] > 0.75 * frequency[ancestor] else child
    return b
