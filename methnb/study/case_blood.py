"""The steps of the two case-control studies of blood, which compare the cell-type-specific methods."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from methnb import csdm
from methnb.core import CellTypeResult, merge_cell_types
from methnb.core.ids import PROBE
from methnb.core.variables import as_levels, find_column, level_key
from methnb.errors import InputError, count, listing
from methnb.plot import agreement
from methnb.plot import cases as plots
from methnb.preprocess._probes import listed_probes
from methnb.report import Report, join
from methnb.study import published
from methnb.study.agreement import rank_correlations
from methnb.study.cases import Case, beside, two_groups
from methnb.study.cell_types import POORLY_CALIBRATED, Results, check_methods, run_methods
from methnb.study.citations import METHODS, title
from methnb.study.cohort import Cohort, add_fractions
from methnb.study.plan import Analysis

GRANULOCYTES = ("Gran", "Neu", "Eos", "Bas")


def check_members(methods: Sequence[str], members: Sequence[str]) -> None:
    """Refuse unknown methods, and ensembles of methods that are not run."""
    names = check_methods(methods)
    if not names or set(names) & set(csdm.ENSEMBLES):
        raise InputError("List at least one method, and no ensemble: minpv and avepv follow from ensemble_members.")
    if len(members) == 1 or not {name.casefold() for name in members} <= set(names):
        raise InputError(f"ensemble_members must be empty, or at least two of the methods: {listing(names)}.")


def with_granulocytes(case: Case) -> Case:
    """The papers' names: a stand-in's neutrophils stand for the granulocytes."""
    truth = case.cohort.truth
    return (
        case
        if truth is None
        else replace(case, cohort=replace(case.cohort, truth=truth.rename(columns={"Neu": "Gran"})))
    )


def fraction_sources(cohort: Cohort, *, houseman: str, epidish: str = "") -> dict[str, Cohort]:
    """The cohort with each set of fractions: the given ones, then those of each reference that is set.

    Estimated granulocytes are summed under one name, so that references with and without eosinophils compare.
    """
    sources = {} if cohort.fractions is None else {"given": cohort}
    for name, algorithm, reference in (("Houseman", "houseman", houseman), ("EpiDISH", "rpc", epidish)):
        if reference:
            found = add_fractions(replace(cohort, fractions=None), reference, algorithm=algorithm)
            assert found.deconvolution is not None
            estimates = found.deconvolution.fractions
            merged = merge_cell_types(estimates, {"Gran": [part for part in GRANULOCYTES if part in estimates]})
            sources[name] = replace(
                found, fractions=merged, deconvolution=replace(found.deconvolution, fractions=merged)
            )
    if not sources:
        raise InputError("There are no cell fractions. Set a reference, such as blood_450k, or give fractions.")
    return sources


def fractions_section(report: Report, case: Case, analyses: Mapping[str, Analysis]) -> None:
    """Compare the last two sets of fractions, in all samples and in the controls."""
    if len(analyses) < 2:
        report.text("There is one set of fractions, so there is nothing to compare.")
        return
    (one, first), (other, second) = list(analyses.items())[-2:]
    x, y = first.fractions.align(second.fractions, join="inner")
    if x.empty:
        report.text(f"The {one} and the {other} fractions name no cell type alike, so they are not compared.")
        return
    groups = first.groups[x.index]
    parts = {"all samples": x.index, "controls": x.index[groups == first.design.control]}
    table = pd.DataFrame({name: x.loc[ids].rank().corrwith(y.loc[ids].rank()) for name, ids in parts.items()})
    if case.paper:
        table["paper, all samples"] = published.RA_FRACTION_CORRELATIONS
    rho = table["all samples"].dropna()
    report.finding(
        f"The {one} and {other} fractions have Spearman correlations from {rho.min():.2f} ({rho.idxmin()}) to "
        f"{rho.max():.2f} ({rho.idxmax()})."
    )
    caption = f"The {other} against the {one} fractions. A dot is a sample; on the line, the two agree."
    report.figure(plots.against(x, y, groups, (one, other)), "fraction_sources", caption)
    report.table(table.rename_axis("cell_type"), "fraction_sources", f"Spearman correlation of {one} and {other}.")
    report.save(second.fractions.rename_axis("sample"), "fractions_other.csv", f"the {other} fractions")
    if other == "EpiDISH":
        report.methods("A further set of fractions came from EpiDISH's RPC.", METHODS["rpc"][1])


def without_covariates(analysis: Analysis) -> Analysis:
    """The same samples, so that only the model differs."""
    return replace(analysis, model={**analysis.model, "covariates": []})


def run_with_ensembles(
    report: Report, analysis: Analysis, methods: Sequence[str], members: Sequence[str], hire_iterations: int
) -> dict[str, CellTypeResult]:
    """The methods, and both ensembles of those `members` that succeeded. Bulky details are dropped."""
    results = run_methods(report, analysis, check_methods(methods), {"hire": {"max_iter": hire_iterations}})
    results = {name: replace(result, details={}) for name, result in results.items()}
    chosen = {name: result for name, result in results.items() if name in map(str.casefold, members)}
    if len(chosen) > 1:
        results |= {name: csdm.ENSEMBLES[name](chosen) for name in ("avepv", "minpv")}
    return results


def single(results: Results, without: Sequence[str] = ()) -> dict[str, CellTypeResult]:
    """The results that are not ensembles."""
    return {name: result for name, result in results.items() if name not in (*csdm.ENSEMBLES, *without)}


def leading(results: Results) -> CellTypeResult:
    """The result that gene sets are tested on: minpv, or else the first."""
    return results.get("minpv") or next(iter(results.values()))


def calls(results: Results, alpha: float) -> dict[str, pd.DataFrame]:
    return {title(name): result.calls(alpha) for name, result in results.items()}


def counts(results: Results, alpha: float, paper: pd.DataFrame | None = None) -> pd.DataFrame:
    """The calls of each method in each cell type, with the paper's in brackets if given."""
    table = pd.DataFrame({name: result.calls(alpha).sum() for name, result in results.items()}).T
    return (table if paper is None else beside(table, paper)).rename(index=title).rename_axis("method")


