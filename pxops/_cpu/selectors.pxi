# A condition's bits for a block: an array's truthiness, or a packed mask in any layout.

cdef DType BOOL_DTYPE = np.dtype(bool)
# Smaller masks are gathered faster than they are packed and reordered.
cdef Py_ssize_t REORDERED_SIZE = 512


cdef uint64_t _significant_bits(DType dtype) noexcept:
    """All but the sign bits of floats."""
    cdef Kind kind = kind_of(dtype)
    if kind in (HALF, BFLOAT):
        return 0x7FFF7FFF7FFF7FFFULL
    if kind not in (FLOAT, COMPLEX):
        return 0xFFFFFFFFFFFFFFFFULL
    if dtype.itemsize == (4 if kind == FLOAT else 8):
        return 0x7FFFFFFF7FFFFFFFULL
    return 0x7FFFFFFFFFFFFFFFULL


cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL:
    """As `dense_values`, for a condition's bits."""
    cdef uint64_t[GATHERED_WORDS] gathered
    cdef Selector selector
    if type(condition) is HostMask:
        mask = <HostMask>condition
        if mask.size == order.size and order.is_c_order:
            return mask.bits.words
        if order.size >= REORDERED_SIZE:
            return NULL
        _kept_alive = _select_packed(&selector, mask, order)
        bits = bits_at(&selector, 0, order.size, spare, NULL)
        return <uint64_t*>memmove(spare, bits, (order.size + 63) // 64 * 8)
    cdef ndarray array = <ndarray>condition
    cdef char* values = NULL
    if kind_of(array.descr) == OPAQUE or not (values := dense_values(array, order, gathered)):
        return NULL
    step = kernels.pack[width_index(cnp.PyArray_ITEMSIZE(array))]
    step(spare, values, order.size, _significant_bits(array.descr))
    return spare


cdef object _select_truths(Selector* selector, ndarray array, const Traversal* order):
    cdef Layout* layout = &selector.layout
    cdef DType dtype = array.descr
    describe(layout, array, order)
    if kind_of(dtype) == OPAQUE and dtype.kind not in b"SU":
        dtype = BOOL_DTYPE
    caster = plan_cast(&selector.cast, array.descr, dtype)
    selector.bits.words, selector.significant = NULL, _significant_bits(dtype)
    selector.buffer_bytes, selector.traffic = buffer_bytes_for(layout), layout.width
    cdef bint is_bytes = layout.width == 1 and is_dense(layout) and not selector.cast.is_needed
    selector.bytes = layout.data if is_bytes else NULL
    return caster


cdef HostMask _select_packed(Selector* selector, HostMask mask, const Traversal* order):
    cdef Layout* layout = &selector.layout
    cdef npy_intp[MAX_AXES] strides
    cdef Py_ssize_t step = 1, ndim = len(mask.shape), length
    selector.bytes, selector.buffer_bytes, selector.traffic = NULL, BLOCK_BYTES, 0.125
    selector.count = mask.host_count * (order.size // mask.size) if order.size else 0
    begin_layout(layout, NULL, 1)
    if not order.size or (order.size == mask.size and order.is_c_order and mask.strides is None):
        layout.axes[0].length = order.size
    elif mask.host_count in (0, mask.size) and not order.is_c_order:
        layout.axes[0] = Axis(order.size, 0, 1)
    else:
        for axis in reversed(range(ndim)):
            length = mask.shape[axis]
            stride = step if mask.strides is None else <Py_ssize_t>mask.strides[axis]
            strides[axis] = stride if length > 1 else 0
            step *= length
        for index in range(order.ndim):
            own = order.axis[index] - (order.all_axes - ndim)
            follow_axis(layout, order, index, strides[own] if own >= 0 else 0)
        mask = _straightened(mask, layout)
    selector.bits = mask.bits
    _tabulate_repeats(selector)
    return mask


cdef object prepared(condition, const Traversal* order, bint has_tiles):
    """An array is packed first if it is broadcast, or is in another order and gets no tiles."""
    cdef Py_ssize_t fastest = 0
    if type(condition) is HostMask or not order.size:
        return condition
    for index in reversed(range(order.ndim)):
        stride = llabs(stride_along(<ndarray?>condition, order, index))
        if order.shape[index] > 1:
            if not stride or (stride < fastest and order.size >= REORDERED_SIZE and not has_tiles):
                return _pack_in_own_order(<ndarray>compact(condition))
            fastest = fastest or stride
    return condition


cdef object select(Selector* selector, condition, const Traversal* order):
    """Keep what it returns alive. The traversal may lack trailing axes that the mask lacks."""
    if type(condition) is HostMask:
        return _select_packed(selector, <HostMask>condition, order)
    return _select_truths(selector, <ndarray?>condition, order), condition


cdef void _pack_values(
    const Selector* selector, uint64_t* bits, Py_ssize_t first, const char* values, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t width = selector.cast.width
    if is_kernel_width(width):
        kernels.pack[width_index(width)](bits + first // 64, values, n, selector.significant)
        return
    for i in range(first, first + n):
        bits[i // 64] = bits[i // 64] if i % 64 else 0
        for byte in range(width):
            if values[(i - first) * width + byte]:
                bits[i // 64] |= 1ULL << i % 64
                break


cdef const uint64_t* bits_at(
    const Selector* selector, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Block* block
) noexcept nogil:
    """Where the bits lie, or made in `spare`. An array's may pass through the TARGET buffer."""
    cdef const Layout* layout = &selector.layout
    cdef const Cast* cast = &selector.cast
    cdef Py_ssize_t done = 0, part
    cdef bint is_direct
    if not selector.bits.words:
        is_direct = is_dense(layout) and not cast.is_needed
        while done < n:
            part = n if is_direct else block.buffer_bytes // cast.width
            part = min(n - done, part - part % 64 or part)
            values = read(layout, cast, first + done, part, buffer(block, TARGET), block)
            _pack_values(selector, spare, done, values, part)
            done += part
        return spare
    cdef const Axis* last = &layout.axes[layout.ndim - 1]
    if last.stride == 1 and (layout.ndim == 1 or first % last.length + n <= last.length):
        own = <size_t>layout.data + offset_of(layout, first)
        if own % 64 == 0:
            return selector.bits.words + own // 64
    memset(spare, 0, (n // 64 + 2) * 8)
    _put_axes(Writer(spare, 0), selector, 0, <size_t>layout.data, first, n)
    return spare


cdef const uint64_t* bits_of(const Selector* selector, Block* block) noexcept nogil:
    return bits_at(selector, block.first, block.n, <uint64_t*>buffer(block, BITS), block)
