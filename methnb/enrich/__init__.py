"""Gene set tests that allow for the number of CpGs in a gene, and the reduction of redundant terms.

Every test takes p-values by CpG, a mapping of set -> genes and a Series of CpG -> gene, and gives one row a set.
"""

from collections.abc import Callable

import pandas as pd

from methnb.enrich._gometh import gometh
from methnb.enrich._methylglm import methylglm
from methnb.enrich._methylrra import methylrra
from methnb.enrich._ontology import Ontology
from methnb.enrich._revigo import revigo
from methnb.enrich._sets import GeneNames, GeneSets, cpg_genes

METHODS: dict[str, Callable[..., pd.DataFrame]] = {"methylglm": methylglm, "methylrra": methylrra, "gometh": gometh}

__all__ = ["METHODS", "GeneNames", "GeneSets", "Ontology", "cpg_genes", "gometh", "methylglm", "methylrra", "revigo"]
