"""Print the speed table: `python benchmarks/run.py [--recorded] [WORD ...]`, where words select cases by name.

Each case runs in a process of its own, on one thread. `--recorded` does not run the originals.
"""

import importlib
import multiprocessing
import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import Case, best_time, time_original


def cases() -> dict[str, Case]:
    modules = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
    return {case.name: case for name in modules for case in importlib.import_module(f"cases.{name}").CASES}


def measure(name: str, run_original: bool) -> str:
    warnings.simplefilter("ignore")
    case = cases()[name]
    inputs = case.make()
    ours = best_time(lambda: case.run(**inputs))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    original = time_original(case, inputs) if run_original else None
    ratio = (original or case.recorded) / ours
    return (
        f"| {name} | {case.size} | {ours:.3g} | {original or case.recorded:.3g} {'run' if original else 'recorded'} "
        f"| {ratio:,.{0 if ratio >= 10 else 1}f}x | {case.target:,}x{'' if ratio >= case.target else ' missed'} "
        f"| {peak:,.0f} |"
    )


def main(arguments: list[str]) -> None:
    os.environ.update(dict.fromkeys(("METHNB_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    words = [word.casefold() for word in arguments if word != "--recorded"]
    print("| Method | Input | Ours, s | Original, s | Ratio | Target | Peak MB |\n|---|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in cases():
            if not words or any(word in name.casefold() for word in words):
                print(pool.submit(measure, name, "--recorded" not in arguments).result(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
