"""The tests on counts against simulated truth, slow forms and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close

import methnb as mn
from methnb.core import Matrix
from methnb.evaluate.dm_benchmark import MODEL, RECOMMENDED, null_rates
from methnb.stats.betabinomial import derivatives, log_likelihood, tally

NAMES = list(mn.dm.COUNT_METHODS)


def small(n_sites=400, size=4, **options):
    return mn.simulate.rrbs_study(n_sites=n_sites, n_controls=size, n_cases=size, **options)


def numbers(result):
    return result.table.select_dtypes("number")


def test_recommended_tests_hold_their_level():
    methods = {name: mn.dm.METHODS[name] for name in (*RECOMMENDED, "methylkit_plain")}
    rates = null_rates(methods, n_sites=20_000)
    assert (rates.loc[["limma", "dss"]] <= 0.07).all(axis=None)
    assert (rates.loc["methylkit"].filter(like="depth CV 0.4") <= 0.07).all()  # at CV 1 it is liberal, and warns
    assert (rates.loc[list(RECOMMENDED)] > 0.02).all(axis=None)
    assert (rates.loc["methylkit_plain"] > 0.15).all()


def test_methylkit_warns_where_uneven_depth_defeats_its_correction():
    even, uneven = (mn.dm.METHODS["methylkit"](*small(2000, 6, depth_cv=cv)[:2], **MODEL) for cv in (0.4, 1))
    assert not any("Depth differs" in note for note in even.notes)
    assert any("Depth differs" in note for note in uneven.notes)


@pytest.mark.parametrize("name", NAMES)
def test_finds_planted_differences_with_their_sign(name):
    counts, samples, truth = mn.simulate.rrbs_study(n_sites=1500, difference=0.3)
    result = mn.dm.METHODS[name](counts, samples, **MODEL)
    top = mn.dm.signature(result, size=20)
    assert len(top) == 20
    assert (np.sign(result.table.loc[top, "difference"]) == np.sign(truth[top])).all()
    assert result.calls()[truth != 0].mean() > (0.3 if name in ("hmmdm", "bsmooth") else 0.9)


@pytest.mark.parametrize("name", NAMES)
def test_blocks_threads_order_and_storage_do_not_matter(name):
    counts, samples, _ = small(600)
    sites = counts.sites.assign(chrom=np.repeat(["chr2", "chr10", "tiny"], [300, 299, 1]))
    counts = mn.Counts(sites, counts.methylated, counts.coverage)
    expected = mn.dm.METHODS[name](counts.filter(), samples, **MODEL)
    stored = (Matrix(t.to_numpy(np.uint16), t.index, t.columns) for t in (counts.methylated, counts.coverage))
    lazy = pickle.loads(pickle.dumps(mn.Counts(sites, *stored).filter()))
    with mn.compute(block_size=37, threads=2):
        result = mn.dm.METHODS[name](lazy, samples[::-1], **MODEL)
    assert_close(numbers(result), numbers(expected), rtol=1e-7, atol=1e-10)
    assert ((result.table["reason"] == "") == result.table["statistic"].notna()).all()


@pytest.mark.parametrize("name", NAMES)
def test_degenerate_sites_and_chromosomes(name):
    x = [[0, 0, 0, 0], [9, 9, 9, 9], [0, 0, 9, 9], [0, 0, 3, 4], [0, 0, 0, 0], [100, 9000, 50_000, 3]]
    n = [[9, 9, 9, 9], [9, 9, 9, 9], [9, 9, 9, 9], [0, 0, 9, 9], [0, 0, 0, 0], [200, 60_000, 60_000, 3]]
    sites = pd.DataFrame({"chrom": list("aabcde"), "position": [1, 2, 1, 1, 1, 1]})
    counts, samples = mn.Counts(sites, pd.DataFrame(x), pd.DataFrame(n)), pd.DataFrame({"group": [0, 0, 1, 1]})
    result = mn.dm.METHODS[name](counts, samples, phenotype="group")
    table = result.table
    assert (table["reason"][3:5] != "").all()
    assert not result.calls()[[0, 1, 3, 4]].any()
    if name == "bsmooth":
        assert any("could test no site" in note for note in result.notes)
    else:
        assert table["difference"][2] > 0.5
        assert np.isfinite(table["statistic"][[2, 5]]).all()


@pytest.mark.parametrize("name", NAMES)
def test_bad_input(name):
    (counts, samples, _), method = small(100), mn.dm.METHODS[name]
    with pytest.raises(mn.InputError, match="needs read counts"):
        method(counts.ratios(), samples, **MODEL)
    with pytest.raises(mn.InputError, match="continuous"):
        method(counts, samples.assign(group=np.arange(8.0)), phenotype="group")
    with pytest.raises(mn.InputError, match="share no sample id"):
        method(counts, samples.reset_index(), **MODEL)
    with pytest.raises(mn.InputError, match=r"collinear|cannot adjust"):
        method(counts, samples.assign(lane=samples["group"]), covariates="lane", **MODEL)


def test_without_replicates():
    counts, samples, _ = small(size=1)
    with pytest.raises(mn.InputError, match="smooth=True"):
        mn.dm.dss(counts, samples, **MODEL)
    with pytest.raises(mn.InputError, match="needs replicates"):
        mn.dm.bsmooth(counts, samples, **MODEL)
    with pytest.warns(mn.InputWarning, match="no replicates"):
        table = mn.dm.methylkit(counts, samples, **MODEL).table.dropna(subset="pvalue").head(30)
    x, n = counts.methylated, counts.coverage
    exact = [stats.fisher_exact([x.loc[site], n.loc[site] - x.loc[site]]).pvalue for site in table.index]
    assert_close(table["pvalue"], exact, rtol=1e-9)


@pytest.mark.parametrize(("case", "tested"), [("b", [1]), ("any", [1, 2])])
def test_three_levels_and_a_continuous_covariate_match_a_glm(case, tested):
    counts, samples, _ = small(20, 6, depth_cv=0.3)
    samples = samples.assign(group=list("abc") * 4, age=np.random.default_rng(0).uniform(20, 80, 12))
    model = {"phenotype": "group", "control": "a", "case": case, "covariates": "age"}
    table = mn.dm.methylkit(counts, samples, overdispersion=False, **model).table
    design = np.column_stack([np.ones(12), samples["group"] == "b", samples["group"] == "c", samples["age"]])
    for site in counts.index:
        y = np.column_stack([counts.methylated.loc[site], (counts.coverage - counts.methylated).loc[site]])
        full, null = (sm.GLM(y, m, sm.families.Binomial()).fit() for m in (design, np.delete(design, tested, 1)))
        assert_close(table["pvalue"][site], stats.chi2.sf(null.deviance - full.deviance, len(tested)), rtol=1e-5)


def test_two_group_methods_leave_out_a_third_level():
    counts, samples, _ = small(size=6)
    samples.iloc[[0, 1, 6, 7], 0] = "another"
    two = mn.dm.dss(counts, samples[samples["group"] != "another"], **MODEL)
    assert_close(numbers(mn.dm.dss(counts, samples, case="case", **MODEL)), numbers(two))


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400)), min_size=1, max_size=8),
    st.floats(0.01, 0.99),
    st.floats(1e-3, 30),
)
def test_likelihood_matches_scipy_and_its_derivatives_match_differences(reads, mu, theta):
    x, failures = np.array(reads).T
    counts = tally(x[None], (x + failures)[None], np.zeros(len(x), int))[0]

    def value(mu, theta):
        return log_likelihood(counts, 0, 0, len(x), mu, theta)

    ours = value(mu, theta) + (stats.binom.logpmf(x, x + failures, 0.5) + (x + failures) * np.log(2)).sum()
    assert_close(ours, stats.betabinom.logpmf(x, x + failures, mu / theta, (1 - mu) / theta).sum(), atol=1e-7)
    by_mu, by_theta, *_ = derivatives(counts, 0, 0, len(x), mu, theta, 3)
    assert_close(by_mu, (value(mu + 1e-6, theta) - value(mu - 1e-6, theta)) / 2e-6, rtol=1e-5, atol=1e-4)
    assert_close(by_theta, (value(mu, theta + 1e-6) - value(mu, theta - 1e-6)) / 2e-6, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("design", ["human", "mouse"])
@pytest.mark.parametrize("as_published", [False, True])
def test_simulated_differences_are_the_stated_truth(design, as_published):
    counts, samples, truth = mn.simulate.rrbs_study(design, n_sites=8000, as_published=as_published)
    means = counts.ratios().T.groupby(samples["group"]).mean().T
    observed = (means["case"] - means["control"]).groupby(truth).mean()
    assert_close(observed, observed.index, atol=0.02)
    published = {"human": [0, 0.01, 0.41], "mouse": [-0.07, 0, 0.32]}[design]
    assert_close(observed.index, published if as_published else [-0.2, 0, 0.2], atol=0.01)
    assert counts.shape == (8000, {"human": 32, "mouse": 23}[design])
