"""From the columns that a method computed to its result."""

from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Design, Names, SiteResult
from methnb.core.counts import CountInputs
from methnb.core.design import as_names
from methnb.core.results import explain_untested
from methnb.errors import InputError, choose, warn
from methnb.stats.fdr import bh
from methnb.stats.qvalues import RULES

LEADING = ("chrom", "position", "difference", "statistic", "pvalue", "fdr")
# Why a site of counts has no test.
REASONS = (
    "",
    "a group has no reads",
    "too few covered samples",
    "too few reads within 100 bp",
    "all reads agree",
    "the fit did not converge",
    "too few covered sites on the chromosome to smooth",
    "the smoothed levels do not vary",
    "not among the sites to test",
)
TESTED, NO_READS, FEW_SAMPLES, FEW_NEARBY, AGREE, DIVERGED, NOT_SMOOTHED, NO_SPREAD, LEFT_OUT = range(9)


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


def count_result(
    method: str, inputs: CountInputs, columns: dict[str, Any], status: np.ndarray, adjust: str = "", **fields: Any
) -> SiteResult:
    """A result on counts. `columns` has the groups' `means` (sites x 2); `status` indexes `REASONS`."""
    if adjust:
        tested = columns.get("combined_pvalue", columns["pvalue"])
        columns["fdr"], rule, pi0 = false_discovery(tested, adjust, inputs.notes)
        fields["rule"] = rule + fields.get("rule", "")
        fields["details"] = {"pi0": pi0, **fields.get("details", {})}
    means = columns.pop("means")
    if len(inputs.design.tested) > 1:
        means[:, 1] = np.nan
    columns = {
        "chrom": inputs.sites["chrom"].array,
        "position": inputs.places[1],
        "difference": means[:, 1] - means[:, 0],
        "mean_control": means[:, 0],
        "mean_case": means[:, 1],
        **columns,
        "reason": explain_untested(status, inputs.notes, REASONS),
    }
    if status.all():
        warn(inputs.notes, f"{method} could test no site. {inputs.notes[-1]}")
    return site_result(method, inputs.design, inputs.sites.index, columns, inputs.notes, **fields)


def pooled_ratios(x: np.ndarray, n: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Methylated over total reads of each group; NaN without reads."""
    reads = n @ members
    return x @ members / np.where(reads > 0, reads, np.nan)


def mean_ratios(x: np.ndarray, n: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The mean of each group's ratios, over its covered samples."""
    return pooled_ratios(x / np.maximum(n, 1), n > 0, members)
