cimport cython
from numpy cimport ndarray

from pxops._cpu._layout cimport Layout
from pxops._cpu._operands cimport Operand
from pxops._cpu._team cimport Block
from pxops._cpu._traversal cimport Traversal

cdef enum:
    # The most results that a task has, so that their running totals stay in the cache.
    TASK_RESULTS = 4096


# The rows and cells of a task, and its results.
cdef struct Task:
    Py_ssize_t part, sheet, first_row, end_row, first_cell, cells, first_result, results


# A job's target that has a result for many places. Its `layout` says where each result goes.
@cython.no_gc
cdef class Reduction(Operand):
    # The traversal with the reduced axes at length 1.
    cdef Traversal kept
    # Where each sheet and each row starts. A cell has `cell_size` places and `cell_results`.
    cdef Layout sheets, rows
    cdef Py_ssize_t row_count, cells, cell_size, cell_results, groups, parts, tasks

    cdef int plan_tasks(self, const Traversal* order, ndarray out, Py_ssize_t total_bytes) except -1
    cdef void describe_totals(self, Layout*, const Traversal* order, Py_ssize_t width) noexcept
    cdef Task task(self, Py_ssize_t index) noexcept nogil
    cdef void begin_task(self, Task task, Block* block) noexcept nogil
    cdef void end_task(self, Task task, Block* block) noexcept nogil
