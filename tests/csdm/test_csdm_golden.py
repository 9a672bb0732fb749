"""The original programs' outputs. Tolerances are those that an independent implementation needs; p is on log10."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
from support import assert_close, assert_same_pvalues, golden, quantity

from methnb import InputWarning, csdm

PAPER, COVARIATES, TINY = (f"csdm/synthetic/{name}" for name in ("paper", "covariates", "tiny"))
RA, NULL = "csdm/real/ra", "csdm/real/liu_null"
PLAIN = [PAPER, TINY, RA, NULL]
DISEASE = {"phenotype": "disease"}


@functools.cache
def study(case):
    return tuple(golden(case, name) for name in ("in_beta", "in_samples", "in_props"))


def in_toast_design(function, phenotype, **options):
    others = [name for name in ("disease", "age", "grp") if name != phenotype]
    return function(*study(COVARIATES), phenotype=phenotype, cell_covariates=others, **options)


@pytest.mark.parametrize(
    ("case", "name", "options"),
    [
        *((case, "celldmc", DISEASE) for case in PLAIN),
        (RA, "celldmc_cov", {**DISEASE, "covariates": ["age", "gender"]}),
        (COVARIATES, "celldmc_cov", {**DISEASE, "covariates": ["age", "sex", "grp"]}),
        (COVARIATES, "celldmc_continuous", {"phenotype": "score", "adjust": "holm"}),
        (COVARIATES, "celldmc_3level", {"phenotype": "grp", "control": "a", "case": "b"}),
    ],
)
def test_celldmc(case, name, options):
    result, expected = csdm.celldmc(*study(case), **options), golden(case, name)
    estimate = quantity(expected, "Estimate")
    assert_close(result.effect.mask(estimate.abs() == 1, result.effect.clip(-1, 1)), estimate, atol=1e-9)
    assert_same_pvalues(result.pvalue, quantity(expected, "p"), 1e-8)
    if expected.columns.str.startswith("SE:").any():
        assert_close(result.se, quantity(expected, "SE"), atol=1e-9)
        assert_same_pvalues(result.fdr, quantity(expected, "adjP"), 1e-8)
    calls = result.calls(0.1 if "adjust" in options else 0.05) * np.sign(result.effect)
    assert_close(calls, quantity(expected, "dmct")[calls.columns])


TOAST_COLUMNS = {"f_statistics": "statistic", "p_value": "pvalue", "fdr": "fdr"}


def check_toast(result, expected, joint=None):
    """Compare each column that the golden table has."""
    compared = 0
    for column in expected:
        name, cell = column.split(":")
        if cell not in result.fdr.columns:
            assert_same_pvalues(joint.table[TOAST_COLUMNS[name]], expected[column], 1e-8)
        elif name in ("p_value", "fdr"):
            assert_same_pvalues(getattr(result, TOAST_COLUMNS[name])[cell], expected[column], 1e-8)
            compared += 1
        elif name in ("beta", "beta_var"):
            assert_close((result.effect if name == "beta" else result.se**2)[cell], expected[column], atol=1e-9)
    assert compared


@pytest.mark.parametrize("case", PLAIN)
def test_toast(case):
    joint = csdm.toast_contrast(*study(case), **DISEASE)
    check_toast(csdm.toast(*study(case), **DISEASE), golden(case, "toast"), joint)


def test_toast_means():
    details, expected = csdm.toast(*study(PAPER), means=True, **DISEASE).details, golden(PAPER, "toast")
    assert_close(details["mean"], quantity(expected, "mu"), atol=1e-9)
    assert_close(details["effect_size"], quantity(expected, "effect_size"), rtol=1e-8)


def test_toast_on_fractions_that_do_not_sum_to_one():
    inputs = (*study(RA)[:2], golden(RA, "in_props_packaged"))
    model = {**DISEASE, "covariates": ["age", "gender"], "renormalise": False}
    check_toast(csdm.toast(*inputs, **model), golden(RA, "toast_cov_packaged"), csdm.toast_contrast(*inputs, **model))


def test_toast_with_missing_values_on_the_complete_rows():
    """The original's floor is off here, since its incomplete rows count as variances of 0."""
    betas = golden(TINY, "in_beta_na")
    result = csdm.toast(betas, *study(TINY)[1:], floor=False, **DISEASE)
    expected = quantity(golden(TINY, "toast_na"), "p_value").loc[betas.notna().all(axis=1), result.pvalue.columns]
    assert_same_pvalues(result.pvalue, expected, 1e-8)
    assert result.pvalue.notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "phenotype", "options"),
    [
        ("disease", "disease", {}),
        ("disease_noshrink", "disease", {"floor": False}),
        ("grp", "grp", {"control": "a", "case": "any"}),
        ("grp_c_vs_b", "grp", {"control": "b", "case": "c"}),
        ("grp_a_vs_c", "grp", {"control": "c", "case": "a"}),
        ("age", "age", {}),
    ],
)
def test_toast_variables(name, phenotype, options):
    result, joint = (in_toast_design(f, phenotype, **options) for f in (csdm.toast, csdm.toast_contrast))
    expected = golden(COVARIATES, f"toast_{name}")
    if cell := {"grp_a_vs_c": "Gran", "age": "CD4T"}.get(name):
        expected.columns = [f"{column.split(':')[0]}:{cell}" for column in expected]
    check_toast(result, expected, joint)