def models_section(
    report: Report, analyses: Mapping[str, Analysis], main: Results, alpha: float, hire_iterations: int
) -> None:
    """Rerun each method with every set of fractions, without and with covariates, and compare the rankings."""
    models = {}
    for name, analysis in analyses.items():
        models[name] = without_covariates(analysis)
        if analysis.covariates:
            models[f"{name} + covariates"] = analysis
    (first, *others), methods = models, list(single(main))
    if not others:
        report.text("With one set of fractions and no covariates there is only one model.")
        return
    fits, notes = {first: single(main)}, []
    for name in others:
        analysis = replace(models[name], label=name, suffix="_model")
        with warnings.catch_warnings(record=True) as caught:  # the top of the report is for the main model
            fits[name] = run_with_ensembles(report, analysis, methods, (), hire_iterations)
        notes += [f"{name}: {warning.message}" for warning in caught]
    rows = {}
    for method, (a, b) in itertools.product(methods, itertools.combinations(models, 2)):
        if method in fits[a] and method in fits[b]:
            rows[title(method), f"{a} / {b}"] = _correlations(fits[a][method], fits[b][method])
    table = pd.concat(rows, axis=1, names=["method", "models"]).T
    caption = (
        "Spearman correlation between a method's rankings of the CpGs under two models (rows), in each cell type. "
        "A pale cell is a result that depends on the choice."
    )
    report.figure(plots.heatmaps({name: table.loc[name] for name in table.index.unique(0)}), "models", caption)
    report.save(table, "models.csv", "these correlations")
    medians = table.stack().groupby("models", sort=False).median()
    changes = [f"{medians[f'{first} / {name}']:.2f} with {name}" for name in others if f"{first} / {name}" in medians]
    report.finding(f"The main model's rankings ({first} fractions) have a median correlation of {join(changes)}.")
    totals = {name: counts(results, alpha).sum(axis=1) for name, results in fits.items()}
    report.table(pd.DataFrame(totals), "model_counts", f"Calls at {alpha:g} under each model, over all cell types.")
    report.notes(notes)


