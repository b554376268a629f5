"""Finding and counting the true elements: `nonzero`, `flatnonzero` and `count_nonzero`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops import _reference
from pxops._backend import Bits, Condition, DeviceArray, Shape
from pxops._call import Call, selected
from pxops._cpu import _select_shortcut
from pxops._dtypes import has_kernel
from pxops._kinds import MaskBase
from pxops._order import counted_order
from pxops._shapes import axis_index, fixed_size

_INDEX = np.dtype(np.intp)
# A Python int before NumPy 2.3, and np.intp since.
_total = type(np.count_nonzero(()))


def nonzero(a: Any) -> Any:
    """The indices of the true elements, one array per axis, as `numpy.nonzero`.

    >>> px.nonzero(np.array([[0, 5], [7, 0]]))
    (array([0, 1]), array([1, 0]))
    """
    if (result := _select_shortcut.nonzero(a)) is not None:
        return result
    call = Call("nonzero", a)
    if call.adapter:
        return call.adapter.nonzero(a)
    if (condition := _readable(call, a)) is None:
        return _reference.nonzero(a)
    if not condition.shape:
        raise ValueError(
            "nonzero: Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(a) instead"
        )
    bits = call.bits(condition)
    count = selected(bits, condition.shape)
    result = tuple(call.backend.empty((count,), _INDEX) for _ in condition.shape)
    call.backend.indices(bits, condition.shape, result)
    return result


def flatnonzero(a: Any, *, size: Any = None, fill_value: Any = 0) -> Any:
    """The indices of the true elements of the flattened `a`, as `numpy.flatnonzero`.

    With `size`, the result has exactly that length: it is cut, or padded with `fill_value`.

    >>> px.flatnonzero(np.array([[0, 5], [7, 0]]), size=3, fill_value=-1)
    array([ 1,  2, -1])
    """
    if size is None and (result := _select_shortcut.flatnonzero(a)) is not None:
        return result
    call = Call("flatnonzero", a, fill_value)
    if call.adapter:
        return call.adapter.flatnonzero(a, size=size, fill_value=fill_value)
    size = fixed_size(call.name, size)
    fill = call.padding(fill_value, _INDEX, size)
    if (condition := _readable(call, a)) is None:
        return _reference.flatnonzero(a, size=size, fill_value=fill)
    bits = call.bits(condition)
    result = call.backend.empty(
        (selected(bits, condition.shape) if size is None else size,), _INDEX
    )
    call.backend.indices(bits, condition.shape, [result], fill)
    return result


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The number of true elements, in all or along axes, as `numpy.count_nonzero`.

    >>> px.count_nonzero(np.array([[0, 5], [7, 9]]), axis=0)
    array([1, 2])
    """
    if not keepdims:
        if axis is None and (result := _select_shortcut.count_nonzero(a, _total)) is not None:
            return result
        if (result := _select_shortcut.count_along(a, axis)) is not None:
            return result
    call = Call("count_nonzero", a)
    if call.adapter:
        return call.adapter.count_nonzero(a, axis, keepdims=keepdims)
    if (condition := _readable(call, a)) is None:
        return _reference.count_nonzero(a, axis, keepdims=keepdims)
    shape = condition.shape
    counted = counted_axes(call.name, shape, axis)
    kept = [index for index in range(len(shape)) if keepdims or index not in counted]
    reduced = tuple(1 if index in counted else length for index, length in enumerate(shape))
    order = None if isinstance(condition, Bits) else counted_order(condition)
    result = call.backend.empty(
        tuple(reduced[index] for index in kept),
        _INDEX,
        order and [kept.index(index) for index in order if index in kept],
    )
    steps = dict(zip(kept, result.strides, strict=True))
    strides = tuple(steps.get(index, 0) for index in range(len(shape)))
    call.backend.count(condition, call.backend.view(result, reduced, strides))
    if kept or isinstance(result, DeviceArray):
        return result
    return _total(result[()]) if axis is None and not keepdims else result[()]


def counted_axes(function: str, shape: Shape, axis: Any) -> set[int]:
    if axis is None:
        return set(range(len(shape)))
    if not isinstance(axis, tuple):
        # NumPy's reductions let a 0-d array have one axis.
        return {axis_index(function, axis, len(shape) or 1)}
    axes = {axis_index(function, each, len(shape)) for each in axis}
    if len(axes) != len(axis):
        raise ValueError(f"{function}: duplicate value in 'axis' {axis}")
    return axes


def _readable(call: Call, a: Any) -> Condition | None:
    """`a` for the kernels, or None if it is left to NumPy."""
    if call.left_to_numpy(a):
        return None
    if isinstance(a, (MaskBase, Bits)):
        return call.condition("a", a)
    array = call.array("a", a)
    if has_kernel(array.dtype):
        return array
    call.leave_to_numpy(array.dtype)
    return None