GIVEN = [{"Gran:disease[1]": 1, "CD4T:disease[1]": -1}, {"CD4T:disease[1]": 0.5, "Mono:disease[1]": 0.5}]


@pytest.mark.parametrize("name", ["cross_cases", "cross_controls", "cross_effect", "contrast"])
def test_toast_contrasts(name):
    options = {"contrast": GIVEN} if name == "contrast" else {"contrast": name[6:], "between": ["Gran", "CD4T"]}
    table = in_toast_design(csdm.toast_contrast, "disease", **options).table
    for column, values in golden(COVARIATES, f"toast_{name}").items():
        assert_same_pvalues(table[TOAST_COLUMNS[column.split(":")[0]]], values, 1e-8)


@pytest.mark.parametrize(
    ("case", "name", "trees", "options"),
    [
        *((case, "cedar", ["single", "full"], DISEASE) for case in PLAIN),
        (PAPER, "cedar_default", ["single", "full"], {**DISEASE, "tree_cutoff": ("fdr", 0.01)}),
        (RA, "cedar_cov", ["full"], {**DISEASE, "covariates": ["age", "gender"]}),
        (COVARIATES, "cedar_design2", ["single", "full"], {**DISEASE, "covariates": ["age", "sex"]}),
        *(
            (COVARIATES, name, ["full"], {"phenotype": "grp", "control": a, "case": b, "cell_covariates": "disease"})
            for name, a, b in (("cedar_3level", "a", "any"), ("cedar_c_vs_b", "b", "c"))
        ),
        (COVARIATES, "cedar_continuous", ["single"], {"phenotype": "score", "prior_cutoff": ("fdr", 0.1)}),
        (COVARIATES, "cedar_custom", ["custom"], DISEASE),
    ],
)
def test_cedar(case, name, trees, options):
    layers = golden(case, f"{name}_tree")
    for tree in trees:
        given = [["Gran", "Mono"], ["CD4T", "NK"]] if tree == "custom" else tree
        result = csdm.cedar(*study(case), tree=given, **options)
        assert_close(result.posterior, quantity(golden(case, name), f"pp_{tree}"), atol=1e-8)
        nodes, own = {}, layers[layers.index.str.startswith(tree)]
        for layer, labels in quantity(own, "node").iterrows():
            for members in labels.groupby(labels).groups.values():
                nodes.setdefault(" + ".join(members), own.loc[layer, f"prob:{members[0]}"])
        assert result.details["nodes"].to_dict() == pytest.approx(nodes, abs=1e-12)


def test_cedar_says_when_no_tree_can_be_estimated():
    with pytest.warns(InputWarning, match="used the single tree"):
        result = csdm.cedar(*study(NULL), tree_cutoff=("fdr", 0.01), **DISEASE)
    assert_close(result.posterior, quantity(golden(NULL, "cedar"), "pp_single"), atol=1e-8)


