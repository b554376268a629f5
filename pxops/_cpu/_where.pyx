"""`where`: each element from one of two arrays. Summed, it is also gradients and counts."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from numpy cimport ndarray

from pxops._cpu._blocks cimport MEMBERS, Input, Target, Traversal, add_input, begin_target, deliver
from pxops._cpu._blocks cimport deliver_line, in_c_order, in_memory_order, index_in, kernels, line_of
from pxops._cpu._blocks cimport line_of_target, long_row, next_block, operand, produce, room_in, staged
from pxops._cpu._blocks cimport ONE_BLOCK, REPEATED_WORDS, dense_operand, one_block
from pxops._cpu._masks cimport HostMask, Selector, bits_of, count_all, dense_bits, select
from pxops._cpu._team cimport FIRST, SECOND, Block, Kernel, Team, is_resident, next_turn
from pxops._cpu.core cimport bool8, complex64, complex128, element, float16, float32, float64, int32
from pxops._cpu.core cimport Operand, int64, width_index
from pxops._rules._compiled cimport size_of

cnp.import_array()

# From this size, on Zen 3, streaming stores make a blend of two arrays 7 to 14% faster, and one
# with a scalar no slower. They slow down compress and expand, and a new page is in cache anyway.
cdef Py_ssize_t STREAMED_BYTES = 32 << 20

cdef ndarray ONE = np.ones((), np.uint8)
# A Python int before NumPy 2.3, and np.intp since.
cdef object as_count = type(np.count_nonzero(()))


cdef struct Where:
    Target target
    Input x, y
    Selector condition


cdef int _where(element* _kind, const Where* job, Team* team) except -1 nogil:
    cdef const element[:] x, y
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            x = line_of(&job.x.layout, FIRST, team, job.target.member)
            y = line_of(&job.y.layout, SECOND, team, job.target.member)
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
    cdef const uint64_t* bits
    cdef Py_ssize_t in_x, in_y, in_out, i
    # Indexing a pair has no branch, where a conditional has one that is missed half the time.
    cdef element[2] sides
    while next_block(&job.target, block):
        if not job.target.is_looped:
            _choose_by_vectors(job, block)
            continue
        bits, in_out = bits_of(&job.condition, block), index_in(&job.target, block)
        in_x = staged(&job.x.layout, block.first, block.n, FIRST, block)
        in_y = staged(&job.y.layout, block.first, block.n, SECOND, block)
        for i in range(block.n):
            sides[0], sides[1] = y[in_y + i], x[in_x + i]
            out[in_out + i] = sides[bits[i >> 6] >> (i & 63) & 1]
        deliver_line(&job.target, block)


cdef void _choose_by_vectors(const Where* job, Block* block) noexcept nogil:
    cdef Operand x = operand(&job.x, block.first, block.n, block)
    cdef Operand y = operand(&job.y, block.first, block.n, block)
    cdef char* out = room_in(&job.target, block)
    cdef size_t width = width_index(job.target.width)
    if job.condition.bytes:
        kernels.blend_by_bytes[width](out, job.condition.bytes + block.first, x, y, block.n)
    else:
        kernels.blend[width](out, bits_of(&job.condition, block), x, y, block.n)
    deliver(&job.target, block, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_where[bool8], <Kernel>_where[float16],
    <Kernel>_where[float32], <Kernel>_where[float64],
    <Kernel>_where[int32], <Kernel>_where[int64],
    <Kernel>_where[complex64], <Kernel>_where[complex128],
]


cdef int _blend(condition, ndarray x, ndarray y, const Traversal* order, ndarray out) except -1:
    cdef Where job
    cdef Target* target = &job.target
    _kept_alive = select(&job.condition, condition, order)
    begin_target(target, y if x is None else x)
    target.buffer_bytes, target.traffic = job.condition.buffer_bytes, job.condition.traffic
    add_input(target, &job.x, x, order, FIRST)
    add_input(target, &job.y, y, order, SECOND)
    target.row = 0 if target.is_unbuffered else long_row(&job.x.layout) or long_row(&job.y.layout)
    target.is_looped |= kernels.blend[0] == NULL
    cdef Py_ssize_t size = order.size * target.width
    target.streams = (
        size >= STREAMED_BYTES
        and kernels.stream != NULL
        and size == cnp.PyArray_NBYTES(out)
        and cnp.PyArray_ISONESEGMENT(out)
        and job.x.layout.data != cnp.PyArray_BYTES(out) != job.y.layout.data
        and is_resident(cnp.PyArray_BYTES(out) + size // 2)
    )
    return produce(KERNELS[target.member], &job, target, out, order)


def blend(condition, ndarray x, ndarray y, shape, ndarray out not None, /):
    """Only a packed condition goes with a smaller `out`."""
    cdef Traversal order
    cdef uint64_t[REPEATED_WORDS] one_x, one_y
    cdef uint64_t[ONE_BLOCK >> 6] spare
    cdef Py_ssize_t n = one_block(out), width = cnp.PyArray_ITEMSIZE(out)
    if n and kernels.blend[0] != NULL and n == size_of(shape):
        a, b = dense_operand(x, n, width, one_x), dense_operand(y, n, width, one_y)
        bits = dense_bits(condition, n, spare) if a.data and b.data else NULL
        if bits:
            kernels.blend[width_index(width)](cnp.PyArray_BYTES(out), bits, a, b, n)
            return
    if type(condition) is HostMask:
        in_c_order(&order, shape)
    else:
        in_memory_order(&order, out)
    _blend(condition, x, y, &order, out)


def count(condition, ndarray out, /):
    cdef Traversal order
    if out is None:
        return as_count(count_all(condition))
    if cnp.PyArray_SIZE(out) == 1:
        (<int64*>cnp.PyArray_BYTES(out))[0] = count_all(condition)
        return None
    if type(condition) is HostMask:
        in_c_order(&order, condition)
    else:
        in_memory_order(&order, <ndarray?>condition)
    _blend(condition, ONE, None, &order, out)
