"""Moving the selected elements out and back: `masked_select`, `masked_scatter` and gradients."""

from typing import Any

from pxops._ops._choose import masked_fill_grad
from pxops._ops._declare import op
from pxops._rules import (
    Call,
    broadcast,
    expansion_output,
    fill_of,
    output,
    outputs,
    padding,
    require_enough,
    require_selection,
    require_shape,
    require_summable,
    scattered,
    selection_output,
    size_of,
    wanted,
)

__all__ = ["masked_scatter", "masked_scatter_grad", "masked_select", "masked_select_grad"]


def _select_transpose(saved: Any, grad: Any, needs: Any) -> Any:
    mask, size = saved.mask, saved.size
    x_grad = masked_select_grad(saved.x, mask, grad, size=size) if needs[0] else None
    if not needs[1] or size is None:
        return x_grad, None
    # Finding the padding this way does not wait for a GPU's count.
    padded = masked_select(saved.zeros(saved.x.shape), mask, size=size, fill_value=1)
    return x_grad, masked_fill_grad(grad, padded, saved.fill_value, grad, needs=(False, True))[1]


@op(data="x", mask="mask", value="fill_value", counted="result", transpose=_select_transpose)
def masked_select(
    call: Call, x: Any, mask: Any, /, *, size: Any = None, fill_value: Any = 0, out: Any = None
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
    shape, bits, fill = broadcast(call, "x mask", x, mask), call.backend.pack(mask), None
    if size is not None:
        size, fill = padding(call, size, fill_value, x.dtype)
    result = selection_output(call, out, bits, shape, size, x)
    call.backend.compress(bits, x, shape, result, fill)
    return result


@op(
    shaped="x",
    mask="mask",
    data="out_grad",
    counted="out_grad",
    transpose=lambda s, grad, _: masked_select(grad, s.mask, size=s.size),
)
def masked_select_grad(
    call: Call, x: Any, mask: Any, out_grad: Any, /, *, size: Any = None, out: Any = None
) -> Any:
    """The gradient of `masked_select`: `out_grad` back at the selected places, zero elsewhere.

    Only the shape of `x` is read. With `size`, padding is ignored and cut elements get zero.

    >>> px.masked_select_grad(np.ones(3), [True, False, True], np.array([5.0, 7.0]))
    array([5., 0., 7.])
    """
    shape, bits = broadcast(call, "x mask", x, mask), call.backend.pack(mask)
    require_selection(call, out_grad, bits, shape, size)
    # `broadcast` gives the very operand that has the common shape, which spares making a tuple.
    if shape is x or size_of(shape) == size_of(x):
        result, background = expansion_output(call, out, bits, x, out_grad)
    else:
        require_summable(call, out_grad.dtype, (x,), (True,), shape)
        result, background = output(call, out, x, out_grad), None
    call.backend.expand(bits, out_grad, background, shape, result)
    return result


@op(
    data="x source",
    mask="mask",
    in_place="x mask",
    counted="source",
    transpose=lambda s, grad, needs: masked_scatter_grad(s.x, s.mask, s.source, grad, needs=needs),
)
def masked_scatter(call: Call, x: Any, mask: Any, source: Any, /, *, out: Any = None) -> Any:
    """`x` with the places where `mask` is true filled from `source`, both in C order.

    `x` and `mask` broadcast against each other. `source` is cast `same_kind` to x's dtype, and
    an integer that does not fit is an OverflowError. Its surplus is ignored, and too little is a
    ValueError. `out=x` works in place.

    >>> px.masked_scatter(np.zeros(4), [True, False, False, True], [7, 8, 9])
    array([7., 0., 0., 8.])
    """
    shape, dtype = broadcast(call, "x mask", x, mask), x.dtype
    source = scattered(call, source, dtype, bits := call.backend.pack(mask), shape)
    result = output(call, out, shape, dtype)
    call.backend.expand(bits, source, x, shape, result)
    return result


@op(
    shaped="x source",
    mask="mask",
    data="out_grad",
    counted="source",
    transpose=lambda s, grads, _: masked_scatter(grads[0], s.mask, grads[1]),
)
def masked_scatter_grad(
    call: Call,
    x: Any,
    mask: Any,
    source: Any,
    out_grad: Any,
    /,
    *,
    needs: Any = None,
    out: Any = None,
) -> Any:
    """The gradients of `masked_scatter` for `x` and `source`, of which only the shapes are read.

    >>> px.masked_scatter_grad(np.ones(2), [False, True], np.ones(3), np.array([5.0, 7.0]))
    (array([5., 0.]), array([7., 0., 0.]))
    """
    shape, dtype = broadcast(call, "x mask", x, mask), out_grad.dtype
    require_shape(call, "out_grad", out_grad, shape)
    needs, bits = wanted(call, needs, 2), call.backend.pack(mask)
    require_enough(call, source, bits, shape)
    require_summable(call, dtype, (x,), needs, shape)
    x_grad, source_grad = results = outputs(call, out, (x, source), dtype, needs)
    if x_grad is not None:
        call.backend.blend(bits, None, out_grad, shape, x_grad)
    if source_grad is not None:
        call.backend.compress(bits, out_grad, shape, source_grad, fill_of(call, 0, dtype))
    return results
