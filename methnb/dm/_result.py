"""From the columns that a method computed to its result."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Design, Names, SiteResult
from methnb.core.design import as_names
from methnb.errors import InputError, choose, warn
from methnb.stats.fdr import bh
from methnb.stats.qvalues import RULES

LEADING = ("chrom", "position", "difference", "statistic", "pvalue", "fdr")


def false_discovery(pvalue: np.ndarray, adjust: str, notes: list[str]) -> tuple[np.ndarray, str, float]:
    """The adjusted p-values, the name of their rule, and the share of nulls π₀ that scales them."""
    rule, estimate = choose("adjustment", adjust, RULES)
    pi0 = 1.0 if np.isnan(pvalue).all() else estimate(pvalue)
    if np.isnan(pi0):
        warn(notes, f"Too few p-values are large for {rule}: used Benjamini-Hochberg instead.")
        rule, pi0 = RULES["BH"][0], 1.0
    fdr = bh(pvalue)
    fdr *= pi0
    return fdr, rule, pi0


def site_result(
    method: str, design: Design, index: pd.Index, columns: dict[str, Any], notes: list[str], **fields: Any
) -> SiteResult:
    """Put the shared columns first, copying none. `fields` are the rule, parameters and details."""
    names = dict.fromkeys([*(name for name in LEADING if name in columns), *columns])
    table = pd.DataFrame({name: columns[name] for name in names}, index, copy=False)
    fields["parameters"] = {"phenotype": design.values.name, **fields.get("parameters", {})}
    return SiteResult(method=method, contrast=design.contrast, table=table, notes=list(dict.fromkeys(notes)), **fields)


def refuse_covariates(method: str, covariates: Names, instead: str) -> None:
    if as_names(covariates):
        raise InputError(f"{method} cannot adjust for covariates. Use {instead}, or leave them out.")
