"""Marker CpGs and references from sorted cells: betas (CpGs x samples) with a label for each sample."""

from collections.abc import Callable

import pandas as pd

from methnb.markers._dual_net import dual_net
from methnb.markers._elastic_net import glmnet_preselect, multi_glmnet, pairwise_glmnet
from methnb.markers._forest import rf_preselect, rfe_preselect
from methnb.markers._reference import build_reference, describe_library, extend_library
from methnb.markers._tests import marker_sets, one_vs_all_limma, one_vs_all_ttest, pairwise_limma
from methnb.markers._variable import highly_variable, most_variable

# Each is called as method(betas, labels).
METHODS: dict[str, Callable[..., pd.Index]] = {
    "one_vs_all_ttest": one_vs_all_ttest,
    "one_vs_all_limma": one_vs_all_limma,
    "pairwise_limma": pairwise_limma,
    "pairwise_glmnet": pairwise_glmnet,
    "multi_glmnet": multi_glmnet,
    "glmnet_preselect": glmnet_preselect,
    "rf_preselect": rf_preselect,
    "rfe_preselect": rfe_preselect,
    "highly_variable": highly_variable,
    "dual_net": dual_net,
}

__all__ = [
    "METHODS", "build_reference", "describe_library", "dual_net", "extend_library", "glmnet_preselect",
    "highly_variable", "marker_sets", "most_variable", "multi_glmnet", "one_vs_all_limma", "one_vs_all_ttest",
    "pairwise_glmnet", "pairwise_limma", "rf_preselect", "rfe_preselect",
]  # fmt: skip
