"""Arrays that carry more than their values.

The call is run on stand-ins for its data. On the plain values it gives the result's values. On the
gaps it tells which of those are missing. On the elements' numbers it tells where each one goes, and
the type's own `x[i]` and `y[m] = v` then move it.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.ma import MaskedArray, is_masked, isMA

from pxops import _ops as px
from pxops import _rules as rules
from pxops._ops._declare import Operation
from pxops._rules import Call, CarriesMore, is_custom, listed
from pxops._rules._meaning import element_type, is_table, meaning, refusal, rows_of

_OPERATORS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">=": "ge", ">": "gt"}
_WITH_NULL = {**dict.fromkeys("bSUTV", object), "i": float, "u": float}


class _Data:
    """An argument whose values are read, or one piece of it. Their numbers begin at `start`."""

    def __init__(self, call: Call, name: str, value: Any, start: int = 1) -> None:
        try:
            self.array, self.lost, self.own = rules.as_array(call, name, value), "", value
        except CarriesMore:
            self.array, self.lost, self.own = meaning(value)
            if self.own is None:
                raise
        self.call, self.name, self.given, self.gaps = call, name, value, np.ma.getmask(self.array)
        self.shape = tuple(np.shape(self.own if self.array is None else self.array))
        self.start, self.end = start, start + prod(self.shape)
        # Scalars and lists stay themselves, to be converted by the type that they meet.
        is_weak = not (hasattr(value, "__array__") or hasattr(value, "as_py") or isMA(self.array))
        self.plain = value if is_weak else np.ma.getdata(self.array, False)

    def refusal(self, lost: str = "") -> Exception:
        return TypeError(refusal(self.call, self.name, self.given, self.lost or lost))

    @contextmanager
    def spelling(self, lost: str = "") -> Iterator[None]:
        """Around the type's own operations, whose failure says that it has no way to do this."""
        rules.leave_to_numpy(self.call, f"type {type(self.given).__name__}")
        try:
            yield
        except (ArithmeticError, MemoryError, Warning):
            raise
        except Exception as error:
            # An array's error of its own, as about units, is its answer. So is a refusal of ours.
            is_own = is_custom(self.own) and type(error).__module__ != "builtins"
            if is_own or str(error).startswith(f"{self.call}:"):
                raise
            raise self.refusal(lost) from error


class _Job:
    """A call, with plain conditions and with `_Data` in place of its data."""

    def __init__(self, operation: Operation, arguments: list[Any]) -> None:
        self.operation, self.call, names = operation, operation.call, operation.names
        self.named = dict(zip(names, arguments, strict=True))
        self.out = self.named.pop("out", None)
        if operation.casts_to_out:
            self.named["dtype"] = getattr(self.out, "dtype", self.named.get("dtype"))
        self.data: list[_Data] = []
        for at in operation.masks_at:
            self.named[names[at]] = rules.as_array(self.call, names[at], arguments[at], True)
        for at in operation.data_at + operation.compared_at:
            items = arguments[at] if operation.joins else [arguments[at]]
            items = [self._read(names[at], item) for item in items]
            self.named[names[at]] = items if operation.joins else items[0]
        self.promotes, self.first = "data" not in operation.roles, arguments[0]

    def _read(self, name: str, value: Any) -> Any:
        """What stands for the zero of any dtype is no data."""
        is_zero = name == "fill_value" and type(value) is int and value == 0
        if is_zero or (value is None and self.operation.joins):
            return value
        self.data.append(_Data(self.call, name, value, self.data[-1].end if self.data else 1))
        return self.data[-1]

    def on(self, stand_in: Callable[[_Data], Any], **settings: Any) -> Any:
        def swapped(value: Any) -> Any:
            if type(value) is list:
                return list(map(swapped, value))
            return stand_in(value) if type(value) is _Data else value

        arguments = [settings.get(name, self.named.get(name)) for name in self.operation.names]
        return self.operation.apply(self.call, swapped(arguments))


