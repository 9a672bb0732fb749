"""The steps that notebooks share. Those named `*_section` write to a `Report`."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "agreement": "agreement_section rank_correlations",
        "bulk": "bulk_section cell_adjusted_betas",
        "cell_types": "cell_type_section check_feasible check_methods export_section pathway_evidence run_methods",
        "cohort": "Cohort add_fractions filter_probes load_cohort",
        "composition": "composition_section composition_tests",
        "pathways": "check_pathway_parameters pathway_section",
        "plan": "Analysis data_section plan_analyses",
        "worth": "permutation_section power_section",
    },
)
