# float16 and bfloat16, which C lacks: loops that read values see them as float32.

cdef char* widened(const char* halves, Py_ssize_t n, Kind kind, char* out) noexcept nogil:
    """The same values as float32, in `out`."""
    cdef Py_ssize_t i
    if kind == BFLOAT:
        for i in range(n):
            (<uint32*>out)[i] = <uint32_t>(<uint16*>halves)[i] << 16
    else:
        for i in range(n):
            (<uint32*>out)[i] = _from_half((<uint16*>halves)[i])
    return out


cdef inline uint32_t _from_half(uint32_t half) noexcept nogil:
    """Without branches, and without subnormal floats, which are slow or flushed to zero."""
    cdef int32_t magnitude = half & 0x7FFF
    cdef float tiny = <float>magnitude * <float>(1.0 / (1 << 24))
    cdef uint32_t tiny_bits = 0, is_tiny = -<int32_t>(magnitude < 0x400)
    cdef uint32_t bias = (127 - 15) << 23, is_special = -<int32_t>(magnitude >= 0x7C00)
    cdef uint32_t normal = (magnitude << 13) + bias + (bias & is_special)
    memcpy(&tiny_bits, &tiny, 4)
    return (half & 0x8000) << 16 | (tiny_bits & is_tiny) | (normal & ~is_tiny)


cdef uint16 _narrowed(double value, Kind kind) noexcept nogil:
    """Rounded once, to the nearest and then to even."""
    cdef int fraction_bits = 7 if kind == BFLOAT else 10, bias = 127 if kind == BFLOAT else 15
    cdef uint64_t infinity = (2 * bias + 1) << fraction_bits, bits = 0, one = 1
    memcpy(&bits, &value, 8)
    cdef uint64_t sign = bits >> 63 << 15, significand = bits & ((one << 52) - 1) | one << 52
    cdef int exponent = <int>(bits >> 52 & 0x7FF) - 1023 + bias
    cdef int dropped = min(52 - fraction_bits + max(0, 1 - exponent), 63)
    if value != value:
        return sign | infinity | one << (fraction_bits - 1)
    significand += (one << (dropped - 1)) - 1 + (significand >> dropped & 1)
    # The leading bit, and any carry from rounding, add to the exponent.
    bits = (<uint64_t>max(0, exponent - 1) << fraction_bits) + (significand >> dropped)
    return sign | min(bits, infinity)
