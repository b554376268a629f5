"""Where an array keeps a job's places, and moving a stretch of them to or from a dense block."""

cimport numpy as cnp
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from pxops._cpu._core cimport lowest_bit, word_at
from pxops._cpu._planes cimport copy_plane
from pxops._cpu._traversal cimport stride_along

cnp.import_array()

cdef enum:
    # A plane of fewer elements does not repay a transpose.
    TRANSPOSED_SIZE = 256
    # And one of no more than these costs more to visit than its elements do one by one.
    TINY_PLANE = 16


cdef void begin_layout(Layout* layout, char* data, Py_ssize_t width) noexcept nogil:
    """A single element, to which axes are added from the slowest to the fastest."""
    layout.data, layout.width, layout.ndim = data, width, 1
    layout.axes[0].length, layout.axes[0].stride, layout.axes[0].inner = 1, width, 1


cdef void add_axis(Layout* layout, Py_ssize_t length, Py_ssize_t stride) noexcept nogil:
    cdef int last = layout.ndim - 1, axis
    if length <= 1:
        return
    if layout.axes[last].length > 1 and layout.axes[last].stride != length * stride:
        last += 1
        layout.ndim, layout.axes[last].length, layout.axes[last].inner = last + 1, 1, 1
    layout.axes[last].length *= length
    layout.axes[last].stride = stride
    for axis in range(last):
        layout.axes[axis].inner *= length


cdef void follow_axis(
    Layout* layout, const Traversal* order, int index, Py_ssize_t stride
) noexcept nogil:
    """Add an axis of the traversal, for an operand of that stride along the whole axis."""
    if order.tile:
        layout.data = <char*>(<size_t>layout.data + order.start[index] * stride)
        stride *= order.step[index]
    add_axis(layout, order.shape[index], stride)


