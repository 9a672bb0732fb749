"""The steps of the case studies, without their notebooks."""

from dataclasses import replace
from unittest.mock import Mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close

import methnb as mn
from methnb.simulate import cases as stand_ins
from methnb.study import case_blood, case_paired, case_tumour, cases, published

pytest_plugins = ["geo_server"]
CHEMO = "radiation and chemotherapy"


@pytest.fixture
def report():
    yield Mock()
    plt.close("all")


def shown(report, name):
    return next(call.args[0] for call in report.table.call_args_list if call.args[1] == name)


def load(report, simulate=stand_ins.breast_cancer, paper="GSE140038", keys=None, **source):
    return cases.load_case(report, paper, lambda: simulate(2000), keys=keys or {}, **source)


@pytest.mark.parametrize(
    ("simulate", "keys", "sizes"),
    [
        (stand_ins.rheumatoid_arthritis, ["disease state"], [335, 354]),
        (stand_ins.depression, ["sex", "diagnosis"], [50, 39, 31, 27]),
        (stand_ins.breast_cancer, ["treatment", "time point"], [37, 37, 35, 35]),
        (stand_ins.melanoma, ["condition"], [15, 15]),
    ],
)
def test_stand_ins_have_their_series_design_and_known_fractions(simulate, keys, sizes):
    study = simulate(2000, rng=3)
    assert study.samples.groupby(keys).size().tolist() == sizes
    assert study.betas.equals(simulate(2000, rng=3).betas) and not study.betas.equals(simulate(2000, rng=4).betas)
    reference = mn.datasets.reference("blood_450k" if len(study.samples) == 689 else "blood_epic")
    reference = mn.markers.build_reference(*study.sorted_cells) if study.sorted_cells else reference
    assert_close(mn.deconv.rpc(study.betas, reference).fractions, study.fractions, atol=0.06)
    with pytest.raises(mn.InputError, match="at least 2,000"):
        simulate(100)


def test_the_three_sources_give_one_cohort(report, geo_server, tmp_path):
    simulated = load(report)
    assert report.data.call_args.kwargs == {"simulated": True} and not simulated.paper
    betas, samples = simulated.stand_in[:2]
    files = {
        name: str(mn.io.write_table(t, tmp_path / f"{name}.csv"))
        for name, t in (("betas", betas), ("samples", samples))
    }
    ids = geo_server.publish("GSE140038", betas, samples)
    own, downloaded = load(report, **files), load(report, series="gse140038")
    assert report.data.call_args.kwargs == {"simulated": False}
    assert (own.paper, downloaded.paper) == ("", "GSE140038")
    assert_close(own.cohort.betas.frame(), betas, atol=1e-12)
    assert_close(downloaded.cohort.betas.frame(), betas.rename(columns=ids), atol=1e-6)
    assert downloaded.cohort.samples.loc[ids, "patient"].tolist() == samples["patient"].tolist()


def test_another_series_is_not_set_beside_the_paper(report, geo_server):
    geo_server.publish("GSE1234", *stand_ins.melanoma(2000)[:2])
    load(report, series="GSE1234").quote(report, "ewas")
    report.text.assert_not_called()


def test_a_failed_download_is_never_replaced_by_the_stand_in(report, geo_server, monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    with pytest.raises(mn.InputError, match="GSE140038"):
        load(report, series="GSE140038")
    report.data.assert_not_called()


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"group": ""}, r"'group'.*'diagnosis', 'sex', 'age', 'bmi'"), ({"Diagnosis": "healthy"}, "'Control', 'MDD'")],
)
def test_a_missing_key_or_level_is_listed_before_the_large_download(report, geo_server, keys, message):
    study = stand_ins.depression(2000)
    geo_server.publish("GSE251780", study.betas[:5], study.samples)
    with pytest.raises(mn.InputError, match=message):
        load(report, series="GSE251780", keys=keys)
    assert not any("suppl" in path for path in geo_server.requests)


