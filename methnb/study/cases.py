"""What the four case studies share: one way in from GEO, from files or from a stand-in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from methnb import deconv, io, markers, preprocess
from methnb.core import check_betas
from methnb.core.variables import find_column, level_key
from methnb.datasets import geo
from methnb.errors import InputError, count, listing, unknown
from methnb.report import Report, join
from methnb.simulate.cases import StandIn
from methnb.study import published
from methnb.study.cohort import Cohort, add_fractions, load_cohort
from methnb.study.plan import Analysis, plan_analyses

STAND_IN = (
    "A stand-in with the design of {}: invented samples and effects, on a real blood reference and baseline. It shows "
    "the analysis and says nothing about the disease. The profile 'paper' analyses the series itself."
)


@dataclass(frozen=True)
class Case:
    cohort: Cohort
    paper: str  # the accession, if the data are the paper's series; else empty
    stand_in: StandIn | None

    @property
    def planted(self) -> dict[str, pd.Index]:
        """The CpGs with a simulated effect, in each cell type that has some."""
        effects = {} if self.cohort.truth is None else dict(self.cohort.truth.items())
        return {str(name): column.index[column != 0] for name, column in effects.items() if column.any()}

    def quote(self, report: Report, topic: str) -> None:
        """Show what the paper says on a topic, if the data are its own."""
        if self.paper:
            report.text(f"In the paper, {published.SENTENCES[self.paper][topic]}")


def load_case(
    report: Report,
    paper: str,
    stand_in: Callable[[], StandIn],
    *,
    keys: Mapping[str, str],
    series: str = "",
    betas: str = "",
    samples: str = "",
    fractions: str = "",
    link: str = "",
    steps: Sequence[str] = (),
    annotation: str = "",
    detection_p: str = "",
    detection_threshold: float = 0.01,
) -> Case:
    """Read the GEO `series`, or the files, or else simulate; then preprocess, and label the report.

    `paper` is the accession that the notebook is about. `keys` maps each needed column of the sample sheet to a
    level that it must have, or to ""; these are checked before anything slow. With `series`, `samples` replaces
    GEO's sample sheet. `detection_p` is a file of p-values, for betas whose own table has none.
    """
    if series and betas:
        raise InputError("Give either a GEO series or a file of betas: set the other to ''.")
    steps = preprocess.check_steps(steps)
    # Failed values are masked on reading, unless a step does so at its place in the order.
    as_step = bool({"detection", "champ"} & set(steps)) and not (betas and Path(betas).is_dir())
    if detection_p and not as_step:
        raise InputError("A file of detection p-values needs the preprocessing step 'detection'.")
    threshold: Any = None if as_step else detection_threshold
    simulated, table = None, None
    if series:
        sheet = io.read_samples(samples) if samples else None
        _check_keys(geo.samples(series) if sheet is None else sheet, keys)
        table = geo.load(series, link=link or None, sheet=sheet, detection_p=threshold)
        matrix = check_betas(table.betas)
        given = io.read_fractions(fractions, ids=matrix.columns) if fractions else None
        size = f"Read {count(len(matrix), 'CpG')} x {count(matrix.shape[1], 'sample')} from {table.path.name}."
        cohort = Cohort(matrix, table.samples, f"{table.source}.", fractions=given, notes=[size, *matrix.notes])
    elif betas or samples or fractions:
        cohort = load_cohort(betas, samples, fractions, detection_p=threshold, annotation=annotation)
    else:
        simulated = stand_in()
        cohort = Cohort(check_betas(simulated.betas), simulated.samples, STAND_IN.format(paper), simulated.effects)
    report.data(cohort.source, simulated=cohort.simulated)
    _check_keys(cohort.samples, keys)

    pvalues = _detection_p(report, cohort, detection_p, table, betas) if as_step else None
    if steps := [step for step in steps if step != "detection" or pvalues is not None]:
        cleaned = preprocess.recipe(
            cohort.betas, steps, detection_p=pvalues, annotation=annotation, detection_threshold=detection_threshold
        )
        matrix = check_betas(cleaned)
        cohort = replace(cohort, betas=matrix, notes=[*cohort.notes, *matrix.notes])
        report.methods(f"The betas went through {join(preprocess.STEPS[step] for step in steps)}.")
    report.methods(f"The analysis follows {published.PAPERS[paper].partition(',')[0]}.", published.PAPERS[paper])
    return Case(cohort, paper if series.strip().upper() == paper else "", simulated)


def _check_keys(sheet: pd.DataFrame, keys: Mapping[str, str]) -> None:
    for key, level in keys.items():
        if key:
            levels = {level_key(value): value for value in sheet[find_column(sheet, key)].dropna()}
            if level and level_key(level) not in levels:
                raise unknown(f"level of {key!r}", level, levels.values())


def _detection_p(
    report: Report, cohort: Cohort, file: str, table: geo.Series | None, betas: str
) -> pd.DataFrame | None:
    """From their own file, as a plain matrix or beside signals; else from beside the betas."""
    path = file or (table.path if table else betas)
    try:
        pvalues = io.read_detection_p(path)
    except InputError:
        if not file:
            report.caution(
                "The betas come without detection p-values, so failed measurements are not masked, and the call "
                "rates count only what was already missing. Give a file of them as detection_p."
            )
            return None
        pvalues = io.read_betas(file)
    if file:
        return pvalues.set_axis(geo.link_samples(pvalues.columns, cohort.samples), axis=1)
    return pvalues.rename(columns=table.ids) if table else pvalues


def deconvolve(case: Case, reference: str, library: Sequence[str] = ()) -> Cohort:
    """RPC with a named reference, or with one built from sorted cells by one-versus-all t-tests.

    `library` lists GEO series of sorted cells, and takes precedence. With neither, a stand-in's own sorted cells
    serve. Fractions that were given are kept.
    """
    cohort, cells = case.cohort, None if reference or not case.stand_in else case.stand_in.sorted_cells
    if cohort.fractions is not None:
        return cohort
    for number, accession in enumerate(library):
        more, labels = geo.sorted_cells(accession)
        labels = labels[labels != "cfDNA"]  # plasma is no cell type of a tissue
        cells = (
            markers.extend_library(*cells, more[labels.index], labels)
            if number and cells
            else (more[labels.index], labels)
        )
    if cells is None:
        if not reference:
            raise InputError("Set reference (such as epidish_epi_fib_ic, or a file), library or fractions.")
        return add_fractions(cohort, reference)
    panel = markers.build_reference(*cells, available=cohort.betas.index)
    result = deconv.rpc(cohort.betas, panel)
    name = (
        f"of {len(panel):,} CpGs, chosen by one-versus-all t-tests in {' + '.join(library) or 'simulated sorted cells'}"
    )
    return replace(cohort, fractions=result.fractions, deconvolution=result, reference=name)


def two_groups(cohort: Cohort, phenotype: str, control: str, covariates: Sequence[str] = ()) -> Analysis:
    """The one contrast of a phenotype with two levels."""
    first, *others = plan_analyses(cohort, phenotype, control, covariates=covariates)
    if others:
        levels = listing(first.groups.cat.categories)
        raise InputError(f"A case study compares two groups, but {phenotype!r} has {levels}. Use the notebook 'study'.")
    return first


def alone(analysis: Analysis) -> Analysis:
    """An analysis of several, to be shown without a heading of its own."""
    return replace(analysis, suffix="")


def unlike_paper(case: Case) -> Case:
    """The paper's data in another design, beside which its numbers do not belong."""
    return replace(case, paper="")


