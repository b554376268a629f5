"""Shortcuts for the functions that take a mask.

A wrapper's checks cost several microseconds. A shortcut serves plain, valid arguments at once and
returns None for all others, before it has written anything. Errors come from the wrappers.
"""

import numpy as np

from libc.string cimport memset
from numpy cimport (
    PyArray_BYTES,
    PyArray_DIM,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_IS_F_CONTIGUOUS,
    PyArray_ITEMSIZE,
    PyArray_NDIM,
    PyArray_SIZE,
    dtype as DType,
    import_array,
    ndarray,
    npy_intp,
)

from pxops._cpu cimport _compress, _direct, _produce
from pxops._cpu._arrays cimport TIME, kind_of, new_array, new_fortran_array
from pxops._cpu._bits cimport Packed, reshaped
from pxops._cpu._box cimport Box, box_of, in_c_order
from pxops._cpu._direct cimport is_small, is_small_or_scalar
from pxops._cpu._plain cimport (
    as_axis,
    as_condition,
    as_operand,
    dtype_of_numbers,
    fills,
    is_apart,
    is_apart_or_same,
    is_fit_out,
    is_like,
    is_plain,
    repeats,
    runs_in_c_order,
    widen,
)
from pxops._cpu._produce cimport Producer, blending, expanding, write, write_both, writing
from pxops._cpu._selector cimport Selector, Spread, count_all, pack, packed_spread
from pxops._cpu._sum cimport sum_into

import_array()

cdef DType INDEX = np.dtype(np.intp)


cdef inline ndarray _new(const Box* box, DType dtype):
    return new_array(box.ndim, box.shape, dtype)


cdef ndarray _zero(DType dtype):
    cdef ndarray zero = new_array(0, NULL, dtype)
    memset(PyArray_BYTES(zero), 0, PyArray_ITEMSIZE(zero))
    return zero


cdef inline bint _box_of(Box* box, condition) noexcept:
    in_c_order(box, 0, NULL)
    return condition is not None and widen(box, condition)


cdef inline Packed _packed(condition):
    return pack(<ndarray>condition) if type(condition) is ndarray else <Packed>condition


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
        out = _new(box, x.descr)
    elif not (
        is_fit_out(out, box, x.descr)
        and is_apart(out, condition)
        and is_apart_or_same(out, x)
        and is_apart_or_same(out, y)
    ):
        return None
    cdef Py_ssize_t n = box.size
    if is_small(n, condition) and is_small_or_scalar(n, x) and is_small_or_scalar(n, y):
        _direct.blend(condition, x, y, <ndarray>out)
    else:
        _produce.blend(condition, x, y, <ndarray>out)
    return out


def where(condition, x, y, out, /):
    cdef DType dtype
    cdef Box box
    condition = as_condition(condition)
    if not _box_of(&box, condition):
        return None
    if is_plain(x) or is_plain(y):
        dtype = (<ndarray>(x if type(x) is ndarray else y)).descr
    else:
        dtype = dtype_of_numbers(x, y)
    if dtype is None or not kind_of(dtype):
        return None
    x, y = as_operand(x, dtype), as_operand(y, dtype)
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
    out = new_fortran_array(box.ndim, box.shape, dtype)
    _produce.blend(condition, <ndarray>x, <ndarray>y, <ndarray>out)
    return out


def masked_fill(x, mask, value, out, /):
    cdef Box box
    mask = as_condition(mask)
    if not (is_plain(x) and _box_of(&box, mask) and widen(&box, x)):
        return None
    value = as_operand(value, (<ndarray>x).descr)
    if value is None or (PyArray_NDIM(<ndarray>value) and not fills(&box, value)):
        return None
    return _blend(mask, <ndarray>value, <ndarray>x, &box, out)


cdef ndarray _like_input(value, DType dtype):
    if type(value) is not ndarray:
        return new_array(0, NULL, dtype)
    return new_array(PyArray_NDIM(<ndarray>value), (<ndarray>value).shape, dtype)


cdef int _gradient(Producer producer, ndarray out, const Box* box) except -1:
    if PyArray_SIZE(out) == box.size:
        return write(producer, out, box)
    return sum_into(out, producer, box)


def where_grad(condition, x, y, out_grad, /):
    cdef Box box
    condition = as_condition(condition)
    if not (is_plain(out_grad) and _box_of(&box, condition)):
        return None
    for side in (x, y):
        if not (widen(&box, side) if type(side) is ndarray else type(side) in (float, int)):
            return None
    cdef ndarray grad = <ndarray>out_grad
    if not fills(&box, grad) or kind_of(grad.descr) == TIME:
        return None
    cdef ndarray x_grad = _like_input(x, grad.descr), y_grad = _like_input(y, grad.descr)
    cdef ndarray zero = _zero(grad.descr)
    cdef bint is_whole = PyArray_SIZE(x_grad) == box.size == PyArray_SIZE(y_grad)
    if is_whole and is_small(box.size, condition) and is_small(box.size, grad):
        _direct.blend(condition, grad, zero, x_grad)
        _direct.blend(condition, zero, grad, y_grad)
        return x_grad, y_grad
    # Packed once, so that both sides see the same condition whatever other threads do to it.
    cdef Selector selector = packed_spread(condition, &box)
    cdef Producer picked = blending(selector, grad, zero, &box)
    cdef Producer unpicked = blending(selector, zero, grad, &box)
    if is_whole:
        write_both(writing(picked, x_grad, &box), writing(unpicked, y_grad, &box), box.size)
    else:
        _gradient(picked, x_grad, &box)
        _gradient(unpicked, y_grad, &box)
    return x_grad, y_grad


