"""Data with known truth. All of it is simulated, and a report that uses it says so."""

from methnb.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "csdm": "SimulatedStudy csdm_study source_for",
        "csdm_scenarios": "PAPER_SCENARIOS SCENARIOS Scenario describe_scenarios",
        "csdm_sources": "blood_cohort bundled_moments cell_moments read_moments real_cohort",
        "example": "example_study",
        "genes": "gene_annotation",
        "mixtures": "LEVELS draw_fractions known_mixtures",
        "profiles": "CELL_TYPES cell_profiles donor_sd draw_donors sorted_cells",
        "rrbs": "rrbs_study",
    },
)
