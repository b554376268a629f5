from numpy cimport dtype as DType, ndarray


cdef bint is_small(Py_ssize_t n, operand) noexcept
cdef bint is_small_or_scalar(Py_ssize_t n, ndarray operand) noexcept
cdef void blend(condition, ndarray x, ndarray y, ndarray out) noexcept
cdef ndarray compress(condition, ndarray source)
cdef bint expand(condition, ndarray source, ndarray background, ndarray out, bint is_exact) noexcept
cdef ndarray indices(condition, Py_ssize_t n, DType dtype)
cdef Py_ssize_t count(ndarray array) noexcept
