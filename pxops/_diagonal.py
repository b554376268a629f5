"""Diagonals: `diag_embed`, `diagonal` and their gradients. Each is the other's gradient."""

from __future__ import annotations

from typing import Any

from pxops import _reference
from pxops._backend import Array
from pxops._call import Call
from pxops._cpu import _copy_shortcut
from pxops._dtypes import has_kernel
from pxops._outputs import checked, delivered, output, safe_from
from pxops._shapes import Diagonal, diagonal_of, embedded, embedding, require_shape


def diag_embed(
    x: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    """Make the last axis of `x` a diagonal of a new square of zeros, of side `n + abs(offset)`.

    `dim1` and `dim2` are the square's axes in the result. A positive offset moves along `dim2`.

    >>> px.diag_embed(np.array([3, 4]), offset=1)
    array([[0, 3, 0],
           [0, 0, 4],
           [0, 0, 0]])
    """
    if out is None and (result := _copy_shortcut.diag_embed(x, offset, dim1, dim2)) is not None:
        return result
    call = Call("diag_embed", x, out)
    if call.adapter:
        return call.adapter.diag_embed(x, offset, dim1, dim2, out=out)
    x = call.array("x", x)
    return _embed(call, x, embedding(call.name, x.shape, offset, dim1, dim2), out)


def diag_embed_grad(
    out_grad: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    """The gradient of `diag_embed`: a copy of that diagonal of `out_grad`.

    >>> px.diag_embed_grad(np.array([[1, 2], [3, 4]]))
    array([1, 4])
    """
    if out is None:
        if (result := _copy_shortcut.diag_embed_grad(out_grad, offset, dim1, dim2)) is not None:
            return result
    call = Call("diag_embed_grad", out_grad, out)
    if call.adapter:
        return call.adapter.diag_embed_grad(out_grad, offset, dim1, dim2, out=out)
    grad = call.array("out_grad", out_grad)
    return _extract(call, grad, embedded(call.name, grad.shape, offset, dim1, dim2), out)


def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False) -> Any:
    """A diagonal of `a`: a read-only view as in `numpy.diagonal`, or an owned array with `copy`.

    >>> px.diagonal(np.array([[1, 2], [3, 4]]), offset=-1)
    array([3])
    """
    if (result := _copy_shortcut.diagonal(a, offset, axis1, axis2, copy)) is not None:
        return result
    call = Call("diagonal", a)
    if call.adapter:
        return call.adapter.diagonal(a, offset, axis1, axis2, copy=copy)
    if call.left_to_numpy(a) if copy else call.has_custom:
        return _reference.diagonal(a, offset, axis1, axis2, copy=copy)
    array = call.array("a", a)
    place = diagonal_of(call.name, array.shape, offset, axis1=axis1, axis2=axis2)
    if copy:
        return _extract(call, array, place, None)
    return _reference.diagonal(a, *place[1:])


def diagonal_grad(
    a: Any, out_grad: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, out: Any = None
) -> Any:
    """The gradient of `diagonal`: `out_grad` on that diagonal of zeros shaped like `a`.

    >>> px.diagonal_grad(np.ones((2, 3)), np.array([5, 7]))
    array([[5, 0, 0],
           [0, 7, 0]])
    """
    if out is None:
        if (result := _copy_shortcut.diagonal_grad(a, out_grad, offset, axis1, axis2)) is not None:
            return result
    call = Call("diagonal_grad", out_grad, out)
    if call.adapter:
        return call.adapter.diagonal_grad(a, out_grad, offset, axis1, axis2, out=out)
    place = diagonal_of(call.name, call.shape("a", a), offset, axis1=axis1, axis2=axis2)
    grad = call.array("out_grad", out_grad)
    require_shape(call.name, "out_grad", grad.shape, place.view_shape)
    return _embed(call, grad, place, out)


def _embed(call: Call, source: Array, place: Diagonal, out: Any) -> Any:
    if not has_kernel(source.dtype):
        call.leave_to_numpy(source.dtype)
        return delivered(call, _reference.on_diagonal(source, *place), out)
    if out is not None:
        checked(call, out, place.shape, source.dtype)
    return call.backend.embed(safe_from(out, source), place, out)


def _extract(call: Call, source: Array, place: Diagonal, out: Any) -> Any:
    if not has_kernel(source.dtype):
        call.leave_to_numpy(source.dtype)
        return delivered(call, _reference.diagonal(source, *place[1:], copy=True), out)
    result = output(call, out, place.view_shape, source.dtype)
    view = call.backend.view(source, *place.view_layout(source.strides))
    call.backend.copy(safe_from(out, view), result)
    return result
