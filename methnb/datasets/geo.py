"""Series of the Gene Expression Omnibus: betas, with the samples' characteristics as a sample sheet.

Files are downloaded once into the cache. The environment variable METHNB_GEO names a mirror of NCBI's `geo` folder.
"""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from methnb import io
from methnb.core import join_samples
from methnb.core.ids import match_ids
from methnb.core.variables import find_column, level_key
from methnb.datasets.download import download
from methnb.errors import InputError, listing, unknown
from methnb.io.text import open_text

NCBI = "https://ftp.ncbi.nlm.nih.gov/geo"
HM450, EPIC = "GPL13534", "GPL21145"

# A series on several platforms has a matrix for each; these are taken on EPIC unless `platform` says otherwise.
SEVERAL_PLATFORMS = ("GSE111165", "GSE122126")

# Where the betas are if the series matrix has no rows.
SUPPLEMENTS = {
    "GSE85845": "GSE85845_Matrix_processed.txt.gz",
    "GSE111165-GPL13534": "GSE111165_data_processed_detection_p_val_450k.csv.gz",
    "GSE111165-GPL21145": "GSE111165_data_processed_detection_p_val_EPIC.csv.gz",
    "GSE140038": "GSE140038_NormalizedBetaNoob.csv.gz",
    "GSE167998": "GSE167998_matrix_processed.txt.gz",
    "GSE178212": "GSE178212_processed.txt.gz",
    "GSE178216": "GSE178216_processed.txt.gz",
    "GSE178218": "GSE178218_processed.txt.gz",
    "GSE196007": "GSE196007_finalBetas_autos_Imp.txt.gz",
    "GSE210484": "GSE210484_arboleda_tham_DNAm_processed_matrix.txt.gz",
    "GSE251780": "GSE251780_Mokhtari_MatrixProcessed_AverageAndPvalue.txt.gz",
}

_BLOOD = ("Bcell", "CD4T", "CD8T", "Mono", "Neu", "NK")
_EPITHELIA = ("Colon epithelial cells", "Lung epithelial cells", "Pancreatic acinar cells", "Pancreatic duct cells")

# The key that labels sorted cells, and the cell type of each of its values.
SORTED = {
    "GSE110554": ("cell type", {name: name for name in _BLOOD}),
    "GSE111165": ("tissue", {"brain_neg": "NeuN_neg", "brain_pos": "NeuN_pos"}),
    "GSE122126": ("sample type", {**dict.fromkeys(_EPITHELIA, "Epi"), "cfDNA": "cfDNA"}),
}

# The key that holds each cell type's true share.
TRUTH = {
    "GSE77797": {
        "Bcell": "b cell (%)", "CD4T": "cd4+ t cell (%)", "CD8T": "cd8+ t cell (%)", "Mono": "monocyte (%)",
        "Neu": "granulocyte (%)", "NK": "natural killer cell (%)",
    },
    "GSE110554": {name: name.casefold() for name in _BLOOD},
    "GSE112618": {
        "Bcell": "bcell proportion", "CD4T": "cd4t proportion", "CD8T": "cd8t proportion",
        "Mono": "monocytes proportion", "Neu": "neutrophils proportion", "NK": "nk proportion",
    },
}  # fmt: skip


class Series(NamedTuple):
    betas: pd.DataFrame  # CpGs x samples
    samples: pd.DataFrame  # one row for each column of the betas, in their order
    source: str  # the accession and the file of the betas, for a report
    path: Path  # that file in the cache
    ids: pd.Series  # the sample id of each column of that file


def samples(accession: str, *, platform: str | None = None) -> pd.DataFrame:
    """The sample sheet of a series: one row for each GSM id, and one column for each key of the characteristics."""
    path = _fetch(accession, "matrix", f"{_stem(accession, platform)}_series_matrix.txt.gz")
    with _discarding_if_damaged(path):
        return io.read_samples(path)


