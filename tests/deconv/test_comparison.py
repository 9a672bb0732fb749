"""The benchmark behind the deconvolution notebook, and that notebook on the paper's layouts and on real cells."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_close, shared

import methnb as mn
from methnb.evaluate import deconv_findings as findings
from methnb.evaluate.deconv_grid import Comparison, score_trials
from methnb.evaluate.deconv_material import load_material, simulated_material

pytest_plugins = ["geo_server"]


@pytest.fixture(scope="module")
def material():
    return simulated_material(3000)


def noisy(betas, reference, rng):
    result = mn.deconv.rpc(betas, reference)
    result.fractions[:] += np.random.default_rng(rng).normal(0, 0.05, result.fractions.shape)
    return result


def test_the_recommendation_passes_over_a_bad_algorithm_and_a_failed_selection(material):
    selections = {"none": lambda betas, _: betas.index[:2], "t": mn.markers.one_vs_all_ttest}
    comparison = Comparison(material, selections, {"noisy": noisy, "houseman": mn.deconv.houseman})
    trials = comparison.known()
    summary = findings.summarise(score_trials(trials))
    assert summary["samples"].tolist() == [0, 0, 12, 12] and summary["rmse"].iloc[-1] < 0.01
    assert "cannot tell 6 cell types" in findings.trial_notes(trials)["note"][0]
    assert findings.recommend(score_trials(trials), comparison)[1].startswith("Recommended: houseman with t ")
    with pytest.raises(mn.InputError, match="No selection and algorithm"):
        findings.recommend(score_trials(trials[:2]), comparison)


def test_among_equals_the_first_selection_is_recommended(material):
    comparison = Comparison(material, ["one_vs_all_limma", "one_vs_all_ttest"], ["houseman", "rpc", "reffree"])
    advice = findings.recommend(score_trials(comparison.known()), comparison)[1]
    assert "rpc with one_vs_all_limma" in advice and "4 combinations, out of 4" in advice


def test_simulated_donors_never_built_the_reference(material, monkeypatch):
    seen, simulate = {"built": set(), "donors": set()}, mn.simulate.mixtures.known_mixtures

    def select(betas, labels):
        seen["built"] |= set(labels.index)
        return mn.markers.one_vs_all_ttest(betas, labels)

    def spy(betas, *arguments, **options):
        seen["donors"] |= set(betas.columns)
        return simulate(betas, *arguments, **options)

    monkeypatch.setattr(mn.simulate.mixtures, "known_mixtures", spy)
    trials = Comparison(material, {"t": select}, ["rpc"]).simulated("Epi", ["beta"], "range", n_fractions=5, n_sets=2)
    assert len(seen["built"]) == len(seen["donors"]) == 23 and not seen["built"] & seen["donors"]
    summary = findings.summarise(score_trials(trials, without=["Epi"]))
    errors = summary.pivot(index="setting", columns="library", values="rmse")
    assert errors["with Epi"].max() < 0.02 and errors["basic"].is_monotonic_increasing
    assert "add Epi to the library" in findings.extension_finding(summary, "Epi", "rpc")


def test_a_users_files(material, tmp_path):
    betas, labels = material.libraries["basic"]
    tables = {
        "b": betas,
        "s": labels.to_frame("cell_type"),
        "m": material.mixtures,
        "f": 100 * material.truth.iloc[::-1],
    }
    tables["other"] = material.truth.rename(columns={"Neu": "Gran"})
    b, s, m, f, other = (str(mn.io.write_table(table, tmp_path / f"{name}.csv")) for name, table in tables.items())
    loaded = load_material(cells=(b, s), mixtures=(m, f))
    assert_close(loaded.truth, material.truth, atol=1e-9)
    assert not loaded.simulated and not loaded.papers
    for sources, message in [
        ({"mixtures": ("", "")}, "both sorted_cells and mixtures"),
        ({"cells": (b, "")}, "sample sheet"),
        ({"mixtures": (m, "")}, "true_fractions"),
        ({"mixtures": (m, other)}, "Spell the cell types alike"),
        ({"extra": (b, s)}, "other types"),
        ({"matched": (m, b)}, "No sample is on both arrays"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            load_material(**{"cells": (b, s), "mixtures": (m, f), **sources})


def run(folder, *options, **parameters):
    pairs = [str(part) for pair in parameters.items() for part in ("-p", *pair)]
    command = [Path(sys.executable).with_name("methnb"), "run", "deconvolution", "--out", folder, *options, *pairs]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return (folder / "deconvolution" / "report.html").read_text(encoding="utf-8"), folder / "deconvolution" / "tables"


@pytest.mark.notebook
def test_the_paper_profile_on_series_in_geos_layouts(material, geo_server, tmp_path):
    betas, labels = material.libraries["basic"]
    mixed = (100 * material.truth).rename(columns=str.casefold).assign(**{"cell type": "MIX"})
    geo_server.publish("GSE110554", betas.join(material.mixtures), pd.concat([labels.to_frame("cell type"), mixed]))
    added = [material.libraries[f"with {name}"].betas.filter(like=name) for name in material.extras]
    added = pd.concat([*added, material.spare["cfDNA"]], axis=1)
    kinds = np.where(added.columns.str.startswith("Epi"), "Colon epithelial cells", "cfDNA")
    geo_server.publish("GSE122126", added, pd.DataFrame({"sample type": kinds}, added.columns))
    epic, older, tissue = material.matched
    sheet = pd.DataFrame({"subject": tissue.index.str[-1], "tissue": tissue})
    geo_server.publish("GSE111165", epic, sheet, platform="GPL21145")
    geo_server.publish("GSE111165", older, sheet.iloc[::-1], platform="GPL13534")
    small = {"selections": "one_vs_all_ttest,pairwise_limma", "algorithms": "houseman,rpc", "n_sets": 1, "draws": 2}
    page, tables = run(tmp_path, "--profile", "paper", annotation="", gene_sets="", **small)
    known = pd.read_csv(tables / "known_mixtures.csv")
    assert known["published_spearman"].tolist() == [0.978, 0.978, 0.950, 0.828] and known["rmse"].max() < 0.02
    assert pd.read_csv(tables / "matched.csv")["rmse"].max() < 0.03
    assert len(list(tables.glob("*_published.csv"))) == 6 and "GSE122126" in page


@pytest.mark.notebook
def test_real_sorted_cells_and_laboratory_mixtures(tmp_path):
    files = {"sorted_cells": "sorted_beta", "sorted_samples": "sorted_samples"}
    files |= {"mixtures": "mixtures_beta", "true_fractions": "mixtures_truth"}
    page, tables = run(tmp_path, **{key: shared(f"data/truth/salas2018_{name}.tsv.gz") for key, name in files.items()})
    errors = pd.read_csv(tables / "known_mixtures.csv", index_col=["selection", "algorithm"])["rmse"]
    assert errors["all_cpgs"][["houseman", "rpc", "cbs", "methylresolver"]].max(skipna=False) <= 0.05
    assert "Real data" in page and "there is no recommendation" in page
