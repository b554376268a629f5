cimport cython
cimport numpy as cnp
from numpy cimport dtype as DType, ndarray, npy_intp

cdef enum:
    MAX_AXES = 64
    # Below this, asking the system about a result's pages costs more than 5% of a call.
    PREFAULTED_BYTES = 512 << 10
    # From this size malloc always takes fresh pages, which the system zeroes when they are touched.
    FRESH_BYTES = 32 << 20

# What an element's bits mean.
cdef enum Kind:
    NO_KERNEL, BOOL, SIGNED, UNSIGNED, HALF, BFLOAT, FLOAT, COMPLEX, TIME
    # Any other of fixed width, which moves as bytes and is cast to be read.
    OPAQUE


# A shape in C. `lengths` points into an array's header, or at `own`.
cdef struct Dims:
    int ndim
    npy_intp* lengths
    npy_intp own[MAX_AXES + 1]


@cython.no_gc
cdef class PackedMask:
    cdef readonly tuple shape
    cdef readonly Py_ssize_t size
    # The adapter that wraps what is made from a mask on a device; None on the host.
    cdef readonly object adapter
    cdef Py_ssize_t host_count


cdef class MaskBase:
    cdef public PackedMask _bits
    # For each axis, those of the labelled arrays that it was made of, or None.
    cdef public tuple _labels


cdef class Diagonal:
    cdef readonly tuple shape
    cdef readonly object offset
    cdef readonly int axis1, axis2


cdef Kind kind_of(DType dtype) noexcept
cpdef DType native(DType dtype)
cpdef DType result_type(first, second)
cdef int read_other_dims(Dims* dims, shaped) except -1
cpdef tuple shape_of(shaped)
cpdef Py_ssize_t size_of(shaped) except -1
cdef ndarray new_array(int ndim, const npy_intp* shape, DType dtype, const npy_intp* strides=*)
cdef ndarray new_zeros(int ndim, const npy_intp* shape, DType dtype)
cdef ndarray new_view(ndarray array, int ndim, npy_intp* shape, npy_intp* strides, npy_intp offset)
cpdef compact(array)


cdef inline object bare(condition):
    return (<MaskBase>condition)._bits if isinstance(condition, MaskBase) else condition


cdef inline int read_dims(Dims* dims, shaped) except -1:
    if type(shaped) is not ndarray:
        return read_other_dims(dims, shaped)
    dims.ndim, dims.lengths = cnp.PyArray_NDIM(<ndarray>shaped), cnp.PyArray_DIMS(<ndarray>shaped)
    return 0
