"""`masked_select_grad`: values back at the places that a mask selects, over a background."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from numpy cimport ndarray

from pxops._cpu._blocks cimport (
    GATHERED_WORDS, MEMBERS, Copy, Found, HostMask, Input, Plane, Selection, Target, Tiling,
    Traversal, add_input, begin_target, deliver, deliver_line, dense_bits, dense_operand,
    describe_flat, element_count, fold_rows, follow, in_c_order, index_in, is_one_block, is_run_of,
    is_view_of, kernels, line_of, line_of_target, move_selected, next_block, next_part, next_run,
    operand, plan_copy, plan_tiles, produce, read, reads, report_errors, room_in, select, staged,
    term_dtype, transfer,
)
from pxops._cpu._team cimport (
    BLOCK_BYTES, FIRST, SECOND, TARGET, Block, Kernel, Team, Turn, Work, advance, buffer, grain_for,
    next_turn, run_turns,
)
from pxops._cpu.core cimport (
    bool8, complex64, complex128, element, float16, float32, float64, int32, int64, Operand,
    is_kernel_width, lowest_bit, width_index, word_at,
)
from pxops._rules._compiled cimport size_of

cnp.import_array()


cdef struct Expand:
    Target target
    # How many values the source has. Zeros follow them.
    Py_ssize_t available
    Input source, background
    # Whether the result is the background itself.
    bint is_in_place
    Selection selection


cdef int _masked_select_grad(element* _kind, const Expand* job, Team* team) except -1 nogil:
    cdef const element[:] source, background
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            source = line_of(&job.source, team, job.target.member)
            background = line_of(&job.background, team, job.target.member)
            out = line_of_target(&job.target, team)
    if team.size == 1:
        _expand(job, &team.alone, source, background, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _expand(job, next_turn(team, threadid()), source, background, out)
    return 0


cdef inline void _expand(
    const Expand* job,
    Block* block,
    const element[:] source,
    const element[:] background,
    element[:] out,
) noexcept nogil:
    cdef Found found
    cdef Py_ssize_t in_source, end, in_background, in_out, start, i
    cdef uint64_t word
    cdef element zero
    memset(&zero, 0, sizeof(element))
    while next_block(&job.target, block):
        if job.is_in_place:
            _store_selected(job, block)
            continue
        if not job.target.is_looped:
            _expand_by_vectors(job, block)
            continue
        in_out, found.at, found.n = index_in(&job.target, block.first, block), 0, 0
        in_background = staged(&job.background, block.first, block.n, block)
        for i in range(block.n):
            out[in_out + i] = background[in_background + i]
        while next_run(&job.selection, block, &found):
            in_source = staged(&job.source, found.rank, _present(job, found), block)
            end = in_source + _present(job, found)
            for start in range(0, found.n, 64):
                word = word_at(found.bits, start, found.n)
                while word:
                    i = found.at + start + lowest_bit(word)
                    out[in_out + i] = source[in_source] if in_source < end else zero
                    in_source, word = in_source + 1, word & (word - 1)
        deliver_line(&job.target, block)


cdef inline Py_ssize_t _present(const Expand* job, Found found) noexcept nogil:
    return max(0, min(found.count, job.available - found.rank))


cdef char* _values(const Expand* job, Found found, Block* block) noexcept nogil:
    cdef const Input* source = &job.source
    cdef Py_ssize_t width = job.target.width, present = _present(job, found)
    cdef char* spare = buffer(block, FIRST)
    cdef char* values = spare
    if present:
        values = read(&source.layout, &source.cast, found.rank, present, spare, block)
    if present == found.count:
        return values
    if values != spare:
        memcpy(spare, values, present * width)
    memset(spare + present * width, 0, (found.count - present) * width)
    return spare


cdef void _store_selected(const Expand* job, Block* block) noexcept nogil:
    """In place, other threads may be writing to the rest, which a vector step would store again."""
    cdef Found found = Found(NULL, 0, 0, 0, 0)
    while next_run(&job.selection, block, &found):
        values = Plane(_values(job, found, block), 0, job.target.width)
        if found.count == block.n:
            deliver(&job.target, block, values.data)
        elif found.count:
            first = block.first + found.at
            move_selected(&job.target.layout, first, found.n, found.bits, values, True)


cdef void _expand_by_vectors(const Expand* job, Block* block) noexcept nogil:
    cdef Py_ssize_t width = job.target.width
    cdef char* out = NULL
    cdef Found found = Found(NULL, 0, 0, 0, 0)
    cdef Operand rest = Operand(NULL, 0)
    while next_run(&job.selection, block, &found):
        values = _values(job, found, block)
        if found.count == block.n:
            deliver(&job.target, block, values)
            return
        if not out:
            out = room_in(&job.target, block)
            rest = operand(&job.background, block.first, block.n, block)
        to = out + found.at * width
        behind = Operand(rest.data + found.at * width, rest.step) if rest.step else rest
        if is_kernel_width(width):
            kernels.expand[width_index(width)](to, found.bits, values, behind, found.count, found.n)
            continue
        if to != behind.data:
            memcpy(to, behind.data, found.n * width)
        kernels.expand_rows(to, found.bits, values, width, width, found.n)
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
    bint is_in_place
    Copy background
    Selection selection


cdef void _expand_rows(const ExpandRows* job, Block* block) noexcept nogil:
    """Writes a block of the background, and the selected rows over it while it is in cache."""
    cdef const Input* rest = &job.background.source
    cdef Found found
    while advance(block, job.length):
        found.at = found.n = 0
        next_run(&job.selection, block, &found)
        if found.count < block.n and not job.is_in_place:
            start, end = block.first * job.row_size, (block.first + block.n) * job.row_size
            transfer(&job.background.target.layout, &rest.layout, &rest.cast, start, end, block)
        out = job.background.target.layout.data + block.first * job.row_bytes
        source = job.source + found.rank * job.row_bytes
        kernels.expand_rows(out, found.bits, source, job.row_bytes, job.row_bytes, block.n)


cdef bint _expands_rows(
    HostMask mask, ndarray source, ndarray background, Traversal* order, ndarray out
) except -1:
    """Whether the mask takes whole rows that are long enough to move one by one. If so, does it."""
    cdef ExpandRows job
    cdef Traversal rows = order[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(out)
    job.row_bytes, job.is_in_place = fold_rows(&rows, mask, out), is_view_of(background, out)
    if not (
        # Shorter rows are faster through the vector step, with their bits repeated.
        job.row_bytes >= min(5 * width, 32)
        and cnp.PyArray_IS_C_CONTIGUOUS(out)
        and cnp.PyArray_IS_C_CONTIGUOUS(source)
        and cnp.PyArray_EquivTypes(source.descr, out.descr)
        and (background is None or cnp.PyArray_EquivTypes(background.descr, out.descr))
        and size_of(source) >= mask.host_count * (order.size // mask.size)
    ):
        return False
    plan_copy(&job.background, background, out, order)
    _kept_alive, job.selection.run = select(&job.selection.mask, mask, &rows), 0
    job.source, job.row_size = cnp.PyArray_BYTES(source), job.row_bytes // width
    job.length = BLOCK_BYTES if job.is_in_place else max(1, BLOCK_BYTES // job.row_bytes)
    if job.length > 64:
        job.length -= job.length % 64
    cdef double written = size_of(source) + rows.size / 8 if job.is_in_place else order.size
    grain = grain_for(min(job.length, 64))
    work = Work(rows.size, grain, job.background.target.buffer_bytes, 2 * written * width)
    run_turns(<Turn>_expand_rows, &job, work)
    return True


cdef bint _expands_at_once(
    HostMask mask, ndarray source, ndarray rest, const Traversal* order, ndarray out
) except -1:
    cdef uint64_t[GATHERED_WORDS] spare, spare_bits
    cdef Py_ssize_t n = order.size, width = cnp.PyArray_ITEMSIZE(out)
    cdef Py_ssize_t count = mask.host_count * (1 if n == mask.size else n // mask.size)
    if not (is_run_of(out, n) and source.descr is out.descr and kernels.expand[0] != NULL):
        return False
    if not cnp.PyArray_IS_C_CONTIGUOUS(source) or element_count(source) < count:
        return False
    bits = dense_bits(mask, order, spare_bits)
    cdef Operand behind = dense_operand(rest, out, order, spare) if bits else Operand(NULL, 0)
    to, values = cnp.PyArray_BYTES(out), cnp.PyArray_BYTES(source)
    if behind.data == to:
        kernels.expand_rows(to, bits, values, width, width, n)
    elif behind.data:
        kernels.expand[width_index(width)](to, bits, values, behind, count, n)
    return behind.data != NULL


def expand(
    HostMask mask not None, ndarray source not None, ndarray rest, shape, ndarray out not None, /
):
    cdef Expand job
    cdef Target* target = &job.target
    cdef Traversal order
    cdef Tiling tiling
    in_c_order(&order, shape)
    job.is_in_place = is_view_of(rest, out)
    if job.is_in_place and not mask.host_count:
        return
    if is_one_block(&order) and _expands_at_once(mask, source, rest, &order, out):
        return
    cdef bint is_sum = order.size != size_of(out)
    if mask.size < order.size and not is_sum and _expands_rows(mask, source, rest, &order, out):
        return
    _kept_alive = select(&job.selection.mask, mask, &order)
    dtype = term_dtype(source.descr, out.descr) if is_sum else out.descr
    job.available, tiling.part, tiling.is_tiled = size_of(source), 0, False
    if not is_sum and not job.is_in_place:
        plan_tiles(&tiling, &order, out)
        plan_tiles(&tiling, &order, rest)
    while next_part(&tiling, &order):
        follow(&job.selection, &tiling.whole, &order)
        begin_target(target, dtype, is_sum)
        describe_flat(&job.source.layout, source)
        _also_kept = reads(target, &job.source, source, FIRST)
        add_input(target, &job.background, rest, &order, TARGET if is_sum else SECOND)
        target.is_unbuffered = False
        target.is_looped |= kernels.expand[0] == NULL
        produce(KERNELS[target.member], &job, target, out, &order)
        report_errors(&job.source.cast)
