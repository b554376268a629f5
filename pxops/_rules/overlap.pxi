# Whether arrays share memory, decided from addresses and strides alone.

cdef enum:
    # The exact question is NP-complete; past this many candidates the answer is "they may".
    MAX_WORK = 10_000
    # Trying every pair of so few arrays is quicker than sorting them out.
    FEW = 8


cdef struct Memory:
    Dims shape, strides
    Py_ssize_t address, width


cdef int _read_memory(Memory* memory, array) except -1:
    memory.width = _dtype_of(array).itemsize
    if not isinstance(array, ndarray):
        memory.address = array.address
        read_dims(&memory.strides, array.strides)
        return read_dims(&memory.shape, array)
    memory.address = <Py_ssize_t>cnp.PyArray_BYTES(<ndarray>array)
    memory.shape.ndim, memory.shape.lengths = (<ndarray>array).ndim, (<ndarray>array).shape
    memory.strides.lengths = (<ndarray>array).strides
    return 0


cpdef (Py_ssize_t, Py_ssize_t) bounds(array, Py_ssize_t period=PY_SSIZE_T_MAX):
    """Its first address and the one past its last, along axes with strides below `period`."""
    cdef Memory memory
    _read_memory(&memory, array)
    cdef Py_ssize_t low = memory.address, high = low + memory.width, reach
    for axis in range(memory.shape.ndim):
        if llabs(memory.strides.lengths[axis]) < period:
            reach = (memory.shape.lengths[axis] - 1) * memory.strides.lengths[axis]
            low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef _phantom(array):
    """A NumPy array over the same addresses, for NumPy's solver. It must never be read."""
    if isinstance(array, ndarray):
        return _asarray(array)
    interface = {
        "data": (array.address, True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        # NumPy 2.1.0 crashes without it.
        "descr": [("", f"|V{array.dtype.itemsize}")],
        "version": 3,
    }
    return _asarray(SimpleNamespace(__array_interface__=interface))


cdef bint _bounds_meet(first, second) except -1:
    low, high = bounds(first)
    other_low, other_high = bounds(second)
    return low < other_high and other_low < high


cdef bint _overlap(first, second) except -1:
    if isinstance(first, ndarray) != isinstance(second, ndarray) or not _bounds_meet(first, second):
        return False
    try:
        return np.shares_memory(_phantom(first), _phantom(second), <int>MAX_WORK)
    except np.exceptions.TooHardError:
        return True


cdef bint _any_pair_overlaps(list arrays) except -1:
    for first, second in combinations(arrays, 2):
        if _overlap(first, second):
            return True
    return False


cdef list _chains(list arrays, Py_ssize_t period):
    """The groups of two or more arrays whose bounds run into each other."""
    cdef list chains = []
    cdef Py_ssize_t low, high, end = 0
    for (low, high), index in sorted([(bounds(a, period), i) for i, a in enumerate(arrays)]):
        if low >= end or not chains:
            chains.append([])
        chains[len(chains) - 1].append(arrays[index])
        end = max(end, high)
    return [chain for chain in chains if len(chain) > 1]


cdef bint _any_overlap(list arrays) except -1:
    """Whether two of them overlap. Slices of one array along any axis take n log n steps."""
    cdef list pending = [(arrays, PY_SSIZE_T_MAX)]
    if len(arrays) <= FEW:
        return _any_pair_overlaps(arrays)
    while pending:
        arrays, period = pending.pop()
        for chain in _chains(arrays, period):
            steps = [abs(s) for a in chain for n, s in zip(a.shape, a.strides) if n > 1]
            row = max([step for step in steps if step < period], default=0)
            lows, highs = zip(*[bounds(array, row) for array in chain])
            # If their first rows lie within one stride, the other rows only repeat that pattern.
            if len(chain) > FEW and max(highs) - min(lows) <= row:
                pending.append((chain, row))
            elif _any_pair_overlaps(chain):
                return True
    return False


cdef bint _are_same_elements(first, second) except -1:
    cdef Memory a, b
    _read_memory(&a, first)
    _read_memory(&b, second)
    if a.address != b.address or a.width != b.width or not _are_equal(&a.shape, &b.shape):
        return False
    for axis in range(a.shape.ndim):
        if a.shape.lengths[axis] != 1 and a.strides.lengths[axis] != b.strides.lengths[axis]:
            return False
    return True


cdef bint _axes_nest(array) except -1:
    """Whether each axis steps over all that the axes with shorter strides reach."""
    cdef Memory memory
    cdef Py_ssize_t reach, step
    _read_memory(&memory, array)
    if not _size(&memory.shape):
        return True
    for axis in range(memory.shape.ndim):
        reach, step = memory.width, llabs(memory.strides.lengths[axis])
        for other in range(memory.shape.ndim):
            if other != axis and llabs(memory.strides.lengths[other]) <= step:
                reach += (memory.shape.lengths[other] - 1) * llabs(memory.strides.lengths[other])
        if memory.shape.lengths[axis] > 1 and step < reach:
            return False
    return True


cdef bint _overlaps_itself(array) except -1:
    if _axes_nest(array):
        return False
    # Two elements that collide differ first on some axis, where one of them can be moved to 0.
    rest = _phantom(array)
    while rest.ndim:
        if _overlap(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False
