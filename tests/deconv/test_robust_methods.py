"""CBS, MethylResolver and ARIC against their originals. The tolerances are those of an exact or a random solver."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import NuSVR
from support import assert_close, golden

import methnb as mn
from methnb.deconv._aric import weighted_markers
from methnb.deconv._methylresolver import ALPHAS
from methnb.deconv._result import clip_and_rescale, least_error
from methnb.stats import trimmed
from methnb.stats.svr import nu_svr

MIX, LIU, RESOLVER = "synthetic/mix", "real/liu", "real/resolver"


def load(case, *names):
    return [golden(f"deconvolution/{case}", name) for name in names]


def errors(method, case, output, **options):
    """Each sample's largest distance from the original's fractions."""
    betas, reference, expected = load(case, "beta", "ref", output)
    fractions = method(betas[expected.index], reference, **options).fractions
    return (fractions - expected[reference.columns]).abs().max(axis=1, skipna=False).to_numpy()


@pytest.mark.parametrize(
    ("case", "nu"),
    [(case, nu) for case in (MIX, LIU) for nu in (0.25, 0.5, 0.75)]
    + [(case, None) for case in (MIX, LIU, RESOLVER, "synthetic/mix_partial", "synthetic/two_types")],
)
def test_cbs(case, nu):
    found = errors(mn.deconv.cbs, case, f"cbs_nu{nu}", nu=nu) if nu else errors(mn.deconv.cbs, case, "cbs")
    assert found.max() <= 1e-2 and np.median(found) <= 3e-3


def test_unscaled_cbs_is_unbiased_when_types_differ_in_spread():
    (reference,) = load(MIX, "ref")
    reference["NK"] /= 2
    mixture = reference.mean(axis=1).to_frame()
    assert mn.deconv.cbs(mixture, reference).fractions["NK"].item() < 0.1
    assert_close(mn.deconv.cbs(mixture, reference, unscale=True).fractions, np.full((1, 6), 1 / 6), atol=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 8), st.floats(0.1, 0.9))
def test_svr_agrees_with_a_tight_libsvm(seed, size, nu):
    rng = np.random.default_rng(seed)
    x, costs = rng.random((41, size)), rng.uniform(0.2, 2, 41)
    y = x @ rng.random(size) + 0.1 * rng.standard_t(2, 41)
    expected = NuSVR(kernel="linear", nu=nu, tol=1e-9).fit(x, y, costs).coef_
    assert_close(nu_svr(x, y, costs, np.array([nu])), expected, atol=1e-4)  # libsvm's kernel is single precision


ARIC = [(MIX, "aric", False, False), (MIX, "aric_unknown", True, False), (MIX, "aric_methylation", False, True)]


@pytest.mark.parametrize(
    ("case", "output", "unknown", "preselect"), [*ARIC, (LIU, "aric", False, False), (RESOLVER, "aric", False, False)]
)
def test_aric(case, output, unknown, preselect):
    found = errors(mn.deconv.aric, case, output, unknown=unknown, preselect=preselect)
    assert found.max() <= 4e-2 and np.median(found) <= 2.5e-2


@pytest.mark.parametrize(("case", "output", "unknown", "preselect"), ARIC)
def test_arics_markers_and_weights_give_the_original_with_its_solver(case, output, unknown, preselect):
    betas, reference, expected = load(case, "beta", "ref", output)
    for sample, row in expected.iterrows():
        x, y, costs, _ = weighted_markers(
            0.1 * reference.to_numpy(), 0.1 * betas[sample].to_numpy(), unknown, preselect
        )
        slopes = np.vstack([NuSVR(kernel="linear", nu=nu).fit(x, y, costs).coef_ for nu in (0.25, 0.5, 0.75)])
        candidates = np.maximum(slopes, 0) if unknown else clip_and_rescale(slopes)
        assert_close(candidates[least_error(x, y, candidates)], row, atol=1e-9)


def test_aric_reports_unknown_content():
    (reference,) = load(MIX, "ref")
    result = mn.deconv.aric(0.7 * reference.mean(axis=1).to_frame(), reference, unknown=True)
    assert_close(result.diagnostics["unknown"], [0.3], atol=0.01)


@pytest.mark.parametrize(("case", "tolerance"), [(MIX, 0.015), (LIU, 0.04)])
def test_methylresolver(case, tolerance):
    assert errors(mn.deconv.methylresolver, case, "lts").max() <= tolerance


@pytest.mark.parametrize("case", [MIX, LIU, RESOLVER])
def test_trimmed_fits(case):
    betas, reference, fits, subsets = load(case, "beta", "ref", "lts_fits", "lts_subsets")
    columns = np.ascontiguousarray(np.vstack([np.ones(len(subsets)), reference.loc[subsets.index].T]))
    (p, n), alphas, ratios = columns.shape, np.array(ALPHAS), []
    draws = np.random.default_rng(0).random((9, 60, p))
    for sample, expected in fits.groupby("sample"):
        y, sizes = betas.loc[subsets.index, sample].to_numpy(copy=True), trimmed.subset_sizes(n, p, alphas)
        assert sizes.tolist() == expected["h"].tolist()
        ratios += list(trimmed.search(columns, y, sizes, draws)[1] / expected["trimmed_ss"])
        for name, size, factor in zip(expected.index, sizes, trimmed.scale_factors(n, p, alphas), strict=True):
            if name in subsets:
                rows = subsets[name].to_numpy(bool)
                fit = np.linalg.lstsq(columns.T[rows], y[rows])[0]
                scale = factor * np.sqrt(np.sort((y - fit @ columns) ** 2)[:size].sum())
                assert_close(scale, expected.loc[name, "raw_scale"], atol=1e-9)
                assert_close(trimmed.reweight(columns, y, fit, scale), expected.loc[name].iloc[-p:], atol=1e-9)
    assert np.median(ratios) <= 1.01


def test_methylresolver_withstands_a_third_of_outliers():
    betas, reference, truth = load(MIX, "beta", "ref", "truth")
    sample = betas[["s01"]].copy()
    sample.iloc[::3, 0] = 1 - sample.iloc[::3, 0]
    result = mn.deconv.methylresolver(sample, reference, alpha=0.5)
    assert_close(result.fractions, truth.loc[["s01"], reference.columns], atol=0.015)
    assert result.diagnostics["trimmed_rmse"].item() < 0.02 < 0.2 < result.diagnostics["rmse"].item()
    pd.testing.assert_frame_equal(result.fractions, mn.deconv.methylresolver(sample, reference, alpha=0.5).fractions)
