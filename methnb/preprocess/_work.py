"""The one copy of the betas that a series of steps changes in place."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, Matrix, as_matrix, check_betas, walk
from methnb.core.blocks import BLOCK_VALUES
from methnb.core.ids import check_unique, has_epic_v2_ids, match_ids, probe_cpgs
from methnb.errors import InputError, count, listing, warn


class Work:
    """Checked betas in row order, as float32 if they came so and as float64 otherwise."""

    def __init__(self, betas: Betas) -> None:
        matrix = check_betas(betas)
        dtype = np.float32 if matrix.values.dtype == np.float32 else np.float64
        (self.values,) = walk(partial(_cast, dtype), matrix)
        self.index, self.columns, self.notes = matrix.index, matrix.columns, list(matrix.notes)

    def frame(self) -> pd.DataFrame:
        result = pd.DataFrame(self.values, self.index, self.columns, copy=False)
        result.attrs["notes"] = list(dict.fromkeys(self.notes))
        return result

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Views of a few rows at a time, so that temporaries stay small."""
        step = max(BLOCK_VALUES // len(self.columns), 1)
        for start in range(0, len(self.index), step):
            yield slice(start, start + step), self.values[start : start + step]

    def missing(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of missing values of each probe and of each sample."""
        by_probe, by_sample = np.zeros(len(self.index), int), np.zeros(len(self.columns), int)
        for rows, block in self.blocks():
            gaps = np.isnan(block)
            by_probe[rows], by_sample = gaps.sum(axis=1), by_sample + gaps.sum(axis=0)
        return by_probe, by_sample

    def drop_samples(self, dropped: np.ndarray, why: str) -> None:
        if dropped.all():
            raise InputError(f"No sample is left: all are samples {why}. Relax the limit, or check the input.")
        message = f"Dropped {dropped.sum():,} of {count(len(dropped), 'sample')} {why}"
        if not dropped.any():
            self.notes.append(f"{message}.")
            return
        warn(self.notes, f"{message}: {listing(self.columns[dropped])}.")
        self.keep(np.ones(len(self.index), bool), ~dropped)

    def drop_probes(self, dropped: np.ndarray, why: str) -> None:
        self.keep(~counted(dropped, why, self.notes))

    def keep(self, probes: np.ndarray, samples: np.ndarray | None = None) -> None:
        """Move what is kept to the front of the buffer. No block lands beyond where it was read."""
        if probes.all() and samples is None:
            return
        flat, filled = self.values.reshape(-1), 0
        for rows, block in self.blocks():
            kept = block[probes[rows]] if samples is None else block[probes[rows]].compress(samples, axis=1)
            flat[filled : filled + kept.size] = kept.reshape(-1)
            filled += kept.size
        self.index, self.columns = self.index[probes], self.columns if samples is None else self.columns[samples]
        self.values = flat[:filled].reshape(len(self.index), -1)

    def align(self, table: Betas, what: str, worst: str) -> Matrix:
        """Another matrix in the order of the betas. A CpG with EPICv2 replicates gets their `worst` ("min", "max")."""
        if isinstance(table, pd.DataFrame) and has_epic_v2_ids(table.index):
            table = table.groupby(probe_cpgs(table.index).to_numpy()).agg(worst)
        matrix = as_matrix(table, what)
        check_unique(matrix.index, f"CpG ids in the {what}")
        rows, columns = matrix.index.get_indexer(self.index), match_ids(self.columns, matrix.columns)
        for ids, found, noun in ((self.index, rows, "CpG"), (self.columns, columns, "sample")):
            if (found < 0).any():
                raise InputError(
                    f"The {what} lack {count((found < 0).sum(), noun)} of the betas: {listing(ids[found < 0], 3)}. "
                    "Give them as CpGs x samples with the same ids."
                )
        return matrix.select(rows=rows, columns=columns)


def counted(dropped: np.ndarray, why: str, notes: list[str]) -> np.ndarray:
    """Note how many probes a filter drops, and refuse one that leaves none."""
    if dropped.all():
        raise InputError(f"No probe is left: all are probes {why}. Relax the limit, or check the input.")
    message = f"Dropped {dropped.sum():,} of {count(len(dropped), 'probe')} {why}."
    if dropped.mean() > 0.25:
        warn(notes, message)
    else:
        notes.append(message)
    return dropped


def check_share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value}.")
    return value


def _cast(dtype: type, block: np.ndarray) -> tuple[np.ndarray]:
    return (block.astype(dtype, copy=False),)
