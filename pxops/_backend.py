"""What the wrappers ask of a back end. `_cpu` and `_cuda` both provide it.

A back end never validates. Shapes broadcast, and outputs overlap nothing that is read, except where
a method says so. Any layout may arrive. `blend`, `expand`, `copy` and `join` cast what they read to
the dtype of `out`. An operand that is read may be None for zeros or, on a device too, a NumPy array
of one value. A condition is an array or a `PackedMask`, and a `shape` is whatever `_rules.shape_of`
takes.

NumPy makes, views and casts host arrays, `_cpu.prefault` maps the pages of a large new one, and
`_cpu.window` packs slices of a condition. A device's back end has `empty`, `view` and `cast`.
"""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = "np.dtype[Any]"
# Two arrays with an operator between them.
Comparison: TypeAlias = tuple[Any, str, Any]
# Indices, and the length and stride of the axis along which they move.
Pick: TypeAlias = tuple[Any, int, int | None]


class Backend(Protocol):
    # Masks

    def pack(self, condition: Any, is_whole: bool = False, /) -> Any:
        """Its truthiness as a `PackedMask`. Unless `is_whole`, broadcast axes get length 1."""

    def compare(self, comparisons: Sequence[Comparison], shape: Any, /) -> Any:
        """Where all of one or two comparisons hold. Dtypes may differ; answers are NumPy's."""

    def combine(self, operator: str, left: Any, right: Any, shape: Any, /) -> Any:
        """`&`, `|` or `^` of two packed masks broadcast to `shape`, or `~` of the left one."""

    def resize(self, bits: Any, shape: Shape, /) -> Any:
        """The same sequence under another shape, cut or padded with false. Free at equal size."""

    def from_bytes(self, array: Any, shape: Shape, /) -> Any:
        """A copy of a 1-D uint8 array that holds enough bits, least bit first."""

    def to_bytes(self, bits: Any, /) -> Any:
        """A new 1-D uint8 array, least bit first, padded with zeros."""

    # Under a mask

    def blend(self, condition: Any, x: Any, y: Any, shape: Any, out: Any, /) -> None:
        """x where the condition is true, else y, summed down to `out` if that is smaller.

        `out` may be exactly an operand.
        """

    def compress(self, bits: Any, source: Any, shape: Any, out: Any, fill: Any = None, /) -> None:
        """Write the selected elements to `out`, both in C order.

        `shape` may also cut `source` short. `out` has any shape. Without `fill` its size is the
        count; with it (0-d) the selection is cut or padded to fit.
        """

    def indices(self, bits: Any, shape: Any, outs: Sequence[Any], fill: Any = None, /) -> None:
        """Coordinates of the true places: an intp array for each axis, or one of flat indices."""

    def expand(self, bits: Any, source: Any, background: Any, shape: Any, out: Any, /) -> None:
        """`source` at the selected places in C order, else `background`, summed as in `blend`.

        `source` has any shape and continues with zeros. `out` may be exactly `background`.
        """

    def total(
        self, condition: Any, x: Any, shape: Any, out: Any, counts: Any = None, repeats: int = 1, /
    ) -> None:
        """x where the condition is true, summed into `out` of any numeric dtype.

        With `counts`, which broadcasts to `out`, each sum is divided by its count times `repeats`.
        On the host, True has it count as it adds.
        """

    def count(self, condition: Any, out: Any, /) -> Any:
        """Count into integer `out` along its axes of length 1. For None, return the total."""

    # By index

    def take(self, source: Any, picks: tuple[Pick, ...], out: Any, mode: str, fill: Any, /) -> bool:
        """Each place of `out` from `source`, moved on by each pick's index times its stride.

        `source` and the indices broadcast to `out`, and no length is 0. A lone pick whose stride is
        None counts the elements of `source` in C order. Returns whether every index was within
        the bounds of the `mode`. The others give `fill`, a value of `out`'s dtype, or anything.
        """

    def add_taken(
        self, grad: Any, source: Any, picks: tuple[Pick, ...], out: Any, mode: str, is_zero: bool, /
    ) -> bool:
        """The transpose of `take`, for a `source` that views bytes in C order of `out`'s shape.

        Nothing is empty. With `is_zero`, `out` holds zeros already.
        """

    # Copies

    def copy(self, source: Any, out: Any, /) -> None:
        """out[...] = source."""

    def join(self, pieces: tuple[Any, ...], axis: int | None, out: Any, /) -> None:
        """Lay the pieces along `axis` of `out`, or for None their elements one after another.

        A piece that lacks the axis fills one place.
        """

    def split(self, source: Any, axis: Any, outs: tuple[Any, ...], shapes: Any, /) -> None:
        """The inverse of `join`. Where `outs` has None, that shape (or one place) is skipped."""

    def embed(self, source: Any, diagonal: Any, out: Any, /) -> Any:
        """Zeros with `source` on a `Diagonal`, in `out` or, for None, in a new array."""

    # Views, which an adapter makes in its own library's way

    def slices(self, array: Any, axis: int, /) -> tuple[Any, ...]:
        """One for each place along `axis`."""

    def diagonal(self, array: Any, diagonal: Any, /) -> Any:
        """The other axes, then the `Diagonal`."""
