"""Types that carry more than their values get what their own indexing and operators give.

Most functions only move elements. Run on the elements' numbers, they tell where each one goes,
and the type's own `x[i]` and `y[m] = v` then move it.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from pxops import _ops as px
from pxops._backend import Shape
from pxops._ops._declare import Operation
from pxops._rules import (
    Call,
    NoKernel,
    Role,
    as_array,
    as_shaped,
    broadcast,
    is_custom,
    leave_to_numpy,
    listed,
    output,
    reduced_axes,
    require_shape,
    shape_of,
)
from pxops._rules._meaning import MISSING, element_type, meaning, missing, refusal, truths

_OPERATORS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">=": "ge", ">": "gt"}
_REDUCTIONS = {"masked_sum": "sum", "masked_mean": "mean"}


class _Data:
    """An argument whose values are read, or one piece of it."""

    def __init__(self, call: Call, name: str, value: Any) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(refusal(call, name, value, MISSING))
        self.name, self.given = name, value
        self.is_zero = name == "fill_value" and type(value) is int and value == 0
        self.array, self.lost, own = meaning(value)
        self.shape = _shape(own) if self.lost and own is not None else np.shape(self.array)
        # A scalar stays itself, to be converted by the type that it meets.
        self.value = own if self.lost else self.array if self.shape else value


def run(operation: Operation, arguments: list[Any]) -> Any:
    call, out_at, mask_at = operation.call, operation.out_at, operation.mask_at
    out = arguments[out_at] if out_at >= 0 else None
    if any(is_custom(each) and meaning(each).lost for each in listed(out)):
        arguments[out_at] = None
        return delivered(call, operation.dispatch(*arguments), out)
    if mask_at is not None:
        arguments[mask_at] = as_array(call, operation.names[mask_at], arguments[mask_at], True)
    data: list[_Data] = []
    for place in operation.data_at + operation.compared_at:
        is_many = operation.roles[place] >= Role.PIECES
        for item in arguments[place] if is_many else [arguments[place]]:
            if item is not None or operation.roles[place] is not Role.GAPPED:
                data.append(_Data(call, operation.names[place], item))
    if (carrier := next((each for each in data if each.lost), None)) is None:
        return operation.dispatch(*arguments)
    is_exact, cause = all(each.array is not None for each in data), None
    # A list has no spelling, and neither has a fill value among indices.
    has_spelling = data[0].name != "fill_value" and all(d.value is not None for d in data if d.lost)
    if out is None and has_spelling and not (is_exact and operation.is_numpys):
        leave_to_numpy(call, f"type {type(carrier.given).__name__}")
        spell = _tested if operation.transpose is None else _moved
        try:
            return spell(operation, arguments, data, carrier)
        except _Unspelled as error:
            cause = error.__cause__
    if is_exact and _is_enough(operation, data):
        values = [each.array if each.lost else each.given for each in data]
        return operation.dispatch(*_with(operation, arguments, values))
    worst = next((each for each in data if each.array is None), carrier)
    raise TypeError(refusal(call, worst.name, worst.given, worst.lost)) from cause


def delivered(call: Call, result: Any, out: Any) -> Any:
    """`result`, moved into `out` by that one's own assignment."""
    if isinstance(result, tuple):
        if not isinstance(out, (list, tuple)) or len(out) != len(result):
            raise ValueError(f"{call}: out must have an array or None for each result")
        pairs = zip(result, out, strict=True)
        return tuple(a if a is None or to is None else delivered(call, a, to) for a, to in pairs)
    if not _Data(call, "out", out).lost and (lost := meaning(result).lost):
        raise TypeError(refusal(call, "the result for a plain out", result, lost))
    if is_custom(out) and not isinstance(out, np.ndarray):
        require_shape(call, "out", _shape(out), _shape(result))
    else:
        with suppress(NoKernel):
            plain = np.asarray(out) if is_custom(out) else out
            output(call, plain, _shape(result), result.dtype)
    out[...] = result
    return out


class _Unspelled(Exception):
    """The type has no way to say this."""


@contextmanager
def _own_spelling(carrier: _Data) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, MemoryError, Warning):
        raise
    except Exception as error:
        # An array's error of its own, as about units, is its answer.
        if is_custom(carrier.value) and type(error).__module__ != "builtins":
            raise
        raise _Unspelled from error


def _shape(value: Any) -> Shape:
    plain = np.asarray(value) if isinstance(value, np.ndarray) else value
    return tuple(plain.shape if hasattr(plain, "shape") else np.shape(plain))


