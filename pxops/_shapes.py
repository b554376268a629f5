"""Shape rules and their errors. They see no data, so every back end and adapter shares them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from numpy.exceptions import AxisError

from pxops._backend import Shape


def integer(function: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(
            f"{function}: {name} must be an integer, and a {type(value).__name__!r} object "
            "cannot be interpreted as an integer"
        ) from None


def axis_index(function: str, axis: Any, ndim: int, name: str = "axis") -> int:
    index = integer(function, name, axis)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim, f"{function}: {name}")
    return index % ndim


def fixed_size(function: str, size: Any) -> int | None:
    """The `size=` argument."""
    if size is None:
        return None
    length = integer(function, "size", size)
    if length < 0:
        raise ValueError(f"{function}: size must not be negative, got {length}")
    return possible(function, (length,))[0]


def possible(function: str, shape: Shape) -> Shape:
    if prod(length for length in shape if length) > sys.maxsize:
        raise ValueError(f"{function}: an array of shape {shape} is too big")
    return shape


def broadcast(function: str, **shapes: Shape) -> Shape:
    """The common shape of the named arguments."""
    distinct = set(shapes.values()) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    common = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, length in enumerate(shape, len(common) - len(shape)):
            if common[axis] == 1:
                common[axis] = length
            elif length not in (1, common[axis]):
                seen = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
                raise ValueError(
                    f"{function}: operands could not be broadcast together with shapes {seen}"
                )
    return possible(function, tuple(common))


def require_broadcast_to(function: str, name: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"{function}: could not broadcast {name} from shape {shape} to {target}")


def require_shape(function: str, name: str, shape: Shape, expected: Shape) -> None:
    if shape != expected:
        raise ValueError(f"{function}: {name} has the wrong shape: {shape}, expected {expected}")


def wanted(function: str, needs: Any, results: int) -> list[bool]:
    """The `needs=` argument, as one bool per result."""
    if needs is None:
        return [True] * results
    if isinstance(needs, str) or not hasattr(needs, "__len__"):
        raise TypeError(f"{function}: needs must be a sequence of bools, got {needs!r}")
    if len(needs) != results:
        raise ValueError(f"{function}: needs has {len(needs)} entries for {results} results")
    return [bool(need) for need in needs]


def replaced(shape: Shape, axis: int, *lengths: int) -> Shape:
    """`shape` with one axis replaced by any number of others."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def stacked(function: str, shapes: Sequence[Shape], axis: Any) -> tuple[Shape, int]:
    """The shape of a stack, and its new axis."""
    if not shapes:
        raise ValueError(f"{function}: need at least one array to stack")
    first = shapes[0]
    for shape in shapes:
        if shape != first:
            raise ValueError(
                f"{function}: all input arrays must have the same shape, got {first} and {shape}"
            )
    index = axis_index(function, axis, len(first) + 1)
    return possible(function, (*first[:index], len(shapes), *first[index:])), index


def unstacked(function: str, shape: Shape, axis: Any) -> int:
    """The axis that is taken apart."""
    if not shape:
        raise ValueError(f"{function}: Input array must be at least 1-d, got shape ()")
    return axis_index(function, axis, len(shape))


def concatenated(function: str, shapes: Sequence[Shape], axis: Any) -> tuple[Shape, int | None]:
    """The shape of a concatenation, and its axis; None flattens."""
    if not shapes:
        raise ValueError(f"{function}: need at least one array to concatenate")
    if axis is None:
        return possible(function, (sum(map(prod, shapes)),)), None
    first = shapes[0]
    if not first:
        raise ValueError(f"{function}: zero-dimensional arrays cannot be concatenated")
    if isinstance(axis, bool):
        raise TypeError(f"{function}: an integer is required for the axis, got {axis}")
    index = axis_index(function, axis, len(first))
    for shape in dict.fromkeys(shapes):
        if len(shape) != len(first):
            raise ValueError(
                f"{function}: all the input arrays must have same number of dimensions, but the "
                f"array at index 0 has {len(first)} dimension(s) and the array at index "
                f"{shapes.index(shape)} has {len(shape)} dimension(s)"
            )
        for other, (expected, length) in enumerate(zip(first, shape, strict=True)):
            if other != index and length != expected:
                raise ValueError(
                    f"{function}: all the input array dimensions except for the concatenation "
                    f"axis must match exactly, but along dimension {other}, the array at index 0 "
                    f"has size {expected} and the array at index {shapes.index(shape)} has size "
                    f"{length}"
                )
    total = sum(shape[index] for shape in shapes)
    return possible(function, replaced(first, index, total)), index


class Diagonal(NamedTuple):
    """One diagonal of an array of `shape`; a positive offset moves along `axis2`."""

    shape: Shape
    offset: int
    axis1: int
    axis2: int

    @property
    def start(self) -> tuple[int, int]:
        """Its first element's place along the two axes."""
        return max(-self.offset, 0), max(self.offset, 0)

    @property
    def view_shape(self) -> Shape:
        """The other axes, then the diagonal."""
        row, column = self.start
        length = min(self.shape[self.axis1] - row, self.shape[self.axis2] - column)
        return (*self._others(self.shape), max(length, 0))

    def view_layout(self, strides: Shape) -> tuple[Shape, Shape, int]:
        """The arguments of `Backend.view` that show it within an array of these strides."""
        shape, (row, column) = self.view_shape, self.start
        down, across = strides[self.axis1], strides[self.axis2]
        offset = row * down + column * across if shape[-1] else 0
        return shape, (*self._others(strides), down + across), offset

    def _others(self, values: Shape) -> list[int]:
        return [v for axis, v in enumerate(values) if axis not in (self.axis1, self.axis2)]


def _two_axes(function: str, ndim: int, **axes: Any) -> tuple[int, int]:
    first, second = (axis_index(function, axis, ndim, name) for name, axis in axes.items())
    if first == second:
        raise ValueError(f"{function}: {' and '.join(axes)} cannot be the same, both are {first}")
    return first, second


def diagonal_of(function: str, shape: Shape, offset: Any, **axes: Any) -> Diagonal:
    """A diagonal of an existing array, between two axes given by their argument names."""
    if len(shape) < 2:
        raise ValueError(
            f"{function}: diag requires an array of at least two dimensions, got shape {shape}"
        )
    offset = integer(function, "offset", offset)
    return Diagonal(shape, offset, *_two_axes(function, len(shape), **axes))


def embedding(function: str, shape: Shape, offset: Any, dim1: Any, dim2: Any) -> Diagonal:
    """The diagonal that an array of `shape` becomes."""
    if not shape:
        raise ValueError(f"{function}: x must have at least one dimension, got shape ()")
    offset = integer(function, "offset", offset)
    axes = _two_axes(function, len(shape) + 1, dim1=dim1, dim2=dim2)
    result = list(shape[:-1])
    for axis in sorted(axes):
        result.insert(axis, shape[-1] + abs(offset))
    return Diagonal(possible(function, tuple(result)), offset, *axes)


def embedded(function: str, shape: Shape, offset: Any, dim1: Any, dim2: Any) -> Diagonal:
    """The diagonal of an array that `diag_embed` could have made."""
    diagonal = diagonal_of(function, shape, offset, dim1=dim1, dim2=dim2)
    side = shape[diagonal.axis1]
    if side != shape[diagonal.axis2] or side < abs(diagonal.offset):
        raise ValueError(
            f"{function}: out_grad of shape {shape} must be square in dim1 and dim2, with a side "
            f"of at least abs(offset) = {abs(diagonal.offset)}"
        )
    return diagonal
