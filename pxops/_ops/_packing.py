"""The ways to make and read a Mask's bits. Like the public functions, they serve every kind."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops._ops._declare import op
from pxops._rules import (
    Call,
    broadcast,
    comparison,
    has_kernel,
    leave_to_numpy,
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


@op(name="Mask.between", compared="x low high", bounds=(">=", "<="))
def between(call: Call, x: Any, low: Any, high: Any) -> Any:
    tests = comparison(call, x, ">=", "low", low), comparison(call, x, "<=", "high", high)
    return call.backend.compare(tests, broadcast(call, "x low high", x, low, high))


@op(name="Mask.isnan", data="x")
def isnan(call: Call, x: Any) -> Any:
    if has_kernel(x.dtype):
        return call.backend.compare(((x, "!=", x),), x)
    leave_to_numpy(call, x.dtype)
    return call.backend.pack(np.asarray(np.isnan(x)), True)


def _combine(call: Call, operator: str, left: Any, right: Any) -> Any:
    shape, backend = broadcast(call, "left right", left, right), call.backend
    return backend.combine(operator, backend.pack(left), backend.pack(right), shape)


COMBINE = {operator: op(name=f"Mask {operator}", mask="left right")(_combine) for operator in "&|^"}


@op(name="Mask ~", mask="mask")
def invert(call: Call, mask: Any) -> Any:
    return call.backend.combine("~", mask, mask, mask)


@op(name="Mask.from_bits", data="bits")
def from_bits(call: Call, bits: Any, shape: Any) -> Any:
    shape = valid_shape(call, "shape", shape if np.iterable(shape) else (shape,))
    needed = -(-size_of(shape) // 8)
    if bits.dtype != np.uint8:
        raise TypeError(f"{call}: bits must be uint8, got {bits.dtype}")
    if bits.ndim != 1 or bits.size < needed:
        raise ValueError(
            f"{call}: shape {shape} needs a 1-D array of at least {needed} bytes, and bits has "
            f"shape {bits.shape}"
        )
    return call.backend.from_bytes(bits, shape)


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
