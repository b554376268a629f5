"""NumPy's functions and methods on the kernels, each with the signature of NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pxops import _ops as px
from pxops._patch._operands import (
    Array,
    DType,
    castable,
    data,
    destination,
    is_exact_cast,
    promoted,
    require,
    require_one_family,
    stored,
    truths,
)

# Each choice costs a pass over the result, where NumPy makes one for all.
MOST_CHOICES = 8


def where(mask: Any, /, *sides: Any) -> Any:
    if not sides:
        return nonzero(mask)
    mask = truths(mask)
    dtype, (x, y) = promoted(sides, lambda samples: np.where([True, False], *samples))
    if x.dtype is dtype is y.dtype:
        return _of_dtype(px.where(mask, x, y), dtype)
    # NumPy's reports no floating-point error in the cast of an array.
    with np.errstate(all="ignore"):
        return _of_dtype(px.where(mask, x, y), dtype)


def nonzero(a: Any, /) -> tuple[Array, ...]:
    indices = px.nonzero(truths(a))
    # NumPy's are the columns of one table.
    table = px.stack(indices, 1) if len(indices) > 1 else indices[0]
    table.resize((len(table), len(indices)), refcheck=False)
    if not len(table):
        return np.zeros((0,) * len(indices), bool).nonzero()
    return tuple(table.T)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    require(type(keepdims) is bool, "unusual keepdims")
    is_total = axis is None and not keepdims
    # Along axes, NumPy goes through the methods of a subclass.
    require(type(a) is np.ndarray or is_total, "subclass")
    axis = tuple(map(_axis, axis)) if type(axis) is tuple else _axis(axis)
    require(a.ndim and a.size, "empty")
    # NumPy's copy to bool gives those axes strides that its sum then inherits.
    require(is_total or a.dtype == bool or 1 not in a.shape, "axes of length 1")
    require(is_total or _is_true_silently(a), "cast that may warn")
    return px.count_nonzero(truths(a), axis, keepdims=keepdims)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x, mask = destination(dst, src, where), data(where)
    require(mask.dtype == bool and type(casting) is str, "unusual arguments")
    np.can_cast(x.dtype, x.dtype, casting)  # An unknown rule is an error.

    def convert() -> Array:
        converted = np.empty(np.shape(src), x.dtype)
        np.copyto(converted, src, casting)
        return converted

    # A list becomes an array of its own dtype first.
    src = data(src) if type(src) in (list, tuple) else src
    px.masked_fill(x, mask, stored(src, x.dtype, convert, casting), out=x)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    x, mask, source = _flat_assignment(np.putmask, a, mask, values)
    require(source.size in (1, x.size), "values that repeat")
    px.masked_fill(x, mask, source.reshape(x.shape if source.size > 1 else ()), out=x)


def place(arr: Any, mask: Any, vals: Any) -> None:
    x, mask, source = _flat_assignment(np.place, arr, mask, vals)
    if source.size == 1:
        px.masked_fill(x, mask, source.reshape(()), out=x)
        return
    bits = px.Mask(mask)
    require(source.size >= max(bits.count, 1), "values that repeat")
    px.masked_scatter(x, bits, source, out=x)


def extract(condition: Any, arr: Any) -> Any:
    require(type(condition) is type(arr) is np.ndarray, "not plain arrays")
    return px.masked_select(data(arr), _shaped_like(condition, arr))


def compress(a: Array, /, condition: Any, axis: Any = None, out: Any = None) -> Any:
    x, mask, axis = data(a), truths(condition), _axis(axis)
    require(x.ndim and mask.ndim == 1, "unusual shapes")
    if out is None and x is not a:
        # Otherwise NumPy makes the result after a flat or contiguous copy, of the subclass too.
        is_as_it_is = x.flags.c_contiguous and (axis is not None or x.ndim == 1)
        require(is_as_it_is and len(mask) <= x.shape[axis or 0], "subclass")
        shape = list(x.shape)
        shape[axis or 0] = px.count_nonzero(mask)
        out = np.empty_like._implementation(a, order="C", shape=shape)  # type: ignore[attr-defined]
    if out is None:
        return px.compress(mask, x, axis)
    px.compress(mask, x, axis, _of_dtype(destination(out, x, mask), x.dtype))
    return out


def choose(a: Array, choices: Any, /, *, out: Any = None, mode: Any = "raise") -> Any:
    require(type(a) is np.ndarray and type(choices) in (list, tuple, np.ndarray), "subclass")
    require(0 < len(choices) <= MOST_CHOICES, "many choices")
    require(a.ndim and a.dtype.kind in "biu" and np.can_cast(a.dtype, np.intp), "unusual index")
    require(type(mode) is str and mode in ("raise", "wrap", "clip"), "unusual mode")
    rows = [choices[i, ...] if type(choices) is np.ndarray else c for i, c in enumerate(choices)]
    dtype, sides = promoted(rows, np.arange(len(choices)).choose)
    # The rows of one array are not promoted, so they would keep their byte order.
    require(getattr(choices, "dtype", dtype) == dtype, "byte order")
    shape = np.broadcast_shapes(a.shape, *[side.shape for side in sides])
    sides, index = [castable(side, dtype) for side in sides], data(a)
    if index.min() < 0 or index.max() >= len(sides):
        require(mode != "raise", "index out of range")
        index = index.astype(np.intp)
        index = index % len(sides) if mode == "wrap" else index.clip(0, len(sides) - 1)
    result = np.empty(shape, dtype) if out is None else destination(out, a, *choices)
    require(result.shape == shape and result.flags.c_contiguous, "unusual out")
    _of_dtype(result, dtype)[...] = sides[0]
    for number, side in enumerate(sides[1:], 1):
        px.masked_fill(result, px.Mask.compare(index, "==", number), side, out=result)
    return result if out is None else out


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces, axis = [data(piece) for piece in arrays], _axis(axis)
    # With any priority, a subclass makes the result.
    require(all(getattr(piece, "__array_priority__", 0) <= 0 for piece in arrays), "subclass")
    target = None if out is None else destination(out, *pieces)
    require(dtype is None or out is None, "both out and dtype")
    # Naming a dtype in words may warn.
    require(dtype is None or isinstance(dtype, type | np.dtype), "dtype by name")
    asked = [] if out is dtype is None else [np.dtype(dtype) if target is None else target.dtype]
    dtypes = list({id(piece.dtype): piece.dtype for piece in pieces}.values())
    require_one_family(dtypes + asked)
    if asked:
        require(all(is_exact_cast(own, asked[0]) for own in dtypes), "cast that may warn")
    # Several pieces are promoted even if they share a dtype, which may change its byte order.
    empties = [np.empty(0, own) for own in dtypes] * min(len(pieces), 2)
    common = np.concatenate(empties, dtype=asked[0] if asked else None, casting=casting).dtype
    require(all(is_exact_cast(own, common) for own in dtypes), "cast that may warn")
    if target is None:
        return _of_dtype(px.concatenate(pieces, axis, dtype=common), common)
    px.concatenate(pieces, axis, _of_dtype(target, common))
    return out


def _axis(axis: Any) -> Any:
    require(axis is None or type(axis) is int or isinstance(axis, np.integer), "unusual axis")
    return axis


def _of_dtype(array: Array, dtype: DType) -> Array:
    require(array.dtype == dtype and array.dtype.type is dtype.type, "another dtype")
    return array


def _is_true_silently(array: Array) -> bool:
    """Where NumPy casts floats to bool, it reports a signalling NaN."""
    return array.dtype.kind not in "fc"


def _shaped_like(mask: Any, x: Array) -> Array:
    return truths(mask).reshape(x.shape)


def _flat_assignment(
    function: Callable[..., None], array: Any, mask: Any, values: Any
) -> tuple[Array, Array, Array]:
    """For `putmask` and `place`, which read all their arguments in C order."""
    x = destination(array, mask, values)
    require(_is_true_silently(data(mask)), "cast that may warn")

    def convert() -> Array:
        converted = np.empty(np.array(values, x.dtype).size, x.dtype)
        function(converted, np.ones(len(converted), bool), values)
        return converted

    return x, _shaped_like(mask, x), stored(values, x.dtype, convert, "safe")
