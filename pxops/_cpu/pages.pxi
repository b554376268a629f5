# Taking the page faults of a new result in bulk, which halves their cost for small pages.

cdef extern from "pages.h" nogil:
    bint px_is_missing(const char* place)
    void px_populate(const char* place, size_t size)


cdef enum:
    HUGE_PAGE = 2 << 20
    # NumPy asks for huge pages from this size. Only the two ends of such an array have small ones.
    HUGE_ARRAY = 4 << 20
    GRAIN = 64 << 10
    # A small page takes as long to map as this many times its bytes take to copy.
    COST = 10


# The first `head` bytes, and then those from `tail` on.
cdef struct Pages:
    char* data
    Py_ssize_t head, tail


cdef void _populate(Pages* pages, Block* block) noexcept nogil:
    cdef Py_ssize_t middle
    while advance(block, block.end):
        middle = max(block.first, min(block.end, pages.head))
        if block.first < middle:
            px_populate(pages.data + block.first, middle - block.first)
        if middle < block.end:
            px_populate(pages.data + pages.tail + (middle - pages.head), block.end - middle)


cdef bint is_resident(const char* place) noexcept:
    return not px_is_missing(place)


cdef int populate(char* data, Py_ssize_t size) except -1:
    # Memory that malloc reuses has its pages. What it adds comes at the end.
    if is_resident(data + size - GRAIN):
        return 0
    cdef Pages pages = Pages(data, size, size)
    if size >= HUGE_ARRAY:
        pages.head = -<size_t>data % HUGE_PAGE
        pages.tail = size - <size_t>(data + size) % HUGE_PAGE
    size += pages.head - pages.tail
    cdef Work work = Work(size, GRAIN, BLOCK_BYTES, <double>size * <int>COST)
    return run_turns(<Turn>_populate, &pages, work)


def prefault(cnp.ndarray array not None, /):
    populate(cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array))
