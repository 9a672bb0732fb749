"""Every method reads a Zarr array as it reads a frame, and its tasks survive the trip to a worker."""

import pickle
from concurrent.futures import Future

import numpy as np
import pytest
import zarr
from support import assert_close, golden

import methnb as mn

SORTED = "deconvolution/synthetic/sorted"
LABELS = golden(SORTED, "labels")["cell_type"]


class Client:
    """Runs each task from its pickle, as a cluster would."""

    def nthreads(self):
        return {"worker": 1}

    def submit(self, call, key):

        (future := Future()).set_result(pickle.loads(pickle.dumps(call))())
        return future


def fitted(method):
    return lambda betas: method(betas, mn.markers.build_reference(betas, LABELS, top=20)).fractions


def selected(name, **options):
    return lambda betas: betas.index.get_indexer(mn.markers.METHODS[name](betas, LABELS, **options))


CALLS = {
    **{name: fitted(method) for name, method in mn.deconv.METHODS.items()},
    **{name: selected(name) for name in ("pairwise_limma", "multi_glmnet", "highly_variable")},
    "rf_preselect": selected("rf_preselect", preselect=6),
    "csdeconv": lambda betas: mn.deconv.csdeconv(betas, 3, top=100, iterations=1).fractions,
    "purity": lambda betas: mn.deconv.purity(betas, betas).purity,
    "describe": lambda betas: mn.markers.describe_library(betas, LABELS),
    "scores": lambda betas: mn.deconv.enrichment_scores(betas, {"first": betas.index[:9]}),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_the_same_from_a_store_on_workers(call, tmp_path):
    betas = golden(SORTED, "beta").astype(np.float32)
    stored = zarr.create_array(tmp_path / "betas", data=betas.to_numpy(), chunks=(900, 44))
    expected = call(betas)
    with mn.compute(client=Client(), block_size=700):
        assert_close(call(mn.core.Matrix(stored, betas.index, betas.columns)), expected, atol=1e-9, rtol=1e-9)
