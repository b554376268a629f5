# Shape rules. They see no data, so Dask's unknown lengths pass through them too.

cdef enum:
    # What the object of an array takes, at the least.
    HEADER_BYTES = 112
    # From this many arrays or elements, several results may not fit where each one would.
    MANY = 1 << 24


cdef int read_other_dims(Dims* dims, shaped) except -1:
    cdef tuple shape = shape_of(shaped)
    _require_axes(len(shape))
    dims.ndim, dims.lengths = len(shape), dims.own
    for axis in range(dims.ndim):
        dims.own[axis] = shape[axis]
    return 0


cdef int _require_axes(Py_ssize_t ndim) except -1:
    if ndim > MAX_AXES:
        raise ValueError(f"an array has at most {<int>MAX_AXES} dimensions, got {ndim}")
    return 0


cdef tuple _as_tuple(int ndim, const npy_intp* lengths):
    cdef tuple shape = PyTuple_New(ndim)
    for axis in range(ndim):
        length = <object>lengths[axis]
        Py_INCREF(length)
        PyTuple_SET_ITEM(shape, axis, length)
    return shape


cpdef tuple shape_of(shaped):
    if type(shaped) is tuple:
        return <tuple>shaped
    if isinstance(shaped, ndarray):
        return _as_tuple((<ndarray>shaped).ndim, (<ndarray>shaped).shape)
    if isinstance(shaped, (PackedMask, MaskBase)):
        return (<PackedMask>bare(shaped)).shape
    return () if is_number(shaped) else tuple(shaped.shape)


cdef inline Py_ssize_t _size(const Dims* dims) noexcept:
    cdef Py_ssize_t size = 1
    for axis in range(dims.ndim):
        size *= dims.lengths[axis]
    return size


cpdef Py_ssize_t size_of(shaped) except -1:
    cdef Dims dims
    read_dims(&dims, shaped)
    return _size(&dims)


cdef inline bint _are_equal(const Dims* a, const Dims* b) noexcept:
    if a.ndim != b.ndim:
        return False
    for axis in range(a.ndim):
        if a.lengths[axis] != b.lengths[axis]:
            return False
    return True


cdef bint _have_one_shape(first, second) except -1:
    cdef Dims a, b
    read_dims(&a, first)
    read_dims(&b, second)
    return _are_equal(&a, &b)


cdef bint _is_possible(int ndim, const npy_intp* lengths) noexcept:
    cdef size_t size = 1, length
    for axis in range(ndim):
        length = max(lengths[axis], 1)
        if (size | length) >> 31 and size > <size_t>PY_SSIZE_T_MAX // length:
            return False
        size *= length
    return True


cpdef tuple possible(function, tuple shape):
    cdef Dims dims
    try:
        read_dims(&dims, shape)
        if _is_possible(dims.ndim, dims.lengths):
            return shape
    except OverflowError:
        pass
    raise ValueError(f"{function}: an array of shape {shape} is too big")


cpdef void require_memory(function, count, each) except *:
    """For `count` arrays of `each` bytes. The system would grant them one by one, then kill us."""
    total = count * (each + <int>HEADER_BYTES)
    try:
        np.empty(total, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"{function}: {count} arrays would take {total} bytes") from None


cdef tuple _new_shape(function, int ndim, const npy_intp* lengths):
    _require_axes(ndim)
    shape = _as_tuple(ndim, lengths)
    return shape if _is_possible(ndim, lengths) else possible(function, shape)


cpdef integer(function, name, value):
    try:
        return value if type(value) is int else PyNumber_Index(value)
    except TypeError:
        raise TypeError(
            f"{function}: {name} must be an integer, and a {type(value).__name__!r} object "
            "cannot be interpreted as an integer"
        ) from None


cpdef int axis_index(function, axis, int ndim, name="axis") except -1:
    cdef int overflow = 0
    axis = integer(function, name, axis)
    cdef long long index = PyLong_AsLongLongAndOverflow(axis, &overflow)
    if overflow or not -ndim <= index < ndim:
        raise AxisError(axis, ndim, f"{function}: {name}")
    return index + ndim if index < 0 else index


