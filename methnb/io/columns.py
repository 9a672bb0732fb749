"""What each column of a methylation table holds: ids, betas, signals or detection p-values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methnb.core.ids import check_unique, looks_like_probes
from methnb.errors import InputError, count, listing
from methnb.io.layout import NUMBER
from methnb.io.tables import unguard
from methnb.io.text import MISSING

SIGNAL_OFFSET = 100  # Illumina's, in beta = M / (M + U + offset)
MAX_SAMPLES = 100_000

_GAP = r"[\s._:-]"
_ROLES = {
    "detection": rf"(detection|det){_GAP}*p{_GAP}*(val(ue)?s?)?(\.\d+)?|p{_GAP}?val(ue)?s?(\.\d+)?",
    "unmethylated": rf"unmethylated({_GAP}*(signal|intensity))?|signal{_GAP}?a",
    "methylated": rf"methylated({_GAP}*(signal|intensity))?|signal{_GAP}?b",
    "beta": rf"av[ge]{_GAP}?beta",
}
ROLE = re.compile(
    rf"((?P<sample>.*?){_GAP}+)??({'|'.join(f'(?P<{role}>{pattern})' for role, pattern in _ROLES.items())})",
    re.IGNORECASE,
)
ANNOTATION = re.compile(
    r"chr(om(osome)?)?|pos(ition)?|start|end|mapinfo|strand|gene(.?(symbol|name))?s?|symbol|ucsc_.*|probe.?id(_[ab])?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Plan:
    """Positions of columns. Those in `values` and `detection` follow `samples`."""

    ids: int
    samples: list[str]
    values: list[int]  # betas, or methylated signals
    unmethylated: list[int]  # empty unless the table holds signals
    detection: list[int]  # empty unless every sample has one
    notes: list[str]

    def betas(self, values: np.ndarray, unmethylated: np.ndarray) -> np.ndarray:
        if not self.unmethylated:
            return values
        methylated, unmethylated = np.maximum(values, 0), np.maximum(unmethylated, 0)
        total = methylated + unmethylated
        return methylated / np.where(total > 0, total + SIGNAL_OFFSET, np.nan)


def is_row_numbers(name: str, cells: Sequence[Any]) -> bool:
    """An index that pandas or R wrote and that names nothing."""
    unnamed = re.fullmatch(r"(unnamed: ?\d+|x(\.\d+)?|index|v1|\.{3}\d+)?", name, re.IGNORECASE)
    return bool(unnamed) and all(re.fullmatch(r"0|[1-9]\d{0,6}", str(cell)) for cell in cells)


def plan_columns(file: str, names: list[str], head: Sequence[Sequence[Any]]) -> Plan:
    """Decide from the header and the first rows."""
    if len(names) > 20 * MAX_SAMPLES:
        raise InputError(f"{file} has {len(names):,} columns, beyond the limit of {MAX_SAMPLES:,} samples.")
    cells = list(zip(*head, strict=True))
    stray = [i for i, name in enumerate(names[:4]) if is_row_numbers(name, cells[i])]
    probes = [i for i in range(len(names)) if (i < 4 or i == len(names) - 1) and looks_like_probes(pd.Index(cells[i]))]
    ids = probes[0] if probes else next((i for i in range(len(names)) if i not in stray), 0)
    if not probes and any(NUMBER.fullmatch(str(cell)) and not str(cell).isdigit() for cell in cells[ids]):
        raise InputError(f"{file} has no column of CpG ids: its first column holds {listing(cells[ids], 3)}.")
    if looks_like_probes(pd.Index([names[ids]])):
        raise InputError(f"{file} has no header: its first row is that of {names[ids]}. Add the sample ids.")

    found: dict[str, list[tuple[str, int]]] = {role: [] for role in (*_ROLES, "plain")}
    ignored, previous = [], ""
    for i, name in enumerate(map(unguard, names)):
        if i == ids or i in stray or (not name and not any(cells[i])):
            continue
        if not name:
            raise InputError(f"Column {i + 1} of {file} has values but no sample id.")
        if ANNOTATION.fullmatch(name) or _is_text(cells[i]):
            ignored.append(name)
            continue
        match = ROLE.fullmatch(name)
        role = next(role for role in _ROLES if match[role]) if match else "plain"
        previous = (match["sample"] or previous) if match else name
        found[role].append((previous, i))
    return _assemble(file, names, ids, found, ignored)


def _assemble(
    file: str, names: list[str], ids: int, found: dict[str, list[tuple[str, int]]], ignored: list[str]
) -> Plan:
    signals = bool(found["methylated"] and found["unmethylated"]) and len(found["plain"]) < len(found["methylated"])
    main = found["beta"] or (found["methylated"] if signals else found["plain"])
    signals = signals and not found["beta"]
    if main is found["plain"] and len(found["methylated"]) < len(main):  # controls, named for what they are
        main = sorted([*main, *((names[i], i) for _, i in found["methylated"] + found["unmethylated"])], key=_position)
    if not main:
        raise InputError(f"{file} has no column of betas, and no pairs of signals. Its columns are {listing(names)}.")
    if len(main) > MAX_SAMPLES:
        raise InputError(f"{file} has {len(main):,} samples, beyond the limit of {MAX_SAMPLES:,}.")
    samples = [sample for sample, _ in main]
    check_unique(pd.Index(samples), f"sample ids in {file}")

    def partners(role: str) -> list[int]:
        place = {sample.casefold(): i for sample, i in found[role]}
        return [place[sample.casefold()] for sample in samples if sample.casefold() in place]

    unmethylated, detection = partners("unmethylated") if signals else [], partners("detection")
    if signals and not len(unmethylated) == len(samples) == len(found["unmethylated"]):
        raise InputError(f"In {file}, the methylated and unmethylated signal columns do not pair up by sample id.")
    notes = [f"Computed betas from the signals in {file}, as M / (M + U + {SIGNAL_OFFSET})."] if signals else []
    if found["detection"]:
        notes.append(f"Set aside {count(len(found['detection']), 'column')} of detection p-values in {file}.")
    if ignored := ignored + ([name for name, _ in found["plain"]] if signals or found["beta"] else []):
        notes.append(f"Ignored columns of {file} that are not samples: {listing(ignored, 4)}.")
    return Plan(ids, samples, [i for _, i in main], unmethylated, detection * (len(detection) == len(samples)), notes)


def _is_text(cells: Sequence[Any]) -> bool:
    """Words and no number: remarks or annotation."""
    words = [cell for cell in cells if isinstance(cell, str) and cell not in MISSING]
    return bool(words) and not any(re.match(r"[\s<+.,-]*\d|[-+]?inf", word, re.IGNORECASE) for word in words)


def _position(column: tuple[str, int]) -> int:
    return column[1]
