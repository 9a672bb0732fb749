"""The tests on counts against their originals. The tolerances are those that come with the golden cases."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import assert_close, golden

import methnb as mn
from methnb.core.counts import site_keys
from methnb.dm._bsmooth import smoothed_levels, t_statistics
from methnb.dm._radmeth import combine_neighbours
from methnb.stats.betabinomial import regress
from methnb.stats.fdr import bh
from methnb.stats.locfit import smooth
from methnb.stats.qvalues import slim_pi0

BASIC, TINY = "synthetic/seq_basic", "synthetic/seq_tiny"
FACTORIAL, HMM, DSS = "real/rrbs_factorial", "real/rrbs_hmmdm_example", "real/dss_example"
WGBS, KIT = "real/wgbs_chr22", "real/methylkit_example"
FILTERED = [BASIC, FACTORIAL, HMM, DSS]
DIVERGED = [f"chr1:{position}" for position in (1088992, 1089002, 1089004, 1089029, 1089264, 1089294)]


def stored(case, name):
    return golden(f"differential/{case}", name)


@functools.cache
def load(case, raw=False):
    table, samples = stored(case, "counts"), stored(case, "samples")
    reads = (table.filter(regex=f"^{kind}_").rename(columns=lambda name: name[2:]) for kind in "MN")
    counts = mn.Counts(table[["chr", "pos"]].set_axis(["chrom", "position"], axis=1), *reads)
    return counts.filter(samples["group"]) if case in FILTERED and not raw else counts, samples


def run(method, case, **options):
    return method(*load(case), phenotype="group", **options).table


def share_within(actual, expected, atol=0.0, rtol=0.0):
    return np.isclose(actual.loc[expected.index], expected, rtol, atol, equal_nan=True).mean()


def slow_maximum(x, n, design):
    def loss(point):
        mu, theta = special.expit(design @ point[:-1])[:, None], point[-1]
        k, failures = np.arange(n.max()), n - x
        terms = [(mu, x), (1 - mu, failures), (1, n)]
        up, down, both = ((np.log(base + k * theta) * (k < reads[:, None])).sum() for base, reads in terms)
        return both - up - down

    start, bounds = np.r_[np.zeros(design.shape[1]), 0.1], [(-10, 10)] * design.shape[1] + [(0, 100)]
    return -optimize.minimize(loss, start, bounds=bounds, method="SLSQP", tol=1e-12).fun


@pytest.mark.parametrize("case", FILTERED)
def test_coverage_filter(case):
    assert list(load(case)[0].index) == list(stored(case, "kept_sites").index)


@pytest.mark.parametrize(
    ("case", "name"),
    [(case, name) for case in [*FILTERED, TINY] for name in ("dss", "dss_smooth")]
    + [(BASIC, "dss_equal_disp"), (FACTORIAL, "dss_equal_disp"), (WGBS, "dss_smooth")],
)
def test_dss(case, name):
    expected = stored(case, name)
    table = run(mn.dm.dss, case, smooth="smooth" in name, equal_dispersion="equal" in name).dropna(subset="pvalue")
    assert set(table.index) == set(expected.index)
    assert_close(table["statistic"], (expected["mu2"] - expected["mu1"]) / expected["diff.se"], atol=1e-8)
    assert_close(table["dispersion_control"], expected["phi1"], rtol=1e-8)
    assert_close(table["dispersion_case"], expected["phi2"], rtol=1e-8)
    assert_close(table["mean_case"], expected["mu2"], atol=1e-9)
    assert_close(table["fdr"], expected["fdr"], atol=1e-8)


METHYLKIT = {
    "methylkit": {"overdispersion": False},
    "methylkit_mn": {"test": "chisq"},
    "methylkit_mn_f": {},
    "methylkit_mn_covariate": {"test": "chisq", "covariates": "z"},
    "methylkit_min2": {"overdispersion": False, "min_samples": 2},
    "methylkit_fisher": {},
}


@pytest.mark.parametrize(
    ("case", "name"),
    [(case, name) for case in (BASIC, FACTORIAL) for name in list(METHYLKIT)[:5]]
    + [(case, name) for case in (TINY, HMM, DSS, KIT) for name in list(METHYLKIT)[:2]]
    + [(WGBS, "methylkit_fisher")],
)
def test_methylkit(case, name):
    expected = stored(case, name)
    table = run(mn.dm.methylkit, case, **METHYLKIT[name]).dropna(subset="pvalue")
    assert set(table.index) == set(expected.index)
    sound = expected.drop(DIVERGED if case == HMM else [])
    assert_close(table["pvalue"], sound["pvalue"], atol=1e-4 if "covariate" in name else 1e-6)
    assert_close(100 * table["difference"], expected["meth.diff"], atol=1e-9)
    pvalue = expected["pvalue"].to_numpy()
    if case == WGBS:  # SLIM's answer here turns on sums of probabilities that fall short of 1 by rounding
        pvalue = np.minimum(pvalue, np.nextafter(1, 0))
    assert_close(slim_pi0(pvalue) * bh(pvalue), expected["qvalue"], atol=1e-12)


def test_methylkit_tests_the_sites_where_the_original_diverges():
    assert (run(mn.dm.methylkit, HMM, overdispersion=False).loc[DIVERGED, "pvalue"] < 1e-6).all()


@pytest.mark.parametrize("case", [*FILTERED, TINY])
def test_methylsig(case):
    expected = stored(case, "methylsig").dropna(subset="pvalue")
    table = run(mn.dm.methylsig, case).dropna(subset="pvalue")
    assert set(table.index) == set(expected.index)
    coarse = ["chr1:1541350"] if case == HMM else []  # means of 0.003, which the original solves only to 1e-4
    assert_close(table["pvalue"], expected["pvalue"].drop(coarse), atol=5e-3)
    binomial = stats.chi2_contingency([[1, 326], [1, 323]], correction=False, lambda_=0).statistic
    assert_close(table.loc[coarse, "statistic"], binomial, rtol=1e-3)
    assert_close(table["pvalue"], expected["pvalue"][expected["pvalue"] < 0.05], rtol=1e-4)
    assert_close(table["statistic"], expected["log_lik_ratio"], atol=1e-3)
    assert_close(100 * table["mean_case"], expected["meth_case"], atol=0.01)
    assert share_within(table["precision"], expected["disp_est"], rtol=1e-4) >= 0.99


@pytest.mark.parametrize(
    ("case", "covariates"), [*((case, None) for case in [*FILTERED, TINY]), (BASIC, "z"), (FACTORIAL, "z")]
)
def test_radmeth(case, covariates):
    expected = stored(case, "radmeth_covariate" if covariates else "radmeth")
    table = run(mn.dm.radmeth, case, covariates=covariates)
    only_ours = table.index[table["pvalue"].notna() != expected["p"].notna()]
    assert list(only_ours) == (["chr1:9230"] if case == BASIC else [])  # perfectly separated
    apart = (table["pvalue"] - expected["p"]).abs() > 2e-3
    if case == FACTORIAL and covariates:  # 1.3% of sites, at which the original stops short of the maximum
        assert (expected["p"][apart] > 0.4).all()
        counts, samples = load(case)
        design = np.column_stack([np.ones(len(samples)), samples["z"], samples["group"]])
        for site in table.index[apart]:
            x, n = (reads.loc[site].to_numpy() for reads in (counts.methylated, counts.coverage))
            for matrix in (design, design[:, :2]):
                ours = regress(x[None], n[None], matrix, overdispersed=True).likelihood[0]
                assert -1e-8 < ours - slow_maximum(x, n, matrix) < 1e-3
    else:
        assert apart.mean() <= 0.01
    keys = site_keys(table["chrom"].array.codes, table["position"].to_numpy())
    combined = pd.Series(combine_neighbours(expected["p"].to_numpy(), keys), expected.index)
    assert_close(combined, expected["p_combined"].dropna(), atol=1e-5)
    assert (combined.isna() == expected["p"].isna()).all()
    if case != DSS:  # there, undefined combined p-values corrupt the original's FDR
        assert_close(bh(combined.to_numpy()), expected["fdr"], atol=1e-5)


@pytest.mark.parametrize("case", [BASIC, DSS, WGBS])
def test_bsmooth_levels(case):
    counts, expected = load(case, raw=True)[0], stored(case, "bsmooth_fit")
    parts = []
    for _, sites in counts.sites.groupby("chrom", observed=True):
        x, n = (matrix.frame(sites.index).to_numpy() for matrix in counts.matrices())
        parts.append(pd.DataFrame(smoothed_levels(x, n, sites["position"].to_numpy()), sites.index, counts.columns))
    assert share_within(pd.concat(parts), expected, atol=1e-4) >= 0.99


@pytest.mark.parametrize(("case", "variance"), [(BASIC, "case"), (BASIC, "same"), (DSS, "case")])
def test_bsmooth_statistic(case, variance):
    original = -stored(case, "bsmooth_tstat_same" if variance == "same" else "bsmooth_tstat")
    counts, samples = load(case, raw=True)
    table = mn.dm.bsmooth(counts, samples, phenotype="group", variance=variance, sites=load(case)[0].index).table
    assert set(table.dropna(subset="statistic").index) == set(original.index)
    assert share_within(table["difference"] / table["se"], original["tstat"], atol=1e-3) >= 0.99
    # With the pooled SD, the original's trend on chr2 is not the minimum of Huber's loss; the next test covers that.
    expected = original["tstat.corrected"].filter(like="chr1:" if variance == "same" else ":")
    assert share_within(table["statistic"], expected, atol=1e-3) >= 0.99
    levels, members = stored(case, "bsmooth_fit"), np.eye(2)[samples["group"]]
    for _, sites in counts.sites.loc[expected.index].groupby("chrom", observed=True):
        groups = [0, 1] if variance == "same" else [1]
        t, _ = t_statistics(levels.loc[sites.index].to_numpy(), sites["position"].to_numpy(), members, groups, True)
        assert_close(t, expected[sites.index], atol=1e-8)


def test_bsmooth_trend_minimises_hubers_loss():
    t = stored(BASIC, "bsmooth_tstat_same")["tstat"].filter(like="chr2:")
    position = load(BASIC)[0].sites.loc[t.index, "position"].to_numpy()
    grid = np.arange(position[0], position[-1] + 1, 2000)
    y, u = np.interp(grid, position, t), (grid - grid[-1]) / 25_000
    weights, powers = np.maximum(1 - np.abs(u) ** 3, 0) ** 3, np.vander(u, 3, increasing=True)
    best = optimize.minimize(lambda b: weights @ special.huber(2, y - powers @ b), np.zeros(3), tol=1e-12).x
    assert_close(smooth(grid[-1:], grid, y, None, 25_000), best[0], atol=1e-4)


@pytest.mark.parametrize("case", [BASIC, HMM])
def test_hmmdm(case):
    expected, (counts, samples) = stored(case, "hmmdm"), load(case)
    part = mn.Counts(*(table.loc[expected.index] for table in (counts.sites, counts.methylated, counts.coverage)))
    table = mn.dm.hmmdm(part, samples, phenotype="group").table
    ours = np.column_stack([table["higher"], 1 - table["higher"] - table["lower"], table["lower"]])
    assert np.abs(ours - expected[["Hypo.pos", "EM.pos", "Hyper.pos"]].to_numpy()).mean() < 0.03
    assert (ours.argmax(axis=1) - 1 == expected["mCstatus"]).mean() >= 0.96
    assert_close(table["difference"], -expected["meanDiff"], atol=1.5e-4)  # the original rounds twice to 4 decimals


@pytest.mark.parametrize("case", [BASIC, FACTORIAL])
@pytest.mark.parametrize("name", ["dss", "dss_smooth", "methylsig", "methylkit_min10", "methylkit_mn_min10"])
def test_signatures_hold_the_sites_of_the_study(case, name):
    expected = stored(case, "signatures").fillna({"signature": ""}).loc[name]
    ours = {"methylkit_min10": "methylkit_plain", "methylkit_mn_min10": "methylkit"}.get(name, name)
    result = (mn.dm.METHODS | mn.dm.AS_PUBLISHED)[ours](*load(case), phenotype="group")
    assert set(mn.dm.signature(result)) == set(filter(None, expected["signature"].split(",")))
    assert result.table.loc[mn.dm.signature(result), "pvalue"].is_monotonic_increasing