def run(operation: Operation, arguments: list[Any]) -> Any:
    job = _Job(operation, arguments)
    if operation.transpose:
        result = _added(job, *job.data) if operation.spelling else _moved(job)
    elif operation.spelling or operation.compared_at:
        result = _tested(job)
    else:
        result = job.on(lambda each: each.given)
    return rules.delivered(job.call, result, job.out)


def _each(function: Callable[..., Any], result: Any, *more: Any) -> Any:
    """For a result, or for each of several."""
    if isinstance(result, tuple):
        return tuple([_each(function, *own) for own in zip(result, *more, strict=True)])
    return None if result is None else function(result, *more)


def _magnitude(own: Any) -> Any:
    """The plain numbers of a quantity, or None."""
    name = "value" if hasattr(type(own), "decompose") else "magnitude"
    numbers = getattr(own, name) if hasattr(type(own), name) else None
    return numbers if type(numbers) is np.ndarray or np.isscalar(numbers) else None


def _in_unit_of(model: Any, numbers: Any) -> Any:
    is_subclass = isinstance(model, np.ndarray)
    return model.__array_wrap__(numbers[...]) if is_subclass else type(model)(numbers, model.units)


def _tested(job: _Job) -> Any:
    """The bits of a test, which fails where a value is missing unless it holds for NaN."""
    test, data = job.operation.spelling, job.data
    asked = [each for each in data if each.lost]
    # Every library compares numbers as NumPy does, and times unless NumPy would wrap one.
    kinds = set() if asked else {each.array.dtype.kind for each in data}
    is_timed, arrays = kinds in ({"m"}, {"M"}), [np.ma.getdata(each.array) for each in data]
    wraps = is_timed and any(rules.wraps(a, b.dtype) for a in arrays for b in arrays)
    if wraps or not (is_timed or kinds <= set("biufcV")):
        asked = [each for each in data if _is_column(each.own)]
    if wraps and not asked:
        raise OverflowError(f"{job.call}: a time is out of bounds for the other side's unit")
    gaps = reduce(np.logical_or, [each.gaps for each in data if each not in asked], np.False_)
    if asked:
        shape = job.on(lambda each: np.broadcast_to(np.uint8(0), each.shape)).shape
        x, *bounds = [each.own if each in asked else each.plain for each in data]
        # Two bounds are the ends of a range.
        signs = (">=", "<=") if bounds[1:] else [job.named.get("operator", "")]
        with asked[0].spelling("own way to compare"):
            pairs = zip(signs, bounds, strict=False)
            tests = [getattr(operator, _OPERATORS[sign])(x, a) for sign, a in pairs] or [test(x)]
            bits = reduce(operator.and_, map(px.Mask, tests))
            # One that has no operators, as Arrow's, answers for the whole array.
            rules.require_shape("", "", bits, shape)
    else:
        bits = rules.mask_of(px.Mask, job.on(lambda each: each.plain))
    return (bits | gaps if test and test(np.nan) else bits & ~gaps)._bits


def _is_column(value: Any) -> bool:
    """With operators of its own. Arrow's have none, and xarray's arrays use NumPy's."""
    is_numpys = isinstance(value, np.ndarray) or hasattr(type(value), "dims")
    return hasattr(type(value), "__array_ufunc__") and not is_numpys


def _added(job: _Job, x: _Data) -> Any:
    """A sum or a mean, in which a missing value does not count."""
    total, named, mask = job.operation.spelling, job.named, job.named["mask"].astype(bool)
    shape = rules.broadcast(job.call, "x mask", x.shape, mask.shape)
    if (numbers := x.own.todense() if hasattr(x.own, "todense") else x.array) is not None:
        return job.on(lambda _: np.asarray(numbers), mask=mask & ~x.gaps)
    if (numbers := _magnitude(x.own)) is not None:
        # Its library knows the unit of a total, or that it has none, as of degrees Celsius.
        return _in_unit_of(total(_in_unit_of(x.own, np.zeros(2))), job.on(lambda _: numbers))
    axes = rules.reduced_axes(job.call, len(shape), named["axis"])
    with x.spelling():
        dtype = rules.summed_dtype(job.call, x.own.dtype, total is np.mean, named["dtype"])
        wide = np.result_type(dtype, float) if dtype.kind in "fc" else dtype
        if len(axes) == len(shape) and not named["keepdims"]:
            return total(px.masked_select(x.own, mask), dtype=wide).astype(dtype)
        whole, mask = np.broadcast_to(x.own, shape, subok=True), np.broadcast_to(mask, shape)
        return total(whole, axes, wide, keepdims=named["keepdims"], where=mask).astype(dtype)


