"""The simulation findings of Li and Kuan (2025), each beside what a grid measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from methnb.evaluate.csdm_grid import ENSEMBLES, PAPER_METHODS
from methnb.evaluate.csdm_metrics import RUN, mean_scores, paper_scores

ALPHA = 0.05
PUBLISHED_FDR = {("hire", 100): 0.0684, ("hire", 200): 0.0612, ("tca", 100): 0.0589}
YES, NO, OPEN, NOT_RUN = "yes", "no", "unclear", "not run"
Outcome = tuple[str, str]  # what was measured, and the verdict
_ABSENT: Outcome = ("", NOT_RUN)


def fdr_beside_paper(scores: pd.DataFrame) -> pd.DataFrame:
    """The mean empirical FDR of a 450k grid by method and sample size, with the published one where there is one."""
    table = mean_scores(scores, ["method", "n_samples"])[["fdr", "fdr_se", "runs"]]
    table = table.loc[table.index.unique("method")]
    published = [
        str(PUBLISHED_FDR.get((name, n), "controlled" if name in PAPER_METHODS and n in (100, 200) else "–"))
        for name, n in table.index
    ]
    return table.assign(published=published)


def paper_findings(
    scores: pd.DataFrame, epic: pd.DataFrame | None = None, times: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each published finding, our figures, and whether they agree, from grids at FDR 0.05.

    `scores` is of the 450k design, `epic` of the EPIC settings, and `times` from `time_grid`. A difference counts
    when its 95% interval over the simulated studies excludes 0, paired where methods saw the same study.
    """
    rows, nulls = paper_scores(scores), paper_scores(scores, effects=False)
    five, seven = list(PAPER_METHODS), [*PAPER_METHODS, "minpv", "avepv"]
    plain, sizes, ratios = _only(rows, method="celldmc"), sorted(set(rows["n_samples"])), sorted(set(rows["snr"]))
    rare, faint = _only(rows, cell_type=["CD4T", "Mono"]), _only(rows, cell_type="Epi", snr=ratios[:1])
    found = {
        "Sensitivity rises with a type's fraction (CellDMC)": _leads(
            plain, "sensitivity", "Epi", ["CD4T", "Mono"], "cell_type"
        ),
        "Sensitivity rises with SNR (CellDMC)": _leads(plain, "sensitivity", ratios[-1], ratios[:1], "snr"),
        "Sensitivity rises with n (CellDMC)": _leads(plain, "sensitivity", sizes[-1], sizes[:1], "n_samples"),
        "Specificity exceeds 0.99 for all methods": _least(_only(rows, method=seven), "specificity", 0.99),
        "AUROC exceeds 0.9 for all methods": _least(_only(rows, method=seven), "auroc", 0.9),
        **{
            f"{name.upper()}'s FDR at n = {n} is above 0.05, at {value}": _exceeds(
                _only(rows, method=name, n_samples=n)
            )
            for (name, n), value in PUBLISHED_FDR.items()
        },
        "CellDMC, TOAST and CeDAR control the FDR": _holds(_only(rows, method=["celldmc", "toast", "cedar"]), "fdr"),
        "All control type I error (raw p below 0.05)": _holds(_only(nulls, method=five), "type1_raw"),
        "All control type I error (calls)": _holds(_only(nulls, method=five), "type1_calls"),
        "CeDAR has the best AUROC of the five": _leads(rows, "auroc", "cedar", five),
        "CeDAR is the most sensitive in Epi at the lowest SNR": _leads(faint, "sensitivity", "cedar", five),
        "CellDMC is second there": _leads(faint, "sensitivity", "celldmc", five[:-1]),
        "CeDAR falls behind CellDMC in CD4T and Mono at n = 200": _leads(
            _only(rare, n_samples=200), "sensitivity", "celldmc", ["cedar"]
        ),
        "minpv of all five is best overall (sensitivity)": _leads(rows, "sensitivity", "minpv", seven),
        "minpv M125 is more sensitive than each member": _leads(
            rows, "sensitivity", "minpv_M125", ENSEMBLES["minpv_M125"][1]
        ),
        "avepv is less sensitive than minpv": _leads(rows, "sensitivity", "minpv", ["avepv"]),
        "avepv has a lower FDR than minpv": _leads(rows, "fdr", "minpv", ["avepv"]),
        "avepv has the highest AUROC": _leads(rows, "auroc", "avepv", seven),
    }
    if epic is not None:
        found |= _epic_findings(rows, paper_scores(epic))
    if times is not None:
        found |= _speed_findings(times)
    return pd.DataFrame(
        [(claim, *outcome) for claim, outcome in found.items()], columns=["published", "ours", "agrees"]
    )


