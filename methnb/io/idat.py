"""A folder of IDAT files to betas, detection p-values and bead counts.

mepylome supplies the manifests. The rest is here, because its reader can fail on files that lack an optional field,
and its arithmetic lets sums of 16-bit intensities wrap and gives an absent bead the intensity of another.
"""

import logging
import re
import shutil
import struct
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special

from methnb.core import run_tasks
from methnb.core.ids import check_unique
from methnb.errors import InputError, choose, count, listing, optional_import, warn
from methnb.io.text import open_text, reading

FILE = re.compile(r"([^.].*)_(Grn|Red)\.idat(\.gz)?", re.IGNORECASE)
FIELDS = {102: "<i4", 104: "<u2", 107: "u1"}  # addresses, mean intensities, bead counts
GREEN, RED = 0, 1  # also mepylome's codes
MAD_TO_SD, OFFSET = 1.4826, 15
CHROMOSOMES = {**{number: f"chr{number}" for number in range(1, 23)}, 23: "chrX", 24: "chrY", 25: "chrM"}


@dataclass(frozen=True, eq=False)
class Idats:
    """Three matrices of CpGs x samples, and the type, chromosome and position of each probe."""

    betas: pd.DataFrame = field(repr=False)
    detection_p: pd.DataFrame = field(repr=False)
    beads: pd.DataFrame = field(repr=False)
    annotation: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Beads:
    """The addresses in use, and positions among them."""

    addresses: np.ndarray
    methylated: np.ndarray  # for each probe
    unmethylated: np.ndarray
    channels: np.ndarray  # 2 x probes: the colours of these two signals
    negative: np.ndarray
    dye: tuple[np.ndarray, np.ndarray]  # the normalisation controls of each colour


def read_idats(folder: str | Path, *, manifest: str | Path = "", method: str = "noob") -> Idats:
    """Read every pair of _Grn.idat and _Red.idat files (or .idat.gz) in a folder and below it. Needs `methnb[idat]`.

    A sample's id is its file name without that ending. `method` is "noob" (minfi's background and single-sample dye
    correction, and β = M / (M + U)) or "raw" (ChAMP's import: β = M / (M + U + 100)). Detection p-values are minfi's.
    Matrices are float32. SNP probes are left out, and of EPICv2's replicate probes only the first is kept.

    `manifest` is Illumina's CSV file for the array. Without one, mepylome downloads its latest, which is not pinned.

    >>> read_idats("idats").betas  # doctest: +SKIP
    """
    correct = choose("IDAT method", method, {"noob": True, "raw": False})
    pairs, notes = _pairs(Path(folder).expanduser()), list[str]()
    first = _read(next(iter(pairs.values()))[GREEN])[0]
    probes, controls = _manifest(manifest, len(first), notes)
    probes = probes[probes["Probe_Type"].isin([1, 2])].sort_values("IlmnID")
    probes = probes.assign(B=probes["AddressB_ID"].where(probes["Probe_Type"] == 1, probes["AddressA_ID"]))
    beads = _beads(probes, controls)

    index, columns = pd.Index(probes["IlmnID"], dtype=str, name="cpg"), pd.Index(list(pairs))
    arrays = [np.empty((len(index), len(pairs)), dtype, order="F") for dtype in (np.float32, np.float32, np.uint8)]
    task = partial(_read_sample, beads, correct)
    for j, result in enumerate(run_tasks(task, list(pairs.values()), label="Reading IDATs")):
        for array, values in zip(arrays, result, strict=True):
            array[:, j] = values
    betas, detection_p, counts = (pd.DataFrame(array, index, columns, copy=False) for array in arrays)

    how = "with noob background and dye correction" if correct else "without correction, with an offset of 100"
    notes.append(f"Read {count(len(index), 'probe')} of {count(len(pairs), 'sample')} from IDAT files, {how}.")
    if absent := sum(np.isnan(column).sum() for column in arrays[1].T):
        notes.append(f"Left {count(absent, 'value')} missing, whose beads are not in the sample's files.")
    if len(failed := columns[[(column >= 0.01).mean() >= 0.1 for column in arrays[1].T]]):
        warn(
            notes,
            f"At least 10% of probes are undetected (p ≥ 0.01) in {listing(failed)}: these arrays may have failed.",
        )
    betas.attrs["notes"] = notes
    annotation = pd.DataFrame(
        {
            "type": probes["Probe_Type"],
            "chrom": probes["Chromosome"].map(CHROMOSOMES).fillna(""),
            "position": probes["Start"].astype("Int64").where(probes["Start"] > 0),
        }
    ).set_axis(index)
    annotation.attrs["source"] = Path(manifest).name or "mepylome's manifest"
    return Idats(betas, detection_p, counts, annotation)


