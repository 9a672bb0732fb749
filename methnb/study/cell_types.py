"""Running several cell-type-specific methods on one analysis, and showing what they found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb import csdm
from methnb.core import CellTypeResult, SiteResult, cell_inputs
from methnb.csdm import ENSEMBLES
from methnb.errors import InputError, choose, count
from methnb.io.matrices import physical_memory
from methnb.io.write import write_parquet_parts, write_table
from methnb.plot import adaptive, ewas
from methnb.plot.style import palette, panels
from methnb.report import Report, join
from methnb.stats.tails import inflation
from methnb.study.bulk import INFLATED
from methnb.study.citations import METHODS, title
from methnb.study.plan import Analysis

Results = Mapping[str, CellTypeResult]

GENOME_WIDE = 9e-8  # for the EPIC array (Mansell et al. 2019)
BASE_MEMORY = 5 * 10**8  # the libraries
POORLY_CALIBRATED = ("hire", "cedar")


def check_methods(methods: Sequence[str]) -> list[str]:
    """Refuse unknown names, or an ensemble without two members, before any work."""
    names = list(dict.fromkeys(name.casefold() for name in methods))
    for name in names:
        choose("csDM method", name, {**csdm.METHODS, **ENSEMBLES})
    if set(names) & set(ENSEMBLES) and len(set(names) - set(ENSEMBLES)) < 2:
        raise InputError("minpv and avepv combine the other listed methods: list at least two of those.")
    return sorted(names, key=lambda name: name in ENSEMBLES)


def check_feasible(report: Report, analyses: Sequence[Analysis], methods: Sequence[str]) -> None:
    """Refuse a design that no cell-type-specific method can fit, or a run that memory cannot hold, before any test."""
    for analysis in analyses if methods else ():
        cell_inputs(analysis.betas, analysis.samples, analysis.fractions, **analysis.model)
    betas, types = analyses[0].betas, analyses[0].fractions.shape[1]
    held = betas.values.nbytes if isinstance(betas.values, np.ndarray) else 0
    # Each result keeps four or five numbers for each CpG and cell type; one more set is being computed or written.
    needed = BASE_MEMORY + held + 40 * len(betas) * (len(analyses) * (types * len(methods) + 2) + 3 * types)
    if needed > physical_memory():
        raise InputError(
            f"This run needs about {needed / 1e9:.1f} GB of memory, but there are {physical_memory() / 1e9:.1f} GB. "
            "Run fewer methods or contrasts at once, or put the betas in a store with `methnb convert`."
        )
    if needed > 2 * BASE_MEMORY:
        report.text(f"The run was estimated to need {needed / 1e9:.1f} GB of memory.")


def run_methods(
    report: Report, analysis: Analysis, methods: Sequence[str], options: Mapping[str, Mapping[str, Any]] | None = None
) -> dict[str, CellTypeResult]:
    """Each method's result. One that fails is named at the top of the report; only if all fail does the run."""
    data = analysis.betas, analysis.samples, analysis.fractions
    results: dict[str, CellTypeResult] = {}
    for name in methods:
        try:
            if name in ENSEMBLES:
                result = ENSEMBLES[name]({key: value for key, value in results.items() if key not in ENSEMBLES})
            else:
                result = csdm.METHODS[name](*data, **analysis.model, **(options or {}).get(name, {}))
            results[name] = replace(result, contrast=analysis.label)
        except Exception as error:
            if not results and name == [method for method in methods if method not in ENSEMBLES][-1]:
                raise
            report.caution(f"{analysis.prefix}{title(name)} failed and is left out: {error or type(error).__name__}")
    return results


