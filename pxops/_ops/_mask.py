"""`Mask`: a condition that is scanned once and used many times."""

from __future__ import annotations

import re
from math import prod
from typing import Any, NoReturn

import numpy as np

from pxops import _cpu
from pxops._backend import Shape
from pxops._ops import _packing
from pxops._ops._choose import where
from pxops._ops._compress import compress_rows, decompress_rows
from pxops._ops._declare import Operation
from pxops._ops._nonzero import count_nonzero
from pxops._rules import Call, MaskBase, counts_of, mask_of, reduced_axes
from pxops._rules._meaning import element_type

__all__ = ["Mask"]

# Format 1 is (1, shape, bytes): the bits in C order, least bit first, padded with zeros.
_PICKLE_FORMAT = 1
_BOOL = np.dtype(bool)
_ANY, _ALL = Call("Mask.any", _cpu), Call("Mask.all", _cpu)
# Such as torch.bool, boolean, bool[pyarrow] and Sparse[bool, False].
_BOOL_NAME = re.compile(r"(\w+[.[])?bool", re.IGNORECASE)


class Mask(MaskBase):
    """An immutable snapshot of a condition's truthiness: one bit an element, plus block counts.

    Every function that takes a mask or condition accepts a Mask and does not scan it again.
    `~`, `&`, `|` and `^` broadcast and give a Mask, also with a bool array on either side.

    >>> x = np.array([3.0, -1.0, 8.0])
    >>> m = px.Mask(x > 0) & px.Mask.compare(x, "<", 5)
    >>> m
    Mask(shape=(3,), count=1)
    >>> np.asarray(~m)
    array([False,  True,  True])
    """

    __slots__ = ()
    __module__ = "pxops"
    # These make NumPy, CuPy and pandas leave `array & mask` to the Mask.
    __array_ufunc__ = None
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __new__(cls, condition: Any) -> Mask:
        return mask_of(cls, _packing.pack(condition), condition)

    @classmethod
    def compare(cls, x: Any, op: str, value: Any) -> Mask:
        """Where `x op value` holds, for `<`, `<=`, `==`, `!=`, `>=` or `>`. No bool array is made.

        >>> px.Mask.compare(np.array([1, 5, 9]), ">", 4).count
        2
        """
        return mask_of(cls, _packing.compare(x, op, value), x, value)

    @classmethod
    def between(cls, x: Any, low: Any, high: Any) -> Mask:
        """Where `low <= x <= high`.

        >>> px.Mask.between(np.array([1, 5, 9]), 1, 5).count
        2
        """
        return mask_of(cls, _packing.between(x, low, high), x, low, high)

    @classmethod
    def isnan(cls, x: Any) -> Mask:
        """Where `x` is NaN or NaT.

        >>> px.Mask.isnan(np.array([1.0, np.nan])).count
        1
        """
        return mask_of(cls, _packing.isnan(x), x)

    @classmethod
    def isfinite(cls, x: Any) -> Mask:
        """Where `x` is neither infinite, NaN nor NaT.

        >>> px.Mask.isfinite(np.array([1.0, np.inf, np.nan])).count
        1
        """
        dtype = getattr(x, "dtype", None)
        is_complex = getattr(dtype, "kind", "") == "c" or getattr(dtype, "is_complex", False)
        if is_complex and hasattr(x, "imag") and x.real.dtype != dtype:
            return cls.isfinite(x.real) & cls.isfinite(x.imag)
        return mask_of(cls, _packing.isfinite(x), x)

    @classmethod
    def from_bits(cls, bits: Any, shape: Any, *, offset: Any = 0) -> Mask:
        """Copy a uint8 array or a buffer of bits in C order, least bit first, as in Arrow.

        The first `offset` bits are skipped, as for a sliced Arrow array.

        >>> np.asarray(px.Mask.from_bits(np.array([0b101], np.uint8), (3,)))
        array([ True, False,  True])
        """
        return mask_of(cls, _packing.from_bits_at(_packing.as_bytes(bits), shape, offset))

    def to_bits(self) -> Any:
        """The bits as a new uint8 array, least bit first, padded with zeros.

        >>> px.Mask([True, False, True]).to_bits()
        array([5], dtype=uint8)
        """
        return _packing.to_bits(self)

    @property
    def shape(self) -> Shape:
        """The condition's shape."""
        return self._bits.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._bits.shape)

    @property
    def size(self) -> int:
        """The number of elements, true or false."""
        return self._bits.size

    @property
    def count(self) -> int:
        """The number of true elements."""
        return int(self._bits.count)

    @property
    def nbytes(self) -> int:
        """The memory held by the bits and block counts."""
        return int(self._bits.nbytes)

    def any(self, axis: Any = None) -> Any:
        """Whether some element is true: a bool, or along axes a Mask.

        >>> table = np.array([[1.0, np.nan], [3.0, 4.0]])
        >>> (~px.Mask.isnan(table).any(axis=1)).compress(table)
        array([[3., 4.]])
        """
        return self.count > 0 if axis is None else self._along(_ANY, axis)

    def all(self, axis: Any = None) -> Any:
        """Whether every element is true: a bool, or along axes a Mask.

        >>> np.asarray(px.Mask([[True, False], [True, True]]).all(axis=0))
        array([ True, False])
        """
        return self.count == self.size if axis is None else self._along(_ALL, axis)

    def _along(self, call: Call, axis: Any) -> Mask:
        axes = reduced_axes(call, self.ndim, axis)
        if self._bits.adapter is None:
            # These are as narrow as they can be.
            counts = counts_of(call, self._bits, self.shape, axes)[0].squeeze(axes)
        else:
            counts = count_nonzero(self, axes)
        least = 1 if call is _ANY else prod([self.shape[axis] for axis in axes])
        mask = mask_of(type(self), _packing.compare(counts, ">=", least))
        labels = [own for at, own in enumerate(self._labels or ()) if at not in axes]
        object.__setattr__(mask, "_labels", tuple(labels))
        return mask

    def _common_labels(self, *sources: Any) -> Any:
        return Operation.adapter("labels").common(self.ndim, sources)

    def reshape(self, *shape: Any) -> Mask:
        """The same elements in C order under another shape, in which one length may be -1.

        >>> px.Mask([True, False, True, True]).reshape(-1, 1)
        Mask(shape=(4, 1), count=3)
        """
        try:
            shape = np.broadcast_to(False, self.shape).reshape(*shape).shape
        except (TypeError, ValueError) as error:
            raise type(error)(f"Mask.reshape: {error}") from None
        if self._bits.adapter is None:
            bits = _cpu.resize(self._bits, shape)  # type: ignore[attr-defined]
            return mask_of(type(self), bits)
        return self.from_bits(self.to_bits(), shape)

    def compress(self, a: Any, *, out: Any = None) -> Any:
        """`a[condition]`: the mask covers the leading axes of `a`.

        >>> px.Mask([False, True]).compress(np.array([[1, 2], [3, 4]]))
        array([[3, 4]])
        """
        return compress_rows(self, a, out=out)

    def decompress(self, rows: Any, fill_value: Any = 0, *, out: Any = None) -> Any:
        """The inverse of `compress`, with `fill_value` elsewhere. Each is the other's gradient.

        >>> px.Mask([False, True]).decompress(np.array([[3, 4]]), -1)
        array([[-1, -1],
               [ 3,  4]])
        """
        return decompress_rows(self, rows, fill_value, out=out)

    def __invert__(self) -> Mask:
        return mask_of(type(self), _packing.invert(self), self)

    def _combined(self, operator: str, other: Any) -> Mask:
        if not isinstance(other, MaskBase):
            dtype = other.dtype if type(other) is np.ndarray else element_type(other)
            dtype = np.asarray(other).dtype if dtype is None else dtype
            if dtype is not _BOOL and not _BOOL_NAME.match(str(dtype)):
                raise TypeError(
                    f"Mask {operator}: the other side must be a Mask or bool, got {dtype}"
                )
        return mask_of(type(self), _packing.COMBINE[operator](operator, self, other), self, other)

    def __and__(self, other: Any) -> Mask:
        return self._combined("&", other)

    def __or__(self, other: Any) -> Mask:
        return self._combined("|", other)

    def __xor__(self, other: Any) -> Mask:
        return self._combined("^", other)

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._bits.adapter is not None:
            raise TypeError("this Mask is on a GPU; move its to_bits() to the host yourself")
        if copy is False:
            raise ValueError("a Mask holds bits, so it cannot become an array without a copy")
        return np.asarray(where(self, True, False), dtype)

    def __bool__(self) -> NoReturn:
        raise TypeError("the truth value of a Mask is ambiguous; look at its count")

    def __eq__(self, other: object) -> bool:
        if callable(other):
            # Paddle's tracer looks for each object that it meets in a list of functions.
            return False
        raise TypeError("Masks have no == or !=; use ^, and look at the count")

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Mask is immutable")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        place = "" if self._bits.adapter is None else ", device='cuda'"
        return f"Mask(shape={self.shape}, count={self.count}{place})"

    def __deepcopy__(self, memo: object = None) -> Mask:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the public name enters the pickle, so that modules are free to move.
        return Mask, (False,), (_PICKLE_FORMAT, self.shape, self._bits.tobytes())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise ValueError(
                f"this Mask was pickled in format {state[0]}; upgrade pxops to load it"
            )
        _, shape, data = state
        object.__setattr__(self, "_bits", _packing.from_bits(_packing.as_bytes(data), shape))
