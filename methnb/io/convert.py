"""Streaming a matrix or count files into a store."""

import itertools
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from methnb.core import Matrix, check_betas, collapse_replicates, probe_cpgs
from methnb.core.counts import Counts
from methnb.core.ids import check_unique, has_epic_v2_ids
from methnb.errors import InputError, count
from methnb.files import atomic
from methnb.io.blocks import Block
from methnb.io.counts import Paths, find_sites, read_count_file, sample_files, union_of_sites
from methnb.io.matrices import beta_blocks
from methnb.io.store import CHUNK_BYTES, COUNT_ARRAYS, FORMAT, stored_rows, write_rows, write_vector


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
        frames: Iterable[pd.DataFrame] = [source] if isinstance(source, pd.DataFrame) else source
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


def convert_counts(paths: Paths, store: str | Path, **options: Any) -> list[str]:
    """Write count files to a new store, holding one file at a time. `paths` and `options` are as in `read_counts`."""
    notes: list[str] = []
    files = sample_files(paths)
    with _new_store(store) as (path, group):
        spilt = [path.parent / f"{number}.pickle" for number in range(len(files))]
        for file, spill in zip(files.values(), spilt, strict=True):
            pd.to_pickle(read_count_file(file, notes, **options), spill)
        sites = union_of_sites(pd.read_pickle(spill).sites for spill in spilt)
        deepest = 0
        for spill in spilt:
            read = pd.read_pickle(spill)
            columns = np.zeros((2, len(sites)), np.int32)
            columns[:, find_sites(sites, read.sites)] = read.methylated, read.coverage
            columns.tofile(spill)
            deepest = max(deepest, read.coverage.max())

        def blocks(first: int) -> Iterator[np.ndarray]:
            step = max(CHUNK_BYTES // (4 * len(files)), 1)
            for start in range(0, len(sites), step):
                size, offset = min(step, len(sites) - start), 4 * (first + start)
                yield np.column_stack([np.fromfile(spill, np.int32, size, offset=offset) for spill in spilt])

        samples, dtype = pd.Index(list(files)), np.uint16 if deepest < 2**16 else np.uint32
        arrays = [write_rows(group, name, blocks(i * len(sites)), dtype) for i, name in enumerate(COUNT_ARRAYS)]
        matrices = (Matrix(stored_rows(path, array), sites.index, samples) for array in arrays)
        counts = Counts(sites, *matrices, notes=dict.fromkeys(notes))
        write_vector(group, "chrom", sites["chrom"].array.codes)
        write_vector(group, "position", sites["position"].to_numpy())
        _describe(group, "counts", samples, counts.notes, chromosomes=list(sites["chrom"].cat.categories))
    return [*counts.notes, f"Wrote {count(len(sites), 'site')} x {count(len(samples), 'sample')} to {store}."]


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
