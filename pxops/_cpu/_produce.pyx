"""Producers make the values of a box block by block: read, blended or expanded. `Write` puts them
into an array of any layout."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from numpy cimport PyArray_BYTES, PyArray_ISONESEGMENT, PyArray_NBYTES, PyArray_SIZE
from numpy cimport import_array

from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport box_of, in_memory_order
from pxops._cpu._isa cimport Operand, kernels, width_index
from pxops._cpu._layout cimport (
    block_bytes_for,
    describe,
    describe_flat,
    fetch,
    is_constant,
    is_dense,
    long_row,
    operand,
    room,
    store,
    within_row,
)
from pxops._cpu._pages cimport is_resident
from pxops._cpu._selector cimport selector_for
from pxops._cpu._team cimport BITS, BLOCK_BYTES, FIRST, LARGE_BLOCK_BYTES, SECOND, TARGET
from pxops._cpu._team cimport buffer, grain_for

import_array()

# From this size, on Zen 3, streaming stores make a blend of two arrays 7 to 14% faster, and one
# with a scalar no slower. They slow down compress and expand, and a new page is in cache anyway.
cdef Py_ssize_t STREAMED_BYTES = 32 << 20


cdef class Producer:
    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        """Where the values lie, or made in `spare`. At most `block_bytes` of them."""
        return NULL


cdef void _reads(Producer producer, const Layout* layout) noexcept:
    producer.width = layout.width
    producer.block_bytes = max(producer.block_bytes, block_bytes_for(layout))
    producer.traffic += 0 if is_constant(layout) else layout.width


@cython.final
cdef class Read(Producer):
    cdef Layout source

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        return fetch(&self.source, first, n, spare)


cdef Producer reading(ndarray source, const Box* box):
    cdef Read self = Read.__new__(Read)
    self.arrays = source
    describe(&self.source, source, box)
    _reads(self, &self.source)
    cdef int last = self.source.ndim - 1
    self.is_unbuffered = self.source.stride[last] == self.width and self.source.shape[last] >= 64
    return self


@cython.final
cdef class Blend(Producer):
    cdef Selector selector
    cdef Layout x, y

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        cdef Operand x = operand(&self.x, first, n, buffer(scratch, FIRST))
        cdef Operand y = operand(&self.y, first, n, buffer(scratch, SECOND))
        cdef size_t width = width_index(self.width)
        cdef const uint64_t* bits
        if self.selector.bytes:
            kernels.blend_by_bytes[width](spare, self.selector.bytes + first, x, y, n)
        else:
            bits = self.selector.read(first, n, <uint64_t*>buffer(scratch, BITS), scratch)
            kernels.blend[width](spare, bits, x, y, n)
        return spare


cdef Producer blending(Selector selector, ndarray x, ndarray y, const Box* box):
    cdef Blend self = Blend.__new__(Blend)
    self.selector, self.block_bytes, self.traffic = selector, selector.block_bytes, selector.traffic
    self.arrays = x, y
    describe(&self.x, x, box)
    describe(&self.y, y, box)
    _reads(self, &self.x)
    _reads(self, &self.y)
    self.row = long_row(&self.x) or long_row(&self.y)
    self.is_unbuffered = selector.bytes != NULL and is_dense(&self.x) and is_dense(&self.y)
    return self


@cython.final
cdef class Expand(Producer):
    cdef Spread selector
    cdef Layout source, background
    cdef Py_ssize_t available

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        cdef uint64_t* spare_bits = <uint64_t*>buffer(scratch, BITS)
        cdef const uint64_t* bits = self.selector.read(first, n, spare_bits, scratch)
        cdef Py_ssize_t count = kernels.count(bits, n), rank
        rank = scratch.rank if scratch.rank_at == first else self.selector.rank(first)
        scratch.rank_at, scratch.rank = first + n, rank + count
        kernels.expand[width_index(self.width)](
            spare,
            bits,
            self._values(rank, count, buffer(scratch, FIRST)),
            operand(&self.background, first, n, buffer(scratch, SECOND)),
            count,
            n,
        )
        return spare

    cdef const char* _values(self, Py_ssize_t rank, Py_ssize_t count, char* spare) noexcept nogil:
        """The source's next values, and zeros once it runs out."""
        cdef Py_ssize_t present = max(0, min(count, self.available - rank))
        cdef const char* values = fetch(&self.source, rank, present, spare) if present else spare
        if present == count:
            return values
        if values != spare:
            memcpy(spare, values, present * self.width)
        memset(spare + present * self.width, 0, (count - present) * self.width)
        return spare


