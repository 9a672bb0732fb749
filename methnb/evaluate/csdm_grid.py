"""Cell-type-specific methods over a grid of simulated studies."""

import functools
import itertools
import pkgutil
import runpy
import time
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methnb import csdm
from methnb.core import compute, run_tasks
from methnb.core.results import check_level
from methnb.errors import InputError, InputWarning, choose, count, listing, warn
from methnb.evaluate.csdm_metrics import score_calls
from methnb.evaluate.fingerprint import fingerprint
from methnb.io.write import write_table
from methnb.simulate.csdm import SimulatedStudy, Source, as_scenario, csdm_study, source_for
from methnb.simulate.csdm_scenarios import Scenario

Method = Callable[..., Any]
Methods = Sequence[str] | Mapping[str, Method]

PAPER_METHODS = ("celldmc", "tca", "hire", "toast", "cedar")  # in the order of Li and Kuan's numbers
ENSEMBLES = {
    f"{rule}{'' if len(digits) == 5 else f'_M{digits}'}": (rule, [PAPER_METHODS[int(digit) - 1] for digit in digits])
    for rule in ("minpv", "avepv")
    for digits in ("12345", "12", "124", "125")
}
TIMED_ITERATIONS = 10


class _Task(NamedTuple):
    name: str
    scenario: Scenario
    source: Source | None
    replicate: int
    methods: dict[str, Method]
    ensembles: list[str]


def find_methods(methods: Methods | None = None) -> dict[str, Method]:
    """Functions by name. A name is one of `mn.csdm.METHODS`, "module:function" or "file.py:function"; None is all.

    >>> list(find_methods(["toast", "methnb.csdm:celldmc"]))
    ['toast', 'celldmc']
    """
    if methods is None or isinstance(methods, Mapping):
        found = dict(csdm.METHODS if methods is None else methods)
    else:
        found = {}
        for entry in [methods] if isinstance(methods, str) else methods:
            place, _, name = entry.rpartition(":")
            if name in found:
                raise InputError(f"Two methods are called {name!r}. Rename or remove one.")
            found[name] = _load(place, name) if place else choose("method", name, csdm.METHODS)
    if not found or not all(map(callable, found.values())) or found.keys() & ENSEMBLES.keys():
        raise InputError("Give at least one method. Each must be a function, and not be named as an ensemble is.")
    return found


def _load(place: str, name: str) -> Method:
    try:
        namespace = runpy.run_path(place) if place.endswith(".py") else vars(pkgutil.resolve_name(place))
    except (OSError, ImportError, ValueError) as error:
        raise InputError(f"Could not load {place!r} ({error}). Give file.py:function or module:function.") from error
    return choose("function", name, {key: value for key, value in namespace.items() if callable(value)})


