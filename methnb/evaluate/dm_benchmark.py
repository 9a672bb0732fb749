"""The benchmark of Budkina et al. (2023): every method's signature scored on contrasts and on simulations."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb import dm
from methnb.core import run_tasks
from methnb.core.checks import check_betas
from methnb.core.counts import Counts
from methnb.errors import InputError, InputWarning, choose, count, warn
from methnb.evaluate.dm_contrasts import Contrast
from methnb.evaluate.h_score import HScore, hobotnica, hobotnica_permuted, score_signatures, scores_by_precision
from methnb.simulate.rrbs import DESIGNS, DIFFERENCES, rrbs_study

Methods = Mapping[str, dm.Method]
SIZES = {"full": None, "top 100": 100, "top 10": 10}
MODEL = {"phenotype": "group", "control": "control"}
RECOMMENDED = ("limma", "dss", "methylkit")
KEPT = 10_000  # sites of each signature whose values a run keeps
ENOUGH = 3  # real data sets on each platform, for a conclusion


@dataclass(frozen=True)
class ContrastRun:
    """What is kept of a contrast once its data are gone."""

    name: str
    facts: dict[str, Any]  # platform, source, simulated, controls, cases, sites
    scores: pd.DataFrame  # one row for each method and size
    signatures: dict[str, pd.DataFrame]  # each method's rows of its result, best first
    best: tuple[str, HScore]  # the full signature with the highest score
    values: pd.DataFrame  # betas or ratios at the leading sites of the signatures
    notes: list[str]


def find_methods(names: Iterable[str], platform: str, *, as_published: bool = False) -> Methods:
    """Those of the named methods (by default all) that suit the platform. The paper ran BSmooth only on WGBS."""
    suited = dm.ARRAY_METHODS if platform == "array" else dm.COUNT_METHODS
    available = dm.METHODS | dm.AS_PUBLISHED if as_published else dm.METHODS
    chosen = {name: choose("method", name, available) for name in list(names) or suited}
    unused = {"bsmooth"} if as_published and platform != "wgbs" else set()
    return {name: method for name, method in chosen.items() if name in suited.keys() - unused}


def run_contrast(
    contrast: Contrast,
    methods: Methods,
    *,
    n_random: int = 5000,
    permuted: Sequence[str] = (),
    n_permutations: int = 99,
    coverage: Mapping[str, int] | None = None,
    rng: int = 0,
    **rule: float,
) -> ContrastRun:
    """Run the methods, and score each signature in full and cut to 100 and 10 sites.

    Counts pass `Counts.filter(**coverage)` first, and `rule` goes to `mn.dm.signature`. The methods named in `permuted`
    also get the p-value of `hobotnica_permuted` for their top 100. One that cannot run is left out, with a warning.
    """
    data: Any = contrast.data
    groups, notes = contrast.samples["group"], list(contrast.notes)
    data = (
        data.filter(groups, **{**(coverage or {}), **contrast.coverage})
        if isinstance(data, Counts)
        else check_betas(data)
    )
    notes += data.notes
    if "bsmooth" in methods:
        methods = {**methods, "bsmooth": partial(_smooth_unfiltered, methods["bsmooth"], contrast.data)}
    signatures = {}
    for name, method in methods.items():
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):  # they are among the notes
                result = method(data, contrast.samples, **MODEL)
        except InputError as error:
            warn(notes, f"{contrast.name}: left out {name}. {error}")
        else:
            notes += [f"{name}: {note}" for note in result.notes if note not in notes]
            signatures[name] = result.table.loc[dm.signature(result, **rule)]  # type: ignore[arg-type]
    if not signatures:
        raise InputError(
            f"No method ran on {contrast.name!r}. {notes[-1] if methods else 'Name one for its platform.'}"
        )
    cut = {(name, size): table.index[:most] for name, table in signatures.items() for size, most in SIZES.items()}
    scored, rows = score_signatures(data, groups, cut, n_random, rng=rng), []
    for (name, size), score in scored.items():
        row = {"contrast": contrast.name, "platform": contrast.platform, "method": name, "size": size}
        row |= {
            "sites": score.size,
            "published_sites": contrast.published.get(name, np.nan) if size == "full" else np.nan,
        }
        row |= {"score": score.score, "pvalue": score.pvalue, "permuted_pvalue": np.nan, "smallest_pvalue": np.nan}
        if name in permuted and size == "top 100" and n_permutations and not np.isnan(score.score):
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                honest = hobotnica_permuted(data, groups, methods[name], n_permutations, rng=rng, size=100, **rule)
            row |= {"permuted_pvalue": honest.pvalue, "smallest_pvalue": honest.details["smallest_pvalue"]}
        rows.append(row | {"reason": score.reason})
    best = max(signatures, key=lambda name: np.nan_to_num(scored[name, "full"].score, nan=-1))
    facts = {"platform": contrast.platform, "source": contrast.source, "simulated": contrast.simulated}
    facts |= {"controls": (groups == "control").sum(), "cases": (groups == "case").sum(), "sites": len(data)}
    leading = pd.concat([table[:KEPT] for table in signatures.values()]).index.unique()
    values = data.ratios(leading) if isinstance(data, Counts) else data.frame(leading)
    winner = best, scored[best, "full"]
    return ContrastRun(contrast.name, facts, pd.DataFrame(rows), signatures, winner, values, notes)


def _smooth_unfiltered(method: dm.Method, unfiltered: Any, counts: Counts, samples: pd.DataFrame, **model: Any) -> Any:
    return method(unfiltered, samples, sites=counts.index, **model)


def rank_tests(scores: pd.DataFrame) -> dict[str, float]:
    """Shapiro-Wilk on all of a table of contrasts x methods, and Friedman's test of a difference between its methods.

    >>> round(rank_tests(pd.DataFrame([[0.9, 0.8, 0.5], [1.0, 0.7, 0.6]]))["friedman_p"], 3)
    0.135
    """
    from scipy import stats

    values, undefined = scores.to_numpy(np.float64), (np.nan, np.nan)
    shapiro = stats.shapiro(values.ravel()) if values.size > 2 and np.ptp(values) > 0 else undefined
    comparable = values.shape[0] > 1 and values.shape[1] > 2 and np.ptp(values, axis=1).any()
    friedman = stats.friedmanchisquare(*values.T) if comparable else undefined
    return dict(
        zip(("shapiro_w", "shapiro_p", "friedman_chi2", "friedman_p"), map(float, (*shapiro, *friedman)), strict=True)
    )


def compare_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """`rank_tests` by platform and size, over the methods that ran throughout. As in the paper, no H counts as 0."""
    parts = dict(list(scores.groupby("platform", sort=False)))
    if len(parts.keys() - {"array"}) > 1:
        parts["all sequencing"] = scores[scores["platform"] != "array"]
    rows = []
    for (platform, part), size in itertools.product(parts.items(), SIZES):
        table = (
            part[part["size"] == size].fillna({"score": 0}).pivot(index="contrast", columns="method", values="score")
        )
        table = table.dropna(axis=1)
        rows.append({"platform": platform, "size": size, "contrasts": len(table), "methods": table.shape[1]})
        rows[-1] |= rank_tests(table)
    return pd.DataFrame(rows)


def summarise(runs: Sequence[ContrastRun]) -> pd.DataFrame:
    """Each contrast's full signatures: their mean Jaccard `overlap`, the median and range of H, and the `best`."""
    rows = {}
    for run in runs:
        full = run.scores.loc[run.scores["size"] == "full", "score"].dropna()
        pairs = itertools.combinations([table.index for table in run.signatures.values()], 2)
        overlaps = pd.Series(
            [len(a.intersection(b)) / len(a.union(b)) for a, b in pairs if len(a) + len(b)], dtype=float
        )
        rows[run.name] = run.facts | {"overlap": overlaps.mean(), "median_score": full.median()}
        rows[run.name]["score_range"] = full.max() - full.min() if len(full) > 1 else np.nan
        method, best = run.best
        rows[run.name] |= {"best": method if len(full) else None, "H": best.score, "p": best.pvalue}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("contrast")


