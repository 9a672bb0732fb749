"""Wrong input gives a clear error, and untidy input gives the clean result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

import methnb as mn

BETAS, SAMPLES, FRACTIONS, _ = mn.simulate.example_study(1000, 60)
REFERENCE = mn.datasets.reference("blood_450k")


def celldmc(betas=BETAS, samples=SAMPLES, fractions=FRACTIONS, **options):
    return mn.csdm.celldmc(betas, samples, fractions, **{"phenotype": "disease", "control": "control", **options})


CLEAN = celldmc()


def refused(pattern):
    return pytest.raises(mn.InputError, match=pattern)


@given(st.integers(0, 10**6))
def test_order_of_samples_cpgs_and_cell_types_is_irrelevant(seed):
    def shuffled(table, offset):
        return table.sample(frac=1, random_state=seed + offset).sample(frac=1, axis=1, random_state=seed + offset)

    result = celldmc(shuffled(BETAS, 0), shuffled(SAMPLES, 1), shuffled(FRACTIONS, 2))
    assert_close(result.pvalue, CLEAN.pvalue, rtol=1e-8)


def test_unmatched_samples_are_named_and_dropped():
    with pytest.warns(mn.InputWarning, match="'S001'"):
        result = celldmc(BETAS.iloc[:, :-1], SAMPLES.iloc[1:])
    assert_close(result.effect, celldmc(BETAS.iloc[:, 1:-1]).effect)
    assert any("'S060'" in note for note in result.notes)


def test_ids_that_r_mangled_are_matched():
    ids = pd.Index([f"2039-{number}_R01C01" for number in range(60)])
    betas = BETAS.set_axis("X" + ids.str.replace("-", "."), axis=1)
    result = celldmc(betas, SAMPLES.set_axis(ids)[::-1], FRACTIONS.set_axis(ids))
    assert_close(result.effect, CLEAN.effect)
    assert any("mangling" in note for note in result.notes)


def test_an_ambiguous_respelling_is_no_match():
    assert (
        mn.core.ids.match_ids(pd.Index(["a.1", "GSM1_a", "7"]), pd.Index(["a-1", "a 1", "GSM1_b", "007"])).max() == -1
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": SAMPLES.reset_index()}, "share no sample id"),
        ({"samples": SAMPLES.rename({"S002": "S001"})}, "duplicate sample ids.*S001"),
        ({"betas": pd.concat([BETAS, BETAS[:1]])}, "duplicate CpG ids"),
        ({"betas": BETAS.T}, "transpose"),
        ({"betas": BETAS.to_numpy()}, "DataFrame"),
        ({"betas": BETAS.reset_index()}, "not numeric"),
        ({"betas": np.log2(BETAS / (1 - BETAS))}, "M-values"),
        ({"betas": BETAS * 100}, "percentages"),
        ({"betas": BETAS * 1000}, "0-1000"),
        ({"betas": BETAS.assign(S007=BETAS["S007"] * 100)}, "S007"),
        ({"betas": BETAS.replace(BETAS.iloc[3, 4], -9)}, "S005.*code for a missing"),
        ({"betas": BETAS.replace(BETAS.iloc[3, 4], np.inf)}, "impossible"),
        ({"betas": BETAS * np.nan}, "only missing"),
        ({"betas": BETAS.iloc[:, :12]}, "12 parameters but only 12 samples"),
        ({"fractions": FRACTIONS.T}, "transpose"),
        ({"fractions": FRACTIONS * 100}, "percentages"),
        ({"fractions": FRACTIONS - 0.05}, "negative"),
        ({"fractions": FRACTIONS.drop(columns="Neu")}, "sum to about 1"),
        ({"fractions": FRACTIONS.assign(Eos=0.0)}, "'Eos' is zero in every sample"),
        ({"fractions": FRACTIONS.assign(Eos=0.01 * (SAMPLES["disease"] == "case"))}, "'Eos'.*group 'control'"),
        ({"control": None}, "'case', 'control'"),
        ({"control": "contrl"}, "Did you mean 'control'"),
        ({"phenotype": "diseas"}, "Did you mean 'disease'"),
        ({"covariates": ["disease"]}, "twice"),
        ({"samples": SAMPLES.assign(chip=SAMPLES["disease"]), "covariates": "chip"}, r"collinear: 'chip\[control\]'"),
        ({"samples": SAMPLES.assign(months=SAMPLES["age"] * 12), "covariates": ["age", "months"]}, "'months'.*'age'"),
        ({"samples": SAMPLES.assign(age=[">89", *SAMPLES["age"][1:]]), "covariates": "age"}, "'>89'"),
        ({"samples": SAMPLES.assign(disease=["a", "b", "control"] * 20)}, "case='any'"),
        ({"samples": SAMPLES.assign(disease="control")}, "must vary"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    with refused(message):
        celldmc(**change)


def test_slight_overshoot_is_kept_and_counted():
    assert any("outside [0, 1]" in note for note in celldmc(BETAS * 1.1 - 0.05).notes)


def test_fractions_near_one_are_renormalised_and_noise_is_zeroed():
    result = celldmc(fractions=FRACTIONS.mul(np.linspace(0.97, 1.05, 60), axis=0))
    assert_close(result.effect, CLEAN.effect, atol=1e-10)
    assert any("Renormalised" in note for note in result.notes)
    assert mn.core.check_fractions(FRACTIONS.assign(Eos=-1e-18), [])["Eos"].eq(0).all()


def test_a_missing_covariate_drops_the_sample_and_counts_it_by_group():
    with pytest.warns(mn.InputWarning, match=r"1 sample \(case: 1\).*'age'"):
        result = celldmc(samples=SAMPLES.assign(age=SAMPLES["age"].drop("S002")), covariates="age")
    assert_close(result.effect, celldmc(BETAS.drop(columns="S002"), covariates="age").effect)


def test_spellings_of_a_level_are_one_level_but_genotypes_are_not():
    untidy = SAMPLES.assign(disease=["control", "Case", "CONTROL ", "case "] * 15)
    assert_close(celldmc(samples=untidy).effect, CLEAN.effect)
    genotypes = SAMPLES.assign(disease=["AA", "Aa", "aa"] * 20)
    assert celldmc(samples=genotypes, control="AA", case="aa").contrast == "aa minus AA"


@pytest.mark.parametrize("coding", [{"control": 0, "case": 1}, {"control": False, "case": True}])
def test_a_binary_phenotype_needs_no_control(coding):
    coded = SAMPLES.assign(disease=SAMPLES["disease"].map(coding))
    assert_close(celldmc(samples=coded, control=None).effect, CLEAN.effect)


def test_swapping_the_control_flips_the_sign():
    assert_close(celldmc(control="case").effect, -CLEAN.effect, atol=1e-10)


def test_a_chip_id_is_a_category_even_as_a_number():
    chips = SAMPLES.assign(barcode=203952880001 + np.arange(60) // 12 * 7)
    with pytest.warns(mn.InputWarning, match="chip or batch"):
        result = celldmc(samples=chips, covariates="barcode")
    assert_close(result.effect, celldmc(samples=chips.astype({"barcode": "category"}), covariates="barcode").effect)


def test_a_rare_cell_type_is_flagged_and_can_be_merged():
    fractions = FRACTIONS.assign(Eos=FRACTIONS["Neu"] ** 3 / 50, Neu=FRACTIONS["Neu"] - FRACTIONS["Neu"] ** 3 / 50)
    with pytest.warns(mn.InputWarning, match="'Eos' is rare"):
        celldmc(fractions=fractions)
    assert mn.core.describe_fractions(fractions).loc["Eos", "most_correlated_with"] == "Neu"
    assert_close(mn.core.merge_cell_types(fractions, {"Neu": ["Neu", "Eos"]}), FRACTIONS, atol=1e-15)


def test_untestable_cpgs_get_a_reason_and_stay_out_of_the_fdr():
    extra = pd.DataFrame([[0.5] * 60, [np.nan] * 60], ["flat", "empty"], BETAS.columns)
    result = celldmc(pd.concat([extra, BETAS]))
    assert result.cpgs["reason"][:2].tolist() == ["constant", "too few observed samples"]
    assert result.pvalue[:2].isna().all(axis=None)
    assert_close(result.fdr, CLEAN.fdr, rtol=1e-9)


def test_epic_v2_replicates_are_averaged():
    first, second = BETAS.add_suffix("_TC11", axis=0), BETAS[:5].add_suffix("_BC21", axis=0)
    first.iloc[:4], second.iloc[:4], second.iloc[4] = first[:4] - 0.001, second[:4] + 0.001, np.nan
    probes = pd.concat([second, first])
    assert_close(celldmc(probes).effect, CLEAN.effect, atol=1e-12)
    assert_close(mn.deconv.rpc(probes, REFERENCE).fractions, mn.deconv.rpc(BETAS, REFERENCE).fractions, atol=1e-10)
    assert mn.core.probe_cpgs(probes.index)[second.index[0]] == BETAS.index[0]


def test_low_marker_overlap_warns_and_none_is_an_error():
    with pytest.warns(mn.InputWarning, match="300 of the reference's 600"):
        assert mn.deconv.rpc(BETAS[300:], REFERENCE).diagnostics["marker_overlap"].eq(0.5).all()
    with refused("too little overlap"):
        mn.deconv.rpc(BETAS[597:], REFERENCE)
    with refused("reference values.*percentages"):
        mn.deconv.rpc(BETAS, REFERENCE * 100)
    with refused("cannot tell 'twin'"):
        mn.deconv.rpc(BETAS, REFERENCE.assign(twin=REFERENCE["NK"]))


def test_inputs_are_left_untouched():
    copies = BETAS.copy(), SAMPLES.copy(), FRACTIONS.copy()
    mn.dm.limma(BETAS, SAMPLES, phenotype="disease", control="control", fractions=FRACTIONS)
    celldmc(covariates=["age", "sex"])
    assert all(a.equals(b) for a, b in zip(copies, (BETAS, SAMPLES, FRACTIONS), strict=True))


def test_a_result_is_tidy_and_shows_labels_as_text():
    result = celldmc(fractions=FRACTIONS.rename(columns={"NK": "<script>"}))
    tidy = result.to_frame().set_index(["cpg", "cell_type"])
    assert list(tidy) == ["method", "contrast", "effect", "se", "pvalue", "posterior", "fdr"]
    assert_close(tidy["effect"].unstack(), result.effect)
    assert "<script>" not in result._repr_html_()
    assert "case minus control" in repr(result)
    with refused("between 0 and 1"):
        result.calls(5)
