cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    # Bits per count.
    SPAN = 16384


cdef class Packed:
    cdef readonly tuple shape
    cdef readonly Py_ssize_t count
    cdef Py_ssize_t size
    # Padded with zeros, and followed by a spare word.
    cdef uint64_t* words
    # How many bits are set before each span, and in all.
    cdef int64_t* ranks
    cdef object storage

    @cython.final
    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil

    @cython.final
    cdef void count_spans(self, Py_ssize_t begin, Py_ssize_t end) noexcept nogil

    @cython.final
    cdef Packed finished(self)


cdef void combine_words(
    char operator, uint64_t* out, const uint64_t* a, const uint64_t* b, Py_ssize_t n
) noexcept nogil
cdef Packed all_false(tuple shape)
cdef Packed reshaped(Packed bits, tuple shape)
cdef Packed unwritten(tuple shape, Py_ssize_t size)
