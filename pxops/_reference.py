"""Every function in plain NumPy: the specification, the tests' oracle and the fallback.

Arguments are taken to be valid.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pxops._backend import DType, Shape
from pxops._rules import is_bfloat16, summed_dtype

compress = np.compress
nonzero = np.nonzero
count_nonzero = np.count_nonzero


def where(condition: Any, *given: Any, **named: Any) -> Any:
    return np.where(condition, *given, *named.values())


def _shape(value: Any) -> Shape:
    return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)


def _truth(mask: Any, shape: Shape) -> Any:
    """`mask` as bools, broadcast against `shape`."""
    truth = np.asarray(mask).astype(bool, copy=False)
    if shape and truth.shape != shape:
        return truth & np.ones(shape, bool)
    # A huge broadcast view is refused here. NumPy would count it, deaf to Ctrl-C.
    return truth.copy() if 0 in truth.strides else truth


def _like(array: Any, mask: Any) -> Any:
    return array if array.shape == mask.shape else np.broadcast_to(array, mask.shape)


def _needed(results: Sequence[Any], needs: Any) -> tuple[Any, ...]:
    needs = [True] * len(results) if needs is None else needs
    return tuple(result if need else None for result, need in zip(results, needs, strict=True))


def _fitted(values: Any, size: int | None, fill_value: Any = 0) -> Any:
    """A 1-D array cut or padded to `size`."""
    if size is None or size == len(values):
        return values
    if size < len(values):
        return values[:size].copy()
    result = _filled((size,), values.dtype, fill_value)
    result[: len(values)] = values
    return result


def _filled(shape: Shape, dtype: DType, fill_value: Any) -> Any:
    if type(fill_value) is int and fill_value == 0:
        return np.zeros(shape, dtype)
    result = np.empty(shape, dtype)
    result[...] = fill_value
    return result


def _sum_to(array: Any, shape: Shape) -> Any:
    """Sum the axes along which `shape` was broadcast, in double precision, and round once."""
    if array.size == prod(shape):
        return array.reshape(shape)
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    wide = array.dtype.newbyteorder("=")
    if wide.kind in "fc" or is_bfloat16(wide):
        wide = np.result_type(wide, np.float64)
    with np.errstate(under="ignore", invalid="ignore"):
        total = array.astype(wide).sum(axes, wide.type, keepdims=True)
        return total.astype(array.dtype, order="C").reshape(shape)


def _picked_grad(condition: Any, side: bool, out_grad: Any, shape: Shape) -> Any:
    """The gradient of an input of `shape` that was picked where `condition` equals `side`."""
    out_grad = np.asarray(out_grad)
    sides = (out_grad, np.zeros((), out_grad.dtype))[:: 1 if side else -1]
    return _sum_to(np.asarray(np.where(_truth(condition, ()), *sides), out_grad.dtype, "C"), shape)


def where_grad(condition: Any, x: Any, y: Any, out_grad: Any, *, needs: Any = None) -> Any:
    sides = zip((True, False), (x, y), (True, True) if needs is None else needs, strict=True)
    return tuple(
        _picked_grad(condition, side, out_grad, _shape(own)) if need else None
        for side, own, need in sides
    )


def masked_fill(x: Any, mask: Any, value: Any, out: Any = None) -> Any:
    """`out` is None or `x`, here and in `masked_scatter`."""
    x = np.asarray(x)
    is_record = x.dtype.names is not None and isinstance(value, tuple)
    values = np.empty(() if is_record else np.asarray(value).shape, x.dtype)
    values[...] = value
    if out is None:
        return np.asarray(np.where(_truth(mask, ()), values, x), x.dtype, "C")
    mask = _truth(mask, x.shape)
    x[mask] = _like(values, mask)[mask] if values.ndim else values
    return out


def masked_fill_grad(x: Any, mask: Any, value: Any, out_grad: Any, *, needs: Any = None) -> Any:
    return where_grad(~_truth(mask, ()), x, value, out_grad, needs=needs)


def masked_select(x: Any, mask: Any, *, size: int | None = None, fill_value: Any = 0) -> Any:
    x = np.asarray(x)
    mask = _truth(mask, x.shape)
    return _fitted(_like(x, mask)[mask], size, fill_value)


def masked_select_grad(x: Any, mask: Any, out_grad: Any, *, size: int | None = None) -> Any:
    """`size` changes nothing here: the length of `out_grad` tells it."""
    out_grad, mask = np.asarray(out_grad), _truth(mask, _shape(x))
    grad = np.zeros(mask.shape, out_grad.dtype)
    grad[mask] = _fitted(out_grad, int(np.count_nonzero(mask)))
    return _sum_to(grad, _shape(x))


def masked_scatter(x: Any, mask: Any, source: Any, out: Any = None) -> Any:
    x = np.asarray(x)
    mask = _truth(mask, x.shape)
    values = np.asarray(source).reshape(-1)[: np.count_nonzero(mask)]
    result = _like(x, mask).copy() if out is None else x
    result[mask] = values.copy() if np.may_share_memory(values, result) else values
    return result if out is None else out


def masked_scatter_grad(x: Any, mask: Any, source: Any, out_grad: Any, *, needs: Any = None) -> Any:
    x_grad = _picked_grad(mask, False, out_grad, _shape(x)) if needs is None or needs[0] else None
    source_grad = masked_select(out_grad, mask, size=prod(_shape(source)))
    return _needed((x_grad, source_grad.reshape(_shape(source))), needs)


def compress_grad(condition: Any, a: Any, out_grad: Any, axis: int | None = None) -> Any:
    out_grad, shape = np.asarray(out_grad), _shape(a)
    grad = np.zeros(prod(shape) if axis is None or not shape else shape, out_grad.dtype)
    places = np.asarray(condition).nonzero()
    grad[(slice(None),) * ((axis or 0) % grad.ndim) + places] = out_grad
    return grad.reshape(shape)


def compress_rows(mask: Any, a: Any) -> Any:
    return np.ascontiguousarray(np.asarray(a)[_truth(mask, ())])


def decompress_rows(mask: Any, rows: Any, fill_value: Any = 0) -> Any:
    mask, rows = _truth(mask, ()), np.asarray(rows)
    result = _filled(mask.shape + rows.shape[1:], rows.dtype, fill_value)
    result[mask] = rows
    return result


def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = 0) -> Any:
    return _fitted(np.flatnonzero(a), size, fill_value)


def _apart_from(out: Any, arrays: Any) -> Any:
    if out is None:
        return arrays
    return [
        a.copy() if isinstance(a, np.ndarray) and np.may_share_memory(a, out) else a for a in arrays
    ]


def stack(arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    return np.stack(_apart_from(out, arrays), axis, out, **options)


def stack_grad(out_grad: Any, axis: int = 0, *, needs: Any = None) -> Any:
    whole = np.asanyarray(out_grad)
    before = (slice(None),) * normalize_axis_index(axis, whole.ndim)
    return _needed([whole[*before, i, ...].copy() for i in range(whole.shape[axis])], needs)


def unstack(x: Any, *, axis: int = 0, copy: bool = False) -> Any:
    return stack_grad(x, axis) if copy else np.unstack(x, axis=axis)


def unstack_grad(out_grads: Sequence[Any], axis: int = 0) -> Any:
    zeros = np.zeros_like(next(grad for grad in out_grads if grad is not None))
    return np.ascontiguousarray(np.stack([zeros if g is None else g for g in out_grads], axis))


def concatenate(arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    return np.concatenate(_apart_from(out, arrays), axis, out, **options)


def concatenate_grad(arrays: Any, out_grad: Any, axis: int | None = 0, *, needs: Any = None) -> Any:
    shapes = [_shape(array) for array in arrays]
    ends = np.cumsum([prod(shape) if axis is None else shape[axis] for shape in shapes])
    parts = np.split(np.asarray(out_grad), ends[:-1], axis or 0)
    return _needed([p.reshape(shape).copy() for p, shape in zip(parts, shapes, strict=True)], needs)


def _on_diagonal(values: Any, shape: Shape, offset: int, axis1: int, axis2: int) -> Any:
    """Zeros of `shape`, with the last axis of `values` on one diagonal."""
    values = np.asarray(values)
    result, steps = np.zeros(shape, values.dtype), np.arange(values.shape[-1])
    planes = result if (axis1, axis2) == (-2, -1) else np.moveaxis(result, (axis1, axis2), (-2, -1))
    planes[..., steps + max(-offset, 0), steps + max(offset, 0)] = values
    return result


def diag_embed(x: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    *batch, length = np.shape(x)
    side = length + abs(offset)
    squares = _on_diagonal(x, (*batch, side, side), offset, -2, -1)
    if (dim1, dim2) == (-2, -1):
        return squares
    return np.ascontiguousarray(np.moveaxis(squares, (-2, -1), (dim1, dim2)))


def diag_embed_grad(out_grad: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return diagonal(out_grad, offset, dim1, dim2, copy=True)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, *, copy: bool = False) -> Any:
    # NumPy refuses most such offsets, but for -2**31 it gives a view far outside the array.
    if isinstance(offset, (int, np.integer)) and abs(int(offset)) >= 2**31:
        raise OverflowError(f"diagonal: offset {offset} is beyond the range that NumPy takes")
    view = np.diagonal(a, offset, axis1, axis2)
    return view.copy() if copy else view


def diagonal_grad(a: Any, out_grad: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _on_diagonal(out_grad, _shape(a), offset, axis1, axis2)


def _wide(array: Any, result: DType) -> Any:
    """In the dtype in which it is added, for sums of that dtype."""
    if result.kind in "biumO":
        return array.astype(np.result_type(array.dtype, result) if result.kind in "mO" else result)
    is_small = array.dtype.kind == "V" or result.kind == "V"
    return array.astype(np.result_type(array.dtype, float, *[result] * (not is_small)))


def _total(terms: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    axis = tuple(axis) if np.iterable(axis) else axis
    if not terms.dtype.hasobject:
        picked = np.where(np.asarray(mask, bool), terms, np.zeros((), terms.dtype))
        return np.asarray(picked.sum(axis, keepdims=keepdims)).astype(terms.dtype)
    # Objects may refuse a zero, and lose what they carry if they leave their array.
    gap = object()
    add = np.frompyfunc(
        lambda a, b: b if a is gap else a if b is gap else a + b, 2, 1, identity=gap
    )
    picked = np.where(np.asarray(mask, bool), terms, np.array(gap))
    counts = _counts(picked.shape, mask, axis, keepdims)
    axes = range(picked.ndim) if axis is None else normalize_axis_tuple(axis, picked.ndim)
    totals = add.reduce(picked[..., None], tuple(axes)).reshape(counts.shape)
    return np.where(counts > 0, totals, 0)


def _counts(shape: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    return _total(np.ones(shape, np.intp), mask, axis, keepdims)


def divided(totals: Any, counts: Any) -> Any:
    """With one NaN for an empty selection, whatever the processor."""
    if totals.dtype.kind == "c":
        parts = np.stack([divided(totals.real, counts), divided(totals.imag, counts)], -1)
        return parts.view(totals.dtype)[..., 0]
    nothing = np.array("NaT" if totals.dtype.kind == "m" else np.nan, totals.dtype)
    shares = (totals[None] / np.maximum(counts, 1))[0, ...]
    return np.where(counts > 0, shares, nothing)


def exact_sums(add: Callable[[Any], Any], durations: Any) -> Any:
    """Sums of durations as Python's integers, with NaN for NaT. `add` sums an array of integers."""
    ticks = durations.astype(np.int64)
    parts = ticks >> 32, ticks & 0xFFFFFFFF, np.isnat(durations).astype(np.int64)
    high, low, gaps = (np.asarray(add(np.asarray(part))).astype(object) for part in parts)
    return np.where(gaps, np.nan, np.asarray(high * 2**32 + low, object))


