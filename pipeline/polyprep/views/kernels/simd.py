"""A block's row as one LLVM vector, for kernels: plain loops over a row do not vectorise.

The tuple `lanes` has one item for each channel. Its length is part of its type, which is how the
width is known when compiling. numba has no float16, so such arrays are passed as their `bits`, and
their values are float32 from `load` until `store`.

numba's cache does not notice a change to this file: touch the kernels' files after one.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

Lanes = tuple[int, ...]
CACHE_LINE_BYTES, _PAGE_BYTES = 64, 4096
# LLVM's prefetch localities, for rows that may be met again and for rows that will not. Fetching
# into the second-level cache is fastest, since more of its misses can be under way at once: on a
# Zen 4, nearly twice as fast as into the first. Earlier Zens gain from a non-temporal hint instead,
# which keeps rows from pushing the page tables out of the cache.
_EARLY_ZEN = binding.get_host_cpu_name() in ("znver1", "znver2", "znver3")
_LOCALITIES = (3, 0) if _EARLY_ZEN else (2, 2)
AHEAD_BYTES = 2**12 if _EARLY_ZEN else 2**14  # how far a prefetch runs ahead of its use
_I16, _I32, _I64, _F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


def new_block(rows: int, width: int, dtype: Any = np.float32) -> NDArray[Any]:
    """Zeros that start on a page, so that no row straddles a cache line or a pair of them.

    On a Zen 3, rows of 128 bytes that were aligned only to 64 took a tenth longer to gather.
    """
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + _PAGE_BYTES, np.uint8)
    skip = -raw.ctypes.data % _PAGE_BYTES
    return np.asarray(raw[skip : skip + size].view(dtype).reshape(rows, width))


def bits(array: NDArray[Any]) -> NDArray[Any]:
    """The array as a kernel takes it."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


