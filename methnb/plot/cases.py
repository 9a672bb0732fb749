"""Figures of the case studies."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from methnb.plot.agreement import correlation_heatmap
from methnb.plot.composition import by_group
from methnb.plot.style import palette, panels


def against(x: pd.DataFrame, y: pd.DataFrame, groups: pd.Series, names: tuple[str, str]) -> Figure:
    """Two estimates of each cell type's fraction, coloured by group, with the line of equality."""
    figure, grid = panels(x.shape[1], 3, height=2.5)
    for ax, cell in zip(grid, x.columns, strict=True):
        for group, colour in palette(groups.cat.categories).items():
            ids = groups.index[groups == group]
            ax.scatter(
                x.loc[ids, cell],
                y.loc[ids, cell],
                s=7,
                lw=0,
                alpha=0.6,
                color=colour,
                label=f" {group}",
                rasterized=len(x) > 500,
            )
        ax.axline((x[cell].mean(),) * 2, slope=1, color="black", lw=0.7)
        ax.set(title=str(cell), xlabel=names[0], ylabel=names[1])
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, markerscale=2)
    return figure


def heatmaps(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Tables of correlations side by side; the first of each row of panels has the row labels."""
    labels = pd.concat(tables.values()).index.unique()
    figure, grid = panels(len(tables), 3, height=0.9 + 0.27 * len(labels), sharey=True)
    low = -1 if any((table < -0.005).any(axis=None) for table in tables.values()) else 0
    for ax, (name, table) in zip(grid, tables.items(), strict=True):
        correlation_heatmap(table.reindex(labels), ax, title=name, low=low)
    return figure


def changes(change: pd.DataFrame, groups: pd.Series, captions: pd.Series) -> Figure:
    """Box plots of each cell type's change in fraction, by arm."""
    figure = by_group(change, groups, captions=captions)
    for ax in figure.axes:
        ax.axhline(0, color="black", lw=0.5)
        ax.autoscale(axis="y")
    figure.axes[0].set_ylabel("after minus before")
    return figure
