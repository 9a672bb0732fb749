import functools
import itertools
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import assert_close

import methnb as mn
from methnb.evaluate.csdm_grid import ENSEMBLES, PAPER_METHODS, find_methods, run_grid, time_grid
from methnb.evaluate.csdm_metrics import mean_scores, pooled_scores
from methnb.evaluate.fingerprint import fingerprint
from methnb.simulate.csdm import source_for
from methnb.simulate.csdm_scenarios import SCENARIOS

SMALL = {"methods": ["celldmc"], "n_cpgs": 200, "n_samples": [60], "snr": [15], "replicates": 2}
OWN = """
import methnb as mn

POWER = {power}

def scale(pvalues):
    return pvalues**POWER

def mine(betas, samples, fractions, **model):
    return scale(mn.csdm.celldmc(betas, samples, fractions, **model).pvalue)
"""


def grid(**changes):
    return run_grid(**SMALL | changes)


def assert_same(first, second):
    pd.testing.assert_frame_equal(*(table.drop(columns="seconds").reset_index(drop=True) for table in (first, second)))


def test_celldmc_has_the_power_and_error_rates_of_theory():
    scores = run_grid("450k", ["celldmc"], snr=[11], replicates=4, n_cpgs=4000)
    means = mean_scores(scores, "cell_type")
    # An independent implementation of the design gave these; fractions move them by a few points between replicates.
    assert_close(means["sensitivity"], [0.99, 0.83, 0.81], atol=0.08)
    assert means["fdr"].mean() == pytest.approx(0.05 * 0.95, abs=0.015)
    assert_close(mean_scores(scores, "cell_type", effects=False)["type1_raw"], [0.05, 0.05], atol=0.006)


def test_scores_depend_on_neither_the_workers_nor_the_rest_of_the_grid():
    with mn.compute(threads=1):
        alone = grid()
    with mn.compute(threads=3):
        among = grid(scenarios=["complete_null", "450k"], methods=["toast", "celldmc"], snr=[7, 15], replicates=3)
    assert_same(alone, among.query("scenario == '450k' and method == 'celldmc' and snr == 15 and replicate < 2"))
    assert alone["type1_raw"].tolist()[:5] != alone["type1_raw"].tolist()[5:]


def test_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "protocol": "tcp://"}
    options |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with distributed.Client(host="127.0.0.1", **options) as client, mn.compute(client=client):
        scores = grid()
    assert_same(scores, grid())


def test_an_interrupted_grid_resumes(tmp_path, monkeypatch):
    calls, simulate = itertools.count(), mn.evaluate.csdm_grid.csdm_study

    def interrupted(*arguments, **options):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return simulate(*arguments, **options)

    monkeypatch.setattr(mn.evaluate.csdm_grid, "csdm_study", interrupted)
    with mn.compute(threads=1), pytest.raises(KeyboardInterrupt):
        grid(replicates=4, checkpoints=tmp_path)
    resumed = grid(replicates=4, checkpoints=tmp_path)
    assert (resumed.attrs["resumed"], next(calls)) == (2, 5)
    assert_same(resumed, grid(replicates=4))
    next(tmp_path.iterdir()).write_bytes(b"PAR1 cut short")
    assert grid(replicates=4, checkpoints=tmp_path).attrs["resumed"] == 3


def test_other_settings_never_reuse_a_checkpoint(tmp_path):
    source = source_for(SCENARIOS["450k"])
    others = [
        {"alpha": 0.1}, {"rng": 1}, {"snr": [14]}, {"n_samples": [62]}, {"n_cpgs": 202}, {"fraction_noise": 0.01},
        {"scenarios": {"450k": SCENARIOS["pairs"]}}, {"source": replace(source, sd=source.sd * 1.01)},
        {"methods": {"celldmc": mn.csdm.toast}}, {"methods": {"other": mn.csdm.celldmc}},
        {"methods": {"celldmc": functools.partial(mn.csdm.celldmc, adjust="holm")}},
        {"methods": ["celldmc", "tca"]}, {"methods": ["celldmc", "tca"], "ensembles": ["minpv_M12"]},
    ]  # fmt: skip
    for changes in [{}, *others]:
        assert grid(replicates=1, checkpoints=tmp_path, **changes).attrs["resumed"] == 0, changes
    assert grid(checkpoints=tmp_path).attrs["resumed"] == 1


def test_a_users_file_resumes_in_another_process_until_it_is_edited(tmp_path):
    file = tmp_path / "own.py"
    options = SMALL | {"methods": ["celldmc", f"{file}:mine"], "checkpoints": str(tmp_path / "kept")}
    file.write_text(OWN.format(power=1))
    subprocess.run([sys.executable, "-c", f"import methnb; methnb.evaluate.run_grid(**{options})"], check=True)
    scores = run_grid(**options)
    assert scores.attrs["resumed"] == 2
    assert_same(*(part.drop(columns="method") for _, part in scores.groupby("method")))
    file.write_text(OWN.format(power=3))
    scores = run_grid(**options)
    assert scores.attrs["resumed"] == 0
    assert pooled_scores(scores, "method").loc["mine", "fdr"] > 0.5


