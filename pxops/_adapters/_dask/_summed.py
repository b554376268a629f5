"""Gradients of broadcast inputs, whose sums may reach across chunks."""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import dask.array as da
import numpy as np

from pxops._adapters._dask._grid import Chunks, Kernel, mapped
from pxops._rules import is_bfloat16, require_summable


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
    across = tuple(axis for axis in axes if len(chunks[axis]) > 1)
    if across and (dtype.kind in "fc" or is_bfloat16(dtype)):
        # The blocks' sums stay in double precision, so that the total is rounded once.
        wide = np.result_type(dtype, np.float64)
    parts = tuple((1,) * len(cuts) if axis in axes else cuts for axis, cuts in enumerate(chunks))
    total = mapped(function, partial(_part, kernel, axes, wide), [mask, grad], parts, wide)
    if across:
        meta = np.empty((0,) * total.ndim, wide)
        total = da.reduction(total, _sum, _sum, across, keepdims=True, dtype=wide, meta=meta)
    return total.astype(dtype)[(0,) * added]


def _part(kernel: Kernel, axes: list[int], wide: Any, mask: Any, grad: Any) -> Any:
    def summed(shape: tuple[int, ...]) -> SimpleNamespace:
        return SimpleNamespace(shape=tuple(1 if a in axes else n for a, n in enumerate(shape)))

    return kernel(summed, mask, np.asarray(grad, wide))


def _sum(block: Any, axis: Any, keepdims: bool) -> Any:
    # Naming the type makes integers wrap and bools `or`.
    with np.errstate(all="ignore"):
        return block.sum(axis, block.dtype.type, keepdims=keepdims)
