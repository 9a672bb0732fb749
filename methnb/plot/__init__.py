"""Figures and widgets, as in `mn.plot.ewas.volcano`.

A plot draws on the axes it is given, or makes a figure; it never shows or saves.
"""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(__name__, {"style": "palette panels"})
