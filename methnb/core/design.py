"""From a sample sheet to the columns of a model: one phenotype, one contrast, and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methnb.core.variables import as_levels, as_variable, find_column, indicators, label, level_key
from methnb.errors import InputError, count, listing, unknown, warn

Names = Sequence[str] | str | None
ANY = "any"


@dataclass(frozen=True)
class Design:
    """Numeric columns for the samples that have every variable. No frame holds an intercept."""

    phenotype: pd.DataFrame  # one column if continuous, else an indicator for each level but the control
    tested: list[int]  # positions in `phenotype`: one, or all for the omnibus test
    covariates: pd.DataFrame
    cell_covariates: pd.DataFrame
    values: pd.Series  # the phenotype itself: text labels, or numbers if continuous
    control: str | None  # None if continuous
    case: str | None  # ANY for the omnibus test; None if continuous
    contrast: str

    @property
    def samples(self) -> pd.Index:
        return self.phenotype.index

    def bulk_model(self) -> tuple[np.ndarray, np.ndarray]:
        """The full-rank design [1, phenotype, covariates], and the positions of its tested columns."""
        parts = [self.phenotype, self.covariates, self.cell_covariates]
        matrix = np.column_stack([np.ones(len(self.samples)), *parts])
        check_rank(matrix, ["intercept", *(name for part in parts for name in part.columns)])
        return matrix, 1 + np.array(self.tested)

    def require_one_contrast(self, method: str) -> None:
        if len(self.tested) > 1:
            raise InputError(f"{method} has no omnibus test. Name one level with case=.")

    def require_groups(self, method: str) -> None:
        if self.control is None:
            raise InputError(f"{method} compares groups, but {self.values.name!r} is continuous. Give control=.")


def as_names(names: Names) -> list[str]:
    """One name, several or none as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def build_design(
    samples: pd.DataFrame,
    notes: list[str],
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
) -> Design:
    """Encode the named columns, after dropping the samples that lack any of them."""
    name = find_column(samples, phenotype)
    mixture, within = ([find_column(samples, c) for c in as_names(names)] for names in (covariates, cell_covariates))
    used = pd.Index([name, *mixture, *within])
    if not used.is_unique:
        raise InputError(f"{listing(used[used.duplicated()])} is named twice among the phenotype and the covariates.")
    columns = {c: as_variable(samples[c], notes) for c in used[1:]}
    values, control = _phenotype(samples[name], control, notes)

    missing = {c: column.isna().to_numpy() for c, column in {name: values, **columns}.items()}
    if (dropped := np.any(list(missing.values()), axis=0)).any():
        lacking = listing([c for c, gaps in missing.items() if gaps.any()])
        if dropped.all():
            raise InputError(f"No sample has a value in all of {lacking}. Fill in or leave out those columns.")
        groups = values[dropped].fillna("no phenotype").value_counts() if control is not None else {}
        by_group = f" ({', '.join(f'{group}: {n}' for group, n in groups.items())})" if len(groups) else ""
        ids = listing(samples.index[dropped])
        warn(notes, f"Dropped {count(dropped.sum(), 'sample')}{by_group} with a missing value in {lacking}: {ids}.")
        values, columns = values[~dropped], {c: column[~dropped] for c, column in columns.items()}

    for c, column in {name: values, **columns}.items():
        if column.nunique() < 2:
            raise InputError(f"Column {c!r} is {label(column.iloc[0])!r} in every usable sample: it must vary.")
    coded, tested, control, case, contrast = _contrast(values, control, case)
    mixture_columns, cell_columns = (_encode([columns[c] for c in names], values.index) for names in (mixture, within))
    return Design(coded, tested, mixture_columns, cell_columns, values, control, case, contrast)


def _phenotype(values: pd.Series, control: Any, notes: list[str]) -> tuple[pd.Series, Any]:
    """The phenotype as labels with its control level, or as numbers with None."""
    if control is not None:
        return as_levels(values, notes), control
    variable = as_variable(values, notes)
    levels = sorted(variable.dropna().unique())
    if pd.api.types.is_numeric_dtype(variable):
        return (as_levels(values, notes), values.dropna().min()) if len(levels) == 2 else (variable, None)
    if len(levels) < 2 or [level_key(level) for level in levels] in (["0", "1"], ["false", "true"]):
        return variable, levels[0] if levels else None
    raise InputError(f"Say which level of {values.name!r} is the control, with control=: {listing(levels, 20)}.")


def _contrast(values: pd.Series, control: Any, case: Any) -> tuple[pd.DataFrame, list[int], Any, Any, str]:
    if control is None:
        if case is not None:
            raise InputError(f"{values.name!r} is taken as continuous, so case= needs control= too.")
        return values.to_frame(), [0], None, None, f"{values.name}: per unit"
    levels = {level_key(level): level for level in sorted(values.unique(), key=str.casefold)}
    if level_key(control) not in levels:
        raise unknown(f"control level of {values.name!r}", control, levels.values())
    control = levels.pop(level_key(control))
    coded = indicators(values, control)
    if level_key(case) not in levels and case in (None, ANY) and len(levels) == 1:
        (case,) = levels.values()
    if case is None:
        raise InputError(
            f"{values.name!r} has more than two levels. Pick the one to compare with {control!r} by case= "
            f"({listing(levels.values(), 20)}), or test them all at once with case='any'."
        )
    if level_key(case) in levels:
        position, case = list(levels).index(level_key(case)), levels[level_key(case)]
        return coded, [position], control, case, f"{case} minus {control}"
    if case != ANY:
        raise unknown(f"case level of {values.name!r}", case, levels.values())
    return coded, list(range(len(levels))), control, ANY, f"{values.name}: any difference"


def _encode(columns: list[pd.Series], index: pd.Index) -> pd.DataFrame:
    parts = []
    for column in columns:
        if pd.api.types.is_numeric_dtype(column):
            parts.append(column.to_frame())
        elif column.is_unique:
            raise InputError(f"Covariate {column.name!r} has another label for every sample. Leave it out.")
        else:
            parts.append(indicators(column))
    return pd.concat(parts, axis=1) if parts else pd.DataFrame(np.empty((len(index), 0)), index)


def check_rank(matrix: np.ndarray, names: Sequence[str], cure: str = "Leave out one of them.") -> None:
    """Refuse a design with no residual degrees of freedom, or name a column that others determine."""
    samples, parameters = matrix.shape
    if samples <= parameters:
        raise InputError(
            f"The model has {parameters} parameters but only {count(samples, 'sample')}, which leaves no degrees of "
            "freedom. Use fewer covariates or cell types."
        )
    if (dependent := first_dependent(matrix)) is not None:
        column, partners = dependent
        if not len(partners):
            raise InputError(f"The model's column {names[column]!r} is 0 in every sample. {cure}")
        raise InputError(
            f"The model's columns are collinear: {names[column]!r} is determined by "
            f"{listing([names[i] for i in partners], 12)}, so their effects cannot be told apart. {cure}"
        )


def first_dependent(matrix: np.ndarray) -> tuple[int, np.ndarray] | None:
    """The first column of a tall matrix that is a combination of earlier ones, and those; None at full rank."""
    norms = np.linalg.norm(matrix, axis=0)
    triangle = np.asarray(np.linalg.qr(matrix / np.where(norms > 0, norms, 1), mode="r"))
    weak = np.flatnonzero(np.abs(np.diag(triangle)) < 1e-7)
    if not len(weak):
        return None
    column = int(weak[0])
    weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
    return column, np.flatnonzero(np.abs(weights) > 1e-6)
