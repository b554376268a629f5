"""`put`: values go where their indices say, one after another, as in `x[i] = v` and `ufunc.at`.

The order decides which of two values stays, and how a sum rounds. So threads do not share out the
indices but the target: each reads all indices, and writes what falls in its part of the memory.
"""

import numpy as np

from pxops._cpu._team import get_limit

cimport cython
cimport numpy as cnp
from cython cimport view
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from numpy cimport ndarray

from pxops._cpu._casts cimport taken_errors
from pxops._cpu._core cimport (
    MEMBERS, bool8, complex64, complex128, element, float16, float32, float64, int32, int64,
    low_bits, lowest_bit, prefetch,
)
from pxops._cpu._offsets cimport (
    MOST_LOCATED, UNCACHED_BYTES, Offsets, fold_picked_rows, offsets_into,
)
from pxops._cpu._operands cimport ANYWHERE, CONSTANT, STRIDED, BlockJob, Operand, exported
from pxops._cpu._planes cimport Plane
from pxops._cpu._team cimport Block, Kernel, Team, advance, end_turn, is_forced, next_turn
from pxops._cpu._traversal cimport MAX_ROW_BYTES, Traversal, in_c_order
from pxops._rules._compiled cimport size_of

cnp.import_array()

cdef enum Operation:
    ASSIGN, ADD, SUBTRACT, MAXIMUM, MINIMUM

cdef dict OPERATIONS = {
    "assign": ASSIGN, "add": ADD, "subtract": SUBTRACT, "maximum": MAXIMUM, "minimum": MINIMUM
}

cdef enum:
    # There is a part for so many bytes of a row. There is one more in a target beyond the cache,
    # where a write costs more than finding its place, which every thread repeats.
    BYTES_FOR_A_PART = 64
    MOST_WRITERS = 16
    # So much of a row is asked for ahead, and the hardware follows from there.
    WRITTEN_ROW_START = 256


@cython.final
@cython.no_gc
cdef class Put(BlockJob):
    """Its turns are parts of the target, and each goes through all `places`."""

    cdef Offsets target
    cdef Operand values
    cdef Operation operation
    cdef Py_ssize_t places, elements, part_bytes, asked
    cdef int[MOST_WRITERS] errors


cdef int _put(element* _kind, Put job, Team* team) except -1:
    cdef Plane target = Plane(job.target.layout.data + job.target.lowest, 1, job.width)
    cdef Plane source = Plane(job.values.origin, 1, job.width)
    cdef Py_ssize_t reach = job.values.reach + 1, _turn
    if job.values.is_staged:
        source.data, reach = team.memory, team.memory_bytes
    cdef const element[:, ::view.contiguous] values = exported(job, source, reach, job.elements)
    cdef element[:, ::view.contiguous] x = exported(
        job, target, job.part_bytes * job.total, job.elements
    )
    with nogil:
        if team.alone:
            _scatter(job, team.alone, values, x)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _scatter(job, next_turn(team, threadid()), values, x)
    return 0