def _moved(job: _Job) -> Any:
    # The one that carries most decides the result's type.
    data, carrier = job.data, max(job.data, key=lambda a: (bool(a.lost), isMA(a.array)))
    if len(data) == 1 and (numbers := _magnitude(carrier.own)) is not None:
        return _each(lambda own: _in_unit_of(carrier.own, own), job.on(lambda _: numbers))
    # Objects may stand in for any type. Only a column itself can store its null.
    needs_own = [each.lost and getattr(each.array, "dtype", None) != "O" for each in data]
    null = getattr(element_type(carrier.own), "na_value", None)
    stores_null = id(data[-1].given) in (id(None), id(null)) and not job.promotes
    if any(needs_own) or (stores_null and _is_column(carrier.own)):
        return _by_indexing(job, carrier)
    result = _with_gaps(job)
    if any(map(isMA, [job.promotes and job.first, *[each.own for each in data]])):
        return result
    # NumPy's functions convert a column if they can, and the others if nothing is lost.
    if not job.operation.is_numpys and (carrier.lost or any(map(is_masked, listed(result)))):
        with suppress(TypeError):
            return _by_indexing(job, carrier)
    with suppress(TypeError):
        return _each(partial(_shown, job, carrier, null), result)
    return _by_indexing(job, carrier)


def _with_gaps(job: _Job) -> Any:
    """The result as MaskedArrays, by one call on the values and one on the gaps."""
    first = min(job.data, key=lambda each: each.given is np.ma.masked).array

    def visible(each: _Data) -> Any:
        if each.given is np.ma.masked:
            # It has no dtype to promote.
            return np.zeros((), first.dtype)
        # What a mask hides need not survive a cast.
        is_cast = isMA(each.array) and each.array.dtype != first.dtype
        return each.array.filled(np.zeros((), each.array.dtype)) if is_cast else each.plain

    values, gaps = job.on(visible), job.on(lambda each: np.ma.getmaskarray(each.array), dtype=None)
    like = None if job.promotes else job.data[0].array
    fill, is_hard = getattr(like, "fill_value", None), getattr(like, "hardmask", False)
    masked = partial(MaskedArray, fill_value=fill, hard_mask=is_hard)
    result = _each(lambda a, m: masked(a, m.reshape(a.shape)), values, gaps)
    # As in `np.ma`, the gaps of a condition stay, and so do hard ones that are assigned to.
    is_assigned = not job.operation.shaped_at and job.named.keys() & {"value", "source"}
    if isMA(job.first) and (job.promotes or (is_hard and is_assigned)):
        return MaskedArray(result, np.broadcast_to(job.first.mask, result.shape))
    return result


def _shown(job: _Job, carrier: _Data, null: Any, result: Any) -> Any:
    """A plain array, with NaN, NaT or None where a value is missing, if that changes no other."""
    if not is_masked(result):
        return result.data
    shown = result.data.astype(_WITH_NULL.get(result.dtype.kind, result.dtype))
    # Among floats, a value that was cut to an integer would pass for itself.
    is_cut = any(each.array.dtype.kind == "f" for each in job.data)
    is_rounded = result.dtype.kind in "iu" and (is_cut or (abs(shown[~result.mask]) >= 2**53).any())
    if is_rounded or not (shown.dtype == result.dtype or job.promotes or carrier is job.data[0]):
        raise carrier.refusal()
    shown[result.mask] = null if shown.dtype == object else None
    return shown


