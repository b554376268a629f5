# The arithmetic of sums. Totals have 8 bytes: float64, wrapping integers, or timedelta64.
#
# The order of the additions is written out here, so it is the same whatever the compiler vectorises.

# Signed integers wrap as unsigned ones do, so int64 is free to stand for timedelta64.
ctypedef fused term:
    uint8
    uint16
    uint32
    uint64
    int64
    float32
    float64

ctypedef fused total:
    uint64
    int64
    float64


cdef inline total _plus(total a, total b) noexcept nogil:
    if total is int64:
        return INT64_MIN if a == INT64_MIN or b == INT64_MIN else <int64>(<uint64>a + <uint64>b)
    else:
        return a + b


cdef inline void _add(
    total* _totals, term* _terms, Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """The totals are dense across, or one for each row."""
    # Independent partial sums of a row hide the latency of an addition.
    cdef total[8] partial
    cdef term* values[4]
    cdef total* out
    cdef Py_ssize_t row = 0, column, lane, whole = columns - columns % 8
    while row < rows:
        out = <total*>moved(sums, row, 0).data
        values[0] = <term*>moved(block, row, 0).data
        if not sums.across:
            for lane in range(8):
                partial[lane] = 0
            for column in range(0, whole, 8):
                for lane in range(8):
                    partial[lane] = _plus[total](partial[lane], <total>values[0][column + lane])
            for lane in range(1, 8 if whole else 0):
                partial[0] = _plus[total](partial[0], partial[lane])
            for column in range(whole, columns):
                partial[0] = _plus[total](partial[0], <total>values[0][column])
            out[0] = _plus[total](out[0], partial[0])
        elif not sums.down and row + 4 <= rows:
            for lane in range(1, 4):
                values[lane] = <term*>moved(block, row + lane, 0).data
            for column in range(columns):
                out[column] = _plus[total](
                    out[column],
                    _plus[total](
                        _plus[total](<total>values[0][column], <total>values[1][column]),
                        _plus[total](<total>values[2][column], <total>values[3][column]),
                    ),
                )
            row += 3
        else:
            for column in range(columns):
                out[column] = _plus[total](out[column], <total>values[0][column])
        row += 1


cdef void _add_integers(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if width == 1:
        _add(<uint64*>sums.data, <uint8*>block.data, sums, block, rows, columns)
    elif width == 2:
        _add(<uint64*>sums.data, <uint16*>block.data, sums, block, rows, columns)
    elif width == 4:
        _add(<uint64*>sums.data, <uint32*>block.data, sums, block, rows, columns)
    else:
        _add(<uint64*>sums.data, <uint64*>block.data, sums, block, rows, columns)


cdef void _add_floats(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if width == 4:
        _add(<float64*>sums.data, <float32*>block.data, sums, block, rows, columns)
    else:
        _add(<float64*>sums.data, <float64*>block.data, sums, block, rows, columns)


cdef void _add_times(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t _width
) noexcept nogil:
    _add(<int64*>sums.data, <int64*>block.data, sums, block, rows, columns)


cdef Visit _adder(Kind kind) noexcept:
    """Adds a block to a plane of totals. Halves arrive widened, and complex numbers as pairs."""
    if kind in (HALF, BFLOAT, FLOAT, COMPLEX):
        return _add_floats
    return _add_times if kind == TIME else _add_integers


cdef inline void _convert(term* data, total* totals, Py_ssize_t n) noexcept nogil:
    for i in range(n):
        data[i] = <term>totals[i]


cdef void _round_totals(
    char* out, const char* totals, Py_ssize_t n, Kind kind, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    if kind == BOOL:
        for i in range(n):
            out[i] = (<uint64*>totals)[i] != 0
    elif kind in (HALF, BFLOAT):
        for i in range(n):
            (<uint16*>out)[i] = _narrowed((<float64*>totals)[i], kind)
    elif width == 8:
        _convert(<uint64*>out, <uint64*>totals, n)
    elif kind in (FLOAT, COMPLEX):
        _convert(<float32*>out, <float64*>totals, n)
    elif width == 4:
        _convert(<uint32*>out, <uint64*>totals, n)
    elif width == 2:
        _convert(<uint16*>out, <uint64*>totals, n)
    else:
        _convert(<uint8*>out, <uint64*>totals, n)