def _correlations(one: CellTypeResult, other: CellTypeResult) -> pd.Series:
    """By cell type, for the types that both have."""
    shared = one.fdr.columns.intersection(other.fdr.columns, sort=False)
    found = rank_correlations({"one": replace(one, fdr=one.fdr[shared]), "other": other})
    return pd.Series({cell: matrix.iloc[0, 1] for cell, matrix in found.items()}, dtype=float)


def upset_section(report: Report, results: Results, alpha: float, cell_types: Sequence[str] = ()) -> None:
    """An UpSet plot for each of the cell types (by default all) in which at least two methods make calls."""
    every = calls(results, alpha)
    known = next(iter(every.values())).columns if every else pd.Index([])
    skipped = []
    for cell in cell_types or known:
        sets = {name: np.flatnonzero(called[cell]) for name, called in every.items() if cell in called}
        if sum(map(bool, map(len, sets.values()))) < 2:
            skipped.append(cell)
        else:
            caption = f"Overlap of the CpGs called in {cell}. A column counts those called by just the dotted methods."
            report.figure(agreement.upset(sets, title=str(cell)), f"overlap_type_{known.get_loc(cell) + 1}", caption)
    if skipped:
        report.text(f"Fewer than two of these methods make calls in {join(skipped)}.")


def overlaps(results: Results, alpha: float) -> pd.DataFrame:
    """For each pair of methods, the calls that both make as a share of the smaller list."""
    made = pd.DataFrame({name: called.to_numpy().ravel() for name, called in calls(results, alpha).items()})
    made = made[made.any(axis=1)].astype(float)
    both = made.T @ made
    return (both / np.minimum.outer(np.diag(both), np.diag(both))).rename_axis("method")


def listed_cpgs(items: Sequence[str]) -> pd.Index:
    """CpG ids, each given as it is or in a file."""
    return pd.Index(
        [cpg for item in items for cpg in listed_probes([item] if PROBE.fullmatch(item) else item)]
    ).unique()


def validated_section(
    report: Report, case: Case, results: Results, listed: pd.Index, cell_type: str, alpha: float
) -> None:
    """Calls and ranks of CpGs that are known from elsewhere. Without any, a stand-in offers ten planted ones."""
    if not len(listed) and cell_type in case.planted:
        listed = case.planted[cell_type][:10]
        report.text(f"Ten of the CpGs with a simulated effect in {cell_type} stand in for validated ones.")
    if not len(listed):
        report.text("No validated CpGs were given. List their ids, or name a file of them, as validated.")
        return
    tested = next(iter(results.values())).fdr
    if len(absent := listed.difference(tested.index)):
        report.caution(
            f"{len(absent)} of {count(len(listed), 'validated CpG')} are not in the data: {listing(absent)}."
        )
    if not len(listed := listed.intersection(tested.index, sort=False)):
        return
    strength = {title(name): result.ranking for name, result in results.items()}
    ranks = pd.DataFrame({name: values[cell_type].rank()[listed] for name, values in strength.items()})
    called = pd.DataFrame({name: made.loc[listed, cell_type] for name, made in calls(results, alpha).items()})
    table = pd.DataFrame({"called": called.sum(), "median rank": ranks.median()}).rename_axis("method")
    found = " to ".join(map(str, sorted({table["called"].min(), table["called"].max()})))
    report.finding(
        f"Each method calls {found} of {count(len(listed), 'validated CpG')} in {cell_type}. The best median rank is "
        f"{table['median rank'].min():,g} of {len(tested):,}."
    )
    report.table(
        table, "validated", f"The validated CpGs that each method calls in {cell_type}, and their median rank."
    )
    report.table(ranks.rename_axis("cpg"), "validated_ranks", "Each validated CpG's rank; 1 is the strongest.")


