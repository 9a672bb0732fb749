"""Reading methylation counts: one file for each sample, or tables of sites x samples."""

import glob
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from methnb.core.counts import Counts, chromosome_order, site_keys
from methnb.core.ids import check_unique
from methnb.errors import InputError, choose, count, listing, warn
from methnb.io.layout import NUMBER
from methnb.io.tables import read_table
from methnb.io.text import MISSING, open_text

Paths = str | Path | Iterable[str | Path] | Mapping[str, str | Path]

_ENDINGS = "gz|bz2|zst|txt|tsv|cov|zero|bed|bedgraph|bedmethyl|bismark|deduplicated|cpg_report|cytosinereport|mycpg"
SAMPLE_SUFFIX = re.compile(rf"(\.fastq|\.fq|_bismark).*|([._]({_ENDINGS}|cx_report|methratio|cpg))+$", re.IGNORECASE)
CPG = re.compile(r"\W*cp?g\W*", re.IGNORECASE)
MODIFIED_C = ("m", "5mC", "C")  # bedMethyl's codes for methylation, the most specific first
CHUNK = 2**20


class CountFile(NamedTuple):
    sites: pd.DataFrame  # in genomic order: chrom (categorical) and position (int32, 1-based)
    methylated: np.ndarray  # int32
    coverage: np.ndarray  # int32, above 0


class Format(NamedTuple):
    """Zero-based columns. `reads` gives the methylated and total reads from the `numbers` columns."""

    title: str
    position: int
    offset: int  # what makes the position 1-based
    numbers: tuple[int, ...]
    reads: Callable[..., tuple[Any, Any]]
    chrom: int = 0
    strand: int | None = None
    kind: int | None = None  # of site: its context or modification
    percent: int | None = None  # a column that must agree with the counts


def _from_percentages(depth: Any, c: Any, t: Any) -> tuple[Any, Any]:
    return np.round(depth * c / 100), np.round(depth * c / 100) + np.round(depth * t / 100)


FORMATS = {
    "coverage": Format("Bismark coverage", 1, 0, (4, 5), lambda m, u: (m, m + u), percent=3),
    "bedgraph": Format("bedGraph with counts", 1, 1, (4, 5), lambda m, u: (m, m + u), percent=3),
    "cytosine_report": Format("Bismark cytosine report", 1, 0, (3, 4), lambda m, u: (m, m + u), strand=2, kind=5),
    "modkit": Format("modkit bedMethyl", 1, 1, (11, 9), lambda m, n: (m, n), strand=5, kind=3, percent=10),
    "modbam2bed": Format("modbam2bed bedMethyl", 1, 1, (12, 11), lambda m, u: (m, m + u), strand=5, kind=3),
    "bedmethyl": Format("ENCODE bedMethyl", 1, 1, (9, 10), lambda n, p: (np.round(n * p / 100), n), strand=5),
    "methylkit": Format("methylKit text", 2, 0, (4, 5, 6), _from_percentages, chrom=1, strand=3),
    "methratio": Format("BSMAP methratio", 1, 0, (6, 7), lambda m, n: (m, n), strand=2, kind=3),
}


def read_counts(paths: Paths, *, format: str | None = None, merge_strands: bool = False) -> Counts:
    """Read one file for each sample into `Counts`, over the sites that any of them covers.

    `paths` is a list, a folder, a pattern such as "cov/*.gz", or a mapping from sample id to file. Otherwise the id is
    the file's name without its suffixes. Each file's format is recognised from its columns unless `format` names one
    of `FORMATS`; docs/differential.md lists them. Positions become 1-based, and chr1 and 1 are one chromosome.
    `merge_strands` adds the reverse strand of each CpG to its forward C, for formats that carry a strand.
    """
    notes: list[str] = []
    files = {
        sample: read_count_file(path, notes, format=format, merge_strands=merge_strands)
        for sample, path in sample_files(paths).items()
    }
    sites = union_of_sites(file.sites for file in files.values())
    methylated, coverage = np.zeros((2, len(sites), len(files)), np.int32)
    for j, file in enumerate(files.values()):
        rows = find_sites(sites, file.sites)
        methylated[rows, j], coverage[rows, j] = file.methylated, file.coverage
    ids, notes = pd.Index(list(files), name="sample"), list(dict.fromkeys(notes))
    shared = np.count_nonzero(coverage[np.count_nonzero(coverage, axis=1) > 1], axis=0)
    if len(ids) > 1 and (apart := shared < 0.05 * np.count_nonzero(coverage, axis=0)).any():
        warn(notes, f"Under 5% of the sites of {listing(ids[apart])} are in another file. Check the genome and format.")
    return Counts(sites, *(pd.DataFrame(m, columns=ids, copy=False) for m in (methylated, coverage)), notes=notes)


