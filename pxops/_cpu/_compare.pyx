"""Comparisons: straight to bits for real numbers, and NumPy's, slab by slab, otherwise."""

from operator import eq, ge, gt, le, lt, ne

import numpy as np

from pxops._cpu._packing import combine
from pxops._cpu._where import copy
from pxops._rules import slabs

cimport cython
cimport numpy as cnp
from cython cimport view
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from numpy cimport dtype as DType, ndarray

cimport pxops._cpu._team as _team
from pxops._cpu._bits cimport Writer, put_copy
from pxops._cpu._core cimport (
    PX_AT_MOST, PX_EQUAL, PX_FLOAT, PX_LESS, PX_SIGNED, PX_UNEQUAL, PX_UNSIGNED, Numbers, Relation,
    Run, float32, float64, int8, int16, int32, int64, kernels, uint8, uint16, uint32, uint64,
    width_index,
)
from pxops._cpu._masks cimport HostMask, copied, unwritten
from pxops._cpu._one_block cimport dense_or_constant
from pxops._cpu._operands cimport CONSTANT, Cuts, Operand, long_block
from pxops._cpu._packing cimport REORDERED_SIZE, Packing, in_c_order_of, laid_along, pack
from pxops._cpu._team cimport Block, Kernel, Team, advance, buffer, next_turn
from pxops._cpu._traversal cimport Traversal, in_c_order, in_memory_order
from pxops._rules._compiled cimport (
    BFLOAT, BOOL, FLOAT, HALF, SIGNED, UNSIGNED, kind_of, native, new_array, result_type, shape_of,
    size_of,
)

cnp.import_array()

ctypedef fused number:
    int8
    int16
    int32
    int64
    uint8
    uint16
    uint32
    uint64
    float32
    float64

# Each operator as a relation, whether the operands swap, and its function.
cdef dict OPERATORS = {
    "<": (PX_LESS, False, lt),
    "<=": (PX_AT_MOST, False, le),
    "==": (PX_EQUAL, False, eq),
    "!=": (PX_UNEQUAL, False, ne),
    ">=": (PX_AT_MOST, True, ge),
    ">": (PX_LESS, True, gt),
}

cdef DType FLOAT32 = np.dtype(np.float32)
# NumPy compares so many elements at a time, whose answers stay in the cache.
cdef Py_ssize_t SLAB = 1 << 16


