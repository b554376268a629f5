"""The arithmetic of sums. Totals have 8 bytes: float64, wrapping integers, or timedelta64.

The order of the additions is written out here, so it is the same whatever the compiler vectorises.
"""

from libc.stdint cimport INT64_MIN

from pxops._cpu._arrays cimport BFLOAT, BOOL, COMPLEX, FLOAT, HALF, TIME
from pxops._cpu._halves cimport narrowed
from pxops._cpu._plane cimport Plane
from pxops._cpu._views cimport f32, f64, i64, numbers, u8, u16, u32, u64

# Signed integers wrap as unsigned ones do, so i64 is free to stand for timedelta64.
ctypedef fused term:
    u8
    u16
    u32
    u64
    i64
    f32
    f64

ctypedef fused total:
    u64
    i64
    f64


cdef inline total _plus(total a, total b) noexcept nogil:
    if total is i64:
        return INT64_MIN if a == INT64_MIN or b == INT64_MIN else <i64>(<u64>a + <u64>b)
    else:
        return a + b


cdef inline void _add(
    total* totals, term* terms, Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """The totals are dense across, or one for each row."""
    cdef total[:, ::1] out = numbers(totals, rows, columns if sums.across else 1, sums.down)
    cdef term[:, ::1] values = numbers(terms, rows, columns, block.down)
    # Independent partial sums of a row hide the latency of an addition.
    cdef total[8] partial
    cdef Py_ssize_t row, column, lane, whole
    if not sums.across:
        whole = columns - columns % 8
        for row in range(rows):
            for lane in range(8):
                partial[lane] = 0
            for column in range(0, whole, 8):
                for lane in range(8):
                    partial[lane] = _plus[total](partial[lane], <total>values[row, column + lane])
            if whole:
                for lane in range(1, 8):
                    partial[0] = _plus[total](partial[0], partial[lane])
            for column in range(whole, columns):
                partial[0] = _plus[total](partial[0], <total>values[row, column])
            out[row, 0] = _plus[total](out[row, 0], partial[0])
        return
    whole = 0 if sums.down else rows - rows % 4
    for row in range(0, whole, 4):
        for column in range(columns):
            out[0, column] = _plus[total](
                out[0, column],
                _plus[total](
                    _plus[total](<total>values[row, column], <total>values[row + 1, column]),
                    _plus[total](<total>values[row + 2, column], <total>values[row + 3, column]),
                ),
            )
    for row in range(whole, rows):
        for column in range(columns):
            out[row, column] = _plus[total](out[row, column], <total>values[row, column])


cdef void _add_integers(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if width == 1:
        _add(<u64*>sums.data, <u8*>block.data, sums, block, rows, columns)
    elif width == 2:
        _add(<u64*>sums.data, <u16*>block.data, sums, block, rows, columns)
    elif width == 4:
        _add(<u64*>sums.data, <u32*>block.data, sums, block, rows, columns)
    else:
        _add(<u64*>sums.data, <u64*>block.data, sums, block, rows, columns)


cdef void _add_floats(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if width == 4:
        _add(<f64*>sums.data, <f32*>block.data, sums, block, rows, columns)
    else:
        _add(<f64*>sums.data, <f64*>block.data, sums, block, rows, columns)


cdef void _add_times(
    Plane sums, Plane block, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t _width
) noexcept nogil:
    _add(<i64*>sums.data, <i64*>block.data, sums, block, rows, columns)


cdef Visit adder(Kind kind) noexcept:
    """Adds a block to a plane of totals. Halves arrive widened, and complex numbers as pairs."""
    if kind in (HALF, BFLOAT, FLOAT, COMPLEX):
        return _add_floats
    return _add_times if kind == TIME else _add_integers


cdef inline void _convert(term* data, total* totals, Py_ssize_t n) noexcept nogil:
    cdef term[:, ::1] out = numbers(data, 1, n, 0)
    cdef total[:, ::1] values = numbers(totals, 1, n, 0)
    cdef Py_ssize_t i
    for i in range(n):
        out[0, i] = <term>values[0, i]


cdef void round_totals(
    char* out, const char* totals, Py_ssize_t n, Kind kind, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    if kind == BOOL:
        for i in range(n):
            out[i] = (<u64*>totals)[i] != 0
    elif kind in (HALF, BFLOAT):
        for i in range(n):
            (<u16*>out)[i] = narrowed((<f64*>totals)[i], kind)
    elif width == 8:
        _convert(<u64*>out, <u64*>totals, n)
    elif kind in (FLOAT, COMPLEX):
        _convert(<f32*>out, <f64*>totals, n)
    elif width == 4:
        _convert(<u32*>out, <u64*>totals, n)
    elif width == 2:
        _convert(<u16*>out, <u64*>totals, n)
    else:
        _convert(<u8*>out, <u64*>totals, n)
