cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs
from numpy cimport ndarray, npy_intp

cimport pxops._cpu._team as _team
from pxops._cpu._team cimport Block, Kernel, Slot, Team, advance
from pxops._cpu.core cimport Kernels, Operand
from pxops._rules._compiled cimport MAX_AXES, Dims, Kind, read_dims

cdef enum:
    # How many members `element` has.
    MEMBERS = 8
    ONE_BLOCK = 16384
    # The 64-bit words in 64 of the widest elements.
    REPEATED_WORDS = 128


# The shape that a job runs over, with its axes from the slowest to the fastest. `axis` says which
# each is in the arrays.
cdef struct Traversal:
    # A job that takes trailing axes as one wide element leaves them out of `ndim`.
    int ndim, all_axes
    Py_ssize_t size
    npy_intp shape[MAX_AXES]
    int axis[MAX_AXES]


cdef struct Axis:
    # `inner` counts the places in one step along it.
    Py_ssize_t length, stride, inner


# Where an array keeps each place of a traversal, in as few axes as possible; there is at least one.
cdef struct Layout:
    char* data
    Py_ssize_t width
    int ndim
    Axis axes[MAX_AXES + 1]


# Elements in rows and columns. Strides are in bytes.
cdef struct Plane:
    char* data
    Py_ssize_t down, across


# An array that is read block by block.
cdef struct Input:
    Layout layout
    Slot slot
    # If it is one value: that value, as often as a vector step reads it.
    uint64_t repeated[REPEATED_WORDS]


# Where a job's blocks go: into an array of any layout, or into sums.
cdef struct Target:
    Py_ssize_t width, buffer_bytes
    # Bytes read for each place.
    double traffic
    # Places in a block, and in a row that no block crosses (or 0).
    Py_ssize_t length, row
    # Whether the inputs need no buffer, so that blocks may be long.
    bint is_unbuffered
    # Whether the typed loop does the blocks, and not a vector step.
    bint is_looped
    bint streams
    int member
    void* sum
    Layout layout


cdef struct Copy:
    Input source
    Target target
    Py_ssize_t start


# The table of the C core that is in force.
cdef const Kernels* kernels

cdef void begin_layout(Layout* layout, char* data, Py_ssize_t width) noexcept nogil
cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil
cdef void describe(Layout* layout, ndarray array, const Traversal* order) noexcept
cdef void describe_flat(Layout* layout, ndarray array) noexcept
cdef Py_ssize_t buffer_bytes_for(const Layout* layout) noexcept
cdef Py_ssize_t long_row(const Layout* layout) noexcept
cdef char* locate(const Layout* layout, Py_ssize_t place) noexcept nogil
cdef char* room(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil
cdef char* fetch(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil
cdef void store(const Layout* layout, Py_ssize_t first, Py_ssize_t n, const char* block) noexcept nogil
cdef void copy_plane(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil
cdef char* widened(const char* halves, Py_ssize_t n, Kind kind, char* out) noexcept nogil

cdef int member_for(Py_ssize_t width, Kind kind) noexcept
cdef bint suits_loop(const Layout* layout) noexcept
cdef object exported(Plane plane, Py_ssize_t rows, Py_ssize_t columns, int member, int ndim)
cdef object line_of(const Layout* layout, Slot slot, const Team* team, int member)
cdef Py_ssize_t staged(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, Slot slot, Block* block
) noexcept nogil

cdef Operand dense_operand(ndarray array, Py_ssize_t n, Py_ssize_t width, uint64_t* spare) noexcept
cdef void prepare(Input* source, ndarray array, const Traversal* order, Slot slot) noexcept
cdef Operand operand(const Input* source, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil
cdef void begin_target(Target* target, ndarray model) noexcept
cdef void reads(Target* target, const Layout* layout) noexcept
cdef void add_input(Target* target, Input* source, array, const Traversal* order, Slot slot) noexcept
cdef int produce(Kernel kernel, void* job, Target* target, ndarray out, const Traversal* order) except -1
cdef bint next_in_sum(const Target* target, Block* block) noexcept nogil
cdef char* room_in(const Target* target, Block* block) noexcept nogil
cdef void deliver(const Target* target, Block* block, const char* values) noexcept nogil
cdef object line_of_target(const Target* target, const Team* team)
cdef Py_ssize_t index_in(const Target* target, const Block* block) noexcept nogil
cdef void deliver_line(const Target* target, Block* block) noexcept nogil

cdef void plan_copy(Copy* job, source, ndarray out, const Traversal* order) noexcept
cdef void copy_places(const Copy* job, Py_ssize_t first, Py_ssize_t end, Block* block) noexcept nogil
cdef int copy_from(source, ndarray out, const Traversal* order, Py_ssize_t start) except -1
cpdef void copy(ndarray source, ndarray out) except *


cdef inline Py_ssize_t one_block(ndarray array) noexcept:
    """Its size if it is dense and small, else 0. A kernel hands such arrays straight to its vector
    step, since planning blocks would double the time of the call."""
    cdef Py_ssize_t size = 1
    for axis in range(array.ndim):
        size *= array.shape[axis]
    return size if size <= ONE_BLOCK and cnp.PyArray_IS_C_CONTIGUOUS(array) and not _team.is_forced else 0


cdef inline bint next_block(const Target* target, Block* block) noexcept nogil:
    return next_in_sum(target, block) if target.sum else advance(block, target.length, target.row)


cdef inline bint is_dense(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.axes[0].stride == layout.width


cdef inline bint is_constant(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.axes[0].stride == 0


cdef inline Plane moved(Plane plane, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return Plane(plane.data + row * plane.down + column * plane.across, plane.down, plane.across)


cdef inline int in_c_order(Traversal* order, shaped) except -1:
    cdef Dims dims
    read_dims(&dims, shaped)
    order.ndim, order.all_axes, order.size = dims.ndim, dims.ndim, 1
    for index in range(dims.ndim):
        order.shape[index], order.axis[index] = dims.lengths[index], index
        order.size *= dims.lengths[index]
    return 0


cdef inline void in_memory_order(Traversal* order, ndarray array) noexcept:
    cdef int index, place
    order.ndim, order.all_axes, order.size = array.ndim, array.ndim, 1
    for index in range(order.ndim):
        place = index
        while place and llabs(array.strides[order.axis[place - 1]]) < llabs(array.strides[index]):
            order.axis[place], order.shape[place] = order.axis[place - 1], order.shape[place - 1]
            place -= 1
        order.axis[place], order.shape[place] = index, array.shape[index]
        order.size *= array.shape[index]


cdef inline Py_ssize_t stride_along(ndarray array, const Traversal* order, int index) noexcept:
    """The step of `array`, broadcast to the traversal, along its axis at `index`."""
    cdef int own = order.axis[index] - (order.all_axes - array.ndim)
    return array.strides[own] if own >= 0 and array.shape[own] != 1 else 0
