"""Recognising the plain arguments that the shortcuts take.

A wrapper's checks cost ten microseconds. A shortcut serves plain, valid arguments at once, and
returns None for all others before it has written anything. Errors come from the wrappers.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE, PyObject_TypeCheck, PyTypeObject
from libc.stdlib cimport llabs
from numpy cimport (
    PyArray_BYTES,
    PyArray_DIM,
    PyArray_EquivTypes,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_ISWRITEABLE,
    PyArray_ITEMSIZE,
    PyArray_NDIM,
    PyArray_SIZE,
    PyArray_STRIDE,
    import_array,
)

from pxops._cpu._arrays cimport BOOL, COMPLEX, FLOAT, HALF, SIGNED, UNSIGNED, Kind
from pxops._cpu._arrays cimport kind_of, new_array
from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport box_of, box_of_shape, in_c_order

from pxops import _kinds

import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_Pack(DType, void*, object) except -1


cdef type MaskBase = _kinds.MaskBase
# Larger boxes, whose size in bytes may overflow, are left to the wrappers.
cdef double MAX_SIZE = 2.0**56
cdef long long EXACT = 1 << 53


cdef bint is_plain(value) noexcept:
    return type(value) is ndarray and kind_of((<ndarray>value).descr)


cdef bint is_like(value, DType dtype) noexcept:
    if type(value) is not ndarray:
        return False
    cdef DType own = (<ndarray>value).descr
    return own is dtype or (own.type_num == dtype.type_num and PyArray_EquivTypes(own, dtype))


cdef object as_condition(value, Box* box):
    """A plain array or a host Mask's bits, whose shape goes to `box`, or None."""
    if is_plain(value):
        box_of(box, <ndarray>value)
        return value
    if PyObject_TypeCheck(value, <PyTypeObject*>MaskBase):
        value = value._bits
    if not isinstance(value, Packed):
        return None
    box_of_shape(box, (<Packed>value).shape)
    return value


cdef ndarray as_operand(value, DType dtype):
    """An array of this dtype, a scalar that promotion and assignment alike give it, or None."""
    if type(value) is ndarray:
        return <ndarray>value if is_like(value, dtype) else None
    cdef Kind kind = kind_of(dtype)
    cdef bint is_number = kind in (BOOL, SIGNED, UNSIGNED, HALF, FLOAT, COMPLEX)
    cdef bint is_inexact = kind in (HALF, FLOAT, COMPLEX)
    cdef int overflow = 0
    if type(value) is int:
        # Beyond this, NumPy's two ways to a float may round differently.
        if kind == BOOL or not -EXACT < PyLong_AsLongLongAndOverflow(value, &overflow) < EXACT:
            is_number = kind in (SIGNED, UNSIGNED)
    elif type(value) is float:
        is_number = is_inexact
    elif type(value) is not bool and Py_TYPE(value) != dtype.typeobj:
        return None
    if overflow or not is_number:
        return None
    cdef ndarray scalar = new_array(0, NULL, dtype)
    try:
        PyArray_Pack(dtype, PyArray_BYTES(scalar), value)
    except OverflowError:
        return None
    return scalar


cdef bint as_axis(value, int ndim, int* axis) noexcept:
    cdef int overflow = 0
    if type(value) is not int:
        return False
    cdef long long index = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow or not -ndim <= index < ndim:
        return False
    axis[0] = index + ndim if index < 0 else index
    return True


cdef inline int _ndim(operand) noexcept:
    if type(operand) is ndarray:
        return PyArray_NDIM(<ndarray>operand)
    return len((<Packed>operand).shape)


cdef inline Py_ssize_t _length(operand, int axis) noexcept:
    if type(operand) is ndarray:
        return PyArray_DIM(<ndarray>operand, axis)
    return (<Packed>operand).shape[axis]


cdef bint is_possible(Box* box) noexcept:
    """Whether the shape is of a sane size. If so, this completes the box, in C order."""
    cdef double size = 1
    cdef int axis
    for axis in range(box.ndim):
        size *= max(box.shape[axis], 1)
    if size > MAX_SIZE:
        return False
    in_c_order(box, box.ndim, box.shape)
    return True


cdef bint widen(Box* box, operand) noexcept:
    """Broadcast a box in C order with an array or bits, if they agree."""
    cdef int ndim = _ndim(operand), added = max(0, ndim - box.ndim), axis, place
    cdef Py_ssize_t length
    for axis in reversed(range(box.ndim + added if added else 0)):
        box.shape[axis] = box.shape[axis - added] if axis >= added else 1
    for axis in range(ndim):
        length, place = _length(operand, axis), box.ndim + added - ndim + axis
        if box.shape[place] == 1:
            box.shape[place] = length
        elif length != 1 and length != box.shape[place]:
            return False
    box.ndim += added
    return is_possible(box)


cdef bint fills(const Box* box, operand) noexcept:
    """Whether an array or bits have exactly the box's shape."""
    cdef int axis
    if _ndim(operand) != box.ndim:
        return False
    for axis in range(box.ndim):
        if _length(operand, axis) != box.shape[axis]:
            return False
    return True


cdef bint fits(const Box* box, operand) noexcept:
    """Whether an array or bits broadcast to the box."""
    cdef int ndim = _ndim(operand), axis
    if ndim > box.ndim:
        return False
    for axis in range(ndim):
        if _length(operand, axis) not in (1, box.shape[box.ndim - ndim + axis]):
            return False
    return True


cdef bint repeats(operand) noexcept:
    """Whether it is an array that has been broadcast."""
    cdef int axis
    for axis in range(_ndim(operand) if type(operand) is ndarray else 0):
        if _length(operand, axis) > 1 and not PyArray_STRIDE(<ndarray>operand, axis):
            return True
    return False


cdef bint runs_in_c_order(operand) noexcept:
    """Whether it gives NumPy no reason to lay a result out otherwise."""
    if type(operand) is not ndarray or PyArray_IS_C_CONTIGUOUS(<ndarray>operand):
        return True
    cdef ndarray array = <ndarray>operand
    cdef Py_ssize_t later = 0
    cdef int axis
    for axis in reversed(range(PyArray_NDIM(array))):
        if PyArray_DIM(array, axis) != 1:
            if llabs(PyArray_STRIDE(array, axis)) < later:
                return False
            later = llabs(PyArray_STRIDE(array, axis))
    return True


cdef bint is_fit_out(out, const Box* box, DType dtype) noexcept:
    return (
        is_like(out, dtype)
        and fills(box, out)
        and PyArray_IS_C_CONTIGUOUS(<ndarray>out)
        and PyArray_ISWRITEABLE(<ndarray>out)
    )


cdef bint is_apart(ndarray out, operand) noexcept:
    """Whether a contiguous `out` lies outside the bounds of an array or bits."""
    if type(operand) is not ndarray:
        return True
    cdef ndarray array = <ndarray>operand
    cdef Py_ssize_t low = <size_t>PyArray_BYTES(array) - <size_t>PyArray_BYTES(out), reach
    cdef Py_ssize_t high = low + PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(PyArray_NDIM(array)):
        reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return high <= 0 or low >= PyArray_SIZE(out) * PyArray_ITEMSIZE(out)


cdef bint is_apart_or_same(ndarray out, operand) noexcept:
    return operand is out or is_apart(out, operand)
