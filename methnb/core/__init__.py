"""The one place that validates and aligns inputs, builds designs, and walks blocks of CpGs."""

from methnb.core.blocks import compute, run_tasks, walk
from methnb.core.checks import check_betas, check_fractions
from methnb.core.composition import describe_fractions, fraction_covariates, merge_cell_types
from methnb.core.design import Design, Names, build_design
from methnb.core.ids import collapse_replicates, join_samples, probe_cpgs
from methnb.core.inputs import BulkInputs, CellInputs, MixtureInputs, bulk_inputs, cell_inputs, mixture_inputs
from methnb.core.matrix import Betas, Matrix, as_matrix
from methnb.core.results import CellTypeResult, Deconvolution, SiteResult, check_level

__all__ = [
    "Betas",
    "BulkInputs",
    "CellInputs",
    "CellTypeResult",
    "Deconvolution",
    "Design",
    "Matrix",
    "MixtureInputs",
    "Names",
    "SiteResult",
    "as_matrix",
    "build_design",
    "bulk_inputs",
    "cell_inputs",
    "check_betas",
    "check_fractions",
    "check_level",
    "collapse_replicates",
    "compute",
    "describe_fractions",
    "fraction_covariates",
    "join_samples",
    "merge_cell_types",
    "mixture_inputs",
    "probe_cpgs",
    "run_tasks",
    "walk",
]
