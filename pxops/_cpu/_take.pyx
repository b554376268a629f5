"""`take`: each element, or whole row, from where its indices say."""

import numpy as np

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdlib cimport llabs
from libc.string cimport memcpy
from numpy cimport ndarray

from pxops._cpu._casts cimport Cast, cast_between
from pxops._cpu._core cimport (
    MEMBERS, PX_ROW_START, bool8, complex64, complex128, element, float16, float32, float64, int32,
    int64, prefetch, repeat, uint8,
)
from pxops._cpu._offsets cimport (
    MOST_LOCATED, UNCACHED_BYTES, Line, Located, Offsets, fold_picked_rows, offsets_into,
)
from pxops._cpu._operands cimport ANYWHERE, STRIDED, BlockJob, Operand, exported, view_start
from pxops._cpu._planes cimport Plane
from pxops._cpu._team cimport BLOCK_BYTES, CACHE_LINE, Block, Kernel, Team, buffer, next_turn
from pxops._cpu._traversal cimport Part, Traversal, in_memory_order, parts_of, stride_along

cnp.import_array()

cdef enum:
    # From this size the C library copies a row faster.
    COPIED_BYTES = 256
    # So many places are moved in one unrolled step.
    UNROLLED = 8
    # Indices that repeat within so many places are located only once.
    SHORT_PERIOD = 256

# The indices that are followed where they lie. A large unsigned one looks negative, and is located.
ctypedef fused index:
    uint8
    int32
    int64

# A row moves as several of the widest of these that it holds.
cdef list PARTS = [np.dtype(f"V{1 << power}") for power in range(5)]


@cython.final
@cython.no_gc
cdef class Take(BlockJob):
    cdef Offsets source
    # `taken` is `out`, or a buffer from which it is cast.
    cdef Operand taken, out
    cdef Cast cast
    # How many elements a place has, and for how many places ahead the source is asked. With a
    # `period`, the offsets of the first places serve all.
    cdef Py_ssize_t elements, ahead, period
    # How many bytes the source spans.
    cdef Py_ssize_t reach
    cdef ndarray fill


