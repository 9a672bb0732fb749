"""The Hobotnica score: how well the distances between samples, over a signature, separate their groups."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from methnb.core import Betas, SiteResult, as_matrix, join_samples, run_tasks
from methnb.core.counts import Counts
from methnb.core.ids import check_unique
from methnb.core.results import Result
from methnb.core.variables import as_levels
from methnb.dm import signature as select
from methnb.errors import InputError, count, warn

Values: TypeAlias = Betas | Counts
POOL_VALUES = 2**26  # of larger data, random signatures come from a random part of this size
WORK_VALUES = 2**16  # gathered at once, to stay in cache
DRAWS = 50  # signatures that share a random stream
MAX_REDRAW = 10  # times the number asked for


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HScore(Result):
    """`score` and `pvalue` are NaN, with a `reason`, where undefined. `null` has the scores behind the p-value."""

    score: float
    pvalue: float
    size: int
    null: np.ndarray
    distances: pd.DataFrame  # samples x samples
    groups: pd.Series
    reason: str = ""

    def headline(self) -> str:
        return f"{self.method}: {count(self.size, 'site')}{f'; {self.reason}' if self.reason else ''}"

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame({"score": self.score, "pvalue": self.pvalue, "draws": len(self.null)}, ["H"])


def hobotnica(
    values: Values,
    groups: pd.Series,
    signature: Iterable[Any],
    n_random: int = 5000,
    *,
    rng: int | np.random.Generator = 0,
) -> HScore:
    """Score a signature: ids of rows of `values` (sites x samples, or `Counts`), against `groups` by sample id.

    H is the probability that two samples of one group are closer than two of different groups, ties counting half: 1
    separates them and 0.5 is chance (Budkina et al. 2023). Distances are Euclidean over the sites that both samples
    have, scaled up to the whole signature. There may be any number of groups.

    The p-value is the share of `n_random` random signatures of that size that score as well; draws that leave a pair of
    samples without a common site are replaced. It flatters a signature that was chosen on the same samples: see
    `hobotnica_permuted`. An empty signature, one site, or a pair without a common site gives NaN.

    >>> values = pd.DataFrame({"a": [0.1, 0.2], "b": [0.2, 0.1], "c": [0.8, 0.9], "d": [0.9, 0.7]})
    >>> hobotnica(values, pd.Series(list("xxyy"), list("abcd")), [0, 1], n_random=0).score
    1.0
    """
    return score_signatures(values, groups, {"": signature}, n_random, rng=rng)[""]


def score_signatures(
    values: Values,
    groups: pd.Series,
    signatures: dict[Any, Any],
    n_random: int = 5000,
    *,
    rng: int | np.random.Generator = 0,
) -> dict[Any, HScore]:
    """`hobotnica` for several named signatures, at the cost of the longest: their random draws are nested."""
    if n_random < 0:
        raise InputError(f"n_random is a number of random signatures; got {n_random}.")
    notes: list[str] = []
    data = values if isinstance(values, Counts) else as_matrix(values, "values")
    labels, rng = _labels(data, groups, notes), np.random.default_rng(rng)
    within = _within(labels)
    scored = {}
    for name, ids in signatures.items():
        y = _read(data, [ids] if isinstance(ids, str) else list(ids), labels.index)
        squares = _squared_distances(_prepare(y), np.arange(len(y))[None], [len(y)])[0]
        reason = _why_undefined(len(y), within, squares)
        scored[name] = len(y), squares[0], np.nan if reason else float(_scores(squares, within)[0]), reason
    sizes = sorted({min(size, len(data)) for size, _, _, reason in scored.values() if not reason})
    nulls = _nulls(data, labels, sizes, n_random, rng, notes) if sizes and n_random else {}

    results = {}
    for name, (size, squares, score, reason) in scored.items():
        null, draws = (np.empty(0), 0) if reason or not nulls else nulls[min(size, len(data))]
        own = list(notes)
        if draws > len(null):
            own.append(f"Of {draws:,} random signatures, {draws - len(null):,} left a pair of samples incomparable.")
        distances = np.zeros((len(labels), len(labels)))
        distances[np.triu_indices(len(labels), 1)] = np.sqrt(squares)
        results[name] = HScore(
            method="hobotnica",
            score=score,
            pvalue=_pvalue(score, null),
            size=size,
            null=null,
            distances=pd.DataFrame(distances + distances.T, labels.index, labels.index),
            groups=labels,
            reason=reason or ("no random signature has a score" if n_random and not len(null) else ""),
            parameters={"n_random": n_random},
            notes=own,
        )
    return results


def hobotnica_permuted(
    values: Values,
    groups: pd.Series,
    method: Callable[..., SiteResult],
    n_permutations: int = 199,
    *,
    size: int | None = None,
    rng: int | np.random.Generator = 0,
    **rule: Any,
) -> HScore:
    """Score a method's signature of two groups, with a p-value that repeats the selection under permuted labels.

    `method` is called as those of `mn.dm.METHODS`; `size` and `rule` go to `mn.dm.signature`. A permutation counts
    against the signature if its own signature separates its own labels better. In small groups many reach H = 1, so one
    with an equal score counts if it selects as many sites before the cut to `size`. Groups too small for
    `n_permutations` get every distinct split once. `details["smallest_pvalue"]` is the least that p can be. Samples
    must be exchangeable, so not paired.

    >>> import methnb as mn
    >>> counts, samples, _ = mn.simulate.rrbs_study(n_sites=300, difference=0.3)
    >>> hobotnica_permuted(counts, samples["group"], mn.dm.dss, 9, size=100).pvalue
    0.1
    """
    notes: list[str] = []
    labels = _labels(values if isinstance(values, Counts) else as_matrix(values, "values"), groups, notes)
    codes, levels = pd.factorize(labels)
    if len(levels) != 2 or n_permutations < 1:
        raise InputError(f"This needs two groups and a permutation or more; got {len(levels)} and {n_permutations}.")
    n, mirrored = len(codes), 2 * int(codes.sum()) == len(codes)  # swapping equal groups changes nothing
    if math.comb(n, codes.sum()) // (1 + mirrored) - 1 <= n_permutations:
        splits = (np.isin(np.arange(n), cases) for cases in itertools.combinations(range(n), codes.sum()))
        others = [split for split in splits if (split != codes).any() and not (mirrored and split[0])]
    else:
        others = list(np.random.default_rng(rng).permuted(np.tile(codes, (n_permutations, 1)), axis=1))
    score = partial(_select_and_score, values, labels.index, method, size, rule)
    observed, selected = score(codes)
    null, lengths = (
        np.array([(h.score, length) for h, length in run_tasks(score, others, label="Permuting")]).reshape(-1, 2).T
    )
    beaten = (null == observed.score) & (lengths < selected)
    smallest = 1 / (1 + len(null))
    if smallest > 0.05 and len(null) < n_permutations:
        warn(notes, f"With groups this small, no permutation p-value can be below {smallest:.2g}.")
    return HScore(
        method="hobotnica with reselection",
        score=observed.score,
        pvalue=_pvalue(observed.score, np.where(beaten, np.nan, null)),
        size=observed.size,
        null=null,
        distances=observed.distances,
        groups=labels,
        reason=observed.reason,
        parameters={"n_permutations": n_permutations, "size": size, **rule},
        details={"smallest_pvalue": smallest},
        notes=notes,
    )


def scores_by_precision(
    values: Values, groups: pd.Series, true: pd.Index, *, steps: int = 20, rng: int | np.random.Generator = 0
) -> pd.Series:
    """H of the true sites as they are replaced, in genomic order, by random others; indexed by the share still true."""
    others = np.random.default_rng(rng).permutation(values.index.difference(true))[: len(true)]
    replaced = np.unique(np.linspace(0, len(others), steps + 1).astype(int))
    signatures = {1 - i / max(len(true), 1): [*others[:i], *true[i:]] for i in replaced}
    scores = {share: result.score for share, result in score_signatures(values, groups, signatures, 0).items()}
    return pd.Series(scores, name="score").rename_axis("precision")


def _pvalue(score: float, null: np.ndarray) -> float:
    return (1 + int(np.count_nonzero(null >= score))) / (1 + len(null)) if len(null) and score >= 0 else np.nan


def _select_and_score(
    values: Values, ids: pd.Index, method: Any, size: int | None, rule: dict[str, Any], codes: np.ndarray
) -> tuple[HScore, int]:
    sheet = pd.DataFrame({"group": codes.astype(int)}, ids)
    sites = select(method(values, sheet, phenotype="group"), **rule)
    return hobotnica(values, sheet["group"], sites[:size], 0), len(sites)


def _labels(data: Any, groups: pd.Series, notes: list[str]) -> pd.Series:
    if not isinstance(groups, pd.Series | Mapping):
        raise InputError(f"The groups must be a Series of labels indexed by sample id, not {type(groups).__name__}.")
    check_unique(data.index, "site ids in the values")
    check_unique(data.columns, "sample ids in the values")
    levels = as_levels(pd.Series(groups), notes).dropna()
    return join_samples(data.columns, {"groups": levels.to_frame("group")}, notes)[0]["group"]


def _within(labels: pd.Series) -> np.ndarray:
    codes = pd.factorize(labels)[0]
    return np.equal.outer(codes, codes)[np.triu_indices(len(codes), 1)]


def _read(data: Any, ids: Any, samples: pd.Index) -> np.ndarray:
    frame = data.ratios(ids) if isinstance(data, Counts) else data.frame(ids)
    if np.isinf(y := frame[samples].to_numpy()).any():
        raise InputError("The values are infinite in places. Clip them, or make those missing.")
    return y


def _why_undefined(size: int, within: np.ndarray, squares: np.ndarray) -> str:
    if size < 2:
        return "a signature of one site has no score" if size else "the signature is empty"
    if within.all() or not within.any():
        return "a score needs two groups, one of them with two samples"
    return "a pair of samples has no site in common" if np.isnan(squares).any() else ""


def _prepare(y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows centred, with 0 for missing; and if any are missing, which were seen."""
    seen = np.ascontiguousarray(~np.isnan(y))
    filled = np.where(seen, y, 0.0)
    centred = (filled - filled.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)) * seen
    return np.ascontiguousarray(centred), None if seen.all() else seen


