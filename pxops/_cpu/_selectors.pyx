"""A condition's bits for a block: an array's truthiness, or a packed mask in any layout."""

import numpy as np

cimport cython
from libc.float cimport FLT_MIN
from libc.string cimport memcpy, memmove, memset
from numpy cimport ndarray

from pxops._cpu._bits cimport describe_bits, read_bits
from pxops._cpu._core cimport is_vector_width, kernels, low_bits, width_index
from pxops._cpu._layout cimport (
    begin_layout, dense_at, describe, follow_axis, is_dense, last_axis, offset_of,
)
from pxops._cpu._operands cimport BlockJob
from pxops._cpu._team cimport buffer
from pxops._rules._compiled cimport BFLOAT, COMPLEX, FLOAT, HALF, MAX_AXES, OPAQUE, kind_of

cdef DType BOOL = np.dtype(bool)
cdef volatile float SUBNORMAL = FLT_MIN / 2


@cython.no_gc
cdef class Selector(Operand):
    cdef int settle(self, BlockJob job) except -1:
        self.spare_bits = job.reserve(job.length // 8 + 24)
        return 0

    cdef const uint64_t* words_of(self, Block* block, uint64_t* wanted=NULL) noexcept nogil:
        """The block's bits: where they are `wanted`, or else wherever is cheapest."""
        return NULL

    cdef Bits bits_of(self, Block* block) noexcept nogil:
        cdef const uint64_t* words = self.words_of(block)
        return Bits(words, block.n, kernels.count(words, block.n))


cdef Selector selector_of(condition, const Traversal* order):
    if type(condition) is HostMask:
        return _of_mask(MaskSelector.__new__(MaskSelector), <HostMask>condition, order)
    cdef ndarray array = <ndarray?>condition
    cdef ArraySelector own = ArraySelector.__new__(ArraySelector)
    cdef DType dtype = array.descr
    if kind_of(dtype) == OPAQUE and dtype.kind not in b"SU":
        dtype = BOOL
    describe(&own.layout, array, order)
    own.owner, own.width, own.significant = array, dtype.itemsize, significant_bits(dtype)
    own.lay_out(array.descr, dtype, 0)
    own.is_staged, own.row = own.cast is not None or not is_dense(&own.layout), 0
    own.bytes = own.layout.data if own.width == 1 and not own.is_staged else NULL
    return own


cdef uint64_t significant_bits(DType dtype) noexcept:
    """Those of 8 bytes that make an element true. A float's sign is none, and neither is its
    significand while the thread takes subnormal numbers for zero."""
    kind, is_flushed = kind_of(dtype), SUBNORMAL == 0
    if kind == HALF or kind == BFLOAT:
        return 0x7F807F807F807F80ULL if kind == BFLOAT and is_flushed else 0x7FFF7FFF7FFF7FFFULL
    if kind not in (FLOAT, COMPLEX):
        return 0xFFFFFFFFFFFFFFFFULL
    if dtype.itemsize == (4 if kind == FLOAT else 8):
        return 0x7F8000007F800000ULL if is_flushed else 0x7FFFFFFF7FFFFFFFULL
    return 0x7FF0000000000000ULL if is_flushed else 0x7FFFFFFFFFFFFFFFULL


@cython.final
@cython.no_gc
cdef class ArraySelector(Selector):
    cdef uint64_t significant
    # A block's elements may be wider than the kernel's, so they are packed so many at a time.
    cdef Py_ssize_t part

    cdef int settle(self, BlockJob job) except -1:
        self.part = job.length
        if self.is_staged:
            part = job.buffer_bytes // self.width
            self.part = min(part - part % 64 or part, job.length)
            self.staging = job.reserve(self.part * self.width)
        self.reserve_for_cast(job)
        return Selector.settle(self, job)

    cdef const uint64_t* words_of(self, Block* block, uint64_t* wanted=NULL) noexcept nogil:
        cdef uint64_t* words = wanted if wanted else <uint64_t*>buffer(block, self.spare_bits)
        cdef Py_ssize_t done = 0
        while done < block.n:
            first, n = block.first + done, min(block.n - done, self.part)
            values = dense_at(&self.layout, first, n) if self.cast is None else NULL
            values = values if values else self.load(first, n, buffer(block, self.staging), block)
            if is_vector_width(self.width):
                step = kernels.pack[width_index(self.width)]
                step(words + done // 64, values, n, self.significant)
            else:
                _pack_rows(words, done, values, n, self.width)
            done += n
        return words


cdef void _pack_rows(
    uint64_t* words, Py_ssize_t first, const char* values, Py_ssize_t n, Py_ssize_t width
) noexcept nogil:
    for i in range(first, first + n):
        words[i // 64] = words[i // 64] if i % 64 else 0
        for byte in range(width):
            if values[(i - first) * width + byte]:
                words[i // 64] |= 1ULL << i % 64
                break


@cython.no_gc
cdef class MaskSelector(Selector):
    cdef const uint64_t* words_of(self, Block* block, uint64_t* wanted=NULL) noexcept nogil:
        cdef uint64_t* spare = <uint64_t*>buffer(block, self.spare_bits)
        cdef const uint64_t* words = read_bits(&self.bits, block.first, block.n, spare)
        if wanted:
            words = <uint64_t*>memcpy(wanted, words, (block.n + 63) // 64 * 8)
        return words


cdef MaskSelector _of_mask(MaskSelector own, HostMask mask, const Traversal* order):
    own.mask, own.traffic = describe_bits(&own.bits, mask, order), 0.125
    return own


@cython.final
@cython.no_gc
cdef class Selection(MaskSelector):
    cdef bint next_run(self, Block* block, Found* found) noexcept nogil:
        """Go on to the block's next places that are consecutive in C order, from `at = n = 0`."""
        if found.at + found.bits.n == block.n:
            return False
        found.at += found.bits.n
        cdef Py_ssize_t place = block.first + found.at, n = block.n - found.at
        cdef uint64_t* spare = <uint64_t*>buffer(block, self.spare_bits)
        if self.run:
            n = min(n, self.run - place % self.run)
            place = <size_t>self.places.data + offset_of(&self.places, place)
        cdef const uint64_t* words = read_bits(&self.bits, place, n, spare)
        if place + n > self.end:
            kept = max(0, self.end - place)
            words = <uint64_t*>memmove(spare, words, kept // 64 * 8 + 8)
            spare[kept // 64] &= low_bits(kept % 64)
            memset(spare + kept // 64 + 1, 0, (n // 64 - kept // 64) * 8)
        found.bits = Bits(words, n, kernels.count(words, n))
        if found.bits.count and block.rank_at != place:
            block.rank_at, block.rank = place, self.selected_before(place)
        found.rank = block.rank
        if block.rank_at == place:
            block.rank_at, block.rank = place + n, block.rank + found.bits.count
        return True

    cdef Py_ssize_t selected_before(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t own = 0, span = self.mask.size, rank = 0, before = 0, index, found
        for step in range(self.bits.layout.ndim):
            axis = self.bits.layout.axes[step]
            index, place = place // axis.inner, place % axis.inner
            if axis.stride:
                span, own = axis.stride, own + index * axis.stride
                found = self.mask.rank(own) - before
                before += found
            else:
                found = index * (self.mask.rank(own + span) - before)
            rank += found * (axis.inner // span)
        return rank


cdef Selection selection_of(
    HostMask mask, const Traversal* whole, const Traversal* part, Py_ssize_t most
):
    """Along a part of a traversal in C order. Only the first so many places are selected."""
    cdef Selection own = <Selection>_of_mask(Selection.__new__(Selection), mask, whole)
    cdef Py_ssize_t[MAX_AXES] steps
    cdef Py_ssize_t step = 1, low = 0
    # Counting and listing bits takes as long as moving four times their bytes.
    own.end, own.traffic = whole.size, 4 * own.traffic
    while low < own.end and most < selected_in(mask, whole.size):
        middle = low + (own.end - low) // 2
        if own.selected_before(middle) < most:
            low = middle + 1
        else:
            own.end = middle
    if part.tile:
        for axis in reversed(range(whole.ndim)):
            steps[axis], step = step, step * whole.shape[axis]
        begin_layout(&own.places, NULL, 1)
        for index in range(part.ndim):
            follow_axis(&own.places, part, index, steps[part.axis[index]])
        own.run = last_axis(&own.places).length if last_axis(&own.places).stride == 1 else 1
    return own
