"""Shortcuts for selecting, scattering and finding; see `_plain` for their rules."""

import numpy as np

from numpy cimport (
    PyArray_DIM,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_NDIM,
    PyArray_SIZE,
    PyArray_STRIDE,
    dtype as DType,
    import_array,
    ndarray,
    npy_intp,
)

cimport pxops._cpu._compress as _compress
cimport pxops._cpu._direct as _direct
from pxops._cpu._arrays cimport TIME, kind_of, new_array, new_like, new_view, zero_of
from pxops._cpu._bits cimport Packed, reshaped
from pxops._cpu._box cimport MAX_AXES, Box, box_of, in_c_order
from pxops._cpu._direct cimport is_small, is_small_or_scalar
from pxops._cpu._expand cimport expand
from pxops._cpu._plain cimport (
    as_axis,
    as_condition,
    as_operand,
    fills,
    fits,
    is_apart,
    is_apart_or_same,
    is_fit_out,
    is_like,
    is_plain,
    is_possible,
    repeats,
    runs_in_c_order,
    widen,
)
from pxops._cpu._produce cimport blending, expanding
from pxops._cpu._selector cimport Spread, count_all, pack, packed_spread, spread
from pxops._cpu._sum cimport count, sum_into

import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, DType dtype, void* base)


cdef DType INDEX = np.dtype(np.intp)


cdef inline Packed _packed(condition):
    if type(condition) is not ndarray:
        return <Packed>condition
    cdef ndarray array = <ndarray>condition
    return _direct.pack(array) if is_small(PyArray_SIZE(array), array) else pack(array)