def cell_type_section(
    report: Report,
    analysis: Analysis,
    results: Results,
    alpha: float,
    *,
    shifted: Sequence[str] | pd.Index = (),
    probes: pd.DataFrame | None = None,
) -> None:
    """Counts and QQ plots of all methods; volcano plots and top CpGs of the first. `shifted` types differ by group."""
    if not results:
        report.text("No cell-type-specific method was asked for.")
        return
    if analysis.suffix:
        report.heading(analysis.label)
    (name, lead), suffix = next(iter(results.items())), analysis.suffix
    counts = pd.DataFrame({title(key): result.calls(alpha).sum() for key, result in results.items()}).T
    _findings(report, analysis, results, counts, alpha, shifted)
    report.notes(note for result in results.values() for note in result.notes if note not in analysis.betas.notes)
    table = counts.assign(rule=[result.rule for result in results.values()]).rename_axis("method")
    report.table(table, f"csdm_counts{suffix}", f"CpGs called in each cell type at {alpha:g} ({analysis.label}).")

    types = lead.fdr.columns
    columns = 3 if len(types) in (5, 6, 9) else 4
    if tests := {title(key): result.pvalue for key, result in results.items() if result.pvalue is not None}:
        figure, grid = panels(len(types), columns, height=2.7)
        for ax, cell in zip(grid, types, strict=True):
            ewas.qq({key: pvalues[cell] for key, pvalues in tests.items()}, ax, title=str(cell))
        caption = (
            "QQ plots by cell type. True effects lift the right end; a curve that leaves the diagonal early, with λ "
            "well above 1, points to confounding or a miscalibrated test. Nothing was corrected."
        )
        report.figure(figure, f"csdm_qq{suffix}", caption)
        key, pvalues = next(iter(tests.items()))
        strict = {"tested": pvalues.count(), f"p < {GENOME_WIDE:g}": (pvalues < GENOME_WIDE).sum()}
        strict["FDR over all cell types"] = _called_in_one_family(pvalues, alpha)
        caption = f"{key} under other rules: the EPIC array's threshold, and one family of all CpG and cell type pairs."
        report.table(pd.DataFrame(strict).T, f"csdm_other_rules{suffix}", caption)

    figure, grid = panels(len(types), columns, height=2.6)
    evidence, calls = lead.null_evidence, lead.calls(alpha)
    labels = {"xlabel": "effect on beta", "ylabel": "−log10 p" if lead.pvalue is not None else "−log10 P(no effect)"}
    for ax, (cell, colour) in zip(grid, palette(types).items(), strict=True):
        heading = f"{cell}: {calls[cell].sum():,} called"
        ewas.volcano(lead.effect[cell], evidence[cell], calls[cell], ax, title=heading, colour=colour, **labels)
    caption = f"{title(name)}'s effects within each cell type ({analysis.label}). Called CpGs are in colour."
    report.figure(figure, f"csdm_volcano{suffix}", caption)
    _top_cpgs(report, analysis, lead, alpha, probes)
    for result in results.values():
        _what_was_learned(report, result, suffix)


def _what_was_learned(report: Report, result: CellTypeResult, suffix: str) -> None:
    name, details = title(result.method), result.details
    if "sharing" in details and result.calls().any(axis=None):
        figure, (left, right) = panels(2, 2, height=3.1)
        adaptive.patterns(result, left)
        adaptive.sharing(result, right)
        caption = (
            f"What {name} learned from all CpGs, called or not: which cell types change together (left), and the share "
            "of one type's changed CpGs that also change in another (right). Its calls rest on these estimates. "
            "Where few CpGs change, small shares reflect its prior more than the data."
        )
        report.figure(figure, f"{result.method}_sharing{suffix}", caption)
    if "drift" in details:
        caption = f"How far {name} moved the fractions. A type that drifted may no longer be what its name says."
        report.table(details["drift"], f"{result.method}_drift{suffix}", caption)


def _findings(
    report: Report, analysis: Analysis, results: Results, counts: pd.DataFrame, alpha: float, shifted: Any
) -> None:
    lead = counts.iloc[0]
    hits = [f"{number:,} in {cell}" for cell, number in lead.sort_values(ascending=False).items() if number]
    outcome = f"calls {join(hits)}" if hits else "calls no CpG in any cell type"
    rest = f", and none in {join(lead.index[lead == 0])}" if hits and (lead == 0).any() else ""
    totals = [f"{name} makes {count(total, 'call')}" for name, total in counts.iloc[1:].sum(axis=1).items()]
    others = f" Over all cell types, {join(totals)}." if totals else ""
    report.finding(f"{analysis.prefix}Within cell types, at FDR < {alpha:g}, {lead.name} {outcome}{rest}.{others}")
    if suspect := [cell for cell in shifted if lead.get(cell)]:
        report.caution(
            f"{analysis.prefix}The fraction of {join(suspect)} depends on the phenotype. Any error in the fractions "
            "then mimics cell-type-specific effects, so confirm such calls by other means."
        )
    for key, result in results.items():
        if key in POORLY_CALIBRATED:
            report.caution(f"{title(key)} is known to make more false calls than its level states.")
        if result.pvalue is not None:
            strengths = result.pvalue.apply(lambda column: inflation(column.to_numpy()))
            if high := [f"{cell} (λ = {value:.2f})" for cell, value in strengths.items() if value > INFLATED]:
                report.caution(f"{analysis.prefix}{title(key)}'s p-values are inflated in {join(high)}.")
    report.methods(
        f"Cell-type-specific effects were tested by {join(counts.index)}: methylation given the phenotype, with each "
        "cell type tested conditional on the others, and false discoveries controlled within each cell type.",
        *(METHODS[key][1] for key in results if key in METHODS),
    )
    for key in set(results) & set(ENSEMBLES):
        report.methods(f"{key} combined {join(map(title, results[key].parameters['members']))}.")


def _called_in_one_family(pvalues: pd.DataFrame, alpha: float) -> pd.Series:
    values = pvalues.to_numpy()
    small = np.sort(values[values < alpha])
    passing = small[small * pvalues.count().sum() < alpha * np.arange(1, len(small) + 1)]
    return (pvalues <= passing.max(initial=-1)).sum()