def load(
    accession: str,
    *,
    platform: str | None = None,
    file: str | None = None,
    link: str | None = None,
    sheet: pd.DataFrame | None = None,
    detection_p: float | None = None,
) -> Series:
    """The betas and sample sheet of a series, such as `load("GSE42861")`, both labelled by GSM id.

    The betas are the table of the series matrix if it has rows, and else the series' supplementary table; `file`
    names one outright. Such a table's columns are linked to the samples by id: through the key `link`, or else
    through whichever of the titles, keys and IDAT names holds them. `sheet` replaces GEO's sample sheet, and its ids
    then label the result. With `detection_p`, values whose detection p-value in the table exceeds it are missing.
    """
    stem = _stem(accession, platform)
    deposited = samples(accession, platform=platform)
    path = _fetch(accession, "matrix", f"{stem}_series_matrix.txt.gz")
    with _discarding_if_damaged(path):
        offered, has_rows = _survey(path)
    if file or not has_rows:
        file = file or SUPPLEMENTS.get(stem)
        if not file or (offered and file not in offered):
            problem = f"has no file {file!r}" if file else "has no betas in its series matrix"
            raise InputError(f"{stem} {problem}. Name the table of betas with file=: {listing(offered, 20)}.")
        path = _fetch(accession, "suppl", file)
    with _discarding_if_damaged(path):
        betas = io.read_betas(path, detection_p=detection_p)

    columns = betas.columns
    if sheet is None or link or not _candidates(columns, sheet):
        betas.columns = link_samples(columns, deposited, link)
    if sheet is not None:
        betas.columns = link_samples(betas.columns, sheet)
    ids = pd.Series(betas.columns, columns)
    sheet = deposited if sheet is None else sheet
    notes = list(betas.attrs.get("notes", ()))
    (sheet,) = join_samples(betas.columns, {"sample sheet": sheet}, notes)
    betas = betas if len(sheet) == betas.shape[1] else betas[sheet.index]
    betas.attrs["notes"] = notes
    mirror = "" if _base() == NCBI else ", from a mirror"
    return Series(betas, sheet, f"GEO series {stem} ({path.name}{mirror})", path, ids)


def sorted_cells(
    accession: str, *, key: str | None = None, labels: Mapping[str, str] | None = None, platform: str | None = None
) -> tuple[pd.DataFrame, pd.Series]:
    """The sorted-cell samples of a series (CpGs x samples), and the cell type of each.

    `key` is the characteristic that names the cells, and `labels` maps its values to cell types; samples with other
    values are left out, and without `labels` every value is a cell type. Both are known for GSE110554 (six
    leukocytes), GSE122126 (Epi, cfDNA) and GSE111165 (neurons and glia).
    """
    accession = _accession(accession)
    sheet = samples(accession, platform=platform)
    if not key and accession not in SORTED:
        raise InputError(f"Say with key= which key of {accession} names the cells: {listing(sheet.columns, 45)}.")
    usual_key, usual_labels = SORTED.get(accession, ("", {}))
    values = sheet[find_column(sheet, key or usual_key)].dropna()
    found = {level_key(value): str(value) for value in values}
    labels = labels or usual_labels or {value: value for value in found.values()}
    types = values.map(level_key).map({level_key(value): name for value, name in labels.items()}).dropna()
    for value, name in labels.items():
        if name not in set(types):
            raise unknown(f"value of {values.name!r} in {accession}", value, found.values())
    betas = load(accession, platform=platform).betas
    types = types[types.index.isin(betas.columns)]
    return betas[types.index], types.rename("cell_type")


