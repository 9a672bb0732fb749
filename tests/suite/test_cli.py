import functools
import json
import signal
import subprocess
import sys
import time

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from methnb.suite import catalogue
from methnb.suite.cli import main

PARAMETERS = 'word: str = "plain"  # any text\nsizes: list[int] = [1]\nfail: bool = False\nout: str = "o"'
BODY = """import methnb as mn
report = mn.report.Report(globals())
report.finding(f"word={word!r} sizes={sizes}")
if fail:
    raise mn.InputError("It went\\nwrong.")"""


def notebook(path, body=BODY):
    cells = [
        new_markdown_cell("# Toy"),
        new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}),
        new_code_cell(body),
    ]
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=cells, metadata=metadata), path)
    return str(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["study", "-p", "phenotyp", "x"], "Did you mean 'phenotype'"),
        (["study", "-p", "alpha", "high"], "'alpha' must be of type float"),
        (["study", "-p", "seed", "1.5"], "'seed' must be of type int"),
        (["study", "-p", "covariates", "a", "-p", "covariates", "b"], "twice"),
        (["studdy"], "Did you mean 'study'"),
    ],
)
def test_a_wrong_command_fails_before_any_work(tmp_path, capsys, arguments, message):
    assert main(["run", *arguments, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_list_shows_every_notebook_and_parameter(capsys):
    assert main(["list"]) == 0
    text = capsys.readouterr().out
    for found in catalogue.select():
        assert f"{found.name}: {found.title}" in text
        assert all(parameter.help for parameter in found.parameters.values())
        assert set(papermill.inspect_notebook(str(found.path))) == set(found.parameters)


def test_paper_profiles_hold_valid_parameters():
    assert any(catalogue.resolve(catalogue.select(), "paper", {}))


@pytest.mark.parametrize("name", ["study/betas.csv", "index.html"])
def test_a_users_own_files_are_never_replaced(tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert main(["run", "study", "--out", str(tmp_path)]) == 2
    assert "not from `methnb run`" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.notebook
def test_a_failure_keeps_the_good_report_and_the_others_go_on(tmp_path, capsys):
    toy, out = notebook(tmp_path / "toy.ipynb"), tmp_path / "o{u}t"
    assert main(["run", toy, "-p", "word", "007", "-p", "sizes", "2,3", "--out", str(out)]) == 0
    assert json.loads((out / "toy/run.json").read_text())["summary"] == ["word='007' sizes=[2, 3]"]
    good = (out / "toy/report.html").read_text()
    (out / "toy/my notes.txt").write_text("mine")

    other = notebook(tmp_path / "other.ipynb", "print('<b>fine')")
    assert main(["run", toy, other, "-p", "fail", "yes", "--out", str(out)]) == 1
    assert capsys.readouterr().err == "toy failed: It went wrong.\n"
    assert (out / "toy/report.html").read_text() == good
    assert "&lt;b&gt;fine" in (out / "other/report.html").read_text()
    assert sorted(path.name for path in out.iterdir()) == ["index.html", "other", "toy", "toy.failed.ipynb"]

    assert main(["run", toy, "-p", "word", '"; <script>\n', "--out", str(out)]) == 0
    assert "<script>" not in (out / "toy/report.html").read_text() + (out / "index.html").read_text()
    assert (out / "toy/my notes.txt").read_text() == "mine"


@pytest.mark.notebook
def test_plain_papermill_also_refuses_a_wrong_name(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'word'"):
        papermill.execute_notebook(notebook(tmp_path / "toy.ipynb"), None, {"wrod": "x"}, progress_bar=False)


@pytest.mark.notebook
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_whole_run_and_leaves_nothing(tmp_path, stop):
    slow = notebook(tmp_path / "slow.ipynb", "import time\nopen('started', 'w').close()\ntime.sleep(300)")
    command = [sys.executable, "-m", "methnb", "run", slow, notebook(tmp_path / "next.ipynb", "1"), "--out", "out"]
    heed = functools.partial(signal.signal, stop, signal.SIG_DFL)  # a shell's background job ignores SIGINT
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as run:
        while run.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.1)
        run.send_signal(stop)
        message = run.communicate(timeout=120)[1]
    assert (run.returncode, message) == (130, "methnb: interrupted; earlier results are unchanged.\n")
    assert not list((tmp_path / "out").iterdir())
