"""Deconvolution without a reference: RefFreeEWAS, csDeconv, and naming their components."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas, Deconvolution, Matrix, check_betas, join_samples, walk
from methnb.core.design import first_dependent
from methnb.errors import InputError, choose, count, listing, warn
from methnb.markers._sorted import at_least, largest
from methnb.markers._variable import most_variable
from methnb.stats import qp

NO_IDENTITY = "Reference-free components have no cell identity, and other factorisations fit about as well."
LINKAGES = {"complete": 0.5, "ward": 0.25}  # the power of the squared distance; R's ward.D does not square it


def reffree(
    betas: Betas,
    n_cell_types: int,
    *,
    cpgs: Iterable[str] | None = None,
    top: int = 1000,
    iterations: int = 10,
    linkage: str = "complete",
) -> Deconvolution:
    """Components and their fractions by constrained matrix factorisation (RefFreeEWAS; Houseman et al. 2016).

    On `cpgs`, or else the `top` most variable, betas ≈ profiles x fractions', with profiles in [0, 1] and fractions
    that are non-negative and sum to at most 1. It starts from the means of sample clusters (`linkage` "complete" or
    "ward") and alternates `iterations` times, which by default is far from convergence. Missing values are left out.
    `details["profiles"]` is CpGs x components.

    >>> rng = np.random.default_rng(0)
    >>> betas = pd.DataFrame(rng.random((50, 2)) @ [np.linspace(1, 0, 11), np.linspace(0, 1, 11)])
    >>> reffree(betas, 2).fractions.round(1).iloc[[0, -1]].to_numpy().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    matrix = _checked(betas, n_cell_types, iterations)
    choose("linkage", linkage, LINKAGES)
    values = matrix.frame(most_variable(matrix, top=min(top, len(matrix))) if cpgs is None else pd.Index(cpgs).unique())
    factors = _factorise(values, n_cell_types, iterations, linkage)
    return _result("reffree", values, *factors, {"iterations": iterations, "linkage": linkage}, list(matrix.notes))


def csdeconv(
    betas: Betas,
    n_cell_types: int,
    *,
    cpgs: Iterable[str] | None = None,
    top: int = 1000,
    iterations: int = 30,
    bound_negative: bool = False,
) -> Deconvolution:
    """`reffree`, repeated on the CpGs that best tell its components apart (csDeconv; Li and Wu 2019).

    Each iteration regresses every CpG on the fractions and takes, for each component, the 1.2·top/K with the largest
    |t| against the mean of the others; `bound_negative` clips negative coefficients in that contrast. The fractions
    that reconstruct all CpGs best are returned. It starts from `cpgs`, or else ranks top + 1 to 2·top by variance (the
    first ranks with under 2,000 CpGs). CpGs with a missing value are neither scored nor selected. `details` has the
    best iteration's `profiles`, each iteration's `rmse`, and `last_cpgs`.

    >>> rng = np.random.default_rng(0)
    >>> betas = pd.DataFrame(rng.random((50, 2)) @ rng.dirichlet([1, 1], 11).T + rng.normal(0, 0.01, (50, 11)))
    >>> csdeconv(betas, 2, top=20, iterations=2).fractions.shape
    (11, 2)
    """
    matrix = _checked(betas, n_cell_types, iterations)
    at_least(2, n_cell_types=n_cell_types)
    at_least(n_cell_types + 1, top=top)
    if cpgs is None:
        skip = top if len(matrix) >= max(2000, 2 * top) else 0
        cpgs = most_variable(matrix, top=min(top, len(matrix)), skip=skip)
    current, notes, errors = pd.Index(cpgs).unique(), list(matrix.notes), list[float]()
    known: dict[tuple[Any, ...], tuple[float, pd.Index]] = {}  # the iteration is deterministic, so it can cycle
    for iteration in range(iterations + 1):
        if (key := tuple(current.tolist())) not in known:
            try:
                values = matrix.frame(current)
                factors = _factorise(values, n_cell_types, 10, "complete")
                known[key] = _next_cpgs(matrix, factors[1], int(top / n_cell_types * 1.2), bound_negative)
            except InputError:
                if not iteration:
                    raise
                warn(notes, f"csDeconv lost a component at iteration {iteration}, and kept the best fit before it.")
                break
            if known[key][0] < min(errors, default=np.inf):
                best = values, *factors
        errors.append(known[key][0])
        last, current = current, known[key][1]
    parameters = {"top": top, "iterations": iterations, "bound_negative": bound_negative}
    return _result("csdeconv", *best, parameters, notes, rmse=pd.Series(errors, name="rmse"), last_cpgs=last)


def match_components(fractions: pd.DataFrame, known: pd.DataFrame, *, optimal: bool = False) -> pd.DataFrame:
    """Name components after the cell types of `known` (samples x cell types) that they correlate with.

    The largest remaining correlation is matched first, as in TOAST; `optimal` maximises the sum of correlations
    instead. The columns come in the order of `known`. A match does not make a component that cell type.

    >>> known = pd.DataFrame({"Neu": [0.7, 0.5, 0.6], "NK": [0.3, 0.5, 0.4]})
    >>> match_components(pd.DataFrame({"a": [0.1, 0.6, 0.3], "b": [0.9, 0.4, 0.7]}), known)["Neu"].tolist()
    [0.9, 0.4, 0.7]
    """
    from scipy.optimize import linear_sum_assignment

    (known,) = join_samples(fractions.index, {"known fractions": known}, [])
    if fractions.shape[1] != known.shape[1] or len(known) < 3:
        raise InputError(
            f"Matching needs one component for each cell type and three samples, but there are {fractions.shape[1]} "
            f"components for {count(known.shape[1], 'cell type')} in {count(len(known), 'sample')}."
        )
    size = known.shape[1]
    both = pd.DataFrame(np.hstack([known, fractions.loc[known.index]]))
    correlations = both.corr().iloc[:size, size:].fillna(-1).to_numpy(copy=True)  # a constant column goes last
    order = linear_sum_assignment(correlations, maximize=True)[1]
    for _ in range(0 if optimal else size):
        cell, component = np.unravel_index(correlations.argmax(), correlations.shape)
        order[cell] = component
        correlations[cell] = correlations[:, component] = -np.inf
    return fractions.iloc[:, order].set_axis(known.columns, axis=1)


