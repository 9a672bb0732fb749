"""Each case study through its paper profile, against small series on loopback; and RA on real subsets."""

import html
from pathlib import Path

import pandas as pd
import pytest

import methnb as mn
from methnb.simulate import cases as stand_ins
from methnb.simulate.genes import gene_annotation
from methnb.suite.cli import main

pytest_plugins = ["geo_server"]
pytestmark = pytest.mark.notebook


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a notebook; give the text of its report, and a reader of its tables."""
    monkeypatch.chdir(tmp_path)

    def execute(name, profile="quick", **values):
        words = [word for key, value in values.items() for word in ("-p", key, str(value))]
        assert main(["run", name, "--profile", profile, *words, "--out", "out"]) == 0
        folder = tmp_path / "out" / name
        page = html.unescape((folder / "report.html").read_text("utf-8"))
        assert "Real data." in page
        return page, lambda table, **options: pd.read_csv(
            folder / "tables" / f"{table}.csv", **{"index_col": 0, **options}
        )

    return execute


def local_genes(study):
    """Files in place of the downloads of annotation and gene sets. SIM:1.1 holds planted CpGs."""
    annotation, sets = gene_annotation(
        study.betas.index, planted=study.effects.index[study.effects.iloc[:, [0, -1]].any(axis=1)]
    )
    annotation.to_csv("probes.csv")
    with Path("sets.gmt").open("w") as file:
        file.writelines("\t".join([name, name, *sets[name]]) + "\n" for name in sets)
    return {"annotation": "probes.csv", "gene_sets": "sets.gmt", "min_set_size": 15}


def publish_library(geo_server, betas, labels):
    blood = labels != "Epi"
    geo_server.publish("GSE110554", betas, labels[blood].to_frame("cell type"))
    if not blood.all():
        kinds = labels[~blood].replace("Epi", "Lung epithelial cells")
        kinds["plasma"] = "cfDNA"
        geo_server.publish("GSE122126", betas.assign(plasma=betas["Neu_1"]), kinds.to_frame("sample type"))


def test_ra(run, geo_server):
    study = stand_ins.rheumatoid_arthritis(4000)
    geo_server.publish("GSE42861", study.betas, study.samples[::3].assign(subject=lambda s: s["disease state"]))
    known = ",".join(study.effects["Bcell"].abs().nlargest(5).index)
    changes = {"epidish_reference": "blood_epic", "hire_iterations": 2, "validated": known}
    page, table = run("case_ra", "paper", **changes, **local_genes(study))
    assert "BMIQ" in page and "without detection p-values" in page and "473,154 CpGs" in page
    assert table("table_1").loc["CellDMC", "Bcell"].endswith(" (57,079)")
    assert table("fraction_sources").loc["Gran"].tolist() == pytest.approx([1, 1, 0.976], abs=0.05)
    assert table("models").shape == (5 * 6, 1 + 6)
    assert table("validated").loc["minpv", "median rank"] < 100
    assert table("pathways", index_col=None).query("analysis == 'Bcell'")["set"].iloc[0].startswith("SIM:1")


def test_mdd(run, geo_server):
    study = stand_ins.depression(4000)
    failed = study.betas * 0
    failed.iloc[::10, -1] = 1e-10
    geo_server.publish("GSE251780", study.betas, study.samples, detection_p=failed)
    page, table = run("case_mdd", "paper", hire_iterations=2, **local_genes(study))
    assert "analysed in 146 samples" in page and "chromosomes X and Y" in page
    assert table("table_4", index_col=[0, 1]).loc[("women", "CellDMC"), "Bcell"].endswith(" (652)")
    sexes = table("men_and_women").loc["CellDMC"]
    assert sexes["women only"] > 50 and sexes["men only"] + sexes["both"] < 5


@pytest.mark.parametrize("paired", [False, True], ids=["as deposited", "with a sheet of patients"])
def test_breast_cancer(run, geo_server, paired):
    study = stand_ins.breast_cancer(3000)
    ids = geo_server.publish("GSE140038", study.betas, study.samples[["time point"]])
    publish_library(geo_server, *mn.simulate.sorted_cells(3000, reference="blood_epic"))
    study.samples.rename(index=ids).to_csv("sheet.csv")
    changes = {"samples": "sheet.csv", "patient": "patient", "arm": "treatment"} if paired else {}
    page, table = run("case_breast_cancer", "paper", **changes, **local_genes(study))
    assert "one-versus-all t-tests in GSE110554" in page
    assert ("25,203" in page, "as if they were unrelated" in page) == (paired, not paired)
    assert table("composition_tests").query("cell_type == 'CD4T'")["difference"].max() < -0.02
    if paired:
        assert table("arms").query("bonferroni < 0.05").loc["Mono", "difference"] > 0.02


@pytest.mark.parametrize("with_normals", [False, True])
def test_melanoma(run, geo_server, with_normals):
    study = stand_ins.melanoma(3000)
    geo_server.publish("GSE112308", study.betas, study.samples)
    publish_library(geo_server, *study.sorted_cells)
    changes = {"normals": mn.io.write_table(study.normals, "normals.csv")} if with_normals else {}
    page, table = run("case_melanoma", "paper", **changes, **local_genes(study))
    assert ("Purity was not estimated" in page) != with_normals
    assert set(table("fractions")) == set(study.fractions)
    assert table("csdm_directions").loc["Epi", "lower"].endswith(" (979)")
    called = table("adjustments")["called"]
    assert called.index[-1] == ("shared" if with_normals else "by fractions")
    assert called.iloc[-1] == pytest.approx(120, abs=15) and called["unadjusted"] > called.iloc[-1]


@pytest.mark.parametrize(
    ("subset", "samples", "models"),
    [
        ("GSE42861small.RData", 658, ["given"]),
        ("RA_100samples.RData", 100, ["Houseman", "EpiDISH"]),
        ("LiuDataSub.m.rda", 50, ["Houseman", "EpiDISH"]),
    ],
)
def test_ra_on_real_subsets(run, shared_data, subset, samples, models):
    file, sheet = shared_data / "cohorts" / subset, shared_data / "cohorts" / "metadata_GSE42861.tsv"
    reference = {658: "", 100: f"{file}:Blood_ref", 50: "epidish_blood"}[samples]
    source = {"betas": f"{file}:Y_raw" if samples == 100 else file, "fractions": f"{file}:W" if samples == 658 else ""}
    references = {"houseman_reference": reference, "epidish_reference": reference}
    page, table = run("case_ra", samples=sheet, covariates="age,gender", hire_iterations=5, **source, **references)
    assert f"in {samples} samples" in page and "In the paper" not in page
    assert list(table("model_counts")) == [name + more for name in models for more in ("", " + covariates")]
