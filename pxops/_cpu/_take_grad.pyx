"""The gradient of `take`: a scatter-add in 64 bits, which is rounded once.

A task owns a span of the result. It looks through the indices, and adds in their order what falls
into its span, so the spans have no say in the bits. A small result that is hit very often is
instead summed in several parts of the indices, which the shapes alone decide.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport INT64_MIN, uint16_t
from libc.string cimport memset
from numpy cimport dtype as DType, ndarray

from pxops._cpu._casts cimport NPY_FPE_OVERFLOW, Cast, report_errors, rounding_between, taken_errors
from pxops._cpu._core cimport PX_F32, PX_F64, float32, float64, int64, kernels, prefetch, uint64
from pxops._cpu._layout cimport Layout, dense_at, describe, scatter
from pxops._cpu._offsets cimport MOST_LOCATED, Located, Offsets, fold_picked_rows, offsets_into
from pxops._cpu._operands cimport LISTED, STRIDED, BlockJob, Operand
from pxops._cpu._sums cimport term_dtype
from pxops._cpu._team cimport (
    BLOCK_BYTES, Block, Kernel, Team, advance, buffer, is_forced, next_turn,
)
from pxops._cpu._traversal cimport Traversal, in_c_order, stride_along

from pxops._cpu._where import total

cnp.import_array()

cdef enum:
    # In totals: what fits the second level of cache, and a thread's share of the third.
    CACHED_TOTALS = 32 << 10
    SHARED_TOTALS = 1 << 20
    # Looking at an index costs about as much as adding or rounding so many numbers.
    LOOK = 8
    MOST_PARTS = 16
    # Rows of so many elements are read one by one, so that a task casts only its own.
    LONG_ROW = 16

cdef uint16_t[MOST_LOCATED] EVERY = list(range(MOST_LOCATED))

ctypedef fused term:
    float32
    float64
    int64


@cython.final
@cython.no_gc
cdef class Scatter(BlockJob):
    cdef Offsets target
    cdef Operand grad
    cdef Layout out
    cdef Cast rounding
    # An index moves a row of `elements`, each of so many `reals`. The result has `size` elements,
    # in slabs that only their own `rows` reach. A part has a `stretch` of the rows.
    cdef Py_ssize_t elements, reals, size, slab, rows, stretch, span, spans
    # The totals of a task are in `whole`, or else in the buffer `sums`.
    cdef ndarray whole
    cdef Py_ssize_t sums, rounded
    cdef bint is_zero, has_times, overflows


cdef int _take_grad(term* _kind, Scatter job, Team* team) except -1:
    cdef const term[:, :] grad = job.grad.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _add(job, team.alone, grad)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _add(job, next_turn(team, threadid()), grad)
    return 0


cdef void _add(Scatter job, Block* block, const term[:, :] grad) noexcept nogil:
    cdef Py_ssize_t row = job.elements, columns = row * job.reals, width = 8 * job.reals
    cdef Py_ssize_t ahead = 8 if row >= LONG_ROW else 32 if job.span > CACHED_TOTALS else 0
    cdef Py_ssize_t size = columns * sizeof(term), part, low, span, first, end, n, count, i, j, k
    cdef Py_ssize_t later, kind = <int>PX_F32 if term is float32 else <int>PX_F64
    cdef uint16_t[MOST_LOCATED] listed
    cdef const uint16_t* own
    cdef bint is_hit, has_times = job.has_times
    # The job's places are its tasks, and its `length` is that of the gradient's blocks.
    block.length = 1
    while advance(block):
        part, low = block.first // job.spans, block.first % job.spans * job.span
        span, is_hit = min(job.span, job.size - low), False
        first = low // job.slab * job.rows + part * job.stretch
        end = ((low + span - 1) // job.slab + 1) * job.rows
        end = min(end, first + job.stretch) if job.stretch else end
        sums = buffer(block, job.sums)
        if job.whole is not None:
            sums = cnp.PyArray_BYTES(job.whole) + (part * job.size + low) * width
        taken_errors()
        while first < end:
            n = min(end - first, <Py_ssize_t>MOST_LOCATED)
            located = job.target.locate(first, n, block)
            offsets, own, count = located.offsets, EVERY, n
            if job.span % job.slab or located.stray_count:
                own, count = listed, _owned(listed, located, n, low, span)
            if count and not is_hit:
                is_hit = True
                memset(sums, 0, span * width)
            i = job.grad.read(first * row, n * row if count and row < LONG_ROW else 0, block)
            if columns == 1 and not has_times:
                for j in range(count):
                    if ahead and j + ahead < count:
                        prefetch(sums, (offsets[own[j + ahead]] - low) * 8, 1)
                    _add_row(sums + (offsets[own[j]] - low) * 8, &grad[i, own[j]], 1, False)
                count = 0
            for j in range(count):
                k, later = own[j], own[min(j + ahead, count - 1)]
                if ahead:
                    prefetch(sums, (offsets[later] - low) * width, min(8 * columns, 512))
                at = sums + (offsets[k] - low) * width
                if row < LONG_ROW:
                    _add_row(at, &grad[i, k * row], columns, has_times)
                    continue
                terms = &grad[job.grad.read((first + k) * row, row, block), 0]
                if not job.grad.is_staged:
                    prefetch(<char*>terms, (later - k) * size, min(size, 512))
                if term is int64:
                    _add_row(at, terms, columns, has_times)
                else:
                    kernels.add[kind](at, 0, True, <char*>terms, 0, 1, columns, 0)
            first += n
        if is_hit or not job.is_zero:
            _round(job, sums if is_hit else <char*>memset(sums, 0, span * width), low, span, block)


cdef inline void _add_row(char* sums, const term* row, Py_ssize_t n, bint are_times) noexcept nogil:
    for k in range(n):
        if term is not int64:
            (<double*>sums)[k] += row[k]
        elif are_times and (row[k] == INT64_MIN or (<int64*>sums)[k] == INT64_MIN):
            (<int64*>sums)[k] = INT64_MIN
        else:
            (<uint64*>sums)[k] += <uint64>row[k]


cdef Py_ssize_t _owned(
    uint16_t* own, Located located, Py_ssize_t n, Py_ssize_t low, size_t span
) noexcept nogil:
    """List those that fall into the span, without a branch, and count them."""
    cdef Py_ssize_t count = 0, k
    for k in range(located.stray_count):
        located.offsets[located.strays[k]] = -1
    for k in range(n):
        own[count] = k
        count += <size_t>(located.offsets[k] - low) < span
    return count


cdef void _round(
    Scatter job, char* sums, Py_ssize_t low, Py_ssize_t span, Block* block
) noexcept nogil:
    """Write these totals to the result, unless they are only a part's."""
    for chunk in range(0 if job.stretch else (span - 1) // MOST_LOCATED + 1):
        done = chunk * MOST_LOCATED
        n, values = min(span - done, <Py_ssize_t>MOST_LOCATED), sums + 8 * job.reals * done
        dense = dense_at(&job.out, low + done, n)
        if job.rounding is not None:
            rounded = dense or buffer(block, job.rounded)
            job.rounding.convert(rounded, values, n, values)
            values = rounded
        if values != dense:
            scatter(&job.out, low + done, n, values)
    if taken_errors() & NPY_FPE_OVERFLOW:
        job.overflows = True


cdef Py_ssize_t _cut(Scatter job, const Traversal* order, ndarray source, tuple pick) except -1:
    """Choose the tasks, and return the number of parts."""
    cdef Py_ssize_t length = 1, parts = 1, cached = 8 if is_forced else CACHED_TOTALS, work, cuts
    job.slab, job.rows = job.size, order.size
    for index in range(order.ndim):
        length = order.shape[index]
        stride = 0 if pick[2] is None else stride_along(source, order, index)
        if length > 1 and length * stride != job.slab:
            break
        job.slab, job.rows = job.slab // length, job.rows // length
    work = job.rows * job.elements + job.slab
    if job.slab == job.size and work >= CACHED_TOTALS:
        repeats = cnp.PyArray_SIZE(pick[0]) // job.size
        parts = max(1, min(<Py_ssize_t>MOST_PARTS, length, repeats // 4))
    if parts > 1:
        job.span, job.stretch = job.size, ((length - 1) // parts + 1) * (order.size // length)
    elif job.slab <= cached and job.slab < job.size:
        job.span = max(1, cached // work) * job.slab
    else:
        cuts = min(work // (LOOK * job.rows), max(4, job.slab // cached))
        cuts = max(cuts, min(job.slab // SHARED_TOTALS, 4), 1 + (job.slab > 4 * cached))
        job.span = ((job.slab // job.elements - 1) // cuts + 1) * job.elements
    job.spans = (job.size - 1) // job.span + 1
    return parts


def add_taken(
    ndarray grad not None, ndarray source not None, tuple picks, ndarray out not None, str mode,
    bint is_zero, /,
):
    cdef Scatter job = Scatter.__new__(Scatter)
    cdef Traversal order
    cdef DType terms = term_dtype(grad.descr, out.descr)
    if terms.kind in b"biu":
        terms = np.dtype(np.int64)
    totals = terms if terms.kind in b"im" else np.promote_types(terms, np.float64)
    job.sees(terms)
    in_c_order(&order, grad)
    row = job.elements = fold_picked_rows(&order, picks, source, source, CACHED_TOTALS)
    job.size, job.reals = cnp.PyArray_SIZE(out), 2 if terms.kind == b"c" else 1
    parts = _cut(job, &order, source, picks[0])
    job.target = offsets_into(job, source, picks, mode, &order)
    job.grad = job.operand(grad, NULL, LISTED | (STRIDED if row == 1 else 0))
    job.buffer_bytes, job.uncast = BLOCK_BYTES, -1
    job.length = row if row >= LONG_ROW else row * MOST_LOCATED
    job.grad.settle(job)
    job.total, job.grain = parts * job.spans, 1
    job.traffic += 16.0 * (order.size * row + parts * job.size)
    describe(&job.out, out, NULL)
    job.rounding = job.adopted(rounding_between(totals, out.descr))
    job.is_zero, job.has_times = is_zero and parts == 1, terms.kind == b"m"
    if parts > 1 or job.span * job.reals > 8 * CACHED_TOTALS:
        # NumPy's allocator gives huge pages.
        job.whole = np.empty((parts, job.size), totals)
    job.sums = job.reserve(0 if job.whole is not None else 8 * job.reals * job.span)
    job.rounded = job.reserve(MOST_LOCATED * job.out.width)
    job.sees(np.dtype(np.int64 if terms.kind in b"im" else f"f{terms.itemsize // job.reals}"))
    job.run(
        <Kernel>_take_grad[int64] if terms.kind in b"im"
        else <Kernel>_take_grad[float32] if job.width == 4 else <Kernel>_take_grad[float64]
    )
    report_errors("reduce", NPY_FPE_OVERFLOW if job.overflows else 0)
    if parts > 1:
        sums = job.whole.reshape(parts, *np.shape(out))
        total(np.ones((), bool), sums, sums, out)
    return not job.target.has_strays
