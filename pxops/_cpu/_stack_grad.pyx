"""`stack_grad`: cutting a whole into pieces, and joining them, which is the same in reverse.

On any axis, the whole is rows, and each piece some of their columns.
"""

from pxops._cpu._where import copy

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy
from numpy cimport dtype as DType, ndarray, npy_intp

cimport pxops._cpu._team as _team
from pxops._cpu._casts cimport Cast, cast_between
from pxops._cpu._core cimport (
    MEMBERS, PX_MAX_WOVEN, bool8, complex64, complex128, element, float16, float32, float64, int32,
    int64, is_vector_width, kernels, prefetch, width_index,
)
from pxops._cpu._layout cimport Layout, add_axis, begin_layout, dense_at, scatter
from pxops._cpu._one_block cimport is_one_block
from pxops._cpu._operands cimport BlockJob, buffer_for, exported
from pxops._cpu._planes cimport FEW_COLUMNS, LINES, Plane, copied_by_vectors, copy_plane, moved
from pxops._cpu._team cimport (
    BLOCK_BYTES, CACHE_LINE, PAGE_BYTES, Block, Kernel, Team, advance, buffer, grain_for, next_turn,
)
from pxops._cpu._traversal cimport Traversal, in_memory_order
from pxops._rules._compiled cimport MAX_AXES, Dims, new_view, read_dims, size_of

cnp.import_array()

cdef enum:
    # Fewer rows do not repay building the shuffles.
    WOVEN_ROWS = 512
    # Weaving is 1.5 to 7 times as fast as copying row by row, with so few pieces or so short rows.
    # It beats tiles only with just so many pieces, and strips of more than one vector.
    WOVEN_PIECES = 3
    WOVEN_BYTES = 24
    # Bands defeat the hardware's prefetching. From this size, asking for the next band is 1.3 to
    # 2.4 times as fast, as long as it has so few pieces that it fits in the cache.
    PREFETCHED_BYTES = 4 << 20
    PREFETCHED_PIECES = 128
    # Up to this size no job takes threads, so whole pieces are copied one after another.
    ONE_THREAD_BYTES = 128 << 10


cdef struct Piece:
    Plane plane
    Py_ssize_t start, columns
    # A `Cast`, or NULL.
    void* cast


@cython.final
@cython.no_gc
cdef class Split(BlockJob):
    cdef Plane whole
    cdef Piece* pieces
    cdef Py_ssize_t count, rows, columns
    # Rows that are finished, for all pieces, before the next are begun.
    cdef Py_ssize_t band
    cdef bint joins, looks_ahead
    # Whether the pieces are dense, fill the rows, and have one size that the vector steps take.
    cdef bint interleaves
    # Whether they are dense and fill rows so short that several fit in a vector.
    cdef bint weaves
    # The cast from each other dtype, and the buffer for what those give.
    cdef dict cast_from
    cdef Py_ssize_t converted

    def __dealloc__(self):
        PyMem_Free(self.pieces)


cdef int _stack_grad(element* _kind, Split job, Team* team) except -1:
    cdef element[:, :] whole = exported(job, job.whole, job.rows, job.columns)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _split(job, team.alone, whole)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _split(job, next_turn(team, threadid()), whole)
    return 0


cdef void _split(Split job, Block* block, element[:, :] whole) noexcept nogil:
    """A block is a band of whole rows, or a part of one row."""
    cdef Py_ssize_t top, rows, left, right, start, n, row, column
    cdef const Piece* piece
    while advance(block):
        top, left = block.first // job.columns, block.first % job.columns
        rows = 0 if left else block.n // job.columns
        if rows >= WOVEN_ROWS and job.weaves:
            block.n = _weave(job, top, rows) * job.columns
            continue
        if rows and job.interleaves:
            block.n = _interleave(job, top, rows) * job.columns
            continue
        rows, right = max(1, min(rows, job.band)), min(job.columns, left + block.n)
        block.n, piece = rows * (right - left), _piece_from(job, left)
        while piece < job.pieces + job.count and piece.start < right:
            start = max(left, piece.start)
            n = min(right, piece.start + piece.columns) - start
            own, part = moved(piece.plane, top, start - piece.start), moved(job.whole, top, start)
            if job.looks_ahead and rows > 1:
                _look_ahead(job, piece, top + rows, rows)
            if piece.cast:
                _cast_runs(job, <Cast>piece.cast, part, own, rows, n, block)
            elif _moved_by_vectors(job, part, own, rows, n):
                pass
            elif n < min(rows, FEW_COLUMNS):
                for column in range(n):
                    _move(job.joins, whole, top, start + column, 1, moved(own, 0, column), rows)
            else:
                for row in range(rows):
                    _move(job.joins, whole, top + row, start, 0, moved(own, row, 0), n)
            piece += 1


