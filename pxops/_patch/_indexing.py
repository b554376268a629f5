"""`x[key]`, `x[key] = value` and `ufunc.at`.

A key has one mask, or integer arrays, among integers, slices, None and `...`. The hook has seen to
that, except for what a list holds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pxops._backend import Pick, Shape
from pxops._ops import Mask, masked_select
from pxops._ops._take import rotated
from pxops._patch._hooks import Declined, probe
from pxops._patch._operands import (
    MOST_AXES,
    Array,
    castable,
    data,
    destination,
    fill,
    is_array,
    is_writeable,
    kernels,
    require,
    require_inside,
    stored,
    stretched,
)
from pxops._patch._table import serves

# In early releases, what is selected from a read-only subclass is read-only too.
_LENDS_FLAGS = not np.frombuffer(b"0", bool).view(np.memmap)[np.ones(1, bool)].flags.writeable
# The dtypes in which the kernel computes each.
_SUMS, _EXTREMES = "bhilqBHILQfdFD", "ilqBHfd"
_UFUNCS = {np.add: _SUMS, np.subtract: _SUMS, np.maximum: _EXTREMES, np.minimum: _EXTREMES}


@serves(
    "__getitem__",
    lambda x, mask: (x, (slice(None), mask[0, :, 0] | True)),
    lambda x, mask: (x, (slice(None), x[0].T % 3)),
)
def get(array: Array, key: Any, /) -> Array:
    x = data(array)
    require(x is array or not _LENDS_FLAGS or is_writeable(x), "read-only subclass")
    mask, indices, view, place = _parsed(x, key)
    if indices:
        result = _picked(view, indices)
    elif view.ndim == mask.ndim and type(key) is not tuple:
        result = masked_select(view, mask)
    else:
        result = _rows(view, Mask(mask))
    if place:
        lead = result.ndim - view.ndim + (len(indices) or mask.ndim)
        result = rotated(result, lead, lead + place)
    # The base class's wrap is how indexing makes a subclass too: over the result, after `array`.
    return result if x is array else np.ndarray.__array_wrap__(array, result)


@serves(
    "__setitem__",
    lambda x, mask: (x, (..., mask[0]), [[7], [8]]),
    lambda x, mask: (x, (0, [1, 2, 1], [3, 0, 3]), [7, 8, 9]),
)
def assign(array: Array, key: Any, value: Any, /) -> None:
    x = destination(array, value, *_items(key))
    mask, indices, view, place = _parsed(x, key)
    source = stored(value, x.dtype, lambda: probe(np.array, value, x.dtype), "unsafe")
    if not indices:
        return _assign_under(mask, view, source, place)
    # For single elements NumPy follows its operands' memory, which decides what repeat is last.
    is_in_order = math.prod(view.shape[len(indices) :]) > 1 or sum(i.ndim for i in indices) == 1
    if not is_in_order and source.size > 1:
        operands = *indices, np.asarray(value) if is_array(value) else source
        require(all(map(_runs_in_c_order, operands)), "order of repeats")
    _put(view, indices, source, place, "assign")


@serves("at", lambda x, mask: (np.add, x, [1, 0, 1], 2))
def at(ufunc: Any, array: Any, key: Any, value: Any, /) -> int | None:
    """Returns the floating-point errors, which the hook reports for the caller's line."""
    require(ufunc in _UFUNCS, "other ufunc")
    given = array, value, *_items(key)
    require(all(type(a) in (np.ndarray, np.memmap) for a in filter(is_array, given)), "subclass")
    x = destination(*given)
    _, indices, view, place = _parsed(x, key)
    require(indices, "mask")
    if not (x.dtype.char in _UFUNCS[ufunc] and x.dtype.isnative):
        # The name is found by NumPy's Python, which is slow and may swallow a signal's exception.
        raise Declined(f"dtype {x.dtype.name}")
    is_scalar = type(value) in (bool, int, float, complex) or issubclass(type(value), np.number)
    terms = data(np.asarray(value) if is_scalar else value)
    source, is_sum = castable(terms, x.dtype), _UFUNCS[ufunc] is _SUMS
    # From NumPy 2.6 on, a Python integer has to fit.
    require(type(value) is not int or source.item() == value, "cast")
    # NumPy computes in the common dtype and casts back. That changes no sum of integers, nor that
    # of two floats of the narrower dtype.
    common = np.result_type(x.dtype, terms.dtype)
    is_held = x.dtype.kind == "f" and terms.size == 1 and source.item() == terms.item()
    require(common == x.dtype or (is_sum and (common.kind in "iu" or is_held)), "wider values")
    # Which of two NaNs or zeros it keeps depends on how NumPy was compiled.
    require(terms.dtype.kind in "biu" or not Mask.isnan(terms).count, "NaN among the values")
    require(is_sum or x.dtype.kind != "f" or _keeps_later_zero(ufunc, x.dtype), "signs of zeros")
    return _put(view, indices, source, place, ufunc.__name__) or None


