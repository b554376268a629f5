"""Summing a job's values down to a smaller shape: in 64 bits or more, and rounded once.

With one part, a task's totals stay in its thread's buffer until it rounds them.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy, memset
from numpy cimport npy_intp

from pxops._cpu._casts cimport (
    NPY_FPE_OVERFLOW, Cast, cast_between, report_errors, rounding_between, taken_errors,
)
from pxops._cpu._core cimport (
    DOES_ALL, PX_BYTE, PX_F32, PX_F64, PX_I8, PX_LONG, PX_TIME, PX_U8, PX_U64, PX_WIDE, Run, Wide,
    kernels, width_index,
)
from pxops._cpu._layout cimport (
    Axis, Layout, add_axis, begin_layout, describe, last_axis, offset_of, scatter, walk,
)
from pxops._cpu._masks cimport HostMask
from pxops._cpu._operands cimport BY_SHAPE, BlockJob
from pxops._cpu._packing cimport count_all, prepared
from pxops._cpu._planes cimport Plane, moved
from pxops._cpu._selectors cimport Selector, selector_of
from pxops._cpu._tasks cimport TASK_RESULTS, Task
from pxops._cpu._team cimport Job, advance, buffer, grain_for
from pxops._cpu._traversal cimport in_c_order, in_memory_order
from pxops._rules._compiled cimport (
    BFLOAT, BOOL, HALF, SIGNED, UNSIGNED, bare, kind_of, native, new_array, result_type, size_of,
)

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* value, DType, void* base)

cdef enum:
    # Rows shorter than half of this are added several at a time, to fill the vectors. That repays
    # adding up their totals afterwards if it is done so many times.
    FOLDED = 96
    FOLDS = 8

cdef DType FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)
cdef DType INT64 = np.dtype(np.int64), UINT8 = np.dtype(np.uint8)
# NumPy's count is a Python int before 2.3, and np.intp since.
cdef DType COUNT = None if type(np.count_nonzero(())) is int else np.dtype(np.intp)
cdef char[64] ONES = [1] * 64, ZEROS = [0] * 64


cdef DType term_dtype(DType source, DType result):
    """In which values of `source` are added, for sums of dtype `result`."""
    source = native(source)
    kind = kind_of(source)
    if kind == HALF or kind == BFLOAT:
        return FLOAT32
    if kind_of(result) == BFLOAT:
        return source if source is FLOAT32 else FLOAT64
    if kind == BOOL:
        return source if result.kind == b"b" else UINT8
    if cnp.PyTypeNum_ISUSERDEF(source.type_num):
        return result_type(source, FLOAT64)
    if result.kind == b"m" or result.type_num in (cnp.NPY_LONGDOUBLE, cnp.NPY_CLONGDOUBLE):
        return result_type(source, result)
    # Narrower integers cannot overflow their totals, which are exact.
    cdef bint is_wide = kind in (SIGNED, UNSIGNED) and source.itemsize == 8
    return FLOAT64 if is_wide and result.kind not in b"iu" else source


@cython.final
@cython.no_gc
cdef class Totals:
    """One for each result. A complex number has one for each of its `reals`."""

    # Which total each real number of the job goes to.
    cdef Layout layout
    cdef DType dtype
    # The `px_term` of what is added, and of the totals.
    cdef int term, total
    cdef Py_ssize_t reals, term_bytes, real_bytes, width
    # A task's are in this buffer. If there are several parts, each leaves its own in `parts`.
    cdef Py_ssize_t running, part_bytes
    cdef ndarray parts

    def __cinit__(self, DType terms, bint fits_a_byte=False):
        self.reals = 2 if terms.kind == b"c" else 1
        width = self.term_bytes = terms.itemsize // self.reals
        self.dtype, self.real_bytes = terms, max(width, 8)
        if terms.kind in b"fc":
            self.term = PX_F32 if width == 4 else PX_F64 if width == 8 else PX_LONG
            self.total, self.dtype = max(self.term, <int>PX_F64), result_type(terms, FLOAT64)
        elif terms.kind == b"m":
            self.term, self.total, self.real_bytes = PX_TIME, PX_WIDE, sizeof(Wide)
        elif fits_a_byte:
            self.term, self.total, self.real_bytes = PX_BYTE, PX_BYTE, 1
        else:
            self.term = PX_I8 if terms.kind == b"i" and width < 8 else PX_U8
            self.term += width_index(width)
            self.total, self.dtype = PX_U64, INT64
        self.width = self.reals * self.real_bytes

    cdef int plan(self, Reduction tasks, const Traversal* order) except -1:
        begin_layout(&self.layout, NULL, self.real_bytes)
        tasks.describe_totals(&self.layout, order, self.width)
        add_axis(&self.layout, self.reals, self.real_bytes)
        self.part_bytes = tasks.kept.size * self.width
        cdef npy_intp size = tasks.parts * self.part_bytes
        self.parts = new_array(1, &size, UINT8) if tasks.parts > 1 else None
        return 0

    cdef char* origin(self, const Block* block) noexcept nogil:
        """Where the first of all totals would lie, if the task's buffer held them all."""
        return <char*>(<size_t>buffer(block, self.running) - block.first_result * self.width)

    cdef void add(self, const Block* block, const char* terms, Py_ssize_t ahead) noexcept nogil:
        cdef Addition addition = Addition(self.term, self.total, self.real_bytes, ahead)
        first, n = block.first * self.reals, block.n * self.reals
        walk(&self.layout, self.origin(block), first, n, terms, self.term_bytes, _add, &addition)

    cdef char* in_part(self, Py_ssize_t part, Py_ssize_t result) noexcept nogil:
        return <char*>cnp.PyArray_DATA(self.parts) + part * self.part_bytes + result * self.width

    cdef void leave(self, Task task, const Block* block) noexcept nogil:
        own = self.in_part(task.part, task.first_result)
        memcpy(own, buffer(block, self.running), task.results * self.width)

    cdef void merge(self, Py_ssize_t parts, const Block* block) noexcept nogil:
        """The block is of results."""
        totals = <char*>memset(buffer(block, self.running), 0, block.n * self.width)
        if parts:
            own, n = self.in_part(0, block.first), block.n * self.reals
            kernels.add[self.total](totals, 0, True, own, self.part_bytes, parts, n, 0)


