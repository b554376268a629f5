"""Find and count true elements."""

from functools import partial
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from pxops import _ops as px
from pxops._adapters._dask._arguments import padding
from pxops._adapters._dask._grid import (
    lazy,
    mapped,
    on_grid,
    ones,
    per_block,
    regridded,
    require_known,
)
from pxops._adapters._dask._runs import block_sizes, in_runs, selected_lengths, sized
from pxops._adapters._dask._summed import total
from pxops._rules import fixed_size, reduced_axes

_INDEX = np.dtype(np.intp)


def _indices(function: str, a: Any) -> Any:
    require_known(function, "a", a.shape)
    chunks = in_runs(function, "a", lazy(a).chunks)
    starts = per_block(list(accumulate(block_sizes(chunks), initial=0))[:-1], chunks)
    blocks = mapped(function, _shifted_indices, [on_grid(a, chunks), starts], ones(chunks), _INDEX)
    return regridded(blocks, (selected_lengths(a, chunks),))


def _shifted_indices(block: Any, start: Any) -> Any:
    indices = px.flatnonzero(block)
    indices += start.item()
    return indices


def flatnonzero(name: str, a: Any, size: Any, fill_value: Any) -> Any:
    size = fixed_size(name, size)
    return sized(name, _indices(name, a), size, padding(name, fill_value, _INDEX, size))


def nonzero(name: str, a: Any) -> Any:
    px.nonzero(np.zeros((0,) * a.ndim))
    flat = _indices(name, a)
    if a.ndim == 1 or a.size == 0:
        return (flat,) * a.ndim
    return tuple(flat // prod(a.shape[axis + 1 :]) % a.shape[axis] for axis in range(a.ndim))


def count_nonzero(name: str, a: Any, axis: Any, keepdims: Any) -> Any:
    axes = tuple(sorted(reduced_axes(name, a.ndim, axis)))
    kernel = partial(px.count_nonzero, axis=axes, keepdims=True)
    return total(name, kernel, [a], a.chunks, axes, _INDEX, keepdims)
