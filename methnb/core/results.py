"""What the methods return. Each result carries its notes: what was dropped, converted or doubtful."""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from methnb.errors import InputError, count
from methnb.stats.ols import REASONS


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    method: str
    parameters: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # what only this method has; see its docstring
    notes: list[str] = field(default_factory=list)

    def headline(self) -> str:
        raise NotImplementedError

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join([self.headline(), self.summary().to_string(float_format="{:.3g}".format), *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = self.summary().to_html(float_format="{:.3g}".format)
        return f"<div class='tex2jax_ignore'><b>{html.escape(self.headline())}</b>{table}<ul>{notes}</ul></div>"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Deconvolution(Result):
    """`fractions` is samples x cell types; `diagnostics` has one row for each sample."""

    fractions: pd.DataFrame
    diagnostics: pd.DataFrame

    def headline(self) -> str:
        return f"{self.method}: {count(self.fractions.shape[1], 'cell type')} in {count(len(self.fractions), 'sample')}"

    def summary(self) -> pd.DataFrame:
        return self.fractions.agg(["mean", "std", "min", "max"]).T


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CellTypeResult(Result):
    """One contrast, tested in each cell type. The frames are CpGs x cell types.

    `fdr` is the smallest level at which `rule` makes the call. Either `pvalue` or `posterior` (of an effect) is
    None; with a posterior comes `log_null`, the natural log of the probability of no effect. `cpgs` gives each
    CpG's number of samples `n`, and the `reason` if it was not tested.
    """

    contrast: str
    rule: str
    effect: pd.DataFrame
    se: pd.DataFrame
    fdr: pd.DataFrame
    cpgs: pd.DataFrame
    pvalue: pd.DataFrame | None = None
    posterior: pd.DataFrame | None = None
    log_null: pd.DataFrame | None = None

    @property
    def null_evidence(self) -> pd.DataFrame:
        """The p-value, or else the probability of no effect: small is strong, whatever the method."""
        return self.pvalue if self.log_null is None else np.exp(self.log_null)

    @property
    def ranking(self) -> pd.DataFrame:
        """Ordered as `null_evidence` is, but without the ties that underflow makes."""
        return self.pvalue if self.log_null is None else self.log_null

    def calls(self, alpha: float = 0.05) -> pd.DataFrame:
        """True where `fdr` < alpha."""
        return self.fdr < check_level(alpha)

    def to_frame(self, *, categorical: bool = False) -> pd.DataFrame:
        """One row for each CpG and cell type. `categorical` labels take a fraction of the memory."""
        rows, types = self.fdr.shape
        size = rows * types
        labels = {
            "method": (np.zeros(size, np.int8), pd.Index([self.method])),
            "contrast": (np.zeros(size, np.int8), pd.Index([self.contrast])),
            "cpg": (np.arange(rows, dtype=np.int32).repeat(types), self.fdr.index),
            "cell_type": (np.tile(np.arange(types, dtype=np.int16), rows), self.fdr.columns),
        }
        table = {
            name: pd.Categorical.from_codes(codes, values) if categorical else values.take(codes)
            for name, (codes, values) in labels.items()
        }
        for name in ("effect", "se", "pvalue", "posterior", "fdr"):
            frame = getattr(self, name)
            table[name] = np.full(size, np.nan) if frame is None else frame.to_numpy().flatten()
        return pd.DataFrame(table, copy=False)

    def headline(self) -> str:
        return f"{self.method}, {self.contrast}: {count(len(self.fdr), 'CpG')}; {self.rule}"

    def summary(self) -> pd.DataFrame:
        calls = self.calls()
        return pd.DataFrame(
            {
                "tested": self.fdr.notna().sum(),
                "called at 0.05": calls.sum(),
                "higher": (calls & (self.effect > 0)).sum(),
                "lower": (calls & (self.effect < 0)).sum(),
            }
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SiteResult(Result):
    """One contrast, tested at each site. `table` has difference, statistic, pvalue and fdr, where the method does."""

    contrast: str
    rule: str
    table: pd.DataFrame

    def calls(self, alpha: float = 0.05) -> pd.Series:
        """True where `fdr` < alpha. A method without p-values keeps the calls of its own rule in `called`."""
        return self.table["fdr"] < check_level(alpha) if "fdr" in self.table else self.table["called"]

    def headline(self) -> str:
        return f"{self.method}, {self.contrast}: {count(len(self.table), 'site')}; {self.rule}"

    def summary(self) -> pd.DataFrame:
        difference = self.table["difference"][self.calls()]
        counts = {"called": len(difference), "higher": (difference > 0).sum(), "lower": (difference < 0).sum()}
        return pd.DataFrame(counts, ["sites"])


def check_level(alpha: float) -> float:
    if not 0 < alpha <= 1:
        raise InputError(f"A significance level lies between 0 and 1, such as 0.05; got {alpha}.")
    return alpha


def explain_untested(status: np.ndarray, notes: list[str], reasons: tuple[str, ...] = REASONS) -> pd.Categorical:
    """Turn status codes (0 for tested) into a column of reasons, and count each reason in the notes."""
    for code, number in enumerate(np.bincount(status)):
        if code and number:
            notes.append(f"Did not test {count(number, 'CpG')}: {reasons[code]}.")
    return pd.Categorical.from_codes(status, list(reasons))
