# Comparisons: straight to bits for real operands of one dtype, and NumPy's, block by block, otherwise.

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
cdef Py_ssize_t NUMPY_BLOCK = 1 << 16


cdef struct Test:
    Relation relation
    bint swaps
    Input values


# Where x passes each of one or two tests.
cdef struct Comparison:
    int count
    Kind kind
    # What the loops see, once halves are widened.
    Numbers seen
    Py_ssize_t width
    # The bytes of a buffer that an element takes.
    Py_ssize_t buffered
    Input x
    Test tests[2]


cdef inline bint _holds(number a, Relation relation, number b) noexcept nogil:
    if relation == PX_LESS:
        return a < b
    if relation == PX_AT_MOST:
        return a <= b
    return a == b if relation == PX_EQUAL else a != b


cdef void _test_each(
    number* _kind, uint8* truths, Operand a, Operand b, Py_ssize_t n, Relation relation
) noexcept nogil:
    cdef Py_ssize_t first, i
    for first in range(0, n, 64):
        for i in range(min(n - first, 64)):
            truths[first + i] = _holds((<number*>a.data)[i], relation, (<number*>b.data)[i])
        if first + 64 < n:
            a.data, b.data = a.data + a.step, b.data + b.step


cdef void _test(
    const Comparison* job, uint64_t* bits, Operand a, Operand b, Py_ssize_t n, Relation relation, Block* block
) noexcept nogil:
    cdef Py_ssize_t words = n // 64 if kernels.compare else 0, width = job.width
    cdef uint8* truths = <uint8*>buffer(block, TARGET)
    if words:
        kernels.compare(bits, a, b, words, relation, job.seen, width)
    a.data, b.data, n = a.data + words * a.step, b.data + words * b.step, n - 64 * words
    if job.seen == PX_FLOAT and width == 4:
        _test_each(<float32*>NULL, truths, a, b, n, relation)
    elif job.seen == PX_FLOAT:
        _test_each(<float64*>NULL, truths, a, b, n, relation)
    elif job.seen == PX_SIGNED and width == 1:
        _test_each(<int8*>NULL, truths, a, b, n, relation)
    elif job.seen == PX_SIGNED and width == 2:
        _test_each(<int16*>NULL, truths, a, b, n, relation)
    elif job.seen == PX_SIGNED and width == 4:
        _test_each(<int32*>NULL, truths, a, b, n, relation)
    elif job.seen == PX_SIGNED:
        _test_each(<int64*>NULL, truths, a, b, n, relation)
    elif width == 1:
        _test_each(<uint8*>NULL, truths, a, b, n, relation)
    elif width == 2:
        _test_each(<uint16*>NULL, truths, a, b, n, relation)
    elif width == 4:
        _test_each(<uint32*>NULL, truths, a, b, n, relation)
    else:
        _test_each(<uint64*>NULL, truths, a, b, n, relation)
    kernels.pack[0](bits + words, <char*>truths, n, ~0ULL)


cdef Operand _side(
    const Comparison* job, const Input* side, Py_ssize_t first, Py_ssize_t n, Slot slot, Block* block
) noexcept nogil:
    cdef Operand values = operand(side, first, n, block)
    if job.kind not in (HALF, BFLOAT):
        return values
    n = n if values.step else min(n, 64)
    return Operand(widened(values.data, n, job.kind, buffer(block, slot)), 2 * values.step)


