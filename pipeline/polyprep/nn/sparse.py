"""A constant sparse matrix that multiplies dense tensors quickly, and differentiably."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from polyprep.nn import kernels
from polyprep.nn.bases.space import Scalars, Space
from polyprep.nn.threads import in_threads

_THREAD_WORK = 2**25  # multiply-adds that repay starting a thread


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a matrix are, in CSR form."""

    offsets: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> "Pattern":
        """`rows` must be sorted, and `columns` in range."""
        offsets = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=rows.device))
        return cls(offsets, columns.int(), shape)

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and the order in which it holds the entries."""
        columns, order = self.columns.long().sort(stable=True)
        rows = torch.repeat_interleave(self.offsets.diff())
        return Pattern.of(columns, rows[order], self.shape[::-1]), order


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    pattern: Pattern
    values: Tensor
    symmetric: bool = False

    @classmethod
    def from_dense(cls, dense: Tensor) -> "SparseMatrix":
        rows, columns = dense.nonzero().T.contiguous()
        return cls(Pattern.of(rows, columns, (len(dense), dense.shape[1])), dense[rows, columns])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    def transpose(self) -> "SparseMatrix":
        return self if self.symmetric else self._transpose

    def with_values(self, values: Tensor) -> "SparseMatrix":
        return replace(self, values=values, symmetric=False)

    def __matmul__(self, x: Tensor) -> Tensor:
        if x.ndim != 2 or len(x) != self.shape[1] or x.device != self.values.device:
            raise ValueError(f"Cannot multiply {self.shape} by {tuple(x.shape)} on {x.device}.")
        product: Tensor = _Multiply.apply(x.to(self.values.dtype), self)  # type: ignore[no-untyped-call]
        return product

    def product(self, x: Tensor) -> Tensor:
        """The product, outside autograd."""
        if not has_kernels(x):
            with torch.autocast(x.device.type, enabled=False):
                return self._as_torch @ x
        out = x.new_zeros(self.shape[0], x.shape[1])
        self.run(kernels.multiply, x, out)
        return out

    def run(self, kernel: Callable[..., None], *tensors: Tensor) -> None:
        """Call a kernel on every row, on as many of torch's threads as the work repays."""
        offsets, entries = self.pattern.offsets, len(self.values)
        matrix = offsets.numpy(), self.pattern.columns.numpy(), self.values.numpy()
        arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
        threads = min(torch.get_num_threads(), entries * tensors[0].shape[1] // _THREAD_WORK)
        cuts = [0, self.shape[0]]
        if threads > 1:  # equal shares of the entries
            shares = torch.arange(1, threads) * entries // threads
            cuts[1:1] = torch.searchsorted(offsets, shares).tolist()
        in_threads(lambda rows: kernel(matrix, *arrays, rows.start, rows.stop), cuts)

    @cached_property
    def _transpose(self) -> "SparseMatrix":
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    @cached_property
    def _as_torch(self) -> Tensor:
        parts = self.pattern.offsets.int(), self.pattern.columns, self.values
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            return torch.sparse_csr_tensor(*parts, self.shape, check_invariants=False)


def has_kernels(x: Tensor) -> bool:
    return x.is_cpu


def in_float64(x: Tensor, device: torch.device) -> Tensor:
    """`x` in float64 on `device`, or on the CPU if that is Apple's mps, which has no float64."""
    return x.to("cpu" if device.type == "mps" else device).double()


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transpose() @ gradient, None


class FusedSpace(Space):
    """Each operation in one pass over memory, where the device allows. Not for autograd."""

    def __init__(self, matrix: SparseMatrix) -> None:
        super().__init__(matrix.product)
        self._matrix = matrix

    def step(
        self, now: Tensor, before: Tensor, scale: Scalars, stay: Scalars, back: Scalars
    ) -> Any:
        if not has_kernels(now):
            return super().step(now, before, scale, stay, back)
        out, factors = now.new_empty(now.shape), now.new_empty(3, now.shape[1])
        view = factors.numpy()  # numpy assigns a short row several times as fast as torch
        for row, factor in enumerate((scale, stay, back)):
            view[row] = factor.numpy() if isinstance(factor, Tensor) else factor
        self._matrix.run(kernels.step, now, before, factors, out)
        return out

    def add(self, total: Tensor, amount: Scalars, signal: Tensor) -> Tensor:
        if isinstance(amount, Tensor):
            return total.addcmul_(amount, signal)
        return total.add_(signal, alpha=amount) if amount else total

    def dot(self, left: Tensor, right: Tensor) -> Any:
        if not has_kernels(left):
            return super().dot(left, right)
        arrays = (tensor.detach().contiguous().numpy() for tensor in (left, right))
        return torch.from_numpy(kernels.dot(*arrays))
