"""Moving the selected elements out and back: `masked_select`, `masked_scatter` and gradients."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pxops import _reference
from pxops._backend import Bits, Shape
from pxops._call import Call, cast, selected
from pxops._cpu import _select_shortcut
from pxops._dtypes import has_kernel
from pxops._outputs import all_delivered, delivered, listed, output, outputs, safe_from
from pxops._shapes import broadcast, fixed_size, require_shape, wanted
from pxops._summed import blend_gradient, expand_gradient, require_summable


def masked_select(
    x: Any, mask: Any, /, *, size: Any = None, fill_value: Any = 0, out: Any = None
) -> Any:
    """The elements of `x` where `mask` is true, as a 1-D array in logical C order.

    `x` and `mask` broadcast against each other. With `size`, the result has exactly that length:
    it is cut, or padded with `fill_value`.

    >>> x = np.array([[1, 2], [3, 4]])
    >>> px.masked_select(x, x > 1)
    array([2, 3, 4])
    >>> px.masked_select(x, [True, False], size=3, fill_value=-1)
    array([ 1,  3, -1])
    """
    if size is None and out is None:
        if (result := _select_shortcut.masked_select(x, mask)) is not None:
            return result
    call = Call("masked_select", x, mask, fill_value, out)
    if call.adapter:
        return call.adapter.masked_select(x, mask, size=size, fill_value=fill_value, out=out)
    x, mask = call.array("x", x), call.condition("mask", mask)
    shape = broadcast(call.name, x=x.shape, mask=mask.shape)
    size = fixed_size(call.name, size)
    fill = call.padding(fill_value, x.dtype, size)
    if not has_kernel(x.dtype):
        call.leave_to_numpy(x.dtype)
        result = _reference.masked_select(x, call.bools(mask), size=size, fill_value=fill)
        return delivered(call, result, out)
    bits = call.bits(mask)
    result = output(call, out, (selected(bits, shape) if size is None else size,), x.dtype)
    x = _stretched(call, safe_from(out, x), shape)
    call.backend.compress(bits, x, result, safe_from(out, fill))
    return result


def masked_select_grad(
    x: Any, mask: Any, out_grad: Any, /, *, size: Any = None, out: Any = None
) -> Any:
    """The gradient of `masked_select`: `out_grad` back at the selected places, zero elsewhere.

    Only the shape of `x` is read. With `size`, padding is ignored and cut elements get zero.

    >>> px.masked_select_grad(np.ones(3), [True, False, True], np.array([5.0, 7.0]))
    array([5., 0., 7.])
    """
    if size is None and out is None:
        if (result := _select_shortcut.masked_select_grad(x, mask, out_grad)) is not None:
            return result
    call = Call("masked_select_grad", mask, out_grad, out)
    if call.adapter:
        return call.adapter.masked_select_grad(x, mask, out_grad, size=size, out=out)
    own, mask = call.shape("x", x), call.condition("mask", mask)
    grad = call.array("out_grad", out_grad)
    shape = broadcast(call.name, x=own, mask=mask.shape)
    size, bits = fixed_size(call.name, size), call.bits(mask)
    length = selected(bits, shape) if size is None else size
    if grad.shape != (length,):
        reason = "the mask selects" if size is None else "size is"
        raise ValueError(f"{call.name}: out_grad has shape {grad.shape}, but {reason} {length}")
    result = output(call, out, own, grad.dtype)
    require_summable(call, grad.dtype, shape, [result])
    if not has_kernel(grad.dtype):
        call.leave_to_numpy(grad.dtype)
        return delivered(call, _reference.masked_select_grad(x, call.bools(mask), grad), result)
    expand_gradient(call, bits, safe_from(out, grad), shape, result)
    return result


def masked_scatter(x: Any, mask: Any, source: Any, /, *, out: Any = None) -> Any:
    """`x` with the places where `mask` is true filled from `source`, both in C order.

    `x` and `mask` broadcast against each other. `source` is cast `same_kind` to x's dtype; its
    surplus is ignored, and too little is a ValueError. `out=x` works in place.

    >>> px.masked_scatter(np.zeros(4), [True, False, False, True], [7, 8, 9])
    array([7., 0., 0., 8.])
    """
    if (result := _select_shortcut.masked_scatter(x, mask, source, out)) is not None:
        return result
    call = Call("masked_scatter", x, mask, source, out)
    if call.adapter:
        return call.adapter.masked_scatter(x, mask, source, out=out)
    x, mask = call.array("x", x), call.condition("mask", mask)
    source = call.array("source", source)
    shape = broadcast(call.name, x=x.shape, mask=mask.shape)
    if not np.can_cast(source.dtype, x.dtype, "same_kind"):
        raise TypeError(
            f"{call.name}: Cannot cast source from {source.dtype} to x's {x.dtype} according to "
            "the rule 'same_kind'"
        )
    bits = call.bits(mask)
    _require_enough(call, source.shape, bits, shape)
    if not has_kernel(x.dtype):
        call.leave_to_numpy(x.dtype)
        return delivered(call, _reference.masked_scatter(x, call.bools(mask), source), out)
    result = output(call, out, shape, x.dtype)
    source = safe_from(out, cast(source, x.dtype))
    call.backend.expand(bits, source, safe_from(out, x, in_place=True), result)
    return result


def masked_scatter_grad(
    x: Any, mask: Any, source: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `masked_scatter` for `x` and `source`, of which only the shapes are read.

    >>> px.masked_scatter_grad(np.ones(2), [False, True], np.ones(3), np.array([5.0, 7.0]))
    (array([5., 0.]), array([7., 0., 0.]))
    """
    if needs is None and out is None:
        if (result := _select_shortcut.masked_scatter_grad(x, mask, source, out_grad)) is not None:
            return result
    call = Call("masked_scatter_grad", mask, out_grad, *listed(out))
    if call.adapter:
        return call.adapter.masked_scatter_grad(x, mask, source, out_grad, needs=needs, out=out)
    shapes = [call.shape("x", x), call.shape("source", source)]
    mask, grad = call.condition("mask", mask), call.array("out_grad", out_grad)
    shape = broadcast(call.name, x=shapes[0], mask=mask.shape)
    require_shape(call.name, "out_grad", grad.shape, shape)
    needs, bits = wanted(call.name, needs, 2), call.bits(mask)
    _require_enough(call, shapes[1], bits, shape)
    x_grad, source_grad = results = outputs(call, out, shapes, grad.dtype, needs)
    require_summable(call, grad.dtype, shape, [x_grad])
    if not has_kernel(grad.dtype):
        call.leave_to_numpy(grad.dtype)
        made = _reference.masked_scatter_grad(x, call.bools(mask), source, grad, needs=needs)
        return all_delivered(made, results)
    grad = safe_from(out, grad)
    blend_gradient(call, bits, False, grad, x_grad)
    if source_grad is not None:
        call.backend.compress(bits, grad, source_grad, np.zeros((), grad.dtype))
    return x_grad, source_grad


def _stretched(call: Call, x: Any, shape: Shape) -> Any:
    """`x` broadcast to `shape`."""
    if x.shape == shape:
        return x
    strides = tuple(s if n != 1 else 0 for n, s in zip(x.shape, x.strides, strict=True))
    return call.backend.view(x, shape, (0,) * (len(shape) - x.ndim) + strides)


def _require_enough(call: Call, source: Shape, bits: Bits, shape: Shape) -> None:
    # The first test spares a GPU the wait for the count.
    if prod(source) < prod(shape) and prod(source) < selected(bits, shape):
        raise ValueError(
            f"{call.name}: source has {prod(source)} elements, but the mask selects "
            f"{selected(bits, shape)}"
        )
