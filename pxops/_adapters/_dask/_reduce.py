"""Masked sums and means: a tree of the blocks' sums, in double precision, rounded once."""

from functools import partial
from typing import Any

import numpy as np

from pxops import _ops as px
from pxops._adapters._dask._choose import pick
from pxops._adapters._dask._grid import common_chunks, grid_shape, mapped, on_grid, require_fit
from pxops._adapters._dask._select import stretched
from pxops._adapters._dask._summed import gradient, quietly, rounded, total, widened
from pxops._backend import DType, Shape
from pxops._reference import divided, exact_sums, mean_durations
from pxops._rules import reduced_axes, summed_dtype

_INDEX = np.dtype(np.intp)


def masked_sum(name: str, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any) -> Any:
    dtype = summed_dtype(name, x.dtype, False, dtype)
    return rounded(
        name, _sums(name, x, mask, axis, keepdims, _sum, _added_as(x.dtype, dtype)), dtype
    )


def masked_mean(name: str, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any) -> Any:
    dtype = summed_dtype(name, x.dtype, True, dtype)
    wide = _added_as(x.dtype, dtype)
    part, kept, divide = partial(_sum), wide, partial(quietly, divided)
    if wide.kind == "m":
        part, kept = partial(_exact_sum, wide), np.dtype(object)
        divide = partial(mean_durations, wide)
    sums = _sums(name, x, mask, axis, keepdims, part, kept)
    counts = _sums(name, x, mask, axis, keepdims, _count, _INDEX)
    return rounded(name, mapped(name, divide, [sums, counts], sums.chunks, wide), dtype)


def _added_as(terms: DType, result: DType) -> DType:
    return widened(np.result_type(widened(terms), result) if result.kind in "fcm" else result)


def _sums(name: str, x: Any, mask: Any, axis: Any, keepdims: Any, part: Any, dtype: DType) -> Any:
    chunks = common_chunks(name, x=x, mask=mask)
    axes, operands = reduced_axes(name, len(chunks), axis), [on_grid(a, chunks) for a in (x, mask)]
    return total(name, partial(part, axes, dtype), operands, chunks, axes, dtype, keepdims)


def _sum(axes: Shape, dtype: DType, x: Any, mask: Any) -> Any:
    return px.masked_sum(x, mask, axes, dtype=dtype, keepdims=True)


def _exact_sum(dtype: DType, axes: Shape, _: DType, x: Any, mask: Any) -> Any:
    return exact_sums(partial(_sum, axes, _INDEX, mask=mask), np.asarray(x, dtype))


def _count(axes: Shape, _: DType, x: Any, mask: Any) -> Any:
    return px.count_nonzero(np.broadcast_arrays(x, mask)[1], axes, keepdims=True)


def masked_sum_grad(name: str, x: Any, mask: Any, grad: Any, axis: Any, keepdims: Any) -> Any:
    return _spread(name, x, mask, grad, axis, keepdims, False)


def masked_mean_grad(name: str, x: Any, mask: Any, grad: Any, axis: Any, keepdims: Any) -> Any:
    dtype = summed_dtype(name, grad.dtype, True)
    result = _spread(name, x, mask, grad, axis, keepdims, True)
    return rounded(name, result, dtype if grad.dtype.kind in "biu" else grad.dtype)


def _spread(name: str, x: Any, mask: Any, grad: Any, axis: Any, keepdims: Any, shares: bool) -> Any:
    shape = grid_shape(common_chunks(name, x=x, mask=mask))
    axes = reduced_axes(name, len(shape), axis)
    left = [1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes]
    require_fit(name, "out_grad", grad.shape, left)
    if not keepdims:
        grad = grad[(*(None if a in axes else slice(None) for a in range(len(shape))), ...)]
    chunks = common_chunks(name, x=x, mask=mask, out_grad=grad)
    mask, grad = stretched(name, mask, chunks), on_grid(grad, chunks)
    if shares:
        wide = widened(summed_dtype(name, grad.dtype, True))
        counts = _sums(name, mask, mask, axes, True, _count, _INDEX)
        operands = [rounded(name, grad, wide), counts]
        grad = mapped(name, partial(quietly, divided), operands, counts.chunks, wide)
    return gradient(name, _picked, mask, grad, chunks, x)


def _picked(summed: Any, mask: Any, grad: Any) -> Any:
    return pick(True, summed, mask, np.broadcast_to(grad, mask.shape))
