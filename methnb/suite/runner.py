"""Running one notebook, and putting its report in place only if all of it succeeded."""

import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from methnb.errors import InputError
from methnb.suite import pages
from methnb.suite.catalogue import Notebook


class RunError(Exception):
    """A notebook failed; the message is its one-line cause."""


def check_destination(notebook: Notebook, out: Path) -> None:
    """Refuse to replace what methnb did not write."""
    folder, index = out / notebook.name, out / "index.html"
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    held = {path.name for path in folder.glob("*")} - {"figures", "tables"}  # a run in JupyterLab leaves just these
    foreign = folder.is_file() or (bool(held) and pages.read_record(folder) is None)
    if foreign or (index.exists() and pages.GENERATOR.encode() not in index.read_bytes()):
        raise InputError(f"{folder if foreign else index} exists and is not from `methnb run`. Choose another --out.")


def run(notebook: Notebook, values: Mapping[str, Any], out: Path, environment: Mapping[str, str]) -> Path:
    """Execute the notebook in the current folder, and return the path of its report."""
    out.mkdir(parents=True, exist_ok=True)
    failed = out / f"{notebook.name}.failed.ipynb"
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
        staged = Path(scratch, "new").absolute()
        staged.mkdir()
        executed = staged / notebook.path.name
        try:
            result = _execute(notebook.path, executed, {**values, "out": str(staged)}, environment)
        except RunError:
            if executed.exists():
                executed.replace(failed)
            raise
        (staged / "report.html").write_text(pages.report(result, notebook.title), "utf-8")
        record = {
            "format": 1,
            "notebook": notebook.path.stem,
            "title": notebook.title,
            "summary": pages.summary(result),
        }
        (staged / pages.RECORD).write_text(json.dumps({**record, "files": _files(staged)}, indent=1), "utf-8")
        _replace(out / notebook.name, staged, Path(scratch, "old"))
    failed.unlink(missing_ok=True)
    pages.write_index(out)
    return out / notebook.name / "report.html"


def _execute(source: Path, target: Path, values: dict[str, Any], environment: Mapping[str, str]) -> Any:
    import papermill
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient.exceptions import DeadKernelError

    class OwnKernel(AsyncKernelManager):
        """This interpreter, whatever the user has registered as 'python3'."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            variables = {**os.environ, **environment, "METHNB_BATCH": "1", "PYTHONSAFEPATH": "1"}
            quiet = [
                *options.pop("extra_arguments", []),
                "--log-level=CRITICAL",
                "--InteractiveShellApp.ignore_cwd=True",
            ]
            await super().start_kernel(**options, env=variables, extra_arguments=quiet)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        return papermill.execute_notebook(
            _literal(source),
            _literal(target),
            values,
            kernel_name="python3",
            kernel_manager_class=OwnKernel,
            progress_bar=sys.stderr.isatty(),
            stderr_file=sys.stderr if sys.stderr.isatty() else None,
            request_save_on_cell_execute=False,
        )
    except papermill.PapermillExecutionError as error:
        cause = " ".join(error.evalue.split())
        raise RunError(cause if error.ename == "InputError" else f"{error.ename}: {cause}") from None
    except DeadKernelError:
        raise RunError("The kernel died, perhaps out of memory. See `methnb convert --help`.") from None


def _literal(path: Path) -> str:
    """papermill fills in `{name}` in paths."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def _replace(folder: Path, staged: Path, old: Path) -> None:
    """Swap the folders. Files that the user added to the earlier report move into the new one."""
    if not folder.exists():
        staged.rename(folder)
        return
    record = pages.read_record(folder) or {"files": []}
    for name in set(_files(folder)) - {*record["files"], pages.RECORD}:
        target = staged / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, target.with_name(f"earlier-{target.name}") if target.exists() else target)
    try:
        folder.rename(old)
        staged.rename(folder)
    finally:
        if not folder.exists():
            old.rename(folder)
