# A condition's bits for a block: an array's truthiness, or a packed mask broadcast.

# Longer rows are cut into blocks like elements, so that a few of them still fill the threads.
cdef Py_ssize_t MAX_ROW_BYTES = 256 << 10


cdef uint64_t _significant_bits(ndarray array) noexcept:
    """All but the sign bits of floats."""
    cdef Kind kind = kind_of(array.descr)
    if kind in (HALF, BFLOAT):
        return 0x7FFF7FFF7FFF7FFFULL
    if kind not in (FLOAT, COMPLEX):
        return 0xFFFFFFFFFFFFFFFFULL
    if cnp.PyArray_ITEMSIZE(array) == (4 if kind == FLOAT else 8):
        return 0x7FFFFFFF7FFFFFFFULL
    return 0x7FFFFFFFFFFFFFFFULL


cdef const uint64_t* dense_bits(condition, Py_ssize_t n, uint64_t* spare) noexcept:
    """The bits of a condition that is one block of n elements, else NULL."""
    if type(condition) is HostMask:
        return (<HostMask>condition).bits.words if (<HostMask>condition).size == n else NULL
    if one_block(<ndarray>condition) != n:
        return NULL
    step = kernels.pack[width_index(cnp.PyArray_ITEMSIZE(<ndarray>condition))]
    step(spare, cnp.PyArray_BYTES(<ndarray>condition), n, _significant_bits(<ndarray>condition))
    return spare


cdef void _select_truths(Selector* selector, ndarray array, const Traversal* order) noexcept:
    cdef Layout* layout = &selector.layout
    describe(layout, array, order)
    selector.bits.words, selector.significant = NULL, _significant_bits(array)
    selector.buffer_bytes, selector.traffic = buffer_bytes_for(layout), layout.width
    selector.bytes = layout.data if layout.width == 1 and is_dense(layout) else NULL


cdef void _broadcast(Selector* selector, HostMask mask, const Traversal* order, const bint* is_own) noexcept:
    """`is_own` tells, for each axis of the traversal, whether the bits vary along it."""
    cdef Axis* last = selector.axes
    cdef Py_ssize_t span = mask.size, inner = order.size
    selector.bits, selector.bytes, selector.count = mask.bits, NULL, mask.host_count
    selector.buffer_bytes, selector.traffic, selector.ndim = BLOCK_BYTES, 0.125, 1
    if order.size == mask.size or not order.size:
        last[0], selector.count = Axis(order.size, 1, 1), mask.host_count if order.size else 0
        return
    selector.count *= order.size // mask.size
    last[0] = Axis(1, 0, 1)
    for index in range(order.ndim):
        if order.shape[index] == 1:
            continue
        if last.length > 1 and is_own[index] != (last.stride != 0):
            last, selector.ndim = last + 1, selector.ndim + 1
            last.length = 1
        span, inner = span // order.shape[index] if is_own[index] else span, inner // order.shape[index]
        last[0] = Axis(last.length * order.shape[index], span if is_own[index] else 0, inner)
    _tabulate_repeats(selector)


cdef int select_packed(Selector* selector, HostMask mask, const Traversal* order) except -1:
    """The traversal is in C order. It may lack trailing axes along which the bits do not vary."""
    cdef bint[MAX_AXES] is_own
    cdef int own
    for index in range(order.ndim if order.size != mask.size else 0):
        own = index - (order.all_axes - len(mask.shape))
        is_own[index] = own >= 0 and mask.shape[own] != 1
    _broadcast(selector, mask, order, is_own)
    return 0


cdef object select(Selector* selector, condition, const Traversal* order):
    """An array is packed block by block, or first if it is broadcast. Keep the returned mask alive."""
    cdef bint[MAX_AXES] is_own
    cdef Traversal own
    if type(condition) is HostMask:
        select_packed(selector, <HostMask>condition, order)
        return condition
    own.ndim, own.all_axes, own.size = order.ndim, order.all_axes, min(order.size, 1)
    for index in range(order.ndim):
        is_own[index] = stride_along(<ndarray?>condition, order, index) != 0
        own.shape[index], own.axis[index] = order.shape[index] if is_own[index] else 1, order.axis[index]
        own.size *= own.shape[index]
    if own.size == order.size:
        _select_truths(selector, <ndarray?>condition, order)
        return None
    cdef HostMask mask = _pack_along(<ndarray>condition, &own, None)
    _broadcast(selector, mask, order, is_own)
    return mask


cdef const uint64_t* bits_at(
    const Selector* selector, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Block* block
) noexcept nogil:
    """Where the bits lie, or made in `spare`."""
    cdef const Layout* layout = &selector.layout
    cdef Py_ssize_t done = 0, part
    if not selector.bits.words:
        while done < n:
            part = n if is_dense(layout) else min(n - done, block.buffer_bytes // layout.width)
            values = fetch(layout, first + done, part, buffer(block, CONDITION))
            kernels.pack[width_index(layout.width)](spare + done // 64, values, part, selector.significant)
            done += part
        return spare
    cdef const Axis* last = &selector.axes[selector.ndim - 1]
    cdef Py_ssize_t own = first % last.length if selector.ndim > 1 else first
    # Own and broadcast axes alternate, so an axis before an own last one only repeats it.
    if selector.ndim <= 2 and last.stride and own % 64 == 0 and own + n <= last.length:
        return selector.bits.words + own // 64
    memset(spare, 0, (n // 64 + 2) * 8)
    _put_axes(Writer(spare, 0), selector, 0, 0, first, n)
    return spare


cdef const uint64_t* bits_of(const Selector* selector, Block* block) noexcept nogil:
    return bits_at(selector, block.first, block.n, <uint64_t*>buffer(block, BITS), block)


cdef Py_ssize_t rank_of(const Selector* selector, Block* block, Py_ssize_t count) noexcept nogil:
    """How many places a packed mask selects before the block, in which it selects `count`."""
    cdef const CountedBits* bits = &selector.bits
    cdef Py_ssize_t place = block.first, own = 0, span = bits.size, index, found
    cdef Axis axis
    if block.rank_at != place:
        block.rank = 0
        for step in range(selector.ndim):
            axis = selector.axes[step]
            index, place = place // axis.inner, place % axis.inner
            if axis.stride:
                span, found = axis.stride, _rank(bits, own + index * axis.stride) - _rank(bits, own)
                own += index * axis.stride
            else:
                found = index * (_rank(bits, own + span) - _rank(bits, own))
            block.rank += found * (axis.inner // span)
    block.rank_at, block.rank = block.first + block.n, block.rank + count
    return block.rank - count


cdef Py_ssize_t fold_rows(Traversal* order, HostMask mask, ndarray source) except -1:
    """Drop the dense trailing axes that the mask takes whole, and return their size in bytes."""
    cdef Py_ssize_t row = cnp.PyArray_ITEMSIZE(source), length
    cdef int own
    while order.size > mask.size:
        own, length = order.ndim - 1 - (order.all_axes - len(mask.shape)), order.shape[order.ndim - 1]
        if length > 1 and (
            (own >= 0 and mask.shape[own] != 1)
            or stride_along(source, order, order.ndim - 1) != row
            or row * length > MAX_ROW_BYTES
        ):
            break
        order.ndim, order.size, row = order.ndim - 1, order.size // length, row * length
    return row
