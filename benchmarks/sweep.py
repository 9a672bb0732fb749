"""Time every method, reader and notebook: `python benchmarks/sweep.py [--warm] [WORD ...]`, where words select rows.

The inputs are awkward on purpose: 12 cell types, covariates, and 1% of values missing. Each row has a process of its
own, which starts with no compiled code unless `--warm` is given. Times are elapsed seconds; on large
inputs, the lesser of two.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cases import deconv, dm, enrich, markers, preprocess
from harness import Inputs
from inputs import mixtures

import methnb as mn

MODEL = {"phenotype": "disease", "covariates": ["age", "sex"]}
TYPES, MISSING = 12, 0.01


class Job(NamedTuple):
    """`make(*size)` gives the keywords of `run`."""

    make: Callable[..., dict[str, Any]]
    small: tuple[int, ...]
    large: tuple[int, ...]
    run: Callable[..., object]


def arrays(n_cpgs: int, n_samples: int) -> Inputs:
    return mixtures(n_cpgs, n_samples, TYPES, missing=MISSING)


def with_gaps(inputs: Inputs, *names: str) -> Inputs:
    gaps = np.random.default_rng(1).random(inputs[names[0]].shape) < MISSING
    return inputs | {name: inputs[name].mask(gaps, np.nan if name == "betas" else 0) for name in names}


def sorted_cells(n_cpgs: int, n_samples: int) -> Inputs:
    return with_gaps(markers.library(n_cpgs, n_samples, TYPES), "betas")


def tumours(n_cpgs: int, n_samples: int) -> Inputs:
    return with_gaps(deconv.tumours(n_cpgs, n_samples // 2), "betas")


def reads(n_sites: int, _: int) -> dict[str, Any]:
    tables = with_gaps(dm.reads(n_sites), "methylated", "coverage")
    tables["sites"] = tables["sites"].assign(chrom=[f"chr{1 + i // 20_000}" for i in range(n_sites)])
    return {"samples": tables.pop("samples"), "counts": mn.Counts(**tables)}


def raw_arrays(n_cpgs: int, n_samples: int) -> Inputs:
    one = preprocess.one_array(n_cpgs)
    betas = pd.DataFrame({f"s{i}": one["betas"]["s1"] ** (1 + i / 50) for i in range(n_samples)})
    return with_gaps(one | {"betas": betas}, "betas")


def saved(suffix: str, n_cpgs: int, n_samples: int) -> dict[str, Path]:
    """Betas in a file, under the current folder."""
    betas, path = arrays(n_cpgs, n_samples)["betas"].round(6), Path(f"{n_cpgs}{suffix}")
    if suffix == ".rds":
        import rdata

        rdata.write_rds(path, betas, compression=None)
    elif suffix == ".h5ad":
        import anndata

        anndata.AnnData(betas.T).write_h5ad(path)
    elif suffix == ".parquet":
        betas.to_parquet(path)
    else:
        betas.to_csv(path, compression={"method": "gzip", "compresslevel": 1} if suffix.endswith(".gz") else None)
    return {"path": path}


def coverage_files(n_sites: int, n_samples: int) -> dict[str, list[Path]]:
    tables = dm.reads(n_sites)
    (sites, methylated, coverage), paths = (tables[name] for name in ("sites", "methylated", "coverage")), []
    for name in methylated.columns[:n_samples]:
        x, depth = methylated[name].to_numpy(), coverage[name].to_numpy()
        table = sites[["chrom", "position"]].assign(end=sites["position"], share=100 * x // depth, x=x, rest=depth - x)
        paths.append(Path(f"{n_sites}_{name}.cov"))
        table.to_csv(paths[-1], sep="\t", header=False, index=False)
    return {"paths": paths}


def products(size: tuple[int, int]) -> object:
    """Work with no serial part, which shows what a second thread can gain on this machine."""
    matrix = np.ones((size[1], size[1]))
    return sum(mn.core.run_tasks(lambda _: (matrix @ matrix)[0, 0], range(size[0])))


def pick(function: Callable[..., object], *names: str, **options: Any) -> Callable[..., object]:
    return lambda **inputs: function(*(inputs[name] for name in names), **options)


def jobs() -> dict[str, Job]:
    cell, sizes = ("betas", "samples", "fractions"), ((1000, 100), (100_000, 300))
    found = {"control: independent matrix products": Job(lambda *size: {"size": size}, (2, 400), (200, 400), products)}
    for name, method in {**mn.csdm.METHODS, "toast_contrast": mn.csdm.toast_contrast, "tcareg": mn.csdm.tcareg}.items():
        options = MODEL | ({"max_iter": 5} if name == "hire" else {})
        large = (20_000, 300) if name in ("hire", "tca", "tcareg", "cedar") else sizes[1]
        found[f"csdm.{name}"] = Job(arrays, sizes[0], large, pick(method, *cell, **options))
    for name, method in mn.dm.ARRAY_METHODS.items():
        options = MODEL if name == "limma" else {"phenotype": "disease"}
        found[f"dm.{name}"] = Job(arrays, sizes[0], (200_000, 300), pick(method, "betas", "samples", **options))
    for name, method in mn.dm.COUNT_METHODS.items():
        run = pick(method, "counts", "samples", phenotype="group", control="control")
        found[f"dm.{name}"] = Job(reads, (1000, 12), (20_000 if name == "hmmdm" else 300_000, 12), run)
    for name, method in mn.deconv.METHODS.items():
        large = (1200, 10_000 if name in ("houseman", "rpc") else 100)
        found[f"deconv.{name}"] = Job(arrays, (600, 10), large, pick(method, "betas", "reference"))
    for name, method in mn.deconv.REFERENCE_FREE.items():
        found[f"deconv.{name}"] = Job(arrays, (2000, 50), (20_000, 200), pick(method, "betas", n_cell_types=TYPES))
    found["deconv.purity"] = Job(tumours, (2000, 60), (200_000, 200), mn.deconv.purity)
    for name, method in mn.markers.METHODS.items():
        large = (450_000, 72) if "limma" in name or name in ("one_vs_all_ttest", "highly_variable") else (20_000, 72)
        found[f"markers.{name}"] = Job(sorted_cells, (2000, 48), large, pick(method, "betas", "labels"))
    for name, method in mn.enrich.METHODS.items():
        found[f"enrich.{name}"] = Job(enrich.study, (40_000, 50), (866_000, 2000), partial(enrich.run, method))
    for suffix in (".csv", ".csv.gz", ".parquet", ".rds", ".h5ad"):
        found[f"io.read_betas, {suffix}"] = Job(partial(saved, suffix), sizes[0], (50_000, 300), mn.io.read_betas)
    return found | {
        "io.read_counts": Job(coverage_files, (1000, 12), (500_000, 12), mn.io.read_counts),
        "preprocess.bmiq": Job(
            raw_arrays, (20_000, 2), (866_000, 12), lambda betas, probes: mn.preprocess.bmiq(betas, probes["type"])
        ),
        "preprocess.impute_knn": Job(arrays, *sizes, pick(mn.preprocess.impute_knn, "betas")),
        "evaluate.hobotnica": Job(
            arrays,
            *sizes,
            lambda betas, samples, **_: mn.evaluate.hobotnica(betas, samples["disease"], betas.index[:100], 500),
        ),
    }


def elapsed(call: Callable[[], object], threads: int = 1) -> float:
    with mn.compute(threads=threads):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start


def measure(name: str, folder: str) -> str:
    warnings.simplefilter("ignore")
    os.chdir(folder)
    job = jobs()[name]
    small, large = (partial(job.run, **job.make(*size)) for size in (job.small, job.large))
    cold, warm = elapsed(small), elapsed(small)
    one, two = np.min([(elapsed(large), elapsed(large, 2)) for _ in range(2)], axis=0)
    shapes = [" x ".join(f"{number:,}" for number in size) for size in (job.small, job.large)]
    return (
        f"| {name} | {shapes[0]} | {cold:.1f} | {warm:.2g} | {shapes[1]} | {one:.2f} | {two:.2f} | {one / two:.1f}x |"
    )


def suite_seconds(threads: int) -> dict[str, str]:
    """What `methnb run` reports for each notebook."""
    command = [sys.executable, "-m", "methnb", "run", "--threads", str(threads)]
    with tempfile.TemporaryDirectory() as place:
        variables = {**os.environ, "METHNB_CACHE": place}  # so that no grid is resumed
        done = subprocess.run(command, cwd=place, env=variables, check=True, stdout=subprocess.PIPE, text=True)
    return dict(re.findall(r"^(\w+): .* \((\d+) s\)$", done.stdout, re.MULTILINE))


def main(arguments: list[str]) -> None:
    words = [word for word in arguments if word != "--warm"]
    print(f"| Function | Small | Cold | Warm | Large | 1 thread | 2 threads | Gain |\n|{'---|' * 8}")
    for name in [*jobs(), "notebooks"]:
        if words and not any(word in name for word in words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update({} if "--warm" in arguments else {"NUMBA_CACHE_DIR": folder})
            if name == "notebooks":
                cold, warm = suite_seconds(2), suite_seconds(1)
                print("\n| Notebook | First run, 2 threads | Second run, 1 thread |\n|---|--:|--:|")
                print(*(f"| {notebook} | {cold[notebook]} | {warm[notebook]} |" for notebook in cold), sep="\n")
            else:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    print(pool.submit(measure, name, folder).result(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
