import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import assert_close

from methnb.stats import fdr, tails
from methnb.stats.ols import CONSTANT, TESTED, TOO_FEW, LinearModel


@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(0, 0.3))
def test_each_row_equals_a_plain_fit_on_its_observed_samples(seed, columns, missing):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(40, columns)) * 10.0 ** rng.integers(-3, 4, columns)
    y = np.where(rng.random((4, 40)) < missing, np.nan, rng.normal(size=(4, 40)))
    fit = LinearModel(design).fit(y)
    for row, values in enumerate(y):
        plain = sm.OLS(values, design, missing="drop").fit()
        assert_close(fit.estimate[row], plain.params, rtol=1e-7)
        assert_close(fit.unscaled_se[row] * np.sqrt(fit.variance[row]), plain.bse, rtol=1e-7)
        assert_close(fit.sum_of_squares(np.arange(columns))[row], (plain.fittedvalues**2).sum(), rtol=1e-7)
        assert fit.df[row] == plain.df_resid


def test_only_the_contrast_that_lost_its_samples_is_undefined():
    group, batch = np.arange(12) % 2, np.arange(12) < 2
    y = np.random.default_rng(0).random((5, 12))
    y[0, batch], y[1, group == 1], y[2], y[3] = np.nan, np.nan, 0.3, np.nan
    fit = LinearModel(np.column_stack([np.ones(12), batch, group]), np.array([[0.0, 0, 1]])).fit(y)
    assert fit.status.tolist() == [TESTED, TOO_FEW, CONSTANT, TOO_FEW, TESTED]
    assert_close(fit.estimate[0], y[0, 3::2].mean() - y[0, 2::2].mean(), atol=1e-12)
    assert np.isnan(fit.estimate[1:4]).all()
    assert fit.df.tolist() == [8, 4, 9, 0, 9]


@pytest.mark.parametrize(("ours", "theirs"), [("BH", "fdr_bh"), ("holm", "holm"), ("bonferroni", "bonferroni")])
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=40).filter(lambda p: not np.isnan(p).all()))
def test_adjustments_leave_missing_values_out(ours, theirs, pvalues):
    pvalues = np.array(pvalues)
    expected = pvalues.copy()
    expected[~np.isnan(pvalues)] = multipletests(pvalues[~np.isnan(pvalues)], method=theirs)[1]
    assert_close(fdr.ADJUSTMENTS[ours](np.column_stack([pvalues, pvalues / 2]))[:, 0], expected, atol=1e-15)


def test_strong_results_do_not_tie_at_zero():
    assert 0 < tails.t_pvalue(np.array([41.0]), 200) < tails.t_pvalue(np.array([40.0]), 200) < 1e-90


@pytest.mark.parametrize("factor", [0.8, 1, 1.5])
def test_lambda_recovers_a_known_inflation(factor):
    chi2 = factor * stats.chi2.ppf((np.arange(9999) + 0.5) / 9999, 1)
    assert tails.inflation(np.append(stats.chi2.sf(chi2, 1), np.nan)) == pytest.approx(factor)
