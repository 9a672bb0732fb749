"""Do the groups differ in cell composition?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from methnb import datasets
from methnb.core import build_design, describe_fractions, join_samples
from methnb.core.design import as_names
from methnb.core.variables import find_column
from methnb.deconv._result import POOR_FIT
from methnb.plot import composition as plots
from methnb.plot.style import panels
from methnb.report import Report, join
from methnb.stats.fdr import bh
from methnb.stats.ols import LinearModel
from methnb.stats.tails import f_pvalue
from methnb.study.citations import METHODS
from methnb.study.cohort import Cohort
from methnb.study.plan import Analysis


def composition_tests(
    fractions: pd.DataFrame, samples: pd.DataFrame, *, subject: str | None = None, **model: Any
) -> pd.DataFrame:
    """Regress each column of `fractions` on the phenotype and covariates; `subject` pairs the samples.

    `model` holds phenotype, control, case and covariates. Returns difference (case minus control, or per unit), se,
    pvalue and fdr for each cell type.

    >>> import methnb as mn
    >>> _, samples, fractions, _ = mn.simulate.example_study()
    >>> composition_tests(fractions, samples, phenotype="disease", control="control")["pvalue"].idxmin()
    'Neu'
    """
    (sheet,) = join_samples(fractions.index, {"sample sheet": samples}, [])
    if subject:
        sheet = sheet.astype({find_column(sheet, subject): "category"})
        model["covariates"] = [*as_names(model.get("covariates")), subject]
    design = build_design(sheet, [], **model)
    matrix, tested = design.bulk_model()
    fit = LinearModel(matrix, np.eye(matrix.shape[1])[tested]).fit(fractions.loc[design.samples].to_numpy(float).T)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = fit.sum_of_squares(np.arange(len(tested))) / (len(tested) * fit.variance)
    pvalue, single = f_pvalue(f, len(tested), fit.df), 1.0 if len(tested) == 1 else np.nan
    se = fit.unscaled_se[:, 0] * np.sqrt(fit.variance)
    table = {"difference": fit.estimate[:, 0] * single, "se": se * single, "pvalue": pvalue, "fdr": bh(pvalue)}
    return pd.DataFrame(table, fractions.columns.rename("cell_type"))


def composition_section(report: Report, cohort: Cohort, analyses: Sequence[Analysis], alpha: float) -> list[pd.Index]:
    """Show the fractions, their fit and their tests. Returns the cell types that differ in each analysis."""
    assert cohort.fractions is not None
    report.save(cohort.fractions.rename_axis("sample"), "fractions.csv", "the cell fractions of every sample")
    if cohort.deconvolution is not None:
        _fit_section(report, cohort, analyses[0], alpha)
    else:
        report.methods("Cell fractions were given, not estimated here.")
    caption = "Each cell type's fraction. A type that is rare or nearly constant gives its tests little power."
    report.table(describe_fractions(cohort.fractions), "cell_types", caption, rows=25)
    report.methods("Each fraction was regressed on the phenotype and the covariates by least squares.")
    shifted, drawn = [], set()
    for analysis in analyses:
        if analysis.suffix:
            report.heading(analysis.label)
        tests = composition_tests(analysis.fractions, analysis.samples, **analysis.bulk_model)
        if id(analysis.samples) not in drawn:
            drawn.add(id(analysis.samples))
            caption = "Cell fractions by group. A dot is a sample; a box spans the quartiles, around the median."
            report.figure(plots.by_group(analysis.fractions, analysis.groups), f"fractions{analysis.suffix}", caption)
        caption = f"The difference in each fraction ({analysis.label}), with the FDR over cell types."
        report.table(tests, f"composition_tests{analysis.suffix}", caption, rows=25)
        differing = tests[tests["fdr"] < alpha].sort_values("pvalue")
        changes = [f"{name} {d:+.2g}" if d == d else str(name) for name, d in differing["difference"].items()]
        outcome = f"differs at FDR < {alpha:g}: {join(changes)}" if changes else f"does not differ at FDR < {alpha:g}"
        report.finding(f"{analysis.prefix}Cell composition {outcome}.")
        shifted.append(differing.index)
    return shifted


def _fit_section(report: Report, cohort: Cohort, analysis: Analysis, alpha: float) -> None:
    result = cohort.deconvolution
    assert result is not None
    name, citation = METHODS.get(result.method, (result.method, ""))
    catalogue = datasets.references()
    panels_used = catalogue.loc[catalogue.index.intersection(cohort.reference.split(" and "))]
    sources = [f"{row.citation}: the reference {panel} ({row.licence})" for panel, row in panels_used.iterrows()]
    report.methods(
        f"Cell fractions were estimated by {name} with the reference {cohort.reference}.", citation, *sources
    )
    rmse, overlap = result.diagnostics["rmse"], result.details["marker_overlap"]
    shares = ", ".join(f"{cell} {share:.0%}" for cell, share in overlap.dropna().items())
    report.text(
        f"{name} fitted the samples with the reference {cohort.reference}, at a median error of {rmse.median():.3f}. "
        f"The typical sample has {result.diagnostics['marker_overlap'].median():.0%} of the reference's CpGs."
        + (f" Markers present: {shares}." if overlap.min() < 1 else "")
    )
    report.save(result.diagnostics.rename_axis("sample"), "deconvolution.csv", "each sample's fit error and overlap")
    figure, (left, right) = panels(2, height=3, width_ratios=[3, 1])
    plots.stacked(result.fractions.loc[analysis.samples.index], analysis.groups, left)
    plots.fit_error(rmse, POOR_FIT, right)
    caption = (
        "Left: the composition of each sample. Right: how far each sample's markers lie from their fitted mixture; "
        "beyond the dashed line, the reference may not suit the sample."
    )
    report.figure(figure, "composition", caption)
    test = composition_tests(rmse.loc[analysis.samples.index].to_frame(), analysis.samples, **analysis.bulk_model)
    pvalue, difference = test["pvalue"].iloc[0], test["difference"].iloc[0]
    size = "" if pd.isna(difference) else f"a difference of {difference:+.2g}, "
    report.text(f"The fit error was tested against the phenotype: {size}p = {pvalue:.1g}.")
    slight = abs(difference) < 0.1 * rmse.median()
    if pvalue < alpha and not (slight and analysis.design.control is not None):
        report.caution(
            f"The reference's fit error depends on the phenotype (p = {pvalue:.1g}), so the fractions may be biased "
            "in one group."
        )
