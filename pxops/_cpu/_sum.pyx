"""Summing what a producer makes down to a smaller shape.

The box is seen as rows (its leading summed axes) of cells (the next, kept, axes). A task adds one
part of the rows, for one group of cells, into totals that no other task touches. The shape alone
decides the tasks, so the result does not depend on the threads.
"""

import numpy as np

cimport cython
from numpy cimport PyArray_BYTES, PyArray_DIM, PyArray_ITEMSIZE, PyArray_NDIM, PyArray_SIZE
from numpy cimport import_array

from pxops._cpu._add cimport adder, round_totals
from pxops._cpu._arrays cimport BFLOAT, COMPLEX, HALF, Kind, kind_of, zero_of
from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport box_of_shape, in_memory_order
from pxops._cpu._halves cimport widened
from pxops._cpu._layout cimport Layout, Visit, add_axis, begin, describe, is_dense, walk
from pxops._cpu._plane cimport Plane
from pxops._cpu._produce cimport blending, expanding, reading, write
from pxops._cpu._selector cimport count_all, selector_for, spread
from pxops._cpu._team cimport BLOCK_BYTES, FIRST, TARGET, Job, Scratch, buffer

import_array()

cdef enum:
    TOTAL_BYTES = 8
    # In elements: the least that a task adds, and that it reads in one stretch.
    TASK = 1 << 15
    STRETCH = 1 << 12
    MAX_PARTS = 64
    # Further parts are made only while all totals fit in this.
    PARTS_BYTES = 512 << 10

cdef object zeros = np.zeros, BYTE = np.dtype(np.uint8)
cdef ndarray TRUE = np.ones((), BYTE), FALSE = np.zeros((), BYTE)


