"""Metrics, grids of simulations, Hobotnica, and checks of what a result is worth."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "csdm_findings": "fdr_beside_paper paper_findings",
        "csdm_grid": "ENSEMBLES PAPER_METHODS find_methods run_grid time_grid",
        "csdm_metrics": "mean_scores pooled_scores score_calls",
        "deconv_grid": "Comparison score_trials",
        "deconv_material": "load_material simulated_material",
        "deconv_metrics": "score_fractions",
        "h_score": "HScore hobotnica hobotnica_permuted score_signatures scores_by_precision",
        "permutation": "PermutationCheck permutation_check",
        "power": "detectable_effects planning_curve residual_sd",
    },
)
