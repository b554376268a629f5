from numpy cimport ndarray

from pxops._cpu._core cimport Bits
from pxops._cpu._planes cimport Plane
from pxops._cpu._traversal cimport MOST_AXES, Traversal


cdef struct Axis:
    # `inner` counts the places in one step along it.
    Py_ssize_t length, stride, inner


# Where an array keeps each place of a traversal, in as few axes as possible; there is at least one.
cdef struct Layout:
    char* data
    Py_ssize_t width
    int ndim
    Axis axes[MOST_AXES]


# Takes a part of an operand, the same part of a dense block, rows, columns and a context.
ctypedef void (*Visit)(Plane, Plane, Py_ssize_t, Py_ssize_t, const void*) noexcept nogil

cdef void begin_layout(Layout* layout, char* data, Py_ssize_t width) noexcept nogil
cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil
cdef void follow_axis(Layout* layout, const Traversal*, int index, Py_ssize_t stride) noexcept nogil
cdef void describe(Layout* layout, ndarray array, const Traversal*, Py_ssize_t row_size=*) noexcept

# These take the places `first` to `first + n`, and a dense block of them.
cdef char* dense_at(const Layout* layout, Py_ssize_t first, Py_ssize_t n) noexcept nogil
cdef char* gather(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* block) noexcept nogil
cdef void scatter(const Layout*, Py_ssize_t first, Py_ssize_t n, const char* block) noexcept nogil
cdef void move_selected(
    const Layout* layout, Py_ssize_t first, Bits chosen, char* block, bint scatters
) noexcept nogil
cdef void walk(
    const Layout* layout, char* data, Py_ssize_t first, Py_ssize_t n, const char* block,
    Py_ssize_t width, Visit visit, const void* context,
) noexcept nogil


cdef inline Py_ssize_t offset_of(const Layout* layout, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t offset = 0
    for axis in range(layout.ndim - 1):
        offset += place // layout.axes[axis].inner * layout.axes[axis].stride
        place %= layout.axes[axis].inner
    return offset + place * layout.axes[layout.ndim - 1].stride


cdef inline Axis last_axis(const Layout* layout) noexcept nogil:
    return layout.axes[layout.ndim - 1]


cdef inline bint is_dense(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.axes[0].stride == layout.width
