"""Song and Kuan's comparison of marker selections and deconvolution algorithms, one experiment a method."""

import inspect
import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb import deconv, markers
from methnb.deconv._result import clip_and_rescale
from methnb.errors import InputError, InputWarning, choose
from methnb.evaluate.deconv_material import BASIC, OTHER_ARRAY, Library, Material
from methnb.evaluate.deconv_metrics import score_fractions
from methnb.evaluate.tables import wide
from methnb.simulate import mixtures as simulation

ALL_CPGS, FEW_CPGS = "all_cpgs", 1000
SELECTIONS: dict[str, Callable[..., pd.Index]] = {**markers.METHODS, ALL_CPGS: lambda betas, _: betas.index}
ALGORITHMS = {**deconv.METHODS, **deconv.REFERENCE_FREE}
KEYS = ["data", "setting", "library", "selection", "algorithm"]
Methods = Iterable[str] | Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Attempt:
    value: Any  # None if the input was refused
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class Trial:
    keys: tuple[str, ...]  # as KEYS
    fractions: pd.DataFrame  # NaN where nothing could be estimated
    truth: pd.DataFrame
    seconds: float
    notes: list[str]


def attempt(function: Callable[..., Any], *arguments: Any, **options: Any) -> Attempt:
    """Time a call, and keep its refusal or warnings: in a benchmark a poor fit is a result, not a fault."""
    start, value, notes = time.process_time(), None, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            value = function(*arguments, **options)
        except InputError as error:
            notes.append(str(error))
    for other in (warning for warning in caught if warning.category is not InputWarning):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    notes += [str(warning.message) for warning in caught if warning.category is InputWarning]
    return Attempt(value, time.process_time() - start, list(dict.fromkeys(notes)))


