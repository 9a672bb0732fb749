"""Gene sets from the Gene Ontology, KEGG, Reactome or a GMT file. None is bundled."""

import csv
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from methnb.datasets.annotation import describe, local_file
from methnb.datasets.download import download
from methnb.enrich import GeneNames, GeneSets, Ontology
from methnb.errors import InputError, listing
from methnb.io.text import existing, open_text

URLS = {
    "go-basic.obo": "https://current.geneontology.org/ontology/go-basic.obo",
    "goa_human.gaf.gz": "https://current.geneontology.org/annotations/goa_human.gaf.gz",
    "Homo_sapiens.gene_info.gz": "https://ftp.ncbi.nlm.nih.gov/gene/DATA/GENE_INFO/Mammalia/Homo_sapiens.gene_info.gz",
    "kegg_links.tsv": "https://rest.kegg.jp/link/pathway/hsa",
    "kegg_pathways.tsv": "https://rest.kegg.jp/list/pathway/hsa",
    "NCBI2Reactome_All_Levels.txt": "https://reactome.org/download/current/NCBI2Reactome_All_Levels.txt",
}
NAMESPACES = {"biological_process": "BP", "molecular_function": "MF", "cellular_component": "CC"}


def gene_sets(source: str | Path) -> GeneSets:
    """The human gene sets of "GO", "KEGG" or "Reactome", downloaded on first use, or those in a GMT file.

    KEGG is for academic use only, and is fetched only by this call. The result maps set id -> gene symbols, and its
    `source` records release, checksum and terms. Tables in the folder that `METHNB_DATA` names are used first.

    >>> gene_sets("GO")["GO:0000002"][:2]  # doctest: +SKIP
    """
    loaders: dict[str, Callable[[], GeneSets]] = {"go": _go, "kegg": _kegg, "reactome": _reactome}
    check_source(source)
    return loaders[str(source).casefold()]() if str(source).casefold() in loaders else read_gmt(source)


def check_source(source: str | Path) -> None:
    """Refuse what is neither a known collection nor a file, without loading anything."""
    if str(source).casefold() not in ("go", "kegg", "reactome") and not Path(source).expanduser().is_file():
        raise InputError(f"Gene sets must be 'GO', 'KEGG', 'Reactome' or an existing GMT file, not {str(source)!r}.")


def read_gmt(path: str | Path) -> GeneSets:
    """Read sets from lines of tab-separated fields: id, description, genes. Genes are matched as text."""
    path = existing(path)
    sets: dict[str, list[str]] = {}
    names = {}
    with open_text(path) as stream:
        for number, row in enumerate(csv.reader(stream, delimiter="\t"), 1):
            if not any(row := [field.strip() for field in row]) or row[0].startswith("#"):
                continue
            if len(row) < 2 or not row[0]:
                raise InputError(f"Line {number} of {path.name} is not GMT: id, description and genes, between tabs.")
            if row[0] in sets:
                raise InputError(f"{path.name} has two sets named {row[0]!r} (line {number}). Rename one.")
            sets[row[0]] = [gene for gene in row[2:] if gene]
            names[row[0]] = row[0] if re.fullmatch(r"(?i)|na|https?://.*", row[1]) else row[1]
    if not any(sets.values()):
        raise InputError(f"{path.name} holds no gene set. Each line needs an id, a description and genes.")
    return GeneSets.of(sets, names=pd.Series(names), label=path.name, source=describe(path))


def gene_names() -> GeneNames:
    """NCBI's human Entrez ids, symbols and aliases."""
    if (genes := _local("genes")) and (aliases := _local("gene_aliases")):
        return _exported_names(genes, aliases)
    return _ncbi_names(_get("Homo_sapiens.gene_info.gz"))


@functools.lru_cache(maxsize=1)
def _exported_names(genes: Path, aliases: Path) -> GeneNames:
    return GeneNames.build(_table(genes, index_col=0)["symbol"], _table(aliases).set_index("gene_id")["alias"])


@functools.lru_cache(maxsize=1)
def _ncbi_names(path: Path) -> GeneNames:
    table = _table(path, usecols=["GeneID", "Symbol", "Synonyms"]).set_index("GeneID")
    aliases = table["Synonyms"].str.split("|").explode()
    return GeneNames.build(table["Symbol"], aliases[aliases != "-"])