cpdef tuple reduced_axes(function, int ndim, axis):
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int or isinstance(axis, (str, bytes)) or not np.iterable(axis):
        # NumPy's reductions let a 0-d array have one axis.
        return (axis_index(function, axis, ndim or 1),)[:ndim]
    axes = tuple([axis_index(function, each, ndim) for each in islice(axis, ndim + 1)])
    if len(set(axes)) != len(axes):
        raise ValueError(f"{function}: duplicate value in 'axis' {axis}")
    return axes


cpdef fixed_size(function, size):
    """The `size=` argument."""
    if size is None:
        return None
    length = integer(function, "size", size)
    if length < 0:
        raise ValueError(f"{function}: size must not be negative, got {length}")
    return possible(function, (length,))[0]


def valid_shape(function, name, lengths, /):
    """A shape that the caller states."""
    if not np.iterable(lengths) or isinstance(lengths, (str, bytes, dict, set)):
        raise TypeError(f"{function}: {lengths!r} is not a valid shape for {name}")
    shape = tuple([integer(function, name, n) for n in islice(lengths, <int>MAX_AXES + 1)])
    if len(shape) > MAX_AXES or min(shape, default=0) < 0:
        raise ValueError(f"{function}: {shape} is not a valid shape for {name}")
    return possible(function, shape)


cpdef tuple wanted(function, needs, Py_ssize_t results):
    """The `needs=` argument, as one bool per result."""
    if needs is None:
        return (True,) * results
    if type(needs) is not tuple and (isinstance(needs, str) or not hasattr(needs, "__len__")):
        raise TypeError(f"{function}: needs must be a sequence of bools, got {needs!r}")
    flags = tuple([bool(need) for need in needs]) if len(needs) == results else needs
    if len(flags) != results:
        raise ValueError(f"{function}: needs has {len(flags)} entries for {results} results")
    return flags


cpdef tuple replaced(shaped, int axis, tuple lengths=()):
    """A shape with one axis replaced by any number of others."""
    shape = shape_of(shaped)
    return shape[:axis] + lengths + shape[axis + 1 :]


def slabs(tuple shape, Py_ssize_t most, /):
    """Slices that cut a shape into parts of at most so many elements, in C order."""
    steps = []
    for length in reversed(shape):
        steps.insert(0, max(1, min(length, most)))
        most //= max(length, 1)
    cuts = [[slice(i, i + step) for i in range(0, n, step)] for n, step in zip(shape, steps)]
    return product(*cuts)


cdef inline bint _fits(operand, array) noexcept:
    """Whether it is a number, or an array of the same shape."""
    if type(operand) is not ndarray:
        return is_number(operand)
    if (<ndarray>operand).ndim != (<ndarray>array).ndim:
        return not (<ndarray>operand).ndim
    for axis in range((<ndarray>array).ndim):
        if (<ndarray>operand).shape[axis] != (<ndarray>array).shape[axis]:
            return False
    return True


def broadcast(function, str names, first, second, third=None, /):
    """The common shape, or an operand that has it. `names` has a word for each."""
    cdef npy_intp[MAX_AXES] room
    # The common lengths grow towards the front.
    cdef npy_intp* end = &room[0] + <int>MAX_AXES
    cdef npy_intp* common
    cdef int ndim = 0
    cdef bint is_widened, is_whole
    cdef Dims dims
    if type(first) is ndarray and _fits(second, first) and (third is None or _fits(third, first)):
        return first
    whole = ()
    for turn in range(2 if third is None else 3):
        operand = first if turn == 0 else second if turn == 1 else third
        read_dims(&dims, operand)
        is_widened, is_whole = dims.ndim > ndim, dims.ndim >= ndim
        common = end - dims.ndim
        for axis in range(dims.ndim):
            if axis < dims.ndim - ndim or common[axis] == 1 != dims.lengths[axis]:
                common[axis], is_widened = dims.lengths[axis], True
            elif dims.lengths[axis] != common[axis]:
                if dims.lengths[axis] != 1:
                    named = zip(names.split(), (first, second, third))
                    seen = ", ".join([f"{name} {shape_of(each)}" for name, each in named])
                    raise ValueError(
                        f"{function}: operands could not be broadcast together with shapes {seen}"
                    )
                is_whole = False
        ndim = max(ndim, dims.ndim)
        if is_widened:
            whole = operand if is_whole else None
    return _new_shape(function, ndim, end - ndim) if whole is None else whole


