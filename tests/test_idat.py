"""IDAT files against minfi and ChAMP."""

import gzip
import importlib.util
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, assert_close, golden, shared

import methnb as mn
from methnb.io.idat import read_idats

CASE = "preprocessing/synthetic/idat"
FOLDER = ROOT / "tests/golden" / CASE
MANIFEST = FOLDER / "manifest.csv.gz"
NAMES = {f"9000000011_R0{i}C01": f"S{i}" for i in (1, 2, 3)}
needs_extra = pytest.mark.skipif(not importlib.util.find_spec("mepylome"), reason="needs the extra 'idat' (mepylome)")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Importing mepylome writes a log under the home folder."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@needs_extra
def test_noob_and_detection_p_match_minfi():
    with pytest.warns(mn.InputWarning, match="R03C01.*may have failed"):
        result = read_idats(FOLDER, manifest=MANIFEST)
    expected = golden(CASE, "noob_beta")
    assert result.betas.shape == expected.shape
    assert_close(result.betas.rename(columns=NAMES), expected, atol=1e-7)  # the precision of float32
    assert_close(result.detection_p.rename(columns=NAMES), golden(CASE, "detection_p"), rtol=1e-7, atol=1e-44)


@needs_extra
def test_raw_betas_and_filters_match_champ():
    raw = read_idats(FOLDER, manifest=MANIFEST, method="raw")
    result = mn.preprocess.recipe(
        raw.betas, "champ", detection_p=raw.detection_p, beads=raw.beads, annotation=raw.annotation
    )
    expected = golden(CASE, "champ_filtered_beta")
    assert result.shape == expected.shape
    assert_close(result.rename(columns=NAMES), expected, atol=1e-7)


@needs_extra
def test_real_27k_files_match_minfi(tmp_path):
    probes, controls = (
        pd.read_csv(shared(f"data/annotation/hm27_{name}.tsv.gz"), sep="\t") for name in ("probes", "controls")
    )
    probes = probes.set_axis(["IlmnID", "AddressA_ID", "AddressB_ID", "Color_Channel"], axis=1)
    probes = probes.assign(
        Name=probes["IlmnID"], AlleleA_ProbeSeq="A", AlleleB_ProbeSeq="A", Infinium_Design_Type="I", CHR="1", MAPINFO=1
    )
    text = f"[Assay]\n{probes.to_csv(index=False)}[Controls]\n{controls.to_csv(index=False, header=False)}"
    (tmp_path / "27k.csv").write_text(text)
    result = read_idats(shared("data/formats/illumina"), manifest=tmp_path / "27k.csv")
    expected = golden("preprocessing/real/idat_27k", "A")
    assert_close(result.betas["5318317007_A"], expected["beta"], atol=1e-7)
    assert_close(result.detection_p["5318317007_A"], expected["detection_p"], rtol=1e-7, atol=1e-44)


@needs_extra
def test_a_probe_whose_bead_is_absent_is_missing_and_changes_no_other(tmp_path):
    extra = "cg99999999,cg99999999,99999991,AC,,,II,,1,1\n[Controls]"
    (tmp_path / "m.csv").write_text(gzip.decompress(MANIFEST.read_bytes()).decode().replace("[Controls]", extra))
    betas = read_idats(FOLDER, manifest=tmp_path / "m.csv").betas
    assert np.isnan(betas.loc["cg99999999"]).all() and "Left 3 values missing" in betas.attrs["notes"][1]
    assert_close(betas.rename(columns=NAMES), golden(CASE, "noob_beta"), atol=1e-7)


@needs_extra
def test_bad_folders(tmp_path):
    def refused(message, manifest=MANIFEST):
        with pytest.raises(mn.InputError, match=message):
            read_idats(tmp_path, manifest=manifest)

    refused("not a folder with files")
    green, red = sorted(FOLDER.glob("*R01C01*"))
    shutil.copy(green, tmp_path)
    refused("missing for '9000000011_R01C01'")
    whole = gzip.decompress(red.read_bytes())
    for damaged in (whole[: len(whole) // 2], b"", b"<html>"):
        (tmp_path / red.stem).write_bytes(damaged)
        refused("Cannot read .*Red.idat")
    (tmp_path / red.stem).write_bytes(whole)
    refused("Give their manifest", manifest="")
    refused("Could not load the manifest", manifest=FOLDER / "noob_beta.tsv.gz")
    text = gzip.decompress(MANIFEST.read_bytes()).decode()
    (tmp_path / "other.csv").write_text(text.replace(",AC,", "0,AC,"))
    refused("lacks .* of the manifest's beads", manifest=tmp_path / "other.csv")
    shutil.copy(red, tmp_path)
    refused("same sample and colour")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mepylome", None)
    with pytest.raises(mn.InputError, match=r"\[idat\]"):
        read_idats(FOLDER, manifest=MANIFEST)
