"""Simulated truth, slow obvious implementations, missing values and invariances."""

import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import assert_close, assert_same_pvalues

from methnb import InputError, InputWarning, csdm
from methnb.core import compute

DISEASE = {"phenotype": "disease"}
METHODS = {name: csdm.METHODS[name] for name in ("celldmc", "toast", "tca", "cedar")}
METHODS["hire"] = functools.partial(csdm.hire, max_iter=15)
VARIANTS = {
    **METHODS,
    "tca_mle": functools.partial(csdm.tca, variances="mle"),
    "tca_refit": functools.partial(csdm.tca, refit=40, max_iter=1),
    "tcareg": csdm.tcareg,
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_variant = pytest.mark.parametrize("method", VARIANTS.values(), ids=VARIANTS)


def simulate(m=60, n=80, size=3, effect=0.3, seed=0, sd=0.03):
    """Every tenth CpG is higher by `effect` in cell type A of the cases."""
    rng = np.random.default_rng(seed)
    ids, cpgs = [f"s{i}" for i in range(n)], [f"cg{j}" for j in range(m)]
    w, disease = rng.dirichlet(np.full(size, 3.0), n), np.arange(n) % 2
    cells = rng.uniform(0.1, 0.65, (m, 1, size)) + rng.normal(0, sd, (m, n, size))
    cells[::10, :, 0] += effect * disease
    sheet = {"disease": disease, "age": rng.normal(50, 10, n), "group": np.resize(["a", "b", "c"], n)}
    betas = pd.DataFrame((cells * w).sum(axis=2) + rng.normal(0, 0.01, (m, n)), cpgs, ids)
    return betas, pd.DataFrame(sheet, ids), pd.DataFrame(w, ids, list("ABCDEFGHIJKLMNOPQ")[:size])


def with_gaps(betas, share=0.05):
    return betas.mask(np.random.default_rng(1).random(betas.shape) < share)


def products(samples, fractions):
    return pd.concat([fractions, fractions.mul(samples["disease"], axis=0).add_suffix("x")], axis=1)


@every_method
@pytest.mark.parametrize("share", [0, 0.05])
def test_planted_effects_are_found_in_their_cell_type(method, share):
    betas, samples, fractions = simulate(300, 120)
    if method is METHODS["hire"]:  # EM raises the effects from 0, and its default stop leaves them 5% short
        method = functools.partial(csdm.hire, tol=1e-7)
    result = method(with_gaps(betas, share), samples, fractions, **DISEASE)
    calls = result.calls()
    assert calls["A"][::10].all()
    assert calls.to_numpy().sum() <= 30 + 8
    assert result.effect["A"][::10].mean() == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("name", ["celldmc", "toast", "tca", "tca_mle", "tcareg"])
def test_null_pvalues_are_near_uniform(name):
    """3,000 tests give the rate an SD of 0.004; the variances are unequal, which costs least squares a little."""
    result = VARIANTS[name](*simulate(1000, 150, effect=0, sd=0.015), **DISEASE)
    assert 0.035 < (result.pvalue < 0.05).mean(axis=None) < 0.07
    assert result.calls().to_numpy().sum() <= 1


@every_variant
def test_unusable_cpgs_get_a_reason_and_leave_the_rest_alone(method):
    betas, samples, fractions = simulate()
    betas = with_gaps(betas)
    extra = betas[:4].set_axis(["constant", "empty", "sparse", "one group"]).copy()
    extra.iloc[0], extra.iloc[1], extra.iloc[2, 2:] = 0.5, np.nan, np.nan
    extra.iloc[3, 1::2] = np.nan
    extra = extra[:3] if method is csdm.tcareg else extra
    result = method(pd.concat([extra, betas]), samples, fractions, **DISEASE)
    assert list(result.cpgs["reason"][: len(extra)]) == ["constant", *["too few observed samples"] * (len(extra) - 1)]
    for table in (result.effect, result.se, result.fdr, result.null_evidence):
        assert table.loc[extra.index].isna().all(axis=None)
        assert table.loc[betas.index].notna().all(axis=None)
    assert_close(result.cpgs["n"], betas.count(axis=1))
    assert_same_pvalues(result.fdr, method(betas, samples, fractions, **DISEASE).fdr, 1e-5)


@every_variant
def test_order_blocks_and_threads_do_not_matter(method):
    betas, samples, fractions = simulate()
    inputs = with_gaps(betas), samples, fractions
    copies = [table.copy() for table in inputs]
    expected = method(*inputs, **DISEASE)
    with compute(threads=2, block_size=7):
        result = method(inputs[0].iloc[::-1], samples.iloc[::-1], fractions.sample(frac=1, random_state=0), **DISEASE)
    assert_same_pvalues(result.null_evidence, expected.null_evidence, 1e-5)
    assert all(table.equals(copy) for table, copy in zip(inputs, copies, strict=True))


@every_method
def test_a_sample_without_values_counts_for_nothing(method):
    betas, samples, fractions = simulate()
    if method is METHODS["hire"]:  # EM's steps are shorter with missing values, so only the tests' size is compared
        assert (method(betas.assign(s0=np.nan), samples, fractions, **DISEASE).cpgs["n"] == 79).all()
        return
    result, expected = (
        method(table, samples, fractions, **DISEASE) for table in (betas.assign(s0=np.nan), betas.drop(columns="s0"))
    )
    assert_same_pvalues(result.null_evidence, expected.null_evidence, 1e-6)


@every_method
def test_omnibus_test(method):
    betas, samples, fractions = simulate(100, 120)
    samples["group"] = np.where(samples["disease"] == 1, "c", np.resize(["a", "a", "b", "b"], 120))
    result = method(with_gaps(betas), samples, fractions, phenotype="group", control="a", case="any")
    assert result.calls()["A"][::10].all()
    assert result.calls().to_numpy().sum() <= 14
    assert result.effect.isna().all(axis=None)


@every_method
def test_twelve_cell_types(method):
    result = method(*simulate(100, 200, 12, effect=0.6, sd=0.01), **DISEASE)
    assert result.calls()["A"][::10].all()
    assert result.fdr.notna().all(axis=None)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.2]))
