# Reordering a packed mask whose bits run along another axis than the traversal, 64 by 64 at a time.

cdef inline void _swap_corners(uint64_t* lines, size_t half, uint64_t keep) noexcept nogil:
    cdef size_t start, i
    for start in range(32 // half):
        for i in range(2 * half * start, 2 * half * start + half):
            changed = (lines[i] >> half ^ lines[i + half]) & keep
            lines[i] ^= changed << half
            lines[i + half] ^= changed


cdef void _transpose_square(uint64_t* lines) noexcept nogil:
    _swap_corners(lines, 32, 0x00000000FFFFFFFFULL)
    _swap_corners(lines, 16, 0x0000FFFF0000FFFFULL)
    _swap_corners(lines, 8, 0x00FF00FF00FF00FFULL)
    _swap_corners(lines, 4, 0x0F0F0F0F0F0F0F0FULL)
    _swap_corners(lines, 2, 0x3333333333333333ULL)
    _swap_corners(lines, 1, 0x5555555555555555ULL)


# Three groups of axes. The bits of `rows` are consecutive in the source, and its strides are the
# result's; for `columns` it is the other way round. All others count squares.
cdef struct Transposition:
    Layout rows, columns, squares_in, squares_out
    Py_ssize_t row_count, column_count, square_count


cdef bint _plan_transposition(
    Transposition* plan, const Layout* source, const Layout* out
) noexcept:
    """Whether both groups are long enough for it to pay. The layouts have the same axes."""
    cdef bint[MOST_AXES] is_taken
    cdef int[MOST_AXES] rows
    cdef int axis, first_column = source.ndim, count = 0
    plan.row_count = plan.column_count = plan.square_count = 1
    for axis in reversed(range(source.ndim)):
        is_taken[axis] = not source.axes[axis].stride
        if not is_taken[axis] and source.axes[axis].stride != 1 and plan.column_count < 64:
            if out.axes[axis].stride == plan.column_count:
                is_taken[axis], first_column = True, axis
                plan.column_count *= source.axes[axis].length
    for _ in range(source.ndim):
        for axis in range(source.ndim):
            if not is_taken[axis] and source.axes[axis].stride == plan.row_count < 64:
                is_taken[axis], rows[count], count = True, axis, count + 1
                plan.row_count *= source.axes[axis].length
    begin_layout(&plan.rows, NULL, 1)
    begin_layout(&plan.columns, NULL, 1)
    begin_layout(&plan.squares_in, source.data, 1)
    begin_layout(&plan.squares_out, NULL, 1)
    for place in reversed(range(count)):
        add_axis(&plan.rows, out.axes[rows[place]].length, out.axes[rows[place]].stride)
    for axis in range(source.ndim):
        own = source.axes[axis]
        if axis >= first_column and own.stride:
            add_axis(&plan.columns, own.length, own.stride)
        elif not is_taken[axis]:
            add_axis(&plan.squares_in, own.length, own.stride)
            add_axis(&plan.squares_out, own.length, out.axes[axis].stride)
            plan.square_count *= own.length
    return min(plan.row_count, plan.column_count) > NARROW


cdef void _transpose_bits(
    const Transposition* plan, uint64_t* out, const uint64_t* source
) noexcept nogil:
    cdef uint64_t[64] lines
    cdef size_t[64] sources, targets
    cdef Py_ssize_t column, row, rows, columns, i
    for column in range(0, plan.column_count, 64):
        columns = min(plan.column_count - column, 64)
        for i in range(columns):
            sources[i] = <size_t>plan.squares_in.data + offset_of(&plan.columns, column + i)
        for row in range(0, plan.row_count, 64):
            rows = min(plan.row_count - row, 64)
            for i in range(rows):
                targets[i] = offset_of(&plan.rows, row + i) + column
            for square in range(plan.square_count):
                start = offset_of(&plan.squares_in, square) + row
                for i in range(64):
                    lines[i] = _take(source, sources[i] + start, rows) if i < columns else 0
                _transpose_square(lines)
                start = offset_of(&plan.squares_out, square)
                for i in range(rows):
                    place = targets[i] + start
                    out[place // 64] |= lines[i] << place % 64
                    out[place // 64 + 1] |= lines[i] >> 1 >> (63 - place % 64)


cdef HostMask _straightened(HostMask mask, Layout* layout):
    """A copy with the bits in the layout's order if that pays, and the layout changed to suit."""
    cdef Transposition plan
    cdef Layout dense
    cdef Py_ssize_t size = 1
    if layout.ndim == 1 or layout.axes[layout.ndim - 1].stride == 1:
        return mask
    for axis in reversed(range(layout.ndim)):
        own = layout.axes[axis]
        dense.axes[axis] = Axis(own.length, size if own.stride else 0, own.inner)
        size *= own.length if own.stride else 1
    if not _plan_transposition(&plan, layout, &dense):
        return mask
    cdef HostMask copy = _unwritten(mask.shape, size)
    with nogil:
        memset(copy.bits.words, 0, size // 64 * 8)
        _transpose_bits(&plan, copy.bits.words, mask.bits.words)
        _count_spans(&copy.bits, 0, size)
    ndim = layout.ndim
    begin_layout(layout, NULL, 1)
    for axis in range(ndim):
        add_axis(layout, dense.axes[axis].length, dense.axes[axis].stride)
    return _finished(copy)
