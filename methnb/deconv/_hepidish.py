"""Hierarchical deconvolution (HEpiDISH)."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from methnb.core import Betas, Deconvolution
from methnb.errors import InputError, choose, listing, unknown


def hepidish(
    betas: Betas,
    coarse: pd.DataFrame,
    fine: pd.DataFrame,
    *,
    split: str = "IC",
    method: str | Callable[..., Deconvolution] = "rpc",
    **options: Any,
) -> Deconvolution:
    """Cell fractions from two references, where `fine` subdivides the type `split` of `coarse` (Zheng et al. 2018).

    `method` (a name in `METHODS`, or such a function) runs with `options` once on each reference. The fraction of
    `split` is then shared out by the fine fractions; nothing is renormalised. The diagnostics are the coarse fit's,
    followed by the fine fit's as `fine_*`. `details` holds both results.

    >>> import methnb as mn
    >>> fine = mn.datasets.reference("blood_450k")
    >>> coarse = pd.DataFrame({"Epi": 1 - fine["NK"], "IC": fine["Neu"]})
    >>> hepidish(fine[["Neu"]], coarse, fine).fractions.round(6).loc["Neu", ["Epi", "Neu"]].tolist()
    [0.0, 1.0]
    """
    from methnb.deconv import METHODS

    fit = method if callable(method) else choose("deconvolution method", method, METHODS)
    outer = fit(betas, coarse, **options)
    if split not in outer.fractions:
        raise unknown("cell type to split", split, outer.fractions.columns)
    inner = fit(betas, fine, **options)
    kept, share = outer.fractions.drop(columns=split), outer.fractions[split]
    if len(twice := kept.columns.intersection(inner.fractions.columns)):
        raise InputError(f"Both references have {listing(twice)}. The fine one must hold only subtypes of {split!r}.")
    parts = inner.fractions.mul(share, axis=0)
    parts[share == 0] = 0.0  # whether or not the fine fit found anything
    diagnostics = outer.diagnostics.join(inner.diagnostics.add_prefix("fine_"))
    if "reason" in diagnostics:
        unexplained = parts.isna().any(axis=1) & (diagnostics["reason"] == "")
        diagnostics["reason"] = diagnostics["reason"].mask(unexplained, diagnostics["fine_reason"])
    overlaps = [result.details.get("marker_overlap", pd.Series(dtype=float)) for result in (outer, inner)]
    return Deconvolution(
        method="hepidish",
        fractions=pd.concat([kept, parts], axis=1),
        diagnostics=diagnostics,
        parameters={"split": split, "method": outer.method, **outer.parameters},
        details={"marker_overlap": pd.concat(overlaps), "coarse": outer, "fine": inner},
        notes=list(dict.fromkeys(outer.notes + inner.notes)),
    )
