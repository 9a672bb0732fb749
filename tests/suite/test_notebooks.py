"""Every notebook runs offline from a fresh kernel, and gives a page that stands alone."""

import json
import re

import pytest

from methnb.suite import catalogue
from methnb.suite.cli import main

NOTEBOOKS = {notebook.name: notebook for notebook in catalogue.select()}


def test_all_nine_are_there_without_stored_output():
    assert [notebook.path.name[:2] for notebook in NOTEBOOKS.values()] == [f"0{number}" for number in range(9)]
    for notebook in NOTEBOOKS.values():
        assert not any(cell.get("outputs") for cell in json.loads(notebook.path.read_text("utf-8"))["cells"])


@pytest.mark.notebook
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_quick_profile(tmp_path, monkeypatch, name):
    monkeypatch.delenv("METHNB_DATA", raising=False)
    monkeypatch.setenv("METHNB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    assert main(["run", name, "--out", "out"]) == 0
    folder = tmp_path / "out" / name
    page = re.sub(r"data:image/png;base64,[^'\"]+", "", (folder / "report.html").read_text("utf-8"))
    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page)[0] == "Findings"
    assert re.search(r"<p class='banner (real|simulated)'>", page)
    assert "Provenance" in page
    assert "<figcaption>" in page
    assert not re.search(r"<script|<link|<pre>|src=.?http|\bnan\b", page)
    assert str(tmp_path) not in page
    assert all((folder / target).is_file() for target in re.findall(r'href="(?!#|https:)([^"]+)"', page))
    assert f"{name}/report.html" in (tmp_path / "out/index.html").read_text("utf-8")
    executed = json.loads((folder / NOTEBOOKS[name].path.name).read_text("utf-8"))
    outputs = [output for cell in executed["cells"] for output in cell.get("outputs", ())]
    assert [output["text"] for output in outputs if output["output_type"] == "stream"] == []
    assert "jupyter.widget" not in json.dumps(outputs)
