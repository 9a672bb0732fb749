"""Cell-type-specific differential methylation."""

from collections.abc import Callable

from methnb.core import CellTypeResult
from methnb.csdm._cedar import cedar, cedar_rule
from methnb.csdm._celldmc import celldmc
from methnb.csdm._ensemble import avepv, minpv
from methnb.csdm._hire import hire
from methnb.csdm._tca import tca
from methnb.csdm._toast import toast

# Each is called as method(betas, samples, fractions, phenotype=, control=, case=, covariates=, cell_covariates=).
METHODS: dict[str, Callable[..., CellTypeResult]] = {
    "celldmc": celldmc,
    "tca": tca,
    "hire": hire,
    "toast": toast,
    "cedar": cedar,
}
# Each is called on a list or mapping of those methods' results.
ENSEMBLES: dict[str, Callable[..., CellTypeResult]] = {"minpv": minpv, "avepv": avepv}

__all__ = ["ENSEMBLES", "METHODS", "avepv", "cedar", "cedar_rule", "celldmc", "hire", "minpv", "tca", "toast"]
