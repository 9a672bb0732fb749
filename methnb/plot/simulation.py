"""Figures of one simulated study, and of what it was built from."""

import numpy as np
from matplotlib.figure import Figure

from methnb.plot.ewas import cpg_by_fraction
from methnb.plot.style import GREY, palette, panels, say_empty
from methnb.simulate.csdm import SimulatedStudy
from methnb.simulate.csdm_sources import CellMoments


def moments(source: CellMoments) -> Figure:
    """Each cell type's distribution of means, the SD against the mean, and Levene's p-values if there are any."""
    figure, grid = panels(2 if source.levene is None else 3, height=3.1)
    for name, colour in palette(source.means.columns).items():
        grid[0].hist(
            source.means[name], list(np.linspace(0, 1, 41)), density=True, histtype="step", color=colour, label=name
        )
    grid[0].set(xlabel="Mean beta", ylabel="Density", title="Cell profiles")
    grid[0].legend(ncols=2, loc="upper left", fontsize=8)
    step = max(len(source.sd) // 5000, 1)
    grid[1].scatter(source.means[::step].mean(axis=1), source.sd[::step], 3, GREY, lw=0, rasterized=True)
    grid[1].set(xlabel="Mean beta", ylabel="SD between donors", title="Noise", ylim=(0, None))
    if source.levene is not None and source.levene.notna().any():
        grid[2].hist(source.levene.dropna(), list(np.linspace(0, 1, 21)), color=GREY)
        grid[2].set(xlabel="Levene's p-value", ylabel="CpGs", title="Equal variances")
    elif source.levene is not None:
        say_empty(grid[2], "Too few samples\nfor Levene's test.")
    return figure


def effects(study: SimulatedStudy) -> Figure:
    """The planted effects within their cell types, and what is left of them in the mixture."""
    figure, (inside, outside) = panels(2, height=3.1)
    planted = study.truth.where(study.truth != 0).dropna(axis=1, how="all")
    colours = palette(study.truth.columns)
    for ax, table, title in (
        (inside, planted, "cell type"),
        (outside, planted * study.true_fractions.mean(), "mixture"),
    ):
        if planted.empty:
            say_empty(ax, "No effects were planted.")
            continue
        edges = np.linspace(min(table.min(axis=None), 0), max(table.max(axis=None), 0), 41)
        for name in planted:
            ax.hist(table[name].dropna(), list(edges), histtype="step", color=colours[name], label=name)
        ax.set(xlabel="Change in beta", ylabel="CpGs", title=f"In the {title}")
    if not planted.empty:
        outside.legend()
    return figure


def examples(study: SimulatedStudy) -> Figure:
    """For each cell type with effects, the CpG with the median effect, against that type's true fraction."""
    sizes = study.truth.abs().where(study.truth != 0).dropna(axis=1, how="all")
    figure, grid = panels(max(sizes.shape[1], 1), 3 if sizes.shape[1] != 4 else 4, height=3.0)
    for ax, name in zip(grid, sizes, strict=False):
        cpg = (sizes[name] - sizes[name].median()).abs().idxmin()
        title = f"{cpg}, {name} {study.truth.loc[cpg, name]:+.2f}"
        cpg_by_fraction(study.betas.loc[cpg], study.true_fractions[name], study.groups, ax, title=title)
    if sizes.empty:
        say_empty(grid[0], "No effects were planted.")
    else:
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=2)
    return figure
