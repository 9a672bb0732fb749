"""Li and Kuan's two ways to combine the results of several methods."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import CellTypeResult
from methnb.core.results import explain_untested
from methnb.csdm._linear import BH_RULE
from methnb.errors import InputError, count, listing, warn
from methnb.stats.fdr import bh

Results = Iterable[CellTypeResult] | Mapping[str, CellTypeResult]

LOG_LEAST, LOG_MOST = np.log(np.finfo(float).smallest_subnormal), -np.finfo(float).epsneg


def minpv(results: Results) -> CellTypeResult:
    """Combine M results by their smallest p-value: 1 - (1 - min p)^M, then BH (Li and Kuan 2025).

    `results` is a list or mapping of results for one contrast; they are joined by CpG and cell type. A Bayesian member
    gives its probability of no effect. Effects are CellDMC's if it is a member, and else the first member's.
    The result inherits the false calls of its most liberal member.

    >>> import methnb as mn
    >>> study = mn.simulate.example_study()[:3]
    >>> members = [f(*study, phenotype="disease", control="control") for f in (mn.csdm.celldmc, mn.csdm.toast)]
    >>> minpv(members).parameters["members"]
    ['celldmc', 'toast']
    """
    return _combine("minpv", results, _smallest)


def avepv(results: Results) -> CellTypeResult:
    """Combine results by the mean of their normal scores: Φ(mean Φ⁻¹(p)), then BH (Li and Kuan 2025).

    It takes what `minpv` takes. Unlike Stouffer's method it has no factor √M, so agreement adds no evidence. A p-value
    of exactly 0 or 1 counts as the nearest number inside, so that no one member decides the result.

    >>> import methnb as mn
    >>> study = mn.simulate.example_study()[:3]
    >>> members = [f(*study, phenotype="disease", control="control") for f in (mn.csdm.celldmc, mn.csdm.toast)]
    >>> avepv(members).contrast
    'case minus control'
    """
    return _combine("avepv", results, _average)


def _smallest(log_p: np.ndarray) -> np.ndarray:
    return 0.0 - np.expm1(len(log_p) * np.log1p(-np.exp(log_p.min(axis=0))))


def _average(log_p: np.ndarray) -> np.ndarray:
    inside = np.where(np.isneginf(log_p), LOG_LEAST, np.minimum(log_p, LOG_MOST))
    return special.ndtr(special.ndtri_exp(inside).mean(axis=0))


def _combine(method: str, results: Results, rule: Callable[[np.ndarray], np.ndarray]) -> CellTypeResult:
    names, members = _members(method, results)
    lead = next((member for member in members if member.method == "celldmc"), members[0])
    cpgs, types, notes = lead.fdr.index, lead.fdr.columns, list[str]()
    for member in members:
        if not cpgs.equals(member.fdr.index):
            cpgs = cpgs.intersection(member.fdr.index, sort=False)
    if cpgs.empty:
        raise InputError(f"The results of {listing(names)} have no CpG in common. Run them on the same betas.")
    if any(len(member.fdr) > len(cpgs) for member in members):
        warn(notes, f"The results cover different CpGs: {method} kept the {count(len(cpgs), 'CpG')} that all have.")

    def aligned(table: pd.DataFrame) -> pd.DataFrame:
        return table if table.index.equals(cpgs) and table.columns.equals(types) else table.loc[cpgs, types]

    tables = [aligned(member.ranking) for member in members]
    pvalue = np.empty((len(types), len(cpgs))).T
    with np.errstate(divide="ignore"):
        for k in range(len(types)):
            columns = np.array([table.iloc[:, k] for table in tables], dtype=np.float64)
            np.log(columns, out=columns, where=np.array([[member.log_null is None] for member in members]))
            pvalue[:, k] = rule(columns)
    untested = np.asarray(np.isnan(pvalue).any(axis=1), dtype=np.int8)
    reasons = explain_untested(untested, notes, ("", "not tested by every member"))
    return CellTypeResult(
        method=method,
        contrast=lead.contrast,
        rule=BH_RULE,
        effect=aligned(lead.effect),
        se=aligned(lead.se),
        pvalue=pd.DataFrame(pvalue, cpgs, types, copy=False),
        fdr=pd.DataFrame(bh(pvalue), cpgs, types, copy=False),
        cpgs=lead.cpgs.reindex(cpgs).assign(reason=reasons),
        parameters={"phenotype": lead.parameters.get("phenotype"), "members": names, "effects_from": lead.method},
        notes=notes,
    )


def _members(method: str, results: Results) -> tuple[list[str], list[CellTypeResult]]:
    given = results.values() if isinstance(results, Mapping) else results
    members = list(given) if isinstance(given, Iterable) else []
    if len(members) < 2 or not all(isinstance(member, CellTypeResult) for member in members):
        raise InputError(f"{method} takes a list or mapping of at least two results, such as those of celldmc and tca.")
    names = [str(name) for name in results] if isinstance(results, Mapping) else [m.method for m in members]
    # Two 0/1 phenotypes both give the contrast "1 minus 0".
    phenotypes = dict.fromkeys(name for member in members if (name := member.parameters.get("phenotype")) is not None)
    for what, seen in (("contrasts", dict.fromkeys(m.contrast for m in members)), ("phenotypes", phenotypes)):
        if len(seen) > 1:
            raise InputError(f"The results test different {what}: {listing(seen)}. Combine those of one contrast.")
    for name, member in zip(names, members, strict=True):
        if len(odd := member.fdr.columns.symmetric_difference(members[0].fdr.columns, sort=False)):
            raise InputError(
                f"The results of {names[0]!r} and {name!r} differ in the cell types {listing(odd)}. "
                "Run them on the same fractions."
            )
    return names, members
