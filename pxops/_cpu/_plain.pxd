from numpy cimport dtype as DType, ndarray

from pxops._cpu._box cimport Box


cdef bint is_plain(value) noexcept
cdef bint is_like(value, DType dtype) noexcept
cdef object as_condition(value, Box* box)
cdef ndarray as_operand(value, DType dtype)
cdef bint as_axis(value, int ndim, int* axis) noexcept
cdef bint is_possible(Box* box) noexcept
cdef bint widen(Box* box, operand) noexcept
cdef bint fills(const Box* box, operand) noexcept
cdef bint fits(const Box* box, operand) noexcept
cdef bint repeats(operand) noexcept
cdef bint runs_in_c_order(operand) noexcept
cdef bint is_fit_out(out, const Box* box, DType dtype) noexcept
cdef bint is_apart(ndarray out, operand) noexcept
cdef bint is_apart_or_same(ndarray out, operand) noexcept
