"""What a simulated study is built from: the moments of sorted cells, or a real cohort."""

import functools
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from methnb import datasets, io
from methnb.core import Betas, check_betas, check_fractions, join_samples, walk
from methnb.core.variables import find_column
from methnb.errors import InputError, count, listing, unknown, warn
from methnb.simulate.profiles import BLOOD, CELL_TYPES, SOURCE, cell_profiles, donor_sd, draw_donors

MARKERS_PER_TYPE = 150
_POOL = 50_000  # CpGs from which each replicate draws its own
_PARENTS = {
    "CD4nv": "CD4T", "CD4mem": "CD4T", "Treg": "CD4T", "CD8nv": "CD8T", "CD8mem": "CD8T", "Bnv": "Bcell",
    "Bmem": "Bcell", "Eos": "Neu", "Bas": "Neu",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class CellMoments:
    """`means` is CpGs x cell types, and `sd` the SD between donors that all types share.

    `markers` are in every replicate and never carry an effect. `levene` has each CpG's p-value for equal variances.
    """

    means: pd.DataFrame
    sd: pd.Series
    markers: pd.Index
    description: str
    levene: pd.Series | None = None


@dataclass(frozen=True, eq=False)
class Cohort:
    """Real betas (CpGs x samples) and their fractions, with the σ that each CpG's residual variance implies."""

    betas: pd.DataFrame
    fractions: pd.DataFrame
    sd: pd.Series
    description: str


def cell_moments(
    betas: Betas, labels: pd.Series, *, pooled: Sequence[str] | None = None, markers: Sequence[str] | None = None
) -> CellMoments:
    """Means and pooled SDs of sorted samples, whose cell types are `labels`, a Series by sample id.

    The variance is pooled over the types in `pooled`, by default all with two samples or more, and Levene's test
    (about the median) checks that they share it. `markers` default to the 150 CpGs that set each type furthest apart.
    CpGs with no variance, or no value in some type, are dropped.

    >>> from methnb.simulate.profiles import sorted_cells
    >>> cell_moments(*sorted_cells(1000, ["Neu", "NK", "Mono"])).means.shape
    (1000, 3)
    """
    matrix, notes = check_betas(betas), list[str]()
    (sheet,) = join_samples(matrix.columns, {"cell type labels": labels.dropna().to_frame()}, notes)
    matrix = matrix.select(columns=matrix.columns.get_indexer(sheet.index))
    codes, types = pd.factorize(sheet.iloc[:, 0].astype(str))
    if len(types) < 2:
        raise InputError(f"The sorted samples must hold at least two cell types, but they hold {listing(types)}.")
    for name in pooled or ():
        if name not in types:
            raise unknown("cell type to pool", name, types)
    in_pool = types.isin(pooled or types) & (np.bincount(codes) > 1)
    if not in_pool.any():
        raise InputError("A variance needs a cell type with at least two sorted samples. Add replicates.")
    values, sd, levene = walk(functools.partial(_moments, codes, in_pool), matrix, block_size=2048)
    usable = (sd > 1e-8) & ~np.isnan(values).any(axis=1)
    if not usable.any():
        raise InputError("No CpG varies between the sorted samples and has a value in every cell type.")
    if not usable.all():
        warn(notes, f"Dropped {count((~usable).sum(), 'CpG')} with no variance, or no value in some cell type.")
    means = pd.DataFrame(values[usable], matrix.index[usable], types)
    chosen = _markers(means, types) if markers is None else means.index.intersection(markers)
    if markers is not None and len(markers) and chosen.empty:
        raise InputError(f"The sorted cells have none of the markers, such as {listing(markers, 3)}. Give others.")
    description = (
        f"Means of {count(len(codes), 'sorted sample')} at {count(len(means), 'CpG')}, with variances pooled over "
        f"{', '.join(types[in_pool])}."
    )
    return CellMoments(
        means, pd.Series(sd[usable], means.index), chosen, description, pd.Series(levene[usable], means.index)
    )


def read_moments(
    cells: str, samples: str = "", *, label: str = "", pooled: Sequence[str] = (), references: Sequence[str] = ()
) -> CellMoments:
    """`cell_moments` of a GEO series, such as "GSE110554", or of a file of betas with its sample sheet.

    `label` is the key or column that holds the cell type; in a sheet, "cell_type" by default. The CpGs of
    `references`, names or files, become the markers.
    """
    markers = [cpg for name in references for cpg in datasets.reference(name).index] or None
    if re.fullmatch(r"GSE\d+", cells, re.IGNORECASE):
        betas, labels = datasets.geo.sorted_cells(cells, key=label or None)
    elif samples:
        betas = io.read_betas(cells)
        sheet = io.read_samples(samples, ids=betas.columns)
        labels = sheet[find_column(sheet, label or "cell_type")]
    else:
        raise InputError("A file of sorted cells needs a sample sheet that gives each sample's cell type.")
    moments = cell_moments(betas, labels, pooled=pooled, markers=markers)
    return replace(moments, description=f"{Path(cells).name}: {moments.description}")


def _moments(codes: np.ndarray, in_pool: np.ndarray, block: np.ndarray) -> tuple[np.ndarray, ...]:
    values = pd.DataFrame(block.T)
    pool, groups = values[in_pool[codes]], codes[in_pool[codes]]
    spread = (pool - pool.groupby(groups).transform("median")).abs()
    between = ((spread.groupby(groups).transform("mean").where(spread.notna()) - spread.mean()) ** 2).sum()
    present = (pool.groupby(groups).count() > 0).sum()
    df = pool.count() - present

    def within(frame: pd.DataFrame) -> pd.Series:
        return ((frame - frame.groupby(groups).transform("mean")) ** 2).sum() / df.where(df > 0)

    scatter = within(spread)  # is rounding alone where every type has two samples
    levene = fdtrc(present - 1, df, between / (present - 1) / scatter.where(scatter > 1e-24))
    return values.groupby(codes).mean().to_numpy().T, np.sqrt(within(pool).to_numpy()), np.asarray(levene)


def _markers(means: pd.DataFrame, cell_types: Sequence[str]) -> pd.Index:
    gaps = (means.drop(columns=name).sub(means[name], axis=0).abs().min(axis=1) for name in cell_types)
    return pd.Index([cpg for gap in gaps for cpg in gap.nlargest(MARKERS_PER_TYPE).index]).unique()


@functools.lru_cache(maxsize=8)
def bundled_moments(cell_types: tuple[str, ...], n_cpgs: int = 0) -> CellMoments:
    """The moments of the simulated profiles, at no fewer than `n_cpgs` CpGs.

    The markers are the blood_450k panel, and those of each type that it lacks. A subtype of the twelve-type blood
    panels, such as Treg, is one donor's draw around its parent.
    """
    for name in cell_types:
        if name not in (*CELL_TYPES, *_PARENTS):
            raise unknown("cell type", name, (*CELL_TYPES, *_PARENTS))
    profiles = cell_profiles(max(n_cpgs, _POOL), CELL_TYPES)
    means = profiles[[_PARENTS.get(name, name) for name in cell_types]].set_axis(cell_types, axis=1)
    if subtypes := [name for name in cell_types if name in _PARENTS]:
        means[subtypes] = draw_donors(means[subtypes], 1)[0].to_numpy()
    panel = datasets.reference("blood_450k").index
    markers = panel.union(_markers(means, [name for name in cell_types if name not in BLOOD]), sort=False)
    return CellMoments(means, np.sqrt((donor_sd(means) ** 2).mean(axis=1)), markers, SOURCE)


def real_cohort(betas: Betas, fractions: pd.DataFrame, description: str = "A real cohort.") -> Cohort:
    """Prepare a cohort for planted effects. CpGs with missing values or no residual variance are dropped."""
    matrix, notes = check_betas(betas), list[str]()
    (fractions,) = join_samples(matrix.columns, {"fractions": fractions}, notes)
    fractions = check_fractions(fractions, notes)
    if len(fractions) <= 2 * fractions.shape[1]:
        raise InputError(f"{count(len(fractions), 'sample')} are too few to test {fractions.shape[1]} cell types.")
    matrix = matrix.select(columns=matrix.columns.get_indexer(fractions.index))
    weights = fractions.to_numpy()
    (squares,) = walk(functools.partial(_residual_squares, np.linalg.qr(weights)[0]), matrix)
    sd = pd.Series(np.sqrt(squares / (len(weights) - weights.shape[1]) / (weights**2).sum(axis=1).mean()), matrix.index)
    if not (usable := sd > 1e-8).any():
        raise InputError("Every CpG of the cohort has a missing value or no variance. Impute the betas first.")
    if not usable.all():
        warn(notes, f"Dropped {count((~usable).sum(), 'CpG')} of the cohort with a missing value or no variance.")
    return Cohort(matrix.frame(sd.index[usable]), fractions, sd[usable], description)


def _residual_squares(basis: np.ndarray, block: np.ndarray) -> tuple[np.ndarray]:
    return (((block - block @ basis @ basis.T) ** 2).sum(axis=1),)


def blood_cohort() -> Cohort:
    """500 CpGs in 658 whole bloods of Liu et al. (2013), with the omicwas package's fractions. A 2.5 MB download."""
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")
        data = rdata.read_rda(datasets.fetch("cohorts/GSE42861small.RData"))["GSE42861small"]
    names = {"CD4.": "CD4T", "CD8.": "CD8T", "Bcells": "Bcell", "mono": "Mono", "Nue": "Neu"}
    fractions = data["W"].rename(index=str, columns=lambda name: names.get(str(name), str(name)))
    betas = data["Y"].to_pandas().rename_axis(index="cpg", columns="sample")
    return real_cohort(betas, fractions, "Whole blood of GSE42861 (Liu et al. 2013), with estimated fractions.")
