"""`where`: each element from one of two arrays. Summed, it is also sums, means and gradients."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from libc.string cimport memcmp
from numpy cimport ndarray

from pxops._cpu._core cimport (
    DOES_ALL, LEAVES_REST, MEMBERS, Bits, Run, bool8, complex64, complex128, element, float16,
    float32, float64, int32, int64, is_sparse, is_vector_width, kernels, prefetch,
)
from pxops._cpu._layout cimport Layout, describe, gather, is_dense
from pxops._cpu._one_block cimport (
    BLOCK_WORDS, deliver, dense, dense_bits, dense_or_constant, dense_room, is_one_block,
)
from pxops._cpu._operands cimport (
    ANYWHERE, BY_SHAPE, CONSTANT, STRIDED, BlockJob, Operand, is_view_of, run_at,
)
from pxops._cpu._packing cimport prepared
from pxops._cpu._selectors cimport Selector, selector_of
from pxops._cpu._sums cimport Sums, sums_into, term_dtype
from pxops._cpu._team cimport Block, Kernel, Team, is_resident, next_turn
from pxops._cpu._traversal cimport Part, Traversal, in_memory_order, parts_of
from pxops._rules._compiled cimport bare, size_of

cnp.import_array()

# From this size, on Zen 3, streaming stores make a blend of two arrays 7 to 14% faster, and one
# with a scalar no slower. They slow down compress and expand, and a new page is in cache anyway.
cdef Py_ssize_t STREAMED_BYTES = 32 << 20


@cython.final
@cython.no_gc
cdef class Where(BlockJob):
    # None in `copy`, which takes x everywhere.
    cdef Selector condition
    # `masked_fill` passes its array as `y`, so in place that is `out`.
    cdef Operand x, y, out
    # The same as `out`, if that adds up.
    cdef Sums sums
    # Whether a block that is all x, or all y, leaves `out` as it is.
    cdef bint skips_x, skips_y
    # Whether the C core reads the condition's bytes amid the operands.
    cdef bint reads_bytes


cdef int _where(element* _kind, Where job, Team* team) except -1:
    cdef const element[:, :] x = job.x.view(job, team), y = job.y.view(job, team)
    cdef element[:, :] out = job.out.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _choose(job, team.alone, x, y, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _choose(job, next_turn(team, threadid()), x, y, out)
    return 0


cdef void _choose(
    Where job, Block* block, const element[:, :] x, const element[:, :] y, element[:, :] out
) noexcept nogil:
    cdef Py_ssize_t first, n, i, j, o, done, start, k
    cdef bint is_in_place = job.y is job.out
    cdef uint64_t word
    # Indexing a pair has no branch, where a conditional has one that is missed half the time.
    cdef element[2] sides
    while job.out.next_block(block):
        chosen = _chosen(job, block)
        if _took_one_side(job, block, chosen):
            continue
        first, n = block.first, block.n
        i, o = job.x.read(first, n, block, &chosen), job.out.room(first, block)
        j = o if is_in_place else job.y.read(first, n, block)
        done = _by_vectors(job, block, run_at(out, o, 0), chosen, run_at(x, i, 0), run_at(y, j, 0))
        for start in range(done, n, 64):
            word, end = chosen.words[start >> 6], min(start + 64, n)
            # A uniform word takes half the time.
            if word == 0:
                for k in range(start, end):
                    out[o, k] = y[j, k]
            elif ~word == 0:
                for k in range(start, end):
                    out[o, k] = x[i, k]
            else:
                for k in range(start, end):
                    sides[0], sides[1] = y[j, k], x[i, k]
                    out[o, k], word = sides[word & 1], word >> 1
        job.out.write(first, n, block, &chosen if is_in_place else NULL)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_where[bool8], <Kernel>_where[float16],
    <Kernel>_where[float32], <Kernel>_where[float64],
    <Kernel>_where[int32], <Kernel>_where[int64],
    <Kernel>_where[complex64], <Kernel>_where[complex128],
]


cdef Bits _chosen(Where job, Block* block) noexcept nogil:
    """The block's bits. If the C core reads the bytes, the block shrinks to whole words, and
    there are no words and a count of 1, which stands for neither none nor all."""
    if job.condition is None:
        return Bits(NULL, block.n, block.n)
    if job.reads_bytes and block.n >= 64:
        block.n -= block.n % 64
        return Bits(NULL, block.n, 1)
    cdef Bits chosen = job.condition.bits_of(block)
    if job.sums is not None:
        job.sums.tally(block, chosen)
        block.is_sparse = is_sparse(chosen.count, block.n)
        # Between the other steps of a sum, the stream of its condition would stall.
        if job.condition.bytes:
            prefetch(job.condition.bytes, block.first + block.n, block.n)
    return chosen


cdef bint _took_one_side(Where job, Block* block, Bits chosen) noexcept nogil:
    """Copies or skips a block that is all x or all y, and says whether."""
    if 0 < chosen.count < block.n:
        return False
    if chosen.count and not job.skips_x:
        job.out.copy_from(job.x, block)
    elif not chosen.count and not job.skips_y:
        job.out.copy_from(job.y, block)
    return True


cdef inline Py_ssize_t _by_vectors(
    Where job, const Block* block, Run out, Bits chosen, Run x, Run y
) noexcept nogil:
    """How many of the places the C core did."""
    if chosen.words:
        return kernels.blend(out, chosen, x, y, job.width, LEAVES_REST)
    kernels.blend_by_bytes(out.data, job.condition.bytes + block.first, x, y, block.n, job.width)
    return block.n


cdef Where _planned(condition, ndarray x, ndarray y, const Traversal* order, ndarray out):
    cdef Where job = Where.__new__(Where)
    job.sees(out.descr)
    job.condition = None if condition is None else selector_of(condition, order)
    job.out = job.operand(out, order, STRIDED)
    job.x, job.skips_y = job.operand(x, order, STRIDED | CONSTANT), is_view_of(y, out)
    job.skips_x = is_view_of(x, out)
    job.y = job.out if job.skips_y else job.operand(y, order, STRIDED | CONSTANT)
    is_plain = _is_plain(job.x) and _is_plain(job.y) and _is_plain(job.out) and not job.skips_y
    if is_plain and condition is not None and job.condition.bytes and is_vector_width(job.width):
        job.reads_bytes = kernels.blend_by_bytes != NULL
    cdef Py_ssize_t size = order.size * job.width
    if size >= STREAMED_BYTES and kernels.stream and is_dense(&job.out.layout):
        is_new = not (job.skips_x or job.skips_y)
        job.out.streams = job.out.is_staged = is_new and is_resident(job.out.origin + size // 2)
    job.plan(order, (job.condition, job.x, job.y, job.out)[condition is None :], ANYWHERE)
    return job


cdef inline bint _is_plain(Operand operand) noexcept:
    return not operand.is_staged and not operand.row and operand.stride in (0, operand.width)


cdef Where _planned_sum(condition, ndarray x, ndarray y, shape, ndarray out, counts, repeats):
    """One of the sides is None."""
    cdef Where job = Where.__new__(Where)
    cdef ndarray terms = y if x is None else x
    cdef Traversal order
    in_memory_order(&order, shape, terms)
    job.sees(term_dtype(terms.descr, out.descr))
    job.condition = selector_of(prepared(condition, &order, has_tiles=False), &order)
    job.x, job.skips_x = job.operand(x, &order, STRIDED | CONSTANT), x is None
    job.y, job.skips_y = job.operand(y, &order, STRIDED | CONSTANT), y is None
    job.out = job.sums = sums_into(out, &order, job.dtype, counts, repeats)
    cdef Operand added = job.y if x is None else job.x
    job.sums.ahead = added if _is_plain(added) and added.stride else None
    job.plan(&order, (job.condition, job.x, job.y, job.out), BY_SHAPE)
    return job


cdef int _sum(condition, ndarray x, ndarray y, shape, ndarray out, counts, repeats) except -1:
    if not size_of(out):
        return 0
    job = _planned_sum(bare(condition), x, y, shape, out, counts, repeats)
    return job.run(KERNELS[job.member])


cdef bint _blended_at_once(
    condition, ndarray x, ndarray y, const Traversal* order, ndarray out
) except -1:
    cdef uint64_t[BLOCK_WORDS] spare
    # Uncounted, since skipping what is not selected gains little in the cache.
    cdef Bits chosen = Bits(dense_bits(condition, order, spare), order.size, order.size)
    cdef Run to, a, b
    if not chosen.words:
        return False
    room, is_in_place = dense_room(&to, out, order, order.size), is_view_of(y, out)
    if is_in_place:
        b, chosen.count = to, kernels.count(chosen.words, chosen.n)
    _x = dense_or_constant(&a, x, out.descr, order, &chosen)
    _y = room if is_in_place else dense_or_constant(&b, y, out.descr, order, NULL)
    kernels.blend(to, chosen, a, b, to.stride, DOES_ALL)
    deliver(to, out, order, order.size, &chosen if is_in_place else NULL)
    return True


def blend(condition, ndarray x, ndarray y, shape, ndarray out not None, /):
    cdef Traversal order
    if size_of(shape) != size_of(out):
        _sum(condition, x, y, shape, out, None, 1)
        return
    condition = bare(condition)
    in_memory_order(&order, shape, out)
    is_small = is_one_block(&order, cnp.PyArray_ITEMSIZE(out))
    if not order.size or (is_small and _blended_at_once(condition, x, y, &order, out)):
        return
    # With two inputs in one order, it is less work to transpose the result.
    follows_x = x is not None and y is not None and size_of(x) == order.size == size_of(y)
    follows_x = follows_x and x.ndim == y.ndim > 1 and not memcmp(x.strides, y.strides, 8 * x.ndim)
    if follows_x:
        in_memory_order(&order, shape, x)
    condition = prepared(condition, &order, has_tiles=True)
    for part in parts_of(&order, (out if follows_x else x, y, condition)):
        job = _planned(condition, x, y, &(<Part>part).order, out)
        job.run(KERNELS[job.member])


def total(condition, ndarray x not None, shape, ndarray out, counts=None, repeats=1, /):
    _sum(condition, x, None, shape, out, counts, repeats)


def copy(ndarray source not None, ndarray out not None, /):
    cdef Traversal order
    cdef Layout layout
    cdef Run values
    in_memory_order(&order, out, out)
    if is_one_block(&order, cnp.PyArray_ITEMSIZE(out)):
        if source.descr is out.descr and cnp.PyArray_ISONESEGMENT(out):
            describe(&layout, source, &order)
            gather(&layout, 0, order.size, cnp.PyArray_BYTES(out))
        else:
            _source = dense(&values, source, out.descr, &order, order.size, NULL)
            deliver(values, out, &order, order.size)
        return
    for part in parts_of(&order, (source,)) if order.size else ():
        job = _planned(None, source, None, &(<Part>part).order, out)
        job.run(KERNELS[job.member])
