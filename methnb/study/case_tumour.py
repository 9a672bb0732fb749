"""The steps of a comparison of two tumour types, which differ in purity too."""

import pandas as pd

from methnb import deconv, dm, io
from methnb.core import CellTypeResult, SiteResult
from methnb.core.variables import find_column
from methnb.errors import InputError, count, listing
from methnb.io.tables import locate, read_table
from methnb.plot import agreement, ewas
from methnb.plot.style import panels
from methnb.report import Report, join
from methnb.study import published
from methnb.study.cases import Case, beside
from methnb.study.plan import Analysis

DIRECTIONS = {"1": True, "true": True, "hyper": True, "0": False, "false": False, "hypo": False}
INVERTED = 0.3


def check_purity_files(normals: str, informative_cpgs: str) -> None:
    """Refuse both at once, or a mistyped path, before any work."""
    if normals and informative_cpgs:
        raise InputError("Purity needs either normals or informative_cpgs, not both.")
    if normals or informative_cpgs:
        locate(normals or informative_cpgs)


def read_directions(path: str) -> pd.Series:
    """A table with the columns `cpg` and `hyper` (1 or TRUE where tumours are more methylated, else 0 or FALSE)."""
    table = read_table(path)
    cpgs, given = (table[find_column(table, name)] for name in ("cpg", "hyper"))
    hyper = given.map(lambda value: DIRECTIONS.get(str(value).strip().casefold().removesuffix(".0")))
    if hyper.isna().any():
        raise InputError(
            f"The column 'hyper' must hold 1 or 0, TRUE or FALSE, not {listing(given[hyper.isna()].unique())}."
        )
    return hyper.astype(bool).set_axis(cpgs.str.strip())


def purity_section(
    report: Report, case: Case, analysis: Analysis, normals: str = "", informative_cpgs: str = ""
) -> pd.Series | None:
    """InfiniumPurify's purity beside the fractions, from normal samples or a list of CpGs; None without either."""
    if informative_cpgs:
        result = deconv.purity(analysis.betas, hyper=read_directions(informative_cpgs))
    elif normals or case.stand_in:
        result = deconv.purity(
            analysis.betas, io.read_betas(normals) if normals else case.stand_in and case.stand_in.normals
        )
    else:
        report.caution("Purity was not estimated, nor adjusted for. It needs a file: set normals or informative_cpgs.")
        report.text("There are no normal samples and no list of informative CpGs to estimate purity from.")
        return None
    purity = result.purity
    correlation = analysis.fractions.assign(purity=purity).corr("spearman")
    caption = "Spearman correlation of purity and the fractions. A true purity falls as the immune cells rise."
    report.figure(agreement.correlation_heatmap(correlation, low=-1), "purity", caption)
    report.save(purity.to_frame().rename_axis("sample"), "purity.csv", "each tumour's purity")
    medians = [
        f"{value:.2f} in {group}" for group, value in purity.groupby(analysis.groups, observed=True).median().items()
    ]
    report.finding(f"The median purity, from {count(len(result.hyper), 'CpG')}, is {join(medians)}.")
    immune = correlation["purity"].reindex(["Bcell", "CD4T", "CD8T", "Mono", "Neu", "NK", "IC"]).dropna()
    if len(rising := immune.index[immune > INVERTED]):
        report.caution(
            f"Purity rises with the fraction of {join(rising)}, which a true purity would not: "
            "its CpGs may not suit these tumours."
        )
    report.methods("Purity was estimated as in InfiniumPurify.", "Zheng et al. (2017): InfiniumPurify")
    return purity


def adjustments_section(
    report: Report, analysis: Analysis, by_fractions: SiteResult, purity: pd.Series | None, alpha: float
) -> dict[str, pd.Series]:
    """The calls without adjustment, by fractions and by purity. The last entry is the list for gene sets."""
    results = {
        "unadjusted": dm.limma(analysis.betas, analysis.samples, **analysis.bulk_model),
        "by fractions": by_fractions,
    }
    if purity is not None:
        model = {**analysis.bulk_model, "covariates": [*analysis.covariates, "estimated purity"]}
        results["by purity"] = dm.limma(
            analysis.betas, analysis.samples.assign(**{"estimated purity": purity}), **model
        )
    calls = {name: result.calls(alpha) for name, result in results.items()}
    signs = {name: result.table["coefficient"] > 0 for name, result in results.items()}
    if purity is not None:
        table = results["by purity"].table
        agree = signs["by fractions"] == signs["by purity"]
        calls["shared"], signs["shared"] = calls["by fractions"] & calls["by purity"] & agree, signs["by purity"]
        report.finding(
            f"Adjusted for purity instead, limma finds {count(calls['by purity'].sum(), 'CpG')}; "
            f"{calls['shared'].sum():,} are also found with the fractions, in the same direction."
        )
        figure, (left, right) = panels(2, height=3.3)
        ewas.volcano(
            table["coefficient"],
            table["pvalue"],
            calls["by purity"],
            left,
            title="adjusted for purity",
            xlabel="effect on the M-value",
        )
        ewas.qq({name: result.table["pvalue"] for name, result in results.items()}, right, title="QQ plot")
        report.figure(figure, "bulk_by_purity", f"The EWAS adjusted for purity. Coloured points have FDR < {alpha:g}.")
        report.save(table.rename_axis("cpg").reset_index(), "bulk_by_purity.parquet", "that test of every CpG")
    rows = {
        name: [called.sum(), (called & signs[name]).sum(), (called & ~signs[name]).sum()]
        for name, called in calls.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["called", "higher", "lower"]).rename_axis("model")
    caption = (
        f"CpGs at FDR < {alpha:g} under each adjustment, by their direction in {analysis.design.case}."
        + " Shared CpGs are called in one direction under both adjustments." * (purity is not None)
    )
    report.table(table, "adjustments", caption)
    return calls


def directions_section(report: Report, case: Case, analysis: Analysis, result: CellTypeResult, alpha: float) -> None:
    """The calls in each cell type, by direction."""
    calls = result.calls(alpha)
    table = pd.DataFrame({"lower": (calls & (result.effect < 0)).sum(), "higher": (calls & (result.effect > 0)).sum()})
    caption = f"CpGs that are lower and higher in {analysis.design.case}, within each cell type."
    if case.paper and "mpnst" in str(analysis.design.case).casefold():
        table, caption = beside(table, published.MELANOMA_COUNTS), f"{caption} In brackets, the paper's at FDR < 0.05."
    report.table(table.rename_axis("cell_type"), "csdm_directions", caption)
    if (size := len(analysis.samples)) < 5 * (parameters := 2 * analysis.fractions.shape[1]):
        report.caution(f"CellDMC fits {parameters} coefficients to {size} samples, so its calls are unstable.")
