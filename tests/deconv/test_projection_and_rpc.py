"""Houseman, RPC and HEpiDISH against minfi and EpiDISH."""

import numpy as np
import pytest
from support import assert_close, golden

import methnb as mn

COMPLETE = ["synthetic/mix", "synthetic/mix_partial", "real/liu", "real/resolver"]
OUTPUTS = [
    *((case, "houseman_nonneg", "nonnegative") for case in [*COMPLETE, "synthetic/mix_na", "real/ra", "real/beta_emp"]),
    *((case, "houseman_le1", "at_most_one") for case in [*COMPLETE, "synthetic/mix_na"]),
    *((case, "cp_inequality", "at_most_one") for case in [*COMPLETE, "synthetic/two_types"]),
    *((case, "cp_equality", "one") for case in [*COMPLETE, "synthetic/two_types"]),
    ("synthetic/mix", "houseman_ols", "none"),
]


def load(case, *names):
    return [golden(f"deconvolution/{case}", name) for name in names]


@pytest.mark.parametrize(("case", "output", "constraint"), OUTPUTS)
def test_houseman(case, output, constraint):
    betas, reference, expected = load(case, "beta", "ref", output)
    assert_close(mn.deconv.houseman(betas, reference, constraint=constraint).fractions, expected, atol=1e-9)


def test_houseman_keeps_its_constraint_with_two_types():
    (reference,) = load("synthetic/two_types", "ref")
    beyond = (reference @ [1.1, -0.1]).to_frame()
    assert mn.deconv.houseman(beyond, reference).fractions.iloc[0, 1] == 0


@pytest.mark.parametrize("case", [*COMPLETE, "synthetic/mix_na", "synthetic/two_types", "real/ra", "real/beta_emp"])
def test_rpc(case):
    betas, reference, expected = load(case, "beta", "ref", "rpc")
    assert_close(mn.deconv.rpc(betas, reference).fractions, expected, atol=1e-9)


def test_rpc_says_when_it_was_cut_short():
    betas, reference, expected = load("synthetic/mix", "beta", "ref", "rpc_maxit2")
    result = mn.deconv.rpc(betas, reference, max_iter=2)
    assert_close(result.fractions, expected, atol=1e-9)
    assert not result.diagnostics.loc["s05", "converged"]


@pytest.mark.parametrize(
    ("output", "options", "tolerance"),
    [
        ("hepidish_rpc", {}, 1e-9),
        ("hepidish_cbs", {"method": "cbs"}, 1e-2),
        ("hepidish_cp", {"method": "houseman", "constraint": "at_most_one"}, 1e-9),
        ("hepidish_cp_equality", {"method": mn.deconv.houseman, "constraint": "one"}, 1e-9),
    ],
)
def test_hepidish(output, options, tolerance):
    betas, coarse, fine, expected = load("real/hepidish", "beta", "ref1", "ref2", output)
    fractions = mn.deconv.hepidish(betas, coarse, fine, split="IC", **options).fractions
    assert list(fractions) == list(expected)
    assert_close(fractions, expected, atol=tolerance)


@pytest.fixture
def tissue():
    """Mixtures of Epi with immune types that are alike at the coarse markers, as Epi is flat at the fine ones."""
    fine, immune = load("synthetic/mix", "ref", "truth")
    immune = immune.div(immune.sum(axis=1), axis=0)
    coarse = fine[["NK", "Neu"]].set_axis(["Epi", "IC"], axis=1).add_suffix("c", axis=0)
    truth = immune.mul(share := np.linspace(0, 1, 12), axis=0).assign(Epi=1 - share)
    profiles = fine.assign(Epi=0.5).reindex(fine.index.append(coarse.index))
    profiles = profiles.apply(lambda column: column.fillna(coarse["Epi" if column.name == "Epi" else "IC"]))
    return profiles @ truth.T, coarse, fine, truth


def test_hepidish_recovers_known_fractions(tissue):
    *inputs, truth = tissue
    assert_close(mn.deconv.hepidish(*inputs).fractions, truth, atol=1e-8)


def test_hepidish_explains_a_failed_fine_fit(tissue):
    betas, coarse, fine, _ = tissue
    betas.loc[fine.index, "s05"] = np.nan
    assert mn.deconv.hepidish(betas, coarse, fine).diagnostics.loc["s05", "reason"] == "too few observed markers"


def test_hepidish_refuses_references_that_do_not_nest(tissue):
    betas, coarse, fine, _ = tissue
    with pytest.raises(mn.InputError, match="cell type to split"):
        mn.deconv.hepidish(betas, fine, coarse)
    with pytest.raises(mn.InputError, match="Both references have 'Epi'"):
        mn.deconv.hepidish(betas, coarse, fine.rename(columns={"NK": "Epi"}))
