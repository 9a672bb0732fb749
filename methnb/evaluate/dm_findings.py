"""Sentences and a table on the results of the Hobotnica benchmark."""

from collections.abc import Iterable

import pandas as pd

from methnb.errors import count
from methnb.evaluate.dm_benchmark import RECOMMENDED, ContrastRun
from methnb.report.text import join

CITATIONS = {
    "limma": "Smyth (2004), for limma",
    "dss": "Feng, Conneely and Wu (2014) and Wu et al. (2015), for DSS",
    "methylkit": "Akalin et al. (2012), for methylKit",
    "methylsig": "Park et al. (2014), for methylSig",
    "radmeth": "Dolzhenko and Smith (2014), for RADMeth",
    "bsmooth": "Hansen, Langmead and Irizarry (2012), for BSmooth",
    "hmmdm": "Yu and Sun (2016), for HMM-DM",
}


def contrast_finding(run: ContrastRun) -> str:
    """Which full signature separates the groups best, and whether reselection bears that out."""
    full, best = run.scores[run.scores["size"] == "full"], run.best[1]
    if pd.isna(best.score):
        return f"{run.name}: no signature can be scored (the longest has {count(full['sites'].max(), 'site')})."
    tied = full.loc[full["score"].round(3) == round(best.score, 3), "method"]
    leader = "every method" if len(tied) == len(full) > 1 else join(tied) if len(tied) < 4 else f"{len(tied)} methods"
    lengths = " to ".join(f"{length:,}" for length in sorted({full["sites"].min(), full["sites"].max()}))
    text = f"{run.name}: signatures hold {lengths} sites; the best H is {best.score:.3f} ({leader})"
    text += f", with p = {best.pvalue:.2g} against random sites" if pd.notna(best.pvalue) else ""
    text += ", which separate the groups as well" if best.score > 0.9 and best.pvalue > 0.5 else ""
    permuted = run.scores.dropna(subset="permuted_pvalue")
    checks = [
        f"{p:.2g} for {method}{' (the least possible)' * (p == least)}"
        for method, p, least in permuted[["method", "permuted_pvalue", "smallest_pvalue"]].itertuples(index=False)
    ]
    return f"{text}. Selecting again under permuted labels, p is {join(checks)}." if checks else f"{text}."


def score_table(run: ContrastRun) -> pd.DataFrame:
    """One row a method: its full signature, and the p-value with reselection of its top 100."""
    full, top = (run.scores[run.scores["size"] == size].set_index("method") for size in ("full", "top 100"))
    columns = {"sites": full["sites"], "H": full["score"], "p, random sites": full["pvalue"]}
    columns |= {"p, permuted labels": top["permuted_pvalue"], "why no score": full["reason"].replace("", None)}
    return pd.DataFrame(columns).dropna(axis=1, how="all")


def simulation_finding(metrics: pd.DataFrame) -> str:
    """The methods with the most recall, the least precision and the most calls under shuffled labels."""
    means = metrics.groupby("method")[["recall", "precision", "permuted_rate"]].mean()
    if means["precision"].isna().all():
        return "In simulated RRBS, no method calls any site."
    best, loose, false = means["recall"].idxmax(), means["precision"].idxmin(), means["permuted_rate"].idxmax()
    return (
        f"In simulated RRBS, {best} finds the most true sites (mean recall {means['recall'][best]:.0%} at precision "
        f"{means['precision'][best]:.0%}), and {loose} is the least precise ({means['precision'][loose]:.0%}). With "
        f"shuffled labels, {false} calls the most sites ({means['permuted_rate'][false]:.1%})."
    )


def null_finding(rates: pd.DataFrame) -> str:
    """The range of null rejection rates of the recommended tests, and of the worst one."""
    worst = rates.max(axis=1).idxmax()
    shown = [method for method in rates.index if method in (*RECOMMENDED, worst)]
    spans = [f"{rates.loc[method].min():.1%} to {rates.loc[method].max():.1%} for {method}" for method in shown]
    text = f"The share of simulated null sites with p < 0.05 is {join(spans)}."
    liberal = [method for method in shown if method in RECOMMENDED and rates.loc[method].max() > 0.07]
    return text + "".join(f" {name} is too liberal at {rates.loc[name].idxmax()}." for name in liberal)


def citations(methods: Iterable[str]) -> list[str]:
    """The papers behind these methods and their variants."""
    families = {method.partition("_")[0] for method in methods}
    return [citation for family, citation in CITATIONS.items() if family in families]
