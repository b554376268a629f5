"""Arrays and packed masks in device memory."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

from pxops._backend import Bits, DeviceArray, DType, Shape
from pxops._cuda._compiler import GROUP, SEGMENT
from pxops._cuda._queue import Counted, Pointer

if TYPE_CHECKING:
    from pxops._cuda._backend import CudaBackend


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class CudaArray(DeviceArray):
    __slots__ = ("address", "backend", "dtype", "ndim", "pointer", "shape", "size", "strides")
    backend: CudaBackend

    def __init__(
        self, backend: CudaBackend, pointer: Pointer, shape: Shape, strides: Shape, dtype: DType
    ) -> None:
        self.backend, self.pointer = backend, pointer
        self.address = backend.addresses[pointer[0]] + pointer[1]
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.ndim, self.size = len(shape), prod(shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("pxops: only NumPy can do this call, and its arrays are on a GPU")


class Scanned:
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


def learn_counts(*masks: CudaBits) -> None:
    """Read the counts that are not known yet, with one wait."""
    if unknown := [bits for bits in masks if bits.scanned.count is None]:
        backend = unknown[0].backend
        for bits in unknown:
            backend.rank(bits)
        places = [bits.scanned.address + bits.scanned.total for bits in unknown]
        for bits, total in zip(
            unknown, backend.gpu.read_counts(backend.stream, *places), strict=True
        ):
            bits.scanned.count = total


class CudaBits(Bits):
    """A Mask's `Scanned`, as the call behind `backend` holds it in `slot`."""

    __slots__ = ("adapter", "backend", "nbytes", "scanned", "shape", "slot")
    backend: CudaBackend

    def __init__(self, backend: CudaBackend, slot: int, scanned: Scanned, shape: Shape) -> None:
        self.backend, self.slot, self.scanned, self.shape = backend, slot, scanned, shape
        self.adapter, self.nbytes = backend.allocator.name, scanned.nbytes

    @property
    def count(self) -> int:
        backend, scanned = self.backend, self.scanned
        learn_counts(self)
        assert scanned.count is not None
        is_in_a_call = bool(backend.owners)
        if not is_in_a_call:
            return scanned.count
        if self.slot >= len(backend.owners) - len(backend.allocations):
            # A plan can ask a Mask argument for its count, but cannot stop halfway for another.
            backend.is_repeatable = False
        backend.used_count = scanned.count
        return Counted(scanned.count)