def _checked(betas: Betas, n_cell_types: int, iterations: int) -> Matrix:
    at_least(1, n_cell_types=n_cell_types, iterations=iterations)
    matrix = check_betas(betas)
    if min(matrix.shape) <= n_cell_types:
        raise InputError(
            f"Finding {n_cell_types} components needs more samples and CpGs than that, but the betas are "
            f"{len(matrix):,} x {matrix.shape[1]:,}. Ask for fewer, or use a reference."
        )
    return matrix


def initial_clusters(values: np.ndarray, n_clusters: int, linkage: str) -> np.ndarray:
    """Cluster the columns by Euclidean distance over the rows that each pair shares; number them as they appear."""
    from scipy.cluster import hierarchy

    missing = np.isnan(values)
    y = np.where(missing, 0, values)
    if missing.any():
        seen = 1.0 - missing
        squares, scale = (y**2).T @ seen, len(y) / np.maximum(seen.T @ seen, 1)
    else:
        squares, scale = (y**2).sum(axis=0)[:, None], 1
    distances = np.maximum(squares + squares.T - 2 * y.T @ y, 0) * scale
    tree = hierarchy.linkage(distances[np.triu_indices(len(distances), 1)] ** LINKAGES[linkage], linkage)
    return pd.factorize(hierarchy.fcluster(tree, n_clusters, "maxclust"))[0]


def _factorise(frame: pd.DataFrame, size: int, iterations: int, linkage: str) -> tuple[np.ndarray, np.ndarray]:
    """Profiles (CpGs x components) and fractions (samples x components)."""
    y = frame.to_numpy()
    seen = ~np.isnan(y)
    if (sparse := seen.sum(axis=0) <= size).any():
        raise InputError(
            f"Too few of the {count(len(y), 'CpG')} used are observed in {listing(frame.columns[sparse])}."
        )
    fractions = np.eye(size)[initial_clusters(y, size, linkage)]
    with np.errstate(invalid="ignore"):
        profiles = np.where(seen, y, 0) @ fractions / (seen @ fractions)
    for _ in range(iterations if size > 1 else 0):
        rows = ~np.isnan(profiles).any(axis=1)
        fractions = qp.constrained_least_squares(profiles[rows], (y if rows.all() else y[rows]).T, total=qp.AT_MOST_ONE)
        if np.isnan(fractions).any() or first_dependent(fractions) is not None:
            raise InputError(f"The samples do not support {size} distinct components. Ask for fewer.")
        profiles = qp.constrained_least_squares(fractions, y, upper=1.0)
    return profiles, fractions


def _next_cpgs(matrix: Matrix, fractions: np.ndarray, each: int, bound: bool) -> tuple[float, pd.Index]:
    """The RMSE of regressing all complete CpGs on the fractions, and each component's most specific CpGs."""
    scores, rss = walk(partial(_specificity, *np.linalg.qr(fractions), bound), matrix)
    if (complete := ~np.isnan(rss)).sum() <= fractions.shape[1]:
        raise InputError("csDeconv needs CpGs without missing values. Impute them, or use reffree.")
    rows = pd.unique(np.concatenate([largest(column, each) for column in np.ascontiguousarray(scores.T)]))
    return float(np.sqrt(rss[complete].mean() / len(fractions))), matrix.index[rows]


def _specificity(q: np.ndarray, r: np.ndarray, bound: bool, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """|t| of each component against the mean of the others, up to a factor for each component, and the RSS."""
    projected = block @ q
    rss = np.maximum(np.einsum("ij,ij->i", block, block) - np.einsum("ij,ij->i", projected, projected), 1e-14)
    levels = projected @ np.linalg.inv(r).T
    contrasts = (np.maximum(levels, 0) if bound else levels) @ (np.eye(len(r)) - 1 / len(r))
    return np.abs(contrasts) / np.sqrt(rss)[:, None], rss


def _result(
    method: str,
    values: pd.DataFrame,
    profiles: np.ndarray,
    fractions: np.ndarray,
    parameters: dict[str, Any],
    notes: list[str],
    **details: Any,
) -> Deconvolution:
    names = [f"component {k + 1}" for k in range(fractions.shape[1])]
    squares = (values - profiles @ fractions.T) ** 2
    diagnostics = {"rmse": np.sqrt(squares.mean()), "n_markers": squares.count(), "raw_sum": fractions.sum(axis=1)}
    return Deconvolution(
        method=method,
        fractions=pd.DataFrame(fractions, values.columns, names),
        diagnostics=pd.DataFrame(diagnostics),
        parameters={"n_cell_types": len(names), **parameters},
        details={"profiles": pd.DataFrame(profiles, values.index, names), **details},
        notes=[*notes, NO_IDENTITY],
    )
