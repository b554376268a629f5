from libc.stdint cimport uint64_t
from numpy cimport dtype as DType, ndarray

from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport Box
from pxops._cpu._isa cimport Operand

cdef enum:
    # At most PX_UNRAVEL_LIMIT, since `indices` unravels whole flat indices.
    SMALL = 16384
    WORDS = SMALL // 64
    # The 64-bit words in 64 of the widest elements.
    CONSTANT_WORDS = 128


cdef bint is_small(Py_ssize_t n, operand) noexcept
cdef bint is_small_or_scalar(Py_ssize_t n, ndarray operand) noexcept
cdef Operand flat_operand(ndarray array, Py_ssize_t n, uint64_t* spare) noexcept
cdef bint can_blend(Py_ssize_t n, condition, ndarray x, ndarray y) noexcept
cdef int blend(condition, ndarray x, ndarray y, ndarray out) except -1
cdef ndarray compress(condition, ndarray source)
cdef bint expand(condition, ndarray source, ndarray background, ndarray out, bint is_exact) noexcept
cdef bint has_few_rows(Packed bits, ndarray array) noexcept
cdef void compress_rows(Packed bits, ndarray source, ndarray out) noexcept
cdef void expand_rows(Packed bits, ndarray source, ndarray out) noexcept
cdef tuple indices(condition, const Box* box, int results, DType dtype)
cdef void copy(ndarray source, ndarray out) noexcept
cdef bint join(tuple pieces, ndarray out) noexcept
cdef Packed pack(ndarray array)
cdef Packed combine(char operator, left, right, Py_ssize_t n, tuple shape)
cdef Py_ssize_t count(ndarray array) noexcept
