"""Figures of test results."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methnb.plot.style import ACCENT, GREY, axes, palette, say_empty
from methnb.stats.tails import inflation


def _strength(pvalues: np.ndarray) -> np.ndarray:
    return -np.log10(np.maximum(pvalues, 1e-300))


def _visible(x: np.ndarray, y: np.ndarray, cells: int = 200) -> np.ndarray:
    """Positions of one point in each cell of a fine grid: the rest would be drawn underneath."""
    if len(x) < 2000:
        return np.arange(len(x))
    column, row = (((v - v.min()) * ((cells - 1) / (np.ptp(v) or 1))).astype(np.intp) for v in (x, y))
    grid = np.full(cells * cells, -1)
    grid[column * cells + row] = np.arange(len(x))
    return grid[grid >= 0]


def qq(pvalues: Mapping[str, pd.Series], ax: Axes | None = None, *, title: str = "") -> Axes:
    """Observed against expected -log10 p, with one curve and its λ for each label."""
    ax, longest = axes(ax), 0.0
    ax.set_title(title)
    for (name, values), colour in zip(pvalues.items(), palette(pvalues).values(), strict=True):
        ordered = np.sort(values.dropna().to_numpy())
        if len(ordered):
            ranks = np.unique(np.geomspace(1, len(ordered), 500).round().astype(int))
            expected = _strength((ranks - 0.5) / len(ordered))
            label = f"{name}, λ = {inflation(ordered):.2f}"
            ax.scatter(expected, _strength(ordered[ranks - 1]), s=7, lw=0, color=colour, label=label)
            longest = max(longest, expected[0])
    if not longest:
        return say_empty(ax, "No p-values")
    ax.plot([0, longest], [0, longest], color="black", lw=0.8)
    ax.set(xlabel="expected −log10 p", ylabel="observed −log10 p")
    ax.legend(loc="upper left", fontsize="small", handletextpad=0.1, markerscale=2, borderaxespad=0.1)
    return ax


def volcano(
    effect: pd.Series,
    pvalue: pd.Series,
    called: pd.Series,
    ax: Axes | None = None,
    *,
    title: str = "",
    colour: str = ACCENT,
    xlabel: str = "effect",
    ylabel: str = "−log10 p",
) -> Axes:
    """Effect against -log10 p, with the called CpGs in colour. The three series share an index."""
    ax = axes(ax)
    ax.set_title(title)
    x, y, hit = effect.to_numpy(), _strength(pvalue.to_numpy()), called.to_numpy()
    tested = np.isfinite(x) & np.isfinite(y)
    if not tested.any():
        return say_empty(ax, "No effects to show")
    for part, shade in ((tested & ~hit, GREY), (tested & hit, colour)):
        shown = np.flatnonzero(part)[_visible(x[part], y[part])]
        ax.plot(x[shown], y[shown], ".", ms=4.5, mew=0, color=shade, rasterized=len(shown) > 500)
    ax.axvline(0, color="black", lw=0.5)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def cpg_by_fraction(
    beta: pd.Series, fraction: pd.Series, groups: pd.Series, ax: Axes | None = None, *, title: str = ""
) -> Axes:
    """One CpG's betas against a cell fraction, with a line for each group. Influential samples are ringed.

    A sample is influential if its Cook's distance for its group's line exceeds 8/n. A numeric phenotype is cut at
    its median.
    """
    ax = axes(ax)
    groups = halves(groups)
    data = pd.DataFrame({"y": beta, "x": fraction, "group": groups.astype(object)}).dropna()
    for name, colour in palette(groups.cat.categories).items():
        x, y = data.loc[data["group"] == name, ["x", "y"]].to_numpy(float).T
        ax.scatter(x, y, s=11, lw=0, alpha=0.6, color=colour, label=f" {name}", rasterized=len(x) > 500)
        if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
            continue
        line = np.polynomial.Polynomial.fit(x, y, 1)
        ax.plot(*line.linspace(2), color=colour, lw=1.6)
        squares, leverage = (y - line(x)) ** 2, 1 / len(x) + (x - x.mean()) ** 2 / (len(x) * x.var())
        ringed = squares * leverage > 8 / len(x) * 2 * squares.sum() / (len(x) - 2) * (1 - leverage) ** 2
        ax.scatter(x[ringed], y[ringed], s=42, facecolors="none", edgecolors="black", lw=0.7)
    ax.set(title=title or str(beta.name), xlabel=f"{fraction.name} fraction", ylabel="beta")
    return ax


def halves(values: pd.Series) -> pd.Series:
    """Groups as a categorical: labels as they are, and a quantity cut at its median."""
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= 2:
        return values.astype("category")
    names = [f"{values.name} {sign} {values.median():.3g}" for sign in "≤>"]
    return pd.cut(values, [-np.inf, values.median(), np.inf], labels=names)
