"""`x[key]` and `x[key] = value`, for a key of one mask among integers, slices, None and `...`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pxops._ops import Mask, masked_select
from pxops._patch._hooks import probe
from pxops._patch._operands import (
    Array,
    data,
    destination,
    fill,
    is_array,
    is_writeable,
    kernels,
    require,
    stored,
)
from pxops._patch._table import serves

# NumPy has limits of its own on axes and indices, far beyond this.
_MOST_AXES = 32
# In early releases, what is selected from a read-only subclass is read-only too.
_LENDS_FLAGS = not np.frombuffer(b"0", bool).view(np.memmap)[np.ones(1, bool)].flags.writeable


@serves("__getitem__", lambda x, mask: (x, (slice(None), mask[0, :, 0] | True)))
def get(array: Array, key: Any, /) -> Array:
    x = data(array)
    require(x is array or not _LENDS_FLAGS or is_writeable(x), "read-only subclass")
    mask, view, place = _parsed(x, key)
    if view.ndim == mask.ndim and type(key) is not tuple:
        result = masked_select(view, mask)
    else:
        result = _rows(view, Mask(mask))
        if place:
            result = result.transpose(*range(1, place + 1), 0, *range(place + 1, result.ndim))
    # The base class's wrap is how indexing makes a subclass too: over the result, after `array`.
    return result if x is array else np.ndarray.__array_wrap__(array, result)


@serves("__setitem__", lambda x, mask: (x, (..., mask[0]), [[7], [8]]))
def assign(array: Array, key: Any, value: Any, /) -> None:
    x = destination(array, value, *(key if type(key) is tuple else (key,)))
    mask, view, place = _parsed(x, key)
    row = view.shape[mask.ndim :]
    source = stored(value, x.dtype, lambda: probe(np.array, value, x.dtype), "unsafe")
    require(source.ndim <= 1 + len(row), "value with surplus axes")
    if row:
        source = source[(None,) * (1 + len(row) - source.ndim)]
        source = source.transpose(place, *range(place), *range(place + 1, source.ndim))
        mask = mask[(..., *[None] * len(row))]
    if not source.ndim or len(source) == 1:
        return fill(view, mask, source[0, ...] if source.ndim else source)
    # The kernel goes in C order, so axes with longer strides than the mask's come before those.
    covered = mask.ndim - len(row)
    steps = [abs(step) for step in view.strides]
    order = sorted(range(len(row)), key=lambda axis: -steps[covered + axis])
    outer = [axis for axis in order if steps[covered + axis] > max(steps[:covered])]
    inner = order[len(outer) :]
    axes = [*[covered + a for a in outer], *range(covered), *[covered + a for a in inner]]
    bits = kernels.pack(mask.transpose(axes), True)
    fits = all(own in (1, length) for own, length in zip(source.shape[1:], row, strict=True))
    require(fits and len(source) == bits.count, "shapes differ")
    if row:
        source = np.broadcast_to(source, (bits.count, *row))
        source = source.transpose(*[1 + a for a in outer], 0, *[1 + a for a in inner])
        view = view.transpose(axes)
    kernels.expand(bits, source, view, view.shape, view)


def _parsed(x: Array, key: Any) -> tuple[Array, Array, int]:
    """The mask, what the other items pick with the mask's axes first, and its axis in the result.

    The hook has seen to the kinds of the items.
    """
    if type(key) is not tuple:
        mask, view, place = np.asarray(key), x, 0
    else:
        is_advanced = [not (item is None or item is ... or type(item) is slice) for item in key]
        at = list(map(is_array, key)).index(True)
        mask = np.asarray(key[at])
        view = probe(operator.getitem, x, (*key[:at], *[slice(None)] * mask.ndim, *key[at + 1 :]))
        if any(item is ... for item in key[:at]):
            start = view.ndim - mask.ndim - is_advanced[at:].count(False)
        else:
            start = is_advanced[:at].count(False)
        end = start + mask.ndim
        view = view.transpose(*range(start, end), *range(start), *range(end, view.ndim))
        # Integers are advanced indices too. If anything parts those, their axis comes first.
        first = is_advanced.index(True)
        place = start if all(is_advanced[first : first + sum(is_advanced)]) else 0
    require(view.shape[: mask.ndim] == mask.shape, "shapes differ")
    require(view.size and max(x.ndim, view.ndim) <= _MOST_AXES, "empty, or many axes")
    return mask, view, place


def _rows(view: Array, bits: Mask) -> Array:
    """NumPy lays each selected row out in the order that it has in memory."""
    covered = len(bits.shape)
    steps, row = view.strides[covered:], view.shape[covered:]
    order = sorted(range(len(row)), key=lambda axis: -abs(steps[axis]))
    if not row or (bits.count and order == sorted(order)):
        return bits.compress(view)  # type: ignore[no-any-return]
    strides, step = [0] * len(row), view.itemsize
    for axis in reversed(order):
        strides[axis], step = step, step * row[axis]
    result: Array = np.ndarray((bits.count, *row), view.dtype, strides=(step, *strides))
    bits.compress(
        view.transpose(*range(covered), *[covered + axis for axis in order]),
        out=result.transpose(0, *[1 + axis for axis in order]),
    )
    return result
