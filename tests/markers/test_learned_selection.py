"""The selectors that train a classifier, and what all selectors must do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from support import assert_close, golden

import methnb as mn
from methnb.markers import _elastic_net
from methnb.markers._learning import held_out, kappa, preselected
from methnb.markers._sorted import sorted_cells
from methnb.stats.elastic_net import Path
from methnb.stats.forest import grow_forest

SORTED = "deconvolution/synthetic/sorted"


@pytest.fixture
def library():
    return golden(SORTED, "beta"), golden(SORTED, "labels")["cell_type"]


def planted(n_cpgs=400, n_markers=32, shift=0.3, seed=0):
    """Four types of six samples, whose markers are scattered among CpGs of pure noise."""
    rng = np.random.default_rng(seed)
    codes, rows = np.arange(24) % 4, rng.permutation(n_cpgs)[:n_markers]
    values = rng.uniform(0.35, 0.65, (n_cpgs, 1)) + rng.normal(0, 0.03, (n_cpgs, 24))
    values[rows] += rng.choice([-shift, shift], (n_markers, 1)) * (np.arange(n_markers)[:, None] % 4 == codes)
    return (
        pd.DataFrame(values).add_prefix("cg", axis=0),
        pd.Series(codes).map("type{}".format),
        [f"cg{i}" for i in rows],
    )


def test_tuning_and_fit_are_glmnets(library):
    cells = preselected(*library, 30, 1e-8)
    assert cells.betas.index.tolist() == golden(SORTED, "sel_preselect30")["cpg"].tolist()
    values, folds = cells.betas.frame().to_numpy(), golden(SORTED, "enet_folds").loc[cells.betas.columns]
    tests = [(folds[repeat] == fold).to_numpy() for repeat in folds for fold in range(1, 6)]
    assert _elastic_net.tune(values, cells.codes, tests)[:2] == tuple(golden(SORTED, "enet_best").iloc[0])
    path = Path(values, cells.indicators, 0.1)
    assert_close([path.penalty, path.floor], golden(SORTED, "enet_path")["lambda"].iloc[[0, -1]], rtol=1e-9)
    slopes = _elastic_net.fit_classifier(cells, np.random.default_rng(0)).slopes.reindex(cells.betas.index).fillna(0)
    assert_close(slopes, golden(SORTED, "enet_coef_converged")[1:], atol=1e-4)
    assert_close(slopes, golden(SORTED, "enet_coef")[1:], atol=5e-3)


def test_glmnet_preselect(library):
    expected = set(golden(SORTED, "sel_glmnetpreselect30")["cpg"]) - {"(Intercept)"}
    assert set(mn.markers.glmnet_preselect(*library, preselect=30)) == expected


def test_pairwise_glmnet(library):
    betas, labels = library
    found = set(mn.markers.pairwise_glmnet(betas[:300], labels[labels.isin(["CD4T", "CD8T", "NK"])]))
    expected = set(golden(SORTED, "sel_pairwise_glmnet")["cpg"]) - {"(Intercept)"}
    assert len(found & expected) / len(found | expected) >= 0.8


def test_elimination_stays_within_the_preselection(library):
    found = mn.markers.rfe_preselect(*library, preselect=6)
    assert len(found) >= 14 and found.isin(mn.markers.one_vs_all_ttest(*library, top=6)).all()


def test_the_forest_keeps_markers_of_every_type(library):
    found = mn.markers.rf_preselect(*library, preselect=30)
    assert len(found) == 70
    assert all(found.isin(own).any() for own in mn.markers.marker_sets(*library, top=30, direction="both").values())


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from([0.1, 0.5, 1.0]), st.floats(0, 0.5))
def test_the_elastic_net_meets_its_optimality_conditions(seed, classes, alpha, penalty):
    y = np.eye(classes)[np.arange(20) % classes]
    path = Path(np.random.default_rng(seed).random((30, 20)), y, alpha)
    path.lower(penalty, 1e-13)
    free = slice(1, None) if classes == 2 else slice(None)
    gradient, slopes = (path.z @ (y - softmax(path.logits.T, axis=1))).T[free] / 20, path.slopes[free]
    left = gradient - path.penalty * ((1 - alpha) * slopes + alpha * np.sign(slopes))
    assert path.converged and (np.abs(left) <= 1e-5 + path.penalty * alpha * (slopes == 0)).all()


def test_the_shortened_grid_has_the_winner_of_the_whole(monkeypatch):
    monkeypatch.setattr(_elastic_net, "PENALTIES", np.linspace(1, 0, 11))
    cells = sorted_cells(*planted(30, 8, shift=0.06)[:2])
    values, codes, table = cells.betas.frame().to_numpy(), cells.codes, []
    tests = held_out(codes, 1, np.random.default_rng(0))
    for alpha in _elastic_net.ALPHAS:
        paths = [Path(values[:, ~test], cells.indicators[~test], alpha) for test in tests]
        for penalty in _elastic_net.PENALTIES:
            scores = []
            for path, test in zip(paths, tests, strict=True):
                path.lower(penalty, 1e-6)
                intercepts, slopes = path.coefficients()
                scores.append(kappa(codes[test], (values[:, test].T @ slopes.T + intercepts).argmax(axis=1)))
            table.append((round(np.mean(scores), 12), penalty, -alpha))
    score, penalty, alpha = max(table)
    assert score < 1 and _elastic_net.tune(values, codes, tests) == (-alpha, penalty, score)


def test_screening_does_not_change_the_last_fit(monkeypatch):
    betas, labels, _ = planted()
    whole = mn.markers.multi_glmnet(betas, labels)
    monkeypatch.setattr(_elastic_net, "SCREENED", 6)
    assert set(mn.markers.multi_glmnet(betas, labels)) == set(whole)


def test_the_forest_agrees_with_scikit_learn():
    betas, labels, markers = planted(40, 12, shift=0.08)
    codes = pd.factorize(labels)[0]
    ours = grow_forest(betas.to_numpy(), codes, codes >= 0, 6, np.random.default_rng(0))
    theirs = RandomForestClassifier(500, max_features=6, random_state=0).fit(betas.to_numpy().T, codes)
    assert_close(ours.gini / ours.gini.sum(), theirs.feature_importances_, atol=0.02)
    assert betas.index[np.argsort(-ours.accuracy)[:12]].isin(markers).mean() > 0.8
    assert (ours.predicted == codes).all()


LOOSE = {"preselect": 24, "pvalue": 1}  # so that the preselection is mostly noise, and the forest must do the work
OPTIONS = {
    "one_vs_all_ttest": {"top": 8},
    "one_vs_all_limma": {"top": 8},
    "pairwise_limma": {"top": 8},
    "glmnet_preselect": LOOSE,
    "rf_preselect": LOOSE,
    "rfe_preselect": LOOSE,
    "highly_variable": {"top": 32, "skip": 0},
    "dual_net": {"size": 32, "candidates": [f"cg{i}" for i in range(400)], "batches": 400},
}


@pytest.mark.parametrize("name", mn.markers.METHODS)
def test_planted_markers_are_found_at_five_times_chance(name):
    betas, labels, markers = planted()
    betas.iloc[0, 0], betas.iloc[1] = np.nan, 0.5
    before = betas.copy()
    found = mn.markers.METHODS[name](betas, labels, **OPTIONS.get(name, {}))
    assert len(found) >= 16 and found.is_unique
    if name == "pairwise_glmnet":  # twelve samples a pair let in noise too, in the original as here
        assert set(markers) <= set(found) and len(found) < len(betas) / 3
    elif name == "dual_net":
        assert found.isin(markers).mean() >= 0.9
    else:
        assert found.isin(markers).mean() >= 5 * len(markers) / len(betas)
    with mn.compute(threads=2, block_size=37):
        assert mn.markers.METHODS[name](betas, labels.iloc[::-1], **OPTIONS.get(name, {})).equals(found)
    pd.testing.assert_frame_equal(betas, before)


def test_labels_that_mean_nothing_are_flagged():
    betas, labels, _ = planted(10, 0)
    with pytest.warns(mn.InputWarning, match="poorly"):
        mn.markers.multi_glmnet(betas, labels)
    with pytest.raises(mn.InputError, match="left to choose from"):
        mn.markers.rf_preselect(betas, labels)


@pytest.mark.parametrize("name", [name for name in mn.markers.METHODS if name != "highly_variable"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b, s: (b, s.tolist()), "Series of cell types"),
        (lambda b, s: (b, s.add_prefix("other")), "share no sample id"),
        (lambda b, s: (b, s.str[:4]), "2 cell types"),
        (lambda b, s: (b, s.mask(s.index == 0, "typo")), "'typo' has fewer"),
        (lambda b, s: (b * 100, s), "percentages"),
    ],
)
def test_bad_input_is_refused(name, spoil, message):
    with pytest.raises(mn.InputError, match=message):
        mn.markers.METHODS[name](*spoil(*planted()[:2]))
