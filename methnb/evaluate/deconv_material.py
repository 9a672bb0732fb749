"""The data of a deconvolution benchmark: simulated, from GEO, or from files."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from methnb import io, markers
from methnb.core import check_fractions, join_samples
from methnb.core.variables import find_column
from methnb.datasets import geo
from methnb.errors import InputError, count, listing, warn
from methnb.markers._sorted import sorted_cells
from methnb.simulate import profiles

Pair = tuple[str, str]
BASIC, OTHER_ARRAY = "basic", "450k"
EXTRA_SAMPLES = 10  # of an added cell type that enter its library; the rest are kept for testing


class Library(NamedTuple):
    betas: pd.DataFrame
    labels: pd.Series

    def subset(self, ids: pd.Index) -> "Library":
        return Library(self.betas[ids], self.labels[ids])


class Matched(NamedTuple):
    """The same samples on two arrays."""

    epic: pd.DataFrame
    older: pd.DataFrame
    tissue: pd.Series


@dataclass
class Material:
    """Sorted libraries by name ("basic", "with <type>" for each of `extras`, "450k"), and what to test them on."""

    source: str
    libraries: dict[str, Library]
    mixtures: pd.DataFrame
    truth: pd.DataFrame
    simulated: bool = False
    papers: bool = False  # the data are Song and Kuan's, so that their numbers may stand beside ours
    extras: list[str] = field(default_factory=list)
    spare: dict[str, pd.DataFrame] = field(default_factory=dict)  # pure samples of an extra type, in no library
    matched: Matched | None = None

    def extend(self, added: Library, rng: np.random.Generator) -> None:
        """Make one more library for each cell type of `added`."""
        basic = self.libraries[BASIC]
        if len(twice := set(added.labels) & set(basic.labels)):
            raise InputError(
                f"The extra cells must be of other types than the sorted ones, but both have {listing(twice)}."
            )
        for name, own in added.labels.groupby(added.labels, sort=False):
            ids = own.index[rng.permutation(len(own))]
            extended = markers.extend_library(*basic, added.betas[ids[:EXTRA_SAMPLES]], name)
            self.libraries[f"with {name}"] = Library(*extended)
            self.extras.append(name)
            if len(ids) > EXTRA_SAMPLES:
                self.spare[name] = added.betas[ids[EXTRA_SAMPLES:]]

    def describe(self) -> pd.DataFrame:
        """Each library's number of CpGs, and of samples of each cell type."""
        rows = {
            name: {"CpGs": len(betas), **labels.value_counts(sort=False)}
            for name, (betas, labels) in self.libraries.items()
        }
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="library"))


def simulated_material(n_cpgs: int, rng: int = 0) -> Material:
    """The paper's design in small. Every mixture and matched sample has a donor of its own."""
    if n_cpgs < 2000:
        raise InputError(f"n_cpgs must be at least 2,000 to leave markers to choose from, not {n_cpgs}.")
    random = np.random.default_rng(rng)
    means = profiles.cell_profiles(n_cpgs, [*profiles.BLOOD, "Epi", "cfDNA"], reference="blood_epic", rng=random)
    blood = means[list(profiles.BLOOD)]
    older = means.index[random.random(n_cpgs) < 0.52]
    probe_bias = pd.Series(random.normal(0, 0.02, len(older)), older)

    def mixed(fractions: pd.DataFrame) -> pd.DataFrame:
        donors = (profiles.draw_donors(means[fractions.columns], 1, rng=random)[0] for _ in fractions.index)
        values = [donor.to_numpy() @ row for donor, row in zip(donors, fractions.to_numpy(), strict=True)]
        return pd.DataFrame(np.column_stack(values), means.index, fractions.index)

    def measured(betas: pd.DataFrame) -> pd.DataFrame:
        return (betas + random.normal(0, 0.01, betas.shape)).clip(0, 1)

    def on_450k(betas: pd.DataFrame) -> pd.DataFrame:
        return measured(betas.loc[older].add(probe_bias, axis=0))

    truth = pd.DataFrame(random.dirichlet(np.full(6, 3), 12), [f"mixture_{i + 1}" for i in range(12)], blood.columns)
    other, other_labels = profiles.draw_donors(blood, 6, rng=random)
    libraries = {
        BASIC: Library(*profiles.draw_donors(blood, 6, rng=random)),
        OTHER_ARRAY: Library(on_450k(other), other_labels),
    }
    material = Material(profiles.SOURCE, libraries, measured(mixed(truth)), truth, simulated=True)
    material.extend(
        Library(*profiles.draw_donors(means[["Epi", "cfDNA"]], {"Epi": 10, "cfDNA": 22}, rng=random)), random
    )

    tissue = pd.Series({f"{name}_{i + 1}": name for name in ("blood", "saliva") for i in range(6)})
    epithelial = (tissue == "saliva") * random.uniform(0.2, 0.6, 12)
    immune = pd.DataFrame(random.dirichlet([2, 6, 4, 3, 24, 2], 12), tissue.index, blood.columns)
    tissues = mixed(immune.mul(1 - epithelial, axis=0).assign(Epi=epithelial))
    material.matched = Matched(measured(tissues), on_450k(tissues), tissue)
    return material


