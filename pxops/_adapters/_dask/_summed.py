"""Sums that reach across chunks, such as the gradients of broadcast inputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
from dask.base import tokenize

from pxops._adapters._dask._grid import Chunks, Kernel, assembled, mapped
from pxops._backend import DType
from pxops._rules import replaced, require_summable

# The blocks that a task of the tree adds. Under query planning, Dask's tree refuses our arrays.
_FAN_IN = 16


def gradient(function: str, kernel: Kernel, mask: Any, grad: Any, chunks: Chunks, own: Any) -> Any:
    """`kernel(summed, mask, grad)` on each block of the grid, summed down to the shape of `own`.

    `summed` turns a block's shape into a stand-in for its part of `own`.
    """
    added = len(chunks) - len(own.shape)
    axes = [
        axis
        for axis, length in enumerate((1,) * added + tuple(own.shape))
        if length == 1 and chunks[axis] != (1,)
    ]
    dtype = wide = grad.dtype
    require_summable(function, dtype, ((),), (True,), (2,) if axes else ())
    if any(len(chunks[axis]) > 1 for axis in axes):
        wide = widened(dtype)
    summed = total(function, partial(_part, kernel, axes, wide), [mask, grad], chunks, axes, wide)
    return rounded(function, summed, dtype)[(0,) * added]


def _part(kernel: Kernel, axes: list[int], wide: Any, mask: Any, grad: Any) -> Any:
    def summed(shape: tuple[int, ...]) -> SimpleNamespace:
        return SimpleNamespace(shape=tuple(1 if a in axes else n for a, n in enumerate(shape)))

    return kernel(summed, mask, np.asarray(grad, wide))


def widened(dtype: DType) -> DType:
    """The blocks' sums stay in double precision, so that the total is rounded once."""
    is_inexact = dtype.kind in "fc" or "float" in dtype.name
    return np.result_type(dtype, np.float64) if is_inexact else dtype


def rounded(function: str, array: Any, dtype: DType) -> Any:
    if array.dtype == dtype:
        return array
    return mapped(
        function, partial(quietly, partial(np.asarray, dtype=dtype)), [array], array.chunks, dtype
    )


def total(
    function: str,
    kernel: Kernel,
    operands: Sequence[Any],
    chunks: Chunks,
    axes: Sequence[int],
    dtype: DType,
    keepdims: bool = True,
) -> Any:
    """The sum over all blocks of `kernel`, which sums one block along `axes` and keeps them."""
    chunks = tuple((1,) * len(cuts) if axis in axes else cuts for axis, cuts in enumerate(chunks))
    array = mapped(function, kernel, operands, chunks, dtype)
    for axis in axes:
        while (count := array.numblocks[axis]) > 1:
            name, graph = f"pxops-sum-{tokenize(array.name, axis)}", {}
            chunks = (*chunks[:axis], (1,) * -(-count // _FAN_IN), *chunks[axis + 1 :])
            for place in np.ndindex(tuple(map(len, chunks))):
                group = range(count)[place[axis] * _FAN_IN :][:_FAN_IN]
                blocks = [(array.name, *replaced(place, axis, (i,))) for i in group]
                graph[(name, *place)] = partial(quietly, _added), blocks
            array = assembled(name, graph, [array], chunks, dtype)
    return array[tuple(0 if a in axes and not keepdims else slice(None) for a in range(array.ndim))]


def _added(blocks: list[Any]) -> Any:
    # Integers wrap, and bools `or`.
    return reduce(np.add, blocks).astype(blocks[0].dtype, copy=False)


def quietly(kernel: Kernel, *blocks: Any) -> Any:
    """As in the kernels, only an overflow is reported."""
    with np.errstate(divide="ignore", under="ignore", invalid="ignore"):
        return kernel(*blocks)
