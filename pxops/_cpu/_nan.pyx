"""The nan-functions: reductions that skip NaN, in NumPy's order of addition.

NumPy reduces a dense copy in its memory order. Where the last axis of that is kept, it adds row
after row, so a task takes some columns and all of their rows. Otherwise it adds each row as a tree,
one buffer's length at a time. A task takes short rows whole, and long ones are cut into `Branches`.
"""

cimport cython
cimport numpy as cnp
from cpython.pyport cimport PY_SSIZE_T_MAX
from cython.parallel cimport prange, threadid
from libc.math cimport NAN, isfinite
from numpy cimport ndarray

from pxops._cpu._team import get_limit
from pxops._rules import copied_order

from pxops._cpu._casts cimport NPY_FPE_OVERFLOW, NPY_FPE_UNDERFLOW, taken_errors
from pxops._cpu._core cimport (
    PX_MAX, PX_MIN, PX_NARROW_SQUARES, PX_SQUARES, PX_SUM, Fold, Slices, float32, float64, kernels,
)
from pxops._cpu._layout cimport Layout, begin_layout, last_axis, offset_of, scatter
from pxops._cpu._operands cimport BY_WORDS, BlockJob, Operand
from pxops._cpu._tasks cimport TASK_RESULTS, Reduction, Task
from pxops._cpu._team cimport Block, Kernel, Team, advance, buffer, next_turn
from pxops._cpu._traversal cimport Traversal, in_c_order

cnp.import_array()

cdef extern from "nan_loops.h" nogil:
    enum:
        PX_LANES
    Py_ssize_t left_branch "px_left_branch"(size_t n)
    double identity "px_identity"(Fold)
    bint is_counted "px_is_counted"(Fold)
    float joined_f32 "px_fold_f32_joined"(Fold, float total, float x)
    double joined_f64 "px_fold_f64_joined"(Fold, double total, double x)
    float with_f32 "px_fold_f32_with"(Fold, float total, float x, float mean)
    double with_f64 "px_fold_f64_with"(Fold, double total, double x, double mean)

ctypedef fused real:
    float32
    float64

# What NumPy would have to say.
cpdef enum Event:
    OVERFLOW = 1
    UNDERFLOW = 2
    # Infinities of both signs are added; one is the mean.
    CANCELLED = 4
    INFINITE = 8
    TOO_FEW = 16

cdef enum:
    EVENTS = 5
    # The bytes of a slice's total, mean and count, at most.
    SLICE_BYTES = 24
    # The most terms of a branch, so that a row in the cache still has several for each thread.
    BRANCH = 8192
    # Threads that share rows each need so many bytes of them, or they read each other's.
    SHARED_ROW_BYTES = 1024
    # Fewer such stretches in all are not worth threads.
    SHARED_STRIPS = 256

cdef dict FOLDS = {"nanmin": PX_MIN, "nanmax": PX_MAX}


cdef inline Slices _slices_in(char* memory, Py_ssize_t n) noexcept nogil:
    return Slices(memory + 16 * n, memory + 8 * n, <double*>memory)


cdef inline Slices _moved(real* _kind, Slices own, Py_ssize_t by) noexcept nogil:
    return Slices(<real*>own.totals + by, <real*>own.means + by, own.counts + by)


cdef inline real _with(Fold fold, real total, real x, real mean) noexcept nogil:
    return with_f32(fold, total, x, mean) if real is float32 else with_f64(fold, total, x, mean)


cdef inline real _joined(Fold fold, real total, real x) noexcept nogil:
    return joined_f32(fold, total, x) if real is float32 else joined_f64(fold, total, x)


