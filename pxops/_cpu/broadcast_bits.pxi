# Reading any stretch of a packed mask as if it had been broadcast to a larger shape.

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


cdef inline size_t _group_size(const Selector* mask) noexcept nogil:
    """How many bits an entry of `repeated` stands for; 0 if the table does not apply."""
    cdef const Axis* last = &mask.axes[mask.ndim - 1]
    return min(8, 64 // last.length, mask.bits.size) if mask.ndim > 1 and not last.stride else 0


cdef void _tabulate_repeats(Selector* mask) noexcept:
    cdef size_t times = mask.axes[mask.ndim - 1].length, bit, known, lower
    mask.repeated[0] = 0
    for bit in range(_group_size(mask)):
        known = 1U << bit
        for lower in range(known):
            mask.repeated[known + lower] = mask.repeated[lower] | low_bits(times) << bit * times


cdef Writer _put_repeated(Writer out, const Selector* mask, size_t first, size_t n) noexcept nogil:
    cdef size_t group = _group_size(mask), times = mask.axes[mask.ndim - 1].length, done = 0, count, i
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
            count, own, start = 64, _take(words, first + done, 64), <char*>out.words + out.length // 8
            # Each store ends in zeros, which the next one overwrites.
            for i in range(8):
                memcpy(start + i * times, &mask.repeated[own >> 8 * i & 255], 8)
            out.length += count * times
        done += count
    return out


cdef Writer _put_axes(
    Writer out, const Selector* mask, int axis, size_t offset, size_t first, size_t n
) noexcept nogil:
    """Places `first` to `first + n` within `axis` and all later ones, whose bits start at `offset`."""
    cdef size_t inner = mask.axes[axis].inner, stride = mask.axes[axis].stride, start = out.length
    if axis == mask.ndim - 1 and stride:
        return _put_copy(out, mask.bits.words, offset + first, n)
    if axis == mask.ndim - 1:
        return _put_constant(out, _take(mask.bits.words, offset, 1) != 0, n)
    cdef size_t index = first // inner, within = first % inner, done, left, periods
    while out.length - start < n:
        done, left = out.length - start, n - (out.length - start)
        if not stride and done >= inner:
            # Doubling what is written serves a short period in a few copies.
            periods = done - done % inner
            out = _put_copy(out, out.words, out.length - periods, min(left, periods))
        elif axis == mask.ndim - 2 and stride and not within and left >= inner:
            out = _put_repeated(out, mask, offset + index, left // inner)
            index += left // inner
        else:
            out = _put_axes(out, mask, axis + 1, offset + index * stride, within, min(left, inner - within))
            index, within = index + 1, 0
    return out
