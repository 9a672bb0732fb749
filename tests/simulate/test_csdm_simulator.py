import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close

import methnb as mn
from methnb.simulate.csdm import csdm_study, source_for
from methnb.simulate.csdm_scenarios import SCENARIOS
from methnb.simulate.csdm_sources import blood_cohort, cell_moments, read_moments, real_cohort
from methnb.simulate.profiles import sorted_cells

pytest_plugins = ["geo_server"]
SIMULATED = [name for name, scenario in SCENARIOS.items() if scenario.ranges]


def sigma(study):
    return source_for(study.scenario).sd[study.betas.index]


def noise(study):
    """What is left of the betas without the true means and effects, in units of the SD that equal variances imply."""
    weights, cases = study.true_fractions, study.samples["disease"] == "case"
    means = source_for(study.scenario).means.loc[study.betas.index]
    left = study.betas - means @ weights.T - study.truth @ weights.mul(cases, axis=0).T
    return left.div(sigma(study), axis=0) / np.linalg.norm(weights, axis=1)


def test_the_450k_design():
    study = csdm_study("450k", snr=9)
    assert study.betas.shape == (10_000, 200)
    assert (study.samples["disease"] == "case").tolist() == [True] * 100 + [False] * 100
    assert_close(study.fractions.sum(axis=1), np.ones(200), atol=1e-12)
    assert_close(study.fractions.mean(), [0.35, 0.4, 0.15, 0.05, 0.05], atol=0.01)
    real = study.truth != 0
    assert real.sum().to_dict() == {"Epi": 500, "Fib": 0, "CD4T": 500, "Mono": 500, "Bcell": 0}
    assert real.sum(axis=1).max() == 1
    assert_close(study.truth.div(sigma(study), axis=0).to_numpy()[real], np.full(1500, 9), atol=1e-9)
    assert stats.kstest(noise(study).to_numpy()[::20].ravel(), "norm").pvalue > 0.01


def test_markers_are_in_every_replicate_without_effects_and_the_rest_is_drawn_anew():
    first, second = (csdm_study(n_samples=10, rng=seed) for seed in (0, 1))
    assert first.reference.index.equals(second.reference.index)
    assert mn.datasets.reference("blood_450k").index.isin(first.reference.index).all()
    assert not first.truth.loc[first.reference.index].any(axis=None)
    assert len(first.betas.index.intersection(second.betas.index)) < 4000


@pytest.mark.parametrize(
    ("setting", "neu", "shared", "distinct"),
    [("1a", 1000, 0, 4000), ("1b", 1000, 500, 3500), ("2a", 0, 0, 3000), ("2b", 0, 500, 2500)],
)
def test_the_epic_settings(setting, neu, shared, distinct):
    real = csdm_study(f"epic_{setting}", n_samples=10).truth != 0
    assert len(real) == 20_000
    assert real.sum().to_dict() == {"Neu": neu, "CD4T": 1000, "CD8T": 1000, "Mono": 1000, "Bcell": 0, "NK": 0}
    assert ((real["CD4T"] & real["CD8T"]).sum(), real.any(axis=1).sum()) == (shared, distinct)


@pytest.mark.parametrize("name", SIMULATED)
def test_celldmc_recovers_the_truth_of_every_scenario(name):
    study = csdm_study(name, n_cpgs=600)
    result = mn.csdm.celldmc(study.betas, study.samples, study.true_fractions, **study.model)
    errors = ((result.effect - study.truth) / result.se).to_numpy()
    assert abs(errors.mean()) < 0.1
    assert 0.85 < errors.std() < 1.15


def test_unequal_variances_heavy_tails_and_noisy_arrays():
    study = csdm_study("null_unequal", n_cpgs=4000, n_samples=20)
    weights = study.true_fractions
    expected = np.linalg.norm(weights * [1, 1, 1, 10, 1], axis=1) / np.linalg.norm(weights, axis=1)
    assert_close(noise(study).std(), expected, rtol=0.05)
    heavy = noise(csdm_study("heavy_tails", n_cpgs=500)).to_numpy().ravel()
    assert stats.kstest(heavy * np.sqrt(3), stats.t(3).cdf).pvalue > 0.01
    assert np.abs(heavy).max() == pytest.approx(20)
    spreads = noise(csdm_study(n_cpgs=1000, n_samples=400, array_spread=0.4)).std()
    assert_close([np.log(spreads).std(), (spreads**2).mean()], [0.4, 1], rtol=0.15)


