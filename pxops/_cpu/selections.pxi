# Where a block's selected elements stand among all that a mask selects, in C order.

# Longer rows are cut into blocks like elements, so that a few of them still fill the threads.
cdef Py_ssize_t MAX_ROW_BYTES = 256 << 10


cdef void follow(Selection* selection, const Traversal* whole, const Traversal* order) noexcept:
    """Take the mask, which is selected for `whole`, along a part of a tiling."""
    cdef npy_intp[MAX_AXES] steps
    cdef Py_ssize_t step = 1
    cdef Layout* places = &selection.places
    selection.run = 0
    if order.tile:
        for axis in reversed(range(whole.ndim)):
            steps[axis], step = step, step * whole.shape[axis]
        begin_layout(places, NULL, 1)
        for index in range(order.ndim):
            follow_axis(places, order, index, steps[order.axis[index]])
        last = places.axes[places.ndim - 1]
        selection.run = last.length if last.stride == 1 else 1


cdef bint next_run(const Selection* selection, Block* block, Found* found) noexcept nogil:
    """Go on to the block's next places that are consecutive in C order. Start `at` and `n` at 0."""
    found.at += found.n
    cdef Py_ssize_t place = block.first + found.at
    found.n = block.n - found.at
    if not found.n:
        return False
    if selection.run:
        found.n = min(found.n, selection.run - place % selection.run)
        place = <size_t>selection.places.data + offset_of(&selection.places, place)
    found.bits = bits_at(&selection.mask, place, found.n, <uint64_t*>buffer(block, BITS), block)
    found.count = kernels.count(found.bits, found.n)
    if found.count and block.rank_at != place:
        block.rank_at, block.rank = place, _selected_before(&selection.mask, place)
    found.rank = block.rank
    if block.rank_at == place:
        block.rank_at, block.rank = place + found.n, block.rank + found.count
    return True


cdef Py_ssize_t _selected_before(const Selector* selector, Py_ssize_t place) noexcept nogil:
    cdef const CountedBits* bits = &selector.bits
    cdef Py_ssize_t own = 0, span = bits.size, rank = 0, before = 0, index, found
    for step in range(selector.layout.ndim):
        axis = selector.layout.axes[step]
        index, place = place // axis.inner, place % axis.inner
        if axis.stride:
            span, own = axis.stride, own + index * axis.stride
            found = _rank(bits, own) - before
            before += found
        else:
            found = index * (_rank(bits, own + span) - before)
        rank += found * (axis.inner // span)
    return rank


cdef Py_ssize_t fold_rows(Traversal* order, HostMask mask, ndarray source) except -1:
    """Drop the dense trailing axes that the mask takes whole, and return their size in bytes."""
    cdef Py_ssize_t row = cnp.PyArray_ITEMSIZE(source)
    while order.size > mask.size:
        last = order.ndim - 1
        own, length = last - (order.all_axes - len(mask.shape)), order.shape[last]
        if length > 1 and (
            (own >= 0 and mask.shape[own] != 1)
            or stride_along(source, order, last) != row
            or row * length > MAX_ROW_BYTES
        ):
            break
        order.ndim, order.size, row = last, order.size // length, row * length
    return row
