"""Bundled examples, reference panels, pinned downloads and GEO."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "annotation": "probe_annotation",
        "examples": "blood_baseline cortex",
        "genesets": "gene_names gene_sets read_gmt",
        "panels": "reference references",
        "registry": "fetch files",
    },
)
