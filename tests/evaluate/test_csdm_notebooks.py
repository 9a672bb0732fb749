import re
import shlex

import pandas as pd
import pytest
from support import assert_close

import methnb as mn
from methnb.suite.cli import main

pytest_plugins = ["geo_server"]
pytestmark = pytest.mark.notebook


def run(name, out, *flags, **values):
    words = [word for key, value in values.items() for word in ("-p", key, str(value))]
    assert main(["run", name, *flags, *words, "--out", str(out)]) == 0
    return (out / name / "report.html").read_text()


@pytest.fixture
def published(geo_server, tmp_path):
    """Sorted leukocytes as GEO would serve them, and a reference that stands in for the paper's."""
    betas, labels = mn.simulate.sorted_cells(1200, n_replicates=3)
    geo_server.publish("GSE110554", betas, labels.rename("cell type").to_frame())
    return mn.io.write_table(mn.datasets.reference("blood_450k")[::3], tmp_path / "markers.csv")


def test_the_exported_study_runs_by_the_command_in_its_report(published, tmp_path, monkeypatch):
    changes = {"markers": published, "n_cpgs": 1000, "n_samples": 80, "settings": "{snr: 15}"}
    page = run("simulation", tmp_path, "--profile", "paper", **changes)
    assert "GSE110554: Means of 18 sorted samples" in page
    tables = tmp_path / "simulation" / "tables"
    monkeypatch.chdir(tables)
    assert main([*shlex.split(re.search(r"methnb (run study [^<]*)", page)[1]), "-p", "permutations", "0"]) == 0

    found = pd.read_parquet(tmp_path / "analysis/study/tables/csdm.parquet").query("method == 'celldmc' and fdr < 0.05")
    truth = pd.read_csv(tables / "truth.csv", index_col=0).stack()
    hits = found.set_index(["cpg", "cell_type"]).index.isin(truth.index[truth != 0])
    scores = pd.read_csv(tables / "celldmc.csv")
    assert hits.sum() > 50
    assert_close([hits.sum(), (~hits).sum()], scores[["found", "false calls"]].sum())


def test_the_paper_profile_takes_files_geo_and_a_users_method_and_resumes(published, tmp_path):
    betas, labels = mn.simulate.sorted_cells(1200, ["Epi", "Fib", "CD4T", "Mono", "Bcell"], 3)
    own = tmp_path / "own.py"
    own.write_text(
        "import methnb as mn\n\ndef mine(*data, **model):\n    return mn.csdm.toast(*data, **model).pvalue\n"
    )
    mn.io.convert_betas(betas, tmp_path / "cells.zarr")
    changes = {
        "sorted_450k": tmp_path / "cells.zarr",
        "sorted_450k_samples": mn.io.write_table(labels.to_frame(), tmp_path / "cells_sheet.csv"),
        "markers_450k": published, "markers_epic": published, "methods": "celldmc", "own_methods": f"{own}:mine",
        "n_cpgs": 500, "n_samples": 100, "snr": 15, "replicates": 2, "epic_samples": 100, "epic_snr": 15,
        "epic_replicates": 1, "epic_details": False, "real_blood": False, "scenarios": "complete_null",
        "scenario_replicates": 1, "runtime_cpgs": "",
    }  # fmt: skip
    first = run("csdm_evaluation", tmp_path / "out", "--profile", "paper", **changes)
    assert "cells.zarr: Means of 15 sorted samples" in first
    assert "GSE110554: Means of 18 sorted samples" in first
    means = pd.read_csv(tmp_path / "out/csdm_evaluation/tables/means.csv", index_col=0)
    assert list(means.index) == ["celldmc", "mine"]
    assert means.loc["mine", "Sensitivity"] > 0.5
    second = run("csdm_evaluation", tmp_path / "out", "--profile", "paper", **changes | {"epic_replicates": 0})
    assert "read from an earlier run" not in first
    assert "2 studies of the 450k grid were read from an earlier run" in second
