"""`where`: each element from one of two arrays. Summed, it is also sums, gradients and counts."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from libc.string cimport memcmp
from numpy cimport dtype as DType, ndarray

from pxops._cpu._blocks cimport (
    GATHERED_WORDS, MEMBERS, ONE_BLOCK, HostMask, Input, Plane, Selector, Target, Tiling, Traversal,
    add_input, begin_target, bits_of, count_all, deliver, deliver_line, dense_bits, dense_operand,
    element_count, in_memory_order, index_in, is_dense, is_one_block, is_view_of, kernels, line_of,
    line_of_target, long_row, move_selected, next_block, next_part, operand, plan_tiles, prepared,
    produce, read, report_errors, room_in, select, staged, sum_up, term_dtype,
)
from pxops._cpu._team cimport (
    CONDITION, FIRST, SECOND, TARGET, Block, Kernel, Team, buffer, is_resident, next_turn,
)
from pxops._cpu.core cimport (
    bool8, complex64, complex128, element, float16, float32, float64, int32, int64, Operand,
    is_kernel_width, prefetch, width_index,
)
from pxops._rules._compiled cimport bare, size_of

cnp.import_array()

# From this size, on Zen 3, streaming stores make a blend of two arrays 7 to 14% faster, and one
# with a scalar no slower. They slow down compress and expand, and a new page is in cache anyway.
cdef Py_ssize_t STREAMED_BYTES = 32 << 20

# Below one selected element in so many, most of x's cache lines need not be read.
cdef Py_ssize_t SPARSE = 32

cdef ndarray ONE = np.ones((), np.uint8)
# NumPy's count is a Python int before 2.3, and np.intp since.
cdef DType COUNT = None if type(np.count_nonzero(())) is int else np.dtype(np.intp)

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* value, DType, void* base)


cdef struct Where:
    Target target
    Input x, y
    Selector condition
    # Whether the result is y itself.
    bint is_in_place
    # The side of a sum that is zeros.
    const Input* nothing
    # A sum's condition if it is dense bytes. Between a block's other steps, its stream stalls.
    const char* truths


cdef int _where(element* _kind, const Where* job, Team* team) except -1 nogil:
    cdef const element[:] x, y
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            x = line_of(&job.x, team, job.target.member)
            y = line_of(&job.y, team, job.target.member)
            out = line_of_target(&job.target, team)
    if team.size == 1:
        _choose(job, &team.alone, x, y, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _choose(job, next_turn(team, threadid()), x, y, out)
    return 0


cdef inline void _choose(
    const Where* job, Block* block, const element[:] x, const element[:] y, element[:] out
) noexcept nogil:
    cdef const uint64_t* bits = NULL
    cdef Py_ssize_t in_x, in_y, in_out, start, end, i
    cdef uint64_t word
    # Indexing a pair has no branch, where a conditional has one that is missed half the time.
    cdef element[2] sides
    while next_block(&job.target, block):
        if not job.condition.bytes:
            bits = bits_of(&job.condition, block)
            if job.truths:
                prefetch(job.truths, block.first + block.n, block.n)
            if _takes_one_side(job, block, bits):
                continue
        if not job.target.is_looped:
            _choose_by_vectors(job, block, bits)
            continue
        in_x = staged(&job.x, block.first, block.n, block)
        in_y = staged(&job.y, block.first, block.n, block)
        in_out = index_in(&job.target, block.first, block)
        for start in range(0, block.n, 64):
            word, end = bits[start >> 6], min(start + 64, block.n)
            if word == 0:
                for i in range(start, end):
                    out[in_out + i] = y[in_y + i]
            elif ~word == 0:
                for i in range(start, end):
                    out[in_out + i] = x[in_x + i]
            else:
                for i in range(start, end):
                    sides[0], sides[1] = y[in_y + i], x[in_x + i]
                    out[in_out + i], word = sides[word & 1], word >> 1
        deliver_line(&job.target, block)


cdef bint _takes_one_side(const Where* job, Block* block, const uint64_t* bits) noexcept nogil:
    """Whether the block needs only x or only y. If so, does it."""
    cdef Py_ssize_t count = kernels.count(bits, block.n)
    cdef const Input* side = &job.y
    if count:
        side = &job.x
    block.is_sparse = count * SPARSE < block.n and is_dense(&job.x.layout)
    if (not count and job.is_in_place) or (side == job.nothing and count in (0, block.n)):
        return True
    if job.is_in_place and count < block.n:
        _store_selected(job, block, bits, count)
        return True
    # Where nothing is gathered, the vector step copies as fast.
    if 0 < count < block.n or (job.target.row and not (job.target.is_sum or job.is_in_place)):
        return False
    spare = buffer(block, side.slot) if side.cast.is_needed else room_in(&job.target, block)
    deliver(&job.target, block, read(&side.layout, &side.cast, block.first, block.n, spare, block))
    return True


cdef void _store_selected(
    const Where* job, Block* block, const uint64_t* bits, Py_ssize_t count
) noexcept nogil:
    """In place, other threads may be writing to the rest, which a vector step would store again."""
    cdef const Input* x = &job.x
    cdef Py_ssize_t width = job.target.width, n = block.n
    cdef Plane picked = Plane(<char*>x.repeated, 0, 0)
    if not x.is_repeated:
        values = read(&x.layout, &x.cast, block.first, n, buffer(block, FIRST), block)
        picked = Plane(buffer(block, TARGET), 0, width)
        if is_kernel_width(width) and kernels.compress[0] != NULL:
            kernels.compress[width_index(width)](picked.data, bits, values, count, n)
        else:
            kernels.compress_rows(picked.data, bits, values, width, width, n)
    move_selected(&job.target.layout, block.first, n, bits, picked, True)


cdef void _choose_by_vectors(const Where* job, Block* block, const uint64_t* bits) noexcept nogil:
    cdef Operand x = operand(&job.x, block.first, block.n, block)
    cdef Operand y = operand(&job.y, block.first, block.n, block)
    cdef char* out = room_in(&job.target, block)
    cdef size_t width = width_index(job.target.width)
    if not is_kernel_width(job.target.width):
        kernels.blend_rows(out, bits, x.data, y.data, job.target.width, block.n)
    elif block.is_sparse and x.step:
        picked, count = buffer(block, CONDITION), kernels.count(bits, block.n)
        kernels.compress[width](picked, bits, x.data, count, block.n)
        kernels.expand[width](out, bits, picked, y, count, block.n)
    elif not bits:
        kernels.blend_by_bytes[width](out, job.condition.bytes + block.first, x, y, block.n)
    else:
        kernels.blend[width](out, bits, x, y, block.n)
    deliver(&job.target, block, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_where[bool8], <Kernel>_where[float16],
    <Kernel>_where[float32], <Kernel>_where[float64],
    <Kernel>_where[int32], <Kernel>_where[int64],
    <Kernel>_where[complex64], <Kernel>_where[complex128],
]


cdef object _plan(Where* job, condition, ndarray x, ndarray y, const Traversal* order):
    """Keep what it returns alive."""
    cdef Target* target = &job.target
    condition = select(&job.condition, condition, order)
    target.buffer_bytes = max(target.buffer_bytes, job.condition.buffer_bytes)
    target.traffic = job.condition.traffic
    zeros = TARGET if target.is_sum else FIRST if x is None else SECOND
    second = FIRST if target.is_sum else SECOND
    x_caster = add_input(target, &job.x, x, order, zeros if x is None else FIRST)
    y_caster = add_input(target, &job.y, y, order, zeros if y is None else second)
    target.row = 0 if target.is_unbuffered else long_row(&job.x.layout) or long_row(&job.y.layout)
    target.is_looped |= kernels.blend[0] == NULL
    job.is_in_place, job.nothing, job.truths = False, NULL, NULL
    if target.is_sum:
        job.nothing = &job.x if x is None else &job.y
    return condition, x_caster, y_caster


cdef int _blend(condition, ndarray x, ndarray y, const Traversal* order, ndarray out) except -1:
    cdef Where job
    cdef Target* target = &job.target
    begin_target(target, out.descr, False)
    _kept_alive = _plan(&job, condition, x, y, order)
    job.is_in_place = is_view_of(y, out)
    target.is_unbuffered &= not job.is_in_place
    cdef Py_ssize_t width = target.width, size = order.size * width
    cdef bint is_whole = cnp.PyArray_ISONESEGMENT(out) and not order.tile
    # Only a dense blend gains by reading the condition amid its operands.
    if target.is_looped or not (target.is_unbuffered and is_whole and is_kernel_width(width)):
        job.condition.bytes = NULL
    target.streams = (
        size >= STREAMED_BYTES
        and kernels.stream != NULL
        and is_whole
        and job.x.layout.data != cnp.PyArray_BYTES(out) != job.y.layout.data
        and is_resident(cnp.PyArray_BYTES(out) + size // 2)
    )
    produce(KERNELS[target.member], &job, target, out, order)
    report_errors(&job.x.cast)
    return report_errors(&job.y.cast)


cdef int _sum(
    condition, ndarray x, ndarray y, shape, ndarray out, ndarray counts, double repeats
) except -1:
    cdef Where job
    cdef Traversal order
    cdef ndarray terms = y if x is None else x
    cdef DType dtype = term_dtype(terms.descr, out.descr)
    cdef bint is_counted = terms is ONE and type(condition) is not HostMask
    in_memory_order(&order, shape, <ndarray>condition if is_counted else terms)
    begin_target(&job.target, dtype, True)
    _kept_alive = _plan(&job, prepared(condition, &order, False), x, y, &order)
    job.truths, job.condition.bytes = job.condition.bytes, NULL
    sum_up(KERNELS[job.target.member], &job, &job.target, out, &order, counts, repeats)
    return report_errors(&job.y.cast if x is None else &job.x.cast)


cdef bint _blends_at_once(
    condition, ndarray x, ndarray y, const Traversal* order, ndarray out
) except -1:
    cdef uint64_t[GATHERED_WORDS] spare_x, spare_y
    cdef uint64_t[ONE_BLOCK >> 6] spare
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(out)
    cdef bint is_fortran = cnp.PyArray_IS_F_CONTIGUOUS(out) and out.ndim == order.ndim
    if not (cnp.PyArray_IS_C_CONTIGUOUS(out) or is_fortran) or kernels.blend[0] == NULL:
        return False
    cdef Operand b = dense_operand(y, out, order, spare_y)
    cdef Operand a = dense_operand(x, out, order, spare_x) if b.data else b
    cdef bint is_in_place = b.data == cnp.PyArray_BYTES(out)
    bits = dense_bits(condition, order, spare) if a.data and not (is_in_place and a.step) else NULL
    if bits and is_in_place:
        kernels.expand_rows(cnp.PyArray_BYTES(out), bits, a.data, 0, width, order.size)
    elif bits:
        kernels.blend[width_index(width)](cnp.PyArray_BYTES(out), bits, a, b, order.size)
    return bits != NULL


def blend(condition, ndarray x, ndarray y, shape, ndarray out not None, /):
    cdef Traversal order
    cdef Tiling tiling
    cdef Py_ssize_t size = size_of(shape)
    condition = bare(condition)
    if size != element_count(out):
        _sum(condition, x, y, shape, out, None, 1)
        return
    in_memory_order(&order, shape, out)
    if is_one_block(&order) and _blends_at_once(condition, x, y, &order, out):
        return
    # With two inputs in one order, it is less work to transpose the result.
    cdef bint follows_x = x is not None and y is not None and size_of(x) == size == size_of(y)
    follows_x = follows_x and x.ndim == y.ndim > 1 and not memcmp(x.strides, y.strides, 8 * x.ndim)
    if follows_x:
        in_memory_order(&order, shape, x)
    condition, tiling.part, tiling.is_tiled = prepared(condition, &order, True), 0, False
    plan_tiles(&tiling, &order, out if follows_x else x)
    plan_tiles(&tiling, &order, y)
    if type(condition) is not HostMask:
        plan_tiles(&tiling, &order, <ndarray>condition)
    while next_part(&tiling, &order):
        _blend(condition, x, y, &order, out)


def total(condition, ndarray x not None, shape, ndarray out, ndarray counts=None, repeats=1, /):
    _sum(bare(condition), x, None, shape, out, counts, repeats)


def count(condition, ndarray out, /):
    cdef Py_ssize_t found
    condition = bare(condition)
    if out is None:
        found = count_all(condition)
        return found if COUNT is None else PyArray_Scalar(&found, COUNT, NULL)
    if size_of(out) == 1:
        out.fill(count_all(condition))
    else:
        _sum(condition, ONE, None, condition, out, None, 1)
