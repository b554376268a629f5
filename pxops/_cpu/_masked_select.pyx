"""`masked_select`: writing out what a mask selects, as elements, whole rows or indices."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport ndarray

from pxops._cpu._blocks cimport MEMBERS, ONE_BLOCK, Layout, Traversal, begin_layout, add_axis, buffer_bytes_for
from pxops._cpu._blocks cimport copy_from, describe, describe_flat, fetch, in_c_order, is_dense, kernels
from pxops._cpu._blocks cimport line_of, locate, long_row, member_for, one_block, room, staged, store, suits_loop
from pxops._cpu._masks cimport HostMask, Selector, bits_of, fold_rows, rank_of, select_packed
from pxops._cpu._team cimport BLOCK_BYTES, FIRST, TARGET, Block, Kernel, Team, Turn, Work, advance
from pxops._cpu._team cimport buffer, grain_for, next_turn, run, run_turns
from pxops._cpu.core cimport bool8, complex64, complex128, element, float16, float32, float64, int32
from pxops._cpu.core cimport int64, is_kernel_width, lowest_bit, width_index, word_at
from pxops._rules._compiled cimport MAX_AXES, kind_of

cnp.import_array()


# The blocks that select something, until the result is full.
cdef struct Selection:
    Py_ssize_t length, row, limit
    Selector mask


# What one of them selects, and where that goes in the result.
cdef struct Found:
    const uint64_t* bits
    Py_ssize_t rank, count


cdef struct Select:
    bint is_looped
    int member
    Layout x, out
    Selection selection


cdef int _masked_select(element* _kind, const Select* job, Team* team) except -1 nogil:
    cdef const element[:] x
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.is_looped:
        with gil:
            x = line_of(&job.x, FIRST, team, job.member)
            out = line_of(&job.out, TARGET, team, job.member)
    if team.size == 1:
        _select(job, &team.alone, x, out)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            _select(job, next_turn(team, threadid()), x, out)
    return 0


cdef inline void _select(
    const Select* job, Block* block, const element[:] x, element[:] out
) noexcept nogil:
    cdef Found found
    cdef Py_ssize_t in_x, in_out, start
    cdef uint64_t word
    while _next_found(&job.selection, block, &found):
        if not job.is_looped:
            _select_by_vectors(job, block, found)
            continue
        in_x = staged(&job.x, block.first, block.n, FIRST, block)
        in_out = found.rank if job.out.ndim == 1 else block.offset // sizeof(element)
        for start in range(0, block.n, 64):
            word = word_at(found.bits, start, block.n)
            while word:
                out[in_out] = x[in_x + start + lowest_bit(word)]
                in_out, word = in_out + 1, word & (word - 1)
        if job.out.ndim > 1:
            store(&job.out, found.rank, found.count, buffer(block, TARGET))


cdef void _select_by_vectors(const Select* job, Block* block, Found found) noexcept nogil:
    cdef const Layout* x = &job.x
    cdef char* out = room(&job.out, found.rank, found.count, buffer(block, TARGET))
    cdef Py_ssize_t first = block.first, n = block.n, start, done = 0
    cdef uint64_t word
    # Gathering a whole block pays only if enough of it is selected.
    cdef bint takes_block = is_dense(x) or found.count * (4 if x.ndim == 1 else 32) >= n
    if takes_block and is_kernel_width(x.width):
        values = fetch(x, first, n, buffer(block, FIRST))
        kernels.compress[width_index(x.width)](out, found.bits, values, found.count, n)
    elif x.ndim == 1:
        kernels.compress_rows(out, found.bits, locate(x, first), x.axes[0].stride, x.width, n)
    else:
        for start in range(0, n, 64):
            word = word_at(found.bits, start, n)
            while word:
                memcpy(out + done, locate(x, first + start + lowest_bit(word)), x.width)
                done, word = done + x.width, word & (word - 1)
    store(&job.out, found.rank, found.count, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_masked_select[bool8], <Kernel>_masked_select[float16],
    <Kernel>_masked_select[float32], <Kernel>_masked_select[float64],
    <Kernel>_masked_select[int32], <Kernel>_masked_select[int64],
    <Kernel>_masked_select[complex64], <Kernel>_masked_select[complex128],
]


cdef inline bint _next_found(const Selection* selection, Block* block, Found* found) noexcept nogil:
    while advance(block, selection.length, selection.row):
        found.bits = bits_of(&selection.mask, block)
        found.count = kernels.count(found.bits, block.n)
        found.rank = rank_of(&selection.mask, block, found.count)
        if found.rank + found.count > selection.limit:
            found.count = max(0, selection.limit - found.rank)
            block.n = _reach(found.bits, block.n, found.count)
            block.end = block.first + block.n
        if found.count:
            return True
    return False


cdef Py_ssize_t _reach(const uint64_t* bits, Py_ssize_t n, size_t count) noexcept nogil:
    """How many of the n bits it takes to hold `count` set ones."""
    cdef Py_ssize_t low = 0, middle
    while low < n:
        middle = (low + n) // 2
        if kernels.count(bits, middle) < count:
            low = middle + 1
        else:
            n = middle
    return n


cdef int _pad(ndarray out, Py_ssize_t count, ndarray fill) except -1:
    cdef Traversal order
    if count < cnp.PyArray_SIZE(out):
        in_c_order(&order, out)
        copy_from(fill, out, &order, count)
    return 0


def compress(HostMask mask not None, ndarray x not None, shape, ndarray out not None, ndarray fill=None, /):
    cdef Select job
    cdef Selection* selection = &job.selection
    cdef Traversal order
    in_c_order(&order, shape)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(x), row = width, size = order.size
    cdef Py_ssize_t count = mask.host_count * (size // mask.size if size != mask.size else 1)
    if not count:
        return _pad(out, 0, fill)
    if size == mask.size == one_block(x) and count == one_block(out) and kernels.compress[0] != NULL:
        step = kernels.compress[width_index(width)]
        step(cnp.PyArray_BYTES(out), mask.bits.words, cnp.PyArray_BYTES(x), count, size)
        return
    selection.limit = cnp.PyArray_SIZE(out)
    if size > mask.size and count <= selection.limit and cnp.PyArray_IS_C_CONTIGUOUS(out):
        row = fold_rows(&order, mask, x)
        # Vectors pay for every element, and a selected row costs as much as ten of those.
        if not is_kernel_width(row) and width <= 4 and row // width * mask.size <= 10 * mask.host_count:
            in_c_order(&order, shape)
            row = width
        selection.limit //= row // width
        begin_layout(&job.out, cnp.PyArray_BYTES(out), row)
        add_axis(&job.out, selection.limit, row)
    else:
        describe_flat(&job.out, out)
    describe(&job.x, x, &order)
    job.x.width = row
    select_packed(&selection.mask, mask, &order)
    cdef Py_ssize_t buffer_bytes = max(buffer_bytes_for(&job.x), buffer_bytes_for(&job.out))
    cdef Py_ssize_t grain = buffer_bytes // row if row <= 16 else 64 if row <= 1024 else 1
    selection.length, selection.row, job.is_looped, job.member = BLOCK_BYTES, 0, False, 0
    if is_kernel_width(row):
        job.is_looped = not kernels.compress[0] or suits_loop(&job.x) or suits_loop(&job.out)
        job.member = member_for(row, kind_of(x.descr))
        if not (is_dense(&job.x) and is_dense(&job.out)):
            selection.length = grain
            selection.row = long_row(&job.x) if buffer_bytes == BLOCK_BYTES else 0
    # A sparse mask reads a cache line for each selected element, and no more.
    cdef double read = min(order.size * <double>row, 64.0 * count + count * width + order.size / 2)
    run(KERNELS[job.member], &job, Work(order.size, grain_for(grain), buffer_bytes, read + count * width))
    _pad(out, count, fill)


cdef struct Indices:
    int results
    int64_t* outs[MAX_AXES]
    Traversal order
    Selection selection


cdef void _list_indices(const Indices* job, Block* block) noexcept nogil:
    cdef int64_t* flat = <int64_t*>buffer(block, TARGET)
    cdef Py_ssize_t first, length
    cdef Found found
    while _next_found(&job.selection, block, &found):
        if job.results == 1:
            kernels.indices(job.outs[0] + found.rank, found.bits, block.first, found.count, block.n)
            continue
        kernels.indices(flat, found.bits, 0, found.count, block.n)
        first = block.first
        for axis in reversed(range(job.results)):
            length = job.order.shape[axis]
            kernels.unravel(job.outs[axis] + found.rank, flat, first % length, length, found.count)
            first //= length


def indices(HostMask mask not None, shape, tuple outs not None, ndarray fill=None, /):
    cdef Indices job
    cdef Selection* selection = &job.selection
    in_c_order(&job.order, shape)
    job.results = len(outs)
    for axis in range(job.results):
        job.outs[axis] = <int64_t*>cnp.PyArray_BYTES(outs[axis])
    if job.results == 1 and job.order.size == mask.size <= ONE_BLOCK and 0 < mask.host_count == one_block(outs[0]):
        kernels.indices(job.outs[0], mask.bits.words, 0, mask.host_count, mask.size)
        return
    select_packed(&selection.mask, mask, &job.order)
    selection.limit, selection.row = min(cnp.PyArray_SIZE(outs[0]), selection.mask.count), 0
    selection.length = BLOCK_BYTES if job.results == 1 else BLOCK_BYTES // sizeof(int64_t)
    cdef double traffic = job.order.size / 2 + 8.0 * selection.limit * job.results
    work = Work(job.order.size if selection.limit else 0, grain_for(selection.length), BLOCK_BYTES, traffic)
    run_turns(<Turn>_list_indices, &job, work)
    _pad(outs[0], selection.mask.count, fill)
