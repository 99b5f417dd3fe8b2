"""Cells as node ids, and ids as the bytes that are hashed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from polyprep.inputs.tables.table import Cells

_WHOLE = r"^(0|-?[1-9]\d{0,19})(\.0*|,00?)?$"
# R writes 1e+05 and numpy 1.200000000000000000e+01. A spreadsheet's 1.23457E+11 has lost digits.
_EXPONENT = r"^-?\d(\.\d{15,})?e\+\d\d$"
_NULL = pa.scalar(None, pa.string())


def as_integers(values: pa.Array, kind: pa.DataType | str) -> pa.Array:
    """Null where a value is not a whole number of that type, or is spelled like `007`."""
    if pa.types.is_floating(values.type):
        values = _exact_floats(values)
    try:
        integers = values.cast(kind)
        if not pa.types.is_string(values.type) or integers.cast(pa.string()).equals(values):
            return integers
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    wide = _whole_text(values.cast(pa.string())).cast(pa.decimal128(20, 0))
    limits = np.iinfo(str(kind))
    low, high = (pa.scalar(limit, wide.type) for limit in (limits.min, limits.max))
    fits = pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high))
    return pc.if_else(fits, wide, pa.scalar(None, wide.type)).cast(kind)


def as_text(values: pa.Array) -> pa.Array:
    return (_exact_floats(values) if pa.types.is_floating(values.type) else values).cast("string")


def require_id_type(cells: Cells) -> None:
    kind, types = cells.values.type, pa.types
    checks = types.is_string, types.is_integer, types.is_floating, types.is_decimal, types.is_null
    if not any(check(kind) for check in checks):
        raise cells.error(0, f"ids are text or whole numbers, and these are of type {kind}.")


def are_blank(values: pa.Array) -> pa.Array:
    if pa.types.is_string(values.type):
        return pc.equal(values, "").fill_null(True)
    return values.is_null(nan_is_null=True)


def _exact_floats(values: pa.Array) -> pa.Array:
    numbers = values.to_numpy(zero_copy_only=False)
    limit = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    exact = (np.abs(numbers) < limit) & (numbers == np.rint(numbers))
    return pa.array(np.where(exact, numbers, 0).astype(np.int64), mask=~exact)


def _whole_text(text: pa.Array) -> pa.Array:
    whole = pc.if_else(pc.match_substring_regex(text, _WHOLE), text, _NULL)
    powers = pc.if_else(pc.match_substring_regex(text, _EXPONENT), text, _NULL)
    plain = pc.replace_substring_regex(whole, r"[.,]0*$", "")
    return pc.coalesce(plain, as_text(powers.cast(pa.float64())))


@dataclass(frozen=True)
class PackedIds:
    """Ids laid end to end: the UTF-8 bytes of strings, or 8 bytes each and no offsets."""

    dtype: str  # int64, uint64 or str
    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, values: pa.Array) -> "PackedIds":
        """Nulls become 0 or the empty string."""
        if not pa.types.is_string(values.type):
            data = values.fill_null(0).to_numpy(zero_copy_only=False, writable=True)
            return cls(str(values.type), data.view(np.uint8), np.empty(0, np.int64))
        _, ends, text = values.buffers()
        offsets = np.frombuffer(ends, np.int32, len(values) + 1, 4 * values.offset).astype(np.int64)
        data = np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]]
        return cls("str", data.copy(), offsets - offsets[0])

    def __len__(self) -> int:
        return len(self.offsets) - 1 if self.dtype == "str" else len(self.data) // 8

    def part(self, start: int, stop: int) -> "PackedIds":
        if self.dtype == "str":
            return PackedIds(self.dtype, self.data, self.offsets[start : stop + 1])
        return PackedIds(self.dtype, self.data[8 * start : 8 * stop], self.offsets)

    def array(self) -> pa.Array:
        """For a batch, whose text is under 2 GiB."""
        if self.dtype != "str":
            return pa.array(self.values())
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.data)
        return pa.LargeStringArray.from_buffers(len(self), *buffers).cast(pa.string())

    def values(self) -> NDArray[Any]:
        if self.dtype != "str":
            return self.data.view(self.dtype)
        return np.asarray(self.array().to_numpy(zero_copy_only=False))
