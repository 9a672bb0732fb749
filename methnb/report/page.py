"""The report that a notebook builds as it runs."""

import base64
import html
import os
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methnb import parameters
from methnb.errors import InputWarning
from methnb.io.write import write_table
from methnb.plot.style import STYLE, png
from methnb.report import provenance
from methnb.report.text import bullets, table_html, tag


class Report:
    """Make one as `Report(globals())`, in the cell after a notebook's parameters.

    It checks the parameters, and shows a summary box there which fills as the notebook runs, so that findings come
    first. Every `InputWarning` lands in that box. All text is shown as given, never as markup. Files go under the
    parameter `out`.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.parameters = _checked_parameters(namespace)
        self.out = Path(self.parameters["out"])
        self.batch = "METHNB_BATCH" in os.environ or not _has_reader()
        self._start, self._banner = time.monotonic(), ""
        self._findings: list[str] = []
        self._cautions: list[str] = []
        self._methods: list[str] = []
        self._citations: list[str] = []
        self._figures: dict[str, int] = {}
        self._tables: dict[str, int] = {}
        self._writer, self._writing = ThreadPoolExecutor(1), list[Future[Any]]()
        self._box = display(HTML(""), display_id=True)
        plt.rcParams.update(STYLE)
        _route_warnings(self)

    def data(self, source: str, *, simulated: bool) -> None:
        """Say at the top where the data come from, and whether they are real."""
        kind = "simulated" if simulated else "real"
        self._banner = f"<p class='banner {kind}'><b>{kind.title()} data.</b> {html.escape(source)}</p>"
        self._refresh()

    def finding(self, text: str) -> None:
        """Add a computed sentence to the findings at the top."""
        self._findings.append(text)
        self._refresh()

    def caution(self, text: str) -> None:
        """Add a warning under the findings, once."""
        if text not in self._cautions:
            self._cautions.append(text)
            self._refresh()

    def text(self, text: str) -> None:
        _show(tag("p", text))

    def heading(self, text: str) -> None:
        """A subheading whose text or presence is computed."""
        _show(tag("h3", text))

    def notes(self, notes: Iterable[str]) -> None:
        """List notes, such as those of a result, without repeats."""
        if unique := list(dict.fromkeys(notes)):
            _show(bullets(unique))

    def figure(self, drawing: Figure | Axes, name: str, caption: str) -> None:
        """Show a figure with a caption that says how to read it, and save it as figures/<name>.pdf."""
        figure: Any = drawing if isinstance(drawing, Figure) else drawing.figure
        picture = png(figure)
        figure.set_layout_engine("none")  # the layout is known now, and costs more than the drawing
        (self.out / "figures").mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / "figures" / f"{name}.pdf", dpi=150)
        plt.close(figure)
        number, text = self._figures.setdefault(name, len(self._figures) + 1), html.escape(caption)
        _show(
            f"<figure><img width='{figure.get_figwidth() * 92:.0f}' alt=\"{text}\" "
            f"src='data:image/png;base64,{base64.b64encode(picture).decode()}'><figcaption>"
            f"<b>Figure {number}.</b> {text} {self._link(f'figures/{name}.pdf', 'PDF')}</figcaption></figure>"
        )

    def table(self, table: pd.DataFrame, name: str, caption: str, *, rows: int = 15, empty: str = "None.") -> None:
        """Show the first rows of a table (or the sentence `empty`), and save all of it as tables/<name>.csv."""
        write_table(table, self.out / "tables" / f"{name}.csv")
        number = self._tables.setdefault(name, len(self._tables) + 1)
        part = f" The first {rows} of {len(table):,} rows." if len(table) > rows else ""
        link = self._link(f"tables/{name}.csv", "CSV")
        body = table_html(table.head(rows)) if len(table) else tag("p", empty)
        _show(f"<p class='caption'><b>Table {number}.</b> {html.escape(caption)}{part} {link}</p>{body}")

    def save(self, table: pd.DataFrame, file: str, description: str) -> None:
        """Save a table under tables/ (.csv or .parquet), and show only a link to it."""
        write_table(table, self.out / "tables" / file)
        self.link(f"tables/{file}", description)

    def meanwhile(self, write: Callable[..., Any], *arguments: Any) -> None:
        """Write large files while a batch run goes on drawing; `finish` waits for them, and raises their errors."""
        self._writing.append(self._writer.submit(write, *arguments))
        if not self.batch:
            self._writing.pop().result()

    def link(self, file: str, description: str) -> None:
        """Show a link to a file that was written under `out`."""
        _show(f"<p class='caption'>{self._link(file, file)}: {html.escape(description)}</p>")

    def explore(self, explorer: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """Show `explorer(*arguments)`, a widget. In batch it is never built, since widgets can hang a run there."""
        if self.batch:
            _show("<p class='caption'>In <code>methnb lab</code>, this section also has an interactive explorer.</p>")
        else:
            display(explorer(*arguments, **options))

    def methods(self, text: str, *citations: str) -> None:
        """Add sentences to the methods paragraph, with their references."""
        self._methods.append(text)
        self._citations += filter(None, citations)

    def finish(self) -> None:
        """Show the methods paragraph and the provenance."""
        while self._writing:
            self._writing.pop().result()
        files = provenance.checksums(self.parameters)
        when = f"Run on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC in {time.monotonic() - self._start:.0f} s"
        _show(
            tag("p", " ".join(dict.fromkeys(self._methods)))
            + f"<div class='references'>{bullets(sorted(set(self._citations)))}</div>"
            + tag("h3", "Provenance")
            + tag("p", f"{when}, with {provenance.versions()}.")
            + (table_html(files) if len(files) else "")
            + table_html(provenance.parameter_table(self.parameters))
        )

    def _link(self, file: str, text: str) -> str:
        target = file if self.batch else (self.out / file).as_posix()
        return f'<a href="{html.escape(target)}">{html.escape(text)}</a>'

    def _refresh(self) -> None:
        box = self._banner + tag("h2", "Findings") + bullets(self._findings)
        if self._cautions:
            box += f"<div class='cautions'>{tag('h3', 'Read with care')}{bullets(self._cautions)}</div>"
        if self._box is not None:
            self._box.update(HTML(f"<div class='findings tex2jax_ignore'>{box}</div>"))


def _show(markup: str) -> None:
    display(HTML(f"<div class='tex2jax_ignore'>{markup}</div>"))


def _has_reader() -> bool:
    """JupyterLab lets a cell ask for input; papermill and other batch runners do not."""
    from IPython.core.getipython import get_ipython

    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin"))


def _checked_parameters(namespace: dict[str, Any]) -> dict[str, Any]:
    """Check and convert the parameters in place. Plain papermill accepts any name, so its cell is read too."""
    cells = namespace["In"]
    declared = parameters.declared(next(cell for cell in reversed(cells) if "\nout: str = " in f"\n{cell}"))
    injected = [line for cell in cells if cell.startswith("# Parameters\n") for line in cell.splitlines()[1:]]
    names = [line.partition(" = ")[0] for line in injected]
    checked = parameters.check(
        {name: namespace[name] for name in [*declared, *filter(str.isidentifier, names)]}, declared
    )
    namespace.update(checked)
    return checked


def _route_warnings(report: Report) -> None:
    ordinary = getattr(warnings.showwarning, "ordinary", warnings.showwarning)

    def show(message: Any, category: type[Warning], *where: Any, **options: Any) -> None:
        if issubclass(category, InputWarning):
            report.caution(str(message))
        else:
            ordinary(message, category, *where, **options)

    show.ordinary = ordinary  # type: ignore[attr-defined]
    warnings.showwarning = show
    warnings.simplefilter("always", InputWarning)
