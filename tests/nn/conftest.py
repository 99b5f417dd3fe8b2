import pytest
import torch

from polyprep.nn import sparse


@pytest.fixture(params=["cpu", "cpu-without-kernels", "cuda"])
def device(request, monkeypatch):
    """The second runs, on the CPU, the torch operations that a GPU would run."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "cpu-without-kernels":
        monkeypatch.setattr(sparse, "has_kernels", lambda x: False)
    return request.param.partition("-")[0]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
