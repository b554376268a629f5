from libc.stdint cimport uint64_t

from pxops._cpu._layout cimport Layout
from pxops._cpu._masks cimport HostMask
from pxops._cpu._traversal cimport Traversal


# Bits are or-ed into zeroed words, one stretch after another.
cdef struct Writer:
    uint64_t* words
    size_t length


# Where a packed mask keeps each place of a traversal.
cdef struct BitLayout:
    const uint64_t* words
    # Its `data` and strides count bits.
    Layout layout
    # If the last axis repeats each bit at most 64 times: `group` bits so repeated, by value.
    size_t group
    uint64_t repeated[256]


cdef HostMask describe_bits(BitLayout* bits, HostMask mask, const Traversal* order)
cdef const uint64_t* read_bits(
    const BitLayout* bits, Py_ssize_t first, Py_ssize_t n, uint64_t* spare
) noexcept nogil
cdef Writer put_copy(Writer out, const uint64_t* words, size_t first, size_t n) noexcept nogil
