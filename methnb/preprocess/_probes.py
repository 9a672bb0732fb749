"""Filters that need only the probes' ids and annotation."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from methnb.core.ids import PROBE, check_unique, has_epic_v2_ids, probe_cpgs
from methnb.errors import InputError, count, listing
from methnb.preprocess._work import counted

Annotation: TypeAlias = str | Path | pd.DataFrame | None
Excluded = str | Path | Collection[str]


def keep_probes(
    ids: Collection[str],
    *,
    annotation: Annotation = None,
    autosomes: bool = False,
    cg_only: bool = False,
    exclude: Excluded = (),
    notes: list[str] | None = None,
) -> pd.Index:
    """The ids that pass, in their order. It reads no betas, so it suits a store, and testing after deconvolution.

    `cg_only` drops probes that are not CpGs (ch., rs). `exclude` is a list of ids, such as cross-reactive probes, or
    a text file with one on each line. `autosomes` drops X, Y and unplaced probes by the `annotation` ("450k", "epic",
    a file or a table). What each filter drops is counted in `notes`.

    >>> keep_probes(["cg01", "cg02_TC21", "ch.1.3R"], cg_only=True, exclude=["cg02"]).tolist()
    ['cg01']
    """
    kept, notes = pd.Index(ids), [] if notes is None else notes
    if cg_only:
        kept = kept[~counted(~np.asarray(kept.astype(str).str.startswith("cg")), "that are not CpGs", notes)]
    if len(listed := listed_probes(exclude)):
        kept = kept[~counted(_cpgs(kept).isin(_cpgs(listed)), f"on a list of {count(len(listed), 'id')}", notes)]
    if autosomes:
        chrom = look_up(annotation_column(annotation, "chrom"), kept, "chromosome")
        kept = kept[~counted(chrom.isin(["chrX", "chrY"]).to_numpy(), "on chromosomes X and Y", notes)]
        if (unplaced := chrom[~chrom.isin(["chrX", "chrY"])].isna().to_numpy()).any():
            kept = kept[~counted(unplaced, "with no known chromosome", notes)]
    return kept


def annotation_column(annotation: Annotation, name: str) -> pd.Series:
    from methnb.datasets.annotation import probe_annotation

    if annotation is None or (isinstance(annotation, str) and not annotation):
        raise InputError(f"This step needs each probe's {name}: set annotation to 450k, epic or a manifest file.")
    if name not in (table := probe_annotation(annotation)):
        raise InputError(
            f"The probe annotation has no column {name!r}. Give one that has, such as Illumina's manifest."
        )
    return table[name][~table[name].isin(["", 0])]


def look_up(values: pd.Series, ids: pd.Index, what: str) -> pd.Series:
    """Each probe's value, or NaN. Many gaps mean that the annotation is of another array."""
    check_unique(values.index, f"CpG ids with a {what}")
    cpgs = _cpgs(values.index)
    found = values.set_axis(cpgs)[~cpgs.duplicated()].reindex(_cpgs(ids))
    if (absent := found.isna().to_numpy()).mean() > 0.05:
        raise InputError(
            f"The {what} of {absent.sum():,} of {count(len(ids), 'probe')} is unknown: {listing(ids[absent], 3)}. "
            "Use the annotation of the array that was measured."
        )
    return found


def _cpgs(ids: pd.Index) -> pd.Index:
    return pd.Index(probe_cpgs(ids)) if has_epic_v2_ids(ids) else ids


def listed_probes(exclude: Excluded) -> pd.Index:
    if not isinstance(exclude, str | Path):
        return pd.Index(list(exclude))
    if not exclude:
        return pd.Index([])
    from methnb.io.text import open_text

    probe = re.compile(rf"\b{PROBE.pattern}")
    with open_text(exclude) as stream:
        ids = [match[0] for line in stream if (match := probe.search(line))]
    if not ids:
        raise InputError(f"{Path(exclude).name} holds no probe id. Give one on each line, such as cg00000029.")
    return pd.Index(ids)
