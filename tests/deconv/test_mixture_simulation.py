"""Simulated mixtures, and the scores of estimates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from support import assert_close, golden

import methnb as mn
from methnb.evaluate.deconv_metrics import score_fractions
from methnb.simulate import mixtures

SIMULATION, SORTED, MIX = (f"deconvolution/synthetic/{case}" for case in ("simulation", "sorted", "mix"))


@pytest.fixture
def library():
    return golden(SORTED, "beta")[:40], golden(SORTED, "labels")["cell_type"]


def test_beta_shapes(library):
    own = library[0].loc[:, library[1] == "Bcell"]
    shapes = mixtures.beta_shapes(own.mean(axis=1).to_numpy(), own.var(axis=1).to_numpy())
    assert_close(np.column_stack(shapes), golden(SIMULATION, "beta_shape_Bcell"), rtol=1e-9)


@pytest.mark.parametrize("model", mixtures.MODELS)
def test_mixing(model):
    profiles = golden(SIMULATION, f"{model}_profiles")
    sets = [profiles.filter(like=name).rename(columns=lambda column: column[5:]) for name in ("set1", "set2")]
    mixed = mixtures.mix_profiles(sets, golden(SIMULATION, "proportions")[:4], model)
    assert_close(mixed, golden(SIMULATION, f"{model}_mixtures"), atol=1e-12)


@pytest.mark.parametrize(("model", "scale"), [("beta", np.positive), ("gaussian", logit)])
def test_donors_have_the_moments_of_the_sorted_samples(library, model, scale):
    betas, truth = mixtures.known_mixtures(*library, pd.DataFrame({"NK": [1.0]}), model=model, n_sets=3000)
    own, drawn = scale(library[0].loc[:, library[1] == "NK"]), scale(betas)
    assert ((drawn.mean(axis=1) - own.mean(axis=1)).abs() < 0.1 * own.std(axis=1)).all()
    assert_close(drawn.std(axis=1), own.std(axis=1), rtol=0.1)
    assert truth.index.equals(betas.columns)


def test_moments_that_no_beta_distribution_has_give_the_mean():
    betas = pd.DataFrame([[0, 1, 0.2, 0.2], [0.3, 0.3, 0.2, 0.2]])
    mixed, _ = mixtures.known_mixtures(betas, pd.Series(list("AABB")), pd.DataFrame({"A": [1.0]}), n_sets=1)
    assert_close(mixed, [[0.5], [0.3]])


@given(st.sampled_from([level for grid in mixtures.LEVELS.values() for level in grid]), st.integers(0, 99))
def test_fractions_have_their_level(level, seed):
    fractions = mixtures.draw_fractions(["NK", "Epi", "Neu"], "Epi", level, rng=seed)
    assert_close(fractions.sum(axis=1), np.ones(30), atol=1e-12)
    assert fractions["Epi"].between(np.min(level), np.max(level)).all() and (fractions >= 0).all(axis=None)


def test_scores_are_the_studys():
    fractions, truth = golden(MIX, "rpc"), golden(MIX, "truth")
    truth = truth[fractions.columns]
    assert_close(score_fractions(fractions, truth.iloc[::-1, ::-1]), golden(MIX, "metrics_rpc"), atol=1e-10)
    assert_close(
        score_fractions(fractions, truth, within="cell_type"), score_fractions(fractions.T, truth.T), atol=1e-12
    )
    fractions.iloc[0, 0] = np.nan
    assert score_fractions(fractions, truth).iloc[0].isna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, s: mixtures.known_mixtures(b, s, pd.DataFrame({"Fib": [1.0]})), "no sorted samples of 'Fib'"),
        (lambda b, s: mixtures.known_mixtures(b, s, pd.DataFrame({"NK": [0.5]})), "sum to 1"),
        (lambda b, s: mixtures.known_mixtures(b, s, pd.DataFrame({"NK": [1.0]}), model="normal"), "model"),
        (lambda b, s: mixtures.draw_fractions(["NK"], "Epi", 20), "between 0 and 1"),
        (lambda b, s: score_fractions(b, b * 100), "percentages"),
        (lambda b, s: score_fractions(b.iloc[:, 1:], b), "lacks"),
    ],
)
def test_bad_input_is_refused(library, call, message):
    with pytest.raises(mn.InputError, match=message):
        call(*library)