cdef void _make_compared(const Comparison* job, uint64_t* words, Block* block) noexcept nogil:
    cdef uint64_t* more = <uint64_t*>buffer(block, BITS)
    cdef Py_ssize_t done = 0, n, i
    cdef Operand x, values
    cdef const Test* test
    while done < block.n:
        n = min(block.n - done, block.buffer_bytes // job.buffered)
        x = _side(job, &job.x, block.first + done, n, FIRST, block)
        for i in range(job.count):
            test = &job.tests[i]
            values = _side(job, &test.values, block.first + done, n, SECOND, block)
            a, b = (values if test.swaps else x), (x if test.swaps else values)
            _test(job, (more if i else words) + done // 64, a, b, n, test.relation, block)
        done += n
    if job.count == 2:
        _combine_words(c"&", words, words, more, block.n)


def compare(comparisons, shaped, /):
    cdef Comparison job
    cdef Traversal order
    cdef Test* test
    cdef ndarray x = comparisons[0][0]
    cdef tuple shape = shape_of(shaped)
    in_c_order(&order, shape)
    job.kind, job.count = kind_of(x.descr), 0
    for left, _, right in comparisons:
        if left is not x or (<ndarray?>right).descr != x.descr:
            return _compare_by_numpy(comparisons, shape, order.size)
    if job.kind not in (SIGNED, UNSIGNED, HALF, BFLOAT, FLOAT):
        return _compare_by_numpy(comparisons, shape, order.size)
    if job.kind in (SIGNED, UNSIGNED) and comparisons[0][2] is x and comparisons[0][1] == "!=":
        return _copied("", 0, shape)
    cdef bint is_half = job.kind in (HALF, BFLOAT)
    prepare(&job.x, x, &order, CONDITION if is_half else FIRST)
    job.seen = PX_SIGNED if job.kind == SIGNED else PX_UNSIGNED if job.kind == UNSIGNED else PX_FLOAT
    job.width = 4 if is_half else job.x.layout.width
    job.buffered = 1 if is_dense(&job.x.layout) and not is_half else job.width
    cdef Py_ssize_t buffer_bytes = buffer_bytes_for(&job.x.layout)
    for _, operator, right in comparisons:
        test, job.count = &job.tests[job.count], job.count + 1
        prepare(&test.values, <ndarray>right, &order, CONDITION if is_half else SECOND)
        test.relation, test.swaps, _ = <tuple>OPERATORS[operator]
        buffer_bytes = max(buffer_bytes, buffer_bytes_for(&test.values.layout))
        if not (is_dense(&test.values.layout) or is_constant(&test.values.layout)):
            job.buffered = job.width
    work = _reading(order.size, buffer_bytes, job.x.layout.width)
    return _packed(<MakeBits>_make_compared, &job, shape, work)


cdef _part(array, tuple shape, index):
    if array.dtype == object and not array.ndim and hasattr(array[()], "__array_priority__"):
        # NumPy's operators leave the comparison to such a scalar, as to pandas' Timestamp.
        return array[()]
    return array if index is None else np.broadcast_to(array, shape)[index]


cdef _truths(comparisons, tuple shape, index):
    truths = None
    for left, operator, right in comparisons:
        # NumPy warns of a complex NaN, though the answer is as defined as for a real one.
        is_quiet = left.dtype.kind in "biufmM" and right.dtype.kind in "biufmM"
        with nullcontext() if is_quiet else np.errstate(invalid="ignore"):
            own = OPERATORS[operator][2](_part(left, shape, index), _part(right, shape, index))
        truths = own if truths is None else truths & own
    return np.asarray(truths, bool)


cdef HostMask _compare_by_numpy(comparisons, tuple shape, Py_ssize_t size):
    if size <= NUMPY_BLOCK:
        return pack(_truths(comparisons, shape, None), True)
    cdef HostMask mask = _unwritten(shape, size)
    cdef ndarray pending = np.empty(0, bool)
    cdef Py_ssize_t axis = 0, row = size // shape[0], done = 0, n
    while row > NUMPY_BLOCK:
        axis, row = axis + 1, row // shape[axis + 1]
    step = NUMPY_BLOCK // row
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            # A word that is not yet full is packed again with the next block.
            truths = _truths(comparisons, shape, (*outer, slice(start, start + step)))
            pending = np.concatenate([pending, truths.ravel()])
            n = min(len(pending), size - done)
            kernels.pack[0](mask.bits.words + done // 64, cnp.PyArray_BYTES(pending), n, ~0ULL)
            done, pending = done + n - n % 64, pending[n - n % 64 :]
    _count_spans(&mask.bits, 0, size)
    return _finished(mask)
