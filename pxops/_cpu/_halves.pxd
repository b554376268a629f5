from libc.stdint cimport uint16_t

from pxops._cpu._arrays cimport Kind


cdef char* widened(const char* halves, Py_ssize_t n, Kind kind, char* out) noexcept nogil
cdef uint16_t narrowed(double value, Kind kind) noexcept nogil
