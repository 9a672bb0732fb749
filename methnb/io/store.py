"""The store: a Zarr group whose matrices are read a few rows at a time. docs/large-data.md has the format."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from methnb.core.counts import Counts
from methnb.core.matrix import Matrix
from methnb.errors import InputError

FORMAT = 1
CHUNK_BYTES = 2**24
READ_THROUGH = 2**16  # bytes between wanted rows that are cheaper to read than to skip
COUNT_ARRAYS = ("methylated", "coverage")


@dataclass(frozen=True)
class StoredRows:
    """An uncompressed Zarr array, chunked by rows.

    Seeking in its chunk files reads just the rows asked for, where Zarr reads whole chunks. It also makes a lost chunk
    an error, where Zarr returns the fill value.
    """

    folder: Path
    shape: tuple[int, int]
    chunk_rows: int
    dtype: np.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        positions = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        result = np.empty((len(positions), self.shape[1]), self.dtype)
        if isinstance(rows, slice) and len(result) and positions[0] % self.chunk_rows + len(result) <= self.chunk_rows:
            return self._read(positions[0], result)
        steps, chunks = np.diff(positions, prepend=-1), positions // self.chunk_rows
        far = steps * result.strides[0] > max(READ_THROUGH, result.strides[0])
        starts = np.flatnonzero((steps <= 0) | far | (np.diff(chunks, prepend=-1) != 0))
        for start, stop in itertools.pairwise([*starts, len(positions)]):
            first, span = positions[start], positions[stop - 1] - positions[start] + 1
            if span == stop - start:
                self._read(first, result[start:stop])
            else:
                run = self._read(first, np.empty((span, self.shape[1]), self.dtype))
                result[start:stop] = run[positions[start:stop] - first]
        return result

    def _read(self, first: int, rows: np.ndarray) -> np.ndarray:
        chunk, within = divmod(first, self.chunk_rows)
        try:
            with (self.folder / f"c/{chunk}/0").open("rb") as file:
                file.seek(within * rows.strides[0])
                if file.readinto(rows.data) < rows.nbytes:
                    raise OSError(f"chunk {chunk} is truncated")
        except OSError as error:
            raise InputError(f"The store {self.folder.parent} is damaged or out of reach: {error}") from error
        return rows


def is_store(path: str | Path) -> bool:
    return (Path(path).expanduser() / "zarr.json").is_file()


def open_store(path: str | Path) -> Matrix | Counts:
    """Open a store from `methnb convert`. Methods take the result in place of betas or counts; it holds no values."""
    path = Path(path).expanduser().absolute()
    if not is_store(path):
        raise InputError(f"{path} is not a store. Make one with `methnb convert`.")
    try:
        group: Any = zarr.open_group(path, mode="r")
        about = group.attrs.asdict()
        if about.get("methnb_format") != FORMAT:
            found = "no methnb format" if "methnb_format" not in about else f"format {about['methnb_format']}"
            raise InputError(f"{path.name} has {found}; this release reads format {FORMAT}. Convert again, or upgrade.")
        samples, notes = pd.Index(about["samples"]), tuple(about["notes"])
        if about["kind"] == "betas":
            cpgs = pd.Index(_whole(path, group["cpgs"]).tolist())
            return Matrix(stored_rows(path, group["betas"]), cpgs, samples, checked=True, notes=notes)
        chrom = pd.Categorical.from_codes(_whole(path, group["chrom"]), about["chromosomes"])
        sites = pd.DataFrame({"chrom": chrom, "position": _whole(path, group["position"])}, copy=False)
        methylated, coverage = (stored_rows(path, group[name]) for name in COUNT_ARRAYS)
    except (OSError, KeyError, RuntimeError, json.JSONDecodeError, zarr.errors.BaseZarrError) as error:
        raise InputError(f"The store {path} is damaged: {error!r}. Convert again.") from error
    return Counts(sites, *(Matrix(a, sites.index, samples, checked=True) for a in (methylated, coverage)), notes=notes)


def open_betas(path: str | Path) -> Matrix:
    stored = open_store(path)
    if not isinstance(stored, Matrix):
        raise InputError(f"{Path(path).name} holds read counts, but betas are needed here.")
    return stored


def stored_rows(path: Path, array: Any) -> StoredRows:
    if array.compressors or array.filters or array.shards or array.chunks[1] != array.shape[1]:
        raise InputError(f"The array {array.path!r} of {path.name} was compressed or rechunked. Convert again.")
    return StoredRows(path / array.path, array.shape, array.chunks[0], array.dtype)


def _whole(path: Path, array: Any) -> np.ndarray:
    if array.nchunks_initialized < array.nchunks:
        raise InputError(f"The store {path} is damaged: parts of {array.path!r} are missing. Convert again.")
    return array[:]


def write_vector(group: Any, name: str, values: np.ndarray) -> None:
    dtype = str if values.dtype == object else values.dtype
    options = {"chunks": (min(len(values), 2**20),), "config": {"write_empty_chunks": True}}
    group.create_array(name, shape=values.shape, dtype=dtype, **options)[:] = values


def write_rows(group: Any, name: str, blocks: Iterable[np.ndarray], dtype: Any) -> Any:
    """Write blocks of rows as they come, a whole chunk at a time."""
    array, held = None, list[np.ndarray]()
    for block in itertools.chain(blocks, [None]):
        if block is not None:
            held.append(block.astype(dtype, copy=False))
        step = array.chunks[0] if array is not None else max(CHUNK_BYTES // (held[0].shape[1] * held[0].itemsize), 1)
        if block is not None and sum(map(len, held)) < step:
            continue
        rows = np.concatenate(held) if len(held) > 1 else held[0]
        if array is None:
            chunks = (min(step, len(rows)), rows.shape[1])
            options = {"compressors": None, "config": {"write_empty_chunks": True}, "overwrite": True}
            array = group.create_array(name, shape=(0, rows.shape[1]), chunks=chunks, dtype=dtype, **options)
        ready = len(rows) if block is None else len(rows) - len(rows) % step
        if ready:
            array.append(rows[:ready])
        held = [rows[ready:]]
    return array
