"""Figures of a deconvolution benchmark."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methnb.plot.style import COLOURS, GREY, palette, panels

TITLES = {"spearman": "Spearman correlation", "rmse": "RMSE", "smape": "sMAPE"}


def _wide(summary: pd.DataFrame, rows: str, value: str) -> pd.DataFrame:
    table = summary.pivot(index=rows, columns="algorithm", values=value)
    return table.loc[summary[rows].unique(), summary["algorithm"].unique()]


def _legend(figure: Figure, ax: Axes) -> Figure:
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 8))
    return figure


def score_grid(summary: pd.DataFrame) -> Figure:
    """Selections x algorithms for each metric, with the values written in; darker is better."""
    figure, grid = panels(3, height=1.5 + 0.27 * summary["selection"].nunique(), sharey=True)
    scales = [colors.Normalize(0.6, 1), colors.LogNorm(0.002, 0.2), colors.LogNorm(0.015, 1.5)]
    for ax, metric, scale in zip(grid, TITLES, scales, strict=True):
        table = _wide(summary, "selection", metric)
        goodness = np.clip(np.ma.filled(scale(np.maximum(table.to_numpy(), 1e-9).ravel()), np.nan), 0, 1)
        goodness = (goodness if metric == "spearman" else 1 - goodness).reshape(table.shape)
        ax.imshow(goodness, cmap="Blues", vmin=0, vmax=1.2, aspect="auto")
        for (row, column), value in np.ndenumerate(table):
            text = "–" if np.isnan(value) else f"{value:.{3 if metric == 'rmse' else 2}f}"
            shade = "white" if goodness[row, column] > 0.7 else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=7.5, color=shade)
        ax.set_xticks(range(table.shape[1]), table.columns, rotation=40, ha="right")
        ax.set_yticks(range(len(table)), table.index)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set_title(TITLES[metric])
    return figure


def against_truth(estimates: Mapping[str, pd.DataFrame], truth: pd.DataFrame) -> Figure:
    """One panel for each algorithm that gave any: estimated against true fractions, coloured by cell type."""
    estimates = {name: part for name, part in estimates.items() if part.notna().any(axis=None)} or estimates
    figure, grid = panels(len(estimates), 4, height=2.6)
    for ax, (name, fractions) in zip(grid, estimates.items(), strict=True):
        ax.axline((0, 0), slope=1, color=GREY, linewidth=1, zorder=0)
        for cell, colour in palette(truth.columns).items():
            ax.scatter(truth[cell], fractions.loc[truth.index, cell], s=12, color=colour, label=cell)
        ax.set(title=name, xlabel="true fraction")
    for ax in grid[::4]:
        ax.set_ylabel("estimate")
    return _legend(figure, grid[0])


def score_lines(summary: pd.DataFrame, along: str, label: str, *, by: list[str] | None = None) -> Figure:
    """Spearman correlation and RMSE with standard errors: a line for each algorithm, and panels for each `by`."""
    parts: list[Any] = list(summary.groupby(by, sort=False)) if by else [((), summary)]
    metrics, wide = ("spearman", "rmse"), len(parts) > 1
    figure, grid = panels(
        2 * len(parts), max(len(parts), 2), height=2.5 if wide else 3.1, sharey="row" if wide else False
    )
    for number, ax in enumerate(grid):
        metric, (title, part) = metrics[number // len(parts)], parts[number % len(parts)]
        means, errors = _wide(part, along, metric), _wide(part, along, f"{metric}_se")
        for k, (name, colour) in enumerate(palette(means.columns).items()):
            at = np.arange(len(means)) + 0.04 * (k - (means.shape[1] - 1) / 2)
            ax.errorbar(
                at, means[name], errors[name], color=colour, marker="o", markersize=3.5, linewidth=1, label=name
            )
        ax.set_xticks(range(len(means)), means.index, fontsize=7.5 if len(parts) > 2 else None)
        ax.set_xlim(-0.4, len(means) - 0.6)
        ax.set_xlabel("" if wide and metric == "spearman" else label)
        ax.set_ylabel("" if number % len(parts) else TITLES[metric])
        ax.set_title(", ".join(title) if metric == "spearman" else "")
        if metric == "rmse":
            ax.set_ylim(0, 1.1 * np.nanmax([*(summary["rmse"] + summary["rmse_se"].fillna(0)), 0.001]))
    return _legend(figure, grid[0])


def rare_shares(estimates: pd.DataFrame) -> Figure:
    """One panel for each model: the median and quartiles of a rare type's estimate against its true share."""
    figure, grid = panels(estimates["data"].nunique(), 2, height=3.4, sharey=True)
    for ax, (title, part) in zip(grid, estimates.groupby("data", sort=False), strict=True):
        shares = np.unique(part["share"])
        ax.plot(shares, shares, color=GREY, linewidth=4, label="truth")
        for name, colour in palette(part["algorithm"]).items():
            own = part[part["algorithm"] == name].groupby("share")[["lower", "median", "upper"]].mean()
            ax.plot(own["median"], color=colour, marker="o", markersize=3.5, linewidth=1, label=name)
            ax.fill_between(own.index, own["lower"], own["upper"], color=colour, alpha=0.12, linewidth=0)
        ax.set(title=title, xlabel="true share", xscale="log")
        ax.set_yscale("symlog", linthresh=0.001, linscale=0.4)
    grid[0].set_ylabel("estimated share")
    grid[0].set_ylim(bottom=-0.0002)
    return _legend(figure, grid[0])


