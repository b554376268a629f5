"""Reading any stretch of a packed mask under another layout: broadcast, or with axes reordered."""

from libc.string cimport memcpy, memset

from pxops._cpu._core cimport low_bits
from pxops._cpu._layout cimport Axis, add_axis, begin_layout, follow_axis, last_axis, offset_of
from pxops._cpu._masks cimport unwritten
from pxops._cpu._traversal cimport MOST_AXES

cdef enum:
    # The longest step at which eight bits lie within a word.
    NARROW = 8


cdef HostMask describe_bits(BitLayout* bits, HostMask mask, const Traversal* order):
    """Keep what it returns alive. The traversal may lack trailing axes that the mask lacks."""
    cdef Layout* layout = &bits.layout
    cdef Py_ssize_t[MOST_AXES] strides
    cdef Py_ssize_t step = 1, ndim = len(mask.shape), length
    begin_layout(layout, NULL, 1)
    if not order.size or (order.size == mask.size and order.is_c_order and mask.strides is None):
        layout.axes[0].length = order.size
    elif mask.host_count in (0, mask.size) and not order.is_c_order:
        layout.axes[0] = Axis(order.size, 0, 1)
    else:
        for axis in reversed(range(ndim)):
            length = mask.shape[axis]
            stride = step if mask.strides is None else <Py_ssize_t>mask.strides[axis]
            strides[axis] = stride if length > 1 else 0
            step *= length
        for index in range(order.ndim):
            own = order.axis[index] - (order.all_axes - ndim)
            follow_axis(layout, order, index, strides[own] if own >= 0 else 0)
        mask = _straightened(mask, layout)
    bits.words = mask.words
    _tabulate_repeats(bits, mask.size)
    return mask


