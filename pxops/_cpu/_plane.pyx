"""The strided copy, in two dimensions."""

from pxops._cpu._isa cimport kernels, width_index
from pxops._cpu._views cimport u8, u16, u32, u64, u128, word, words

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
    if out.across == width == source.across:
        kernels.copy_rows(out.data, out.down, source.data, source.down, columns * width, rows)
    elif (
        rows > 1
        and out.across == width == source.down
        and (source.across or columns <= min(rows, SHORT))
    ):
        _transpose(out, source, rows, columns, width)
    else:
        if columns < min(rows, SHORT // 2):
            out, source, rows, columns = _transposed(out), _transposed(source), columns, rows
        if width == 1:
            _copy_words(<u8*>NULL, out, source, rows, columns)
        elif width == 2:
            _copy_words(<u16*>NULL, out, source, rows, columns)
        elif width == 4:
            _copy_words(<u32*>NULL, out, source, rows, columns)
        elif width == 8:
            _copy_words(<u64*>NULL, out, source, rows, columns)
        else:
            _copy_words(<u128*>NULL, out, source, rows, columns)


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


cdef void _copy_words(
    word* _kind, Plane out, Plane source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t width = sizeof(word), row, column
    cdef word[:, :] target = words(<word*>out.data, rows, columns, out.down, out.across)
    cdef word[:, :] values = words(<word*>source.data, rows, columns, source.down, source.across)
    cdef word value
    # The loops are alike, but in each the compiler knows the strides and so can vectorise it.
    if out.across == width and source.across == 0:
        for row in range(rows):
            value = values[row, 0]
            for column in range(columns):
                target[row, column] = value
    elif out.across == width and source.across == -width:
        for row in range(rows):
            for column in range(columns):
                target[row, column] = values[row, column]
    elif out.across == width and source.across == 2 * width:
        for row in range(rows):
            for column in range(columns):
                target[row, column] = values[row, column]
    else:
        for row in range(rows):
            for column in range(0, columns - 3, 4):
                target[row, column] = values[row, column]
                target[row, column + 1] = values[row, column + 1]
                target[row, column + 2] = values[row, column + 2]
                target[row, column + 3] = values[row, column + 3]
            for column in range(columns - columns % 4, columns):
                target[row, column] = values[row, column]