def test_celldmc_and_toast_are_least_squares_on_the_observed_samples(seed, share):
    betas, samples, fractions = simulate(2, 40, seed=seed)
    betas, x = with_gaps(betas, share), products(samples, fractions)
    mixture = csdm.celldmc(betas, samples, fractions, covariates="age", **DISEASE)
    within = csdm.toast(betas, samples, fractions, covariates="age", floor=False, **DISEASE)
    for result, extra in ((mixture, samples["age"]), (within, fractions.mul(samples["age"], axis=0).add_suffix("a"))):
        fit = sm.OLS(betas.iloc[0], x.join(extra), missing="drop").fit()
        assert_close(result.effect.to_numpy()[0], fit.params[["Ax", "Bx", "Cx"]], atol=1e-9)
        assert_same_pvalues(result.pvalue.to_numpy()[0], fit.pvalues[["Ax", "Bx", "Cx"]], 1e-8)


@pytest.mark.parametrize("name", ["celldmc", "toast", "tca", "cedar"])
@given(seed=st.integers(0, 10**6))
def test_swapping_the_groups_or_mirroring_the_betas_flips_only_the_sign(name, seed):
    betas, samples, fractions = simulate(20, 40, seed=seed)
    plain = METHODS[name](betas, samples, fractions, **DISEASE)
    other = METHODS[name](betas if seed % 2 else 1 - betas, samples, fractions, control=seed % 2, **DISEASE)
    assert_close(other.effect, -plain.effect, atol=1e-6)
    assert_close(other.null_evidence, plain.null_evidence, atol=1e-6)


def test_cedar_is_a_sum_over_separate_fits_even_far_in_the_tail():
    betas, samples, fractions = simulate(30, 900, effect=0.5, sd=0.002)
    betas, x = with_gaps(betas), products(samples, fractions)
    result = csdm.cedar(betas, samples, fractions, tree="single", **DISEASE)
    root, *leaves = result.details["nodes"].clip(upper=1)
    states = np.array(list(itertools.product([False, True], repeat=3)))
    prior = root * np.where(states, leaves, 1 - np.array(leaves)).prod(axis=1) + (1 - root) * ~states.any(axis=1)
    for cpg in betas.index[:2]:
        fits = [sm.OLS(betas.loc[cpg], x.loc[:, [True] * 3 + list(z)], missing="drop").fit().llf for z in states]
        with np.errstate(divide="ignore"):
            joint = np.log(prior) + fits
        expected = [np.logaddexp.reduce(joint[~states[:, k]]) - np.logaddexp.reduce(joint) for k in range(3)]
        assert_close(result.log_null.loc[cpg].to_numpy(), expected, atol=1e-8, rtol=1e-10)
    assert result.log_null.iloc[0, 0] < -750