cdef void _scatter(
    Put job, Block* turn, const element[:, ::view.contiguous] values,
    element[:, ::view.contiguous] x,
) noexcept nogil:
    cdef Py_ssize_t zero = -job.target.lowest, stride = job.values.stride, elements = job.elements
    cdef Py_ssize_t low = turn.first * job.part_bytes - zero, asked = job.asked, start, i, j, k, e
    cdef size_t span = (turn.end - turn.first) * job.part_bytes
    cdef bint is_whole = turn.end - turn.first == job.total
    cdef Operation operation = job.operation
    cdef bint is_single_store = elements == 1 and operation == ASSIGN
    cdef uint64_t own, word
    cdef Block block = turn[0]
    block.first, block.end, block.lane = 0, job.places if span else 0, NULL
    while advance(&block):
        offsets = job.target.locate(block.first, block.n, &block).offsets
        first = job.values.read(block.first, block.n, &block)
        taken_errors()
        for start in range(0, block.n, 64):
            n = min(block.n - start, 64)
            # As bits, since a branch would be missed half the time.
            own = low_bits(n) if is_whole else 0
            for k in reversed(range(0 if is_whole else n)):
                own = 2 * own + (<size_t>(offsets[start + k] - low) < span)
            # Single stores wait for nothing, and run three times as fast in a loop of their own.
            while own and is_single_store:
                k, own = start + lowest_bit(own), own & (own - 1)
                x[zero + offsets[k], 0] = values[first + k * stride, 0]
            word = own if asked else 0
            while word:
                prefetch(job.target.layout.data, offsets[start + lowest_bit(word)], asked)
                word &= word - 1
            while own:
                k, own = start + lowest_bit(own), own & (own - 1)
                i, j = zero + offsets[k], first + k * stride
                for e in range(elements):
                    x[i, e] = _combined(operation, x[i, e], values[j, e])
        job.errors[turn.first] |= taken_errors() if operation in (ADD, SUBTRACT) else 0
    end_turn(turn)


cdef inline element _combined(Operation operation, element old, element new) noexcept nogil:
    """The members of one and two bytes stand for unsigned integers."""
    if operation == ASSIGN:
        return new
    if element is complex64 or element is complex128:
        old.real = old.real + new.real if operation == ADD else old.real - new.real
        old.imag = old.imag + new.imag if operation == ADD else old.imag - new.imag
        return old
    else:
        if operation == MAXIMUM:
            return new if old <= new else old
        if operation == MINIMUM:
            return new if old >= new else old
        if element is float32 or element is float64:
            return old + new if operation == ADD else old - new
        else:
            return <element>(<uint64_t>old + new if operation == ADD else <uint64_t>old - new)


cdef Kernel[MEMBERS] KERNELS = [
    <Kernel>_put[bool8], <Kernel>_put[float16], <Kernel>_put[float32], <Kernel>_put[float64],
    <Kernel>_put[int32], <Kernel>_put[int64], <Kernel>_put[complex64], <Kernel>_put[complex128],
]


def put(ndarray target not None, tuple picks, ndarray values not None, shape, str operation, /):
    """The reverse of `take`, in C order of `shape`, for indices that are known to be in bounds.

    Returns NumPy's flags for the floating-point errors that the arithmetic met.
    """
    cdef Put job = Put.__new__(Put)
    cdef Traversal order
    in_c_order(&order, shape)
    most = MAX_ROW_BYTES // target.itemsize if target.descr == values.descr else 1
    elements = fold_picked_rows(
        &order, picks, target, target if size_of(values) == 1 else values, most
    )
    job.sees(target.descr, elements)
    job.target = offsets_into(job, target, picks, "raise", &order)
    job.values = job.operand(values, &order, STRIDED | CONSTANT)
    job.plan(&order, (job.values,), ANYWHERE)
    job.operation, job.places = OPERATIONS[operation], order.size
    job.length, job.traffic = min(job.length, MOST_LOCATED), job.traffic + job.places * job.width
    width, reach = job.width, job.target.highest - job.target.lowest + 1
    job.asked = min(width, WRITTEN_ROW_START) if reach >= UNCACHED_BYTES else 0
    parts = 3 if is_forced else min(1 + (job.asked > 0) + width // BYTES_FOR_A_PART, get_limit())
    job.total, job.grain = 1 if job.values.cast is not None else min(parts, MOST_WRITERS), 1
    job.part_bytes = (reach - 1) // job.total + 1
    # A row that is only moved goes in the widest pieces that make it up.
    job.sees(np.dtype(f"V{min(width & -width, 16)}") if job.operation == ASSIGN else target.descr)
    job.elements = width // job.width
    job.run(KERNELS[job.member])
    errors = 0
    for part in range(job.total):
        errors |= job.errors[part]
    return errors
