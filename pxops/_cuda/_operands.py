"""Describe arrays and bits to kernels: as a C++ type from `_kernels/`, and that type's fields."""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pxops._backend import DType, Shape
from pxops._cuda._arrays import CudaArray, CudaMask
from pxops._cuda._compiler import VECTOR
from pxops._cuda._queue import Counted, Field
from pxops._rules import c_strides, is_bfloat16

# Layouts of up to this many axes share their kernels.
_USUAL_AXES = 4
_FLOATS = {"f2": "Half", "f4": "float", "f8": "double"}
_NUMBERS = {"b1": "Bool", **_FLOATS, "c8": "Complex<float>", "c16": "Complex<double>"}
_OUTCOMES = {"<": 1, "==": 2, "<=": 3, ">": 4, ">=": 6, "!=": 13}

Order = Sequence[int] | None


class Operand(NamedTuple):
    type: str
    fields: tuple[Field, ...]
    # Of the widest element in it, which limits how many elements a thread takes at once.
    width: int = 1

    @property
    def pack_length(self) -> int:
        return VECTOR // self.width


def composed(template: str, *parts: Operand, options: str = "", more: Shape = ()) -> Operand:
    """A template whose arguments and fields start with those of `parts`."""
    types, fields, widths = zip(*parts, strict=True)
    return Operand(f"{template}<{','.join(types)}{options}>", sum(fields, ()) + more, max(widths))


def divider(divisor: int) -> tuple[int, int]:
    """The fields of a `Divider`."""
    shift = (divisor - 1).bit_length()
    return int(divisor), (((1 << shift) - divisor) << 64) // divisor + 1


def merged(axes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The fewest (length, stride) pairs that visit the same places in the same order."""
    result: list[tuple[int, int]] = []
    for length, stride in axes:
        if result and result[-1][1] == length * stride:
            result[-1] = result[-1][0] * length, stride
        elif length != 1:
            result.append((length, stride))
    return result


def layout(axes: Sequence[tuple[int, int]]) -> tuple[int, Shape]:
    """The capacity and the fields of a `Layout`."""
    axes = axes or [(1, 0)]
    fields = [len(axes)]
    for length, stride in reversed(axes):
        fields += *divider(length or 1), stride % 2**64
    capacity = max(len(axes), _USUAL_AXES)
    return capacity, (*fields, *(0, 0, 0) * (capacity - len(axes)))


def _axes(own: Shape, strides: Shape, shape: Shape, order: Order) -> list[tuple[int, int]]:
    steps = [0] * (len(shape) - len(own))
    steps += [stride if length != 1 else 0 for length, stride in zip(own, strides, strict=True)]
    return merged((shape[axis], steps[axis]) for axis in order or range(len(shape)))


@lru_cache(maxsize=1024)
def _view_layout(
    own: Shape, strides: Shape, shape: Shape, order: Order, width: int, misalignment: int
) -> tuple[str, Shape]:
    axes = _axes(own, strides, shape, order)
    if not misalignment and (not axes or (len(axes) == 1 and axes[0][1] == width)):
        return f"Dense<{width}>", ()
    is_aligned = not any(step % width for step in (misalignment, *(s for _, s in axes)))
    capacity, fields = layout(axes)
    return f"Strided<{width},{capacity},{is_aligned:d}>", fields


def view(array: Any, shape: Shape | None = None, order: Order = None) -> Operand:
    """`array` broadcast to `shape`, with the axes in `order`, as a sequence of elements."""
    width = array.dtype.itemsize
    if not isinstance(array, CudaArray):
        value = array[(slice(1),) * array.ndim + (...,)].tobytes()
        return Operand(f"Constant<{width}>", struct.unpack("2Q", value.ljust(16, b"\0")), width)
    own, misalignment = array.shape, array.address % VECTOR
    type_, fields = _view_layout(own, array.strides, shape or own, order, width, misalignment)
    if fields and type(array.size) is Counted:
        array.backend.is_scalable = False
    return Operand(type_, (array.pointer, *fields), width)


def memory_order(array: CudaArray) -> Shape:
    """Its axes from the longest step to the shortest."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def packed(bits: CudaMask) -> Operand:
    return Operand("PackedBits", ((bits.slot, bits.storage.words),))


def condition(operand: Any, shape: Shape, order: Order = None) -> Operand:
    """An array or bits broadcast to `shape`, as a sequence of truth values."""
    if not isinstance(operand, CudaMask):
        return composed("Truth", view(operand, shape, order), more=(_magnitude(operand.dtype),))
    if operand.shape == shape and order is None:
        return packed(operand)
    axes = _axes(operand.shape, c_strides(operand.shape, 1), shape, order)
    if not axes or (len(axes) == 1 and axes[0][1] == 1):
        return packed(operand)
    capacity, fields = layout(axes)
    return Operand(f"BroadcastBits<{capacity}>", packed(operand).fields + fields)


def _magnitude(dtype: DType) -> int:
    """The bits that make an element true; both halves of a complex128 share them."""
    if dtype.kind in "biu":
        return 2**64 - 1
    if dtype == np.complex64:
        return 0x7FFFFFFF_7FFFFFFF
    return (1 << (8 * min(dtype.itemsize, 8) - 1)) - 1


def number(dtype: DType) -> str:
    """The type in numbers.cuh."""
    if is_bfloat16(dtype):
        return "BFloat"
    if dtype.kind in "iu":
        return f"{dtype.kind}{8 * dtype.itemsize}"
    if name := _NUMBERS.get(f"{dtype.kind}{dtype.itemsize}"):
        return name
    raise TypeError(f"pxops: dtype {dtype} is not available on a GPU")


def comparison(left: Any, operator: str, right: Any, shape: Shape) -> Operand:
    names = number(left.dtype), number(right.dtype)
    sides = [
        composed("Side", view(array, shape), options=f",{name},{common}")
        for array, name, common in zip(
            (left, right), names, _compared_as(left.dtype, right.dtype), strict=True
        )
    ]
    return composed("Compare", *sides, more=(_OUTCOMES[operator],))


def _compared_as(*dtypes: DType) -> list[str]:
    common = np.result_type(*(np.float32 if is_bfloat16(dtype) else dtype for dtype in dtypes))
    if common.kind == "f" and all(dtype.kind in "iu" for dtype in dtypes):
        # NumPy compares signed integers with uint64 exactly.
        return [f"{dtype.kind}64" for dtype in dtypes]
    # Widening changes no answer, and these two have no arithmetic.
    name = number(common)
    return [{"Bool": "u8", "Half": "float"}.get(name, name)] * 2
