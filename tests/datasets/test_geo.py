import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from support import assert_close, shared

from methnb import InputError, InputWarning
from methnb.datasets import geo
from methnb.datasets.download import cache_folder

pytest_plugins = ["geo_server"]


@pytest.fixture(autouse=True)
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)


def study(n_cpgs=300, **keys):
    keys = keys or {"disease state": ["Normal", "RA: early"] * 3, "age": [31, None, 45, 52, 60, 28]}
    samples = pd.DataFrame(keys)
    samples.index = [f"{200 + i}-1" for i in range(len(samples))]
    values = np.random.default_rng(0).random((n_cpgs, len(samples))).round(6)
    return pd.DataFrame(values, [f"cg{i:08d}" for i in range(n_cpgs)], samples.index), samples


def cached():
    return [path.name for path in cache_folder().rglob("*") if path.is_file()]


@pytest.mark.parametrize("accession", ["GSE42861", "GSE251780", "GSE140038", "GSE111165", "GSE122126", "GSE167998"])
def test_each_layout_gives_each_sample_its_own_betas_and_keys(geo_server, accession):
    betas, samples = study()
    ids = geo_server.publish(accession, betas, samples)
    series = geo.load(accession.lower())
    assert_close(series.betas, betas.rename(columns=ids))
    assert series.betas.shape == betas.shape and series.samples.index.equals(series.betas.columns)
    assert series.samples.loc[ids, "disease state"].tolist() == samples["disease state"].tolist()
    assert_close(series.samples.loc[ids, "age"], samples["age"].to_numpy())
    assert accession in series.source and "mirror" in series.source


def test_addresses_are_those_of_ncbi_and_each_is_asked_once(geo_server):
    geo_server.publish("GSE140038", *study())
    geo.load("GSE140038"), geo.load("GSE140038")
    assert geo_server.requests == [
        "/geo/series/GSE140nnn/GSE140038/matrix/GSE140038_series_matrix.txt.gz",
        "/geo/series/GSE140nnn/GSE140038/suppl/GSE140038_NormalizedBetaNoob.csv.gz",
    ]


@pytest.mark.parametrize(
    ("file", "accession", "shape", "key", "last"),
    [
        ("GSE158089_series_matrix.txt", "GSE158089", 14, "gender", "Female"),
        ("geo_dnam_test_file", "GSE41169", 5, "cancer type (icd-10)", "C50"),
    ],
)
def test_real_series_matrices(geo_server, file, accession, shape, key, last):
    served = geo_server.path(accession, "matrix", f"{accession}_series_matrix.txt.gz")
    served.write_bytes(gzip.compress(shared(f"data/formats/geo/{file}").read_bytes()))
    series = geo.load(accession)
    assert series.betas.shape[1] == shape and series.betas.index[0] == "cg00000029"
    assert series.samples[key].iloc[-1] == last


def test_detection_p_masks_the_failed_values(geo_server):
    betas, samples = study()
    failed = betas * 0
    failed.iloc[3, 1] = 1e-5
    ids = geo_server.publish("GSE251780", betas, samples, detection_p=failed)
    assert_close(geo.load("GSE251780", detection_p=1e-16).betas, betas.mask(failed > 0).rename(columns=ids))


@pytest.mark.parametrize("faults", [[503], ["cut"], [500, "cut"]])
def test_a_failed_download_is_retried(geo_server, faults):
    geo_server.publish("GSE42861", *study())
    geo_server.faults += faults
    assert geo.load("GSE42861").betas.shape == (300, 6)
    assert len(geo_server.requests) == len(faults) + 1


@pytest.mark.parametrize("accession", ["GSE42861", "GSE140038"])
@pytest.mark.parametrize("faults", [["cut"] * 3, ["cut unnoticed"], ["page"]], ids=lambda faults: faults[0])
@pytest.mark.parametrize("n_cpgs", [300, 30_000])
def test_a_broken_download_leaves_nothing_in_the_cache(geo_server, accession, faults, n_cpgs):
    betas, samples = study(n_cpgs)
    ids = geo_server.publish(accession, betas, samples)
    in_supplement = accession == "GSE140038"
    geo_server.faults += [None] * in_supplement + faults
    with pytest.raises(InputError, match=r"Could not download|discarded"):
        geo.load(accession)
    assert len(cached()) == in_supplement
    assert_close(geo.load(accession).betas, betas.rename(columns=ids))


def test_an_interruption_by_the_user_leaves_nothing_in_the_cache(geo_server, monkeypatch):
    def interrupted(*_, **__):
        yield b"\x1f\x8b"
        raise KeyboardInterrupt

    geo_server.publish("GSE42861", *study())
    monkeypatch.setattr("requests.Response.iter_content", interrupted)
    with pytest.raises(KeyboardInterrupt):
        geo.load("GSE42861")
    assert cached() == []


def test_provided_files_are_used_without_a_request_and_never_deleted(geo_server, tmp_path, monkeypatch):
    geo_server.publish("GSE42861", *study())
    provided = tmp_path / "data" / "geo" / "GSE42861_series_matrix.txt.gz"
    provided.parent.mkdir(parents=True)
    shutil.copy(geo_server.path("GSE42861", "matrix", provided.name), provided)
    monkeypatch.setenv("METHNB_DATA", str(tmp_path / "data"))
    assert geo.load("GSE42861").betas.shape == (300, 6)
    provided.write_bytes(provided.read_bytes()[:-100])
    with pytest.raises(InputError, match="Replace it"):
        geo.load("GSE42861")
    assert provided.exists() and geo_server.requests == []