def compare_platforms(summary: pd.DataFrame) -> str:
    """A sentence on arrays against sequencing. Only real data count, and contrasts of one source count once."""
    from scipy import stats

    real = summary[~summary["simulated"]].dropna(subset="overlap")
    parts = (real[real["platform"] == "array"], real[real["platform"] != "array"])
    arrays, reads = (part.groupby("source")["overlap"].mean() for part in parts)
    have = f"{count(len(arrays), 'real array data set')} and {len(reads)} of sequencing"
    if min(len(arrays), len(reads)) < ENOUGH:
        return f"No conclusion on arrays against sequencing from {have}: it takes {ENOUGH} of each, with calls."
    pvalue = stats.mannwhitneyu(arrays, reads).pvalue
    more = "arrays than on sequencing" if arrays.median() > reads.median() else "sequencing than on arrays"
    verdict = (
        f"Methods agree more on {more}" if pvalue < 0.05 else "Agreement does not differ clearly between platforms"
    )
    return (
        f"{verdict}: over {have}, the median overlap of two signatures is {arrays.median():.0%} on arrays and "
        f"{reads.median():.0%} on sequencing (Mann-Whitney p = {pvalue:.2g})."
    )


def run_simulations(
    methods: Methods,
    *,
    designs: Sequence[str] = tuple(DESIGNS),
    differences: Sequence[float] = DIFFERENCES,
    replicates: int = 10,
    rng: int = 0,
    **simulation: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Metrics of each method on simulated RRBS, and the curves of H against precision.

    Recall, precision and accuracy judge the calls before the filter on their difference, and `score` the signature
    after it. Under shuffled labels, `permuted_rate` is the share of sites called and `permuted_score` their signature's
    H. `simulation` goes to `rrbs_study`.
    """
    if replicates < 1 or not len(designs) or not len(differences):
        raise InputError("The simulation needs at least one design, difference and replicate.")
    grid = list(enumerate(itertools.product(designs, differences, range(replicates))))
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        done = list(run_tasks(partial(_replicate, methods, simulation, rng), grid, label="Simulating"))
    return pd.concat([part for part, _ in done], ignore_index=True), pd.concat(
        [part for _, part in done], ignore_index=True
    )


def _replicate(methods: Methods, simulation: dict[str, Any], seed: int, item: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    number, (design, difference, replicate) = item
    rng, where = (
        np.random.default_rng([seed, number]),
        {"design": design, "difference": difference, "replicate": replicate},
    )
    counts, samples, truth = rrbs_study(design, difference=difference, rng=rng, **simulation)
    counts = counts.filter(samples["group"])
    true, rows = truth[counts.index] != 0, []
    shuffled = samples.assign(group=rng.permutation(samples["group"]))
    for name, method in methods.items():
        real, false = (method(counts, sheet, **MODEL) for sheet in (samples, shuffled))
        called = real.calls()
        hits = (called & true).sum()
        rows.append(
            {
                **where,
                "method": name,
                "called": called.sum(),
                "recall": hits / true.sum() if true.any() else np.nan,
                "precision": hits / called.sum() if called.any() else np.nan,
                "accuracy": (called == true).mean(),
                "score": hobotnica(counts, samples["group"], dm.signature(real), 0).score,
                "permuted_rate": false.calls().mean(),
                "permuted_score": hobotnica(counts, shuffled["group"], dm.signature(false), 0).score,
            }
        )
    curve = scores_by_precision(counts, samples["group"], counts.index[true], rng=rng)
    return pd.DataFrame(rows), curve.reset_index().assign(**where)


def null_rates(
    methods: Methods,
    *,
    group_size: int = 6,
    depth_cvs: Sequence[float] = (0.4, 1.0),
    dispersions: Sequence[float] = (0.05, 0.2),
    n_sites: int = 10_000,
    rng: int = 0,
) -> pd.DataFrame:
    """The share of null sites with p < 0.05, for each method (row) and setting; without p-values, the share called.

    Methods for counts get filtered RRBS; those for arrays get betas from beta distributions of the same dispersion.
    """
    rates = {}
    layout: dict[str, Any] = {"difference": 0, "n_sites": n_sites, "n_controls": group_size, "n_cases": group_size}
    for number, (cv, dispersion) in enumerate(itertools.product(depth_cvs, dispersions)):
        random = np.random.default_rng([rng, number])
        counts, samples, _ = rrbs_study(dispersion=dispersion, depth_cv=cv, rng=random, **layout)
        shapes = (1 / dispersion - 1) * (mean := random.uniform(0.05, 0.95, (n_sites, 1)))
        betas = pd.DataFrame(random.beta(shapes, shapes / mean - shapes, counts.shape), columns=samples.index)
        counts, column = counts.filter(samples["group"]), {}
        for name, method in methods.items():
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                table = method(betas if name in dm.ARRAY_METHODS else counts, samples, **MODEL).table
            column[name] = (table["pvalue"].dropna() < 0.05).mean() if "pvalue" in table else table["called"].mean()
        rates[f"depth CV {cv:g}, dispersion {dispersion:g}"] = column
    return pd.DataFrame(rates).rename_axis("method")
