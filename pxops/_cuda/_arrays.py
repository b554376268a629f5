"""Arrays and packed masks in device memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from math import prod
from typing import Any, NoReturn

from pxops._backend import DType, Shape
from pxops._cuda._compiler import GROUP, SEGMENT
from pxops._cuda._queue import Counted, Pointer, Queue
from pxops._rules import DeviceArray, PackedMask, c_strides

_SCAN_THREADS = 1024


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class CudaArray(DeviceArray):
    __slots__ = ("address", "backend", "dtype", "ndim", "pointer", "shape", "size", "strides")

    def __init__(
        self, backend: Queue, pointer: Pointer, shape: Shape, strides: Shape, dtype: DType
    ) -> None:
        self.backend, self.pointer = backend, pointer
        self.address = backend.addresses[pointer[0]] + pointer[1]
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.ndim, self.size = len(shape), prod(shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("pxops: only NumPy can do this call, and its arrays are on a GPU")


def empty(
    queue: Queue, shape: Shape, dtype: DType, order: Sequence[int] | None = None
) -> CudaArray:
    if prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"pxops: an array of shape {shape} and dtype {dtype} is too big")
    strides = c_strides(shape, dtype.itemsize)
    if order is None or list(order) == sorted(order):
        slot = queue.allocate(shape, dtype)
    else:
        steps = c_strides(tuple(shape[axis] for axis in order), dtype.itemsize)
        strides = tuple(step for _, step in sorted(zip(order, steps, strict=True)))
        slot = queue.allocate(shape, dtype, strides)
    return CudaArray(queue, (slot, 0), shape, strides, dtype)


class MaskStorage:
    """One allocation with a condition's `Ranks` (see conditions.cuh), then its bits as words."""

    address: int
    owner: Any

    def __init__(self, size: int, *, with_words: bool) -> None:
        self.groups = ceil_divide(size, GROUP * SEGMENT) or 1
        # Distances in bytes from the start.
        self.total = 8 * self.groups
        self.segments = self.total + 8
        self.words = self.segments + 2 * GROUP * self.groups
        self.nbytes = self.words + with_words * 4 * ceil_divide(size, 32)
        self.count: int | None = None if size else 0
        # False only inside the call that makes it.
        self.is_ranked = True
        # Whether a CUDA graph writes it anew at each replay. Its first `CudaMask` finds out.
        self.is_replayed: bool | None = None


def learn_counts(*masks: CudaMask) -> list[int]:
    """Read the counts that are not known, with one wait, and return those."""
    if not (unknown := [bits for bits in masks if bits.storage.count is None]):
        return []
    for bits in unknown:
        bits.rank()
    places = [bits.storage.address + bits.storage.total for bits in unknown]
    totals = unknown[0].queue.gpu.read_counts(unknown[0].stream, *places)
    for bits, total in zip(unknown, totals, strict=True):
        bits.storage.count = None if bits.storage.is_replayed else total
    return totals


class CudaMask(PackedMask):
    """A mask's storage, as the call behind `queue` holds it in `slot`."""

    __slots__ = ("nbytes", "queue", "slot", "storage")

    def __init__(self, queue: Queue, slot: int, storage: MaskStorage, shape: Shape) -> None:
        super().__init__(shape, queue.allocator.name)
        self.queue, self.slot, self.storage, self.nbytes = queue, slot, storage, storage.nbytes
        if storage.is_replayed is None:
            storage.is_replayed = queue.gpu.is_capturing(queue.stream)

    @property
    def stream(self) -> int:
        """The one to wait for. A graph is replayed on the current one, not where it was made."""
        queue = self.queue
        return queue.allocator.stream(queue.device) if self.storage.is_replayed else queue.stream

    @property
    def count(self) -> int:
        """The first read waits for the device, or every read if a graph rewrites the mask."""
        queue, count = self.queue, self.storage.count
        if count is None:
            [count] = learn_counts(self)
        is_in_a_call = bool(queue.owners)
        if not is_in_a_call:
            return count
        if self.slot >= len(queue.owners) - len(queue.allocations):
            # A plan can ask a Mask argument for its count, but cannot stop halfway for another.
            queue.is_repeatable = False
        queue.used_count = count
        return Counted(count)

    def rank(self) -> None:
        """Turn the groups' counts into ranks. Bits that only blend are spared this launch."""
        if not self.storage.is_ranked:
            fields = (self.slot, 8), self.storage.groups
            self.queue.launch("pack.cu", "Scan", 1, fields, _SCAN_THREADS)
            self.storage.is_ranked = True

    def tobytes(self) -> bytes:
        start = self.storage.address + self.storage.words
        return self.queue.gpu.read_bytes(self.stream, start, ceil_divide(self.size, 8))
