"""Choosing between two values at each place: `where`, `masked_fill` and their gradients."""

from typing import Any

import numpy as np

from pxops import _reference
from pxops._ops._declare import Function, op
from pxops._ops._nonzero import nonzero
from pxops._rules import (
    Call,
    broadcast,
    elementwise_output,
    is_custom,
    leave_to_numpy,
    output,
    outputs,
    promoted,
    require_broadcast_to,
    require_shape,
    require_summable,
    stored,
    wanted,
)

__all__ = ["masked_fill", "masked_fill_grad", "where", "where_grad"]

_ABSENT: Any = object()


def _with_or_without_sides(dispatch: Function, condition: Any, x: Any, y: Any, out: Any) -> Any:
    if x is not _ABSENT and y is not _ABSENT:
        return dispatch(condition, x, y, out)
    if x is not y:
        raise ValueError("where: either both or neither of x and y should be given")
    if out is not None:
        raise TypeError("where: out needs x and y")
    if isinstance(condition, np.ndarray) or not is_custom(condition):
        return nonzero(condition)
    # NumPy's `where` ignores a subclass's own `nonzero`.
    leave_to_numpy("where", f"type {type(condition).__name__}")
    return _reference.where(condition)


@op(
    intercept=_with_or_without_sides,
    mask="condition",
    promoted="x y",
    in_place="condition x y",
    like_numpy=True,
    transpose=lambda s, grad, needs: where_grad(s.condition, s.x, s.y, grad, needs=needs),
)
def where(
    call: Call, condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /, *, out: Any = None
) -> Any:
    """Take `x` where `condition` is true and `y` elsewhere, as `numpy.where`.

    All three broadcast. `out=x` works in place. A Python int that does not fit the result's dtype
    is an OverflowError. With `condition` alone, this is `nonzero(condition)`.

    >>> px.where([True, False, True], np.array([1, 2, 3]), 0)
    array([1, 0, 3])
    """
    shape = broadcast(call, "condition x y", condition, x, y)
    x, y, dtype = promoted(call, x, y)
    result = elementwise_output(call, out, shape, dtype, condition, x, y)
    call.backend.blend(condition, x, y, shape, result)
    return result


@op(
    mask="condition",
    shaped="x y",
    data="out_grad",
    transpose=lambda s, grads, _: where(s.condition, *grads),
)
def where_grad(
    call: Call,
    condition: Any,
    x: Any,
    y: Any,
    out_grad: Any,
    /,
    *,
    needs: Any = None,
    out: Any = None,
) -> Any:
    """The gradients of `where` for `x` and `y`, of which only the shapes are read.

    Each side gets `out_grad` where it was picked and zero elsewhere, summed over the axes along
    which it was broadcast. `needs` holds one bool per result; an unneeded result is None.

    >>> px.where_grad([True, False, True], np.ones(3), 0.0, np.array([1.0, 2.0, 4.0]))
    (array([1., 0., 4.]), array(2.))
    """
    shape = broadcast(call, "condition x y", condition, x, y)
    return _gradients(call, condition, (x, y), True, shape, out_grad, needs, out)


@op(
    data="x",
    mask="mask",
    value="value",
    in_place="x mask value",
    transpose=lambda s, grad, needs: masked_fill_grad(s.x, s.mask, s.value, grad, needs=needs),
)
def masked_fill(call: Call, x: Any, mask: Any, value: Any, /, *, out: Any = None) -> Any:
    """`x` with `value` wherever `mask` is true, in x's dtype.

    `x` and `mask` broadcast against each other. `value` is a scalar or an array that broadcasts
    to the result, converted as by `x[...] = value`; a selected integer that does not fit is an
    OverflowError. `out=x` fills in place.

    >>> px.masked_fill(np.array([1, 2, 3], np.int16), [False, True, False], -9999)
    array([    1, -9999,     3], dtype=int16)
    """
    shape = broadcast(call, "x mask", x, mask)
    value = stored(call, "value", value, x, shape, mask)
    result = output(call, out, shape, x)
    call.backend.blend(mask, value, x, shape, result)
    return result


@op(
    shaped="x value",
    mask="mask",
    data="out_grad",
    transpose=lambda s, grads, _: masked_fill(grads[0], s.mask, grads[1]),
)
def masked_fill_grad(
    call: Call,
    x: Any,
    mask: Any,
    value: Any,
    out_grad: Any,
    /,
    *,
    needs: Any = None,
    out: Any = None,
) -> Any:
    """The gradients of `masked_fill` for `x` and `value`, of which only the shapes are read.

    >>> px.masked_fill_grad(np.ones(3), [False, True, True], 0.0, np.array([1.0, 2.0, 4.0]))
    (array([1., 0., 0.]), array(6.))
    """
    shape = broadcast(call, "x mask", x, mask)
    require_broadcast_to(call, "value", value, shape)
    return _gradients(call, mask, (x, value), False, shape, out_grad, needs, out)


def _gradients(
    call: Call,
    condition: Any,
    inputs: tuple[Any, Any],
    picks_first: bool,
    shape: Any,
    grad: Any,
    needs: Any,
    out: Any,
) -> Any:
    """`picks_first` is the value of the condition at which the first input was taken."""
    require_shape(call, "out_grad", grad, shape)
    needs, dtype = wanted(call, needs, 2), grad.dtype
    require_summable(call, dtype, inputs, needs, shape)
    bits = condition if False in needs else call.backend.pack(condition)
    results = outputs(call, out, inputs, dtype, needs)
    picked, rest = results if picks_first else results[::-1]
    if picked is not None:
        call.backend.blend(bits, grad, None, shape, picked)
    if rest is not None:
        call.backend.blend(bits, None, grad, shape, rest)
    return results