def mean_durations(dtype: Any, sums: Any, counts: Any) -> Any:
    def mean(total: Any, count: int) -> int:
        if total != total or not count:
            return -(2**63)
        return abs(total) // count * (1 if total > 0 else -1)  # type: ignore[no-any-return]

    return np.asarray(np.frompyfunc(mean, 2, 1)(sums, counts), np.int64).astype(dtype)


def masked_sum(
    x: Any, mask: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False
) -> Any:
    x = np.asarray(x)
    dtype = summed_dtype("masked_sum", x.dtype, False, dtype)
    return _total(_wide(x, dtype), mask, axis, keepdims).astype(dtype, order="C")[()]


def masked_mean(
    x: Any, mask: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False
) -> Any:
    x = np.asarray(x)
    dtype = summed_dtype("masked_mean", x.dtype, True, dtype)
    terms, counts = _wide(x, dtype), _counts(x.shape, mask, axis, keepdims)
    if terms.dtype.kind == "m":
        sums = exact_sums(lambda part: _total(part, mask, axis, keepdims), terms)
        means = mean_durations(terms.dtype, sums, counts)
    else:
        means = divided(_total(terms, mask, axis, keepdims), counts)
    return means.astype(dtype, order="C")[()]


def masked_sum_grad(x: Any, mask: Any, out_grad: Any, axis: Any = None, **_: Any) -> Any:
    grad, own = np.asarray(out_grad), _shape(x)
    counts = _counts(own, mask, axis, True)
    picked = np.where(np.asarray(mask, bool), grad.reshape(counts.shape), np.zeros(own, grad.dtype))
    return _sum_to(picked.astype(grad.dtype, order="C"), own)