def _by_indexing(job: _Job, carrier: _Data) -> Any:
    # Its own assignment keeps its own dtype, which has to be the result's.
    fits = [_fits(a.own, carrier) for a in job.data] if job.promotes else [carrier is job.data[0]]
    if not all(fits) or job.named.get("dtype") is not None:
        raise carrier.refusal()
    if len(carrier.shape) == 2 and (rows := _whole_rows(job, carrier)) is not None:
        with carrier.spelling():
            return rows_of(carrier.own, rows)
    numbers = job.on(lambda each: np.arange(each.start, each.end).reshape(each.shape))
    # A gradient may add or divide, and then its result holds no numbers of elements.
    ones = job.on(lambda each: np.ones(each.shape)) if job.operation.shaped_at else 1
    if not all(np.isin(own, (0, 1)).all() for own in listed(ones) if own is not None):
        raise carrier.refusal()
    with carrier.spelling():
        return _each(lambda own: _gathered(job, carrier, np.asarray(own, np.intp)), numbers)


def _fits(value: Any, carrier: _Data) -> bool:
    own, other = element_type(carrier.own), element_type(value)
    if isinstance(own, np.dtype):
        return bool(np.result_type(own, value if rules.is_number(value) else other) == own)
    return bool(other == own or type(value) is int)


def _whole_rows(job: _Job, x: _Data) -> Any:
    """The rows that a call takes, if their width has no say. Tables give nothing finer."""
    with suppress(ValueError, IndexError, AttributeError):
        numbers = np.arange(1, x.shape[0] + 1)[:, None]
        none, one = job.on(lambda _: numbers[:, :0]), job.on(lambda _: numbers)
        if (len(job.data), none.shape[1:], one.shape[1:], one.all()) == (1, (0,), (1,), True):
            return one[:, 0] - 1
    return None


def _gathered(job: _Job, carrier: _Data, numbers: Any) -> Any:
    """An array of the carrier's type, with the elements that have these numbers, or zero for 0."""
    base, is_own = carrier.own, (numbers >= carrier.start) & (numbers < carrier.end)
    places = np.where(is_own, numbers - carrier.start, 0)
    if numbers.shape == carrier.shape and np.array_equal(places[is_own], np.flatnonzero(is_own)):
        result = base.copy() if hasattr(type(base), "copy") else copy.deepcopy(base)
    else:
        result = _taken(base if is_own.all() else getattr(base, "array", base), places)
    if (is_zero := numbers == 0).any():
        zero = np.zeros((), getattr(carrier.array, "dtype", int)).item()
        zeros = np.zeros_like(result)[is_zero] if is_custom(result) else zero
        result[is_zero] = zeros if _magnitude(result) is None else _in_unit_of(result, np.zeros(()))
    for each in job.data:
        if each is carrier or not (chosen := (numbers >= each.start) & (numbers < each.end)).any():
            continue
        places = numbers[chosen] - each.start
        is_kept = each.lost or isinstance(base, type(each.own))
        loses_gaps = not is_kept and is_masked(each.array.ravel()[places])
        if loses_gaps or (each.shape and is_table(base)):
            raise each.refusal()
        value = each.own if is_kept else np.asarray(each.array) if each.shape else each.plain
        value = _taken(value, places) if each.shape else value
        # Without its index, a Series is assigned by position.
        result[chosen] = getattr(value, "array", value)
    return result


def _taken(array: Any, places: Any) -> Any:
    """The elements at these places of C order."""
    if not places.ndim:
        return _taken(array, places.reshape(1)).reshape(())
    array = array if np.shape(array) else np.reshape(array, 1)
    index = np.unravel_index(places, np.shape(array))
    result = array[index] if index[1:] and not is_table(array) else rows_of(array, *index)
    if hasattr(array, "todense") and places.ndim == 1:
        # A sparse matrix gives its elements as a row.
        result = np.asarray(result.todense() if hasattr(result, "todense") else result).ravel()
    rules.require_shape("", "", np.shape(result), places.shape)
    return result
