"""Imputation from the nearest probes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, run_tasks
from methnb.core.blocks import BLOCK_VALUES
from methnb.errors import InputError, count, listing, warn
from methnb.preprocess._work import Work
from methnb.stats.linalg import kernel

ROW_MAX, COLUMN_MAX = 0.5, 0.8  # the largest shares of missing values, as in impute.knn
PILOT = 256  # probes from which the centres of a split are found


def impute_knn(betas: Betas, *, k: int = 10, max_block: int = 1500, rng: int | np.random.Generator = 0) -> pd.DataFrame:
    """Give each missing value the mean of the `k` most similar probes in that sample (Troyanskaya 2001).

    Distance is the mean squared difference over the samples that two probes share. Two-means splits the probes into
    blocks of at most `max_block`, within which neighbours are sought. Where no neighbour is observed, or over half
    of the probe is missing, the value is the sample's mean, with a warning. Within one block these are the numbers of
    R's impute.knn, but for the zeros that it imputes by mistake.

    >>> impute_knn(pd.DataFrame({"s1": [0.1, 0.12, 0.9], "s2": [None, 0.2, 0.8]}), k=1)["s2"].tolist()
    [0.2, 0.2, 0.8]
    """
    impute(work := Work(betas), k, max_block, rng)
    return work.frame()


def impute(work: Work, k: int = 10, max_block: int = 1500, rng: int | np.random.Generator = 0) -> None:
    if k < 1 or max_block <= 2 * k:
        raise InputError(f"k must be at least 1 and max_block above 2k, not {k} and {max_block}.")
    values, (by_probe, by_sample) = work.values, work.missing()
    if (empty := by_sample > COLUMN_MAX * len(values)).any():
        raise InputError(f"Over 80% of the values of {listing(work.columns[empty])} are missing. Drop these samples.")
    if not by_probe.any():
        work.notes.append("There was no missing value to impute.")
        return
    usable = by_probe <= ROW_MAX * values.shape[1]
    sums, seen = np.zeros((2, values.shape[1]))
    for rows, block in work.blocks():
        observed = ~np.isnan(block) & usable[rows, None]
        sums, seen = sums + block.sum(axis=0, where=observed, dtype=float), seen + observed.sum(axis=0)
    if not seen.all():
        raise InputError("Too many values are missing to impute them. Filter by call rate first.")

    parts = [rows for rows in _split(values, np.flatnonzero(usable), k, max_block, rng) if by_probe[rows].any()]
    blocks = run_tasks(partial(_impute_block, k), (values[rows] for rows in parts), label="Imputing", total=len(parts))
    for part, block in zip(parts, blocks, strict=True):
        values[part] = block
    guessed = 0
    for _, block in work.blocks():
        guessed += int(np.count_nonzero(gaps := np.isnan(block)))
        np.copyto(block, sums / seen, where=gaps)
    work.notes.append(
        f"Imputed {count(by_probe.sum(), 'value')} ({by_probe.sum() / values.size:.2%}) in "
        f"{count((by_probe > 0).sum(), 'probe')} from the {k} nearest probes."
    )
    if guessed:
        warn(
            work.notes,
            f"For {count(guessed, 'imputed value')} there was no usable neighbour, and the sample's mean stands in. "
            "That is a poor guess: filter probes by call rate first.",
        )


def _split(
    values: np.ndarray, rows: np.ndarray, k: int, max_block: int, rng: int | np.random.Generator
) -> Iterator[np.ndarray]:
    """Blocks of similar rows, each in input order and large enough to hold k neighbours."""
    if len(rows) <= max_block:
        yield rows
        return
    rng = np.random.default_rng(rng)
    pilot = _filled(values[rng.choice(rows, min(PILOT, len(rows)), replace=False)])
    centres = pilot[:2].astype(float)
    for _ in range(5):
        direction = centres[1] - centres[0]
        second = pilot @ direction > centres.mean(axis=0) @ direction
        if 0 < second.sum() < len(pilot):
            centres = np.array([pilot[~second].mean(axis=0), pilot[second].mean(axis=0)], float)
    direction = centres[1] - centres[0]
    chunks = np.array_split(rows, min(1 + len(rows) * values.shape[1] // BLOCK_VALUES, len(rows)))
    scores = np.concatenate([_filled(values[chunk]) @ direction for chunk in chunks])
    fewest = max(k + 1, len(rows) // 20)
    cut = np.clip((scores <= centres.mean(axis=0) @ direction).sum(), fewest, len(rows) - fewest)
    for side in np.split(rows[np.argpartition(scores, cut)], [cut]):
        yield from _split(values, np.sort(side), k, max_block, rng)


def _filled(block: np.ndarray) -> np.ndarray:
    """The block, changed in place, with each gap at its row's mean."""
    cells = np.flatnonzero(np.isnan(block))
    rows = cells // block.shape[1]
    block.flat[cells] = 0
    block.flat[cells] = block.sum(axis=1)[rows] / (block.shape[1] - np.bincount(rows)[rows])
    return block


def _impute_block(k: int, block: np.ndarray) -> np.ndarray:
    gaps = np.isnan(block)
    rows, columns = np.divmod(np.flatnonzero(gaps), block.shape[1])
    zeroed, needy = np.where(gaps, 0, block).astype(float), np.unique(rows)
    squares = np.ascontiguousarray(zeroed.T) ** 2
    neighbours = np.empty((len(needy), min(k + 1, len(block))), np.intp)
    for start in range(0, len(needy), 2048):
        part = slice(start, start + 2048)
        products = zeroed[needy[part]] @ zeroed.T
        _nearest(products, squares, squares.sum(axis=0), gaps, needy[part], rows, columns, neighbours[part])
    cells = neighbours[np.searchsorted(needy, rows), 1:], columns[:, None]  # the first is the row, or its twin
    result = block.copy()
    with np.errstate(invalid="ignore"):
        result[rows, columns] = zeroed[cells].sum(axis=1) / (~gaps[cells]).sum(axis=1)
    return result


@kernel
def _nearest(
    products: np.ndarray,
    squares: np.ndarray,
    norms: np.ndarray,
    gaps: np.ndarray,
    needy: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    """Fill `neighbours` from the products of zero-filled rows, by taking the gaps (`rows`, `columns`) out again."""
    samples, size = squares.shape
    k = neighbours.shape[1]
    total, shared, best = np.empty(size), np.empty(size), np.empty(k)
    for n in range(len(needy)):
        i, observed = needy[n], samples
        for j in range(size):
            total[j], shared[j] = norms[i] + norms[j] - 2 * products[n, j], 0.0
        for c in range(samples):
            if gaps[i, c]:
                observed -= 1
                for j in range(size):
                    total[j] -= squares[c, j]
        for cell in range(len(rows)):
            if not gaps[i, columns[cell]]:
                total[rows[cell]] -= squares[columns[cell], i]
                shared[rows[cell]] -= 1
        for place in range(k):
            best[place] = np.inf
        for j in range(size):
            distance = total[j] / (observed + shared[j]) if observed + shared[j] > 0 else 1e10
            place = k
            while place > 0 and distance < best[place - 1] - 1e-13:  # a tie within rounding keeps its order
                place -= 1
            if place < k:
                for later in range(k - 1, place, -1):
                    best[later], neighbours[n, later] = best[later - 1], neighbours[n, later - 1]
                best[place], neighbours[n, place] = distance, j