def masked_select(x, mask, /):
    cdef Box box
    mask = as_condition(mask)
    if not (is_plain(x) and _box_of(&box, mask) and widen(&box, x) and fills(&box, x)):
        return None
    if is_small(box.size, mask) and is_small(box.size, x):
        return _direct.compress(mask, <ndarray>x)
    if repeats(mask):
        return None
    cdef Packed bits = _packed(mask)
    cdef npy_intp count = bits.count * (box.size // bits.size) if box.size else 0
    cdef ndarray out = new_array(1, &count, (<ndarray>x).descr)
    _compress.compress(bits, <ndarray>x, out)
    return out


cdef object _expand(mask, ndarray source, ndarray background, Box* box, ndarray out, bint is_exact):
    cdef Py_ssize_t n = box.size, length = PyArray_SIZE(source)
    if is_small(n, mask) and is_small(n, out) and is_small_or_scalar(n, background):
        if PyArray_IS_C_CONTIGUOUS(source):
            return out if _direct.expand(mask, source, background, out, is_exact) else None
    cdef Spread selector = packed_spread(mask, box)
    if length < selector.count or (is_exact and length > selector.count):
        return None
    _gradient(expanding(selector, source, background, box), out, box)
    return out


def masked_select_grad(x, mask, out_grad, /):
    cdef Box box
    mask = as_condition(mask)
    if not (type(x) is ndarray and is_plain(out_grad) and _box_of(&box, mask) and widen(&box, x)):
        return None
    cdef ndarray grad = <ndarray>out_grad
    if PyArray_NDIM(grad) != 1 or kind_of(grad.descr) == TIME:
        return None
    return _expand(mask, grad, _zero(grad.descr), &box, _like_input(x, grad.descr), True)


def masked_scatter(x, mask, source, out, /):
    cdef Box box
    mask = as_condition(mask)
    if not (is_plain(x) and _box_of(&box, mask) and widen(&box, x)):
        return None
    cdef DType dtype = (<ndarray>x).descr
    if not is_like(source, dtype):
        return None
    if out is None:
        out = _new(&box, dtype)
    elif not (is_fit_out(out, &box, dtype) and is_apart(out, source) and is_apart_or_same(out, x)):
        return None
    return _expand(mask, <ndarray>source, <ndarray>x, &box, <ndarray>out, False)


cdef ndarray _compress_axes(condition, ndarray a, int first, int end):
    """The condition covers axes `first` up to `end`, which become one."""
    cdef Box box
    cdef int ndim = PyArray_NDIM(a), axis
    cdef Py_ssize_t n = PyArray_SIZE(a)
    if end - first == ndim and is_small(n, condition) and is_small(n, a):
        return _direct.compress(condition, a)
    cdef Packed bits = _packed(condition)
    box_of(&box, a)
    shape = tuple([box.shape[axis] if axis < end else 1 for axis in range(first, ndim)])
    box.shape[first] = bits.count
    for axis in range(end, ndim):
        box.shape[first + 1 + axis - end] = PyArray_DIM(a, axis)
    cdef ndarray out = new_array(ndim + 1 - (end - first), box.shape, a.descr)
    _compress.compress(reshaped(bits, shape), a, out)
    return out


def compress(condition, a, axis, /):
    cdef Box box
    cdef int index = 0
    condition = as_condition(condition)
    if not (is_plain(a) and _box_of(&box, condition) and box.ndim == 1):
        return None
    cdef ndarray source = <ndarray>a
    if axis is None and PyArray_NDIM(source) and box.size == PyArray_SIZE(source):
        return _compress_axes(condition, source, 0, PyArray_NDIM(source))
    if as_axis(axis, PyArray_NDIM(source), &index) and box.size == PyArray_DIM(source, index):
        return _compress_axes(condition, source, index, index + 1)
    return None


def compress_rows(mask, a, /):
    cdef Box box
    cdef int axis
    mask = as_condition(mask)
    if not (is_plain(a) and _box_of(&box, mask) and 0 < box.ndim <= PyArray_NDIM(<ndarray>a)):
        return None
    for axis in range(box.ndim):
        if box.shape[axis] != PyArray_DIM(<ndarray>a, axis):
            return None
    return _compress_axes(mask, <ndarray>a, 0, box.ndim)


cdef tuple _indices(condition, const Box* box, int results):
    if results == 1 and is_small(box.size, condition):
        return (_direct.indices(condition, box.size, INDEX),)
    cdef Spread selector = packed_spread(condition, box)
    cdef npy_intp count = selector.count
    cdef tuple outs = tuple([new_array(1, &count, INDEX) for _ in range(results)])
    _compress.write_indices(selector, box, outs)
    return outs


def nonzero(a, /):
    cdef Box box
    a = as_condition(a)
    return _indices(a, &box, box.ndim) if _box_of(&box, a) and box.ndim else None


def flatnonzero(a, /):
    cdef Box box
    a = as_condition(a)
    return _indices(a, &box, 1)[0] if _box_of(&box, a) else None


def count_nonzero(a, /):
    a = as_condition(a)
    if type(a) is not ndarray:
        return None if a is None else (<Packed>a).count
    if is_small(PyArray_SIZE(<ndarray>a), a):
        return _direct.count(<ndarray>a)
    return count_all(<ndarray>a)
