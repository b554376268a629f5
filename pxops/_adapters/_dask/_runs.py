"""Keep logical C order across chunks.

Block-by-block selection keeps it only if every block is one run of that order. The selected runs
then form a 1-D stream, and a gradient has to cut such a stream up again.
"""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import dask.array.core as da
import numpy as np
from dask.array.wrap import empty
from dask.base import tokenize

from pxops import _ops as px
from pxops._adapters._dask._grid import (
    LEARN_SIZES,
    Chunks,
    assembled,
    auto_chunks,
    grid_shape,
    is_known,
    keys,
    mapped,
    on_grid,
    ones,
    per_block,
    regridded,
    require_known,
)

# Runs may grow to this many elements even if the chunks were smaller: tasks have a fixed cost.
_RUN_FLOOR = 2**20
# A cut at places that are not yet known costs a task for every pair of old and new chunks.
_MAX_PAIRS = 100_000

# Sees a stream's length and the sum of the lengths asked of it.
Check = Callable[[int, int], None]


def in_runs(function: str, name: str, chunks: Chunks, covered: int | None = None) -> Chunks:
    """A grid of blocks no larger than these, each one run over the first `covered` axes."""
    leading = chunks[:covered]
    rest = chunks[len(leading) :]
    cut = max((axis for axis, cuts in enumerate(leading) if len(cuts) > 1), default=0)
    if all(length <= 1 for cuts in leading[:cut] for length in cuts):
        return chunks
    shape = [sum(cuts) for cuts in leading]
    require_known(function, name, shape[1:])
    if not is_known(shape) or 0 in shape:
        return (leading[0], *((length,) for length in shape[1:]), *rest)
    row = prod(max(*cuts, 1) for cuts in rest if is_known(cuts))
    limit = max(prod(map(max, leading)), _RUN_FLOOR // row)
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= limit)
    step = limit // prod(shape[axis + 1 :])
    # Keeping the first axis's boundaries confines the rechunk to one stripe at a time.
    spans = leading[0] if axis == 0 else (shape[axis],)
    cuts = tuple(min(step, span - start) for span in spans for start in range(0, span, step))
    return (*((1,) * n for n in shape[:axis]), cuts, *((n,) for n in shape[axis + 1 :]), *rest)


def block_sizes(chunks: Chunks) -> tuple[Any, ...]:
    return tuple(map(prod, product(*chunks)))


def flattened(function: str, name: str, array: Any, covered: int | None = None) -> Any:
    """`array` with its first `covered` axes merged. Unlike `reshape`, sizes may be unknown."""
    covered = array.ndim if covered is None else covered
    if covered == 1:
        return array
    chunks = in_runs(function, name, array.chunks, covered)
    kernel = partial(_merged, covered)
    blocks = mapped(function, kernel, [on_grid(array, chunks)], chunks, array.dtype)
    return regridded(blocks, (block_sizes(chunks[:covered]), *chunks[covered:]))


def _merged(covered: int, block: Any) -> Any:
    return np.reshape(block, (prod(block.shape[:covered]), *block.shape[covered:]))


def unflattened(function: str, stream: Any, leading: Chunks) -> Any:
    """The inverse of `flattened`, for a stream whose chunks are the runs of `leading`."""
    if len(leading) == 1:
        return regridded(stream, (*leading, *stream.chunks[1:]))
    chunks = (*leading, *stream.chunks[1:])
    frame = leading + ((1,),) * (stream.ndim - 1)
    shapes = empty(grid_shape(frame), dtype=bool, chunks=frame)
    operands = [regridded(stream, ones(chunks)), shapes]
    return mapped(function, partial(_unmerged, len(leading)), operands, chunks, stream.dtype)


def _unmerged(covered: int, block: Any, like: Any) -> Any:
    return block.reshape(like.shape[:covered] + block.shape[1:])


