"""Cell fractions from betas (CpGs x samples)."""

from collections.abc import Callable

from methnb.core import Deconvolution
from methnb.deconv._hepidish import hepidish
from methnb.deconv._houseman import houseman
from methnb.deconv._purity import Purity, purify, purity
from methnb.deconv._rpc import rpc

# Each is called as method(betas, reference).
METHODS: dict[str, Callable[..., Deconvolution]] = {"houseman": houseman, "rpc": rpc}

__all__ = ["METHODS", "Purity", "hepidish", "houseman", "purify", "purity", "rpc"]
