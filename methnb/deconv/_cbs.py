"""CIBERSORT's support vector regression, as EpiDISH runs it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, Deconvolution, mixture_inputs
from methnb.deconv._result import clip_and_rescale, fit_samples, grid, least_error
from methnb.errors import InputError, listing
from methnb.stats.svr import nu_svr

NUS = (0.25, 0.5, 0.75)


def cbs(
    betas: Betas, reference: pd.DataFrame, *, nu: float | Sequence[float] = NUS, unscale: bool = False
) -> Deconvolution:
    """Cell fractions by linear nu-support vector regression (Newman et al. 2015).

    The sample and each cell type of the reference are standardised over the sample's observed CpGs. Negative slopes
    become 0, the rest are scaled to sum to 1, and the `nu` that reconstructs the sample best is kept. Standardising
    inflates the types whose reference values spread most; `unscale=True` removes that bias. This is the exact
    optimum, which the original's libsvm only nears. The diagnostics add `nu` and `raw_sum`.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> mixture = (0.7 * reference["Neu"] + 0.3 * reference["NK"]).to_frame("a")
    >>> print(cbs(mixture, reference, unscale=True).fractions.loc["a", "Neu"].round(4))
    0.7
    """
    nus, inputs = grid("nu", nu, 0, 1), mixture_inputs(betas, reference)
    if (flat := np.ptp(inputs.reference, axis=0) == 0).any():
        raise InputError(f"CBS cannot standardise {listing(inputs.cell_types[flat])}, which is the same at every CpG.")
    parameters = {"nu": nus.tolist(), "unscale": unscale}
    return fit_samples("cbs", inputs, partial(_fit, nus, unscale), parameters, ["nu", "raw_sum"])


def _fit(nus: np.ndarray, unscale: bool, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[float]]:
    spreads, spread = np.maximum(x.std(axis=0, ddof=1), 1e-12), y.std(ddof=1)
    slopes = nu_svr(x / spreads, y / spread, np.ones(len(y)), nus)
    plain = slopes * spread / spreads
    candidates = clip_and_rescale(plain if unscale else slopes)
    best = least_error(x, y, candidates)
    return candidates[best], [nus[best], np.maximum(plain[best], 0).sum()]
