"""Interactive explorers for JupyterLab. Each returns a widget; `Report.explore` shows one only outside batch runs."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import ipywidgets as widgets
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from methnb import csdm, evaluate, simulate
from methnb.core import Betas, CellTypeResult, as_matrix
from methnb.errors import InputError, count
from methnb.plot import agreement, ewas
from methnb.plot.style import STYLE, palette, panels, png
from methnb.simulate.csdm import Source
from methnb.simulate.csdm_scenarios import Scenario

Part: TypeAlias = Figure | pd.DataFrame | str


def explorer(draw: Callable[..., Sequence[Part]], **controls: widgets.Widget) -> widgets.Widget:
    """Controls above a view that shows `draw(**values)`, and is redrawn when one of them changes."""
    view = widgets.VBox()

    def redraw(_: Any = None) -> None:
        with plt.rc_context(STYLE):
            try:
                parts = draw(**{name: control.value for name, control in controls.items()})
            except InputError as error:
                parts = [str(error)]
            old, view.children = view.children, [_widget(part) for part in parts]
        for child in old:
            child.close()

    for name, control in controls.items():
        control.description, control.style.description_width = name.replace("_", " "), "initial"
        if control.has_trait("continuous_update"):
            control.continuous_update = False
        control.observe(redraw, "value")
    redraw()
    return widgets.VBox([widgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"}), view])


def _widget(part: Part) -> widgets.Widget:
    if isinstance(part, Figure):
        plt.close(part)
        return widgets.Image(value=png(part), layout={"max_width": f"{part.get_figwidth() * 92:.0f}px"})
    return widgets.HTML(html.escape(part) if isinstance(part, str) else part.to_html(float_format="{:.3g}".format))


def results(by_method: Mapping[str, CellTypeResult], alpha: float = 0.05) -> widgets.Widget:
    """Thresholds, method and cell type over results of one contrast: the table, the volcano and the overlap."""
    if not by_method:
        return widgets.HTML("There are no results to explore.")
    types = next(iter(by_method.values())).fdr.columns

    def draw(method: str, cell_type: str, FDR: float, least_effect: float) -> list[Part]:
        calls = {
            name: (result.fdr[cell_type] < FDR) & ~(result.effect[cell_type].abs() < least_effect)
            for name, result in by_method.items()
        }
        result, called = by_method[method], calls[method]
        effect, evidence = result.effect[cell_type], result.null_evidence[cell_type]
        name = "p" if result.pvalue is not None else "P(no effect)"
        figure, (ax,) = panels(1, height=3)
        ewas.volcano(effect, evidence, called, ax, colour=palette(types)[cell_type], ylabel=f"−log10 {name}")
        table = pd.DataFrame(
            {"effect": effect, "se": result.se[cell_type], name: evidence, "fdr": result.fdr[cell_type]}
        )
        overlap = agreement.upset({name: np.flatnonzero(hits) for name, hits in calls.items()})
        sentence = f"{method} calls {count(called.sum(), 'CpG')} in {cell_type} at FDR < {FDR:g}."
        return [sentence, figure, table[called].nsmallest(10, name), overlap]

    return explorer(
        draw,
        method=widgets.Dropdown(options=list(by_method)),
        cell_type=widgets.Dropdown(options=list(types)),
        FDR=widgets.SelectionSlider(options=sorted({0.001, 0.01, 0.05, 0.1, 0.2, alpha}), value=alpha),
        least_effect=widgets.FloatSlider(0, min=0, max=0.5, step=0.01),
    )


def cpg(betas: Betas, fractions: pd.DataFrame, groups: pd.Series, suggestions: Sequence[str] = ()) -> widgets.Widget:
    """Any one CpG against a cell fraction, by group."""
    matrix = as_matrix(betas)
    names = [str(name) for name in suggestions] or [str(matrix.index[0])]

    def draw(CpG: str, fraction: str) -> list[Part]:
        beta = matrix.frame([CpG.strip()]).iloc[0]
        figure, (ax,) = panels(1, height=3.4)
        ewas.cpg_by_fraction(beta, fractions[fraction], groups, ax).legend()
        return [f"{beta.name} against the fraction of {fraction}.", figure]

    return explorer(
        draw, CpG=widgets.Combobox(names[0], options=names), fraction=widgets.Dropdown(options=list(fractions))
    )


def simulation(scenario: Scenario, source: Source, rng: int = 0) -> widgets.Widget:
    """The simulator's SNR and number of samples, against what CellDMC then finds."""

    def draw(SNR: int, samples: int) -> list[Part]:
        study = simulate.csdm_study(scenario, source, snr=SNR, n_samples=samples, rng=rng)
        result = csdm.celldmc(study.betas, study.samples, study.fractions, **study.model)
        truth, calls, colours = study.truth != 0, result.calls(), palette(result.fdr.columns)
        affected = truth.columns[truth.any()][:4]
        figure, grid = panels(max(len(affected), 1), 4, height=2.6)
        for ax, cell in zip(grid, affected, strict=False):
            columns = result.effect[cell], result.null_evidence[cell], calls[cell]
            ewas.volcano(*columns, ax, title=cell, colour=colours[cell])
        table = pd.DataFrame({"planted": truth.sum(), "found": (calls & truth).sum(), "false": (calls & ~truth).sum()})
        return [f"Simulated data with SNR {SNR} and {samples} samples, tested by CellDMC at FDR 0.05.", figure, table.T]

    return explorer(
        draw, SNR=widgets.IntSlider(7, min=1, max=20), samples=widgets.IntSlider(100, min=40, max=600, step=20)
    )


def signature(values: Betas, groups: pd.Series, rankings: Mapping[str, Sequence[Any]]) -> widgets.Widget:
    """The length of a signature against its H-score. `rankings` has each method's sites, best first."""
    usable = {name: list(sites)[:10_000] for name, sites in rankings.items() if len(sites) >= 2}
    if not usable:
        return widgets.HTML("No method has a signature of two sites or more.")
    lengths = [2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000]
    curves: dict[str, pd.Series] = {}

    def draw(method: str, length: int) -> list[Part]:
        sites = usable[method]
        if method not in curves:
            sizes = sorted({min(size, len(sites)) for size in lengths})
            curves[method] = pd.Series(
                {n: evaluate.hobotnica(values, groups, sites[:n], n_random=0).score for n in sizes}
            )
        curve, length = curves[method], min(length, len(sites))
        figure, (ax,) = panels(1, height=3)
        ax.semilogx(curve, "o-", color=palette(usable)[method])
        ax.axvline(length, color="black", lw=0.8)
        ax.set(xlabel="sites in the signature", ylabel="H", ylim=(0.4, 1.02))
        return [f"The first {count(length, 'site')} of {method} score H = {curve[length]:.3f}.", figure]

    return explorer(
        draw, method=widgets.Dropdown(options=list(usable)), length=widgets.SelectionSlider(options=lengths, value=100)
    )
