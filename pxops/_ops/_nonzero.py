"""Finding and counting the true elements: `nonzero`, `flatnonzero` and `count_nonzero`."""

from typing import Any

import numpy as np

from pxops._ops._declare import op
from pxops._rules import Call, padding, reduction_output, selection_output

__all__ = ["count_nonzero", "flatnonzero", "nonzero"]

_INDEX = np.dtype(np.intp)


@op(searched="a", like_numpy=True, counted="result")
def nonzero(call: Call, a: Any) -> Any:
    """The indices of the true elements, one array per axis, as `numpy.nonzero`.

    >>> px.nonzero(np.array([[0, 5], [7, 0]]))
    (array([0, 1]), array([1, 0]))
    """
    if not (shape := a.shape):
        raise ValueError(
            f"{call}: Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(a) instead"
        )
    bits = call.backend.pack(a)
    result = tuple([selection_output(call, None, bits, shape, None, _INDEX) for _ in shape])
    call.backend.indices(bits, shape, result)
    return result


@op(searched="a", value="fill_value", like_numpy=True, counted="result")
def flatnonzero(call: Call, a: Any, *, size: Any = None, fill_value: Any = 0) -> Any:
    """The indices of the true elements of the flattened `a`, as `numpy.flatnonzero`.

    With `size`, the result has exactly that length: it is cut, or padded with `fill_value`.

    >>> px.flatnonzero(np.array([[0, 5], [7, 0]]), size=3, fill_value=-1)
    array([ 1,  2, -1])
    """
    fill = None
    if size is not None:
        size, fill = padding(call, size, fill_value, _INDEX)
    bits = call.backend.pack(a)
    result = selection_output(call, None, bits, a, size, _INDEX)
    call.backend.indices(bits, a, (result,), fill)
    return result


@op(searched="a", like_numpy=True)
def count_nonzero(call: Call, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The number of true elements, in all or along axes, as `numpy.count_nonzero`.

    >>> px.count_nonzero(np.array([[0, 5], [7, 9]]), axis=0)
    array([1, 2])
    """
    if axis is None and not keepdims:
        return call.backend.count(a, None)
    result, with_all_axes = reduction_output(call, a, axis, keepdims, _INDEX)
    call.backend.count(a, with_all_axes)
    return result[()] if call.is_on_host and not result.ndim else result