def _go() -> GeneSets:
    """Genes pass up every relation, as in Bioconductor; similarity follows is_a and part_of, as in REVIGO."""
    names = gene_names()
    if (direct := _local("go_direct")) and (graph := _local("go_edges")) and (titles := _local("go_terms")):
        terms, edges, rows = _table(titles, index_col=0), _table(graph), _table(direct)
        source = f"from {describe(direct)}"
    else:
        terms, edges, release = _read_obo(_get("go-basic.obo"))
        rows = _table(gaf := _get("goa_human.gaf.gz"), skip="!", header=None, usecols=[2, 3, 4, 6])
        rows = rows[~rows[3].str.startswith("NOT")]
        rows = pd.DataFrame({"go_id": rows[4], "gene_id": rows[2].map(names.ids), "evidence": rows[6]})
        rows, source = rows.dropna().drop_duplicates(), f"{release} with {describe(gaf)}"
    every, strict = (
        Ontology.build(terms, part["child"], part["parent"], rows["go_id"])
        for part in (edges, edges[edges["relation"].isin(["is_a", "part_of"])])
    )
    return GeneSets.from_ontology(
        every,
        rows["go_id"],
        rows["gene_id"],
        ontology=Ontology(every.terms, strict.lineage),
        label="GO",
        source=f"the Gene Ontology (CC BY 4.0, the Gene Ontology Consortium), {source}",
        gene_names=names,
    )


def _read_obo(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    with open_text(path) as stream:
        header, *stanzas = stream.read().split("\n[")
    terms, edges = {}, []
    for stanza in stanzas:
        tags = dict(re.findall(r"^(id|name|namespace|is_obsolete): (.*)", stanza, re.MULTILINE))
        if stanza.startswith("Term]") and tags.get("is_obsolete") != "true":
            terms[tags["id"]] = tags["name"], NAMESPACES.get(tags["namespace"], tags["namespace"])
            links = re.findall(r"^(?:is_a:|relationship: (\w+)) (\S+)", stanza, re.MULTILINE)
            edges += [(tags["id"], parent, relation or "is_a") for relation, parent in links]
    if not edges:
        raise InputError(f"{path} is not an OBO ontology. Delete or replace it.")
    return (
        pd.DataFrame.from_dict(terms, orient="index", columns=["name", "namespace"]),
        pd.DataFrame(edges, columns=["child", "parent", "relation"]),
        "".join(re.findall(r"^data-version: (.*)", header, re.MULTILINE)) or describe(path),
    )


def _kegg() -> GeneSets:
    if path := _local("kegg_sets"):
        table, names = _table(path), None
        sets, genes = table["kegg_id"], table["gene_id"]
    else:
        table = _table(path := _get("kegg_links.tsv"), header=None, usecols=[0, 1])
        sets, genes = table[1].str.removeprefix("path:"), table[0].str.removeprefix("hsa:")
        titles = _table(_get("kegg_pathways.tsv"), header=None, usecols=[0, 1])
        names = titles[1].str.removesuffix(" - Homo sapiens (human)").set_axis(titles[0].str.removeprefix("path:"))
    source = f"KEGG (free for academic use only), from {describe(path)}"
    return GeneSets.from_pairs(sets, genes, names, label="KEGG", source=source, gene_names=gene_names())


def _reactome() -> GeneSets:
    table = _table(path := _get("NCBI2Reactome_All_Levels.txt"), header=None, usecols=[0, 1, 3, 5])
    table = table[table[5] == "Homo sapiens"]
    names, source = table.groupby(1)[3].first().str.strip(), f"Reactome pathways (CC0) from {describe(path)}"
    return GeneSets.from_pairs(table[1], table[0], names, label="Reactome", source=source, gene_names=gene_names())


def _local(name: str) -> Path | None:
    return local_file(f"genesets/{name}.tsv.gz")


def _get(name: str) -> Path:
    return download(URLS[name], f"genesets/{name}")


def _table(path: Path, skip: str = "", index_col: int | None = None, **options: Any) -> pd.DataFrame:
    """A tab-separated file as text, without its leading lines that start with `skip`."""
    with open_text(path) as stream:
        skipped = next((i for i, line in enumerate(stream) if not (skip and line.startswith(skip))), 0)
    try:
        table = pd.read_csv(
            path, sep="\t", dtype=str, na_filter=False, quoting=csv.QUOTE_NONE, skiprows=skipped, **options
        )
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"{path} is not the expected table: {listing([error])}. Delete or replace it.") from error
    return table if index_col is None else table.set_index(table.columns[index_col])
