"""How one benchmark is described and timed."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

Inputs = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Case:
    """One row of the speed table.

    `make` builds simulated inputs, and `run` takes them as keywords. `recorded` is the original's CPU seconds on such
    input. Where the `r_packages` are installed, `r_call` is timed instead; it sees each input under its name, as a
    matrix if all its columns are floats and as a data frame otherwise. `r_setup` runs before the clock starts.
    """

    name: str
    size: str
    make: Callable[[], Inputs]
    run: Callable[..., object]
    recorded: float
    target: float
    r_packages: tuple[str, ...] = ()
    r_setup: str = ""
    r_call: str = ""


def best_time(call: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """The least time of up to five calls within about three seconds, after one that compiles."""
    call()
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def time_original(case: Case, inputs: Inputs) -> float | None:
    """CPU seconds of the original on the same inputs, or None if it is not installed."""
    if not case.r_call or not shutil.which("Rscript"):
        return None
    lines = [f"suppressMessages(library({package}))" for package in case.r_packages]
    if subprocess.run(["Rscript", "-e", ";".join(lines) or "0"], capture_output=True, check=False).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, table in inputs.items():
            if all(dtype.kind == "f" for dtype in table.dtypes):
                table.to_numpy(np.float64).T.tofile(Path(folder, name))
                Path(folder, f"{name}.ids").write_text("\n".join(map(str, [*table.index, *table.columns, ""])))
                rows = len(table)
                lines.append(f"ids <- readLines('{name}.ids'); ids <- list(ids[1:{rows}], ids[-(1:{rows})])")
                lines.append(f"{name} <- matrix(readBin('{name}', 'double', {table.size}), {rows}, dimnames = ids)")
            else:
                table.to_csv(Path(folder, name))
                lines.append(f"{name} <- read.csv('{name}', row.names = 1, check.names = FALSE)")
        lines += [case.r_setup, f"used <- system.time({{{case.r_call}}})", "cat('', sum(used[-3]), sep = '\\n')"]
        Path(folder, "call.R").write_text("\n".join(lines))
        done = subprocess.run(["Rscript", "call.R"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"The original of {case.name} failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])