@cython.final
cdef class Totals(Producer):
    """A set of totals for each part. As a producer: their sums, rounded."""

    cdef char* data
    cdef Py_ssize_t parts, part_bytes
    # Real numbers in an element.
    cdef Py_ssize_t reals
    cdef Kind kind
    cdef Visit add

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        cdef char* totals = self.data + first * self.reals * TOTAL_BYTES
        self.add(
            Plane(totals, 0, TOTAL_BYTES),
            Plane(totals + self.part_bytes, self.part_bytes, TOTAL_BYTES),
            self.parts - 1,
            n * self.reals,
            TOTAL_BYTES,
        )
        round_totals(spare, totals, n * self.reals, self.kind, self.width // self.reals)
        return spare


@cython.final
cdef class Sum(Job):
    cdef Producer producer
    cdef Totals totals
    # Which total each real number of the box goes to.
    cdef Layout places
    cdef Py_ssize_t rows, cells, cell_size, groups, block

    cdef void work(self, Py_ssize_t task, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t row_size = self.cells * self.cell_size, part, group, row, low, high
        cdef Py_ssize_t first_row, end_row
        while task < end:
            part, group = task // self.groups, task % self.groups
            first_row = _cut(self.rows, self.totals.parts, part)
            end_row = _cut(self.rows, self.totals.parts, part + 1)
            low = _cut(self.cells, self.groups, group) * self.cell_size
            high = _cut(self.cells, self.groups, group + 1) * self.cell_size
            if self.groups == 1:
                self._add(part, first_row * row_size, end_row * row_size, scratch)
            else:
                for row in range(first_row, end_row):
                    self._add(part, row * row_size + low, row * row_size + high, scratch)
            task += 1

    cdef void _add(
        self, Py_ssize_t part, Py_ssize_t first, Py_ssize_t end, Scratch* scratch
    ) noexcept nogil:
        cdef char* totals = self.totals.data + part * self.totals.part_bytes
        cdef Py_ssize_t reals = self.totals.reals, width = self.producer.width // reals, n
        cdef const char* values
        while first < end:
            n = min(end - first, self.block)
            values = self.producer.make(first, n, buffer(scratch, TARGET), scratch)
            if self.totals.kind in (HALF, BFLOAT):
                values, width = widened(values, n, self.totals.kind, buffer(scratch, FIRST)), 4
            walk(&self.places, totals, first * reals, n * reals, values, width, self.totals.add)
            first += n


cdef inline Py_ssize_t _cut(Py_ssize_t length, Py_ssize_t parts, Py_ssize_t index) noexcept nogil:
    return length // parts * index + min(index, length % parts)


cdef bint _holds_counts(ndarray out, Producer producer, const Box* kept) noexcept:
    """Whether `out` is laid out as the totals of these bytes would be."""
    cdef Layout layout
    describe(&layout, out, kept)
    return producer.width == 1 and layout.width == TOTAL_BYTES and is_dense(&layout)


cdef int sum_into(ndarray out, Producer producer, const Box* box) except -1:
    """`out` broadcasts to the box, which is in C order unless they have as many axes."""
    if PyArray_SIZE(out) == box.size and producer.width == PyArray_ITEMSIZE(out):
        return write(producer, out, box)
    cdef Sum job = Sum.__new__(Sum)
    cdef Totals totals = Totals.__new__(Totals)
    cdef Box kept = box[0]
    cdef Py_ssize_t step
    cdef int index, own
    totals.kind, totals.width = kind_of(out.descr), PyArray_ITEMSIZE(out)
    totals.reals, totals.add = 2 if totals.kind == COMPLEX else 1, adder(totals.kind)
    totals.block_bytes, totals.traffic, kept.size = BLOCK_BYTES, TOTAL_BYTES, PyArray_SIZE(out)
    if kept.size == 0:
        return 0
    step = totals.part_bytes = kept.size * totals.reals * TOTAL_BYTES

    job.rows = job.cells = job.cell_size = 1
    begin(&job.places, NULL, TOTAL_BYTES)
    for index in range(box.ndim):
        own = box.axis[index] - (box.ndim - PyArray_NDIM(out))
        kept.shape[index] = PyArray_DIM(out, own) if own >= 0 else 1
        step //= kept.shape[index]
        add_axis(&job.places, box.shape[index], step if kept.shape[index] > 1 else 0)
        if job.cell_size > 1 or (job.cells > 1 and kept.shape[index] == 1):
            job.cell_size *= box.shape[index]
        elif kept.shape[index] > 1:
            job.cells *= box.shape[index]
        else:
            job.rows *= box.shape[index]
    add_axis(&job.places, totals.reals, TOTAL_BYTES)

    totals.parts = max(
        1, min(job.rows, box.size // TASK, MAX_PARTS, PARTS_BYTES // totals.part_bytes)
    )
    cdef bint is_in_place = totals.parts == 1 and _holds_counts(out, producer, &kept)
    if is_in_place:
        totals.arrays = out
        write(reading(zero_of(out.descr), &kept), out, &kept)
    else:
        totals.arrays = zeros(totals.parts * totals.part_bytes, BYTE)
    totals.data = PyArray_BYTES(<ndarray>totals.arrays)
    job.groups = max(
        1, min(job.cells, job.cells * job.cell_size // STRETCH, box.size // TASK // totals.parts)
    )
    job.producer, job.totals, job.block_bytes = producer, totals, producer.block_bytes
    job.block = job.block_bytes // max(producer.width, 4)
    if box.size:
        job.run(totals.parts * job.groups, 1, box.size * (producer.traffic + TOTAL_BYTES))
    return 0 if is_in_place else write(totals, out, &kept)


def sum_blend(Packed bits, ndarray x, ndarray y, tuple shape, ndarray out):
    cdef Box box
    box_of_shape(&box, shape)
    sum_into(out, blending(spread(bits, &box), x, y, &box), &box)


def sum_expand(Packed bits, ndarray source, tuple shape, ndarray out):
    cdef Box box
    box_of_shape(&box, shape)
    zero = zero_of(source.descr)
    sum_into(out, expanding(spread(bits, &box), source, zero, &box), &box)


cpdef void count(condition, ndarray out) except *:
    cdef Box box
    cdef bint is_packed = isinstance(condition, Packed)
    if PyArray_SIZE(out) == 1:
        out.fill(condition.count if is_packed else count_all(condition))
        return
    if is_packed:
        box_of_shape(&box, condition.shape)
    else:
        in_memory_order(&box, condition)
    sum_into(out, blending(selector_for(condition, &box), TRUE, FALSE, &box), &box)
