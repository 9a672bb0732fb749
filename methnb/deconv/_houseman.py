"""Houseman's constrained projection."""

import numpy as np
import pandas as pd

from methnb.core import Betas, Deconvolution, mixture_inputs
from methnb.deconv._result import deconvolution
from methnb.errors import choose
from methnb.stats import qp

# The lower bound of each fraction, and the rule for their sum.
CONSTRAINTS = {
    "nonnegative": (0.0, qp.ANY_SUM),
    "at_most_one": (0.0, qp.AT_MOST_ONE),
    "one": (0.0, qp.ONE),
    "none": (-np.inf, qp.ANY_SUM),
}


def houseman(betas: Betas, reference: pd.DataFrame, *, constraint: str = "nonnegative") -> Deconvolution:
    """Cell fractions by constrained least squares (Houseman et al. 2012).

    For each sample y, minimise ||y - Xw||² over its observed CpGs, where X is the reference (CpGs x cell types).
    `constraint` is "nonnegative" (w ≥ 0, as minfi), "at_most_one" (also Σw ≤ 1, as EpiDISH's CP), "one" (also
    Σw = 1) or "none". Nothing is rescaled afterwards. Unlike minfi, it keeps the constraints with two cell types.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> mixture = (0.7 * reference["Neu"] + 0.3 * reference["NK"]).to_frame("a")
    >>> print(houseman(mixture, reference).fractions.loc["a", "Neu"].round(6))
    0.7
    """
    lower, total = choose("constraint", constraint, CONSTRAINTS)
    inputs = mixture_inputs(betas, reference)
    fractions = qp.constrained_least_squares(inputs.reference, inputs.mixtures, lower=lower, total=total)
    return deconvolution("houseman", inputs, fractions, {"constraint": constraint}, raw_sum=fractions.sum(axis=1))
