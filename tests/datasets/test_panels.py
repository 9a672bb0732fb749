import hashlib
import http.server
import threading

import pytest

import methnb as mn
from methnb.datasets.download import download


@pytest.mark.parametrize("name", mn.datasets.references().index)
def test_every_panel_of_the_catalogue_recovers_its_own_cell_types(shared_data, name):
    panel = mn.datasets.reference(name)
    assert not {"B", "CD4", "Neutro", "GR", "MO"} & set(panel.columns)
    assert (mn.deconv.houseman(panel, panel).fractions.to_numpy().diagonal() > 0.999).all()


def test_a_panel_published_as_one_minus_beta_is_turned_back(shared_data):
    blood = mn.io.read_betas(shared_data / "cohorts/reinius2012_whole_blood_beta.tsv.gz").mean(axis=1)
    assert mn.datasets.reference("methylresolver_leukocytes")["Neu"].corr(blood) > 0.5


def test_bundled_data_are_betas():
    betas, samples = mn.datasets.cortex()
    assert betas.shape == (7503, 100)
    assert samples["group"].eq("prenatal").equals(samples["age"] < 0)
    assert 0 < mn.datasets.blood_baseline().min(axis=None) < mn.datasets.blood_baseline().max(axis=None) < 1


def test_a_mistyped_panel_gets_the_nearest_name():
    with pytest.raises(mn.InputError, match="Did you mean 'blood_450k'"):
        mn.datasets.reference("blood450k")


def test_downloads_are_pinned_and_cached(tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"content")

    monkeypatch.setenv("METHNB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("METHNB_DATA", str(tmp_path))
    right = hashlib.sha256(b"content").hexdigest()
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        with pytest.raises(mn.InputError, match="Could not download"):
            download(url, "file", "0" * 64, retries=0)
        assert not list((tmp_path / "cache").iterdir())
        path = download(url, "file", right)
        server.shutdown()
    assert download(url, "file", right) == path
    (tmp_path / "file").write_text("other")
    with pytest.raises(mn.InputError, match="checksum"):
        download(url, "file", right)