def sample_files(paths: Paths) -> dict[str, Path]:
    """The file of each sample id."""
    if isinstance(paths, Mapping):
        found = [(str(sample), Path(path)) for sample, path in paths.items()]
    else:
        files = paths
        if isinstance(files, str | Path):
            path = Path(files).expanduser()
            pattern = f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)
            files = [path] if path.is_file() else sorted(filter(lambda f: Path(f).is_file(), glob.glob(pattern)))  # noqa: PTH207
        found = [(SAMPLE_SUFFIX.sub("", Path(path).name), Path(path)) for path in files]
    if not found:
        raise InputError(f"There are no files of counts in {paths}.")
    ids = pd.Index([sample for sample, _ in found])
    check_unique(ids, "sample ids in the file names", "Give a mapping from sample id to file.")
    return dict(found)


def union_of_sites(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """All sites of these tables in genomic order. A chromosome keeps the spelling of the first table that has it."""
    names: dict[tuple[int, str], str] = {}
    positions: dict[tuple[int, str], np.ndarray] = {}
    for table in tables:
        for name, part in table.groupby("chrom", observed=True)["position"]:
            names.setdefault(key := chromosome_order(name), name)
            both = np.sort(np.concatenate([positions.get(key, np.empty(0, np.int32)), part]), kind="stable")
            positions[key] = both[np.r_[True, both[1:] != both[:-1]]]
    order = sorted(names)
    codes = np.repeat(np.arange(len(order), dtype=np.int32), [len(positions[key]) for key in order])
    chrom = pd.Categorical.from_codes(codes, [names[key] for key in order])
    return pd.DataFrame({"chrom": chrom, "position": np.concatenate([positions[key] for key in order])})


def find_sites(union: pd.DataFrame, sites: pd.DataFrame) -> np.ndarray:
    """The row of each of the sites in a union that holds them."""
    code = {chromosome_order(name): i for i, name in enumerate(union["chrom"].cat.categories)}
    codes = np.array([code.get(chromosome_order(name), -1) for name in sites["chrom"].cat.categories])
    wanted = site_keys(codes[sites["chrom"].array.codes], sites["position"].to_numpy())
    return np.searchsorted(site_keys(union["chrom"].array.codes, union["position"].to_numpy()), wanted)


def read_count_file(
    path: str | Path, notes: list[str] | None = None, *, format: str | None = None, merge_strands: bool = False
) -> CountFile:
    """Read the covered CpGs of one sample. What was understood and left out is added to `notes`."""
    path, notes = Path(path), [] if notes is None else notes
    skip, fields = _first_row(path)
    layout = choose("format of counts", format or _recognise(path, fields), FORMATS)
    if merge_strands and layout.strand is None:
        raise InputError(f"{path.name} ({layout.title}) has no strands to merge. Use cytosine reports, or leave them.")
    table = _read_rows(path, layout, skip, len(fields))
    notes.append(f"Read {layout.title}, whose positions are {1 - layout.offset}-based.")
    if layout.kind is not None:
        kinds = {kind: "CG" if CPG.fullmatch(kind) else kind.partition(",")[0] for kind in table["kind"].unique()}
        wanted = next((kind for kind in ("CG", *MODIFIED_C) if kind in kinds.values()), None)
        if others := sorted({name for name in kinds.values() if name != wanted}):
            notes.append(f"Left out the rows of other contexts or modifications: {listing(others)}.")
        table = table[table["kind"].isin([kind for kind, name in kinds.items() if name == wanted])]
    if table.empty:
        raise InputError(f"{path.name} has no CpG with reads. Leave out that sample.")

    spelling = {chromosome_order(name): name for name in table["chrom"].cat.categories}
    order = {key: code for code, key in enumerate(sorted(spelling))}
    codes = np.array([order[chromosome_order(name)] for name in table["chrom"].cat.categories])
    keys = site_keys(codes[table["chrom"].array.codes], table["position"].to_numpy())
    reverse = table["reverse"].to_numpy() if "reverse" in table else np.zeros(len(table), bool)
    rows = np.argsort(2 * keys + reverse, kind="stable")
    repeated = np.diff(keys[rows]) == 0
    if len(twice := table.iloc[rows[1:][repeated & ~np.diff(reverse[rows])][:1]]):
        place = f"{twice['chrom'].iloc[0]}:{twice['position'].iloc[0]}"
        raise InputError(f"{path.name} has duplicate sites, such as {place}. Give one row for each site.")
    if repeated.any():
        notes.append("Added up the two strands of each CpG, which were listed at one position.")
    elif merge_strands:
        keys = keys - reverse
        notes.append("Added the reverse strand of each CpG to its forward strand.")
    first = np.flatnonzero(np.r_[True, np.diff(keys[rows]) > 0])
    keys = keys[rows[first]]
    chrom = pd.Categorical.from_codes(keys >> 40, [spelling[key] for key in order])
    reads = (np.add.reduceat(table[name].to_numpy()[rows], first, dtype=np.int32) for name in ("x", "n"))
    return CountFile(pd.DataFrame({"chrom": chrom, "position": (keys % 2**40).astype(np.int32)}), *reads)


def _first_row(path: Path) -> tuple[int, list[str]]:
    """The number of lines before the data (track lines, comments, a header), and the fields of the first row."""
    with open_text(path) as stream:
        for skip, line in enumerate(itertools.islice(iter(lambda: stream.readline(2**16), ""), 1000)):
            fields = [field.strip('"') for field in line.split()]
            if (
                not line.startswith(("#", "track ", "track\t"))
                and sum(bool(NUMBER.fullmatch(field)) for field in fields[1:]) >= 2
            ):
                return skip, fields
    raise InputError(f"{path.name} has no rows of counts, separated by tabs or spaces. Is it empty, or another file?")


def _recognise(path: Path, fields: list[str]) -> str:
    strand = next((i for i in (5, 3, 2) if i < len(fields) and fields[i] in ("+", "-", ".", "F", "R", "*")), None)
    shapes = {(7, 2): "cytosine_report", (7, 3): "methylkit", (12, 2): "methratio", (11, 5): "bedmethyl"}
    shapes |= {(14, 5): "modbam2bed", (16, 5): "modbam2bed", (18, 5): "modkit"}
    if len(fields) == 6 and strand is None:
        # Bismark's merged coverage has end = start + 1, and its early bedGraph end = start, so the name comes first.
        endings = set(path.name.casefold().split(".")[1:])
        zero_based = endings & {"zero", "bedgraph"} or ("cov" not in endings and fields[1] != fields[2])
        return "bedgraph" if zero_based else "coverage"
    if strand is not None and (len(fields), strand) in shapes:
        return shapes[len(fields), strand]
    if len(fields) == 4:
        raise InputError(f"{path.name} has levels but no counts of reads. Use the coverage file (.cov) made with it.")
    raise InputError(
        f"{path.name} is in no known format of counts: its first row has {len(fields)} fields, {listing(fields)}. "
        f"The formats are {listing([layout.title for layout in FORMATS.values()])}."
    )


def _read_rows(path: Path, layout: Format, skip: int, width: int) -> pd.DataFrame:
    """The rows with reads, as chrom, position, x, n, and where the format has them, reverse and kind."""
    labels = {"chrom": layout.chrom, "reverse": layout.strand, "kind": layout.kind}
    text = {name: column for name, column in labels.items() if column is not None}
    numbers = [layout.position, *layout.numbers, *([layout.percent] if layout.percent else [])]
    types = {**dict.fromkeys(range(width), object), **dict.fromkeys(numbers, "float64")}
    unused = {column: "S1" for column in types if column not in [*numbers, *text.values()]}
    options = {"sep": r"\s+", "header": None, "comment": "#", "keep_default_na": False}
    gaps, parts = dict.fromkeys(numbers, MISSING), []
    try:
        with open_text(path) as stream:
            for _ in range(skip):
                stream.readline()
            for rows in pd.read_csv(stream, dtype=types | unused, na_values=gaps, chunksize=CHUNK, **options):
                parts.append(_convert(rows, layout, text))
    except InputError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{path.name} is not {layout.title} throughout; it may be truncated or edited: {error}"
        ) from error
    joined = {
        name: pd.api.types.union_categoricals([part.pop(name) for part in parts]) for name in text.keys() - {"reverse"}
    }
    return pd.concat(parts, ignore_index=True).assign(**joined)


