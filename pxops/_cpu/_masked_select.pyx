"""`masked_select`: writing out what a mask selects, as elements, whole rows or indices."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from pxops._cpu._blocks cimport (
    GATHERED_WORDS, MEMBERS, Found, HostMask, Input, Plane, Selection, Target, Tiling, Traversal,
    add_axis, begin_layout, begin_target, buffer_bytes_for, copy_from, dense_bits, dense_values,
    describe, describe_flat, element_count, fold_rows, follow, in_c_order, index_in, is_dense,
    is_one_block, is_run_of, kernels, line_of, line_of_target, locate, long_row, member_for,
    move_selected, next_part, next_run, plan_tiles, read, room, select, staged, store, suits_loop,
)
from pxops._cpu._team cimport (
    BLOCK_BYTES, FIRST, LARGE_BLOCK_BYTES, TARGET, Block, Kernel, Team, Turn, Work, advance, buffer,
    grain_for, next_turn, run, run_turns,
)
from pxops._cpu.core cimport (
    bool8, complex64, complex128, element, float16, float32, float64, int32, int64, is_kernel_width,
    lowest_bit, width_index, word_at,
)
from pxops._rules._compiled cimport MAX_AXES, kind_of

cnp.import_array()


cdef struct Select:
    # The target's layout lists the result, which has `limit` elements.
    Target target
    Py_ssize_t limit
    Input x
    Selection selection


cdef int _masked_select(element* _kind, const Select* job, Team* team) except -1 nogil:
    cdef const element[:] x
    cdef element[:] out
    cdef Py_ssize_t _turn
    if job.target.is_looped:
        with gil:
            x = line_of(&job.x, team, job.target.member)
            out = line_of_target(&job.target, team)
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
    cdef Py_ssize_t in_x, in_out, start, first, i
    cdef uint64_t word
    while advance(block, job.target.length, job.target.row):
        if not job.target.is_looped:
            _select_by_vectors(job, block)
            continue
        found.at, found.n, in_x = 0, 0, -1
        while _next_found(&job.selection, job.limit, block, &found):
            in_x = staged(&job.x, block.first, block.n, block) if in_x < 0 else in_x
            in_out = index_in(&job.target, found.rank, block)
            for start in range(0, found.n, 64):
                word, first = word_at(found.bits, start, found.n), in_x + found.at + start
                if ~word == 0:
                    for i in range(64):
                        out[in_out + i] = x[first + i]
                    in_out, word = in_out + 64, 0
                while word:
                    out[in_out] = x[first + lowest_bit(word)]
                    in_out, word = in_out + 1, word & (word - 1)
            if job.target.layout.ndim > 1:
                store(&job.target.layout, found.rank, found.count, buffer(block, TARGET))


cdef void _select_by_vectors(const Select* job, Block* block) noexcept nogil:
    cdef const Input* x = &job.x
    cdef Py_ssize_t width = x.layout.width
    cdef char* values = NULL
    cdef Found found = Found(NULL, 0, 0, 0, 0)
    while _next_found(&job.selection, job.limit, block, &found):
        first, n = block.first + found.at, found.n
        out = room(&job.target.layout, found.rank, found.count, buffer(block, TARGET))
        # Gathering a whole block pays only if enough of it is selected.
        if is_dense(&x.layout) or job.selection.run or (
            found.count * (4 if x.layout.ndim == 1 else 32) >= n and is_kernel_width(width)
        ):
            if not values:
                values = read(&x.layout, &x.cast, block.first, block.n, buffer(block, FIRST), block)
            own = values + found.at * width
            if is_kernel_width(width):
                kernels.compress[width_index(width)](out, found.bits, own, found.count, n)
            else:
                kernels.compress_rows(out, found.bits, own, width, width, n)
        elif x.layout.ndim == 1:
            own, stride = locate(&x.layout, first), x.layout.axes[0].stride
            kernels.compress_rows(out, found.bits, own, stride, width, n)
        else:
            move_selected(&x.layout, first, n, found.bits, Plane(out, 0, width), False)
        store(&job.target.layout, found.rank, found.count, out)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_masked_select[bool8], <Kernel>_masked_select[float16],
    <Kernel>_masked_select[float32], <Kernel>_masked_select[float64],
    <Kernel>_masked_select[int32], <Kernel>_masked_select[int64],
    <Kernel>_masked_select[complex64], <Kernel>_masked_select[complex128],
]


cdef inline bint _next_found(
    const Selection* selection, Py_ssize_t limit, Block* block, Found* found
) noexcept nogil:
    """The block's next run that selects something, until the result is full."""
    while next_run(selection, block, found):
        if found.count and found.rank + found.count > limit:
            found.count = max(0, limit - found.rank)
            found.n = _reach(found.bits, found.n, found.count)
            block.n = found.at + found.n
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
    if count < element_count(out):
        in_c_order(&order, out)
        copy_from(fill, out, &order, count)
    return 0


