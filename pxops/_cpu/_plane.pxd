# Elements in rows and columns. Strides are in bytes.
cdef struct Plane:
    char* data
    Py_ssize_t down, across


cdef inline Plane moved(Plane plane, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return Plane(plane.data + row * plane.down + column * plane.across, plane.down, plane.across)


cdef void copy_plane(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil
