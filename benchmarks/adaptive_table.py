"""The adaptive method against the best of the five published ones and their ensembles, and its speed against TCA's."""

import argparse
import functools
import warnings
import zlib
from pathlib import Path

import pandas as pd

from methnb import csdm, evaluate, simulate
from methnb.errors import InputWarning
from methnb.simulate.csdm_scenarios import SCENARIOS, Scenario

SPREAD = {"sizes": "lognormal", "share_negative": 0.5}
VARIATIONS = (
    ("450k", "n 100", {"n_samples": 100}),
    ("450k", "SNR 15", {"snr": 15.0}),
    ("epic_1b", "n 100", {"n_samples": 100}),
    ("spread_sizes", "n 50", {"n_samples": 50}),
    ("spread_sizes", "n 600", {"n_samples": 600, "n_cpgs": 4000}),
    ("spread_sizes", "500 CpGs", {"n_cpgs": 500}),
    ("subsets", "SNR 20", {"snr": 20.0}),
    ("estimated_fractions", "shift", {"shift": {"CD4T": 0.6}}),
    ("noisy_fractions_02", "spread sizes", SPREAD),
    ("noisy_fractions_02", "dominant", {"effects": {"dominant": 0.1}, "snr": 10.0, **SPREAD}),
    ("noisy_fractions_02", "subsets", {"effects": {"subset": 0.15}, "independent": True, **SPREAD}),
    ("real_blood", "SNR 3.5", {"snr": 3.5}),
    ("real_blood", "any type", {"effects": {"one": 0.15}, "snr": 3.5}),
    ("real_blood", "spread sizes", {"snr": 2.5, **SPREAD}),
    ("real_blood", "pairs", {"effects": {"pair": 0.15}, "snr": 2.5, **SPREAD}),
    ("real_blood", "saturated", {"snr": 3.5, "clip": True, **SPREAD}),
    ("real_blood", "saturated, SNR 7", {"clip": True}),
    ("real_blood", "noisy fractions", {"snr": 3.5, "fraction_noise": 0.02}),
    ("real_blood", "n 100", {"n_samples": 100}),
    ("real_blood", "n 600", {"n_samples": 600}),
    ("real_null", "n 100", {"n_samples": 100}),
)
DESIGNS = SCENARIOS | {f"{name}, {label}": SCENARIOS[name].change(**changes) for name, label, changes in VARIATIONS}
SMALL, MORE = 500, 3  # studies of so few CpGs get this many times the replicates
SIZES = {500: 20, 10_000: 5, 900_000: 1}  # CpGs, and how often each is timed

cohort = functools.cache(simulate.blood_cohort)


def scores(name: str, design: Scenario, options: argparse.Namespace) -> pd.DataFrame:
    """All methods on the same studies. The others' scores are kept, since only `adaptive` is expected to change."""
    replicates = options.replicates * (MORE if design.n_cpgs <= SMALL else 1)
    source = None if design.ranges else cohort()
    run = functools.partial(evaluate.run_grid, {name: design}, replicates=replicates, source=source, rng=options.seed)
    key = zlib.crc32(repr((name, design, replicates, options.seed, options.hire, options.hire_iterations)).encode())
    file = options.folder / f"{key}.parquet" if options.folder else None
    if file and file.exists():
        others = pd.read_parquet(file)
    else:
        methods = {method: csdm.METHODS[method] for method in evaluate.PAPER_METHODS}
        methods["hire"] = functools.partial(csdm.hire, max_iter=options.hire_iterations)
        others = run(methods, fewer={"hire": options.hire}, ensembles=["minpv", "avepv", "minpv_M125", "avepv_M125"])
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            others.to_parquet(file)
    return pd.concat([others, run(["adaptive"])])


def row(name: str, table: pd.DataFrame) -> list[str]:
    pooled = evaluate.pooled_scores(table, "method")
    ours, celldmc = pooled.loc["adaptive"], pooled.loc["celldmc"]
    false = f"{ours['false_calls']:.1f} / {celldmc['false_calls']:.1f}"
    if pd.isna(ours["sensitivity"]):
        shares = [f"{round(one['any_false_call'] * one['runs'])} of {one['runs']:.0f}" for one in (ours, celldmc)]
        return [name, *shares, false]
    # A method that ran on few studies is compared with adaptive on those alone.
    ratios = {}
    for method, rows in table[table["method"] != "adaptive"].dropna(subset="tp").groupby("method"):
        same = table[(table["method"] == "adaptive") & table["replicate"].isin(rows["replicate"])]
        ratios[method] = same["tp"].sum() / max(rows["tp"].sum(), 1)
    best = min(ratios, key=lambda method: ratios[method])
    cells = [f"{one['sensitivity']:.2f}; {one['fdr']:.3f}" for one in (ours, pooled.loc[best])]
    rival = best if (runs := pooled.loc[best, "runs"]) == ours["runs"] else f"{best} ({runs:.0f})"
    return [name, f"{ours['runs']:.0f}", cells[0], rival, cells[1], f"{ratios[best]:.2f}", false]


def show(header: str, rows: list[list[str]]) -> None:
    lines = [header.split(","), ["---"] * len(header.split(",")), *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--hire", type=int, default=1, help="replicates of HIRE and of the ensembles of all five")
    parser.add_argument("--hire-iterations", type=int, default=100)
    parser.add_argument("--folder", type=Path, help="keeps the other methods' scores; empty it when their code changes")
    parser.add_argument("--speed", action="store_true", help="time adaptive and TCA instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    if options.speed:
        rows = []
        for size, repeats in SIZES.items():
            times = evaluate.time_grid(["adaptive", "tca"], n_cpgs=[size], n_samples=[200], repeats=repeats)
            rows.append([f"{size:,}", *(f"{seconds:.3g}" for seconds in times["seconds"])])
        return show("CpGs,adaptive,TCA", rows)
    rows = {name: row(name, scores(name, design, options)) for name, design in sorted(DESIGNS.items())}
    false = "False calls a run: adaptive / CellDMC"
    show(f"Scenario,Runs,adaptive,Best other,Its score,Ratio,{false}", [rows[k] for k in rows if DESIGNS[k].effects])
    show(f"No effects,Runs with a call: adaptive,CellDMC,{false}", [rows[k] for k in rows if not DESIGNS[k].effects])


if __name__ == "__main__":
    main()
