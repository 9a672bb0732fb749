"""DNA methylation in mixed tissue.

Matrices are CpGs x samples, everything joins by id, and effects are case minus control.
Subpackages load on first use.
"""

from methnb.lazy import exports

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = exports(
    __name__, {"core.blocks": "compute", "core.counts": "Counts", "errors": "InputError InputWarning"}
)
