# The shape that a job runs over, and the order in which it takes the axes.

from libc.stdlib cimport llabs
from numpy cimport PyArray_DIM, PyArray_DIMS, PyArray_NDIM, PyArray_STRIDE, ndarray, npy_intp

cdef enum:
    MAX_AXES = 64


# Axes are listed from the slowest to the fastest; `axis` says which each is in the arrays.
cdef struct Box:
    # A job that takes trailing axes as one wide element leaves them out of `ndim`.
    int ndim, all_axes
    Py_ssize_t size
    npy_intp shape[MAX_AXES]
    int axis[MAX_AXES]


cdef inline void in_c_order(Box* box, int ndim, const npy_intp* shape) noexcept:
    cdef int index
    box.ndim, box.all_axes, box.size = ndim, ndim, 1
    for index in range(ndim):
        box.shape[index], box.axis[index] = shape[index], index
        # Unsigned, since a shape that is too big gets here before NumPy refuses it.
        box.size = <size_t>box.size * <size_t>shape[index]


cdef inline void box_of(Box* box, ndarray array) noexcept:
    in_c_order(box, PyArray_NDIM(array), PyArray_DIMS(array))


cdef inline int box_of_shape(Box* box, tuple shape) except -1:
    cdef int index
    if len(shape) > MAX_AXES:
        raise ValueError(f"an array has at most {MAX_AXES} dimensions, got {len(shape)}")
    for index in range(len(shape)):
        box.shape[index] = shape[index]
    in_c_order(box, len(shape), box.shape)
    return 0


cdef inline Py_ssize_t stride_along(ndarray array, const Box* box, int index) noexcept:
    """The step of `array`, broadcast to the box, along the box's axis at `index`."""
    cdef int own = box.axis[index] - (box.all_axes - PyArray_NDIM(array))
    return PyArray_STRIDE(array, own) if own >= 0 and PyArray_DIM(array, own) != 1 else 0


cdef inline void in_memory_order(Box* box, ndarray array) noexcept:
    cdef int index, place
    box_of(box, array)
    for index in range(1, box.ndim):
        place = index
        while place and (
            llabs(PyArray_STRIDE(array, box.axis[place - 1])) < llabs(PyArray_STRIDE(array, index))
        ):
            box.axis[place], box.shape[place] = box.axis[place - 1], box.shape[place - 1]
            place -= 1
        box.axis[place], box.shape[place] = index, PyArray_DIM(array, index)
