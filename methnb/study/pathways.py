"""The pathway section of a report."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import pandas as pd

from methnb import enrich
from methnb.core.results import check_level
from methnb.datasets import genesets
from methnb.datasets.annotation import check_source, probe_annotation
from methnb.errors import InputError, choose, count, listing
from methnb.plot import pathways as plots
from methnb.report import Report
from methnb.report.text import join
from methnb.simulate.genes import Planted, gene_annotation

Evidence: TypeAlias = pd.Series | Collection[str]
COLUMNS = ["analysis", "collection", "set", "name", "size", "pvalue", "fdr", "genes"]
MOST_REDUCED = 500
METHYLGSA = "Ren and Kuan (2019)"
METHODS = {
    "methylglm": ("methylglm, a logistic regression that adjusts for each gene's number of CpGs", METHYLGSA),
    "methylrra": ("methylRRA, an over-representation test after rank aggregation within genes", METHYLGSA),
    "gometh": ("gometh, an over-representation test that allows for each gene's number of CpGs", "Phipson (2016)"),
}
CAPTIONS = {
    "treemap": "A tile's area is −log₁₀ p, and related terms share a colour.",
    "graph": "Lines join similar terms; darker nodes are more significant, and larger ones more general.",
}


def check_pathway_parameters(annotation: str, gene_sets: str | Collection[str], method: str = "") -> list[str]:
    """Refuse bad values of the notebook parameters before any work, and return the collections as a list."""
    choose("gene set method", method or "gometh", enrich.METHODS)
    sources = list(dict.fromkeys(filter(None, [gene_sets] if isinstance(gene_sets, str) else gene_sets)))
    for source in sources:
        genesets.check_source(source)
    if sources and not annotation:
        raise InputError("Gene sets need the genes of each CpG: set annotation to 450k, epic or a manifest file.")
    if annotation:
        check_source(annotation)
    return sources


def pathway_section(
    report: Report,
    evidence: Evidence | pd.DataFrame | Mapping[str, Evidence],
    *,
    annotation: str,
    gene_sets: str | Collection[str],
    simulated: bool,
    background: Collection[str] | None = None,
    planted: Planted = None,
    name: str = "pathways",
    method: str = "",
    alpha: float = 0.05,
    min_size: int = 15,
    max_size: int = 500,
    figure: str = "treemap",
) -> pd.DataFrame:
    """Test gene sets, show the results, and return them with one row for each analysis and set.

    `evidence` is raw p-values by CpG (methylglm unless `method` names another), or a list of CpGs from the
    `background` of all that were tested (gometh). A DataFrame or a mapping holds several analyses. `name` starts the
    names of the saved files, and `figure` is "treemap" or "graph".

    Without `gene_sets`, `simulated` data get simulated sets with signal at the `planted` CpGs, and real data get a
    sentence on how to ask for the analysis.
    """
    check_level(alpha)
    choose("figure", figure, CAPTIONS)
    sources = check_pathway_parameters(annotation, gene_sets, method)
    if not sources and not simulated:
        report.text(
            "No gene sets were tested. To test some, set gene_sets (GO, KEGG, Reactome or a GMT file) and annotation "
            "(450k, epic or a manifest file)."
        )
        return pd.DataFrame(columns=COLUMNS)
    given = evidence.items() if isinstance(evidence, pd.DataFrame | Mapping) else [("", evidence)]
    analyses = {str(label): _by_cpg(values, background) for label, values in given}
    if empty := [label for label, values in analyses.items() if values.isna().all()]:
        report.caution(f"No gene sets were tested for {join(label or 'the CpGs' for label in empty)}: no p-values.")
    if not (analyses := {label: values for label, values in analyses.items() if label not in empty}):
        return pd.DataFrame(columns=COLUMNS)

    if sources:
        probes, collections = probe_annotation(annotation), [genesets.gene_sets(source) for source in sources]
    else:
        first, *others = (values.index for values in analyses.values())
        probes, sets = gene_annotation(first.append(others).unique().sort_values(), planted=planted)
        collections = [sets]
        report.text("The genes and gene sets here are simulated. They show the analysis and mean nothing in biology.")

    genes, tables, notes = enrich.cpg_genes(probes), [], []
    for sets in collections:
        for label, values in analyses.items():
            test = "gometh" if values.dtype.kind == "b" else method or "methylglm"
            table = enrich.METHODS[test](values, sets, genes, min_size=min_size, max_size=max_size)
            notes += [f"{label}: {n}" if label and " took " in n else n for n in table.attrs.pop("notes")]
            if test == "methylglm" and (table["fdr"] < alpha).any():
                notes.append("methylglm's smallest p-values are too small; distrust a few sets that only just pass.")
            tables.append(table.reset_index().assign(analysis=label, collection=sets.label)[COLUMNS])
            report.methods(f"Gene sets were tested with {METHODS[test][0]}.", METHODS[test][1])
        report.methods(f"Sets of {min_size} to {max_size} measured genes came from {sets.source}.")
    report.methods(f"CpGs were assigned to genes by {probes.attrs['source']}.")
    report.methods("The FDR of gene sets is Benjamini-Hochberg's, within each analysis and collection.")
    results = pd.concat(tables, ignore_index=True)
    report.notes(notes)
    _show(report, results, name, alpha)
    for number, sets in enumerate(collections, 1):
        part = results[results["collection"] == sets.label]
        _draw(report, part, sets, name if len(collections) == 1 else f"{name}_{number}", alpha, figure)
    return results


def _by_cpg(values: Any, background: Collection[str] | None) -> pd.Series:
    """p-values as they are, and a list of CpGs as a mask over its background."""
    if isinstance(values, pd.Series) and values.dtype.kind in "fb":
        return values
    if background is None:
        raise InputError("A list of CpGs needs its background: give all the CpGs that could have been chosen.")
    tested, chosen = pd.Index(background), pd.Index(list(values), dtype=str)
    if len(strangers := chosen.difference(tested)):
        raise InputError(f"The background must hold every listed CpG, but it lacks {listing(strangers)}.")
    return pd.Series(tested.isin(chosen), tested)


def _show(report: Report, results: pd.DataFrame, name: str, alpha: float) -> None:
    hits = results[results["fdr"] < alpha].sort_values("pvalue", kind="stable")
    several = [column for column in ("analysis", "collection") if results[column].nunique() > 1]
    for label, part in results.groupby("collection", sort=False):
        found, sentence = hits[hits["collection"] == label], f"none of {part['set'].nunique():,} is enriched"
        if len(found):
            numbers = [f"{n:,} for {analysis}" for analysis, n in found["analysis"].value_counts(sort=False).items()]
            where = f" ({join(numbers)})" if "analysis" in several else ""
            sentence = f"{found['set'].nunique():,} of {part['set'].nunique():,} enriched{where}"
        leader = f", led by {found['name'].iloc[0]}" if len(found) else ""
        scope = (
            label if "analysis" in several or not part["analysis"].iloc[0] else f"{label}; {part['analysis'].iloc[0]}"
        )
        report.finding(f"Gene sets ({scope}): {sentence} at FDR < {alpha:g}{leader}.")
    if several:
        groups = results.assign(significant=results["fdr"] < alpha).groupby(several, sort=False)
        summary = groups.agg(tested=("pvalue", "count"), significant=("significant", "sum"), leading=("name", "first"))
        summary["leading"] = summary["leading"].where(summary["significant"] > 0, "–")
        report.table(summary, f"{name}_summary", f"Gene sets tested, and significant at FDR < {alpha:g}.", rows=30)
    shown = hits[[*several, *COLUMNS[2:]]].reset_index(drop=True)
    shown["genes"] = [", ".join(genes.split(", ")[:4]) for genes in shown["genes"]]
    caption = f"Gene sets at FDR < {alpha:g}, each with its number of measured genes and its leading ones."
    report.table(shown, f"{name}_significant", caption, rows=10, empty="No gene set is significant.")
    report.save(results, f"{name}.csv", "every tested set, with more of its genes")


def _draw(report: Report, results: pd.DataFrame, sets: enrich.GeneSets, name: str, alpha: float, figure: str) -> None:
    """Draw the analysis with the most hits: reduced by REVIGO if there is an ontology, else as bars."""
    if (hits := results[results["fdr"] < alpha]).empty:
        return
    label = hits["analysis"].value_counts().index[0]
    scope = f"{sets.label}; {label}, which has the most" if results["analysis"].nunique() > 1 else sets.label
    if sets.ontology is None:
        caption = f"The leading gene sets ({scope}). Coloured bars have FDR < {alpha:g}."
        report.figure(plots.top_sets(results[results["analysis"] == label], alpha=alpha), f"{name}_top", caption)
        return
    reduced = {
        analysis: enrich.revigo(part.set_index("set")["pvalue"].nsmallest(MOST_REDUCED), sets.ontology)
        for analysis, part in hits.groupby("analysis")
    }
    namespace = reduced[label]["namespace"].mode()[0]
    terms = reduced[label][reduced[label]["namespace"] == namespace]
    left = terms["representative"].nunique()
    caption = (
        f"The {count(len(terms), f'most significant {namespace} term')} ({scope}), reduced by REVIGO's rules to "
        f"{count(left, 'representative')}{f', of which the best {plots.MOST} are shown' if left > plots.MOST else ''}. "
        f"{CAPTIONS[figure]}"
    )
    drawing = plots.treemap(terms) if figure == "treemap" else plots.graph(terms, sets.ontology)
    report.figure(drawing, f"{name}_{figure}", caption)
    report.save(pd.concat(reduced, names=["analysis", "set"]), f"{name}_reduced.csv", "each term's representative")
    report.methods("Significant terms were reduced by REVIGO's rules at a similarity of 0.7.", "Supek (2011)")