@cython.final
@cython.no_gc
cdef class Comparison(Packing):
    """Where a relates to b, and b to c unless that is None."""

    cdef Operand a, b, c
    cdef Relation first, second
    cdef Numbers numbers
    # Buffers for the answers of the typed loop, and for the bits of the second relation.
    cdef Py_ssize_t truths, more

    cdef int plan(self, const Traversal* order, tuple operands, Cuts cuts) except -1:
        Packing.plan(self, order, operands, cuts)
        self.truths, self.more = self.reserve(self.length), self.reserve(self.length // 8 + 8)
        return 0


cdef int _compare(number* _kind, Comparison job, Team* team) except -1:
    cdef const number[:, ::view.contiguous] a = job.a.view(job, team, True)
    cdef const number[:, ::view.contiguous] b = job.b.view(job, team, True)
    cdef const number[:, ::view.contiguous] c = b if job.c is None else job.c.view(job, team, True)
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            _test_all(job, team.alone, a, b, c)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                _test_all(job, next_turn(team, threadid()), a, b, c)
    return 0


cdef void _test_all(
    Comparison job,
    Block* block,
    const number[:, ::view.contiguous] a,
    const number[:, ::view.contiguous] b,
    const number[:, ::view.contiguous] c,
) noexcept nogil:
    cdef uint64_t* more = <uint64_t*>buffer(block, job.more)
    while advance(block):
        words, j = job.mask.words + block.first // 64, job.b.read(block.first, block.n, block)
        i = j if job.a is job.b else job.a.read(block.first, block.n, block)
        _test(job, block, words, job.first, a, i, job.a.stride, b, j, job.b.stride)
        if job.c is not None:
            i = job.c.read(block.first, block.n, block)
            _test(job, block, more, job.second, b, j, job.b.stride, c, i, job.c.stride)
            for word in range((block.n + 63) // 64):
                words[word] &= more[word]
        job.mask.note(block.first, block.n)


cdef void _test(
    Comparison job, Block* block, uint64_t* words, Relation relation,
    const number[:, ::view.contiguous] a, Py_ssize_t i, Py_ssize_t a_stride,
    const number[:, ::view.contiguous] b, Py_ssize_t j, Py_ssize_t b_stride,
) noexcept nogil:
    """Each word is a row of its own, so that the compiler vectorises constants too."""
    cdef Py_ssize_t done = block.n - block.n % 64 if kernels.compare else 0, start, k
    cdef uint8* truths = <uint8*>buffer(block, job.truths)
    if done:
        left, right = Run(<char*>&a[i, 0], a_stride), Run(<char*>&b[j, 0], b_stride)
        kernels.compare(words, left, right, done // 64, relation, job.numbers, sizeof(number))
    for start in range(done, block.n, 64):
        in_a, in_b = i + start * a_stride, j + start * b_stride
        for k in range(min(block.n - start, 64)):
            truths[start + k] = _holds(a[in_a, k], relation, b[in_b, k])
    kernels.pack[0](words + done // 64, <char*>truths + done, block.n - done, ~0ULL)


cdef inline bint _holds(number a, Relation relation, number b) noexcept nogil:
    if relation == PX_LESS:
        return a < b
    if relation == PX_AT_MOST:
        return a <= b
    return a == b if relation == PX_EQUAL else a != b


# In the order of `number`.
cdef const char** FORMATS = ["b", "h", "i", "q", "B", "H", "I", "Q", "f", "d"]
cdef Kernel[10] KERNELS = [
    <Kernel>_compare[int8], <Kernel>_compare[int16], <Kernel>_compare[int32],
    <Kernel>_compare[int64], <Kernel>_compare[uint8], <Kernel>_compare[uint16],
    <Kernel>_compare[uint32], <Kernel>_compare[uint64],
    <Kernel>_compare[float32], <Kernel>_compare[float64],
]


cdef DType _compared_as(ndarray left, ndarray right):
    """The real dtype in which the kernel gives NumPy's answers, or None."""
    cdef DType first = native(left.descr), second = native(right.descr), common = first
    if second is not first and second != first:
        if not (_is_real(first) and _is_real(second)):
            return None
        common = result_type(first, second)
        # NumPy compares signed integers with uint64 exactly.
        if common.kind == b"f" and first.kind != b"f" and second.kind != b"f":
            return None
    if kind_of(common) in (HALF, BFLOAT):
        return FLOAT32
    return common if kind_of(common) in (SIGNED, UNSIGNED, FLOAT) else None


cdef inline bint _is_real(DType dtype) noexcept:
    return kind_of(dtype) in (BOOL, SIGNED, UNSIGNED, HALF, FLOAT)


cdef inline Numbers _numbers(DType dtype) noexcept:
    return PX_SIGNED if dtype.kind == b"i" else PX_UNSIGNED if dtype.kind == b"u" else PX_FLOAT


cdef tuple _related(tuple comparison):
    """The same, with one of the relations of the C core."""
    left, operator, right = comparison
    relation, swaps, _ = <tuple>OPERATORS[operator]
    return (right, relation, left) if swaps else (left, relation, right)


cdef Operand _operand(Comparison job, ndarray array, const Traversal* order):
    """One value is cast once, so that it need not be read again for each block."""
    if not array.ndim and array.descr is not job.dtype:
        value, array = array, new_array(0, NULL, job.dtype)
        copy(value, array)
    return job.operand(array, order, CONSTANT)


cdef HostMask _by_kernel(tuple first, tuple second, DType dtype, tuple shape, Traversal* order):
    cdef Comparison job = Comparison.__new__(Comparison)
    job.sees(dtype)
    job.numbers, job.first, job.b = _numbers(dtype), first[1], _operand(job, first[2], order)
    job.member = 0 if dtype.kind == b"i" else 4 if dtype.kind == b"u" else 6
    job.member += width_index(job.width)
    job.format, job.a, operands = FORMATS[job.member], job.b, (job.b,)
    if first[0] is not first[2]:
        job.a = _operand(job, first[0], order)
        operands += (job.a,)
    if second is not None:
        job.second, job.c = second[1], _operand(job, second[2], order)
        operands += (job.c,)
    return job.packed(shape, order, operands, KERNELS[job.member])


cdef inline bint _is_one_long_block(const Traversal* order, DType dtype) noexcept:
    """Since a plan would take as long as NumPy does for all of it."""
    return 0 < order.size <= long_block(dtype.itemsize) and not _team.is_forced


cdef HostMask _at_once(tuple first, tuple second, DType dtype, tuple shape, const Traversal* order):
    cdef HostMask mask = _tested(first, dtype, shape, order), more
    if second is not None:
        more = _tested(second, dtype, shape, order)
        for word in range((order.size + 63) // 64):
            mask.words[word] &= more.words[word]
    mask.note(0, order.size)
    return mask.finished()


cdef HostMask _tested(tuple test, DType dtype, tuple shape, const Traversal* order):
    """Its bits are yet to be counted."""
    cdef uint64_t[64] a_tail, b_tail
    cdef Run a, b
    _a = dense_or_constant(&a, test[0], dtype, order, NULL)
    b = a
    _b = _a if test[2] is test[0] else dense_or_constant(&b, test[2], dtype, order, NULL)
    cdef HostMask mask = unwritten(shape, order.size)
    cdef Py_ssize_t words = order.size // 64, rest = order.size % 64 * dtype.itemsize
    cdef Relation relation = test[1]
    kernels.compare(mask.words, a, b, words, relation, _numbers(dtype), dtype.itemsize)
    # The last word is compared in copies, which can be read beyond their end.
    a.data = <char*>memcpy(a_tail, a.data + 64 * words * a.stride, rest)
    b.data = <char*>memcpy(b_tail, b.data + 64 * words * b.stride, rest)
    kernels.compare(mask.words + words, a, b, rest > 0, relation, _numbers(dtype), dtype.itemsize)
    return mask


def compare(tuple comparisons not None, shaped, /):
    cdef Traversal order
    cdef HostMask mask
    cdef tuple test = comparisons[0], first = _related(test), second = None
    cdef tuple shape = shape_of(shaped)
    cdef ndarray x = test[0], value = test[2]
    cdef DType dtype = _compared_as(x, value)
    if len(comparisons) == 2:
        second = _related(comparisons[1])
        is_chain = first[2] is second[0] and dtype is _compared_as(second[0], second[2])
        if dtype is None or not is_chain:
            left, right = [compare((t,), np.broadcast(t[0], t[2])) for t in comparisons]
            return combine("&", left, right, shape)
    if size_of(shaped) < REORDERED_SIZE:
        in_c_order(&order, shaped)
    else:
        in_memory_order(&order, shaped, x)
    if dtype is None:
        mask = _by_numpy(x, OPERATORS[test[1]][2], value, shape, &order)
    elif dtype.kind != b"f" and value is x and <Relation>first[1] == PX_UNEQUAL:
        return copied("", 0, shape)
    elif kernels.compare and _is_one_long_block(&order, dtype):
        mask = _at_once(first, second, dtype, shape, &order)
    else:
        mask = _by_kernel(first, second, dtype, shape, &order)
    return mask if order.is_c_order else in_c_order_of(laid_along(mask, &order), shape)


cdef HostMask _by_numpy(ndarray x, function, ndarray value, tuple shape, Traversal* order):
    """The bits follow `order`, which it may change."""
    if order.size <= SLAB:
        order.is_c_order = True
        mask = pack(_truths(x, function, value), True)
        return in_c_order_of(mask, shape)
    axes = [order.axis[i] for i in range(order.ndim)]
    x, value = [np.broadcast_to(a, shape).transpose(axes) if a.ndim else a for a in (x, value)]
    cdef HostMask whole = unwritten(shape, order.size)
    cdef Writer out = Writer(whole.words, 0)
    out.words[0] = 0
    for slab in slabs(tuple([shape[axis] for axis in axes]), SLAB):
        mask = pack(_truths(_cut(x, slab), function, _cut(value, slab)), True)
        out = put_copy(out, mask.words, 0, min(mask.size, order.size - <Py_ssize_t>out.length))
    whole.note(0, order.size)
    return whole.finished()


cdef inline ndarray _cut(ndarray array, tuple slab):
    return array[slab] if array.ndim else array


cdef ndarray _truths(ndarray x, function, ndarray value):
    # NumPy warns of a complex NaN, though the answer is as defined as for a real one.
    if x.descr.kind in b"biufmMSU" and value.descr.kind in b"biufmMSU":
        return np.asarray(function(x, value), bool)
    with np.errstate(invalid="ignore"):
        return np.asarray(function(_side(x), _side(value)), bool)


cdef _side(ndarray array):
    """NumPy's operators leave the comparison to such a scalar, as to pandas' Timestamp."""
    is_object = not array.ndim and array.descr.kind == b"O"
    return array[()] if is_object and hasattr(array[()], "__array_priority__") else array
