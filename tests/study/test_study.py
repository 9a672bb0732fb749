"""The steps of 00_study, run in this process from the notebook's own cells."""

import functools
import json
import re
import shutil
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import ROOT, assert_close, golden

import methnb as mn
from methnb.report import page

BETAS, SAMPLES, FRACTIONS, TRUTH = mn.simulate.example_study(1000, 90)
CELLS = [
    "".join(cell["source"])
    for cell in json.loads((ROOT / "notebooks/00_study.ipynb").read_text("utf-8"))["cells"]
    if cell["cell_type"] == "code"
]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Run the notebook on tables, and return its variables and its HTML."""
    shown = []

    class Box:
        def update(self, markup):
            shown[0] = markup.data

    def draw(figure):
        figure.draw_without_rendering()
        return b""

    monkeypatch.setattr(page, "display", lambda markup, **_: shown.append(markup.data) or Box())
    monkeypatch.setattr(page, "png", draw)
    monkeypatch.setattr(plt.Figure, "savefig", lambda *_, **__: None)

    def run(**given):
        given = {
            "betas": BETAS, "samples": SAMPLES, "reference": "blood_450k", "phenotype": "disease", "control": "control",
            "methods": ["celldmc"], "permutations": 2, "out": str(tmp_path / "out"), **given,
        }  # fmt: skip
        for name, value in given.items():
            if isinstance(value, pd.DataFrame):
                value.to_csv(tmp_path / f"{name}.csv")
                given[name] = str(tmp_path / f"{name}.csv")
        names = {"In": CELLS[:1]}
        exec(CELLS[0], names)
        names.update(given)
        with warnings.catch_warnings(), plt.rc_context():
            for cell in CELLS[1:]:
                exec(cell, names)
        return names, "".join(shown)

    return run


def table(tmp_path, name):
    path = tmp_path / "out/tables" / name
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, index_col=0)


def test_the_tables_hold_what_the_functions_give(study, tmp_path):
    _, html = study(covariates="age,sex", methods="celldmc,toast,minpv", adjusted_betas=True)
    fractions = mn.deconv.rpc(BETAS, mn.datasets.reference("blood_450k")).fractions
    assert_close(table(tmp_path, "fractions.csv"), fractions, atol=1e-12)
    result = mn.csdm.celldmc(
        BETAS, SAMPLES, fractions, phenotype="disease", control="control", covariates=["age", "sex"]
    )
    saved = table(tmp_path, "csdm.parquet")
    assert list(saved) == ["method", "contrast", "cpg", "cell_type", "effect", "se", "pvalue", "posterior", "fdr"]
    ours = saved[saved["method"] == "celldmc"].pivot(index="cpg", columns="cell_type", values="pvalue")
    assert_close(ours, result.pvalue, rtol=1e-7)
    assert len(table(tmp_path, "csdm_significant.csv")) == (saved["fdr"] < 0.05).sum() > 10
    assert f"CellDMC calls {result.calls()['Neu'].sum()} in Neu" in html
    assert abs(table(tmp_path, "adjusted_betas.parquet").iloc[0].corr(fractions["Neu"])) < 1e-8
    assert str(tmp_path) not in html


def test_no_hits_and_hostile_names(study, tmp_path):
    names = {"S001": "=1+1", "S002": "<script>"}
    groups = np.repeat(["<script>", "$x_$"], 45)
    samples = SAMPLES.assign(disease=groups).rename(names).drop("<script>")
    fractions = FRACTIONS.rename(index=names, columns={"NK": "$x_$", "Mono": "=1+1"})
    betas = BETAS[~TRUTH.any(axis=1)].rename(columns=names)
    options = {"control": "$x_$", "reference": "", "methods": "celldmc,toast", "alpha": 1e-4}
    _, html = study(betas=betas, samples=samples, fractions=fractions, **options)
    assert "calls no CpG in any cell type" in html
    assert "<script>" not in html
    assert "&lt;script&gt; minus $x_$" in html
    assert not any(re.search('(^|,)"?=', path.read_text(), re.MULTILINE) for path in tmp_path.glob("out/tables/*.csv"))


def test_each_level_meets_the_control_in_each_stratum(study, tmp_path):
    samples = SAMPLES.assign(disease=["control", "mild", "Severe"] * 30)
    study(samples=samples, strata="sex", covariates="sex", merge_cell_types="T=CD4T+CD8T", drop_cell_types="NK")
    saved = table(tmp_path, "csdm.parquet")
    assert set(saved["contrast"]) == {f"{a} minus control, sex {b}" for a in ("mild", "Severe") for b in "FM"}
    assert set(saved["cell_type"]) == {"Neu", "Bcell", "T", "Mono"}


@pytest.mark.parametrize(
    ("options", "contrast"),
    [
        ({"phenotype": "age", "control": "", "algorithm": "houseman"}, "age: per unit"),
        ({"samples": SAMPLES.assign(disease=["control", "a", "b"] * 30), "case": "any"}, "disease: any difference"),
    ],
)
def test_continuous_and_omnibus(study, tmp_path, options, contrast):
    study(**options)
    assert set(table(tmp_path, "csdm.parquet")["contrast"]) == {contrast}


@pytest.mark.parametrize("algorithm", ["cbs", "methylresolver", "aric"])
def test_the_other_algorithms(study, tmp_path, algorithm):
    study(betas=BETAS.iloc[:, :20], algorithm=algorithm, methods="")
    expected = mn.deconv.METHODS[algorithm](BETAS.iloc[:, :20], mn.datasets.reference("blood_450k")).fractions
    assert_close(table(tmp_path, "fractions.csv"), expected, atol=1e-6)


def test_a_hierarchical_reference_and_a_store(study, tmp_path):
    fine = mn.datasets.reference("blood_450k")
    coarse = pd.DataFrame({"Epi": 1 - fine["Neu"], "IC": fine @ FRACTIONS.mean()})
    mn.io.convert_betas(
        BETAS * 0.8 + np.outer(coarse["Epi"].reindex(BETAS.index).fillna(0.5), np.linspace(0.15, 0.25, 90)),
        tmp_path / "b.zarr",
    )
    study(betas=str(tmp_path / "b.zarr"), reference=coarse, fine_reference="blood_450k", methods="")
    assert list(table(tmp_path, "fractions.csv")) == ["Epi", *fine.columns]


def test_a_folder_of_idats(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # importing mepylome writes a log there
    pytest.importorskip("mepylome")
    source, folder = ROOT / "tests/golden/preprocessing/synthetic/idat", tmp_path / "idats"
    folder.mkdir()
    for number, name in enumerate(SAMPLES.index[:12]):
        for file in source.glob(f"*_R0{number % 3 + 1}C01_*"):
            shutil.copy(file, folder / f"{name}_{file.name.rpartition('_')[2]}")
    fractions = pd.DataFrame({"A": FRACTIONS["Neu"], "B": 1 - FRACTIONS["Neu"]})
    samples = SAMPLES.assign(disease=["control", "case"] * 45)
    options = {"annotation": str(source / "manifest.csv.gz"), "reference": "", "fractions": fractions}
    names, html = study(betas=str(folder), samples=samples, **options)
    ours, expected = names["cohort"].betas.frame()["S001"], golden("preprocessing/synthetic/idat", "noob_beta")["S1"]
    assert_close(ours, expected[ours.notna()], atol=1e-7)
    assert 0 < ours.isna().mean() < 0.1
    assert "analysed in 12 samples" in html


def test_the_report_shows_what_adaptive_and_hire_learned(study, tmp_path, monkeypatch):
    monkeypatch.setitem(mn.csdm.METHODS, "hire", functools.partial(mn.csdm.hire, max_iter=3))
    _, html = study(methods="adaptive,hire")
    assert "What Adaptive learned" in html
    assert table(tmp_path, "hire_drift.csv")["correlation"].between(0.5, 1).all()


def test_a_failed_method_leaves_the_others(study, tmp_path, monkeypatch):
    monkeypatch.setitem(mn.csdm.METHODS, "tca", lambda *_, **__: 1 / 0)
    _, html = study(methods="tca,celldmc")
    assert "TCA failed and is left out" in html
    assert set(table(tmp_path, "csdm.parquet")["method"]) == {"celldmc"}


def test_a_full_disk_during_the_export_fails_the_run(study, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("methnb.study.cell_types.write_parquet_parts", full)
    with pytest.raises(OSError, match="No space"):
        study(permutations=0)


def test_hidden_ids_appear_nowhere(study, tmp_path):
    _, html = study(betas=BETAS.iloc[:, 1:], samples=SAMPLES[:-1], hide_ids=True)
    assert "Dropped 1 sample" in html
    assert not re.search(r"\bS0\d\d\b", html + (tmp_path / "out/tables/fractions.csv").read_text())


def test_repeated_subjects_are_modelled_or_refused(study):
    paired = SAMPLES.assign(patient=np.arange(90) // 2)
    with pytest.raises(mn.InputError, match="repeated subjects"):
        study(samples=paired)
    with pytest.raises(mn.InputError, match="vary within subjects"):
        study(samples=SAMPLES.assign(patient=np.arange(90) % 30), subject="patient")
    names, html = study(samples=paired, subject="patient")
    assert names["analyses"][0].design.covariates.shape[1] == 44
    assert "within each patient" in html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": ""}, "samples is unset"),
        ({"reference": ""}, "reference that suits"),
        ({"fractions": FRACTIONS}, "not both"),
        ({"phenotype": ""}, "Name the phenotype"),
        ({"methods": "celdmc"}, "Did you mean 'celldmc'"),
        ({"methods": "celldmc,minpv"}, "at least two"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"phenotype": "age", "control": "50", "strata": "sex"}, "beyond the limit"),
    ],
)
def test_wrong_requests_are_refused(study, options, message):
    with pytest.raises(mn.InputError, match=message):
        study(**options)


def test_a_run_beyond_memory_is_refused_first(study, monkeypatch):
    monkeypatch.setattr("methnb.study.cell_types.physical_memory", lambda: 10**8)
    with pytest.raises(mn.InputError, match="GB of memory"):
        study()


def test_real_arthritis_blood(study, shared_data, tmp_path):
    files = {"betas": "LiuDataSub.m.rda", "samples": "metadata_GSE42861.tsv"}
    paths = {name: str(shared_data / "cohorts" / file) for name, file in files.items()}
    _, html = study(**paths, reference="epidish_blood", phenotype="disease state", control="Normal")
    assert "Eos is zero in 50 of 50" in html
    assert table(tmp_path, "composition_tests.csv").loc["Neu", "difference"] > 0.1


def test_composition_tests_equal_least_squares():
    model = {"phenotype": "disease", "control": "case", "covariates": ["age", "sex"]}
    ours = mn.study.composition_tests(FRACTIONS, SAMPLES, **model).loc["Neu"]
    fit = smf.ols("Neu ~ disease + age + sex", FRACTIONS.join(SAMPLES)).fit()
    assert_close(
        ours[["difference", "se", "pvalue"]].to_numpy(),
        [part.iloc[1] for part in (fit.params, fit.bse, fit.pvalues)],
        rtol=1e-9,
    )