cdef int _run(Select* job, ndarray x, const Traversal* order, double share) except -1:
    """The target's width is that of a row. `share` of the rows are selected."""
    cdef Target* target = &job.target
    cdef Py_ssize_t row = target.width
    describe(&job.x.layout, x, order)
    job.x.layout.width, job.x.slot, job.x.cast.is_needed, job.x.cast.width = row, FIRST, False, row
    cdef Py_ssize_t buffer_bytes = BLOCK_BYTES, grain = 64 if row <= 1024 else 1
    target.length, target.row, target.is_looped = BLOCK_BYTES, 0, False
    if is_kernel_width(row) or order.tile or not is_dense(&target.layout):
        buffer_bytes = max(buffer_bytes_for(&job.x.layout), buffer_bytes_for(&target.layout))
        buffer_bytes = max(buffer_bytes, <Py_ssize_t>LARGE_BLOCK_BYTES if order.tile else 0)
        grain = buffer_bytes // row
        if not (is_dense(&job.x.layout) and is_dense(&target.layout)):
            target.length = grain
            target.row = long_row(&job.x.layout) if buffer_bytes == BLOCK_BYTES else order.tile
    if is_kernel_width(row):
        target.is_looped = suits_loop(&job.x.layout) or suits_loop(&target.layout)
        target.is_looped |= not kernels.compress[0]
    # A sparse mask reads a cache line for each selected element, and no more.
    cdef double traffic = order.size * (min(<double>row, share * (64 + row) + 0.5) + share * row)
    work = Work(order.size, order.tile or grain_for(grain), buffer_bytes, traffic)
    return run(KERNELS[target.member], job, work)


cdef bint _compresses_at_once(
    HostMask mask, ndarray x, const Traversal* order, Py_ssize_t count, ndarray out
) except -1:
    cdef uint64_t[GATHERED_WORDS] spare, spare_bits
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(x), n = order.size, limit = element_count(out)
    if not (kernels.compress[0] and is_kernel_width(width) and cnp.PyArray_IS_C_CONTIGUOUS(out)):
        return False
    bits = dense_bits(mask, order, spare_bits)
    values = dense_values(x, order, spare) if bits else NULL
    if values:
        n, count = _reach(bits, n, limit) if limit < count else n, min(count, limit)
        kernels.compress[width_index(width)](cnp.PyArray_BYTES(out), bits, values, count, n)
    return values != NULL


def compress(
    HostMask mask not None, ndarray x not None, shape, ndarray out not None, ndarray fill=None, /
):
    cdef Select job
    cdef Traversal order
    cdef Tiling tiling
    in_c_order(&order, shape)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(x), row = width, size = order.size
    cdef Py_ssize_t count = mask.host_count * (size // mask.size if 0 != size != mask.size else 1)
    if not count or not size:
        return _pad(out, 0, fill)
    if is_one_block(&order) and _compresses_at_once(mask, x, &order, count, out):
        return _pad(out, count, fill)
    begin_target(&job.target, x.descr, False)
    job.limit, tiling.part, tiling.is_tiled = cnp.PyArray_SIZE(out), 0, False
    if size > mask.size and count <= job.limit and cnp.PyArray_IS_C_CONTIGUOUS(out):
        row = fold_rows(&order, mask, x)
        # Vectors pay for every element, and a selected row costs as much as ten of those.
        if not is_kernel_width(row) and width in (1, 2, 4):
            if row // width * mask.size <= 10 * mask.host_count:
                in_c_order(&order, shape)
                row = width
        job.limit //= row // width
        begin_layout(&job.target.layout, cnp.PyArray_BYTES(out), row)
        add_axis(&job.target.layout, job.limit, row)
    else:
        describe_flat(&job.target.layout, out)
    job.target.width, job.target.member = row, member_for(row, kind_of(x.descr))
    _kept_alive = select(&job.selection.mask, mask, &order)
    if row == width and size < 32 * count and count <= job.limit:
        plan_tiles(&tiling, &order, x)
    while next_part(&tiling, &order):
        follow(&job.selection, &tiling.whole, &order)
        _run(&job, x, &order, count / <double>size)
    _pad(out, count, fill)


cdef struct Indices:
    int results
    Py_ssize_t limit, length
    int64_t* outs[MAX_AXES]
    Traversal order
    Selection selection


cdef void _list_indices(const Indices* job, Block* block) noexcept nogil:
    cdef int64_t* flat = <int64_t*>buffer(block, TARGET)
    cdef Found found
    while advance(block, job.length):
        found.at = found.n = 0
        if not _next_found(&job.selection, job.limit, block, &found):
            continue
        first = block.first
        if job.results == 1:
            kernels.indices(job.outs[0] + found.rank, found.bits, first, found.count, found.n)
            continue
        kernels.indices(flat, found.bits, 0, found.count, found.n)
        for axis in reversed(range(job.results)):
            length = job.order.shape[axis]
            kernels.unravel(job.outs[axis] + found.rank, flat, first % length, length, found.count)
            first //= length


def indices(HostMask mask not None, shape, tuple outs not None, ndarray fill=None, /):
    cdef Indices job
    in_c_order(&job.order, shape)
    job.results = len(outs)
    for axis in range(job.results):
        job.outs[axis] = <int64_t*>cnp.PyArray_BYTES(outs[axis])
    if job.results == 1 and job.order.size == mask.size and is_one_block(&job.order):
        if is_run_of(outs[0], mask.host_count):
            kernels.indices(job.outs[0], mask.bits.words, 0, mask.host_count, mask.size)
            return
    _kept_alive = select(&job.selection.mask, mask, &job.order)
    job.limit, job.selection.run = min(cnp.PyArray_SIZE(outs[0]), job.selection.mask.count), 0
    job.length = BLOCK_BYTES if job.results == 1 else BLOCK_BYTES // sizeof(int64_t)
    cdef double traffic = job.order.size / 2 + 8.0 * job.limit * job.results
    work = Work(job.order.size if job.limit else 0, grain_for(job.length), BLOCK_BYTES, traffic)
    run_turns(<Turn>_list_indices, &job, work)
    _pad(outs[0], job.selection.mask.count, fill)
