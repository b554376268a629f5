"""What the wrappers ask of a back end. The CPU package and the CUDA back end both provide it.

A back end never validates. Operands have one dtype with a kernel, shapes broadcast, and outputs
overlap nothing that is read, except where a method says so. Any layout may arrive. On every back
end, a NumPy array of one value (0-d, or broadcast from 0-d) may stand for an operand that is read.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = "np.dtype[Any]"
Array: TypeAlias = "np.ndarray[Any, Any] | DeviceArray"
Condition: TypeAlias = "Array | Bits"
Comparison: TypeAlias = "tuple[Array, str, Array]"


class DeviceArray:
    """An unwrapped array outside host memory, described as NumPy would: strides are in bytes."""

    __slots__ = ()
    backend: Backend
    address: int
    dtype: DType
    shape: Shape
    strides: Shape
    ndim: int
    size: int


class Bits:
    """A packed mask in C order. Immutable once a back end has returned it."""

    __slots__ = ()
    backend: Backend
    shape: Shape
    nbytes: int
    # The adapter that wraps results made from device bits; None on the host.
    adapter: str | None

    @property
    def count(self) -> int:
        """The number of true elements. The first read may wait for a device."""
        raise NotImplementedError


class Backend(Protocol):
    def empty(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Array:
        """A new array; `order` lists its axes from the slowest to the fastest (default: C)."""

    def view(self, array: Any, shape: Shape, strides: Shape, offset: int = 0) -> Array:
        """The same memory under another layout, starting `offset` bytes further.

        A NumPy array stays one, on every back end.
        """

    def cast(self, array: Any, dtype: DType) -> Array:
        """A converted copy, by unsafe casting."""

    def pack(self, array: Any) -> Bits:
        """The truthiness of each element."""

    def compare(self, comparisons: Sequence[Comparison], shape: Shape) -> Bits:
        """Where all of one or two comparisons hold. Dtypes may differ; answers are NumPy's."""

    def combine(self, operator: str, left: Any, right: Any, shape: Shape) -> Bits:
        """`&`, `|` or `^` of two Bits broadcast to `shape`."""

    def invert(self, bits: Any) -> Bits:
        """The opposite of each bit."""

    def resize(self, bits: Any, shape: Shape) -> Bits:
        """The same sequence under another shape, cut or padded with false. Free at equal size."""

    def from_bytes(self, array: Any, shape: Shape) -> Bits:
        """A copy of a 1-D uint8 array that holds enough bits, least bit first."""

    def to_bytes(self, bits: Any) -> Array:
        """A new 1-D uint8 array, least bit first, padded with zeros."""

    def to_host(self, bits: Any) -> np.ndarray[Any, Any]:
        """As `to_bytes`, in host memory."""

    def blend(self, condition: Any, x: Any, y: Any, out: Any) -> None:
        """out = x where the array or Bits is true, else y. `out` may be exactly an operand."""

    def compress(self, bits: Any, source: Any, out: Any, fill: Any = None) -> None:
        """Write the selected elements to `out`, both in C order. `bits` broadcasts to `source`.

        `out` has any shape. Without `fill` its size is the count; with it (0-d) the selection is
        cut or padded to fit.
        """

    def indices(self, bits: Any, shape: Shape, outs: Sequence[Any], fill: Any = None) -> None:
        """Coordinates of the true places of `bits` broadcast to `shape`, into new intp arrays.

        `outs` holds one array per axis, or a single one for flat indices. `fill` as in `compress`.
        """

    def expand(self, bits: Any, source: Any, background: Any, out: Any) -> None:
        """The selected places of `out` get `source` in C order, and the rest `background`.

        `source` has any shape and continues with zeros when it runs out. `bits` and `background`
        broadcast to `out`, which may be exactly `background`.
        """

    def sum_blend(self, bits: Any, x: Any, y: Any, shape: Shape, out: Any) -> None:
        """`blend` at `shape`, summed over the axes along which `out` broadcasts to it."""

    def sum_expand(self, bits: Any, source: Any, shape: Shape, out: Any) -> None:
        """`expand` over zeros at `shape`, summed as in `sum_blend`."""

    def count(self, condition: Any, out: Any) -> None:
        """Count an array's or Bits' true elements into intp `out`, along its axes of length 1."""

    def copy(self, source: Any, out: Any) -> None:
        """out[...] = source."""

    def join(self, pieces: Sequence[Any], axis: int, out: Any) -> None:
        """Lay the pieces along `axis` of `out`. A piece that lacks that axis fills one place."""

    def split(self, source: Any, axis: int, outs: Sequence[Any], lengths: Sequence[int]) -> None:
        """The inverse of `join`; each of `outs` takes its length along `axis`, and None skips."""

    def embed(self, source: Any, diagonal: Any, out: Any) -> Array:
        """Zeros with `source` on a `_shapes.Diagonal`, in `out` or, for None, a new array."""
