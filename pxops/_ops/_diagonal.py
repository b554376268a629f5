"""Diagonals: `diag_embed`, `diagonal` and their gradients. Each is the other's gradient."""

from typing import Any

from pxops._ops._declare import op
from pxops._rules import (
    Call,
    Diagonal,
    diagonal_of,
    embedded,
    embedding,
    output,
    require_output,
    require_shape,
    view,
)

__all__ = ["diag_embed", "diag_embed_grad", "diagonal", "diagonal_grad"]


@op(data="x", transpose=lambda s, grad, _: diag_embed_grad(grad, s.offset, s.dim1, s.dim2))
def diag_embed(
    call: Call, x: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    """Make the last axis of `x` a diagonal of a new square of zeros, of side `n + abs(offset)`.

    `dim1` and `dim2` are the square's axes in the result. A positive offset moves along `dim2`.

    >>> px.diag_embed(np.array([3, 4]), offset=1)
    array([[0, 3, 0],
           [0, 0, 4],
           [0, 0, 0]])
    """
    place = embedding(call, x, offset, dim1, dim2)
    require_output(call, out, place, x)
    return call.backend.embed(x, place, out)


@op(data="out_grad", transpose=lambda s, grad, _: diag_embed(grad, s.offset, s.dim1, s.dim2))
def diag_embed_grad(
    call: Call,
    out_grad: Any,
    /,
    offset: Any = 0,
    dim1: Any = -2,
    dim2: Any = -1,
    *,
    out: Any = None,
) -> Any:
    """The gradient of `diag_embed`: a copy of that diagonal of `out_grad`.

    >>> px.diag_embed_grad(np.array([[1, 2], [3, 4]]))
    array([1, 4])
    """
    return _extract(call, out_grad, embedded(call, out_grad, offset, dim1, dim2), out)


@op(
    data="a",
    like_numpy=True,
    transpose=lambda s, grad, _: diagonal_grad(s.a, grad, s.offset, s.axis1, s.axis2),
)
def diagonal(
    call: Call, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False
) -> Any:
    """A diagonal of `a`: a read-only view as in `numpy.diagonal`, or an owned array with `copy`.

    >>> px.diagonal(np.array([[1, 2], [3, 4]]), offset=-1)
    array([3])
    """
    place = diagonal_of(call, a, offset, axis1, axis2)
    return _extract(call, a, place, None) if copy else call.backend.diagonal(a, place)


@op(
    shaped="a",
    data="out_grad",
    transpose=lambda s, grad, _: diagonal(grad, s.offset, s.axis1, s.axis2, copy=True),
)
def diagonal_grad(
    call: Call,
    a: Any,
    out_grad: Any,
    /,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    *,
    out: Any = None,
) -> Any:
    """The gradient of `diagonal`: `out_grad` on that diagonal of zeros shaped like `a`.

    >>> px.diagonal_grad(np.ones((2, 3)), np.array([5, 7]))
    array([[5, 0, 0],
           [0, 7, 0]])
    """
    place = diagonal_of(call, a, offset, axis1, axis2)
    require_shape(call, "out_grad", out_grad, place.view_shape)
    require_output(call, out, place, out_grad)
    return call.backend.embed(out_grad, place, out)


def _extract(call: Call, source: Any, place: Diagonal, out: Any) -> Any:
    shape, strides, start = place.view_layout(source.strides)
    result = output(call, out, shape, source)
    call.backend.copy(view(source, shape, strides, start), result)
    return result
