"""Every function in plain NumPy: the specification, the tests' oracle and the fallback.

Arguments are taken to be valid.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pxops._backend import DType, Shape
from pxops._rules import is_bfloat16

nonzero = np.nonzero
count_nonzero = np.count_nonzero


def where(condition: Any, *given: Any, **named: Any) -> Any:
    return np.where(condition, *given, *named.values())


def _shape(value: Any) -> Shape:
    return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)


def _truth(mask: Any, shape: Shape) -> Any:
    """`mask` as bools, broadcast against `shape`."""
    truth = np.asarray(mask).astype(bool)
    return truth & np.ones(shape, bool)


def _needed(results: Sequence[Any], needs: Any) -> tuple[Any, ...]:
    needs = [True] * len(results) if needs is None else needs
    return tuple(result if need else None for result, need in zip(results, needs, strict=True))


def _fitted(values: Any, size: int | None, fill_value: Any = 0) -> Any:
    """A 1-D array cut or padded to `size`."""
    if size is None:
        return values
    result = _filled((size,), values.dtype, fill_value)
    result[: len(values)] = values[:size]
    return result


def _filled(shape: Shape, dtype: DType, fill_value: Any) -> Any:
    result = np.zeros(shape, dtype)
    if not (type(fill_value) is int and fill_value == 0):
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
    with np.errstate(all="ignore"):
        total = array.astype(wide).sum(axes, wide.type, keepdims=True)
        return total.astype(array.dtype, order="C").reshape(shape)


def _picked_grad(condition: Any, side: bool, out_grad: Any, shape: Shape) -> Any:
    """The gradient of an input of `shape` that was picked where `condition` equals `side`."""
    out_grad = np.asarray(out_grad)
    grad = np.zeros(out_grad.shape, out_grad.dtype)
    np.copyto(grad, out_grad, where=_truth(condition, grad.shape) == side)
    return _sum_to(grad, shape)


def where_grad(condition: Any, x: Any, y: Any, out_grad: Any, *, needs: Any = None) -> Any:
    sides = zip((True, False), (x, y), (True, True) if needs is None else needs, strict=True)
    return tuple(
        _picked_grad(condition, side, out_grad, _shape(own)) if need else None
        for side, own, need in sides
    )


def masked_fill(x: Any, mask: Any, value: Any) -> Any:
    x = np.asarray(x)
    mask = _truth(mask, x.shape)
    result, values = _filled(mask.shape, x.dtype, x), np.empty(mask.shape, x.dtype)
    values[...] = value
    result[mask] = values[mask]
    return result


def masked_fill_grad(x: Any, mask: Any, value: Any, out_grad: Any, *, needs: Any = None) -> Any:
    return where_grad(~_truth(mask, ()), x, value, out_grad, needs=needs)


def masked_select(x: Any, mask: Any, *, size: int | None = None, fill_value: Any = 0) -> Any:
    x = np.asarray(x)
    mask = _truth(mask, x.shape)
    return _fitted(np.broadcast_to(x, mask.shape).reshape(-1)[mask.ravel()], size, fill_value)


def masked_select_grad(x: Any, mask: Any, out_grad: Any, *, size: int | None = None) -> Any:
    """`size` changes nothing here: the length of `out_grad` tells it."""
    out_grad, mask = np.asarray(out_grad), _truth(mask, _shape(x))
    grad = np.zeros(mask.size, out_grad.dtype)
    grad[mask.ravel()] = _fitted(out_grad, int(mask.sum()))
    return _sum_to(grad.reshape(mask.shape), _shape(x))


def masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x = np.asarray(x)
    mask = _truth(mask, x.shape)
    result = _filled(mask.shape, x.dtype, x)
    result.reshape(-1)[mask.ravel()] = np.ravel(source)[: mask.sum()]
    return result


def masked_scatter_grad(x: Any, mask: Any, source: Any, out_grad: Any, *, needs: Any = None) -> Any:
    x_grad = _picked_grad(mask, False, out_grad, _shape(x)) if needs is None or needs[0] else None
    source_grad = masked_select(out_grad, mask, size=prod(_shape(source)))
    return _needed((x_grad, source_grad.reshape(_shape(source))), needs)


def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    return np.compress(condition, a, axis, out)


def compress_grad(condition: Any, a: Any, out_grad: Any, axis: int | None = None) -> Any:
    out_grad, shape = np.asarray(out_grad), _shape(a)
    grad = np.zeros(prod(shape) if axis is None or not shape else shape, out_grad.dtype)
    np.moveaxis(grad, axis or 0, 0)[np.flatnonzero(condition)] = np.moveaxis(out_grad, axis or 0, 0)
    return grad.reshape(shape)


def compress_rows(mask: Any, a: Any) -> Any:
    return np.asarray(a)[_truth(mask, ())].copy()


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
    slices = np.moveaxis(np.asanyarray(out_grad), axis, 0)
    return _needed([slices[index, ...].copy() for index in range(len(slices))], needs)


def unstack(x: Any, *, axis: int = 0, copy: bool = False) -> Any:
    return stack_grad(x, axis) if copy else np.unstack(x, axis=axis)


def unstack_grad(out_grads: Sequence[Any], axis: int = 0) -> Any:
    zeros = np.zeros_like(next(grad for grad in out_grads if grad is not None))
    return np.stack([zeros if grad is None else grad for grad in out_grads], axis).copy()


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
    planes = np.moveaxis(result, (axis1, axis2), (-2, -1))
    planes[..., steps + max(-offset, 0), steps + max(offset, 0)] = values
    return result


def diag_embed(x: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    *batch, length = np.shape(x)
    side = length + abs(offset)
    squares = _on_diagonal(x, (*batch, side, side), offset, -2, -1)
    return np.moveaxis(squares, (-2, -1), (dim1, dim2)).copy()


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
