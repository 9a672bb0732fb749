"""Streaming a matrix or count files into a store."""

import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from methnb.core import Matrix, check_betas, collapse_replicates, probe_cpgs
from methnb.core.ids import check_unique, has_epic_v2_ids
from methnb.errors import InputError, count
from methnb.files import atomic
from methnb.io.blocks import Block
from methnb.io.matrices import beta_blocks
from methnb.io.store import CHUNK_BYTES, FORMAT, stored_rows, write_rows, write_vector


def convert_betas(
    source: str | Path | pd.DataFrame | Iterable[pd.DataFrame],
    store: str | Path,
    *,
    scale: str = "beta",
    detection_p: float | None = None,
) -> list[str]:
    """Write a file, a DataFrame or a stream of blocks of CpGs to a new store, as float32. Returns the notes.

    `scale` and `detection_p` apply to a file, as in `read_betas`. The values are checked here, once.
    """
    notes: list[str] = []
    if isinstance(source, str | Path):
        blocks = beta_blocks(source, notes, scale=scale, detection_p=detection_p)
    else:
        frames = [source] if isinstance(source, pd.DataFrame) else source
        blocks = (Block(f.index.astype(str), f.columns.astype(str), f.to_numpy(), None) for f in frames)
    if (first := next(blocks, None)) is None:
        raise InputError("The source has no rows of values.")
    ids: list[pd.Index] = []

    def values() -> Iterator[np.ndarray]:
        for block in itertools.chain([first], blocks):
            if not block.samples.equals(first.samples):
                raise InputError("Every block of CpGs must have the same samples, in the same order.")
            ids.append(block.cpgs)
            yield block.values

    check_unique(first.samples, "sample ids")
    with _new_store(store) as (path, group):
        rows = stored_rows(path, write_rows(group, "betas", values(), np.float32))
        matrix = Matrix(rows, ids[0].append(ids[1:]), first.samples, notes=tuple(notes))
        if has_epic_v2_ids(matrix.index):
            matrix = _collapsed(path, group, matrix)
        matrix = check_betas(matrix)
        write_vector(group, "cpgs", matrix.index.to_numpy(object))
        _describe(group, "betas", matrix.columns, matrix.notes)
    return [*matrix.notes, f"Wrote {count(len(matrix), 'CpG')} x {count(matrix.shape[1], 'sample')} to {store}."]


def _collapsed(path: Path, group: Any, matrix: Matrix) -> Matrix:
    """Rewrite the betas with one row for each CpG. Only the replicate probes are held in memory."""
    check_unique(matrix.index, "probe ids")
    cpgs = pd.Index(probe_cpgs(matrix.index))
    means = collapse_replicates(matrix.select(rows=np.flatnonzero(cpgs.duplicated(keep=False))).frame())
    kept, cpgs = matrix.select(rows=np.flatnonzero(~cpgs.duplicated())), cpgs.unique()
    replaced, step = means.index.get_indexer(cpgs), max(CHUNK_BYTES // (8 * matrix.shape[1]), 1)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(kept), step):
            block, at = kept.piece(start, start + step).read(), replaced[start : start + step]
            block[at >= 0] = means.to_numpy()[at[at >= 0]]
            yield block

    write_rows(group, "collapsed", blocks(), np.float32)
    shutil.rmtree(path / "betas")
    (path / "collapsed").rename(path / "betas")
    return Matrix(stored_rows(path, group["betas"]), cpgs, matrix.columns, notes=(*matrix.notes, *means.attrs["notes"]))


@contextmanager
def _new_store(store: str | Path) -> Iterator[tuple[Path, Any]]:
    if Path(store).suffix != ".zarr":
        raise InputError(f"The store's name must end in .zarr, but it is {Path(store).name!r}.")
    if Path(store).expanduser().exists():
        raise InputError(f"{store} exists. Remove it, or choose another name.")
    with atomic(Path(store).expanduser()) as partial:
        yield partial, zarr.create_group(partial)


def _describe(group: Any, kind: str, samples: pd.Index, notes: Iterable[str], **more: Any) -> None:
    """The format version is written last, so that a store which was cut short never opens."""
    group.attrs.update({"kind": kind, "samples": list(samples), "notes": list(notes), **more, "methnb_format": FORMAT})
