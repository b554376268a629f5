# How much a call gives the kernels to do, in elements, from array headers and a few bytes of its
# mask. Every call in the process pays for these, so they touch no reference count.

cdef enum:
    # The call is not of a kind that the kernels do.
    OTHER = -1
    # NumPy passes over this many bools in the time that it takes to move a selected element.
    SKIPPED_PER_MOVE = 16
    PROBES = 64
    # With more pieces than this, it is their mean size that has to pay for looking at each.
    FEW_PIECES = 16


cdef inline Py_ssize_t _size(PyObject* array) noexcept:
    cdef Py_ssize_t size = 1
    if not PyArray_Check(array):
        return OTHER
    for axis in range(PyArray_NDIM(<Array*>array)):
        size *= PyArray_DIMS(<Array*>array)[axis]
    return size


cdef inline bint _is_mask(PyObject* item) noexcept:
    if PyLong_CheckExact(item) or PySlice_Check(item) or not PyArray_Check(item):
        return False
    return PyArray_TYPE(<Array*>item) == cnp.NPY_BOOL and PyArray_NDIM(<Array*>item) > 0


cdef Py_ssize_t _work_under(PyObject* mask, Py_ssize_t size, Py_ssize_t gate) noexcept:
    """For a mask over `size` elements. NumPy is quick where it selects next to nothing."""
    cdef Py_ssize_t length, hits = 0, probes, step
    if size < gate or not _is_mask(mask) or not PyArray_ISONESEGMENT(<Array*>mask):
        return size
    length = _size(mask)
    probes = min(length, PROBES)
    if not probes:
        return 0
    # An odd step does not stay in one column of the usual shapes.
    step = (length // probes - 1) | 1
    for probe in range(probes):
        hits += PyArray_BYTES(<Array*>mask)[probe * step] != 0
    return min(size, size // probes * hits + length // SKIPPED_PER_MOVE)


cdef inline bint _is_integer(PyObject* item) noexcept:
    return PyLong_CheckExact(item) or PyObject_TypeCheck(item, &PyIntegerArrType_Type)


cdef Py_ssize_t _sliced_length(PyObject* item, Py_ssize_t length) noexcept:
    cdef Py_ssize_t start, stop, step
    cdef PySliceObject* parts = <PySliceObject*>item
    cdef PyObject** ends = [parts.start, parts.stop, parts.step]
    for end in ends[:3]:
        if end != Py_None and not _is_integer(end):
            return OTHER
    if PySlice_Unpack(item, &start, &stop, &step) < 0:
        PyErr_Clear()
        return OTHER
    return PySlice_AdjustIndices(length, &start, &stop, step)


cdef Py_ssize_t _indexing_work(PyObject* array, PyObject* key, Py_ssize_t gate) noexcept:
    """For a key of one mask among integers, slices, None and an ellipsis."""
    cdef bint is_tuple = PyTuple_CheckExact(key)
    cdef PyObject** items = PySequence_Fast_ITEMS(key) if is_tuple else &key
    cdef Py_ssize_t count = PySequence_Fast_GET_SIZE(key) if is_tuple else 1, size = 1, length
    cdef Py_ssize_t ndim = PyArray_NDIM(<Array*>array), spare = ndim, axis = 0, covered
    cdef PyObject* mask = NULL
    for item in items[:count]:
        if _is_mask(item):
            if mask:
                return OTHER
            mask, spare = item, spare - PyArray_NDIM(<Array*>item)
        elif item != Py_None and item != Py_Ellipsis:
            spare -= 1
    if not mask or spare < 0:
        return OTHER
    for item in items[:count]:
        if item == mask or item == Py_Ellipsis:
            covered = PyArray_NDIM(<Array*>mask) if item == mask else spare
            spare -= covered if item == Py_Ellipsis else 0
            size *= PyArray_MultiplyList(PyArray_DIMS(<Array*>array) + axis, covered)
            axis += covered
        elif PySlice_Check(item):
            length = _sliced_length(item, PyArray_DIMS(<Array*>array)[axis])
            if length == OTHER:
                return OTHER
            size, axis = size * length, axis + 1
        elif _is_integer(item):
            axis += 1
        elif item != Py_None:
            return OTHER
    size *= PyArray_MultiplyList(PyArray_DIMS(<Array*>array) + axis, ndim - axis)
    return _work_under(mask, size, gate)


cdef Py_ssize_t _broadcast_size(PyObject** items, Py_ssize_t count) noexcept:
    cdef Py_ssize_t longest, back = 0, ndim = 1
    cdef double size = 1
    while back < ndim:
        longest, back = 1, back + 1
        for item in items[:count]:
            if PyArray_Check(item) and PyArray_NDIM(<Array*>item) >= back:
                own = PyArray_NDIM(<Array*>item)
                longest = max(longest, PyArray_DIMS(<Array*>item)[own - back])
                ndim = max(ndim, own)
        size *= longest
    return <Py_ssize_t>size if size < PY_SSIZE_T_MAX // 2 else OTHER


cdef Py_ssize_t _joining_work(PyObject* pieces) noexcept:
    """From the first few and the last, so that a long list costs no more than a short one."""
    cdef Py_ssize_t count, size = 0
    if not PyTuple_CheckExact(pieces) and not PyList_CheckExact(pieces):
        return OTHER
    count = PySequence_Fast_GET_SIZE(pieces)
    for index in range(min(count, FEW_PIECES)):
        # Without the GIL, another thread may be shortening the list.
        piece = PySequence_GetItem(pieces, index if index < FEW_PIECES - 1 else count - 1)
        if not piece:
            PyErr_Clear()
            return OTHER
        size += min(max(_size(piece), 0), PY_SSIZE_T_MAX // (2 * FEW_PIECES))
        Py_XDECREF(piece)
    return size


cdef inline Py_ssize_t _function_work(Kind kind, PyObject** items, Py_ssize_t count) noexcept:
    """`items` has the values of keywords too."""
    cdef Py_ssize_t gate = hooks[<int>kind].gate
    if not count:
        return OTHER
    if kind == CONCATENATE:
        return _joining_work(items[0])
    if kind == WHERE and count == 3:
        return _broadcast_size(items, count)
    if kind == COPYTO:
        for index in range(2, count):
            if _is_mask(items[index]):
                return _work_under(items[index], _size(items[0]), gate)
        return OTHER
    if kind == WHERE or kind == EXTRACT:
        return _work_under(items[0], _size(items[0]), gate)
    if kind == COUNT_NONZERO and _is_mask(items[0]) and (count == 1 or items[1] == Py_None):
        return _size(items[0]) // SKIPPED_PER_MOVE
    return _size(items[0])
