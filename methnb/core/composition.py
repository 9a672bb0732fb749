"""Describing and regrouping cell fractions before they enter a model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from methnb.core.design import Names, as_names
from methnb.errors import InputError, unknown


def describe_fractions(fractions: pd.DataFrame) -> pd.DataFrame:
    """For each cell type: mean, SD, share of zeros, and the other type that it correlates with most."""
    correlation = fractions.corr().where(~np.eye(fractions.shape[1], dtype=bool))
    nearest = correlation.abs().fillna(-1).idxmax()
    strength = pd.Series([correlation.loc[pair] for pair in nearest.items()], nearest.index)
    return pd.DataFrame(
        {
            "mean": fractions.mean(),
            "sd": fractions.std(),
            "share_zero": (fractions == 0).mean(),
            "most_correlated_with": nearest.where(strength.notna()),
            "correlation": strength,
        }
    ).rename_axis("cell_type")


def merge_cell_types(
    fractions: pd.DataFrame, merge: Mapping[str, Sequence[str]] | None = None, *, drop: Names = None
) -> pd.DataFrame:
    """Sum cell types under a new name, and drop others. Dropping rescales each row to its former sum.

    >>> fractions = pd.DataFrame({"Neu": [0.5], "Eos": [0.1], "NK": [0.4]})
    >>> merge_cell_types(fractions, {"Gran": ["Neu", "Eos"]}).to_dict("records")
    [{'Gran': 0.6, 'NK': 0.4}]
    """
    parts = [(part, name) for name, members in (merge or {}).items() for part in members]
    named = [*(part for part, _ in parts), *as_names(drop)]
    for part in named:
        if part not in fractions.columns:
            raise unknown("cell type", part, fractions.columns)
        if named.count(part) > 1:
            raise InputError(f"Cell type {part!r} is merged or dropped twice.")
    kept = fractions.drop(columns=as_names(drop))
    kept = kept.mul(fractions.sum(axis=1) / kept.sum(axis=1), axis=0)
    return kept.rename(columns=dict(parts)).T.groupby(level=0, sort=False).sum(min_count=1).T


def fraction_covariates(fractions: pd.DataFrame) -> pd.DataFrame:
    """The fractions that can stand beside an intercept: all that vary, but for the most abundant."""
    rest = fractions.drop(columns=fractions.mean().idxmax())
    return rest.loc[:, rest.std() > 0]
