"""Figures and widgets. A plot draws on the axes it is given, or makes a figure; it never shows or saves.

The modules load on first use, as in `mn.plot.ewas.volcano`.
"""

import importlib.util
from types import ModuleType

from methnb.plot.style import palette, panels

__all__ = ["palette", "panels"]


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
