"""Filters, BMIQ and imputation, against the originals, slow forms and bad input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close, golden

import methnb as mn
from methnb import preprocess as pp
from methnb.preprocess._bmiq import _match_quantiles, fit_mixture

SYNTHETIC, REAL = "preprocessing/synthetic", "preprocessing/real"


def array(n_cpgs=3000, n_samples=12, dtype=float, seed=0):
    """Betas with three states, of which those of type II are compressed; and their annotation."""
    rng = np.random.default_rng(seed)
    cpgs = pd.Index([f"cg{i:08d}" for i in range(n_cpgs)])
    types, state = rng.choice([1, 2], n_cpgs), rng.choice(3, n_cpgs)
    shapes = np.array([[[2, 40], [5, 5], [40, 3]], [[4, 30], [6, 6], [30, 6]]])[types - 1, state]
    level = rng.beta(*shapes.T)[:, None]
    values = rng.beta(400 * level, 400 * (1 - level), (n_cpgs, n_samples)).astype(dtype)
    annotation = pd.DataFrame({"type": types, "chr": np.where(np.arange(n_cpgs) % 50, "7", "X")}, cpgs)
    return pd.DataFrame(values, cpgs, [f"s{j}" for j in range(n_samples)]), annotation


def errors(ours, theirs):
    return (ours - theirs).abs().dropna()


@pytest.mark.parametrize("iterations", [1, 5])
def test_beta_mixture_matches_rpmm(iterations):
    shapes, shares, _, _ = fit_mixture(golden(f"{SYNTHETIC}/bmiq", "em_input")["y"].to_numpy(), 0.2, 0.75, iterations)
    assert_close(
        np.column_stack([shapes, shares]),
        golden(f"{SYNTHETIC}/bmiq", "em_output").loc[iterations, ["a", "b", "eta"]],
        rtol=5e-4,
    )


@pytest.mark.parametrize(
    ("case", "given_", "expected"),
    [
        (f"{SYNTHETIC}/bmiq", "default_input", "default_output"),
        (f"{SYNTHETIC}/bmiq", "small_input", "small_output"),
        (f"{REAL}/bmiq_450k", "input", "output_every_20th"),
    ],
)
def test_bmiq_is_within_the_sampling_error_of_champ(case, given_, expected):
    table = golden(case, given_)
    result = pp.bmiq(table[["beta"]], table["design"])["beta"]
    error = errors(result[table["design"] == 2], golden(case, expected)["champ"])
    assert error.mean() < 0.003 and error.max() < 0.01
    untouched = (table["design"] == 1) & table["beta"].between(0, 1, inclusive="neither")
    assert result[untouched].equals(table["beta"][untouched])


def test_bmiq_on_small_real_arrays_is_nearer_to_champ_than_watermelon_is():
    """These cases fitted 500 probes, so the two originals themselves differ by up to 0.03 on average."""
    table = golden(f"{REAL}/melon", "beta")
    result = pp.bmiq(table.drop(columns="design"), table["design"])[table["design"] == 2]
    champ, watermelon = (
        golden(f"{REAL}/melon", name).reindex(result.index) for name in ("bmiq_champ", "bmiq_watermelon")
    )
    assert (errors(result, champ).mean() < errors(watermelon, champ).mean() / 2).all()
    assert result.isna().equals(table.loc[result.index, result.columns].isna())


@given(*[st.floats(1, 60)] * 4)
def test_quantile_spline_is_the_direct_map(a, b, c, d):
    y = stats.beta.ppf(np.linspace(1e-5, 1 - 1e-5, 777), a, b)
    expected = stats.beta.ppf(stats.beta.cdf(y, a, b), c, d)
    assert_close(_match_quantiles(y, np.array([a, b]), np.array([c, d])), expected, atol=1e-6)


def test_bmiq_aligns_the_types_whatever_the_order_and_the_other_samples():
    betas, annotation = array()
    one, two = annotation["type"] == 1, annotation["type"] == 2
    betas.iloc[:6, 0] = [0, 1, -0.01, 1.02, np.nan, 1e-6]
    result = pp.bmiq(betas, annotation["type"])
    before, after = (stats.ks_2samp(t["s1"][one], t["s1"][two]).statistic for t in (betas, result))
    assert after < 0.06 < 0.15 < before
    assert result["s0"].dropna().between(0, 1).all() and result["s0"].isna().sum() == 1
    with mn.compute(threads=2):
        assert_close(result, pp.bmiq(betas.iloc[::-1, :3], annotation["type"].sample(frac=1)), atol=1e-9)


def test_bmiq_bad_input():
    betas, annotation = array(n_samples=2)
    for values, types, message in [
        (betas.assign(s1=0.5), annotation["type"], "sample 's1'"),
        (betas.assign(s1=betas["s1"] * 0.5), annotation["type"], "sample 's1'.*empty"),
        (betas[:40], annotation["type"], "only .* values"),
        (betas, annotation["type"][:1500], "1,500 of 3,000 probes is unknown"),
        (betas, annotation["type"].map({1: "I", 2: "II"}), "1 and 2"),
        (np.log2(betas / (1 - betas)), annotation["type"], "M-values"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            pp.bmiq(values, types)
    with pytest.warns(mn.InputWarning, match="1 probe of unknown type"):
        assert pp.bmiq(betas, annotation["type"][1:]).iloc[0].equals(betas.iloc[0])


@pytest.mark.parametrize(
    ("case", "column", "k"), [(SYNTHETIC, "one_block", 10), (SYNTHETIC, "k1_one_block", 1), (REAL, "one_block", 10)]
)
def test_knn_in_one_block_matches_impute(case, column, k):
    expected = golden(f"{case}/knn", "imputed", index_col=[0, 1])[column]
    result = pp.impute_knn(golden(f"{case}/knn", "input"), k=k, max_block=10**6).stack()
    faulty = expected.index.isin([("p7", "S1"), ("p9", "S1")])  # the original's mean of the first column is off
    assert_close(result, expected[~faulty], atol=1e-10)
    assert_close(result, expected[faulty], atol=1e-3)


def test_knn_in_blocks_is_as_accurate_as_impute():
    expected = golden(f"{REAL}/knn", "imputed", index_col=[0, 1])
    result = pp.impute_knn(golden(f"{REAL}/knn", "input")).stack()[expected.index]
    ours, theirs = (np.sqrt(((values - expected["truth"]) ** 2).mean()) for values in (result, expected["default"]))
    assert ours < 1.01 * theirs


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(8, 40))
def test_knn_is_the_obvious_loop(seed, k, size):
    rng = np.random.default_rng(seed)
    values = rng.random((size, 9))
    values[np.arange(size)[:, None], rng.integers(9, size=(size, 2))] = np.nan
    expected = values.copy()
    for i, row in enumerate(values):
        near = values[np.argsort(np.nanmean((values - row) ** 2, axis=1))[1 : k + 1]]
        for j in np.flatnonzero(np.isnan(row)):
            expected[i, j] = np.nanmean(values[:, j] if np.isnan(near[:, j]).all() else near[:, j])
    assert_close(pp.impute_knn(pd.DataFrame(values), k=k), expected, atol=1e-12)


def test_knn_in_tiny_blocks_imputes_no_zeros_and_keeps_what_was_observed():
    betas = golden(f"{SYNTHETIC}/knn", "input")
    with pytest.warns(mn.InputWarning, match="no usable neighbour"):
        result = pp.impute_knn(betas, max_block=25)
    assert (result.to_numpy()[betas.isna()] > 0).all() and result.mask(betas.isna()).equals(betas)
    with mn.compute(threads=2):
        assert pp.impute_knn(betas, max_block=25).equals(result)
    equal = pd.DataFrame(np.full((100, 4), 0.3)).mask(np.eye(100, 4) > 0)
    assert_close(pp.impute_knn(equal, max_block=25), 0.3, atol=1e-12)
    with pytest.raises(mn.InputError, match="'S1' are missing"):
        pp.impute_knn(betas.assign(S1=np.nan))


@pytest.mark.parametrize("cutoff", [0, 0.03])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_champ_filter_matches_champ(cutoff, dtype):
    betas, p, beads = (golden(f"{SYNTHETIC}/champ_filter", name) for name in ("beta", "detection_p", "beads"))
    result = pp.champ_filter(betas, p.iloc[::-1, ::-1].astype(dtype), beads=beads, probe_cutoff=cutoff)
    expected = golden(f"{SYNTHETIC}/champ_filter", f"out_probe_cutoff_{cutoff}")
    assert result.shape == expected.shape
    assert_close(result, expected, atol=1e-12)


def test_the_ra_recipe_keeps_the_same_probes_and_samples():
    table, p, expected = (golden(f"{REAL}/melon", name) for name in ("beta", "detection_p", "chain"))
    result = pp.recipe(
        table.drop(columns="design"),
        "csdm",
        detection_p=p,
        annotation=table,
        detection_threshold=1e-16,
        probe_call_rate=0.7,
    )
    assert result.index.equals(expected.index) and result.columns.equals(expected.columns)
    assert result.notna().all(axis=None)
    assert errors(result, expected).mean().max() < 0.03  # wateRmelon's BMIQ on 500 probes; see the test of BMIQ


def test_a_recipe_is_its_steps_and_counts_each():
    betas, annotation = array()
    p = betas * 0
    p.iloc[:300, 0], p.iloc[500, 1:4], p.iloc[501, 1], betas.iloc[7, 7] = 0.5, 0.5, np.nan, 0
    original = betas.copy()
    with pytest.warns(mn.InputWarning, match="1 of 12 samples .*'s0'"):
        result = pp.recipe(
            betas, ["csdm", "autosomes", "exclude"], detection_p=p, annotation=annotation, exclude=["cg00000001"]
        )
    stepwise = pp.impute_knn(pp.filter_call_rate(pp.mask_detection(pp.bmiq(pp.clip(betas), annotation["type"]), p)))
    assert result.shape == (3000 - 1 - 59 - 1, 11) and betas.equals(original)
    assert_close(stepwise, result)
    notes = " ".join(result.attrs["notes"])
    for part in ("Clipped", "BMIQ moved", "Made 304 values", "1 of 3,000 probes", "Imputed 1 value", "59 of 2,999"):
        assert part in notes
    sheet = pd.DataFrame({"group": np.arange(12) % 2}, betas.columns)
    assert set(result.attrs["notes"]) <= set(mn.dm.limma(result, sheet, phenotype="group").notes)


def test_a_recipe_keeps_float32_and_needs_about_one_copy():
    betas, annotation = array(40_000, 10, np.float32)
    betas = pd.DataFrame(np.tile(betas, 30), betas.index)
    p = betas * 0
    p.iloc[::40, 3], p.iloc[:, 5], p.iloc[::1000] = 1, 1, 1
    steps = ["clip", "detection", "sample_call_rate", "probe_call_rate", "impute"]
    pp.recipe(betas[1:200], steps, detection_p=p)
    with mn.compute(threads=1):
        tracemalloc.start()
        result = pp.recipe(betas, [*steps, "autosomes"], detection_p=p, annotation=annotation)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert set(result.dtypes) == {np.dtype("float32")} and result.shape == (39_200, 299)
    assert peak < 1.5 * betas.to_numpy().nbytes


def test_call_rates_drop_strictly_below_the_limit_and_samples_first():
    betas = array(100, 11)[0]
    betas.iloc[:6, 0] = betas.iloc[:5, 1] = betas.iloc[50, 2:4] = np.nan
    result = pp.filter_call_rate(betas)
    assert list(betas.columns.difference(result.columns)) == ["s0"]
    assert list(betas.index.difference(result.index)) == ["cg00000050"]


def test_m_values():
    result = pp.m_values(pd.DataFrame({"s": [0, 0.2, 1, np.nan]}))
    assert_close(result["s"], [-np.log2(999_999), -2, np.log2(999_999), np.nan], atol=1e-9)
    assert "Clipped 2 values" in " ".join(result.attrs["notes"])


def test_probe_filters(tmp_path):
    betas, annotation = array(100, 1)
    (listed := tmp_path / "mask.csv").write_text('"","probe"\n"1","cg00000001"\n"2","cg00000002_BC11"\n')
    ids, notes = pd.Index([*betas.index.map("{}_TC21".format), "ch.1.5R_TC21", "cg99999999_TC21"]), []
    kept = pp.keep_probes(ids, annotation=annotation, autosomes=True, cg_only=True, exclude=listed, notes=notes)
    assert kept.equals(ids[3:100].delete(47))
    assert [note.split()[1] for note in notes] == ["1", "2", "2", "1"]


def test_epic_v2_replicates_fail_together():
    betas = pd.DataFrame({"s": [0.2, 0.4, 0.6, 0.8]}, ["cg01_TC21", "cg01_TC22", "cg02_TC21", "cg03_TC21"])
    assert_close(pp.mask_detection(betas, betas.assign(s=[0, 0.5, 0, 0]))["s"], [np.nan, 0.6, 0.8])


def test_purity_filter_with_two_references():
    rng = np.random.default_rng(0)
    profiles = pd.DataFrame(rng.random((200, 3)), [f"cg{i:08d}" for i in range(200)], ["Epi", "CD4T", "Mono"])
    profiles.iloc[:100, 2] = profiles.iloc[:100, 1]
    coarse, fine = profiles.iloc[:100, :2].set_axis(["Epi", "IC"], axis=1), profiles.iloc[100:, 1:]
    profiles.iloc[100:, 0] = 0.5
    weights = {"pure": [0, 0.98, 0.02], "mixed": [0, 0.9, 0.1], "epithelial": [0.97, 0.03, 0], "swapped": [0, 0, 1]}
    betas = profiles @ pd.DataFrame(weights, profiles.columns) + rng.normal(0, 0.002, (200, 4))
    labels = pd.Series({"swapped": "CD4T", "epithelial": "Epi", "mixed": "CD4T", "pure": "CD4T"})
    assert list(pp.filter_purity(betas, labels, coarse, fine)) == ["pure", "epithelial"]
    with pytest.raises(mn.InputError, match="Did you mean 'CD4T'"):
        pp.filter_purity(betas, labels.replace("CD4T", "CD4"), coarse, fine)


def test_bad_recipes():
    betas, annotation = array(200, 4)
    for steps, options, message in [
        (["bmqi"], {}, "Did you mean 'bmiq'"),
        (["bmiq"], {}, "set annotation"),
        (["autosomes"], {"annotation": annotation[["type"]]}, "no column 'chrom'"),
        (["autosomes"], {"annotation": annotation[:100]}, "array that was measured"),
        (["exclude"], {}, "needs a list"),
        (["exclude"], {"exclude": betas.index}, "No probe is left"),
        (["detection"], {}, "need detection p-values"),
        (["detection"], {"detection_p": betas}, "not betas"),
        (["detection"], {"detection_p": betas * 100}, "between 0 and 1"),
        (["detection"], {"detection_p": betas.iloc[:, 1:] * 0}, "lack 1 sample"),
        (["champ"], {"detection_p": betas}, "No sample is left"),
        (["probe_call_rate"], {"probe_call_rate": 90}, "between 0 and 1"),
        (["clip"], {"epsilon": 0}, "epsilon"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            pp.recipe(betas, steps, **options)
