import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

import methnb as mn
from methnb.core import as_matrix, run_tasks, walk


@given(st.integers(1, 50), st.integers(1, 60), st.integers(1, 3))
def test_rows_are_stacked_and_sums_added_whatever_the_blocks(rows, block_size, threads):
    values = np.random.default_rng(rows).random((rows, 3)).astype(np.float32)
    with mn.compute(block_size=block_size, threads=threads):
        scaled, total = walk(
            lambda y, k: (y * k[:, None], y.sum(axis=0)), as_matrix(pd.DataFrame(values)), np.arange(rows), sums=1
        )
    assert scaled.dtype == np.float64
    assert_close(scaled, values * np.arange(rows)[:, None])
    assert_close(total, values.astype(float).sum(axis=0), rtol=1e-13)


@given(st.integers(1, 50), st.integers(1, 20))
def test_overlap_gives_each_row_its_neighbours(rows, block_size):
    def window_sum(values):
        return (np.convolve(values, np.ones(5))[2:-2],)

    values = np.arange(rows, dtype=float) ** 2
    with mn.compute(block_size=block_size):
        assert_close(walk(window_sum, values, overlap=2)[0], window_sum(values)[0])


def test_a_block_may_be_overwritten_without_harm():
    frame = pd.DataFrame(np.ones((4, 1)))
    walk(lambda y: (np.negative(y, out=y),), as_matrix(frame))
    assert frame.eq(1).all(axis=None)


def test_tasks_may_walk_and_their_errors_arrive():
    with mn.compute(threads=2, block_size=1):
        assert list(run_tasks(lambda n: walk(lambda v: (v.sum(),), np.ones(n), sums=1)[0], range(1, 9))) == [
            *range(1, 9)
        ]
        with pytest.raises(ZeroDivisionError):
            list(run_tasks(lambda n: 1 / n, [1, 0, 2]))


def test_importing_the_package_loads_no_library():
    code = "import methnb, sys; sys.exit(bool({'numpy', 'pandas', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
