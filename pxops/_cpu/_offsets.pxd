cimport cython
from libc.stdint cimport uint16_t
from numpy cimport ndarray

from pxops._cpu._layout cimport Layout
from pxops._cpu._team cimport Block, Job
from pxops._cpu._traversal cimport Traversal

cdef enum:
    # The offsets of so many places stay in the first level of cache.
    MOST_LOCATED = 1024
    # In an array of this size, places are asked for ahead.
    UNCACHED_BYTES = 1 << 20


# Of some places: the bytes from the array's `data` to each one's element, and which of them have
# an index that points nowhere. Such an index counts as 0, so every offset is safe to follow.
cdef struct Located:
    Py_ssize_t* offsets
    uint16_t* strays
    Py_ssize_t stray_count


# n places with dense indices of `width` bytes, which are good if they are below `length`. Place k
# lies `base + k * step` bytes into the array, and as far along the picked axis as its index says.
cdef struct Line:
    char* indices
    Py_ssize_t width, n
    size_t length
    Py_ssize_t base, step


@cython.final
@cython.no_gc
cdef class Offsets:
    # Where the array keeps each place if all indices are 0, or else its own elements in C order.
    cdef Layout layout
    cdef bint is_flat, has_strays
    # No offset lies outside these.
    cdef Py_ssize_t lowest, highest
    # Unless it is 0: after so many places the offsets repeat, a step along the first axis further.
    cdef Py_ssize_t period
    cdef object last_pick
    cdef Py_ssize_t offsets, strays, gathered, converted
    # The picked axis, if there is one whose places make lines. Otherwise 0.
    cdef Py_ssize_t length, stride

    cdef Located locate(self, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil
    cdef Line line_from(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil


cdef Offsets offsets_into(Job job, ndarray array, tuple picks, str mode, const Traversal* order)
cdef Py_ssize_t fold_picked_rows(
    Traversal* order, tuple picks, ndarray a, ndarray b, Py_ssize_t most
) except -1