def _with(operation: Operation, arguments: list[Any], values: list[Any]) -> list[Any]:
    """The arguments with these in place of their data."""
    result, rest = list(arguments), iter(values)
    for place in operation.data_at + operation.compared_at:
        if operation.roles[place] < Role.PIECES:
            result[place] = next(rest)
        else:
            is_gapped = operation.roles[place] is Role.GAPPED
            result[place] = [a if a is None and is_gapped else next(rest) for a in result[place]]
    return result


def _is_enough(operation: Operation, data: list[_Data]) -> bool:
    """Whether the converted values give a right result, in which what is missing still shows."""
    if operation.transpose is None or operation.key in _REDUCTIONS:
        return False
    is_stored = operation.roles[operation.data_at[0]] is Role.DATA
    loses = is_stored and any(each.lost == MISSING for each in data[1:])
    return not loses or data[0].array.dtype.kind in "fcmMO"


def _tested(operation: Operation, arguments: list[Any], data: list[_Data], carrier: _Data) -> Any:
    """The bits of a comparison or another test, false where a value is missing."""
    blanks = [np.broadcast_to(np.uint8(0), each.shape) for each in data]
    shape, (x, *bounds) = operation.dispatch(*_with(operation, arguments, blanks)).shape, data
    signs = operation.bounds or arguments[1:2]
    with _own_spelling(carrier):
        if not bounds:
            is_column = x.lost == MISSING and not is_custom(x.value)
            tests = [getattr(np, operation.key)(np.asarray(x.value) if is_column else x.value)]
        else:
            tests = [_compared(x, *pair) for pair in zip(signs, bounds, strict=True)]
        bits = px.Mask(reduce(np.logical_and, [truths(meaning(test)) for test in tests]))
        require_shape(operation.call, "the result", bits, shape)
    return bits._bits


def _compared(x: _Data, sign: str, bound: _Data) -> Any:
    holds = getattr(operator, _OPERATORS[sign])
    if all(hasattr(side.value, "shape") for side in (x, bound) if side.shape):
        return holds(x.value, _unlabelled(bound.value) if x.lost else bound.value)
    # Arrow's arrays have no operators.
    if any(side.array is None or side.lost not in ("", MISSING) for side in (x, bound)):
        raise _Unspelled
    gaps = reduce(np.logical_or, [missing(side.value) for side in (x, bound) if side.lost])
    sides = [side.array if side.shape else side.value for side in (x, bound)]
    return holds(*sides) & ~gaps


def _moved(operation: Operation, arguments: list[Any], data: list[_Data], carrier: _Data) -> Any:
    named = dict(zip(operation.names, arguments, strict=True))
    mask: Any = named.get("mask")
    is_promoted = operation.roles[operation.data_at[0]] is not Role.DATA
    if not (is_promoted or carrier is data[0]) or named.get("dtype") is not None:
        raise _Unspelled
    if operation.key in _REDUCTIONS:
        return _reduced(operation, carrier, mask.astype(bool), named["axis"], named["keepdims"])
    if operation.key == "masked_mean_grad":
        along = {"axis": named["axis"], "keepdims": named["keepdims"]}
        ones = np.broadcast_to(True, shape_of(as_shaped(operation.call, "x", named["x"])))
        require_shape(
            operation.call, "out_grad", carrier.shape, counts := px.masked_sum(ones, mask, **along)
        )
        return px.masked_sum_grad(ones, mask, carrier.value / np.maximum(counts, 1), **along)
    is_selection = operation.key == "masked_select" and named["size"] is None
    covered = mask.ndim if operation.key == "compress_rows" else None
    if (is_selection or covered) and carrier.shape[:covered] == mask.shape != ():
        with _own_spelling(carrier):
            shape = (int(np.count_nonzero(mask)), *carrier.shape[mask.ndim :])
            return _indexed(carrier.value, mask.astype(bool, copy=False), shape)
    if operation.key == "masked_fill" and carrier.shape == mask.shape and not data[1].shape:
        with _own_spelling(carrier):
            result = _copied(carrier.value)
            result[mask.astype(bool, copy=False)] = data[1].value
        return result
    # Number 0 is the zero that pads a result.
    starts = list(accumulate([prod(each.shape) for each in data], initial=1))
    numbers = [
        0 if each.is_zero else np.arange(*span).reshape(each.shape)
        for each, span in zip(data, pairwise(starts), strict=True)
    ]
    result = operation.dispatch(*_with(operation, arguments, numbers))
    if operation.shaped_at:
        # A gradient may add or divide, and then its result holds no numbers of elements.
        ones = operation.dispatch(*_with(operation, arguments, [np.ones(carrier.shape)]))
        if not all(np.isin(each, (0, 1)).all() for each in listed(ones) if each is not None):
            raise _Unspelled
    with _own_spelling(carrier):
        base = _promoted(carrier, data) if is_promoted else carrier.value
        parts = list(zip(data, pairwise(starts), strict=True))
        results = [
            each if each is None else _gathered(base, carrier, parts, np.asarray(each, np.intp))
            for each in listed(result)
        ]
    return tuple(results) if isinstance(result, tuple) else results[0]


