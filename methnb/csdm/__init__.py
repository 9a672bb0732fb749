"""Cell-type-specific differential methylation."""

from collections.abc import Callable

from methnb.core import CellTypeResult
from methnb.csdm._celldmc import celldmc
from methnb.csdm._toast import toast

# Each is called as method(betas, samples, fractions, phenotype=, control=, case=, covariates=, cell_covariates=).
METHODS: dict[str, Callable[..., CellTypeResult]] = {"celldmc": celldmc, "toast": toast}

__all__ = ["METHODS", "celldmc", "toast"]
