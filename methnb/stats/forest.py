"""A random forest for a few dozen samples, where a library's cost for each tree outweighs the tree."""

from typing import NamedTuple

import numpy as np

from methnb.stats.linalg import kernel

TREES = 500


class Forest(NamedTuple):
    predicted: np.ndarray  # the class of every sample, trained on or not
    gini: np.ndarray  # each feature's mean decrease in impurity
    accuracy: np.ndarray  # its out-of-bag permutation importance over the standard error, averaged over classes


def grow_forest(
    values: np.ndarray, codes: np.ndarray, train: np.ndarray, mtry: int, rng: np.random.Generator
) -> Forest:
    """Grow full trees on bootstraps of the samples where `train` is True; `values` is features x samples."""
    values, rows = np.array(values, np.float64, order="C"), np.flatnonzero(train)
    order = rows[np.argsort(values[:, rows], axis=1)]
    votes, gini, sums, squares = _grow(
        values, order, codes.astype(np.int64), codes.max() + 1, min(mtry, len(values)), rng
    )
    error = np.sqrt(np.maximum(squares / TREES - (sums / TREES) ** 2, 0) / TREES)
    return Forest(votes.argmax(axis=1), gini / TREES, (sums / TREES / np.where(error > 0, error, 1)).mean(axis=1))


@kernel
def _grow(
    values: np.ndarray, order: np.ndarray, codes: np.ndarray, classes: int, mtry: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """`order` lists the training samples by each feature's value, so that no node sorts."""
    (features, n), size = values.shape, order.shape[1]
    votes, gini = np.zeros((n, classes)), np.zeros(features)
    sums, squares = np.zeros((features, classes)), np.zeros((features, classes))
    feature, child, cut = np.empty(2 * size, np.int64), np.empty(2 * size, np.int64), np.empty(2 * size)
    copies, node_of, deck = np.empty(n, np.int64), np.empty(n, np.int64), np.arange(features)
    whole, left, spare = np.empty(classes), np.empty(classes), np.empty(size, np.int64)
    for _ in range(TREES):
        for i in range(n):
            copies[i] = node_of[i] = 0
        for _ in range(size):
            copies[order[0, int(rng.random() * size)]] += 1
        node, nodes = 0, 1
        while node < nodes:
            total = purity = 0.0
            for k in range(classes):
                whole[k] = 0.0
            for i in range(n):
                whole[codes[i]] += copies[i] * (node_of[i] == node)
            feature[node], child[node] = -1, 0  # a leaf keeps its class in place of a child
            for k in range(classes):
                total, purity = total + whole[k], purity + whole[k] ** 2
                child[node] = k if whole[k] > whole[child[node]] else child[node]
            best = 0.0
            for draw in range(mtry if purity < total**2 else 0):
                swap = draw + int(rng.random() * (features - draw))
                deck[draw], deck[swap] = deck[swap], deck[draw]
                j, below, low, high, last = deck[draw], 0.0, 0.0, purity, -np.inf
                for k in range(classes):
                    left[k] = 0.0
                for i in order[j]:
                    if node_of[i] != node or copies[i] == 0:
                        continue
                    score = low / below + high / (total - below) if below and values[j, i] > last else 0.0
                    if score > best:
                        best, feature[node], cut[node] = score, j, (last + values[j, i]) / 2
                    k, weight, last = codes[i], copies[i], values[j, i]
                    low += weight * (2 * left[k] + weight)
                    high -= weight * (2 * (whole[k] - left[k]) - weight)
                    left[k], below = left[k] + weight, below + weight
            if feature[node] >= 0:
                gini[feature[node]] += best - purity / total
                child[node], nodes = nodes, nodes + 2
                for i in range(n):
                    if node_of[i] == node:
                        node_of[i] = child[node] + (values[feature[node], i] >= cut[node])
            node += 1
        for i in range(n):
            votes[i, child[node_of[i]]] += 1

        unseen = 0
        for k in range(classes):
            whole[k] = 0.0
        for i in order[0]:
            if copies[i] == 0:
                spare[unseen], unseen = i, unseen + 1
                whole[codes[i]] += 1
        for split in range(nodes):
            j = feature[split]
            for earlier in range(split):
                j = -1 if feature[earlier] == j else j
            if j < 0:
                continue
            for k in range(classes):
                left[k] = 0.0
            for i in spare[:unseen]:
                donor, node = spare[int(rng.random() * unseen)], 0
                while feature[node] >= 0:
                    node = child[node] + (values[feature[node], donor if feature[node] == j else i] >= cut[node])
                left[codes[i]] += int(child[node_of[i]] == codes[i]) - int(child[node] == codes[i])
            for k in range(classes):
                sums[j, k] += left[k] / max(whole[k], 1.0)
                squares[j, k] += (left[k] / max(whole[k], 1.0)) ** 2
    return votes, gini, sums, squares