def _epic_findings(tissue: pd.DataFrame, rows: pd.DataFrame) -> dict[str, Outcome]:
    def gain(method: str, setting: int, **where: Any) -> Outcome:
        chosen = _only(rows, method=method, **({"cell_type": ["CD4T", "CD8T"]} | where))
        return _leads(chosen, "sensitivity", f"epic_{setting}b", [f"epic_{setting}a"], "scenario")

    both = _only(pd.concat([tissue.assign(scenario="450k"), rows.assign(scenario="EPIC")]), method="hire")
    text, helps = gain("cedar", 2)
    return {
        "EPIC: HIRE's FDR is worse than on 450k": _leads(both, "fdr", "EPIC", ["450k"], "scenario"),
        "EPIC: minpv of all five exceeds the FDR": _exceeds(_only(rows, method="minpv")),
        "EPIC: minpv without HIRE controls it": _holds(
            _only(rows, method=["minpv_M12", "minpv_M124", "minpv_M125"]), "fdr"
        ),
        "EPIC: shared effects help CeDAR in CD4T in setting 1": gain("cedar", 1, cell_type="CD4T"),
        "EPIC: they help CeDAR in CD8T in setting 1 at n = 200": gain("cedar", 1, cell_type="CD8T", n_samples=200),
        "EPIC: they do not help CeDAR's T cells in setting 2": (text, {YES: NO, NO: YES}.get(helps, helps)),
        "EPIC: they help HIRE's T cells in setting 1": gain("hire", 1),
        "EPIC: they help HIRE's T cells in setting 2": gain("hire", 2),
    }


def _speed_findings(times: pd.DataFrame) -> dict[str, Outcome]:
    """The paper timed the R programs, so these are shown without a verdict."""
    times, other = _only(times, method=list(PAPER_METHODS)), "other programs"
    largest = _only(times, n_cpgs=times["n_cpgs"].max(), n_samples=times["n_samples"].max())
    seconds = "; ".join(f"{row.method} {row.seconds:.2g} s per {row.per}" for row in largest.itertuples())
    powers = []
    for name, part in _only(times, method=["celldmc", "tca", "cedar"]).groupby("method", sort=False):
        if min(part["n_cpgs"].nunique(), part["n_samples"].nunique()) > 1:
            sizes = np.log(part[["n_cpgs", "n_samples"]]).assign(constant=1.0)
            cpgs, samples, _ = np.linalg.lstsq(sizes, np.log(part["seconds"]))[0]
            powers.append(f"{name} CpGs^{cpgs:.1f} n^{samples:.1f}")
    return {
        "TOAST is the fastest, and HIRE by far the slowest": (seconds, other) if seconds else _ABSENT,
        "Time is linear in CpGs, and flat in n except for CeDAR": ("; ".join(powers), other) if powers else _ABSENT,
    }


def _only(rows: pd.DataFrame, **where: Any) -> pd.DataFrame:
    for column, values in where.items():
        rows = rows[rows[column].isin(values if isinstance(values, list) else [values])]
    return rows


def _by_run(rows: pd.DataFrame, metric: str, column: str = "method") -> pd.DataFrame:
    return rows.pivot_table(metric, [key for key in RUN if key != column], column, sort=False)


def _means(table: pd.DataFrame) -> str:
    return "; ".join(
        f"{name:{'g' if isinstance(name, float) else ''}}: {mean:.3f}" for name, mean in table.mean().items()
    )


def _all_positive(differences: pd.DataFrame) -> str:
    mean, margin = differences.mean(), stdtrit(differences.count() - 1, 0.975) * differences.sem()
    return NO if (mean < -margin).any() else YES if (mean > margin).all() else OPEN


def _leads(rows: pd.DataFrame, metric: str, first: Any, others: Sequence[Any], column: str = "method") -> Outcome:
    table = _by_run(rows, metric, column)
    others = [name for name in others if name != first and name in table]
    if first not in table or not others or (table := table[[first, *others]].dropna()).empty:
        return _ABSENT
    return _means(table), _all_positive(table[others].rsub(table[first], axis=0))


def _exceeds(rows: pd.DataFrame) -> Outcome:
    table = _by_run(rows, "fdr")
    return _ABSENT if table.empty else (_means(table), _all_positive(table - ALPHA))


def _holds(rows: pd.DataFrame, metric: str) -> Outcome:
    """A rate may equal its level, so it holds unless it is shown to exceed it."""
    table = _by_run(rows, metric)
    if table.empty:
        return _ABSENT
    return _means(table), NO if _all_positive(ALPHA - table) == NO else YES if (table.count() > 1).all() else OPEN


def _least(rows: pd.DataFrame, metric: str, limit: float) -> Outcome:
    """Judged at the lowest point of all the curves."""
    keys = ["method", "cell_type", "n_samples", "snr"]
    if rows.empty:
        return _ABSENT
    name, cell_type, n, snr = lowest = rows.groupby(keys)[metric].mean().idxmin()
    values = _only(rows, **dict(zip(keys, lowest, strict=True)))[[metric]]
    text = f"lowest {values[metric].mean():.3f} ({name}, {cell_type}, n = {n}, SNR {snr:g})"
    return text, _all_positive(values - limit)
