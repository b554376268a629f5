"""The strided copy, in two dimensions."""

from pxops._cpu._core cimport (
    Run, bool8, complex128, element, float16, int32, int64, is_vector_width, repeat, width_index,
)
from pxops._cpu._team cimport PAGE_BYTES

cdef enum:
    # Shorter lines do not repay building a shuffle, or a call of the loop over their strip.
    LONG_LINE = 64


cdef inline Plane _transposed(Plane plane) noexcept nogil:
    return Plane(plane.data, plane.across, plane.down)


cdef inline bint _runs_down(
    Plane out, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    return columns == 1 or (rows > 1 and out.down == width and out.across != width)


cdef bint copied_by_vectors(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    """Whether there is a faster way than element by element. If so, copies."""
    if _runs_down(out, rows, columns, width):
        out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
    if out.across == width == source.across and not source.down and out.down == columns * width:
        repeat(out.data, source.data, out.down, rows * out.down)
    elif out.across == width == source.across:
        kernels.copy_rows(
            Run(out.data, out.down), Run(source.data, source.down), columns * width, rows
        )
    elif out.across == width and not source.across and columns * width >= PAGE_BYTES:
        for row in range(rows):
            repeat(moved(out, row, 0).data, moved(source, row, 0).data, width, columns * width)
    elif not is_vector_width(width):
        if columns < min(rows, 2 * FEW_COLUMNS):
            out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
        for row in range(rows):
            own, values = moved(out, row, 0).data, moved(source, row, 0).data
            kernels.copy_rows(Run(own, out.across), Run(values, source.across), width, columns)
    elif (
        rows > 1
        and kernels.interleave[0] != NULL
        and out.across == width == source.down
        and (source.across or columns <= min(rows, 2 * FEW_COLUMNS))
    ):
        _transpose(out, source, rows, columns, width)
    elif out.across == width and columns >= LONG_LINE and gathers_by_vectors(source.across, width):
        _gather_rows(out, source, rows, columns, width)
    elif out.across == width and columns >= FEW_COLUMNS and not source.across:
        _copy_rows(out, source, rows, columns, width)
    else:
        return False
    return True


cdef void copy_plane(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if copied_by_vectors(out, source, rows, columns, width):
        return
    if _runs_down(out, rows, columns, width):
        out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
    if columns >= min(rows, FEW_COLUMNS):
        _copy_rows(out, source, rows, columns, width)
        return
    # Short rows go column by column. A page at a time, that is 15 to 40% faster.
    cdef Py_ssize_t first = 0
    strip = max(<Py_ssize_t>LONG_LINE, PAGE_BYTES // max(1, llabs(source.down)))
    while first < rows:
        own, values = _transposed(moved(out, first, 0)), _transposed(moved(source, first, 0))
        _copy_rows(own, values, columns, min(rows - first, strip), width)
        first += strip


cdef void _gather_rows(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t row, done = 0
    for row in range(rows):
        done = kernels.gather(
            moved(out, row, 0).data, moved(source, row, 0).data, source.across, width, columns
        )
    copy_plane(moved(out, 0, done), moved(source, 0, done), rows, columns - done, width)


cdef void _transpose(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    """From dense columns to dense rows. The kernels take the shorter side as a list of lines."""
    cdef char* lines[LINES]
    cdef bint lists_source = columns <= rows
    cdef Py_ssize_t count = min(rows, columns), first = 0, batch, line
    while first < count:
        batch = min(count - first, LINES)
        if lists_source:
            for line in range(batch):
                lines[line] = moved(source, 0, first + line).data
            kernels.interleave[width_index(width)](
                moved(out, 0, first).data, out.down, lines, batch, rows
            )
        else:
            for line in range(batch):
                lines[line] = moved(out, first + line, 0).data
            kernels.deinterleave[width_index(width)](
                moved(source, first, 0).data, source.across, lines, batch, columns
            )
        first += batch


cdef void _copy_rows(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if width == 1:
        _copy_elements(<bool8*>NULL, out, source, rows, columns)
    elif width == 2:
        _copy_elements(<float16*>NULL, out, source, rows, columns)
    elif width == 4:
        _copy_elements(<int32*>NULL, out, source, rows, columns)
    elif width == 8:
        _copy_elements(<int64*>NULL, out, source, rows, columns)
    else:
        _copy_elements(<complex128*>NULL, out, source, rows, columns)


cdef void _copy_elements(
    element* _kind, Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t width = sizeof(element), row, column, lane
    cdef element* target
    cdef element* values
    cdef element value
    for row in range(rows):
        target, values = <element*>moved(out, row, 0).data, <element*>moved(source, row, 0).data
        # Where the compiler knows the strides, it vectorises the loop.
        if out.across == width and source.across == 0:
            value = values[0]
            for column in range(columns):
                target[column] = value
        else:
            for column in range(0, columns - 3, 4):
                for lane in range(4):
                    _copy_one(_kind, out, source, row, column + lane)
            for column in range(columns - columns % 4, columns):
                _copy_one(_kind, out, source, row, column)


cdef inline void _copy_one(
    element* _kind, Plane out, Plane source, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    (<element*>moved(out, row, column).data)[0] = (<element*>moved(source, row, column).data)[0]