def find(what: str, methods: Methods, known: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Functions by name, from names or from a mapping of a user's own."""
    found = dict(methods) if isinstance(methods, Mapping) else {name: choose(what, name, known) for name in methods}
    if not found:
        raise InputError(f"Name at least one {what}.")
    return found


def score_trials(trials: Iterable[Trial], within: str = "sample", without: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each trial and sample (or cell type), leaving the cell types `without` out of the scores."""
    scores = {
        trial.keys: score_fractions(trial.fractions, trial.truth.drop(columns=without, errors="ignore"), within=within)
        for trial in trials
    }
    return pd.concat(scores, names=[*KEYS, within]).reset_index()


class Comparison:
    """Runs the experiments on one set of material, and selects each library's markers only once.

    The first selection, and RPC or else the first reference-based algorithm, stand for all where only one is used. A
    library of at most 1,000 CpGs is too small to select from, so there "all_cpgs" comes first.
    """

    def __init__(self, material: Material, selections: Methods, algorithms: Methods, *, rng: int = 0) -> None:
        self.material, self.seed = material, rng
        self.selections = find("selection", selections, SELECTIONS)
        if material.papers and self.selections.get("pairwise_limma") is markers.pairwise_limma:
            self.selections["pairwise_limma"] = partial(markers.pairwise_limma, signed=True)  # as in its figure
        self.small = len(material.libraries[BASIC].betas) <= FEW_CPGS
        if self.small:
            self.selections = {ALL_CPGS: SELECTIONS[ALL_CPGS], **self.selections}
        self.algorithms = find("algorithm", algorithms, ALGORITHMS)
        self.with_reference = [name for name in self.algorithms if name not in deconv.REFERENCE_FREE]
        if not self.with_reference:
            raise InputError(f"Name at least one algorithm that uses a reference: {', '.join(deconv.METHODS)}.")
        self.selection = next(iter(self.selections))
        self.algorithm = "rpc" if "rpc" in self.algorithms else self.with_reference[0]
        self.references: dict[tuple[str, str], Attempt] = {}

    def reference(self, library: str, selection: str) -> Attempt:
        """The library's reference, among the CpGs that the known mixtures have."""
        if (library, selection) not in self.references:
            built = self._build(self.material.libraries[library], selection, self.material.mixtures.index)
            self.references[library, selection] = built
        return self.references[library, selection]

    def markers(self, library: str = BASIC) -> dict[str, pd.Index]:
        """The CpGs of each selection that gave a reference."""
        built = {name: self.reference(library, name).value for name in self.selections}
        return {name: reference.index for name, reference in built.items() if reference is not None}

    def known(self, library: str = BASIC, selections: Iterable[str] | None = None) -> list[Trial]:
        """Each selection with each algorithm, on the known mixtures."""
        data = self.material.mixtures, self.material.truth
        return [
            self._trial(("known", "", library, selection, name), self.reference(library, selection), *data)
            for selection in selections or self.selections
            for name in self.algorithms
        ]

    def top_n(self, tops: Iterable[int]) -> list[Trial]:
        """The t-test with these numbers of markers a cell type, on the known mixtures."""
        data, trials = (self.material.mixtures, self.material.truth), []
        for top in dict.fromkeys(tops):
            built = self._build(self.material.libraries[BASIC], "one_vs_all_ttest", data[0].index, top=top)
            keys = ("top", str(top), BASIC, "one_vs_all_ttest")
            trials += [self._trial((*keys, name), built, *data) for name in self.with_reference]
        return trials

    def stability(self, draws: int) -> pd.DataFrame:
        """Select again from random subsets of the sorted samples: five a cell type, or all but one if that is fewer."""
        library, random = self.material.libraries[BASIC], np.random.default_rng(self.seed)
        size, data = min(5, library.labels.value_counts().min() - 1), (self.material.mixtures, self.material.truth)
        subsets = [library.labels.groupby(library.labels).sample(size, random_state=random).index for _ in range(draws)]
        rows = []
        for selection in self.leading():
            built = [self._build(library.subset(ids), selection, data[0].index) for ids in subsets]
            if not (built := [one for one in built if one.value is not None]):
                continue
            trials = [self._trial(("", str(i), "", "", self.algorithm), one, *data) for i, one in enumerate(built)]
            errors = score_trials(trials).groupby("setting")["rmse"].mean()
            lists = [set(one.value.index) for one in built]
            sizes = size, len(built), round(np.mean([*map(len, lists)])), len(set.intersection(*lists))
            rows.append((selection, *sizes, errors.min(), errors.mean(), errors.max()))
        names = [
            "selection",
            "samples a type",
            "draws",
            "markers",
            "in every draw",
            "least RMSE",
            "mean RMSE",
            "most RMSE",
        ]
        return pd.DataFrame(rows, columns=names)

    def leading(self) -> list[str]:
        """The selections of the smaller experiments."""
        return [name for name in self.selections if name in (self.selection, "glmnet_preselect")]

    def array_overlap(self) -> pd.DataFrame:
        """How far the two arrays' libraries choose the same markers, among the CpGs that both have."""
        from scipy.stats import hypergeom

        libraries = [self.material.libraries[name] for name in (BASIC, OTHER_ARRAY)]
        common, rows = libraries[0].betas.index.intersection(libraries[1].betas.index), []
        for selection in self.leading():
            first, second = (self._build(library, selection, common).value for library in libraries)
            if first is not None and second is not None:
                sizes = len(common), len(first), len(second)
                shared = first.index.isin(second.index).sum()
                rows.append(
                    (
                        selection,
                        *sizes,
                        shared,
                        sizes[1] * sizes[2] / sizes[0],
                        hypergeom.logsf(shared - 1, *sizes) / np.log(10),
                    )
                )
        names = ["selection", "common CpGs", "basic markers", "450k markers", "shared", "expected by chance", "log10 p"]
        return pd.DataFrame(rows, columns=names)

    def simulated(self, extra: str, models: Iterable[str], grid: str, *, n_fractions: int, n_sets: int) -> list[Trial]:
        """Mixtures with the `extra` type at each level of a grid. Half of each type's samples build the references,
        and the other half the donors, who are the same at every level.

        The library without that type is tried on the "range" grid only.
        """
        library, random = self.material.libraries[f"with {extra}"], np.random.default_rng(self.seed)
        shuffled = library.labels.sample(frac=1, random_state=random)
        odd = shuffled.groupby(shuffled).cumcount() % 2 == 1
        builders, donors = shuffled[~odd], shuffled[odd]
        halves = {BASIC: builders[builders != extra]} if grid == "range" else {}
        halves[f"with {extra}"] = builders
        built = {name: self._build(library.subset(half.index), self.selection) for name, half in halves.items()}
        if donors.value_counts().min() < 2 or any(one.value is None for one in built.values()):
            return []
        cpgs = pd.concat([one.value for one in built.values()]).index.unique()
        values, trials = library.betas.loc[cpgs, donors.index], []
        for level in choose("grid", grid, simulation.LEVELS):
            setting = "-".join(f"{bound:g}" for bound in np.atleast_1d(level))
            fractions = simulation.draw_fractions(
                donors.sort_values().unique(), extra, level, n=n_fractions, rng=random
            )
            for model in models:
                data = simulation.known_mixtures(values, donors, fractions, model=model, n_sets=n_sets, rng=self.seed)
                for name, algorithm in itertools.product(built, self.with_reference):
                    keys = (f"{extra} {model}", setting, name, self.selection, algorithm)
                    trials.append(self._trial(keys, built[name], *data))
        return trials

    def pure(self, extra: str) -> pd.DataFrame:
        """Selections x algorithms: the mean fraction of `extra` in its own spare samples, where the truth is 1."""
        betas = self.material.spare[extra]
        truth, shares = pd.DataFrame({extra: 1.0}, betas.columns), {}
        for keys in itertools.product(self.leading(), self.with_reference):
            shares[keys] = (
                self._trial(keys, self.reference(f"with {extra}", keys[0]), betas, truth).fractions[extra].mean()
            )
        return wide(pd.Series(shares)).rename_axis("selection")

    def matched(self) -> list[Trial]:
        """EPIC estimates of the basic cell types against 450k estimates. Each array gets its own markers."""
        if self.material.matched is None:
            return []
        (epic, older, tissue), trials = self.material.matched, []
        blank = pd.DataFrame(np.nan, epic.columns, self.material.truth.columns)
        for name in [BASIC, *(f"with {extra}" for extra in self.material.extras[:1])]:
            ours, theirs = (self._build(self.material.libraries[name], self.selection, b.index) for b in (epic, older))
            for algorithm, (kind, own) in itertools.product(self.with_reference, tissue.groupby(tissue)):
                keys, ids = ("matched", kind, name, self.selection, algorithm), own.index
                standard = self._trial(keys, theirs, older[ids], blank.loc[ids]).fractions[blank.columns]
                trials.append(self._trial(keys, ours, epic[ids], standard))
        return trials

    def alternatives(self) -> pd.DataFrame:
        """Scores x cell types: the Spearman correlation with the truth over the known mixtures."""
        library, betas, truth = self.material.libraries[BASIC], self.material.mixtures, self.material.truth
        found = {
            self.algorithm: self._trial(
                (self.algorithm,), self.reference(BASIC, self.selection), betas, truth
            ).fractions
        }
        found["class probabilities"] = attempt(deconv.class_probabilities, betas, *library, rng=self.seed).value
        sets = attempt(markers.marker_sets, *library).value or {}
        for method in ("estimate", "ssgsea", "mcp_counter"):
            found[method] = attempt(deconv.enrichment_scores, betas, sets, method=method).value
        scores = {
            name: score_fractions(one, truth, within="cell_type") for name, one in found.items() if one is not None
        }
        return pd.DataFrame({name: one["spearman"] for name, one in scores.items()}).T.rename_axis("score")

    def _seeded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, rng=self.seed) if "rng" in inspect.signature(function).parameters else function

    def _build(self, library: Library, selection: str, available: pd.Index | None = None, **options: Any) -> Attempt:
        select = self._seeded({**SELECTIONS, **self.selections}[selection])
        return attempt(markers.build_reference, *library, select=select, available=available, **options)

    def _trial(self, keys: tuple[str, ...], reference: Attempt, betas: pd.DataFrame, truth: pd.DataFrame) -> Trial:
        done = reference if reference.value is None else attempt(self._fractions, keys[-1], betas, reference.value)
        return Trial(keys, truth * np.nan if done.value is None else done.value, truth, done.seconds, done.notes)

    def _fractions(self, name: str, betas: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
        """As in the paper, reference-free methods start from the reference's CpGs and are named after RPC's result."""
        method = self._seeded(self.algorithms[name])
        if name in self.with_reference:
            return method(betas, reference).fractions
        options = {"bound_negative": True} if name == "csdeconv" else {}
        found = method(betas, reference.shape[1], cpgs=reference.index, **options).fractions
        found[:] = clip_and_rescale(found.to_numpy())
        return deconv.match_components(found, deconv.rpc(betas, reference).fractions)