cdef inline void _move(
    bint joins,
    element[:, :] whole,
    Py_ssize_t row,
    Py_ssize_t column,
    Py_ssize_t down,
    Plane piece,
    Py_ssize_t n,
) noexcept nogil:
    """Between a piece and the whole from that place on: `down` a column, or else along a row."""
    cdef Py_ssize_t step = piece.down if down else piece.across, across = 1 - down, i
    if joins:
        for i in range(n):
            whole[row + i * down, column + i * across] = (<element*>(piece.data + i * step))[0]
    else:
        for i in range(n):
            (<element*>(piece.data + i * step))[0] = whole[row + i * down, column + i * across]


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_stack_grad[bool8], <Kernel>_stack_grad[float16],
    <Kernel>_stack_grad[float32], <Kernel>_stack_grad[float64],
    <Kernel>_stack_grad[int32], <Kernel>_stack_grad[int64],
    <Kernel>_stack_grad[complex64], <Kernel>_stack_grad[complex128],
]


cdef void _cast_runs(
    Split job, Cast cast, Plane whole, Plane own, Py_ssize_t rows, Py_ssize_t n, Block* block
) noexcept nogil:
    cdef Layout out, source
    cdef Py_ssize_t first = 0
    begin_layout(&out, whole.data, cast.width)
    begin_layout(&source, own.data, cast.source_width)
    add_axis(&out, rows, whole.down)
    add_axis(&out, n, whole.across)
    add_axis(&source, rows, own.down)
    add_axis(&source, n, own.across)
    while first < rows * n:
        count = min(rows * n - first, job.buffer_bytes // job.width)
        direct = dense_at(&out, first, count)
        values = direct if direct else buffer(block, job.converted)
        cast.read(&source, first, count, values, buffer(block, job.uncast), job.buffer_bytes)
        if not direct:
            scatter(&out, first, count, values)
        first += count


cdef inline bint _moved_by_vectors(
    Split job, Plane whole, Plane own, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    cdef Plane out = whole if job.joins else own, source = own if job.joins else whole
    if rows == 1 and out.across == job.width == source.across and n * job.width < PAGE_BYTES:
        return memcpy(out.data, source.data, n * job.width) != NULL
    return copied_by_vectors(out, source, rows, n, job.width)


cdef void _look_ahead(
    Split job, const Piece* piece, Py_ssize_t row, Py_ssize_t rows
) noexcept nogil:
    """Ask for a piece's next band, and for as much of the whole's."""
    cdef Py_ssize_t size = rows * piece.plane.down
    prefetch(piece.plane.data, row * piece.plane.down, size)
    prefetch(job.whole.data, row * job.whole.down + piece.start * job.width * rows, size)


cdef const Piece* _piece_from(Split job, Py_ssize_t column) noexcept nogil:
    """The first piece that ends after this column."""
    cdef Py_ssize_t low = 0, high = job.count if column else 0, middle
    while low < high:
        middle = (low + high) // 2
        if job.pieces[middle].start + job.pieces[middle].columns > column:
            high = middle
        else:
            low = middle + 1
    return job.pieces + low


cdef Py_ssize_t _interleave(Split job, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    cdef char* lines[LINES]
    cdef Py_ssize_t width = job.pieces[0].columns * job.width, first = 0, batch, line
    cdef size_t index = width_index(width)
    cdef char* start
    while first < job.count:
        batch = min(job.count - first, LINES)
        for line in range(batch):
            lines[line] = job.pieces[first + line].plane.data + row * width
        start = moved(job.whole, row, job.pieces[first].start).data
        if job.joins:
            kernels.interleave[index](start, job.whole.down, lines, batch, rows)
        else:
            kernels.deinterleave[index](start, job.whole.down, lines, batch, rows)
        first += batch
    return rows


cdef Py_ssize_t _weave(Split job, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    cdef char* lines[PX_MAX_WOVEN]
    cdef size_t[PX_MAX_WOVEN] widths
    for index in range(job.count):
        lines[index] = moved(job.pieces[index].plane, row, 0).data
        widths[index] = job.pieces[index].plane.down
    return kernels.weave(moved(job.whole, row, 0).data, lines, widths, job.count, rows, job.joins)


cdef void _choose_steps(Split job) noexcept:
    cdef bint is_uniform = True
    cdef Piece* piece
    if job.count <= 1 or job.rows == 1 or job.whole.across != job.width or job.casts:
        return
    cdef Py_ssize_t end = job.pieces[0].start, row_bytes = job.columns * job.width
    for index in range(job.count):
        piece = &job.pieces[index]
        if piece.plane.down != piece.columns * job.width or piece.plane.across != job.width:
            return
        if piece.start != end:
            return
        end += piece.columns
        is_uniform &= piece.columns == job.pieces[0].columns
    job.interleaves = is_uniform and is_vector_width(job.pieces[0].plane.down)
    job.interleaves &= kernels.interleave[0] != NULL
    if job.whole.down != row_bytes or end - job.pieces[0].start != job.columns:
        return
    job.looks_ahead = job.rows * row_bytes >= PREFETCHED_BYTES and job.count <= PREFETCHED_PIECES
    job.weaves = job.count <= PX_MAX_WOVEN and row_bytes <= kernels.strip_bytes
    if job.interleaves:
        job.weaves &= job.count == WOVEN_PIECES and kernels.strip_bytes > 16
    else:
        job.weaves &= job.count <= WOVEN_PIECES or row_bytes <= WOVEN_BYTES


cdef void _plan_bands(Split job) noexcept:
    cdef Py_ssize_t row_bytes = job.columns * job.width
    job.total = job.length = job.rows * job.columns
    job.band, job.grain, job.traffic = 1, grain_for(BLOCK_BYTES), 2.0 * job.rows * row_bytes
    if job.rows > 1:
        # Narrow pieces need several rows at a time to use whole cache lines, and to repay a call.
        job.band = (BLOCK_BYTES // 2 if job.looks_ahead else BLOCK_BYTES) // row_bytes
        job.band = max(1, job.band, min(<int>CACHE_LINE, PAGE_BYTES * job.count // row_bytes))
    if job.band > 1:
        job.grain = grain_for(job.band) * job.columns
    for cast in job.casts or ():
        widest = max((<Cast>cast).source_width, job.width)
        job.buffer_bytes = max(job.buffer_bytes, buffer_for(widest))
    job.uncast, job.converted = job.reserve(job.buffer_bytes), job.reserve(job.buffer_bytes)


cdef void _move_at_once(Split job) noexcept:
    if job.interleaves:
        _interleave(job, 0, job.rows)
        return
    for piece in job.pieces[: job.count]:
        part = moved(job.whole, 0, piece.start)
        out, source = (part, piece.plane) if job.joins else (piece.plane, part)
        copy_plane(out, source, job.rows, piece.columns, job.width)


cdef bint _as_plane(Plane* plane, ndarray array, const Traversal* order, int axis) noexcept:
    """Rows are the traversal's axes before `axis`, columns the others. The array may lack it."""
    cdef Py_ssize_t step = cnp.PyArray_ITEMSIZE(array), reach = 1
    cdef bint lacks_axis = array.ndim < order.ndim
    cdef int index, own
    for index in reversed(range(order.ndim)):
        own = order.axis[index] - (lacks_axis and order.axis[index] > axis)
        if not (lacks_axis and order.axis[index] == axis) and array.shape[own] != 1:
            if reach == 1:
                step = array.strides[own]
            elif array.strides[own] != step * reach:
                return False
            reach *= array.shape[own]
        if order.axis[index] == axis:
            plane.across, step, reach = step, 0, 1
    plane.data, plane.down = cnp.PyArray_BYTES(array), step
    return True


cdef int _move_alone(
    ndarray whole, int axis, Py_ssize_t start, ndarray piece, bint joins
) except -1:
    """For a piece whose axes do not merge into a plane, or whose cast does not repay a plan."""
    cdef npy_intp[MAX_AXES] strides
    for own in range(piece.ndim):
        strides[own] = whole.strides[own + (piece.ndim < whole.ndim and own >= axis)]
    part = new_view(whole, piece.ndim, piece.shape, strides, start * whole.strides[axis])
    copy(piece if joins else part, part if joins else piece)
    return 0


cdef void* _cast_for(Split job, DType source) except? NULL:
    job.cast_from = job.cast_from or {}
    if source not in job.cast_from:
        job.cast_from[source] = job.adopted(cast_between(source, job.dtype))
    cast = job.cast_from[source]
    return NULL if cast is None else <void*>cast


cdef int _move_pieces(ndarray whole, int axis, tuple pieces, tuple shapes, bint joins) except -1:
    cdef Py_ssize_t inner = 1, start = 0, index, length
    cdef ndarray array
    cdef Traversal order
    cdef Dims dims
    in_memory_order(&order, whole, whole)
    if order.size == 0:
        return 0
    index = order.ndim - 1
    while order.axis[index] != axis:
        inner *= order.shape[index]
        index -= 1
    cdef Split job = Split.__new__(Split)
    job.sees(whole.descr)
    job.joins, job.columns = joins, inner * order.shape[index]
    job.rows = order.size // job.columns
    job.pieces = <Piece*>PyMem_Malloc(len(pieces) * sizeof(Piece))
    if not job.pieces:
        raise MemoryError(f"cannot allocate the list of {len(pieces)} pieces")
    cdef bint is_plane = _as_plane(&job.whole, whole, &order, axis), is_small = is_one_block(&order)
    for index in range(len(pieces)):
        array, piece = pieces[index], &job.pieces[job.count]
        read_dims(&dims, array if array is not None else shapes[index] if shapes else ())
        length = dims.lengths[axis] if dims.ndim == order.ndim else 1
        if array is None or not length:
            pass
        elif is_small and array.descr is not job.dtype:
            _move_alone(whole, axis, start, array, joins)
        elif is_plane and _as_plane(&piece.plane, array, &order, axis):
            piece.start, piece.columns = start * inner, length * inner
            piece.cast = NULL if array.descr is job.dtype else _cast_for(job, array.descr)
            job.count += 1
        else:
            _move_alone(whole, axis, start, array, joins)
        start += length
    _choose_steps(job)
    if is_small and not (job.weaves and job.rows >= WOVEN_ROWS):
        _move_at_once(job)
    elif job.count:
        _plan_bands(job)
        job.run(KERNELS[job.member])
    return 0


cdef int _move_end_to_end(ndarray whole, tuple pieces, tuple shapes, bint joins) except -1:
    """Between the elements of each piece, in C order, and successive stretches of a 1-D whole."""
    cdef npy_intp[MAX_AXES] strides
    cdef Py_ssize_t start = 0, step
    cdef ndarray piece
    for index, piece in enumerate(pieces):
        if piece is not None:
            step = whole.strides[0]
            for axis in reversed(range(piece.ndim)):
                strides[axis], step = step, step * piece.shape[axis]
            part = new_view(whole, piece.ndim, piece.shape, strides, start)
            copy(piece if joins else part, part if joins else piece)
        start += size_of(shapes[index] if piece is None else piece) * whole.strides[0]
    return 0


cdef bint _moved_as_runs(ndarray whole, tuple pieces, bint joins) except -1:
    """Few bytes that lie end to end go at once, since planning would double the time."""
    cdef char* place = cnp.PyArray_BYTES(whole)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(whole), size
    cdef ndarray piece
    if not _is_run(whole, whole) or size_of(whole) * width > ONE_THREAD_BYTES or _team.is_forced:
        return False
    for piece in pieces:
        if piece is None or not _is_run(piece, whole):
            return False
        own, size = cnp.PyArray_BYTES(piece), size_of(piece) * width
        memcpy(place if joins else own, own if joins else place, size)
        place += size
    return True


cdef inline bint _is_run(ndarray piece, ndarray whole) noexcept:
    return piece.descr is whole.descr and cnp.PyArray_IS_C_CONTIGUOUS(piece)


cdef int _join_or_split(ndarray whole, axis, tuple pieces, tuple shapes, bint joins) except -1:
    if (axis is None or not <int>axis) and _moved_as_runs(whole, pieces, joins):
        return 0
    if axis is None:
        return _move_end_to_end(whole, pieces, shapes, joins)
    return _move_pieces(whole, axis, pieces, shapes, joins)


def join(tuple pieces not None, axis, ndarray out not None, /):
    _join_or_split(out, axis, pieces, None, True)


def split(ndarray source not None, axis, tuple outs not None, tuple shapes, /):
    _join_or_split(source, axis, outs, shapes, False)


def slices(ndarray array not None, int axis, /):
    return tuple(array.transpose(axis, *range(axis), *range(axis + 1, array.ndim)))