@cython.final
@cython.no_gc
cdef class Results(Reduction):
    """A variance takes each task twice in a row, while it is in the cache: first for its means."""

    # Which result each place goes to.
    cdef Layout places
    cdef Fold[2] folds
    cdef Py_ssize_t passes, running, most
    cdef bint divides
    cdef double ddof
    # Set by any thread, so there is a place for each event.
    cdef bint[EVENTS] has_met

    cdef int settle(self, BlockJob job) except -1:
        self.most = min(self.kept.size, <Py_ssize_t>TASK_RESULTS)
        self.running = job.reserve(self.most * SLICE_BYTES)
        job.total, job.grain = self.tasks * self.passes, self.passes
        return 0

    cdef Task task(self, Py_ssize_t index) noexcept nogil:
        return Reduction.task(self, index // self.passes)

    cdef Slices own(self, const Block* block) noexcept nogil:
        return _slices_in(buffer(block, self.running), self.most)

    cdef void begin_task(self, Task task, Block* block) noexcept nogil:
        if self.width == 4:
            _begin(<float32*>NULL, self, block.task % self.passes, self.own(block), task.results)
        else:
            _begin(<float64*>NULL, self, block.task % self.passes, self.own(block), task.results)

    cdef void end_task(self, Task task, Block* block) noexcept nogil:
        stage, own = block.task % self.passes, self.own(block)
        if self.width == 4:
            _conclude(<float32*>NULL, self, stage, own, task.first_result, task.results)
        else:
            _conclude(<float64*>NULL, self, stage, own, task.first_result, task.results)

    cdef void note(self, int events) noexcept nogil:
        """These, and the floating-point errors that this thread has met."""
        errors = taken_errors()
        events |= <int>OVERFLOW if errors & NPY_FPE_OVERFLOW else 0
        events |= <int>UNDERFLOW if errors & NPY_FPE_UNDERFLOW else 0
        for bit in range(EVENTS):
            if events >> bit & 1:
                self.has_met[bit] = True


cdef void _begin(real* _kind, Results out, int stage, Slices own, Py_ssize_t n) noexcept nogil:
    cdef real start = <real>identity(out.folds[stage])
    taken_errors()
    for i in range(n):
        (<real*>own.totals)[i] = start
    for i in range(0 if stage else n):
        own.counts[i], (<real*>own.means)[i] = 0, 0


cdef void _conclude(
    real* _kind, Results out, int stage, Slices own, Py_ssize_t first, Py_ssize_t n
) noexcept nogil:
    """From these results' totals to their means for the next pass, or to the array."""
    cdef real* totals = <real*>own.totals
    cdef bint is_last = stage == out.passes - 1, is_sum = out.folds[stage] == PX_SUM
    cdef real* results = totals if is_last else <real*>own.means
    cdef double ddof = out.ddof if is_last else 0
    cdef int events = 0
    for i in range(n if is_sum else 0):
        if not isfinite(totals[i]):
            events |= <int>(INFINITE if totals[i] == totals[i] else CANCELLED)
    for i in range(n if out.divides else 0):
        results[i] = <real>(totals[i] / (own.counts[i] - ddof))
    for i in range(n if is_last and (out.divides or not is_sum) else 0):
        if own.counts[i] <= ddof:
            # An empty mean keeps the processor's own NaN of 0 / 0, as in NumPy.
            events, results[i] = events | <int>TOO_FEW, results[i] if is_sum else <real>NAN
    out.note(events)
    if is_last:
        scatter(&out.layout, first, n, <char*>results)


@cython.final
@cython.no_gc
cdef class Branches:
    """Long rows: each has `chunks` of NumPy's buffer, and each of those 2 ** `depth` branches."""

    cdef Py_ssize_t row, chunk, chunks, count
    cdef int depth, stage
    # Of every branch, and of every result.
    cdef Slices own, results
    cdef bytearray memory

    def __cinit__(self, Folding job, Py_ssize_t size, Py_ssize_t row, Py_ssize_t chunk):
        cdef Py_ssize_t results = job.out.kept.size
        self.row, self.chunk, self.chunks = row, chunk, (row - 1) // chunk + 1
        while chunk > min(job.length, <Py_ssize_t>BRANCH):
            # Left branches are rounded down to whole vectors, so the right ones grow.
            chunk, self.depth = chunk // 2 + PX_LANES, self.depth + 1
        self.count = (size // row * self.chunks) << self.depth
        self.memory = bytearray((self.count + results) * SLICE_BYTES)
        self.own = _slices_in(self.memory, self.count)
        self.results = _slices_in(<char*>self.memory + self.count * SLICE_BYTES, results)

    cdef (Py_ssize_t, Py_ssize_t) extent(self, Py_ssize_t index) noexcept nogil:
        """Its first place, and how many. A leaf's right branch is empty."""
        cdef Py_ssize_t start = (index >> self.depth) % self.chunks * self.chunk
        cdef Py_ssize_t first = (index >> self.depth) // self.chunks * self.row + start
        cdef Py_ssize_t n = min(self.chunk, self.row - start)
        for level in reversed(range(self.depth)):
            left = left_branch(n)
            first, n = (first + left, n - left) if index >> level & 1 else (first, left)
        return first, n


@cython.final
@cython.no_gc
cdef class Folding(BlockJob):
    cdef Operand x
    cdef Results out
    cdef Branches branches
    # Whether a task is a strip of dense columns, whose first block stands for all of its rows.
    cdef bint takes_strips


cdef int _fold(real* _kind, Folding job, Team* team) except -1:
    cdef const real[:, :] x = job.x.view(job, team)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _take_turn(job, team.alone, x)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _take_turn(job, next_turn(team, threadid()), x)
    return 0


cdef void _take_turn(Folding job, Block* block, const real[:, :] x) noexcept nogil:
    if job.branches is not None:
        while advance(block):
            _fold_branches(job, block, x)
    else:
        while job.out.next_block(block):
            _fold_rows(job, block, x)


cdef void _fold_rows(Folding job, Block* block, const real[:, :] x) noexcept nogil:
    cdef const Layout* places = &job.out.places
    cdef Py_ssize_t length = last_axis(places).length, done = 0, place, n, rows, step, row, k, found
    cdef Py_ssize_t height = places.axes[places.ndim - 2].length if places.ndim > 1 else 1
    cdef bint across = last_axis(places).stride != 0
    cdef Fold fold = job.out.folds[block.task % job.out.passes]
    cdef Slices own = job.out.own(block), to
    cdef real total, mean
    block.n -= 0 if across else block.n % length
    i = job.x.read(block.first, block.n, block)
    while done < block.n:
        place, step = block.first + done, length
        n = min(length - place % length, block.n - done)
        rows = min((block.n - done) // n, height - place // length % height) if n == length else 1
        if job.takes_strips:
            rows = block.task_row = job.out.row_count
            step = job.out.rows.axes[0].stride
        to = _moved(<real*>NULL, own, offset_of(places, place) - block.first_result)
        if across or n >= PX_LANES:
            step *= sizeof(real)
            kernels.fold[sizeof(real) // 8](fold, to, across, <char*>&x[i, done], step, rows, n)
        else:
            for row in range(rows):
                total, mean, found = <real>identity(fold), (<real*>to.means)[row], 0
                for k in range(done + row * n, done + row * n + n):
                    total, found = _with(fold, total, x[i, k], mean), found + (x[i, k] == x[i, k])
                (<real*>to.totals)[row] = _joined(fold, (<real*>to.totals)[row], total)
                to.counts[row] += found if is_counted(fold) else 0
        done += rows * n


cdef void _fold_branches(Folding job, Block* block, const real[:, :] x) noexcept nogil:
    cdef Fold fold = job.out.folds[job.branches.stage]
    cdef Py_ssize_t index, first, n
    taken_errors()
    for index in range(block.first, block.first + block.n):
        first, n = job.branches.extent(index)
        to = _moved(<real*>NULL, job.branches.own, index)
        (<real*>to.totals)[0], to.counts[0] = <real>identity(fold), 0
        if n:
            to.means = <real*>job.branches.results.means + offset_of(&job.out.places, first)
            i = job.x.read(first, n, block)
            kernels.fold[sizeof(real) // 8](fold, to, False, <char*>&x[i, 0], 0, 1, n)
    job.out.note(0)


cdef int _fold_long_rows(real* kind, Folding job) except -1:
    """Each pass is a job on the branches, which are then joined as the tree says."""
    cdef Branches tree = job.branches
    cdef Py_ssize_t count = 1 << tree.depth, first, index
    cdef real* totals = <real*>tree.own.totals
    job.total, job.grain = tree.count, 1
    for stage in range(job.out.passes):
        tree.stage, fold = stage, job.out.folds[stage]
        job.run(<Kernel>_fold[real])
        _begin(kind, job.out, stage, tree.results, job.out.kept.size)
        for first in range(0, tree.count, count):
            to = _moved(kind, tree.results, offset_of(&job.out.places, tree.extent(first)[0]))
            for index in range(first, first + count):
                to.counts[0] += tree.own.counts[index]
            for level in range(1, tree.depth + 1):
                for index in range(first, first + (count >> level)):
                    left = 2 * index - first
                    totals[index] = _joined(fold, totals[left], totals[left + 1])
            (<real*>to.totals)[0] = _joined(fold, (<real*>to.totals)[0], totals[first])
        _conclude(kind, job.out, stage, tree.results, 0, job.out.kept.size)
    return 0


cdef Results _results(str name, ndarray out, const Traversal* order, bint is_narrow, double ddof):
    cdef Results own = Results.__new__(Results)
    own.folds = [FOLDS.get(name, PX_SUM), PX_NARROW_SQUARES if is_narrow else PX_SQUARES]
    own.passes, own.ddof = 2 if name in ("nanvar", "nanstd") else 1, ddof
    own.divides, own.width = name == "nanmean" or own.passes == 2, cnp.PyArray_ITEMSIZE(out)
    # Totals too large for parts, which would change the order.
    own.plan_tasks(order, out, PY_SSIZE_T_MAX)
    strips = min(own.cells, own.cells * own.cell_size * own.width // SHARED_ROW_BYTES)
    if own.tasks < strips and own.row_count * strips > SHARED_STRIPS:
        own.tasks //= own.groups
        own.groups = max(own.groups, min(strips, <Py_ssize_t>get_limit() // own.tasks))
        own.tasks *= own.groups
    begin_layout(&own.places, NULL, 1)
    own.describe_totals(&own.places, order, 1)
    return own


def skip_nan(str name, ndarray x not None, ndarray out not None, double ddof, Py_ssize_t chunk, /):
    """Reduce x, which is not empty, along the axes where `out` has length 1. Returns the `Event`s.

    NumPy takes `chunk` terms of a row at a time. "nanstd" leaves the root to the caller.
    """
    cdef Traversal order
    cdef Folding job = Folding.__new__(Folding)
    in_c_order(&order, x)
    for index, axis in enumerate(copied_order(x) or ()):
        order.axis[index], order.shape[index] = axis, x.shape[<int>axis]
    job.sees(out.descr)
    job.x = job.operand(x, &order, 0)
    job.out = _results(name, out, &order, cnp.PyArray_ITEMSIZE(x) < job.width, ddof)
    job.plan(&order, (job.x, job.out), BY_WORDS)
    job.traffic *= job.out.passes
    job.takes_strips = job.out.cell_size == 1 == job.out.rows.ndim and job.out.groups > 1
    job.takes_strips &= not job.x.is_staged
    row = last_axis(&job.out.places)
    if row.stride or row.length <= min(job.length, chunk):
        job.run(<Kernel>_fold[float32] if job.width == 4 else <Kernel>_fold[float64])
    else:
        job.branches = Branches(job, order.size, row.length, min(row.length, chunk))
        if job.width == 4:
            _fold_long_rows(<float32*>NULL, job)
        else:
            _fold_long_rows(<float64*>NULL, job)
    return sum([job.out.has_met[bit] << bit for bit in range(EVENTS)])