cdef inline Py_ssize_t _selected(Packed bits, const Box* box) noexcept:
    return bits.count * (box.size // bits.size) if box.size else 0


cdef inline bint _is_summable(value) noexcept:
    return is_plain(value) and kind_of((<ndarray>value).descr) != TIME


def masked_select(x, mask, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or not (is_plain(x) and widen(&box, x) and fills(&box, x)):
        return None
    if is_small(box.size, mask) and is_small(box.size, x):
        return _direct.compress(mask, <ndarray>x)
    if repeats(mask):
        return None
    cdef Packed bits = _packed(mask)
    cdef npy_intp found = _selected(bits, &box)
    cdef ndarray out = new_array(1, &found, (<ndarray>x).descr)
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
    sum_into(out, expanding(selector, source, background, box), box)
    return out


def masked_select_grad(x, mask, out_grad, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or not (type(x) is ndarray and widen(&box, x) and _is_summable(out_grad)):
        return None
    cdef ndarray grad = <ndarray>out_grad
    if PyArray_NDIM(grad) != 1:
        return None
    return _expand(mask, grad, zero_of(grad.descr), &box, new_like(x, grad.descr), True)


def masked_scatter(x, mask, source, out, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or not (is_plain(x) and widen(&box, x)):
        return None
    cdef DType dtype = (<ndarray>x).descr
    if not is_like(source, dtype):
        return None
    if out is None:
        out = new_array(box.ndim, box.shape, dtype)
    elif not (is_fit_out(out, &box, dtype) and is_apart(out, source) and is_apart_or_same(out, x)):
        return None
    return _expand(mask, <ndarray>source, <ndarray>x, &box, <ndarray>out, False)


def masked_scatter_grad(x, mask, source, out_grad, /):
    cdef Box box
    mask = as_condition(mask, &box)
    if mask is None or repeats(mask) or not (type(x) is ndarray and type(source) is ndarray):
        return None
    if not (widen(&box, x) and _is_summable(out_grad) and fills(&box, out_grad)):
        return None
    cdef ndarray grad = <ndarray>out_grad, zero = zero_of(grad.descr)
    cdef Packed bits = _packed(mask)
    if PyArray_SIZE(<ndarray>source) < _selected(bits, &box):
        return None
    cdef ndarray x_grad = new_like(x, grad.descr), source_grad = new_like(source, grad.descr)
    sum_into(x_grad, blending(spread(bits, &box), zero, grad, &box), &box)
    _compress.compress(bits, grad, source_grad, zero)
    return x_grad, source_grad


# A condition that covers axes `first` up to `end` of a box. Selecting makes them one axis.
cdef struct Cover:
    int first, end


cdef void _find_selection(Box* selection, Packed bits, const Box* box, Cover cover) noexcept:
    cdef int axis, merged = cover.end - cover.first - 1
    for axis in range(box.ndim - merged):
        selection.shape[axis] = box.shape[axis + merged if axis > cover.first else axis]
    selection.shape[cover.first] = bits.count
    in_c_order(selection, box.ndim - merged, selection.shape)


cdef Packed _covering(Packed bits, const Box* box, Cover cover):
    """The bits, shaped to broadcast to the box."""
    cdef int axis
    lengths = [box.shape[axis] if axis < cover.end else 1 for axis in range(cover.first, box.ndim)]
    return reshaped(bits, tuple(lengths))


cdef ndarray _compress_axes(condition, ndarray a, Cover cover):
    cdef Box box, selection
    box_of(&box, a)
    if cover.end - cover.first == box.ndim and is_small(box.size, condition):
        if is_small(box.size, a):
            return _direct.compress(condition, a)
    cdef Packed bits = _packed(condition)
    _find_selection(&selection, bits, &box, cover)
    cdef ndarray out = new_array(selection.ndim, selection.shape, a.descr)
    if cover.first == 0 and _direct.has_few_rows(bits, a):
        _direct.compress_rows(bits, a, out)
    else:
        _compress.compress(_covering(bits, &box, cover), a, out)
    return out


cdef ndarray _expand_axes(condition, ndarray rows, ndarray fill, const Box* box, Cover cover):
    """A `fill` of None is zero."""
    cdef Box selection
    cdef Packed bits = _packed(condition)
    _find_selection(&selection, bits, box, cover)
    if not fills(&selection, rows):
        return None
    cdef ndarray out = new_array(box.ndim, box.shape, rows.descr)
    cdef bint has_dense_rows = cover.first == 0 and PyArray_IS_C_CONTIGUOUS(rows)
    if fill is None and has_dense_rows and _direct.has_few_rows(bits, out):
        _direct.expand_rows(bits, rows, out)
    else:
        fill = zero_of(rows.descr) if fill is None else fill
        expand(_covering(bits, box, cover), rows, fill, out)
    return out


cdef bint _covers_axis(const Box* own, ndarray a, axis, Cover* cover) noexcept:
    """Whether a condition of shape `own` is 1-D and as long as that axis."""
    if axis is None:
        cover.first, cover.end = 0, PyArray_NDIM(a)
        return own.ndim == 1 and cover.end and own.size == PyArray_SIZE(a)
    if not as_axis(axis, PyArray_NDIM(a), &cover.first):
        return False
    cover.end = cover.first + 1
    return own.ndim == 1 and own.size == PyArray_DIM(a, cover.first)


def compress(condition, a, axis, /):
    cdef Box box
    cdef Cover cover
    condition = as_condition(condition, &box)
    if condition is None or not (is_plain(a) and _covers_axis(&box, <ndarray>a, axis, &cover)):
        return None
    return _compress_axes(condition, <ndarray>a, cover)


def compress_grad(condition, a, out_grad, axis, /):
    cdef Box box
    cdef Cover cover
    condition = as_condition(condition, &box)
    if condition is None or type(a) is not ndarray or not is_plain(out_grad):
        return None
    if not _covers_axis(&box, <ndarray>a, axis, &cover):
        return None
    box_of(&box, <ndarray>a)
    return _expand_axes(condition, <ndarray>out_grad, None, &box, cover)


def compress_rows(mask, a, /):
    cdef Box box
    cdef int axis
    mask = as_condition(mask, &box)
    if mask is None or not (is_plain(a) and 0 < box.ndim <= PyArray_NDIM(<ndarray>a)):
        return None
    for axis in range(box.ndim):
        if box.shape[axis] != PyArray_DIM(<ndarray>a, axis):
            return None
    return _compress_axes(mask, <ndarray>a, Cover(0, box.ndim))


def decompress_rows(mask, rows, fill_value, /):
    cdef Box box
    cdef int axis
    mask = as_condition(mask, &box)
    if mask is None or not (is_plain(rows) and box.ndim and PyArray_NDIM(<ndarray>rows)):
        return None
    cdef ndarray source = <ndarray>rows
    cdef Cover cover = Cover(0, box.ndim)
    if box.ndim + PyArray_NDIM(source) - 1 > MAX_AXES:
        return None
    for axis in range(1, PyArray_NDIM(source)):
        box.shape[box.ndim] = PyArray_DIM(source, axis)
        box.ndim += 1
    if not is_possible(&box):
        return None
    if type(fill_value) is int and fill_value == 0:
        return _expand_axes(mask, source, None, &box, cover)
    cdef ndarray fill = as_operand(fill_value, source.descr)
    if fill is None or not fits(&box, fill):
        return None
    return _expand_axes(mask, source, fill, &box, cover)


cdef tuple _indices(condition, const Box* box, int results):
    if is_small(box.size, condition):
        return _direct.indices(condition, box, results, INDEX)
    cdef Spread selector = packed_spread(condition, box)
    cdef npy_intp found = selector.count
    cdef tuple outs = tuple([new_array(1, &found, INDEX) for _ in range(results)])
    _compress.write_indices(selector, box, outs)
    return outs


def nonzero(a, /):
    cdef Box box
    a = as_condition(a, &box)
    return None if a is None or not box.ndim else _indices(a, &box, box.ndim)


def flatnonzero(a, /):
    cdef Box box
    a = as_condition(a, &box)
    return None if a is None else _indices(a, &box, 1)[0]


def count_nonzero(a, total_type, /):
    """`total_type` is int or np.intp. Calling the latter takes five times a small count."""
    cdef Box box
    cdef npy_intp total
    a = as_condition(a, &box)
    if a is None:
        return None
    if type(a) is not ndarray:
        total = (<Packed>a).count
    else:
        total = _direct.count(<ndarray>a) if is_small(box.size, a) else count_all(<ndarray>a)
    return <object>total if total_type is int else PyArray_Scalar(&total, INDEX, NULL)


def count_along(a, axis, /):
    cdef Box box
    cdef int index = 0, other
    condition = as_condition(a, &box)
    if condition is None or not (box.ndim > 1 and as_axis(axis, box.ndim, &index)):
        return None
    if not runs_in_c_order(condition):
        return None
    cdef npy_intp[MAX_AXES] shape, strides
    for other in range(box.ndim - 1):
        shape[other] = box.shape[other + (other >= index)]
    cdef ndarray out = new_array(box.ndim - 1, shape, INDEX)
    for other in range(box.ndim):
        strides[other] = 0 if other == index else PyArray_STRIDE(out, other - (other > index))
    box.shape[index] = 1
    count(condition, new_view(out, box.ndim, box.shape, strides, 0))
    return out
