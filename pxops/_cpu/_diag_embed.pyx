"""`diag_embed`: zeros with values on a diagonal, in one pass over the result."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset
from numpy cimport ndarray

from pxops._cpu._core cimport (
    MEMBERS, bool8, complex64, complex128, element, float16, float32, float64, int32, int64,
)
from pxops._cpu._layout cimport (
    Axis, Layout, add_axis, begin_layout, is_dense, last_axis, offset_of, scatter,
)
from pxops._cpu._one_block cimport is_one_block
from pxops._cpu._operands cimport ANYWHERE, BY_SHAPE, LISTED, STRIDED, BlockJob, Operand
from pxops._cpu._team cimport PAGE_BYTES, Block, Kernel, Team, advance, next_turn, populate
from pxops._cpu._traversal cimport Traversal, in_c_order, in_memory_order
from pxops._rules._compiled cimport (
    FRESH_BYTES, MAX_AXES, PREFAULTED_BYTES, Diagonal, new_array, new_zeros, size_of,
)

cnp.import_array()

# With so many places to a value, long blocks are zeroed 15 to 25% faster. With fewer, it matters
# more that a block is still in the cache for its values.
cdef Py_ssize_t MOSTLY_ZEROS = 16


@cython.final
@cython.no_gc
cdef class Embed(BlockJob):
    # `x` lists the values in the order of their places, which count from `start`.
    cdef Operand x, out
    cdef Layout places
    cdef Py_ssize_t start, count
    cdef bint is_zeroed


cdef int _diag_embed(element* _kind, Embed job, Team* team) except -1:
    cdef const element[:, :] x = job.x.view(job, team)
    cdef element[:, :] out = job.out.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _embed(job, team.alone, x, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _embed(job, next_turn(team, threadid()), x, out)
    return 0


cdef void _embed(Embed job, Block* block, const element[:, :] x, element[:, :] out) noexcept nogil:
    # The values go in lines, and the lines of one sheet lie a constant step apart.
    cdef Axis line = last_axis(&job.places), sheet = job.places.axes[max(job.places.ndim - 2, 0)]
    cdef Py_ssize_t width = job.width, sheet_size = sheet.length * sheet.inner, o, i, row, k
    while advance(block):
        begin, end = _values_before(job, block.first), _values_before(job, block.first + block.n)
        o, i = job.out.room(block.first, block), job.x.read(begin, end - begin, block)
        if out.strides[1] != width:
            for k in range(block.n):
                memset(&out[o, k], 0, width)
        elif not job.is_zeroed:
            # The C library's vectors.
            memset(&out[o, 0], 0, block.n * width)
        rank = begin
        while rank < end:
            n = min(end - rank, line.length - rank % line.length)
            rows = min(end - rank, sheet_size - rank % sheet_size) // n if n == line.length else 1
            first = job.start + offset_of(&job.places, rank) - block.first
            # The longer of the two is the inner loop.
            outer, inner = Axis(rows, sheet.stride, n), Axis(n, line.stride, 1)
            if rows > n:
                outer, inner = inner, outer
            for row in range(outer.length):
                place, own = first + row * outer.stride, rank - begin + row * outer.inner
                for _ in range(inner.length):
                    if sizeof(element) == 1 and width > 1:
                        memcpy(&out[o, place], &x[i, own], width)
                    else:
                        out[o, place] = x[i, own]
                    place, own = place + inner.stride, own + inner.inner
            rank += rows * n
        job.out.write(block.first, block.n, block)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_diag_embed[bool8], <Kernel>_diag_embed[float16],
    <Kernel>_diag_embed[float32], <Kernel>_diag_embed[float64],
    <Kernel>_diag_embed[int32], <Kernel>_diag_embed[int64],
    <Kernel>_diag_embed[complex64], <Kernel>_diag_embed[complex128],
]


cdef Py_ssize_t _values_before(Embed job, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t count = 0, steps
    cdef Axis axis
    place -= job.start
    if place <= 0 or not job.count:
        return 0
    for index in range(job.places.ndim):
        axis = job.places.axes[index]
        steps = place // axis.stride
        if steps >= axis.length:
            return count + axis.length * axis.inner
        count, place = count + steps * axis.inner, place - steps * axis.stride
    return count + (place > 0)


cdef Py_ssize_t _find_places(
    Layout* values, Layout* places, ndarray x, Diagonal diagonal, const Traversal* order
) except -1:
    """List the values in the order of their places, which count from the one that it returns."""
    cdef Py_ssize_t[MAX_AXES] steps
    cdef Py_ssize_t step = places.width, offset = diagonal.offset if size_of(x) else 0
    cdef int axis1 = diagonal.axis1, axis2 = diagonal.axis2, index, axis, own
    cdef bint has_diagonal = False
    steps[axis1] = steps[axis2] = 0
    begin_layout(values, cnp.PyArray_BYTES(x), cnp.PyArray_ITEMSIZE(x))
    for index in reversed(range(order.ndim)):
        steps[order.axis[index]] = step
        step *= order.shape[index]
    for index in range(order.ndim):
        axis = order.axis[index]
        if axis != axis1 and axis != axis2:
            own, step = axis - (axis > axis1) - (axis > axis2), steps[axis]
        elif not has_diagonal:
            own, step, has_diagonal = x.ndim - 1, steps[axis1] + steps[axis2], True
        else:
            continue
        add_axis(values, x.shape[own], x.strides[own])
        add_axis(places, x.shape[own], step)
    return offset * steps[axis2] if offset > 0 else -offset * steps[axis1]


cdef Embed _planned(
    ndarray x, Diagonal diagonal, const Traversal* order, ndarray out, bint is_zeroed
):
    cdef Embed job = Embed.__new__(Embed)
    job.sees(x.descr)
    job.x, job.out = Operand.__new__(Operand), job.operand(out, order, STRIDED)
    begin_layout(&job.places, NULL, 1)
    job.start = _find_places(&job.x.layout, &job.places, x, diagonal, order)
    job.count, job.is_zeroed, job.x.width = size_of(x), is_zeroed, job.width
    job.x.lay_out(x.descr, x.descr, STRIDED | LISTED)
    job.x.traffic = 0
    cuts = ANYWHERE if order.size >= MOSTLY_ZEROS * job.count else BY_SHAPE
    job.plan(order, (job.x, job.out), cuts)
    return job


cdef bint _embedded_at_once(
    ndarray x, Diagonal diagonal, const Traversal* order, ndarray out
) except -1:
    cdef Layout values, places
    begin_layout(&places, cnp.PyArray_BYTES(out), cnp.PyArray_ITEMSIZE(out))
    start = _find_places(&values, &places, x, diagonal, order)
    if not (cnp.PyArray_ISONESEGMENT(out) and is_dense(&values)):
        return False
    places.data = <char*>memset(places.data, 0, order.size * places.width) + start
    scatter(&places, 0, size_of(x), values.data)
    return True


def embed(ndarray x not None, Diagonal diagonal not None, ndarray out, /):
    cdef Traversal order
    in_c_order(&order, diagonal.shape)
    cdef double size = order.size * <double>cnp.PyArray_ITEMSIZE(x)
    cdef bint is_zeroed = out is None and size >= <int>FRESH_BYTES
    if out is not None:
        in_memory_order(&order, out, out)
    elif is_zeroed:
        out = new_zeros(order.ndim, order.shape, x.descr)
        # Values that lie further apart leave small pages untouched, and those cost nothing.
        if size <= <double><int>PAGE_BYTES * size_of(x):
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    else:
        out = new_array(order.ndim, order.shape, x.descr)
        if size >= <int>PREFAULTED_BYTES:
            populate(cnp.PyArray_BYTES(out), <Py_ssize_t>size)
    if order.size and not (is_one_block(&order) and _embedded_at_once(x, diagonal, &order, out)):
        job = _planned(x, diagonal, &order, out, is_zeroed)
        job.run(KERNELS[job.member])
    return out


def diagonal(ndarray array not None, Diagonal diagonal not None, /):
    # NumPy refuses most such offsets, but for -2**31 it gives a view far outside the array.
    if abs(diagonal.offset) >= 2**31:
        raise OverflowError(
            f"diagonal: offset {diagonal.offset} is beyond the range that NumPy takes"
        )
    return cnp.PyArray_Diagonal(array, diagonal.offset, diagonal.axis1, diagonal.axis2)
