"""Readers and writers. docs/formats.md describes the files."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "convert": "convert_betas convert_counts",
        "counts": "read_count_tables read_counts",
        "idat": "read_idats",
        "matrices": "read_betas read_detection_p read_reference",
        "samples": "read_fractions read_samples",
        "store": "open_store",
        "write": "write_table",
    },
)
