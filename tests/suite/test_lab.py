"""The explorers, in a real JupyterLab in Chromium."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from methnb.suite import catalogue

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
pytestmark = [pytest.mark.notebook, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """`methnb lab` on loopback, beside a notebook that the user has edited."""
    home = tmp_path_factory.mktemp("lab")
    (home / "methnb-notebooks").mkdir()
    (home / "methnb-notebooks/04_case_ra.ipynb").write_text("edited")
    for name, values in SETTINGS.items():
        (path := home / f"settings/@jupyterlab/{name}.jupyterlab-settings").parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = ("JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    variables = {**os.environ, "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), **dict.fromkeys(folders, str(home))}
    command = [sys.executable, "-m", "methnb", "lab", "--jupyter", *options]
    with subprocess.Popen(command, cwd=home, env=variables, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", home / "methnb-notebooks"
        finally:
            server.terminate()


@contextlib.contextmanager
def running(address, name):
    """The page of a notebook, after Run All Cells."""
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(f"{address}/lab/workspaces/{name}/tree/{name}.ipynb?token=test")
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        errors = page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
        page.locator(".jp-OutputArea h3", has_text="Provenance").or_(errors).first.wait_for(timeout=600_000)
        assert errors.all_inner_texts() == []
        yield page


def control(page, label):
    return page.locator(".widget-inline-hbox", has=page.locator(f'.widget-label:text-is("{label}")')).first


def sentence(page, text):
    found = page.locator(".widget-html-content", has_text=text).first
    found.wait_for()
    return found.inner_text()


def test_lab_copies_the_notebooks_and_keeps_edited_ones(lab):
    assert {path.name for path in lab[1].glob("*.ipynb")} == {found.path.name for found in catalogue.select()}
    assert (lab[1] / "04_case_ra.ipynb").read_text() == "edited"


def test_result_and_cpg_explorers(lab):
    with running(lab[0], "00_study") as page:
        control(page, "method").locator("select").select_option(label="toast")
        control(page, "cell type").locator("select").select_option(label="CD4T")
        loose = sentence(page, "toast calls") and sentence(page, "in CD4T at FDR < 0.05")
        control(page, "FDR").locator(".noUi-handle").press("ArrowLeft")
        strict = sentence(page, "in CD4T at FDR < 0.01")
        assert 0 < int(strict.split()[2]) < int(loose.split()[2])
        control(page, "fraction").locator("select").select_option(label="Mono")
        assert sentence(page, "against the fraction of Mono").startswith("cg")
        assert page.locator("img.widget-image").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 3


def test_simulation_explorer(lab):
    with running(lab[0], "01_simulation") as page:
        control(page, "SNR").locator(".noUi-handle").press("ArrowRight")
        assert "and 100 samples" in sentence(page, "with SNR 8")
        control(page, "samples").locator(".noUi-handle").press("ArrowRight")
        assert "SNR 8" in sentence(page, "and 120 samples")


def test_signature_explorer(lab):
    with running(lab[0], "08_hobotnica") as page:
        control(page, "length").locator(".noUi-handle").press("ArrowLeft")
        assert "score H = " in sentence(page, "The first 50 sites")
