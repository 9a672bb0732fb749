"""The CpGs that vary most over samples, which needs no labels."""

from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, check_betas, walk
from methnb.errors import InputError, choose, count, warn
from methnb.markers._sorted import at_least, block_moments, largest

SCORES = dict.fromkeys(("variance", "log_variance", "cv"))


def most_variable(betas: Betas, *, top: int = 1000, skip: int = 0, score: str = "log_variance") -> pd.Index:
    """The `top` CpGs after the first `skip`, by the variance of ln(1 + beta), as TOAST's findRefinx.

    `score` may also be "variance" (of beta) or "cv" (SD over mean). A CpG with an undefined score comes last.

    >>> most_variable(pd.DataFrame({"a": [0.5, 0.1], "b": [0.6, 0.9]}, ["cg1", "cg2"]), top=1).tolist()
    ['cg2']
    """
    choose("score", score, SCORES)
    at_least(1, top=top)
    at_least(0, skip=skip)
    matrix = check_betas(betas)
    if matrix.shape[1] < 2:
        raise InputError("Ranking CpGs by their variance needs at least two samples.")
    if len(matrix) <= skip:
        raise InputError(f"Skipping {skip:,} of {count(len(matrix), 'CpG')} leaves none. Lower skip.")
    if len(matrix) < skip + top:
        warn([], f"There are only {count(len(matrix) - skip, 'CpG')} to rank, not the {top:,} asked for.")
    (scores,) = walk(partial(_scores, score), matrix, label="Ranking CpGs")
    return matrix.index[largest(scores, skip + top)[skip:]]


def highly_variable(betas: Betas, labels: pd.Series | None = None, *, top: int = 600, skip: int = 600) -> pd.Index:
    """Ranks 601 to 1,200 by the variance of beta, as in Song and Kuan (2022). The labels are not used.

    >>> highly_variable(pd.DataFrame({"a": [0.5, 0.1], "b": [0.6, 0.9]}, ["cg1", "cg2"]), top=1, skip=1).tolist()
    ['cg1']
    """
    return most_variable(betas, top=top, skip=skip, score="variance")


def _scores(score: str, block: np.ndarray) -> tuple[np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log1p(block) if score == "log_variance" else block
        counts, means, squares = block_moments(np.ones((block.shape[1], 1)), values)
        variance = squares / (counts[:, 0] - 1)
        return (np.nan_to_num(np.sqrt(variance) / means[:, 0] if score == "cv" else variance, posinf=0),)