def _promoted(carrier: _Data, data: list[_Data]) -> Any:
    """The carrier in a dtype that holds all the others."""
    own, dtypes = element_type(carrier.value), [element_type(each.value) for each in data]
    if isinstance(own, np.dtype):
        pairs = zip(data, dtypes, strict=True)
        dtype = np.result_type(*[each.value if kind is None else kind for each, kind in pairs])
        return carrier.value if dtype == own else carrier.value.astype(dtype)
    if any(a != own and type(each.value) is not int for each, a in zip(data, dtypes, strict=True)):
        raise _Unspelled
    return carrier.value


def _gathered(base: Any, carrier: _Data, parts: list[Any], numbers: Any) -> Any:
    """An array of the type of `base`, with the elements that have these numbers."""
    start, end = next(span for each, span in parts if each is carrier)
    is_own = (numbers >= start) & (numbers < end)
    places = np.where(is_own, numbers - start, 0)
    if (
        numbers.shape == carrier.shape
        and (places.ravel() == np.arange(end - start))[is_own.ravel()].all()
    ):
        result = _copied(base)
    else:
        result = _taken(base if is_own.all() else _unlabelled(base), places)
    if (is_zero := numbers == 0).any():
        if is_custom(result) and not isinstance(result, np.ndarray):
            # Only here may a bare zero meet any unit.
            result = np.where(is_zero, np.zeros((), result.dtype), result)
        else:
            result[is_zero] = np.zeros_like(result)[is_zero] if is_custom(result) else 0
    for each, (start, end) in parts:
        if each is not carrier and (chosen := (numbers >= start) & (numbers < end)).any():
            value = _taken(each.value, numbers[chosen] - start) if each.shape else each.value
            is_weak = isinstance(each.given, (list, tuple)) and not each.lost
            result[chosen] = value.tolist() if is_weak else _unlabelled(value)
    return result


def _copied(array: Any) -> Any:
    return array.copy() if hasattr(type(array), "copy") else copy.deepcopy(array)


def _taken(array: Any, places: Any) -> Any:
    """The elements at these places of C order."""
    if hasattr(type(array), "columns"):
        raise _Unspelled
    if not places.ndim:
        return _taken(array, places.reshape(1)).reshape(())
    array = array if _shape(array) else np.reshape(array, 1)
    index = np.unravel_index(places, _shape(array))
    return _indexed(array, index if index[1:] else index[0], places.shape)


def _indexed(array: Any, index: Any, shape: Shape) -> Any:
    if not is_custom(array) and isinstance(index, np.ndarray) and index.dtype == bool:
        # Columns take no NumPy mask, and tables mean something else by one with two axes.
        if index.ndim > 1:
            return _taken(array, np.flatnonzero(index))
        index = np.flatnonzero(index)
    is_arrow = hasattr(array, "take") and not (is_custom(array) or hasattr(array, "__setitem__"))
    result = array.take(index) if is_arrow else getattr(array, "iloc", array)[index]
    if hasattr(array, "todense") and len(shape) == 1:
        # A sparse matrix gives its elements as a row.
        result = np.asarray(result.todense() if hasattr(result, "todense") else result).ravel()
    require_shape("", "", _shape(result), shape)
    return result


def _unlabelled(array: Any) -> Any:
    """So that it is lined up by position."""
    return getattr(array, "array", array) if hasattr(array, "iloc") else array


def _reduced(operation: Operation, x: _Data, mask: Any, axis: Any, keepdims: Any) -> Any:
    name, shape = (
        _REDUCTIONS[operation.key],
        broadcast(operation.call, "x mask", x.shape, mask.shape),
    )
    is_total = len(reduced_axes(operation.call, len(shape), axis)) == len(shape) and not keepdims
    with _own_spelling(x):
        if is_total:
            return getattr(px.masked_select(x.value, mask), name)()
        if not is_custom(x.value):
            raise _Unspelled
        places = np.broadcast_to(np.arange(prod(x.shape)).reshape(x.shape), shape)
        whole = x.value if shape == x.shape else _taken(x.value, places)
        return getattr(np, name)(whole, axis, keepdims=keepdims, where=np.broadcast_to(mask, shape))
