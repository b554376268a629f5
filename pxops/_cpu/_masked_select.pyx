"""`masked_select`: writing out what a mask selects, as elements, whole rows or indices."""

from pxops._cpu._where import copy

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from pxops._cpu._core cimport (
    DOES_ALL, LEAVES_REST, MEMBERS, Bits, Run, bool8, complex64, complex128, element, float16,
    float32, float64, int32, int64, is_sparse, is_vector_width, kernels, lowest_bit, word_at,
)
from pxops._cpu._masks cimport HostMask
from pxops._cpu._one_block cimport (
    BLOCK_WORDS, deliver, dense, dense_bits, dense_room, is_one_block,
)
from pxops._cpu._operands cimport (
    ANYWHERE, BY_SHAPE, BY_WORDS, STRIDED, BlockJob, Operand, run_at, sparse_traffic,
)
from pxops._cpu._selectors cimport Found, Selection, selected_in, selection_of
from pxops._cpu._team cimport Block, Kernel, Team, advance, buffer, next_turn
from pxops._cpu._traversal cimport Part, Traversal, fold_rows, in_c_order, parts_of
from pxops._rules._compiled cimport MAX_AXES, size_of

cnp.import_array()

# Vectors pay for every narrow element, and a selected row costs as much as so many of those.
cdef Py_ssize_t ROW_COST = 10


@cython.final
@cython.no_gc
cdef class Select(BlockJob):
    cdef Selection selection
    # `out` lists the selected places.
    cdef Operand x, out


cdef int _masked_select(element* _kind, Select job, Team* team) except -1:
    cdef const element[:, :] x = job.x.view(job, team)
    cdef element[:, :] out = job.out.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _select(job, team.alone, x, out)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _select(job, next_turn(team, threadid()), x, out)
    return 0


cdef void _select(
    Select job, Block* block, const element[:, :] x, element[:, :] out
) noexcept nogil:
    cdef Found found
    cdef Py_ssize_t i, o, rank, start, k
    while advance(block):
        found.at, found.bits.n, i = 0, 0, -1
        while job.selection.next_run(block, &found):
            chosen = found.bits
            if not chosen.count:
                continue
            if i < 0:
                only = &chosen if chosen.n == block.n else NULL
                i = job.x.read(block.first, block.n, block, only)
            o = job.out.room(found.rank, block)
            to, values = run_at(out, o, 0), run_at(x, i, found.at)
            done = kernels.compress(to, chosen, values, job.width, LEAVES_REST)
            rank = done.selected
            for start in range(done.places, chosen.n, 64):
                word = word_at(chosen.words, start, chosen.n)
                # A full word takes half the time.
                if ~word == 0:
                    for k in range(64):
                        out[o, rank + k] = x[i, found.at + start + k]
                    rank, word = rank + 64, 0
                while word:
                    out[o, rank] = x[i, found.at + start + lowest_bit(word)]
                    rank, word = rank + 1, word & (word - 1)
            job.out.write(found.rank, chosen.count, block)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_masked_select[bool8], <Kernel>_masked_select[float16],
    <Kernel>_masked_select[float32], <Kernel>_masked_select[float64],
    <Kernel>_masked_select[int32], <Kernel>_masked_select[int64],
    <Kernel>_masked_select[complex64], <Kernel>_masked_select[complex128],
]