def lanes_of(block: NDArray[Any]) -> Lanes:
    return (0,) * int(block.shape[1])


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.llvm = ir.VectorType(_F32 if dtype.bitwidth == 32 else ir.DoubleType(), width)
        super().__init__(f"Vector({dtype}, {width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _like(value: Any, element: Any) -> Any:
    """The type with `value`'s shape, scalar or vector, and `element`'s kind."""
    vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if vector else element


def _converts_half(context: Any) -> bool:
    """Without F16C, LLVM would call a helper that numba does not link, and the process crash."""
    triple, _, features = context.codegen().magic_tuple()
    return not triple.startswith("x86") or {"+f16c", "+avx"} <= set(features.split(","))


def _from_half(context: Any, b: Any, half: Any) -> Any:
    floats, words = _like(half, _F32), _like(half, _I32)
    if _converts_half(context):
        return b.fpext(b.bitcast(half, _like(half, ir.HalfType())), floats)
    word = b.zext(half, words)
    size = b.shl(b.and_(word, words(0x7FFF)), words(13))
    finite = b.bitcast(b.fmul(b.bitcast(size, floats), floats(2.0**112)), words)
    is_finite = b.icmp_unsigned("<", size, words(0x7C00 << 13))
    size = b.select(is_finite, finite, b.or_(size, words(0x7F800000)))
    return b.bitcast(b.or_(size, b.shl(b.and_(word, words(0x8000)), words(16))), floats)


def _to_half(context: Any, b: Any, value: Any) -> Any:
    """Rounds to the nearest, and a tie to the even one."""
    floats, words, halves = (_like(value, element) for element in (_F32, _I32, _I16))
    if _converts_half(context):
        return b.bitcast(b.fptrunc(value, _like(value, ir.HalfType())), halves)
    word = b.bitcast(value, words)
    size = b.and_(word, words(0x7FFFFFFF))
    # Next to 0.5, float32's spacing is that of float16's subnormals, so the addition rounds them.
    tiny = b.sub(b.bitcast(b.fadd(b.bitcast(size, floats), floats(0.5)), words), words(0x3F000000))
    odd = b.and_(b.lshr(size, words(13)), words(1))
    normal = b.lshr(b.add(b.add(size, words(0xFFF - (112 << 23))), odd), words(13))
    half = b.select(b.icmp_unsigned("<", size, words(113 << 23)), tiny, normal)
    half = b.select(b.icmp_unsigned("<", size, words(143 << 23)), half, words(0x7C00))
    return b.trunc(b.or_(half, b.and_(b.lshr(word, words(16)), words(0x8000))), halves)


def _decode(_: Any, item: Any) -> Any:
    """One item of an array, as a number."""
    if item == types.uint16:
        return types.float32(item), lambda context, b, _, args: _from_half(context, b, args[0])
    return item(item), lambda _, __, ___, args: args[0]


def _encode(_: Any, value: Any, array: Any) -> Any:
    """A number, as an item of `array`."""
    signature = array.dtype(types.float32, array)
    if array.dtype == types.uint16:
        return signature, lambda context, b, _, args: _to_half(context, b, args[0])
    return signature, lambda _, __, ___, args: args[0]


def _item_bytes(_: Any, array: Any) -> Any:
    """A constant when compiling, which `array.itemsize` is not."""
    return types.int64(array), lambda *_: _I64(array.dtype.bitwidth // 8)


def _row_address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [builder.mul(args[1], _I64(width))])


def _load(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    half = array.dtype == types.uint16
    kind = Vector(types.float32 if half else array.dtype, len(lanes))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, kind.width)
        held = ir.VectorType(_I16, kind.width) if half else kind.llvm
        value = builder.load(builder.bitcast(address, held.as_pointer()), align=2)
        return _from_half(context, builder, value) if half else value

    return kind(array, types.int64, lanes), generate


def _store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Returns the value as the array now has it, rounded if that is float16."""
    half = array.dtype == types.uint16
    kind = Vector(types.float32 if half else array.dtype, value.width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, kind.width)
        held = _to_half(context, builder, args[2]) if half else args[2]
        builder.store(held, builder.bitcast(address, held.type.as_pointer()), align=2)
        return _from_half(context, builder, held) if half else held

    return kind(array, types.int64, kind), generate


def _prefetcher(locality: int) -> Any:
    def typed(_: Any, array: Any, row: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
            address = _row_address(context, builder, signature, args, len(lanes))
            for line in range(0, len(lanes), 8 * CACHE_LINE_BYTES // array.dtype.bitwidth):
                pointer = builder.bitcast(builder.gep(address, [_I64(line)]), cgutils.voidptr_t)
                builder.call(function, [pointer, _I32(0), _I32(locality), _I32(1)])  # read, data
            return context.get_dummy_value()

        return types.void(array, types.int64, lanes), generate

    return intrinsic(typed)


def _splat(_: Any, value: Any, lanes: Any) -> Any:
    kind = Vector(value, len(lanes))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(kind.llvm, None), args[0], _I32(0))
        everywhere = ir.Constant(ir.VectorType(_I32, kind.width), None)
        return builder.shuffle_vector(first, first, everywhere)

    return kind(value, lanes), generate


def _larger(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, ir_, __, args: ir_.select(ir_.fcmp_ordered(">", *args), *args)


def _conversion(instruction: str, dtype: Any) -> Any:
    def convert(_: Any, value: Any) -> Any:
        kind = Vector(dtype, value.width)
        return kind(value), lambda _, b, __, args: getattr(b, instruction)(args[0], kind.llvm)

    return intrinsic(convert)


def _define_operator(function: Any, instruction: str) -> None:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    apply = intrinsic(typed)
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


load, store, splat, larger = map(intrinsic, (_load, _store, _splat, _larger))
decode, encode, item_bytes = map(intrinsic, (_decode, _encode, _item_bytes))
prefetch_to_keep, prefetch_for_once = map(_prefetcher, _LOCALITIES)
widen, narrow = _conversion("fpext", types.float64), _conversion("fptrunc", types.float32)
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
