"""Joining and splitting. On any axis, the whole is rows, and each piece some of their columns."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from numpy cimport (
    PyArray_BYTES,
    PyArray_DIM,
    PyArray_DIMS,
    PyArray_ITEMSIZE,
    PyArray_NDIM,
    PyArray_SIZE,
    PyArray_STRIDE,
    import_array,
    npy_intp,
)

from pxops._cpu._arrays cimport new_view
from pxops._cpu._box cimport MAX_AXES, Box, in_memory_order
from pxops._cpu._isa cimport PX_MAX_WOVEN, is_kernel_width, kernels, prefetch, width_index
from pxops._cpu._plane cimport Plane, copy_plane, moved
from pxops._cpu._produce cimport copy
from pxops._cpu._team cimport BLOCK_BYTES, Job, Scratch, grain_for

import_array()

cdef enum:
    BATCH = 64
    # Fewer rows do not repay building the shuffles.
    WOVEN_ROWS = 512
    # Bands defeat the hardware's prefetching. From this size, asking for the next band is 1.3 to
    # 2.4 times as fast, as long as it fits in the cache.
    UNCACHED_BYTES = 4 << 20


cdef struct Piece:
    Plane plane
    Py_ssize_t start, columns


@cython.final
cdef class Move(Job):
    cdef Plane whole
    cdef Piece* pieces
    cdef Py_ssize_t count, columns, width
    # Rows that are finished, for all pieces, before the next are begun.
    cdef Py_ssize_t band
    cdef bint to_whole
    # Whether the pieces are dense, fill the rows, and have one size that the kernels take.
    cdef bint interleaves
    # Whether they are dense and fill rows so short that several fit in a vector.
    cdef bint weaves
    cdef bint looks_ahead

    def __dealloc__(self):
        PyMem_Free(self.pieces)

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t row, column, rows, n
        while begin < end:
            row, column = begin // self.columns, begin % self.columns
            rows = 0 if column else (end - begin) // self.columns
            if rows >= WOVEN_ROWS and self.weaves:
                begin += self._weave(row, rows) * self.columns
                continue
            if rows and self.interleaves:
                self._interleave(row, rows)
                begin += rows * self.columns
                continue
            rows = max(1, min(rows, self.band))
            n = min(self.columns - column, end - begin)
            self._copy(row, rows, column, column + n)
            begin += rows * n

    cdef void _copy(
        self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t index = self._piece_from(first), start, n
        cdef Piece* piece
        cdef Plane own, whole
        while index < self.count and self.pieces[index].start < end:
            piece = &self.pieces[index]
            start = max(first, piece.start)
            n = min(end, piece.start + piece.columns) - start
            own, whole = moved(piece.plane, row, start - piece.start), moved(self.whole, row, start)
            if self.looks_ahead and rows > 1:
                self._look_ahead(piece, row + rows, rows)
            if self.to_whole:
                copy_plane(whole, own, rows, n, self.width)
            else:
                copy_plane(own, whole, rows, n, self.width)
            index += 1

    cdef void _look_ahead(self, const Piece* piece, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        """Ask for a piece's next band, and for as much of the whole's."""
        cdef Py_ssize_t size = rows * piece.plane.down
        prefetch(piece.plane.data, row * piece.plane.down, size)
        prefetch(self.whole.data, row * self.whole.down + piece.start * self.width * rows, size)

    cdef Py_ssize_t _piece_from(self, Py_ssize_t column) noexcept nogil:
        """The first piece that ends after this column."""
        cdef Py_ssize_t low = 0, high = self.count if column else 0, middle
        while low < high:
            middle = (low + high) // 2
            if self.pieces[middle].start + self.pieces[middle].columns > column:
                high = middle
            else:
                low = middle + 1
        return low

    cdef void _interleave(self, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef char* lines[BATCH]
        cdef Py_ssize_t width = self.pieces[0].columns * self.width, first = 0, batch, line
        cdef char* start
        while first < self.count:
            batch = min(self.count - first, BATCH)
            for line in range(batch):
                lines[line] = self.pieces[first + line].plane.data + row * width
            start = moved(self.whole, row, self.pieces[first].start).data
            if self.to_whole:
                kernels.interleave[width_index(width)](start, self.whole.down, lines, batch, rows)
            else:
                kernels.deinterleave[width_index(width)](start, self.whole.down, lines, batch, rows)
            first += batch

    cdef Py_ssize_t _weave(self, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef char* lines[PX_MAX_WOVEN]
        cdef size_t[PX_MAX_WOVEN] widths
        cdef Py_ssize_t index
        for index in range(self.count):
            lines[index] = moved(self.pieces[index].plane, row, 0).data
            widths[index] = self.pieces[index].plane.down
        return kernels.weave(
            moved(self.whole, row, 0).data, lines, widths, self.count, rows, self.to_whole
        )

    cdef void _choose_kernel(self, Py_ssize_t rows) noexcept:
        cdef Py_ssize_t end = self.pieces[0].start, row_bytes = self.columns * self.width, index
        cdef bint is_uniform = True
        cdef Piece* piece
        if self.count == 1 or self.whole.across != self.width:
            return
        for index in range(self.count):
            piece = &self.pieces[index]
            if piece.plane.down != piece.columns * self.width or piece.plane.across != self.width:
                return
            if piece.start != end:
                return
            end += piece.columns
            is_uniform &= piece.columns == self.pieces[0].columns
        self.interleaves = is_uniform and is_kernel_width(self.pieces[0].plane.down)
        if self.whole.down != row_bytes or end - self.pieces[0].start != self.columns:
            return
        self.looks_ahead = rows * row_bytes >= UNCACHED_BYTES and self.count <= 128
        self.weaves = self.count <= PX_MAX_WOVEN and row_bytes <= kernels.strip_bytes
        # Weaving is 1.5 to 7 times as fast as copying row by row, but seldom beats tiles.
        if self.interleaves:
            self.weaves &= self.count == 3 and kernels.strip_bytes > 16
        else:
            self.weaves &= self.count <= 3 or row_bytes <= 24

    cdef int start(self, Py_ssize_t rows) except -1:
        cdef Py_ssize_t row_bytes = self.columns * self.width, grain = BLOCK_BYTES // self.width
        self._choose_kernel(rows)
        cdef Py_ssize_t band_bytes = BLOCK_BYTES // 2 if self.looks_ahead else BLOCK_BYTES
        # Narrow pieces need several rows at a time to use whole cache lines, and to repay a call.
        self.band = max(1, band_bytes // row_bytes, min(64, 4096 * self.count // row_bytes))
        if self.band > 1 and rows > 1:
            grain = grain_for(self.band) * self.columns
        else:
            grain = grain_for(grain)
        return self.run(rows * self.columns, grain, 2.0 * rows * row_bytes)


cdef bint _as_plane(Plane* plane, ndarray array, const Box* box, int axis) noexcept:
    """Rows are the box's axes before `axis`, and columns the others. The array may lack `axis`."""
    cdef Py_ssize_t step = PyArray_ITEMSIZE(array), reach = 1
    cdef bint lacks_axis = PyArray_NDIM(array) < box.ndim
    cdef int index, own
    for index in reversed(range(box.ndim)):
        own = box.axis[index] - (lacks_axis and box.axis[index] > axis)
        if not (lacks_axis and box.axis[index] == axis) and PyArray_DIM(array, own) != 1:
            if reach == 1:
                step = PyArray_STRIDE(array, own)
            elif PyArray_STRIDE(array, own) != step * reach:
                return False
            reach *= PyArray_DIM(array, own)
        if box.axis[index] == axis:
            plane.across, step, reach = step, 0, 1
    plane.data, plane.down = PyArray_BYTES(array), step
    return True


