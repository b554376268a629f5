cimport cython
from numpy cimport ndarray, npy_intp

from pxops._rules._compiled cimport MAX_AXES

cdef enum:
    # Tiles cut two axes in two.
    MOST_AXES = MAX_AXES + 2
    # Longer rows are cut into blocks like elements, so that a few of them still fill the threads.
    MAX_ROW_BYTES = 256 << 10


# The shape that a job runs over, with its axes from the slowest to the fastest. Its elements, in
# that order, are the job's places.
cdef struct Traversal:
    # A job that takes trailing axes as one wide element leaves them out of `ndim`.
    int ndim, all_axes
    bint is_c_order
    # `tile` is how many places a tile has, or 0. Then each axis has a `start` and a `step`.
    Py_ssize_t size, tile
    npy_intp shape[MOST_AXES]
    # Which axis of the arrays each one is.
    int axis[MOST_AXES]
    npy_intp start[MOST_AXES]
    npy_intp step[MOST_AXES]


@cython.final
cdef class Part:
    cdef Traversal order


cdef int in_c_order(Traversal* order, shaped) except -1
cdef int in_memory_order(Traversal* order, shaped, ndarray array) except -1
cdef list parts_of(const Traversal* order, tuple arrays)
cdef Py_ssize_t fold_rows(Traversal* order, tuple mask_shape, ndarray a, ndarray b) except -1


cdef inline Py_ssize_t stride_along(ndarray array, const Traversal* order, int index) noexcept:
    """The step of `array`, broadcast to the traversal, along the whole of its axis at `index`."""
    cdef int own = order.axis[index] - (order.all_axes - array.ndim)
    return array.strides[own] if own >= 0 and array.shape[own] != 1 else 0
