cimport cython
from libc.stdint cimport uint64_t
from numpy cimport ndarray

from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport Box
from pxops._cpu._layout cimport Layout
from pxops._cpu._team cimport Scratch


cdef extern from "broadcast_bits.h" nogil:
    ctypedef struct BroadcastBits "px_broadcast_bits":
        const uint64_t* words
        int ndim
        size_t shape[64]
        size_t stride[64]
        size_t inner[64]

    void px_prepare_bits(BroadcastBits* mask)
    void px_read_bits(uint64_t* out, const BroadcastBits* mask, size_t first, size_t n)


cdef class Selector:
    cdef Py_ssize_t block_bytes
    # Bytes read for each place.
    cdef double traffic
    # The condition itself, if it is one dense byte for each place.
    cdef const char* bytes

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil


@cython.final
cdef class Spread(Selector):
    cdef Packed bits
    cdef BroadcastBits mask
    # How many places of the box are selected.
    cdef Py_ssize_t count

    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil


cdef Spread spread(Packed bits, const Box* box)
cdef Py_ssize_t fold_rows(Box* box, Packed bits, ndarray source) except -1
cdef Spread packed_spread(condition, const Box* box)
cdef Selector selector_for(condition, const Box* box)
cdef Packed pack_all(Selector selector, tuple shape, Py_ssize_t size)
cpdef Packed pack(ndarray array)
cdef Py_ssize_t count_all(ndarray array) except -1
