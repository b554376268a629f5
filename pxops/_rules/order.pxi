# The memory order that NumPy gives a result: its axes from the slowest to the fastest, or None for
# C order.

cdef enum:
    NO_OPINION = -1
    ELEMENTWISE = -1


cpdef tuple c_strides(tuple shape, step):
    cdef list strides = []
    for length in reversed(shape):
        strides.append(step)
        step = step * length
    strides.reverse()
    return tuple(strides)


cdef Py_ssize_t _step(operand, int axis, int ndim, int joined) except -2:
    """How far an operand moves along an axis of the result. A piece may lack the `joined` axis."""
    cdef Py_ssize_t step
    cdef Dims dims
    read_dims(&dims, operand)
    if joined == ELEMENTWISE:
        axis -= ndim - dims.ndim
    elif dims.ndim < ndim:
        axis = -1 if axis == joined else axis - (axis > joined)
    if axis < 0 or dims.lengths[axis] == 1:
        return NO_OPINION
    if isinstance(operand, ndarray):
        step = (<ndarray>operand).strides[axis]
    else:
        step = operand.strides[axis] if isinstance(operand, DeviceArray) else dims.ndim - axis
    return llabs(step) if step or joined != ELEMENTWISE else NO_OPINION


cdef inline bint _is_c(operand) except -1:
    """NumPy calls any empty array contiguous, and still lets its strides vote."""
    if type(operand) is ndarray:
        return cnp.PyArray_IS_C_CONTIGUOUS(<ndarray>operand) and size_of(operand) > 0
    return isinstance(operand, MaskBase)


cdef list _vote(tuple operands, int ndim, int joined):
    """An insertion sort in which an axis passes another only if no operand objects.

    NumPy's iterator sorts from the last axis by rising step, and `concatenate` from the first by
    falling step.
    """
    cdef int[MAX_AXES + 1] order
    cdef int turn, axis, place, earlier
    cdef bint is_reordered = False, has_objection
    cdef Py_ssize_t own, other
    for operand in operands:
        if not _is_c(operand):
            break
    else:
        return None
    for turn in range(ndim):
        axis, place, has_objection = ndim - 1 - turn if joined == ELEMENTWISE else turn, turn, False
        for earlier in reversed(range(turn)):
            agreed = place
            for operand in operands:
                own = _step(operand, axis, ndim, joined)
                other = _step(operand, order[earlier], ndim, joined)
                if own != NO_OPINION and other != NO_OPINION:
                    has_objection = own >= other if joined == ELEMENTWISE else own <= other
                    agreed = earlier
                    if has_objection:
                        break
            if has_objection:
                break
            place = agreed
        for earlier in range(turn, place, -1):
            order[earlier], is_reordered = order[earlier - 1], True
        order[place] = axis
    if not is_reordered:
        return None
    return [order[ndim - 1 - turn if joined == ELEMENTWISE else turn] for turn in range(ndim)]


cpdef list copied_order(array):
    """That of `np.array(array)`, which sorts the axes by stride."""
    if _is_c(array):
        return None
    return [a for _, a in sorted([(-abs(s), a) for a, s in enumerate(array.strides)])]


cdef list _reduced_order(array, bint is_in_place):
    """As NumPy's reductions do, which may work on a copy. Bools never need one."""
    if not _is_array(array) or not size_of(array) or _is_c(array):
        return None
    if not is_in_place and _dtype_of(array).kind != b"b":
        order = copied_order(array)
        # Only the ranks of its strides count.
        ranks = [len(order) - order.index(axis) for axis in range(len(order))]
        array = view(array, array.shape, tuple(ranks))
    return _vote((array,), array.ndim, ELEMENTWISE)
