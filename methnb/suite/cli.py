"""The `methnb` command."""

import argparse
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from methnb import __version__
from methnb.errors import InputError, listing
from methnb.suite import catalogue, runner


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 if a notebook failed, 2 if the command was refused, and 130 if interrupted."""
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job cleans up too
    try:
        return options.command(options)
    except (InputError, OSError) as error:
        print(f"methnb: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("methnb: interrupted; earlier results are unchanged.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("methnb", description="DNA methylation in mixed tissue, as reports.")
    parser.add_argument("--version", action="version", version=f"methnb {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    listed = commands.add_parser("list", help="show the notebooks and their parameters")
    listed.add_argument("notebooks", nargs="*", metavar="NOTEBOOK")
    listed.set_defaults(command=_list)

    run = commands.add_parser("run", help="run notebooks and render their reports")
    run.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="names, or paths of edited copies; default all")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.add_argument("--params", type=Path, metavar="FILE", help="a YAML file of parameters; -p overrides it")
    run.add_argument("--profile", choices=("quick", "paper"), default="quick", help="default: quick, which is offline")
    run.add_argument("--out", type=Path, default=Path("reports"), metavar="DIR", help="default: reports")
    run.add_argument("--threads", type=int, metavar="N", help="default: every core")
    run.add_argument("--scheduler", metavar="ADDRESS", help="spread the work over this Dask scheduler's workers")
    run.set_defaults(command=_run)

    lab = commands.add_parser("lab", help="open JupyterLab on an editable copy of the notebooks")
    lab.add_argument("folder", nargs="?", type=Path, default=Path("methnb-notebooks"), help="default: %(default)s")
    lab.add_argument("--jupyter", nargs=argparse.REMAINDER, default=[], help="pass what follows to JupyterLab")
    lab.set_defaults(command=_lab)

    convert = commands.add_parser("convert", help="turn a matrix or count files into a store, for data beyond memory")
    convert.add_argument("sources", nargs="+", metavar="SOURCE", help="one matrix, or count files, or a folder of them")
    convert.add_argument("store", type=Path, metavar="STORE.zarr")
    convert.add_argument("--counts", action="store_true", help="the sources hold counts (assumed for several)")
    convert.add_argument("--scale", default="beta", help="what the matrix holds: beta, m, percent or permille")
    convert.add_argument("--detection-p", type=float, default=0.01, metavar="P", help="mask above it; default 0.01")
    convert.set_defaults(command=_convert)
    return parser


def _list(options: argparse.Namespace) -> int:
    for notebook in catalogue.select(options.notebooks):
        print(f"{notebook.name}: {notebook.title}")
        for name, (kind, default, text) in notebook.parameters.items():
            shown = ",".join(map(str, default)) if isinstance(default, list) else default
            if name != "out":
                print(f"  {name:<20} {kind:<12} {text}{f' [{shown}]' if shown not in ('', {}) else ''}")
        print()
    return 0


def _run(options: argparse.Namespace) -> int:
    if repeated := [name for name, times in Counter(name for name, _ in options.p).items() if times > 1]:
        raise InputError(f"-p {listing(repeated)} is given twice. Separate the items of a list by commas.")
    if options.threads is not None and options.threads < 1:
        raise InputError(f"--threads must be at least 1, not {options.threads}.")
    notebooks = catalogue.select(options.notebooks)
    given = (catalogue.read_parameters(options.params) if options.params else {}) | dict(options.p)
    resolved = catalogue.resolve(notebooks, options.profile, given)
    for notebook in notebooks:
        runner.check_destination(notebook, options.out)
    settings = {"THREADS": options.threads, "SCHEDULER": options.scheduler, "PROGRESS": sys.stderr.isatty()}
    environment = {f"METHNB_{name}": str(value) for name, value in settings.items() if value}

    status = 0
    for notebook, values in zip(notebooks, resolved, strict=True):
        start = time.monotonic()
        try:
            report = runner.run(notebook, values, options.out, environment)
            print(f"{notebook.name}: {report} ({time.monotonic() - start:.0f} s)", flush=True)
        except (runner.RunError, OSError) as error:
            print(f"{notebook.name} failed: {error}", file=sys.stderr, flush=True)
            status = 1
    return status


def _lab(options: argparse.Namespace) -> int:
    options.folder.mkdir(parents=True, exist_ok=True)
    for notebook in catalogue.select():
        if not (options.folder / notebook.path.name).exists():  # an edited copy is never replaced
            shutil.copyfile(notebook.path, options.folder / notebook.path.name)
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={options.folder}"]
    # The idat extra brings Dash, whose extension would greet the user with a needless offer to rebuild JupyterLab.
    command.append("--ServerApp.tornado_settings={'page_config_data': {'buildCheck': False}}")
    with subprocess.Popen([*command, *options.jupyter]) as server:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # JupyterLab asks before it stops
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    return server.returncode


def _convert(options: argparse.Namespace) -> int:
    from methnb.io import convert

    source, *others = options.sources
    if options.counts or others or Path(source).is_dir():
        notes = convert.convert_counts(options.sources if others else source, options.store)
    else:
        notes = convert.convert_betas(source, options.store, scale=options.scale, detection_p=options.detection_p)
    print(*notes, sep="\n")
    return 0
