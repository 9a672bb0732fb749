import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, golden

import methnb as mn

SORTED = "deconvolution/synthetic/sorted"


@pytest.fixture
def library():
    return golden(SORTED, "beta"), golden(SORTED, "labels")["cell_type"]


def test_class_probabilities(library):
    mixtures = golden(SORTED, "mixtures")
    assert_close(
        mn.deconv.class_probabilities(mixtures, *library, preselect=30), golden(SORTED, "enet_prob"), atol=1e-3
    )
    with pytest.raises(mn.InputError, match="Most markers are missing"):
        mn.deconv.class_probabilities(mixtures.assign(s01=np.nan), *library, preselect=30)


def test_enrichment_scores(library):
    mixtures, sets = golden(SORTED, "mixtures"), mn.markers.marker_sets(*library, top=30)
    assert [[name, cpg] for name in sets for cpg in sets[name]] == golden(
        SORTED, "up_markers_top30"
    ).to_numpy().tolist()
    assert_close(mn.deconv.enrichment_scores(mixtures, sets), golden(SORTED, "score_estimate"), atol=1e-8)
    raw = golden(SORTED, "score_ssgsea_raw")
    assert_close(mn.deconv.enrichment_scores(mixtures, sets, method="ssgsea"), raw - raw.min(), atol=1e-8)
    scores = mn.deconv.enrichment_scores(mixtures, sets, method="mcp_counter")
    assert scores.corrwith(golden(SORTED, "truth")).min() > 0.95
    with pytest.raises(mn.InputError, match="needs markers"):
        mn.deconv.enrichment_scores(mixtures, {"NK": ["nowhere"]})


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_scores_with_ties_and_gaps_follow_the_formula_in_any_blocks(seed, block_size):
    column = pd.Series(np.random.default_rng(seed).random(30).round(1))
    column[[3, 20]] = np.nan
    seen, own = column.dropna(), [0, 9, 29]
    weights, positions = seen.rank()[own] ** 0.25, len(seen) + 1 - seen.rank(method="first", ascending=False)
    expected = np.average(positions[own], weights=weights) - positions.drop(own).mean()
    with mn.compute(block_size=block_size):
        assert_close(mn.deconv.enrichment_scores(column.to_frame(), {"A": [*own, 3]}), [[expected]], atol=1e-10)
