"""Any layout as a run of dense blocks, so that one contiguous kernel serves them all."""

from libc.stdlib cimport llabs
from numpy cimport PyArray_BYTES, PyArray_ITEMSIZE, import_array

from pxops._cpu._box cimport box_of, stride_along
from pxops._cpu._plane cimport copy_plane
from pxops._cpu._team cimport BLOCK_BYTES, LARGE_BLOCK_BYTES

import_array()


cdef void begin(Layout* layout, char* data, Py_ssize_t width) noexcept nogil:
    """A single element, to which axes are added from the slowest to the fastest."""
    layout.data, layout.width, layout.ndim = data, width, 1
    layout.shape[0], layout.stride[0], layout.inner[0] = 1, width, 1


cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil:
    cdef int last = layout.ndim - 1, axis
    if length <= 1:
        return
    if layout.shape[last] > 1 and layout.stride[last] != length * stride:
        last += 1
        layout.ndim, layout.shape[last], layout.inner[last] = last + 1, 1, 1
    layout.shape[last] *= length
    layout.stride[last] = stride
    for axis in range(last):
        layout.inner[axis] *= length


cdef void describe(Layout* layout, ndarray array, const Box* box) noexcept:
    cdef int index
    begin(layout, PyArray_BYTES(array), PyArray_ITEMSIZE(array))
    for index in range(box.ndim):
        add_axis(layout, box.shape[index], stride_along(array, box, index))


cdef void describe_flat(Layout* layout, ndarray array) noexcept:
    """An array's own elements in C order."""
    cdef Box box
    box_of(&box, array)
    describe(layout, array, &box)


cdef Py_ssize_t block_bytes_for(const Layout* layout) noexcept:
    cdef int axis
    for axis in range(layout.ndim - 1):
        if 0 < llabs(layout.stride[axis]) < min(64, llabs(layout.stride[layout.ndim - 1])):
            if layout.inner[axis] > BLOCK_BYTES // 64:
                return LARGE_BLOCK_BYTES
    return BLOCK_BYTES


cdef Py_ssize_t long_row(const Layout* layout) noexcept:
    """The length of its dense rows if blocks should end with them, else 0.

    Using such rows where they lie is 1.2 to 1.9 times as fast as gathering them. Shorter ones lose
    to the cost of a block, and of a last word that is not whole.
    """
    cdef int last = layout.ndim - 1
    cdef Py_ssize_t length = layout.shape[last]
    if not last or layout.stride[last] != layout.width:
        return 0
    return length if length * layout.width >= (4000 if length % 64 else 2000) else 0


cdef char* locate(const Layout* layout, Py_ssize_t place) noexcept nogil:
    cdef char* data = layout.data
    cdef int axis
    for axis in range(layout.ndim - 1):
        data += place // layout.inner[axis] * layout.stride[axis]
        place %= layout.inner[axis]
    return data + place * layout.stride[layout.ndim - 1]


cdef char* room(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil:
    """The operand's own memory for these places if they are dense there, else `spare`."""
    cdef int last = layout.ndim - 1
    if layout.stride[last] != layout.width:
        return spare
    if last and first % layout.shape[last] + n > layout.shape[last]:
        return spare
    return locate(layout, first)


cdef char* fetch(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil:
    """These places as a dense block: where they lie, or gathered into `spare`."""
    cdef char* own = room(layout, first, n, NULL)
    if own:
        return own
    walk(layout, layout.data, first, n, spare, layout.width, _gather)
    return spare


cdef Operand operand(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare
) noexcept nogil:
    if is_constant(layout):
        return Operand(fetch(layout, 0, min(n, 64), spare), 0)
    return Operand(fetch(layout, first, n, spare), 64 * layout.width)


cdef void store(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, const char* block
) noexcept nogil:
    """Put a dense block at these places, unless it is there already."""
    if block != room(layout, first, n, NULL):
        walk(layout, layout.data, first, n, block, layout.width, copy_plane)


cdef void _gather(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    copy_plane(block, own, rows, columns, width)


# A part of a walk: `length` steps along `axis`, and all of each later axis.
cdef struct Slab:
    const Layout* layout
    int axis, row_axis
    Py_ssize_t length, width
    Visit visit


cdef void walk(
    const Layout* layout,
    char* data,
    Py_ssize_t first,
    Py_ssize_t n,
    const char* block,
    Py_ssize_t width,
    Visit visit,
) noexcept nogil:
    """Visit these places of an operand at `data`, and of a dense block, in large planes."""
    cdef Slab slab = Slab(layout, 0, 0, 0, width, visit)
    cdef Py_ssize_t index = 0, rest, count
    cdef char* start
    while n:
        slab.axis, rest, start = -1, first, data
        while slab.axis < 0 or rest or layout.inner[slab.axis] > n:
            slab.axis += 1
            index, rest = rest // layout.inner[slab.axis], rest % layout.inner[slab.axis]
            start += index * layout.stride[slab.axis]
        slab.length = min(layout.shape[slab.axis] - index, n // layout.inner[slab.axis])
        slab.row_axis = _row_axis(&slab)
        _visit_planes(&slab, slab.axis, start, <char*>block)
        count = slab.length * layout.inner[slab.axis]
        first, n, block = first + count, n - count, block + count * width


cdef inline Py_ssize_t _length(const Slab* slab, int axis) noexcept nogil:
    return slab.length if axis == slab.axis else slab.layout.shape[axis]


cdef int _row_axis(const Slab* slab) noexcept nogil:
    """The last axis gives the columns. Rows are one that makes a transpose, or the longest."""
    cdef const Layout* layout = slab.layout
    cdef int last = layout.ndim - 1, best = slab.axis, axis
    for axis in range(slab.axis, last):
        if layout.stride[axis] == layout.width < llabs(layout.stride[last]):
            if _length(slab, axis) * layout.shape[last] >= 256:
                return axis
        if _length(slab, axis) >= _length(slab, best):
            best = axis
    return best


cdef void _visit_planes(const Slab* slab, int axis, char* data, char* block) noexcept nogil:
    cdef const Layout* layout = slab.layout
    cdef int last = layout.ndim - 1, down = slab.row_axis
    cdef Py_ssize_t index
    if axis == last:
        slab.visit(
            Plane(data, layout.stride[down], layout.stride[last]),
            Plane(block, layout.inner[down] * slab.width, slab.width),
            1 if down == last else _length(slab, down),
            _length(slab, last),
            slab.width,
        )
        return
    for index in range(1 if axis == down else _length(slab, axis)):
        _visit_planes(
            slab,
            axis + 1,
            data + index * layout.stride[axis],
            block + index * layout.inner[axis] * slab.width,
        )