def test_patterns_sizes_and_signs():
    def sizes(name):
        study = csdm_study(name, n_samples=10)
        table = study.truth.div(sigma(study), axis=0)
        return table[table.any(axis=1)].where(table != 0)

    pairs, subsets, shared, dominant = map(sizes, ("pairs", "subsets", "shared", "dominant"))
    assert (pairs.count(axis=1) == 2).all()
    assert (pairs.min(axis=1) == pairs.max(axis=1)).all()
    values = pairs.max(axis=1)
    assert_close([(values < 0).mean(), values.abs().median(), np.log(values.abs()).std()], [0.5, 7, 0.5], rtol=0.08)
    assert set(subsets.count(axis=1)) == {1, 2, 3, 4, 5}
    assert stats.kstest(subsets.stack().dropna() / 7, "norm").pvalue > 0.01
    assert shared.count(axis=1).value_counts().to_dict() == {5: 1200, 1: 300}
    assert dominant.count().to_dict() == {"Epi": 0, "Fib": 1000, "CD4T": 0, "Mono": 0, "Bcell": 0}


def test_noisy_estimated_and_shifted_fractions():
    study = csdm_study("noisy_shift", n_cpgs=100, n_samples=2000)
    assert (study.fractions >= 0).all(axis=None)
    assert_close(study.fractions.sum(axis=1), np.ones(2000), atol=1e-12)
    assert_close(study.summary()["RMSE of given fraction"], np.full(5, 0.02), atol=0.003)
    odds = (study.true_fractions["CD4T"] / study.true_fractions["Fib"]).groupby(study.samples["disease"]).mean()
    assert odds["case"] / odds["control"] == pytest.approx(0.6, abs=0.02)
    error = csdm_study("estimated_fractions", n_cpgs=2000, n_samples=40).summary()["RMSE of given fraction"]
    assert error.between(1e-4, 0.01).all()


def test_age_confounds_unless_it_is_a_covariate():
    study = csdm_study("covariates", n_cpgs=1000, effects={})
    assert study.betas.isna().mean(axis=None) == pytest.approx(0.02, abs=0.002)
    shares = mn.core.fraction_covariates(study.fractions)
    samples = study.samples.join(shares)
    plain, adjusted = (
        (
            mn.dm.limma(study.betas, samples, phenotype="exposure", covariates=[*shares, *age]).table["pvalue"] < 0.05
        ).mean()
        for age in ([], ["age"])
    )
    assert adjusted < 0.075 < 0.2 < plain


@given(st.sampled_from(SIMULATED), st.integers(60, 200), st.integers(4, 21), st.integers(0, 99))
def test_any_scenario_is_reproducible_and_can_be_clipped(name, n_cpgs, n_samples, seed):
    free, clipped = (csdm_study(name, n_cpgs=n_cpgs, n_samples=n_samples, rng=seed, clip=c) for c in (False, True))
    assert free.betas.shape == (n_cpgs, n_samples)
    assert free.betas.index.is_unique
    pd.testing.assert_frame_equal(free.betas.clip(0, 1), clipped.betas)


@pytest.fixture(scope="module")
def cells():
    return sorted_cells(400, n_replicates={"Bcell": 3, "CD4T": 7, "CD8T": 1, "Mono": 5, "Neu": 4, "NK": 2})


def test_moments_against_a_plain_loop(cells):
    betas, labels = cells[0].copy(), cells[1]
    betas.iloc[::3, 4] = np.nan
    pooled = ["Bcell", "CD4T", "Mono"]
    with mn.compute(block_size=150):
        moments = cell_moments(betas, labels[::-1], pooled=pooled)
    assert_close(moments.means, betas.T.groupby(labels).mean().T, atol=1e-14)
    for cpg in betas.index[::10]:
        groups = [betas.loc[cpg, labels == name].dropna() for name in pooled]
        variance = sum((len(g) - 1) * g.var() for g in groups) / sum(len(g) - 1 for g in groups)
        assert_close([moments.sd[cpg] ** 2, moments.levene[cpg]], [variance, stats.levene(*groups).pvalue], rtol=1e-9)


def test_unusable_cpgs_are_dropped_and_levene_may_be_undefined(cells):
    betas, labels = cells[0].copy(), cells[1]
    betas.iloc[0], betas.loc[betas.index[1], "CD8T_1"] = 0.5, np.nan
    with pytest.warns(mn.InputWarning, match="Dropped 2 CpGs"):
        moments = cell_moments(betas, labels, pooled=["CD4T"])
    assert moments.levene.isna().all()
    assert set(csdm_study("epic_1a", moments, n_cpgs=398).betas.index) == set(betas.index[2:])


