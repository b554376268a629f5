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


cdef Operand dense_operand(ndarray array, Py_ssize_t n, Py_ssize_t width, uint64_t* spare) noexcept:
    """One block of n elements, or one value (zero for None) in `spare`. Any other has no data."""
    cdef Py_ssize_t size = 1 if array is None else one_block(array)
    cdef char* data = <char*>ZERO
    if array is not None:
        data = cnp.PyArray_BYTES(array)
    if size == 1:
        return _repeated(spare, data, width, n)
    if size != n:
        data = NULL
    return Operand(data, 64 * width)


cdef void prepare(Input* source, ndarray array, const Traversal* order, Slot slot) noexcept:
    describe(&source.layout, array, order)
    source.slot = slot
    if is_constant(&source.layout):
        _repeated(source.repeated, source.layout.data, source.layout.width, order.size)


cdef Operand operand(const Input* source, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
    """These places, as a vector step takes them."""
    if is_constant(&source.layout):
        return Operand(<char*>source.repeated, 0)
    return Operand(fetch(&source.layout, first, n, buffer(block, source.slot)), 64 * source.layout.width)


cdef void begin_target(Target* target, ndarray model) noexcept:
    """For values of the model's dtype."""
    target.width, target.buffer_bytes = cnp.PyArray_ITEMSIZE(model), BLOCK_BYTES
    target.member = member_for(target.width, kind_of(model.descr))
    target.traffic, target.row, target.sum = 0, 0, NULL
    target.is_unbuffered, target.is_looped, target.streams = True, False, False


cdef void reads(Target* target, const Layout* layout) noexcept:
    if not is_constant(layout):
        target.traffic += layout.width
        target.is_unbuffered &= is_dense(layout)
        target.is_looped |= suits_loop(layout)
        target.buffer_bytes = max(target.buffer_bytes, buffer_bytes_for(layout))


cdef void add_input(Target* target, Input* source, array, const Traversal* order, Slot slot) noexcept:
    """None stands for zeros."""
    if array is None:
        begin_layout(&source.layout, <char*>ZERO, target.width)
        add_axis(&source.layout, order.size, 0)
        source.slot = slot
        _repeated(source.repeated, <char*>ZERO, target.width, order.size)
    else:
        prepare(source, <ndarray>array, order, slot)
        reads(target, &source.layout)


cdef void _plan_write(Target* target, ndarray out, const Traversal* order) noexcept:
    describe(&target.layout, out, order)
    target.buffer_bytes = max(target.buffer_bytes, buffer_bytes_for(&target.layout))
    target.is_looped |= suits_loop(&target.layout)
    target.streams &= is_dense(&target.layout) and not target.is_looped
    target.length = target.buffer_bytes >> width_index(target.width)
    # Something transposed needs its many rows in a block.
    if target.buffer_bytes > BLOCK_BYTES:
        target.row = 0
    if target.is_unbuffered and is_dense(&target.layout) and not target.streams:
        target.length = min(LONG_BLOCK, <Py_ssize_t>LARGE_BLOCK_BYTES >> width_index(target.width))


cdef Work _writing(const Target* target, Py_ssize_t total) noexcept:
    cdef Py_ssize_t grain = grain_for(min(target.length, 4096 if target.is_unbuffered else 16384))
    return Work(total, grain, target.buffer_bytes, total * (target.traffic + target.width))


cdef int produce(Kernel kernel, void* job, Target* target, ndarray out, const Traversal* order) except -1:
    """`out` broadcasts to the traversal, which is in C order unless they have as many axes."""
    if cnp.PyArray_SIZE(out) != order.size or cnp.PyArray_ITEMSIZE(out) != target.width:
        return _sum(kernel, job, target, out, order)
    _plan_write(target, out, order)
    return run(kernel, job, _writing(target, order.size))


cdef char* room_in(const Target* target, Block* block) noexcept nogil:
    """Where a vector step should make the block's values."""
    if target.sum or target.streams:
        return buffer(block, TARGET)
    return room(&target.layout, block.first, block.n, buffer(block, TARGET))


cdef void deliver(const Target* target, Block* block, const char* values) noexcept nogil:
    if target.sum:
        _add_block(target, block, values)
    elif target.streams:
        kernels.stream(locate(&target.layout, block.first), values, block.n * target.width)
    else:
        store(&target.layout, block.first, block.n, values)


cdef object line_of_target(const Target* target, const Team* team):
    return line_of(NULL if target.sum else &target.layout, TARGET, team, target.member)


cdef Py_ssize_t index_in(const Target* target, const Block* block) noexcept nogil:
    """Where a typed loop should make the block's values, before `deliver_line`."""
    return block.offset // target.width if target.sum or target.layout.ndim > 1 else block.first


cdef void deliver_line(const Target* target, Block* block) noexcept nogil:
    if target.sum or target.layout.ndim > 1:
        deliver(target, block, buffer(block, TARGET))


cdef void plan_copy(Copy* job, source, ndarray out, const Traversal* order) noexcept:
    begin_target(&job.target, out)
    add_input(&job.target, &job.source, source, order, FIRST)
    cdef const Axis* last = &job.source.layout.axes[job.source.layout.ndim - 1]
    job.target.is_unbuffered = last.stride == job.target.width and last.length >= 64
    _plan_write(&job.target, out, order)


cdef void copy_places(const Copy* job, Py_ssize_t first, Py_ssize_t end, Block* block) noexcept nogil:
    cdef const Layout* out = &job.target.layout
    cdef Py_ssize_t n
    while first < end:
        n = min(end - first, job.target.length)
        store(out, first, n, fetch(&job.source.layout, first, n, room(out, first, n, buffer(block, TARGET))))
        first += n


cdef void _copy_turn(const Copy* job, Block* block) noexcept nogil:
    while advance(block, block.end):
        copy_places(job, job.start + block.first, job.start + block.end, block)


cdef int copy_from(source, ndarray out, const Traversal* order, Py_ssize_t start) except -1:
    """out[...] = source, but for the places before `start`."""
    cdef Copy job
    plan_copy(&job, source, out, order)
    job.start = start
    return run_turns(<Turn>_copy_turn, &job, _writing(&job.target, order.size - start))


cpdef void copy(ndarray source, ndarray out) except *:
    cdef Traversal order
    in_memory_order(&order, out)
    copy_from(source, out, &order, 0)
