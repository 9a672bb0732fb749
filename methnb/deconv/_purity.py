"""Tumour purity, and betas corrected for it (InfiniumPurify)."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas, Matrix, check_betas, join_samples, walk
from methnb.core.checks import check_ids
from methnb.core.ids import check_unique
from methnb.core.results import Result
from methnb.errors import InputError, count, listing, warn
from methnb.markers._sorted import at_least, block_moments, largest

ADVISED_SAMPLES, LEAST_SAMPLES = 20, 5
LEAST_CPGS = 20  # fewer values have no mode worth the name
LEAST_VARIANCE = 0.005
GRID = 512


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Purity(Result):
    """`purity` is indexed by tumour. `hyper` is indexed by the CpGs used: True where tumours are more methylated."""

    purity: pd.Series
    hyper: pd.Series
    diagnostics: pd.DataFrame

    def headline(self) -> str:
        return f"Purity of {count(len(self.purity), 'tumour')} from {count(len(self.hyper), 'CpG')}"

    def summary(self) -> pd.DataFrame:
        return self.purity.agg(["mean", "std", "min", "max"]).to_frame().T


def purity(betas: Betas, normals: Betas | None = None, *, hyper: pd.Series | None = None, top: int = 1000) -> Purity:
    """The share of cancer cells in each tumour (Zheng et al. 2017).

    It is the mode of a Gaussian kernel density of beta at CpGs that tumours methylate, and 1 - beta at those that
    they demethylate; it is not clipped to [0, 1]. Give either `normals` (CpGs x normal samples), to use the `top` CpGs
    by a rank-sum test among those whose variance in tumours is at least 0.005, or `hyper`: a boolean Series by CpG,
    True where tumours are more methylated.

    >>> tumours = pd.DataFrame({"a": np.tile([0.68, 0.7, 0.7, 0.72], 10)})
    >>> print(purity(tumours, hyper=pd.Series(True, tumours.index)).purity["a"].round(2))
    0.7
    """
    if (normals is None) == (hyper is None):
        raise InputError("Give either normals (betas of normal samples), or hyper (a list of CpGs with directions).")
    notes: list[str] = []
    if hyper is None:
        tumours, controls = _paired(betas, normals, notes)
        hyper = _informative(tumours, controls, top, notes)
    else:
        tumours = check_ids(betas)
        hyper = _listed(hyper, tumours.index, notes)
    if len(hyper) < LEAST_CPGS:
        raise InputError(
            f"Purity needs at least {LEAST_CPGS} informative CpGs, but there are {len(hyper)}. Give unfiltered betas "
            "of tumours that differ in purity, or a list for this array."
        )
    values = check_betas(tumours.select(rows=tumours.index.get_indexer(hyper.index))).frame()
    oriented = np.where(hyper.to_numpy()[:, None], values, 1 - values)
    estimates = pd.Series([_mode(v[~np.isnan(v)]) for v in oriented.T], values.columns, name="purity")
    if estimates.hasnans:
        warn(notes, f"Too few informative CpGs are observed in {listing(estimates.index[estimates.isna()])}.")
    reason = np.where(estimates.isna(), "too few observed markers", "")
    return Purity(
        method="purity",
        purity=estimates,
        hyper=hyper,
        diagnostics=pd.DataFrame({"n_markers": values.count(), "reason": reason}),
        parameters={"source": "list" if normals is None else "normals"},
        notes=notes,
    )


def purify(betas: Betas, normals: Betas, purity: pd.Series, *, normal_share: float = 0.0) -> pd.DataFrame:
    """The betas that the tumours would have at a purity of 1, as InfiniumPurify estimates them.

    At each CpG, arcsin(2 beta - 1) is regressed on the share of normal cells, and that term is removed from the
    tumours. The original gives the normals a share of 0, as if they were pure tumours; `normal_share=1` is what the
    model implies. Each CpG uses its observed samples.

    >>> share = pd.Series(np.linspace(0.3, 0.9, 20))
    >>> tumours = ((np.sin(1 - 2 * (1 - share)) + 1) / 2).to_frame("cg1").T
    >>> normals = pd.DataFrame((np.sin(-1) + 1) / 2, ["cg1"], range(20, 40))
    >>> print(purify(tumours, normals, share, normal_share=1).iloc[0, 0].round(3))
    0.921
    """
    notes: list[str] = []
    tumours, controls = _paired(betas, normals, notes)
    if not isinstance(purity, pd.Series):
        raise InputError("The purity must be a Series by tumour, such as mn.deconv.purity(...).purity.")
    (known,) = join_samples(tumours.columns, {"purities": purity.dropna().to_frame("purity")}, notes)
    if not known["purity"].between(-0.25, 1.25).all() or known["purity"].nunique() < 2:
        raise InputError("The purities must lie between 0 and 1, and differ between tumours.")
    tumours = tumours.select(columns=tumours.columns.get_indexer(known.index))
    shares = np.append(1 - known["purity"], np.full(controls.shape[1], normal_share))
    (values,) = walk(functools.partial(_purified, shares), tumours, controls, label="Purifying")
    return pd.DataFrame(values, tumours.index, tumours.columns, copy=False)


def _purified(shares: np.ndarray, tumours: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray]:
    angles = np.arcsin(np.clip(2 * np.hstack([tumours, normals]) - 1, -1, 1))
    seen = ~np.isnan(angles)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = seen * (shares - (seen @ shares / seen.sum(axis=1))[:, None])
        slopes = np.nansum(centred * angles, axis=1) / (centred**2).sum(axis=1)
        return ((np.sin(angles - slopes[:, None] * shares)[:, : tumours.shape[1]] + 1) / 2,)


def _paired(betas: Betas, normals: Betas, notes: list[str]) -> tuple[Matrix, Matrix]:
    """Tumours and normals on their shared CpGs."""
    tumours, controls = check_betas(betas), check_betas(normals, "normal betas")
    sizes = f"{count(tumours.shape[1], 'tumour')} and {count(controls.shape[1], 'normal')}"
    if min(tumours.shape[1], controls.shape[1]) < LEAST_SAMPLES:
        raise InputError(f"{sizes} are too few to compare. Give more, or for purity a list of CpGs as hyper=.")
    if min(tumours.shape[1], controls.shape[1]) < ADVISED_SAMPLES:
        warn(notes, f"InfiniumPurify asks for {ADVISED_SAMPLES} samples in each group, but there are {sizes}.")
    rows = controls.index.get_indexer(tumours.index)
    if (rows < 0).all():
        raise InputError(
            f"Tumours and normals share no CpG: {listing(tumours.index, 3)}; {listing(controls.index, 3)}."
        )
    return tumours.select(rows=np.flatnonzero(rows >= 0)), controls.select(rows=rows[rows >= 0])


def _listed(hyper: pd.Series, present: pd.Index, notes: list[str]) -> pd.Series:
    if not isinstance(hyper, pd.Series) or not hyper.isin([0, 1]).all():
        raise InputError("hyper must be a Series indexed by CpG: True or 1 where tumours are more methylated, else 0.")
    check_unique(hyper.index, "CpG ids in hyper", "Give the list of one tumour type.")
    found = hyper[present.get_indexer(hyper.index) >= 0].astype(bool)
    if len(found) < 0.9 * len(hyper):
        warn(notes, f"The betas have only {len(found):,} of the {count(len(hyper), 'listed CpG')}.")
    return found.rename("hyper")


def _informative(tumours: Matrix, normals: Matrix, top: int, notes: list[str]) -> pd.Series:
    at_least(LEAST_CPGS, top=top)
    pvalues, higher = walk(_rank_sum, tumours, normals, label="Finding informative CpGs")
    rows = largest(-pvalues, top)
    if len(rows) < top:
        warn(notes, f"Only {count(len(rows), 'CpG')} vary enough among the tumours, not {top:,}; purity uses those.")
    if (weak := (pvalues[rows] > 0.05).sum()) > len(rows) / 2:
        warn(notes, f"{weak:,} of {len(rows):,} CpGs used for purity do not differ from the normals (p > 0.05).")
    return pd.Series(higher[rows], tumours.index[rows], name="hyper")


def _rank_sum(tumours: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two-sided p-values (NaN for CpGs that vary too little), and whether the tumours' mean is the higher."""
    from scipy.stats import rankdata

    both, size = np.hstack([tumours, normals]), tumours.shape[1]
    m, mean, squares = (part.ravel() for part in block_moments(np.ones((size, 1)), tumours))
    n, normal_mean, _ = (part.ravel() for part in block_moments(np.ones((normals.shape[1], 1)), normals))
    rows = np.flatnonzero((squares >= LEAST_VARIANCE * (m - 1)) & (m > 1) & (n > 0))
    both, m, n = both[rows], m[rows].astype(np.int64), n[rows].astype(np.int64)
    ranks = rankdata(np.nan_to_num(both, nan=np.inf), axis=1) * ~np.isnan(both)
    u = ranks[:, :size].sum(axis=1) - m * (m + 1) / 2
    u, total = np.minimum(u, m * n - u), m + n
    squared = (ranks**2).sum(axis=1)  # ties lower it
    variance = m * n / (total * (total - 1)) * (squared - total * (total + 1) ** 2 / 4)
    tails = special.ndtr(np.minimum(u + 0.5 - m * n / 2, 0) / np.sqrt(variance))
    exact = (np.maximum(m, n) < 50) & (6 * squared == total * (total + 1) * (2 * total + 1))
    for sizes in set(zip(m[exact].tolist(), n[exact].tolist(), strict=True)):
        these = exact & (m == sizes[0]) & (n == sizes[1])
        tails[these] = _exact_tail(*sorted(sizes))[u[these].astype(int)]
    pvalues = np.full(len(tumours), np.nan)
    pvalues[rows] = np.minimum(2 * tails, 1)
    return pvalues, mean > normal_mean


