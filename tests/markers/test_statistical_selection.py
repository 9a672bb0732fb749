"""The t-test and variance selectors against methylDeConv and TOAST, and the references built from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close, golden

import methnb as mn
from methnb.markers._sorted import sorted_cells
from methnb.markers._tests import one_vs_all_statistics
from methnb.stats.fdr import bh
from methnb.stats.tails import t_pvalue

SORTED, TINY, LUAD = (f"deconvolution/{case}" for case in ("synthetic/sorted", "synthetic/sorted_tiny", "real/luad"))
LISTS = {
    "sel_ttest_both": ("one_vs_all_ttest", {}),
    "sel_ttest_any": ("one_vs_all_ttest", {"direction": "any"}),
    "sel_ttest_both_top25_p1e-3": ("one_vs_all_ttest", {"top": 25, "pvalue": 1e-3}),
    "sel_limma_both": ("one_vs_all_limma", {}),
    "sel_limma_any_top30": ("one_vs_all_limma", {"direction": "any", "top": 30}),
    "sel_pairwise_limma": ("pairwise_limma", {"signed": True}),
    "sel_pairwise_limma_top10": ("pairwise_limma", {"signed": True, "top": 10}),
}


def library(case=SORTED):
    if case != LUAD:
        return golden(case, "beta"), golden(case, "labels")["cell_type"]
    groups = {"Tumor": golden(case, "tumor"), "Normal": golden(case, "normal")}
    labels = pd.Series({sample: name for name, group in groups.items() for sample in group})
    return pd.concat(groups.values(), axis=1), labels


@pytest.mark.parametrize("case", [SORTED, TINY, LUAD])
@pytest.mark.parametrize("output", LISTS)
def test_lists_are_the_originals(case, output):
    name, options = LISTS[output]
    betas, labels = library(case)
    found = mn.markers.METHODS[name](betas, labels.iloc[::-1], **options)
    assert found.tolist() == golden(case, output)["cpg"].dropna().tolist()


@pytest.mark.parametrize("case", [SORTED, LUAD])
def test_highly_variable(case):
    assert mn.markers.highly_variable(*library(case)).tolist() == golden(case, "sel_highvar")["cpg"].tolist()


@pytest.mark.parametrize("case", ["synthetic/reffree", "real/ra", "real/beta_emp"])
@pytest.mark.parametrize(("output", "score"), [("top_var", "log_variance"), ("top_cv", "cv")])
def test_most_variable(case, output, score):
    betas, expected = (golden(f"deconvolution/{case}", name) for name in ("beta", output))
    assert mn.markers.most_variable(betas, top=len(expected), score=score).tolist() == expected["cpg"].tolist()


@pytest.mark.parametrize("case", [SORTED, TINY, LUAD])
def test_statistics_and_summary(case):
    betas, labels = library(case)
    expected = golden(case, "stats_first_type_first200")
    difference, t, df = next(one_vs_all_statistics(sorted_cells(betas, labels), moderated=False))
    assert_close(np.c_[difference, t, t_pvalue(t, df)][:200], expected[["dm", "t", "p"]], rtol=1e-8)
    _, t, df = next(one_vs_all_statistics(sorted_cells(betas, labels), moderated=True))
    assert_close(np.c_[t, bh(t_pvalue(t, df))][:200], expected[["mod_t", "mod_fdr"]], rtol=1e-8)
    expected = golden(case, "comptable_first200").rename(columns={"Fstat": "statistic", "p.value": "pvalue"})
    assert_close(mn.markers.describe_library(betas, labels), expected, rtol=1e-8)


@given(st.integers(0, 10**6))
def test_missing_values_are_left_out_of_the_test(seed):
    rng = np.random.default_rng(seed)
    betas = pd.DataFrame(rng.random((5, 12)))
    betas.iloc[:, 3:] = betas.iloc[:, 3:].mask(rng.random((5, 9)) < 0.3)
    labels = pd.Series(list("ABC") * 4)
    _, t, df = next(one_vs_all_statistics(sorted_cells(betas, labels), moderated=False))
    rows = [(row[labels != "A"].dropna(), row[labels == "A"].dropna()) for _, row in betas.iterrows()]
    assert_close(t, [stats.ttest_ind(*pair).statistic for pair in rows], atol=1e-9)
    assert df.tolist() == (betas.count(axis=1) - 2).tolist()


@pytest.mark.parametrize("name", ["one_vs_all_ttest", "one_vs_all_limma", "pairwise_limma"])
def test_noise_and_constants_give_no_markers(name):
    betas = pd.DataFrame(np.random.default_rng(0).random((3000, 24)))
    betas.iloc[:50], betas.iloc[50] = 0.3, np.nan
    with pytest.warns(mn.InputWarning, match="Fewer than 100 markers"):
        assert mn.markers.METHODS[name](betas, pd.Series(list("ABC") * 8)).empty


def test_pairwise_limma_does_not_depend_on_names():
    betas, labels = library()
    renamed = labels.replace({"Bcell": "Z", "NK": "A"})
    assert set(mn.markers.pairwise_limma(betas, labels, top=10)) == set(
        mn.markers.pairwise_limma(betas, renamed, top=10)
    )


def test_the_whole_pipeline():
    reference = mn.markers.build_reference(*library())
    assert list(reference) == ["Bcell", "CD4T", "CD8T", "Epithelial", "Mono", "Neu", "NK"]
    fractions = mn.deconv.rpc(golden(SORTED, "mixtures"), reference).fractions
    assert_close(fractions, golden(SORTED, "pipeline_ttest_rpc"), atol=1e-9)


def test_an_extended_library_is_the_whole_one():
    betas, labels = library()
    old = labels.index[labels != "Epithelial"]
    extended = mn.markers.extend_library(betas[old], labels[old], betas.drop(columns=old).iloc[::-1], "Epithelial")
    assert_close(mn.markers.build_reference(*extended), mn.markers.build_reference(betas, labels), atol=1e-14)


def test_markers_are_chosen_among_those_of_the_other_array():
    betas, labels = library()
    other = betas.index[::2]
    reference = mn.markers.build_reference(betas, labels, available=other + "_TC11", top=20)
    assert len(reference) == 140 and reference.index.isin(other).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, s: mn.markers.build_reference(b, s, select="ttest"), "one_vs_all_ttest"),
        (lambda b, s: mn.markers.build_reference(b, s, pvalue=1e-200), "0 markers cannot tell"),
        (lambda b, s: mn.markers.build_reference(b, s, ["nowhere"]), "not in the sorted samples"),
        (lambda b, s: mn.markers.build_reference(b, s, b.index, top=5), "cpgs are given"),
        (lambda b, s: mn.markers.build_reference(b, s, available=["nowhere"]), "none of the available"),
        (lambda b, s: mn.markers.extend_library(b, s, b, "Fib"), "duplicate sample ids"),
        (lambda b, s: mn.markers.extend_library(b, s, b.add_prefix("x").add_prefix("x", axis=0), "Fib"), "no CpG"),
        (lambda b, s: mn.markers.one_vs_all_ttest(b, s, top=1), "top must"),
        (lambda b, s: mn.markers.one_vs_all_ttest(b, s, direction="up"), "direction"),
        (lambda b, s: mn.markers.one_vs_all_limma(b, s, fdr=5), "between 0 and 1"),
        (lambda b, s: mn.markers.highly_variable(b[:500], s), "leaves none"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(mn.InputError, match=message):
        call(*library())
