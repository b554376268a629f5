"""`take`: each element, or whole row, from where its indices say."""

import numpy as np

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdlib cimport llabs
from libc.string cimport memcpy
from numpy cimport ndarray

from pxops._cpu._casts cimport Cast, cast_between
from pxops._cpu._core cimport (
    MEMBERS, bool8, complex64, complex128, element, float16, float32, float64, int32, int64,
    prefetch,
)
from pxops._cpu._offsets cimport MOST_LOCATED, Located, Offsets, fold_picked_rows, offsets_into
from pxops._cpu._operands cimport ANYWHERE, STRIDED, BlockJob, Operand, exported
from pxops._cpu._planes cimport Plane, repeat
from pxops._cpu._team cimport BLOCK_BYTES, Block, Kernel, Team, buffer, next_turn
from pxops._cpu._traversal cimport Part, Traversal, in_memory_order, parts_of, stride_along

cnp.import_array()

cdef enum:
    # From this size the C library copies a row faster.
    LONG_ROW_BYTES = 256
    # Rows are asked for ahead in a source of this size, and the hardware follows one this far in.
    UNCACHED_BYTES = 1 << 20
    ASKED_BYTES = 1024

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
    cdef ndarray fill


cdef int _take(element* _kind, Take job, Team* team) except -1:
    cdef Plane reach = Plane(job.source.layout.data + job.source.lowest, 1, job.width)
    cdef const element[:, :] source = exported(
        job, reach, job.source.highest - job.source.lowest + job.taken.width, 1
    )
    cdef element[:, :] out = job.taken.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _gather(job, team.alone, source, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _gather(job, next_turn(team, threadid()), source, out)
    return 0


cdef void _gather(
    Take job, Block* block, const element[:, :] source, element[:, :] out
) noexcept nogil:
    cdef Py_ssize_t width = job.taken.width, last = width - sizeof(element), period = job.period
    cdef Py_ssize_t o, start, first, n, zero, k, i, at, done, ahead, lead
    cdef const char* data = job.source.layout.data + job.source.lowest
    cdef Located located
    cdef bint is_scattered
    if period:
        located = job.source.locate(0, min(job.total, <Py_ssize_t>MOST_LOCATED), block)
    while job.out.next_block(block):
        o, start = job.taken.room(block.first, block), 0
        while start < block.n:
            first, n = block.first + start, min(block.n - start, MOST_LOCATED - period)
            located = located if period else job.source.locate(first, n, block)
            offsets, zero = located.offsets, -job.source.lowest
            if period:
                offsets += first % period
                zero += first // period * job.source.layout.axes[0].stride
            # Scattered places are asked for one by one. Close ones lead to where the next lie.
            lead = offsets[n - 1] - offsets[0]
            is_scattered = llabs(offsets[n // 2] - offsets[0]) + llabs(lead) > 64 * n
            ahead, done = job.ahead if is_scattered else 0, 0
            while done + 8 <= n and last <= <Py_ssize_t>sizeof(element):
                if ahead and done + 8 + ahead <= n:
                    for k in range(8):
                        prefetch(data, zero + offsets[done + k + ahead], 1)
                elif job.ahead:
                    prefetch(data, zero + offsets[done] + lead, 1)
                for k in range(8):
                    out[o, start + done + k] = source[zero + offsets[done + k], 0]
                if last:
                    for k in range(8):
                        out[o + last, start + done + k] = source[zero + last + offsets[done + k], 0]
                done += 8
            for k in range(done, n):
                i = zero + offsets[k]
                if ahead and k + ahead < n:
                    prefetch(data, zero + offsets[k + ahead], min(width, ASKED_BYTES))
                if sizeof(element) == 16 and width >= LONG_ROW_BYTES:
                    memcpy(&out[o, start + k], &source[i, 0], width)
                    continue
                for at in range(0, last if sizeof(element) == 16 else 1, 16):
                    out[o + at, start + k] = source[i + at, 0]
                out[o + last, start + k] = source[i + last, 0]
            _complete(job, block, start, n, located)
            start += n
        job.out.write(block.first, block.n, block)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_take[bool8], <Kernel>_take[float16], <Kernel>_take[float32], <Kernel>_take[float64],
    <Kernel>_take[int32], <Kernel>_take[int64],
    <Kernel>_take[complex64], <Kernel>_take[complex128],
]


cdef void _complete(
    Take job, Block* block, Py_ssize_t start, Py_ssize_t n, Located located
) noexcept nogil:
    """Cast these places of the block, and fill those that no index reached."""
    cdef char* out = block.memory if job.out.is_staged else job.out.origin
    out += job.out.room(block.first, block) + start * job.out.stride
    if job.cast is not None:
        taken = buffer(block, job.taken.staging) + start * job.taken.width
        job.cast.convert(out, taken, n * job.elements, taken)
    for stray in range(located.stray_count if job.fill is not None else 0):
        place = out + located.strays[stray] * job.out.stride
        repeat(place, cnp.PyArray_BYTES(job.fill), cnp.PyArray_ITEMSIZE(job.fill), job.out.width)


cdef Take _planned(
    ndarray source, tuple picks, ndarray out, str mode, const Traversal* order, Py_ssize_t elements
):
    cdef Take job = Take.__new__(Take)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(source) * elements
    job.sees(out.descr, elements)
    job.cast, job.elements = cast_between(source.descr, out.descr), elements
    job.source = offsets_into(job, source, picks, mode, order)
    job.taken = job.out = job.operand(out, order, STRIDED if job.cast is None else 0)
    job.plan(order, (job.out,), ANYWHERE)
    if job.cast is not None:
        job.taken = Operand.__new__(Operand)
        job.taken.width = job.taken.stride = width
        job.taken.is_staged, job.taken.staging = True, job.reserve((job.length + 1) * width)
    job.traffic += order.size * <double>max(width, 8)
    if job.source.highest - job.source.lowest >= UNCACHED_BYTES:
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
        job = _planned(source, picks, out, mode, &(<Part>part).order, elements)
        job.fill = fill
        job.period = job.source.period if fill is None and job.source.period <= 256 else 0
        job.run(KERNELS[job.member])
        has_strays |= job.source.has_strays
        if job.cast is not None:
            job.cast.report()
    return not has_strays
