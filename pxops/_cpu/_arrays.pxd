from libc.stdint cimport uint64_t
from numpy cimport dtype as DType, ndarray, npy_intp

# What an element's bits mean.
cdef enum Kind:
    NO_KERNEL, BOOL, SIGNED, UNSIGNED, HALF, BFLOAT, FLOAT, COMPLEX, TIME

cdef Kind kind_of(DType dtype) noexcept
cdef uint64_t significant_bits(ndarray array) noexcept
cdef ndarray new_array(int ndim, const npy_intp* shape, DType dtype, const npy_intp* strides=*)
cdef ndarray new_fortran_array(int ndim, const npy_intp* shape, DType dtype)
cdef ndarray new_like(value, DType dtype)
cdef ndarray zero_of(DType dtype)
cdef ndarray new_view(ndarray array, int ndim, npy_intp* shape, npy_intp* strides, npy_intp offset)
