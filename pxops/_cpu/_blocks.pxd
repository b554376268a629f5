cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from numpy cimport dtype as DType, ndarray, npy_intp

cimport pxops._cpu._team as _team
from pxops._cpu._team cimport BLOCK_BYTES, Block, Kernel, Slot, Team, advance
from pxops._cpu.core cimport Kernels, Operand
from pxops._rules._compiled cimport MAX_AXES, Dims, Kind, PackedMask, read_dims

cdef enum:
    # How many members `element` has.
    MEMBERS = 8
    ONE_BLOCK = 16384
    # The 64-bit words in 64 of the widest elements.
    REPEATED_WORDS = 128
    # A job of one block gathers operands of up to so many words on the stack.
    GATHERED_WORDS = 512
    # Tiles cut two axes in two.
    MOST_AXES = MAX_AXES + 2


# The shape that a job runs over, with its axes from the slowest to the fastest. `axis` says which
# each is in the arrays.
cdef struct Traversal:
    # A job that takes trailing axes as one wide element leaves them out of `ndim`.
    int ndim, all_axes
    bint is_c_order
    # `tile` is how many places a tile has, or 0. Then each axis has a `start` and a `step`.
    Py_ssize_t size, tile
    npy_intp shape[MOST_AXES]
    int axis[MOST_AXES]
    npy_intp start[MOST_AXES]
    npy_intp step[MOST_AXES]


cdef struct Tiling:
    # The next of the four parts: whole tiles, and those that are cut short on either axis or both.
    int part
    bint is_tiled
    Traversal whole
    npy_intp extent[MAX_AXES]


cdef struct Axis:
    # `inner` counts the places in one step along it.
    Py_ssize_t length, stride, inner


# Where an array keeps each place of a traversal, in as few axes as possible; there is at least one.
cdef struct Layout:
    char* data
    Py_ssize_t width
    int ndim
    Axis axes[MOST_AXES]


# Elements in rows and columns. Strides are in bytes.
cdef struct Plane:
    char* data
    Py_ssize_t down, across


# Takes a part of an operand, the same part of a dense block, rows, columns and a context.
ctypedef void (*Visit)(Plane, Plane, Py_ssize_t, Py_ssize_t, const void*) noexcept nogil


cdef struct Cast:
    bint is_needed, needs_gil, may_overflow
    Py_ssize_t source_width, width
    # It swaps bytes in units of this size, or has a loop of ours, or else a `Caster`'s iterators.
    Py_ssize_t swapped_unit
    void (*loop)(char* out, const char* values, Py_ssize_t n) noexcept nogil
    void* model
    int64_t* idle
    # What the job has met: floating-point errors, and an exception.
    int errors
    PyObject* failure


# An array that is read block by block. Without `data` it is zeros.
cdef struct Input:
    Layout layout
    Cast cast
    Slot slot
    # If it is one value that the vector steps take: that value, as often as they read it.
    bint is_repeated
    uint64_t repeated[REPEATED_WORDS]


# Where a job's blocks go: into an array of any layout, or into sums.
cdef struct Target:
    PyObject* dtype
    Py_ssize_t width, buffer_bytes
    # Bytes read for each place.
    double traffic
    # Places in a block, and in a row that no block crosses (or 0).
    Py_ssize_t length, row
    # Whether the inputs need no buffer, so that blocks may be long.
    bint is_unbuffered
    # Whether the typed loop does the blocks, and not a vector step.
    bint is_looped
    bint is_sum, streams, needs_gil
    # A dense input of a sum, whose next block is asked for while this one is added.
    const Layout* ahead
    int member
    void* sum
    Layout layout


cdef struct Copy:
    Input source
    Target target
    Py_ssize_t start


cdef struct CountedBits:
    # Padded with zeros, and followed by a spare word.
    uint64_t* words
    # How many bits are set before each span, and in all.
    int64_t* ranks
    Py_ssize_t size


@cython.final
@cython.no_gc
cdef class HostMask(PackedMask):
    cdef CountedBits bits
    # What holds the words and ranks, unless they fit in here.
    cdef object storage
    cdef uint64_t[20] room
    # The bits' stride along each axis, or None for C order. Only those in C order leave a call.
    cdef list strides


