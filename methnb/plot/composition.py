"""Figures of cell fractions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from methnb.plot.ewas import halves
from methnb.plot.style import ACCENT, GREY, axes, palette, panels


def by_group(fractions: pd.DataFrame, groups: pd.Series, *, captions: pd.Series | None = None) -> Figure:
    """A box plot of each cell type's fraction by group, over the samples. `captions` go under the panels' titles."""
    groups = halves(groups.loc[fractions.index])
    names, jitter = groups.cat.categories, np.random.default_rng(0).uniform(-0.22, 0.22, len(groups))
    crowded, colours = len(names) * max(len(str(name)) for name in names) > 14, palette(names)
    figure, grid = panels(fractions.shape[1], 4 if len(names) > 3 or fractions.shape[1] > 8 else 8, height=2.9)
    shades = np.array(list(colours.values()))[groups.cat.codes]
    for ax, (cell_type, values) in zip(grid, fractions.items(), strict=True):
        ax.scatter(groups.cat.codes + jitter, values, s=6, lw=0, alpha=0.5, c=shades, rasterized=len(values) > 500)
        parts = [values[groups == name].dropna() for name in names]
        ax.boxplot(parts, positions=range(len(names)), widths=0.6, showfliers=False, medianprops={"color": "black"})
        ax.set_xticks(range(len(names)), ["" if crowded else str(name) for name in names])
        ax.set_title(str(cell_type), pad=16 if captions is not None else None)
        if captions is not None:
            ax.text(0.5, 1.02, captions.get(cell_type, ""), ha="center", fontsize="small", transform=ax.transAxes)
        ax.set_ylim(bottom=max(ax.get_ylim()[0], -0.02 * ax.get_ylim()[1]))
    grid[0].set_ylabel("fraction")
    if crowded:
        keys = [Patch(color=colour) for colour in colours.values()]
        figure.legend(keys, [f" {name}" for name in names], loc="outside lower center", ncols=min(len(names), 4))
    return figure


def stacked(fractions: pd.DataFrame, groups: pd.Series, ax: Axes | None = None) -> Axes:
    """Every sample's composition, ordered by group and by the most abundant cell type."""
    ax, groups = axes(ax), halves(groups.loc[fractions.index])
    types = fractions.mean().sort_values(ascending=False).index
    ordered = fractions[types].iloc[np.lexsort((fractions[types[0]], groups.cat.codes))].to_numpy()
    colours = palette(fractions.columns)
    labels, shades = [f" {name}" for name in types], [colours[name] for name in types]
    ax.stackplot(
        range(len(ordered) + 1), np.vstack([ordered, ordered[-1]]).T, labels=labels, colors=shades, step="post"
    )
    sizes = groups.value_counts(sort=False)
    ax.vlines(sizes.cumsum()[:-1], 0, 1, color="white", lw=3)
    ax.set_xticks(sizes.cumsum() - sizes / 2, [f"{name} (n = {size})" for name, size in sizes.items()])
    ax.set(xlim=(0, len(ordered)), ylim=(0, max(1, ordered.sum(axis=1).max())), ylabel="fraction")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True, ncols=1 + len(types) // 11)
    return ax


def fit_error(rmse: pd.Series, limit: float, ax: Axes | None = None) -> Axes:
    """A histogram of the samples' reconstruction errors, and the limit of a good fit."""
    ax = axes(ax)
    ax.hist(rmse.dropna(), bins=60, range=(0, 1.15 * max(limit, rmse.max())), color=GREY)
    ax.axvline(limit, color=ACCENT, ls="--")
    ax.set(xlabel="fit error (RMSE)", ylabel="samples")
    return ax