cdef Select _planned(
    HostMask mask, ndarray x, const Traversal* whole, const Traversal* part, Py_ssize_t row_size,
    ndarray out,
):
    cdef Select job = Select.__new__(Select)
    job.sees(x.descr, row_size)
    job.selection = selection_of(mask, whole, part, size_of(out) // row_size)
    job.x, job.out = job.operand(x, part, STRIDED), job.operand(out, NULL, STRIDED)
    share = mask.host_count / <double>mask.size
    job.x.traffic = sparse_traffic(job.x, share)
    job.out.traffic *= share
    job.plan(part, (job.selection, job.x, job.out), ANYWHERE)
    job.total = part.size if part.tile else job.selection.end
    return job


cdef Py_ssize_t _fold_rows(Traversal* order, HostMask mask, ndarray x) except -1:
    """As `fold_rows`, unless their elements move faster one by one."""
    cdef Traversal rows = order[0]
    cdef Py_ssize_t size = fold_rows(&rows, mask.shape, x, None), width = cnp.PyArray_ITEMSIZE(x)
    if width in (1, 2, 4) and not is_vector_width(size * width):
        if size * mask.size <= ROW_COST * mask.host_count:
            return 1
    order[0] = rows
    return size


cdef int _compress_at_once(
    HostMask mask, ndarray x, const Traversal* order, Py_ssize_t count, ndarray out
) except -1:
    cdef uint64_t[BLOCK_WORDS] spare
    cdef Bits chosen = Bits(dense_bits(mask, order, spare), order.size, count)
    cdef Run to, values
    cdef Py_ssize_t low = 0, room = size_of(out)
    while count > room and low < chosen.n:
        middle, chosen.count = (low + chosen.n) // 2, room
        if kernels.count(chosen.words, middle) < room:
            low = middle + 1
        else:
            chosen.n = middle
    _x = dense(&values, x, x.descr, order, order.size, &chosen)
    _room = dense_room(&to, out, NULL, chosen.count)
    kernels.compress(to, chosen, values, to.stride, DOES_ALL)
    deliver(to, out, NULL, chosen.count)
    return 0


cdef int _pad(ndarray out, Py_ssize_t count, ndarray fill) except -1:
    """Before the selected elements are written, since there may be no view of the rest alone."""
    if count < size_of(out):
        is_flat = out.ndim == 1 or cnp.PyArray_IS_C_CONTIGUOUS(out)
        copy(fill, cnp.PyArray_Reshape(out, -1)[count:] if is_flat else out)
    return 0


def compress(
    HostMask mask not None, ndarray x not None, shape, ndarray out not None, ndarray fill=None, /
):
    cdef Traversal order
    in_c_order(&order, shape)
    cdef Py_ssize_t count = selected_in(mask, order.size), row_size = 1
    cdef bint fits = count <= size_of(out), is_dense = fits and cnp.PyArray_IS_C_CONTIGUOUS(out)
    _pad(out, count, fill)
    if not count or not size_of(out):
        return
    if is_one_block(&order, cnp.PyArray_ITEMSIZE(x)):
        _compress_at_once(mask, x, &order, count, out)
        return
    if is_dense and order.size > mask.size:
        row_size = _fold_rows(&order, mask, x)
    is_tiled = fits and row_size == 1 and not is_sparse(count, order.size)
    for part in parts_of(&order, (x,) if is_tiled else ()):
        job = _planned(mask, x, &order, &(<Part>part).order, row_size, out)
        job.run(KERNELS[job.member])


@cython.final
@cython.no_gc
cdef class Indices(BlockJob):
    cdef Selection selection
    cdef int results
    cdef int64_t* outs[MAX_AXES]
    cdef Py_ssize_t[MAX_AXES] lengths
    # The buffer for a block's flat indices.
    cdef Py_ssize_t flat

    cdef void work(self, Block* block) noexcept nogil:
        cdef int64_t* flat = <int64_t*>buffer(block, self.flat)
        cdef Found found
        while advance(block):
            found.at = found.bits.n = 0
            self.selection.next_run(block, &found)
            first, words, count = block.first, found.bits.words, found.bits.count
            if count and self.results == 1:
                kernels.indices(self.outs[0] + found.rank, words, first, count, block.n)
            elif count:
                kernels.indices(flat, words, 0, count, block.n)
                for axis in reversed(range(self.results)):
                    length, out = self.lengths[axis], self.outs[axis] + found.rank
                    kernels.unravel(out, flat, first % length, length, count)
                    first //= length


cdef Indices _listing(HostMask mask, const Traversal* order, tuple outs, Py_ssize_t count):
    cdef Indices job = Indices.__new__(Indices)
    job.sees((<ndarray>outs[0]).descr)
    job.results, job.selection = len(outs), selection_of(mask, order, order, count)
    for axis in range(job.results):
        job.outs[axis] = <int64_t*>cnp.PyArray_BYTES(outs[axis])
        job.lengths[axis] = order.shape[axis]
    job.plan(order, (job.selection,), BY_WORDS if job.results == 1 else BY_SHAPE)
    job.flat = job.reserve(job.length * job.width if job.results > 1 else 0)
    job.total = job.selection.end if count else 0
    job.traffic += <double>count * job.width * job.results
    return job


def indices(HostMask mask not None, shape, tuple outs not None, ndarray fill=None, /):
    cdef Traversal order
    cdef ndarray out = outs[0]
    in_c_order(&order, shape)
    cdef Py_ssize_t count = selected_in(mask, order.size), room = size_of(out)
    _pad(out, count, fill)
    if len(outs) == 1 and order.size == mask.size and is_one_block(&order) and count <= room:
        kernels.indices(<int64_t*>cnp.PyArray_BYTES(out), mask.words, 0, count, mask.size)
        return
    _listing(mask, &order, outs, min(count, room)).run()
