"""Logistic regression of set membership on a gene's best p-value and its number of CpGs."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from methnb.core.blocks import BLOCK_VALUES, run_tasks
from methnb.enrich._universe import Sets, universe
from methnb.errors import InputError, count, warn
from methnb.stats.tails import t_pvalue

MAX_STEPS = 100
TOLERANCE = 1e-8  # that of glm in R, on which the digits of the original depend


def methylglm(
    pvalues: pd.Series, gene_sets: Sets, cpg_genes: pd.Series, *, min_size: int = 15, max_size: int = 500
) -> pd.DataFrame:
    """Test whether a set's genes have smaller p-values than other genes with as many CpGs (Ren and Kuan 2019).

    `pvalues` are raw, and cover all tested CpGs. `cpg_genes` gives each CpG's gene, or several separated by
    semicolons, of which the first counts. For each set, membership is regressed on x = -ln(the gene's smallest p)
    and ln(its number of CpGs), with quasi-binomial errors. As in methylGSA, `pvalue` is two-sided if the
    `coefficient` of x is positive and 1 otherwise. The far tail is somewhat too small, so distrust marginal hits.

    The table has one row a set, ascending in p: name, size, coefficient, pvalue, fdr, and the ten best `genes`.
    Unlike methylGSA's, a size counts distinct genes with a tested CpG. `attrs["notes"]` counts what was left out.

    >>> import methnb as mn
    >>> p = pd.Series(np.linspace(0, 1, 3000) ** 2, [f"cg{i:08d}" for i in range(3000)])
    >>> annotation, sets = mn.simulate.gene_annotation(p.index, planted=p.index[:60])
    >>> methylglm(p, sets, annotation["genes"]).index[0][:5]
    'SIM:1'
    """
    genes = universe(pvalues, gene_sets, cpg_genes, min_size, max_size)
    smallest = genes.smallest()
    design = np.array([np.ones(len(smallest)), -np.log(smallest), np.log(genes.gene_sums())])
    design[1:] -= design[1:].mean(axis=1, keepdims=True)
    design = design[: 3 if np.ptp(design[2]) else 2]  # with equal numbers of CpGs there is nothing to adjust for
    if len(smallest) <= len(design) or np.linalg.matrix_rank(design) < len(design):
        raise InputError("The genes' p-values do not vary, or there are too few genes. Give raw p-values of all CpGs.")
    step = max(BLOCK_VALUES // len(smallest), 1)
    blocks = [genes.members[start : start + step] for start in range(0, len(genes.names), step)]
    products = (design[:, None] * design).reshape(-1, len(smallest))
    fits = run_tasks(partial(_fit_block, design, products), blocks, label="methylglm")
    coefficient, t = np.hstack([np.empty((2, 0)), *fits])
    if failed := np.isnan(t).sum():
        warn(genes.notes, f"methylglm did not converge for {count(failed, 'set')}, which have no p-value. Try gometh.")
    pvalue = np.where(t <= 0, 1.0, t_pvalue(t, len(smallest) - len(design)))
    return genes.result(pvalue, np.argsort(smallest, kind="stable"), most=10, coefficient=coefficient)


def _fit_block(design: np.ndarray, products: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """The slope and its t for each set, by reweighted least squares from R's start and with R's stopping rule.

    `design` is terms x genes. Membership enters the steps only through its products with the design.
    """
    terms, size = design.shape
    sets, scores = members.shape[0], members @ design.T
    result, active = np.full((2, sets), np.nan), np.ones(sets, bool)
    # R starts from mu = 1/4 or 3/4. The weights are then equal, and the working response takes two values.
    weight = np.full((sets, size), 3 / 16)
    information = np.tile(3 / 16 * design @ design.T, (sets, 1, 1))
    step = np.linalg.solve(design @ design.T, (np.log(3) + 4 / 3) * (2 * scores - design.sum(axis=1)).T).T
    beta, previous = np.zeros((sets, terms)), np.full(sets, -2 * size * np.log(0.75))
    for iteration in range(MAX_STEPS):
        trial = beta + step
        eta = trial @ design
        if eta.max() > 30:
            excess = np.maximum(eta - 30, 0)
            eta, extra = eta - excess, excess.sum(axis=1)
        else:
            extra = 0
        odds = np.exp(eta, out=eta)
        total = odds + 1
        deviance = 2 * (np.log(total).sum(axis=1) + extra - (trial * scores).sum(axis=1))
        done = active & (np.abs(deviance - previous) < TOLERANCE * (np.abs(deviance) + 0.1))
        mu = odds / total
        for i in np.flatnonzero(done):
            residual = total[i].copy()  # (y - mu) / (mu (1 - mu)), but for its sign
            inside = members.indices[members.indptr[i] : members.indptr[i + 1]]
            residual[inside] /= np.maximum(odds[i, inside], np.exp(-30))
            dispersion = weight[i] @ residual**2 / (size - terms)  # R uses the weights that entered the last step
            result[:, i] = trial[i, 1], trial[i, 1] / np.sqrt(dispersion * np.linalg.inv(information[i])[1, 1])
        active &= ~done
        if not active.any():
            break
        # Extreme p-values can make a full step overshoot for good, so a step that fits worse is halved.
        moved = active & ((deviance <= previous) | (iteration == 0))
        step[~moved] /= 2
        fresh = np.divide(mu, total, out=total)
        fresh[~moved] = weight[~moved]
        weight, beta[moved], previous[moved] = fresh, trial[moved], deviance[moved]
        information = (weight @ products.T).reshape(sets, terms, terms)
        active &= np.linalg.det(information) > 0
        moved &= active
        step[moved] = np.linalg.solve(information[moved], (scores - mu @ design.T)[moved, :, None])[..., 0]
    return result
