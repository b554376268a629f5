# The strided copy, in two dimensions.

cdef enum:
    SHORT = 16
    BATCH = 64


cdef inline Plane _transposed(Plane plane) noexcept nogil:
    return Plane(plane.data, plane.across, plane.down)


cdef void copy_plane(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    if columns == 1 or (rows > 1 and out.down == width and out.across != width):
        out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
    if out.across == width == source.across and not source.down and out.down == columns * width:
        _repeat(out.data, source.data, out.down, rows * out.down)
    elif out.across == width == source.across:
        kernels.copy_rows(out.data, out.down, source.data, source.down, columns * width, rows)
    elif not is_kernel_width(width):
        if columns < min(rows, SHORT):
            out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
        for row in range(rows):
            own, values = moved(out, row, 0).data, moved(source, row, 0).data
            kernels.copy_rows(own, out.across, values, source.across, width, columns)
    elif (
        rows > 1
        and kernels.interleave[0] != NULL
        and out.across == width == source.down
        and (source.across or columns <= min(rows, SHORT))
    ):
        _transpose(out, source, rows, columns, width)
    elif 1 < columns < SHORT // 2 and rows > 2 * _strip(source):
        _copy_strips(out, source, rows, columns, width)
    else:
        if columns < min(rows, SHORT // 2):
            out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
        if out.across == width and columns >= 64 and kernels.gather:
            if width <= llabs(source.across) <= (16 - width) // 3:
                _gather_rows(out, source, rows, columns, width)
                return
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


cdef inline Py_ssize_t _strip(Plane source) noexcept nogil:
    return max(64, 4096 // max(1, llabs(source.down)))


cdef void _copy_strips(
    Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width
) noexcept nogil:
    """Short rows go column by column. A page at a time, that is 15 to 40% faster."""
    cdef Py_ssize_t first = 0, strip = _strip(source), count
    while first < rows:
        count = min(rows - first, strip)
        copy_plane(moved(out, first, 0), moved(source, first, 0), count, columns, width)
        first += count


cdef void _repeat(char* out, const char* row, Py_ssize_t done, Py_ssize_t size) noexcept nogil:
    memcpy(out, row, done)
    cdef Py_ssize_t period = done
    while done < size:
        memcpy(out + done, out, min(period, size - done))
        done += period
        period = done if done <= 4096 else period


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
    cdef char* lines[BATCH]
    cdef bint lists_source = columns <= rows
    cdef Py_ssize_t count = min(rows, columns), first = 0, batch, line
    while first < count:
        batch = min(count - first, BATCH)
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
        elif out.across == width and source.across == 2 * width <= 8:
            for column in range(columns):
                target[column] = values[2 * column]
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
