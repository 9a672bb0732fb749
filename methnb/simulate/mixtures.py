"""Mixtures of known composition, simulated from sorted samples as in Song and Kuan (2022)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from methnb.core import Betas
from methnb.errors import InputError, choose, count, listing
from methnb.markers._sorted import at_least, sorted_cells

Seed = int | np.random.Generator
Share = float | tuple[float, float]

# The share of the non-immune cell type: fixed, or uniform in a range.
LEVELS: dict[str, tuple[Share, ...]] = {
    "range": (0, (0.1, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 0.9)),
    "rare": (0.01, 0.03, 0.05, 0.07, 0.1),
    "very_rare": (0.001, 0.003, 0.005, 0.007, 0.01),
}
MODELS = {"beta": np.positive, "gaussian": expit}  # from the scale on which profiles mix to betas


def draw_fractions(cell_types: Sequence[str], extra: str, share: Share, *, n: int = 30, rng: Seed = 0) -> pd.DataFrame:
    """`n` compositions in which `extra` has `share`, and the other cell types split the rest by a flat Dirichlet.

    >>> draw_fractions(["Neu", "NK"], "Epi", 0.1, n=2)["Epi"].tolist()
    [0.1, 0.1]
    """
    at_least(1, n=n)
    low, high = np.broadcast_to(share, 2)
    if not 0 <= low <= high <= 1:
        raise InputError(f"A share is a number or a range (low, high) between 0 and 1, not {share}.")
    random, others = np.random.default_rng(rng), [name for name in cell_types if name != extra]
    shares = random.uniform(low, high, (n, 1))
    return pd.DataFrame(
        np.hstack([random.dirichlet(np.ones(len(others)), n) * (1 - shares), shares]), None, [*others, extra]
    )


def beta_shapes(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Beta distribution with these moments; NaN where there is none."""
    precision = mean * (1 - mean) / np.where(variance > 0, variance, np.nan) - 1
    precision = np.where(precision > 0, precision, np.nan)
    return mean * precision, (1 - mean) * precision


def mix_profiles(profiles: Sequence[pd.DataFrame], fractions: pd.DataFrame, model: str = "beta") -> np.ndarray:
    """CpGs x (sets · compositions) betas. Each set of profiles is on its model's scale: betas, or logits."""
    return choose("model", model, MODELS)(np.hstack([own[fractions.columns] @ fractions.T for own in profiles]))


def known_mixtures(
    betas: Betas, labels: pd.Series, fractions: pd.DataFrame, *, model: str = "beta", n_sets: int = 20, rng: Seed = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Mix each of `n_sets` simulated donors by each row of `fractions`: betas (CpGs x mixtures) and their truth.

    A donor's value at a CpG has the mean and variance of the sorted samples of that cell type. The "beta" model draws
    it from a Beta distribution (or takes the mean, where none fits) and mixes betas; "gaussian" draws normal logits
    and mixes those. No noise is added. Pass only the CpGs needed, and other samples than built the reference.

    >>> import methnb as mn
    >>> fractions = pd.DataFrame({"Neu": [0.7, 0.2], "NK": [0.3, 0.8]})
    >>> known_mixtures(*mn.simulate.sorted_cells(100, ["Neu", "NK"]), fractions, n_sets=3)[0].shape
    (100, 6)
    """
    choose("model", model, MODELS)
    at_least(1, n_sets=n_sets)
    cells, random = sorted_cells(betas, labels), np.random.default_rng(rng)
    if len(lacking := fractions.columns.difference(cells.types)):
        raise InputError(f"There are no sorted samples of {listing(lacking)}; the labels are {listing(cells.types)}.")
    if (off := ~((fractions >= 0).all(axis=1) & np.isclose(fractions.sum(axis=1), 1))).any():
        raise InputError(f"Fractions must be non-negative and sum to 1, which fails in {count(off.sum(), 'row')}.")
    values = cells.betas.frame()
    groups = (logit(values.clip(1e-4, 1 - 1e-4)) if model == "gaussian" else values).T.groupby(cells.codes)
    mean, variance = groups.mean().to_numpy().T, groups.var().fillna(0).to_numpy().T
    if model == "gaussian":
        draws = mean + np.sqrt(variance) * random.standard_normal((n_sets, *mean.shape))
    else:
        a, b = beta_shapes(mean, variance)
        draws = np.where(a > 0, random.beta(np.nan_to_num(a, nan=1), np.nan_to_num(b, nan=1), (n_sets, *a.shape)), mean)
    mixed = mix_profiles([pd.DataFrame(draw, columns=cells.types) for draw in draws], fractions, model)
    ids = pd.Index([f"mixture_{number + 1}" for number in range(mixed.shape[1])])
    return pd.DataFrame(mixed, values.index, ids), pd.concat([fractions] * n_sets).set_axis(ids)
