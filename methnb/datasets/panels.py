"""The catalogue of reference panels, under one set of cell type names."""

import re
from pathlib import Path

import pandas as pd

from methnb.datasets.examples import BUNDLED
from methnb.datasets.registry import fetch
from methnb.errors import InputError, unknown
from methnb.io.matrices import read_reference

# Each name, and how the panels spell it (without case or punctuation).
CELL_TYPES = {
    "Bcell": "b bcell bcells",
    "CD4T": "cd4 cd4t cd4tcell cd4tcells",
    "CD8T": "cd8 cd8t cd8tcell cd8tcells",
    "NK": "nk nkcell nkcells",
    "Mono": "mo mon mono monocyte monocytes",
    "Neu": "neu neutro neutrophil neutrophils",
    "Gran": "gr gran",
    "Eos": "eos eosino",
    "Bas": "bas baso",
    "CD4nv": "cd4nv cd4tnv tnaive",
    "CD4mem": "cd4mem cd4tmem tmem",
    "CD8nv": "cd8nv cd8tnv",
    "CD8mem": "cd8mem cd8tmem",
    "Epi": "epi epithelialcells",
    "IC": "ic leukocytes",
}
UNMETHYLATED_SHARE = ("methylresolver_leukocytes",)  # published as 1 - beta
_NAMES = {spelling: name for name, spellings in CELL_TYPES.items() for spelling in spellings.split()}


def references() -> pd.DataFrame:
    """Each named panel, with its tissue, age range, array, citation, licence and file."""
    return pd.read_csv(Path(__file__).with_name("panels.tsv"), sep="\t", index_col="name")


def reference(name: str | Path) -> pd.DataFrame:
    """A reference panel as CpGs x cell types: one of `references()`, or a file of your own.

    >>> reference("blood_450k").columns.tolist()
    ['Neu', 'NK', 'Bcell', 'CD4T', 'CD8T', 'Mono']
    """
    catalogue = references()
    if name not in catalogue.index:
        if not Path(name).suffix and not Path(name).exists():
            raise InputError(f"{unknown('reference', name, catalogue.index)} Or give the path of a file.")
        return read_reference(name)
    file, colon, member = catalogue.loc[name, "file"].partition(":")
    path = BUNDLED / file if (BUNDLED / file).is_file() else fetch(file)
    panel = read_reference(f"{path}{colon}{member}").rename(columns=_standard_name)
    return 1 - panel if name in UNMETHYLATED_SHARE else panel


def _standard_name(name: str) -> str:
    name = name.removesuffix("_EPIC")
    return _NAMES.get(re.sub(r"[\W_]", "", name.casefold()), name)
