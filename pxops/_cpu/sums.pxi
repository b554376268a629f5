# Summing a job's values down to a smaller shape.
#
# The traversal is seen as rows (its leading summed axes) of cells (the next, kept, axes). A task adds
# one part of the rows, for one group of cells, into totals that no other task touches. The shape
# alone decides the tasks, so the result does not depend on the threads.

cdef enum:
    TOTAL_BYTES = 8
    # In elements: the least that a task adds, and that it reads in one stretch.
    TASK = 1 << 15
    STRETCH = 1 << 12
    MAX_PARTS = 64
    # Further parts are made only while all totals fit in this.
    PARTS_BYTES = 512 << 10


cdef extern from "numpy/arrayobject.h":
    object PyArray_ZEROS(int, const npy_intp*, int, int)


# The target's layout says which total each real number goes to.
cdef struct Sum:
    # A set of totals for each part.
    char* totals
    Py_ssize_t parts, part_bytes
    # Real numbers in an element.
    Py_ssize_t reals
    Kind kind
    Visit add
    Py_ssize_t rows, cells, cell_size, groups
    Target rounded


cdef inline Py_ssize_t _cut(Py_ssize_t length, Py_ssize_t parts, Py_ssize_t index) noexcept nogil:
    return length // parts * index + min(index, length % parts)


cdef bint next_in_sum(const Target* target, Block* block) noexcept nogil:
    """A turn arrives as a range of tasks, and is taken as one stretch of places after another."""
    cdef const Sum* plan = <Sum*>target.sum
    cdef Py_ssize_t row_size = plan.cells * plan.cell_size, part, group, end_row, start
    if not block.end_task:
        block.task, block.end_task, block.row = block.first, block.end, 0
        block.end = block.first
    while block.first + block.n >= block.end:
        part, group = block.task // plan.groups, block.task % plan.groups
        block.row = max(block.row, _cut(plan.rows, plan.parts, part))
        end_row = _cut(plan.rows, plan.parts, part + 1)
        if block.row == end_row:
            block.task, block.row = block.task + 1, 0
            if block.task == block.end_task:
                return block.lane != NULL and end_turn(block)
            continue
        start, block.row = block.row * row_size, end_row if plan.groups == 1 else block.row + 1
        block.first, block.n = start + _cut(plan.cells, plan.groups, group) * plan.cell_size, 0
        block.end = (block.row - 1) * row_size + _cut(plan.cells, plan.groups, group + 1) * plan.cell_size
    return advance(block, target.length)


cdef void _add_block(const Target* target, Block* block, const char* values) noexcept nogil:
    cdef const Sum* plan = <Sum*>target.sum
    cdef char* totals = plan.totals + block.task // plan.groups * plan.part_bytes
    cdef Py_ssize_t reals = plan.reals, width = target.width // reals
    if plan.kind in (HALF, BFLOAT):
        values, width = widened(values, block.n, plan.kind, buffer(block, FIRST)), 4
    walk(&target.layout, totals, block.first * reals, block.n * reals, values, width, plan.add)


cdef void _round(const Sum* plan, Block* block) noexcept nogil:
    cdef Py_ssize_t n, width = plan.rounded.width // plan.reals
    cdef char* totals
    cdef char* values
    while next_block(&plan.rounded, block):
        totals, n = plan.totals + block.first * plan.reals * TOTAL_BYTES, block.n * plan.reals
        plan.add(
            Plane(totals, 0, TOTAL_BYTES),
            Plane(totals + plan.part_bytes, plan.part_bytes, TOTAL_BYTES),
            plan.parts - 1,
            n,
            TOTAL_BYTES,
        )
        values = room_in(&plan.rounded, block)
        _round_totals(values, totals, n, plan.kind, width)
        deliver(&plan.rounded, block, values)


cdef int _sum(Kernel kernel, void* job, Target* target, ndarray out, const Traversal* order) except -1:
    cdef Sum plan
    cdef Traversal kept = order[0]
    cdef npy_intp step
    cdef int index, own
    plan.kind, kept.size = kind_of(out.descr), cnp.PyArray_SIZE(out)
    plan.reals, plan.add = 2 if plan.kind == COMPLEX else 1, _adder(plan.kind)
    if kept.size == 0:
        return 0
    step = plan.part_bytes = kept.size * plan.reals * TOTAL_BYTES
    plan.rows = plan.cells = plan.cell_size = 1
    begin_layout(&target.layout, NULL, TOTAL_BYTES)
    for index in range(order.ndim):
        own = order.axis[index] - (order.ndim - out.ndim)
        kept.shape[index] = out.shape[own] if own >= 0 else 1
        step //= kept.shape[index]
        add_axis(&target.layout, order.shape[index], step if kept.shape[index] > 1 else 0)
        if plan.cell_size > 1 or (plan.cells > 1 and kept.shape[index] == 1):
            plan.cell_size *= order.shape[index]
        elif kept.shape[index] > 1:
            plan.cells *= order.shape[index]
        else:
            plan.rows *= order.shape[index]
    add_axis(&target.layout, plan.reals, TOTAL_BYTES)
    cdef Py_ssize_t tasks = order.size // TASK
    plan.parts = max(1, min(plan.rows, tasks, MAX_PARTS, PARTS_BYTES // plan.part_bytes))
    plan.groups = max(1, min(plan.cells, plan.cells * plan.cell_size // STRETCH, tasks // plan.parts))

    begin_target(&plan.rounded, out)
    plan.rounded.traffic = TOTAL_BYTES
    _plan_write(&plan.rounded, out, &kept)
    # Counts are their own totals.
    cdef bint is_in_place = (
        plan.parts == 1
        and target.width == 1
        and plan.rounded.width == TOTAL_BYTES
        and is_dense(&plan.rounded.layout)
    )
    if is_in_place:
        totals = out
        copy_from(None, out, &kept, 0)
    else:
        step = plan.parts * plan.part_bytes
        totals = PyArray_ZEROS(1, &step, cnp.NPY_UINT8, 0)
    plan.totals = cnp.PyArray_BYTES(<ndarray>totals)
    target.sum, target.length = &plan, target.buffer_bytes // max(target.width, 4)
    tasks = plan.parts * plan.groups if order.size else 0
    run(kernel, job, Work(tasks, 1, target.buffer_bytes, order.size * (target.traffic + TOTAL_BYTES)))
    return 0 if is_in_place else run_turns(<Turn>_round, &plan, _writing(&plan.rounded, kept.size))
