"""`masked_select_grad`: values back at the places that a mask selects, over a background."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from numpy cimport ndarray

from pxops._cpu._blocks cimport MEMBERS, Copy, Input, Layout, Target, Traversal, add_input, begin_target
from pxops._cpu._blocks cimport copy_places, deliver, deliver_line, describe_flat, fetch, in_c_order
from pxops._cpu._blocks cimport index_in, kernels, line_of, line_of_target, next_block, operand
from pxops._cpu._blocks cimport dense_operand, one_block, plan_copy, produce, reads, room_in, staged
from pxops._cpu._masks cimport HostMask, Selector, bits_of, fold_rows, rank_of, select_packed
from pxops._cpu._team cimport BLOCK_BYTES, FIRST, SECOND, Block, Kernel, Team, Turn, Work, advance
from pxops._cpu._team cimport buffer, grain_for, next_turn, run_turns
from pxops._cpu.core cimport bool8, complex64, complex128, element, float16, float32, float64, int32
from pxops._cpu.core cimport int64, lowest_bit, width_index, word_at

cnp.import_array()


cdef struct Expand:
    Target target
    # How many values the source has. Zeros follow them.
    Py_ssize_t available
    Layout source
    Input background
    Selector mask


cdef int _masked_select_grad(element* _kind, const Expand* job, Team* team) except -1 nogil:
    cdef const element[:] source, background
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            source = line_of(&job.source, FIRST, team, job.target.member)
            background = line_of(&job.background.layout, SECOND, team, job.target.member)
            out = line_of_target(&job.target, team)
    if team.size == 1:
        _expand(job, &team.alone, source, background, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _expand(job, next_turn(team, threadid()), source, background, out)
    return 0


cdef inline void _expand(
    const Expand* job, Block* block, const element[:] source, const element[:] background, element[:] out
) noexcept nogil:
    cdef const uint64_t* bits
    cdef Py_ssize_t count, rank, present, in_source, end, in_background, in_out, start, i
    cdef uint64_t word
    cdef element zero
    memset(&zero, 0, sizeof(element))
    while next_block(&job.target, block):
        bits = bits_of(&job.mask, block)
        count = kernels.count(bits, block.n)
        rank = rank_of(&job.mask, block, count)
        present = max(0, min(count, job.available - rank))
        if not job.target.is_looped:
            _expand_by_vectors(job, block, bits, rank, count, present)
            continue
        in_source = staged(&job.source, rank, present, FIRST, block)
        in_background = staged(&job.background.layout, block.first, block.n, SECOND, block)
        in_out, end = index_in(&job.target, block), in_source + present
        for start in range(0, block.n, 64):
            for i in range(start, min(start + 64, block.n)):
                out[in_out + i] = background[in_background + i]
            word = word_at(bits, start, block.n)
            while word:
                i = start + lowest_bit(word)
                out[in_out + i] = source[in_source] if in_source < end else zero
                in_source, word = in_source + 1, word & (word - 1)
        deliver_line(&job.target, block)


cdef void _expand_by_vectors(
    const Expand* job, Block* block, const uint64_t* bits, Py_ssize_t rank, Py_ssize_t count, Py_ssize_t present
) noexcept nogil:
    cdef Py_ssize_t width = job.target.width
    cdef char* spare = buffer(block, FIRST)
    cdef char* values = fetch(&job.source, rank, present, spare) if present else spare
    cdef char* out = room_in(&job.target, block)
    if present < count:
        if values != spare:
            values = <char*>memcpy(spare, values, present * width)
        memset(spare + present * width, 0, (count - present) * width)
    background = operand(&job.background, block.first, block.n, block)
    kernels.expand[width_index(width)](out, bits, values, background, count, block.n)
    deliver(&job.target, block, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_masked_select_grad[bool8], <Kernel>_masked_select_grad[float16],
    <Kernel>_masked_select_grad[float32], <Kernel>_masked_select_grad[float64],
    <Kernel>_masked_select_grad[int32], <Kernel>_masked_select_grad[int64],
    <Kernel>_masked_select_grad[complex64], <Kernel>_masked_select_grad[complex128],
]


cdef struct ExpandRows:
    const char* source
    Py_ssize_t row_size, row_bytes, length
    Copy background
    Selector mask


cdef void _expand_rows(const ExpandRows* job, Block* block) noexcept nogil:
    """Writes a block of the background, and the selected rows over it while it is in cache."""
    cdef const uint64_t* bits
    cdef Py_ssize_t count, start
    while advance(block, job.length):
        bits, start = bits_of(&job.mask, block), block.first * job.row_size
        count = kernels.count(bits, block.n)
        if count < block.n:
            copy_places(&job.background, start, start + block.n * job.row_size, block)
        out = job.background.target.layout.data + block.first * job.row_bytes
        source = job.source + rank_of(&job.mask, block, count) * job.row_bytes
        kernels.expand_rows(out, bits, source, job.row_bytes, block.n)


cdef bint _expands_rows(HostMask mask, ndarray source, ndarray background, Traversal* order, ndarray out) except -1:
    """Whether the mask takes whole rows, which are long enough to move one by one. If so, does it."""
    cdef ExpandRows job
    cdef Traversal rows = order[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(out)
    job.row_bytes = fold_rows(&rows, mask, out)
    if not (
        # Shorter rows are faster through the vector step, with their bits repeated.
        job.row_bytes >= min(5 * width, 32)
        and cnp.PyArray_IS_C_CONTIGUOUS(out)
        and cnp.PyArray_IS_C_CONTIGUOUS(source)
        and cnp.PyArray_SIZE(source) >= mask.host_count * (order.size // mask.size)
    ):
        return False
    plan_copy(&job.background, background, out, order)
    select_packed(&job.mask, mask, &rows)
    job.source, job.row_size = cnp.PyArray_BYTES(source), job.row_bytes // width
    job.length = max(1, BLOCK_BYTES // job.row_bytes)
    if job.length > 64:
        job.length -= job.length % 64
    work = Work(rows.size, grain_for(job.length), job.background.target.buffer_bytes, 2.0 * order.size * width)
    run_turns(<Turn>_expand_rows, &job, work)
    return True


def expand(HostMask mask not None, ndarray source not None, ndarray background, shape, ndarray out not None, /):
    cdef Expand job
    cdef Target* target = &job.target
    cdef Traversal order
    cdef Py_ssize_t n = one_block(out), width = cnp.PyArray_ITEMSIZE(out), count = mask.host_count
    in_c_order(&order, shape)
    if 0 < n == order.size == mask.size and count <= one_block(source) and kernels.expand[0] != NULL:
        rest = dense_operand(background, n, width, job.background.repeated)
        if rest.data:
            step = kernels.expand[width_index(width)]
            step(cnp.PyArray_BYTES(out), mask.bits.words, cnp.PyArray_BYTES(source), rest, count, n)
            return
    if mask.size < order.size == cnp.PyArray_SIZE(out) and _expands_rows(mask, source, background, &order, out):
        return
    select_packed(&job.mask, mask, &order)
    begin_target(target, source)
    describe_flat(&job.source, source)
    reads(target, &job.source)
    add_input(target, &job.background, background, &order, SECOND)
    job.available, target.is_unbuffered = cnp.PyArray_SIZE(source), False
    target.is_looped |= kernels.expand[0] == NULL
    produce(KERNELS[target.member], &job, target, out, &order)