cdef Producer expanding(Spread selector, ndarray source, ndarray background, const Box* box):
    cdef Expand self = Expand.__new__(Expand)
    self.selector, self.available = selector, PyArray_SIZE(source)
    self.arrays = source, background
    describe_flat(&self.source, source)
    describe(&self.background, background, box)
    _reads(self, &self.source)
    _reads(self, &self.background)
    return self


cdef class Write(Job):
    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t first = self.start + begin, n
        cdef char* target
        cdef char* spare
        while first < self.start + end:
            n = within_row(self.row, first, min(self.start + end - first, self.block))
            spare = buffer(scratch, TARGET)
            target = room(&self.out, first, n, spare)
            if self.streams:
                kernels.stream(
                    target, self.producer.make(first, n, spare, scratch), n * self.out.width
                )
            else:
                store(&self.out, first, n, self.producer.make(first, n, target, scratch))
            first += n

    cdef int run_from(self, Py_ssize_t start, Py_ssize_t end) except -1:
        cdef double traffic = (end - start) * (self.producer.traffic + self.out.width)
        self.start = start
        return self.run(end - start, grain_for(min(self.block, 16384)), traffic)


cdef Write writing(Producer producer, ndarray out, const Box* box, bint streams=False):
    cdef Write self = Write.__new__(Write)
    describe(&self.out, out, box)
    self.producer = producer
    self.block_bytes = max(producer.block_bytes, block_bytes_for(&self.out))
    self.block = self.block_bytes // producer.width
    # Something transposed needs its many rows in a block.
    self.row = producer.row if self.block_bytes == BLOCK_BYTES else 0
    self.streams = streams and is_dense(&self.out)
    if producer.is_unbuffered and is_dense(&self.out) and not streams:
        self.block_bytes, self.block = 0, LARGE_BLOCK_BYTES // producer.width
    return self


cdef int write(Producer producer, ndarray out, const Box* box) except -1:
    return writing(producer, out, box).run_from(0, box.size)


@cython.final
cdef class WriteBoth(Job):
    """Block by block, so that what both read comes from memory once."""

    cdef Write first, second

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t stop
        while begin < end:
            stop = min(begin + self.first.block, end)
            self.first.work(begin, stop, scratch)
            self.second.work(begin, stop, scratch)
            begin = stop


cdef int write_both(Write first, Write second, Py_ssize_t size) except -1:
    cdef WriteBoth job = WriteBoth.__new__(WriteBoth)
    job.first, job.second = first, second
    job.block_bytes = max(first.block_bytes, second.block_bytes)
    return job.run(size, grain_for(first.block), size * 3.0 * first.out.width)


cpdef void copy(ndarray source, ndarray out) except *:
    cdef Box box
    in_memory_order(&box, out)
    write(reading(source, &box), out, &box)


cdef bint is_worth_streaming(ndarray x, ndarray y, ndarray out) noexcept:
    cdef Py_ssize_t size = PyArray_NBYTES(out)
    return (
        size >= STREAMED_BYTES
        and kernels.stream != NULL
        and PyArray_ISONESEGMENT(out)
        and PyArray_BYTES(x) != PyArray_BYTES(out) != PyArray_BYTES(y)
        and is_resident(PyArray_BYTES(out) + size // 2)
    )


cpdef void blend(condition, ndarray x, ndarray y, ndarray out) except *:
    cdef Box box
    if isinstance(condition, Packed):
        box_of(&box, out)
    else:
        in_memory_order(&box, out)
    cdef Producer producer = blending(selector_for(condition, &box), x, y, &box)
    writing(producer, out, &box, is_worth_streaming(x, y, out)).run_from(0, box.size)
