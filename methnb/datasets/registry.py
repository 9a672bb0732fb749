"""Public files that are downloaded on demand, each pinned by its checksum."""

import functools
from pathlib import Path

import pandas as pd

from methnb.datasets.download import download
from methnb.errors import unknown


@functools.cache
def _registry() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("registry.tsv"), sep="\t", index_col="file")


def files() -> pd.DataFrame:
    """Each downloadable file, with its checksum, address, licence and credit."""
    return _registry().copy()


def fetch(file: str) -> Path:
    """The local path of a file in `files()`, such as "cohorts/GSE42861small.RData"."""
    if file not in _registry().index:
        raise unknown("data file", file, _registry().index)
    return download(_registry().loc[file, "url"], file, _registry().loc[file, "sha256"])