def _top_cpgs(
    report: Report, analysis: Analysis, result: CellTypeResult, alpha: float, probes: pd.DataFrame | None
) -> None:
    leading = {cell: column.iloc[np.argsort(column.to_numpy())[:3]].dropna() for cell, column in result.ranking.items()}
    best = pd.concat(leading).sort_values()
    pairs = [(cpg, cell) for cell, cpg in best.index]
    if not pairs:
        return
    columns = ["effect", "se", "pvalue" if result.pvalue is not None else "posterior", "fdr"]
    values = {name: [getattr(result, name).loc[pair] for pair in pairs] for name in columns}
    top = pd.DataFrame(values, pd.MultiIndex.from_tuples(pairs, names=["cpg", "cell_type"]))
    top = top.sort_values("fdr", kind="stable").reset_index("cell_type").join(result.cpgs["n"]).rename_axis("cpg")
    design = analysis.design
    within = 1 + design.phenotype.shape[1] + design.cell_covariates.shape[1]
    margin = special.stdtrit(top["n"] - within * result.fdr.shape[1] - design.covariates.shape[1], 0.975) * top["se"]
    bounds = zip(top["effect"] - margin, top["effect"] + margin, strict=True)
    top.insert(3, "95% interval", [f"{low:.2g} to {high:.2g}" if low == low else "" for low, high in bounds])
    if analysis.design.control is not None and (top["effect"].abs() > 1).any():
        top["beyond ±1"] = top["effect"].abs() > 1
    status = "Only rows with fdr below the level are calls." if (top["fdr"] < alpha).any() else "None is significant."
    caption = f"{title(result.method)}'s leading CpGs, at most three a cell type. {status}"
    report.table(top if probes is None else top.join(probes), f"csdm_top{analysis.suffix}", caption, rows=12)

    shown = top.drop_duplicates("cell_type").head(3)
    shown = pd.concat([shown, top[top.duplicated("cell_type")].head(3 - len(shown))])
    betas = analysis.betas.frame(shown.index.unique())
    figure, grid = panels(len(shown), height=3)
    for ax, (cpg, row) in zip(grid, shown.iterrows(), strict=True):
        heading = f"{cpg} in {row['cell_type']}{'' if row['fdr'] < alpha else ' (not called)'}"
        ewas.cpg_by_fraction(betas.loc[cpg], analysis.fractions[row["cell_type"]], analysis.groups, ax, title=heading)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, markerscale=2)
    caption = (
        "The best CpG of each leading cell type, against that type's fraction. An effect within the cell type makes "
        "the lines fan out as the fraction grows. Ringed samples pull their line strongly."
    )
    report.figure(figure, f"csdm_cpgs{analysis.suffix}", caption)


def export_section(
    report: Report, results: Sequence[Results], alpha: float, probes: pd.DataFrame | None = None
) -> None:
    """Save every test as csdm.parquet, and the calls as CSV."""
    every = [result for analysis in results for result in analysis.values()]
    if not every:
        return
    report.meanwhile(_export, every, alpha, probes, report.out / "tables")
    called = sum(int(result.calls(alpha).to_numpy().sum()) for result in every)
    report.link("tables/csdm.parquet", "every method's result for every CpG and cell type")
    report.link("tables/csdm_significant.csv", f"the {count(called, 'row')} of it with fdr < {alpha:g}")


def _export(results: Sequence[CellTypeResult], alpha: float, probes: pd.DataFrame | None, folder: Path) -> None:
    hits = []

    def tidy(result: CellTypeResult) -> pd.DataFrame:
        table = result.to_frame(categorical=True)
        called = table[table["fdr"] < alpha].sort_values(["fdr", "pvalue"], kind="stable")
        rows = called["cpg"].cat.codes
        hits.append(called.assign(cpg=result.cpgs.index[rows], n=result.cpgs["n"].to_numpy()[rows]))
        return table

    write_parquet_parts(map(tidy, results), folder / "csdm.parquet")
    table = pd.concat([part for part in hits if len(part)] or hits[:1], ignore_index=True)
    write_table(table if probes is None else table.join(probes, on="cpg"), folder / "csdm_significant.csv")


def pathway_evidence(
    analyses: Sequence[Analysis], bulk: Sequence[SiteResult], results: Sequence[Results], alpha: float
) -> dict[str, pd.Series]:
    """The adjusted bulk p-values, and the leading method's p-values (or calls) in each cell type that has calls."""
    evidence = {}
    for analysis, mixture, found in zip(analyses, bulk, results, strict=True):
        where = f" ({analysis.label})" if analysis.suffix else ""
        evidence[f"bulk{where}"] = mixture.table["pvalue"]
        for lead in list(found.values())[:1]:
            calls = lead.calls(alpha)
            values = calls[lead.fdr.notna().any(axis=1)] if lead.pvalue is None else lead.pvalue
            evidence |= {f"{cell}{where}": values[cell] for cell in calls.columns[calls.any()]}
    return evidence
