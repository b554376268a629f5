"""The ways to make and read a Mask's bits. Like the public functions, they serve every kind."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from pxops._backend import Array, Bits, DType
from pxops._call import Call
from pxops._cpu import _packing_shortcut
from pxops._dtypes import PYTHON_NUMBERS, has_kernel, is_bfloat16
from pxops._shapes import broadcast, integer, possible

# Each operator, and the one that holds once the sides swap.
_MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!=", ">=": "<=", ">": "<"}
_OPERATORS = tuple(_MIRRORED)
_MAX_AXES = 64


def pack(condition: Any) -> Any:
    if (result := _packing_shortcut.pack(condition)) is not None:
        return result
    call = Call("Mask", condition)
    if call.adapter:
        return call.adapter.pack(condition)
    return call.whole_bits(call.condition("condition", condition))


def compare(x: Any, operator: Any, value: Any) -> Any:
    if not isinstance(operator, str) or operator not in _OPERATORS:
        raise ValueError(f"Mask.compare: the operator is one of {_OPERATORS}, got {operator!r}")
    if (result := _packing_shortcut.compare(x, ((operator, value),))) is not None:
        return result
    call = Call("Mask.compare", x, value)
    if call.adapter:
        return call.adapter.compare(x, operator, value)
    return _all_hold(call, x, value=(operator, value))


def between(x: Any, low: Any, high: Any) -> Any:
    if (result := _packing_shortcut.compare(x, ((">=", low), ("<=", high)))) is not None:
        return result
    call = Call("Mask.between", x, low, high)
    if call.adapter:
        return call.adapter.between(x, low, high)
    return _all_hold(call, x, low=(">=", low), high=("<=", high))


def isnan(x: Any) -> Any:
    if (result := _packing_shortcut.isnan(x)) is not None:
        return result
    call = Call("Mask.isnan", x)
    if call.adapter:
        return call.adapter.isnan(x)
    x = call.array("x", x)
    if not has_kernel(x.dtype):
        call.leave_to_numpy(x.dtype)
        return call.backend.pack(np.asarray(np.isnan(x)))
    return call.backend.compare([(x, "!=", x)], x.shape)


def combine(operator: str, left: Any, right: Any) -> Any:
    if (result := _packing_shortcut.combine(operator, left, right)) is not None:
        return result
    call = Call(f"Mask {operator}", left, right)
    if call.adapter:
        return call.adapter.combine(operator, left, right)
    sides = call.condition("left", left), call.condition("right", right)
    shape = broadcast(call.name, left=sides[0].shape, right=sides[1].shape)
    return call.backend.combine(operator, call.bits(sides[0]), call.bits(sides[1]), shape)


def invert(mask: Any) -> Any:
    if (result := _packing_shortcut.combine("~", mask, mask)) is not None:
        return result
    call = Call("Mask ~", mask)
    if call.adapter:
        return call.adapter.invert(mask)
    return call.backend.invert(call.condition("mask", mask))


def from_bits(bits: Any, shape: Any) -> Any:
    if (result := _packing_shortcut.from_bits(bits, shape)) is not None:
        return result
    call = Call("Mask.from_bits", bits)
    if call.adapter:
        return call.adapter.from_bits(bits, shape)
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    shape = tuple(integer(call.name, "shape", length) for length in lengths)
    if len(shape) > _MAX_AXES or any(length < 0 for length in shape):
        raise ValueError(f"{call.name}: {shape} is not a valid shape")
    needed = -(-prod(possible(call.name, shape)) // 8)
    array = call.array("bits", _as_bytes(bits))
    if array.dtype != np.uint8:
        raise TypeError(f"{call.name}: bits must be uint8, got {array.dtype}")
    if array.ndim != 1 or array.size < needed:
        raise ValueError(
            f"{call.name}: shape {shape} needs a 1-D array of at least {needed} bytes, and bits "
            f"has shape {array.shape}"
        )
    return call.backend.from_bytes(array, shape)


def to_bits(mask: Any) -> Any:
    if (result := _packing_shortcut.to_bits(mask)) is not None:
        return result
    call = Call("Mask.to_bits", mask)
    if call.adapter:
        return call.adapter.to_bits(mask)
    return call.backend.to_bytes(call.condition("mask", mask))


def _as_bytes(bits: Any) -> Any:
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


def _all_hold(call: Call, x: Any, **tests: tuple[str, Any]) -> Bits:
    array = call.array("x", x)
    comparisons, shapes = [], {"x": array.shape}
    for name, (operator, value) in tests.items():
        if type(x) in PYTHON_NUMBERS and type(value) not in PYTHON_NUMBERS:
            # A Python number is weak on either side.
            value = call.array(name, value)
            comparisons.append(
                (value, *_comparable(call, "x", value.dtype, _MIRRORED[operator], x))
            )
        else:
            operator, value = _comparable(call, name, array.dtype, operator, value)
            comparisons.append((array, operator, value))
        shapes[name] = value.shape
    shape = broadcast(call.name, **shapes)
    for side in (side for left, _, right in comparisons for side in (left, right)):
        if not has_kernel(side.dtype):
            call.leave_to_numpy(side.dtype)
    return call.backend.compare(comparisons, shape)


def _comparable(
    call: Call, name: str, dtype: DType, operator: str, value: Any
) -> tuple[str, Array]:
    """A test with the same answers for an array of `dtype`, against that dtype where possible."""
    if type(value) is int and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= value <= limits.max:
            holds = operator == "!=" or operator[0] == ("<" if value > 0 else ">")
            return "<=" if holds else ">", np.array(limits.max, dtype)
    if type(value) is int and dtype.kind in "fc" and has_kernel(dtype):
        # As in NumPy's comparisons, which can round twice.
        value = float(value)
    if type(value) in PYTHON_NUMBERS and dtype.kind in "biufc":
        array = call.number(name, value, np.result_type(dtype, value))
    elif type(value) in PYTHON_NUMBERS and is_bfloat16(dtype) and dtype.names is None:
        # ml_dtypes' comparisons promote differently from np.result_type.
        weak = np.dtype(bool) if type(value) is bool else type(value)
        array = call.number(name, value, np.equal.resolve_dtypes((dtype, weak, None))[1])
    else:
        array = call.array(name, value)
    if isinstance(array, np.ndarray) and array.ndim == 0 and array.dtype != dtype:
        return operator, _narrowed(array, dtype)
    return operator, array


def _narrowed(value: np.ndarray[Any, Any], dtype: DType) -> np.ndarray[Any, Any]:
    """A real scalar in `dtype` if that changes no answer, since a kernel then applies."""
    if value.dtype.kind not in "biuf" or dtype.kind not in "iuf":
        return value
    if value.dtype.kind == "f" and dtype.kind != "f" and dtype.itemsize == 8:
        # NumPy rounds these integers to float64 before it compares them.
        return value
    with np.errstate(all="ignore"):
        narrow = value.astype(dtype)
    return narrow if narrow.item() == value.item() else value
