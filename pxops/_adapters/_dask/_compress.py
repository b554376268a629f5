"""Select slices along one axis, or over the leading axes that a Mask covers."""

import sys
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array.core as da
import numpy as np

from pxops import _ops as px
from pxops._adapters._dask._arguments import require_count, require_within, stored_value
from pxops._adapters._dask._choose import masked_fill
from pxops._adapters._dask._grid import (
    auto_chunks,
    common_chunks,
    is_known,
    lazy,
    mapped,
    on_grid,
    per_block,
    require_fit,
    require_known,
)
from pxops._adapters._dask._runs import (
    block_sizes,
    dealt,
    flattened,
    in_runs,
    recut,
    require_share,
    unflattened,
)
from pxops._rules import axis_index, replaced


def compress(name: str, condition: Any, a: Any, axis: Any) -> Any:
    a = lazy(a)
    index = 0 if axis is None else axis_index(name, axis, a.ndim or 1)
    if axis is None or a.ndim == 0:
        a = flattened(name, "a", a)
    return _compress(name, condition, a, index)


def _compress(function: str, condition: Any, a: Any, axis: int) -> Any:
    condition, lengths = _along_axis(function, condition, a.chunks[axis])
    chunks = (*a.chunks[:axis], lengths, *a.chunks[axis + 1 :])
    kernel = partial(px.compress, axis=axis)
    return mapped(function, kernel, [(condition, axis), a], chunks, a.dtype)


def _along_axis(function: str, condition: Any, cuts: tuple[Any, ...]) -> tuple[Any, Any]:
    """A condition in blocks that go with these, and how many slices each block selects."""
    if condition.ndim != 1:
        raise ValueError(f"{function}: condition must be a 1-d array, got shape {condition.shape}")
    unknown = (np.nan,) * len(cuts)
    if not is_known(cuts):
        if is_known(condition.shape) or condition.numblocks != (len(cuts),):
            require_known(function, "a", cuts)
        return condition, unknown
    if condition.shape[0] == sum(cuts):
        blocks = on_grid(condition, (cuts,))
    else:
        # The last block takes any surplus, for the kernel to check.
        blocks = recut(function, lazy(condition), 0, (*cuts[:-1], sys.maxsize - sum(cuts)))
    if isinstance(condition, da.Array):
        return blocks, unknown
    if condition[sum(cuts) :].any():
        px.compress(condition, np.broadcast_to(False, sum(cuts)))  # Raises the IndexError.
    spans = pairwise(accumulate(cuts, initial=0))
    return blocks, tuple(int(px.count_nonzero(condition[start:stop])) for start, stop in spans)


def compress_grad(name: str, condition: Any, a: Any, out_grad: Any, axis: Any) -> Any:
    grad = lazy(out_grad)
    chunks = a.chunks if isinstance(a, da.Array) else common_chunks(name, a=a)
    index = 0 if axis is None else axis_index(name, axis, len(chunks) or 1)
    if len(chunks) == 1 or (axis is not None and chunks):
        require_fit(name, "out_grad", grad.shape, replaced(a.shape, index, (np.nan,)))
        return _decompress(name, "out_grad", condition, grad, index, chunks[index])
    require_known(name, "a", a.shape)
    require_fit(name, "out_grad", grad.shape, (np.nan,))
    runs = in_runs(name, "a", chunks)
    stream = _decompress(name, "out_grad", condition, grad, 0, block_sizes(runs))
    return unflattened(name, stream, runs)


def _decompress(
    function: str, name: str, condition: Any, slices: Any, axis: int, cuts: tuple[Any, ...]
) -> Any:
    """`slices` back at their places along an axis that has these chunks."""
    condition, lengths = _along_axis(function, condition, cuts)
    check = partial(require_count, function, name)
    shares = dealt(function, slices, axis, condition, lengths, check)
    spans = per_block([n if is_known([n]) else -1 for n in cuts], (cuts,))
    chunks = (*slices.chunks[:axis], cuts, *slices.chunks[axis + 1 :])
    operands = [(condition, axis), (spans, axis), shares]
    return mapped(function, partial(_spread, function, name, axis), operands, chunks, slices.dtype)


def _spread(function: str, name: str, axis: int, condition: Any, span: Any, share: Any) -> Any:
    mask = px.Mask(condition)
    require_share(function, name, share.shape[axis], mask.count)
    length = len(condition) if span.item() < 0 else span.item()
    like = np.broadcast_to(False, replaced(share.shape, axis, (length,)))
    return px.compress_grad(mask, like, share, axis)


def compress_rows(name: str, mask: Any, a: Any) -> Any:
    require_known(name, "a", a.shape[: mask.ndim])
    require_fit(name, "a", a.shape, mask.shape + a.shape[mask.ndim :])
    return _compress(name, mask.reshape(-1), flattened(name, "a", a, mask.ndim), 0)


def decompress_rows(name: str, mask: Any, rows: Any, fill_value: Any) -> Any:
    rows = lazy(rows)
    require_fit(name, "rows", rows.shape, (np.nan, *rows.shape[1:]))
    fill, shape = (
        stored_value(name, "fill_value", fill_value, rows.dtype),
        mask.shape + rows.shape[1:],
    )
    chunks = auto_chunks(shape, (None,) * mask.ndim + rows.chunks[1:], rows.dtype)
    require_within(name, "fill_value", fill, chunks)
    runs = in_runs(name, "rows", chunks, mask.ndim)[: mask.ndim]
    stream = _decompress(name, "rows", mask.reshape(-1), rows, 0, block_sizes(runs))
    result = unflattened(name, stream, runs)
    if type(fill_value) is int and fill_value == 0:
        return result
    return masked_fill(name, result, ~mask.reshape(mask.shape + (1,) * (rows.ndim - 1)), fill)
