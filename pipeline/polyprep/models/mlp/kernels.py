"""The CPU loops of a training step. Each makes one pass over memory where torch makes several."""

from typing import Any

from polyprep.core.compiled import fused_kernel
from polyprep.views.kernels.simd import decode


@fused_kernel
def contract(vectors: Any, index: Any, weights: Any, out: Any) -> None:
    """out[i] = Σ_k weights[k] · vectors[index[i], k]"""
    for i in range(len(index)):
        total = out[i]
        total[:] = 0
        for k in range(len(weights)):
            vector, weight = vectors[index[i], k], weights[k]
            for c in range(len(total)):
                total[c] += weight[c] * decode(vector[c])


@fused_kernel
def contract_gradient(vectors: Any, index: Any, upstream: Any, out: Any) -> None:
    """out[k] += Σ_i upstream[i] · vectors[index[i], k]"""
    # Backwards, since the forward pass left its last rows in the cache.
    for i in range(len(index) - 1, -1, -1):
        row = upstream[i]
        for k in range(len(out)):
            vector, total = vectors[index[i], k], out[k]
            for c in range(len(total)):
                total[c] += row[c] * decode(vector[c])
