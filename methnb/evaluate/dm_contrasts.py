"""The contrasts of the Hobotnica benchmark: two groups of a data set, named by a few keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from methnb import datasets, io, preprocess
from methnb.core import Betas, join_samples
from methnb.core.counts import Counts
from methnb.core.variables import find_column, level_key
from methnb.errors import InputError, choose, listing, unknown
from methnb.io.counts import read_count_tables, sample_files
from methnb.io.store import is_store
from methnb.simulate.rrbs import rrbs_study

SOURCES = ("betas", "idats", "geo", "counts", "table", "example")
COVERAGE = ("min_coverage", "max_coverage")
KEYS: tuple[str, ...] = (*SOURCES, *COVERAGE, "name", "platform", "samples", "phenotype", "control", "case")
KEYS += ("total", "file", "link", "manifest", "preprocess", "annotation", "published")
PLATFORMS = ("array", "wgbs", "rrbs", "sequencing")

QUICK: list[dict[str, Any]] = [
    {"name": "Adult against young cortex", "example": "cortex", "control": "young", "case": "adult"},
    {"name": "Adult against prenatal cortex", "example": "cortex", "control": "prenatal", "case": "adult"},
    {"name": "Young against prenatal cortex", "example": "cortex", "control": "prenatal", "case": "young"},
    {"name": "Simulated human RRBS", "example": "human", "platform": "rrbs", "control": "control", "case": "case"},
    {"name": "Simulated mouse RRBS", "example": "mouse", "platform": "rrbs", "control": "control", "case": "case"},
]


@dataclass(frozen=True)
class Contrast:
    name: str
    platform: str  # one of PLATFORMS
    data: Betas | Counts  # unfiltered
    samples: pd.DataFrame  # `group` is control or case
    source: str  # contrasts of one source are not independent
    simulated: bool = False
    published: dict[str, int] = field(default_factory=dict)  # the paper's signature length for each method
    coverage: dict[str, int] = field(default_factory=dict)  # its own limits for `Counts.filter`
    notes: list[str] = field(default_factory=list)


def check_contrasts(specs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The contrasts without their empty keys, each with a name. docs/differential.md explains the keys."""
    checked = []
    for number, given in enumerate(specs, 1):
        spec = {key: value for key, value in given.items() if value not in ("", None)}
        for key in spec.keys() - set(KEYS):
            raise unknown(f"key of contrast {number}", key, KEYS)
        if len(spec.keys() & set(SOURCES)) != 1 or not {"control", "case"} <= spec.keys():
            raise InputError(f"Contrast {number} needs a control, a case, and just one of {listing(SOURCES)}.")
        if level_key(spec["control"]) == level_key(spec["case"]):
            raise InputError(f"Contrast {number} has {spec['case']!r} as both its control and its case.")
        choose("platform", spec.get("platform", "array"), dict.fromkeys(PLATFORMS))
        checked.append(spec | {"name": str(spec.get("name", f"{spec['case']} against {spec['control']}"))})
    if not (names := pd.Index([spec["name"] for spec in checked])).is_unique:
        raise InputError(f"Several contrasts are named {listing(names[names.duplicated()])}. Give each its own name.")
    return checked


def load_contrast(spec: Mapping[str, Any], folder: str | Path = "", *, rng: int = 0) -> Contrast:
    """Read or make the data of a checked contrast. Its paths are relative to `folder`."""

    def path(key: str) -> Path:
        return Path(folder).expanduser() / Path(str(spec[key])).expanduser()

    data: Any
    kind = next(key for key in SOURCES if key in spec)
    sheet, notes, quality = None, list[str](), dict[str, Any]()
    if kind == "example":
        example = choose("example", spec[kind], {"cortex": None, "human": rrbs_study, "mouse": rrbs_study})
        data, sheet, *_ = example(spec[kind], n_sites=3000, rng=rng) if example else datasets.cortex()
    elif kind == "geo":
        data, sheet, *_ = datasets.geo.load(spec[kind], file=spec.get("file"), link=spec.get("link"))
    elif kind == "idats":
        arrays = io.read_idats(
            path(kind),
            manifest=path("manifest") if "manifest" in spec else "",
            method="raw" if "preprocess" in spec else "noob",
        )
        data, quality = arrays.betas, {name: getattr(arrays, name) for name in ("detection_p", "beads", "annotation")}
    elif is_store(path(kind)):
        data = io.open_store(path(kind))
    elif kind == "betas":
        data = io.read_betas(path(kind))
    elif kind == "table":
        data = read_count_tables(path(kind), path("total") if "total" in spec else None)
    else:
        beside = path("samples") if "samples" in spec else None  # the sheet may lie among the files
        data = io.read_counts({sample: file for sample, file in sample_files(path(kind)).items() if file != beside})
    if "preprocess" in spec:
        data = preprocess.recipe(data, spec["preprocess"], rng=rng, **{"annotation": spec.get("annotation"), **quality})
    if "samples" in spec:
        sheet = io.read_samples(path("samples"), ids=data.columns)
    if sheet is not None:
        (sheet,) = join_samples(data.columns, {"sample sheet": sheet}, notes)
    samples = _groups(spec, data.columns, sheet)
    is_counts = isinstance(data, Counts)
    platform = spec.get("platform", "sequencing" if is_counts else "array")
    if is_counts == (platform == "array"):
        raise InputError(f"The data of {spec['name']!r} are {'counts' if is_counts else 'betas'}, not {platform}.")
    if not is_counts:
        data = (
            data[samples.index]
            if isinstance(data, pd.DataFrame)
            else data.select(columns=data.columns.get_indexer(samples.index))
        )
    elif isinstance(data.coverage, pd.DataFrame):
        data = Counts(data.sites, data.methylated[samples.index], data.coverage[samples.index], notes=data.notes)
    else:
        data = Counts(data.sites, *data.matrices(samples.index), notes=data.notes)
    published = {method: int(size) for method, size in spec.get("published", {}).items()}
    coverage = {key: int(spec[key]) for key in COVERAGE if key in spec}
    simulated = kind == "example" and is_counts
    return Contrast(spec["name"], platform, data, samples, str(spec[kind]), simulated, published, coverage, notes)


def _groups(spec: Mapping[str, Any], ids: pd.Index, sheet: pd.DataFrame | None) -> pd.DataFrame:
    """The two groups: by the sheet's `phenotype`, by its one column with both labels, or by how the ids start."""
    roles = ("control", "case")
    if sheet is None:
        members = {role: ids.str.startswith(str(spec[role])) for role in roles}
        if not all(found.any() for found in members.values()) or (members["control"] & members["case"]).any():
            raise InputError(
                f"Give samples=, or let the control and the case tell these ids by their start: {listing(ids)}."
            )
        labels = pd.Series(None, ids, object).mask(members["control"], "control").mask(members["case"], "case")
        return labels.dropna().to_frame("group")
    wanted = {level_key(spec[role]): role for role in roles}
    names = [find_column(sheet, spec["phenotype"])] if "phenotype" in spec else list(sheet.columns)
    found = {name: sheet[name].astype(object).map(level_key).map(wanted).dropna() for name in names}
    found = {name: labels for name, labels in found.items() if labels.nunique() == 2}
    if not found:
        held = "; ".join(f"{name}: {listing(sheet[name].dropna().unique(), 6)}" for name in names[:20])
        raise InputError(f"No column has both {spec['control']!r} and {spec['case']!r}. The sample sheet has {held}.")
    first, *others = found.values()
    if not all(first.equals(other) for other in others):
        raise InputError(f"The columns {listing(found)} all have both labels. Name one as the phenotype.")
    return first.to_frame("group")
