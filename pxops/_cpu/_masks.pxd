cimport cython
from libc.stdint cimport int64_t, uint64_t

from pxops._rules._compiled cimport PackedMask

cdef enum:
    # Bits per count.
    SPAN = 16384


@cython.final
@cython.no_gc
cdef class HostMask(PackedMask):
    # Padded with zeros, and followed by a spare word.
    cdef uint64_t* words
    # How many bits are set before each span, and in all.
    cdef int64_t* ranks
    # What holds the words and ranks, unless they fit in here.
    cdef object storage
    cdef uint64_t[20] room
    # The bits' stride along each axis, or None for C order. Only those in C order leave a call.
    cdef list strides

    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil
    cdef void note(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    cdef HostMask finished(self)


cdef HostMask unwritten(tuple shape, Py_ssize_t size)
cdef HostMask copied(const char* source, Py_ssize_t available, tuple shape)
