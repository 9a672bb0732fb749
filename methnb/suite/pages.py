"""HTML pages that stand alone: a report for each executed notebook, and their index."""

import html
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import mistune

from methnb.files import atomic

RECORD = "run.json"
GENERATOR = '<meta name="generator" content="methnb">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # the browser may request nothing


def _page(title: str, navigation: str, body: str) -> str:
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.escape(title)}</title>\n<style>{Path(__file__).with_name('page.css').read_text('utf-8')}</style>"
        f"</head>\n<body><nav>{navigation}</nav>\n<main>{body}</main></body></html>\n"
    )


def report(notebook: Any, title: str) -> str:
    """The notebook's prose and output, under a table of contents. Code, widgets and stderr stay in the notebook."""
    parts = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts.append(str(mistune.html(cell.source)))
        parts += map(_output, cell.get("outputs", ()))
    contents: list[str] = []

    def anchor(match: re.Match[str]) -> str:
        contents.append(f'<a href="#section-{len(contents) + 1}">{match[1]}</a>')
        return f'<h2 id="section-{len(contents)}">{match[1]}</h2>'

    body = re.sub(r"<h2[^>]*>(.*?)</h2>", anchor, "\n".join(parts))
    return _page(title, f"<b>Contents</b>{''.join(contents)}", body)


def _output(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return data["text/html"]
    if "image/png" in data:
        return f'<figure><img alt="" src="data:image/png;base64,{data["image/png"]}"></figure>'
    text = output.text if output.get("name") == "stdout" else data["text/plain"] if list(data) == ["text/plain"] else ""
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def summary(notebook: Any) -> list[str]:
    """A report's statement about its data, and its first findings, as plain text."""
    pages = (_output(output) for cell in notebook.cells for output in cell.get("outputs", ()))
    box = next((page for page in pages if page.startswith("<div class='findings")), "")
    items = re.findall(r"<(?:li|p class='banner \w+')>(.*?)</(?:li|p)>", box, re.DOTALL)
    return [html.unescape(re.sub("</?b>", "", item)) for item in items[:3]]


def read_record(folder: Path) -> dict[str, Any] | None:
    """What a run wrote about itself; None if the folder is not a report."""
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and {"notebook", "title", "summary", "files"} <= record.keys() else None


def write_index(out: Path) -> None:
    records = [(record, folder.name) for folder in out.iterdir() if (record := read_record(folder))]
    links, cards = [], []
    for record, name in sorted(records, key=lambda pair: pair[0]["notebook"]):
        links.append(f'<a href="{quote(name)}/report.html">{html.escape(record["title"])}</a>')
        items = "".join(f"<li>{html.escape(item)}</li>" for item in record["summary"])
        cards.append(f"<h2>{links[-1]}</h2><ul>{items}</ul>")
    with atomic(out / "index.html") as partial:
        body = f"<h1>methnb reports</h1>{''.join(cards)}"
        partial.write_text(_page("methnb reports", f"<b>Reports</b>{''.join(links)}", body), "utf-8")
