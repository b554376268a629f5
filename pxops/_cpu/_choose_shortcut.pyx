"""Shortcuts for `where`, `masked_fill` and their gradients; see `_plain` for their rules."""

import numpy as np

from numpy cimport (
    PyArray_IS_C_CONTIGUOUS,
    PyArray_IS_F_CONTIGUOUS,
    PyArray_NDIM,
    PyArray_SIZE,
    dtype as DType,
    import_array,
    ndarray,
)

cimport pxops._cpu._direct as _direct
cimport pxops._cpu._produce as _produce
from pxops._cpu._arrays cimport TIME, kind_of, new_array, new_fortran_array, new_like, zero_of
from pxops._cpu._box cimport Box
from pxops._cpu._direct cimport is_small
from pxops._cpu._plain cimport (
    as_condition,
    as_operand,
    fills,
    fits,
    is_apart,
    is_apart_or_same,
    is_fit_out,
    is_plain,
    runs_in_c_order,
    widen,
)
from pxops._cpu._produce cimport Producer, blending, is_worth_streaming, write_both, writing
from pxops._cpu._selector cimport Selector, packed_spread
from pxops._cpu._sum cimport sum_into

import_array()

cdef object result_type = np.result_type
cdef object NUMPY_NUMBER = np.number


cdef inline bint _is_number(value) noexcept:
    return type(value) is float or type(value) is int or type(value) is bool


cdef bint _is_fortran(const Box* box, operand) noexcept:
    return type(operand) is ndarray and (
        PyArray_NDIM(<ndarray>operand) == 0
        or (PyArray_IS_F_CONTIGUOUS(<ndarray>operand) and fills(box, operand))
    )


cdef bint _sets_c_order(const Box* box, operand) noexcept:
    return fills(box, operand) and (
        type(operand) is not ndarray or PyArray_IS_C_CONTIGUOUS(<ndarray>operand)
    )


cdef object _blend(condition, ndarray x, ndarray y, const Box* box, out):
    if out is None:
        out = new_array(box.ndim, box.shape, x.descr)
    elif not (
        is_fit_out(out, box, x.descr)
        and is_apart(out, condition)
        and is_apart_or_same(out, x)
        and is_apart_or_same(out, y)
    ):
        return None
    if _direct.can_blend(box.size, condition, x, y) and not is_worth_streaming(x, y, <ndarray>out):
        _direct.blend(condition, x, y, <ndarray>out)
    else:
        _produce.blend(condition, x, y, <ndarray>out)
    return out


cdef bint _promotes_plainly(value) except -1:
    if type(value) is not ndarray:
        return _is_number(value) or (isinstance(value, NUMPY_NUMBER) and value.dtype.kind != "m")
    return (
        kind_of((<ndarray>value).descr) and (<ndarray>value).descr.kind in b"biufc"
        and PyArray_IS_C_CONTIGUOUS(<ndarray>value)
    )


cdef tuple _sides(x, y):
    """Both as arrays of the result's dtype, or with a None."""
    cdef DType dtype
    if is_plain(x) or is_plain(y):
        dtype = (<ndarray>(x if is_plain(x) else y)).descr
        sides = as_operand(x, dtype), as_operand(y, dtype)
        if sides[0] is not None and sides[1] is not None:
            return sides
    if not (_promotes_plainly(x) and _promotes_plainly(y)):
        return None, None
    dtype = result_type(x, y)
    if not kind_of(dtype):
        return None, None
    return (
        as_operand(x if _is_number(x) else np.asarray(x, dtype), dtype),
        as_operand(y if _is_number(y) else np.asarray(y, dtype), dtype),
    )


def where(condition, x, y, out, /):
    cdef Box box
    condition = as_condition(condition, &box)
    if condition is None:
        return None
    x, y = _sides(x, y)
    if x is None or y is None or not (widen(&box, x) and widen(&box, y)):
        return None
    if (
        out is not None
        or (runs_in_c_order(condition) and runs_in_c_order(x) and runs_in_c_order(y))
        or _sets_c_order(&box, condition)
        or _sets_c_order(&box, x)
        or _sets_c_order(&box, y)
    ):
        return _blend(condition, <ndarray>x, <ndarray>y, &box, out)
    if not (_is_fortran(&box, condition) and _is_fortran(&box, x) and _is_fortran(&box, y)):
        return None
    out = new_fortran_array(box.ndim, box.shape, (<ndarray>x).descr)
    _produce.blend(condition, <ndarray>x, <ndarray>y, <ndarray>out)
    return out


def masked_fill(x, mask, value, out, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or not (is_plain(x) and widen(&box, x)):
        return None
    value = as_operand(value, (<ndarray>x).descr)
    if value is None or not fits(&box, value):
        return None
    return _blend(mask, <ndarray>value, <ndarray>x, &box, out)


cdef bint _widen_by_shape(Box* box, value) noexcept:
    return widen(box, value) if type(value) is ndarray else _is_number(value)


cdef tuple _gradients(condition, x, y, out_grad, const Box* box):
    if not (is_plain(out_grad) and fills(box, out_grad)):
        return None
    cdef ndarray grad = <ndarray>out_grad
    if kind_of(grad.descr) == TIME:
        return None
    cdef ndarray x_grad = new_like(x, grad.descr), y_grad = new_like(y, grad.descr)
    cdef ndarray zero = zero_of(grad.descr)
    cdef bint is_whole = PyArray_SIZE(x_grad) == box.size == PyArray_SIZE(y_grad)
    if is_whole and is_small(box.size, condition) and is_small(box.size, grad):
        _direct.blend(condition, grad, zero, x_grad)
        _direct.blend(condition, zero, grad, y_grad)
        return x_grad, y_grad
    cdef Selector selector = packed_spread(condition, box)
    cdef Producer picked = blending(selector, grad, zero, box)
    cdef Producer unpicked = blending(selector, zero, grad, box)
    if is_whole:
        write_both(writing(picked, x_grad, box), writing(unpicked, y_grad, box), box.size)
    else:
        sum_into(x_grad, picked, box)
        sum_into(y_grad, unpicked, box)
    return x_grad, y_grad


def where_grad(condition, x, y, out_grad, /):
    cdef Box box
    condition = as_condition(condition, &box)
    if condition is None or not (_widen_by_shape(&box, x) and _widen_by_shape(&box, y)):
        return None
    return _gradients(condition, x, y, out_grad, &box)


def masked_fill_grad(x, mask, value, out_grad, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or not _widen_by_shape(&box, x):
        return None
    if not (fits(&box, value) if type(value) is ndarray else _is_number(value)):
        return None
    grads = _gradients(mask, value, x, out_grad, &box)
    return None if grads is None else (grads[1], grads[0])
