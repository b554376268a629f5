from numpy cimport ndarray

from pxops._cpu._box cimport Box
from pxops._cpu._layout cimport Layout
from pxops._cpu._selector cimport Selector, Spread
from pxops._cpu._team cimport Job, Scratch


cdef class Producer:
    # Keeps alive the memory that its layouts point to.
    cdef object arrays
    cdef Py_ssize_t width, block_bytes
    # Bytes read for each place.
    cdef double traffic
    # Whether it needs no scratch and gains from long blocks, as memcpy and memset do.
    cdef bint is_unbuffered
    # The `long_row` of an operand.
    cdef Py_ssize_t row

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil


cdef class Write(Job):
    cdef Producer producer
    cdef Layout out
    cdef Py_ssize_t start, block, row
    cdef bint streams

    cdef int run_from(self, Py_ssize_t start, Py_ssize_t end) except -1


cdef Producer reading(ndarray source, const Box* box)
cdef Producer blending(Selector selector, ndarray x, ndarray y, const Box* box)
cdef Producer expanding(Spread selector, ndarray source, ndarray background, const Box* box)
cdef Write writing(Producer producer, ndarray out, const Box* box, bint streams=*)
cdef int write(Producer producer, ndarray out, const Box* box) except -1
cdef int write_both(Write first, Write second, Py_ssize_t size) except -1
cdef bint is_worth_streaming(ndarray x, ndarray y, ndarray out) noexcept

cpdef void copy(ndarray source, ndarray out) except *
cpdef void blend(condition, ndarray x, ndarray y, ndarray out) except *
