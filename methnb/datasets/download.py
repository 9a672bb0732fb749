"""The one cache of downloads."""

import os
import sys
from pathlib import Path

import pooch

from methnb.errors import InputError

CHECKOUT_DATA = Path(__file__).parents[2] / "data"


def cache_folder() -> Path:
    """`METHNB_CACHE`; else data/cache in a checkout; else the user's cache folder."""
    default = CHECKOUT_DATA / "cache" if (CHECKOUT_DATA / "profiles").is_dir() else pooch.os_cache("methnb")
    return Path(os.environ.get("METHNB_CACHE") or default).expanduser()


def download(url: str, name: str, sha256: str | None = None, *, retries: int = 2) -> Path:
    """The file at the relative path `name`: from `METHNB_DATA`, else from the cache, else downloaded into the cache.

    A download takes its name only when it is whole, and has the checksum if one is given. Failures raise `InputError`,
    whose cause is the library's error.
    """
    local = Path(os.environ.get("METHNB_DATA", "")).expanduser() / name
    if os.environ.get("METHNB_DATA") and local.is_file():
        if sha256 and pooch.file_hash(str(local)) != sha256:
            raise InputError(f"{local} does not have the expected checksum. Replace it by the file at {url}.")
        return local
    cache = pooch.Pooch(cache_folder(), "", {name: sha256}, urls={name: url}, retry_if_failed=retries)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**20, timeout=60)
    try:
        return Path(cache.fetch(name, downloader=downloader))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {url} ({type(error).__name__}: {str(error)[:120]}). Try again, or put the file at "
            f"{name} in the folder that METHNB_DATA names."
        ) from error
