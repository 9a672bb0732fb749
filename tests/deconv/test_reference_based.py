"""What every method with a reference must do: find the truth, ignore order and company, and refuse bad input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, golden, shared

import methnb as mn
from methnb.stats import qp

MIX = "deconvolution/synthetic/mix"
every_method = pytest.mark.parametrize("method", mn.deconv.METHODS.values(), ids=list(mn.deconv.METHODS))


@pytest.fixture
def betas():
    return golden(MIX, "beta")


@pytest.fixture
def reference():
    return golden(MIX, "ref")


@every_method
@pytest.mark.parametrize(("n_types", "missing"), [(2, 0), (6, 0), (12, 0.05)])
def test_recovers_known_fractions(method, n_types, missing):
    rng = np.random.default_rng(n_types)
    reference = pd.DataFrame(rng.beta(0.5, 0.5, (800, n_types)) * 0.8 + 0.1)
    truth = pd.DataFrame(rng.dirichlet(np.ones(n_types), 8))
    betas = reference @ truth.T + rng.normal(0, 0.01, (800, 8))
    result = method(betas.mask(rng.random(betas.shape) < missing), reference)
    assert_close(result.fractions, truth, atol=0.02)
    assert result.diagnostics["rmse"].between(0.008, 0.015).all()


@every_method
def test_pure_cells_without_noise(method, reference):
    assert_close(method(reference, reference).fractions, np.eye(6), atol=1e-4)


@every_method
def test_a_sample_does_not_depend_on_the_others(method, reference):
    betas = golden(f"{MIX}_na", "beta")
    together = method(betas, reference).fractions
    for sample in betas.columns[[0, 2, -1]]:
        assert_close(together, method(betas[[sample]], reference).fractions, atol=1e-10)
    with mn.compute(threads=2, block_size=5):
        assert_close(method(betas.iloc[::-1, ::-1], reference).fractions, together, atol=1e-10)


@every_method
def test_a_missing_value_is_an_absent_cpg(method, reference):
    betas = golden(f"{MIX}_na", "beta")[["s02"]]
    assert betas["s02"].hasnans
    assert_close(method(betas, reference).fractions, method(betas.dropna(), reference).fractions, atol=1e-10)


@every_method
def test_an_empty_sample_is_nan_with_a_reason(method, betas, reference):
    betas.iloc[3:, 1] = np.nan
    betas.iloc[:, 2] = np.nan
    before = betas.copy()
    with pytest.warns(mn.InputWarning, match="no fractions for 's02', 's03'"):
        result = method(betas, reference)
    assert result.fractions.isna().all(axis=1).tolist() == [False, True, True] + [False] * 9
    assert result.diagnostics.loc["s02", "reason"] == "too few observed markers"
    assert {"rmse", "n_markers", "marker_overlap", "poor_fit", "raw_sum"} < set(result.diagnostics)
    pd.testing.assert_frame_equal(betas, before)


@every_method
@pytest.mark.parametrize("level", [0.0, 0.3])
def test_a_flat_sample_is_never_a_good_fit(method, betas, reference, level):
    betas["s01"] = level
    result = method(betas, reference)
    assert result.fractions.loc["s01"].isna().all() or result.diagnostics.loc["s01", "poor_fit"]


@every_method
def test_the_wrong_reference_is_flagged(method, betas, reference):
    shuffled = reference.set_axis(np.random.default_rng(0).permutation(reference.index))
    with pytest.warns(mn.InputWarning, match="poorly"):
        method(betas, shuffled)


@every_method
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b, r: (b * 100, r), "percentages"),
        (lambda b, r: (b, r * 100), "percentages"),
        (lambda b, r: (np.log2(b.clip(0.01, 0.99) / (1 - b.clip(0.01, 0.99))), r), "M-values"),
        (lambda b, r: (b.T, r), "transpose"),
        (lambda b, r: (b.to_numpy(), r), "DataFrame"),
        (lambda b, r: (b.add_prefix("x", axis=0), r), "overlap"),
        (lambda b, r: (pd.concat([b, b[:1]]), r), "duplicate"),
        (lambda b, r: (b, r.assign(Twin=r["NK"])), "collinear"),
        (lambda b, r: (b, r[["NK"]]), "two cell types"),
    ],
)
def test_bad_input_is_refused(method, betas, reference, spoil, message):
    with pytest.raises(mn.InputError, match=message):
        method(*spoil(betas, reference))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("houseman", {"constraint": "positive"}),
        ("rpc", {"max_iter": 0}),
        ("cbs", {"nu": 1.5}),
        ("cbs", {"nu": []}),
        ("aric", {"scale": 0}),
        ("methylresolver", {"alpha": 0.3}),
        ("methylresolver", {"n_starts": 0}),
    ],
)
def test_bad_options_are_refused(betas, reference, name, options):
    with pytest.raises(mn.InputError, match=next(iter(options))):
        mn.deconv.METHODS[name](betas, reference, **options)


@every_method
def test_real_laboratory_mixtures(method):
    cells, labels, mixtures, truth = (
        pd.read_csv(shared(f"data/truth/salas2018_{name}.tsv.gz"), sep="\t", index_col=0)
        for name in ("sorted_beta", "sorted_samples", "mixtures_beta", "mixtures_truth")
    )
    reference = mn.markers.build_reference(cells, labels["cell_type"], cells.index)
    options = {}
    if method is mn.deconv.aric:  # as in the original, its default ridge term overwhelms 200 arbitrary CpGs
        with pytest.warns(mn.InputWarning, match="Raise scale"):
            method(mixtures, reference)
        options = {"scale": 10}
    errors = method(mixtures, reference, **options).fractions - truth[reference.columns]
    assert np.sqrt((errors**2).mean(axis=None, skipna=False)) <= 0.05


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([qp.ANY_SUM, qp.AT_MOST_ONE, qp.ONE]))
def test_no_feasible_point_beats_the_projection(seed, size, total):
    rng = np.random.default_rng(seed)
    x, y = rng.random((size + 5, size)), rng.normal(0.5, 1, (1, size + 5))
    (w,) = qp.constrained_least_squares(x, y, upper=1.0, total=total)
    assert w.min() >= 0 and w.max() <= 1
    assert total == qp.ANY_SUM or w.sum() <= 1 + 1e-12
    assert total != qp.ONE or w.sum() >= 1 - 1e-12
    # A convex function is least where no move towards a corner of the region descends.
    gradient = x.T @ (x @ w - y[0])
    corners = {qp.ANY_SUM: gradient[gradient < 0].sum(), qp.AT_MOST_ONE: min(gradient.min(), 0), qp.ONE: gradient.min()}
    assert gradient @ w <= corners[total] + 1e-9


@given(st.floats(0.3, 1), st.floats(-0.1, 0.1))
def test_rpc_ignores_a_samples_scale_and_offset(scale, offset):
    betas, reference = golden(MIX, "beta"), golden(MIX, "ref")
    assert_close(mn.deconv.rpc(betas * scale + offset, reference).fractions, golden(MIX, "rpc"), atol=1e-8)
