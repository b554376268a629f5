"""Join and take apart. These only rearrange chunks, so Dask's own operations do it."""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import dask.array.core as da
import numpy as np
from dask.array.creation import zeros_like

from pxops import _ops as px
from pxops._adapters._dask._grid import (
    common_chunks,
    grid_shape,
    is_known,
    lazy,
    mapped,
    on_grid,
    require_fit,
    require_known,
    shape_of,
)
from pxops._adapters._dask._runs import block_sizes, flattened, in_runs, recut, unflattened
from pxops._rules import concatenated, joined_shape, replaced, stacked, unstacked, wanted


def _pieces(function: Any, pieces: Any, dtype: Any, casting: Any) -> list[Any]:
    """The arrays, cast as the public `function` would."""
    probes = [np.empty(0, own) for own in dict.fromkeys(piece.dtype for piece in pieces)]
    target = function(probes, dtype=dtype, casting=casting).dtype
    return [piece if piece.dtype == target else piece.astype(target) for piece in pieces]


def _stack(function: str, pieces: Sequence[Any], axis: Any) -> Any:
    if len({tuple(is_known([n]) for n in piece.shape) for piece in pieces}) > 1:
        require_known(function, "an array", [n for piece in pieces for n in piece.shape])
    index = stacked(function, tuple(map(shape_of, pieces)), axis)
    chunks = common_chunks(function, **{f"arrays[{i}]": piece for i, piece in enumerate(pieces)})
    pieces = [on_grid(piece, chunks) for piece in pieces]
    if is_known(grid_shape(chunks)):
        return da.stack(pieces, index)
    # Dask cannot check that unknown lengths agree, and a task that sees all the pieces can.
    slabs = [piece[(slice(None),) * index + (None,)] for piece in pieces]
    chunks = (*chunks[:index], (len(pieces),), *chunks[index:])
    return mapped(function, partial(_joined, index), slabs, chunks, pieces[0].dtype)


def _joined(axis: int, *blocks: Any) -> Any:
    return px.concatenate(blocks, axis)


def stack(name: str, arrays: Any, axis: Any, dtype: Any, casting: Any) -> Any:
    return _stack(name, _pieces(px.stack, arrays, dtype, casting), axis)


def _slices(function: str, name: str, array: Any, axis: Any, needs: Any) -> tuple[Any, ...]:
    index = unstacked(function, shape_of(array), axis)
    require_known(function, name, array.chunks[index])
    return tuple(
        array[(slice(None),) * index + (i,)] if need else None
        for i, need in enumerate(wanted(function, needs, array.shape[index]))
    )


def stack_grad(name: str, out_grad: Any, axis: Any, needs: Any) -> Any:
    return _slices(name, "out_grad", out_grad, axis, needs)


def unstack(name: str, x: Any, axis: Any, copy: Any) -> Any:
    return _slices(name, "x", x, axis, None)


def unstack_grad(name: str, out_grads: Any, axis: Any) -> Any:
    given = [grad for grad in out_grads if grad is not None]
    given = _pieces(px.stack, given, None, "same_kind")
    zeros = zeros_like(next(grad for grad in given if isinstance(grad, da.Array)))
    rest = iter(given)
    return _stack(name, [zeros if grad is None else next(rest) for grad in out_grads], axis)


def concatenate(name: str, arrays: Any, axis: Any, dtype: Any, casting: Any) -> Any:
    pieces = [lazy(piece) for piece in _pieces(px.concatenate, arrays, dtype, casting)]
    if axis is None:
        return da.concatenate([flattened(name, "an array", piece) for piece in pieces])
    index = concatenated(name, tuple((1,) * piece.ndim for piece in pieces), axis)
    assert index is not None
    for piece in pieces:
        require_known(name, "an array", replaced(piece.shape, index))
    concatenated(name, tuple(map(shape_of, pieces)), axis)
    return da.concatenate(pieces, index)


def concatenate_grad(name: str, arrays: Any, grad: Any, axis: Any, needs: Any) -> Any:
    require_known(name, "an array", [n for array in arrays for n in array.shape])
    require_known(name, "out_grad", grad.shape)
    shapes = tuple(array.shape for array in arrays)
    index = concatenated(name, shapes, axis)
    require_fit(name, "out_grad", grad.shape, joined_shape(name, shapes, index, False))
    lengths = [prod(array.shape) if index is None else array.shape[index] for array in arrays]
    spans = pairwise(accumulate(lengths, initial=0))
    results = []
    for array, span, need in zip(arrays, spans, wanted(name, needs, len(arrays)), strict=True):
        part = grad[(slice(None),) * (index or 0) + (slice(*span),)] if need else None
        if part is not None and index is None:
            runs = in_runs(name, "arrays", common_chunks(name, arrays=array))
            part = unflattened(name, recut(name, part, 0, block_sizes(runs)), runs)
        results.append(part)
    return tuple(results)
