cimport cython
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from pxops._cpu._blocks cimport Axis, Layout, Traversal
from pxops._cpu._team cimport Block
from pxops._rules._compiled cimport MAX_AXES, PackedMask


cdef struct CountedBits:
    # Padded with zeros, and followed by a spare word.
    uint64_t* words
    # How many bits are set before each span, and in all.
    int64_t* ranks
    Py_ssize_t size


@cython.final
@cython.no_gc
cdef class HostMask(PackedMask):
    cdef CountedBits bits
    # What holds the words and ranks, unless they fit in here.
    cdef object storage
    cdef uint64_t[20] room


# Gives a condition's bits for any stretch of a traversal.
cdef struct Selector:
    # The condition itself, if it is one dense byte for each place.
    const char* bytes
    Py_ssize_t buffer_bytes
    # Bytes read for each place.
    double traffic
    # A packed mask, or no words. `count` places of the traversal are selected.
    CountedBits bits
    Py_ssize_t count
    # The traversal's axes are by turns the mask's own and broadcast ones, of stride 0.
    int ndim
    Axis axes[MAX_AXES]
    # If the last axis repeats each bit at most 64 times: a few bits so repeated, by value.
    uint64_t repeated[256]
    # Or an array, and the bits of 8 bytes that make its element true.
    uint64_t significant
    Layout layout


cdef const uint64_t* dense_bits(condition, Py_ssize_t n, uint64_t* spare) noexcept
cdef int select_packed(Selector* selector, HostMask mask, const Traversal* order) except -1
cdef object select(Selector* selector, condition, const Traversal* order)
cdef const uint64_t* bits_at(
    const Selector* selector, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Block* block
) noexcept nogil
cdef const uint64_t* bits_of(const Selector* selector, Block* block) noexcept nogil
cdef Py_ssize_t rank_of(const Selector* selector, Block* block, Py_ssize_t count) noexcept nogil
cdef Py_ssize_t fold_rows(Traversal* order, HostMask mask, ndarray source) except -1
cdef Py_ssize_t count_all(condition) except -1
