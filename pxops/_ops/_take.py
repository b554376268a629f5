"""Selecting by index: `take` and `take_along_axis`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops._ops._declare import op
from pxops._rules import (
    Call,
    as_array,
    axis_index,
    compact,
    output,
    padding,
    view,
)

__all__ = ["take"]


def require_inside(call: Call, indices: Any, length: int, axis: int) -> None:
    """Name the first index that is out of bounds."""
    backend, small, room = call.backend, compact(indices), np.iinfo(indices.dtype)
    low, high = (
        np.array(end, room.dtype.name)
        for end in (max(room.min, -length), min(room.max, length - 1))
    )
    inside = backend.compare(((small, ">=", low), (small, "<=", high)), small)
    if inside.count < inside.size:
        first = np.empty(1, indices.dtype)
        backend.compress(
            backend.combine("~", inside, inside, small), small, small, first, first[0, ...]
        )
        raise IndexError(
            f"{call}: index {first[0]} is out of bounds for axis {axis} with size {length}"
        )


@op(data="a", indices="indices", like_numpy=True)
def take(
    call: Call,
    a: Any,
    indices: Any,
    axis: Any = None,
    out: Any = None,
    mode: Any = "raise",
    *,
    fill_value: Any = 0,
) -> Any:
    """The slices of `a` at `indices` along `axis`, as `numpy.take`.

    >>> px.take(np.array([10, 20, 30]), [2, 0])
    array([30, 10])
    """
    indices = as_array(call, "indices", indices)
    if axis is None:
        shape, source, pick = indices.shape, a, (indices, a.size, None)
    else:
        axis = axis_index(call, axis, a.ndim)
        before, after, own = slice(axis), slice(axis + 1, None), indices.ndim
        shape, later = a.shape[before] + indices.shape + a.shape[after], a.ndim - axis - 1
        source = view(a, shape, a.strides[before] + (0,) * own + a.strides[after])
        spread = view(indices, indices.shape + (1,) * later, indices.strides + (0,) * later)
        pick = spread, a.shape[axis], a.strides[axis]
    result = output(call, out, shape, a)
    if mode == "raise" and (out is not None or not pick[1]):
        require_inside(call, indices, pick[1], axis or 0)
    fill = padding(call, 0, fill_value, a.dtype)[1] if mode == "fill" else None
    if not call.backend.take(source, (pick,), result, mode, fill) and fill is None:
        require_inside(call, indices, pick[1], axis or 0)
    return result
