"""DNA methylation in mixed tissue.

Matrices are CpGs x samples, everything joins by id, and effects are case minus control.
Subpackages load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from methnb.errors import InputError, InputWarning

if TYPE_CHECKING:
    from methnb import core, csdm, datasets, deconv, dm, enrich, evaluate, io, markers, plot, preprocess, report
    from methnb import simulate, stats, study
    from methnb.core.blocks import compute
    from methnb.core.counts import Counts

__version__ = "0.1.0"
__all__ = [
    "Counts", "InputError", "InputWarning", "compute", "core", "csdm", "datasets", "deconv", "dm", "enrich",
    "evaluate", "io", "markers", "plot", "preprocess", "report", "simulate", "stats", "study",
]  # fmt: skip

_DEFINED_IN = {"Counts": "methnb.core.counts", "compute": "methnb.core.blocks"}


def __getattr__(name: str) -> Any:
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(_DEFINED_IN[name]), name)
    if name in __all__:
        return importlib.import_module(f"methnb.{name}")
    raise AttributeError(f"module 'methnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
