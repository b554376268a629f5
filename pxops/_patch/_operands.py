"""Arguments as the kernels take them, or `Declined` where NumPy would do more than move bits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from pxops import _cpu
from pxops._backend import Backend, DType, Shape
from pxops._ops import Mask
from pxops._patch._hooks import LONGEST_LIST, Declined, probe
from pxops._rules import compact, has_gaps, has_kernel, view

Array: TypeAlias = "np.ndarray[Any, Any]"

# Writes go straight to the kernels, which cast block by block and wrap integers as NumPy does.
# They check nothing.
kernels: Backend = _cpu  # type: ignore[assignment]

# NumPy has limits of its own on axes and indices, far beyond this.
MOST_AXES = 32
_NUMBERS = (bool, int, float, complex)
# A value up to this size is cast once, and not again wherever it is broadcast.
_CAST_ONCE_BYTES = 256 << 10
# Beyond NumPy's public flags is the one that warns of a write to a broadcast result.
_WRITEABLE, _PUBLIC_FLAGS = 0x400, 0xFFFF
# Past this many candidates, two arrays count as overlapping.
_OVERLAP_WORK = 100


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def is_array(value: Any) -> bool:
    """`isinstance` would ask a proxy, which runs the program's code."""
    return issubclass(type(value), np.ndarray)


def data(value: Any) -> Array:
    """An array of any subclass, or a short list of numbers, as a plain array."""
    if is_array(value):
        array = np.asarray(value)
    elif type(value) in (list, tuple) and all(type(item) in _NUMBERS for item in _items(value)):
        array = probe(np.asarray, value)
    else:
        raise Declined(f"type {type(value).__name__}")
    if not (_moves_as_bytes(array.dtype) and array.itemsize):
        raise Declined(f"dtype {array.dtype.name}")
    return array


def truths(value: Any) -> Array:
    array = data(value)
    if array.dtype.kind not in "biufc":
        raise Declined(f"condition of {array.dtype.name}")
    return array


def is_writeable(array: Array) -> bool:
    return array.flags.num & (_WRITEABLE | ~_PUBLIC_FLAGS) == _WRITEABLE


def destination(value: Any, *read: Any) -> Array:
    """An array to write in place, while the others are read."""
    require(is_array(value), "no array to write")
    array = data(value)
    require(is_writeable(array) and array.size, "read-only or empty")
    # In a view of some fields, the gaps are the other fields.
    require(not has_gaps(array.dtype), "record with gaps")
    reach = array.itemsize
    for step, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        require(length == 1 or step >= reach, "overlap")
        reach += step * (length - 1)
    for other in filter(is_array, read):
        require(not np.may_share_memory(array, np.asarray(other), _OVERLAP_WORK), "overlap")  # type: ignore[arg-type]
    return array


def require_inside(indices: Array, length: int) -> None:
    require(Mask.between(indices, -length, length - 1).count == indices.size, "IndexError")


def stretched(array: Array, shape: Shape) -> Array:
    """For as many axes. `np.broadcast_to` would swallow a signal handler's TypeError."""
    require(all(n in (1, m) for n, m in zip(array.shape, shape, strict=True)), "shapes differ")
    steps = [step * (n > 1) for step, n in zip(array.strides, array.shape, strict=True)]
    return view(array, shape, tuple(steps))  # type: ignore[no-any-return]


def fill(x: Array, mask: Any, value: Array) -> None:
    require(probe(np.broadcast, x, mask, value).shape == x.shape, "shapes differ")
    kernels.blend(mask, value, x, x.shape, x)


def stored(value: Any, dtype: DType, convert: Callable[[], Array], casting: Any) -> Array:
    """What is written to an array of `dtype`.

    An array is cast within `casting`. For anything else, `convert` probes the function that was
    called, on a stand-in: each has its own rules, and they change between releases.
    """
    if is_array(value):
        array = data(value)
        require(array.dtype is dtype or np.can_cast(array.dtype, dtype, casting), "refused cast")
        return castable(array, dtype)
    for item in _items(value):
        if issubclass(type(item), np.generic):
            _require_silent_cast(item.dtype, dtype)
        elif type(item) is complex and dtype.kind != "c":
            raise Declined(f"cast from complex to {dtype.name}")
        elif type(item) not in _NUMBERS and not (type(item) in (str, bytes) and _takes_text(dtype)):
            raise Declined(f"type {type(item).__name__}")
    return convert()


