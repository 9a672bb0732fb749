"""minfi's dmpFinder."""

from typing import Any

import pandas as pd

from methnb.core import Betas, Names, SiteResult
from methnb.dm._linear import linear_test


def dmpfinder(
    betas: Betas,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    subject: str | None = None,
    shrink: bool = False,
    adjust: str = "siggenes",
) -> SiteResult:
    """Test each CpG (row of `betas`) by analysis of variance or regression on the betas, as minfi does.

    `shrink` moderates the variances (Smyth 2004). Without it, a comparison of groups skips every CpG that has a
    missing value. `statistic` is t, whose square is minfi's F, or F itself for `case="any"`; `fdr` is Storey's
    q-value unless `adjust="BH"`. The table, and `covariates` and `subject` (which minfi lacks), are as in `limma`.

    >>> import methnb as mn
    >>> betas, samples, _, _ = mn.simulate.example_study()
    >>> dmpfinder(betas, samples, phenotype="disease", control="control", shrink=True).method
    'dmpfinder_shrink'
    """
    model = {"phenotype": phenotype, "control": control, "case": case, "covariates": covariates, "subject": subject}
    name = "dmpfinder_shrink" if shrink else "dmpfinder"
    return linear_test(name, betas, samples, shrink=shrink, adjust=adjust, as_minfi=True, **model)