cdef const uint64_t* read_bits(
    const BitLayout* bits, Py_ssize_t first, Py_ssize_t n, uint64_t* spare
) noexcept nogil:
    """Where they lie, or made in `spare`, which has two words more than they need."""
    cdef const Layout* layout = &bits.layout
    cdef Axis last = last_axis(layout)
    if last.stride == 1 and (layout.ndim == 1 or first % last.length + n <= last.length):
        own = <size_t>layout.data + offset_of(layout, first)
        if own % 64 == 0:
            return bits.words + own // 64
    memset(spare, 0, (n // 64 + 2) * 8)
    _put_axes(Writer(spare, 0), bits, 0, <size_t>layout.data, first, n)
    return spare


cdef inline uint64_t _take(const uint64_t* words, size_t first, size_t n) noexcept nogil:
    cdef const uint64_t* at = words + first // 64
    return (at[0] >> first % 64 | at[1] << 1 << (63 - first % 64)) & low_bits(n)


cdef inline void _put(Writer* out, uint64_t bits, size_t n) noexcept nogil:
    cdef uint64_t* at = out.words + out.length // 64
    at[0] |= bits << out.length % 64
    at[1] = bits >> 1 >> (63 - out.length % 64)
    out.length += n


cdef Writer put_copy(Writer out, const uint64_t* words, size_t first, size_t n) noexcept nogil:
    cdef size_t done
    for done in range(0, n, 64):
        _put(&out, _take(words, first + done, min(n - done, 64U)), min(n - done, 64U))
    return out


cdef Writer _put_constant(Writer out, bint bit, size_t n) noexcept nogil:
    cdef size_t head = min(n, 64 - out.length % 64)
    if not bit:
        return Writer(out.words, out.length + n)
    _put(&out, low_bits(head), head)
    memset(out.words + out.length // 64, 0xFF, (n - head) // 64 * 8)
    out.length += (n - head) // 64 * 64
    _put(&out, low_bits((n - head) % 64), (n - head) % 64)
    return out


# Eight bits that lie `step` apart are brought together, or spread out, in three shifts.
cdef struct Comb:
    size_t step
    uint64_t ones, pairs, fours


cdef inline Comb _comb(size_t step) noexcept nogil:
    cdef uint64_t halves = 1 + (1ULL << 4 * step), quarters = halves + (halves << 2 * step)
    return Comb(step, quarters | quarters << step, 3 * quarters, 15 * halves)


cdef inline uint64_t _take_spaced(
    const uint64_t* words, size_t first, size_t n, Comb comb
) noexcept nogil:
    cdef uint64_t bits = _take(words, first, (n - 1) * comb.step + 1) & comb.ones
    bits = (bits | bits >> (comb.step - 1)) & comb.pairs
    bits = (bits | bits >> 2 * (comb.step - 1)) & comb.fours
    return (bits | bits >> 4 * (comb.step - 1)) & 255


cdef inline uint64_t _spread(uint64_t bits, Comb comb) noexcept nogil:
    bits = (bits | bits << 4 * (comb.step - 1)) & comb.fours
    bits = (bits | bits << 2 * (comb.step - 1)) & comb.pairs
    return (bits | bits << (comb.step - 1)) & comb.ones


cdef Writer _put_woven(
    Writer out, const uint64_t* words, size_t first, Axis rows, Axis columns
) noexcept nogil:
    """Up to eight columns, eight rows at a time if their bits lie close together."""
    cdef size_t batch = 8 if rows.stride <= NARROW else 1, row = 0, n
    cdef Comb down = _comb(rows.stride if batch > 1 else 1), across = _comb(columns.length)
    cdef uint64_t bits
    while row < <size_t>rows.length:
        bits, n = 0, min(rows.length - row, batch)
        for column in range(columns.length):
            start = first + row * rows.stride + column * columns.stride
            own = _take(words, start, n) if down.step == 1 else _take_spaced(words, start, n, down)
            bits |= (_spread(own, across) if columns.length > 1 else own) << column
        _put(&out, bits, n * columns.length)
        row += n
    return out


cdef void _tabulate_repeats(BitLayout* mask, size_t size) noexcept:
    cdef size_t times = last_axis(&mask.layout).length, bit, known, lower
    cdef bint repeats = mask.layout.ndim > 1 and not last_axis(&mask.layout).stride
    mask.group = min(8U, 64 // times, size) if repeats else 0
    mask.repeated[0] = 0
    for bit in range(mask.group):
        known = 1U << bit
        for lower in range(known):
            mask.repeated[known + lower] = mask.repeated[lower] | low_bits(times) << bit * times


cdef Writer _put_repeated(Writer out, const BitLayout* mask, size_t first, size_t n) noexcept nogil:
    cdef size_t group = mask.group, done = 0, count, i
    cdef size_t times = last_axis(&mask.layout).length
    cdef const uint64_t* words = mask.words
    cdef uint64_t own
    cdef char* start
    while done < n:
        # Single bits lead to the start of a byte. From there, eight bits make whole bytes.
        count = 1 if not group or (out.length % 8 and done < 8) else min(group, n - done)
        if not group:
            out = _put_constant(out, _take(words, first + done, 1) != 0, times)
        elif group < 8 or out.length % 8 or n - done < 64:
            _put(&out, mask.repeated[_take(words, first + done, count)], count * times)
        else:
            count, own = 64, _take(words, first + done, 64)
            start = <char*>out.words + out.length // 8
            # Each store ends in zeros, which the next one overwrites.
            for i in range(8):
                memcpy(start + i * times, &mask.repeated[own >> 8 * i & 255], 8)
            out.length += count * times
        done += count
    return out


cdef Writer _put_axes(
    Writer out, const BitLayout* mask, int axis, size_t offset, size_t first, size_t n
) noexcept nogil:
    """These places within `axis` and all later ones, whose bits start at `offset`."""
    cdef const Axis* axes = &mask.layout.axes[0]
    cdef const uint64_t* words = mask.words
    cdef size_t inner = axes[axis].inner, stride = axes[axis].stride, start = out.length
    cdef int later = mask.layout.ndim - 1 - axis
    if not later and stride == 1:
        return put_copy(out, words, offset + first, n)
    if not later and stride:
        return _put_woven(out, words, offset + first * stride, Axis(n, stride, 1), Axis(1, 0, 1))
    if not later:
        return _put_constant(out, _take(words, offset, 1) != 0, n)
    cdef size_t index = first // inner, within = first % inner, done, left, periods
    while out.length - start < n:
        done, left = out.length - start, n - (out.length - start)
        rows = left // inner if later == 1 and not within else 0
        if not stride and done >= inner:
            # Doubling what is written serves a short period in a few copies.
            periods = done - done % inner
            out = put_copy(out, out.words, out.length - periods, min(left, periods))
        elif rows and stride == 1 and not axes[axis + 1].stride:
            out, index = _put_repeated(out, mask, offset + index, rows), index + rows
        elif rows and stride and inner <= NARROW:
            own = Axis(rows, stride, inner)
            out = _put_woven(out, words, offset + index * stride, own, axes[axis + 1])
            index += rows
        else:
            left = min(left, inner - within)
            out = _put_axes(out, mask, axis + 1, offset + index * stride, within, left)
            index, within = index + 1, 0
    return out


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
    if layout.ndim == 1 or last_axis(layout).stride == 1:
        return mask
    for axis in reversed(range(layout.ndim)):
        own = layout.axes[axis]
        dense.axes[axis] = Axis(own.length, size if own.stride else 0, own.inner)
        size *= own.length if own.stride else 1
    if not _plan_transposition(&plan, layout, &dense):
        return mask
    cdef HostMask copy = unwritten(mask.shape, size)
    with nogil:
        memset(copy.words, 0, size // 64 * 8)
        _transpose_bits(&plan, copy.words, mask.words)
        copy.note(0, size)
    ndim = layout.ndim
    begin_layout(layout, NULL, 1)
    for axis in range(ndim):
        add_axis(layout, dense.axes[axis].length, dense.axes[axis].stride)
    return copy.finished()
