import pytest
import torch
from torch.testing import assert_close

from polyprep.nn import sparse
from polyprep.nn.sparse import FusedSpace, Pattern, SparseMatrix


def random_matrix(rows, columns, dtype=torch.float32):
    return torch.randn(rows, columns, dtype=dtype) * (torch.rand(rows, columns) < 0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("width", [1, 7, 16, 64, 149])
def test_product_and_gradient_match_dense_ones_at_any_width(width, dtype, device):
    dense = random_matrix(30, 20, dtype).to(device)
    x = torch.randn(width, 20, dtype=dtype, device=device).T.requires_grad_()
    found, expected = SparseMatrix.from_dense(dense) @ x, dense @ x
    assert_close(found, expected)
    incoming = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(z, x, incoming) for z in (found, expected)))


def test_threads_give_the_same_bits(monkeypatch):
    matrix, (x, y) = SparseMatrix.from_dense(random_matrix(90, 90)), torch.randn(2, 90, 21)
    alone = matrix @ x, FusedSpace(matrix).step(x, y, 2, 0.5, -1)
    monkeypatch.setattr(sparse, "_THREAD_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert_close((matrix @ x, FusedSpace(matrix).step(x, y, 2, 0.5, -1)), alone, rtol=0, atol=0)


def test_a_hub_of_a_million_constant_neighbours_is_summed_accurately():
    count = 10**6
    pattern = Pattern.of(torch.zeros(count, dtype=torch.int64), torch.arange(count), (1, count))
    hub, x = SparseMatrix(pattern, torch.ones(count)), torch.full((count, 1), 0.1)
    assert (hub @ x).item() == pytest.approx(1e5, rel=1e-4)
    assert FusedSpace(hub).dot(x, x).item() == pytest.approx(1e4, rel=1e-4)
