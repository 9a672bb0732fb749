"""Reading beta matrices and reference panels."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from methnb.core.checks import check_betas
from methnb.core.ids import PROBE, collapse_replicates, has_epic_v2_ids
from methnb.errors import InputError, choose, count
from methnb.io.blocks import Block, read_blocks

FLOAT32_ABOVE = 10**8  # values; a larger text matrix is held as float32

SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "beta": lambda values: values,
    "m": lambda values: 0.5 + 0.5 * np.tanh(values * (np.log(2) / 2)),  # 2^m / (1 + 2^m), which cannot overflow
    "percent": lambda values: values / 100,
    "permille": lambda values: values / 1000,
}


def read_betas(path: str | Path, *, scale: str = "beta", detection_p: float | None = None) -> pd.DataFrame:
    """Read betas as CpGs x samples, from any format in docs/formats.md.

    `scale` says that the file holds "m" (log₂ M-values), "percent" or "permille" instead, and converts them.
    If the file has detection p-values, those betas whose p exceeds `detection_p` become missing. EPICv2 replicates
    are averaged. `attrs["notes"]` says what was understood and changed.
    """
    notes: list[str] = []
    return _checked(assemble(beta_blocks(path, notes, scale=scale, detection_p=detection_p)), notes, "betas")


def read_reference(path: str | Path) -> pd.DataFrame:
    """Read a reference panel as CpGs x cell types."""
    notes: list[str] = []
    return _checked(assemble(beta_blocks(path, notes)), notes, "reference values")


def read_detection_p(path: str | Path) -> pd.DataFrame:
    """Read the detection p-values that stand beside a file's betas or signals, as CpGs x samples."""

    def pvalues(block: Block) -> Block:
        if block.detection is None:
            raise InputError(f"{Path(path).name} does not have a detection p-value column for every sample.")
        return block._replace(values=block.detection)

    return assemble(map(pvalues, read_blocks(path, [], detection=True)))


def beta_blocks(
    path: str | Path, notes: list[str], *, scale: str = "beta", detection_p: float | None = None
) -> Iterator[Block]:
    """The file's blocks, converted to betas and masked."""
    convert, masked = choose("scale", scale, SCALES), None
    if detection_p is not None and not 0 < detection_p <= 1:
        raise InputError(f"detection_p is a p-value, such as 0.01; got {detection_p}.")
    is_beta = True
    for block in read_blocks(path, notes, detection=detection_p is not None):
        is_beta = is_beta and scale != "beta" and not ((block.values < 0) | (block.values > 1)).any()
        values = convert(block.values)
        if block.detection is not None and detection_p is not None:
            failed = block.detection > detection_p
            values, masked = np.where(failed, np.nan, values), (masked or 0) + failed.sum()
        yield Block(_probe_case(block.cpgs), block.samples, values, None)
    if is_beta:
        raise InputError(f"{Path(path).name} lies wholly between 0 and 1, as betas do. Leave out scale={scale!r}.")
    if scale != "beta":
        notes.append(f"Converted {Path(path).name} from the scale {scale!r} to betas.")
    if masked is not None:
        notes.append(f"Masked {count(masked, 'beta')} with a detection p-value above {detection_p:g}.")


def _probe_case(cpgs: pd.Index) -> pd.Index:
    """Illumina writes cg00000029; a spreadsheet may make that CG00000029."""
    first = str(cpgs[0]) if len(cpgs) else ""
    if first[:1].islower() or not PROBE.fullmatch(first):
        return cpgs
    return cpgs.str.replace(r"^(?i:cg|ch|rs)", lambda match: match[0].lower(), regex=True)


def assemble(blocks: Iterable[Block]) -> pd.DataFrame:
    """Join blocks, holding the values about once."""
    parts: list[np.ndarray] = []
    cpgs, size, limit = [], 0, physical_memory() // 6
    for block in blocks:
        size += block.values.size
        if size > limit:
            raise InputError(f"The matrix has over {limit:,} values, too many for this memory. Use `methnb convert`.")
        parts.append(block.values)
        cpgs.append(block.cpgs)
        if size > FLOAT32_ABOVE and len(parts) > 1:
            parts = [part.astype(np.float32, copy=False) for part in parts]
    if not size:
        raise InputError("The file has no rows of values.")
    index = cpgs[0].append(cpgs[1:]).rename(None)
    values, stop = np.empty((len(index), len(block.samples)), np.result_type(parts[-1], np.float32)), len(index)
    while parts:
        part = parts.pop()
        values[stop - len(part) : stop], stop = part, stop - len(part)
    return pd.DataFrame(values, index, block.samples.rename(None), copy=False)


def physical_memory() -> int:
    """Bytes of memory; a terabyte where the system does not say."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**40


def _checked(frame: pd.DataFrame, notes: list[str], what: str) -> pd.DataFrame:
    frame.attrs["notes"] = notes
    frame = collapse_replicates(frame) if has_epic_v2_ids(frame.index) else frame
    check_betas(frame, what)
    return frame
