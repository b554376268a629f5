"""`masked_select_grad`: values back at the places that a mask selects, over a background."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from numpy cimport ndarray

from pxops._cpu._core cimport (
    DOES_ALL, LEAVES_REST, MEMBERS, Bits, Run, bool8, complex64, complex128, element, float16,
    float32, float64, int32, int64, kernels, lowest_bit, word_at,
)
from pxops._cpu._masks cimport HostMask
from pxops._cpu._one_block cimport (
    BLOCK_WORDS, deliver, dense, dense_bits, dense_or_constant, dense_room, is_one_block,
)
from pxops._cpu._operands cimport (
    ANYWHERE, BY_SHAPE, CONSTANT, STRIDED, BlockJob, Operand, is_view_of, run_at, sparse_traffic,
)
from pxops._cpu._selectors cimport Found, Selection, selected_in, selection_of
from pxops._cpu._sums cimport sums_into, term_dtype
from pxops._cpu._team cimport Block, Kernel, Team, next_turn
from pxops._cpu._traversal cimport Part, Traversal, fold_rows, in_c_order, parts_of
from pxops._rules._compiled cimport size_of

cnp.import_array()

# Rows with fewer elements and bytes than these are faster by vectors, with their bits repeated.
cdef Py_ssize_t FOLDED_SIZE = 5, FOLDED_BYTES = 32


@cython.final
@cython.no_gc
cdef class Expand(BlockJob):
    cdef Selection selection
    # `source` lists the selected places. In place, `background` is `out`.
    cdef Operand source, background, out


cdef int _masked_select_grad(element* _kind, Expand job, Team* team) except -1:
    cdef const element[:, :] source = job.source.view(job, team)
    cdef const element[:, :] background = job.background.view(job, team)
    cdef element[:, :] out = job.out.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _expand(job, team.alone, source, background, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _expand(job, next_turn(team, threadid()), source, background, out)
    return 0


cdef void _expand(
    Expand job,
    Block* block,
    const element[:, :] source,
    const element[:, :] background,
    element[:, :] out,
) noexcept nogil:
    cdef Found found
    cdef Py_ssize_t i, j, o, at, rank, start, k
    cdef bint is_in_place = job.background is job.out
    while job.out.next_block(block):
        o, found.at, found.bits.n = job.out.room(block.first, block), 0, 0
        j = o if is_in_place else job.background.read(block.first, block.n, block)
        while job.selection.next_run(block, &found):
            chosen, at = found.bits, found.at
            i = job.source.read(found.rank, chosen.count, block) if chosen.count else 0
            to, behind = run_at(out, o, at), run_at(background, j, at)
            done = kernels.expand(to, chosen, run_at(source, i, 0), behind, job.width, LEAVES_REST)
            for k in range(at + done.places, at + chosen.n):
                out[o, k] = background[j, k]
            rank = done.selected
            for start in range(done.places, chosen.n, 64):
                word = word_at(chosen.words, start, chosen.n)
                while word:
                    out[o, at + start + lowest_bit(word)] = source[i, rank]
                    rank, word = rank + 1, word & (word - 1)
        job.out.write(block.first, block.n, block, &found.bits if is_in_place else NULL)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_masked_select_grad[bool8], <Kernel>_masked_select_grad[float16],
    <Kernel>_masked_select_grad[float32], <Kernel>_masked_select_grad[float64],
    <Kernel>_masked_select_grad[int32], <Kernel>_masked_select_grad[int64],
    <Kernel>_masked_select_grad[complex64], <Kernel>_masked_select_grad[complex128],
]


cdef Expand _planned(
    HostMask mask, ndarray source, ndarray background, const Traversal* whole,
    const Traversal* part, Py_ssize_t row_size, ndarray out, bint is_sum,
):
    cdef Expand job = Expand.__new__(Expand)
    job.sees(term_dtype(source.descr, out.descr) if is_sum else out.descr, row_size)
    job.selection = selection_of(mask, whole, part, size_of(source) // row_size)
    job.source = job.operand(source, NULL, STRIDED)
    job.out = sums_into(out, part, job.dtype) if is_sum else job.operand(out, part, STRIDED)
    share = mask.host_count / <double>max(mask.size, 1)
    job.source.traffic *= share
    if is_view_of(background, out):
        job.background = job.out
        job.out.traffic = sparse_traffic(job.out, share)
    else:
        job.background = job.operand(background, part, STRIDED | CONSTANT)
    operands = job.selection, job.source, job.background, job.out
    job.plan(part, operands, BY_SHAPE if is_sum else ANYWHERE)
    return job


cdef Py_ssize_t _fold_rows(
    Traversal* order, HostMask mask, ndarray source, ndarray background, ndarray out
) except -1:
    """As `fold_rows`, if the source has whole rows to give, and those are long enough."""
    cdef Traversal rows = order[0]
    cdef Py_ssize_t size = fold_rows(&rows, mask.shape, out, background)
    if not (
        (size >= FOLDED_SIZE or size * cnp.PyArray_ITEMSIZE(out) >= FOLDED_BYTES)
        and cnp.PyArray_IS_C_CONTIGUOUS(source)
        and size_of(source) >= selected_in(mask, order.size)
        and cnp.PyArray_EquivTypes(source.descr, out.descr)
        and (background is None or cnp.PyArray_EquivTypes(background.descr, out.descr))
    ):
        return 1
    order[0] = rows
    return size


cdef int _expand_at_once(
    HostMask mask, ndarray source, ndarray background, const Traversal* order, ndarray out
) except -1:
    cdef uint64_t[BLOCK_WORDS] spare
    cdef Py_ssize_t count = selected_in(mask, order.size)
    cdef Bits chosen = Bits(dense_bits(mask, order, spare), order.size, count)
    cdef Run to, values, behind
    _source = dense(&values, source, out.descr, NULL, count, NULL)
    _room, is_in_place = dense_room(&to, out, order, order.size), is_view_of(background, out)
    behind = to
    if not is_in_place:
        _background = dense_or_constant(&behind, background, out.descr, order, NULL)
    kernels.expand(to, chosen, values, behind, to.stride, DOES_ALL)
    deliver(to, out, order, order.size, &chosen if is_in_place else NULL)
    return 0


def expand(
    HostMask mask not None, ndarray source not None, ndarray background, shape,
    ndarray out not None, /,
):
    cdef Traversal order
    in_c_order(&order, shape)
    cdef Py_ssize_t row_size = 1
    cdef bint is_sum = order.size != size_of(out), is_in_place = is_view_of(background, out)
    if not size_of(out) or (is_in_place and not mask.host_count):
        return
    is_small = not is_sum and is_one_block(&order, cnp.PyArray_ITEMSIZE(out))
    if is_small and size_of(source) >= selected_in(mask, order.size):
        _expand_at_once(mask, source, background, &order, out)
        return
    if not is_sum and order.size > mask.size:
        row_size = _fold_rows(&order, mask, source, background, out)
    is_tiled = not (is_sum or is_in_place or row_size > 1)
    for part in parts_of(&order, (out, background) if is_tiled else ()):
        tiles = &(<Part>part).order
        job = _planned(mask, source, background, &order, tiles, row_size, out, is_sum)
        job.run(KERNELS[job.member])
