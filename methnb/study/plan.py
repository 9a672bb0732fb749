"""Which comparisons a study makes, on which samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from methnb.core import Design, Matrix, build_design, check_fractions, join_samples, merge_cell_types
from methnb.core.design import ANY
from methnb.core.variables import as_levels, as_variable, find_column
from methnb.errors import InputError, count, listing, warn
from methnb.preprocess import STEPS
from methnb.report import Report, join
from methnb.study.cohort import Cohort

SUBJECT_NAME = re.compile(r"(subject|patient|individual|donor|person|participant)[\W_]?(id|no)?(:ch1)?", re.IGNORECASE)
UNRELATED = "none"
CODES = {*"0123456789", "false", "true", "no", "yes"}
MAX_ANALYSES = 40


@dataclass(frozen=True)
class Analysis:
    """One contrast in one set of samples, which every method then sees alike."""

    label: str
    suffix: str  # for file names; empty if this is the only analysis
    betas: Matrix
    samples: pd.DataFrame
    fractions: pd.DataFrame
    design: Design
    model: dict[str, Any]  # phenotype, control, case, covariates and cell_covariates; a subject is a covariate
    subject: str | None
    notes: list[str]

    @property
    def prefix(self) -> str:
        """What a finding starts with, where there are several analyses."""
        return f"{self.label}. " if self.suffix else ""

    @property
    def covariates(self) -> list[str]:
        """All covariates but the subject."""
        return [name for name in self.model["covariates"] + self.model["cell_covariates"] if name != self.subject]

    @property
    def bulk_model(self) -> dict[str, Any]:
        contrast = {key: self.model[key] for key in ("phenotype", "control", "case")}
        return {**contrast, "covariates": self.covariates, "subject": self.subject}

    @property
    def groups(self) -> pd.Series:
        """The phenotype for figures: a categorical that starts with the control, or the quantity."""
        values, control = self.design.values, self.design.control
        if control is None:
            return values
        return values.astype(pd.CategoricalDtype([control, *sorted(set(values) - {control}, key=str.casefold)]))


def plan_analyses(
    cohort: Cohort,
    phenotype: str,
    control: str = "",
    case: str = "",
    *,
    covariates: Sequence[str] = (),
    cell_covariates: Sequence[str] = (),
    batches: Sequence[str] = (),
    subject: str = "",
    strata: str = "",
) -> list[Analysis]:
    """Each level against the control (or `case` alone), in each stratum. Samples with gaps are dropped here, once.

    `batches` are covariates that count as categories even if they are numbers. `subject` pairs repeated samples.
    """
    if cohort.truth is not None and not phenotype:
        phenotype, control = "disease", control or "control"
        covariates = covariates or ([] if cell_covariates else ["age", "sex"])
    if not phenotype:
        raise InputError(
            f"Name the phenotype: one of the sample sheet's columns {listing(cohort.samples.columns, 45)}."
        )
    notes: list[str] = []
    tables = {"sample sheet": cohort.samples, "fractions": cohort.fractions}
    sheet, fractions = join_samples(cohort.betas.columns, tables, notes)
    fractions = check_fractions(fractions, notes)
    sheet = sheet.loc[fractions.index]
    paired = find_column(sheet, subject) if subject not in ("", UNRELATED) else None
    categories = [find_column(sheet, name) for name in [*batches, *filter(None, [paired])]]
    sheet = sheet.astype(dict.fromkeys(categories, "category"))
    stratum = find_column(sheet, strata) if strata else None

    def columns(names: Sequence[str]) -> list[str]:
        return [column for column in dict.fromkeys(find_column(sheet, name) for name in names) if column != stratum]

    model = {
        "phenotype": find_column(sheet, phenotype),
        "control": control or None,
        "covariates": columns([*covariates, *categories]),
        "cell_covariates": columns(cell_covariates),
    }
    parts = {"": sheet}
    if stratum is not None:
        levels = as_levels(sheet[stratum], notes)
        parts = {f", {stratum} {level}": part for level, part in sheet.groupby(levels)}
        if levels.isna().any():
            warn(notes, f"Dropped {count(levels.isna().sum(), 'sample')} with a missing value in {stratum!r}.")
    levels_tested = sheet[model["phenotype"]].nunique() - 1 if control and not case else 1
    if len(parts) * levels_tested > MAX_ANALYSES:
        raise InputError(
            f"That is {len(parts) * levels_tested:,} comparisons, beyond the limit of {MAX_ANALYSES}. Name one with "
            "case, or leave out control if the phenotype is a quantity."
        )

    planned = []
    for where, part in parts.items():
        overall = build_design(part, notes, case=case or (ANY if control else None), **model)
        part = part.loc[overall.samples]
        if not subject:
            _refuse_repeated_subjects(part)
        _check_model(overall, paired)
        usable = _without_absent_types(fractions.loc[part.index], overall, where, notes)
        cases = [overall.case]
        if overall.case == ANY and not case:
            cases = [level for level in sorted(set(overall.values), key=str.casefold) if level != overall.control]
        for level in cases:
            chosen = {**model, "control": overall.control, "case": level}
            planned.append((where, part, usable, build_design(part, [], **chosen), chosen))
    return [
        Analysis(
            _named(design) + where,
            f"_{number}" if len(planned) > 1 else "",
            cohort.betas.select(columns=cohort.betas.columns.get_indexer(part.index)),
            part,
            usable,
            design,
            chosen,
            paired,
            notes,
        )
        for number, (where, part, usable, design, chosen) in enumerate(planned, 1)
    ]


def _named(design: Design) -> str:
    """The contrast: "1 minus 0" says little without its column."""
    coded = design.control is not None and design.case != ANY and design.control.casefold() in CODES
    return f"{design.values.name} {design.contrast}" if coded else design.contrast


def _refuse_repeated_subjects(sheet: pd.DataFrame) -> None:
    for name in filter(SUBJECT_NAME.fullmatch, map(str, sheet.columns)):
        values = sheet[name].dropna()
        if max(2, len(values) / 8) < values.nunique() < len(values):
            raise InputError(
                f"Column {name!r} shows repeated subjects ({values.nunique()} in {len(values)} samples), and tests "
                f"that ignore this are wrong. Set subject to {name!r} to compare within subjects, keep one sample of "
                f"each, or set subject to {UNRELATED!r} if the samples are unrelated."
            )


def _check_model(design: Design, subject: str | None) -> None:
    try:
        design.bulk_model()
    except InputError as error:
        if subject is None:
            raise
        raise InputError(
            f"With subject set, the phenotype and every covariate must vary within subjects; if the phenotype does "
            f"not, keep one sample of each subject. {error}"
        ) from None


def _without_absent_types(fractions: pd.DataFrame, design: Design, where: str, notes: list[str]) -> pd.DataFrame:
    """A trace cell type that under three samples of a group have cannot be tested, and would stop the others."""
    groups = design.values if design.control is not None else pd.Series(0, design.samples)
    present, sizes = (fractions > 0).groupby(groups).sum(), groups.value_counts()
    scarce = present.lt(sizes.clip(upper=3), axis=0).any() & (fractions.groupby(groups).mean().max() < 0.02)
    absent = list(fractions.columns[scarce])
    if not absent:
        return fractions
    zeros = join(f"{name} is zero in {(fractions[name] == 0).sum()} of {len(fractions)} samples" for name in absent)
    cure = " To keep its share, use merge_cell_types." if fractions[absent].any(axis=None) else ""
    warn(notes, f"Left {join(absent)} out of all tests{where}: {zeros}.{cure}")
    return merge_cell_types(fractions, drop=absent)


def data_section(report: Report, cohort: Cohort, analyses: Sequence[Analysis]) -> None:
    """What was read, dropped and compared, and how the covariates are spread over the groups."""
    first = analyses[0]
    groups = pd.concat([analysis.groups for analysis in analyses])
    groups = groups[~groups.index.duplicated()]
    sheet = pd.concat([analysis.samples for analysis in analyses])
    sheet = sheet[~sheet.index.duplicated()]
    sizes = groups.value_counts(sort=False).items() if first.design.control is not None else ()
    spread = (
        ", ".join(f"{name}: {size:,}" for name, size in sizes) or f"{groups.name} {groups.min():g} to {groups.max():g}"
    )
    adjusted = f"adjusted for {join(first.covariates)}" if first.covariates else "without covariates"
    within = f", within each {first.subject}" if first.subject else ""
    report.finding(
        f"{count(len(cohort.betas), 'CpG')} were analysed in {count(len(groups), 'sample')} ({spread}), {adjusted}"
        f"{within}. Effects are {'; '.join(analysis.label for analysis in analyses)}."
    )
    if cohort.steps:
        report.methods(f"Betas were preprocessed: {'; '.join(STEPS[step] for step in cohort.steps)}.")
    report.notes([*cohort.notes, *first.notes])
    by = groups if first.design.control is not None else pd.Series("all samples", groups.index)
    rows = {"samples": by.value_counts(sort=False).astype(str)}
    for name in first.covariates:
        values = as_variable(sheet[name], [])
        if pd.api.types.is_numeric_dtype(values):
            rows[f"{name}: mean (SD)"] = values.groupby(by, observed=True).agg(
                lambda v: f"{v.mean():.3g} ({v.std():.2g})"
            )
        else:
            rows |= {f"{name}: {level}": n.astype(str) for level, n in pd.crosstab(values, by).iterrows()}
    caption = "The samples, and their covariates by group. A batch that holds one group only is confounded with it."
    report.table(pd.DataFrame(rows).T.rename_axis(columns=None), "samples", caption, rows=20)
