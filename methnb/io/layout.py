"""Where the table in a delimited file starts, and how its fields are separated."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from methnb.errors import InputError
from methnb.io.text import MISSING, open_text

SEPARATORS = "\t;,| "
MAX_LINE = 2**27  # characters; a transposed EPIC matrix needs a fifth of this
MAX_PREAMBLE = 10_000  # lines
NUMBER = re.compile(r"<?[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
TABLE_START = re.compile(r'"?(!series_matrix_table_begin|\[(data|assay|sample methylation profile)\])', re.IGNORECASE)
SERIES_END = "!series_matrix_table_end"


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    skip: int  # lines before the first row of data
    names: list[str]  # one for each field; "" where the header has none
    head: list[list[str]]  # the first rows of data
    series_matrix: bool
    line_length: int


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The fields of each row, without padding."""
    if separator == " ":
        lines = (line.strip() for line in lines)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ([field.strip() for field in row] for row in rows)


def find_layout(path: Path) -> Layout:
    """Skip a preamble, title lines and empty rows. R's header, which is one field short, gets an empty first name."""
    numbered, series_matrix = _first_lines(path)
    if not numbered:
        raise InputError(f"{path.name} is empty: it holds no table.")
    lines = [line for _, line in numbered]
    parsed = {separator: [_fields(line, separator) for line in lines] for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda candidate: _agreement(parsed[candidate], candidate))
    at, names = find_header(parsed[separator])
    head = [row for row in parsed[separator][at + 1 :] if len(row) == len(names)]
    numbers = [cell for row in head for cell in row[1:200] if NUMBER.fullmatch(cell)]
    commas = [cell for cell in numbers if "," in cell]
    thousands = separator != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    decimal = "," if commas and not thousands else "."
    return Layout(separator, decimal, numbered[at][0] + 1, names, head, series_matrix, max(map(len, lines)))


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(split([line], separator)) if separator in line else [line.strip().strip('"')]
    except csv.Error:  # a field too long to be one
        return [line]


def _first_lines(path: Path) -> tuple[list[tuple[int, str]], bool]:
    lines: list[tuple[int, str]] = []
    series_matrix, size = False, 0
    with open_text(path) as stream:
        for number in range(MAX_PREAMBLE):
            line = stream.readline(MAX_LINE)
            if len(line) == MAX_LINE:
                raise InputError(
                    f"Line {number + 1} of {path.name} is longer than the limit of {MAX_LINE:,} characters."
                )
            if "\0" in line:
                raise InputError(f"{path.name} is not a text table. Give it the suffix of its format, such as .gz.")
            if not line or len(lines) >= 60 or (len(lines) > 4 and size > 2**20):
                break
            if TABLE_START.match(line):
                lines, series_matrix = [], "series" in line
            elif line.strip(SEPARATORS + '"\n') and not line.startswith(("!", '"!', "# ", "##", "sep=")):
                lines.append((number, line))
                size += len(line)
    return lines, series_matrix


def _width(rows: list[list[str]]) -> int:
    """The most common number of fields; of equally common ones, the latest."""
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def _agreement(rows: list[list[str]], separator: str) -> float:
    """How many rows the separator cuts alike. Spaces also occur within fields, so they are the last resort."""
    width = _width(rows)
    return 0 if width < 2 else 0.5 if separator == " " else sum(len(row) == width for row in rows)


def find_header(rows: list[list[str]]) -> tuple[int, list[str]]:
    """The position of the header among non-empty rows, and its names."""
    width = _width(rows)
    filled = [sum(map(bool, row)) for row in rows]
    typical = sorted(filled)[len(rows) // 2]

    def is_title(i: int) -> bool:
        lone = filled[i] == 1 and typical > 1 and bool(rows[i][0])
        return len(rows[i]) != width or lone or 2 * filled[i] < typical

    def has_values(i: int) -> bool:
        return any(NUMBER.fullmatch(cell) or (cell and cell in MISSING) for cell in rows[i][1:200])

    def repeats(i: int) -> bool:
        return any(a == b != "" for row in rows[i + 1 :] for a, b in zip(rows[i][1:20], row[1:], strict=False))

    at = next((i for i in range(len(rows)) if not is_title(i)), 0)
    above = rows[at - 1] if at else []
    if len(above) == width - 1 and all(above) and (has_values(at) or repeats(at)) and not _is_named(rows[at]):
        return at - 1, ["", *above]
    below = range(at + 2, min(at + 6, len(rows)))
    if below and not has_values(at + 1) and filled[at + 1] >= filled[at + 2] - 1 and not repeats(at + 1):
        columns = zip(*(rows[i][1:200] for i in below), strict=False)
        numeric = [j for j, cells in enumerate(columns, 1) if all(map(NUMBER.fullmatch, cells))]
        if (
            numeric
            and len(rows[at + 1]) == width
            and all(rows[at + 1][j] for j in numeric)
            and (_is_prose(rows[at]) or filled[at] < filled[at + 1] - 1)
        ):
            at += 1
    return at, rows[at]


def _is_named(row: list[str]) -> bool:
    """A header whose sample ids are numbers still starts with the name of the id column, or with none."""
    return row[0].casefold() in ("", "id", "id_ref", "cpg", "probe", "probe_id", "targetid")


def _is_prose(row: list[str]) -> bool:
    """A title that happens to hold as many separators as the table."""
    return sum(cell.count(" ") for cell in row) >= max(2, len(row) - 1)
