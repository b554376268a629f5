# Reading any stretch of a packed mask under another layout: broadcast, or with its axes reordered.

cdef enum:
    # The longest step at which eight bits lie within a word.
    NARROW = 8


# Bits are or-ed into zeroed words, one stretch after another.
cdef struct Writer:
    uint64_t* words
    size_t length


cdef inline uint64_t _take(const uint64_t* words, size_t first, size_t n) noexcept nogil:
    cdef const uint64_t* at = words + first // 64
    return (at[0] >> first % 64 | at[1] << 1 << (63 - first % 64)) & low_bits(n)


cdef inline void _put(Writer* out, uint64_t bits, size_t n) noexcept nogil:
    cdef uint64_t* at = out.words + out.length // 64
    at[0] |= bits << out.length % 64
    at[1] = bits >> 1 >> (63 - out.length % 64)
    out.length += n


cdef Writer _put_copy(Writer out, const uint64_t* words, size_t first, size_t n) noexcept nogil:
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


cdef inline size_t _group_size(const Selector* mask) noexcept nogil:
    """How many bits an entry of `repeated` stands for; 0 if the table does not apply."""
    cdef const Axis* last = &mask.layout.axes[mask.layout.ndim - 1]
    if mask.layout.ndim == 1 or last.stride:
        return 0
    return min(8, 64 // last.length, mask.bits.size)


cdef void _tabulate_repeats(Selector* mask) noexcept:
    cdef size_t times = mask.layout.axes[mask.layout.ndim - 1].length, bit, known, lower
    mask.repeated[0] = 0
    for bit in range(_group_size(mask)):
        known = 1U << bit
        for lower in range(known):
            mask.repeated[known + lower] = mask.repeated[lower] | low_bits(times) << bit * times


cdef Writer _put_repeated(Writer out, const Selector* mask, size_t first, size_t n) noexcept nogil:
    cdef size_t group = _group_size(mask), done = 0, count, i
    cdef size_t times = mask.layout.axes[mask.layout.ndim - 1].length
    cdef const uint64_t* words = mask.bits.words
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
    Writer out, const Selector* mask, int axis, size_t offset, size_t first, size_t n
) noexcept nogil:
    """These places within `axis` and all later ones, whose bits start at `offset`."""
    cdef const Axis* axes = &mask.layout.axes[0]
    cdef const uint64_t* words = mask.bits.words
    cdef size_t inner = axes[axis].inner, stride = axes[axis].stride, start = out.length
    cdef int later = mask.layout.ndim - 1 - axis
    if not later and stride == 1:
        return _put_copy(out, words, offset + first, n)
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
            out = _put_copy(out, out.words, out.length - periods, min(left, periods))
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
