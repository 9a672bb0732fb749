"""Figures of a grid of simulated cell-type-specific studies."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from methnb.evaluate.csdm_metrics import FEW_CALLS, paper_scores
from methnb.plot.style import palette, panels, say_empty

LABELS = {
    "sensitivity": "Sensitivity", "specificity": "Specificity", "fdr": "Empirical FDR", "f1": "F1",
    "false_omission": "False omission rate", "auroc": "AUROC", "type1_raw": "Type I error, raw p",
    "type1_calls": "Type I error, calls",
}  # fmt: skip
MARKERS = "osD^vPX*<>"


def _styles(methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Methods often coincide, so each has an open marker of its own. Ensembles are dashed or dotted."""
    lines = {"minpv": "--", "avepv": ":"}
    return {
        name: {"color": colour, "marker": marker, "ls": lines.get(name[:5], "-"), "mfc": "none", "ms": 5, "lw": 1.2}
        for (name, colour), marker in zip(palette(methods).items(), itertools.cycle(MARKERS))
    }


def _legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> Figure:
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside upper center", ncols=min(len(styles), 8), columnspacing=1.2)
    return figure


def _nothing(message: str) -> Figure:
    figure, (ax,) = panels(1, height=1.2)
    say_empty(ax, message)
    return figure


def curves(scores: pd.DataFrame, metrics: Sequence[str] = ("sensitivity", "false_omission", "auroc")) -> Figure:
    """Mean metrics over SNR: a column for each cell type with effects, and a row for each scenario and metric."""
    rows = paper_scores(scores)
    if rows.empty:
        return _nothing("No method was scored on a cell type with effects.")
    types, scenarios = rows["cell_type"].unique(), rows["scenario"].unique()
    styles = _styles(list(rows["method"].unique()))
    places = list(itertools.product(scenarios, metrics, types))
    figure, grid = panels(len(places), len(types), height=2.1, sharex=True, sharey="row")
    for at, (ax, (scenario, metric, cell_type)) in enumerate(zip(grid, places, strict=True)):
        part = rows[(rows["scenario"] == scenario) & (rows["cell_type"] == cell_type)]
        for name, line in part.pivot_table(metric, "snr", "method").items():
            ax.plot(line.index, line.to_numpy(), **styles[name])
        if part.empty:
            ax.text(0.5, 0.5, "no effects", ha="center", color="#555555", transform=ax.transAxes)
        ax.set(title=cell_type if at < len(types) else "", xticks=rows["snr"].unique())
        if at % len(types) == 0:
            ax.set_ylabel(f"{scenario}\n{LABELS[metric]}" if len(scenarios) > 1 else LABELS[metric])
        if at >= len(places) - len(types):
            ax.set_xlabel("SNR")
    return _legend(figure, styles)


def error_rates(scores: pd.DataFrame, alpha: float = 0.05) -> Figure:
    """Box plots over studies: the FDR in cell types with effects, and type I error in those without."""
    rows, nulls = paper_scores(scores), paper_scores(scores, effects=False)
    boxes = [(name, "fdr", part) for name, part in rows.groupby("cell_type", sort=False)]
    boxes += [(name, "type1_raw", part) for name, part in nulls.groupby("cell_type", sort=False)]
    if not boxes:
        return _nothing("No method was scored.")
    colours = palette(scores["method"].unique())
    figure, grid = panels(len(boxes), 3 if len(boxes) < 7 else 4, height=1.1 + 0.24 * len(colours), sharey=True)
    for ax, (cell_type, metric, part) in zip(grid, boxes, strict=True):
        for place, (name, colour) in enumerate(colours.items()):
            if len(values := part.loc[part["method"] == name, metric]):
                low, q1, median, q3, high = values.quantile([0, 0.25, 0.5, 0.75, 1])
                ax.plot([low, high], [place, place], color=colour, lw=1)
                ax.barh(place, q3 - q1, 0.6, q1, color=colour, alpha=0.55)
                ax.plot(median, place, "|", color="black", ms=9)
                ax.text(1.02, place, f"{values.mean():.3f}", va="center", size=8.5, transform=ax.get_yaxis_transform())
        ax.locator_params(axis="x", nbins=4)
        ax.axvline(alpha, color="black", ls="--", lw=0.8)
        ax.set(title=cell_type, xlabel=LABELS[metric], xlim=(0, None), ylim=(len(colours) - 0.4, -0.6))
        ax.set_yticks(range(len(colours)), list(colours))
    return figure


def runtime(times: pd.DataFrame) -> Figure:
    """CPU seconds over the number of CpGs, with a panel for each sample size."""
    styles, sizes = _styles(list(times["method"].unique())), times.groupby("n_samples")
    figure, grid = panels(len(sizes), 4, height=3.4, sharey=True)
    for ax, (n, part) in zip(grid, sizes, strict=True):
        for name, line in part[part["seconds"] > 0].sort_values("n_cpgs").groupby("method"):
            ax.loglog(line["n_cpgs"] / 1000, line["seconds"], **styles[name])
        ticks = part["n_cpgs"].unique() / 1000
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks], rotation=90 if len(ticks) > 4 else 0)
        ax.set_xticks([], minor=True)
        ax.set(title=f"n = {n}", xlabel="Thousands of CpGs")
    grid[0].set_ylabel("CPU seconds")
    per = times.groupby("method")["per"].first()
    return _legend(
        figure, {f"{name}{'' if per[name] == 'fit' else ', one iteration'}": s for name, s in styles.items()}
    )


def scenario_map(pooled: pd.DataFrame, alpha: float = 0.05) -> Figure:
    """Sensitivity and FDR, scenarios x methods, from `pooled_scores`. Scenarios without effects are left out."""
    pooled = pooled.dropna(subset="sensitivity")
    if pooled.empty:
        return _nothing("No scenario has effects.")
    order = {"index": pooled.index.unique("scenario"), "columns": pooled.index.unique("method")}
    figure, grid = panels(2, height=1.5 + 0.27 * len(order["index"]), sharey=True)
    sensitivity, fdr, calls = (pooled[name].unstack().reindex(**order) for name in ("sensitivity", "fdr", "calls"))
    _annotated(grid[0], sensitivity, sensitivity, "Blues", "Sensitivity")
    _annotated(grid[1], fdr, ((fdr - alpha) / (4 * alpha)).where(calls >= FEW_CALLS), "Oranges", "Empirical FDR")
    return figure


def _annotated(ax: Axes, table: pd.DataFrame, shades: pd.DataFrame, colours: str, title: str) -> None:
    """Shades run from 0 to 1. A value without one is put in brackets."""
    ax.imshow(shades.where(shades > 0), cmap=colours, vmin=-0.1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        shade = shades.iat[row, column]
        text = "–" if np.isnan(value) else f"({value:.2f})" if np.isnan(shade) else f"{value:.2f}"
        ax.text(column, row, text, ha="center", va="center", size=8.5, color="white" if shade > 0.55 else "black")
    ax.set_xticks(range(table.shape[1]), table.columns, rotation=35, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(table)), table.index)
    ax.set_title(title)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
