"""Selecting whole slices: `compress` along an axis, and a Mask over leading axes."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pxops import _reference
from pxops._backend import Array, Bits, Condition, Shape
from pxops._call import Call, cast
from pxops._cpu import _select_shortcut
from pxops._dtypes import has_kernel
from pxops._outputs import delivered, output, safe_from, writable
from pxops._shapes import axis_index, possible, replaced, require_broadcast_to, require_shape


def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    """The slices of `a` along `axis` where the 1-D `condition` is true, as `numpy.compress`.

    Without `axis`, `a` is flattened. A condition that is too short is false for the rest.

    >>> px.compress([False, True], np.array([[1, 2], [3, 4]]), axis=1)
    array([[2],
           [4]])
    """
    if out is None and (result := _select_shortcut.compress(condition, a, axis)) is not None:
        return result
    call = Call("compress", condition, a, out)
    if call.adapter:
        return call.adapter.compress(condition, a, axis, out)
    if out is not None:
        writable(call, out)
    if call.left_to_numpy(condition, a, out):
        return _reference.compress(condition, a, axis, out)
    source = call.array("a", a)
    odd = [x.dtype for x in (source, out) if x is not None and not has_kernel(x.dtype)]
    if odd:
        call.leave_to_numpy(odd[0])
        return _reference.compress(condition, a, axis, out)

    condition = call.condition("condition", condition)
    source = safe_from(out, _at_least_1d(call, source))
    index = None if axis is None else axis_index(call.name, axis, source.ndim)
    source = _reached_part(call, source, index, condition)
    bits, shape = _along_axis(call, condition, source.shape, index)
    if out is None or out.dtype == source.dtype:
        result = output(call, out, shape, source.dtype)
        call.backend.compress(bits, source, result)
        return result
    require_shape(call.name, "out", out.shape, shape)
    # Which casts `out` allows differs between NumPy releases, so ask the installed one.
    np.compress([], np.empty(0, source.dtype), out=np.empty(0, out.dtype))
    result = call.backend.empty(shape, source.dtype)
    call.backend.compress(bits, source, result)
    call.backend.copy(cast(result, out.dtype), out)
    return out


def compress_grad(
    condition: Any, a: Any, out_grad: Any, /, axis: Any = None, *, out: Any = None
) -> Any:
    """The gradient of `compress`: `out_grad` back at the selected slices, zero elsewhere.

    Only the shape of `a` is read.

    >>> px.compress_grad([False, True], np.ones((2, 2)), np.array([[5.0], [7.0]]), axis=1)
    array([[0., 5.],
           [0., 7.]])
    """
    if out is None:
        if (result := _select_shortcut.compress_grad(condition, a, out_grad, axis)) is not None:
            return result
    call = Call("compress_grad", condition, out_grad, out)
    if call.adapter:
        return call.adapter.compress_grad(condition, a, out_grad, axis, out=out)
    own, grad = call.shape("a", a), call.array("out_grad", out_grad)
    condition = call.condition("condition", condition)
    index = None if axis is None else axis_index(call.name, axis, len(own) or 1)
    bits, shape = _along_axis(call, condition, possible(call.name, own or (1,)), index)
    require_shape(call.name, "out_grad", grad.shape, shape)
    if not has_kernel(grad.dtype):
        call.leave_to_numpy(grad.dtype)
        return delivered(call, _reference.compress_grad(call.bools(condition), a, grad, index), out)
    result = output(call, out, own, grad.dtype)
    zero = np.zeros((), grad.dtype)
    call.backend.expand(bits, safe_from(out, grad), zero, _at_least_1d(call, result))
    return result


def compress_rows(mask: Any, a: Any, *, out: Any = None) -> Any:
    """`Mask.compress`."""
    if out is None and (result := _select_shortcut.compress_rows(mask, a)) is not None:
        return result
    call = Call("Mask.compress", mask, a, out)
    if call.adapter:
        return call.adapter.compress_rows(mask, a, out=out)
    bits, a = call.whole_bits(call.condition("mask", mask)), call.array("a", a)
    covered = len(bits.shape)
    if a.shape[:covered] != bits.shape:
        raise ValueError(
            f"{call.name}: a has shape {a.shape}, which does not start with the mask's {bits.shape}"
        )
    if not has_kernel(a.dtype):
        call.leave_to_numpy(a.dtype)
        return delivered(call, _reference.compress_rows(call.bools(bits), a), out)
    result = output(call, out, (bits.count, *a.shape[covered:]), a.dtype)
    call.backend.compress(_over_rows(call, bits, a.ndim), safe_from(out, a), result)
    return result


def decompress_rows(mask: Any, rows: Any, fill_value: Any = 0, *, out: Any = None) -> Any:
    """`Mask.decompress`."""
    if out is None:
        if (result := _select_shortcut.decompress_rows(mask, rows, fill_value)) is not None:
            return result
    call = Call("Mask.decompress", mask, rows, fill_value, out)
    if call.adapter:
        return call.adapter.decompress_rows(mask, rows, fill_value, out=out)
    bits, rows = call.whole_bits(call.condition("mask", mask)), call.array("rows", rows)
    if rows.shape[:1] != (bits.count,):
        raise ValueError(
            f"{call.name}: rows has shape {rows.shape}, but the mask selects {bits.count}"
        )
    shape = possible(call.name, (*bits.shape, *rows.shape[1:]))
    fill = call.fill_value(fill_value, rows.dtype)
    require_broadcast_to(call.name, "fill_value", fill.shape, shape)
    if not has_kernel(rows.dtype):
        call.leave_to_numpy(rows.dtype)
        return delivered(call, _reference.decompress_rows(call.bools(bits), rows, fill), out)
    result = output(call, out, shape, rows.dtype)
    rows, fill = safe_from(out, rows), safe_from(out, fill, in_place=True)
    call.backend.expand(_over_rows(call, bits, len(shape)), rows, fill, result)
    return result


def _over_rows(call: Call, bits: Bits, ndim: int) -> Bits:
    return call.backend.resize(bits, bits.shape + (1,) * (ndim - len(bits.shape)))


def _at_least_1d(call: Call, array: Array) -> Array:
    return array if array.ndim else call.backend.view(array, (1,), (0,))


def _reached_part(call: Call, a: Array, axis: int | None, condition: Condition) -> Array:
    """`a` without the slices beyond a short condition, which then need no bits."""
    length = prod(condition.shape)
    if axis is None:
        axis, length = 0, -(-length // max(prod(a.shape[1:]), 1))
    if length >= a.shape[axis]:
        return a
    return call.backend.view(a, replaced(a.shape, axis, length), a.strides)


def _along_axis(
    call: Call, condition: Condition, shape: Shape, axis: int | None
) -> tuple[Bits, Shape]:
    """The condition as bits that broadcast to `shape`, and the shape of what they select."""
    if len(condition.shape) != 1:
        raise ValueError(f"{call.name}: condition must be a 1-d array, got shape {condition.shape}")
    given = call.whole_bits(condition)
    fitted = shape if axis is None else replaced((1,) * len(shape), axis, shape[axis])
    bits, count = call.backend.resize(given, fitted), given.count
    if condition.shape[0] > prod(fitted) and bits.count != count:
        raise IndexError(
            f"{call.name}: condition of length {condition.shape[0]} is true at an index that is "
            f"out of bounds for axis {axis or 0} with size {prod(fitted)}"
        )
    return bits, (count,) if axis is None else replaced(shape, axis, count)