def test_cedar_rules():
    betas, samples, fractions = simulate()
    betas.iloc[1] = betas.iloc[2]
    by_sum = csdm.cedar(betas, samples, fractions, **DISEASE)
    by_mean, null = csdm.cedar_rule(by_sum, "mean"), by_sum.null_evidence["A"]
    assert_close(by_sum.fdr["A"].to_numpy(), [min(null[null <= q].sum(), 1) for q in null], rtol=1e-12)
    assert_close(by_mean.fdr["A"].to_numpy(), [null[null <= q].mean() for q in null], rtol=1e-12)
    assert_close(by_mean.fdr, csdm.cedar(betas, samples, fractions, rule="mean", **DISEASE).fdr)
    assert (by_sum.rule[:3], by_mean.rule[:4]) == ("sum", "mean")


def test_cedar_without_flagged_cpgs_calls_nothing():
    with pytest.warns(InputWarning, match="prior cutoff"):
        result = csdm.cedar(*simulate(effect=0), prior_cutoff=1e-12, tree="single", **DISEASE)
    assert (result.posterior == 0).all(axis=None)


def test_tca_likelihood_is_at_its_maximum_with_missing_values():
    betas, samples, fractions = simulate(5, 300, sd=0.05)
    betas = with_gaps(betas)
    details = csdm.tca(betas, samples, fractions, variances="mle", tau=0.01, **DISEASE).details
    residuals = (betas.iloc[0] - details["design"] @ details["coefficients"].iloc[0]).dropna()
    squares = fractions.loc[residuals.index].to_numpy() ** 2
    best = optimize.minimize(
        lambda sd: -stats.norm.logpdf(residuals, scale=np.sqrt(squares @ sd**2 + 1e-4)).sum(), np.full(3, 0.05)
    )
    assert_close(details["sd"].to_numpy()[0], np.abs(best.x), atol=1e-5)
    assert details["tau"] == pytest.approx(0.01)


def test_tca_constrained_means_stay_in_range_and_have_no_tests():
    betas, samples, fractions = simulate()
    betas.iloc[0] = 1.5 * fractions["A"].clip(upper=0.65)
    result = csdm.tca(betas, samples, fractions, constrain_means=True, **DISEASE)
    assert result.details["coefficients"]["A"].max() == pytest.approx(betas.max(axis=None) - 1e-5)
    assert result.pvalue.isna().all(axis=None)
    assert set(result.cpgs["reason"]) == {"constrained means have no tests"}


def test_tca_refit_mends_noisy_fractions_on_the_cpgs_of_refactor():
    betas, samples, fractions = simulate(200, 60, effect=0)
    noisy = (fractions + np.random.default_rng(2).normal(0, 0.06, fractions.shape)).clip(lower=0.001)
    noisy = noisy.div(noisy.sum(axis=1), axis=0)
    details = csdm.tca(betas, samples, noisy, refit=80, **DISEASE).details
    assert (details["fractions"].corrwith(fractions) > noisy.corrwith(fractions) + 0.02).all()
    assert_close(details["fractions"].sum(axis=1), np.ones(60), atol=1e-9)

    varied = betas[betas.std(axis=1) >= 0.02]
    z = stats.zscore(sm.OLS(varied.T.to_numpy(), sm.add_constant(samples["disease"].to_numpy())).fit().resid)
    u, d, vt = np.linalg.svd(z, full_matrices=False)
    distance = np.linalg.norm(z - stats.zscore(u[:, :3] * d[:3] @ vt[:3]), axis=0)
    assert set(details["refit_cpgs"]) == set(varied.index[np.argsort(distance)[:80]])


def test_tcareg_is_least_squares_on_the_tensor_with_missing_values():
    betas, samples, fractions = simulate()
    betas = with_gaps(betas)
    result = csdm.tcareg(betas, samples, fractions, outcome_covariates="age", **DISEASE)
    cells = pd.DataFrame({cell: table.iloc[0] for cell, table in csdm.tca_tensor(result, betas).items()})
    assert cells["A"].isna().equals(betas.iloc[0].isna())
    fit = sm.OLS(samples["disease"], cells.assign(one=1, age=samples["age"]), missing="drop").fit()
    assert_close(result.effect.iloc[0], fit.params[:3], rtol=1e-7)
    assert_same_pvalues(result.pvalue.iloc[0], fit.pvalues[:3], 1e-7)


