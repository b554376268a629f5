"""`diag_embed`: zeros with values on a diagonal, in one pass over the result."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.string cimport memset
from numpy cimport ndarray

from pxops._cpu._blocks cimport (
    MEMBERS, Axis, Input, Layout, Target, Traversal, add_axis, begin_layout, begin_target, deliver,
    deliver_line, in_c_order, in_memory_order, index_in, kernels, line_of, line_of_target,
    next_block, offset_of, produce, read, reads, room_in, scatter, staged, walk,
)
from pxops._cpu._team cimport FIRST, Block, Kernel, Team, buffer, next_turn, populate
from pxops._cpu.core cimport (
    bool8, complex64, complex128, element, float16, float32, float64, int32, int64,
)
from pxops._rules._compiled cimport (
    FRESH_BYTES, MAX_AXES, PREFAULTED_BYTES, Diagonal, new_array, new_zeros, size_of,
)

cnp.import_array()

# Values that lie further apart leave small pages untouched, and those cost nothing.
cdef double PAGE_BYTES = 4096


cdef struct Embed:
    Target target
    bint is_empty, is_zeroed
    # Where each value goes, in rising order: `places` counts the bytes after `start`.
    Py_ssize_t start
    Layout places
    Input x


cdef int _diag_embed(element* _kind, const Embed* job, Team* team) except -1 nogil:
    cdef const element[:] x
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            x = line_of(&job.x, team, job.target.member)
            out = line_of_target(&job.target, team)
    if team.size == 1:
        _embed(job, &team.alone, x, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _embed(job, next_turn(team, threadid()), x, out)
    return 0


cdef inline void _embed(
    const Embed* job, Block* block, const element[:] x, element[:] out
) noexcept nogil:
    # The values go in lines, and the lines of one sheet lie a constant step apart.
    cdef Axis line = job.places.axes[job.places.ndim - 1]
    cdef Axis sheet = job.places.axes[max(job.places.ndim - 2, 0)]
    cdef Py_ssize_t width = sizeof(element), sheet_size = sheet.length * sheet.inner
    cdef Py_ssize_t step = line.stride // width, in_x, in_out, rank, end, n, place, left, i
    cdef Py_ssize_t gap = sheet.stride // width - line.length * step
    while next_block(&job.target, block):
        rank, end = _values_before(job, block.first), _values_before(job, block.first + block.n)
        if not job.target.is_looped:
            _embed_by_runs(job, block, rank, end)
            continue
        in_out = index_in(&job.target, block.first, block)
        # Dense zeros are the C library's vector step.
        if out.strides[0] != width:
            for i in range(block.n):
                memset(&out[in_out + i], 0, sizeof(element))
        elif not job.is_zeroed:
            memset(&out[in_out], 0, block.n * width)
        while rank < end:
            n = min(end - rank, sheet_size - rank % sheet_size, block.buffer_bytes // width)
            in_x, left = staged(&job.x, rank, n, block), line.length - rank % line.length
            place = in_out + (job.start + offset_of(&job.places, rank)) // width - block.first
            for i in range(n):
                out[place] = x[in_x + i]
                place, left = place + step, left - 1
                if not left:
                    place, left = place + gap, line.length
            rank += n
        deliver_line(&job.target, block)


cdef void _embed_by_runs(
    const Embed* job, Block* block, Py_ssize_t rank, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t width = job.target.width
    cdef char* out = room_in(&job.target, block)
    origin = <char*>(<size_t>out + job.start - block.first * width)
    if not job.is_zeroed:
        memset(out, 0, block.n * width)
    while rank < end:
        n = min(end - rank, block.buffer_bytes // width)
        values = read(&job.x.layout, &job.x.cast, rank, n, buffer(block, FIRST), block)
        walk(&job.places, origin, rank, n, values, width, scatter, NULL)
        rank += n
    deliver(&job.target, block, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_diag_embed[bool8], <Kernel>_diag_embed[float16],
    <Kernel>_diag_embed[float32], <Kernel>_diag_embed[float64],
    <Kernel>_diag_embed[int32], <Kernel>_diag_embed[int64],
    <Kernel>_diag_embed[complex64], <Kernel>_diag_embed[complex128],
]


cdef Py_ssize_t _values_before(const Embed* job, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t count = 0, steps
    cdef Axis axis
    place = place * job.target.width - job.start
    if place <= 0 or job.is_empty:
        return 0
    for index in range(job.places.ndim):
        axis = job.places.axes[index]
        steps = place // axis.stride
        if steps >= axis.length:
            return count + axis.length * axis.inner
        count, place = count + steps * axis.inner, place - steps * axis.stride
    return count + (place > 0)


cdef int _find_places(Embed* job, ndarray x, Diagonal diagonal, const Traversal* order) except -1:
    cdef Py_ssize_t[MAX_AXES] steps
    steps[diagonal.axis1] = steps[diagonal.axis2] = 0
    cdef Py_ssize_t step = job.target.width, offset = diagonal.offset
    cdef int axis1 = diagonal.axis1, axis2 = diagonal.axis2, index, axis, own
    cdef bint has_diagonal = False
    for index in reversed(range(order.ndim)):
        steps[order.axis[index]] = step
        step *= order.shape[index]
    job.start = offset * steps[axis2] if offset > 0 else -offset * steps[axis1]
    for index in range(order.ndim):
        axis = order.axis[index]
        if axis != axis1 and axis != axis2:
            own, step = axis - (axis > axis1) - (axis > axis2), steps[axis]
        elif not has_diagonal:
            own, step, has_diagonal = x.ndim - 1, steps[axis1] + steps[axis2], True
        else:
            continue
        add_axis(&job.x.layout, x.shape[own], x.strides[own])
        add_axis(&job.places, x.shape[own], step)
    return 0


def embed(ndarray x not None, Diagonal diagonal not None, ndarray out, /):
    cdef Embed job
    cdef Traversal order
    in_c_order(&order, diagonal.shape)
    begin_target(&job.target, x.descr, False)
    cdef double size = order.size * <double>job.target.width
    job.is_empty, job.start = size_of(x) == 0, 0
    job.is_zeroed = out is None and size >= <int>FRESH_BYTES
    if out is not None:
        in_memory_order(&order, out, out)
    elif job.is_zeroed:
        out = new_zeros(order.ndim, order.shape, x.descr)
        if size <= PAGE_BYTES * cnp.PyArray_SIZE(x):
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    else:
        out = new_array(order.ndim, order.shape, x.descr)
        if size >= <int>PREFAULTED_BYTES:
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    begin_layout(&job.x.layout, cnp.PyArray_BYTES(x), job.target.width)
    begin_layout(&job.places, NULL, job.target.width)
    if not job.is_empty:
        _find_places(&job, x, diagonal, &order)
    reads(&job.target, &job.x, x, FIRST)
    job.target.traffic = 0
    job.target.is_looped |= kernels.blend[0] == NULL
    # Zeroing long stretches is 15 to 25% faster, but leaves them out of the cache for the values.
    job.target.is_unbuffered = order.size >= 16 * size_of(x)
    produce(KERNELS[job.target.member], &job, &job.target, out, &order)
    return out


def diagonal(ndarray array not None, Diagonal diagonal not None, /):
    # NumPy refuses most such offsets, but for -2**31 it gives a view far outside the array.
    if abs(diagonal.offset) >= 2**31:
        raise OverflowError(
            f"diagonal: offset {diagonal.offset} is beyond the range that NumPy takes"
        )
    return cnp.PyArray_Diagonal(array, diagonal.offset, diagonal.axis1, diagonal.axis2)
