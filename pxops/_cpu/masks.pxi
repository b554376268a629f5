# Masks in host memory: a bit for each element, and a running count for each span.

cdef enum:
    # Bits per count.
    SPAN = 16384
    PAGE_BYTES = 4096

cdef object WORD = np.dtype(np.uint64)


@cython.final
@cython.no_gc
cdef class HostMask(PackedMask):
    @property
    def count(self):
        return self.host_count

    @property
    def nbytes(self):
        return 8 * (self.size // 64 + self.size // SPAN + 4)

    def has_gaps(self, double size):
        """Whether it leaves pages alone when it is spread over a result of `size` bytes."""
        cdef Py_ssize_t spans = (self.size + SPAN - 1) // SPAN, empty = 0
        if size >= PAGE_BYTES * min(self.host_count, self.size // 64):
            return True
        for span in range(spans):
            empty += self.bits.ranks[span] == self.bits.ranks[span + 1]
        return 16 * empty >= spans

    def tobytes(self):
        return (<char*>self.bits.words)[: (self.size + 7) // 8]


cdef Py_ssize_t _rank(const CountedBits* bits, Py_ssize_t place) noexcept nogil:
    """How many bits are set before `place`."""
    cdef Py_ssize_t span = place // SPAN, end = min((span + 1) * SPAN, bits.size)
    if place % SPAN <= end - place or not place % SPAN:
        return bits.ranks[span] + kernels.count(bits.words + span * (SPAN // 64), place % SPAN)
    cdef const uint64_t* word = bits.words + place // 64
    after = kernels.count(word, end - place + place % 64) - kernels.count(word, place % 64)
    return bits.ranks[span + 1] - after


cdef HostMask _unwritten(tuple shape, Py_ssize_t size):
    cdef HostMask mask = HostMask.__new__(HostMask)
    cdef npy_intp words = size // 64 + 2, length = words + size // SPAN + 2
    mask.shape, mask.size, mask.bits.size, mask.bits.words = shape, size, size, mask.room
    if <size_t>length > sizeof(mask.room) // 8:
        mask.storage = new_array(1, &length, WORD)
        mask.bits.words = <uint64_t*>cnp.PyArray_BYTES(<ndarray>mask.storage)
        if 8 * length >= PREFAULTED_BYTES:
            populate(<char*>mask.bits.words, 8 * length)
    mask.bits.ranks = <int64_t*>mask.bits.words + words
    mask.bits.words[words - 2] = mask.bits.words[words - 1] = mask.bits.ranks[0] = 0
    return mask


cdef void _count_spans(const CountedBits* bits, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    """Take note of newly written bits. `begin` starts a span, and `end` ends one."""
    if end % 64:
        bits.words[end // 64] &= low_bits(end % 64)
    while begin < end:
        count = kernels.count(bits.words + begin // 64, min(end - begin, SPAN))
        bits.ranks[begin // SPAN + 1] = count
        begin += SPAN


cdef HostMask _finished(HostMask mask):
    """Once every span is counted."""
    cdef Py_ssize_t spans = (mask.size + SPAN - 1) // SPAN, span
    for span in range(spans):
        mask.bits.ranks[span + 1] += mask.bits.ranks[span]
    mask.host_count = mask.bits.ranks[spans]
    return mask


# Makes a block's bits in `words`, and writes no word beyond them.
ctypedef void (*MakeBits)(const void* source, uint64_t* words, Block* block) noexcept nogil


cdef struct Packing:
    MakeBits make
    const void* source
    CountedBits bits


cdef void _pack_turn(const Packing* job, Block* block) noexcept nogil:
    while advance(block, block.buffer_bytes // SPAN * SPAN):
        job.make(job.source, job.bits.words + block.first // 64, block)
        _count_spans(&job.bits, block.first, block.first + block.n)


cdef HostMask _packed(MakeBits make, const void* source, tuple shape, Work work):
    cdef HostMask mask = _unwritten(shape, work.total)
    cdef Packing job = Packing(make, source, mask.bits)
    run_turns(<Turn>_pack_turn, &job, work)
    return _finished(mask)


cdef inline Work _reading(Py_ssize_t size, Py_ssize_t buffer_bytes, double traffic) noexcept:
    return Work(size, buffer_bytes // SPAN * SPAN, buffer_bytes, size * traffic)


cdef void _make_truths(const Selector* selector, uint64_t* words, Block* block) noexcept nogil:
    if selector.bits.words:
        memcpy(words, bits_of(selector, block), (block.n + 63) // 64 * 8)
    else:
        bits_at(selector, block.first, block.n, words, block)


cdef HostMask _laid_along(HostMask mask, const Traversal* order):
    """Note that its bits follow this traversal."""
    cdef Py_ssize_t step = 1
    if not order.is_c_order and 0 < mask.host_count < mask.size:
        mask.strides = [0] * order.ndim
        for index in reversed(range(order.ndim)):
            mask.strides[order.axis[index]], step = step, step * order.shape[index]
    return mask


cdef HostMask _pack_in_own_order(ndarray array):
    cdef Selector selector
    cdef Traversal order
    if size_of(array) < REORDERED_SIZE:
        in_c_order(&order, array)
    else:
        in_memory_order(&order, array, array)
    _kept_alive = _select_truths(&selector, array, &order)
    work = _reading(order.size, selector.buffer_bytes, selector.traffic)
    return _laid_along(_packed(<MakeBits>_make_truths, &selector, shape_of(array), work), &order)


cdef HostMask _in_c_order(HostMask mask, tuple shape):
    """Its bits in C order, broadcast to `shape`."""
    cdef Selector selector
    cdef Traversal order
    if mask.strides is None and mask.shape == shape:
        return mask
    in_c_order(&order, shape)
    cdef HostMask own = select(&selector, mask, &order)
    if own is not mask and own.shape == shape:
        return own
    return _packed(<MakeBits>_make_truths, &selector, shape, _reading(order.size, BLOCK_BYTES, 0.5))


cpdef HostMask pack(condition, bint is_whole=False):
    cdef Traversal order
    if type(condition) is not ndarray:
        return <HostMask?>bare(condition)
    in_c_order(&order, condition)
    if is_one_block(&order):
        mask = _unwritten(shape_of(condition), order.size)
        if dense_bits(condition, &order, mask.bits.words):
            _count_spans(&mask.bits, 0, order.size)
            return _finished(mask)
    mask = _pack_in_own_order(<ndarray>compact(condition))
    return _in_c_order(mask, shape_of(condition) if is_whole else mask.shape)


cdef void _combine_words(
    char operator, uint64_t* out, const uint64_t* a, const uint64_t* b, Py_ssize_t n
) noexcept nogil:
    """`&`, `|` or `^` on the words that hold n bits, or `~` on those of `a`."""
    cdef Py_ssize_t words = (n + 63) // 64, i
    if operator == c"&":
        for i in range(words):
            out[i] = a[i] & b[i]
    elif operator == c"|":
        for i in range(words):
            out[i] = a[i] | b[i]
    elif operator == c"^":
        for i in range(words):
            out[i] = a[i] ^ b[i]
    else:
        for i in range(words):
            out[i] = ~a[i]


cdef struct Combination:
    char operator
    Selector left, right


cdef void _make_combined(const Combination* both, uint64_t* words, Block* block) noexcept nogil:
    cdef uint64_t* spare = <uint64_t*>buffer(block, FIRST)
    cdef const uint64_t* right = bits_at(&both.right, block.first, block.n, spare, block)
    _combine_words(both.operator, words, bits_of(&both.left, block), right, block.n)


def combine(str operator, left, right, shape, /):
    cdef Combination both
    cdef Traversal order
    in_c_order(&order, shape)
    both.operator = ord(operator)
    left, right = select(&both.left, pack(left), &order), select(&both.right, pack(right), &order)
    work = _reading(order.size, BLOCK_BYTES, 0.375)
    return _packed(<MakeBits>_make_combined, &both, shape_of(shape), work)


cdef HostMask _copied(const char* source, Py_ssize_t available, tuple shape):
    """From so many bytes, cut or padded with zeros."""
    cdef Traversal order
    in_c_order(&order, shape)
    cdef HostMask mask = _unwritten(shape, order.size)
    cdef Py_ssize_t needed = order.size // 8 + (order.size % 8 > 0)
    available = min(available, needed)
    with nogil:
        memcpy(mask.bits.words, source, available)
        memset(<char*>mask.bits.words + available, 0, needed - available)
        _count_spans(&mask.bits, 0, order.size)
    return _finished(mask)


def from_bytes(ndarray array not None, tuple shape, /):
    cdef ndarray dense = cnp.PyArray_GETCONTIGUOUS(array)
    return _copied(cnp.PyArray_BYTES(dense), cnp.PyArray_SIZE(dense), shape)


def to_bytes(bits, /):
    cdef HostMask mask = pack(bits)
    cdef npy_intp length = (mask.size + 7) // 8
    cdef ndarray out = new_array(1, &length, UINT8)
    memcpy(cnp.PyArray_BYTES(out), mask.bits.words, length)
    return out


def resize(HostMask mask not None, tuple shape, /):
    cdef Traversal order
    in_c_order(&order, shape)
    if order.size != mask.size:
        return _copied(<char*>mask.bits.words, (mask.size + 7) // 8, shape)
    cdef HostMask same = HostMask.__new__(HostMask)
    same.shape, same.size, same.host_count = shape, mask.size, mask.host_count
    same.storage, same.bits = mask if mask.storage is None else mask.storage, mask.bits
    return same


cdef struct Count:
    Selector selector
    Py_ssize_t total


cdef void _count_turn(Count* job, Block* block) noexcept nogil:
    cdef Py_ssize_t found = 0
    while advance(block, block.buffer_bytes):
        found += kernels.count(bits_of(&job.selector, block), block.n)
    fetch_add(&job.total, found)


cdef ndarray _forwards(ndarray array):
    """The same elements, with no axis reversed."""
    cdef npy_intp[MAX_AXES] strides
    cdef npy_intp start = 0
    for axis in range(array.ndim):
        strides[axis] = llabs(array.strides[axis])
        start += min(array.strides[axis], 0) * max(array.shape[axis] - 1, 0)
    return new_view(array, array.ndim, array.shape, strides, start) if start else array


cdef Py_ssize_t count_all(condition) except -1:
    cdef Count job
    cdef Traversal order
    cdef uint64_t[ONE_BLOCK >> 6] words
    if type(condition) is HostMask:
        return (<HostMask>condition).host_count
    cdef ndarray array = _forwards(compact(condition))
    in_memory_order(&order, array, array)
    if is_one_block(&order) and dense_bits(array, &order, words):
        return kernels.count(words, order.size) * (size_of(condition) // order.size)
    _kept_alive = _select_truths(&job.selector, array, &order)
    job.total, work = 0, _reading(order.size, job.selector.buffer_bytes, job.selector.traffic)
    run_turns(<Turn>_count_turn, &job, work)
    return job.total * (size_of(condition) // order.size) if job.total else 0
