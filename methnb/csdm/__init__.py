"""Cell-type-specific differential methylation."""

from collections.abc import Callable

from methnb.core import CellTypeResult
from methnb.csdm._adaptive import adaptive
from methnb.csdm._cedar import cedar, cedar_rule
from methnb.csdm._celldmc import celldmc
from methnb.csdm._ensemble import avepv, minpv
from methnb.csdm._hire import hire
from methnb.csdm._tca import tca
from methnb.csdm._tca_tensor import tca_tensor, tcareg
from methnb.csdm._toast import toast, toast_contrast

# Each is called as method(betas, samples, fractions, phenotype=, control=, case=, covariates=, cell_covariates=).
METHODS: dict[str, Callable[..., CellTypeResult]] = {
    "celldmc": celldmc,
    "tca": tca,
    "hire": hire,
    "toast": toast,
    "cedar": cedar,
    "adaptive": adaptive,
}
# Each is called on a list or mapping of those methods' results.
ENSEMBLES: dict[str, Callable[..., CellTypeResult]] = {"minpv": minpv, "avepv": avepv}

__all__ = [
    "ENSEMBLES", "METHODS", "adaptive", "avepv", "cedar", "cedar_rule", "celldmc", "hire", "minpv", "tca", "tca_tensor",
    "tcareg", "toast", "toast_contrast",
]  # fmt: skip
