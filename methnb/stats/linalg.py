"""Small dense solves for compiled loops, where a LAPACK call would cost more than the arithmetic."""

import numba
import numpy as np

# Kernels release the GIL for the block walker's threads, and divide by zero as NumPy does.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
# For sums that must vectorise. NaN and infinity keep their meaning.
vector_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@kernel
def cholesky(a: np.ndarray, size: int, tolerance: float) -> int:
    """Factor the leading `size` rows of `a` (lower triangle) in place, and return the rank.

    A column whose pivot is at most `tolerance` depends on earlier ones. It is zeroed, and the solves skip it.
    """
    rank = 0
    for j in range(size):
        pivot = a[j, j]
        for k in range(j):
            pivot -= a[j, k] * a[j, k]
        if not pivot > tolerance:
            for i in range(j, size):
                a[i, j] = 0.0
            continue
        rank += 1
        a[j, j] = np.sqrt(pivot)
        scale = 1.0 / a[j, j]
        for i in range(j + 1, size):
            value = a[i, j]
            for k in range(j):
                value -= a[i, k] * a[j, k]
            a[i, j] = value * scale
    return rank


@kernel
def forward_solve(factor: np.ndarray, b: np.ndarray, size: int) -> float:
    """Replace b by L⁻¹b. Returns the largest part of b that fell on a skipped column: 0 if b is estimable."""
    lost = 0.0
    for i in range(size):
        value = b[i]
        for k in range(i):
            value -= factor[i, k] * b[k]
        if factor[i, i] > 0.0:
            b[i] = value / factor[i, i]
        else:
            b[i] = 0.0
            lost = max(lost, abs(value))
    return lost


@kernel
def cholesky_solve(factor: np.ndarray, b: np.ndarray, size: int) -> None:
    """Replace b by (LL')⁻¹b, with 0 for skipped columns."""
    forward_solve(factor, b, size)
    for i in range(size - 1, -1, -1):
        if factor[i, i] > 0.0:
            b[i] /= factor[i, i]
            for k in range(i):
                b[k] -= factor[i, k] * b[i]


@kernel
def add_outer(a: np.ndarray, x: np.ndarray, weight: float) -> None:
    """Add weight·xx' to the lower triangle of `a`."""
    for i in range(len(x)):
        scaled = weight * x[i]
        for j in range(i + 1):
            a[i, j] += scaled * x[j]


def pair_products(x: np.ndarray) -> np.ndarray:
    """Products of all pairs of columns, in `tril_indices` order: `weights @ pair_products(x)` holds many Grams."""
    first, second = np.tril_indices(x.shape[1])
    return x[:, first] * x[:, second]
