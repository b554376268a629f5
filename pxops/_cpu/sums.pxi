# Summing a job's values down to a smaller shape.
#
# The traversal is cut at a kept axis, of cells. The kept axes before it make sheets, and the summed
# ones rows. A task adds one part of the rows, for one group of a sheet's cells, into totals that no
# other task touches. The shape alone decides the tasks, so no result depends on the threads.
#
# With one part, a task's totals stay in its thread's buffer until it rounds them.

cdef enum:
    # In elements: the least that a task adds, and that it reads in one stretch.
    TASK = 1 << 15
    STRETCH = 1 << 12
    MAX_PARTS = 64
    # Further parts are made only while all totals fit in this.
    PARTS_BYTES = 512 << 10
    TASK_BYTES = 2 * BLOCK_BYTES
    # Rows shorter than half of this are added several at a time, to fill the vectors.
    FOLDED = 96

cdef DType FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)
cdef DType INT64 = np.dtype(np.int64), UINT8 = np.dtype(np.uint8)


# The target's layout says which total each real number goes to.
cdef struct Sum:
    # A set of totals for each part, if there are several.
    char* totals
    Py_ssize_t parts, part_bytes
    # Real numbers in an element, and the bytes of each one's total.
    Py_ssize_t reals, real_bytes
    # The `px_term` of the values, and of the totals.
    int term, total
    # Where each sheet and each row starts.
    Layout sheets, rows
    # A cell has `cell_size` places and `cell_results` totals.
    Py_ssize_t row_count, cells, cell_size, cell_results, groups
    # What a mean divides by: `counts` times `repeats`.
    bint divides
    double repeats
    Input counts
    Cast rounding
    Target rounded


cdef DType term_dtype(DType source, DType result):
    """In which values of `source` are added, for sums of dtype `result`."""
    source = native(source)
    cdef Kind kind = kind_of(source)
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


cdef inline Py_ssize_t _cut(Py_ssize_t length, Py_ssize_t parts, Py_ssize_t index) noexcept nogil:
    return length // parts * index + min(index, length % parts)


# The rows and cells of a task, and its results.
cdef struct Task:
    Py_ssize_t part, sheet, first_row, end_row, first_cell, cells, first_result, results


cdef inline Task _task(const Sum* plan, Py_ssize_t index) noexcept nogil:
    cdef Task task
    group, index = index % plan.groups, index // plan.groups
    task.part, task.sheet = index % plan.parts, index // plan.parts
    task.first_row = _cut(plan.row_count, plan.parts, task.part)
    task.end_row = _cut(plan.row_count, plan.parts, task.part + 1)
    task.first_cell = _cut(plan.cells, plan.groups, group)
    task.cells = _cut(plan.cells, plan.groups, group + 1) - task.first_cell
    task.first_result = (task.sheet * plan.cells + task.first_cell) * plan.cell_results
    task.results = task.cells * plan.cell_results
    return task


cdef bint next_in_sum(const Target* target, Block* block) noexcept nogil:
    """A turn arrives as a range of tasks, and is taken as one stretch of places after another."""
    cdef const Sum* plan = <Sum*>target.sum
    cdef Task task
    if not block.end_task:
        block.task, block.end_task, block.row, block.end = block.first, block.end, -1, block.first
    while block.first + block.n >= block.end:
        task = _task(plan, block.task)
        if block.row < 0:
            block.row = task.first_row
            memset(buffer(block, SECOND), 0, task.results * plan.reals * plan.real_bytes)
        if block.row == task.end_row:
            _end_task(plan, task, block)
            block.task, block.row = block.task + 1, -1
            if block.task == block.end_task:
                return block.lane != NULL and end_turn(block)
            continue
        length = task.cells * plan.cell_size
        rows = task.end_row - block.row if plan.rows.axes[0].stride == length else 1
        block.first = offset_of(&plan.sheets, task.sheet) + offset_of(&plan.rows, block.row)
        block.first, block.n = block.first + task.first_cell * plan.cell_size, 0
        block.end, block.row = block.first + rows * length, block.row + rows
    return advance(block, target.length)


cdef struct Addition:
    const Sum* plan
    # From a term to the memory that is asked for as it is added.
    Py_ssize_t ahead


