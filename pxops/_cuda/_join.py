"""Moving pieces into and out of a whole, in as few launches as their layouts allow."""

from collections.abc import Sequence
from itertools import accumulate
from math import gcd, prod
from typing import Any, NamedTuple

from pxops._cuda._arrays import CudaArray, ceil_divide
from pxops._cuda._assign import copy
from pxops._cuda._compiler import THREADS, VECTOR, WARP
from pxops._cuda._operands import divider, memory_order, merged
from pxops._cuda._queue import NULL, Field
from pxops._rules import replaced, shape_of, view

# A thread holds a pack for each word of an interleaved row, twice, in registers.
_INTERLEAVED_WORDS = 16
_INTERLEAVE_THREADS = 128
# Pieces whose rows are shorter on average waste most of each memory sector on their own.
_NARROW_BYTES = 32
# Table sizes, of which the largest fit in a launch's parameters.
_COLUMN_CAPACITIES = (32, 224)
_SLAB_CAPACITIES = (4, 16, 96)


class _Piece(NamedTuple):
    """A contiguous piece, or None for a gap. Its rows are measured in bytes."""

    array: CudaArray | None
    start: int
    length: int


def exchange(
    whole: CudaArray, axis: int, pieces: Sequence[Any], shapes: Sequence[Any], *, join: bool
) -> None:
    """Move `pieces` into `whole` if `join`, else out of it. A piece that is None is skipped."""
    if not whole.size:
        return
    backend, order, step = whole.backend, memory_order(whole), whole.strides[axis]
    is_dense = _is_dense(whole, order, axis)
    row = whole.dtype.itemsize * prod(whole.shape[a] for a in order[order.index(axis) + 1 :])
    lengths = [own[axis] if len(own) == whole.ndim else 1 for own in map(shape_of, shapes)]
    table, known = [], dict[Any, bool]()
    for piece, start, length in zip(pieces, accumulate(lengths, initial=0), lengths, strict=False):
        if not length:
            continue
        if is_dense and isinstance(piece, CudaArray):
            if (key := (piece.shape, piece.strides)) not in known:
                known[key] = _is_dense(piece, order, axis)
            if known[key]:
                table.append(_Piece(piece, start * row, length * row))
                continue
        if piece is None:
            table.append(_Piece(None, start * row, length * row))
            continue
        strides = whole.strides if piece.ndim == whole.ndim else replaced(whole.strides, axis)
        part = view(whole, piece.shape, strides, start * step)
        copy(backend, *((piece, part) if join else (part, piece)))
    if any(piece.array for piece in table):
        _exchange_rows(whole, whole.shape[axis] * row, table, join)


def flattened(arrays: Sequence[Any]) -> list[Any] | None:
    """1-D views of them all, or None unless all are C-contiguous."""
    if not all(_is_dense(array, range(array.ndim), 0) for array in arrays):
        return None
    return [view(array, (array.size,), (array.dtype.itemsize,)) for array in arrays]


def _is_dense(array: CudaArray, order: Sequence[int], axis: int) -> bool:
    """Whether it is contiguous with the whole's axes in `order`. It may lack `axis`."""
    axes = list(zip(array.shape, array.strides, strict=True))
    if array.ndim < len(order):
        axes.insert(axis, (1, 0))
    return merged(axes[a] for a in order) in ([], [(array.size, array.dtype.itemsize)])


def _exchange_rows(whole: CudaArray, pitch: int, table: list[_Piece], join: bool) -> None:
    rows = whole.size * whole.dtype.itemsize // pitch
    arrays = [whole, *(piece.array for piece in table if piece.array)]
    alignment = gcd(VECTOR, *(array.address for array in arrays))
    word = gcd(alignment, pitch, *(p.start for p in table), *(p.length for p in table))
    # Short arrays are not worth compiling a kernel for their piece lengths.
    if rows >= WARP * VECTOR and sum(piece.length for piece in table) == pitch:
        if pitch // word <= _INTERLEAVED_WORDS and alignment == VECTOR:
            return _interleave(whole, rows, word, table, join)
        if pitch < _NARROW_BYTES * len(table):
            return _columns(whole, rows, word, table, join)
    for capacity, batch in _batches([piece for piece in table if piece.array], _SLAB_CAPACITIES):
        each = 4 if word == VECTOR else 8
        fields, blocks = list[Field]([whole.pointer, rows, pitch // word, len(batch)]), 0
        for piece in batch:
            length = piece.length // word
            fields += _pointer(piece), piece.start // word, blocks, *divider(length)
            blocks += ceil_divide(rows * length, each * THREADS)
        fields += (0,) * 5 * (capacity - len(batch))
        whole.backend.launch("join.cu", f"Slabs<{word},{join:d},{capacity},{each}>", blocks, fields)


def _interleave(whole: CudaArray, rows: int, word: int, table: list[_Piece], join: bool) -> None:
    lengths = ",".join(str(piece.length // word) for piece in table)
    whole.backend.launch(
        "join.cu",
        f"Interleave<{word},{join:d},{lengths}>",
        ceil_divide(rows, _INTERLEAVE_THREADS * VECTOR // word),
        (whole.pointer, *map(_pointer, table), rows),
        _INTERLEAVE_THREADS,
    )


def _columns(whole: CudaArray, rows: int, word: int, table: list[_Piece], join: bool) -> None:
    columns = [
        (_pointer(piece, offset), piece.length // word)
        for piece in table
        for offset in range(0, piece.length, word)
    ]
    height, (slot, offset) = min(1024 // word, 128), whole.pointer
    for capacity, batch in _batches(columns, _COLUMN_CAPACITIES):
        fields: list[Field] = [(slot, offset), rows, len(columns), len(batch)]
        fields += [field for column in batch for field in column]
        fields += (0,) * 2 * (capacity - len(batch))
        blocks = ceil_divide(rows, height) * ceil_divide(len(batch), WARP)
        job = f"Columns<{word},{join:d},{capacity},{height}>"
        whole.backend.launch("join.cu", job, blocks, fields)
        offset += len(batch) * word


def _pointer(piece: _Piece, offset: int = 0) -> Field:
    if piece.array is None:
        return NULL
    slot, start = piece.array.pointer
    return slot, start + offset


def _batches(entries: list[Any], capacities: Sequence[int]) -> list[tuple[int, list[Any]]]:
    """The entries for each launch, and the smallest table that holds them."""
    most = capacities[-1]
    batches = [entries[start : start + most] for start in range(0, len(entries), most)]
    return [(next(c for c in capacities if c >= len(batch)), batch) for batch in batches]
