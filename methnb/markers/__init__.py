"""Marker CpGs and references from sorted cells: betas (CpGs x samples) with a label for each sample."""

from collections.abc import Callable

import pandas as pd

from methnb.markers._reference import build_reference, describe_library, extend_library
from methnb.markers._tests import marker_sets, one_vs_all_limma, one_vs_all_ttest, pairwise_limma
from methnb.markers._variable import highly_variable, most_variable

# Each is called as method(betas, labels).
METHODS: dict[str, Callable[..., pd.Index]] = {
    "one_vs_all_ttest": one_vs_all_ttest,
    "one_vs_all_limma": one_vs_all_limma,
    "pairwise_limma": pairwise_limma,
    "highly_variable": highly_variable,
}

__all__ = [
    "METHODS", "build_reference", "describe_library", "extend_library", "highly_variable", "marker_sets",
    "most_variable", "one_vs_all_limma", "one_vs_all_ttest", "pairwise_limma",
]  # fmt: skip
