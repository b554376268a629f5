# Taking the page faults of a new result in bulk, which halves their cost for small pages.

cdef extern from "pages.h" nogil:
    bint px_is_missing(const char* place)
    void px_populate(const char* place, size_t size)


cdef enum:
    HUGE_PAGE = 2 << 20
    # NumPy asks for huge pages from this size. Only the two ends of such an array have small ones.
    HUGE_ARRAY = 4 << 20
    MAPPED_AT_ONCE = 64 << 10
    # A small page takes as long to map as this many times its bytes take to copy.
    COST = 10


@cython.final
cdef class Pages(Job):
    # The first `head` bytes, and then those from `tail` on.
    cdef char* data
    cdef Py_ssize_t head, tail

    cdef void work(self, Block* block) noexcept nogil:
        while advance(block):
            middle = max(block.first, min(block.end, self.head))
            if block.first < middle:
                px_populate(self.data + block.first, middle - block.first)
            if middle < block.end:
                px_populate(self.data + self.tail + (middle - self.head), block.end - middle)


cdef bint is_resident(const char* place) noexcept:
    return not px_is_missing(place)


cdef int populate(char* data, Py_ssize_t size) except -1:
    # Memory that malloc reuses has its pages. What it adds comes at the end.
    if is_resident(data + size - MAPPED_AT_ONCE):
        return 0
    cdef Pages job = Pages.__new__(Pages)
    job.data, job.head, job.tail = data, size, size
    if size >= HUGE_ARRAY:
        job.head = -<size_t>data % HUGE_PAGE
        job.tail = size - <size_t>(data + size) % HUGE_PAGE
    job.total = job.length = size + job.head - job.tail
    job.grain, job.traffic = MAPPED_AT_ONCE, <double>job.total * <int>COST
    return job.run()


def prefault(cnp.ndarray array not None, /):
    populate(cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array))