cdef int _move_alone(
    ndarray whole, int axis, Py_ssize_t start, ndarray piece, bint to_whole
) except -1:
    """For a piece whose axes do not merge into a plane."""
    cdef npy_intp[MAX_AXES] strides
    cdef int ndim = PyArray_NDIM(piece), own
    for own in range(ndim):
        strides[own] = PyArray_STRIDE(whole, own + (ndim < PyArray_NDIM(whole) and own >= axis))
    part = new_view(whole, ndim, PyArray_DIMS(piece), strides, start * PyArray_STRIDE(whole, axis))
    if to_whole:
        copy(piece, part)
    else:
        copy(part, piece)
    return 0


cdef int move_pieces(ndarray whole, int axis, tuple pieces, lengths, bint to_whole) except -1:
    """`lengths` is read only for pieces that are None, which are skipped."""
    if PyArray_SIZE(whole) == 0:
        return 0
    cdef Move job = Move.__new__(Move)
    cdef Py_ssize_t inner = 1, start = 0, index, length
    cdef Piece* piece
    cdef ndarray array
    cdef Box box
    in_memory_order(&box, whole)
    index = box.ndim - 1
    while box.axis[index] != axis:
        inner *= box.shape[index]
        index -= 1
    job.columns, job.width = inner * box.shape[index], PyArray_ITEMSIZE(whole)
    job.to_whole, job.pieces = to_whole, <Piece*>PyMem_Malloc(len(pieces) * sizeof(Piece))
    if not job.pieces:
        raise MemoryError(f"cannot allocate the list of {len(pieces)} pieces")
    cdef bint is_plane = _as_plane(&job.whole, whole, &box, axis)
    for index in range(len(pieces)):
        array = <ndarray>pieces[index]
        if array is None:
            start += <Py_ssize_t>lengths[index]
            continue
        length = PyArray_DIM(array, axis) if PyArray_NDIM(array) == box.ndim else 1
        piece = &job.pieces[job.count]
        if length and is_plane and _as_plane(&piece.plane, array, &box, axis):
            piece.start, piece.columns = start * inner, length * inner
            job.count += 1
        elif length:
            _move_alone(whole, axis, start, array, to_whole)
        start += length
    return job.start(box.size // job.columns) if job.count else 0


def join(pieces, int axis, ndarray out):
    move_pieces(out, axis, tuple(pieces), None, True)


def split(ndarray source, int axis, outs, lengths):
    move_pieces(source, axis, tuple(outs), lengths, False)
