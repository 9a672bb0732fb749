"""The purity filter for sorted cells."""

import numpy as np
import pandas as pd

from methnb import deconv
from methnb.core import Betas, join_samples
from methnb.errors import InputError, unknown
from methnb.preprocess._work import Work, check_share


def filter_purity(
    betas: Betas,
    labels: pd.Series,
    coarse: pd.DataFrame,
    fine: pd.DataFrame | None = None,
    *,
    split: str = "IC",
    minimum: float = 0.95,
) -> pd.DataFrame:
    """Keep the sorted samples in which the labelled cell type has a fraction above `minimum`.

    `labels` names each sample's cell type as the references do. Fractions are HEpiDISH's, from the `coarse` reference
    with its type `split` divided by the `fine` one, or RPC's if there is only one reference.

    >>> import methnb as mn
    >>> reference = mn.datasets.reference("blood_450k")
    >>> filter_purity(reference[["NK", "Neu"]], pd.Series({"NK": "NK", "Neu": "Mono"}), reference).columns.tolist()
    ['NK']
    """
    check_share("minimum", minimum)
    if not isinstance(labels, pd.Series):
        raise InputError("The labels must be a Series of cell types, indexed by sample id.")
    work = Work(betas)
    fit = deconv.rpc(betas, coarse) if fine is None else deconv.hepidish(betas, coarse, fine, split=split)
    (sheet,) = join_samples(work.columns, {"labels": labels.to_frame("label")}, work.notes)
    columns = fit.fractions.columns.get_indexer(sheet["label"])
    if (columns < 0).any():
        raise unknown("cell type", sheet["label"][columns < 0].iloc[0], fit.fractions.columns)
    purity = fit.fractions.reindex(sheet.index).to_numpy()[np.arange(len(sheet)), columns]
    work.notes += fit.notes
    work.keep(np.ones(len(work.index), bool), work.columns.isin(sheet.index))
    work.drop_samples(~(purity > minimum), f"whose labelled cell type has an estimated fraction of {minimum:g} or less")
    return work.frame()
