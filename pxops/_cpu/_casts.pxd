cimport cython
from numpy cimport dtype as DType

from pxops._cpu._layout cimport Layout

cdef extern from "numpy/npy_math.h":
    enum:
        NPY_FPE_DIVIDEBYZERO, NPY_FPE_OVERFLOW, NPY_FPE_UNDERFLOW, NPY_FPE_INVALID


@cython.no_gc
cdef class Cast:
    cdef Py_ssize_t source_width, width
    cdef bint needs_gil

    cdef void convert(self, char* out, const char* values, Py_ssize_t n, char* spare) noexcept nogil
    cdef void read(
        self, const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* out, char* spare,
        Py_ssize_t spare_bytes,
    ) noexcept nogil
    cdef int report(self) except -1


# These give None where no cast is needed.
cdef Cast cast_between(DType source, DType dtype)
cdef Cast rounding_between(DType totals, DType dtype)

cdef int taken_errors() noexcept nogil
cdef int report_errors(const char* operation, int errors) except -1
