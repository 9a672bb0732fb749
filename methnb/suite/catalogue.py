"""The notebooks, their parameters and their profiles."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from methnb import parameters
from methnb.errors import InputError, choose, unknown

_HERE = Path(__file__).parent
_INSTALLED = (_HERE / "notebooks").is_dir()
NOTEBOOKS = _HERE / "notebooks" if _INSTALLED else _HERE.parents[1] / "notebooks"
PROFILES = _HERE / "profiles" if _INSTALLED else _HERE.parents[1] / "data" / "profiles"


@dataclass(frozen=True)
class Notebook:
    path: Path
    name: str
    title: str
    parameters: dict[str, parameters.Parameter]


def load(path: Path) -> Notebook:
    try:
        cells = json.loads(path.read_text("utf-8"))["cells"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read the notebook {path}: {error}") from error
    tagged = ["".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    declared = parameters.declared("\n".join(tagged))
    if "out" not in declared:
        raise InputError(f"{path.name} needs a cell tagged 'parameters' that declares `out: str`.")
    title = "".join(cells[0]["source"]).partition("\n")[0].lstrip("# ")
    return Notebook(path, re.sub(r"^\d+_", "", path.stem), title, declared)


def select(names: Sequence[str] = ()) -> list[Notebook]:
    """Notebooks by name, with or without their number, or by the path of a copy; all of them by default."""
    bundled = {notebook.name: notebook for notebook in map(load, sorted(NOTEBOOKS.glob("*.ipynb")))}
    return [
        load(Path(name)) if name.endswith(".ipynb") else choose("notebook", re.sub(r"^\d+_", "", name), bundled)
        for name in names
    ] or list(bundled.values())


def read_parameters(path: Path) -> dict[str, Any]:
    """A YAML mapping. Its values stay text until their declared type is known, so `007` and `no` survive."""
    try:
        return dict(yaml.load(path.read_bytes(), yaml.BaseLoader) or {})
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path} as lines of `name: value`: {error}") from error


def resolve(notebooks: Sequence[Notebook], profile: str, given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each notebook, its profile's values and then those of the given ones that it declares, all checked."""
    known = {name: None for notebook in notebooks for name in notebook.parameters}
    for name in given:
        if name == "out":
            raise InputError("Set the output folder with --out.")
        if name not in known:
            raise unknown("parameter", name, known)
    resolved = []
    for notebook in notebooks:
        file = PROFILES / profile / f"{notebook.name}.yaml"
        values = read_parameters(file) if file.is_file() else {}
        values |= {name: value for name, value in given.items() if name in notebook.parameters}
        resolved.append(parameters.check(values, notebook.parameters))
    return resolved
