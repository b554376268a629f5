"""Writing out what a mask selects: elements, rows, or their indices."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport PyArray_BYTES, PyArray_IS_C_CONTIGUOUS, PyArray_ITEMSIZE, PyArray_SIZE
from numpy cimport import_array

from pxops._cpu._box cimport MAX_AXES, box_of, box_of_shape
from pxops._cpu._isa cimport is_kernel_width, kernels, lowest_bit, width_index, word_at
from pxops._cpu._layout cimport (
    Layout,
    begin,
    block_bytes_for,
    describe,
    describe_flat,
    fetch,
    is_dense,
    locate,
    long_row,
    room,
    store,
    within_row,
)
from pxops._cpu._produce cimport reading, writing
from pxops._cpu._selector cimport fold_rows, spread
from pxops._cpu._team cimport BITS, BLOCK_BYTES, FIRST, TARGET, Job, Scratch, buffer, grain_for

import_array()


cdef Py_ssize_t _reach(const uint64_t* bits, Py_ssize_t n, size_t count) noexcept nogil:
    """How many of the n bits it takes to hold `count` set ones."""
    cdef Py_ssize_t low = 0, middle
    while low < n:
        middle = (low + n) // 2
        if kernels.count(bits, middle) < count:
            low = middle + 1
        else:
            n = middle
    return n


cdef class Selection(Job):
    """Calls `emit` on each block that selects something, until the result is full."""

    cdef Spread selector
    cdef Py_ssize_t block, row, limit

    cdef void emit(
        self,
        const uint64_t* bits,
        Py_ssize_t first,
        Py_ssize_t n,
        Py_ssize_t rank,
        Py_ssize_t count,
        Scratch* scratch,
    ) noexcept nogil:
        pass

    cdef void work(self, Py_ssize_t first, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t rank = self.selector.rank(first), n, count
        cdef const uint64_t* bits
        while first < end and rank < self.limit:
            n = within_row(self.row, first, min(end - first, self.block))
            bits = self.selector.read(first, n, <uint64_t*>buffer(scratch, BITS), scratch)
            count = kernels.count(bits, n)
            if rank + count > self.limit:
                count = self.limit - rank
                n = _reach(bits, n, count)
            if count:
                self.emit(bits, first, n, rank, count, scratch)
            first, rank = first + n, rank + count


@cython.final
cdef class Compress(Selection):
    cdef Layout source, out

    cdef void emit(
        self,
        const uint64_t* bits,
        Py_ssize_t first,
        Py_ssize_t n,
        Py_ssize_t rank,
        Py_ssize_t count,
        Scratch* scratch,
    ) noexcept nogil:
        cdef const Layout* source = &self.source
        cdef char* target = room(&self.out, rank, count, buffer(scratch, TARGET))
        # Gathering a whole block pays only if enough of it is selected.
        cdef bint takes_block = is_dense(source) or count * (4 if source.ndim == 1 else 32) >= n
        if takes_block and is_kernel_width(source.width):
            kernels.compress[width_index(source.width)](
                target, bits, fetch(source, first, n, buffer(scratch, FIRST)), count, n
            )
        elif source.ndim == 1:
            kernels.compress_rows(
                target, bits, locate(source, first), source.stride[0], source.width, n
            )
        else:
            _pick(target, bits, source, first, n)
        store(&self.out, rank, count, target)


cdef void _pick(
    char* out, const uint64_t* bits, const Layout* source, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t start
    cdef uint64_t word
    for start in range(0, n, 64):
        word = word_at(bits, start, n)
        while word:
            memcpy(out, locate(source, first + start + lowest_bit(word)), source.width)
            out += source.width
            word &= word - 1


cdef int _pad(ndarray out, Py_ssize_t count, ndarray fill) except -1:
    cdef Box box
    box_of(&box, out)
    if count < box.size:
        writing(reading(fill, &box), out, &box).run_from(count, box.size)
    return 0


cpdef void compress(Packed bits, ndarray source, ndarray out, ndarray fill=None) except *:
    cdef Compress job = Compress.__new__(Compress)
    cdef double density, read
    cdef Py_ssize_t grain
    cdef Box box
    box_of(&box, source)
    cdef Py_ssize_t width = PyArray_ITEMSIZE(source), row = width
    cdef Py_ssize_t count = bits.count * (box.size // bits.size) if box.size else 0
    if count:
        density = <double>bits.count / bits.size
        describe_flat(&job.out, out)
        if count <= PyArray_SIZE(out) and PyArray_IS_C_CONTIGUOUS(out):
            row = fold_rows(&box, bits, source)
            # Vectors pay for every element, and a selected row costs as much as ten of those.
            if not is_kernel_width(row) and width <= 4 and row // width <= 10 * density:
                box_of(&box, source)
                row = width
            begin(&job.out, PyArray_BYTES(out), row)
        describe(&job.source, source, &box)
        job.source.width = row
        job.selector, job.limit = spread(bits, &box), PyArray_SIZE(out) // (row // width)
        job.block_bytes = max(block_bytes_for(&job.source), block_bytes_for(&job.out))
        job.block = job.block_bytes // row if is_kernel_width(row) else BLOCK_BYTES
        if is_dense(&job.source) and is_dense(&job.out):
            job.block = BLOCK_BYTES
        elif is_kernel_width(row) and job.block_bytes == BLOCK_BYTES:
            job.row = long_row(&job.source)
        # A sparse mask reads a cache line for each selected element, and no more.
        read = min(box.size * <double>row, 64.0 * count + count * width + box.size / 2)
        grain = job.block_bytes // row if row <= 16 else 64 if row <= 1024 else 1
        job.run(box.size, grain_for(grain), read + count * width)
    _pad(out, count, fill)


@cython.final
cdef class Indices(Selection):
    cdef Box box
    cdef int results
    cdef int64_t* outs[MAX_AXES]

    cdef void emit(
        self,
        const uint64_t* bits,
        Py_ssize_t first,
        Py_ssize_t n,
        Py_ssize_t rank,
        Py_ssize_t count,
        Scratch* scratch,
    ) noexcept nogil:
        cdef int64_t* flat = <int64_t*>buffer(scratch, TARGET)
        cdef Py_ssize_t length
        cdef int axis
        if self.results == 1:
            kernels.indices(self.outs[0] + rank, bits, first, count, n)
            return
        kernels.indices(flat, bits, 0, count, n)
        for axis in reversed(range(self.results)):
            length = self.box.shape[axis]
            kernels.unravel(self.outs[axis] + rank, flat, first % length, length, count)
            first //= length


cdef int write_indices(Spread selector, const Box* box, outs) except -1:
    cdef Indices job = Indices.__new__(Indices)
    cdef int axis
    job.selector, job.box, job.results = selector, box[0], len(outs)
    for axis in range(job.results):
        job.outs[axis] = <int64_t*>PyArray_BYTES(outs[axis])
    job.limit = min(PyArray_SIZE(outs[0]), selector.count)
    job.block_bytes = BLOCK_BYTES
    job.block = BLOCK_BYTES if job.results == 1 else BLOCK_BYTES // sizeof(int64_t)
    return job.run(box.size, grain_for(job.block), box.size / 2 + 8.0 * job.limit * job.results)


def indices(Packed bits, tuple shape, outs, ndarray fill=None):
    cdef Box box
    box_of_shape(&box, shape)
    cdef Spread selector = spread(bits, &box)
    write_indices(selector, &box, outs)
    _pad(outs[0], selector.count, fill)