def run_grid(
    scenarios: str | Sequence[str] | Mapping[str, Scenario] = "450k",
    methods: Methods | None = None,
    *,
    n_samples: Sequence[int] | None = None,
    snr: Sequence[float] | None = None,
    replicates: int = 5,
    fewer: Mapping[str, int] | None = None,
    ensembles: Sequence[str] = (),
    source: Source | None = None,
    alpha: float = 0.05,
    checkpoints: str | Path | None = None,
    rng: int | np.random.Generator = 0,
    **changes: Any,
) -> pd.DataFrame:
    """Score methods on each scenario x n_samples x snr x replicate: one row for each method and cell type.

    A method is called as those of `mn.csdm.METHODS` are, and returns a result or a DataFrame of p-values. `changes`
    apply to every scenario. `fewer` limits slow methods to the first replicates, as in {"hire": 2}. Each of
    `ensembles`, names in `ENSEMBLES`, is scored wherever all its members ran. A method that refuses a study gets NaN
    scores and a `failure`; any other error stops the grid. The methods' own warnings are not repeated.

    Each study has a seed of its own, from `rng` and its place in the grid, so scores depend neither on the number of
    workers (see `mn.compute`) nor on the rest of the grid. With `checkpoints`, a folder, finished studies are stored
    under a digest of their settings, data and code, and are read instead of run when all of those are the same.

    >>> scores = run_grid("450k", ["celldmc"], snr=[15], replicates=1, n_cpgs=500)
    >>> scores.set_index("cell_type")[["tp", "fn"]].loc["Epi"].tolist()
    [25.0, 0.0]
    """
    check_level(alpha)
    functions, fewer = find_methods(methods), fewer or {}
    members = {name: choose("ensemble", name, ENSEMBLES)[1] for name in ensembles}
    for name in [*fewer, *itertools.chain(*members.values())]:
        if name not in functions:
            raise InputError(f"{name!r} is limited or combined, but is not among the methods: {listing(functions)}.")
    if not isinstance(scenarios, Mapping):
        scenarios = {name: as_scenario(name) for name in ([scenarios] if isinstance(scenarios, str) else scenarios)}
    cells = [
        (name, design.change(n_samples=int(n), snr=float(size)))
        for name, design in ((name, as_scenario(given).change(**changes)) for name, given in scenarios.items())
        for n in dict.fromkeys([design.n_samples] if n_samples is None else n_samples)
        for size in dict.fromkeys([design.snr] if snr is None else snr)
    ]
    sources = [source_for(design, source) for _, design in cells]  # so that a mistake stops the grid before it starts
    seed = int(rng.integers(2**62)) if isinstance(rng, np.random.Generator) else rng

    tasks, files = [], []
    digests = {}  # of the large things, once each
    if checkpoints is not None:
        digests = {
            key: fingerprint(thing) for key, thing in {id(t): t for t in (*sources, *functions.values())}.items()
        }
    for replicate, ((name, design), cell_source) in itertools.product(
        range(replicates), zip(cells, sources, strict=True)
    ):
        running = {key: function for key, function in functions.items() if replicate < fewer.get(key, replicates)}
        combined = [key for key, needed in members.items() if set(needed) <= set(running)]
        if running:
            tasks.append(_Task(name, design, cell_source, replicate, running, combined))
            parts = [digests.get(id(thing)) for thing in (cell_source, *running.values())]
            key = fingerprint(name, design, replicate, list(running), combined, parts, alpha, seed)
            files.append(None if checkpoints is None else Path(checkpoints).expanduser() / f"{key}.parquet")
    if not tasks:
        raise InputError("The grid is empty. Give at least one scenario, sample size, SNR and replicate.")

    tables = {at: table for at, file in enumerate(files) if (table := _stored(file)) is not None}
    waiting = [at for at in range(len(tasks)) if at not in tables]
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        work = functools.partial(_run_study, alpha, seed)
        for table, at in zip(run_tasks(work, [tasks[at] for at in waiting], label="Studies"), waiting, strict=True):
            tables[at] = table
            if (file := files[at]) is not None:
                write_table(table, file)
    scores = pd.concat([tables[at] for at in range(len(tasks))], ignore_index=True)
    scores.attrs["resumed"] = len(tasks) - len(waiting)
    failed = scores[scores["failure"] != ""].drop_duplicates(["scenario", "n_samples", "snr", "replicate", "method"])
    for name, rows in failed.groupby("method", sort=False):
        warn([], f"{name} has no scores for {count(len(rows), 'simulated data set')}: {rows['failure'].iloc[0]}")
    return scores


def _stored(file: Path | None) -> pd.DataFrame | None:
    try:
        return None if file is None else pd.read_parquet(file)
    except (OSError, ValueError):  # not written yet, or damaged: run it again
        return None