@functools.cache
def _exact_tail(m: int, n: int) -> np.ndarray:
    """P(U ≤ u) up to the median, from the generating function ∏ (1 - qⁿ⁺ⁱ) / (1 - qⁱ) over i = 1..m."""
    ways = np.zeros(m * n // 2 + 1)
    ways[0] = 1
    for i in range(1, m + 1):
        ways[n + i :] -= ways[: -n - i].copy()
        ways = np.pad(ways, (0, -len(ways) % i)).reshape(-1, i).cumsum(axis=0).ravel()[: len(ways)]
    return ways.cumsum() / special.comb(m + n, m)


def _mode(values: np.ndarray) -> float:
    """The peak of the density as R 4.2 finds it: binned, with a kernel sampled a little more finely than the bins."""
    if len(values) < LEAST_CPGS:
        return np.nan
    if values.min() == values.max():
        return values[0]
    spread = values.std(ddof=1)
    width = 0.9 * (min(spread, np.ptp(np.percentile(values, [25, 75])) / 1.34) or spread) * len(values) ** -0.2
    bins = np.linspace(values.min() - 7 * width, values.max() + 7 * width, GRID)
    left, part = np.divmod((values - bins[0]) / (bins[1] - bins[0]), 1)
    mass = np.bincount(left.astype(int), 1 - part, GRID) + np.bincount(left.astype(int) + 1, part, GRID)
    lags = np.arange(1 - GRID, GRID) * 2 * np.ptp(bins) / (2 * GRID - 1)
    density = np.convolve(mass, np.exp(-0.5 * np.minimum((lags / width) ** 2, 1000)), "valid")
    grid = np.linspace(values.min() - 3 * width, values.max() + 3 * width, GRID)
    return grid[np.interp(grid, bins, density).argmax()]