def _squared_distances(pool: tuple[Any, Any], rows: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Sizes x draws x pairs, over the first `size` of each draw's `rows`, from Gram matrices."""
    (centred, observed), n = pool, pool[0].shape[1]
    first, second = np.triu_indices(n, 1)
    gram, own, common = np.zeros((3, len(rows), n, n))
    step, result = max(WORK_VALUES // (n * len(rows)), 128), []
    for start, stop in itertools.pairwise([0, *sizes]):
        for at in range(start, stop, step):
            part = rows[:, at : min(at + step, stop)]
            y = centred.take(part, axis=0)
            gram += y.mT @ y
            if observed is not None:
                seen = observed.take(part, axis=0).astype(np.float64)
                own += (y * y).mT @ seen
                common += seen.mT @ seen
        if observed is None:
            lengths = np.diagonal(gram, axis1=1, axis2=2)
            squares, scale = lengths[:, first] + lengths[:, second], np.full(1, 1.0 if stop else np.nan)
        else:
            shared = common[:, first, second]
            squares, scale = own[:, first, second] + own[:, second, first], stop / np.where(shared, shared, np.nan)
        result.append(np.maximum(squares - 2 * gram[:, first, second], 0) * scale)
    return np.array(result)


def _scores(squares: np.ndarray, within: np.ndarray) -> np.ndarray:
    """H of each row of squared distances. They are rounded to 36 bits, since a Gram matrix breaks ties by rounding.

    Sorted with the flag `within` as their last bit, and again with its opposite, ties fall each way once.
    """
    top = np.maximum(squares.max(axis=1, keepdims=True), 1e-200)
    keys = 2 * np.rint(np.nan_to_num(squares / top) * 2**36).astype(np.int64)
    ranks, inside = np.arange(len(within), dtype=np.float64), within.sum()
    last = (np.sort(keys + within, axis=1) & 1) @ ranks
    first = ranks.sum() - (np.sort(keys + ~within, axis=1) & 1) @ ranks
    score = 1 - ((first + last) / 2 - inside * (inside - 1) / 2) / (inside * (len(within) - inside))
    return np.where(np.isnan(top[:, 0]), np.nan, score)


def _nulls(
    data: Any, labels: pd.Series, sizes: list[int], wanted: int, rng: np.random.Generator, notes: list[str]
) -> dict[int, tuple[np.ndarray, int]]:
    """For each size, the defined scores of random signatures, and the number of draws that it took."""
    ids = None
    if (most := max(POOL_VALUES // len(labels), 4 * sizes[-1])) < len(data):
        ids = data.index[np.sort(rng.choice(len(data), most, replace=False))]
        notes.append(f"Random signatures come from a random {most:,} of the {len(data):,} sites.")
    pool, seed = _prepare(_read(data, ids, labels.index)), int(rng.integers(2**63))
    scores: dict[int, np.ndarray] = {size: np.empty(0) for size in sizes}
    tasks = -(-wanted // DRAWS)
    for attempt in range(MAX_REDRAW):
        if not (short := [size for size in sizes if np.isfinite(scores[size]).sum() < wanted]):
            break
        draw = partial(_draw, pool, _within(labels), short)
        drawn = np.hstack(list(run_tasks(draw, [[seed, attempt, k] for k in range(tasks)], label="Random signatures")))
        scores |= {size: np.r_[scores[size], new] for size, new in zip(short, drawn, strict=True)}
    defined = {size: np.flatnonzero(np.isfinite(drawn))[:wanted] for size, drawn in scores.items()}
    return {s: (scores[s][at], at[-1] + 1 if len(at) == wanted else len(scores[s])) for s, at in defined.items()}


def _draw(pool: tuple[Any, Any], within: np.ndarray, sizes: list[int], seed: list[int]) -> np.ndarray:
    """Sizes x DRAWS scores."""
    rng, (total, n) = np.random.default_rng(seed), pool[0].shape
    rows = np.array([rng.choice(total, sizes[-1], replace=False, shuffle=len(sizes) > 1) for _ in range(DRAWS)])
    together = max(WORK_VALUES // (n * max(n, sizes[-1])), 1)
    parts = (_squared_distances(pool, rows[at : at + together], sizes) for at in range(0, DRAWS, together))
    return np.hstack([_scores(part.reshape(-1, len(within)), within).reshape(len(sizes), -1) for part in parts])