def test_unknown_series_files_and_platforms_are_named(geo_server):
    geo_server.publish("GSE140038", *study())
    with pytest.raises(InputError, match=r"GSEnnn/GSE12/.*Check the accession"):
        geo.load("GSE12")
    with pytest.raises(InputError, match="not the accession"):
        geo.load("GSM1051525")
    with pytest.raises(InputError, match="not a GEO platform"):
        geo.load("GSE140038", platform="EPIC")
    with pytest.raises(InputError, match=r"no file 'betas.csv'.*GSE140038_NormalizedBetaNoob.csv.gz"):
        geo.load("GSE140038", file="betas.csv")


def test_a_series_without_a_table_lists_its_files(geo_server):
    betas, samples = study()
    geo_server.publish("GSE40699", betas.iloc[:0], samples)
    with pytest.raises(InputError, match=r"no betas in its series matrix.*GSE40699_RAW.tar"):
        geo.load("GSE40699")


def retitled(geo_server, betas, samples):
    """GSE251780 with titles that are not the ids of its table."""
    geo_server.publish("GSE251780", betas, samples)
    table = geo_server.path("GSE251780", "suppl", geo.SUPPLEMENTS["GSE251780"])
    kept = table.read_bytes()
    ids = geo_server.publish("GSE251780", betas.add_prefix("blood "), samples.add_prefix("blood ", axis=0))
    table.write_bytes(kept)
    return ids.set_axis(samples.index)


def test_columns_that_no_key_links_are_refused_unless_a_sheet_has_them(geo_server):
    betas, samples = study()
    retitled(geo_server, betas, samples)
    with pytest.raises(InputError, match=r"No key links.*title: blood 200-1.*disease state: Normal"):
        geo.load("GSE251780")
    sheet = samples.iloc[1:].rename_axis("donor").reset_index().set_axis(list("abcde"))
    with pytest.warns(InputWarning, match="Dropped 1 sample"):
        series = geo.load("GSE251780", sheet=sheet)
    assert_close(series.betas, betas.iloc[:, 1:].set_axis(list("abcde"), axis=1))
    assert series.samples.index.equals(series.betas.columns)


def test_keys_that_link_differently_need_a_choice(geo_server):
    betas, samples = study()
    ids = retitled(geo_server, betas, samples.assign(donor=samples.index, partner=samples.index[::-1]))
    with pytest.raises(InputError, match="'donor', 'partner' link the betas to different samples"):
        geo.load("GSE251780")
    assert_close(geo.load("GSE251780", link="Donor").betas, betas.rename(columns=ids))


def test_a_sheet_by_gsm_id_reaches_a_table_by_chip(geo_server):
    betas, samples = study()
    ids = geo_server.publish("GSE140038", betas, samples)
    series = geo.load("GSE140038", sheet=pd.DataFrame({"patient": list("aabbcc")}, ids.to_numpy()))
    assert_close(series.betas, betas.rename(columns=ids))
    assert series.samples.loc[ids, "patient"].tolist() == list("aabbcc")


def test_sorted_cells_and_mixtures_of_one_series(geo_server):
    types = ["Bcell", "CD4T", "CD8T", "Mono", "Neu", "NK"]
    shares = np.vstack([np.eye(6) * 94 + 1, [[10, 20, 10, 10, 40, 10], [0, 25, 25, 25, 25, 0]]])
    betas, samples = study(
        **{"Cell Type": [*types, "MIX", "MIX"]}, **dict(zip(map(str.lower, types), shares.T, strict=True))
    )
    ids = geo_server.publish("GSE110554", betas, samples)
    cells, labels = geo.sorted_cells("GSE110554")
    assert labels.to_dict() == dict(zip(ids, types, strict=False))
    assert_close(cells, betas.to_numpy()[:, :6])
    mixed, truth = geo.mixtures("GSE110554")
    assert_close(mixed, betas.to_numpy()[:, 6:])
    assert_close(truth, pd.DataFrame(shares[6:] / 100, ids[6:].to_numpy(), types))


def test_labels_are_pooled_and_a_miss_lists_what_there_is(geo_server):
    kinds = ["Colon epithelial cells", "Pancreatic duct cells", "cfDNA", "Hepatocytes"]
    geo_server.publish("GSE122126", *study(**{"sample type": kinds}))
    assert geo.sorted_cells("GSE122126")[1].tolist() == ["Epi", "Epi", "cfDNA"]
    assert geo.sorted_cells("GSE122126", labels={"hepatocytes": "Hep"})[1].tolist() == ["Hep"]
    with pytest.raises(InputError, match=r"'tissue'.*'sample type'"):
        geo.sorted_cells("GSE122126", key="tissue")
    with pytest.raises(InputError, match=r"'Neurons'.*'Hepatocytes'"):
        geo.sorted_cells("GSE122126", labels={"Neurons": "N"})
    with pytest.raises(InputError, match=r"keys=.*'sample type'"):
        geo.mixtures("GSE122126")
