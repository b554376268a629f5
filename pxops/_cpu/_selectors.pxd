cimport cython
from libc.stdint cimport uint64_t
from numpy cimport dtype as DType

from pxops._cpu._bits cimport BitLayout
from pxops._cpu._core cimport Bits
from pxops._cpu._layout cimport Layout
from pxops._cpu._masks cimport HostMask
from pxops._cpu._operands cimport Operand
from pxops._cpu._team cimport Block
from pxops._cpu._traversal cimport Traversal


# Gives a condition's bits for the blocks of a job.
@cython.no_gc
cdef class Selector(Operand):
    # The condition itself, if it is one dense byte for each place.
    cdef const char* bytes
    cdef Py_ssize_t spare_bits

    cdef const uint64_t* words_of(self, Block* block, uint64_t* wanted=*) noexcept nogil
    cdef Bits bits_of(self, Block* block) noexcept nogil


@cython.no_gc
cdef class MaskSelector(Selector):
    cdef HostMask mask
    cdef BitLayout bits


# A run of a block's places, `at` so far into it, whose selected ones follow `rank` others.
cdef struct Found:
    Bits bits
    Py_ssize_t at, rank


# Also knows where the selected places stand among all that the mask selects, in C order.
@cython.final
@cython.no_gc
cdef class Selection(MaskSelector):
    # In tiles: each place's index in C order, and how many of those are consecutive.
    cdef Layout places
    cdef Py_ssize_t run
    # Nothing is selected from this index on.
    cdef Py_ssize_t end

    cdef bint next_run(self, Block* block, Found* found) noexcept nogil
    cdef Py_ssize_t selected_before(self, Py_ssize_t place) noexcept nogil


cdef Selector selector_of(condition, const Traversal* order)
cdef Selection selection_of(
    HostMask mask, const Traversal* whole, const Traversal* part, Py_ssize_t most
)
cdef uint64_t significant_bits(DType dtype) noexcept


cdef inline Py_ssize_t selected_in(HostMask mask, Py_ssize_t size) noexcept:
    """When it is broadcast to so many places."""
    if size == mask.size:
        return mask.host_count
    return mask.host_count * (size // mask.size) if size else 0
