cdef enum:
    # Below this, asking the system about a result's pages costs more than 5% of a call.
    POPULATED_BYTES = 512 << 10

cdef bint is_resident(const char* place) noexcept
cdef int populate(char* data, Py_ssize_t size) except -1