def _pairs(folder: Path) -> dict[str, tuple[Path, Path]]:
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.rglob("*")):
        match = FILE.fullmatch(path.name)
        if match and (other := found.setdefault(match[1], {}).setdefault(match[2].casefold(), path)) != path:
            raise InputError(f"{other} and {path} are the same sample and colour. Remove one.")
    if not found:
        raise InputError(f"{folder} is not a folder with files named *_Grn.idat and *_Red.idat. Unpack any archive.")
    if single := [name for name, files in found.items() if len(files) < 2]:
        raise InputError(f"Each sample needs a _Grn and a _Red file, but one is missing for {listing(single)}.")
    return {name: (files["grn"], files["red"]) for name, files in found.items()}


def _read(path: Path) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """Addresses, mean intensities and bead counts."""
    with reading(path), pa.input_stream(path) as stream:
        data = stream.read()
    try:
        magic, version, fields = struct.unpack_from("<4sqi", data)
        if (magic, version) != (b"IDAT", 3):
            raise ValueError("it does not start as one of version 3")
        offsets = dict(struct.iter_unpack("<Hq", data[16 : 16 + 10 * fields]))
        (size,) = struct.unpack_from("<I", data, offsets[1000])
        addresses, means, counts = (np.frombuffer(data, kind, size, offsets[code]) for code, kind in FIELDS.items())
    except (struct.error, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {path.name}; it may be truncated or not an IDAT file: {error}") from error
    check_unique(index := pd.Index(addresses), f"bead addresses in {path.name}", "The file is damaged.")
    return index, means, counts


def _manifest(source: str | Path, addresses: int, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    mepylome: Any = optional_import("mepylome", "idat")
    logging.getLogger("mepylome").setLevel(logging.WARNING)  # its progress lines would land in a report
    array = str(mepylome.ArrayType.from_probe_count(addresses))
    if not source and array not in ("450k", "epic", "epicv2", "msa48"):
        raise InputError(f"The IDATs have {addresses:,} beads, unlike 450k, EPIC and MSA arrays. Give their manifest.")
    with tempfile.TemporaryDirectory() as folder:  # a fresh path, since mepylome caches a manifest by its path
        options: dict[str, Any] = {"array_type": array}
        if source:
            options = {"raw_path": Path(folder, "manifest.csv"), "proc_path": Path(folder, "processed.csv")}
            with open_text(source) as stream, options["raw_path"].open("w", encoding="utf-8") as copy:
                shutil.copyfileobj(stream, copy)
        try:
            loaded = mepylome.Manifest(**options)
        except Exception as error:
            raise InputError(
                f"Could not load the manifest {source or f'of the {array} array'} ({error}). Give Illumina's CSV file, "
                "with its [Controls] section, as the manifest."
            ) from error
    if not source:
        notes.append(f"The {array} manifest is mepylome's, whose version is not pinned.")
    if array in ("epicv2", "msa48"):
        notes.append("Of the replicate probes of a CpG, only the first was kept.")
    return loaded.data_frame, loaded.control_data_frame


def _beads(probes: pd.DataFrame, controls: pd.DataFrame) -> Beads:
    kinds = (["NEGATIVE"], ["NORM_C", "NORM_G", "NORMALIZATION-GREEN"], ["NORM_A", "NORM_T", "NORMALIZATION-RED"])
    groups = [controls["Address_ID"][controls["Control_Type"].str.upper().isin(kind)] for kind in kinds]
    groups = [group.to_numpy(np.int64) for group in (probes["B"], probes["AddressA_ID"], *groups)]
    addresses = np.unique(np.concatenate(groups))
    methylated, unmethylated, negative, green, red = (np.searchsorted(addresses, group) for group in groups)
    channels = np.where(probes["Probe_Type"] == 1, probes["Color_Channel"], [[GREEN], [RED]])
    return Beads(addresses, methylated, unmethylated, channels, negative, (green, red))


def _read_sample(beads: Beads, correct: bool, files: tuple[Path, Path]) -> tuple[np.ndarray, ...]:
    intensity = np.empty((2, len(beads.addresses)))
    for colour, path in enumerate(files):
        addresses, means, counts = _read(path)
        at = addresses.get_indexer(beads.addresses)
        controls = (beads.negative, *beads.dye)
        if (at < 0).mean() > 0.05 or not all((at[group] >= 0).any() for group in controls):
            raise InputError(
                f"{path.name} lacks {(at < 0).mean():.0%} of the manifest's beads, or its controls. Keep each kind of "
                "array in a folder of its own, and use that array's manifest."
            )
        intensity[colour], counts = np.where(at < 0, np.nan, means[at]), np.where(at < 0, 0, counts[at])
    places = np.array([beads.methylated, beads.unmethylated])
    signals = intensity[beads.channels, places]
    signals[:, np.isnan(signals).any(axis=0)] = np.nan

    centre, spread = np.transpose([_median_and_sd(colour[beads.negative], files[0]) for colour in intensity])
    z = (signals - centre[beads.channels]).sum(axis=0) / spread[beads.channels].sum(axis=0)
    if correct:
        signals = _noob(signals, intensity, places, beads, files[0])
    beta = signals[0] / (signals.sum(axis=0) + (0 if correct else 100))
    return beta, special.ndtr(-z), counts[places].min(axis=0)  # ChAMP takes the red file's counts too


def _noob(signals: np.ndarray, intensity: np.ndarray, places: np.ndarray, beads: Beads, file: Path) -> np.ndarray:
    """Normal-exponential deconvolution against the out-of-band signals of type I probes (Triche 2013)."""
    corrected, dye = np.empty_like(signals), []
    for colour in (GREEN, RED):
        mu, sigma = _huber(intensity[colour, places[:, (beads.channels != colour).all(axis=0)]], file)
        foreground = np.maximum(signals[beads.channels == colour], 1)
        alpha = max(_huber(foreground, file)[0] - mu, 10)
        controls = intensity[colour, beads.dye[colour]]
        z = (np.concatenate([foreground, controls]) - mu) / sigma - sigma / alpha
        expected = sigma * (z + np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))) + OFFSET
        dye.append(np.nanmean(expected[len(foreground) :]))
        corrected[beads.channels == colour] = expected[: len(foreground)] * (dye[GREEN] / dye[colour])
    return corrected


def _median_and_sd(values: np.ndarray, file: Path) -> tuple[float, float]:
    median = np.nanmedian(values)
    if not (spread := MAD_TO_SD * np.nanmedian(np.abs(values - median))) > 0:
        raise InputError(f"The intensities of {file.name} or its partner do not vary: the scan is blank. Remove it.")
    return median, spread


def _huber(values: np.ndarray, file: Path) -> tuple[float, float]:
    """Huber's location at a fixed scale, from the histogram of the whole-numbered intensities."""
    mu, sigma = _median_and_sd(values, file)
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp))
    levels = np.arange(len(counts))
    while abs((mean := levels.clip(mu - 1.5 * sigma, mu + 1.5 * sigma) @ counts / counts.sum()) - mu) >= 1e-6 * sigma:
        mu = mean
    return mu, sigma
