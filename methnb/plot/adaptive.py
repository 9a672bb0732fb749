"""Figures of what a result is worth: the prior that the adaptive method learned, power, and permuted labels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methnb.core import CellTypeResult
from methnb.errors import InputError
from methnb.evaluate.permutation import PermutationCheck
from methnb.evaluate.power import BULK
from methnb.plot.style import ACCENT, COLOURS, GREY, axes, palette, say_empty

NOTHING_LEARNED = "No calls, so no sharing to show"


def _learned(result: CellTypeResult, name: str) -> pd.DataFrame:
    if name not in result.details:
        raise InputError(f"{result.method} learns no {name}. Give a result of mn.csdm.adaptive.")
    return result.details[name]


def sharing(result: CellTypeResult, ax: Axes | None = None, *, title: str = "Sharing between cell types") -> Axes:
    """Of the CpGs that change in the row's cell type, the estimated share that also change in the column's.

    A row's label has the estimated number of changed CpGs, called or not. A cell type without calls is left blank.
    """
    both, ax = _learned(result, "sharing"), axes(ax)
    ax.set_title(title)
    called = result.calls().any().to_numpy()
    if not called.any():
        return say_empty(ax, NOTHING_LEARNED)
    totals, positions = np.diag(both), np.arange(len(both))
    shares = np.where(called[:, None] & (positions[:, None] != positions), both.to_numpy() / totals[:, None], np.nan)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(~np.isnan(shares)):
        share, size = shares[row, column], "small" if len(both) < 9 else "xx-small"
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", size=size, c="white" if share > 0.6 else "black")
    labels = [f"{name} ({f'{n:,.0f}' if on else 'no calls'})" for name, n, on in zip(both, totals, called, strict=True)]
    ax.set_yticks(positions, labels)
    ax.set_xticks(positions, [str(name) for name in both], rotation=0 if len(both) < 8 else 90)
    ax.set(xlabel="also changes in", ylabel="changes in (estimated CpGs)")
    return ax


def patterns(result: CellTypeResult, ax: Axes | None = None, *, top: int = 10, title: str = "Learned patterns") -> Axes:
    """The estimated number of CpGs in the commonest patterns of change, by direction."""
    table, ax = _learned(result, "patterns").head(top), axes(ax)
    ax.set_title(title)
    if not result.calls().any(axis=None):
        return say_empty(ax, NOTHING_LEARNED)
    table = table[table["cpgs"] >= 0.01 * table["cpgs"].iloc[0]]
    left, positions = np.zeros(len(table)), np.arange(len(table))
    for name, colour in {"higher": ACCENT, "lower": COLOURS[0], "mixed": GREY}.items():
        ax.barh(positions, table[name], left=left, color=colour, label=name)
        left = left + table[name].to_numpy()
    ax.set_yticks(positions, list(table.index))
    ax.set(xlabel="estimated CpGs", ylim=(len(table) - 0.4, -0.6), xlim=(0, 1.35 * left.max()))
    ax.legend(loc="lower right", fontsize="small")
    return ax


def planning(curve: pd.DataFrame, ax: Axes | None = None, *, title: str = "Smallest detectable effect") -> Axes:
    """A `planning_curve`: one line for each cell type, dotted where no beta could change that much."""
    ax = axes(ax)
    for name, colour in (palette(curve["cell_type"]) | {BULK: "black"}).items():
        rows = curve[curve["cell_type"] == name].sort_values("n_samples")
        ax.plot(rows["n_samples"], rows["detectable"], ":", color=colour, lw=1)
        ax.plot(rows["n_samples"], rows["detectable"].where(rows["possible"]), color=colour, label=f" {name}")
        ax.plot(rows["n_samples"][rows["own"]], rows["detectable"][rows["own"]], "o", color=colour, ms=4)
    for own in curve["n_samples"][curve["own"]].unique():
        ax.axvline(own, color=GREY, lw=0.8, zorder=0, label=f" this study ({own:,})")
    ax.set(title=title, xscale="log", yscale="log", xlabel="samples", ylabel="effect in betas")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    return ax


def permutations(check: PermutationCheck, ax: Axes | None = None, *, title: str = "") -> Axes:
    """Calls in each cell type: a grey dot for each permutation, and a diamond for the real labels."""
    ax, calls = axes(ax), check.calls
    positions, permuted = np.arange(calls.shape[1]), calls.iloc[1:].to_numpy()
    spread = np.linspace(-0.3, 0.3, len(permuted) + 2)[1:-1, None] + positions
    ax.scatter(spread, permuted, s=12, lw=0, color="#777777", alpha=0.6, label="permuted labels")
    ax.scatter(positions, calls.iloc[0], s=36, marker="D", color=ACCENT, label="real labels")
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.set_xticks(positions, [str(name) for name in calls], rotation=0 if len(positions) < 9 else 90)
    ax.set(title=title or check.method, ylabel=f"calls at FDR {check.alpha:g}")
    ax.set(xlim=(-0.6, len(positions) - 0.4), ylim=(-0.3, 8 * max(calls.to_numpy().max(), 2)))
    ax.legend(loc="upper center", ncols=2, fontsize="small", handletextpad=0.1, borderaxespad=0)
    return ax
