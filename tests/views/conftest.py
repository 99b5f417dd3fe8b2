import os

import pytest

from polyprep.store import grids, matrix_shape
from polyprep.views.backends import plan


@pytest.fixture
def cuda(monkeypatch):
    """The CUDA back end, on a GPU or in Triton's interpreter, with slabs of a few small chunks.

    The interpreter must be chosen before Triton is imported, so `test_without_a_gpu.py` runs the
    tests that use this in a process of their own.
    """
    import torch

    if not (torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET")):
        pytest.skip("needs a GPU or Triton's interpreter")
    from polyprep.views.backends import cuda, slabs

    def small_chunks(*shape):
        return grids.graph_grid(*shape) | {"least_chunk_entries": 128}

    monkeypatch.setattr(matrix_shape, "graph_grid", small_chunks)
    monkeypatch.setattr(plan, "SLAB_CHUNKS", 2)
    if cuda.INTERPRETED:  # it takes milliseconds for each entry of the longest run
        monkeypatch.setattr(slabs, "RUN", 8)
    return cuda
