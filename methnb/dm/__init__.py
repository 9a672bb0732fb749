"""Differential methylation of the mixture, from arrays or sequencing."""

from collections.abc import Callable
from functools import partial

from methnb.core import SiteResult
from methnb.dm._bsmooth import bsmooth
from methnb.dm._dmpfinder import dmpfinder
from methnb.dm._dss import dss
from methnb.dm._hmmdm import hmmdm
from methnb.dm._limma import limma
from methnb.dm._methylkit import methylkit
from methnb.dm._methylsig import methylsig
from methnb.dm._radmeth import radmeth
from methnb.dm._signature import signature
from methnb.dm._welch import welch

# Each is called as method(data, samples, phenotype=, control=, case=), on betas or on `Counts`.
Method = Callable[..., SiteResult]
ARRAY_METHODS: dict[str, Method] = {
    "limma": limma,
    "welch": welch,
    "dmpfinder": dmpfinder,
    "dmpfinder_shrink": partial(dmpfinder, shrink=True),
}
COUNT_METHODS: dict[str, Method] = {
    "dss": dss,
    "dss_smooth": partial(dss, smooth=True),
    "methylkit": partial(methylkit, min_samples=2),
    "methylkit_plain": partial(methylkit, min_samples=2, overdispersion=False),
    "methylsig": methylsig,
    "radmeth": radmeth,
    "bsmooth": bsmooth,
    "hmmdm": hmmdm,
}
METHODS = ARRAY_METHODS | COUNT_METHODS
# The settings of Budkina et al. (2023), where they are not those above.
AS_PUBLISHED: dict[str, Method] = {
    "methylkit": partial(methylkit, test="chisq", min_coverage=10, adjust="slim"),
    "methylkit_plain": partial(methylkit, overdispersion=False, min_coverage=10, adjust="slim"),
    "bsmooth": partial(bsmooth, variance="case"),
    "hmmdm": partial(hmmdm, min_posterior=1.0),
}

__all__ = [
    "ARRAY_METHODS", "AS_PUBLISHED", "COUNT_METHODS", "METHODS", "bsmooth", "dmpfinder", "dss", "hmmdm", "limma",
    "methylkit", "methylsig", "radmeth", "signature", "welch",
]  # fmt: skip
