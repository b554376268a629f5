# Comparisons: straight to bits for real numbers, and NumPy's, block by block, otherwise.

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

cdef enum:
    NUMPY_BLOCK = 1 << 16


cdef struct Test:
    Relation relation
    bint swaps, is_x
    Input values


# Where x passes each of one or two tests.
cdef struct Comparison:
    int count
    # What the loops see, and how many of them at a time.
    Numbers seen
    Py_ssize_t width, length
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
    const Comparison* job,
    uint64_t* bits,
    Operand a,
    Operand b,
    Py_ssize_t n,
    Relation relation,
    Block* block,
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


cdef void _make_compared(const Comparison* job, uint64_t* words, Block* block) noexcept nogil:
    cdef uint64_t* more = <uint64_t*>buffer(block, BITS)
    cdef Py_ssize_t done = 0, n, i
    cdef Operand x, values
    cdef const Test* test
    while done < block.n:
        n = min(block.n - done, job.length)
        x = operand(&job.x, block.first + done, n, block)
        for i in range(job.count):
            test = &job.tests[i]
            values = x if test.is_x else operand(&test.values, block.first + done, n, block)
            a, b = (values if test.swaps else x), (x if test.swaps else values)
            _test(job, (more if i else words) + done // 64, a, b, n, test.relation, block)
        done += n
    if job.count == 2:
        _combine_words(c"&", words, words, more, block.n)


cdef DType _compared_as(comparisons):
    """The real dtype in which the kernels give NumPy's answers, or None."""
    cdef ndarray x = comparisons[0][0]
    cdef DType common = None, first = native(x.descr), second, own
    for left, _, right in comparisons:
        own = second = native((<ndarray?>right).descr)
        if second is not first and second != first:
            if not (_is_real(first) and _is_real(second)):
                return None
            own = result_type(first, second)
            # NumPy compares signed integers with uint64 exactly.
            if own.kind == b"f" and first.kind != b"f" and second.kind != b"f":
                return None
        if left is not x or (common is not None and own != common):
            return None
        common = own
    if kind_of(common) in (HALF, BFLOAT):
        return FLOAT32
    return common if kind_of(common) in (SIGNED, UNSIGNED, FLOAT) else None


cdef inline bint _is_real(DType dtype) noexcept:
    return kind_of(dtype) in (BOOL, SIGNED, UNSIGNED, HALF, FLOAT)


cdef ndarray _scalar_as(ndarray value, DType dtype):
    """One value is cast once, so that it need not be read again for each block."""
    cdef Cast cast
    cdef uint64_t[4] spare
    if value.ndim or value.descr is dtype:
        return value
    _kept_alive = plan_cast(&cast, value.descr, dtype)
    if not cast.is_needed:
        return value
    cdef ndarray own = new_array(0, NULL, dtype)
    convert(&cast, cnp.PyArray_BYTES(own), cnp.PyArray_BYTES(value), 1, <char*>spare)
    return own


def compare(comparisons, shaped, /):
    cdef Comparison job
    cdef Traversal order
    cdef Target reader
    cdef Test* test
    cdef ndarray x = comparisons[0][0]
    cdef tuple shape = shape_of(shaped)
    cdef DType dtype = _compared_as(comparisons)
    cdef list kept_alive = []
    if size_of(shape) < REORDERED_SIZE:
        in_c_order(&order, shape)
    else:
        in_memory_order(&order, shape, x)
    if dtype is None:
        mask = _compare_by_numpy(comparisons, shape, &order)
        return _in_c_order(_laid_along(mask, &order), shape)
    if dtype.kind != b"f" and comparisons[0][2] is x and comparisons[0][1] == "!=":
        return _copied("", 0, shape)
    job.seen = PX_SIGNED if dtype.kind == b"i" else PX_UNSIGNED if dtype.kind == b"u" else PX_FLOAT
    job.width, job.count = dtype.itemsize, 0
    begin_target(&reader, dtype, False)
    kept_alive.append(add_input(&reader, &job.x, x, &order, FIRST))
    for _, operator, right in comparisons:
        test, job.count = &job.tests[job.count], job.count + 1
        test.relation, test.swaps, _ = <tuple>OPERATORS[operator]
        test.is_x = right is x
        if not test.is_x:
            right = _scalar_as(right, dtype)
            kept_alive += right, add_input(&reader, &test.values, right, &order, SECOND)
    job.length = reader.buffer_bytes // (1 if reader.is_unbuffered else job.width)
    work = _reading(order.size, reader.buffer_bytes, reader.traffic)
    mask = _packed(<MakeBits>_make_compared, &job, shape, work)
    return _in_c_order(_laid_along(mask, &order), shape)


cdef _side(ndarray array, tuple shape, list axes):
    """For NumPy's operator: whole, or broadcast with these axes to be cut in blocks."""
    if array.ndim:
        return array if axes is None else np.broadcast_to(array, shape).transpose(axes)
    # NumPy's operators leave the comparison to such a scalar, as to pandas' Timestamp.
    is_foreign = array.descr.kind == b"O" and hasattr(array[()], "__array_priority__")
    return array[()] if is_foreign else array


cdef ndarray _truths(list tests, index):
    truths = None
    for left, function, right in tests:
        a, b = [side[index] if index and np.ndim(side) else side for side in (left, right)]
        truths = function(a, b) if truths is None else truths & function(a, b)
    return np.asarray(truths, bool)


cdef HostMask _compare_by_numpy(comparisons, tuple shape, Traversal* order):
    """The bits follow `order`, which it may change."""
    cdef list axes = None, tests = []
    cdef bint warns = False
    if order.size > NUMPY_BLOCK:
        axes = [order.axis[i] for i in range(order.ndim)]
    for left, operator, right in comparisons:
        tests.append((_side(left, shape, axes), OPERATORS[operator][2], _side(right, shape, axes)))
        # NumPy warns of a complex NaN, though the answer is as defined as for a real one.
        for side in (left, right):
            warns |= (<ndarray>side).descr.kind not in b"biufmMSU"
    if warns:
        with np.errstate(invalid="ignore"):
            return _pack_truths(tests, shape, order)
    return _pack_truths(tests, shape, order)


cdef HostMask _pack_truths(list tests, tuple shape, Traversal* order):
    if order.size <= NUMPY_BLOCK:
        order.is_c_order = True
        return pack(_truths(tests, None), True)
    cdef HostMask mask = _unwritten(shape, order.size)
    cdef uint64_t[(NUMPY_BLOCK >> 6) + 2] words
    cdef Writer out = Writer(mask.bits.words, 0)
    cdef Py_ssize_t axis = 0, row = order.size // order.shape[0]
    while row > NUMPY_BLOCK:
        axis, row = axis + 1, row // order.shape[axis + 1]
    step, out.words[0] = NUMPY_BLOCK // row, 0
    for outer in np.ndindex(*[order.shape[i] for i in range(axis)]):
        for start in range(0, <object>order.shape[axis], <object>step):
            truths = cnp.PyArray_GETCONTIGUOUS(_truths(tests, (*outer, slice(start, start + step))))
            n = min(cnp.PyArray_SIZE(truths), NUMPY_BLOCK, order.size - <Py_ssize_t>out.length)
            kernels.pack[0](words, cnp.PyArray_BYTES(truths), n, ~0ULL)
            out = _put_copy(out, words, 0, n)
    _count_spans(&mask.bits, 0, order.size)
    return _finished(mask)
