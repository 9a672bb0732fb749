"""A user's files as one cohort: betas, sample sheet and cell fractions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from methnb import datasets, deconv, io, preprocess, simulate
from methnb.core import Deconvolution, Matrix, check_betas, merge_cell_types
from methnb.core.ids import match_ids
from methnb.errors import InputError, choose, count
from methnb.io.store import is_store, open_betas
from methnb.simulate.example import SOURCE

DETECTION_STEPS = {"detection", "champ"}
PROBE_FILTERS = {"autosomes": True, "cg_only": True}


@dataclass(frozen=True)
class Cohort:
    betas: Matrix
    samples: pd.DataFrame
    source: str
    truth: pd.DataFrame | None = None  # the planted effects of simulated data
    fractions: pd.DataFrame | None = None
    deconvolution: Deconvolution | None = None  # None if the fractions were given
    reference: str = ""
    steps: Sequence[str] = ()  # of preprocessing
    probes: pd.DataFrame | None = None  # chromosome, position and genes by CpG
    notes: list[str] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        """The example, or files from `01_simulation`, whose sample sheet says so."""
        return self.truth is not None or "simulated" in self.samples.columns

    def with_hidden_ids(self) -> "Cohort":
        """Number the samples, so that no later message or figure can name one."""
        aliases = pd.Index([f"sample {number + 1}" for number in range(self.betas.shape[1])])

        def renamed(table: pd.DataFrame) -> pd.DataFrame:
            found = match_ids(table.index, self.betas.columns)
            return table.set_axis([aliases[at] if at >= 0 else f"row {row + 1}" for row, at in enumerate(found)])

        fractions = None if self.fractions is None else renamed(self.fractions)
        betas = replace(self.betas, columns=aliases, notes=())
        notes = [note.partition(": '")[0].rstrip(".") + "." for note in self.notes]
        return replace(self, betas=betas, samples=renamed(self.samples), fractions=fractions, notes=notes)


def load_cohort(
    betas: str,
    samples: str,
    fractions: str = "",
    *,
    id_column: str = "",
    scale: str = "beta",
    detection_p: float = 0.01,
    steps: Sequence[str] = (),
    annotation: str = "",
    seed: int = 0,
) -> Cohort:
    """Read and preprocess a study; without any file, simulate the example.

    `betas` is a matrix, a store or a folder of IDATs. `steps` are those of `mn.preprocess.recipe`.
    """
    steps = preprocess.check_steps(steps)
    if not (betas or samples or fractions):
        example = simulate.example_study(rng=seed)
        matrix = check_betas(preprocess.recipe(example.betas, steps, annotation=annotation) if steps else example.betas)
        return Cohort(matrix, example.samples, SOURCE, example.truth, steps=steps, notes=list(matrix.notes))
    if not (betas and samples):
        raise InputError(
            f"Your own study needs both betas and samples, but {'samples' if betas else 'betas'} is unset."
        )
    for small in filter(None, (samples, fractions)):
        io.tables.locate(small)  # a mistyped path fails before the long read
    matrix = check_betas(_read(betas, scale, detection_p, steps, annotation))
    sheet = io.read_samples(samples, ids=matrix.columns, id_column=id_column or None)
    given = io.read_fractions(fractions, ids=matrix.columns) if fractions else None
    names = Path(betas).name, Path(samples).name
    notes = [
        f"Read {count(len(matrix), 'CpG')} x {count(matrix.shape[1], 'sample')} from {names[0]}.",
        f"Read {count(len(sheet), 'row')} from {names[1]}, with the ids in {sheet.index.name or 'the row names'}.",
        *matrix.notes,
    ]
    return Cohort(
        matrix, sheet, f"Betas from {names[0]}, samples from {names[1]}.", fractions=given, steps=steps, notes=notes
    )


def _read(path: str, scale: str, detection_p: float, steps: Sequence[str], annotation: str) -> pd.DataFrame | Matrix:
    if is_store(path):
        if steps or scale != "beta":
            raise InputError("A store is analysed as it is. Convert its scale, or preprocess it, before it is written.")
        return open_betas(path)
    if Path(path).is_dir():
        arrays = io.read_idats(path, manifest=annotation if Path(annotation).is_file() else "")
        betas, known = arrays.betas, {"detection_p": arrays.detection_p, "beads": arrays.beads}
        steps = steps if DETECTION_STEPS & set(steps) else ["detection", *steps]
        return preprocess.recipe(betas, steps, annotation=arrays.annotation, detection_threshold=detection_p, **known)
    if DETECTION_STEPS & set(steps):
        betas, pvalues = io.read_betas(path, scale=scale), io.read_detection_p(path)
    else:
        betas, pvalues = io.read_betas(path, scale=scale, detection_p=detection_p), None
    options: dict[str, Any] = {"detection_p": pvalues, "annotation": annotation, "detection_threshold": detection_p}
    return preprocess.recipe(betas, steps, **options) if steps else betas


def add_fractions(
    cohort: Cohort,
    reference: str = "",
    *,
    algorithm: str = "rpc",
    fine_reference: str = "",
    split: str = "IC",
    merge: Sequence[str] = (),
    drop: Sequence[str] = (),
) -> Cohort:
    """Estimate the fractions unless they were given. An item of `merge` reads "Gran=Neu+Eos"."""
    method = choose("deconvolution algorithm", algorithm, deconv.METHODS)
    reference = reference or ("" if cohort.truth is None else "blood_450k")
    if (cohort.fractions is None) != bool(reference):
        raise InputError(
            "Give either a reference that suits the tissue (such as blood_450k, blood_epic or a file) or ready "
            f"fractions, but {'not both' if reference else 'one of them is needed'}."
        )
    result, fractions = None, cohort.fractions
    if fractions is None:
        panel = datasets.reference(reference)
        if fine_reference:
            result = deconv.hepidish(
                cohort.betas, panel, datasets.reference(fine_reference), split=split, method=method
            )
        else:
            result = method(cohort.betas, panel)
        fractions = result.fractions
    notes = list(cohort.notes)
    if merge or drop:
        groups = {}
        for item in merge:
            name, _, parts = item.rpartition("=")
            groups[(name or parts).strip()] = [part.strip() for part in parts.split("+")]
        fractions = merge_cell_types(fractions, groups, drop=drop)
        notes.append(f"Regrouped the cell types: {', '.join([*merge, *(f'without {name}' for name in drop)])}.")
    used = " and ".join(Path(name).name for name in (reference, fine_reference) if name)
    return replace(cohort, fractions=fractions, deconvolution=result, reference=used, notes=notes)


def filter_probes(cohort: Cohort, filters: Sequence[str] = (), *, exclude: str = "", annotation: str = "") -> Cohort:
    """Restrict the CpGs to be tested, and annotate them. It follows deconvolution, so reference probes survive."""
    chosen: dict[str, Any] = {name: choose("probe filter", name, PROBE_FILTERS) for name in filters}
    known = datasets.probe_annotation(annotation) if annotation else None
    betas, notes = cohort.betas, list(cohort.notes)
    if chosen or exclude:
        keep = preprocess.keep_probes(betas.index, annotation=known, exclude=exclude or (), notes=notes, **chosen)
        betas = betas.select(rows=betas.index.get_indexer(keep))
    if known is not None:
        notes.append(f"Positions and genes come from {known.attrs['source']}.")
        known = known.filter(["chrom", "position", "genes"]).astype(
            {"position": "Int64"} if "position" in known else {}
        )
    return replace(cohort, betas=betas, probes=known, notes=notes)
