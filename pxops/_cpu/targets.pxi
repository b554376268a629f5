# A kernel adds its inputs to a target, and `produce` then runs it over the target's blocks.

# Blocks that need no buffer are longer, but their bits still fit in one.
cdef Py_ssize_t LONG_BLOCK = 4 * BLOCK_BYTES
cdef uint64_t* ZERO = [0, 0]


cdef Operand _repeated(uint64_t* out, const char* value, Py_ssize_t width, Py_ssize_t n) noexcept:
    cdef Py_ssize_t filled = width, index
    cdef uint64_t[2] halves = [0, 0]
    memcpy(halves, value, width)
    while filled < 8:
        halves[0] |= halves[0] << 8 * filled
        filled *= 2
    for index in range((min(n, 64) * width + 15) // 16):
        out[2 * index], out[2 * index + 1] = halves[0], halves[width == 16]
    return Operand(<char*>out, 0)


cdef char* dense_values(ndarray array, const Traversal* order, uint64_t* spare) noexcept:
    """All places of a job of one block: where they lie, gathered into `spare`, or NULL."""
    cdef Layout layout
    if order.is_c_order and is_run_of(array, order.size):
        return cnp.PyArray_BYTES(array)
    describe(&layout, array, order)
    if is_dense(&layout) or order.size * layout.width <= 8 * GATHERED_WORDS:
        return fetch(&layout, 0, order.size, <char*>spare)
    return NULL


cdef Operand dense_operand(
    ndarray array, ndarray out, const Traversal* order, uint64_t* spare
) noexcept:
    """As `dense_values`, for out's dtype alone. One value, or zero for None, is repeated."""
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(out)
    if not is_kernel_width(width) or (array is not None and array.descr is not out.descr):
        return Operand(NULL, 0)
    if array is None or not array.ndim:
        value = <char*>ZERO if array is None else cnp.PyArray_BYTES(array)
        return _repeated(spare, value, width, order.size)
    return Operand(dense_values(array, order, spare), 64 * width)


cdef Operand operand(const Input* own, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
    """These places, as a vector step takes them."""
    if own.is_repeated:
        return Operand(<char*>own.repeated, 0)
    cdef char* values = read(&own.layout, &own.cast, first, n, buffer(block, own.slot), block)
    return Operand(values, 64 * own.cast.width)


cdef void begin_target(Target* target, DType dtype, bint is_sum) noexcept:
    """For values of this dtype, which the caller keeps alive."""
    target.dtype, target.width = <PyObject*>dtype, dtype.itemsize
    target.buffer_bytes = buffer_for_width(target.width)
    target.member = member_for(target.width, kind_of(dtype))
    target.traffic, target.row, target.is_sum, target.is_unbuffered = 0, 0, is_sum, True
    target.is_looped = target.streams = target.needs_gil = False
    target.ahead = NULL


cdef object reads(Target* target, Input* source, ndarray array, Slot slot):
    """Add an input whose layout is set. Keep what it returns alive."""
    cdef const Layout* layout = &source.layout
    cdef DType dtype = <DType>target.dtype if array is None else array.descr
    caster = plan_cast(&source.cast, dtype, <DType>target.dtype)
    cdef bint is_plain = not source.cast.is_needed and is_kernel_width(target.width)
    source.slot, source.is_repeated = slot, is_plain and is_constant(layout)
    if source.is_repeated:
        if array is None or size_of(array):
            _repeated(source.repeated, layout.data, layout.width, layout.axes[0].length)
        return None
    if is_plain and is_dense(layout):
        target.ahead = layout
    target.traffic += layout.width
    target.is_unbuffered &= is_dense(layout) and not source.cast.is_needed
    target.is_looped |= is_plain and suits_loop(layout)
    target.needs_gil |= source.cast.needs_gil
    target.buffer_bytes = max(target.buffer_bytes, buffer_bytes_for(layout))
    return caster


cdef object add_input(
    Target* target, Input* source, ndarray array, const Traversal* order, Slot slot
):
    """As `reads`. None stands for zeros."""
    if array is not None:
        describe(&source.layout, array, order)
        return reads(target, source, array, slot)
    begin_layout(&source.layout, NULL, target.width)
    if is_kernel_width(target.width):
        source.layout.data = <char*>ZERO
    source.layout.axes[0] = Axis(order.size, 0, 1)
    return reads(target, source, None, slot)


cdef void _plan_write(Target* target, ndarray out, const Traversal* order) noexcept:
    describe(&target.layout, out, order)
    target.buffer_bytes = max(target.buffer_bytes, buffer_bytes_for(&target.layout))
    target.is_looped = target.is_looped or suits_loop(&target.layout)
    target.is_looped &= is_kernel_width(target.width)
    target.streams &= is_dense(&target.layout) and not target.is_looped
    if order.tile:
        target.buffer_bytes = max(target.buffer_bytes, <Py_ssize_t>LARGE_BLOCK_BYTES)
    # Something transposed needs its many rows in a block.
    if target.buffer_bytes > BLOCK_BYTES:
        target.row = order.tile
    target.length = target.buffer_bytes // target.width
    if target.is_unbuffered and is_dense(&target.layout) and not target.streams:
        target.length = min(LONG_BLOCK, <Py_ssize_t>LARGE_BLOCK_BYTES // target.width + 64)
    if target.length > 64:
        target.length -= target.length % 64


cdef Work _writing(const Target* target, const Traversal* order, Py_ssize_t start) noexcept:
    cdef Py_ssize_t total = order.size - start
    grain = order.tile or grain_for(min(target.length, 4096 if target.is_unbuffered else 16384))
    traffic = total * (target.traffic + target.width)
    return Work(total, total if target.needs_gil else grain, target.buffer_bytes, traffic)


cdef int produce(
    Kernel kernel, void* job, Target* target, ndarray out, const Traversal* order
) except -1:
    """`out` broadcasts to the traversal."""
    if target.is_sum:
        return sum_up(kernel, job, target, out, order, None, 1)
    _plan_write(target, out, order)
    return run(kernel, job, _writing(target, order, 0))


cdef char* room_in(const Target* target, Block* block) noexcept nogil:
    """Where a vector step should make the block's values."""
    if target.is_sum or target.streams:
        return buffer(block, TARGET)
    return room(&target.layout, block.first, block.n, buffer(block, TARGET))


cdef void deliver(const Target* target, Block* block, const char* values) noexcept nogil:
    if target.is_sum:
        _add_block(target, block, values)
    elif target.streams:
        kernels.stream(locate(&target.layout, block.first), values, block.n * target.width)
    else:
        store(&target.layout, block.first, block.n, values)


cdef object plan_copy(Copy* job, ndarray source, ndarray out, const Traversal* order):
    begin_target(&job.target, out.descr, False)
    caster = add_input(&job.target, &job.source, source, order, FIRST)
    _plan_write(&job.target, out, order)
    return caster


cdef void _copy_turn(const Copy* job, Block* block) noexcept nogil:
    cdef const Input* source = &job.source
    while advance(block, block.end, job.target.row):
        first = job.start + block.first
        transfer(&job.target.layout, &source.layout, &source.cast, first, first + block.n, block)


cdef int copy_from(ndarray source, ndarray out, const Traversal* order, Py_ssize_t start) except -1:
    """out[...] = source, but for the places before `start`."""
    cdef Copy job
    _kept_alive = plan_copy(&job, source, out, order)
    job.start = start
    run_turns(<Turn>_copy_turn, &job, _writing(&job.target, order, start))
    return report_errors(&job.source.cast)


cdef inline bint _is_small_run(ndarray array) noexcept:
    return cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ITEMSIZE(array) <= 16


cpdef void copy(ndarray source, ndarray out) except *:
    cdef Traversal order
    cdef Tiling tiling
    cdef Layout layout
    in_memory_order(&order, out, out)
    if is_one_block(&order) and source.descr is out.descr and _is_small_run(out):
        describe(&layout, source, &order)
        values = cnp.PyArray_BYTES(out)
        walk(&layout, layout.data, 0, order.size, values, layout.width, _gather, NULL)
        return
    tiling.part = tiling.is_tiled = 0
    plan_tiles(&tiling, &order, source)
    while next_part(&tiling, &order):
        copy_from(source, out, &order, 0)
