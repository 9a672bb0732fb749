"""Figures of signatures and their H-scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from methnb.evaluate.h_score import HScore
from methnb.plot.style import ACCENT, GREY, palette, panels, say_empty

METRICS = {
    "recall": "Recall",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "score": "H of the signature",
    "permuted_rate": "Share called, shuffled labels",
    "permuted_score": "H, shuffled labels",
}
SHADES = ("#1F3B57", "#5B8DB8", "#B9D3E8")  # full, top 100, top 10


def separation(result: HScore) -> Figure:
    """The distances between samples over a signature, their classical scaling, and H among its null scores."""
    figure, (heat, plane, null) = panels(3, height=3.1)
    if np.isnan(result.score):
        for ax in (heat, plane, null):
            say_empty(ax, f"No score:\n{result.reason}")
        return figure
    groups = result.groups.sort_values(ascending=False, kind="stable")
    distances, colours = result.distances.loc[groups.index, groups.index].to_numpy(), palette(groups)
    figure.colorbar(heat.imshow(distances, cmap="viridis", interpolation="nearest"), shrink=0.8)
    middles = pd.Series(range(len(groups)), groups.to_numpy()).groupby(level=0, sort=False).mean()
    heat.set_xticks(middles, middles.index)
    heat.set_yticks(middles, middles.index, rotation=90, va="center")
    heat.tick_params(length=0)
    heat.set_title("Distances")

    centring = np.eye(len(groups)) - 1 / len(groups)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0))
    for group, colour in colours.items():
        plane.scatter(points[groups == group, 0], points[groups == group, 1], color=colour, s=16, label=group)
    plane.set(title="Classical scaling", xlabel="first axis", ylabel="second axis")
    plane.legend()

    if len(scores := result.null[~np.isnan(result.null)]):
        null.hist(scores, bins=45, range=(min(scores.min(), result.score, 0.45), 1), color=GREY)
        null.axvline(result.score, color=ACCENT)
        null.set(title=f"H = {result.score:.3f}, p = {result.pvalue:.2g}", xlabel="H", ylabel="random signatures")
    else:
        say_empty(null, f"H = {result.score:.3f}\nNo random signatures were scored")
    return figure


def score_bars(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """H of one contrast by method and size, with each signature's length on its bar."""
    ax, methods = ax or panels(1, height=2.8)[1][0], scores["method"].unique()
    for k, (size, part) in enumerate(scores.groupby("size", sort=False)):
        bars = ax.bar(
            np.arange(len(methods)) + 0.28 * (k - 1), part["score"].fillna(0), 0.27, color=SHADES[k], label=size
        )
        stars = np.where(part["pvalue"] < 0.05, " *", "")
        ax.bar_label(
            bars,
            [f"{n:,}{star}" for n, star in zip(part["sites"], stars, strict=True)],
            fontsize=7,
            rotation=90,
            padding=2,
        )
    ax.axhline(0.5, color=GREY, linestyle="--", linewidth=1)
    ax.set_xticks(
        range(len(methods)), methods, rotation=25 * (len(methods) > 4), ha="right" if len(methods) > 4 else "center"
    )
    ax.set(ylim=(0, 1.25), yticks=np.linspace(0, 1, 5), ylabel="H")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def score_boxes(scores: pd.DataFrame) -> Figure:
    """H over contrasts by method and size: where it is defined, and with the paper's 0 where it is not."""
    conventions = {"Signatures with a score": scores}
    if scores["score"].hasnans:
        conventions["With 0 for no score, as in the paper"] = scores.fillna({"score": 0})
    figure, grid = panels(len(conventions), height=3.4)
    colours = dict(zip(scores["size"].unique(), SHADES, strict=True))
    for ax, (title, table) in zip(grid, conventions.items(), strict=True):
        _boxes(ax, table, "method", "size", "score", colours)
        ax.set(title=title, ylabel="H")
        ax.set_xticks(ax.get_xticks(), table["method"].unique(), rotation=30, ha="right")
    _legend(figure, colours)
    return figure


def simulation(metrics: pd.DataFrame) -> Figure:
    """Each metric over replicates, by nominal difference and method."""
    figure, grid = panels(len(METRICS), 2, height=2.3)
    colours = palette(metrics["method"])
    for ax, (metric, title) in zip(grid, METRICS.items(), strict=True):
        _boxes(ax, metrics, "difference", "method", metric, colours)
        ax.set(title=title, xlabel="nominal difference" if ax in grid[-2:] else "")
    _legend(figure, colours)
    return figure


def precision_curves(curves: pd.DataFrame) -> Figure:
    """H against the share of true sites in a signature: a line for each replicate, a panel for each design."""
    figure, grid = panels(curves["design"].nunique(), height=3, sharey=True)
    colours = palette(curves["difference"])
    for ax, (design, part) in zip(grid, curves.groupby("design", sort=False), strict=True):
        for (difference, _), curve in part.groupby(["difference", "replicate"]):
            ax.plot(curve["precision"], curve["score"], color=colours[difference], linewidth=1, alpha=0.8)
        ax.set(title=f"{design} design", xlabel="precision", ylabel="H")
    _legend(figure, {f"difference {difference:g}": colour for difference, colour in colours.items()})
    return figure


def platforms(summary: pd.DataFrame) -> Figure:
    """How far the methods agree on each contrast, by platform."""
    titles = {"overlap": "Mean overlap of two signatures", "median_score": "Median H", "score_range": "Range of H"}
    figure, grid = panels(3, height=2.8)
    kinds = np.where(summary["platform"] == "array", "array", "sequencing") + np.where(
        summary["simulated"], ",\nsimulated", ""
    )
    for ax, (column, title) in zip(grid, titles.items(), strict=True):
        _boxes(ax, summary.assign(kind=kinds, all=0), "kind", "all", column, {0: SHADES[1]})
        ax.set_title(title)
    return figure


def _boxes(ax: Axes, table: pd.DataFrame, x: str, hue: str, y: str, colours: dict[Any, str]) -> None:
    """Points side by side by hue, with a box behind those of three values or more."""
    levels, width = list(table[x].unique()), 0.8 / max(len(colours), 2)
    if table[y].isna().all():
        say_empty(ax, "Nothing to score")
    ax.set_xticks(range(len(levels)), list(map(str, levels)))
    ax.set_xlim(-0.5, len(levels) - 0.5)
    for (level, key), values in table.dropna(subset=y).groupby([x, hue], sort=False)[y]:
        at, colour = levels.index(level) + width * (list(colours).index(key) - (len(colours) - 1) / 2), colours[key]
        if len(values) >= 3:
            low, middle, high = values.quantile([0.25, 0.5, 0.75])
            ax.bar(at, high - low, 0.9 * width, low, color=colour, alpha=0.35).patches[0].sticky_edges.y.clear()
            ax.plot([at - 0.4 * width, at + 0.4 * width], [middle, middle], color=colour, linewidth=1.5)
        ax.plot(
            at + width * np.linspace(-0.2, 0.2, len(values)),
            values,
            "o",
            color=colour,
            markersize=3.5,
            mew=0.3,
            mec="#333333",
        )
    for edge in range(len(levels) - 1):
        ax.axvline(edge + 0.5, color="#E5E8EB", linewidth=0.8, zorder=0)


def _legend(figure: Figure, colours: dict[Any, str]) -> None:
    handles = [Line2D([], [], color=colour, marker="o", linestyle="", label=name) for name, colour in colours.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), columnspacing=1, handletextpad=0)
