"""Metrics, grids of simulations, Hobotnica, and checks of what a result is worth."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "csdm_grid": "ENSEMBLES PAPER_METHODS find_methods run_grid time_grid",
        "csdm_metrics": "mean_scores pooled_scores score_calls",
    },
)