def by_sex(
    cohort: Cohort, phenotype: str, control: str, sex: str, women: str, covariates: Sequence[str]
) -> dict[str, Analysis]:
    """The analyses of all (adjusted for sex too), men and women. `women` is their level in the column `sex`."""
    everyone = two_groups(cohort, phenotype, control, [*covariates, sex])
    levels = as_levels(everyone.samples[find_column(cohort.samples, sex)], []).map(level_key)
    if levels.nunique() != 2:
        raise InputError(f"Column {sex!r} must have two levels, not {listing(levels.unique())}.")
    analyses = {"all": everyone}
    for name, chosen in (("men", levels != level_key(women)), ("women", levels == level_key(women))):
        part = replace(cohort, betas=everyone.betas.select(columns=np.flatnonzero(chosen)))
        analyses[name] = two_groups(part, phenotype, control, covariates)
    return {
        name: replace(analysis, label=f"{analysis.label}, {name}", suffix=f"_{name}")
        for name, analysis in analyses.items()
    }


def strata_section(report: Report, case: Case, results: Mapping[str, Results], alpha: float) -> None:
    """One table of the calls in every analysis."""
    tables = {n: counts(found, alpha, published.MDD_COUNTS[n] if case.paper else None) for n, found in results.items()}
    caption = f"CpGs called at {alpha:g}." + " In brackets, the paper's Table 4 at 0.05." * bool(case.paper)
    report.table(pd.concat(tables, names=["samples"]), "table_4", caption, rows=30)
    notes = (note for result in results["all"].values() for note in result.notes)
    report.notes(f"In all samples: {note}" for note in notes if note not in case.cohort.betas.notes)
    for name, found in results.items():
        table = counts(found, alpha)
        hits = join(f"{number:,} in {cell}" for cell, number in table.iloc[0].items() if number)
        others = ", ".join(f"{method} {total:,}" for method, total in table.iloc[1:].sum(axis=1).items())
        totals = f" Over all cell types: {others}." if others else ""
        report.finding(f"{name.title()}. At FDR < {alpha:g}, {table.index[0]} calls {hits}.{totals}")
        for key in set(found) & set(POORLY_CALIBRATED):
            report.caution(f"{title(key)} is known to make more false calls than its level states.")
    found = results["all"]
    report.methods(
        f"Cell-type-specific effects were tested by {join(map(title, found))}.",
        *(METHODS[k][1] for k in found if k in METHODS),
    )
    if "minpv" in found:
        report.methods(f"The ensembles combined {join(map(title, found['minpv'].parameters['members']))}.")


def sexes_section(report: Report, men: Results, women: Results, alpha: float) -> None:
    """How alike the two sexes' rankings and calls are."""
    methods = [name for name in men if name in women]
    correlations = pd.DataFrame({title(name): _correlations(men[name], women[name]) for name in methods}).T
    caption = "Spearman correlation between the rankings of the CpGs in men and in women, by method and cell type."
    report.figure(plots.heatmaps({"": correlations}), "men_and_women", caption)
    rows = {}
    for name in methods:
        a, b = men[name].calls(alpha).align(women[name].calls(alpha), fill_value=False)
        rows[title(name)] = [part.to_numpy().sum() for part in (a & ~b, a & b, b & ~a)]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["men only", "both", "women only"])
    report.table(table.rename_axis("method"), "men_and_women", f"Calls at {alpha:g} by sex, over all cell types.")
    lead = table.iloc[0]
    report.finding(
        f"{lead.name} makes {count(lead['both'], 'call')} in both sexes, {lead['men only']:,} in men only and "
        f"{lead['women only']:,} in women only. Over all methods and cell types, the sexes' rankings have a median "
        f"correlation of {correlations.stack().median():.2f}."
    )
