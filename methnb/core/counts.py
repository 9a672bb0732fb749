"""Read counts of bisulfite or long-read sequencing: their checks, filters, and the inputs of a test."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core.blocks import walk
from methnb.core.design import Design, build_design
from methnb.core.ids import check_unique, join_samples
from methnb.core.matrix import Betas, Matrix, as_matrix
from methnb.errors import InputError, count, listing, warn

NEARLY_EMPTY = 0.1  # of the median sample's covered sites


class Counts:
    """Methylated and total reads, each sites x samples, with the `chrom` and 1-based `position` of each site.

    The three tables share their index, and are joined by it. A missing count means no reads. Sites are put in
    genomic order. The counts may be `Matrix` objects over a store; those marked `checked` are not read here.

    >>> sites = pd.DataFrame({"chrom": "chr1", "position": [30, 10]})
    >>> counts = Counts(sites, pd.DataFrame({"a": [1, 0]}), pd.DataFrame({"a": [4, 0]}))
    >>> counts.ratios()["a"].tolist()
    [nan, 0.25]
    """

    def __init__(self, sites: pd.DataFrame, methylated: Betas, coverage: Betas, *, notes: Iterable[str] = ()) -> None:
        self.notes = list(notes)
        self.sites = _sorted_sites(sites)
        samples = as_matrix(coverage, "total counts").columns
        self.methylated = _aligned(methylated, self.sites.index, samples, "methylated counts")
        self.coverage = _aligned(coverage, self.sites.index, samples, "total counts")
        if not all(isinstance(table, Matrix) and table.checked for table in (methylated, coverage)):
            self._check_values()

    @property
    def index(self) -> pd.Index:
        return self.sites.index

    @property
    def columns(self) -> pd.Index:
        return self.coverage.columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.columns)

    def __len__(self) -> int:
        return len(self.sites)

    def __repr__(self) -> str:
        return "\n".join([f"Counts: {count(len(self), 'site')} x {count(len(self.columns), 'sample')}", *self.notes])

    def matrices(self, samples: pd.Index | None = None) -> tuple[Matrix, Matrix]:
        """The methylated and total counts of these samples, or of all, for `walk`."""
        columns = None if samples is None else self.columns.get_indexer(samples)
        return as_matrix(self.methylated).select(columns=columns), as_matrix(self.coverage).select(columns=columns)

    def ratios(self, sites: Any = None) -> pd.DataFrame:
        """Methylated over total reads at the named sites, or at all; NaN without reads."""
        methylated, coverage = (matrix.frame(sites) for matrix in self.matrices())
        return methylated / coverage.where(coverage > 0)

    def summary(self) -> pd.DataFrame:
        """For each sample: its covered sites, their mean depth and the share of reads that are methylated."""
        covered, reads, methylated = walk(_totals, *self.matrices(), sums=3)
        table = pd.DataFrame({"sites": covered, "mean_depth": reads, "methylation": methylated}, self.columns)
        return table.assign(mean_depth=table["mean_depth"] / covered, methylation=methylated / table["mean_depth"])

    def filter(
        self, groups: pd.Series | None = None, *, min_coverage: int = 5, max_coverage: int = 500, min_samples: int = 2
    ) -> "Counts":
        """Blank the cells with too few or too many reads, and keep the sites with `min_samples` left in each group.

        `groups` has a label for each sample id; samples without one are dropped. The defaults are those of Budkina
        et al. (2023). Sites keep their ids.
        """
        notes = list(self.notes)
        if not 0 <= min_coverage <= max_coverage:
            raise InputError(f"min_coverage ({min_coverage}) must lie between 0 and max_coverage ({max_coverage}).")
        labels = pd.Series("all", self.columns) if groups is None else groups
        (sheet,) = join_samples(self.columns, {"groups": pd.Series(labels).dropna().to_frame("group")}, notes)
        members = pd.get_dummies(sheet["group"].astype(object)).to_numpy(np.float64)
        reads = self.matrices(sheet.index)
        blanked = (_Blanked(matrix, reads[1], min_coverage, max_coverage) for matrix in reads)
        tables = [Matrix(values, self.index, sheet.index, checked=True) for values in blanked]
        (keep,) = walk(partial(_enough, members, min_samples), tables[1], label="Filtering")
        rule = f"{min_coverage} to {max_coverage} reads in at least {count(min_samples, 'sample')}"
        rule += "" if groups is None else " of each group"
        if not keep.any():
            raise InputError(f"No site has {rule}. Lower min_coverage or min_samples.")
        notes.append(f"Kept {keep.sum():,} of {count(len(keep), 'site')}: those with {rule}.")
        kept: list[Any] = [table.select(rows=np.flatnonzero(keep)) for table in tables]
        if isinstance(self.coverage, pd.DataFrame):
            kept = [pd.DataFrame(walk(_as_integers, table)[0], table.index, table.columns) for table in kept]
        return Counts(self.sites[keep].set_axis(kept[0].index), *kept, notes=notes)

    def _check_values(self) -> None:
        odd, excess, covered = walk(_faults, *self.matrices(), sums=3, label="Checking counts")
        if odd.any():
            raise InputError(
                f"The counts of {listing(self.columns[odd > 0])} are not all whole numbers from 0 up. Give numbers of "
                "reads, not ratios or percentages."
            )
        if excess.any():
            raise InputError(
                f"In {listing(self.columns[excess > 0])}, more reads are methylated than the coverage holds. Give the "
                "methylated reads first, then the total: methylated plus unmethylated."
            )
        if not covered.any():
            raise InputError("The coverage is 0 everywhere.")
        if (sparse := covered <= NEARLY_EMPTY * np.median(covered)).any():
            message = f"Nearly empty: {listing(self.columns[sparse])}, with reads at no more than"
            warn(self.notes, f"{message} {covered[sparse].max():,} of {count(len(self), 'site')}.")


@dataclass(frozen=True)
class _Blanked:
    """Rows of counts, read with 0 wherever the coverage is out of bounds."""

    counts: Matrix
    coverage: Matrix
    low: int
    high: int

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        counts, coverage = (self._read(matrix, rows) for matrix in (self.counts, self.coverage))
        return np.where((coverage >= self.low) & (coverage <= self.high), counts, 0)

    @staticmethod
    def _read(matrix: Matrix, rows: slice | np.ndarray) -> np.ndarray:
        values = matrix.values[rows if matrix.row_positions is None else matrix.row_positions[rows]]
        return values if matrix.column_positions is None else values[:, matrix.column_positions]


def chromosome_order(name: str) -> tuple[int, str]:
    """A key that sorts chr2 before chr10, and is the same for chr1 and 1, or for chrM and MT."""
    bare = re.sub(r"^chr", "", name.casefold())
    return (int(bare), "") if bare.isdecimal() else (2**31, "m" if bare == "mt" else bare)


def site_keys(chromosome: np.ndarray, position: np.ndarray) -> np.ndarray:
    """One number for each site, from chromosome codes: it ascends along the genome and leaps between chromosomes."""
    return (chromosome.astype(np.int64) << 40) + position


def _sorted_sites(sites: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(sites, pd.DataFrame) or not {"chrom", "position"} <= set(sites.columns) or sites.empty:
        raise InputError("The sites must be a DataFrame with the columns 'chrom' and 'position', and at least one row.")
    check_unique(sites.index, "site ids")
    position = pd.to_numeric(sites["position"], errors="coerce").to_numpy()
    whole = position.dtype.kind in "iu" or (position % 1 == 0).all()
    if sites["chrom"].hasnans or not whole or position.min() < 0 or position.max() >= 2**31:
        raise InputError("Every site needs a chromosome, and a position that is a whole number from 0 to 2³¹.")
    codes, found = pd.factorize(sites["chrom"])
    names = [str(name) for name in found]
    if len({chromosome_order(name) for name in names}) < len(names):
        raise InputError(f"The sites spell a chromosome in two ways, such as chr1 and 1: {listing(names)}. Use one.")
    chrom = pd.Categorical.from_codes(codes, names)
    if (np.diff(chrom.codes) < 0).any():
        chrom = chrom.reorder_categories(sorted(names, key=chromosome_order))
    sites = sites.assign(chrom=chrom, position=position.astype(np.int32, copy=False))
    keys = site_keys(chrom.codes, sites["position"].to_numpy())
    if (keys[1:] <= keys[:-1]).any():
        sites = sites.iloc[np.argsort(keys, kind="stable")]
        if len(twice := sites[sites.duplicated(["chrom", "position"])].head(3)):
            places = twice["chrom"].astype(str) + ":" + twice["position"].astype(str)
            raise InputError(f"There are duplicate sites, such as {listing(places)}. Sum their counts, or keep one.")
    return sites


def _aligned(table: Betas, sites: pd.Index, samples: pd.Index, what: str) -> Betas:
    matrix = as_matrix(table, what)
    check_unique(matrix.columns, f"sample ids in the {what}")
    for axis, ours, wanted in (("columns", matrix.columns, samples), ("rows", matrix.index, sites)):
        if not ours.equals(wanted):
            check_unique(ours, f"ids in the {what}")
            if len(odd := ours.symmetric_difference(wanted, sort=False)):
                raise InputError(f"The {axis} of the {what} differ from those of the other tables in {listing(odd)}.")
            matrix = matrix.select(**{axis: ours.get_indexer(wanted)})
    if isinstance(table, Matrix):
        return matrix
    values = matrix.piece(0, len(matrix)).view()
    values = np.where(np.isnan(values), 0, values) if values.dtype.kind == "f" else values
    return pd.DataFrame(values, sites, samples, copy=False)


def _faults(x: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, ...]:
    odd = (x != np.floor(x)) | (n != np.floor(n)) | (x < 0) | (n < 0) | (n >= 2**31)
    return odd.sum(axis=0), (x > n).sum(axis=0), (n > 0).sum(axis=0)


def _totals(x: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, ...]:
    return (n > 0).sum(axis=0), n.sum(axis=0), x.sum(axis=0)


def _enough(members: np.ndarray, least: int, n: np.ndarray) -> tuple[np.ndarray]:
    return (((n > 0) @ members).min(axis=1) >= least,)


def _as_integers(values: np.ndarray) -> tuple[np.ndarray]:
    return (values.astype(np.int32),)


@dataclass(frozen=True)
class CountInputs:
    sites: pd.DataFrame
    reads: tuple[Matrix, Matrix]  # methylated and total
    members: np.ndarray  # samples x levels of 0 and 1: the control, the case, then any others
    design: Design
    notes: list[str]

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Chromosome codes and positions, for `site_keys`."""
        return self.sites["chrom"].array.codes, self.sites["position"].to_numpy()

    @property
    def chromosome_edges(self) -> list[int]:
        return [0, *(np.flatnonzero(np.diff(self.places[0])) + 1).tolist(), len(self.sites)]