def load_material(
    *,
    cells: Pair,
    mixtures: Pair,
    extra: Pair = ("", ""),
    older: Pair = ("", ""),
    matched: Pair = ("", ""),
    label: str = "",
    n_cpgs: int = 20_000,
    rng: int = 0,
) -> Material:
    """Read each part from a pair of sources; with none at all, simulate `n_cpgs`.

    `cells`, `extra` and `older` are sorted betas and their sample sheet, whose column `label` (by default cell_type)
    names the types. `mixtures` is betas and true fractions. `matched` is betas on EPIC and on 450k. The first of each
    pair may be a GEO series instead.
    """
    if not any([*cells, *mixtures, *extra, *older, *matched]):
        return simulated_material(n_cpgs, rng)
    if not cells[0] or not mixtures[0]:
        raise InputError("Give both sorted_cells and mixtures, or no data at all to simulate everything.")
    basic = _library(*cells, label)
    betas, truth = _mixtures(*mixtures)
    if len(strangers := truth.columns.difference(basic.labels)):
        raise InputError(
            f"The truth has {listing(strangers)}, but the sorted cells only {listing(basic.labels.unique())}. "
            "Spell the cell types alike."
        )
    parts = {"Sorted cells": cells, "mixtures": mixtures, "extra cells": extra, "450k cells": older, "matched": matched}
    source = "; ".join(f"{what}: {Path(pair[0]).name}" for what, pair in parts.items() if pair[0]) + "."
    series = [(cells, "GSE110554"), (mixtures, "GSE110554"), (extra, "GSE122126"), (matched, "GSE111165")]
    papers = all(pair[0].upper() in ("", accession) for pair, accession in series)
    material = Material(source, {BASIC: basic}, betas, truth, papers=papers)
    if older[0]:
        material.libraries[OTHER_ARRAY] = other = _library(*older, label)
        if len(lacking := truth.columns.difference(other.labels)):
            raise InputError(f"The 450k cells lack {listing(lacking)}. Label them as the sorted cells are labelled.")
    if extra[0]:
        material.extend(_library(*extra, label), np.random.default_rng(rng))
    if matched[0]:
        material.matched = _matched(*matched)
    if len(shared := betas.columns.intersection(basic.labels.index)):
        warn([], f"{listing(shared)} are among both the sorted cells and the mixtures, which flatters every method.")
    return material


def _is_series(source: str) -> bool:
    return bool(re.fullmatch(r"GSE\d+", source, re.IGNORECASE))


def _library(source: str, sheet: str, label: str) -> Library:
    if _is_series(source):
        betas, labels = geo.sorted_cells(source, key=None if source.upper() in geo.SORTED else label)
    elif not sheet:
        raise InputError(f"The sorted cells in {source} need a sample sheet that names their cell types.")
    else:
        betas = io.read_betas(source)
        samples = io.read_samples(sheet, ids=betas.columns)
        labels = samples[find_column(samples, label or "cell_type")]
    cells = sorted_cells(betas, labels, least_types=1)
    return Library(cells.betas.frame(), pd.Series(cells.types[cells.codes], cells.betas.columns))


def _mixtures(source: str, fractions: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    if _is_series(source):
        return geo.mixtures(source)
    if not fractions:
        raise InputError(f"The mixtures in {source} need their true fractions: give true_fractions.")
    betas = io.read_betas(source)
    table = io.read_samples(fractions, ids=betas.columns).select_dtypes("number")
    (truth,) = join_samples(betas.columns, {"true fractions": table}, [])
    truth = check_fractions(truth / 100 if truth.sum(axis=1).median() > 50 else truth, [])
    return betas[truth.index], truth


def _matched(source: str, older: str) -> Matched:
    if _is_series(source):
        (epic, tissue), (other, _) = (_by_donor(geo.load(source, platform=name)) for name in (geo.EPIC, geo.HM450))
    elif not older:
        raise InputError("Matched samples need their betas on both arrays: give matched_450k too.")
    else:
        epic, other = io.read_betas(source), io.read_betas(older)
        tissue = pd.Series("all", epic.columns)
    if not len(both := epic.columns.intersection(other.columns)):
        raise InputError(
            f"No sample is on both arrays: EPIC has {listing(epic.columns, 3)} of {count(epic.shape[1], 'sample')}, "
            f"and 450k {listing(other.columns, 3)}. Give two files with the same sample ids, or none."
        )
    return Matched(epic[both], other[both], tissue[both])


def _by_donor(series: geo.Series) -> tuple[pd.DataFrame, pd.Series]:
    """The first blood and saliva sample of each subject, named so that they match between arrays."""
    subject, tissue = (series.samples[find_column(series.samples, key)].astype(str) for key in ("subject", "tissue"))
    tissue = tissue.str.casefold().str.extract("(blood|saliva)", expand=False).dropna()
    names = (subject[tissue.index] + " " + tissue).drop_duplicates()
    return series.betas[names.index].set_axis(names, axis=1), tissue[names.index].set_axis(names)
