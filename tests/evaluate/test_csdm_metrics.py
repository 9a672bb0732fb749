import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from support import assert_close

import methnb as mn
from methnb.evaluate.csdm_findings import fdr_beside_paper, paper_findings
from methnb.evaluate.csdm_metrics import mean_scores, pooled_scores, score_calls


@given(st.integers(0, 999), st.sampled_from([0.05, 0.3]))
def test_against_scikit_learn(seed, alpha):
    random = np.random.default_rng(seed)
    real = np.arange(200) < 40
    pvalues = np.where(real, random.beta(0.1, 1, 200), random.random(200)).round(3)  # with ties
    called = multipletests(pvalues, method="fdr_bh")[1] < alpha
    score = score_calls(pd.DataFrame({"NK": pvalues})[::-1], pd.DataFrame({"NK": -0.1 * real}), alpha).loc["NK"]
    expected = {
        "sensitivity": metrics.recall_score(real, called),
        "specificity": metrics.recall_score(~real, ~called),
        "fdr": 1 - metrics.precision_score(real, called),
        "f1": metrics.f1_score(real, called),
        "false_omission": 1 - metrics.precision_score(~real, ~called),
        "auroc": metrics.roc_auc_score(real, -pvalues),
        "type1_raw": (pvalues[~real] < alpha).mean(),
        "type1_calls": called[~real].mean(),
    }
    assert_close(score, pd.Series(expected), atol=1e-12)


def test_undefined_metrics_are_missing_and_untested_cpgs_rank_last():
    pvalues = pd.DataFrame({"a": [np.nan, 0.9, 0.8], "b": [0.5, 0.6, 0.7]})
    scores = score_calls(pvalues, pd.DataFrame({"a": [1, 0, 0], "b": 0}))
    assert scores.loc["a", ["fn", "auroc"]].tolist() == [1, 0]
    assert scores["fdr"].isna().all()
    assert scores.loc["b", ["sensitivity", "f1", "auroc"]].isna().all()


def test_a_posterior_is_called_by_its_own_rule_and_ranked_on_the_log_scale():
    study = mn.simulate.csdm_study(n_cpgs=600, snr=11)
    result = mn.csdm.cedar(study.betas, study.samples, study.fractions, **study.model)
    scores = score_calls(result, study.truth)
    assert (scores["tp"] + scores["fp"]).tolist() == result.calls().sum().tolist()
    expected = metrics.roc_auc_score(study.truth["Mono"] != 0, -result.log_null["Mono"])
    assert scores.loc["Mono", "auroc"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (pd.DataFrame({"a": [0.1, 3.0]}), "p-values"),
        (pd.DataFrame({"a": [0.1]}), "same CpGs"),
        (pd.DataFrame({"b": [0.1, 0.2]}), "same cell types"),
        (np.zeros((2, 1)), "not ndarray"),
    ],
)
def test_bad_results(result, message):
    with pytest.raises(mn.InputError, match=message):
        score_calls(result, pd.DataFrame({"a": [0, 1]}))


def invented(rows):
    table = pd.DataFrame(rows, columns=["method", "replicate", "cell_type", "tp", "fp", "fn"])
    table = table.assign(scenario="450k", n_samples=100, snr=7.0, fdr=table["fp"] / (table["tp"] + table["fp"]))
    rest = {"specificity": 0.995, "f1": 0, "false_omission": 0, "auroc": 0.8, "type1_raw": 0.05, "type1_calls": 0}
    return table.assign(sensitivity=table["tp"] / (table["tp"] + table["fn"]), **rest)


def test_the_two_summaries():
    scores = invented(
        [("m", 0, "Epi", 8, 2, 2), ("m", 0, "Fib", 0, 6, 0), ("m", 1, "Epi", 0, 0, 10), ("m", 1, "Fib", 0, 0, 0)]
    )
    assert_close(mean_scores(scores).loc["m", ["sensitivity", "fdr", "fdr_se", "runs"]], [0.4, 0.1, 0.1, 2], atol=1e-12)
    assert pooled_scores(scores, "method").loc["m"].tolist() == [0.4, 0.5, 4, 0.5, 16, 2]


def test_findings_follow_the_numbers():
    counts = {"celldmc": (50, 2), "tca": (50, 0), "hire": (40, 10), "cedar": (70, 0), "minpv_M125": (60, 0)}
    scores = invented(
        [(name, run, "Epi", tp + run, fp, 100 - tp - run) for name, (tp, fp) in counts.items() for run in range(4)]
    )
    agrees = paper_findings(scores).set_index("published")["agrees"]
    assert agrees["HIRE's FDR at n = 100 is above 0.05, at 0.0684"] == "yes"
    assert agrees["HIRE's FDR at n = 200 is above 0.05, at 0.0612"] == "not run"
    assert agrees["TCA's FDR at n = 100 is above 0.05, at 0.0589"] == "no"
    assert agrees["CeDAR is the most sensitive in Epi at the lowest SNR"] == "yes"
    assert agrees["CellDMC is second there"] == "unclear"
    assert agrees["minpv M125 is more sensitive than each member"] == "no"
    assert agrees["CellDMC, TOAST and CeDAR control the FDR"] == "yes"
    assert agrees["Specificity exceeds 0.99 for all methods"] == "yes"
    assert agrees["AUROC exceeds 0.9 for all methods"] == "no"
    assert "yes" not in set(paper_findings(scores[scores["replicate"] == 0])["agrees"])
    assert fdr_beside_paper(scores)["published"].tolist() == ["controlled", "0.0589", "0.0684", "controlled", "–"]