def count_inputs(method: str, counts: Counts, samples: pd.DataFrame, *, all_levels: bool, **model: Any) -> CountInputs:
    """Inputs of a test on counts. Without `all_levels`, only the samples of the control and the case are kept."""
    if not isinstance(counts, Counts):
        raise InputError(f"{method} needs read counts, as from mn.io.read_counts, not {type(counts).__name__}.")
    notes = list(counts.notes)
    (sheet,) = join_samples(counts.columns, {"sample sheet": samples}, notes)
    design = build_design(sheet, notes, **model)
    design.require_groups(method)
    coded = design.phenotype.to_numpy()
    order = sorted(range(coded.shape[1]), key=lambda level: level not in design.tested)
    members = np.column_stack([1 - coded.sum(axis=1), coded[:, order]])
    used = design.samples
    if not all_levels:
        design.require_one_contrast(method)
        if (other := ~members[:, :2].any(axis=1)).any():
            notes.append(f"{method} compares two groups, and leaves out {count(other.sum(), 'sample')} of the others.")
        members, used = members[~other, :2], used[~other]
    if members.sum(axis=0)[:2].min() < 2:
        warn(notes, "A group has no replicates, so differences between its individuals cannot be told from effects.")
    return CountInputs(counts.sites, counts.matrices(used), members, design, notes)