cdef void describe(
    Layout* layout, ndarray array, const Traversal* order, Py_ssize_t row_size=1
) noexcept:
    """A place is so many elements. Without `order`, the places are the array's own in C order."""
    cdef int index
    begin_layout(layout, cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array) * row_size)
    if order:
        for index in range(order.ndim):
            follow_axis(layout, order, index, stride_along(array, order, index))
    elif row_size > 1:
        add_axis(layout, cnp.PyArray_SIZE(array) // row_size, layout.width)
    else:
        for index in range(array.ndim):
            add_axis(layout, array.shape[index], array.strides[index])


cdef char* dense_at(const Layout* layout, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """The array's own memory for these places if they are dense there, else NULL."""
    cdef Axis last = last_axis(layout)
    if last.stride != layout.width or (layout.ndim > 1 and first % last.length + n > last.length):
        return NULL
    return layout.data + offset_of(layout, first)


cdef char* gather(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* block) noexcept nogil:
    if not _moved_singly(layout, first, n, block, False):
        walk(layout, layout.data, first, n, block, layout.width, _gather, NULL)
    return block


cdef void scatter(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, const char* block
) noexcept nogil:
    if not _moved_singly(layout, first, n, <char*>block, True):
        walk(layout, layout.data, first, n, block, layout.width, _scatter, NULL)


cdef bint _moved_singly(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* block, bint scatters
) noexcept nogil:
    """If there are many axes, and all are short."""
    cdef Py_ssize_t[MOST_AXES] left
    cdef const Axis* axes = &layout.axes[0]
    cdef int last = layout.ndim - 1, axis
    cdef Py_ssize_t width = layout.width
    for axis in range(layout.ndim):
        if last < 2 or axes[axis].length * axes[last].length > TINY_PLANE:
            return False
        left[axis] = axes[axis].length - 1 - first // axes[axis].inner % axes[axis].length
    cdef char* own = layout.data + offset_of(layout, first)
    for k in range(n):
        _move_one(own, block + k * width, width, scatters)
        axis = last
        while axis and not left[axis]:
            left[axis] = axes[axis].length - 1
            own, axis = own - left[axis] * axes[axis].stride, axis - 1
        own, left[axis] = own + axes[axis].stride, left[axis] - 1
    return True


cdef inline void _move_one(char* own, char* value, Py_ssize_t width, bint scatters) noexcept nogil:
    """Of a size that the compiler knows, a copy is no call."""
    out, source = own if scatters else value, value if scatters else own
    if width == 8:
        memcpy(out, source, 8)
    elif width == 4:
        memcpy(out, source, 4)
    elif width == 1:
        out[0] = source[0]
    else:
        memcpy(out, source, width)


cdef void _gather(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, const void* _context
) noexcept nogil:
    copy_plane(block, own, rows, columns, block.across)


cdef void _scatter(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, const void* _context
) noexcept nogil:
    copy_plane(own, block, rows, columns, block.across)


cdef void move_selected(
    const Layout* layout, Py_ssize_t first, Bits chosen, char* block, bint scatters
) noexcept nogil:
    """As `gather` or `scatter`, for the selected places alone."""
    cdef Axis last = last_axis(layout)
    cdef Py_ssize_t width = layout.width, row = 0, row_end = 0, start, at
    for start in range(0, chosen.n, 64):
        word = word_at(chosen.words, start, chosen.n)
        while word:
            at, word = start + lowest_bit(word), word & (word - 1)
            if at >= row_end:
                row_end = at + last.length - (first + at) % last.length
                row = offset_of(layout, first + at) - at * last.stride
            _move_one(layout.data + (row + at * last.stride), block + at * width, width, scatters)


# A part of a walk: `length` steps along `axis`, and all of each later axis.
cdef struct Slab:
    const Layout* layout
    int axis, row_axis
    Py_ssize_t length, width
    Visit visit
    const void* context


cdef void walk(
    const Layout* layout,
    char* data,
    Py_ssize_t first,
    Py_ssize_t n,
    const char* block,
    Py_ssize_t width,
    Visit visit,
    const void* context,
) noexcept nogil:
    """Visit these places of an operand at `data`, and of a dense block, in large planes."""
    cdef Slab slab = Slab(layout, 0, 0, 0, width, visit, context)
    cdef Py_ssize_t index = 0, rest, count
    cdef char* start
    while n:
        slab.axis, rest, start = -1, first, data
        while slab.axis < 0 or rest or layout.axes[slab.axis].inner > n:
            slab.axis += 1
            index, rest = rest // layout.axes[slab.axis].inner, rest % layout.axes[slab.axis].inner
            start += index * layout.axes[slab.axis].stride
        slab.length = min(layout.axes[slab.axis].length - index, n // layout.axes[slab.axis].inner)
        slab.row_axis = _row_axis(&slab)
        _visit_planes(&slab, slab.axis, start, <char*>block)
        count = slab.length * layout.axes[slab.axis].inner
        first, n, block = first + count, n - count, block + count * width


cdef inline Py_ssize_t _length(const Slab* slab, int axis) noexcept nogil:
    return slab.length if axis == slab.axis else slab.layout.axes[axis].length


cdef int _row_axis(const Slab* slab) noexcept nogil:
    """The last axis gives the columns. Rows are one that makes a transpose, or the longest."""
    cdef const Layout* layout = slab.layout
    cdef int last = layout.ndim - 1, best = slab.axis, axis
    for axis in range(slab.axis, last):
        if layout.axes[axis].stride == layout.width < llabs(layout.axes[last].stride):
            if _length(slab, axis) * layout.axes[last].length >= TRANSPOSED_SIZE:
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
            Plane(data, layout.axes[down].stride, layout.axes[last].stride),
            Plane(block, layout.axes[down].inner * slab.width, slab.width),
            1 if down == last else _length(slab, down),
            _length(slab, last),
            slab.context,
        )
        return
    for index in range(1 if axis == down else _length(slab, axis)):
        _visit_planes(
            slab,
            axis + 1,
            data + index * layout.axes[axis].stride,
            block + index * layout.axes[axis].inner * slab.width,
        )