def test_hire_climbs_with_missing_values_and_says_when_capped():
    betas, samples, fractions = simulate(150, 40)
    with pytest.warns(InputWarning, match="did not converge in 40 iterations"):
        details = csdm.hire(with_gaps(betas, 0.2), samples, fractions, max_iter=40, tol=0, **DISEASE).details
    assert not details["converged"]
    assert (details["loglik"].diff()[1:] > 0).all()
    assert_close(details["drift"]["correlation"], details["fractions"].corrwith(fractions), atol=1e-12)

    w, variances = details["fractions"], details["variances"].to_numpy()
    mean = details["coefficients"].to_numpy() @ products(samples, w).to_numpy().T
    sd = np.sqrt(variances[:, :3] @ w.to_numpy().T ** 2 + variances[:, 3:])
    assert details["loglik"].iloc[-1] == pytest.approx(np.nansum(stats.norm.logpdf(with_gaps(betas, 0.2), mean, sd)))


def test_hire_streams_a_large_matrix_to_the_same_result(monkeypatch):
    expected = METHODS["hire"](*simulate(), **DISEASE)
    monkeypatch.setattr("methnb.csdm._hire.HELD_VALUES", 0)
    assert_close(METHODS["hire"](*simulate(), **DISEASE).pvalue, expected.pvalue, rtol=1e-9)


def test_hire_without_a_reference_spans_the_true_fractions():
    betas, samples, fractions = simulate(300, 60)
    first, again = (METHODS["hire"](with_gaps(betas), samples, n_cell_types=3, rng=1, **DISEASE) for _ in range(2))
    assert_close(first.pvalue, again.pvalue)
    assert list(first.pvalue) == ["component1", "component2", "component3"]
    assert min(sm.OLS(fractions[cell], first.details["fractions"]).fit().rsquared for cell in fractions) > 0.95


@functools.cache
def template():
    return csdm.celldmc(*simulate(4), **DISEASE)


def with_pvalue(p):
    return dataclasses.replace(template(), pvalue=template().pvalue * 0 + p)


@given(st.lists(st.floats(0, 1) | st.sampled_from([0.0, 1.0]), min_size=2, max_size=5))
def test_ensembles_stay_between_their_members(pvalues):
    members = [with_pvalue(p) for p in pvalues]
    smallest, average = (ensemble(members).pvalue.iloc[0, 0] for ensemble in (csdm.minpv, csdm.avepv))
    assert smallest == pytest.approx(stats.beta.cdf(min(pvalues), 1, len(pvalues)), rel=1e-9, abs=1e-300)
    assert min(pvalues) * (1 - 1e-9) - 1e-300 <= average <= max(pvalues) * (1 + 1e-9) + 1e-300


def test_no_single_member_decides_avepv():
    assert 0 < csdm.avepv([with_pvalue(0.0), with_pvalue(1.0)]).pvalue.iloc[0, 0] < 1e-10
    assert csdm.avepv([with_pvalue(1e-200), with_pvalue(1.0)]).pvalue.iloc[0, 0] < 1e-10


@pytest.mark.parametrize("ensemble", csdm.ENSEMBLES.values())
def test_ensembles_join_by_id(ensemble):
    betas, samples, fractions = simulate()
    betas.iloc[5] = 0.5
    first, second = csdm.cedar(betas, samples, fractions, **DISEASE), csdm.celldmc(betas, samples, fractions, **DISEASE)
    expected = ensemble([first, second])
    other = csdm.celldmc(betas.iloc[:0:-1], samples, fractions.iloc[:, ::-1], **DISEASE)
    with pytest.warns(InputWarning, match="59 CpGs that all have"):
        result = ensemble({"one": first, "two": other})
    assert_same_pvalues(result.pvalue, expected.pvalue[1:], 1e-9)
    assert_close(result.effect, second.effect[1:], atol=1e-12)
    assert result.cpgs["reason"]["cg5"] == "not tested by every member"
    assert result.parameters["members"] == ["one", "two"]


@pytest.mark.parametrize("ensemble", csdm.ENSEMBLES.values())
def test_ensembles_refuse_results_that_do_not_belong_together(ensemble):
    betas, samples, fractions = simulate(4)
    samples["sex"] = np.arange(80) // 40
    for other, message in (
        (csdm.celldmc(betas, samples, fractions, control=1, **DISEASE), "different contrasts"),
        (csdm.celldmc(betas, samples, fractions, phenotype="sex"), "different phenotypes"),
        (csdm.celldmc(betas, samples, fractions.rename(columns={"A": "Z"}), **DISEASE), "differ in the cell types"),
        (csdm.celldmc(betas.add_prefix("x", axis=0), samples, fractions, **DISEASE), "no CpG in common"),
        (betas, "at least two results"),
    ):
        with pytest.raises(InputError, match=message):
            ensemble([template(), other])
    for alone in (template(), [template()]):
        with pytest.raises(InputError, match="at least two results"):
            ensemble(alone)


