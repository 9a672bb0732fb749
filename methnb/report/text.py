"""Numbers, lists and tables as a reader wants them. Everything that becomes HTML is escaped here."""

import html
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def join(items: Iterable[Any]) -> str:
    """A list in prose.

    >>> join(["a", "b", "c"])
    'a, b and c'
    """
    *first, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def cell(value: Any) -> str:
    """A value for a table: three significant digits, and a dash for what is undefined."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        if np.isnan(value):
            return "–"
        return f"{value:,.0f}" if 100 <= abs(float(value)) < 1e9 else f"{value:.3g}"
    return "–" if value is None or value is pd.NA else str(value)


def tag(name: str, text: Any) -> str:
    return f"<{name}>{html.escape(str(text))}</{name}>"


def bullets(items: Iterable[str]) -> str:
    return f"<ul>{''.join(tag('li', item) for item in items)}</ul>"


def table_html(table: pd.DataFrame) -> str:
    """The table with its labels as plain columns."""
    if not isinstance(table.index, pd.RangeIndex) or table.index.name:
        table = table.rename_axis([name or "" for name in table.index.names]).reset_index(allow_duplicates=True)
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in table.columns]
    sides = ["right" if dtype.kind in "iuf" else "left" for dtype in table.dtypes]

    def row(kind: str, texts: Iterable[Any]) -> str:
        pairs = zip(sides, texts, strict=True)
        cells = (f"<{kind} style='text-align:{side}'>{html.escape(str(text))}</{kind}>" for side, text in pairs)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", map(cell, values)) for values in table.itertuples(index=False, name=None))
    return f"<div class='scroll'><table><thead>{row('th', names)}</thead><tbody>{body}</tbody></table></div>"
