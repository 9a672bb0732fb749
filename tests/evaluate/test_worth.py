"""Detectable effects, the permutation check, and their figures."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import methnb as mn
from methnb.evaluate.permutation import permutation_check
from methnb.evaluate.power import _noncentrality, detectable_effects, planning_curve, residual_sd

MODEL = {"phenotype": "disease", "control": "control"}
BETAS, SAMPLES, FRACTIONS, _ = mn.simulate.example_study(800, 120)


def planted(cell_type, effect):
    """4,000 CpGs with this effect and a residual SD of 0.01."""
    signal = 0.3 + effect * FRACTIONS[cell_type] * (SAMPLES["disease"] == "case")
    return pd.DataFrame(np.random.default_rng(0).normal(signal, 0.01, (4000, 120)), columns=SAMPLES.index)


@pytest.mark.parametrize("cell_type", ["Neu", "NK"])
def test_the_detectable_effect_is_found_with_the_stated_power(cell_type):
    model = {**MODEL, "covariates": ["age"]}
    row = detectable_effects(SAMPLES, FRACTIONS, sd=0.01, **model).loc[cell_type]
    betas = planted(cell_type, row["detectable"])
    assert residual_sd(betas, SAMPLES, FRACTIONS, **model) == pytest.approx(0.01, rel=0.01)
    pvalues = mn.csdm.celldmc(betas, SAMPLES, FRACTIONS, **model).pvalue[cell_type]
    assert (pvalues < 9e-8).mean() == pytest.approx(0.8, abs=0.025)  # four binomial SDs


def test_the_effect_visible_in_bulk_is_found_by_a_bulk_test():
    import statsmodels.api as sm

    effect = detectable_effects(SAMPLES, FRACTIONS, sd=0.01, **MODEL).loc["Neu", "visible_in_bulk"]
    design = FRACTIONS.assign(case=(SAMPLES["disease"] == "case") * 1.0)
    pvalues = [sm.OLS(row, design).fit().pvalues["case"] for row in planted("Neu", effect).to_numpy()[:400]]
    assert (np.array(pvalues) < 9e-8).mean() == pytest.approx(0.8, abs=0.08)


@given(st.integers(5, 5000), st.floats(0.2, 0.95), st.sampled_from([0.05, 1e-4, 9e-8]))
def test_noncentrality_agrees_with_the_noncentral_t(df, power, alpha):
    shift = _noncentrality(np.array([df]), power, alpha)[0]
    assert stats.nct.sf(stats.t.isf(alpha / 2, df), df, shift) == pytest.approx(power, abs=0.003)


def test_the_planning_curve_predicts_a_larger_study():
    curve = planning_curve(SAMPLES, FRACTIONS, **MODEL)
    own = curve[curve["own"]].set_index("cell_type")["detectable"]
    pd.testing.assert_series_equal(own, detectable_effects(SAMPLES, FRACTIONS, **MODEL)["detectable"])
    assert curve.groupby("cell_type")["detectable"].is_monotonic_decreasing.all()
    assert not curve["possible"].iloc[0]
    larger = detectable_effects(*mn.simulate.example_study(500, 2000, rng=1)[1:3], **MODEL)["detectable"]
    predicted = planning_curve(SAMPLES, FRACTIONS, n_samples=[2000], **MODEL)["detectable"]
    np.testing.assert_allclose(predicted, larger, rtol=0.25)  # the spread of 120 samples' fractions is uncertain


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sd": 3}, "sd is"), ({"power": 80}, "power lies"), ({"alpha": 0}, "level"), ({"n_samples": [12]}, "above 12")],
)
def test_power_refuses_bad_settings(options, message):
    with pytest.raises(mn.InputError, match=message):
        planning_curve(SAMPLES, FRACTIONS, **options, **MODEL)


def test_permuted_labels_lose_the_real_calls():
    before = SAMPLES.copy()
    check = permutation_check(mn.csdm.adaptive, BETAS, SAMPLES, FRACTIONS, permutations=9, **MODEL)
    row = check.summary().loc["all"]
    assert row["observed"] == mn.csdm.adaptive(BETAS, SAMPLES, FRACTIONS, **MODEL).calls().sum().sum() > 10
    assert row["permuted_mean"] < 1
    assert row["pvalue"] == 0.1
    assert "9 permutations" in repr(check)
    pd.testing.assert_frame_equal(SAMPLES, before)


def test_a_miscalibrated_method_is_exposed():
    def liberal(*data, **model):
        return mn.csdm.cedar_rule(mn.csdm.cedar(*data, **model), "mean")

    check = permutation_check(liberal, BETAS, SAMPLES, FRACTIONS, permutations=5, **MODEL)
    assert check.summary().loc["all", "share_with_calls"] >= 0.8


def test_a_bulk_method_on_a_subset_is_reproducible():
    options = {"fractions": FRACTIONS, "max_cpgs": 500, "permutations": 5, **MODEL}
    first, second = (permutation_check(mn.dm.limma, BETAS, SAMPLES, **options) for _ in range(2))
    pd.testing.assert_frame_equal(first.table, second.table)
    assert first.n_sites == 500
    assert first.summary().loc["bulk", "permuted_inflation"] == pytest.approx(1, abs=0.2)


def test_labels_move_only_within_strata_and_gaps_stay():
    samples, seen = SAMPLES.assign(disease=SAMPLES["disease"].mask(SAMPLES.index == "S005")), []

    def recording(betas, sheet, **model):
        seen.append(sheet)
        return mn.dm.welch(betas, sheet, **model)

    permutation_check(recording, BETAS.iloc[:20], samples, within="sex", permutations=3, **MODEL)
    assert len(seen) == 4
    for sheet in seen[1:]:
        assert not sheet["disease"].equals(seen[0]["disease"])
        assert sheet.index[sheet["disease"].isna()].tolist() == ["S005"]
        assert pd.crosstab(sheet["sex"], sheet["disease"]).equals(pd.crosstab(seen[0]["sex"], seen[0]["disease"]))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("limma", {}, "must be a function"),
        (mn.dm.limma, {"permutations": 0}, "at least 1"),
        (mn.dm.limma, {"within": "disease"}, "nothing to permute"),
        (lambda *_, **__: BETAS, {}, "must return a result"),
    ],
)
def test_permutation_refusals(method, options, message):
    with pytest.raises(mn.InputError, match=message):
        permutation_check(method, BETAS, SAMPLES, **options, **MODEL)


def test_figures_with_and_without_calls():
    plots, data = mn.plot.adaptive, (BETAS, SAMPLES, FRACTIONS)
    found, nothing = mn.csdm.adaptive(*data, **MODEL), mn.csdm.adaptive(BETAS.iloc[:400], *data[1:], **MODEL)
    assert plots.sharing(found).images
    assert plots.patterns(found).get_yticklabels()[0].get_text() in {"Neu", "CD4T", "Mono"}
    for plot in (plots.sharing, plots.patterns):
        assert plot(nothing).texts[0].get_text() == plots.NOTHING_LEARNED
        with pytest.raises(mn.InputError, match="learns no"):
            plot(mn.csdm.celldmc(*data, **MODEL))
    assert len(plots.planning(planning_curve(SAMPLES, FRACTIONS, **MODEL)).get_legend().texts) == 8
    check = permutation_check(mn.csdm.celldmc, *data, permutations=2, **MODEL)
    assert [len(dots.get_offsets()) for dots in plots.permutations(check).collections] == [14, 7]
    plt.close("all")