def test_moments_from_files_and_from_geo(cells, tmp_path, geo_server):
    betas, labels = cells
    mn.io.write_table(betas, tmp_path / "cells.csv")
    mn.io.write_table(labels.to_frame(), tmp_path / "sheet.csv")
    geo_server.publish("GSE110554", betas, labels.rename("cell type").to_frame())
    expected = cell_moments(betas, labels)
    for given_as in ((str(tmp_path / "cells.csv"), str(tmp_path / "sheet.csv")), ("GSE110554",)):
        moments = read_moments(*given_as, references=["blood_450k"])
        assert_close(moments.means, expected.means, atol=1e-6)
        assert set(moments.markers) == set(betas.index[:240])
    with pytest.raises(mn.InputError, match="needs a sample sheet"):
        read_moments(str(tmp_path / "cells.csv"))


def test_planting_changes_a_cohort_by_the_effects_alone():
    base = csdm_study("complete_null", n_cpgs=600, n_samples=320)
    before = base.betas.copy()
    cohort = real_cohort(base.betas, base.fractions[::-1])
    assert (cohort.sd / sigma(base)).median() == pytest.approx(1, abs=0.02)
    study = csdm_study("real_blood", cohort)
    planted = study.truth @ study.fractions.mul(study.samples["disease"] == "case", axis=0).T
    assert study.truth.any(axis=1).sum() == 75
    assert_close(before, study.betas - planted, atol=1e-14)
    pd.testing.assert_frame_equal(study.fractions, base.fractions.loc[study.samples.index])
    pd.testing.assert_frame_equal(base.betas, before)
    with pytest.raises(mn.InputError, match="lower n_samples"):
        csdm_study("real_null", cohort, n_samples=321)


def test_real_blood(shared_data):
    cohort = blood_cohort()
    assert cohort.betas.shape == (500, 658)
    assert set(cohort.fractions) == {"CD4T", "CD8T", "Mono", "Bcell", "NK", "Neu", "Eos"}
    study = csdm_study("real_null")
    assert_close(cohort.betas, study.betas)


def test_settings_arrive_as_text():
    text = {"ranges": {"Epi": ["0.5", "0.9"], "NK": "0.1,0.5"}, "effects": "{NK: 0.1}", "snr": "1e1", "n_cpgs": "50"}
    study = csdm_study(SCENARIOS["450k"].parse(text))
    assert (study.truth != 0).sum().to_dict() == {"Epi": 0, "NK": 5}
    for bad in ({"snr": "high"}, {"ranges": {"Epi": "1", "NK": "1"}}, {"shift": {"CD4T": "less"}}, {"snrr": "1"}):
        with pytest.raises(mn.InputError):
            SCENARIOS["450k"].parse(bad)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenario": "epic1a"}, "Did you mean 'epic_1a'"),
        ({"n": 100}, "Unknown scenario setting"),
        ({"snr": -1}, "0 or more"),
        ({"snr": np.nan}, "0 or more"),
        ({"n_samples": 1}, "at least 4"),
        ({"missing": 1}, "between 0 and 1"),
        ({"share_negative": 2}, "between 0 and 1"),
        ({"tail_df": 2}, "exceed 2"),
        ({"sizes": "big"}, "distribution of sizes"),
        ({"shift": {"NK": 0.5}}, "Unknown cell type 'NK'"),
        ({"effects": {"Epi+NK": 0.1}}, "'NK'"),
        ({"effects": {"Epi": 0.95}}, "not markers"),
        ({"scenario": "real_blood", "tail_df": 3}, "real cohort keeps"),
    ],
)
def test_bad_scenarios(arguments, message):
    with pytest.raises(mn.InputError, match=message):
        csdm_study(**arguments)


def test_bad_sources(cells):
    betas, labels = cells
    moments = cell_moments(betas, labels)
    for call, message in [
        (lambda: csdm_study("450k", moments), "needs sorted 'Epi', 'Fib'"),
        (lambda: csdm_study("epic_1a", moments), "lower n_cpgs"),
        (lambda: csdm_study("real_null", moments), "real_cohort"),
        (lambda: cell_moments(betas, labels.drop_duplicates()), "at least two sorted samples"),
        (lambda: cell_moments(betas, labels[labels == "NK"]), "at least two cell types"),
        (lambda: cell_moments(betas, labels, pooled=["B"]), "cell type to pool"),
        (lambda: cell_moments(betas, labels, markers=["cg1"]), "none of the markers"),
        (lambda: cell_moments(betas * 100, labels), "percentages"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            call()