def selected_lengths(mask: Any, chunks: Chunks) -> tuple[Any, ...]:
    """How many elements each block selects. Only a mask in memory tells without computing."""
    if isinstance(mask, da.Array) or not all(map(is_known, chunks)):
        return (np.nan,) * prod(map(len, chunks))
    mask = mask.reshape((1,) * (len(chunks) - mask.ndim) + mask.shape)
    lengths = []
    for place, size in zip(da.slices_from_chunks(chunks), block_sizes(chunks), strict=True):
        own = (part if n != 1 else slice(None) for part, n in zip(place, mask.shape, strict=True))
        block = mask[(*own, ...)]
        lengths.append(size and int(px.count_nonzero(block)) * (size // block.size))
    return tuple(lengths)


def dealt(
    function: str, stream: Any, axis: int, mask: Any, lengths: Sequence[Any], check: Check | None
) -> Any:
    """`stream` cut along `axis` into a share for each block of `mask`, which selects `lengths`."""
    if not is_known(stream.chunks[axis]) and stream.numblocks[axis] == len(lengths):
        # This is how the forward result is cut. Other cuts fail in `require_share`.
        return regridded(stream, ones(stream.chunks))
    if is_known(lengths):
        return recut(function, stream, axis, lengths, check)
    counts = mapped(function, px.count_nonzero, [mask], ones(mask.chunks), np.dtype(np.intp))
    return recut(function, stream, axis, counts, check)


def require_share(function: str, name: str, length: int, count: int) -> None:
    if length != count:
        raise ValueError(
            f"{function}: a chunk of {name} has length {length}, but the mask's chunk selects "
            f"{count}. If it is not chunked as this mask's selection, {LEARN_SIZES}"
        )


def recut(function: str, stream: Any, axis: int, lengths: Any, check: Check | None = None) -> Any:
    """Successive stretches of `stream` along `axis`; they fall short where it runs out.

    `lengths` holds integers, or is a Dask array with an integer for each block.
    """
    name = f"pxops-recut-{tokenize(stream.name, stream.chunks, axis, lengths, check)}"
    is_lazy = isinstance(lengths, da.Array)
    have, want = list(stream.chunks[axis]), keys(lengths) if is_lazy else list(lengths)
    graph: dict[Any, Any] = {}
    if is_known(have) and not is_lazy:
        old, new = _bounds(check, have, want)
        if have == want:
            return regridded(stream, ones(stream.chunks))
        firsts = np.searchsorted(old[1:-1], new[:-1], "right").tolist()
        lasts = np.searchsorted(old[1:-1], new[1:], "left").tolist()
        sources = [range(a, max(a, b) + 1) for a, b in zip(firsts, lasts, strict=True)]
    else:
        _refuse_too_many(function, stream.npartitions, len(want))
        sources = [range(len(have))] * len(want)
        for j in range(len(have)):
            if not is_known([have[j]]):
                have[j] = f"{name}-length", j
                block = stream.name, *(j if a == axis else 0 for a in range(stream.ndim))
                graph[have[j]] = partial(np.size, axis=axis), block
    bounds = f"{name}-bounds"
    graph[bounds] = partial(_bounds, check), have, want
    grid = (*stream.numblocks[:axis], len(want), *stream.numblocks[axis + 1 :])
    for place in np.ndindex(grid):
        pieces: list[Any] = [(f"{name}-piece", *place, j) for j in sources[place[axis]]]
        for piece in pieces:
            block = stream.name, *place[:axis], piece[-1], *place[axis + 1 :]
            graph[piece] = partial(_piece, axis, place[axis], piece[-1]), bounds, block
        graph[(name, *place)] = partial(np.concatenate, axis=axis), pieces
    inputs = [stream, lengths] if is_lazy else [stream]
    return assembled(name, graph, inputs, tuple((1,) * n for n in grid), stream.dtype)


def _refuse_too_many(function: str, old: int, new: int) -> None:
    if min(old, new) > 1 and old * new > _MAX_PAIRS:
        raise ValueError(
            f"{function}: matching {old} chunks to {new} chunks at unknown places takes "
            f"{old * new} tasks. Keep the chunks of the forward result, pass the mask as a NumPy "
            "array or a Mask, or use larger chunks"
        )


def _bounds(check: Check | None, have: Sequence[int], want: Sequence[int]) -> tuple[Any, Any]:
    old, new = np.cumsum([0, *have]), np.cumsum([0, *want])
    if check is not None:
        check(int(old[-1]), int(new[-1]))
    return old, new


def _piece(axis: int, i: int, j: int, bounds: tuple[Any, Any], block: Any) -> Any:
    """What the old block `j` gives to the new block `i`. Even an empty view would keep it alive."""
    old, new = bounds
    start, stop = np.maximum(new[i : i + 2] - old[j], 0)
    return block[(slice(None),) * axis + (slice(start, stop),)].copy()


def fitted(
    function: str, stream: Any, lengths: Sequence[int], fill: Any, check: Check | None = None
) -> Any:
    """A 1-D stream cut, or padded with 0-d `fill`, to chunks of these lengths."""
    chunks = (tuple(lengths),)
    operands = [recut(function, stream, 0, lengths, check), per_block(lengths, chunks)]
    return mapped(function, _padded, [*operands, on_grid(fill, ())], chunks, stream.dtype)


def sized(function: str, stream: Any, size: int | None, fill: Any) -> Any:
    """The effect of `size=`."""
    if size is None:
        return stream
    return fitted(function, stream, auto_chunks([size], [None], stream.dtype)[0], fill)


def _padded(piece: Any, length: Any, fill: Any) -> Any:
    if len(piece) == length.item():
        return piece
    return px.masked_select(piece, True, size=length.item(), fill_value=fill)
