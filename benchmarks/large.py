"""Print the table of large inputs: `python benchmarks/large.py [--folder DIR] [study] [biobank] [genome] [scaling]`.

The simulated stores (25 GB in all) go into DIR and are reused, or else into a temporary folder. Each measurement has
a process of its own, on all cores, after a small run that compiles.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from inputs import beta_blocks, cohort
from pyarrow import Table, csv

import methnb as mn

MODEL = {"phenotype": "disease", "covariates": ["age", "sex"]}
STUDY = ("celldmc", "toast", "tca", "cedar")
ORIGINALS = 7200  # CPU seconds for the whole study, scaled from the recorded timings


def array_store(folder: Path, n_cpgs: int, n_samples: int) -> Path:
    """A store of betas, with samples.csv and reference.csv beside it."""
    place = folder / f"{n_cpgs}x{n_samples}"
    if not (place / "betas.zarr").exists():
        rng = np.random.default_rng(0)
        samples, fractions = cohort(n_samples, 6, rng)
        mn.io.write_table(samples, place / "samples.csv")
        markers = []

        def blocks() -> Any:
            for betas, profiles in beta_blocks(n_cpgs, samples, fractions, rng, 2000, np.float32):
                markers.append(profiles.iloc[5::20][: -(-1_200_000 // n_cpgs)])
                yield betas

        mn.io.convert_betas(blocks(), place / "betas.zarr")
        mn.io.write_table(pd.concat(markers), place / "reference.csv")
    return place


def count_store(folder: Path, n_sites: int) -> Path:
    """A store of beta-binomial counts in 12 samples, converted from Bismark coverage files."""
    store = folder / f"{n_sites}.zarr"
    if not store.exists():
        rng = np.random.default_rng(0)
        chrom = (np.arange(n_sites) * 22 // n_sites + 1).astype(np.int8)
        position = np.cumsum(rng.geometric(0.01, n_sites) + 1)
        position -= position[np.searchsorted(chrom, chrom)] - 1
        level = rng.beta(0.5, 0.3, n_sites) * 0.9 + 0.05
        with tempfile.TemporaryDirectory(dir=folder) as files:
            for sample in range(12):
                depth = rng.poisson(15, n_sites) + 1
                x = rng.binomial(depth, rng.beta(20 * level, 20 * (1 - level)))
                table = Table.from_arrays([chrom, position, position, 100 * x // depth, x, depth - x], list("abcdef"))
                csv.write_csv(
                    table, f"{files}/s{sample:02d}.cov", csv.WriteOptions(include_header=False, delimiter="\t")
                )
            mn.io.convert_counts(files, store)
    return store


def analyse(place: Path, methods: tuple[str, ...], in_memory: bool = False) -> Callable[[], object]:
    betas = mn.io.open_store(place / "betas.zarr")
    if in_memory:
        betas = pd.DataFrame(betas.piece(0, len(betas)).view(), betas.index, betas.columns, copy=False)
    samples, reference = mn.io.read_samples(place / "samples.csv"), mn.io.read_reference(place / "reference.csv")

    def run() -> object:
        fractions = mn.deconv.rpc(betas, reference).fractions
        results = [mn.csdm.METHODS[name](betas, samples, fractions, **MODEL) for name in methods]
        return results, methods == STUDY and (mn.csdm.minpv(results), mn.csdm.avepv(results))

    return run


def report(place: Path) -> Callable[[], object]:
    given = {"betas": "betas.zarr", "samples": "samples.csv", "reference": "reference.csv", "phenotype": "disease"}
    given |= {"covariates": "age,sex", "methods": ",".join([*STUDY, "minpv", "avepv"])}
    command = [sys.executable, "-m", "methnb", "run", "study", *(w for pair in given.items() for w in ("-p", *pair))]
    return lambda: subprocess.run(command, cwd=place, check=True, stdout=subprocess.DEVNULL)


def dss(store: Path, smooth: bool) -> Callable[[], object]:
    def run() -> object:
        counts = mn.io.open_store(store)
        samples = pd.DataFrame({"group": np.arange(12) % 2}, counts.columns)
        return mn.dm.dss(counts, samples, phenotype="group", smooth=smooth)

    return run


def measure(prepare: Callable[..., Callable[[], object]], small: Path, *arguments: Any) -> tuple[float, float, float]:
    """Elapsed seconds, CPU seconds and peak GB, child processes included."""
    warnings.simplefilter("ignore")
    prepare(small, *arguments[1:])()
    call = prepare(*arguments)
    start, used = time.perf_counter(), sum(os.times()[:4])
    call()
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.perf_counter() - start, sum(os.times()[:4]) - used, peak * 1024 / 1e9


def main(folder: Path, parts: list[str]) -> None:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)

    def made(maker: Callable[..., Path], *size: int) -> Path:
        return pool.submit(maker, folder, *size).result()

    def row(name: str, prepare: Any, *arguments: Any, original: float | None = None) -> None:
        small = made(count_store, 5000) if prepare is dss else made(array_store, 2000, 60)
        elapsed, cpu, peak = pool.submit(measure, prepare, small, *arguments).result()
        ratio = f"{original:,} scaled | {original / cpu:,.0f}x" if original else " | "
        print(f"| {name} | {elapsed:.1f} | {cpu:.1f} | {ratio} | {peak:.2f} |", flush=True)

    print("| Job | Elapsed, s | CPU, s | Originals, CPU s | Ratio | Peak GB |\n|---|--:|--:|--:|--:|--:|")
    if "study" in parts:
        place, name = made(array_store, 473_154, 661), "The whole study, 473,154 x 661"
        row(f"{name}, in memory (1.25 GB)", analyse, place, STUDY, True, original=ORIGINALS)
        row(f"{name}, from a store", analyse, place, STUDY, original=ORIGINALS)
        row("`methnb run study` on that store", report, place)
    for size in [(86_600, 500), (866_000, 500), (86_600, 5000)] * ("scaling" in parts) + [(866_000, 5000)] * (
        "biobank" in parts
    ):
        name = f"RPC, CellDMC and adaptive, {size[0]:,} x {size[1]:,}"
        row(name, analyse, made(array_store, *size), ("celldmc", "adaptive"))
    for sites, smooth in [(2_800_000, False)] * ("scaling" in parts) + [(28_000_000, False), (28_000_000, True)] * (
        "genome" in parts
    ):
        name = f"DSS{', smoothed' if smooth else ''}, {sites:,} x 12"
        row(name, dss, made(count_store, sites), smooth, original=round(6.5 * sites / 20_000))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["study", "scaling", "biobank", "genome"])
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        main(options.folder or Path(scratch), options.parts)
