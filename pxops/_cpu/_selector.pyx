"""Selectors give a condition's bits for any stretch of a box. Packing runs one from end to end."""

cimport cython
from numpy cimport PyArray_ITEMSIZE, import_array

from pxops._cpu._arrays cimport significant_bits
from pxops._cpu._bits cimport combine_words, unwritten
from pxops._cpu._box cimport MAX_AXES, box_of, box_of_shape, in_memory_order, stride_along
from pxops._cpu._isa cimport kernels, width_index
from pxops._cpu._layout cimport block_bytes_for, describe, fetch, is_dense
from pxops._cpu._team cimport BITS, BLOCK_BYTES, CONDITION, FIRST, Job, buffer, fetch_add

import_array()

# Longer rows are cut into blocks like elements, so that a few of them still fill the threads.
cdef Py_ssize_t MAX_ROW_BYTES = 256 << 10


cdef class Selector:
    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        """Where the bits lie, or made in `spare`. At most `block_bytes` of them."""
        return NULL


@cython.final
cdef class Truth(Selector):
    """The truthiness of an array."""

    cdef ndarray array
    cdef Layout layout
    cdef uint64_t significant

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        cdef Py_ssize_t width = self.layout.width, done = 0, part
        while done < n:
            part = n if is_dense(&self.layout) else min(n - done, scratch.block_bytes // width)
            kernels.pack[width_index(width)](
                spare + done // 64,
                fetch(&self.layout, first + done, part, buffer(scratch, CONDITION)),
                part,
                self.significant,
            )
            done += part
        return spare


cdef Truth _truth(ndarray array, const Box* box):
    cdef Truth self = Truth.__new__(Truth)
    describe(&self.layout, array, box)
    self.array, self.significant = array, significant_bits(array)
    self.block_bytes, self.traffic = block_bytes_for(&self.layout), self.layout.width
    if self.layout.width == 1 and is_dense(&self.layout):
        self.bytes = self.layout.data
    return self


@cython.final
cdef class Spread(Selector):
    """Packed bits, broadcast to a box."""

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        cdef int last = self.mask.ndim - 1
        cdef size_t own = first % self.mask.shape[last] if last else first
        # Own and broadcast axes alternate, so an axis before an own last one only repeats it.
        if last <= 1 and self.mask.stride[last] and own % 64 == 0:
            if own + n <= self.mask.shape[last]:
                return self.mask.words + own // 64
        px_read_bits(spare, &self.mask, first, n)
        return spare

    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil:
        """How many places before this one are selected."""
        cdef Py_ssize_t own = 0, span = self.bits.size, rank = 0, index, found
        cdef Py_ssize_t inner, stride
        cdef int axis
        for axis in range(self.mask.ndim):
            inner, stride = self.mask.inner[axis], self.mask.stride[axis]
            index, place = place // inner, place % inner
            if stride:
                span = stride
                found = self.bits.rank(own + index * stride) - self.bits.rank(own)
                own += index * stride
            else:
                found = index * (self.bits.rank(own + span) - self.bits.rank(own))
            rank += found * (inner // span)
        return rank


cdef Spread _spread(Packed bits, const Box* box, const bint* is_own):
    """`is_own` tells, for each axis of the box, whether the bits vary along it."""
    cdef Spread self = Spread.__new__(Spread)
    cdef BroadcastBits* mask = &self.mask
    cdef Py_ssize_t span = bits.size
    cdef int index
    self.bits, self.block_bytes, self.traffic = bits, BLOCK_BYTES, 0.125
    if box.size == 0:
        return self
    self.count = bits.count * (box.size // bits.size)
    mask.words, mask.ndim, mask.shape[0] = bits.words, 1, 1
    for index in range(box.ndim):
        if box.shape[index] == 1:
            continue
        if mask.shape[mask.ndim - 1] > 1 and is_own[index] != (mask.stride[mask.ndim - 1] != 0):
            mask.shape[mask.ndim] = 1
            mask.ndim += 1
        mask.shape[mask.ndim - 1] *= box.shape[index]
        if is_own[index]:
            span //= box.shape[index]
            mask.stride[mask.ndim - 1] = span
    px_prepare_bits(mask)
    return self


cdef Spread spread(Packed bits, const Box* box):
    """The box is in C order. It may lack trailing axes along which the bits do not vary."""
    cdef bint[MAX_AXES] is_own
    cdef int index, own
    for index in range(box.ndim):
        own = index - (box.all_axes - len(bits.shape))
        is_own[index] = own >= 0 and bits.shape[own] != 1
    return _spread(bits, box, is_own)


cdef Py_ssize_t fold_rows(Box* box, Packed bits, ndarray source) except -1:
    """Drop the dense trailing axes that the mask takes whole, and return their size in bytes."""
    cdef Py_ssize_t row = PyArray_ITEMSIZE(source), length
    cdef int own
    while box.ndim:
        own, length = box.ndim - 1 - (box.all_axes - len(bits.shape)), box.shape[box.ndim - 1]
        if length > 1 and (
            (own >= 0 and bits.shape[own] != 1)
            or stride_along(source, box, box.ndim - 1) != row
            or row * length > MAX_ROW_BYTES
        ):
            break
        box.ndim, box.size, row = box.ndim - 1, box.size // length, row * length
    return row


cdef Spread packed_spread(condition, const Box* box):
    """An array is packed first, each of its elements once."""
    if isinstance(condition, Packed):
        return spread(<Packed>condition, box)
    cdef bint[MAX_AXES] is_own
    cdef Box own = box[0]
    cdef int index
    own.size = min(box.size, 1)
    for index in range(box.ndim):
        is_own[index] = stride_along(condition, box, index) != 0
        own.shape[index] = box.shape[index] if is_own[index] else 1
        own.size *= own.shape[index]
    return _spread(pack_all(_truth(condition, &own), None, own.size), box, is_own)


cdef Selector selector_for(condition, const Box* box):
    """An array that is not broadcast is packed block by block, as it is needed."""
    cdef int index
    if isinstance(condition, Packed):
        return spread(<Packed>condition, box)
    for index in range(box.ndim):
        if box.shape[index] > 1 and not stride_along(condition, box, index):
            return packed_spread(condition, box)
    return _truth(condition, box)


@cython.final
cdef class Combination(Selector):
    cdef Spread left, right
    cdef char operator

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        cdef const uint64_t* a = self.left.read(first, n, <uint64_t*>buffer(scratch, BITS), scratch)
        cdef const uint64_t* b = a
        if self.operator != c"~":
            b = self.right.read(first, n, <uint64_t*>buffer(scratch, FIRST), scratch)
        combine_words(self.operator, spare, a, b, n)
        return spare


@cython.final
cdef class Pack(Job):
    """The selector makes its bits in place, and writes no word beyond them."""

    cdef Selector selector
    cdef Packed bits

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t n
        while begin < end:
            n = min(end - begin, self.block_bytes)
            self.selector.read(begin, n, self.bits.words + begin // 64, scratch)
            self.bits.count_spans(begin, begin + n)
            begin += n


cdef Packed pack_all(Selector selector, tuple shape, Py_ssize_t size):
    cdef Pack job = Pack.__new__(Pack)
    job.selector, job.bits, job.block_bytes = selector, unwritten(shape, size), selector.block_bytes
    job.run(size, job.block_bytes, size * selector.traffic)
    return job.bits.finished()


@cython.final
cdef class Count(Job):
    cdef Selector selector
    cdef Py_ssize_t total

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef uint64_t* spare = <uint64_t*>buffer(scratch, BITS)
        cdef Py_ssize_t n, found = 0
        while begin < end:
            n = min(end - begin, self.block_bytes)
            found += kernels.count(self.selector.read(begin, n, spare, scratch), n)
            begin += n
        fetch_add(&self.total, found)


cdef Py_ssize_t count_all(ndarray array) except -1:
    cdef Count job = Count.__new__(Count)
    cdef Box box
    in_memory_order(&box, array)
    job.selector = selector_for(array, &box)
    if isinstance(job.selector, Spread):
        return (<Spread>job.selector).count
    job.block_bytes = job.selector.block_bytes
    job.run(box.size, job.block_bytes, box.size * job.selector.traffic)
    return job.total


cpdef Packed pack(ndarray array):
    cdef Box box
    box_of(&box, array)
    return pack_all(_truth(array, &box), (<object>array).shape, box.size)


def combine(str operator, Packed left, Packed right, tuple shape):
    cdef Combination both = Combination.__new__(Combination)
    cdef Box box
    box_of_shape(&box, shape)
    both.left, both.right, both.operator = spread(left, &box), spread(right, &box), ord(operator)
    both.block_bytes, both.traffic = BLOCK_BYTES, 0.375
    return pack_all(both, shape, box.size)


def invert(Packed bits):
    return combine("~", bits, bits, bits.shape)
