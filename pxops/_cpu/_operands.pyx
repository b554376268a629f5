"""A kernel's arrays: how they are cut into blocks, and how its typed memoryviews see a block.

A view has a row for each byte at which a block can start, so `x[i, k]` is the block's element k
once `read` has said which row `i` is. An array that has one stride in each block is seen where it
lies. Any other is staged: the view spans the team's buffers, and each block is gathered or cast
into its thread's. So nothing is materialised, and one loop serves every layout.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport llabs
from libc.string cimport memset

from pxops._cpu._casts cimport cast_between
from pxops._cpu._core cimport is_vector_width, kernels, repeat
from pxops._cpu._layout cimport (
    Axis, begin_layout, describe, gather, last_axis, move_selected, offset_of, scatter,
)
from pxops._cpu._planes cimport copy_plane, gathers_by_vectors
from pxops._cpu._team cimport BLOCK_BYTES, CACHE_LINE, advance, buffer, grain_for
from pxops._rules._compiled cimport COMPLEX, FLOAT, kind_of, size_of

cnp.import_array()

cdef enum:
    # A transposed operand needs many rows in a block to use whole cache lines. All of a thread's
    # buffers together stay under 1 MiB.
    LARGE_BLOCK_BYTES = 192 << 10
    # Blocks that need no buffer are that large too, or have this many places.
    LONG_BLOCK = 64 << 10
    # Shorter turns share too many cache lines and pages.
    GRAIN = 4096
    # Using dense rows where they lie is 1.2 to 1.9 times as fast as gathering them. Shorter ones
    # lose to the cost of a block, and twice as long ones to that of a last word that is not whole.
    LONG_ROW_BYTES = 2000
    # Gathering a selected place by itself costs as much more as so many bytes, and one in bulk.
    LONE_PLACE_BYTES = 64
    BULK_PLACE_BYTES = 4

# In the order of `element`. NumPy's own export refuses bfloat16 and datetime64, knows nothing of
# merged axes, and takes twice as long.
cdef const char** FORMATS = ["B", "H", "f", "d", "i", "q", "ff", "dd"]


@cython.no_gc
cdef class BlockJob(Job):
    """A job on arrays. Say what it `sees`, make each `operand`, `plan` it, and `run` it."""

    cdef void sees(self, DType dtype, Py_ssize_t row_size=1) noexcept:
        cdef Py_ssize_t width = dtype.itemsize * row_size
        self.dtype, self.width, self.row_size, kind = dtype, width, row_size, kind_of(dtype)
        if width == 4:
            self.member = 2 if kind == FLOAT else 4
        elif width == 8:
            self.member = 3 if kind == FLOAT else 6 if kind == COMPLEX else 5
        else:
            self.member = 7 if width == 16 else 1 if width == 2 else 0
        self.format = FORMATS[self.member]

    cdef Operand operand(self, ndarray array, const Traversal* order, int takes):
        """None stands for zeros. Without `order`, it lists the array's own elements in C order."""
        cdef Operand own = Operand.__new__(Operand)
        own.owner, own.width = array, self.width
        if array is None:
            return _constant(own, NULL, 0)
        describe(&own.layout, array, order, self.row_size)
        own.lay_out(array.descr, self.dtype, takes if order else takes | LISTED)
        is_constant = own.layout.ndim == 1 and not own.layout.axes[0].stride or size_of(array) == 1
        if takes & CONSTANT and is_constant and own.cast is None and order.size:
            width = cnp.PyArray_ITEMSIZE(array) if size_of(array) == 1 else self.width
            return _constant(own, own.layout.data, width)
        return own

    cdef Cast adopted(self, Cast cast):
        """So that it gets the threads that it can serve, and reports its errors in the end."""
        if cast is not None:
            self.casts = (self.casts or ()) + (cast,)
            self.is_serial |= cast.needs_gil
        return cast

    cdef int plan(self, const Traversal* order, tuple operands, Cuts cuts) except -1:
        """Choose blocks that suit all these operands, and give them their buffers."""
        cdef Operand operand
        cdef bint is_buffered = cuts == BY_SHAPE
        self.operands, self.total, self.uncast = operands, order.size, -1
        self.buffer_bytes = LARGE_BLOCK_BYTES if order.tile else buffer_for(self.width)
        for operand in operands:
            self.buffer_bytes = max(self.buffer_bytes, operand.buffer_bytes)
            self.row = min(self.row or operand.row, operand.row or self.row)
            self.traffic += order.size * operand.traffic
        if self.buffer_bytes > BLOCK_BYTES or cuts != ANYWHERE:
            # Something transposed needs its many rows in a block.
            self.row = order.tile if cuts == ANYWHERE else 0
        for operand in operands:
            if operand.row and (not self.row or operand.row % self.row):
                operand.is_staged = True
            is_buffered |= operand.is_staged
        size = buffer_for(self.width) if cuts == BY_SHAPE else self.buffer_bytes
        length = size // self.width if is_buffered else long_block(self.width)
        self.length = max(1, min(length - length % 64 or length, order.size))
        grain = self.length if is_buffered else min(self.length, <Py_ssize_t>GRAIN)
        self.grain = order.tile or grain_for(grain)
        for operand in operands:
            operand.settle(self)
        return 0

    cdef int run(self, Kernel kernel=NULL) except -1:
        Job.run(self, kernel)
        for operand in self.operands or ():
            (<Operand>operand).finish(self)
        for cast in self.casts or ():
            (<Cast>cast).report()
        return 0


