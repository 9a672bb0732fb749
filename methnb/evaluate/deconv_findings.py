"""Tables and sentences from the trials of a deconvolution benchmark."""

from collections.abc import Iterable
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import special

from methnb.errors import InputError, count
from methnb.evaluate.deconv_grid import KEYS, Comparison, Trial
from methnb.evaluate.deconv_material import BASIC
from methnb.evaluate.deconv_metrics import METRICS
from methnb.evaluate.tables import wide

NEGLIGIBLE = 0.002  # of RMSE: a fifth of a percentage point of a fraction
SOURCES = {
    "houseman": "Houseman et al. (2012)", "rpc": "Teschendorff et al. (2017)", "cbs": "Newman et al. (2015)",
    "methylresolver": "Arneson et al. (2020)", "aric": "Zhang et al. (2022)", "reffree": "Houseman et al. (2016)",
    "csdeconv": "Li and Wu (2019)", "dual_net": "Wojtas and Chen (2020)", "one_vs_all_limma": "Smyth (2004)",
    "pairwise_limma": "Smyth (2004)",
}  # fmt: skip


def published_scores() -> pd.DataFrame:
    """The mean within-sample scores that Song and Kuan (2022) plot, under methnb's names for the methods."""
    with (files("methnb.datasets") / "bundled" / "song_kuan_2022.csv").open() as file:
        return pd.read_csv(file, dtype={"setting": str}).fillna({"setting": ""})


def summarise(scores: pd.DataFrame, *, published: bool = False) -> pd.DataFrame:
    """Each trial's mean scores over its samples, with standard errors, and the paper's if asked for."""
    groups = scores.groupby(KEYS, sort=False)[METRICS]
    table = groups.mean().join(groups.sem().add_suffix("_se")).assign(samples=groups.count()["rmse"])
    return (
        table.join(published_scores().set_index(KEYS).add_prefix("published_")) if published else table
    ).reset_index()


def beside_paper(summary: pd.DataFrame, rows: list[str]) -> pd.DataFrame:
    """`rows` x algorithms: our mean Spearman correlation, and the published one in brackets."""
    known = summary.dropna(subset="published_spearman")
    cells = [f"{a:.3f} ({b:.3f})".replace("nan", "–") for a, b in known[["spearman", "published_spearman"]].to_numpy()]
    return wide(known.assign(cell=cells).groupby([*rows, "algorithm"], sort=False)["cell"].first())


def recommend(scores: pd.DataFrame, comparison: Comparison) -> list[str]:
    """Advice from known mixtures: the first combination that is within NEGLIGIBLE, or a paired t-test, of the best.

    Selections count as simpler in the order given, and the comparison's own algorithm comes before the others.
    """
    errors = scores[scores["algorithm"].isin(comparison.with_reference)]
    errors = errors.pivot_table("rmse", "sample", ["selection", "algorithm"], sort=False)
    errors = errors.loc[:, errors.count() == errors.count().max()]
    if errors.empty:
        reasons = [note for built in comparison.references.values() for note in built.notes]
        raise InputError(f"No selection and algorithm could estimate the mixtures. {''.join(reasons[:1])}")
    means, n = errors.mean(), errors.count().max()
    best = means.idxmin()
    sentences = [
        f"The least error on {count(n, 'known mixture')} is that of {best[1]} with {best[0]}: "
        f"RMSE {means[best]:.2g} within a sample."
    ]
    if comparison.small or n < 3:
        return [*sentences, "These data are too few to rank the methods, so there is no recommendation."]
    excess = errors.sub(errors[best], axis=0)
    tied = means.index[excess.mean() <= np.maximum(special.stdtrit(n - 1, 0.975) * excess.sem(), NEGLIGIBLE)]
    order = list(comparison.selections)
    pick = min(tied, key=lambda pair: (order.index(pair[0]), pair[1] != comparison.algorithm, means[pair]))
    return [
        *sentences,
        f"Recommended: {pick[1]} with {pick[0]} (RMSE {means[pick]:.2g}). "
        + (
            f"It is the simplest of the {len(tied)} combinations, out of {len(means)}, whose error is within "
            f"{NEGLIGIBLE}, or within sampling error, of the least."
            if len(tied) > 1
            else "No other combination comes near it."
        ),
    ]


def extension_finding(summary: pd.DataFrame, extra: str, algorithm: str) -> str:
    """What adding a cell type to the library does at its highest share, in the first simulation model."""
    last = summary[(summary["data"] == summary["data"].iloc[0]) & (summary["setting"] == summary["setting"].iloc[-1])]
    errors = last.pivot(index="algorithm", columns="library", values="rmse")
    without, added = errors.loc[algorithm, [BASIC, f"with {extra}"]]
    return (
        f"With {extra} at a share of {last['setting'].iloc[0]}, {algorithm} has an RMSE of {without:.2g} for the other "
        f"cell types if the library lacks {extra}, and {added:.2g} if it has it"
        + (
            f": add {extra} to the library for such samples."
            if added < without - NEGLIGIBLE
            else ": adding it does not help here."
        )
    )


def array_finding(summary: pd.DataFrame, algorithm: str) -> str:
    """The error on the known mixtures with the library of the other array."""
    errors = summary[summary["algorithm"] == algorithm].set_index("library")["rmse"]
    if errors.hasnans or len(errors) < 2:
        return "The 450k library could not be compared with the basic one; notes.csv says why."
    return f"With the 450k library, {algorithm} has an RMSE of {errors['450k']:.2g}, against {errors[BASIC]:.2g}."


def extra_estimates(trials: Iterable[Trial], extra: str) -> pd.DataFrame:
    """For each trial at a fixed share of `extra`: that share, and the quartiles of its estimates."""
    rows = [
        (*trial.keys, trial.truth[extra].iloc[0], *trial.fractions[extra].quantile([0.25, 0.5, 0.75]))
        for trial in trials
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "share", "lower", "median", "upper"])


def run_times(comparison: Comparison, trials: Iterable[Trial]) -> tuple[pd.Series, pd.Series]:
    """CPU seconds of each selection (the least over libraries) and of each algorithm (the median over trials)."""
    built = [(name, one.seconds) for (_, name), one in comparison.references.items() if one.value is not None]
    fits = [(trial.keys[-1], trial.seconds) for trial in trials if trial.fractions.notna().any(axis=None)]
    first, second = (
        pd.DataFrame(rows, columns=["name", "s"]).groupby("name", sort=False)["s"] for rows in (built, fits)
    )
    return first.min(), second.median()


def selection_table(comparison: Comparison) -> pd.DataFrame:
    """Each selection's number of markers, how many of them the first selection has too, and what it had to say."""
    lists, rows = comparison.markers(), list[tuple]()
    for name in comparison.selections:
        own = lists.get(name, pd.Index([]))
        shared = np.sum(own.isin(lists.get(comparison.selection, [])))
        note = " ".join(comparison.reference(BASIC, name).notes[:1])
        earlier = next((row[0] for row in rows if note and row[-1] == note), None)
        rows.append((name, len(own), shared, f"As for {earlier}." if earlier else note))
    return pd.DataFrame(rows, columns=["selection", "markers", f"also in {comparison.selection}", "note"])


def trial_notes(trials: Iterable[Trial]) -> pd.DataFrame:
    """Every refusal and warning of the trials."""
    return pd.DataFrame([(*trial.keys, note) for trial in trials for note in trial.notes], columns=[*KEYS, "note"])


def citations(names: Iterable[str]) -> list[str]:
    """The sources of the comparison and of the named methods."""
    return ["Song and Kuan (2022)", *(SOURCES[name] for name in names if name in SOURCES)]
