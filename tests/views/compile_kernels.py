"""Compiles the CUDA kernels for A100 and H100 cards, which needs no GPU, and prints their code."""

import json

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from polyprep.views.kernels import cuda

POINTERS = dict.fromkeys(["table", "neighbors", "bounds"], "*i32")
POINTERS |= dict.fromkeys(["weights", "partials", "degrees", "factors", "amount"], "*fp32")
POINTERS |= dict.fromkeys(["roundings", "values"], "*fp32")
POINTERS |= dict.fromkeys(["carried", "to_carry"], "*fp64")


def compiled(kernel, capability, block, types=None, **constants):
    known = POINTERS | dict.fromkeys(["u", "w", "before", "out"], block) | (types or {})
    known |= dict.fromkeys(constants, "constexpr")
    signature = {name: known.get(name, "i32") for name in kernel.arg_names}
    pointers = [i for i, kind in enumerate(signature.values()) if kind.startswith("*")]
    aligned = {(i,): [["tt.divisibility", 16]] for i in pointers}
    source, target = (
        ASTSource(kernel, signature, constants, aligned),
        GPUTarget("cuda", capability, 32),
    )
    return triton.compile(source, target, {"enable_fp_fusion": False}).asm


def every_kernel(capability, block, operation, **gathering):
    shared = {"OPERATION": operation.value, "WIDTH": 32, "UNROLL": 4}
    shared |= {} if block == "*fp16" else {"roundings": None}
    yield compiled(cuda.gather, capability, block, SEGMENTS=32, **shared, **gathering)
    yield compiled(cuda.finish_long_rows, capability, block, {"rows": "*i32"}, **shared)
    yield compiled(cuda.sum_over_rows, capability, block, {"out": "*fp64"}, WIDTH=32, ROWS=32)
    yield compiled(cuda.add_rows, capability, block, {"out": "*fp64"}, WIDTH=64, ROWS=8)
    yield compiled(cuda.count_up, capability, "*fp32", COUNT=32)


def spreading_labels(capability):
    """A mean of float16 rows, which has no `before`, `factors` or `roundings`."""
    shared = {"OPERATION": cuda.MEAN.value, "WIDTH": 128, "UNROLL": 4}
    shared |= dict.fromkeys(["before", "factors", "roundings"])
    yield compiled(cuda.gather, capability, "*fp16", SEGMENTS=8, **shared)
    yield compiled(cuda.finish_long_rows, capability, "*fp16", {"rows": "*i32"}, **shared)


if __name__ == "__main__":
    found = {
        "sm_80": every_kernel(80, "*fp32", cuda.MAXIMUM),
        "sm_90": [*every_kernel(90, "*fp16", cuda.MULTIPLY, weights=None), *spreading_labels(90)],
    }
    print(json.dumps({k: [(a["ptx"], len(a["cubin"])) for a in each] for k, each in found.items()}))
