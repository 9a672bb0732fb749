"""How large an effect must be for a study to find it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas, CellInputs, cell_inputs, fraction_covariates
from methnb.core.checks import check_ids
from methnb.core.results import check_level
from methnb.csdm._linear import fit_cells, tested_contrasts
from methnb.errors import InputError
from methnb.stats.ols import TESTED

BULK = "bulk"
EPIC_THRESHOLD = 9e-8  # Mansell et al. 2019
SD_CPGS = 5000


def residual_sd(betas: Betas, samples: pd.DataFrame, fractions: pd.DataFrame, **model: Any) -> float:
    """The residual SD of the median CpG under CellDMC's model, from up to 5,000 evenly spaced CpGs.

    `model` holds `phenotype` and the other arguments that `mn.csdm.celldmc` takes to describe the design.
    """
    matrix = check_ids(betas)
    some = matrix.select(rows=np.arange(0, len(matrix), -(-len(matrix) // SD_CPGS)))
    inputs = cell_inputs(some, samples, fractions, **model)
    fit = fit_cells(inputs.betas, inputs.model, tested_contrasts(inputs), "Residual SD")
    if not (fit.status == TESTED).any():
        raise InputError("No CpG varies and has enough observed samples, so there is no residual SD.")
    return float(np.sqrt(np.median(fit.variance[fit.status == TESTED])))


def detectable_effects(
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    sd: float = 0.03,
    power: float = 0.8,
    alpha: float = EPIC_THRESHOLD,
    **model: Any,
) -> pd.DataFrame:
    """The smallest effect in each cell type, and in the "bulk", that this design finds with the given power.

    `model` holds `phenotype` and the other arguments that describe the design. `sd` is a CpG's residual SD in betas
    (see `residual_sd`), and `alpha` the level of a two-sided t-test. Effects are case minus control, or per unit.

    `detectable` is for the test of one cell type with the others free, as in CellDMC. `visible_in_bulk` is the effect
    in that type alone that a composition-adjusted bulk test finds, without learning in which type it lies. `possible`
    is False where `detectable` would take a beta beyond [0, 1] over the phenotype's range.

    >>> import methnb as mn
    >>> _, samples, fractions, _ = mn.simulate.example_study()
    >>> table = detectable_effects(samples, fractions, phenotype="disease", control="control")
    >>> table["detectable"].idxmin(), table["detectable"].drop("bulk").idxmin()
    ('bulk', 'Neu')
    """
    inputs = _design_only(samples, fractions, model)
    table = _curve(inputs, [len(inputs.model)], sd, power, alpha).set_index("cell_type")
    weights = inputs.fractions
    return table.assign(mean_fraction=weights.mean(), sd_fraction=weights.std())[
        ["mean_fraction", "sd_fraction", "se", "detectable", "visible_in_bulk", "possible"]
    ]


def planning_curve(
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    n_samples: Sequence[int] | None = None,
    sd: float = 0.03,
    power: float = 0.8,
    alpha: float = EPIC_THRESHOLD,
    **model: Any,
) -> pd.DataFrame:
    """`detectable_effects` for studies of other sizes, whose samples come from the same population as these.

    One row for each of `n_samples` and each cell type. The default sizes run from 50 to 10,000 or more, and include
    the study's own, which the column `own` marks. A variance falls as one over the residual degrees of freedom.

    >>> import methnb as mn
    >>> _, samples, fractions, _ = mn.simulate.example_study()
    >>> planning_curve(samples, fractions, n_samples=[200, 800], phenotype="disease", control="control").shape
    (14, 7)
    """
    inputs = _design_only(samples, fractions, model)
    own, parameters = inputs.model.shape
    if n_samples is None:
        sizes = np.geomspace(max(50, 2 * parameters), max(10_000, 4 * own), 25)
        n_samples = sorted({own, *(int(float(f"{size:.2g}")) for size in sizes)})
    if not len(n_samples) or not min(n_samples) > parameters:
        raise InputError(f"Give n_samples above {parameters}, the number of parameters in the model.")
    return _curve(inputs, n_samples, sd, power, alpha)


def _design_only(samples: pd.DataFrame, fractions: pd.DataFrame, model: dict[str, Any]) -> CellInputs:
    placeholder = pd.DataFrame(0.5, ["any CpG"], getattr(fractions, "index", ["any sample"]))
    inputs = cell_inputs(placeholder, samples, fractions, **model)
    inputs.design.require_one_contrast("The power calculation")
    if BULK in inputs.fractions:
        raise InputError(f"Rename the cell type {BULK!r}: that name stands for the mixture here.")
    return inputs


def _curve(inputs: CellInputs, n_samples: Sequence[int], sd: float, power: float, alpha: float) -> pd.DataFrame:
    if not 0 < sd < 1:
        raise InputError(f"sd is a residual SD in betas, between 0 and 1, such as 0.03; got {sd}.")
    if not check_level(alpha) < power < 1:
        raise InputError(f"power lies between alpha and 1, such as 0.8; got {power}.")
    plain, position = inputs.design.bulk_model()
    bulk = np.column_stack([plain, fraction_covariates(inputs.fractions)])
    in_cells, in_bulk = np.linalg.pinv(inputs.model)[inputs.tested[:, 0]], np.linalg.pinv(bulk)[position]
    se = sd * np.linalg.norm(np.vstack([in_cells, in_bulk]), axis=1)
    showing = np.abs(np.append(in_bulk @ inputs.model[:, inputs.tested[:, 0]], 1))  # of a unit effect, in the bulk test
    parameters = np.append(np.full(len(in_cells), inputs.model.shape[1]), bulk.shape[1])

    own, sizes = len(bulk), np.array(n_samples)[:, None]
    df = sizes - parameters
    se = se * np.sqrt((own - parameters) / df)
    detectable = se * _noncentrality(df, power, alpha)
    return pd.DataFrame(
        {
            "n_samples": sizes.repeat(len(parameters)),
            "cell_type": [*inputs.fractions.columns, BULK] * len(sizes),
            "se": se.ravel(),
            "detectable": detectable.ravel(),
            "visible_in_bulk": (detectable[:, -1:] / showing).ravel(),
            "possible": detectable.ravel() * np.ptp(plain[:, position]) <= 1,
            "own": sizes.repeat(len(parameters)) == own,
        }
    )


def _noncentrality(df: np.ndarray, power: float, alpha: float) -> np.ndarray:
    """The true t at which a two-sided test rejects, in the right direction, with this probability.

    It bisects the power, averaged over quantiles of the estimated SD: SciPy's inverse can stall at extreme df.
    """
    ratios = np.sqrt(special.chdtri(df[..., None], np.arange(0.5, 400) / 400) / df[..., None])
    critical = -special.stdtrit(df[..., None], alpha / 2) * ratios
    low, high = np.zeros(df.shape), critical.max(axis=-1) + 10
    for _ in range(40):
        middle = (low + high) / 2
        enough = special.ndtr(middle[..., None] - critical).mean(axis=-1) > power
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high
