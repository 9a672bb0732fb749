"""Figures of how far methods agree."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methnb.plot.style import WIDTH, axes, panels, say_empty


def correlation_heatmap(
    correlation: pd.DataFrame, ax: Axes | None = None, *, title: str = "", low: float = 0.0
) -> Axes:
    """A correlation matrix with its values written in. With `low=-1` the colours diverge."""
    ax, values = axes(ax), correlation.to_numpy(float)
    ax.imshow(values, vmin=low, vmax=1, cmap="RdBu_r" if low < 0 else "Blues", aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text, shade = "–" if np.isnan(value) else f"{value:.2f}", "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=shade, fontsize=8 if len(values) < 7 else 6.5)
    ax.set_xticks(range(values.shape[1]), correlation.columns, rotation=40, ha="right")
    ax.set_yticks(range(len(values)), correlation.index)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title(title)
    return ax


def upset(sets: Mapping[str, Any], *, title: str = "", most: int = 15) -> Figure:
    """An UpSet plot of named collections of ids: the sizes of their `most` largest exclusive intersections."""
    indexes = {name: pd.Index(list(ids) if isinstance(ids, set) else ids).unique() for name, ids in sets.items()}
    members = pd.DataFrame({name: pd.Series(True, index) for name, index in indexes.items()}).notna()
    if len(sets) < 2 or members.empty:
        figure, (ax,) = panels(1, height=1)
        say_empty(ax, "; ".join(f"{name}: {len(ids):,}" for name, ids in sets.items())).set_title(title)
        return figure
    import upsetplot

    class Plot(upsetplot.UpSet):
        def plot_matrix(self, ax: Any) -> None:
            """On pandas 3, upsetplot leaves the styles of its dots missing."""
            scatter = ax.scatter
            ax.scatter = lambda *xy, **style: scatter(*xy, s=70, facecolors=style["facecolors"], zorder=10)
            super().plot_matrix(ax)
            del ax.scatter

    sizes = members.value_counts()
    figure = Figure(figsize=(min(WIDTH, 4.2 + 0.45 * min(len(sizes), most)), 2.2 + 0.25 * len(sets)))
    with warnings.catch_warnings(action="ignore"):
        shape = {"element_size": None, "intersection_plot_elements": 6, "totals_plot_elements": 3}
        parts = Plot(sizes, sort_by="cardinality", max_subset_rank=most, facecolor="#33475b", **shape).plot(figure)
    for name in ("intersections", "totals"):
        parts[name].grid(False)
        for bars in parts[name].containers:
            parts[name].bar_label(bars, fmt="{:,.0f}", fontsize=8, padding=2)
    parts["intersections"].set(ylabel="in just these sets", title=title)
    parts["intersections"].margins(y=0.15)
    parts["totals"].set_xlim(1.35 * members.sum().max(), 0)
    parts["totals"].set_xticks([])
    parts["totals"].spines["bottom"].set_visible(False)
    figure.subplots_adjust(left=0.02, right=0.98, bottom=0.04, top=0.9 if title else 0.97)
    return figure