def promoted(sides: Sequence[Any], pick: Callable[[list[Any]], Array]) -> tuple[DType, list[Array]]:
    """The common dtype, and the sides as arrays. `pick` has NumPy take one element of each."""
    is_scalar = [
        t in (*_NUMBERS, str, bytes) or issubclass(t, np.generic) for t in map(type, sides)
    ]
    sides = [side if own else data(side) for side, own in zip(sides, is_scalar, strict=True)]
    require_one_family([np.asarray(0 if type(s) in _NUMBERS else s).dtype for s in sides])
    samples = [s if own else np.zeros(1, s.dtype) for s, own in zip(sides, is_scalar, strict=True)]
    picked = data(pick(samples))
    return picked.dtype, [picked[i, ...] if is_scalar[i] else side for i, side in enumerate(sides)]


def require_one_family(dtypes: Sequence[DType]) -> None:
    """Numbers, or else one kind, whose promotion raises no warning."""
    families = {"f" if dtype.kind in "biufc" else dtype.kind for dtype in dtypes}
    require(len(families) <= 1, "mixed kinds of dtype")
    require(all(dtype.metadata is None for dtype in dtypes), "dtype with metadata")


def is_exact_cast(source: DType, target: DType) -> bool:
    """Whether it can raise no floating-point error, as even widening a signalling NaN does."""
    return source is target or np.can_cast(
        source, target, "safe" if source.kind in "biuSU" and _is_alike(source, target) else "equiv"
    )


def castable(array: Array, dtype: DType) -> Array:
    """Its values for the kernels, once it is certain that their cast reports nothing."""
    if array.dtype is dtype:
        return array
    _require_silent_cast(array.dtype, dtype)
    distinct = compact(array)
    if distinct.size * dtype.itemsize <= _CAST_ONCE_BYTES:
        return stretched(probe(distinct.astype, dtype), array.shape)
    if not (is_exact_cast(array.dtype, dtype) or {array.dtype.kind, dtype.kind} <= set("biu")):
        # A trial of the cast, in the order of memory, with every result going to one place.
        distinct = distinct.transpose(np.argsort(np.abs(distinct.strides))[::-1])
        sink = np.ndarray(distinct.shape, dtype, np.empty(1, dtype), 0, (0,) * distinct.ndim)
        probe(np.copyto, sink, distinct, "unsafe")
    return array


def _is_alike(source: DType, target: DType) -> bool:
    if source.kind in "biuf":
        return target.kind in "biufc"
    return source.kind == target.kind != "V"


def _require_silent_cast(source: DType, target: DType) -> None:
    # What a negative float becomes there depends on which of NumPy's loops it meets.
    is_undefined = source.kind == "f" and target.kind == "u" and target.itemsize > 2
    if is_undefined or not (_is_alike(source, target) or np.can_cast(source, target, "equiv")):
        raise Declined(f"cast from {source.name} to {target.name}")


def _items(value: Any, depth: int = 0) -> Iterator[Any]:
    if type(value) not in (list, tuple):
        yield value
        return
    require(len(value) <= LONGEST_LIST >> depth * 2, "long list")
    for item in value:
        yield from _items(item, depth + 1)


def _fields(dtype: DType) -> list[tuple[int, DType]]:
    fields = [dtype.base.fields[name] for name in dtype.base.names or ()]  # type: ignore[index]
    return sorted([(field[1], field[0]) for field in fields], key=lambda field: field[0])


def _moves_as_bytes(dtype: DType) -> bool:
    if dtype.base.names is None:
        return has_kernel(dtype.base)
    return has_kernel(dtype) and all(_moves_as_bytes(own) for _, own in _fields(dtype))


def _takes_text(dtype: DType) -> bool:
    """Parsing a date may warn of its time zone."""
    return dtype.base.kind != "M" and all(_takes_text(own) for _, own in _fields(dtype))