def mixtures(accession: str, *, keys: Mapping[str, str] | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples of known composition (CpGs x samples), and their true fractions, each row rescaled to sum to 1.

    `keys` maps each cell type to the characteristic that holds its share. It is known for the series in `TRUTH`.
    Samples that lack a share, and sorted cells, are left out.
    """
    accession = _accession(accession)
    sheet = samples(accession)
    if not (keys := keys or TRUTH.get(accession)):
        raise InputError(f"Say with keys= where {accession} has each cell type's share: {listing(sheet.columns, 45)}.")
    shares = sheet[[find_column(sheet, key) for key in keys.values()]].set_axis(list(keys), axis=1)
    shares = shares.apply(pd.to_numeric, errors="coerce").dropna()
    if accession in SORTED:
        key, labels = SORTED[accession]
        shares = shares[~sheet.loc[shares.index, find_column(sheet, key)].isin(list(labels))]
    shares = shares[(shares > 0).sum(axis=1) > 1]
    if shares.empty:
        raise InputError(
            f"No sample of {accession} is a mixture with a number in each of {listing(keys.values(), 20)}."
        )
    betas = load(accession).betas
    shares = shares[shares.index.isin(betas.columns)]
    return betas[shares.index], shares.div(shares.sum(axis=1), axis=0)


def _base() -> str:
    return (os.environ.get("METHNB_GEO") or NCBI).rstrip("/")


def _accession(text: str) -> str:
    if not re.fullmatch(r"GSE[0-9]+", accession := text.strip().upper()):
        raise InputError(f"{text!r} is not the accession of a GEO series, such as 'GSE42861'.")
    return accession


def _stem(accession: str, platform: str | None) -> str:
    """How the name of the series matrix starts."""
    accession = _accession(accession)
    platform = (platform or (EPIC if accession in SEVERAL_PLATFORMS else "")).strip().upper()
    if not re.fullmatch(r"(GPL[0-9]+)?", platform):
        raise InputError(f"{platform!r} is not a GEO platform, such as {HM450!r} (450k) or {EPIC!r} (EPIC).")
    return f"{accession}-{platform}" if platform else accession


def _fetch(accession: str, folder: str, name: str) -> Path:
    accession = _accession(accession)
    if Path(name).name != name:
        raise InputError(f"Give the name of a supplementary file of {accession}, not the path {name!r}.")
    url = f"{_base()}/series/GSE{accession[3:-3]}nnn/{accession}/{folder}/{name}"
    try:
        return download(url, f"geo/{name}" if name.startswith(accession) else f"geo/{accession}_{name}")
    except InputError as error:
        if folder == "matrix" and "404" in str(error.__cause__):
            cure = "Check the accession. Give platform= if, and only if, the series is on several platforms."
            raise InputError(f"There is no {url}. {cure}") from error
        raise


@contextmanager
def _discarding_if_damaged(path: Path) -> Iterator[None]:
    """GEO publishes no checksums, so only gzip's own can tell that a finished download is not the file."""
    try:
        yield
    except (InputError, EOFError, OSError, zlib.error) as error:
        if path.suffix != ".gz" or _is_whole(path):
            raise
        provided = os.environ.get("METHNB_DATA")
        if provided and path.resolve().is_relative_to(Path(provided).resolve()):
            raise InputError(f"{path} is damaged or incomplete. Replace it.") from error
        path.unlink()
        raise InputError(
            f"The download of {path.name} was damaged or incomplete, and is discarded. Run again."
        ) from error


def _is_whole(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END) > 0
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _survey(path: Path) -> tuple[list[str], bool]:
    """The supplementary files that a series matrix lists, and whether its table has a row."""
    files = []
    with open_text(path) as lines:
        for line in lines:
            if line.startswith("!Series_supplementary_file"):
                files.append(line.strip().strip('"').rpartition("/")[2])
            elif line.startswith("!series_matrix_table_begin"):
                next(lines, "")
                return files, not next(lines, "!").startswith("!")
    return files, False


def _candidates(ids: pd.Index, sheet: pd.DataFrame) -> dict[str, np.ndarray]:
    """The ids' positions in each column of the sheet that holds all of them, or is all among them."""
    columns = {"sample id": sheet.index, **dict(sheet.items())}
    found = {name: match_ids(ids, pd.Index(values)) for name, values in columns.items()}
    return {name: at for name, at in found.items() if (at >= 0).sum() == min(len(ids), len(sheet))}


def link_samples(ids: pd.Index, sheet: pd.DataFrame, key: str | None = None) -> pd.Index:
    """The sheet's id for each of `ids`, found in the column `key` or in any that holds them. Others stay as they are.

    >>> link_samples(pd.Index(["X20_R01C01"]), pd.DataFrame({"chip": ["20_R01C01"]}, ["GSM1"])).tolist()
    ['GSM1']
    """
    found = {key: match_ids(ids, pd.Index(sheet[find_column(sheet, key)]))} if key else _candidates(ids, sheet)
    options = [found["sample id"]] if "sample id" in found else list(found.values())
    if not options or (options[0] < 0).all():
        first = listing([f"{name}: {value}" for name, value in sheet.iloc[0].dropna().items()], 45)
        raise InputError(
            f"No key links all the columns of the betas, such as {listing(ids, 3)}, to the samples. Name the key "
            f"with link=, or give a sample sheet with those ids. The first sample has {first}."
        )
    if any((at != options[0]).any() for at in options):
        raise InputError(f"The keys {listing(found)} link the betas to different samples. Choose one with link=.")
    return pd.Index(np.where(options[0] >= 0, sheet.index[options[0]], ids), name=sheet.index.name)
