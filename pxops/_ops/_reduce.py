"""Reducing what a mask selects: `masked_sum`, `masked_mean` and their gradients."""

from math import prod
from typing import Any

import numpy as np

from pxops._backend import Shape
from pxops._ops._declare import op
from pxops._rules import (
    Call,
    broadcast,
    counts_of,
    has_few_counts,
    is_bfloat16,
    kept_shape,
    output,
    reduced_axes,
    require_shape,
    require_summable,
    shape_of,
    shares_of,
    size_of,
    spread_shares,
    summed_dtype,
    view,
)

__all__ = ["masked_mean", "masked_mean_grad", "masked_sum", "masked_sum_grad"]


@op(
    data="x",
    mask="mask",
    spelling=np.sum,
    transpose=lambda s, grad, _: masked_sum_grad(s.x, s.mask, grad, s.axis, keepdims=s.keepdims),
)
def masked_sum(
    call: Call,
    x: Any,
    mask: Any,
    /,
    axis: Any = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """The sum of the elements of `x` where `mask` is true, in all or along axes, in one pass.

    `x` and `mask` broadcast against each other. The result has `dtype`, else `numpy.sum`'s. Floats
    are added in float64 and rounded once. What is not selected does not count, NaN and inf
    included.

    >>> px.masked_sum(np.array([[1.0, np.nan], [3.0, 4.0]]), [[True, False], [True, True]], axis=1)
    array([1., 7.])
    """
    return _reduce(call, x, mask, axis, dtype, keepdims, out, False)


@op(
    data="x",
    mask="mask",
    spelling=np.mean,
    transpose=lambda s, grad, _: masked_mean_grad(s.x, s.mask, grad, s.axis, keepdims=s.keepdims),
)
def masked_mean(
    call: Call,
    x: Any,
    mask: Any,
    /,
    axis: Any = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """`masked_sum` over the number of selected elements, in `dtype` or else `numpy.mean`'s.

    Where nothing is selected it is NaN, without a warning.

    >>> px.masked_mean(np.array([[1, 2], [3, 4]]), [[False, False], [True, True]], axis=1)
    array([nan, 3.5])
    """
    return _reduce(call, x, mask, axis, dtype, keepdims, out, True)


@op(
    shaped="x",
    mask="mask",
    data="out_grad",
    transpose=lambda s, grad, _: masked_sum(grad, s.mask, s.axis, keepdims=s.keepdims),
)
def masked_sum_grad(
    call: Call,
    x: Any,
    mask: Any,
    out_grad: Any,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """The gradient of `masked_sum`: each `out_grad` at the places that it summed, zero elsewhere.

    Only the shape of `x` is read.

    >>> px.masked_sum_grad(np.ones(3), [True, False, True], 2.0)
    array([2., 0., 2.])
    """
    shape, axes, result_shape = _reduction(call, x, mask, axis, keepdims)
    require_shape(call, "out_grad", out_grad, result_shape)
    require_summable(call, out_grad.dtype, (x,), (True,), shape)
    result = output(call, out, x, out_grad.dtype)
    call.backend.blend(mask, _with_all_axes(out_grad, shape, axes), None, shape, result)
    return result


@op(
    shaped="x",
    mask="mask",
    data="out_grad",
    transpose=lambda s, grad, _: masked_mean(grad, s.mask, s.axis, keepdims=s.keepdims),
)
def masked_mean_grad(
    call: Call,
    x: Any,
    mask: Any,
    out_grad: Any,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """The gradient of `masked_mean`: each `out_grad` shared among the places that it averaged.

    Only the shape of `x` is read. The shares of an integer `out_grad` are float64.

    >>> px.masked_mean_grad(np.ones(3), [True, False, True], 1.0)
    array([0.5, 0. , 0.5])
    """
    shape, axes, result_shape = _reduction(call, x, mask, axis, keepdims)
    require_shape(call, "out_grad", out_grad, result_shape)
    dtype = summed_dtype(call, out_grad.dtype, True)
    result = output(call, out, x, dtype if out_grad.dtype.kind in "biu" else out_grad.dtype)
    grad = _with_all_axes(out_grad, shape, axes)
    if size_of(x) == prod(shape):
        spread_shares(call, mask, grad, shape, axes, dtype, result)
        return result
    if dtype.kind != "m":
        # So that only the sum is rounded.
        dtype = np.result_type(float if is_bfloat16(dtype) else dtype, float)
    bits = call.backend.pack(mask)
    call.backend.total(bits, shares_of(call, bits, grad, shape, axes, dtype), shape, result)
    return result


def _reduce(
    call: Call, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any, out: Any, is_mean: bool
) -> Any:
    shape, axes, result_shape = _reduction(call, x, mask, axis, keepdims)
    result = output(call, out, result_shape, summed_dtype(call, x.dtype, is_mean, dtype))
    divisor: tuple[Any, ...] = (True,) if is_mean else ()
    # A mask that is broadcast takes less time to count than its places.
    if is_mean and (not call.is_on_host or has_few_counts(mask, shape, axes)):
        mask = call.backend.pack(mask)
        divisor = counts_of(call, mask, shape, axes)
    call.backend.total(mask, x, shape, _with_all_axes(result, shape, axes), *divisor)
    return result[()] if out is None and call.is_on_host and not result_shape else result


def _reduction(call: Call, x: Any, mask: Any, axis: Any, keepdims: Any) -> tuple[Shape, ...]:
    """The shape that is reduced, the axes, and the shape that remains."""
    shape = shape_of(broadcast(call, "x mask", x, mask))
    axes = reduced_axes(call, len(shape), axis)
    if keepdims:
        return shape, axes, kept_shape(shape, axes)
    return shape, axes, tuple([n for axis, n in enumerate(shape) if axis not in axes])


def _with_all_axes(reduced: Any, shape: Shape, axes: Shape) -> Any:
    if reduced.ndim in (0, len(shape)):
        return reduced
    steps = iter(reduced.strides)
    strides = [0 if axis in axes else next(steps) for axis in range(len(shape))]
    return view(reduced, kept_shape(shape, axes), tuple(strides))
