"""Opening a text file, and turning its cells into numbers."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from methnb.errors import InputError

# "None" is a level, not a gap.
MISSING = [
    "", ".", "NA", "na", "Na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "Null",
]  # fmt: skip


def existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is a folder: name a file in it." if path.is_dir() else f"There is no file {path}.")
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in the errors of a damaged one."""
    try:
        yield
    except (OSError, EOFError, UnicodeError) as error:
        raise InputError(f"Cannot read {path.name}; it may be truncated or damaged: {error}") from error


def encoding(path: Path) -> str:
    with reading(path), pa.input_stream(path) as stream:
        head = stream.read(2**20)
    found = charset_normalizer.from_bytes(head, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None:
        raise InputError(
            f"{path.name} is not text. Save it as UTF-8, or give it the suffix of its format, such as .gz."
        )
    return found.encoding.replace("_", "-")


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 or Windows text, decompressed by its suffix (.gz, .bz2, .zst)."""
    path = existing(path)
    codec = encoding(path).replace("utf-8", "utf-8-sig")
    with reading(path), io.TextIOWrapper(pa.input_stream(path, buffer_size=2**20), codec) as stream:
        yield stream


def to_numbers(cells: Sequence[str] | pa.Array, decimal: str = ".") -> np.ndarray:
    """Cells as float64, NaN where missing. Raises `ValueError` for other text."""
    text = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    return pc.replace_substring(text, decimal, ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