# Gives a condition's bits for any stretch of a traversal.
cdef struct Selector:
    # The condition itself, if it is one dense byte for each place.
    const char* bytes
    Py_ssize_t buffer_bytes
    # Bytes read for each place.
    double traffic
    # A packed mask, or no words. `count` places of the traversal are selected.
    CountedBits bits
    Py_ssize_t count
    # Of the array, or of the bits: then `data` and the strides count bits.
    Layout layout
    # If the last axis repeats each bit at most 64 times: a few bits so repeated, by value.
    uint64_t repeated[256]
    # For an array: the bits of 8 bytes that make its element true, once it is cast.
    uint64_t significant
    Cast cast


# A mask in C order, under a traversal that may be tiled.
cdef struct Selection:
    Selector mask
    # Each place's index in C order, and how many of them are consecutive (or 0 for all).
    Layout places
    Py_ssize_t run


# A run of `n` places, `at` so far into a block, of which `count` are selected after `rank` others.
cdef struct Found:
    const uint64_t* bits
    Py_ssize_t at, n, rank, count


# The table of the C core that is in force.
cdef const Kernels* kernels

cdef void begin_layout(Layout* layout, char* data, Py_ssize_t width) noexcept nogil
cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil
cdef void describe(Layout* layout, ndarray array, const Traversal* order) noexcept
cdef void describe_flat(Layout* layout, ndarray array) noexcept
cdef Py_ssize_t buffer_bytes_for(const Layout* layout) noexcept
cdef Py_ssize_t long_row(const Layout* layout) noexcept
cdef Py_ssize_t offset_of(const Layout* layout, Py_ssize_t place) noexcept nogil
cdef char* room(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil
cdef void store(const Layout*, Py_ssize_t first, Py_ssize_t n, const char* block) noexcept nogil
cdef void move_selected(
    const Layout*, Py_ssize_t first, Py_ssize_t n, const uint64_t* bits, Plane values, bint stores
) noexcept nogil
cdef void walk(
    const Layout*, char*, Py_ssize_t, Py_ssize_t, const char*, Py_ssize_t, Visit, const void*
) noexcept nogil
cdef void scatter(Plane, Plane, Py_ssize_t, Py_ssize_t, const void*) noexcept nogil
cdef void copy_plane(Plane, Plane, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil

cdef void plan_tiles(Tiling* tiling, const Traversal* order, ndarray array) noexcept
cdef bint next_tiled_part(Tiling* tiling, Traversal* order) noexcept

cdef object plan_cast(Cast* cast, DType source, DType dtype)
cdef int report_errors(Cast* cast) except -1
cdef char* read(
    const Layout*, const Cast*, Py_ssize_t first, Py_ssize_t n, char* spare, Block*
) noexcept nogil
cdef void transfer(
    const Layout* out, const Layout*, const Cast*, Py_ssize_t first, Py_ssize_t end, Block*
) noexcept nogil

cdef int member_for(Py_ssize_t width, Kind kind) noexcept
cdef bint suits_loop(const Layout* layout) noexcept
cdef object exported(Plane plane, Py_ssize_t rows, Py_ssize_t columns, int member, int ndim)
cdef object line_of(const Input* source, const Team* team, int member)
cdef Py_ssize_t staged(const Input*, Py_ssize_t first, Py_ssize_t n, Block*) noexcept nogil
cdef object line_of_target(const Target* target, const Team* team)
cdef Py_ssize_t index_in(const Target* target, Py_ssize_t place, const Block* block) noexcept nogil
cdef void deliver_line(const Target* target, Block* block) noexcept nogil

cdef char* dense_values(ndarray array, const Traversal* order, uint64_t* spare) noexcept
cdef Operand dense_operand(ndarray, ndarray out, const Traversal*, uint64_t* spare) noexcept
cdef Operand operand(const Input*, Py_ssize_t first, Py_ssize_t n, Block*) noexcept nogil
cdef void begin_target(Target* target, DType dtype, bint is_sum) noexcept
cdef object reads(Target* target, Input* source, ndarray array, Slot slot)
cdef object add_input(Target*, Input*, ndarray array, const Traversal* order, Slot slot)
cdef int produce(Kernel, void* job, Target*, ndarray out, const Traversal* order) except -1
cdef char* room_in(const Target* target, Block* block) noexcept nogil
cdef void deliver(const Target* target, Block* block, const char* values) noexcept nogil
cdef object plan_copy(Copy* job, ndarray source, ndarray out, const Traversal* order)
cdef int copy_from(ndarray source, ndarray out, const Traversal* order, Py_ssize_t start) except -1
cpdef void copy(ndarray source, ndarray out) except *

cdef DType term_dtype(DType source, DType result)
cdef int sum_up(
    Kernel, void* job, Target*, ndarray out, const Traversal*, ndarray counts, double repeats
) except -1
cdef bint next_in_sum(const Target* target, Block* block) noexcept nogil

cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL
cdef object prepared(condition, const Traversal* order, bint has_tiles)
cdef object select(Selector* selector, condition, const Traversal* order)
cdef const uint64_t* bits_of(const Selector* selector, Block* block) noexcept nogil
cdef void follow(Selection* selection, const Traversal* whole, const Traversal* order) noexcept
cdef bint next_run(const Selection* selection, Block* block, Found* found) noexcept nogil
cdef Py_ssize_t fold_rows(Traversal* order, HostMask mask, ndarray source) except -1
cdef Py_ssize_t count_all(condition) except -1


cdef inline bint is_one_block(const Traversal* order) noexcept:
    """Such a job goes straight to its vector step, since planning would double its time."""
    return 0 < order.size <= ONE_BLOCK and not _team.is_forced


cdef inline Py_ssize_t element_count(ndarray array) noexcept:
    cdef Py_ssize_t size = 1
    for axis in range(array.ndim):
        size *= array.shape[axis]
    return size


cdef inline bint is_run_of(ndarray array, Py_ssize_t n) noexcept:
    return cnp.PyArray_IS_C_CONTIGUOUS(array) and element_count(array) == n


cdef inline bint repays_views(Py_ssize_t size) noexcept:
    """Making a kernel's memoryviews takes as long as gathering a few hundred elements."""
    return size > 1024 or _team.is_forced


cdef inline bint is_view_of(ndarray array, ndarray out) noexcept:
    """An operand that starts where `out` does is `out`, or it would have been copied."""
    if array is None or cnp.PyArray_BYTES(array) != cnp.PyArray_BYTES(out):
        return False
    return cnp.PyArray_EquivTypes(array.descr, out.descr)


cdef inline bint next_part(Tiling* tiling, Traversal* order) noexcept:
    """Make `order` the next part of the job. Without tiles it is the only one."""
    if tiling.is_tiled:
        return next_tiled_part(tiling, order)
    tiling.part += 1
    return tiling.part == 1


cdef inline bint next_block(const Target* target, Block* block) noexcept nogil:
    if target.is_sum:
        return next_in_sum(target, block)
    return advance(block, target.length, target.row)


cdef inline char* locate(const Layout* layout, Py_ssize_t place) noexcept nogil:
    return layout.data + offset_of(layout, place)


cdef inline bint is_dense(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.axes[0].stride == layout.width


cdef inline bint is_constant(const Layout* layout) noexcept nogil:
    return layout.ndim == 1 and layout.axes[0].stride == 0


cdef inline Py_ssize_t buffer_for_width(Py_ssize_t width) noexcept:
    """A cast needs room for two."""
    return max(<Py_ssize_t>BLOCK_BYTES, (2 * width + 63) // 64 * 64)


cdef inline Plane moved(Plane plane, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return Plane(plane.data + row * plane.down + column * plane.across, plane.down, plane.across)


cdef inline int in_c_order(Traversal* order, shaped) except -1:
    cdef Dims dims
    read_dims(&dims, shaped)
    order.ndim = order.all_axes = dims.ndim
    order.size, order.tile, order.is_c_order = 1, 0, True
    for index in range(dims.ndim):
        order.shape[index], order.axis[index] = dims.lengths[index], index
        order.size *= dims.lengths[index]
    return 0


cdef inline int in_memory_order(Traversal* order, shaped, ndarray array) except -1:
    """That of `array`, unless it is broadcast to the shape."""
    in_c_order(order, shaped)
    if array.ndim != order.ndim or cnp.PyArray_IS_C_CONTIGUOUS(array):
        return 0
    for index in range(order.ndim):
        if order.shape[index] > 1 and not stride_along(array, order, index):
            return 0
    for index in range(order.ndim):
        place, length = index, order.shape[index]
        while place and llabs(array.strides[order.axis[place - 1]]) < llabs(array.strides[index]):
            order.axis[place], order.shape[place] = order.axis[place - 1], order.shape[place - 1]
            place, order.is_c_order = place - 1, False
        order.axis[place], order.shape[place] = index, length
    return 0


cdef inline Py_ssize_t stride_along(ndarray array, const Traversal* order, int index) noexcept:
    """The step of `array`, broadcast to the traversal, along the whole of its axis at `index`."""
    cdef int own = order.axis[index] - (order.all_axes - array.ndim)
    return array.strides[own] if own >= 0 and array.shape[own] != 1 else 0