cdef struct Addition:
    int term, total
    # The bytes of a total, and from a term to the memory that is asked for as it is added.
    Py_ssize_t width, ahead


cdef void _add(
    Plane sums, Plane terms, Py_ssize_t rows, Py_ssize_t columns, const void* context
) noexcept nogil:
    cdef const Addition* addition = <Addition*>context
    cdef long double[2 * FOLDED] folded
    cdef Py_ssize_t times = FOLDED // columns, done = 0
    add, width, ahead = kernels.add[addition.term], addition.width, addition.ahead
    if sums.across and not sums.down and terms.down == columns * terms.across:
        if times > 1 and rows >= FOLDS * times:
            memset(folded, 0, times * columns * width)
            done = rows - rows % times
            stride = times * terms.down
            add(<char*>folded, 0, True, terms.data, stride, done // times, times * columns, ahead)
            add_totals = kernels.add[addition.total]
            add_totals(sums.data, 0, True, <char*>folded, columns * width, times, columns, 0)
    rest = moved(terms, done, 0).data
    add(sums.data, sums.down, sums.across != 0, rest, terms.down, rows - done, columns, ahead)


@cython.no_gc
cdef class Sums(Reduction):
    cdef void tally(self, Block* block, Bits chosen) noexcept nogil:
        """A mean counts what the block selects."""


@cython.final
@cython.no_gc
cdef class _Sums(Sums):
    # A count has only `tallies`, which are then its `values` too.
    cdef Totals values, tallies
    # A mean divides by its tallies, or else by given `counts` times `repeats`.
    cdef Layout counts
    cdef double repeats
    cdef Cast to_divisor, rounding
    cdef object given
    # Buffers: a block's bits as bytes, and a task's divisors and rounded results.
    cdef Py_ssize_t truths, divisors, rounded, rounded_bytes
    cdef bint overflows

    cdef int settle(self, BlockJob job) except -1:
        cdef Py_ssize_t results = min(self.kept.size, <Py_ssize_t>TASK_RESULTS)
        Reduction.settle(self, job)
        self.values.running = job.reserve((results + 1) * self.values.width)
        self.rounded_bytes = (results + 1) * max(self.layout.width, 8)
        self.rounded = job.reserve(self.rounded_bytes)
        if self.tallies is not None:
            self.truths = job.reserve(job.length)
        if self.tallies is not None and self.tallies is not self.values:
            self.tallies.running = job.reserve(results * self.tallies.width)
        if self.to_divisor is not None:
            self.divisors = job.reserve(results * sizeof(double))
        job.adopted(self.rounding)
        return 0

    cdef void begin_task(self, Task task, Block* block) noexcept nogil:
        taken_errors()
        memset(buffer(block, self.values.running), 0, task.results * self.values.width)
        if self.tallies is not None:
            memset(buffer(block, self.tallies.running), 0, task.results * self.tallies.width)

    cdef void store(
        self, Py_ssize_t first, Py_ssize_t n, const char* values, Block* block
    ) noexcept nogil:
        cdef Py_ssize_t ahead = 0
        if self.ahead is not None and not block.is_sparse:
            ahead = <size_t>self.ahead.layout.data + (first + n) * self.width - <size_t>values
        self.values.add(block, values, ahead)
        self.note_overflow()

    cdef void tally(self, Block* block, Bits chosen) noexcept nogil:
        if self.tallies is None or not chosen.count:
            return
        cdef Axis last = last_axis(&self.tallies.layout)
        if last.stride or block.first % last.length + block.n > last.length:
            truths = buffer(block, self.truths)
            kernels.blend(Run(truths, 1), chosen, Run(&ONES[0], 0), Run(&ZEROS[0], 0), 1, DOES_ALL)
            self.tallies.add(block, truths, 0)
            return
        own = self.tallies.origin(block) + offset_of(&self.tallies.layout, block.first)
        if self.tallies.width == 1:
            (<unsigned char*>own)[0] += chosen.count
        else:
            (<int64_t*>own)[0] += chosen.count

    cdef void end_task(self, Task task, Block* block) noexcept nogil:
        if self.parts == 1:
            self.round(task.first_result, task.results, block)
            return
        self.values.leave(task, block)
        if self.tallies is not None:
            self.tallies.leave(task, block)

    cdef void round(self, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
        """Write these results from the running totals."""
        cdef char* values = buffer(block, self.values.running)
        cdef char* rounded = buffer(block, self.rounded)
        cdef char* divisors = buffer(block, self.divisors) if self.to_divisor is not None else NULL
        if divisors and self.tallies is None:
            self.to_divisor.read(&self.counts, first, n, divisors, rounded, self.rounded_bytes)
        elif divisors:
            self.to_divisor.convert(divisors, buffer(block, self.tallies.running), n, rounded)
        _divide(self.values, values, <double*>divisors, self.repeats, n)
        if self.rounding is not None:
            self.rounding.convert(rounded, values, n, values)
        self.note_overflow()
        scatter(&self.layout, first, n, values if self.rounding is None else rounded)

    cdef void note_overflow(self) noexcept nogil:
        if taken_errors() & NPY_FPE_OVERFLOW:
            self.overflows = True

    cdef int finish(self, BlockJob job) except -1:
        cdef Merging merging
        if self.parts != 1:
            merging = Merging.__new__(Merging)
            merging.sums, merging.memory_bytes = self, job.memory_bytes
            merging.total, merging.length = self.kept.size, TASK_RESULTS
            merging.grain, merging.is_serial = grain_for(TASK_RESULTS), job.is_serial
            merging.traffic = (self.parts + 1.0) * self.values.part_bytes
            merging.run()
        return report_errors("reduce", NPY_FPE_OVERFLOW if self.overflows else 0)


@cython.final
@cython.no_gc
cdef class Merging(Job):
    """Adds up the parts in their order, and rounds."""

    cdef _Sums sums

    cdef void work(self, Block* block) noexcept nogil:
        while advance(block):
            taken_errors()
            self.sums.values.merge(self.sums.parts, block)
            if self.sums.tallies is not None:
                self.sums.tallies.merge(self.sums.parts, block)
            self.sums.round(block.first, block.n, block)


cdef void _divide(
    Totals kind, char* totals, const double* counts, double repeats, Py_ssize_t n
) noexcept nogil:
    """In place, and only if there are `counts`. Durations get their own width back either way."""
    if kind.total == PX_WIDE:
        for i in range(n):
            count = <uint64_t>(counts[i] * repeats) if counts else 1
            (<int64_t*>totals)[i] = _duration((<Wide*>totals)[i], count)
    elif not counts:
        pass
    elif kind.total == PX_U64:
        for i in range(n):
            (<double*>totals)[i] = _quotient((<int64_t*>totals)[i], counts[i] * repeats)
    elif kind.total == PX_LONG:
        for i in range(n * kind.reals):
            (<long double*>totals)[i] /= counts[i // kind.reals] * repeats
    elif kind.reals == 1:
        for i in range(n):
            (<double*>totals)[i] = _quotient((<double*>totals)[i], counts[i] * repeats)
    else:
        for i in range(2 * n):
            (<double*>totals)[i] = _quotient((<double*>totals)[i], counts[i // 2] * repeats)


cdef inline double _quotient(double total, double count) noexcept nogil:
    """The sign of 0 / 0 differs between processors."""
    return (total if count else NAN) / count


cdef int64_t _duration(Wide total, uint64_t count) noexcept nogil:
    """The quotient, cut towards zero as NumPy's is. Only a sum can be too large, and it wraps."""
    cdef uint64_t low = total.low, rest = total.high
    if total.high == INT64_MIN or not count:
        return INT64_MIN
    if total.high < 0:
        low, rest = -low, ~rest + (low == 0)
    if not rest or count == 1:
        low //= count
    else:
        for _ in range(64):
            rest, low = rest << 1 | low >> 63, low << 1
            rest, low = (rest - count, low | 1) if rest >= count else (rest, low)
    return -low if total.high < 0 else low


cdef Sums sums_into(
    ndarray out, const Traversal* order, DType terms, counts=None, double repeats=1
):
    """For terms of that dtype, or None to count. `counts` is an array to divide by, or True."""
    cdef _Sums sums = _Sums.__new__(_Sums)
    cdef bint tallies = terms is None or counts is True
    if tallies:
        sums.tallies = Totals(UINT8, order.size < 256.0 * size_of(out))
    sums.values, sums.repeats = sums.tallies if terms is None else Totals(terms), repeats
    sums.plan_tasks(order, out, sums.values.width + (sums.tallies.width if counts is True else 0))
    sums.values.plan(sums, order)
    if counts is True:
        sums.tallies.plan(sums, order)
        sums.to_divisor = cast_between(sums.tallies.dtype, FLOAT64)
    elif counts is not None:
        describe(&sums.counts, counts, &sums.kept)
        sums.given, sums.to_divisor = counts, cast_between((<ndarray>counts).descr, FLOAT64)
    is_quotient = counts is not None and sums.values.total == PX_U64
    sums.rounding = rounding_between(FLOAT64 if is_quotient else sums.values.dtype, out.descr)
    sums.is_staged, sums.traffic = terms is not None, sums.values.real_bytes
    sums.width = sums.stride = 1 if terms is None else terms.itemsize
    return sums


@cython.final
@cython.no_gc
cdef class Tally(BlockJob):
    cdef Selector condition
    cdef Sums counts

    cdef void work(self, Block* block) noexcept nogil:
        while self.counts.next_block(block):
            self.counts.tally(block, self.condition.bits_of(block))


def count(condition, ndarray out, /):
    cdef Py_ssize_t found
    cdef Traversal order
    condition = bare(condition)
    if out is None:
        found = count_all(condition)
        return found if COUNT is None else PyArray_Scalar(&found, COUNT, NULL)
    if size_of(out) <= 1:
        return out.fill(count_all(condition))
    if type(condition) is HostMask:
        in_c_order(&order, condition)
    else:
        in_memory_order(&order, condition, <ndarray>condition)
    cdef Tally job = Tally.__new__(Tally)
    job.sees(UINT8)
    job.condition = selector_of(prepared(condition, &order, has_tiles=False), &order)
    job.counts = sums_into(out, &order, None)
    job.plan(&order, (job.condition, job.counts), BY_SHAPE)
    job.run()
