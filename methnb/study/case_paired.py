"""The steps of a study before and after treatment, in up to two arms."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from methnb.core.variables import as_levels, find_column, level_key
from methnb.errors import InputError, choose, count, listing, warn
from methnb.plot import cases as plots
from methnb.plot.composition import by_group
from methnb.report import Report, join
from methnb.study.cohort import Cohort
from methnb.study.composition import _fit_section, composition_tests
from methnb.study.plan import Analysis, plan_analyses

ALL = "all patients"


def plan_arms(cohort: Cohort, time: str, before: str, patient: str = "", arm: str = "") -> dict[str, Analysis]:
    """After minus before in each arm. With `patient`, only complete pairs are kept; without, the tests are unpaired."""
    sheet, time = cohort.samples.copy(), find_column(cohort.samples, time)
    times = as_levels(sheet[time], [])
    if times.nunique() != 2:
        raise InputError(f"Column {time!r} must have two time points, not {listing(times.dropna().unique())}.")
    sheet[time] = times.map(lambda t: "before" if level_key(t) == level_key(before) else "after", na_action="ignore")
    if not patient:
        warn([], "No patient ids are set, so the samples before and after are compared as if they were unrelated.")
    cohort = replace(cohort, samples=sheet)
    analyses = plan_analyses(cohort, time, "before", subject=patient, strata=arm)
    names = [as_levels(a.samples[find_column(sheet, arm)], []).iloc[0] if arm else ALL for a in analyses]
    if patient:
        analyses = [_complete_pairs(cohort, analysis, arm) for analysis in analyses]
    return {
        name: replace(analysis, label=f"after minus before, {name}", suffix=f"_{number}" * (len(names) > 1))
        for number, (name, analysis) in enumerate(zip(names, analyses, strict=True), 1)
    }


def _complete_pairs(cohort: Cohort, analysis: Analysis, arm: str) -> Analysis:
    patients, time = analysis.samples[analysis.subject].astype(object), analysis.model["phenotype"]
    if (twice := pd.concat([patients, analysis.groups], axis=1).duplicated()).any():
        raise InputError(f"Patient {listing(patients[twice].unique())} has several samples at one time. Keep one.")
    if (paired := patients.duplicated(keep=False)).all():
        return analysis
    alone = patients.index[~paired]
    warn(
        [],
        f"Dropped {count(len(alone), 'sample')} without a partner{' in the same arm' * bool(arm)}: {listing(alone)}.",
    )
    part = replace(cohort, betas=analysis.betas.select(columns=paired.to_numpy().nonzero()[0]))
    return plan_analyses(part, time, "before", subject=str(analysis.subject))[0]


def choose_arm(arms: dict[str, Analysis], name: str) -> Analysis:
    """The arm of that name, or the only analysis if there are no arms."""
    by_key = {level_key(key): analysis for key, analysis in arms.items()}
    return replace(arms[ALL] if list(arms) == [ALL] else choose("arm", level_key(name), by_key), suffix="")


def changes_section(report: Report, cohort: Cohort, arms: dict[str, Analysis], alpha: float) -> None:
    """In each arm, a t-test of each cell type's fraction, paired if the patients are known."""
    assert cohort.fractions is not None
    report.save(cohort.fractions.rename_axis("sample"), "fractions.csv", "the cell fractions of every sample")
    if cohort.deconvolution is not None:
        _fit_section(report, cohort, list(arms.values())[-1], alpha)
    tables = {}
    for name, analysis in arms.items():
        tables[name] = tests = _bonferroni(
            composition_tests(analysis.fractions, analysis.samples, **analysis.bulk_model)
        )
        figure = by_group(analysis.fractions, analysis.groups, captions=_captions(tests, alpha))
        caption = f"Cell fractions before and after treatment ({name}). A star marks a Bonferroni p below {alpha:g}."
        report.figure(figure, f"fractions{analysis.suffix}", caption)
        report.finding(f"Change in cell fractions ({name}): {_describe(tests, alpha)}.")
    caption = "The change in each fraction, after minus before. Bonferroni's correction is over the cell types."
    report.table(pd.concat(tables, names=["arm"]), "composition_tests", caption, rows=30)
    report.methods(f"Fractions were compared by {'paired' if analysis.subject else 'unpaired'} t-tests.")


def arms_section(
    report: Report, arms: dict[str, Analysis], treated: Analysis, covariates: Sequence[str], alpha: float
) -> None:
    """Regress each patient's change in each fraction on the arm and on covariates from before treatment."""
    if len(arms) != 2 or not treated.subject:
        report.text("Comparing the arms needs two of them, and patient ids: set arm and patient.")
        return
    changes, sheets = [], []
    for name, analysis in arms.items():
        by_time = analysis.fractions.set_index([analysis.groups, analysis.samples[analysis.subject]])
        sheet = analysis.samples[analysis.groups == "before"]
        change = (by_time.loc["after"] - by_time.loc["before"]).loc[sheet[analysis.subject]]
        changes.append(change.set_axis(sheet.index))
        sheets.append(sheet[[find_column(sheet, column) for column in covariates]].assign(**{"the arm": name}))
    change, sheet = pd.concat(changes, join="inner"), pd.concat(sheets)
    control, case = sorted(arms, key=lambda name: arms[name].label == treated.label)
    tests = _bonferroni(composition_tests(change, sheet, phenotype="the arm", control=control, covariates=covariates))
    groups = sheet["the arm"].astype(pd.CategoricalDtype([control, case]))
    caption = f"Each patient's change in each fraction, by arm. A star marks a Bonferroni p below {alpha:g}."
    report.figure(plots.changes(change, groups, _captions(tests, alpha)), "changes", caption)
    adjusted = f", adjusted for {join(covariates)}" if covariates else ""
    report.table(tests, "arms", f"The change under {case} minus that under {control}{adjusted}.", rows=25)
    report.finding(f"Change under {case} minus change under {control}: {_describe(tests, alpha)}.")
    report.methods(f"The patients' changes were regressed on the arm{adjusted}.")


def _bonferroni(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.drop(columns="fdr").assign(bonferroni=(tests["pvalue"] * tests["pvalue"].count()).clip(upper=1))


def _captions(tests: pd.DataFrame, alpha: float) -> pd.Series:
    return tests.apply(lambda row: f"p = {row['pvalue']:.1g}{' *' * bool(row['bonferroni'] < alpha)}", axis=1)


def _describe(tests: pd.DataFrame, alpha: float) -> str:
    hits = tests[tests["bonferroni"] < alpha].sort_values("pvalue")["difference"]
    return f"{join(f'{cell} {change:+.2g}' for cell, change in hits.items())} at a Bonferroni p < {alpha:g}"