def _convert(rows: pd.DataFrame, layout: Format, text: dict[str, int]) -> pd.DataFrame:
    x, n = layout.reads(*(rows[column].to_numpy() for column in layout.numbers))
    if layout.reads is _from_percentages or layout is FORMATS["bedmethyl"]:  # no percentage without reads
        x, n = (np.where(rows[layout.numbers[0]] == 0, 0, reads) for reads in (x, n))
    position = rows[layout.position].to_numpy() + layout.offset
    sound = (x >= 0) & (x <= n) & (position > 0)
    for values in (x, n, position):
        sound &= (values == np.floor(values)) & (values < 2**31)
    if layout.percent:
        sound &= ~(np.abs(rows[layout.percent].to_numpy() * n - 100 * x) > 1.001 * n)
    if layout.reads is _from_percentages:
        sound &= (n > 0.1 * rows[layout.numbers[0]]) | (rows[layout.numbers[0]] == 0)  # fractions for percentages
    if layout.kind is not None:
        sound &= rows[layout.kind] != ""
    if not sound.all():
        raise ValueError(f"row {rows.index[~sound][0] + 1:,} lacks a field, or its counts and percentage disagree.")
    table = pd.DataFrame({"position": position, "x": x, "n": n}, rows.index, dtype=np.int32)
    table = table.assign(**{name: rows[column].astype("category") for name, column in text.items()})
    if layout.strand is not None:
        table["reverse"] = table["reverse"].isin(["-", "R"])
    return table[n > 0]


