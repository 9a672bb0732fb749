"""The adaptive method against simulated truth, real noise and awkward input."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

import methnb as mn
from methnb.csdm import adaptive, celldmc
from methnb.csdm._adaptive_posterior import Posterior
from methnb.csdm._adaptive_prior import learn_prior, moments
from methnb.simulate import csdm_study

FRAMES = ("effect", "se", "posterior", "fdr")


def fit(study, method=adaptive, betas=None, **options):
    return method(study.betas if betas is None else betas, study.samples, study.fractions, **study.model, **options)


def pooled(scenario, method=adaptive, replicates=2, **changes):
    """Sensitivity and FDR."""
    true = false = planted = 0
    for seed in range(replicates):
        study = csdm_study(scenario, rng=seed, **changes)
        calls, real = fit(study, method).calls().to_numpy(), study.truth.to_numpy() != 0
        true, false, planted = true + (calls & real).sum(), false + (calls & ~real).sum(), planted + real.sum()
    return true / planted, false / max(true + false, 1)


@functools.cache
def usual():
    study = csdm_study("noisy_fractions_02", n_cpgs=3000, missing=0.01, share_negative=0.5)
    return study, fit(study)


@pytest.mark.parametrize(
    ("scenario", "gain"),
    [
        ("450k", 2),
        ("unequal_variances", 2),
        ("shared_small", 2),
        ("spread_sizes", 1.5),
        ("subsets", 1.2),
        ("heavy_tails", 2),
        ("noisy_fractions_02", 2),
        ("noisy_shift", 2),
        ("covariates", 2),
        ("two_types", 1.2),
        ("twelve_types", 1.2),
    ],
)
def test_finds_more_than_celldmc_within_the_fdr(scenario, gain):
    sensitivity, fdr = pooled(scenario, n_cpgs=3000)
    assert fdr <= 0.06
    assert sensitivity >= gain * pooled(scenario, celldmc, n_cpgs=3000)[0] > 0


@pytest.mark.parametrize("scenario", ["complete_null", "null_unequal", "null_noisy_shift"])
def test_complete_null_gives_no_calls(scenario):
    assert sum(fit(csdm_study(scenario, n_cpgs=2000, rng=seed)).calls().any(axis=None) for seed in range(10)) <= 1


@pytest.mark.usefixtures("shared_data")
def test_real_blood_holds_its_fdr():
    source = mn.simulate.blood_cohort()
    assert sum(fit(csdm_study("real_null", source, rng=seed)).calls().any(axis=None) for seed in range(20)) <= 2
    sensitivity, fdr = pooled("real_blood", replicates=10, source=source, snr=3.5)
    assert fdr <= 0.075
    assert sensitivity > pooled("real_blood", celldmc, replicates=10, source=source, snr=3.5)[0]


def test_betas_cut_off_at_0_or_1_count_as_missing():
    study = csdm_study("spread_sizes", n_cpgs=2000, snr=15, clip=True)
    study.betas.iloc[0], study.betas.iloc[1] = 1.0, np.arange(200) % 2.0
    cut = (study.betas < 1.1e-5) | (study.betas > 1 - 1.1e-5)
    result, expected = fit(study), fit(study, betas=study.betas.mask(cut))
    assert_close(result.posterior, expected.posterior, atol=1e-9)
    assert result.cpgs["reason"].iloc[:2].tolist() == ["constant", "too few observed samples"]
    assert f"left out {cut.to_numpy().sum():,} betas" in " ".join(result.notes)


@pytest.mark.usefixtures("shared_data")
def test_real_blood_holds_its_fdr_where_effects_saturate():
    assert pooled("real_blood", replicates=5, source=mn.simulate.blood_cohort(), clip=True)[1] <= 0.075


def test_posterior_effects_are_close_and_their_sd_covers_the_truth():
    study = csdm_study("spread_sizes", n_cpgs=4000)
    result = fit(study)
    error, called = (result.effect - study.truth).to_numpy(), result.calls().to_numpy()
    assert (error**2).mean() < 0.2 * ((fit(study, celldmc).effect - study.truth).to_numpy() ** 2).mean()
    assert 0.9 < (np.abs(error) < 2 * result.se.to_numpy())[called].mean() < 1
    assert (np.sign(result.effect) == np.sign(study.truth)).to_numpy()[called].mean() > 0.94


def test_learns_which_cell_types_share():
    details = fit(csdm_study("epic_2b", n_cpgs=4000, snr=11)).details
    assert set(details["patterns"].index[:4]) == {"CD4T", "CD8T", "CD4T + CD8T", "Mono"}
    assert details["sharing"].loc["CD4T", "CD8T"] == pytest.approx(100, rel=0.2)
    assert details["sharing"].loc["CD4T", "Mono"] < 15
    assert details["fraction_error"] == "none"


def test_opposed_effects_that_cancel_in_bulk_are_found():
    study = csdm_study("complete_null", n_cpgs=2000)
    change = (study.fractions["Epi"] - study.fractions["Fib"]) * (study.samples["disease"] == "case")
    betas = study.betas.copy()
    betas.iloc[-200:] += np.outer(15 * betas.iloc[-200:].std(axis=1).clip(upper=0.02), change)
    calls = fit(study, betas=betas).calls()
    assert calls.iloc[-200:][["Epi", "Fib"]].mean().min() > 0.8
    assert calls.iloc[-200:].drop(columns=["Epi", "Fib"]).sum().sum() + calls.iloc[:-200].sum().sum() < 20


def test_a_batch_that_follows_the_phenotype_is_not_called():
    study, random = csdm_study("complete_null", n_cpgs=2000), np.random.default_rng(1)
    batch = random.normal(size=200) + (study.samples["disease"] == "case").to_numpy()
    betas = study.betas + np.outer(random.normal(0, 0.015, 2000), batch)
    assert not fit(study, betas=betas).calls().any(axis=None)
    assert fit(study, betas=betas, max_factors=0).calls().sum().sum() > 50


def test_a_lone_strong_effect_is_found():
    study = csdm_study("450k", n_cpgs=2000, effects={"CD4T": 1 / 2000}, snr=20)
    assert fit(study).calls().equals(study.truth != 0)


def test_blocks_threads_and_order_change_nothing():
    study, expected = usual()
    with mn.compute(block_size=37, threads=2):
        shuffled = fit(study, betas=study.betas.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1))
    for name in FRAMES:  # the weights are fitted in single precision
        assert_close(getattr(shuffled, name), getattr(expected, name), atol=1e-5)
    with mn.compute(block_size=501):
        assert_close(fit(study).log_null, expected.log_null, atol=1e-8)


def test_swapping_the_groups_flips_the_effects():
    study, expected = usual()
    flipped = adaptive(study.betas, study.samples, study.fractions, phenotype="disease", control="case")
    assert (flipped.calls() != expected.calls()).sum().sum() <= 0.02 * expected.calls().sum().sum()
    assert_close(-flipped.effect, expected.effect, atol=0.01)


def test_result_is_consistent():
    _, result = usual()
    assert result.pvalue is None
    assert result.details["fraction_error"] == "measured"
    assert (result.posterior.to_numpy()[result.calls()] > 0.7).all()
    for name in result.fdr:
        assert (1 - result.posterior[name][result.calls()[name]]).sum() <= 0.05 * result.calls()[name].sum()


def test_a_shift_in_composition_raises_the_bar():
    result = fit(csdm_study("noisy_shift", n_cpgs=2000))
    assert result.details["composition_shift"]
    assert not usual()[1].details["composition_shift"]
    assert 0.85 < result.posterior.to_numpy()[result.calls()].min() < 0.95


def test_untestable_cpgs_get_a_reason_and_leave_the_rest():
    study, expected = usual()
    betas = study.betas.copy()
    betas.iloc[0], betas.iloc[1], betas.iloc[2, 3:], betas.iloc[3, :100] = 0.5, np.nan, np.nan, np.nan
    before = betas.copy()
    result = fit(study, betas=betas)
    assert result.cpgs["reason"].iloc[:5].tolist() == ["constant", *["too few observed samples"] * 3, ""]
    for name in FRAMES:
        assert getattr(result, name).isna().any(axis=1).sum() == 4
    assert (result.calls() != expected.calls()).sum().sum() < 15
    pd.testing.assert_frame_equal(betas, before)


@pytest.mark.parametrize("kind", ["constant", "noiseless", "one"])
def test_degenerate_data_give_a_warning_and_no_calls(kind):
    study, _ = usual()
    noiseless = study.reference.iloc[:50] @ study.fractions.T
    betas = {"constant": noiseless * 0 + 0.3, "noiseless": noiseless, "one": study.betas.iloc[:1]}[kind]
    with pytest.warns(mn.InputWarning, match="has only"):
        assert not fit(study, betas=betas).calls().any(axis=None)


def test_refusals():
    study, _ = usual()
    with pytest.raises(mn.InputError, match="max_factors"):
        fit(study, max_factors=-1)
    samples = study.samples.assign(group=np.resize(["a", "b", "c"], 200))
    with pytest.raises(mn.InputError, match="no omnibus"):
        adaptive(study.betas, samples, study.fractions, phenotype="group", control="a", case="any")


@given(st.integers(2, 5), st.integers(3, 40), st.integers(1, 120), st.sampled_from([0, 0.2]), st.integers(0, 99))
def test_any_small_study_gives_valid_probabilities(k, spare, m, missing, seed):
    random, n = np.random.default_rng(seed), 2 * k + spare
    ids = [f"s{i}" for i in range(n)]
    betas = pd.DataFrame(random.beta(0.5, 0.5, (m, n)), [f"cg{i}" for i in range(m)], ids)
    fractions = pd.DataFrame(random.dirichlet(np.full(k, 3), n), ids)
    samples = pd.DataFrame({"x": random.normal(size=n)}, ids)
    result = adaptive(betas.mask(random.random((m, n)) < missing), samples, fractions, phenotype="x")
    tested = (result.cpgs["reason"] == "").to_numpy()
    for name in FRAMES:
        assert (np.isfinite(getattr(result, name)).all(axis=1) == tested).all()
    for values in (result.posterior.to_numpy()[tested], result.fdr.to_numpy()[tested]):
        assert ((values >= 0) & (values <= 1)).all()


def test_posterior_matches_a_plain_loop_over_components():
    from scipy.stats import multivariate_t

    random = np.random.default_rng(0)
    whiten = np.array([[2.0, 1.0], [0.3, -0.4]])
    z = random.normal(size=(20_000, 2)) + np.outer(np.arange(20_000) % 3 == 0, 4 * whiten[:, 0])
    df = np.full(len(z), 50.0)
    prior = learn_prior(z, df, whiten, np.eye(2))
    z_mean, z_covariance, mean, covariance, cross = moments(prior.components, prior.view)
    log_null, effect, sd = pickle.loads(pickle.dumps(Posterior(prior)))(z[:12:3], df[:4])
    for row, value in enumerate(z[:12:3]):
        share = prior.counts * [
            multivariate_t(*pair, df=50).pdf(value) for pair in zip(z_mean, z_covariance, strict=True)
        ]
        share /= share.sum()
        gain = cross @ np.linalg.inv(z_covariance)
        means = mean + np.einsum("cij,cj->ci", gain, value - z_mean)
        squares = means**2 + np.diagonal(covariance - gain @ cross.mT, axis1=1, axis2=2)
        # The product also drops the lightest components, and the CpG's own share of the counts.
        assert_close(effect[row], share @ means, atol=0.02)
        assert_close(sd[row], np.sqrt(share @ squares - (share @ means) ** 2), atol=0.05)
        assert_close(np.exp(log_null[row]), share @ (prior.components.members == 0), atol=0.01)
