"""Probe annotation: design type, position and genes, from Illumina or from the user's file."""

import functools
import operator
import os
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import pooch

from methnb.core.ids import check_unique, has_epic_v2_ids, probe_cpgs
from methnb.datasets.download import download
from methnb.errors import InputError, listing
from methnb.io.layout import find_layout
from methnb.io.tables import BINARY, locate, read_table, text_rows
from methnb.io.text import MISSING

ILLUMINA = "https://webdata.illumina.com/downloads/productfiles"
MANIFESTS = {
    "450k": f"{ILLUMINA}/humanmethylation450/humanmethylation450_15017482_v1-2.csv",
    "epic": f"{ILLUMINA}/methylationEPIC/infinium-methylationepic-v-1-0-b5-manifest-file-csv.zip",
}
LOCAL_450K = "annotation/hm450_probes.tsv.gz"

# The headings of Illumina, GEO, minfi, ChAMP and plain tables, in lower case. The first that is present wins.
HEADINGS = {
    "cpg": ("ilmnid", "cpg", "probe", "probe_id", "probeid", "id", "id_ref", "", "name"),
    "type": ("infinium_design_type", "type", "design"),
    "chrom": ("chr", "chrom", "chromosome"),
    "position": ("mapinfo", "pos", "position"),
    "genes": ("ucsc_refgene_name", "genes", "gene", "symbol", "entrez"),
    "regions": ("ucsc_refgene_group", "regions", "region", "gene_region"),
    "build": ("genome_build", "build"),
}
TYPES = {"I": 1, "II": 2, "1": 1, "2": 2, "": 0}
BUILDS = {"36": "hg18", "37": "hg19", "GRCh37": "hg19", "38": "hg38", "GRCh38": "hg38"}


