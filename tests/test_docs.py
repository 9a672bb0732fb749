"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex

import matplotlib.pyplot as plt
import pytest
from support import ROOT

import methnb as mn
from methnb.suite import catalogue, cli

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(name, "python"):
        exec(block, names)
    plt.close("all")
    assert names["mn"] is mn


@pytest.mark.parametrize("name", PAGES)
def test_commands_and_links_are_valid(name):
    for line in "".join(blocks(name, "(?:sh|bash)")).replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|[ /])methnb ((?:run|list|lab|convert)\b.*)", line):
            options = cli._parser().parse_args(shlex.split(found[1], comments=True))
            if hasattr(options, "p") and not any(name.endswith(".ipynb") for name in options.notebooks):
                assert catalogue.resolve(catalogue.select(options.notebooks), options.profile, dict(options.p))
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[name].read_text("utf-8")):
        assert (PAGES[name].parent / target).exists(), target


@pytest.mark.parametrize(
    "package",
    ["io", "datasets", "deconv", "markers", "csdm", "dm", "preprocess", "enrich", "simulate", "evaluate", "study"],
)
def test_every_public_name_loads(package):
    module = getattr(mn, package)
    assert all(getattr(module, name) is not None for name in module.__all__)