def _items(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _parsed(x: Array, key: Any) -> tuple[Any, list[Array], Array, int]:
    """The mask or the indices, what the other items pick with the axes of those first, and where
    the result has their axes."""
    items = [data(item) if type(item) is list or is_array(item) else item for item in _items(key)]
    arrays = [item for item in items if type(item) is np.ndarray]
    mask = arrays[0] if len(arrays) == 1 and arrays[0].dtype == bool else None
    indices, span = (arrays, 1) if mask is None else ([], mask.ndim)
    require(all(own.dtype.kind in "iu" and own.size for own in indices), "unusual indices")
    view, place = x, 0
    if len(arrays) < len(items):
        basic: list[Any] = []
        for item in items:
            basic += [slice(None)] * span if type(item) is np.ndarray else [item]
        view = probe(operator.getitem, x, tuple(basic))
        spare = view.ndim - sum(item is None or type(item) is slice for item in basic)
        # For each axis of the view, whether an array indexes it. Integers leave none.
        is_indexed: list[bool] = []
        for item in items:
            own = [False] * (spare if item is ... else _is_basic(item))
            is_indexed += [True] * span if type(item) is np.ndarray else own
        axes = [axis for axis, is_own in enumerate(is_indexed) if is_own]
        view = view.transpose(*axes, *[axis for axis in range(view.ndim) if axis not in axes])
        # Integers are advanced indices too. If anything parts those, their axes come first.
        advanced = [at for at, item in enumerate(items) if not _is_basic(item)]
        place = axes[0] if advanced[-1] - advanced[0] < len(advanced) else 0
    require(mask is None or view.shape[:span] == mask.shape, "shapes differ")
    most_axes = max(x.ndim, view.ndim, *[own.ndim for own in indices])
    require(view.size and most_axes <= MOST_AXES, "empty, or many axes")
    return mask, indices, view, place


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) is slice


def _first_row(view: Array, axes: int) -> Array:
    key: Any = *[0] * axes, ...
    return np.asarray(view[key])


def _picks(view: Array, indices: list[Array]) -> tuple[Array, tuple[Pick, ...], Shape]:
    """The row that indices of 0 would find, the picks that move it, and their common shape."""
    row = _first_row(view, len(indices))
    spread = [index[(..., *[None] * row.ndim)] for index in indices]
    picks = zip(spread, view.shape, view.strides, strict=False)
    return row, tuple(picks), probe(np.broadcast, *indices).shape


def _picked(view: Array, indices: list[Array]) -> Array:
    row, picks, shape = _picks(view, indices)
    order = list(range(len(shape)))
    if row.size == 1 and len(shape) > 1 and not all(own.flags.c_contiguous for own in indices):
        # Single elements are laid out like their indices, by the iterator's rules.
        require(1 not in shape, "axes of length 1")
        corners = [own[(slice(2),) * own.ndim] for own in indices]
        order = _slowest_first(np.nditer([*corners, None]).operands[-1].strides)
    result, arranged = _allocated(shape, order, row), _arranging(row, math.inf)
    require(kernels.take(arranged(row), picks, arranged(result), "raise", None), "IndexError")
    return result


def _rows(view: Array, bits: Mask) -> Array:
    row = _first_row(view, bits.ndim)
    if not row.ndim or (bits.count and row.flags.c_contiguous and 1 not in row.shape):
        return bits.compress(view)  # type: ignore[no-any-return]
    result, arranged = _allocated((bits.count,), [0], row), _arranging(row, math.inf)
    bits.compress(arranged(view), out=arranged(result))
    return result


def _allocated(shape: Shape, order: list[int], row: Array) -> Array:
    """NumPy lays each row out in the order that it has in the array."""
    order = order + [len(shape) + axis for axis in _slowest_first(row.strides)]
    shape += row.shape
    strides, step = [0] * len(shape), row.itemsize
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return np.ndarray(shape, row.dtype, strides=strides)


def _slowest_first(strides: Shape) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def _arranging(row: Array, step: float) -> Callable[[Array], Array]:
    """The kernels go in C order. This sorts an array's last axes like those of the row in memory,
    and puts the ones with a longer step before its other axes."""
    order = [axis - row.ndim for axis in _slowest_first(row.strides)]
    outer = sum(abs(own) > step for own in row.strides)
    return lambda a: a.transpose(*order[:outer], *range(a.ndim - row.ndim), *order[outer:])


def _lined_up(source: Array, lead: int, row: Array, place: int) -> Array:
    """The values, with the axes that run along the mask or the indices first."""
    require(source.ndim <= lead + row.ndim, "value with surplus axes")
    source = source[(*[None] * (lead + row.ndim - source.ndim), ...)]
    return rotated(source, place, place + lead)  # type: ignore[no-any-return]


def _assign_under(mask: Array, view: Array, source: Array, place: int) -> None:
    row, step = _first_row(view, mask.ndim), max(map(abs, view.strides[: mask.ndim]))
    source, mask = _lined_up(source, 1, row, place), mask[(..., *[None] * row.ndim)]
    if len(source) == 1:
        return fill(view, mask, source[0, ...])
    arranged = _arranging(row, step)
    bits = kernels.pack(arranged(mask), True)
    source, view = arranged(stretched(source, (bits.count, *row.shape))), arranged(view)
    kernels.expand(bits, source, view, view.shape, view)


def _put(view: Array, indices: list[Array], source: Array, place: int, operation: str) -> int:
    row, picks, shape = _picks(view, indices)
    source = _lined_up(source, len(shape), row, place)
    arranged = _arranging(row, max(map(abs, view.strides[: len(indices)])))
    whole = arranged(stretched(source, shape + row.shape))
    for index, length in zip(indices, view.shape, strict=False):
        require_inside(index, length)

    def widened(array: Array) -> Array:
        return arranged(array[(*[None] * (source.ndim - array.ndim), ...)])

    picks = tuple((widened(index), length, step) for index, length, step in picks)
    return kernels.put(widened(row), picks, arranged(source), whole.shape, operation)  # type: ignore[attr-defined,no-any-return]


def _runs_in_c_order(array: Array) -> bool:
    steps = [step for step, n in zip(array.strides, array.shape, strict=True) if step and n > 1]
    return steps == sorted(map(abs, steps), reverse=True)


def _keeps_later_zero(ufunc: Any, dtype: Any) -> bool:
    zeros = np.array([[0.0, -0.0]], dtype)
    ufunc.at(zeros, [0], -zeros)
    return np.signbit(zeros).tolist() == [[True, False]]  # type: ignore[no-any-return]