cdef int _take(element* _kind, Take job, Team* team) except -1:
    # The columns of one are the picked axis, and those of the other bytes.
    cdef const element[:, :] picked = _view(job, job.source.length, job.source.stride)
    cdef const element[:, :] source = _view(job, job.reach, 1)
    cdef element[:, :] out = job.taken.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _gather(job, team.alone, picked, source, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _gather(job, next_turn(team, threadid()), picked, source, out)
    return 0


cdef object _view(Take job, Py_ssize_t columns, Py_ssize_t stride):
    lowest = Plane(job.source.layout.data + job.source.lowest, 1, stride)
    return exported(job, lowest, job.reach, columns)


cdef void _gather(
    Take job, Block* block, const element[:, :] picked, const element[:, :] source,
    element[:, :] out,
) noexcept nogil:
    """Indices that need no more than a check are followed where they lie, and others located."""
    cdef Py_ssize_t o, start, first, n, period = job.period, zero = -job.source.lowest
    cdef Located located = Located(NULL, NULL, 0)
    cdef Line line
    if period:
        located = _located(job, 0, min(job.total, <Py_ssize_t>MOST_LOCATED), block)
    while job.out.next_block(block):
        o, start = job.taken.room(block.first, block), 0
        while start < block.n:
            first, n = block.first + start, 0
            if not period:
                line = job.source.line_from(first, block.n - start)
                line.base, located.stray_count = line.base + zero, 0
                n = _follow(job, line, picked, out, o, start) if line.n else 0
            if not n:
                n = min(block.n - start, MOST_LOCATED - period)
                located = located if period else _located(job, first, n, block)
                line = Line(<char*>located.offsets, 8, n, job.reach, 0, 0)
                if period:
                    line.indices += 8 * (first % period)
                    line.base += first // period * job.source.layout.axes[0].stride
                _follow(job, line, source, out, o, start)
            _complete(job, block, start, n, located)
            start += n
        job.out.write(block.first, block.n, block)


cdef Located _located(Take job, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
    """From the source's lowest address, as its view counts."""
    cdef Located located = job.source.locate(first, n, block)
    for k in range(n if job.source.lowest else 0):
        located.offsets[k] -= job.source.lowest
    return located


cdef inline Py_ssize_t _follow(
    Take job, Line line, const element[:, :] source, element[:, :] out, Py_ssize_t o,
    Py_ssize_t start,
) noexcept nogil:
    if line.width == 1:
        return _move(<uint8*>line.indices, job, line, source, out, o, start)
    if line.width == 4:
        return _move(<int32*>line.indices, job, line, source, out, o, start)
    return _move(<int64*>line.indices, job, line, source, out, o, start)


cdef Py_ssize_t _move(
    index* indices, Take job, Line line, const element[:, :] source, element[:, :] out,
    Py_ssize_t o, Py_ssize_t start,
) noexcept nogil:
    """As far as the indices are inside, which it returns."""
    # Each is read once, since another thread may rewrite it between its check and its use.
    cdef volatile index* unsteady = indices
    cdef Py_ssize_t width = job.taken.width, last = width - sizeof(element), done = 0, place, k, at
    cdef Py_ssize_t ahead = job.ahead if line.n > job.ahead else 0
    cdef Py_ssize_t i = line.base, stride = source.strides[1]
    cdef const element* table = &source[i, 0]
    cdef element* taken = &out[o, start]
    # The hardware follows places that lie close together.
    if ahead and _spread(indices, line.n) * llabs(stride) < CACHE_LINE:
        ahead = 0
    # With strides that the compiler knows, a place in the cache takes half the time.
    if not last and not line.step and stride == width == out.strides[1]:
        while done + UNROLLED <= line.n:
            for k in range(UNROLLED if ahead and done + ahead + UNROLLED <= line.n else 0):
                prefetch(<char*>table, <size_t>indices[done + ahead + k] * sizeof(element), 1)
            for k in range(UNROLLED):
                place = unsteady[done + k]
                if cython.unlikely(<size_t>place >= line.length):
                    return done + k
                taken[done + k] = table[place]
            done += UNROLLED
    if not ahead and last <= <Py_ssize_t>sizeof(element):
        for k in range(done, line.n):
            place = unsteady[k]
            if cython.unlikely(<size_t>place >= line.length):
                return k
            out[o, start + k], out[o + last, start + k] = source[i, place], source[i + last, place]
            i += line.step
        return line.n
    for k in range(done, line.n):
        place = unsteady[k]
        if cython.unlikely(<size_t>place >= line.length):
            return k
        if ahead and k + ahead < line.n:
            later = <size_t>indices[k + ahead] * stride + (k + ahead) * line.step
            prefetch(<char*>table, later, min(width, <Py_ssize_t>PX_ROW_START))
        if sizeof(element) == 16 and width >= COPIED_BYTES:
            memcpy(&out[o, start + k], &source[i, place], width)
        else:
            for at in range(0, last if sizeof(element) == 16 else min(last, 1), 16):
                out[o + at, start + k] = source[i + at, place]
            out[o + last, start + k] = source[i + last, place]
        i += line.step
    return line.n


cdef inline double _spread(const index* indices, Py_ssize_t n) noexcept nogil:
    """About how far one index lies from the next."""
    cdef double total = 0
    for k in range(1, min(n, <Py_ssize_t>UNROLLED)):
        total += fabs(<double>indices[k] - <double>indices[k - 1])
    return total / <int>UNROLLED


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_take[bool8], <Kernel>_take[float16], <Kernel>_take[float32], <Kernel>_take[float64],
    <Kernel>_take[int32], <Kernel>_take[int64],
    <Kernel>_take[complex64], <Kernel>_take[complex128],
]


cdef void _complete(
    Take job, Block* block, Py_ssize_t start, Py_ssize_t n, Located located
) noexcept nogil:
    """Cast these places of the block, and fill those that no index reached."""
    out = view_start(job.out, block) + job.out.room(block.first, block) + start * job.out.stride
    if job.cast is not None:
        taken = buffer(block, job.taken.staging) + start * job.taken.width
        job.cast.convert(out, taken, n * job.elements, taken)
    for stray in range(located.stray_count if job.fill is not None else 0):
        place = out + located.strays[stray] * job.out.stride
        repeat(place, cnp.PyArray_BYTES(job.fill), cnp.PyArray_ITEMSIZE(job.fill), job.out.width)


cdef Take _planned(
    ndarray source, tuple picks, ndarray out, str mode, ndarray fill, const Traversal* order,
    Py_ssize_t elements,
):
    cdef Take job = Take.__new__(Take)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(source) * elements
    job.sees(out.descr, elements)
    job.cast, job.elements = job.adopted(cast_between(source.descr, out.descr)), elements
    job.source = offsets_into(job, source, picks, mode, order)
    job.fill = fill
    # Later periods are reached by the row of a view, which cannot be negative.
    if fill is None and job.source.period <= SHORT_PERIOD and job.source.layout.axes[0].stride >= 0:
        job.period = job.source.period
    job.taken = job.out = job.operand(out, order, STRIDED if job.cast is None else 0)
    job.plan(order, (job.out,), ANYWHERE)
    if job.cast is not None:
        job.taken = Operand.__new__(Operand)
        job.taken.width = job.taken.stride = width
        job.taken.is_staged, job.taken.staging = True, job.reserve((job.length + 1) * width)
    job.traffic += order.size * <double>max(width, 8)
    job.reach = job.source.highest - job.source.lowest + width
    if job.reach >= UNCACHED_BYTES:
        job.ahead = 48 if width < 64 else 16 if width < 256 else 4
    job.sees(source.descr, elements)
    if width > 16 or width & (width - 1):
        job.sees(PARTS[min((<object>width).bit_length(), 5) - 1])
        job.out.reach += width
    return job


cdef void _follow_source(Traversal* order, ndarray source, tuple picks) noexcept:
    """Sort the axes by how far a step moves in the source, since reads are the scattered side."""
    cdef Py_ssize_t[64] steps
    for index in range(order.ndim):
        place, axis, length = index, order.axis[index], order.shape[index]
        step = llabs(stride_along(source, order, index))
        for indices, _, stride in picks:
            step += llabs(stride) if stride_along(indices, order, index) else 0
        while place and steps[place - 1] < step:
            order.axis[place], order.shape[place] = order.axis[place - 1], order.shape[place - 1]
            steps[place], place = steps[place - 1], place - 1
        order.axis[place], order.shape[place], steps[place] = axis, length, step


def take(ndarray source not None, tuple picks, ndarray out not None, str mode, ndarray fill, /):
    cdef Traversal order
    cdef bint has_strays = False
    in_memory_order(&order, out, out)
    if not order.size:
        return True
    if picks[0][2] is not None:
        _follow_source(&order, source, picks)
    # A row that passes through a buffer has to fit it.
    cdef bint is_direct = cnp.PyArray_IS_C_CONTIGUOUS(out) and source.descr == out.descr
    most = order.size if is_direct else BLOCK_BYTES // cnp.PyArray_ITEMSIZE(out)
    elements = fold_picked_rows(&order, picks, source, out, most)
    for part in parts_of(&order, (out, picks[0][0]) if elements == 1 else ()):
        job = _planned(source, picks, out, mode, fill, &(<Part>part).order, elements)
        job.run(KERNELS[job.member])
        has_strays |= job.source.has_strays
    return not has_strays
