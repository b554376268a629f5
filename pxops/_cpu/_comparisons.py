"""Comparisons: compiled for real operands of one dtype, and NumPy's, block by block, otherwise."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from pxops._backend import Bits, Shape
from pxops._cpu._bits import from_blocks
from pxops._cpu._compare import compare_alike, has_loop

_BLOCK = 1 << 16
_FUNCTIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def compare(comparisons: Sequence[tuple[Any, str, Any]], shape: Shape) -> Bits:
    x = comparisons[0][0]
    if has_loop(x.dtype) and all(a is x and b.dtype == x.dtype for a, _, b in comparisons):
        return compare_alike(x, [(name, value) for _, name, value in comparisons], shape)
    # NumPy warns of a complex NaN, though the answer is as defined as for a real one.
    with np.errstate(invalid="ignore"):
        return from_blocks(_truths(comparisons, shape), shape)


def _blocks(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """Indices of small parts of an array that follow each other in C order."""
    if prod(shape) <= _BLOCK:
        yield (...,)
        return
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= _BLOCK)
    step = _BLOCK // prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))


def _parts(array: Any, shape: Shape) -> Callable[[Any], Any]:
    """Gives an operand's part in each block."""
    if array.dtype == object and array.ndim == 0 and hasattr(array[()], "__array_priority__"):
        # NumPy's operators leave the comparison to such a scalar, as to pandas' Timestamp.
        return lambda _: array[()]
    return np.broadcast_to(array, shape).__getitem__


def _truths(comparisons: Sequence[tuple[Any, str, Any]], shape: Shape) -> Iterator[Any]:
    tests = [(_parts(a, shape), _FUNCTIONS[name], _parts(b, shape)) for a, name, b in comparisons]
    for block in _blocks(shape):
        first, *others = (np.asarray(holds(a(block), b(block)), bool) for a, holds, b in tests)
        yield np.ravel(first & others[0] if others else first)