cpdef void require_broadcast_to(function, name, shaped, target) except *:
    cdef Dims own, whole
    read_dims(&own, shaped)
    read_dims(&whole, target)
    cdef int added = whole.ndim - own.ndim
    for axis in range(own.ndim):
        if added < 0 or own.lengths[axis] not in (1, whole.lengths[added + axis]):
            raise ValueError(
                f"{function}: could not broadcast {name} from shape {shape_of(shaped)} to "
                f"{shape_of(target)}"
            )


cpdef void require_shape(function, name, shaped, expected) except *:
    if not _have_one_shape(shaped, expected):
        refuse_shape(function, name, shape_of(shaped), shape_of(expected))


cpdef void refuse_shape(function, name, tuple shape, tuple expected) except *:
    raise ValueError(f"{function}: {name} has the wrong shape: {shape}, expected {expected}")


cdef inline _count(PackedMask bits):
    return bits.host_count if bits.adapter is None else (<object>bits).count


cdef selected(PackedMask bits, shaped):
    """How many places `bits` selects when broadcast to that shape."""
    cdef Py_ssize_t size = size_of(shaped)
    if size == 0:
        return 0
    return _count(bits) if size == bits.size else _count(bits) * (size // bits.size)


def require_selection(function, out_grad, PackedMask bits, shaped, size, /):
    """`out_grad` has an element for each that `masked_select` gave."""
    cdef Dims dims
    read_dims(&dims, out_grad)
    length = selected(bits, shaped) if size is None else fixed_size(function, size)
    if dims.ndim != 1 or dims.lengths[0] != <Py_ssize_t>length:
        reason = "the mask selects" if size is None else "size is"
        raise ValueError(f"{function}: out_grad has shape {out_grad.shape}, but {reason} {length}")


cpdef void require_enough(function, source, PackedMask bits, shaped) except *:
    # The first test spares a GPU the wait for the count.
    if size_of(source) < size_of(shaped) and size_of(source) < selected(bits, shaped):
        raise ValueError(
            f"{function}: source has {size_of(source)} elements, but the mask selects "
            f"{selected(bits, shaped)}"
        )


def along_axis(CallBase call, condition, a, axis, bint is_cut, /):
    """The condition of `compress` as bits, the shape they broadcast to, and what they select.

    With `is_cut`, that shape leaves out the slices beyond a short condition, which need no bits.
    """
    cdef tuple shape = shape_of(a) or (1,), fitted
    cdef int index = 0 if axis is None else axis_index(call, axis, len(shape))
    cdef Dims own
    read_dims(&own, condition)
    if own.ndim != 1:
        raise ValueError(f"{call}: condition must be a 1-d array, got shape {shape_of(condition)}")
    cdef Py_ssize_t length = own.lengths[0], row = max(size_of(shape[1:]), 1) if axis is None else 1
    if is_cut and (length + row - 1) // row < <Py_ssize_t>shape[index]:
        shape = replaced(shape, index, ((length + row - 1) // row,))
    fitted = shape if axis is None else replaced((1,) * len(shape), index, (shape[index],))
    cdef PackedMask given = call.backend.pack(condition, True)
    cdef PackedMask bits = given if fitted == given.shape else call.backend.resize(given, fitted)
    count = _count(given)
    if length > bits.size and _count(bits) != count:
        raise IndexError(
            f"{call}: condition of length {length} is true at an index that is out of bounds for "
            f"axis {index} with size {bits.size}"
        )
    return bits, shape, (count,) if axis is None else replaced(shape, index, (count,))


cdef _over_rows(CallBase call, PackedMask bits, Py_ssize_t added):
    return call.backend.resize(bits, bits.shape + (1,) * added) if added else bits


def kept_rows(CallBase call, PackedMask bits, a, /):
    """A mask of the leading axes of `a` as bits that broadcast to it, and what they select."""
    cdef tuple shape = shape_of(a), row = shape[len(bits.shape) :]
    if shape[: len(bits.shape)] != bits.shape:
        raise ValueError(
            f"{call}: a has shape {shape}, which does not start with the mask's {bits.shape}"
        )
    return _over_rows(call, bits, len(row)), (_count(bits),) + row


def restored_rows(CallBase call, PackedMask bits, rows, /):
    """As `kept_rows`, but with the shape that `rows` came from."""
    cdef tuple own = shape_of(rows)
    if not own or own[0] != _count(bits):
        raise ValueError(f"{call}: rows has shape {own}, but the mask selects {_count(bits)}")
    shape = possible(call, bits.shape + own[1:])
    return _over_rows(call, bits, len(own) - 1), shape


def stacked(function, tuple pieces, axis, /):
    """The new axis of a stack of these."""
    cdef Dims first, own
    if not pieces:
        raise ValueError(f"{function}: need at least one array to stack")
    read_dims(&first, pieces[0])
    for piece in pieces:
        read_dims(&own, piece)
        if not _are_equal(&first, &own):
            raise ValueError(
                f"{function}: all input arrays must have the same shape, got "
                f"{shape_of(pieces[0])} and {shape_of(piece)}"
            )
    return axis_index(function, axis, first.ndim + 1)


def unstacked(function, shaped, axis, /):
    """The axis that is taken apart."""
    cdef Dims dims
    read_dims(&dims, shaped)
    if not dims.ndim:
        raise ValueError(f"{function}: Input array must be at least 1-d, got shape ()")
    cdef int index = axis_index(function, axis, dims.ndim)
    if dims.lengths[index] >= MANY:
        require_memory(function, dims.lengths[index], 0)
    return index


def concatenated(function, tuple pieces, axis, /):
    """The axis along which these are joined; None flattens."""
    cdef Dims first, own
    if not pieces:
        raise ValueError(f"{function}: need at least one array to concatenate")
    if axis is None:
        return None
    read_dims(&first, pieces[0])
    if not first.ndim or type(axis) is bool:
        _refuse_join(function, pieces, axis)
    cdef int index = axis_index(function, axis, first.ndim)
    for piece in pieces:
        read_dims(&own, piece)
        if own.ndim != first.ndim:
            _refuse_join(function, pieces, index)
        for other in range(own.ndim):
            if other != index and own.lengths[other] != first.lengths[other]:
                _refuse_join(function, pieces, index)
    return index


cdef int _refuse_join(function, tuple pieces, axis) except -1:
    """NumPy words the error, from arrays that take no memory."""
    try:
        np.concatenate([np.empty(shape_of(piece), []) for piece in pieces], axis)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{function}: {error}") from None


cdef int _join_dims(function, Dims* whole, tuple pieces, axis, bint is_stack) except -1:
    """For pieces and an axis that `stacked` or `concatenated` has passed."""
    cdef int index = 0 if axis is None else axis
    cdef Py_ssize_t length, total = len(pieces) if is_stack else 0
    cdef Dims own
    for piece in () if is_stack else pieces:
        read_dims(&own, piece)
        length = _size(&own) if axis is None else own.lengths[index]
        if length > PY_SSIZE_T_MAX - total:
            raise ValueError(f"{function}: the result is too big along axis {index}")
        total += length
    read_dims(&own, pieces[0])
    whole.ndim, whole.lengths = 1 if axis is None else own.ndim + is_stack, whole.own
    for other in range(whole.ndim - is_stack if axis is not None else 0):
        whole.own[other + (is_stack and other >= index)] = own.lengths[other]
    whole.own[index] = total
    if whole.ndim > MAX_AXES or not _is_possible(whole.ndim, whole.own):
        possible(function, _as_tuple(whole.ndim, whole.own))
    return 0


def joined_shape(function, tuple pieces, axis, bint is_stack, /):
    cdef Dims whole
    _join_dims(function, &whole, pieces, axis, is_stack)
    return _as_tuple(whole.ndim, whole.own)
