"""Robust partial correlations (EpiDISH)."""

from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, Deconvolution, mixture_inputs, walk
from methnb.deconv._result import clip_and_rescale, deconvolution
from methnb.errors import InputError
from methnb.stats.robust import huber_rows


def rpc(betas: Betas, reference: pd.DataFrame, *, max_iter: int = 50) -> Deconvolution:
    """Cell fractions by Huber regression (Teschendorff et al. 2017).

    Each sample is regressed on an intercept and the reference (CpGs x cell types), over its observed CpGs. Negative
    slopes become 0 and the rest are scaled to sum to 1. That hides content which the reference lacks, so the
    diagnostics also give `intercept`, `raw_sum` and `converged`.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> mixture = (0.7 * reference["Neu"] + 0.3 * reference["NK"]).to_frame("a")
    >>> print(rpc(mixture, reference).fractions.loc["a", "Neu"].round(6))
    0.7
    """
    if max_iter < 1:
        raise InputError(f"max_iter must be at least 1, not {max_iter}.")
    inputs = mixture_inputs(betas, reference)
    columns = np.ascontiguousarray(np.vstack([np.ones(len(inputs.cpgs)), inputs.reference.T]))
    fit = partial(huber_rows, columns, max_iter=max_iter, quartile=0.6745, tolerance=1e-4)  # the rule of MASS's rlm
    coefficients, converged = walk(fit, inputs.mixtures, label="RPC")
    slopes = coefficients[:, 1:]
    return deconvolution(
        "rpc",
        inputs,
        clip_and_rescale(slopes),
        {"max_iter": max_iter},
        intercept=coefficients[:, 0],
        raw_sum=np.maximum(slopes, 0).sum(axis=1),
        converged=converged,
    )
