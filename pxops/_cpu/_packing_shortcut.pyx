"""Shortcuts for making and reading a Mask's bits; see `_plain` for their rules."""

from cpython.object cimport PyObject_GenericSetAttr
from numpy cimport NPY_UINT8, PyArray_NDIM, PyArray_SIZE, import_array, ndarray

cimport pxops._cpu._direct as _direct
cimport pxops._cpu._selector as _selector
from pxops._cpu._arrays cimport BOOL, SIGNED, UNSIGNED, kind_of
from pxops._cpu._bits cimport Packed, all_false
from pxops._cpu._box cimport MAX_AXES, Box, box_of
from pxops._cpu._compare cimport compare_alike, has_loop
from pxops._cpu._plain cimport as_condition, as_operand, fits, is_plain, repeats, widen

from pxops._cpu._bits import from_bytes, to_bytes
from pxops._cpu._selector import combine as combine_bits

import_array()

cdef object _allocate = object.__new__


def mask_of(cls, bits, /):
    """A Mask of this class around any back end's bits. It bypasses `Mask.__setattr__`."""
    mask = _allocate(cls)
    PyObject_GenericSetAttr(mask, "_bits", bits)
    return mask


def pack(condition, /):
    cdef Box box
    condition = as_condition(condition, &box)
    if type(condition) is not ndarray:
        return condition
    if _direct.is_small(box.size, condition):
        return _direct.pack(<ndarray>condition)
    return _selector.pack(<ndarray>condition)


def compare(x, tuple tests, /):
    """`tests` holds pairs of a valid operator and a value."""
    cdef Box box
    if not (is_plain(x) and has_loop((<ndarray>x).descr)):
        return None
    box_of(&box, <ndarray>x)
    cdef list alike = []
    for operator, value in tests:
        value = as_operand(value, (<ndarray>x).descr)
        if value is None or not fits(&box, value):
            return None
        alike.append((operator, value))
    return compare_alike(x, alike, x.shape)


def isnan(x, /):
    if type(x) is ndarray and kind_of((<ndarray>x).descr) in (BOOL, SIGNED, UNSIGNED):
        return all_false(x.shape)
    return compare(x, (("!=", x),))


def combine(str operator, left, right, /):
    cdef Box box, other
    left, right = as_condition(left, &box), as_condition(right, &other)
    if left is None or right is None or repeats(left) or repeats(right) or not widen(&box, right):
        return None
    shape = tuple([box.shape[axis] for axis in range(box.ndim)])
    if _direct.is_small(box.size, left) and _direct.is_small(box.size, right):
        return _direct.combine(ord(operator), left, right, box.size, shape)
    return combine_bits(operator, pack(left), pack(right), shape)


def from_bits(bits, shape, /):
    cdef Py_ssize_t room
    if type(bits) is not ndarray or type(shape) is not tuple or len(<tuple>shape) > MAX_AXES:
        return None
    if (<ndarray>bits).descr.type_num != NPY_UINT8 or PyArray_NDIM(<ndarray>bits) != 1:
        return None
    room = min(PyArray_SIZE(<ndarray>bits), 1 << 56) * 8
    for length in <tuple>shape:
        if type(length) is not int or not 0 < length <= room:
            return None
        room //= <Py_ssize_t>length
    return from_bytes(bits, shape) if room else None


def to_bits(mask, /):
    cdef Box box
    bits = as_condition(mask, &box)
    return to_bytes(bits) if isinstance(bits, Packed) else None