cdef void _add_block(const Target* target, Block* block, const char* values) noexcept nogil:
    cdef const Sum* plan = <Sum*>target.sum
    cdef Py_ssize_t reals = plan.reals, first = block.first * reals, n = block.n * reals
    cdef size_t before = _task(plan, block.task).first_result * reals * plan.real_bytes
    totals = <char*>(<size_t>buffer(block, SECOND) - before)
    cdef Addition addition = Addition(plan, 0)
    if target.ahead and not block.is_sparse:
        next_values = <size_t>target.ahead.data + (block.first + block.n) * target.width
        addition.ahead = next_values - <size_t>values
    walk(&target.layout, totals, first, n, values, target.width // reals, _add, &addition)


cdef void _add(
    Plane sums, Plane terms, Py_ssize_t rows, Py_ssize_t columns, const void* context
) noexcept nogil:
    cdef const Sum* plan = (<Addition*>context).plan
    cdef Py_ssize_t ahead = (<Addition*>context).ahead
    cdef long double[FOLDED] folded
    cdef Py_ssize_t times = FOLDED // columns, done = 0
    add, width = kernels.add[plan.term], plan.real_bytes
    if sums.across and not sums.down and terms.down == columns * terms.across:
        if times > 1 and rows >= 8 * times:
            memset(folded, 0, times * columns * width)
            done = rows - rows % times
            stride = times * terms.down
            add(<char*>folded, 0, True, terms.data, stride, done // times, times * columns, ahead)
            add_totals = kernels.add[plan.total]
            add_totals(sums.data, 0, True, <char*>folded, columns * width, times, columns, 0)
    rest = moved(terms, done, 0).data
    add(sums.data, sums.down, sums.across != 0, rest, terms.down, rows - done, columns, ahead)


cdef void _end_task(const Sum* plan, Task task, Block* block) noexcept nogil:
    cdef Py_ssize_t width = plan.reals * plan.real_bytes
    if plan.parts == 1:
        _round(plan, task.first_result, task.results, block)
    else:
        own = plan.totals + task.part * plan.part_bytes + task.first_result * width
        memcpy(own, buffer(block, SECOND), task.results * width)


cdef void _round_parts(const Sum* plan, Block* block) noexcept nogil:
    cdef Py_ssize_t width = plan.reals * plan.real_bytes
    while advance(block, BLOCK_BYTES // width):
        totals = <char*>memset(buffer(block, SECOND), 0, block.n * width)
        if plan.parts:
            own, add = plan.totals + block.first * width, kernels.add[plan.total]
            add(totals, 0, True, own, plan.part_bytes, plan.parts, block.n * plan.reals, 0)
        _round(plan, block.first, block.n, block)


cdef void _round(const Sum* plan, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
    """Write these results from the totals in the thread's buffer."""
    cdef char* values = buffer(block, SECOND)
    cdef const Input* own = &plan.counts
    if plan.divides:
        counts = read(&own.layout, &own.cast, first, n, buffer(block, FIRST), block)
        _divide(plan, values, <float64*>counts, n)
    if plan.rounding.is_needed:
        convert(<Cast*>&plan.rounding, buffer(block, TARGET), values, n, values)
        values = buffer(block, TARGET)
    store(&plan.rounded.layout, first, n, values)


cdef void _divide(
    const Sum* plan, char* totals, const float64* counts, Py_ssize_t n
) noexcept nogil:
    cdef double repeats = plan.repeats
    cdef int64* whole = <int64*>totals
    if plan.total == PX_TIME:
        for i in range(n):
            count = <int64>(counts[i] * repeats)
            whole[i] = whole[i] // count if count and whole[i] != INT64_MIN else INT64_MIN
    elif plan.total == PX_U64:
        for i in range(n):
            (<float64*>totals)[i] = _quotient(whole[i], counts[i] * repeats)
    elif plan.total == PX_LONG:
        for i in range(n * plan.reals):
            (<long double*>totals)[i] /= counts[i // plan.reals] * repeats
    elif plan.reals == 1:
        for i in range(n):
            (<float64*>totals)[i] = _quotient((<float64*>totals)[i], counts[i] * repeats)
    else:
        for i in range(2 * n):
            (<float64*>totals)[i] = _quotient((<float64*>totals)[i], counts[i // 2] * repeats)


cdef inline double _quotient(double total, double count) noexcept nogil:
    """The sign of 0 / 0 differs between processors."""
    return (total if count else NAN) / count


cdef DType _plan_terms(Sum* plan, DType terms, DType result):
    """Returns the dtype of the totals."""
    plan.reals = 2 if terms.kind == b"c" else 1
    cdef Py_ssize_t width = terms.itemsize // plan.reals
    plan.real_bytes = max(width, 8)
    if terms.kind in b"fc":
        plan.term = PX_F32 if width == 4 else PX_F64 if width == 8 else PX_LONG
        plan.total = max(plan.term, <int>PX_F64)
        return result_type(terms, FLOAT64)
    if terms is UINT8 and result is UINT8:
        plan.term, plan.total, plan.real_bytes = PX_BYTE, PX_BYTE, 1
        return UINT8
    if terms.kind == b"m":
        plan.term = plan.total = PX_TIME
        return terms
    plan.term = <int>(PX_I8 if terms.kind == b"i" and width < 8 else PX_U8) + width_index(width)
    plan.total = PX_U64
    return FLOAT64 if plan.divides else INT64


cdef Py_ssize_t _plan_tasks(
    Sum* plan, Target* target, const Traversal* order, const Traversal* kept
) noexcept:
    """Returns how many there are."""
    cdef Py_ssize_t width = plan.reals * plan.real_bytes, results = kept.size, inner = order.size
    cdef int stage = 0
    cdef bint is_kept
    begin_layout(&target.layout, NULL, plan.real_bytes)
    begin_layout(&plan.sheets, NULL, 0)
    begin_layout(&plan.rows, NULL, 0)
    plan.row_count = plan.cells = plan.cell_size = plan.cell_results = 1
    for index in range(order.ndim):
        length, is_kept = order.shape[index], kept.shape[index] > 1
        results, inner = results // kept.shape[index], inner // length
        add_axis(&target.layout, length, results * width if is_kept else 0)
        # Before the cells, among them, or within one.
        if is_kept and not stage and results * width <= TASK_BYTES:
            stage = 1
        elif not is_kept and length > 1 and stage:
            stage = 2
        if stage == 0:
            add_axis(&plan.sheets if is_kept else &plan.rows, length, inner)
            plan.row_count *= 1 if is_kept else length
        elif stage == 1:
            plan.cells, plan.cell_size, plan.cell_results = plan.cells * length, inner, results
    add_axis(&target.layout, plan.reals, plan.real_bytes)
    cdef Py_ssize_t sheets = kept.size // (plan.cells * plan.cell_results)
    cdef Py_ssize_t tasks = order.size // TASK
    plan.parts = max(1, min(plan.row_count, tasks, MAX_PARTS, PARTS_BYTES // plan.part_bytes))
    stretches = min(plan.cells, plan.cells * plan.cell_size // STRETCH)
    fewest = (plan.cells - 1) // (TASK_BYTES // width // plan.cell_results) + 1
    plan.groups = max(fewest, min(stretches, tasks // plan.parts // sheets))
    return sheets * plan.parts * plan.groups


cdef int sum_up(
    Kernel kernel,
    void* job,
    Target* target,
    ndarray out,
    const Traversal* order,
    ndarray counts,
    double repeats,
) except -1:
    """As `produce`. The job must leave its SECOND buffer alone."""
    cdef Sum plan
    cdef Traversal kept = order[0]
    kept.size = cnp.PyArray_SIZE(out)
    if not kept.size:
        return 0
    for index in range(order.ndim):
        own = order.axis[index] - (order.ndim - out.ndim)
        kept.shape[index] = out.shape[own] if own >= 0 else 1
    plan.divides, plan.repeats = counts is not None, repeats
    totals_dtype = _plan_terms(&plan, <DType>target.dtype, out.descr)
    plan.parts, plan.part_bytes = 0, kept.size * plan.reals * plan.real_bytes
    if plan.divides:
        begin_target(&plan.rounded, FLOAT64, False)
        _kept_alive = add_input(&plan.rounded, &plan.counts, counts, &kept, FIRST)
    begin_target(&plan.rounded, out.descr, False)
    _plan_write(&plan.rounded, out, &kept)
    cdef bint is_bfloat = kind_of(out.descr) == BFLOAT
    _also_kept = plan_cast(&plan.rounding, totals_dtype, totals_dtype if is_bfloat else out.descr)
    plan.rounding.may_overflow = False
    if is_bfloat:
        plan.rounding.is_needed, plan.rounding.loop = True, _narrow_to_bfloat
    cdef Work work = Work(0, 1, max(target.buffer_bytes, <Py_ssize_t>TASK_BYTES), 0)
    if order.size:
        work.total = _plan_tasks(&plan, target, order, &kept)
        work.traffic = order.size * (target.traffic + plan.real_bytes)
    if target.needs_gil or plan.rounding.needs_gil:
        work.grain, plan.rounded.needs_gil = work.total, True
    cdef npy_intp size = plan.parts * plan.part_bytes if plan.parts > 1 else 0
    totals = new_array(1, &size, UINT8)
    plan.totals, target.sum = cnp.PyArray_BYTES(totals), &plan
    target.is_looped &= is_kernel_width(target.width)
    target.length = BLOCK_BYTES // target.width
    run(kernel, job, work)
    if plan.parts != 1:
        plan.rounded.traffic = plan.parts * plan.real_bytes
        run_turns(<Turn>_round_parts, &plan, _writing(&plan.rounded, &kept, 0))
    return report_errors(&plan.rounding)
