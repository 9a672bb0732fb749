import json
import pickle

import numpy as np
import pandas as pd
import pytest
import zarr
from support import assert_close

import methnb as mn
from methnb.suite.cli import main

BETAS, SAMPLES, FRACTIONS, _ = mn.simulate.example_study(1000, 60)
BETAS = BETAS.mask(np.random.default_rng(0).random(BETAS.shape) < 0.002).astype(np.float32)
MODEL = {"phenotype": "disease", "control": "control"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("methnb.io.store.CHUNK_BYTES", 4 * 60 * 70)
    mn.io.convert_betas((BETAS[start : start + 99] for start in range(0, 1000, 99)), tmp_path / "b.zarr")
    return tmp_path / "b.zarr"


def test_a_store_is_plain_zarr_and_reads_any_rows(store):
    assert_close(zarr.open_group(store)["betas"][:], BETAS)
    stored, some = mn.io.open_store(store), BETAS.index[[999, 3, 70, 69, 500]]
    assert_close(stored.frame(), BETAS)
    assert mn.io.read_betas(store).equals(BETAS)
    assert stored.frame(some).equals(BETAS.loc[some].astype(float))
    assert len(pickle.dumps(stored.piece(0, 1000))) < 1000


@pytest.mark.parametrize("name", mn.csdm.METHODS)
def test_csdm_from_a_store_equals_memory_whatever_the_blocks(store, name):
    options = {**MODEL, "max_iter": 5} if name == "hire" else MODEL
    expected = mn.csdm.METHODS[name](BETAS, SAMPLES, FRACTIONS, **options)
    with mn.compute(block_size=37, threads=2):
        result = mn.csdm.METHODS[name](mn.io.open_store(store), SAMPLES, FRACTIONS, **options)
    assert_close(result.fdr, expected.fdr, atol=1e-6)
    assert_close(result.effect, expected.effect, atol=1e-6)


def test_deconvolution_reads_only_the_marker_rows(store):
    reference = mn.datasets.reference("blood_450k")
    (store / "betas/c/12/0").unlink()
    stored = mn.io.open_store(store)
    assert_close(mn.deconv.rpc(stored, reference).fractions, mn.deconv.rpc(BETAS, reference).fractions)
    with pytest.raises(mn.InputError, match="damaged"):
        mn.dm.limma(stored, SAMPLES, **MODEL)


def test_another_format_version_is_refused(store):
    about = json.loads((store / "zarr.json").read_text())
    about["attributes"]["methnb_format"] = 2
    (store / "zarr.json").write_text(json.dumps(about))
    with pytest.raises(mn.InputError, match="format 2"):
        mn.io.open_store(store)


def test_the_command_converts_text_with_replicate_probes_and_never_overwrites(tmp_path, capsys):
    pd.concat([BETAS.add_suffix("_TC11", axis=0), BETAS[:9].add_suffix("_BC21", axis=0) / 2]).to_csv(tmp_path / "b.csv")
    command = ["convert", str(tmp_path / "b.csv"), str(tmp_path / "b.zarr")]
    assert (main(command), main(command)) == (0, 2)
    assert "exists" in capsys.readouterr().err
    assert_close(mn.io.open_store(tmp_path / "b.zarr").frame(), mn.io.read_betas(tmp_path / "b.csv"), atol=1e-7)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device"), None])
def test_an_interrupted_or_refused_write_leaves_nothing(tmp_path, fault):
    def blocks():
        yield BETAS * 100
        if fault:
            raise fault

    with pytest.raises(type(fault) if fault else mn.InputError):
        mn.io.convert_betas(blocks(), tmp_path / "b.zarr")
    if fault:
        with pytest.raises(type(fault)):
            mn.io.write.write_parquet_parts(blocks(), tmp_path / "b.parquet")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["dss", "methylkit", "methylsig", "radmeth", "bsmooth"])
def test_count_files_convert_and_test_as_in_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr("methnb.io.store.CHUNK_BYTES", 2000)
    rng = np.random.default_rng(0)
    (tmp_path / "cov").mkdir()
    for sample in "abcdef":
        position = 20 * np.flatnonzero(rng.random(600) < 0.9) + 1
        reads = rng.integers(1, 30, (2, len(position)))
        columns = [np.where(position < 6000, "chr1", "chr2"), position, position, 100 * reads[0] / reads.sum(0), *reads]
        pd.DataFrame(dict(enumerate(columns))).to_csv(
            tmp_path / f"cov/{sample}.cov", sep="\t", header=False, index=False
        )
    assert main(["convert", str(tmp_path / "cov"), str(tmp_path / "c.zarr")]) == 0
    stored, counts = mn.io.open_store(tmp_path / "c.zarr"), mn.io.read_counts(tmp_path / "cov")
    assert stored.sites.equals(counts.sites)
    assert_close(stored.ratios(), counts.ratios())
    samples, method = pd.DataFrame({"group": [0, 0, 0, 1, 1, 1]}, list("abcdef")), getattr(mn.dm, name)
    with mn.compute(block_size=64):
        result = method(stored.filter(), samples, phenotype="group").table
    assert_close(result["statistic"], method(counts.filter(), samples, phenotype="group").table["statistic"], atol=1e-6)
