"""What is needed to repeat a run."""

import hashlib
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

LIBRARIES = ("methnb", "numpy", "scipy", "pandas", "numba", "scikit-learn", "matplotlib")


def versions() -> str:
    return ", ".join(
        [f"Python {platform.python_version()}", *(f"{name} {metadata.version(name)}" for name in LIBRARIES)]
    )


def parameter_table(parameters: Mapping[str, Any]) -> pd.DataFrame:
    """The parameters that have a value. A report is sent on, so a path keeps only its last part."""
    given = {name: _shown(value) for name, value in parameters.items() if name != "out" and value not in ("", [], {})}
    return pd.DataFrame({"parameter": list(given), "value": list(given.values())})


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    is_path = isinstance(value, str) and len(value) < 1000 and _existing(value) is not None
    return PurePath(value).name if is_path else str(value)


def _existing(value: str) -> Path | None:
    """The file or folder that a parameter names; an R file may have ':object' after it."""
    for candidate in (value, value.rpartition(":")[0]):
        if candidate and len(PurePath(candidate).name) < 200 and Path(candidate).expanduser().exists():
            return Path(candidate).expanduser()
    return None


def checksums(parameters: Mapping[str, Any]) -> pd.DataFrame:
    """Size and SHA-256 of each file that a parameter names. A store is known by its metadata."""
    rows = []
    for name, value in parameters.items():
        path = _existing(value) if isinstance(value, str) and name != "out" else None
        file = path / "zarr.json" if path and path.is_dir() else path
        if path and file and file.is_file():
            with file.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            rows.append((name, str(file.relative_to(path.parent)), f"{file.stat().st_size:,}", digest))
    return pd.DataFrame(rows, columns=["input", "file", "bytes", "SHA-256"])
