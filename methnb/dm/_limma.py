"""Moderated t-tests on M-values."""

from typing import Any

import pandas as pd

from methnb.core import Betas, Names, SiteResult
from methnb.dm._linear import linear_test


def limma(
    betas: Betas,
    samples: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    fractions: pd.DataFrame | None = None,
    subject: str | None = None,
    scale: str = "m",
    adjust: str = "BH",
) -> SiteResult:
    """Test each CpG (row of `betas`) by least squares with a moderated variance (Smyth 2004).

    The response is M = log₂(β/(1 - β)), with β clipped to [1e-5, 1 - 1e-5] as in RnBeads, or β itself with
    `scale="beta"`. `fractions` (samples x cell types) adjusts for composition; the most abundant type is left out.
    `subject` names the column that pairs the samples: each subject gets a level of its own, so the phenotype is
    compared within subjects. `adjust` is "BH", or a q-value: "storey", "siggenes" or "slim".

    In the table, `coefficient` and `se` are the model's, on that scale. `difference` is case minus control (or the
    slope) of the plain betas, paired if the test is, without other adjustment. `statistic` is t, or F for
    `case="any"`. Unlike RnBeads, it leaves untested CpGs out of the FDR. `details` has the prior's variance and
    degrees of freedom.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> limma(betas, samples, phenotype="disease", control="control", fractions=fractions).contrast
    'case minus control'
    """
    model = {"phenotype": phenotype, "control": control, "case": case, "covariates": covariates, "subject": subject}
    return linear_test("limma", betas, samples, shrink=True, adjust=adjust, scale=scale, fractions=fractions, **model)
