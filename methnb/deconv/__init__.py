"""Cell fractions from betas (CpGs x samples)."""

from collections.abc import Callable

from methnb.core import Deconvolution
from methnb.deconv._aric import aric
from methnb.deconv._cbs import cbs
from methnb.deconv._hepidish import hepidish
from methnb.deconv._houseman import houseman
from methnb.deconv._methylresolver import methylresolver
from methnb.deconv._purity import Purity, purify, purity
from methnb.deconv._reffree import csdeconv, match_components, reffree
from methnb.deconv._rpc import rpc
from methnb.deconv._scores import class_probabilities, enrichment_scores

# Each is called as method(betas, reference).
METHODS: dict[str, Callable[..., Deconvolution]] = {
    "houseman": houseman,
    "rpc": rpc,
    "cbs": cbs,
    "methylresolver": methylresolver,
    "aric": aric,
}
# Each is called as method(betas, n_cell_types).
REFERENCE_FREE: dict[str, Callable[..., Deconvolution]] = {"reffree": reffree, "csdeconv": csdeconv}

__all__ = [
    "METHODS", "REFERENCE_FREE", "Purity", "aric", "cbs", "class_probabilities", "csdeconv", "enrichment_scores",
    "hepidish", "houseman", "match_components", "methylresolver", "purify", "purity", "reffree", "rpc",
]  # fmt: skip
