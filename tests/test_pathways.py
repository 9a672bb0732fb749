"""Annotation and gene set files, their downloads, the figures, and the pathway section of a report."""

import gzip
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methnb as mn
from methnb.datasets import annotation as annotations
from methnb.datasets import gene_sets, genesets, probe_annotation
from methnb.plot import pathways as plots
from methnb.study.pathways import pathway_section

MANIFEST = """Illumina, Inc.,,,,,,,
[Heading],,,,,,,,
Descriptor File Name,example.bpm,,,,,,,
[Assay],,,,,,,,
IlmnID,Name,Infinium_Design_Type,Genome_Build,CHR,MAPINFO,UCSC_RefGene_Name,UCSC_RefGene_Group,DHS
cg00000001,cg00000001,II,37,16,53468112,AAA;OLDB,TSS1500;5'UTR,TRUE
cg00000002,cg00000002,I,37,X,100,,,
rs1,rs1,I,,,,,,
[Controls],,,,,,,,
21630339,STAINING,-99,DNP(20K),,,,,
"""
OBO = """format-version: 1.2
data-version: releases/2022-07-01

[Term]
id: GO:1
name: root
namespace: biological_process

[Term]
id: GO:2
name: growth
namespace: biological_process
is_a: GO:1 ! root

[Term]
id: GO:3
name: regulation of growth
namespace: biological_process
is_a: GO:1 ! root
relationship: regulates GO:2 ! growth

[Term]
id: GO:4
name: obsolete thing
namespace: biological_process
is_obsolete: true

[Typedef]
id: regulates
name: regulates
"""
GAF = [
    ("AAA", "involved_in", "GO:2"),
    ("OLDB", "involved_in", "GO:3"),
    ("CCC", "NOT|involved_in", "GO:2"),
    ("CCC", "", "GO:4"),
]
SERVED = {
    "go-basic.obo": OBO,
    "goa_human.gaf.gz": "!gaf-version: 2.2\n!\n"
    + "".join("UniProtKB\tP1\t{}\t{}\t{}\tPMID:1\tIDA\t\tP\n".format(*row) for row in GAF),
    "Homo_sapiens.gene_info.gz": "#tax_id\tGeneID\tSymbol\tLocusTag\tSynonyms\n"
    "9606\t1\tAAA\t-\t-\n9606\t2\tBBB\t-\tOLDB|B2\n9606\t3\tCCC\t-\t-\n",
    "kegg_links.tsv": "hsa:1\tpath:hsa00001\nhsa:3\tpath:hsa00001\n",
    "kegg_pathways.tsv": "hsa00001\tAn invented pathway - Homo sapiens (human)\n",
    "NCBI2Reactome_All_Levels.txt": "2\tR-HSA-1\turl\tSignalling \tTAS\tHomo sapiens\n"
    "7\tR-MMU-1\turl\tSignalling\tIEA\tMus musculus\n",
}
CPGS = pd.Index([f"cg{i:08d}" for i in range(4000)])


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the providers' layouts on loopback, and yields the names that were asked for."""
    (folder := tmp_path / "served").mkdir()
    for name, text in SERVED.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    (folder / "450k.csv").write_text(MANIFEST)
    with zipfile.ZipFile(folder / "epic.zip", "w") as archive:
        archive.writestr("manifest.csv", MANIFEST)
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path[1:])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        base = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setattr(genesets, "URLS", {name: f"{base}/{name}" for name in genesets.URLS})
        monkeypatch.setattr(annotations, "MANIFESTS", {"450k": f"{base}/450k.csv", "epic": f"{base}/epic.zip"})
        monkeypatch.setenv("METHNB_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("METHNB_DATA", raising=False)
        yield asked
        httpd.shutdown()


@pytest.mark.parametrize("name", ["450k", "EPIC"])
def test_manifests_are_downloaded_once(server, name):
    table = probe_annotation(name)
    assert table.loc["cg00000001"].tolist() == [2, "chr16", 53468112, "AAA;OLDB", "TSS1500;5'UTR"]
    assert table["chrom"].tolist() == ["chr16", "chrX", ""] and table.attrs["source"].endswith("hg19")
    table["type"] = 0
    assert probe_annotation(name)["type"].tolist() == [2, 1, 1] and len(server) == 1


def test_collections_are_downloaded_and_kegg_only_when_asked_for(server):
    go = gene_sets("GO")
    assert {term: sorted(genes) for term, genes in go.items()} == {
        "GO:1": ["AAA", "BBB"],
        "GO:2": ["AAA", "BBB"],
        "GO:3": ["BBB"],
    }
    assert "releases/2022-07-01" in go.source and go.names["GO:2"] == "growth"
    assert go.ontology.lineage[2, 1] == 0  # similarity does not follow "regulates"
    reactome = gene_sets("Reactome")
    assert dict(reactome) == {"R-HSA-1": ["BBB"]} and reactome.names.tolist() == ["Signalling"]
    assert not any("kegg" in name for name in server)
    kegg = gene_sets("kegg")
    assert dict(kegg) == {"hsa00001": ["AAA", "CCC"]} and kegg.names.tolist() == ["An invented pathway"]
    assert "academic use only" in kegg.source


def test_a_served_error_page_is_refused(server, tmp_path):
    for name, source in (("go-basic.obo", "GO"), ("kegg_links.tsv", "KEGG")):
        (tmp_path / "served" / name).write_text("<html>Try later</html>")
        with pytest.raises(mn.InputError, match="Delete or replace it"):
            gene_sets(source)


def test_the_local_450k_table_gets_symbols(shared_data):
    table = probe_annotation("450k")
    assert len(table) == 485_577 and table.loc["cg00000029"].tolist() == [2, "chr16", 53468112, "RBL2", "TSS1500"]


def test_plain_annotation_tables(tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("cpg\tgene\ncg01\tA\ncg01\tB\ncg02\tNA\n")
    assert probe_annotation(pairs)["genes"].to_dict() == {"cg01": "A;B", "cg02": ""}
    v2 = pd.DataFrame({"IlmnID": ["cg01_TC21", "cg01_TC22", "cg02_BC11"], "CHR": ["chr1", "chr1", "chr0"]})
    assert probe_annotation(v2)["chrom"].to_dict() == {"cg01": "chr1", "cg02": ""}
    numbers = pd.DataFrame({"entrez": [5934, np.nan], "chr": [23, 1]}, ["cg01", "cg02"])
    assert probe_annotation(numbers).to_numpy().tolist() == [["chrX", "5934"], ["chr1", ""]]
    for text, message in [
        ("cpg,s1\ncg01,0.5\n", "needs a column"),
        ("cpg,type\ncg01,cg\n", "must be I or II"),
        ("cpg,chr,pos\ncg01,1,1.234.567\n", "plain whole numbers"),
    ]:
        (path := tmp_path / f"{len(message)}.csv").write_text(text)
        with pytest.raises(mn.InputError, match=message):
            probe_annotation(path)


def test_gmt_files(tmp_path):
    (path := tmp_path / "sets.gmt").write_bytes(b"\xef\xbb\xbf007\tA set\tA\tB\tA\t\r\n\r\ntwo\thttps://x\tNA\r\n")
    sets = gene_sets(path)
    assert dict(sets) == {"007": ["A", "B"], "two": ["NA"]} and sets.names.tolist() == ["A set", "two"]
    for text, message in [("a,b,c\n", "not GMT"), ("a\t\tA\na\t\tB\n", "two sets named"), ("a\tb\n", "no gene set")]:
        path.write_text(text)
        with pytest.raises(mn.InputError, match=message):
            gene_sets(path)


def test_simulated_genes_are_seeded_and_labelled():
    (first, sets), (again, _), (other, _) = (mn.simulate.gene_annotation(CPGS, rng=seed) for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
    assert first.attrs["simulated"] and sets.simulated and sets.names.str.startswith("simulated").all()
    assert set(sets["SIM:1.1.1"]) < set(sets["SIM:1.1"]) < set(sets["SIM:1"])


@given(st.lists(st.floats(0.01, 300), min_size=1, max_size=30))
def test_tiles_fill_the_box_in_proportion_without_overlap(areas):
    areas = sorted(areas, reverse=True)
    x, y, width, height = np.transpose(plots.squarify(areas, (0, 0, 10, 4)))
    np.testing.assert_allclose(width * height, 40 * np.array(areas) / sum(areas), rtol=1e-6)
    across, up = (np.minimum.outer(a + b, a + b) - np.maximum.outer(a, a) for a, b in ((x, width), (y, height)))
    assert np.triu(across.clip(0) * up.clip(0), 1).max() < 1e-9
    assert (x + width).max() < 10 + 1e-9 and (y + height).max() < 4 + 1e-9


@pytest.mark.parametrize("number", [0, 1, 7])
def test_figures_show_every_representative(number):
    _, sets = mn.simulate.gene_annotation(CPGS)
    reduced = mn.enrich.revigo(pd.Series(1e-5, [f"SIM:{i + 1}.1.1" for i in range(number)], float), sets.ontology)
    for ax in (plots.treemap(reduced), plots.graph(reduced, sets.ontology)):
        ax.figure.canvas.draw()
        assert {text.get_text().replace("\n", " ") for text in ax.texts} == (set(reduced["name"]) or {plots.NOTHING})
        plt.close(ax.figure)


class Recorder:
    """Stands in for a report, and keeps the arguments of each call."""

    def __init__(self):
        self.calls = {}

    def __getattr__(self, name):
        return lambda *arguments, **_: (self.calls.setdefault(name, []).append(arguments), plt.close("all"))


@pytest.fixture
def pvalues():
    table = pd.DataFrame(np.random.default_rng(0).random((len(CPGS), 2)), CPGS, ["CD4T", "Mono"])
    table.iloc[:100, 0] *= 1e-6
    return table


def test_real_data_never_get_simulated_sets(pvalues):
    result = pathway_section(report := Recorder(), pvalues, annotation="", gene_sets=[], simulated=False)
    assert result.empty and list(report.calls) == ["text"]


def test_section_finds_the_planted_sets_in_the_right_cell_type(pvalues):
    options = {"annotation": "", "gene_sets": [], "simulated": True, "planted": CPGS[:100]}
    result = pathway_section(report := Recorder(), pvalues.assign(NK=np.nan), **options)
    hits = result[result["fdr"] < 0.05]
    assert set(hits["analysis"]) == {"CD4T"} and "planted" in hits["name"].iloc[0]
    assert "simulated" in report.calls["finding"][0][0] and "NK" in report.calls["caution"][0][0]
    assert report.calls["figure"][0][1] == "pathways_treemap"
    assert not (pathway_section(report := Recorder(), [], background=CPGS, **options)["fdr"] < 0.05).any()
    assert "none of" in report.calls["finding"][0][0] and "figure" not in report.calls


def test_section_with_the_users_files(tmp_path):
    table, sets = mn.simulate.gene_annotation(CPGS, planted=CPGS[:100])
    table.to_csv(annotation := str(tmp_path / "probes.csv"))
    (gmt := tmp_path / "mine.gmt").write_text(
        "".join("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items())
    )
    options = {"annotation": annotation, "gene_sets": [str(gmt)], "simulated": False, "background": CPGS}
    result = pathway_section(report := Recorder(), {"markers": CPGS[:100]}, **options)
    assert result["set"][0] == "SIM:1.1" and report.calls["figure"][0][1] == "pathways_top"
    assert "mine.gmt (SHA-256" in report.calls["methods"][1][0]
    for change, message in [
        ({"annotation": ""}, "set annotation"),
        ({"annotation": "450"}, "existing file"),
        ({"gene_sets": ["hallmark"]}, "existing GMT file"),
        ({"background": None}, "needs its background"),
        ({"background": CPGS[1:]}, "lacks 'cg00000000'"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            pathway_section(Recorder(), CPGS[:100], **options | change)
