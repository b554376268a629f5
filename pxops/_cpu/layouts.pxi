# Any layout as a run of dense blocks, so that one vector step serves them all.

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


cdef inline void follow_axis(
    Layout* layout, const Traversal* order, int index, Py_ssize_t stride
) noexcept nogil:
    """Add an axis of the traversal, for an operand of that stride along the whole axis."""
    if order.tile:
        layout.data = <char*>(<size_t>layout.data + order.start[index] * stride)
        stride *= order.step[index]
    add_axis(layout, order.shape[index], stride)


cdef void describe(Layout* layout, ndarray array, const Traversal* order) noexcept:
    cdef int index
    begin_layout(layout, cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array))
    for index in range(order.ndim):
        follow_axis(layout, order, index, stride_along(array, order, index))


cdef void describe_flat(Layout* layout, ndarray array) noexcept:
    """An array's own elements in C order."""
    begin_layout(layout, cnp.PyArray_BYTES(array), cnp.PyArray_ITEMSIZE(array))
    for axis in range(array.ndim):
        add_axis(layout, array.shape[axis], array.strides[axis])


cdef Py_ssize_t buffer_bytes_for(const Layout* layout) noexcept:
    cdef Py_ssize_t least = min(64, llabs(layout.axes[layout.ndim - 1].stride))
    for axis in range(layout.ndim - 1):
        if 0 < llabs(layout.axes[axis].stride) < least:
            if layout.axes[axis].inner > BLOCK_BYTES // 64:
                return LARGE_BLOCK_BYTES
    return buffer_for_width(layout.width)


cdef Py_ssize_t long_row(const Layout* layout) noexcept:
    """The length of its dense rows if blocks should end with them, else 0.

    Using such rows where they lie is 1.2 to 1.9 times as fast as gathering them. Shorter ones lose
    to the cost of a block, and of a last word that is not whole.
    """
    cdef int last = layout.ndim - 1
    cdef Py_ssize_t length = layout.axes[last].length
    if not last or layout.axes[last].stride != layout.width:
        return 0
    return length if length * layout.width >= (4000 if length % 64 else 2000) else 0


cdef Py_ssize_t offset_of(const Layout* layout, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t offset = 0
    for axis in range(layout.ndim - 1):
        offset += place // layout.axes[axis].inner * layout.axes[axis].stride
        place %= layout.axes[axis].inner
    return offset + place * layout.axes[layout.ndim - 1].stride


cdef char* room(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil:
    """The operand's own memory for these places if they are dense there, else `spare`."""
    cdef int last = layout.ndim - 1
    if layout.axes[last].stride != layout.width:
        return spare
    if last and first % layout.axes[last].length + n > layout.axes[last].length:
        return spare
    return locate(layout, first)


cdef char* fetch(const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare) noexcept nogil:
    """These places as a dense block: where they lie, or gathered into `spare`."""
    cdef char* own = room(layout, first, n, NULL)
    if own:
        return own
    walk(layout, layout.data, first, n, spare, layout.width, _gather, NULL)
    return spare


cdef void store(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, const char* block
) noexcept nogil:
    """Put a dense block at these places, unless it is there already."""
    if block != room(layout, first, n, NULL):
        walk(layout, layout.data, first, n, block, layout.width, scatter, NULL)


cdef void _gather(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, const void* _context
) noexcept nogil:
    copy_plane(block, own, rows, columns, block.across)


cdef void scatter(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, const void* _context
) noexcept nogil:
    copy_plane(own, block, rows, columns, block.across)


cdef void move_selected(
    const Layout* layout,
    Py_ssize_t first,
    Py_ssize_t n,
    const uint64_t* bits,
    Plane values,
    bint stores,
) noexcept nogil:
    """Between a row of values and those of these places whose bit is set, one by one."""
    cdef char* own = room(layout, first, n, NULL) if stores else NULL
    if own:
        kernels.expand_rows(own, bits, values.data, values.across, layout.width, n)
        return
    for start in range(0, n, 64):
        word = word_at(bits, start, n)
        while word:
            own = locate(layout, first + start + lowest_bit(word))
            memcpy(own if stores else values.data, values.data if stores else own, layout.width)
            values.data, word = values.data + values.across, word & (word - 1)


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
            if _length(slab, axis) * layout.axes[last].length >= 256:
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