@pytest.mark.parametrize("accession", ["GSE251780", "GSE42861"])
def test_detection_p_comes_from_the_table_or_a_file(report, geo_server, tmp_path, accession):
    betas, samples = stand_ins.melanoma(2000)[:2]
    failed = betas * 0
    failed.iloc[:300, 4] = failed.iloc[7, 2] = 1e-9
    ids = geo_server.publish(accession, betas, samples, detection_p=failed)
    options = {"series": accession, "steps": ["detection", "sample_call_rate"], "detection_threshold": 1e-16}
    if accession == "GSE42861":
        assert load(report, **options).cohort.betas.shape == betas.shape
        assert "without detection p-values" in report.caution.call_args.args[0]
        options["detection_p"] = str(mn.io.write_table(failed, tmp_path / "p.csv"))
    expected = betas.mask(failed > 0).drop(columns="sim_5").rename(columns=ids)
    found = load(report, **options).cohort.betas.frame()
    assert found.shape == expected.shape
    assert_close(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"series": "GSE1", "betas": "b.csv"}, "either a GEO series or a file"),
        ({"samples": "s.csv"}, "both betas and samples"),
        ({"detection_p": "p.csv"}, "needs the preprocessing step"),
        ({"steps": ["bmq"]}, "Did you mean 'bmiq'"),
    ],
)
def test_sources_that_contradict_are_refused(report, source, message):
    with pytest.raises(mn.InputError, match=message):
        load(report, **source)


@pytest.fixture
def treated(report):
    return cases.deconvolve(load(report), "blood_epic")


def test_paired_tests_are_the_textbook_ones_in_any_order_of_rows(report, treated):
    cohort = replace(treated, samples=treated.samples.sample(frac=1, random_state=0))
    arms = case_paired.plan_arms(cohort, "Time point", "0", "patient", "treatment")
    case_paired.changes_section(report, cohort, arms, 0.05)
    case_paired.arms_section(report, arms, case_paired.choose_arm(arms, CHEMO.upper()), ["age"], 0.05)
    before, after, sheet = treated.fractions[:72], treated.fractions[72:], treated.samples[:72]
    tests = shown(report, "composition_tests").loc[CHEMO]
    assert_close(tests["pvalue"], stats.ttest_rel(after[37:], before[37:]).pvalue, rtol=1e-8)
    assert_close(tests["bonferroni"], np.minimum(6 * tests["pvalue"], 1))
    fit = smf.ols("y ~ treatment + age", sheet.assign(y=after["Mono"].to_numpy() - before["Mono"])).fit()
    found = shown(report, "arms").loc["Mono", ["difference", "pvalue"]]
    assert_close(found, [fit.params.iloc[1], fit.pvalues.iloc[1]], rtol=1e-8)


def test_the_adjusted_ewas_regresses_changes_in_m_on_changes_in_fractions(treated):
    arm = case_paired.plan_arms(treated, "time point", "0", "patient", "treatment")[CHEMO]
    found = mn.dm.limma(arm.betas, arm.samples, fractions=arm.fractions, **arm.bulk_model).table["coefficient"]
    betas, cells = arm.betas.frame().to_numpy(), arm.fractions.drop(columns="Neu").to_numpy()
    m = np.log2(betas / (1 - betas))
    design = np.column_stack([np.ones(35), cells[35:] - cells[:35]])
    assert_close(found, np.linalg.lstsq(design, (m[:, 35:] - m[:, :35]).T)[0][0], atol=1e-9)


def test_broken_pairs_are_dropped_or_refused(treated):
    def plan(samples, patient="patient"):
        return case_paired.plan_arms(replace(treated, samples=samples), "time point", "0", patient, "treatment")

    with pytest.warns(mn.InputWarning, match="without a partner in the same arm: 'sim_73'"):
        assert len(plan(treated.samples[1:])["radiation"].samples) == 72
    with pytest.raises(mn.InputError, match="'P1' has several samples at one time"):
        plan(treated.samples.replace({"P2": "P1"}))
    with pytest.raises(mn.InputError, match="two time points"):
        plan(treated.samples.assign(**{"time point": np.arange(144) % 3}))
    with pytest.raises(mn.InputError, match="repeated subjects"):
        plan(treated.samples, patient="")