@every_variant
def test_bad_data_are_refused(method):
    betas, samples, fractions = simulate()
    absent = fractions.assign(C=fractions["C"] * samples["disease"])
    for inputs, options, message in (
        ((np.log2(betas / (1 - betas)), samples, fractions), {}, "M-values"),
        ((betas.T, samples, fractions), {}, "transpose"),
        ((betas, samples, fractions * 100), {}, "percentages"),
        ((betas, samples, absent.div(absent.sum(axis=1), axis=0)), {}, "zero in every sample of group"),
        ((betas.iloc[:, :6], samples, fractions), {}, "degrees of freedom"),
        ((betas, samples.assign(copy=samples["disease"]), fractions), {"covariates": "copy"}, "collinear"),
        ((betas, samples, fractions), {"phenotype": "group"}, "control"),
    ):
        with pytest.raises(InputError, match=message):
            method(*inputs, **{**DISEASE, **options})


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (csdm.celldmc, {"adjust": "none"}, "Unknown adjustment"),
        (csdm.toast_contrast, {"contrast": "effect"}, "between="),
        (csdm.toast_contrast, {"between": ["A", "B"]}, "between="),
        (csdm.toast_contrast, {"contrast": "cases", "between": ["A", "A"]}, "two different"),
        (csdm.toast_contrast, {"contrast": "cases", "between": ["A", "Z"]}, "Unknown cell type"),
        (csdm.toast_contrast, {"contrast": "cases", "between": ["A", "B"], "phenotype": "age"}, "continuous"),
        (csdm.toast_contrast, {"contrast": {"A:sex": 1}}, "Unknown term"),
        (csdm.toast_contrast, {"contrast": [{"A": 1}, {"A": 2}]}, "independent"),
        (csdm.toast_contrast, {"contrast": np.eye(6)}, "maps terms to weights"),
        (csdm.tca, {"variances": "reml"}, "Unknown estimator"),
        (csdm.tca, {"tau": -1}, "tau"),
        (csdm.tca, {"max_iter": 0}, "max_iter"),
        (csdm.tca, {"refit": ["cg1", "cg999"]}, "not in the data"),
        (csdm.tca, {"refit": ["cg1"]}, "needs more than"),
        (csdm.tca, {"refit": 0.5}, "refit"),
        (csdm.tcareg, {"phenotype": "group", "control": "a", "case": "b"}, "two-level"),
        (csdm.cedar, {"tree": [["A", "B"], "B"]}, "lacks or repeats 'B', 'C'"),
        (csdm.cedar, {"tree": ["A", "B", "Z"]}, "Unknown cell type"),
        (csdm.cedar, {"tree": "ful"}, "Did you mean 'full'"),
        (csdm.cedar, {"rule": "max"}, "Unknown rule"),
        (csdm.cedar, {"prior_cutoff": 5}, "between 0 and 1"),
        (csdm.hire, {"n_cell_types": 3}, "either fractions"),
        (csdm.hire, {"tol": -1}, "tol"),
        (csdm.hire, {"start_variances": 0}, "start_variances"),
    ],
)
def test_bad_options_are_refused(method, options, message):
    with pytest.raises(InputError, match=message):
        method(*simulate(), **{**DISEASE, **options})


def test_impossible_requests_are_refused():
    betas, samples, fractions = simulate()
    fitted = csdm.tca(betas, samples, fractions, **DISEASE)
    for call, message in (
        (lambda: csdm.tca(betas * 0, samples, fractions, **DISEASE), "no CpG to fit"),
        (lambda: csdm.hire(betas, samples, n_cell_types=3, **DISEASE), "as many varying CpGs"),
        (lambda: csdm.cedar(*simulate(size=17), **DISEASE), "at most 16"),
        (lambda: csdm.cedar_rule(fitted, "mean"), "need posteriors"),
        (lambda: csdm.tca_tensor(template(), betas), "result of tca"),
        (lambda: csdm.tca_tensor(fitted, betas.iloc[:, 1:]), "lack the samples"),
        (lambda: csdm.tca_tensor(fitted, betas, cpgs=["cg999"]), "fit lacks"),
    ):
        with pytest.raises(InputError, match=message):
            call()
