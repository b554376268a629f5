"""Masks in host memory: a bit for each element, and a running count for each span."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy, memset
from numpy cimport ndarray, npy_intp

from pxops._cpu._core cimport kernels, low_bits
from pxops._cpu._team cimport PAGE_BYTES, populate
from pxops._rules._compiled cimport PREFAULTED_BYTES, bare, new_array, size_of

cnp.import_array()

cdef object WORD = np.dtype(np.uint64), BYTE = np.dtype(np.uint8)
# So many empty spans save more page faults than zeroing a result first can cost.
cdef double EMPTY_SHARE = 1 / 16.0


@cython.final
@cython.no_gc
cdef class HostMask(PackedMask):
    @property
    def count(self):
        return self.host_count

    @property
    def nbytes(self):
        return 8 * (self.size // 64 + self.size // SPAN + 4)

    def spares_pages(self, double size):
        """Whether it leaves pages alone when it is spread over a result of `size` bytes."""
        cdef Py_ssize_t spans = (self.size + SPAN - 1) // SPAN, empty = 0
        if size >= PAGE_BYTES * min(self.host_count, self.size // 64):
            return True
        for span in range(spans):
            empty += self.ranks[span] == self.ranks[span + 1]
        return empty >= EMPTY_SHARE * spans

    def tobytes(self):
        return (<char*>self.words)[: (self.size + 7) // 8]

    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil:
        """How many bits are set before `place`."""
        cdef Py_ssize_t span = place // SPAN, end = min((span + 1) * SPAN, self.size)
        if place % SPAN <= end - place or not place % SPAN:
            return self.ranks[span] + kernels.count(self.words + span * (SPAN // 64), place % SPAN)
        cdef const uint64_t* word = self.words + place // 64
        after = kernels.count(word, end - place + place % 64) - kernels.count(word, place % 64)
        return self.ranks[span + 1] - after

    cdef void note(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """These bits are written. Counts each span that they complete."""
        cdef Py_ssize_t begin = first - first % SPAN
        if first + n == self.size:
            self.words[self.size // 64] &= low_bits(self.size % 64)
        while begin < (end := min(begin + SPAN, self.size)) <= first + n:
            self.ranks[begin // SPAN + 1] = kernels.count(self.words + begin // 64, end - begin)
            begin = end

    cdef HostMask finished(self):
        """Once every span is counted."""
        cdef Py_ssize_t spans = (self.size + SPAN - 1) // SPAN, span
        for span in range(spans):
            self.ranks[span + 1] += self.ranks[span]
        self.host_count = self.ranks[spans]
        return self


cdef HostMask unwritten(tuple shape, Py_ssize_t size):
    cdef HostMask mask = HostMask.__new__(HostMask)
    cdef npy_intp words = size // 64 + 2, length = words + size // SPAN + 2
    mask.shape, mask.size, mask.words = shape, size, mask.room
    if 8 * length >= PREFAULTED_BYTES:
        mask.storage = new_array(1, &length, WORD)
        mask.words = <uint64_t*>cnp.PyArray_BYTES(<ndarray>mask.storage)
        populate(<char*>mask.words, 8 * length)
    elif <size_t>length > sizeof(mask.room) // 8:
        mask.storage = PyBytes_FromStringAndSize(NULL, 8 * length)
        mask.words = <uint64_t*>PyBytes_AS_STRING(mask.storage)
    mask.ranks = <int64_t*>mask.words + words
    mask.words[words - 2] = mask.words[words - 1] = mask.ranks[0] = 0
    return mask


cdef HostMask copied(const char* source, Py_ssize_t available, tuple shape):
    """From so many bytes, cut or padded with zeros."""
    cdef HostMask mask = unwritten(shape, size_of(shape))
    cdef Py_ssize_t needed = mask.size // 8 + (mask.size % 8 > 0)
    available = min(available, needed)
    memcpy(mask.words, source, available)
    memset(<char*>mask.words + available, 0, needed - available)
    mask.note(0, mask.size)
    return mask.finished()


def from_bytes(ndarray array not None, tuple shape, /):
    cdef ndarray dense = cnp.PyArray_GETCONTIGUOUS(array)
    return copied(cnp.PyArray_BYTES(dense), cnp.PyArray_SIZE(dense), shape)


def to_bytes(bits, /):
    cdef HostMask mask = <HostMask?>bare(bits)
    cdef npy_intp length = (mask.size + 7) // 8
    cdef ndarray out = new_array(1, &length, BYTE)
    memcpy(cnp.PyArray_BYTES(out), mask.words, length)
    return out


def resize(HostMask mask not None, tuple shape, /):
    if size_of(shape) != mask.size:
        return copied(<char*>mask.words, (mask.size + 7) // 8, shape)
    cdef HostMask same = HostMask.__new__(HostMask)
    same.shape, same.size, same.host_count = shape, mask.size, mask.host_count
    same.storage = mask if mask.storage is None else mask.storage
    same.words, same.ranks = mask.words, mask.ranks
    return same