def test_each_sex_is_analysed_on_its_own_samples(report):
    cohort = case_blood.fraction_sources(load(report, stand_ins.depression).cohort, houseman="blood_epic")["Houseman"]
    analyses = case_blood.by_sex(cohort, "diagnosis", "control", "sex", "female", ["age"])
    assert {name: (len(a.samples), a.covariates) for name, a in analyses.items()} == {
        "all": (147, ["age", "sex"]),
        "men": (58, ["age"]),
        "women": (89, ["age"]),
    }
    assert set(analyses["women"].samples["sex"]) == {"Female"}
    with pytest.raises(mn.InputError, match="compares two groups"):
        cases.two_groups(replace(cohort, samples=cohort.samples.assign(diagnosis=list("abc") * 49)), "diagnosis", "a")


def result_with(calls):
    fdr = pd.DataFrame({"Bcell": np.where(calls, 0.001, 0.5)}).rename(index=lambda i: f"cg{i}")
    frames = dict.fromkeys(("effect", "se", "pvalue", "fdr", "cpgs"), fdr)
    return mn.core.CellTypeResult(method="m", contrast="c", rule="r", **frames)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=20))
def test_overlap_is_a_share_of_the_shorter_list(pairs):
    a, b = np.array(pairs).T
    found = case_blood.overlaps({"a": result_with(a), "b": result_with(b)}, 0.01).loc["a", "b"]
    assert_close(found, (a & b).sum() / (min(a.sum(), b.sum()) or np.nan))


def test_validated_cpgs_are_ranked_and_the_absent_named(report, tmp_path):
    (tmp_path / "ids.txt").write_text("cpg\ncg1\ncg77\n")
    listed = case_blood.listed_cpgs(["cg2", str(tmp_path / "ids.txt")])
    case_blood.validated_section(report, Mock(), {"a": result_with([0, 1, 0, 0])}, listed, "Bcell", 0.01)
    assert shown(report, "validated_ranks")["a"].to_dict() == {"cg2": 3, "cg1": 1}
    assert shown(report, "validated").loc["a"].tolist() == [1, 2]
    assert "1 of 3 validated CpGs are not in the data: 'cg77'" in report.caution.call_args.args[0]


@pytest.mark.parametrize(
    ("methods", "members"), [([], []), (["tca", "toast", "minpv"], []), (["tca"], ["tca", "hire"])]
)
def test_ensembles_need_members_that_run(methods, members):
    with pytest.raises(mn.InputError, match="ensemble_members"):
        case_blood.check_members(methods, members)


def test_purity_follows_the_cancer_cells_and_an_inverted_list_is_flagged(report, tmp_path):
    case = cases.load_case(report, "GSE112308", lambda: stand_ins.melanoma(3000), keys={})
    analysis = cases.two_groups(cases.deconvolve(case, ""), "condition", "desmoplastic melanoma")
    assert case_tumour.purity_section(report, case, analysis).corr(case.stand_in.fractions["Epi"]) > 0.98
    report.caution.assert_not_called()
    inverted = ~mn.deconv.purity(analysis.betas, case.stand_in.normals).hyper
    inverted.rename_axis("CpG").to_csv(tmp_path / "list.csv")
    case_tumour.purity_section(report, case, analysis, informative_cpgs=str(tmp_path / "list.csv"))
    assert "Purity rises with" in report.caution.call_args.args[0]
    assert case_tumour.purity_section(report, replace(case, stand_in=None), analysis) is None
    (tmp_path / "list.csv").write_text("cpg,hyper\ncg1,1\ncg2,up\n")
    with pytest.raises(mn.InputError, match="not 'up'"):
        case_tumour.read_directions(str(tmp_path / "list.csv"))


def test_published_tables_are_labelled_as_in_the_papers():
    assert published.RA_COUNTS.loc["minpv", "Bcell"] == 49_434 and published.RA_COUNTS.loc["hire", "Mono"] == 252_200
    assert published.MDD_COUNTS["women"].loc["celldmc", "Bcell"] == 652
