"""Choosing between two values at each place: `where`, `masked_fill` and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops import _reference
from pxops._backend import Bits, Condition, DeviceArray, Shape
from pxops._call import Call, cast
from pxops._cpu import _choose_shortcut
from pxops._dtypes import PYTHON_NUMBERS, has_kernel
from pxops._kinds import CUSTOM, kind_of
from pxops._nonzero import nonzero
from pxops._order import c_strides, elementwise_order
from pxops._outputs import all_delivered, checked, delivered, listed, output, outputs, safe_from
from pxops._shapes import broadcast, require_broadcast_to, require_shape, wanted
from pxops._summed import blend_gradient, require_summable

_ABSENT: Any = object()


def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /, *, out: Any = None) -> Any:
    """Take `x` where `condition` is true and `y` elsewhere, as `numpy.where`.

    All three broadcast. `out=x` works in place. A Python int that does not fit the result's dtype
    is an OverflowError. With `condition` alone, this is `nonzero(condition)`.

    >>> px.where([True, False, True], np.array([1, 2, 3]), 0)
    array([1, 0, 3])
    """
    if (result := _choose_shortcut.where(condition, x, y, out)) is not None:
        return result
    if x is _ABSENT or y is _ABSENT:
        if x is not y:
            raise ValueError("where: either both or neither of x and y should be given")
        if out is not None:
            raise TypeError("where: out needs x and y")
        if kind_of(condition.__class__) == CUSTOM:
            # NumPy's `where` ignores a subclass's own `nonzero`.
            Call("where", condition).left_to_numpy(condition)
            return _reference.where(condition)
        return nonzero(condition)
    call = Call("where", condition, x, y, out)
    if call.adapter:
        return call.adapter.where(condition, x, y, out=out)
    if call.left_to_numpy(condition, x, y):
        return delivered(call, _reference.where(condition, x, y), out)

    condition = call.condition("condition", condition)
    given = {"x": x, "y": y}
    sides = {k: v if type(v) in PYTHON_NUMBERS else call.array(k, v) for k, v in given.items()}
    dtype = np.result_type(*(s.dtype if isinstance(s, DeviceArray) else s for s in sides.values()))
    x, y = (call.number(k, v, dtype) if type(v) in PYTHON_NUMBERS else v for k, v in sides.items())
    shape = broadcast(call.name, condition=condition.shape, x=x.shape, y=y.shape)
    if not has_kernel(dtype):
        call.leave_to_numpy(dtype)
        return delivered(call, _reference.where(call.bools(condition), *given.values()), out)
    if out is None:
        order = elementwise_order(map(_layout, (condition, x, y)), len(shape))
        result = call.backend.empty(shape, dtype, order)
    else:
        result = checked(call, out, shape, dtype)
    _blend(call, condition, cast(x, dtype), cast(y, dtype), out, result)
    return result


def where_grad(
    condition: Any, x: Any, y: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `where` for `x` and `y`, of which only the shapes are read.

    Each side gets `out_grad` where it was picked and zero elsewhere, summed over the axes along
    which it was broadcast. `needs` holds one bool per result; an unneeded result is None.

    >>> px.where_grad([True, False, True], np.ones(3), 0.0, np.array([1.0, 2.0, 4.0]))
    (array([1., 0., 4.]), array(2.))
    """
    if needs is None and out is None:
        if (result := _choose_shortcut.where_grad(condition, x, y, out_grad)) is not None:
            return result
    call = Call("where_grad", condition, out_grad, *listed(out))
    if call.adapter:
        return call.adapter.where_grad(condition, x, y, out_grad, needs=needs, out=out)
    condition = call.condition("condition", condition)
    sides = {True: call.shape("x", x), False: call.shape("y", y)}
    shape = broadcast(call.name, condition=condition.shape, x=sides[True], y=sides[False])
    return _gradients(call, condition, sides, shape, out_grad, needs, out)


def masked_fill(x: Any, mask: Any, value: Any, /, *, out: Any = None) -> Any:
    """`x` with `value` wherever `mask` is true, in x's dtype.

    `x` and `mask` broadcast against each other. `value` is a scalar or an array that broadcasts
    to the result, converted as by `x[...] = value`. `out=x` fills in place.

    >>> px.masked_fill(np.array([1, 2, 3], np.int16), [False, True, False], -9999)
    array([    1, -9999,     3], dtype=int16)
    """
    if (result := _choose_shortcut.masked_fill(x, mask, value, out)) is not None:
        return result
    call = Call("masked_fill", x, mask, value, out)
    if call.adapter:
        return call.adapter.masked_fill(x, mask, value, out=out)
    x, mask = call.array("x", x), call.condition("mask", mask)
    shape = broadcast(call.name, x=x.shape, mask=mask.shape)
    value = call.value("value", value, x.dtype)
    require_broadcast_to(call.name, "value", value.shape, shape)
    if not has_kernel(x.dtype):
        call.leave_to_numpy(x.dtype)
        return delivered(call, _reference.masked_fill(x, call.bools(mask), value), out)
    result = output(call, out, shape, x.dtype)
    _blend(call, mask, value, x, out, result)
    return result


def masked_fill_grad(
    x: Any, mask: Any, value: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `masked_fill` for `x` and `value`, of which only the shapes are read.

    >>> px.masked_fill_grad(np.ones(3), [False, True, True], 0.0, np.array([1.0, 2.0, 4.0]))
    (array([1., 0., 0.]), array(6.))
    """
    if needs is None and out is None:
        if (result := _choose_shortcut.masked_fill_grad(x, mask, value, out_grad)) is not None:
            return result
    call = Call("masked_fill_grad", mask, out_grad, *listed(out))
    if call.adapter:
        return call.adapter.masked_fill_grad(x, mask, value, out_grad, needs=needs, out=out)
    mask = call.condition("mask", mask)
    sides = {False: call.shape("x", x), True: call.shape("value", value)}
    shape = broadcast(call.name, x=sides[False], mask=mask.shape)
    require_broadcast_to(call.name, "value", sides[True], shape)
    return _gradients(call, mask, sides, shape, out_grad, needs, out)


def _layout(operand: Condition) -> tuple[Shape, Shape]:
    strides = c_strides(operand.shape, 1) if isinstance(operand, Bits) else operand.strides
    return operand.shape, strides


def _blend(call: Call, condition: Condition, x: Any, y: Any, out: Any, result: Any) -> None:
    condition, x, y = (safe_from(out, operand, in_place=True) for operand in (condition, x, y))
    call.backend.blend(condition, x, y, result)


def _gradients(
    call: Call,
    condition: Condition,
    sides: dict[bool, Shape],
    shape: Shape,
    out_grad: Any,
    needs: Any,
    out: Any,
) -> tuple[Any, ...]:
    """`sides` maps the condition's value that picks an input to that input's shape."""
    grad = call.array("out_grad", out_grad)
    require_shape(call.name, "out_grad", grad.shape, shape)
    needs = wanted(call.name, needs, 2)
    results = outputs(call, out, list(sides.values()), grad.dtype, needs)
    require_summable(call, grad.dtype, shape, results)
    if not has_kernel(grad.dtype):
        call.leave_to_numpy(grad.dtype)
        made = [
            _reference.picked_grad(call.bools(condition), side, grad, own) if need else None
            for (side, own), need in zip(sides.items(), needs, strict=True)
        ]
        return all_delivered(made, results)
    if any(needs):
        bits, grad = call.bits(condition), safe_from(out, grad)
        for side, result in zip(sides, results, strict=True):
            blend_gradient(call, bits, side, grad, result)
    return tuple(results)
