import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close, golden

import methnb as mn
from methnb.deconv._purity import _rank_sum

SYNTHETIC, LUAD = "deconvolution/synthetic/purity", "deconvolution/real/luad"


@pytest.fixture
def cohort():
    return golden(SYNTHETIC, "tumor"), golden(SYNTHETIC, "normal")


@pytest.mark.parametrize("case", [SYNTHETIC, LUAD])
def test_purity_from_normals(case):
    result = mn.deconv.purity(golden(case, "tumor"), golden(case, "normal").iloc[::-1])
    assert set(result.hyper.index) == set(golden(case, "idmc_found")["cpg"])
    assert_close(result.purity, golden(case, "purity_from_normals")["purity"], atol=1e-9)


def test_purity_from_a_list():
    result = mn.deconv.purity(golden(LUAD, "tumor"), hyper=golden(LUAD, "idmc_LUAD")["hyper"])
    assert_close(result.purity, golden(LUAD, "purity_LUAD")["purity"], atol=1e-9)


@pytest.mark.parametrize("case", [SYNTHETIC, LUAD])
def test_purified_betas(case):
    tumours, normals, purity = (golden(case, name) for name in ("tumor", "normal", "purity_from_normals"))
    purified = mn.deconv.purify(tumours[:100], normals, purity["purity"].iloc[::-1])
    assert_close(purified, golden(case, "purified_first100"), atol=1e-9)


def test_purity_follows_the_truth_and_a_list_carries_over(cohort):
    result = mn.deconv.purity(*cohort)
    assert result.purity.corr(golden(SYNTHETIC, "truth")["purity"]) > 0.98
    assert_close(result.purity, mn.deconv.purity(cohort[0][["t03"]], hyper=result.hyper).purity)
    assert "20 tumours" in repr(result)


@given(st.integers(0, 10**6), st.integers(5, 55), st.integers(5, 55), st.sampled_from([2, 15]))
def test_rank_sums_agree_with_scipy(seed, m, n, digits):
    rng = np.random.default_rng(seed)
    tumours, normals = rng.random((1, m)).round(digits), (rng.random((1, n)) * rng.random()).round(digits)
    tumours[0, :2] = 0, 1
    exact = max(m, n) < 50 and len(np.unique(np.hstack([tumours, normals]))) == m + n
    expected = stats.mannwhitneyu(tumours[0], normals[0], method="exact" if exact else "asymptotic").pvalue
    assert_close(_rank_sum(np.append(tumours, [[np.nan]], axis=1), normals)[0], [expected], rtol=1e-8)


def test_doubtful_cohorts_are_flagged(cohort):
    tumours, normals = cohort
    with pytest.warns(mn.InputWarning, match="vary enough"):
        mn.deconv.purity(tumours[:300], normals)
    with pytest.warns(mn.InputWarning, match="10 normals"):
        mn.deconv.purity(tumours, normals.iloc[:, :10])
    with pytest.warns(mn.InputWarning, match="do not differ"):
        mn.deconv.purity(tumours, tumours)
    tumours["t01"] = np.nan
    with pytest.warns(mn.InputWarning, match="observed in 't01'"):
        assert mn.deconv.purity(tumours, normals).purity.isna().sum() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t, n: mn.deconv.purity(t), "either normals"),
        (lambda t, n: mn.deconv.purity(t, n.iloc[:, :3]), "too few"),
        (lambda t, n: mn.deconv.purity(t, n * 100), "percentages"),
        (lambda t, n: mn.deconv.purity(t, n.add_prefix("x", axis=0)), "share no CpG"),
        (lambda t, n: mn.deconv.purity(t, hyper=list(t.index)), "Series indexed by CpG"),
        (lambda t, n: mn.deconv.purity(t, hyper=pd.Series("hypo", t.index)), "Series indexed by CpG"),
        (lambda t, n: mn.deconv.purity(t, hyper=pd.Series(True, t.index[:5])), "at least 20"),
        (lambda t, n: mn.deconv.purify(t, n, pd.Series(range(50, 70), t.columns)), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(cohort, call, message):
    with pytest.raises(mn.InputError, match=message):
        call(*cohort)
