# float16 and bfloat16, which C lacks, as cast loops: to float32, and to bfloat16 from float64.

cdef void _widen_bfloat(char* out, const char* halves, Py_ssize_t n) noexcept nogil:
    for i in range(n):
        (<uint32*>out)[i] = <uint32_t>(<uint16*>halves)[i] << 16


cdef void _widen_half(char* out, const char* halves, Py_ssize_t n) noexcept nogil:
    """NumPy's own loop does not vectorise."""
    for i in range(n):
        (<uint32*>out)[i] = _from_half((<uint16*>halves)[i])


cdef void _narrow_to_bfloat(char* out, const char* values, Py_ssize_t n) noexcept nogil:
    """Rounds once, to the nearest and then to even. ml_dtypes goes through float32."""
    cdef uint64_t infinity = 0xFF << 7, bits = 0, one = 1, sign, significand
    cdef int exponent, dropped
    cdef bint is_nan
    for i in range(n):
        bits = (<uint64*>values)[i]
        sign, significand = bits >> 63 << 15, bits & ((one << 52) - 1) | one << 52
        exponent = <int>(bits >> 52 & 0x7FF) - 1023 + 127
        dropped = min(52 - 7 + max(0, 1 - exponent), 63)
        significand += (one << (dropped - 1)) - 1 + (significand >> dropped & 1)
        # The leading bit, and any carry from rounding, add to the exponent.
        bits = min((<uint64_t>max(0, exponent - 1) << 7) + (significand >> dropped), infinity)
        is_nan = (<float64*>values)[i] != (<float64*>values)[i]
        (<uint16*>out)[i] = sign | (infinity | one << 6 if is_nan else bits)


cdef inline uint32_t _from_half(uint32_t half) noexcept nogil:
    """Without branches, and without subnormal floats, which are slow or flushed to zero."""
    cdef int32_t magnitude = half & 0x7FFF
    cdef float tiny = <float>magnitude * <float>(1.0 / (1 << 24))
    cdef uint32_t tiny_bits = 0, is_tiny = -<int32_t>(magnitude < 0x400)
    cdef uint32_t bias = (127 - 15) << 23, is_special = -<int32_t>(magnitude >= 0x7C00)
    cdef uint32_t normal = (magnitude << 13) + bias + (bias & is_special)
    memcpy(&tiny_bits, &tiny, 4)
    return (half & 0x8000) << 16 | (tiny_bits & is_tiny) | (normal & ~is_tiny)
