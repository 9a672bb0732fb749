"""A real scheduler and two worker processes on loopback."""

import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from support import assert_close

import methnb as mn
from methnb.suite.cli import main

distributed = pytest.importorskip("distributed")

BETAS, SAMPLES, FRACTIONS, _ = mn.simulate.example_study(2000, 60)
MODEL = {"phenotype": "disease", "control": "control"}


class KillAfter(distributed.SchedulerPlugin):
    """Kill a worker when so many tasks have finished."""

    def __init__(self, process, tasks):
        self.process, self.left = process, tasks

    def transition(self, key, start, finish, *_, **__):
        self.left -= finish == "memory"
        if self.left == 0:
            os.kill(self.process, signal.SIGKILL)
            self.left = -1


@pytest.fixture
def cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, **options) as local, distributed.Client(local) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            mn.io.convert_betas(BETAS, tmp_path / "b.zarr")
            yield client, workers, tmp_path / "b.zarr"
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_results_equal_the_local_ones_although_a_worker_is_killed(cluster):
    client, workers, store = cluster

    def run():
        data = mn.io.open_store(store), SAMPLES
        tables = [mn.csdm.METHODS[name](*data, FRACTIONS, **MODEL).fdr for name in mn.csdm.METHODS if name != "hire"]
        grid = mn.evaluate.run_grid(["450k"], ["celldmc"], replicates=3, n_cpgs=2000).select_dtypes("number")
        return [*tables, mn.dm.limma(*data, **MODEL).table["fdr"], grid.drop(columns="seconds", errors="ignore")]

    with mn.compute(block_size=50):
        expected = run()
        client.cluster.scheduler.add_plugin(KillAfter(workers[0].pid, 5))
        with mn.compute(client=client):
            results = run()
    assert workers[0].wait(10) == -signal.SIGKILL
    for result, local in zip(results, expected, strict=True):
        assert_close(result, local, rtol=1e-9)


@pytest.mark.notebook
def test_the_command_line_uses_the_scheduler(cluster, tmp_path):
    client, _, store = cluster
    SAMPLES.to_csv(tmp_path / "s.csv")
    FRACTIONS.to_csv(tmp_path / "f.csv")
    given = {"betas": store, "samples": tmp_path / "s.csv", "fractions": tmp_path / "f.csv", "permutations": 0}
    given |= {"methods": "celldmc", **MODEL}
    arguments = [str(word) for pair in given.items() for word in ("-p", *pair)]
    assert (
        main(["run", "study", *arguments, "--scheduler", client.scheduler.address, "--out", str(tmp_path / "o")]) == 0
    )
    assert client.cluster.scheduler.n_tasks > 3
    expected = mn.csdm.celldmc(mn.io.open_store(store), SAMPLES, FRACTIONS, **MODEL).to_frame()
    assert_close(pd.read_parquet(tmp_path / "o/study/tables/csdm.parquet")["pvalue"], expected["pvalue"], rtol=1e-7)