def term(column):
    """Our name for a golden column such as gamma:Gran.disease."""
    return column.split(":")[1].replace(".", ":").replace("disease", "disease[1]")


def check_tca(result, case, name, means=1e-8, sd=1e-6, p=1e-6, passes=True):
    details, expected, scalars = result.details, golden(case, name), golden(case, f"{name}_scalars")["value"]
    for column, values in expected.items():
        kind = column.split(":")[0]
        if kind in ("mu", "gamma", "delta"):
            assert_close(details["coefficients"][term(column)], values, atol=means)
        elif kind == "sigma":
            assert_close(details["sd"][term(column)], values, atol=sd)
        elif kind == "joint_p":
            assert_same_pvalues(details["joint_pvalue"][column.split(":")[1]], values, p)
        else:
            assert_same_pvalues(details["coefficient_pvalues"][term(column)], values, p)
    assert details["tau"] == pytest.approx(scalars["tau"], abs=sd)
    assert not passes or details["passes"] == scalars["inner_iterations_total"]


C1C2 = {**DISEASE, "cell_covariates": "age", "covariates": ["sex", "score"]}


@pytest.mark.parametrize(
    ("case", "name", "options"),
    [
        *((case, "tca", DISEASE) for case in PLAIN),
        (RA, "tca_cov", {**DISEASE, "covariates": ["age", "gender"]}),
        (COVARIATES, "tca_c1c2", C1C2),
        (COVARIATES, "tca_constrain", {**DISEASE, "constrain_means": True}),
    ],
)
def test_tca(case, name, options):
    result = csdm.tca(*study(case), **options)
    check_tca(result, case, name)
    terms = [f"{cell}:disease[1]" for cell in result.effect]
    assert_close(result.effect.to_numpy(), result.details["coefficients"][terms])
    assert_close(result.pvalue.to_numpy(), result.details["coefficient_pvalues"][terms])


def test_tca_by_maximum_likelihood():
    check_tca(csdm.tca(*study(COVARIATES), variances="mle", **DISEASE), COVARIATES, "tca_mle", 1e-3, 1e-3, 1e-2)


@pytest.mark.parametrize(("name", "max_iter", "tolerance"), [("tca_refit_1iter", 1, 1e-5), ("tca_refit", 10, 5e-2)])
def test_tca_refit(name, max_iter, tolerance):
    """Several rounds amplify rounding, so the rest is compared given the stored fractions."""
    (betas, samples, fractions), stored = study(COVARIATES), golden(COVARIATES, f"{name}_props")
    result = csdm.tca(betas, samples, fractions, refit=betas.index[:100], max_iter=max_iter, **DISEASE)
    assert_close(result.details["fractions"], stored, atol=tolerance)
    check_tca(csdm.tca(betas, samples, stored, max_iter=max_iter, **DISEASE), COVARIATES, name, passes=False)


@pytest.mark.parametrize(
    ("name", "scale", "tolerance"), [("tca_tensor", False, 1e-8), ("tca_tensor_scaled", True, 1e-6)]
)
def test_tca_tensor(name, scale, tolerance):
    betas = study(COVARIATES)[0]
    tensor = csdm.tca_tensor(csdm.tca(*study(COVARIATES), **C1C2), betas, cpgs=betas.index[:6], scale=scale)
    stacked = pd.concat([table.rename(index=f"{{}}:{cell}".format) for cell, table in tensor.items()])
    assert_close(stacked, golden(COVARIATES, name), atol=tolerance)