def test_fingerprints_follow_closures_defaults_objects_and_modules(tmp_path):
    def closure(value):
        return lambda: value

    def default(value):
        return lambda x=value: x

    def instance(value):
        class Method:
            def __call__(self):
                return value

        return Method()

    def attribute(value):
        return closure(type("Settings", (), {"level": value}))

    def module(value):
        helpers = type(sys)("helpers")
        exec(f"def level(): return {value}", vars(helpers))
        return closure(helpers)

    def array(value):
        return closure(np.r_[np.zeros(5000), value, np.zeros(5000)])

    def disguised(value):
        return functools.wraps(mn.csdm.celldmc)(default(value))

    def cached(value):
        return functools.cache(closure(value))

    for make in (closure, default, attribute, module, array, disguised):
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2)), make
    for make in (instance, cached):
        assert fingerprint(make(1)) != fingerprint(make(2)), make
    opaque = closure(threading.Lock())
    assert fingerprint(opaque) != fingerprint(opaque)


def test_ensembles_run_where_their_members_do():
    methods = find_methods(PAPER_METHODS) | {"hire": functools.partial(mn.csdm.hire, max_iter=3)}
    scores = grid(methods=methods, fewer={"hire": 1}, ensembles=list(ENSEMBLES))
    runs = mean_scores(scores)["runs"]
    assert len(runs) == 13
    assert set(runs.index[runs == 1]) == {"hire", "minpv", "avepv"}
    assert scores.query("method == 'hire'")[["iterations", "converged"]].drop_duplicates().to_numpy().tolist() == [
        [3, 0]
    ]
    assert ENSEMBLES["minpv_M125"] == ("minpv", ["celldmc", "tca", "cedar"])

    def by_hand(*study, **model):
        return mn.csdm.avepv([method(*study, **model) for method in (mn.csdm.celldmc, mn.csdm.tca, mn.csdm.toast)])

    assert grid(methods={"mine": by_hand})["auroc"].equals(
        scores.query("method == 'avepv_M124'")["auroc"].reset_index(drop=True)
    )


def test_a_method_that_refuses_or_overwrites_does_not_touch_the_others():
    def refusing(betas, *_, **__):
        betas.iloc[:] = 0.5
        raise mn.InputError("Not these.")

    with pytest.warns(mn.InputWarning) as caught:
        scores = grid(methods={"tca": refusing, "celldmc": mn.csdm.celldmc}, ensembles=["minpv_M12"])
    assert str(caught[0].message) == "tca has no scores for 2 simulated data sets: Not these."
    assert list(mean_scores(scores).index) == ["celldmc"]
    assert_same(scores.query("method == 'celldmc'"), grid())
    with pytest.raises(ZeroDivisionError):
        grid(methods={"broken": lambda *_, **__: 1 / 0})


def test_progress_is_asked_for(monkeypatch):
    bars = []
    monkeypatch.setattr(mn.core.blocks, "tqdm", lambda results, **bar: bars.append(bar) or results)
    with mn.compute(progress=True):
        grid()
    assert [(bar["desc"], bar["total"]) for bar in bars] == [("Studies", 2)]


def test_hire_is_timed_by_the_iteration(monkeypatch):
    clock = [0.0]

    def costing(betas, *_, max_iter=400, **__):
        clock[0] += 5 + max_iter * betas.size / 1000

    monkeypatch.setitem(mn.csdm.METHODS, "hire", costing)
    monkeypatch.setattr(mn.evaluate.csdm_grid.time, "process_time", lambda: clock[0])
    times = time_grid(
        {"hire": costing, "mine": functools.partial(costing)}, n_cpgs=[100, 200], n_samples=[10], repeats=2
    )
    assert times[["seconds", "per"]].to_numpy().tolist() == [
        [1, "iteration"],
        [405, "fit"],
        [2, "iteration"],
        [805, "fit"],
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["celdmc"]}, "Did you mean 'celldmc'"),
        ({"methods": []}, "at least one method"),
        ({"methods": ["celldmc", "methnb.csdm:celldmc"]}, "Two methods"),
        ({"methods": {"minpv": mn.csdm.toast}}, "named as an ensemble"),
        ({"methods": ["absent.py:mine"]}, "Could not load"),
        ({"methods": ["methnb.csdm:mine"]}, "Unknown function"),
        ({"ensembles": ["minpv"]}, "'tca' is limited or combined"),
        ({"fewer": {"hire": 1}}, "'hire' is limited"),
        ({"replicates": 0}, "empty"),
        ({"snr": []}, "empty"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"scenarios": "451k"}, "Unknown scenario"),
    ],
)
def test_bad_grids(changes, message):
    with pytest.raises(mn.InputError, match=message):
        grid(**changes)


def test_figures_draw_what_was_scored_and_accept_no_effects():
    scores = grid(scenarios=["450k", "complete_null"], snr=[7, 15])
    tissue, null = (part for _, part in scores.groupby("scenario"))
    line = mn.plot.grid.curves(tissue).axes[0].lines[0]
    assert_close(line.get_ydata(), tissue.query("cell_type == 'Epi'").groupby("snr")["sensitivity"].mean())
    assert [ax.get_title() for ax in mn.plot.grid.error_rates(tissue).axes] == ["Epi", "CD4T", "Mono", "Fib", "Bcell"]
    study = mn.simulate.csdm_study("complete_null", n_cpgs=100)
    empty = (
        mn.plot.grid.curves(null),
        mn.plot.grid.scenario_map(pooled_scores(null)),
        mn.plot.simulation.effects(study),
        mn.plot.simulation.examples(study),
    )
    assert all(figure.axes[0].texts[0].get_text().startswith("No ") for figure in empty)
