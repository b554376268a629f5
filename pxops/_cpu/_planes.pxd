from libc.stdlib cimport llabs

from pxops._cpu._core cimport kernels

cdef enum:
    # Fewer columns than this do not repay a loop along each row.
    FEW_COLUMNS = 8
    # How many lines a transpose in the C core is given at a time.
    LINES = 64


# Elements in rows and columns. Strides are in bytes.
cdef struct Plane:
    char* data
    Py_ssize_t down, across


cdef bint copied_by_vectors(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil
cdef void copy_plane(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil


cdef inline Plane moved(Plane plane, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return Plane(plane.data + row * plane.down + column * plane.across, plane.down, plane.across)


cdef inline bint gathers_by_vectors(Py_ssize_t stride, Py_ssize_t width) noexcept nogil:
    """Whether a vector holds several elements of that stride, as of a complex64's real part."""
    return width <= 4 and width <= llabs(stride) <= 8 and kernels.gather != NULL