def sorted_samples(betas: pd.DataFrame, labels: pd.Series, *, rng: int = 0) -> Figure:
    """A t-SNE map and a heat map of sorted samples at their markers."""
    from sklearn.manifold import TSNE

    labels = labels.sort_values(key=lambda names: names.str.casefold(), kind="stable")
    values = betas[labels.index].dropna().to_numpy()
    figure, (left, right) = panels(2, height=3.9, width_ratios=[1, 1.5])
    embedding = TSNE(perplexity=min(10, (len(labels) - 1) / 3), method="exact", init="random", random_state=rng)
    points = embedding.fit_transform(values.T)
    for name, colour in palette(labels).items():
        left.scatter(points[labels == name, 0], points[labels == name, 1], s=22, color=colour, label=name)
    left.set(title="t-SNE", xticks=[], yticks=[])
    offsets = pd.DataFrame(values.T).groupby(labels.to_numpy(), sort=False).mean().T.sub(values.mean(axis=1), axis=0)
    marked = offsets.abs().to_numpy().argmax(axis=1)
    order = np.lexsort((offsets.to_numpy()[np.arange(len(values)), marked], marked))
    image = right.imshow(values[order], cmap="RdYlBu_r", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    sizes = labels.value_counts(sort=False)
    right.set_xticks(sizes.cumsum() - (sizes + 1) / 2, sizes.index)
    right.set(title="Betas at the markers", yticks=[], ylabel=f"{len(values):,} CpGs")
    figure.colorbar(image, ax=right, shrink=0.7)
    return _legend(figure, left)


def run_times(selections: pd.Series, algorithms: pd.Series) -> Figure:
    """CPU seconds of the selections and of the algorithms, on a log scale."""
    figure, grid = panels(2, height=1.1 + 0.24 * max(len(selections), len(algorithms)))
    for ax, title, seconds in zip(grid, ("Selection", "Deconvolution"), (selections, algorithms), strict=True):
        ax.bar_label(ax.barh(seconds.index, seconds, color=COLOURS[0], log=True), fmt="{:.2g}", padding=3, fontsize=8)
        ax.set(title=title, xlabel="CPU seconds", xlim=(max(seconds.min(), 1e-4) / 3, seconds.max() * 4))
        ax.invert_yaxis()
    return figure
