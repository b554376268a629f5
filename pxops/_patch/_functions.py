"""NumPy's functions and methods on the kernels, each with the signature of NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops import _ops as px
from pxops._backend import DType
from pxops._patch._hooks import probe, unravel
from pxops._patch._operands import (
    MOST_AXES,
    Array,
    castable,
    data,
    destination,
    fill,
    is_exact_cast,
    kernels,
    promoted,
    require,
    require_inside,
    require_one_family,
    stored,
    truths,
)
from pxops._patch._table import serves

# Each choice costs a pass over the result, where NumPy makes one for all.
MOST_CHOICES = 8
_MODES = ("raise", "wrap", "clip")
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


@serves("where", lambda x, mask: (mask, x, 0.5))
def where(mask: Any, /, *sides: Any) -> Any:
    if not sides:
        return nonzero(mask)
    mask = truths(mask)
    dtype, arrays = promoted(sides, lambda samples: probe(np.where, [True, False], *samples))
    probe(np.broadcast, mask, *arrays)
    # NumPy's reports no floating-point error in a cast, and ours only in a scalar's.
    x, y = [side if side.ndim else castable(side, dtype) for side in arrays]
    _require_same(np.result_type(x, y), dtype)
    return px.where(mask, x, y)


@serves("nonzero", lambda x, mask: (mask,))
def nonzero(a: Any, /) -> tuple[Array, ...]:
    mask = truths(a)
    require(mask.ndim, "no axes")
    bits = px.Mask(mask)
    if not bits.count:
        return np.zeros((0,) * mask.ndim, bool).nonzero()
    # NumPy's are the columns of one table. The flat indices wait at its end.
    table = np.empty((bits.count, mask.ndim), np.intp)
    kernels.prefault(table)  # type: ignore[attr-defined]
    kernels.indices(kernels.pack(bits), mask.shape, (table.ravel()[-bits.count :],))
    if mask.ndim > 1:
        unravel(table, mask)
    return tuple(table.T)


@serves("count_nonzero", lambda x, mask: (mask, 1))
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    require(type(keepdims) is bool, "unusual keepdims")
    x, is_total = truths(a), axis is None and not keepdims
    # Along axes, NumPy goes through the methods of a subclass.
    require(x is a or is_total, "subclass")
    require(x.ndim and x.size, "empty")
    axes = [_axis(own, x) for own in axis] if type(axis) is tuple else [_axis(axis, x)]
    require(axis is None or len(set(axes) - {None}) == len(axes), "unusual axis")
    # NumPy's copy to bool gives those axes strides that its sum then inherits.
    require(is_total or x.dtype == bool or 1 not in x.shape, "axes of length 1")
    require(is_total or _is_true_silently(x), "cast that may warn")
    return px.count_nonzero(x, axis, keepdims=keepdims)


@serves("copyto", lambda x, mask: (x, 7, "same_kind", mask))
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x, mask = destination(dst, src, where), data(where)
    require(mask.dtype == bool and type(casting) is str and casting in _CASTINGS, "unusual call")

    def convert() -> Array:
        converted = np.empty((), x.dtype)
        probe(np.copyto, converted, src, casting)
        return converted

    # A list becomes an array of its own dtype first.
    src = data(src) if type(src) in (list, tuple) else src
    fill(x, mask, stored(src, x.dtype, convert, casting))


@serves("putmask", lambda x, mask: (x, mask, -x))
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    x, mask, source = _flat_assignment(a, mask, values)
    require(source.size in (1, x.size), "values that repeat")
    fill(x, mask, source.reshape(x.shape if source.size > 1 else ()))


@serves("place", lambda x, mask: (x, mask, -x))
def place(arr: Any, mask: Any, vals: Any) -> None:
    x, mask, source = _flat_assignment(arr, mask, vals)
    if source.size == 1:
        return fill(x, mask, source.reshape(()))
    bits = kernels.pack(mask, True)
    require(source.size >= max(bits.count, 1), "values that repeat")
    kernels.expand(bits, source, x, x.shape, x)


@serves("extract", lambda x, mask: (mask, x))
def extract(condition: Any, arr: Any) -> Any:
    require(type(condition) is type(arr) is np.ndarray, "not plain arrays")
    return px.masked_select(data(arr), probe(truths(condition).reshape, arr.shape))


@serves("compress", lambda x, mask: (x, mask[0, 0], 2))
def compress(a: Array, /, condition: Any, axis: Any = None, out: Any = None) -> Any:
    x, mask = data(a), truths(condition)
    axis = _axis(axis, x)
    shape = [x.size] if axis is None else list(x.shape)
    require(x.ndim and mask.ndim == 1 and len(mask) <= shape[axis or 0], "unusual shapes")
    if out is None and x is a:
        return px.compress(mask, x, axis)
    bits = px.Mask(mask)
    shape[axis or 0] = bits.count
    out = _taken_like(a, axis, shape, out, mask)
    px.compress(bits, x, axis, np.asarray(out))
    return out


@serves("take", lambda x, mask: (x, x[0] % 3, 1))
def take(a: Array, /, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    x, index = data(a), data(indices)
    require(index.dtype.kind in "iu" and np.can_cast(index.dtype, np.intp), "unusual indices")
    require(type(mode) is str and mode in _MODES, "unusual mode")
    require(x.size and index.size and 0 < x.ndim <= MOST_AXES >= index.ndim > 0, "unusual shapes")
    axis = _axis(axis, x)
    shape = (
        [*index.shape] if axis is None else [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    )
    if out is None and x is a:
        out = np.empty(shape, x.dtype)
        require(take_into(out, x, index, axis, mode), "IndexError")
        return out
    if mode == "raise":
        require_inside(index, x.size if axis is None else x.shape[axis])
    out = _taken_like(a, axis, shape, out, index)
    take_into(np.asarray(out), x, index, axis, mode)
    return out


def take_into(out: Array, x: Array, index: Array, axis: Any, mode: str, fill: Any = None) -> bool:
    """Whether every index was in bounds."""
    if axis is None:
        return kernels.take(x, ((index, x.size, None),), out, mode, fill)
    pick = index[(..., *[None] * (x.ndim - axis - 1))], x.shape[axis], x.strides[axis]
    first = x[(*[slice(None)] * axis, 0, *[None] * index.ndim, ...)]
    return kernels.take(first, (pick,), out, mode, fill)


@serves("choose", lambda x, mask: (x % 2, (x, 0.5)))
def choose(a: Array, choices: Any, /, *, out: Any = None, mode: Any = "raise") -> Any:
    require(type(a) is np.ndarray and type(choices) in (list, tuple, np.ndarray), "subclass")
    require(0 < probe(len, choices) <= MOST_CHOICES, "many choices")
    require(a.ndim and a.dtype.kind in "biu" and np.can_cast(a.dtype, np.intp), "unusual index")
    require(type(mode) is str and mode in _MODES, "unusual mode")
    rows = [choices[i, ...] if type(choices) is np.ndarray else c for i, c in enumerate(choices)]
    dtype, sides = promoted(rows, lambda samples: probe(np.arange(len(rows)).choose, samples))
    # The rows of one array are not promoted, so they would keep their byte order.
    require(getattr(choices, "dtype", dtype) == dtype, "byte order")
    shape, index = probe(np.broadcast, a, *sides).shape, data(a)
    require(all(shape), "empty")
    if out is not None:
        # Only in this mode does NumPy, too, fill a temporary. Ours makes the write one step.
        target = destination(out, a, *rows)
        require(mode == "raise" and target.shape == shape and target.flags.carray, "unusual out")
        _require_same(target.dtype, dtype)
    require(mode == "clip" or 0 <= index.min() <= index.max() < len(sides), "index out of range")
    sides, result = [castable(side, dtype) for side in sides], np.empty(shape, dtype)
    kernels.copy(sides[0], result)
    for number, side in enumerate(sides[1 : 2 if index.dtype == bool else None], 1):
        test = index, "==" if number < len(sides) - 1 else ">=", np.array(number, index.dtype)
        kernels.blend(kernels.compare((test,), index.shape), side, result, shape, result)
    if out is not None:
        kernels.copy(result, target)
    return result if out is None else out


@serves("concatenate", lambda x, mask: ((x, mask), 1))
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces = [data(piece) for piece in arrays]
    require(pieces and all(map(_has_no_priority, arrays)), "subclass")
    axis, shape = _axis(axis, pieces[0]), [sum(piece.size for piece in pieces)]
    if axis is not None:
        others = {(p.ndim, p.shape[:axis], p.shape[axis + 1 :]) for p in pieces}
        require(len(others) == 1, "shapes differ")
        shape = list(pieces[0].shape)
        shape[axis] = sum(piece.shape[axis] for piece in pieces)
    target = None if out is None else destination(out, *pieces)
    require(target is None or (dtype is None and list(target.shape) == shape), "unusual out")
    # Naming a dtype in words may warn.
    require(dtype is None or issubclass(type(dtype), type | np.dtype), "dtype by name")
    asked = dtype if target is None else target.dtype
    dtypes = list({id(piece.dtype): piece.dtype for piece in pieces}.values())
    require_one_family(dtypes if asked is None else [*dtypes, probe(np.dtype, asked)])
    is_exact = asked is None or all(is_exact_cast(own, np.dtype(asked)) for own in dtypes)
    require(is_exact, "cast that may warn")
    # Several pieces are promoted even if they share a dtype, which may change its byte order.
    empties = [np.empty(0, own) for own in dtypes] * min(len(pieces), 2)
    common = probe(np.concatenate, empties, dtype=asked, casting=casting).dtype
    require(all(is_exact_cast(own, common) for own in dtypes), "cast that may warn")
    if target is None:
        return px.concatenate(pieces, axis, dtype=common)
    _require_same(target.dtype, common)
    px.concatenate(pieces, axis, target)
    return out


def _axis(axis: Any, x: Array) -> int | None:
    if axis is None:
        return None
    is_integer = type(axis) is int or isinstance(axis, np.integer)
    require(is_integer and not isinstance(axis, np.timedelta64), "unusual axis")
    require(-x.ndim <= int(axis) < x.ndim, "axis out of bounds")
    return int(axis) % x.ndim


def _taken_like(a: Array, axis: int | None, shape: list[int], out: Any, selector: Array) -> Any:
    """The `out` of `take` or `compress`, or else a new array of the subclass. Nothing may follow
    that declines."""
    x = np.asarray(a)
    if out is None:
        # Otherwise NumPy makes the result after a flat or contiguous copy, of the subclass too.
        require(x.flags.c_contiguous and (axis is not None or x.ndim == 1), "subclass")
        return np.empty_like._implementation(a, order="C", shape=shape)  # type: ignore[attr-defined]
    require(list(destination(out, x, selector).shape) == shape, "unusual out")
    _require_same(np.asarray(out).dtype, x.dtype)
    return out


def _require_same(ours: DType, numpys: DType) -> None:
    require(ours == numpys and ours.type is numpys.type, "another dtype")


def _has_no_priority(piece: Any) -> bool:
    """With any, a subclass makes the result. It may be a property, which only NumPy is to run."""
    if type(piece) is np.ndarray:
        return True
    classes = [cls for cls in type(piece).__mro__ if cls is not np.ndarray]
    found = [getattr(own, "__dict__", {}).get("__array_priority__", 0) for own in (piece, *classes)]
    return all(type(own) in (int, float) and own <= 0 for own in found)


def _is_true_silently(array: Array) -> bool:
    """Where NumPy casts floats to bool, it reports a signalling NaN."""
    return array.dtype.kind not in "fc"


def _flat_assignment(array: Any, mask: Any, values: Any) -> tuple[Array, Array, Array]:
    """For `putmask` and `place`, which convert alike and read all their arguments in C order."""
    x, mask = destination(array, mask, values), truths(mask)
    require(_is_true_silently(mask), "cast that may warn")

    def convert() -> Array:
        converted = np.empty(probe(np.array, values, x.dtype).size, x.dtype)
        probe(np.putmask, converted, np.ones(len(converted), bool), values)
        return converted

    return x, probe(mask.reshape, x.shape), stored(values, x.dtype, convert, "safe")