cdef Py_ssize_t buffer_for(Py_ssize_t width) noexcept:
    """A cast needs room for two."""
    return max(<Py_ssize_t>BLOCK_BYTES, 2 * width)


cdef Py_ssize_t long_block(Py_ssize_t width) noexcept:
    return min(<Py_ssize_t>LONG_BLOCK, LARGE_BLOCK_BYTES // width)


cdef bytes copies_of(const char* value, Py_ssize_t value_width, Py_ssize_t width, Py_ssize_t n):
    """A constant of n places, as the C core reads it. It repeats a value, or zeros for NULL."""
    cdef Py_ssize_t size = width * (min(n, 64) if is_vector_width(width) else 1)
    cdef bytes copies = PyBytes_FromStringAndSize(NULL, size)
    if value:
        repeat(copies, value, value_width, size)
    else:
        memset(<char*>copies, 0, size)
    return copies


cdef Operand _constant(Operand own, const char* value, Py_ssize_t value_width):
    own.owner = copies_of(value, value_width, own.width, 64)
    own.origin, own.reach, own.is_staged = own.owner, len(own.owner), False
    begin_layout(&own.layout, own.origin, own.width)
    own.traffic = own.stride = own.layout.axes[0].stride = 0
    return own


@cython.freelist(8)
@cython.no_gc
cdef class Operand:
    cdef int lay_out(self, DType source, DType dtype, int takes) except -1:
        """Once the layout and the width are set: how the kernel will see it."""
        cdef const Layout* layout = &self.layout
        cdef Axis last = last_axis(layout), axis
        self.cast, self.traffic = cast_between(source, dtype), layout.width
        self.origin, self.buffer_bytes = layout.data, buffer_for(layout.width)
        for index in range(layout.ndim):
            axis = layout.axes[index]
            self.origin += min(axis.stride, 0) * (axis.length - 1)
            self.reach += llabs(axis.stride) * (axis.length - 1)
            is_transposed = 0 < llabs(axis.stride) < min(<Py_ssize_t>CACHE_LINE, llabs(last.stride))
            if is_transposed and axis.inner > BLOCK_BYTES // CACHE_LINE:
                self.buffer_bytes = LARGE_BLOCK_BYTES
        self.stride, self.is_staged = self.width, self.cast is not None
        if self.is_staged or (layout.ndim == 1 and last.stride == self.width):
            pass
        elif layout.ndim == 1 and takes & STRIDED and _suits_loop(last.stride, self.width):
            self.stride = last.stride
        elif not takes & LISTED and _is_long_row(last, self.width):
            self.row = last.length
        else:
            self.is_staged = True
        return 0

    cdef int settle(self, BlockJob job) except -1:
        """Once the job's blocks are chosen."""
        if self.is_staged:
            self.staging = job.reserve(job.length * self.width)
        return self.reserve_for_cast(job)

    cdef int reserve_for_cast(self, BlockJob job) except -1:
        if job.adopted(self.cast) is not None:
            self.uncast_bytes = job.buffer_bytes + CACHE_LINE
            job.uncast = job.reserve(self.uncast_bytes) if job.uncast < 0 else job.uncast
            self.uncast = job.uncast
        return 0

    cdef int finish(self, BlockJob job) except -1:
        """Once the kernel has run."""
        return 0

    cdef object view(self, BlockJob job, const Team* team, bint is_dense=False):
        """What a typed memoryview takes. If it `is_dense`, a constant shows its 64 copies."""
        cdef Py_ssize_t stride = self.width if is_dense else self.stride
        if self.is_staged:
            return exported(job, Plane(team.memory, 1, stride), team.memory_bytes, job.length)
        return exported(job, Plane(self.origin, 1, stride), self.reach + 1, job.length)

    cdef bint next_block(self, Block* block) noexcept nogil:
        """A job's target says which block comes next."""
        return advance(block)

    cdef Py_ssize_t room(self, Py_ssize_t first, const Block* block) noexcept nogil:
        if self.is_staged:
            return block.own + self.staging
        return self.layout.data - self.origin + offset_of(&self.layout, first)

    cdef Py_ssize_t read(
        self, Py_ssize_t first, Py_ssize_t n, Block* block, const Bits* only=NULL
    ) noexcept nogil:
        """The kernel may use `only` the selected places."""
        if not self.is_staged or not n or (only and not only.count):
            pass
        elif only and self.cast is None and are_few(only, self.width):
            move_selected(&self.layout, first, only[0], buffer(block, self.staging), False)
        else:
            self.load(first, n, buffer(block, self.staging), block)
        return self.room(first, block)

    cdef void write(
        self, Py_ssize_t first, Py_ssize_t n, Block* block, const Bits* only=NULL
    ) noexcept nogil:
        """Once the kernel has filled the `room`, or `only` its selected places."""
        if not self.is_staged:
            pass
        elif only and only.count < n:
            move_selected(&self.layout, first, only[0], buffer(block, self.staging), True)
        else:
            self.store(first, n, buffer(block, self.staging), block)

    cdef void copy_from(self, Operand source, Block* block) noexcept nogil:
        """A whole block, through as few buffers as the two allow."""
        cdef Py_ssize_t first = block.first, n = block.n
        cdef char* own = view_start(self, block) + self.room(first, block)
        cdef char* values = own
        if source.is_staged and self.stride == self.width:
            source.load(first, n, own, block)
        else:
            values = view_start(source, block) + source.read(first, n, block)
        if values != own and not (self.is_staged and source.stride == self.width):
            to = Plane(own, 0, self.stride)
            copy_plane(to, Plane(values, 0, source.stride), 1, n, self.width)
            values = own
        if self.is_staged:
            self.store(first, n, values, block)

    cdef char* load(self, Py_ssize_t first, Py_ssize_t n, char* out, Block* block) noexcept nogil:
        if self.cast is None:
            return gather(&self.layout, first, n, out)
        self.cast.read(&self.layout, first, n, out, buffer(block, self.uncast), self.uncast_bytes)
        return out

    cdef void store(
        self, Py_ssize_t first, Py_ssize_t n, const char* values, Block* block
    ) noexcept nogil:
        if self.streams:
            kernels.stream(self.layout.data + first * self.width, values, n * self.width)
        else:
            scatter(&self.layout, first, n, values)


cdef inline bint _suits_loop(Py_ssize_t stride, Py_ssize_t width) noexcept:
    """Narrow elements gain so much from vectors that they repay being gathered first."""
    return stride != 0 and width > 2 and not gathers_by_vectors(stride, width)


cdef inline bint _is_long_row(Axis row, Py_ssize_t width) noexcept:
    least = 2 * LONG_ROW_BYTES if row.length % 64 else LONG_ROW_BYTES
    return row.stride == width and row.length * width >= least


cdef double sparse_traffic(Operand operand, double share) noexcept:
    """If only this share of its places is touched, at a cache line each."""
    return min(operand.traffic, share * (operand.width + CACHE_LINE))


cdef bint are_few(const Bits* chosen, Py_ssize_t width) noexcept nogil:
    return chosen.count * (width + LONE_PLACE_BYTES) < chosen.n * (width + BULK_PLACE_BYTES)


cdef bint is_view_of(ndarray array, ndarray out) noexcept:
    """An operand that starts where `out` does is `out`, or it would have been copied."""
    if array is None or cnp.PyArray_BYTES(array) != cnp.PyArray_BYTES(out):
        return False
    return cnp.PyArray_EquivTypes(array.descr, out.descr)


@cython.final
@cython.freelist(4)
cdef class Export:
    cdef char* data
    cdef const char* format
    cdef Py_ssize_t itemsize
    cdef Py_ssize_t[2] shape, strides

    def __getbuffer__(self, Py_buffer* view, int _flags):
        view.buf, view.obj, view.ndim = self.data, self, 2
        view.format, view.itemsize = <char*>self.format, self.itemsize
        view.shape, view.strides, view.suboffsets = self.shape, self.strides, NULL
        view.len, view.readonly = self.shape[1] * self.itemsize, False


cdef object exported(BlockJob job, Plane plane, Py_ssize_t rows, Py_ssize_t columns):
    cdef Export export = Export.__new__(Export)
    export.data, export.format = plane.data, job.format
    export.itemsize = job.width if is_vector_width(job.width) else 1
    export.shape[0], export.strides[0] = rows, plane.down
    export.shape[1], export.strides[1] = columns, plane.across
    return export
