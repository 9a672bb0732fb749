"""The signature of a result."""

import numpy as np
import pandas as pd

from methnb.core import SiteResult
from methnb.errors import InputError


def signature(
    result: SiteResult, *, alpha: float = 0.05, min_difference: float = 0.15, size: int | None = None
) -> pd.Index:
    """The ids of the called sites whose groups differ by at least `min_difference`, best first; at most `size`.

    These are the rules of Budkina et al. (2023), except that ties of the FDR are broken by the raw p-value and not by
    genomic order. Methods without p-values are ranked by the size of their statistic, then of the difference.

    >>> table = pd.DataFrame({"difference": [0.2, -0.3, 0.1], "pvalue": [2e-3, 1e-3, 1e-3], "fdr": 0.01}, list("abc"))
    >>> list(signature(SiteResult(method="mine", contrast="", rule="", table=table)))
    ['b', 'a']
    """
    if not 0 <= min_difference <= 1 or (size is not None and size < 1):
        raise InputError(f"min_difference lies between 0 and 1, and size is positive; got {min_difference} and {size}.")
    small = result.table["difference"].abs() < min_difference - 1e-12
    table = result.table[result.calls(alpha) & ~small]
    keys = [table[name] for name in ("fdr", "combined_pvalue", "pvalue") if name in table]
    keys += [-table[name].abs() for name in ("statistic", "difference") if name in table]
    return table.index[np.lexsort(keys[::-1])[:size]]
