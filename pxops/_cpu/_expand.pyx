"""Expanding into an array: by whole rows where the mask takes them so, else by elements."""

cimport cython
from libc.stdint cimport uint64_t
from numpy cimport PyArray_BYTES, PyArray_IS_C_CONTIGUOUS, PyArray_ITEMSIZE, PyArray_SIZE
from numpy cimport import_array

from pxops._cpu._box cimport Box, box_of
from pxops._cpu._isa cimport kernels
from pxops._cpu._produce cimport Write, expanding, reading, write, writing
from pxops._cpu._selector cimport Spread, fold_rows, spread
from pxops._cpu._team cimport BITS, BLOCK_BYTES, Job, Scratch, buffer, grain_for

import_array()


@cython.final
cdef class ExpandRows(Job):
    """Writes a block of the background, and the selected rows over it while it is in cache."""

    cdef Write background
    cdef Spread selector
    cdef const char* source
    cdef Py_ssize_t row_size, row_bytes, block

    cdef void work(self, Py_ssize_t first, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef const char* source = self.source + self.selector.rank(first) * self.row_bytes
        cdef const uint64_t* bits
        cdef Py_ssize_t n, count
        while first < end:
            n = min(end - first, self.block)
            bits = self.selector.read(first, n, <uint64_t*>buffer(scratch, BITS), scratch)
            count = kernels.count(bits, n)
            if count < n:
                self.background.work(first * self.row_size, (first + n) * self.row_size, scratch)
            kernels.expand_rows(
                self.background.out.data + first * self.row_bytes, bits, source, self.row_bytes, n
            )
            first, source = first + n, source + count * self.row_bytes


cpdef void expand(Packed bits, ndarray source, ndarray background, ndarray out) except *:
    cdef Box box, rows
    box_of(&box, out)
    if box.size == 0:
        return
    rows = box
    cdef Py_ssize_t width = PyArray_ITEMSIZE(out), row_bytes = fold_rows(&rows, bits, out)
    if not (
        # Shorter rows are faster through the vector kernel, with their bits repeated.
        row_bytes >= min(5 * width, 32)
        and PyArray_IS_C_CONTIGUOUS(out)
        and PyArray_IS_C_CONTIGUOUS(source)
        and PyArray_SIZE(source) >= bits.count * (box.size // bits.size)
    ):
        write(expanding(spread(bits, &box), source, background, &box), out, &box)
        return
    cdef ExpandRows job = ExpandRows.__new__(ExpandRows)
    job.background = writing(reading(background, &box), out, &box)
    job.selector = spread(bits, &rows)
    job.source, job.row_size, job.row_bytes = PyArray_BYTES(source), row_bytes // width, row_bytes
    job.block_bytes, job.block = BLOCK_BYTES, max(1, BLOCK_BYTES // row_bytes)
    if job.block > 64:
        job.block -= job.block % 64
    job.run(rows.size, grain_for(job.block), 2.0 * box.size * width)
