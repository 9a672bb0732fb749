"""How far several methods agree on one analysis."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from methnb.core import CellTypeResult
from methnb.plot import agreement as plots
from methnb.plot.style import panels
from methnb.report import Report
from methnb.study.citations import title

RANKED_CPGS = 50_000


def rank_correlations(results: Mapping[str, CellTypeResult]) -> dict[str, pd.DataFrame]:
    """For each cell type, Spearman's correlation between the results' evidence, on about `RANKED_CPGS` spread CpGs."""
    first = next(iter(results.values())).fdr
    rows = slice(None, None, max(len(first) // RANKED_CPGS, 1))
    tables = {name: result.ranking.iloc[rows] for name, result in results.items()}
    return {
        cell: pd.DataFrame({name: table[cell] for name, table in tables.items()}).dropna().rank().corr()
        for cell in first.columns
    }


def agreement_section(
    report: Report, results: Mapping[str, CellTypeResult], alpha: float, *, label: str = "", suffix: str = ""
) -> None:
    """Correlation heat maps, an UpSet plot of the calls, and a caution about a method that stands apart."""
    if len(results) < 2:
        report.text("Agreement needs at least two methods.")
        return
    if suffix:
        report.heading(label)
    named = {title(name): result for name, result in results.items()}
    correlations = rank_correlations(named)
    columns = 6 if len(named) <= 2 else 3
    figure, grid = panels(len(correlations), columns, height=1.2 + 0.28 * len(named))
    for ax, (cell, correlation) in zip(grid, correlations.items(), strict=True):
        plots.correlation_heatmap(correlation, ax, title=str(cell))
    caption = (
        "Spearman correlation between the methods' rankings of the CpGs, in each cell type. The methods share one "
        "model of the mean, so their agreement is not replication."
    )
    report.figure(figure, f"agreement{suffix}", caption)
    calls = {name: np.flatnonzero(result.calls(alpha).to_numpy()) for name, result in named.items()}
    totals = pd.Series({name: len(pairs) for name, pairs in calls.items()})
    if not totals.any():
        report.text("No method makes a call, so there is no overlap to draw.")
        return
    caption = (
        "Overlap of the calls, each a CpG in a cell type. A column counts the calls made by just the dotted methods; "
        "the bars on the left are each method's total."
    )
    report.figure(plots.upset(calls), f"overlap{suffix}", caption)
    if len(totals) > 2 and totals.max() > 20 + 10 * totals.drop(totals.idxmax()).max():
        report.caution(
            f"{totals.idxmax()} makes {totals.max():,} calls{f' for {label}' if suffix else ''}, over ten times as "
            "many as any other method. They rest on that method alone."
        )
