import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

import methnb as mn
from methnb.simulate.profiles import BLOOD, CELL_TYPES, cell_profiles, donor_sd, draw_donors, sorted_cells


@pytest.fixture(scope="module")
def profiles():
    return cell_profiles(25_000, CELL_TYPES)


def test_lineages_are_as_close_as_they_are_said_to_be(profiles):
    correlation = profiles[[*BLOOD, "Epi", "Fib"]].corr().where(~np.eye(8, dtype=bool))
    assert set(correlation.stack().idxmax()) == {"CD4T", "CD8T"}
    assert correlation.loc[["Epi", "Fib"]].max(axis=None) < correlation.loc[list(BLOOD), list(BLOOD)].min(axis=None)
    blood, plasma = profiles[list(BLOOD)], profiles["cfDNA"]
    left = (plasma - blood @ np.linalg.lstsq(blood, plasma)[0]).var() / plasma.var()
    assert 0.001 < left < 0.03


def test_every_type_has_markers_beyond_the_panel(profiles):
    rest = profiles.iloc[600:].drop(columns="cfDNA")
    for name in rest:
        assert (rest.drop(columns=name).sub(rest[name], axis=0).abs().min(axis=1) > 0.2).sum() >= 15


@pytest.mark.parametrize("reference", ["blood_450k", "blood_epic"])
def test_sorted_cells_deconvolve_with_the_real_panel(reference):
    betas, labels = sorted_cells(1000, n_replicates=2, reference=reference)
    fractions = mn.deconv.houseman(betas, mn.datasets.reference(reference)).fractions
    assert fractions.idxmax(axis=1).tolist() == labels.tolist()
    assert fractions.max(axis=1).min() > 0.9


def test_further_donors_share_means_and_spreads_but_not_values():
    truth = cell_profiles(300, ["Neu", "Epi"], rng=4)
    first, labels = sorted_cells(300, ["Neu", "Epi"], 400, rng=4)
    further, _ = draw_donors(truth, 400, rng=5)
    assert not (first == further).any(axis=None)
    for betas in (first, further):
        groups = betas.T.groupby(labels)
        assert ((groups.mean().T - truth).abs() / donor_sd(truth)).max(axis=None) < 5 / np.sqrt(400)
        assert_close((groups.std().T / donor_sd(truth)).median(), [1, 1], atol=0.02)


@given(st.integers(1, 1500), st.permutations(CELL_TYPES), st.integers(0, 99))
def test_a_profile_does_not_depend_on_the_other_types(n_cpgs, order, seed):
    few = cell_profiles(n_cpgs, order[:2], rng=seed)
    pd.testing.assert_frame_equal(few, cell_profiles(n_cpgs, CELL_TYPES, rng=seed)[order[:2]])
    assert len(few) == n_cpgs
    assert ((few > 0) & (few < 1)).all(axis=None)


def test_ids_stay_unique_beyond_the_baseline(profiles):
    assert profiles.index.is_unique
    assert profiles.index.str.fullmatch(r"cg\d{8}|ch\..*").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_cpgs": 0}, "at least 1"),
        ({"cell_types": ["CD4"]}, "Did you mean 'CD4T'"),
        ({"n_replicates": 0}, "n_replicates"),
        ({"n_replicates": {"Neu": 3}}, "for each of"),
        ({"reference": "blood_epic_12"}, "lacks"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(mn.InputError, match=message):
        sorted_cells(**{"n_cpgs": 100} | arguments)