def masked_mean_grad(x: Any, mask: Any, out_grad: Any, axis: Any = None, **_: Any) -> Any:
    grad, own = np.asarray(out_grad), _shape(x)
    counts = _counts(own, mask, axis, True)
    wide = _wide(grad, summed_dtype("masked_mean_grad", grad.dtype, True))
    shares = divided(wide.reshape(counts.shape), counts)
    result = masked_sum_grad(x, mask, shares, axis)
    return result if grad.dtype.kind in "biu" else result.astype(grad.dtype)


def take(
    a: Any,
    indices: Any,
    axis: Any = None,
    out: Any = None,
    mode: Any = "raise",
    fill_value: Any = 0,
) -> Any:
    if mode != "fill":
        return np.take(a, indices, axis, out, mode)
    a, axis = np.ravel(a) if axis is None else np.atleast_1d(a), axis or 0
    length, fill = a.shape[axis], _filled((), a.dtype, fill_value)
    padded = np.insert(a, length, fill, axis)
    # NumPy 2.1 crashes if it compares strided indices with a length that their dtype cannot hold.
    places = np.asarray(indices).astype(np.intp)
    return np.take(padded, np.where((places >= 0) & (places < length), places, length), axis, out)


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return np.take_along_axis(np.asanyarray(arr), np.asanyarray(indices), axis)


def _added_back(taken: Callable[[Any], Any], shape: Shape, out_grad: Any) -> Any:
    """`taken` is the forward call, which on the elements' numbers tells where each one went."""
    grad, numbers = np.asarray(out_grad), taken(np.arange(1, prod(shape) + 1).reshape(shape))
    terms = _wide(grad, grad.dtype)
    sums = np.zeros(prod(shape) + 1, terms.dtype)
    with np.errstate(under="ignore", invalid="ignore"):
        np.add.at(sums, np.ravel(numbers), terms.ravel())
        return sums[1:].astype(grad.dtype).reshape(shape)


def take_grad(a: Any, indices: Any, out_grad: Any, axis: Any = None, mode: Any = "raise") -> Any:
    return _added_back(lambda x: take(x, indices, axis, None, mode), _shape(a), out_grad)


def take_along_axis_grad(arr: Any, indices: Any, out_grad: Any, axis: Any = -1) -> Any:
    return _added_back(lambda x: take_along_axis(x, indices, axis), _shape(arr), out_grad)