def probe_annotation(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """The annotation of "450k" or "epic", downloaded from Illumina on first use, or that in a file.

    A file is an Illumina manifest (also zipped), a GEO platform table, or any table with a column of CpG ids and some
    of: type (I or II), chr, position, gene, region. The result is indexed by CpG, without EPICv2 suffixes, and has
    those of `type` (1, 2, or 0 if unknown), `chrom`, `position`, `genes` and `regions` that the source has. Several
    genes are separated by semicolons. `attrs["source"]` names the file, its checksum and its genome build.

    >>> table = pd.DataFrame({"Type": ["II"], "CHR": ["X"], "gene": ["XIST"]}, ["cg00000001"])
    >>> probe_annotation(table).iloc[0].tolist()
    [np.int8(2), 'chrX', 'XIST']
    """
    if isinstance(source, pd.DataFrame):
        return source if "source" in source.attrs else _tidy(source.reset_index(names=""), "the given table")
    check_source(source)
    if (name := str(source).casefold()) not in MANIFESTS:
        return _read(str(source), locate(source)[0].stat().st_mtime_ns).copy(deep=False)
    relative = f"annotation/{MANIFESTS[name].rpartition('/')[2]}"
    if name == "450k" and not local_file(relative) and (table := local_file(LOCAL_450K)):
        from methnb.datasets.genesets import gene_names

        result = probe_annotation(table)
        return result.assign(genes=result["genes"].map(gene_names().symbols).fillna(result["genes"]))
    return probe_annotation(download(MANIFESTS[name], relative))


def check_source(source: str | Path) -> None:
    """Refuse what is neither a known array nor a file, without loading anything."""
    files = (source, str(source).rpartition(":")[0])
    if str(source).casefold() not in MANIFESTS and not any(Path(file).expanduser().is_file() for file in files):
        raise InputError(f"The annotation must be {listing(MANIFESTS)} or an existing file, not {str(source)!r}.")


def local_file(relative: str) -> Path | None:
    """The file in the folder that `METHNB_DATA` names, if it is there."""
    path = Path(os.environ.get("METHNB_DATA", "")).expanduser() / relative
    return path if os.environ.get("METHNB_DATA") and path.is_file() else None


def describe(path: Path) -> str:
    """A file's name with enough of its checksum to tell releases apart."""
    return f"{path.name} (SHA-256 {pooch.file_hash(str(path))[:12]})"


@functools.lru_cache(maxsize=2)
def _read(source: str, modified: int) -> pd.DataFrame:
    path = locate(source)[0]
    if path.suffix.casefold() != ".zip":
        return _tidy(read_table(source) if path.suffix.casefold() in BINARY else _read_text(path), describe(path))
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            largest = max(archive.infolist(), key=operator.attrgetter("file_size"))
            return _tidy(_read_text(Path(archive.extract(largest, folder))), describe(path))
    except zipfile.BadZipFile as error:
        raise InputError(f"Cannot read {path}; it may be truncated or damaged: {error}. Replace it.") from error


def _columns(names: list[str], source: str) -> dict[str, int]:
    lower = [str(name).casefold() for name in names]
    found = {column: [lower.index(name) for name in known if name in lower] for column, known in HEADINGS.items()}
    if not found["cpg"] or not any(found[column] for column in ("type", "chrom", "genes")):
        raise InputError(
            f"A probe annotation needs a column of CpG ids ('cpg' or 'IlmnID') and one of 'type', 'chr' and 'gene', "
            f"but {source} has {listing(names, 12)}."
        )
    return {column: places[0] for column, places in found.items() if places}


def _read_text(path: Path) -> pd.DataFrame:
    layout = find_layout(path)
    columns = _columns(layout.names, path.name)
    rows = map(operator.itemgetter(*columns.values()), text_rows(path, layout))  # a manifest is mostly sequences
    return pd.DataFrame(rows, columns=list(columns))


def _tidy(raw: pd.DataFrame, source: str) -> pd.DataFrame:
    columns = _columns(list(raw), source)
    table = raw.iloc[:, list(columns.values())].set_axis(list(columns), axis=1).convert_dtypes().astype("string")
    table = table.mask(table.isin(MISSING)).fillna("").astype(str)
    table = table[table["cpg"] != ""].set_index("cpg")
    if table.empty:
        raise InputError(f"The probe annotation in {source} has no rows.")
    if has_epic_v2_ids(table.index):
        table.index = pd.Index(probe_cpgs(table.index))
        table = table[~table.index.duplicated()]
    elif "genes" in table and not table.index.is_unique:  # one row for each pair of CpG and gene
        lists = {name: ";".join if name in ("genes", "regions") else "first" for name in table}
        table = table.groupby(level=0, sort=False).agg(lists)
    check_unique(table.index, f"CpG ids in {source}")
    if "type" in table:
        table["type"] = table["type"].str.upper()
        if strange := set(table["type"].unique()) - set(TYPES):
            raise InputError(f"Probe types must be I or II, but {source} has {listing(sorted(strange))}.")
        table["type"] = table["type"].map(TYPES).astype("int8")
    if "chrom" in table:
        plain = table["chrom"].str.removeprefix("chr").replace({"23": "X", "24": "Y", "x": "X", "y": "Y"})
        table["chrom"] = ("chr" + plain).where(~plain.isin(["", "0"]), "")
    if "position" in table:
        if len(odd := table["position"][~table["position"].str.fullmatch(r"(-?[0-9]{1,12}(\.0+)?|[0-9.]+e\+0\d)?")]):
            raise InputError(f"Positions must be plain whole numbers, but {source} has {listing(odd, 3)}.")
        table["position"] = pd.to_numeric(table["position"]).round().astype("Int64")  # R writes 100000 as 1e+05
    if "regions" in table:
        table["regions"] = table["regions"].str.replace(r"([35])UTR", r"\1'UTR", regex=True)
    build = table.pop("build").mode()[0] if "build" in table else ""
    table.attrs = {"source": f"{source}, genome build {BUILDS.get(build, build) or 'not stated'}"}
    return table
