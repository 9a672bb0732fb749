"""The look that all figures share: sizes, and one colour for each method and cell type."""

import io
import itertools
import math
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, then Paul Tol's muted ones: both sets are made for colour-blind readers.
COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#000000",
    "#44AA99", "#AA4499", "#117733", "#DDCC77", "#CC6677", "#777777",
)  # fmt: skip
GREY, ACCENT = "#B0B7BF", "#D55E00"
WIDTH = 10.0  # inches that fill the report's column

# Names that appear together; each takes the colour at its position. A slash joins names of one thing.
_FAMILIES = (
    "cd4t/cd4 neu/gran/nue/neutro bcell/b/bcells mono cd8t/cd8 nk epi/epithelial eos fib/fibroblast cfdna ic",
    "celldmc tca toast hire cedar avepv minpv adaptive",
    "houseman rpc cbs methylresolver aric reffree csdeconv hepidish",
    "limma welch dmpfinder dmpfinder_shrink",
    "dss dss_smooth methylkit methylkit_plain methylsig radmeth bsmooth hmmdm",
)
_FIXED = {
    name: colour
    for family in _FAMILIES
    for names, colour in zip(family.split(), COLOURS, strict=False)
    for name in names.split("/")
}

STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # users' labels stay text
}


def palette(names: Iterable[Any]) -> dict[Any, str]:
    """A colour for each name: its fixed one if it has one, else the next that these names leave free."""
    chosen: dict[Any, Any] = dict.fromkeys(names)
    for name in chosen:
        fixed = _FIXED.get(str(name).casefold().rstrip("."))
        chosen[name] = None if fixed in chosen.values() else fixed
    spare = itertools.chain([colour for colour in COLOURS if colour not in chosen.values()], itertools.cycle(COLOURS))
    return {name: colour or next(spare) for name, colour in chosen.items()}


def panels(count: int, columns: int = 3, *, height: float = 2.8, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure of the report's width with `count` axes in rows of `columns`; `height` is that of one row."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    size = (min(WIDTH, 6.5 * columns), height * rows)
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, list(grid.flat[:count])


def axes(ax: Axes | None = None) -> Axes:
    """The given axes, or those of a new figure."""
    return ax if ax is not None else panels(1, height=3.6)[1][0]


def say_empty(ax: Axes, message: str) -> Axes:
    """Put a sentence where there is nothing to draw."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color="#555555", transform=ax.transAxes, wrap=True)
    ax.set(xticks=[], yticks=[])
    return ax


def png(figure: Figure) -> bytes:
    """The figure as a picture, with plain numbers on logarithmic axes: their default labels are markup."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatterSciNotation):
            axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_formatter(ticker.NullFormatter())
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
