"""How near estimated cell fractions come to the truth."""

import numpy as np
import pandas as pd

from methnb.core import join_samples
from methnb.errors import InputError, choose, listing

METRICS = ["spearman", "rmse", "smape"]


def score_fractions(fractions: pd.DataFrame, truth: pd.DataFrame, *, within: str = "sample") -> pd.DataFrame:
    """Spearman correlation, RMSE and sMAPE within each "sample" (over cell types) or "cell_type" (over samples).

    Only the cell types of `truth` count, and nothing is renormalised. sMAPE is the mean of 2|p̂ - p|/(|p̂| + |p|), from
    0 to 2, with 0/0 as 0. A missing estimate, or the correlation of a constant, gives NaN.

    >>> truth = pd.DataFrame({"Neu": [0.6], "NK": [0.4]})
    >>> score_fractions(pd.DataFrame({"NK": [0.3], "Neu": [0.7]}), truth).round(2).iloc[0].tolist()
    [1.0, 0.1, 0.22]
    """
    axis = choose("unit", within, {"sample": 1, "cell_type": 0})
    if len(lacking := truth.columns.difference(fractions.columns)):
        raise InputError(f"The estimate lacks {listing(lacking)}; it has {listing(fractions.columns)}.")
    if truth.max(axis=None) > 1.5:
        raise InputError("The true fractions look like percentages. Divide them by 100.")
    (truth,) = join_samples(fractions.index, {"true fractions": truth}, [])
    pair = [fractions.loc[truth.index, truth.columns], truth]
    (ours, true), ranks = (part.to_numpy(float) for part in pair), (part.rank(axis=axis).to_numpy() for part in pair)
    first, second = (part - part.mean(axis, keepdims=True) for part in ranks)
    sums, norms = np.abs(ours) + np.abs(true), np.sqrt((first**2).sum(axis) * (second**2).sum(axis))
    columns = [
        (first * second).sum(axis) / np.where(norms > 0, norms, np.nan),
        np.sqrt(((ours - true) ** 2).mean(axis)),
        (2 * np.abs(ours - true) / np.where(sums == 0, 1, sums)).mean(axis),
    ]
    return pd.DataFrame(np.column_stack(columns), (truth.index if axis else truth.columns).rename(within), METRICS)