def truth_section(
    report: Report, case: Case, calls: Mapping[str, pd.DataFrame | pd.Series], what: str = "The calls"
) -> None:
    """For a stand-in, count true and false calls. A Series of calls is true where any cell type has an effect."""
    if case.cohort.truth is None:
        return
    rows = {}
    for name, called in calls.items():
        true = case.cohort.truth.loc[called.index] != 0
        true = true.any(axis=1) if isinstance(called, pd.Series) else true[called.columns]
        rows[name] = [part.to_numpy().sum() for part in (true, called & true, called & ~true)]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["planted", "found", "false"])
    table["false share"] = table["false"] / (table["found"] + table["false"])
    caption = f"{what} against the simulated truth. A method that holds its FDR has a false share near that level."
    report.table(table, "truth", caption)


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Counts as text, with the published ones in brackets where there are some.

    >>> beside(pd.DataFrame({"NK": [1200, 3]}, ["a", "b"]), pd.DataFrame({"NK": [39]}, ["a"]))["NK"].tolist()
    ['1,200 (39)', '3']
    """
    brackets = theirs.reindex_like(ours).map(lambda number: "" if pd.isna(number) else f" ({number:,.0f})")
    return ours.map(lambda number: "–" if pd.isna(number) else f"{number:,.0f}") + brackets
