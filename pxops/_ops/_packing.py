"""The ways to make and read a Mask's bits. Like the public functions, they serve every kind."""

from functools import lru_cache
from typing import Any

import numpy as np

from pxops._backend import DType, Shape
from pxops._ops._declare import op
from pxops._rules import (
    Call,
    MaskBase,
    broadcast,
    compact,
    comparison,
    has_kernel,
    integer,
    is_bfloat16,
    leave_to_numpy,
    mask_of,
    size_of,
    valid_shape,
)


@op(name="Mask", mask="condition")
def pack(call: Call, condition: Any) -> Any:
    return call.backend.pack(condition, True)


@op(name="Mask.compare", compared="x value")
def compare(call: Call, x: Any, operator: Any, value: Any) -> Any:
    test = comparison(call, x, operator, "value", value)
    return call.backend.compare((test,), broadcast(call, "x value", x, value))


@op(name="Mask.between", compared="x low high")
def between(call: Call, x: Any, low: Any, high: Any) -> Any:
    tests = comparison(call, x, ">=", "low", low), comparison(call, x, "<=", "high", high)
    return call.backend.compare(tests, broadcast(call, "x low high", x, low, high))


@op(name="Mask.isnan", data="x", spelling=np.isnan)
def isnan(call: Call, x: Any) -> Any:
    if x.dtype.kind in "biufcmM" or is_bfloat16(x.dtype):
        return call.backend.compare(((x, "!=", x),), x)
    return _by_numpy(call, np.isnan, x)


@op(name="Mask.isfinite", data="x", spelling=np.isfinite)
def isfinite(call: Call, x: Any) -> Any:
    if infinities := _infinities(x.dtype):
        return call.backend.compare(((x, ">", infinities[0]), (x, "<", infinities[1])), x)
    if x.dtype.kind in "biumM":
        return call.backend.compare(((x, "==", x),), x)
    return _by_numpy(call, np.isfinite, x)


@lru_cache(maxsize=16)
def _infinities(dtype: DType) -> list[Any]:
    """Minus and plus, for the floats that the kernels compare."""
    if is_bfloat16(dtype):
        return [np.array(bits, np.uint16).view(dtype) for bits in (0xFF80, 0x7F80)]
    return [np.array(end, dtype) for end in (-np.inf, np.inf) if dtype.char in "efd"]


def _by_numpy(call: Call, test: np.ufunc, x: Any) -> Any:
    try:
        truths = np.asarray(test(compact(x)))
    except TypeError:
        raise TypeError(f"{call}: x must hold numbers or times, got {x.dtype}") from None
    if not has_kernel(x.dtype):
        leave_to_numpy(call, x.dtype)
    return call.backend.pack(np.broadcast_to(truths, x.shape), True)


def _combine(call: Call, operator: str, left: Any, right: Any) -> Any:
    shape, backend = broadcast(call, "left right", left, right), call.backend
    return backend.combine(operator, backend.pack(left), backend.pack(right), shape)


COMBINE = {operator: op(name=f"Mask {operator}", mask="left right")(_combine) for operator in "&|^"}


@op(name="Mask ~", mask="mask")
def invert(call: Call, mask: Any) -> Any:
    return call.backend.combine("~", mask, mask, mask)


@op(name="Mask.from_bits", data="bits")
def from_bits(call: Call, bits: Any, shape: Any) -> Any:
    shape = _stated(shape)
    needed = -(-size_of(shape) // 8)
    if bits.dtype != np.uint8:
        raise TypeError(f"{call}: bits must be uint8, got {bits.dtype}")
    if bits.ndim != 1 or bits.size < needed:
        raise ValueError(
            f"{call}: shape {shape} needs a 1-D array of at least {needed} bytes, and bits has "
            f"shape {bits.shape}"
        )
    return call.backend.from_bytes(bits, shape)


def _stated(shape: Any) -> Shape:
    return valid_shape("Mask.from_bits", "shape", shape if np.iterable(shape) else (shape,))


def from_bits_at(bits: Any, shape: Any, offset: Any) -> Any:
    shape, offset = _stated(shape), integer("Mask.from_bits", "offset", offset)
    if offset < 0:
        raise ValueError(f"Mask.from_bits: offset must not be negative, got {offset}")
    if offset and getattr(bits, "ndim", 0) == 1:
        if 8 * len(bits) < offset + size_of(shape):
            raise ValueError(
                f"Mask.from_bits: shape {shape} at offset {offset} needs more than the "
                f"{len(bits)} bytes of bits"
            )
        bits, offset = bits[offset // 8 :], offset % 8
    if offset:
        # The arrays of every back end have these operators.
        whole = mask_of(MaskBase, from_bits(bits, (offset + size_of(shape),)))
        bits = to_bits(whole)[offset // 8 :]
        bits, carried = bits >> offset % 8, bits[1:] << 8 - offset % 8
        bits[:-1] |= carried
    return from_bits(bits, shape)


@op(name="Mask.to_bits", mask="mask")
def to_bits(call: Call, mask: Any) -> Any:
    return call.backend.to_bytes(mask)


def as_bytes(bits: Any) -> Any:
    """Read bytes objects and Arrow buffers as uint8; arrays keep their dtype."""
    if hasattr(bits, "dtype"):
        return bits
    try:
        view = memoryview(bits)
    except TypeError:
        return bits
    if view.itemsize != 1:
        return bits
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
