"""`diag_embed`: zeros with values on a diagonal, in one pass over the result."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from cython.parallel cimport prange, threadid
from libc.string cimport memset
from numpy cimport dtype as DType, ndarray, npy_intp

from pxops._cpu._blocks cimport MEMBERS, Axis, Layout, Target, Traversal, add_axis, begin_layout
from pxops._cpu._blocks cimport begin_target, deliver_line, in_c_order, in_memory_order, index_in
from pxops._cpu._blocks cimport line_of, line_of_target, next_block, produce, staged
from pxops._cpu._team cimport BLOCK_BYTES, FIRST, Block, Kernel, Team, next_turn, populate
from pxops._cpu.core cimport bool8, complex64, complex128, element, float16, float32, float64, int32
from pxops._cpu.core cimport int64
from pxops._rules._compiled cimport MAX_AXES, PREFAULTED_BYTES, Diagonal, new_array

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to the dtype.
    object PyArray_Zeros(int, const npy_intp*, DType, int)


# From this size malloc always takes fresh pages, which the system has zeroed already.
cdef double FRESH_BYTES = 32 << 20
# Values that lie further apart leave small pages untouched, and those cost nothing.
cdef double PAGE_BYTES = 4096


cdef struct Embed:
    Target target
    bint is_empty, is_zeroed
    # Where each value goes, in rising order: `places` counts the places after `start`.
    Py_ssize_t start
    Layout x, places


cdef int _diag_embed(element* _kind, const Embed* job, Team* team) except -1 nogil:
    cdef const element[:] x
    cdef element[:] out
    cdef Py_ssize_t _turn
    with gil:
        x = line_of(&job.x, FIRST, team, job.target.member)
        out = line_of_target(&job.target, team)
    if team.size == 1:
        _embed(job, &team.alone, x, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _embed(job, next_turn(team, threadid()), x, out)
    return 0


cdef inline void _embed(const Embed* job, Block* block, const element[:] x, element[:] out) noexcept nogil:
    # The values go in lines, and the lines of one sheet lie a constant step apart.
    cdef Axis line = job.places.axes[job.places.ndim - 1]
    cdef Axis sheet = job.places.axes[max(job.places.ndim - 2, 0)]
    cdef Py_ssize_t sheet_size = sheet.length * sheet.inner, in_x, in_out, rank, end, n, place, left, i
    while next_block(&job.target, block):
        in_out = index_in(&job.target, block)
        # Dense zeros are the C library's vector step.
        if out.strides[0] != sizeof(element):
            for i in range(block.n):
                memset(&out[in_out + i], 0, sizeof(element))
        elif not job.is_zeroed:
            memset(&out[in_out], 0, block.n * sizeof(element))
        rank, end = _values_before(job, block.first), _values_before(job, block.first + block.n)
        while rank < end:
            n = min(end - rank, sheet_size - rank % sheet_size, <Py_ssize_t>(BLOCK_BYTES // sizeof(element)))
            in_x, left = staged(&job.x, rank, n, FIRST, block), line.length - rank % line.length
            place = in_out + job.start + _offset(&job.places, rank) - block.first
            for i in range(n):
                out[place] = x[in_x + i]
                place, left = place + line.stride, left - 1
                if not left:
                    place, left = place + sheet.stride - line.length * line.stride, line.length
            rank += n
        deliver_line(&job.target, block)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_diag_embed[bool8], <Kernel>_diag_embed[float16],
    <Kernel>_diag_embed[float32], <Kernel>_diag_embed[float64],
    <Kernel>_diag_embed[int32], <Kernel>_diag_embed[int64],
    <Kernel>_diag_embed[complex64], <Kernel>_diag_embed[complex128],
]


cdef Py_ssize_t _offset(const Layout* places, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t offset = 0
    for axis in range(places.ndim):
        offset += rank // places.axes[axis].inner * places.axes[axis].stride
        rank %= places.axes[axis].inner
    return offset


cdef Py_ssize_t _values_before(const Embed* job, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t count = 0, steps
    cdef Axis axis
    place -= job.start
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
    cdef Py_ssize_t step = 1, offset = diagonal.offset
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
        add_axis(&job.x, x.shape[own], x.strides[own])
        add_axis(&job.places, x.shape[own], step)
    return 0


def embed(ndarray x not None, Diagonal diagonal not None, ndarray out, /):
    cdef Embed job
    cdef Traversal order
    in_c_order(&order, diagonal.shape)
    begin_target(&job.target, x)
    cdef double size = order.size * <double>job.target.width
    job.is_empty, job.is_zeroed, job.start = cnp.PyArray_SIZE(x) == 0, out is None and size >= FRESH_BYTES, 0
    if out is not None:
        in_memory_order(&order, out)
    elif job.is_zeroed:
        Py_INCREF(x.descr)
        out = PyArray_Zeros(order.ndim, order.shape, x.descr, 0)
        if size <= PAGE_BYTES * cnp.PyArray_SIZE(x):
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    else:
        out = new_array(order.ndim, order.shape, x.descr)
        if size >= <int>PREFAULTED_BYTES:
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    begin_layout(&job.x, cnp.PyArray_BYTES(x), job.target.width)
    begin_layout(&job.places, NULL, 1)
    if not job.is_empty:
        _find_places(&job, x, diagonal, &order)
    # Zeroing long stretches is 15 to 25% faster, but leaves them out of the cache for the values.
    job.target.is_unbuffered = order.size >= 16 * cnp.PyArray_SIZE(x)
    produce(KERNELS[job.target.member], &job, &job.target, out, &order)
    return out


def diagonal(ndarray array not None, Diagonal diagonal not None, /):
    # NumPy refuses most such offsets, but for -2**31 it gives a view far outside the array.
    if abs(diagonal.offset) >= 2**31:
        raise OverflowError(f"diagonal: offset {diagonal.offset} is beyond the range that NumPy takes")
    return cnp.PyArray_Diagonal(array, diagonal.offset, diagonal.axis1, diagonal.axis2)
