from pxops._cpu._arrays cimport Kind
from pxops._cpu._layout cimport Visit


cdef Visit adder(Kind kind) noexcept
cdef void round_totals(
    char* out, const char* totals, Py_ssize_t n, Kind kind, Py_ssize_t width
) noexcept nogil
