from numpy cimport ndarray

from pxops._cpu._box cimport MAX_AXES, Box
from pxops._cpu._isa cimport Operand
from pxops._cpu._plane cimport Plane


# Where an operand keeps each place of a box, in as few axes as possible; there is at least one.
cdef struct Layout:
    char* data
    Py_ssize_t width
    int ndim
    # `inner` counts the places in one step along an axis.
    Py_ssize_t shape[MAX_AXES + 1]
    Py_ssize_t stride[MAX_AXES + 1]
    Py_ssize_t inner[MAX_AXES + 1]


# Takes a part of the operand, the same part of a dense block, rows, columns and the block's width.
ctypedef void (*Visit)(Plane, Plane, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil

cdef void begin(Layout* layout, char* data, Py_ssize_t width) noexcept nogil
cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil
cdef void describe(Layout* layout, ndarray array, const Box* box) noexcept
cdef void describe_flat(Layout* layout, ndarray array) noexcept
cdef Py_ssize_t block_bytes_for(const Layout* layout) noexcept

cdef Py_ssize_t long_row(const Layout* layout) noexcept
cdef char* locate(const Layout* layout, Py_ssize_t place) noexcept nogil
cdef char* room(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil
cdef char* fetch(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil
cdef Operand operand(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare
) noexcept nogil
cdef void store(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, const char* block
) noexcept nogil
cdef void walk(
    const Layout* layout,
    char* data,
    Py_ssize_t first,
    Py_ssize_t n,
    const char* block,
    Py_ssize_t width,
    Visit visit,
) noexcept nogil


cdef inline bint is_dense(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.stride[0] == layout.width


cdef inline bint is_constant(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.stride[0] == 0


cdef inline Py_ssize_t within_row(Py_ssize_t row, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """How many of these places come before the end of a `long_row`."""
    return min(n, row - first % row) if row else n
