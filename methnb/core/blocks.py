"""The one walker over blocks of CpGs, and the threads or cluster behind it."""

import atexit
import functools
import itertools
import os
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from methnb.core.matrix import Matrix, Piece
from methnb.errors import InputError, optional_import

T = TypeVar("T")
Source = Matrix | np.ndarray

BLOCK_VALUES = 2**18  # few enough for a block and its temporaries to stay in cache, and enough to amortise the GIL
MAX_BLOCK_ROWS = 8192
BLOCKS_PER_TASK = 32  # a task costs milliseconds to send to a cluster, and on threads it contends for the GIL


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    block_size: int | None = None
    progress: bool | None = None
    client: Any = None  # False within a task


_SETTINGS: ContextVar[Settings] = ContextVar("settings", default=Settings())  # noqa: B039 (frozen)


@contextmanager
def compute(
    *, threads: int | None = None, block_size: int | None = None, progress: bool | None = None, client: Any = None
) -> Iterator[None]:
    """Set how the enclosed calls run. None of this changes a result beyond rounding.

    threads: by default `METHNB_THREADS`, else `OMP_NUM_THREADS`, else every core that the process may use.
    block_size: CpGs in a block; by default what fits in cache.
    progress: by default a bar appears on a terminal after two seconds.
    client: a `dask.distributed.Client`, to run blocks and replicates on its workers.
    """
    for name, value in (("threads", threads), ("block_size", block_size)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")
    given = {"threads": threads, "block_size": block_size, "progress": progress, "client": client}
    token = _SETTINGS.set(replace(_SETTINGS.get(), **{key: value for key, value in given.items() if value is not None}))
    try:
        yield
    finally:
        _SETTINGS.reset(token)


def thread_count() -> int:
    """The threads that local work may use."""
    asked = os.environ.get("METHNB_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _SETTINGS.get().threads or (int(asked) if asked.isdigit() else 0) or cores or 1


def run_tasks(function: Callable[[Any], T], items: Iterable[Any], *, label: str = "", total: int = 0) -> Iterator[T]:
    """Yield `function(item)` for each item, in order, with few tasks in flight. Walks inside a task are serial.

    For a cluster, the function and the items must pickle. `total` is the length of items that have none.
    """
    settings, total = _SETTINGS.get(), len(items) if isinstance(items, Sequence) else total
    task = functools.partial(_run_alone, function, Settings(1, settings.block_size, False, False))
    watched = sys.stderr.isatty() or "METHNB_PROGRESS" in os.environ
    shown = bool(label) and (watched if settings.progress is None else settings.progress)
    with _blas().limit(limits=1):
        results: Iterator[T]
        if client := _client():
            window = 4 * max(sum(client.nthreads().values()), 1)
            results = _in_order(functools.partial(_submit_remotely, client), task, items, window)
        elif thread_count() > 1 and total != 1:
            results = _in_order(_pool(thread_count(), os.getpid()).submit, task, items, 4 * thread_count())
        else:
            results = map(task, items)
        yield from tqdm(results, desc=label, total=total or None, delay=2, leave=False) if shown else results


def walk(
    function: Callable[..., tuple[Any, ...]],
    *sources: Source,
    sums: int = 0,
    overlap: int = 0,
    edges: Sequence[int] | None = None,
    block_size: int | None = None,
    label: str = "",
) -> tuple[Any, ...]:
    """Call `function(*blocks)` on each block of rows of the sources, and join the tuples that it returns.

    A `Matrix` arrives as a float64 copy in row order, which the function may overwrite; a plain array, such as the
    state from an earlier pass, arrives as a slice. Bind other arguments with `functools.partial`.

    Each returned array has one row for each row of the block, and these are stacked. The last `sums` entries are
    instead added over the blocks. With `overlap`, a block also holds up to that many neighbours on each side, whose
    output rows are dropped; it does not go with `sums`. `edges` (0, ..., rows) sets the blocks' bounds outright.
    `block_size` is the method's preference, which `compute` overrides.
    """
    size = len(sources[0])
    if edges is None:
        width = max(source.shape[1] if len(source.shape) > 1 else 1 for source in sources)
        step = _SETTINGS.get().block_size or block_size or min(max(BLOCK_VALUES // width, 64), MAX_BLOCK_ROWS)
        edges = [*range(0, max(size, 1), step), size]
    spans = list(itertools.pairwise(edges))
    padded = ((max(start - overlap, 0), min(stop + overlap, size)) for start, stop in spans)
    pieces = ([s.piece(a, b) if isinstance(s, Matrix) else s[a:b] for s in sources] for a, b in padded)
    batch = min(BLOCKS_PER_TASK, len(spans) // 32 + 1)
    tasks = iter(lambda: list(itertools.islice(pieces, batch)), [])
    batches = run_tasks(functools.partial(_call_on_blocks, function), tasks, label=label, total=-(-len(spans) // batch))
    results = itertools.chain.from_iterable(batches)

    stacked: list[np.ndarray] = []
    totals: list[Any] = [0] * sums
    for (start, stop), result in zip(spans, results, strict=True):
        rows, lead = result[: len(result) - sums], min(overlap, start)
        stacked = stacked or [np.empty((size, *part.shape[1:]), part.dtype) for part in rows]
        for whole, part in zip(stacked, rows, strict=True):
            whole[start:stop] = part[lead : lead + stop - start]
        totals = [total + part for total, part in zip(totals, result[len(rows) :], strict=True)]
    return (*stacked, *totals)


def _call_on_blocks(function: Callable[..., T], blocks: list[list[Piece | np.ndarray]]) -> list[T]:
    return [function(*(piece.read() if isinstance(piece, Piece) else piece for piece in block)) for block in blocks]


def _client() -> Any:
    """The client set by `compute`, or one for the scheduler that `METHNB_SCHEDULER` names; else something false."""
    client, address = _SETTINGS.get().client, os.environ.get("METHNB_SCHEDULER")
    return _connect(address) if client is None and address else client


@functools.cache
def _connect(address: str) -> Any:
    try:
        client = optional_import("distributed", "cluster").Client(address, timeout=20, set_as_default=False)
    except OSError as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    atexit.register(client.close)
    return client


def _submit_remotely(client: Any, task: Callable[[Any], T], item: Any) -> Any:
    """Bound as one object, since Dask would search a bare list or tuple for tasks of its own."""
    return client.submit(functools.partial(task, item), key=f"methnb-{uuid.uuid4().hex}")


def _run_alone(function: Callable[[Any], T], settings: Settings, item: Any) -> T:
    token = _SETTINGS.set(settings)
    try:
        return function(item)
    finally:
        _SETTINGS.reset(token)


def _in_order(submit: Callable[..., Any], task: Callable[[Any], T], items: Iterable[Any], window: int) -> Iterator[T]:
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(task, item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"methnb-{process}")


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
