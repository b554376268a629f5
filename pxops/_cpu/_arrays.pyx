"""Making NumPy arrays, and reading their dtypes."""

import numpy as np

from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.string cimport memset
from numpy cimport (
    NPY_ARRAY_F_CONTIGUOUS,
    NPY_ARRAY_WRITEABLE,
    NPY_BOOL,
    NPY_CDOUBLE,
    NPY_CFLOAT,
    NPY_DATETIME,
    NPY_DOUBLE,
    NPY_FLOAT,
    NPY_FLOAT16,
    NPY_TIMEDELTA,
    NPY_ULONGLONG,
    PyArray_BYTES,
    PyArray_FLAGS,
    PyArray_ISNBO,
    PyArray_ITEMSIZE,
    PyArray_NBYTES,
    PyTypeNum_ISSIGNED,
    import_array,
    set_array_base,
)

from pxops._cpu._box cimport MAX_AXES, Box, box_of_shape
from pxops._cpu._pages cimport POPULATED_BYTES, populate

from pxops._dtypes import is_bfloat16

import_array()


cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to the dtype.
    object PyArray_NewFromDescr(
        PyTypeObject*, DType, int, const npy_intp*, const npy_intp*, void*, int, PyObject*
    )


cdef Kind kind_of(DType dtype) noexcept:
    cdef int number = dtype.type_num
    if not PyArray_ISNBO(dtype.byteorder):
        return NO_KERNEL
    if number == NPY_BOOL:
        return BOOL
    if 0 < number <= NPY_ULONGLONG:
        return SIGNED if PyTypeNum_ISSIGNED(number) else UNSIGNED
    if number in (NPY_FLOAT, NPY_DOUBLE):
        return FLOAT
    if number == NPY_FLOAT16:
        return HALF
    if number in (NPY_CFLOAT, NPY_CDOUBLE):
        return COMPLEX
    if number in (NPY_DATETIME, NPY_TIMEDELTA):
        return TIME
    return BFLOAT if dtype.itemsize == 2 and is_bfloat16(dtype) else NO_KERNEL


cdef uint64_t significant_bits(ndarray array) noexcept:
    """The bits of 8 bytes that make an element true: all but the sign bits of floats."""
    cdef Kind kind = kind_of(array.descr)
    if kind in (HALF, BFLOAT):
        return 0x7FFF7FFF7FFF7FFFULL
    if kind not in (FLOAT, COMPLEX):
        return 0xFFFFFFFFFFFFFFFFULL
    if PyArray_ITEMSIZE(array) == (4 if kind == FLOAT else 8):
        return 0x7FFFFFFF7FFFFFFFULL
    return 0x7FFFFFFFFFFFFFFFULL


cdef inline ndarray _populated(array):
    cdef Py_ssize_t size = PyArray_NBYTES(<ndarray>array)
    if size >= POPULATED_BYTES:
        populate(PyArray_BYTES(<ndarray>array), size)
    return <ndarray>array


cdef ndarray new_array(int ndim, const npy_intp* shape, DType dtype, const npy_intp* strides=NULL):
    """NumPy's allocator asks for huge pages, which makes a large result's page faults few."""
    Py_INCREF(dtype)
    return _populated(
        PyArray_NewFromDescr(<PyTypeObject*>ndarray, dtype, ndim, shape, strides, NULL, 0, NULL)
    )


cdef ndarray new_fortran_array(int ndim, const npy_intp* shape, DType dtype):
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, dtype, ndim, shape, NULL, NULL, NPY_ARRAY_F_CONTIGUOUS, NULL
    )
    return _populated(array)


cdef ndarray new_like(value, DType dtype):
    """In the shape of an array or a scalar."""
    if type(value) is not ndarray:
        return new_array(0, NULL, dtype)
    return new_array((<ndarray>value).ndim, (<ndarray>value).shape, dtype)


cdef ndarray zero_of(DType dtype):
    cdef ndarray zero = new_array(0, NULL, dtype)
    memset(PyArray_BYTES(zero), 0, dtype.itemsize)
    return zero


cdef ndarray new_view(ndarray array, int ndim, npy_intp* shape, npy_intp* strides, npy_intp offset):
    cdef int flags = PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE
    cdef char* data = PyArray_BYTES(array) + offset
    Py_INCREF(array.descr)
    cdef ndarray result = <ndarray>PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, array.descr, ndim, shape, strides, data, flags, NULL
    )
    set_array_base(result, array)
    return result


def empty(tuple shape, DType dtype, order=None):
    cdef Box box
    cdef npy_intp[MAX_AXES] strides
    cdef size_t step = dtype.itemsize
    cdef int axis
    if order is None or 0 in shape:
        return _populated(np.empty(shape, dtype))
    box_of_shape(&box, shape)
    for axis in reversed(order):
        strides[axis] = step
        step *= box.shape[axis]
    return new_array(box.ndim, box.shape, dtype, strides)


def view(ndarray array, tuple shape, tuple strides, npy_intp offset=0):
    cdef Box box
    cdef npy_intp[MAX_AXES] steps
    cdef int axis
    box_of_shape(&box, shape)
    for axis in range(box.ndim):
        steps[axis] = strides[axis]
    return new_view(array, box.ndim, box.shape, steps, offset)


def cast(ndarray array, DType dtype):
    return np.asarray(array).astype(dtype)


def address(ndarray array):
    return <size_t>PyArray_BYTES(array)
