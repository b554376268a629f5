cimport cython
from numpy cimport dtype as DType, ndarray

from pxops._cpu._casts cimport Cast
from pxops._cpu._core cimport Bits, Run, element
from pxops._cpu._layout cimport Layout
from pxops._cpu._planes cimport Plane
from pxops._cpu._team cimport Block, Job, Kernel, Team
from pxops._cpu._traversal cimport Traversal

# Where a job's blocks may end.
cdef enum Cuts:
    # With an operand's rows, if that spares it a buffer.
    ANYWHERE
    # With whole words of bits.
    BY_WORDS
    # Where the shape and the dtype say, whatever the layouts.
    BY_SHAPE

# How a kernel takes an operand.
cdef enum:
    # As it lies also with another stride than its width, or with none.
    STRIDED = 1
    CONSTANT = 2
    # In stretches that do not follow the blocks.
    LISTED = 4


@cython.no_gc
cdef class BlockJob(Job):
    # The kernel sees places of `width` bytes, each `row_size` elements of `dtype`, as this `member`
    # of its fused type, whose buffers have this `format`.
    cdef DType dtype
    cdef Py_ssize_t width, row_size
    cdef int member
    cdef const char* format
    cdef tuple operands, casts
    # The size of a buffer, and the one in which any operand's values wait to be cast.
    cdef Py_ssize_t buffer_bytes, uncast

    cdef void sees(self, DType dtype, Py_ssize_t row_size=*) noexcept
    cdef Operand operand(self, ndarray array, const Traversal* order, int takes)
    cdef Cast adopted(self, Cast cast)
    cdef int plan(self, const Traversal* order, tuple operands, Cuts cuts) except -1


@cython.no_gc
cdef class Operand:
    cdef Layout layout
    cdef Cast cast
    cdef object owner
    # The kernel sees it with this stride, where it lies or else in a `staging` buffer.
    cdef Py_ssize_t width, stride, staging, uncast, uncast_bytes
    cdef bint is_staged, streams
    # Its lowest address, and how many bytes further a place can start.
    cdef char* origin
    cdef Py_ssize_t reach
    # What it asks of the plan: a size of buffer, blocks that end with its rows, and bytes a place.
    cdef Py_ssize_t buffer_bytes, row
    cdef double traffic

    cdef int lay_out(self, DType source, DType dtype, int takes) except -1
    cdef int settle(self, BlockJob job) except -1
    cdef int reserve_for_cast(self, BlockJob job) except -1
    cdef int finish(self, BlockJob job) except -1
    cdef object view(self, BlockJob job, const Team* team, bint is_dense=*)

    # `read` and `room` give the row of the view that shows the places from `first` on.
    cdef bint next_block(self, Block* block) noexcept nogil
    cdef Py_ssize_t read(
        self, Py_ssize_t first, Py_ssize_t n, Block* block, const Bits* only=*
    ) noexcept nogil
    cdef Py_ssize_t room(self, Py_ssize_t first, const Block* block) noexcept nogil
    cdef void write(
        self, Py_ssize_t first, Py_ssize_t n, Block* block, const Bits* only=*
    ) noexcept nogil
    cdef void copy_from(self, Operand source, Block* block) noexcept nogil

    # Between these places and a dense block.
    cdef char* load(self, Py_ssize_t first, Py_ssize_t n, char* out, Block* block) noexcept nogil
    cdef void store(
        self, Py_ssize_t first, Py_ssize_t n, const char* values, Block* block
    ) noexcept nogil


cdef object exported(BlockJob job, Plane plane, Py_ssize_t rows, Py_ssize_t columns)
cdef Py_ssize_t buffer_for(Py_ssize_t width) noexcept
cdef Py_ssize_t long_block(Py_ssize_t width) noexcept
cdef bytes copies_of(const char* value, Py_ssize_t value_width, Py_ssize_t width, Py_ssize_t n)
cdef double sparse_traffic(Operand operand, double share) noexcept
cdef bint are_few(const Bits* chosen, Py_ssize_t width) noexcept nogil
cdef bint is_view_of(ndarray array, ndarray out) noexcept


cdef inline char* view_start(Operand operand, const Block* block) noexcept nogil:
    return block.memory if operand.is_staged else operand.origin


cdef inline Run run_at(const element[:, :] view, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """A view from there on, for the C core."""
    return Run(<char*>&view[row, column], view.strides[1])
