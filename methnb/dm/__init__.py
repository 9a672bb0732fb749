"""Differential methylation of the mixture, from arrays or sequencing."""

from collections.abc import Callable

from methnb.core import SiteResult
from methnb.dm._dmpfinder import dmpfinder
from methnb.dm._limma import limma
from methnb.dm._welch import welch

# Each is called as method(data, samples, phenotype=, control=, case=).
METHODS: dict[str, Callable[..., SiteResult]] = {"limma": limma}

__all__ = ["METHODS", "dmpfinder", "limma", "welch"]
