"""The EWAS of the mixture, with and without adjustment for composition."""

from functools import partial

import numpy as np
import pandas as pd

from methnb import dm
from methnb.core import Betas, SiteResult, check_betas, check_fractions, fraction_covariates, join_samples, walk
from methnb.core.design import check_rank
from methnb.errors import count
from methnb.plot import ewas
from methnb.plot.style import panels
from methnb.report import Report
from methnb.stats.ols import LinearModel
from methnb.stats.tails import inflation
from methnb.study.citations import METHODS
from methnb.study.plan import Analysis

INFLATED = 1.3


def cell_adjusted_betas(betas: Betas, fractions: pd.DataFrame) -> pd.DataFrame:
    """Each CpG's mean plus its residuals from the cell fractions.

    Use them for plots and clustering. Tests on them are wrong, since they do not know what was removed.
    """
    matrix = check_betas(betas)
    cells = fraction_covariates(check_fractions(join_samples(matrix.columns, {"fractions": fractions}, [])[0], []))
    design = np.column_stack([np.ones(len(cells)), cells])
    check_rank(design, ["intercept", *cells.columns])
    matrix = matrix.select(columns=matrix.columns.get_indexer(cells.index))
    return pd.DataFrame(
        walk(partial(_adjust, LinearModel(design)), matrix)[0], matrix.index, matrix.columns, copy=False
    )


def _adjust(model: LinearModel, y: np.ndarray) -> tuple[np.ndarray]:
    mean = np.nansum(y, axis=1, keepdims=True) / np.maximum((y == y).sum(axis=1, keepdims=True), 1)
    return (np.where(np.isnan(y), np.nan, model.fit(y).residuals + mean),)


def bulk_section(report: Report, analysis: Analysis, alpha: float, probes: pd.DataFrame | None = None) -> SiteResult:
    """Run limma both ways, show and save both, and return the adjusted result. `probes` annotates the CpGs."""
    if analysis.suffix:
        report.heading(analysis.label)
    results = {
        name: dm.limma(analysis.betas, analysis.samples, fractions=fractions, **analysis.bulk_model)
        for name, fractions in (("unadjusted", None), ("cell-adjusted", analysis.fractions))
    }
    plain, adjusted = (result.calls(alpha) for result in results.values())
    table = results["cell-adjusted"].table
    report.finding(
        f"{analysis.prefix}In the mixture, limma finds {count(plain.sum(), 'CpG')} at FDR < {alpha:g}, and "
        f"{adjusted.sum():,} after adjusting for cell composition ({(plain & adjusted).sum():,} in both)."
    )
    if (strength := inflation(table["pvalue"].to_numpy())) > INFLATED:
        report.caution(
            f"{analysis.prefix}The cell-adjusted bulk p-values are inflated (λ = {strength:.2f}). That is either a "
            "widespread true difference or a confounder, such as batch, which would also affect the cell-type tests."
        )
    report.notes(note for note in results["cell-adjusted"].notes if note not in analysis.betas.notes)
    figure, (first, *others) = panels(3, height=3.1)
    ewas.qq({name: result.table["pvalue"] for name, result in results.items()}, first, title="QQ plot")
    for ax, (name, result) in zip(others, results.items(), strict=True):
        columns = result.table["coefficient"], result.table["pvalue"], result.calls(alpha)
        ewas.volcano(*columns, ax, title=name, xlabel="effect on the M-value")
    caption = (
        f"The bulk EWAS ({analysis.label}). Without true differences, the QQ plot follows the diagonal and λ is near "
        f"1. Coloured points in the volcanoes have FDR < {alpha:g}. Hits that vanish on adjustment follow composition."
    )
    report.figure(figure, f"bulk{analysis.suffix}", caption)
    top = table.nsmallest(10, "pvalue")[["difference", "coefficient", "se", "pvalue", "fdr", "n"]]
    top = top.join(results["unadjusted"].table.loc[top.index, "fdr"].rename("unadjusted fdr"))
    caption = (
        "The leading CpGs after adjustment, significant or not. The difference is that of the plain betas; the "
        "coefficient is the adjusted effect on the M-value."
    )
    report.table(
        (top if probes is None else top.join(probes)).rename_axis("cpg"), f"bulk_top{analysis.suffix}", caption
    )
    whole = table.join(results["unadjusted"].table[["coefficient", "se", "pvalue", "fdr"]].add_prefix("unadjusted_"))
    whole = (whole if probes is None else whole.join(probes)).rename_axis("cpg").reset_index()
    report.save(whole, f"bulk{analysis.suffix}.parquet", "both tests of every CpG, with its number of samples")
    report.methods(
        "Each CpG's M-values were tested by limma, without and with the cell fractions as covariates.",
        METHODS["limma"][1],
    )
    return results["cell-adjusted"]