def _run_study(alpha: float, seed: int, task: _Task) -> pd.DataFrame:
    design = task.scenario
    place = zlib.crc32(f"{task.name} {design.n_samples} {design.snr}".encode())
    study = csdm_study(design, task.source, rng=[seed, place, task.replicate])
    results: dict[str, Any] = {}
    tables = []
    for name in [*task.methods, *task.ensembles]:
        call = _bind(task.methods[name], study) if name in task.methods else functools.partial(_combine, name, results)
        start, failure = time.thread_time(), ""
        try:
            results[name] = call()
        except InputError as error:
            failure = str(error)
        seconds, details = time.thread_time() - start, getattr(results.get(name), "details", {})
        table = score_calls(results.get(name, study.truth * np.nan), study.truth, alpha).astype(float)
        labels = {"scenario": task.name, "n_samples": design.n_samples, "snr": design.snr, "replicate": task.replicate}
        extras = {key: float(details.get(key, np.nan)) for key in ("iterations", "converged")}
        values = {column: np.nan if failure else table[column].to_numpy() for column in table}
        rest = {"seconds": seconds, **extras, "failure": failure}
        tables.append(pd.DataFrame({**labels, "method": name, "cell_type": table.index, **values, **rest}))
    return pd.concat(tables, ignore_index=True)


def _bind(method: Method, study: SimulatedStudy) -> Method:
    """A method of methnb leaves its inputs alone; another gets copies, lest it change what the next one sees."""
    deep = method not in csdm.METHODS.values()
    frames = (frame.copy(deep=deep) for frame in (study.betas, study.samples, study.fractions))
    return functools.partial(method, *frames, **study.model)


def _combine(name: str, results: dict[str, Any]) -> Any:
    rule, members = ENSEMBLES[name]
    if lacking := [member for member in members if member not in results]:
        raise InputError(f"Its member {listing(lacking)} failed.")
    return csdm.ENSEMBLES[rule]([results[member] for member in members])


def time_grid(
    methods: Methods | None = None,
    *,
    n_cpgs: Sequence[int] = (10_000, 50_000),
    n_samples: Sequence[int] = (100, 200),
    repeats: int = 1,
    rng: int = 0,
) -> pd.DataFrame:
    """Mean CPU seconds of each method on one thread, on the 450k design at each size, after compilation.

    HIRE is timed by the iteration, since a whole fit takes hundreds: the time that ten more iterations add, over ten.
    The column `per` says which. Nothing is stored, since times belong to a machine.

    >>> time_grid(["toast"], n_cpgs=[500], n_samples=[40]).columns.tolist()
    ['method', 'n_cpgs', 'n_samples', 'seconds', 'per']
    """
    functions = find_methods(methods)
    if repeats < 1 or not len(n_cpgs) or not len(n_samples):
        raise InputError("The runtime grid is empty. Give at least one size of each kind, and one repeat.")
    sizes = [(500, 100), *itertools.product(n_cpgs, n_samples)]  # the first compiles, and is not kept

    def measure(size: tuple[int, int]) -> list[tuple[Any, ...]]:
        study = csdm_study(n_cpgs=size[0], n_samples=size[1], rng=rng)
        times = {name: [_seconds(method, study) for _ in range(repeats)] for name, method in functions.items()}
        return [(name, *size, np.mean([run[0] for run in runs]), runs[0][1]) for name, runs in times.items()]

    with compute(threads=1), warnings.catch_warnings(action="ignore", category=InputWarning):
        rows = [row for size in sizes for row in measure(size)][len(functions) :]
    return pd.DataFrame(rows, columns=["method", "n_cpgs", "n_samples", "seconds", "per"])


def _seconds(method: Method, study: SimulatedStudy) -> tuple[float, str]:
    def timed(**options: Any) -> float:
        call, start = _bind(method, study), time.process_time()
        call(**options)
        return time.process_time() - start

    if method is not csdm.METHODS.get("hire"):
        return timed(), "fit"
    return (timed(max_iter=1 + TIMED_ITERATIONS, tol=0) - timed(max_iter=1, tol=0)) / TIMED_ITERATIONS, "iteration"
