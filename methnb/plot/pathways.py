"""Figures of gene set results: the leading sets, and REVIGO's treemap and similarity graph."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

from methnb.enrich import Ontology
from methnb.plot.style import ACCENT, GREY, WIDTH, palette, panels, say_empty

Box = tuple[float, float, float, float]  # left, bottom, width, height
MOST = 24  # representatives whose names fit in a figure
NOTHING = "No term is significant."


def top_sets(table: pd.DataFrame, *, alpha: float = 0.05, most: int = 12, ax: Axes | None = None) -> Axes:
    """Bars of -log10 p for the first sets of a test's table; those with an FDR below `alpha` are coloured."""
    top = table.dropna(subset="pvalue").nsmallest(most, "pvalue")
    ax = ax or _wide(0.9 + 0.24 * max(len(top), 3))
    if top.empty:
        return say_empty(ax, "No set was tested.")
    ax.barh(range(len(top)), _strength(top), color=np.where(top["fdr"] < alpha, ACCENT, GREY).tolist())
    ax.set_yticks(range(len(top)), [_short(name, 65) for name in top["name"]])
    ax.set(xlabel="−log₁₀ p", ylim=(len(top) - 0.4, -0.6))
    return ax


def treemap(reduced: pd.DataFrame, *, most: int = MOST, ax: Axes | None = None) -> Axes:
    """One tile for each of the best representatives from `revigo`, with area -log10 p and one colour for a theme."""
    ax = ax or _wide(min(2.2 + 0.2 * len(reduced), 4.8))
    if (terms := _representatives(reduced, most)).empty:
        return say_empty(ax, NOTHING)
    frame = np.multiply(ax.get_position().size, ax.figure.bbox.size) / ax.figure.dpi * 72  # in points, to fit the text
    areas = _strength(terms).clip(lower=0.01)
    themes = areas.groupby(terms["theme"]).sum().sort_values(ascending=False)
    colour = palette(themes.index)
    for theme, outer in zip(themes.index, squarify(themes.tolist(), (0, 0, frame[0], frame[1])), strict=True):
        inner = areas[terms["theme"] == theme]
        for term, (x, y, width, height) in zip(inner.index, squarify(inner.tolist(), outer), strict=True):
            ax.add_patch(Rectangle((x, y), width, height, fc=colors.to_rgba(colour[theme], 0.35), ec="white", lw=1))
            label, size = _fit_text(terms.at[term, "name"], width, height)
            ax.text(x + width / 2, y + height / 2, label, ha="center", va="center", size=size)
        ax.add_patch(Rectangle(outer[:2], *outer[2:], fill=False, ec="white", lw=4))
    ax.set(xlim=(0, frame[0]), ylim=(frame[1], 0))
    ax.set_axis_off()
    return ax


def squarify(areas: list[float], box: Box) -> list[Box]:
    """Tile a box with near-square tiles in proportion to descending areas, one strip at a time.

    >>> squarify([1, 1], (0, 0, 2, 1))
    [(0, 0.0, 1.0, 1.0), (1.0, 0.0, 1.0, 1.0)]
    """
    if not areas:
        return []
    x, y, width, height = box
    if width < height:
        return [(b, a, d, c) for a, b, c, d in squarify(areas, (y, x, height, width))]
    scaled = np.array(areas) * width * height / sum(areas)
    squares = (scaled.cumsum() / height) ** 2
    taken = int(np.argmin(np.maximum(squares / scaled, scaled[0] / squares))) + 1
    strip = float(scaled[:taken].sum() / height)
    sides = scaled[:taken] / strip
    tiles = [(x, float(y + end - side), strip, float(side)) for side, end in zip(sides, sides.cumsum(), strict=True)]
    return tiles + squarify(areas[taken:], (x + strip, y, width - strip, height))


def graph(
    reduced: pd.DataFrame, ontology: Ontology, *, most: int = MOST, linked: float = 0.3, ax: Axes | None = None
) -> Axes:
    """The best representatives from `revigo` on a ring, similar ones together, linked above similarity `linked`.

    A node's area grows with its term's frequency, and its colour shows -log10 p.
    """
    from scipy.cluster import hierarchy

    terms = _representatives(reduced, most)
    ax = ax or _wide(1.6 + 0.17 * max(len(terms), 5))
    if terms.empty:
        return say_empty(ax, NOTHING)
    similarity = ontology.similarity(terms.index).to_numpy()
    first, second = np.triu_indices(len(terms), 1)
    strength = similarity[first, second]
    order = hierarchy.leaves_list(hierarchy.linkage(1 - strength, "average")) if len(terms) > 1 else np.array([0])
    # Around a ring, with even steps in height so that no two labels can meet.
    half, place = (len(terms) + 1) // 2, np.argsort(order)
    side = np.where(place < half, 1, -1)
    y = side * (1 - (2 * (place % half) + 1) / half)
    points = np.column_stack([side * np.sqrt(1 - y**2), y])
    shown = strength > linked
    start, end, t = points[first[shown], None], points[second[shown], None], np.linspace(0, 1, 20)[:, None]
    segments = (1 - t) ** 2 * start + 0.55 * t * (1 - t) * (start + end) + t**2 * end  # bent inwards, off the ring
    ax.add_collection(LineCollection(list(segments), colors=GREY, linewidths=2.5 * strength[shown], zorder=1))
    sizes = 50 * np.log10(terms["frequency"].to_numpy() * 1e5).clip(0.6)
    nodes = ax.scatter(
        points[:, 0], y, s=sizes, c=_strength(terms), cmap="Oranges", vmin=0, edgecolors="#555555", zorder=2
    )
    for name, (left, height), sign in zip(terms["name"], points, side, strict=True):
        label = "\n".join(textwrap.wrap(_short(name, 76), 42)[:2])
        ax.text(left + 0.14 * sign, height, label, ha="left" if sign > 0 else "right", va="center", size=8)
    ax.figure.colorbar(nodes, ax=ax, label="−log₁₀ p", location="bottom", fraction=0.04, pad=0.01, aspect=25)
    ax.set(xlim=(-2.9, 2.9), ylim=(-1.1, 1.1))
    ax.set_axis_off()
    return ax


def _fit_text(text: str, width: float, height: float) -> tuple[str, float]:
    """The text wrapped at the largest size that fits the box (in points), or cut short at the smallest."""
    for size in (10, 8.5, 7):
        across, down = max(int(width / (0.6 * size)), 2), max(int(height / (1.25 * size)), 1)
        lines = textwrap.wrap(text, across, break_long_words=False)
        if len(lines) <= down and all(len(line) <= across for line in lines):
            return "\n".join(lines), size
    return textwrap.fill(text, across, max_lines=down, placeholder="…"), size


def _wide(height: float) -> Axes:
    figure, (ax,) = panels(1, height=height)
    figure.set_figwidth(WIDTH)
    return ax


def _strength(table: pd.DataFrame) -> pd.Series:
    return -np.log10(table["pvalue"].clip(lower=1e-300))


def _representatives(reduced: pd.DataFrame, most: int) -> pd.DataFrame:
    return reduced[reduced["representative"] == reduced.index].nsmallest(most, "pvalue")


def _short(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"