def read_count_tables(methylated: str | Path, total: str | Path | None = None) -> Counts:
    """Read tables of sites x samples whose first column has ids such as chr1:10497.

    Without `total`, each cell of the one table is "methylated,total".
    """
    tables = [read_table(path) for path in (methylated, total) if path]
    if any(table.empty for table in tables):
        raise InputError(f"{Path(methylated).name}, or its table of totals, has a header but no sites.")
    tables = [table.set_index(table.columns[0]).rename_axis(None).replace(MISSING, np.nan) for table in tables]
    try:
        if not total:
            cells = tables[0].fillna("0,0")
            tables = [cells.map(lambda cell: cell.partition(",")[0]), cells.map(lambda cell: cell.partition(",")[2])]
        x, n = (table.astype(np.float64) for table in tables)
    except (ValueError, AttributeError) as error:
        raise InputError(f"The cells of {Path(methylated).name} must be counts, or 'methylated,total'.") from error
    sites = x.index.astype(str).str.extract(r"^(?P<chrom>.+?)[:._](?P<position>\d+)(?:[:._][-+*])?$").set_axis(x.index)
    if len(odd := x.index[sites["position"].isna()]):
        raise InputError(f"{count(len(odd), 'site id')} are not of the form chr1:10497: {listing(odd, 3)}.")
    return Counts(sites, x, n)
