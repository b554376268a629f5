"""The `Backend` protocol on a GPU. One object serves one call."""

import warnings
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from pxops._backend import Comparison, DType, Shape
from pxops._cuda import _operands
from pxops._cuda._arrays import CudaArray, CudaMask, MaskStorage, ceil_divide, empty, learn_counts
from pxops._cuda._assign import assign, copy
from pxops._cuda._compiler import SEGMENT, THREADS, WARP
from pxops._cuda._join import exchange, flattened
from pxops._cuda._operands import Operand, composed, divider, memory_order, merged, number, view
from pxops._cuda._queue import NULL, Field, Queue
from pxops._cuda._sum import sum_to
from pxops._rules import Diagonal, c_strides, cast, compact, shape_of

_BYTE = np.dtype(np.uint8)
_SELECTED_PER_BLOCK = THREADS // WARP * SEGMENT
_EMBED_TILE_BYTES = 16384


class CudaBackend(Queue):
    empty = empty

    def view(self, array: CudaArray, shape: Shape, strides: Shape, offset: int = 0) -> CudaArray:
        slot, start = array.pointer
        return CudaArray(self, (slot, start + offset), shape, strides, array.dtype)

    def cast(self, array: Any, dtype: DType) -> CudaArray:
        if array.dtype.kind == "c" and dtype.kind not in "bc":
            self.is_repeatable = False
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        self.is_scalable = False
        types, order = f",{number(array.dtype)},{number(dtype)}", memory_order(array)
        out = self.empty(array.shape, dtype, order)
        assign(self, composed("Cast", view(array, order=order), options=types), out, order)
        return out

    def copy(self, source: Any, out: Any) -> None:
        copy(self, _like(source, out), out)

    def total(
        self, condition: Any, x: Any, shape: Any, out: Any, counts: Any = None, repeats: int = 1
    ) -> None:
        terms = _blended(condition, x, _like(None, x), shape_of(shape))
        sum_to(terms, x.dtype, shape_of(shape), out, counts, repeats)

    def blend(self, condition: Any, x: Any, y: Any, shape: Any, out: Any) -> None:
        shape, x, y = shape_of(shape), _like(x, out), _like(y, out)
        if out.size != prod(shape):
            return sum_to(_blended(condition, x, y, shape), out.dtype, shape, out)
        out = self._at_shape(out, shape)
        order = memory_order(out)
        assign(self, _blended(condition, x, y, shape, order), out, order)

    def _at_shape(self, out: CudaArray, shape: Shape) -> CudaArray:
        """`out`, which lacks only leading axes of length 1, seen at the full shape."""
        return (
            self.view(out, shape, (0,) * (len(shape) - out.ndim) + out.strides)
            if out.ndim < len(shape)
            else out
        )

    # Masks

    def pack(self, condition: Any, is_whole: bool = False) -> CudaMask:
        if isinstance(condition, CudaMask):
            return condition
        array = condition if is_whole else compact(condition)
        return self._scan(_operands.condition(array, array.shape), array.shape)

    def compare(self, comparisons: Sequence[Comparison], shape: Any) -> CudaMask:
        shape = shape_of(shape)
        tests = [_operands.comparison(*comparison, shape) for comparison in comparisons]
        return self._scan(
            composed("Combine", *tests, options=",'&'") if tests[1:] else tests[0], shape
        )

    def combine(self, operator: str, left: Any, right: Any, shape: Any) -> CudaMask:
        if operator == "~":
            return self._invert(left)
        shape = shape_of(shape)
        sides = (_operands.condition(side, shape) for side in (left, right))
        return self._scan(composed("Combine", *sides, options=f",'{operator}'"), shape, 32)

    def _invert(self, bits: Any) -> CudaMask:
        result = self._scan(composed("Not", _operands.packed(bits)), bits.shape, 32)
        if bits.storage.count is not None:
            self.is_repeatable = False
            result.storage.count = prod(bits.shape) - bits.storage.count
        return result

    def resize(self, bits: Any, shape: Shape) -> CudaMask:
        size = prod(bits.shape)
        if size == prod(shape):
            return CudaMask(self, bits.slot, bits.storage, shape)
        result = self._scan(composed("Until", _operands.packed(bits), more=(size,)), shape, 32)
        if size > prod(shape):
            # Whoever cuts a mask compares the two counts next, and may wait only once.
            learn_counts(bits, result)
        return result

    def from_bytes(self, array: Any, shape: Shape) -> CudaMask:
        return self._scan(composed("Bytes", view(array)), shape, 8)

    def to_bytes(self, bits: Any) -> CudaArray:
        out = self.empty((ceil_divide(prod(bits.shape), 8),), _BYTE)
        copy(self, CudaArray(self, (bits.slot, bits.storage.words), out.shape, (1,), _BYTE), out)
        return out

    def _scan(
        self, test: Operand, shape: Shape, pack_length: int = 0, *, with_words: bool = True
    ) -> CudaMask:
        size = prod(shape)
        storage = MaskStorage(size, with_words=with_words)
        slot = self.allocate((storage.nbytes,), _BYTE)
        storage.owner, storage.address = self.owners[slot], self.addresses[slot]
        words = (slot, storage.words) if with_words else NULL
        self.launch(
            "pack.cu",
            f"PackBits<{test.type},{pack_length or test.pack_length}>",
            storage.groups,
            (*test.fields, words, (slot, 0), (slot, storage.segments), size),
        )
        storage.is_ranked = storage.groups == 1
        return CudaMask(self, slot, storage, shape)

    def _selection(self, bits: CudaMask, shape: Shape) -> tuple[Operand, Field]:
        """`bits` broadcast to `shape` with its ranks after it, and where the total is."""
        test = _operands.condition(bits, shape)
        if prod(bits.shape) != prod(shape):
            bits = self._scan(test, shape, 32, with_words=False)
        bits.rank()
        ranks = (bits.slot, 0), (bits.slot, bits.storage.segments)
        return Operand(test.type, test.fields + ranks), (bits.slot, bits.storage.total)

    # Selecting

    def compress(self, bits: Any, source: Any, shape: Any, out: Any, fill: Any = None) -> None:
        shape = shape_of(shape)
        if out.size:
            self._compress(
                self._selection(bits, shape), view(source, shape), prod(shape), out, fill
            )

    def indices(self, bits: Any, shape: Any, outs: Sequence[Any], fill: Any = None) -> None:
        shape = shape_of(shape)
        if not outs[0].size:
            return
        selection = self._selection(bits, shape)
        for axis, out in enumerate(outs):
            type_ = f"Coordinate<{axis == 0:d},{axis == len(outs) - 1:d}>"
            fields = *divider(prod(shape[axis + 1 :]) or 1), *divider(prod(shape[axis:][:1]) or 1)
            self._compress(selection, Operand(type_, fields, 8), prod(shape), out, fill)

    def _compress(
        self, selection: tuple[Operand, Field], source: Operand, size: int, out: Any, fill: Any
    ) -> None:
        (test, total), target = selection, view(out)
        job = composed("Compress", test, source, target, more=(size, out.size))
        self.launch("select.cu", job.type, ceil_divide(size, _SELECTED_PER_BLOCK), job.fields)
        if fill is not None:
            job = composed("Pad", view(fill, out.shape), target)
            blocks = ceil_divide(out.size, THREADS * job.pack_length)
            self.launch("select.cu", job.type, blocks, (*job.fields, total, out.size))

    def expand(self, bits: Any, source: Any, background: Any, shape: Any, out: Any) -> None:
        shape, source = shape_of(shape), _like(source, out)
        if not out.size:
            return
        test, _ = self._selection(bits, shape)
        if out.size != prod(shape):
            terms = composed("Expanded", test, view(source), more=(source.size,))
            return sum_to(terms, out.dtype, shape, out)
        parts = test, view(source), view(_like(background, out), shape), view(out)
        job = composed("Expand", *parts, more=(out.size, source.size))
        self.launch("select.cu", job.type, ceil_divide(out.size, _SELECTED_PER_BLOCK), job.fields)

    def count(self, condition: Any, out: Any) -> Any:
        shape, order = condition.shape, None
        if out is None:
            total = self.empty((), np.dtype(np.intp))
            self.count(condition, self._at_shape(total, (1,) * len(shape)))
            return total
        if isinstance(condition, CudaArray):
            # The order of counting is free, so follow the memory.
            order = memory_order(condition)
            own, strides = (
                tuple(each[axis] for axis in order) for each in (out.shape, out.strides)
            )
            out = self.view(out, own, strides)
        terms = composed("Ones", _operands.condition(condition, shape, order))
        sum_to(terms, _BYTE, tuple(shape[axis] for axis in order or range(len(shape))), out)

    # Joining and diagonals

    def join(self, pieces: Sequence[Any], axis: int | None, out: Any) -> None:
        pieces = tuple([_like(piece, out) for piece in pieces])
        if laid := flattened(pieces) if axis is None else pieces:
            return exchange(out, axis or 0, laid, laid, join=True)
        for piece, part in zip(pieces, _flat_parts(out, pieces), strict=True):
            copy(self, piece, part)

    def split(self, source: Any, axis: Any, outs: Sequence[Any], shapes: Sequence[Any]) -> None:
        if axis is not None:
            return exchange(source, axis, outs, shapes or [()] * len(outs), join=False)
        for part, out in zip(_flat_parts(source, shapes), outs, strict=True):
            if out is not None:
                copy(self, part, out)

    def embed(self, source: Any, diagonal: Diagonal, out: Any) -> Any:
        if out is None:
            out = self.empty(diagonal.shape, source.dtype)
        order = memory_order(out)
        if source.size and (target := view(out, order=order)).type.startswith("Dense"):
            self._embed_in_one_pass(source, diagonal, out, target)
        else:
            copy(self, np.zeros((), out.dtype), out)
            copy(self, source, self.view(out, *diagonal.view_layout(out.strides)))
        return out

    def _embed_in_one_pass(
        self, source: Any, diagonal: Diagonal, out: Any, target: Operand
    ) -> None:
        shape, steps, start = diagonal.view_layout(tuple(s // target.width for s in out.strides))
        order = tuple(sorted(range(len(shape)), key=lambda axis: -steps[axis]))
        axes = merged((shape[axis], steps[axis]) for axis in order) or [(1, 1)]
        elements, inner = view(source, shape, order), source.size
        fields = [*elements.fields, *target.fields, out.size, start]
        for length, step in axes:
            inner //= length
            fields += *divider(step), *divider(inner), length
        tile = _EMBED_TILE_BYTES // target.width
        job = f"Embed<{elements.type},{len(axes)},{tile}>"
        self.launch("embed.cu", job, ceil_divide(out.size, tile), fields)


def _like(operand: Any, out: Any) -> Any:
    """In the dtype of `out`, with zeros for None."""
    return np.zeros((), out.dtype) if operand is None else cast(operand, out.dtype)


def _flat_parts(whole: Any, shapes: Sequence[Any]) -> Iterator[Any]:
    """Successive stretches of a 1-D array, seen at these shapes."""
    start, step = 0, whole.strides[0]
    for shape in map(shape_of, shapes):
        yield whole.backend.view(whole, shape, c_strides(shape, step), start * step)
        start += prod(shape)


def _blended(test: Any, x: Any, y: Any, shape: Shape, order: Shape | None = None) -> Operand:
    sides = view(x, shape, order), view(y, shape, order)
    return composed("Blend", _operands.condition(test, shape, order), *sides)
