"""Reshaping tables of scores."""

import pandas as pd


def wide(values: pd.Series) -> pd.DataFrame:
    """The last level of the index as columns, with rows and columns in the order of their first appearance.

    pandas 2 has `unstack(sort=False)` for this, but it puts values under the wrong labels.

    >>> wide(pd.Series({("z", "b"): 1, ("y", "b"): 2, ("z", "a"): 3, ("y", "a"): 4})).to_dict("split")
    {'index': ['z', 'y'], 'columns': ['b', 'a'], 'data': [[1, 3], [2, 4]]}
    """
    return values.unstack().reindex(index=values.index.droplevel(-1).unique(), columns=values.index.unique(-1))
