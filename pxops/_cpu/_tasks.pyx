"""Cutting a reduction into tasks that the shape alone decides, so no result depends on the threads.

The traversal is cut at a kept axis, of cells. The kept axes before it make sheets, and the reduced
ones rows. A task takes one part of the rows, for one group of a sheet's cells, and no other task
touches its totals.
"""

cimport cython

from pxops._cpu._layout cimport add_axis, begin_layout, describe, offset_of
from pxops._cpu._operands cimport BlockJob
from pxops._cpu._team cimport advance, end_turn
from pxops._rules._compiled cimport size_of

cdef enum:
    # In elements: the least that a task takes, and that it reads in one stretch.
    TASK_SIZE = 1 << 15
    STRETCH = 1 << 12
    # Enough to fill the threads, and only while the totals of all of them fit in so many bytes.
    MAX_PARTS = 64
    PARTS_BYTES = 512 << 10


@cython.no_gc
cdef class Reduction(Operand):
    cdef int plan_tasks(
        self, const Traversal* order, ndarray out, Py_ssize_t total_bytes
    ) except -1:
        """`out` broadcasts to the traversal, and is not empty. A total takes so many bytes."""
        cdef Py_ssize_t results = size_of(out), inner = order.size
        cdef int stage = 0
        self.kept, self.owner = order[0], out
        self.kept.size = results
        for index in range(order.ndim):
            own = order.axis[index] - (order.ndim - out.ndim)
            self.kept.shape[index] = out.shape[own] if own >= 0 else 1
        describe(&self.layout, out, &self.kept)
        if not order.size:
            return 0
        begin_layout(&self.sheets, NULL, 0)
        begin_layout(&self.rows, NULL, 0)
        self.row_count = self.cells = self.cell_size = self.cell_results = 1
        for index in range(order.ndim):
            length, is_kept = order.shape[index], self.kept.shape[index] > 1
            results, inner = results // self.kept.shape[index], inner // length
            # Before the cells, among them, or within one.
            if is_kept and not stage and results <= TASK_RESULTS:
                stage = 1
            elif not is_kept and length > 1 and stage:
                stage = 2
            if stage == 0:
                add_axis(&self.sheets if is_kept else &self.rows, length, inner)
                self.row_count *= 1 if is_kept else length
            elif stage == 1:
                self.cells, self.cell_size, self.cell_results = self.cells * length, inner, results
        sheets, wanted = self.kept.size // (self.cells * self.cell_results), order.size // TASK_SIZE
        fitting = PARTS_BYTES // total_bytes // self.kept.size
        self.parts = max(1, min(self.row_count, wanted, <Py_ssize_t>MAX_PARTS, fitting))
        stretches = min(self.cells, self.cells * self.cell_size // STRETCH)
        fewest = (self.cells - 1) // (TASK_RESULTS // self.cell_results) + 1
        self.groups = max(fewest, min(stretches, wanted // self.parts // sheets))
        self.tasks = sheets * self.parts * self.groups
        return 0

    cdef void describe_totals(
        self, Layout* layout, const Traversal* order, Py_ssize_t width
    ) noexcept:
        """Add the axes that lead from each place to its total, among dense ones of that width."""
        cdef Py_ssize_t results = self.kept.size
        for index in range(order.ndim):
            results //= self.kept.shape[index]
            stride = results * width if self.kept.shape[index] > 1 else 0
            add_axis(layout, order.shape[index], stride)

    cdef int settle(self, BlockJob job) except -1:
        job.total, job.grain = self.tasks, 1
        return Operand.settle(self, job)

    cdef Task task(self, Py_ssize_t index) noexcept nogil:
        cdef Task task
        group, index = index % self.groups, index // self.groups
        task.part, task.sheet = index % self.parts, index // self.parts
        task.first_row = _cut(self.row_count, self.parts, task.part)
        task.end_row = _cut(self.row_count, self.parts, task.part + 1)
        task.first_cell = _cut(self.cells, self.groups, group)
        task.cells = _cut(self.cells, self.groups, group + 1) - task.first_cell
        task.first_result = (task.sheet * self.cells + task.first_cell) * self.cell_results
        task.results = task.cells * self.cell_results
        return task

    cdef bint next_block(self, Block* block) noexcept nogil:
        """A turn arrives as a range of tasks, and is taken as one stretch after another."""
        cdef Task task
        if not block.end_task:
            block.task, block.end_task = block.first, block.end
            block.task_row, block.end = -1, block.first
        while block.first + block.n >= block.end:
            if block.task == block.end_task:
                return end_turn(block)
            task = self.task(block.task)
            if block.task_row < 0:
                block.task_row, block.first_result = task.first_row, task.first_result
                self.begin_task(task, block)
            if block.task_row == task.end_row:
                self.end_task(task, block)
                block.task, block.task_row = block.task + 1, -1
                continue
            length = task.cells * self.cell_size
            rows = task.end_row - block.task_row if self.rows.axes[0].stride == length else 1
            start = offset_of(&self.sheets, task.sheet) + offset_of(&self.rows, block.task_row)
            block.first, block.n = start + task.first_cell * self.cell_size, 0
            block.end, block.task_row = block.first + rows * length, block.task_row + rows
        return advance(block)

    cdef void begin_task(self, Task task, Block* block) noexcept nogil:
        pass

    cdef void end_task(self, Task task, Block* block) noexcept nogil:
        pass


cdef inline Py_ssize_t _cut(Py_ssize_t length, Py_ssize_t parts, Py_ssize_t index) noexcept nogil:
    return length // parts * index + min(index, length % parts)
