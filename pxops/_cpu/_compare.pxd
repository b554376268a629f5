from numpy cimport dtype as DType, ndarray

from pxops._cpu._bits cimport Packed


cpdef bint has_loop(DType dtype) noexcept
cpdef Packed compare_alike(ndarray x, list tests, tuple shape)
