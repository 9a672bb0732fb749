"""Shared noise, the resistant fit and mixture weights, each against a known truth."""

import numpy as np
import pytest
from support import assert_close

from methnb.stats.latent import attenuation, resistant_fit, shared_noise
from methnb.stats.mixture import Densities, fit_counts, thin
from methnb.stats.ols import LinearModel

DESIGN = np.column_stack([np.ones(120), np.arange(120) % 2])


@pytest.mark.parametrize("df", [3, 1000])
def test_resistant_fit_is_calibrated_and_gains_under_heavy_tails(df):
    y, model = np.random.default_rng(0).standard_t(df, (8000, 120)), LinearModel(DESIGN, np.eye(2)[1:])
    fit, variance = resistant_fit(model, y)
    assert (fit.estimate[:, 0] ** 2 / variance).mean() / fit.covariance[0, 0] == pytest.approx(1, abs=0.06)
    assert fit.estimate.var() / model.fit(y).estimate.var() < (0.7 if df == 3 else 1.02)


@pytest.mark.parametrize("rows", [100, 1500])
def test_shared_noise_finds_noisy_samples_and_factors(rows):
    random = np.random.default_rng(0)
    sd, hidden = random.lognormal(0, 0.5, 120), random.normal(size=(120, 2)) + DESIGN[:, 1:]
    noise = sd * random.normal(size=(rows, 120))
    plain = shared_noise(noise, DESIGN, np.array([1]))
    assert plain.factors.shape[1] == 0
    assert np.corrcoef(np.log(plain.scale), np.log(sd))[0, 1] < -0.97
    found = shared_noise(noise + random.normal(size=(rows, 2)) @ hidden.T, DESIGN, np.array([1]))
    assert found.factors.shape[1] >= 2
    left = np.linalg.lstsq(found.design, hidden * found.scale[:, None])[0][1]
    assert np.abs(left).max() < 0.1  # of a difference of 1 between the groups


def test_attenuation_is_the_reliability_of_a_noisy_column():
    random = np.random.default_rng(0)
    true = random.normal(size=(600, 2))
    measured = true + random.normal(size=(600, 2)) * [0, 1]
    y = random.normal(size=(800, 2)) @ true.T + random.normal(size=(800, 600))
    noise = shared_noise(y, np.column_stack([np.ones(600), measured]), np.array([0]))
    assert_close(attenuation(y, np.ones((600, 1)), measured, noise), np.diag([1, 0.5]), atol=0.1)


def test_weights_are_recovered_from_a_thinned_sample():
    random, means = np.random.default_rng(0), np.array([[0.0], [2], [-4]])
    z = random.choice(means, 30_000, p=[0.8, 0.15, 0.05]) + random.normal(size=(30_000, 1))
    rows, stands_for = thin(0.1 + np.abs(z[:, 0]), np.argsort(z[:, 0]), 2000)
    assert len(rows) == pytest.approx(2000, abs=2)
    likelihood = Densities.of(means, np.ones((3, 1, 1))).evaluate(z[rows], np.full(len(rows), 1e4))[0]
    counts, _ = fit_counts(likelihood, stands_for, np.ones(3), np.ones(3), np.zeros(3, int), 5, 60)
    assert_close(counts / 30_000, [0.8, 0.15, 0.05], atol=0.01)
