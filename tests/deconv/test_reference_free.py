import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, golden

import methnb as mn
from methnb.deconv._reffree import initial_clusters

SYNTHETIC = "synthetic/reffree"
CASES = [(SYNTHETIC, 3, 30), ("real/ra", 6, 5), ("real/beta_emp", 3, 5)]
both_methods = pytest.mark.parametrize("method", mn.deconv.REFERENCE_FREE.values(), ids=list(mn.deconv.REFERENCE_FREE))


def load(case, *names):
    return [golden(f"deconvolution/{case}", name) for name in names]


@pytest.mark.parametrize(("case", "size", "_"), CASES)
def test_reffree(case, size, _):
    betas, top, clusters = load(case, "beta", "top_var", "reffree_init_clusters")
    omega, mu, ward, assigned = load(case, "reffree_omega", "reffree_mu", "reffree_omega_ward", "reffree_assigned")
    assert (initial_clusters(betas.loc[top["cpg"]].to_numpy(), size, "complete") + 1 == clusters["cluster"]).all()
    result = mn.deconv.reffree(betas, size, top=len(top))
    assert_close(result.fractions.to_numpy(), omega, atol=1e-8)
    assert_close(result.details["profiles"].to_numpy(), mu, atol=1e-8)
    assert_close(mn.deconv.reffree(betas, size, cpgs=top["cpg"], linkage="ward").fractions.to_numpy(), ward, atol=1e-8)
    (known,) = load(case, "truth" if case == SYNTHETIC else "rpc")
    assert_close(mn.deconv.match_components(result.fractions, known.iloc[::-1]), assigned, atol=1e-8)


def test_reffree_with_missing_values():
    betas, omega, mu = load("synthetic/reffree_na", "beta", "reffree_omega", "reffree_mu")
    result = mn.deconv.reffree(betas, 3)
    assert_close(result.fractions.to_numpy(), omega, atol=1e-8)
    assert_close(result.details["profiles"].loc[mu.index].to_numpy(), mu, atol=1e-8)


@pytest.mark.parametrize(("case", "size", "iterations"), CASES)
@pytest.mark.parametrize("variant", ["default", "bound"])
def test_csdeconv(case, size, iterations, variant):
    betas, top = load(case, "beta", "top_var")
    fractions, rmse, cpgs = load(case, *(f"csdeconv_{variant}_{name}" for name in ("prop", "rmse", "last_markers")))
    bound = {"cpgs": top["cpg"], "bound_negative": True, "iterations": 5}
    result = mn.deconv.csdeconv(
        betas, size, top=len(top), **bound if variant == "bound" else {"iterations": iterations}
    )
    assert_close(result.fractions.to_numpy(), fractions, atol=1e-8)
    assert_close(result.details["rmse"], rmse["rmse"], atol=1e-8)
    assert result.details["last_cpgs"].tolist() == cpgs["cpg"].tolist()


@both_methods
def test_components_follow_the_truth_despite_gaps_and_blocks(method):
    betas, truth = load(SYNTHETIC, "beta", "truth")
    betas = betas.mask(np.random.default_rng(0).random(betas.shape) < 0.01)
    betas.iloc[0] = np.nan
    result = method(betas, 3, iterations=3)
    assert mn.deconv.match_components(result.fractions, truth).corrwith(truth).min() > 0.9
    with mn.compute(threads=2, block_size=77):
        assert_close(method(betas, 3, iterations=3).fractions, result.fractions, atol=1e-9)


def test_one_component_is_the_mean():
    (betas,) = load(SYNTHETIC, "beta")
    result = mn.deconv.reffree(betas, 1)
    assert (result.fractions == 1).all(axis=None)
    assert_close(result.details["profiles"].iloc[:, 0], betas.mean(axis=1), atol=1e-12)


@given(st.integers(0, 10**6))
def test_the_optimal_match_is_never_worse(seed):
    fractions, known = (pd.DataFrame(part) for part in np.random.default_rng(seed).dirichlet(np.ones(4), (2, 8)))
    greedy, best = (mn.deconv.match_components(fractions, known, optimal=flag) for flag in (False, True))
    assert best.corrwith(known).sum() >= greedy.corrwith(known).sum() - 1e-12
    assert sorted(greedy.iloc[0]) == sorted(fractions.iloc[0])


def test_matching_takes_a_constant_column_but_not_a_wrong_number():
    (known,) = load(SYNTHETIC, "truth")
    assert (mn.deconv.match_components(known.assign(A=0.2).iloc[:, ::-1], known)["A"] == 0.2).all()
    with pytest.raises(mn.InputError, match="one component for each"):
        mn.deconv.match_components(known.iloc[:, :2], known)


@both_methods
@pytest.mark.parametrize(
    ("spoil", "size", "message"),
    [
        (lambda b: b, 30, "more samples"),
        (lambda b: b, 0, "n_cell_types"),
        (lambda b: b, pd.DataFrame([[0.5]]), "n_cell_types"),
        (lambda b: b * 100, 3, "percentages"),
        (lambda b: b.assign(s01=np.nan), 3, "observed in 's01'"),
        (lambda b: b * 0 + 0.5, 3, "distinct components"),
    ],
)
def test_bad_input_is_refused(method, spoil, size, message):
    with pytest.raises(mn.InputError, match=message):
        method(spoil(*load(SYNTHETIC, "beta")), size)
