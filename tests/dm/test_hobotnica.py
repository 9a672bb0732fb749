"""The H-score, its two p-values, and the benchmark around it."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from scipy import stats
from scipy.spatial.distance import pdist
from support import ROOT, assert_close, golden

import methnb as mn
from methnb.evaluate import dm_benchmark, dm_contrasts, dm_findings, h_score
from methnb.evaluate.h_score import hobotnica, hobotnica_permuted, score_signatures

pytest_plugins = ["geo_server"]
CASE = "differential/synthetic/hobotnica"


def noise(n_cpgs=500, size=5, seed=0):
    values = pd.DataFrame(np.random.default_rng(seed).beta(4, 4, (n_cpgs, 2 * size))).add_prefix("s")
    return values.add_prefix("cg", axis=0), pd.Series(np.repeat(["a", "b"], size), values.columns)


def test_scores_and_distances_match_the_original():
    values, samples, scores = (golden(CASE, name) for name in ("values", "samples", "scores"))
    for row in scores.itertuples():
        result = hobotnica(values, samples[row.labels], row.features.split(","), 0)
        assert_close(result.score, row.H_protocol or np.nan, atol=1e-12)  # the study writes 0 for undefined
        assert bool(result.reason) == np.isnan(result.score)
    distances = hobotnica(values, samples["two"], values.index[40:50], 0).distances
    assert_close(distances, golden(CASE, "distance_missing"), atol=1e-12)


@pytest.mark.parametrize(
    ("case", "matrix", "draws", "labels"),
    [(CASE, "values", "null_draws", "two"), ("differential/real/array_ra", "beta", "hobotnica_null_draws", "group")],
)
def test_random_signatures_match_the_original(case, matrix, draws, labels):
    values, groups, draws = golden(case, matrix), golden(case, "samples")[labels], golden(case, draws)
    results = score_signatures(values, groups, dict(draws["features"].str.split(",")), 0)
    assert_close([np.nan_to_num(result.score) for result in results.values()], draws["H"], atol=1e-12)


@pytest.mark.parametrize("case", ["synthetic/array_basic", "synthetic/array_tiny", "real/array_ra"])
def test_signatures_and_their_scores_match_the_study(case):
    betas, samples, expected = (golden(f"differential/{case}", name) for name in ("beta", "samples", "signatures"))
    for name, row in expected.fillna({"signature": ""}).iterrows():
        sites = list(filter(None, row["signature"].split(",")))
        assert set(mn.dm.signature(mn.dm.METHODS[name](betas, samples, phenotype="group"))) == set(sites)
        scores = [hobotnica(betas, samples["group"], sites[:size], 0).score for size in (None, 100, 10)]
        assert_close(np.nan_to_num(scores), row[["H_full", "H_top100", "H_top10"]], atol=1e-12)


def test_rank_tests_match_r():
    scores, expected = (golden("differential/synthetic/inference", name) for name in ("h_scores", "tests"))
    assert_close(
        list(dm_benchmark.rank_tests(scores).values()),
        expected.loc[["shapiro", "friedman"]].stack(),
        rtol=1e-9,
        atol=1e-12,
    )


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(2, 4))
def test_score_is_the_mann_whitney_auc_even_with_ties(seed, size, levels):
    values = pd.DataFrame(np.random.default_rng(seed).integers(3, size=(size, 11)) / 2)
    groups = pd.Series(np.arange(11) % levels)
    distances, within = pdist(values.T), pdist(groups.to_frame()) == 0
    auc = stats.mannwhitneyu(distances[~within], distances[within]).statistic / within.sum() / (~within).sum()
    assert_close(hobotnica(values, groups[::-1], values.index, 0).score, auc, atol=1e-12)


def test_null_is_that_of_random_signatures_whatever_the_threads_and_other_sizes(monkeypatch):
    values, groups = noise()
    values.iloc[:100, 5:] += 0.3
    values = values.mask(np.random.default_rng(1).random(values.shape) < 0.1)
    both = score_signatures(values, groups, {"short": values.index[:8], "long": values.index[200:400]}, 400)
    rng = np.random.default_rng(2)
    slow = score_signatures(values, groups, {i: rng.choice(values.index, 8, replace=False) for i in range(300)}, 0)
    assert stats.ks_2samp(both["short"].null, [result.score for result in slow.values()]).pvalue > 0.01
    assert both["short"].pvalue < 0.05 < both["long"].pvalue
    with mn.compute(threads=2):
        threaded = hobotnica(values, groups, values.index[:8], 400)
    assert_close(threaded.null, hobotnica(values, groups, values.index[:8], 400).null)
    monkeypatch.setattr(h_score, "POOL_VALUES", 3000)
    assert "a random 300 of the 500 sites" in hobotnica(values, groups, values.index[:8], 10).notes[0]


def test_incomparable_draws_are_replaced():
    values, groups = noise()
    values.iloc[2:] = values.iloc[2:].mask(np.random.default_rng(1).random((498, 10)) < 0.1)
    result = hobotnica(values, groups, values.index[:2], 200)
    assert np.isfinite(result.null).sum() == 200
    assert "incomparable" in result.notes[0]


def test_reselection_is_not_flattered_by_selection():
    honest, flattered = [], []
    for seed in range(8):
        values, groups = noise(200, seed=seed)
        result = hobotnica_permuted(values, groups, mn.dm.welch, 19, alpha=1, size=10)
        honest.append(result.pvalue)
        chosen = mn.dm.signature(
            mn.dm.welch(values, groups.to_frame("g"), phenotype="g", control="a"), alpha=1, size=10
        )
        flattered.append(hobotnica(values, groups, chosen, 100).pvalue)
    assert max(flattered) < 0.05
    assert np.nanmedian(honest) > 0.2


@pytest.mark.parametrize(("samples", "splits"), [(6, 10), (5, 10)])
def test_tiny_groups_are_enumerated(samples, splits):
    values, groups = noise(size=3)
    values = 0.2 * values + 0.7 * (groups == "b")
    with pytest.warns(mn.InputWarning, match="no permutation p-value can be below 0.1"):
        result = hobotnica_permuted(values, groups[:samples], mn.dm.limma)
    assert result.pvalue == result.details["smallest_pvalue"] == 1 / splits


def test_a_perfect_score_by_chance_does_not_tie_with_a_longer_signature():
    values, groups = noise(size=3)
    values.iloc[:100] = 0.2 * values.iloc[:100] + 0.7 * (groups == "b")
    result = hobotnica_permuted(values, groups, mn.dm.welch, alpha=1, min_difference=0.3, size=5)
    assert (result.null == 1).any()
    assert result.pvalue == 0.1


def test_contrast_from_idats(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # mepylome writes a log there
    pytest.importorskip("mepylome")
    spec = {"idats": ".", "manifest": "manifest.csv.gz", "preprocess": ["detection"], "name": "raw"}
    spec |= {"control": "9000000011_R01", "case": "9000000011_R02"}
    contrast = dm_contrasts.load_contrast(spec, ROOT / "tests/golden/preprocessing/synthetic/idat")
    assert list(contrast.samples["group"]) == ["control", "case"]
    assert 0 < contrast.data.isna().mean(axis=None) < 0.5  # failed probes are masked


def test_bad_input_and_empty_signatures():
    values, groups = noise()
    empty = hobotnica(values, groups, [])
    assert np.isnan([empty.score, empty.pvalue]).all()
    assert empty.reason == "the signature is empty"
    for arguments, message in [
        ((values, groups, ["cg1", "cg9999"]), "not in the data: 'cg9999'"),
        ((values, list(groups), ["cg1", "cg2"]), "indexed by sample id"),
        ((values.T, groups, ["cg1", "cg2"]), "share no sample id"),
        ((values / 0, groups, ["cg1", "cg2"]), "infinite"),
        ((values, groups, ["cg1", "cg2"], -1), "n_random"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            hobotnica(*arguments)


def run(spec, folder=""):
    contrast = dm_contrasts.load_contrast(*dm_contrasts.check_contrasts([spec]), folder)
    methods = dm_benchmark.find_methods([], contrast.platform, as_published=True)
    return dm_benchmark.run_contrast(contrast, methods, n_random=50)


def test_contrasts_of_the_paper_load_from_geo_and_from_coverage_files(geo_server, tmp_path):
    specs = yaml.safe_load((ROOT / "data/profiles/paper/hobotnica.yaml").read_text())["contrasts"]
    assert len(dm_contrasts.check_contrasts(specs)) == 22
    betas, _ = noise(size=9)
    treatment = pd.Series(["vehicle", "cortisol", "relacorilant"] * 6, betas.columns)
    betas = 0.5 * betas
    betas.loc[betas.index[:30], treatment == "cortisol"] += 0.5
    geo_server.publish("GSE210301", betas, treatment.to_frame("treatment").assign(line="IMR90"))
    arrays = run(specs[0])
    assert (arrays.facts["controls"], arrays.facts["cases"]) == (6, 6)
    assert set(betas.index[:30]) <= set(arrays.signatures["limma"].index)
    assert arrays.scores["published_sites"][0] == 49742

    counts, samples, truth = mn.simulate.rrbs_study(n_sites=400, n_controls=5, n_cases=5, difference=0.33)
    (folder := tmp_path / specs[16]["counts"]).mkdir()
    samples.to_csv(folder / "samples.csv")
    for sample, x in counts.methylated.items():
        n = counts.coverage[sample]
        table = counts.sites.assign(end=counts.sites["position"], percent=100 * x / n, x=x, u=n - x)[n > 0]
        table.to_csv(folder / f"{sample}.cov.gz", sep="\t", header=False, index=False)
    reads = run(specs[16], tmp_path)
    assert list(reads.signatures) == list(mn.dm.COUNT_METHODS)
    assert reads.signatures["dss"]["position"].isin(counts.sites["position"][truth != 0]).mean() > 0.8
    assert dm_benchmark.compare_platforms(dm_benchmark.summarise([arrays, reads])).startswith("No conclusion")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"example": "cortex", "control": "young"}, "needs a control, a case"),
        ({"example": "cortex", "control": "young", "case": "adult", "phenotyp": "x"}, "Did you mean 'phenotype'"),
        ({"example": "cortex", "control": "young", "case": "old"}, "No column has both"),
        ({"example": "cortex", "control": "young", "case": "adult", "platform": "rrbs"}, "betas, not rrbs"),
    ],
)
def test_bad_contrasts(spec, message):
    with pytest.raises(mn.InputError, match=message):
        run(spec)


def test_no_hits_survive_every_table_and_figure(tmp_path):
    values, _ = noise()
    values.set_axis([f"{group}{j}" for j, group in enumerate("xy" * 5)], axis=1).to_csv(tmp_path / "betas.csv")
    result = run({"betas": "betas.csv", "control": "x", "case": "y"}, tmp_path)
    assert "no signature can be scored" in dm_findings.contrast_finding(result)
    assert dm_benchmark.compare_methods(result.scores)["friedman_p"].isna().all()
    plots = mn.plot.hobotnica
    figures = [plots.separation(result.best[1]), plots.score_boxes(result.scores)]
    for figure in [*figures, plots.score_bars(result.scores).figure, plots.platforms(dm_benchmark.summarise([result]))]:
        figure.canvas.draw()
        plt.close(figure)


def test_platforms_are_compared_only_on_several_real_sources():
    summary = pd.DataFrame({"platform": ["array"] * 5 + ["rrbs"] * 5, "overlap": np.linspace(1, 0.1, 10)})
    summary = summary.assign(source=range(10), simulated=False)
    assert dm_benchmark.compare_platforms(summary).startswith("Methods agree more on arrays")
    for change in ({"source": 0}, {"simulated": summary["platform"] == "rrbs"}):
        assert dm_benchmark.compare_platforms(summary.assign(**change)).startswith("No conclusion")


def test_simulation_metrics():
    methods = {"dss": mn.dm.dss}
    metrics, curves = dm_benchmark.run_simulations(
        methods, designs=["human"], differences=[0.1, 0.3], replicates=1, n_sites=1500
    )
    weak, strong = metrics.itertuples()
    assert weak.recall < 0.5 < 0.9 < min(strong.recall, strong.precision, strong.accuracy, strong.score)
    assert metrics["permuted_rate"].max() < 0.01
    curve = curves[curves["difference"] == 0.3].set_index("precision")["score"]
    assert curve[0.0] < 0.6 < 0.99 < curve[1.0]