@pytest.mark.parametrize("test", ["marginal_conditional", "marginal"])
def test_tcareg(test):
    result = csdm.tcareg(*study(COVARIATES), phenotype="score", covariates="sex", outcome_covariates="age", test=test)
    check_tca(result, COVARIATES, "tca_c2only")
    expected, single = golden(COVARIATES, "tcareg"), result.details["single_effect"]
    assert_close(result.effect, quantity(expected, f"{test}_beta"), rtol=1e-6)
    assert_same_pvalues(result.pvalue, quantity(expected, f"{test}_p"), 1e-7)
    assert_same_pvalues(result.details["joint_pvalue"], expected["joint_p:pvals"], 1e-7)
    assert_close(single["effect"], expected["single_effect_beta:beta"], rtol=1e-6)
    assert_same_pvalues(single["pvalue"], expected["single_effect_p:pvals"], 1e-7)


@functools.cache
def hire(case, max_iter=1000):
    start = golden(case, "in_hire_start")
    return csdm.hire(
        *study(case),
        cell_covariates="score" if case == COVARIATES else None,
        start_variances=quantity(start, "var").assign(noise=start["var_err"]),
        max_iter=max_iter,
        **DISEASE,
    )


@pytest.mark.parametrize(
    ("case", "name", "max_iter"),
    [
        *((case, "hire", 1000) for case in (PAPER, COVARIATES, RA, NULL)),
        *((case, "hire_30iter", 30) for case in (PAPER, TINY)),
        (COVARIATES, "hire_5iter", 5),
    ],
)
def test_hire(case, name, max_iter):
    details, scalars = hire(case, max_iter).details, golden(case, f"{name}_scalars")["value"]
    tolerance, p = (1e-8, 1e-6) if max_iter <= 30 else (1e-5, 1e-4)
    assert_close(details["fractions"], golden(case, f"{name}_props"), atol=tolerance)
    for column, values in golden(case, name).items():
        if column.startswith("p:"):
            assert_same_pvalues(details["coefficient_pvalues"][term(column)], values, p)
        elif column.startswith("var"):
            assert_close(details["variances"]["noise" if column == "var_err" else term(column)], values, rtol=p)
        else:
            assert_close(details["coefficients"][term(column)], values, atol=tolerance)
    assert details["iterations"] == scalars["iterations"]
    assert details["converged"] == (scalars["iterations"] < max_iter)
    ours = [details["bic"], *details["loglik"].iloc[[0, -1]]]
    assert_close(ours, scalars[["pBIC", "loglik_first", "loglik_last"]], rtol=1e-8)


def test_hire_gives_no_test_for_a_cpg_that_it_fits_exactly():
    result = hire(TINY)
    collapsed = result.cpgs["reason"] == "its variance collapsed"
    assert collapsed[golden(TINY, "hire")["var_err"].idxmin()]
    assert result.pvalue[collapsed].isna().all(axis=None)
    assert result.pvalue[~collapsed].notna().all(axis=None)


@pytest.mark.parametrize("case", [PAPER, RA])
def test_ensembles(case):
    """From the stored p-values, since the original's 1 - posterior is rounded. Its zeros are not compared."""
    expected = golden(case, "ensemble")
    methods = {"1": csdm.celldmc, "2": csdm.tca, "4": csdm.toast, "5": csdm.cedar}
    results = {"3": hire(case)} | {number: f(*study(case), **DISEASE) for number, f in methods.items()}
    assert_close(results["5"].calls(), quantity(expected, "cedar_sumrule_call"))
    stored_null = quantity(expected, "cedar_q")
    assert_close(results["5"].null_evidence, stored_null, atol=1e-8)
    with np.errstate(divide="ignore"):
        results["5"] = dataclasses.replace(results["5"], log_null=np.log(stored_null))
    for number, name, column in (("2", "tca", "gamma_p"), ("3", "hire", "p")):
        stored = quantity(golden(case, name), column).rename(columns=lambda cell: cell.split(".")[0])
        results[number] = dataclasses.replace(results[number], pvalue=stored)
    for name in {column.split(":")[0] for column in expected if "pv_" in column}:
        method, members, kind = name.split("_")
        result = csdm.ENSEMBLES[method]([results[number] for number in ("12345" if members == "all" else members[1:])])
        ours, theirs = result.pvalue if kind == "p" else result.fdr, quantity(expected, name)
        assert_same_pvalues(ours.where(theirs > 0), theirs.where(theirs > 0), 1e-9)
