"""CeDAR."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from methnb.core import Betas, CellTypeResult, Names, cell_inputs, walk
from methnb.core.blocks import BLOCK_VALUES
from methnb.core.results import check_level
from methnb.csdm._linear import cell_result, f_tests, fit_cells, tested_contrasts
from methnb.csdm._toast import floored
from methnb.errors import InputError, choose, count, listing, unknown, warn
from methnb.stats.fdr import bh, by_rank
from methnb.stats.ols import TESTED, LinearModel

MAX_CELL_TYPES = 16
RULES = {
    "sum": "sum rule (expected number of false calls) within each cell type",
    "mean": "mean rule (expected share of false calls) within each cell type",
}

Tree = Any  # a cell type, or a list of trees


def cedar(
    betas: Betas,
    samples: pd.DataFrame,
    fractions: pd.DataFrame,
    *,
    phenotype: str,
    control: Any = None,
    case: Any = None,
    covariates: Names = None,
    cell_covariates: Names = None,
    tree: str | Sequence[Tree] = "full",
    rule: str = "sum",
    tree_cutoff: float | tuple[str, float] = 0.01,
    prior_cutoff: float | tuple[str, float] = 0.01,
    renormalise: bool = True,
) -> CellTypeResult:
    """Posterior probabilities of an effect, with a prior that lets related cell types share effects (Chen et al. 2023).

    The model, `effect` and `se` are those of `celldmc`. A first round of tests flags CpGs (rows of `betas`); those that
    pass `tree_cutoff` give a tree of the cell types, and those that pass `prior_cutoff` give its nodes' probabilities.
    A cutoff is a raw p-value, or ("fdr", level). `tree` is "full" (estimated), "single" (a root above all types), or
    nested lists such as [["CD4T", "CD8T"], "Mono"]. `rule` is that of `cedar_rule`.

    The likelihood is maximised, not integrated, so the posteriors are too high: they rank well, but neither rule
    holds its level when there is no effect. `details` has the `tree`, and `nodes`: the probability that each is on
    when its parent is.

    >>> import methnb as mn
    >>> betas, samples, fractions, _ = mn.simulate.example_study()
    >>> cedar(betas, samples, fractions, phenotype="disease", control="control").posterior.shape[1]
    6
    """
    named_rule = choose("rule", rule, RULES)
    model = {"phenotype": phenotype, "covariates": covariates, "cell_covariates": cell_covariates}
    inputs = cell_inputs(betas, samples, fractions, control=control, case=case, renormalise=renormalise, **model)
    types, (size, rank) = inputs.fractions.columns, inputs.tested.shape
    if size > MAX_CELL_TYPES:
        raise InputError(f"CeDAR weighs 2^K states, so it takes at most {MAX_CELL_TYPES} cell types. Merge some.")
    nested = _given_tree(tree, types)
    contrasts = tested_contrasts(inputs)
    fit = fit_cells(inputs.betas, inputs.model, contrasts, "CeDAR, first round")
    first = f_tests(fit.sum_of_squares, rank, floored(fit), fit.df)[fit.status == TESTED]

    if nested is None:
        nested = _estimate_tree(first, _passes(first, tree_cutoff), types, inputs.notes)
    flagged = pd.DataFrame(_passes(first, prior_cutoff), columns=types)
    if not flagged.any(axis=None):
        warn(inputs.notes, "No CpG passes CeDAR's prior cutoff, so its prior and every posterior are 0.")
    states = pd.DataFrame((np.arange(2**size)[:, None] >> np.arange(size)) % 2 == 1, columns=types)
    nodes: dict[str, float] = {}
    with np.errstate(divide="ignore"):
        log_prior = np.log(_prior(nested, flagged, states, None, nodes))

    linear = LinearModel(inputs.model, contrasts.reshape(size * rank, -1))
    block = partial(_posterior_block, linear, states.to_numpy(np.float64), log_prior)
    rows = max(BLOCK_VALUES // max(len(states), len(inputs.model)), 16)
    (log_null,) = walk(block, inputs.betas, block_size=rows, label="CeDAR")
    return cell_result(
        "cedar",
        inputs,
        effect=fit.effect,
        se=fit.unscaled_se * np.sqrt(fit.variance)[:, None],
        log_null=log_null,
        fdr=_levels(log_null, rule),
        rule=named_rule,
        observed=fit.observed,
        status=fit.status,
        parameters={**model, "tree": tree, "rule": rule, "tree_cutoff": tree_cutoff, "prior_cutoff": prior_cutoff},
        details={"tree": nested, "nodes": pd.Series(nodes, name="probability")},
    )


def cedar_rule(result: CellTypeResult, rule: str) -> CellTypeResult:
    """The same posteriors under another rule for calls, without a new fit.

    CpGs are called in order of their probability of no effect, while the "sum" of those probabilities (as in Li and
    Kuan's code) or their "mean" (Newton et al. 2004) stays under the level. The mean rule is far too liberal here.

    >>> import methnb as mn
    >>> by_sum = cedar(*mn.simulate.example_study()[:3], phenotype="disease", control="control")
    >>> bool((cedar_rule(by_sum, "mean").fdr <= by_sum.fdr).all(axis=None))
    True
    """
    named_rule = choose("rule", rule, RULES)
    if result.log_null is None:
        raise InputError(f"The sum and mean rules need posteriors, but {result.method} gives p-values.")
    fdr = pd.DataFrame(_levels(result.log_null.to_numpy(), rule), result.fdr.index, result.fdr.columns, copy=False)
    return replace(result, fdr=fdr, rule=named_rule, parameters={**result.parameters, "rule": rule})


def _levels(log_null: np.ndarray, rule: str) -> np.ndarray:
    def running(null: np.ndarray) -> np.ndarray:
        called = np.searchsorted(null, null, side="right")  # ties are called together
        return np.minimum(np.cumsum(null)[called - 1] / (called if rule == "mean" else 1), 1)

    return by_rank(np.exp(log_null), running)


def _passes(pvalues: np.ndarray, cutoff: float | tuple[str, float]) -> np.ndarray:
    kind, level = cutoff if isinstance(cutoff, tuple | list) else ("pvalue", cutoff)
    return (bh(pvalues) if choose("kind of cutoff", kind, {"pvalue": 0, "fdr": 1}) else pvalues) < check_level(level)


def _leaves(tree: Tree) -> list[Any]:
    return [leaf for child in tree for leaf in _leaves(child)] if isinstance(tree, list | tuple) else [tree]


def _given_tree(tree: str | Sequence[Tree], types: pd.Index) -> Tree:
    """The tree as nested lists, or None if it is to be estimated."""
    if isinstance(tree, str):
        return choose("tree", tree, {"full": None, "single": list(types)})
    if not isinstance(tree, list | tuple):
        raise InputError("A tree is 'full', 'single', or nested lists of cell types: [['CD4T', 'CD8T'], 'Mono'].")
    leaves = _leaves(tree)
    for leaf in leaves:
        if leaf not in types:
            raise unknown("cell type in the tree", leaf, types)
    if odd := [name for name in types if leaves.count(name) != 1]:
        raise InputError(f"The tree must hold each cell type once, but it lacks or repeats {listing(odd)}.")
    return tree


def _estimate_tree(pvalues: np.ndarray, passed: np.ndarray, types: pd.Index, notes: list[str]) -> Tree:
    """Complete linkage on the correlation of -log p among the CpGs that passed in any cell type."""
    from scipy.cluster.hierarchy import linkage

    kept, least = passed.any(axis=1), pvalues.min(axis=0, where=pvalues > 0, initial=1.0)
    scores = -np.log10(np.where(pvalues[kept] > 0, pvalues[kept], least * np.where(least < 1e-300, 1, 1e-3)))
    if len(scores) < 2 or not np.ptp(scores, axis=0).all():
        warn(notes, f"CeDAR cannot estimate a tree from {count(len(scores), 'CpG')}: it used the single tree.")
        return list(types)
    nodes = list(types)
    for left, right in linkage(scores.T, "complete", "correlation")[:, :2].astype(int):
        nodes.append([nodes[left], nodes[right]])
    return nodes[-1]


def _prior(
    tree: Tree, flagged: pd.DataFrame, states: pd.DataFrame, above: int | None, nodes: dict[str, float]
) -> np.ndarray:
    """For each state, the probability of its part under this node, given that the parent is on. Fills in `nodes`.

    `above` is the number of CpGs flagged under the parent, and None at the root.
    """
    leaves = _leaves(tree)
    under = int(flagged[leaves].to_numpy().any(axis=1).sum())
    on = under / max(len(flagged), 1) if above is None else max(under, 1) / max(above, 1)
    nodes.setdefault(" + ".join(str(name) for name in flagged if name in leaves), on)
    active = states[leaves].to_numpy().any(axis=1)
    if isinstance(tree, list | tuple):
        return (
            on * np.prod([_prior(child, flagged, states, under, nodes) for child in tree], axis=0) + (1 - on) * ~active
        )
    return np.where(active, on, 1 - on)


def _posterior_block(model: LinearModel, states: np.ndarray, log_prior: np.ndarray, y: np.ndarray) -> tuple[np.ndarray]:
    """The log probability of no effect (m x K). A state's likelihood is proportional to RSS^(-n/2)."""
    fit, size = model.fit(y), states.shape[1]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        b = (fit.estimate / np.sqrt(np.maximum(fit.rss, 1e-30))[:, None]).T
        rise = _rises(b, fit.covariance[:, :, None], size)
        if len(fit.incomplete):
            rise[:, fit.incomplete] = _rises(b[:, fit.incomplete], fit.incomplete_covariance.T, size)
        joint = np.log1p(rise, out=rise)
        joint *= -fit.observed / 2
        joint += log_prior[:, None]
        joint -= joint.max(axis=0)
        weights = np.exp(np.maximum(joint, -700.0))
        weights[np.isneginf(log_prior)] = 0.0
        null, effect = (1 - states).T @ weights, states.T @ weights
        log_null = -np.log1p(effect / null)
        for k in np.flatnonzero((strong := null < 1e-280).any(axis=1)):
            exact = special.logsumexp(joint[np.ix_(states[:, k] == 0, strong[k])], axis=0)
            log_null[k, strong[k]] = exact - np.log(effect[k, strong[k]])
    log_null[:, fit.status != TESTED] = np.nan
    return (log_null.T,)


def _rises(b: np.ndarray, covariance: np.ndarray, size: int) -> np.ndarray:
    """The rise in RSS of each state (2^K x m), from the c x m tested coefficients and covariances (c x c x m or 1).

    Each cell type doubles the states: its coefficients are held at 0, which conditions the later ones, or left free.
    """
    rank = len(b) // size
    rise, b, covariance = np.zeros((1, b.shape[1])), b[None], covariance[None]
    for _ in range(size):
        free = rise, b[:, rank:], covariance[:, rank:, rank:]
        for _ in range(rank):
            pivot, column = covariance[:, 0, 0], covariance[:, 1:, 0]
            slope = column / pivot[:, None]
            rise = rise + b[:, 0] ** 2 / pivot
            b = b[:, 1:] - slope * b[:, :1]
            covariance = covariance[:, 1:, 1:] - slope[:, :, None] * column[:, None]
        rise, b, covariance = (np.concatenate(pair) for pair in zip((rise, b, covariance), free, strict=True))
    return rise
