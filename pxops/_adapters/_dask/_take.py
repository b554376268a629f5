"""Selecting by index. An index may point anywhere, so a task gets the whole indexed axis."""

from __future__ import annotations

from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any

from pxops import _ops as px
from pxops._adapters._dask import _grid as grid
from pxops._adapters._dask._arguments import padding
from pxops._adapters._dask._runs import flattened
from pxops._backend import Shape
from pxops._ops._take import along_shape, mode_of, rotated
from pxops._rules import axis_index, replaced, require_summable


def _whole(name: str, own: str, array: Any, *axes: int) -> Any:
    """In one chunk along these axes, and cut along the others to make up for it."""
    array = grid.lazy(array)
    if all(array.numblocks[axis] == 1 for axis in axes):
        return array
    grid.require_known(name, own, array.shape)
    given = [(length,) if axis in axes else None for axis, length in enumerate(array.shape)]
    return grid.on_grid(array, grid.auto_chunks(array.shape, given, array.dtype))


def take(name: str, a: Any, indices: Any, axis: Any, mode: Any, fill_value: Any) -> Any:
    at, mode = 0 if axis is None else axis_index(name, axis, a.ndim or 1), mode_of(name, mode)
    a = _whole(
        name, "a", flattened(name, "a", grid.lazy(a)) if axis is None or not a.ndim else a, at
    )
    own = grid.lazy(indices if indices.ndim else indices[None])
    fill = grid.lazy(padding(name, fill_value, a.dtype, 0)) if mode == "fill" else 0
    # The one block of the indexed axis goes with every block of the indices.
    axes = (*range(at + 1), *range(at + own.ndim, a.ndim + own.ndim - 1))
    operands = [(a, *axes), (own, *range(at, at + own.ndim)), fill]
    chunks = (*a.chunks[:at], *own.chunks, *a.chunks[at + 1 :])
    result = grid.mapped(name, partial(_taken, at, mode), operands, chunks, a.dtype)
    return result if indices.ndim else result[(slice(None),) * at + (0,)]


def _taken(axis: int, mode: str, a: Any, indices: Any, fill: Any) -> Any:
    return px.take(a, indices, axis, mode=mode, fill_value=fill)


def take_grad(name: str, a: Any, indices: Any, out_grad: Any, axis: Any, mode: Any) -> Any:
    at = 0 if axis is None else axis_index(name, axis, len(a.shape) or 1)
    for own, value in (("a", a), ("indices", indices), ("out_grad", out_grad)):
        grid.require_known(name, own, value.shape)
    shape = (prod(a.shape),) if axis is None or not a.shape else a.shape
    grid.require_fit(name, "out_grad", out_grad.shape, replaced(shape, at, indices.shape))
    # Dask's own `reshape` fails on some shapes with a length of 1.
    rows = rotated(grid.lazy(out_grad), at, at + indices.ndim)
    rows = rotated(flattened(name, "out_grad", rows, indices.ndim), 1, at + 1)
    grad = _whole(name, "out_grad", rows, at)
    own = _whole(name, "indices", flattened(name, "indices", grid.lazy(indices)), 0)
    kernel = partial(px.take_grad, mode=mode_of(name, mode))
    return _summed(name, kernel, shape, at, [at], (own, at), grad).reshape(a.shape)


def _added(function: Any, shape: Shape, axis: int, summed: Any, indices: Any, grad: Any) -> Any:
    own = tuple([shape[at] if at in summed else length for at, length in enumerate(grad.shape)])
    return function(SimpleNamespace(shape=own), indices, grad, axis)


def _summed(name: str, kernel: Any, shape: Shape, axis: int, summed: Any, *operands: Any) -> Any:
    """The gradient, which is the last operand, is in one chunk along the `summed` axes."""
    dtype, cuts = operands[-1].dtype, operands[-1].chunks
    require_summable(name, dtype, ((),), (True,), (2,))
    chunks = tuple([(shape[at],) if at in summed else own for at, own in enumerate(cuts)])
    return grid.mapped(name, partial(_added, kernel, shape, axis, summed), operands, chunks, dtype)


def take_along_axis(name: str, arr: Any, indices: Any, axis: Any) -> Any:
    grid.require_known(name, "arr or indices", arr.shape + indices.shape)
    shape, at = along_shape(name, arr.shape, indices.shape, axis)
    arr, at = flattened(name, "arr", grid.lazy(arr)) if at is None else arr, at or 0
    arr = _whole(name, "arr", arr, at)
    given = [
        cuts if own != at and sum(cuts) == shape[own] else None
        for own, cuts in enumerate(arr.chunks)
    ]
    chunks = grid.auto_chunks(shape, given)
    kernel = partial(px.take_along_axis, axis=at)
    return grid.mapped(name, kernel, [arr, grid.on_grid(indices, chunks)], chunks, arr.dtype)


def take_along_axis_grad(name: str, arr: Any, indices: Any, out_grad: Any, axis: Any) -> Any:
    grid.require_known(name, "an argument", arr.shape + indices.shape + out_grad.shape)
    shape, at = along_shape(name, arr.shape, indices.shape, axis)
    grid.require_fit(name, "out_grad", out_grad.shape, shape)
    own, at = (prod(arr.shape),) if at is None else arr.shape, at or 0
    summed = [index for index, length in enumerate(own) if index == at or length != shape[index]]
    grad = _whole(name, "out_grad", out_grad, *summed)
    operands = grid.on_grid(indices, grad.chunks), grad
    return _summed(name, px.take_along_axis_grad, own, at, summed, *operands).reshape(arr.shape)
