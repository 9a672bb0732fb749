"""Cell-type-specific calls against a known truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from methnb.core import CellTypeResult
from methnb.core.results import check_level
from methnb.errors import InputError, listing
from methnb.stats.fdr import bh

METRICS = ("sensitivity", "specificity", "fdr", "f1", "false_omission", "auroc", "type1_raw", "type1_calls")
FEW_CALLS = 50  # an FDR from fewer says little
RUN = ["scenario", "n_samples", "snr", "method", "replicate"]


def score_calls(result: CellTypeResult | pd.DataFrame, truth: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
    """The counts tp, fp, fn and tn at FDR `alpha`, and `METRICS`, for each cell type.

    `result` is a method's result, or raw p-values (CpGs x cell types) for Benjamini-Hochberg. `truth` is nonzero where
    there is an effect. A CpG that was not tested is not called, and ranks last. `type1_raw` is the share of null CpGs
    with p, or a probability of no effect, below alpha; `type1_calls` the share called. A metric with nothing to divide
    by is NaN, as is the empirical `fdr` without calls.

    >>> pvalues = pd.DataFrame({"NK": [0.001, 0.002, 0.6, 0.9]})
    >>> score_calls(pvalues, pd.DataFrame({"NK": [1, 0, 1, 0]})).loc["NK", ["sensitivity", "fdr", "auroc"]].tolist()
    [0.5, 0.5, 0.75]
    """
    check_level(alpha)
    if isinstance(result, pd.DataFrame):
        evidence = ranking = _aligned(result, truth)
        if ((evidence < 0) | (evidence > 1)).any():
            raise InputError("A method's table must hold p-values, between 0 and 1.")
        called = bh(evidence) < alpha
    elif isinstance(result, CellTypeResult):
        evidence, called = _aligned(result.null_evidence, truth), _aligned(result.fdr, truth) < alpha
        ranking = evidence if result.log_null is None else _aligned(result.log_null, truth)
    else:
        raise InputError(f"A method must return a result or a DataFrame of p-values, not {type(result).__name__}.")
    if truth.isna().any(axis=None):
        raise InputError("The truth has missing values. Give 0 where there is no effect.")
    real = truth.to_numpy() != 0
    tp, fp, fn, tn = (part.sum(axis=0) for part in (called & real, called & ~real, ~called & real, ~called & ~real))
    ranking = np.where(np.isnan(ranking), np.inf, ranking)
    scores = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "sensitivity": _ratio(tp, tp + fn),
        "specificity": _ratio(tn, tn + fp),
        "fdr": _ratio(fp, tp + fp),
        "f1": np.where(tp + fn > 0, _ratio(2 * tp, 2 * tp + fp + fn), np.nan),
        "false_omission": _ratio(fn, fn + tn),
        "auroc": [_auroc(*pair) for pair in zip(ranking.T, real.T, strict=True)],
        "type1_raw": _ratio(((evidence < alpha) & ~real).sum(axis=0), tn + fp),
        "type1_calls": _ratio(fp, tn + fp),
    }
    return pd.DataFrame(scores, truth.columns.rename("cell_type"))


def _aligned(values: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    for ours, theirs, what in ((truth.columns, values.columns, "cell types"), (truth.index, values.index, "CpGs")):
        if not ours.equals(theirs) and (len(ours) != len(theirs) or not ours.isin(theirs).all()):
            raise InputError(
                f"The result and the truth must have the same {what}, but the result has {len(theirs):,} "
                f"({listing(theirs, 3)}) and the truth {len(ours):,} ({listing(ours, 3)}). Give NaN for no test."
            )
    return values.reindex_like(truth).to_numpy(np.float64)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _auroc(ranking: np.ndarray, real: np.ndarray) -> float:
    """The chance that a real effect has a smaller value than a null CpG; ties count half."""
    if real.all() or not real.any():
        return np.nan
    nulls = np.sort(ranking[~real])
    ahead = np.searchsorted(nulls, ranking[real], "left") + np.searchsorted(nulls, ranking[real], "right")
    return float(1 - ahead.mean() / (2 * len(nulls)))


def mean_scores(scores: pd.DataFrame, by: str | Sequence[str] = "method", *, effects: bool = True) -> pd.DataFrame:
    """Li and Kuan's summary of a grid: each metric's mean, where the FDR of a cell type without calls counts as 0.

    It covers the cell types that have effects, or with `effects=False` those that have none. `fdr_se` is the standard
    error of the mean FDR over simulated studies, of which there are `runs`.
    """
    keys = [by] if isinstance(by, str) else list(by)
    rows = paper_scores(scores, effects=effects)
    runs = rows.groupby(list(dict.fromkeys([*keys, *RUN])), sort=False)["fdr"].mean().groupby(keys, sort=False)
    return rows.groupby(keys, sort=False)[list(METRICS)].mean().assign(fdr_se=runs.sem(), runs=runs.size())


def paper_scores(scores: pd.DataFrame, *, effects: bool = True) -> pd.DataFrame:
    """The rows of cell types with (or without) effects, with an FDR of 0 where a method made no call."""
    rows = scores[scores["tp"].notna() & ((scores["tp"] + scores["fn"] > 0) == effects)]
    return rows.assign(fdr=rows["fdr"].fillna(0))


def pooled_scores(scores: pd.DataFrame, by: str | Sequence[str] = ("scenario", "method")) -> pd.DataFrame:
    """Sensitivity and FDR from counts summed over all cell types and runs, so that no false call is left out.

    Also the false calls in a run, the share of runs with any, and the number of calls behind the FDR.
    """
    keys = [by] if isinstance(by, str) else list(by)
    runs = scores.dropna(subset="tp").groupby(list(dict.fromkeys([*keys, *RUN])), sort=False)[["tp", "fp", "fn"]].sum()
    groups = runs.assign(any_false=runs["fp"] > 0).groupby(keys, sort=False)
    mean = groups.mean()
    return pd.DataFrame(
        {
            "sensitivity": _ratio(mean["tp"], mean["tp"] + mean["fn"]),
            "fdr": _ratio(mean["fp"], mean["tp"] + mean["fp"]),
            "false_calls": mean["fp"],
            "any_false_call": mean["any_false"],
            "calls": groups["tp"].sum() + groups["fp"].sum(),
            "runs": groups.size(),
        }
    )
