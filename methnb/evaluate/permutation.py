"""What a method finds in a study's own data when the labels mean nothing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import CellTypeResult, Matrix, SiteResult, join_samples
from methnb.core.checks import check_ids
from methnb.core.results import Result, check_level
from methnb.core.variables import as_levels, find_column
from methnb.errors import InputError, InputWarning, count, warn
from methnb.evaluate.power import BULK
from methnb.evaluate.tables import wide
from methnb.stats.tails import inflation

ANY_CELL_TYPE = "all"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PermutationCheck(Result):
    """`table` has the `calls` and the `inflation` λ of each `run` and `cell_type`. Run 0 has the real labels.

    λ is NaN for a method without p-values. A bulk method has the one cell type "bulk".
    """

    table: pd.DataFrame
    n_sites: int
    alpha: float

    @property
    def calls(self) -> pd.DataFrame:
        """Runs x cell types, with their sum as "all" where there are several."""
        calls = wide(self.table.set_index(["run", "cell_type"])["calls"])
        return calls.assign(**{ANY_CELL_TYPE: calls.sum(axis=1)}) if calls.shape[1] > 1 else calls

    def headline(self) -> str:
        observed, permuted = self.calls.iloc[0, -1], self.calls.iloc[1:, -1]
        return (
            f"{self.method} makes {count(observed, 'call')} at {count(self.n_sites, 'site')} with the real labels, and "
            f"{permuted.mean():,.1f} on average with permuted ones; {(permuted > 0).sum()} of "
            f"{count(len(permuted), 'permutation')} gave any call"
        )

    def summary(self) -> pd.DataFrame:
        """For each cell type, the real calls beside the permuted ones.

        `chance_share` is the mean of the permuted calls over the real ones, a rough FDR. `pvalue` is the share of
        all runs, the real one included, with at least as many calls as it.
        """
        calls, permuted_rows = self.calls, self.table[self.table["run"] > 0]
        observed, permuted = calls.iloc[0], calls.iloc[1:]
        return pd.DataFrame(
            {
                "observed": observed,
                "permuted_mean": permuted.mean(),
                "permuted_max": permuted.max(),
                "share_with_calls": (permuted > 0).mean(),
                "chance_share": (permuted.mean() / observed.where(observed > 0)).clip(upper=1),
                "pvalue": (calls >= observed).mean(),
                "inflation": self.table[self.table["run"] == 0].set_index("cell_type")["inflation"],
                "permuted_inflation": permuted_rows.groupby("cell_type")["inflation"].median(),
            },
            calls.columns,
        )


def permutation_check(
    method: Callable[..., CellTypeResult | SiteResult],
    data: Any,
    samples: pd.DataFrame,
    *inputs: Any,
    phenotype: str,
    permutations: int = 20,
    alpha: float = 0.05,
    max_cpgs: int | None = 20_000,
    within: str | None = None,
    rng: int | np.random.Generator = 0,
    **options: Any,
) -> PermutationCheck:
    """Run `method(data, samples, *inputs, phenotype=phenotype, **options)` with real and with shuffled labels.

    Every call under shuffled labels is false, so these show whether the method's error rate holds for this noise.
    Shuffling also cuts the phenotype's ties to composition, batch and covariates: it cannot reveal confounding.
    `within` names a column, such as a matched pair or a plate, inside whose levels the labels are shuffled.

    All runs use the same `max_cpgs` random CpGs of the betas; None takes all. Read counts are always taken whole.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study(500)
    >>> model = {"phenotype": "disease", "control": "control"}
    >>> permutation_check(mn.csdm.celldmc, betas, samples, fractions, permutations=3, **model).calls.shape
    (4, 7)
    """
    check_level(alpha)
    if not callable(method):
        raise InputError(f"The method must be a function, such as mn.csdm.celldmc, not {method!r}.")
    if permutations < 1 or (max_cpgs is not None and max_cpgs < 1):
        raise InputError("permutations and max_cpgs must be at least 1.")
    random, notes = np.random.default_rng(rng), list[str]()
    if isinstance(data, pd.DataFrame | Matrix) and max_cpgs is not None and len(matrix := check_ids(data)) > max_cpgs:
        notes.append(f"The check uses {max_cpgs:,} random CpGs of the {len(matrix):,}.")
        data = matrix.select(rows=np.sort(random.choice(len(matrix), max_cpgs, replace=False))).frame()
    (samples,) = join_samples(data.columns, {"sample sheet": samples}, notes)
    name = find_column(samples, phenotype)
    labels, groups = samples[name], _exchangeable(samples, name, within)

    def run(order: np.ndarray) -> tuple[CellTypeResult | SiteResult, pd.DataFrame]:
        sheet = samples.copy()
        sheet[name] = labels.iloc[order].set_axis(samples.index)
        result = method(data, sheet, *inputs, phenotype=phenotype, **options)
        return result, _tally(result, alpha)

    order = np.arange(len(samples))
    real, tally = run(order)
    tallies, refusals = [tally], []
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        for _ in range(permutations):
            for group in groups:
                order[group] = random.permutation(group)
            try:
                tallies.append(run(order)[1])
            except InputError as error:  # a shuffle can leave a rare cell type or a batch in one group
                refusals.append(str(error))
    if len(tallies) == 1:
        raise InputError(f"{real.method} refused every permutation: {refusals[0]}")
    if refusals:
        warn(notes, f"Left out {count(len(refusals), 'permutation')} that {real.method} refused: {refusals[0]}")
    return PermutationCheck(
        method=real.method,
        table=pd.concat(tallies, keys=range(len(tallies)), names=["run", "cell_type"]).reset_index(),
        n_sites=len(real.calls(alpha)),
        alpha=alpha,
        parameters={"phenotype": phenotype, "permutations": permutations, "within": within},
        notes=notes,
    )


def _exchangeable(samples: pd.DataFrame, name: Any, within: str | None) -> list[np.ndarray]:
    """The positions of each set of samples that may swap labels. A sample without a label keeps none."""
    labels = as_levels(samples[name], [])
    strata = np.zeros(len(samples)) if within is None else as_levels(samples[find_column(samples, within)], [])
    positions = pd.Series(np.arange(len(samples)), samples.index)
    groups = [
        group.to_numpy() for _, group in positions.groupby(pd.Series(strata, samples.index).where(labels.notna()))
    ]
    if all(labels.iloc[group].nunique() < 2 for group in groups):
        where = "" if within is None else f" within any level of {within!r}"
        raise InputError(f"Column {name!r} does not vary{where}, so there is nothing to permute.")
    return groups


def _tally(result: Any, alpha: float) -> pd.DataFrame:
    if isinstance(result, CellTypeResult):
        calls, pvalues = result.calls(alpha).sum(), result.pvalue
    elif isinstance(result, SiteResult):
        calls, pvalues = pd.Series({BULK: result.calls(alpha).sum()}), result.table.filter(["pvalue"])
    else:
        raise InputError(f"The method must return a result, as those of methnb do, not {type(result).__name__}.")
    lambdas = np.nan if pvalues is None or pvalues.empty else [inflation(column) for column in pvalues.to_numpy().T]
    return pd.DataFrame({"calls": calls, "inflation": lambdas})
