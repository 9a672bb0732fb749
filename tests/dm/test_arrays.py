"""limma, Welch's test, dmpFinder and the q-values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close, golden

import methnb as mn
from methnb.stats.fdr import bh
from methnb.stats.qvalues import RULES

CASES = ["synthetic/array_basic", "synthetic/array_missing", "synthetic/array_tiny", "real/array_ra"]
WITH_COVARIATES = [CASES[0], CASES[3]]
TESTS = [mn.dm.limma, mn.dm.welch, mn.dm.dmpfinder]


def load(case, *names):
    return [golden(f"differential/{case}", name) for name in ("beta", "samples", *names)]


def study(n_cpgs=300, n_samples=12, per_subject=2, missing=0.0, seed=0):
    """No effect of `group`; subjects differ widely."""
    rng = np.random.default_rng(seed)
    subject = np.arange(n_samples) // per_subject
    m = rng.normal(size=(n_cpgs, 1)) + rng.normal(size=(n_cpgs, n_samples))[:, subject] * 0.5
    m += rng.normal(size=m.shape) * rng.lognormal(-1.5, 0.4, (n_cpgs, 1))
    m[rng.random(m.shape) < missing] = np.nan
    ids = [f"s{j}" for j in range(n_samples)]
    sheet = {"group": np.arange(n_samples) % 2, "person": subject, "dose": rng.random(n_samples), "age": 30 + subject}
    return pd.DataFrame(1 / (1 + 2**-m), [f"cg{i}" for i in range(n_cpgs)], ids), pd.DataFrame(sheet, ids)


@pytest.mark.parametrize("case", CASES)
def test_limma_and_welch_match_rnbeads(case):
    betas, samples, limma, welch, scalars = load(case, "limma", "welch", "scalars")
    result = mn.dm.limma(betas, samples, phenotype="group")
    assert_close(result.table["pvalue"], limma["p"], rtol=1e-9)
    for ours, theirs in (("statistic", "t"), ("coefficient", "coef"), ("difference", "mean_diff")):
        assert_close(result.table[ours], -limma[theirs], rtol=1e-9, atol=1e-13)
    prior = [result.details["prior_df"], result.details["prior_variance"]]
    assert_close(prior, scalars.loc[["limma_df_prior", "limma_s2_prior"], "value"], rtol=1e-9)
    table = mn.dm.welch(betas, samples, phenotype="group").table
    assert_close(table["pvalue"], welch["p"], rtol=1e-9)
    if limma["p"].notna().all():
        assert_close(result.table["fdr"], limma["fdr"], rtol=1e-9)
        assert_close(table["fdr"], welch["fdr"], rtol=1e-9)


@pytest.mark.parametrize("case", WITH_COVARIATES)
def test_limma_with_covariates_matches_rnbeads(case):
    betas, samples, expected = load(case, "limma_covariates")
    table = mn.dm.limma(betas, samples, phenotype="group", covariates=["age", "sex"]).table
    assert_close(table[["pvalue", "fdr"]].to_numpy(), expected, rtol=1e-9)


@pytest.mark.parametrize("shrink", [False, True])
@pytest.mark.parametrize(
    ("case", "kind"),
    [*((c, "") for c in CASES), *((c, k) for c in WITH_COVARIATES for k in ("_3level", "_continuous"))],
)
def test_dmpfinder_matches_minfi(case, kind, shrink):
    betas, samples, expected = load(case, f"dmpfinder{'_shrink' * shrink}{kind}")
    model = {"phenotype": "age" if kind else "group"}
    if kind == "_3level":
        model = {"phenotype": "level3", "control": samples["level3"].min(), "case": "any"}
    table = mn.dm.dmpfinder(betas, samples, shrink=shrink, **model).table
    assert_close(table["pvalue"], expected["pval"], rtol=1e-9)
    assert_close(table["fdr"], expected["qval"], rtol=1e-4)
    assert ((table["reason"] == "") == table["pvalue"].notna()).all()


@pytest.mark.parametrize(
    ("rule", "column", "tolerance"),
    [("siggenes", "pi0_siggenes", 5e-5), ("storey", "pi0_qvalue", 5e-5), ("slim", "pi0_slim", 1e-12)],
)
def test_share_of_nulls_matches_r(rule, column, tolerance):
    values, expected = (
        golden("differential/synthetic/fdr", name, na_values="NA", keep_default_na=False) for name in ("values", "pi0")
    )
    ours = values.groupby("set")["p"].apply(lambda p: RULES[rule][1](p.to_numpy()))
    assert_close(ours, expected[column].replace(0, np.nan), atol=tolerance)


def test_qvalues_fall_back_when_no_pvalue_is_large():
    betas, samples = study()
    betas = betas * 0.1 + 0.8 * samples["group"]
    with pytest.warns(mn.InputWarning, match="Benjamini-Hochberg instead"):
        table = mn.dm.dmpfinder(betas, samples, phenotype="group").table
    assert_close(table["fdr"], bh(table["pvalue"].to_numpy()))


@pytest.mark.parametrize(("per_subject", "missing"), [(2, 0.0), (2, 0.05), (3, 0.0), (3, 0.05)])
def test_pairing_equals_an_indicator_for_each_subject(per_subject, missing):
    betas, samples = study(200, 24, per_subject, missing)
    samples = samples.assign(code=samples["person"].astype("category")).sample(frac=1, random_state=0)
    paired = mn.dm.limma(betas, samples, phenotype="group", covariates=["dose", "age"], subject="person")
    plain = mn.dm.limma(betas, samples, phenotype="group", covariates=["dose", "code"])
    columns = ["statistic", "pvalue", "coefficient", "se", "n"]
    assert_close(paired.table[columns], plain.table[columns], rtol=1e-8)
    assert any("constant within subjects: 'age'" in note for note in paired.notes)


def test_paired_welch_is_the_paired_t_test():
    betas, samples = study(missing=0.02)
    table = mn.dm.welch(betas, samples, phenotype="group", subject="person").table
    change = betas.to_numpy()[:, 1::2] - betas.to_numpy()[:, ::2]
    assert_close(table["pvalue"], stats.ttest_1samp(change, 0, axis=1, nan_policy="omit").pvalue, rtol=1e-9)
    assert_close(table["difference"], np.nanmean(change, axis=1), atol=1e-14)


def test_pairing_finds_what_the_spread_of_subjects_hides():
    betas, samples = study(2000)
    odds = (betas / (1 - betas)).iloc[:200] * 2.0 ** (0.8 * samples["group"])
    betas.iloc[:200] = odds / (1 + odds)
    paired, unpaired = (mn.dm.limma(betas, samples, phenotype="group", subject=s).calls() for s in ("person", None))
    assert paired[:200].mean() > 0.7 > 0.2 > unpaired[:200].mean()
    assert paired[200:].sum() < 0.1 * paired.sum()


def test_bad_pairs():
    betas, samples = study()
    with pytest.raises(mn.InputError, match="nothing to compare within subjects"):
        mn.dm.limma(betas, samples.assign(group=samples["person"] % 2), phenotype="group", subject="person")
    with pytest.raises(mn.InputError, match="Did you mean 'person'"):
        mn.dm.limma(betas, samples, phenotype="group", subject="persons")
    with pytest.raises(mn.InputError, match="no degrees of freedom"):
        mn.dm.limma(betas.iloc[:, :3], samples, phenotype="group", subject="person")
    samples.loc[["s0", "s1"], "person"] = np.nan
    with pytest.warns(mn.InputWarning, match="2 samples without a partner: 's0', 's1'"):
        table = mn.dm.limma(betas, samples, phenotype="group", subject="person").table
    rest = mn.dm.limma(betas.iloc[:, 2:], samples, phenotype="group", subject="person").table
    assert_close(table["pvalue"], rest["pvalue"], rtol=1e-10)


@pytest.mark.parametrize("method", TESTS)
def test_null_is_calibrated(method):
    betas, samples = study(8000, per_subject=1)
    result = method(betas, samples, phenotype="group")
    assert 0.035 < (result.table["pvalue"] < 0.05).mean() < 0.06
    assert result.calls().sum() <= 1


def test_fractions_remove_a_difference_in_composition():
    betas, samples = study(500, 40, per_subject=1)
    share = 0.3 + 0.2 * samples["group"] + 0.3 * samples["dose"]
    betas = 0.1 * betas + 0.5 * share
    fractions = pd.DataFrame({"a": share, "b": 1 - share})[::-1]
    assert mn.dm.limma(betas, samples, phenotype="group").calls().all()
    assert not mn.dm.limma(betas, samples, phenotype="group", fractions=fractions, scale="beta").calls().any()


@pytest.mark.parametrize("method", TESTS)
@given(seed=st.integers(0, 1000), block=st.integers(1, 50))
def test_order_and_blocks_do_not_matter_and_the_sign_follows_the_control(method, seed, block):
    betas, samples = study(40, missing=0.03, seed=seed)
    first = method(betas, samples, phenotype="group", adjust="BH").table
    with mn.compute(block_size=block, threads=2):
        second = method(betas.iloc[:, ::-1], samples, phenotype="group", control=1, adjust="BH").table
    assert_close(second["fdr"], first["fdr"], rtol=1e-7)
    assert_close(second["difference"], -first["difference"], atol=1e-12)


@pytest.mark.parametrize("method", TESTS)
def test_bad_input(method):
    betas, samples = study()
    with pytest.raises(mn.InputError, match="percentages"):
        method(betas * 100, samples, phenotype="group")
    with pytest.raises(mn.InputError, match="control="):
        method(betas, samples.assign(group=["x", "y"] * 6), phenotype="group")
    with pytest.raises(mn.InputError, match=r"collinear|cannot adjust"):
        method(betas, samples.assign(batch=samples["group"] * 2), phenotype="group", covariates="batch")
    with pytest.raises(mn.InputError, match="Unknown adjustment"):
        method(betas, samples, phenotype="group", adjust="fdr")
    betas.iloc[0], betas.iloc[1] = 0.3, np.nan
    table = method(betas, samples, phenotype="group").table
    assert table["reason"].iloc[0] == "constant"
    assert table["fdr"].isna().tolist() == [True, True] + [False] * 298
