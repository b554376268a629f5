# The cost model: how many nanoseconds the kernels would save on a call, from the arrays' headers
# and a few bytes of its mask. Every call in the process pays for this, so it counts no references.
# `python benchmarks/patched_calls.py` shows where a figure is wrong.

cdef enum:
    # What it costs to decide and plan a call in Python, with a margin. A call is taken over if it
    # saves this much, and as a rule has at least as many elements.
    FIXED_COST = 32768
    # The saving of a call that the kernels do not do.
    OTHER = -1
    # A mask is probed once for so many elements, within limits.
    PROBED_EVERY = 1024
    LEAST_PROBES = 64
    MOST_PROBES = 1024
    # So many probes may find the start of a run by luck, in a mask that has next to none.
    LUCKY_STARTS = 1
    # Awkwardness: a value that is strided, cast or broadcast, an array that is strided or written
    # in odd widths, and an operand that lies in another order than the array.
    STAGED = 1
    SCATTERED = 2
    CROSSED = 3


# NumPy's time less ours, with a margin.
cdef struct Rates:
    # For each element, or each row if an element of the mask covers several that lie side by side.
    double element, row
    # For each of those that is selected, and each run of them.
    double selected, run
    # For each element unless the array is in C order, and each selected one times the awkwardness.
    double disordered, awkward


# NumPy scans a mask for runs, and copies each by a call.
cdef Rates READING = Rates(0.1, 0, 0.2, 12, 0.1, 0)
cdef Rates WRITING = Rates(0.05, 0, -0.3, 10, 0.3, -1.4)
cdef Rates COPYING = Rates(0.05, 3, -0.4, 9, 0, -2)
# It lists the indices of a mask over some axes, for `INDEXED`, and visits only what they select.
cdef Rates READING_PART = Rates(-0.06, -0.4, -0.08, 0, 0, -0.35)
cdef Rates WRITING_PART = Rates(-0.5, -1, -1, 0, -0.2, -1.5)
cdef Rates INDEXED = Rates(1.2, 0, 5, 10, 0, 0)
# It tests every element, by a branch that is missed at each end of a run.
cdef Rates CHOOSING = Rates(0, 3, 0, 6, 0, 0)
cdef double CHOSEN_ELEMENT = 0.4
cdef double AWKWARD_CHOICE = -0.3
cdef Rates UNRAVELLING = Rates(1, 0, -1.8, 4, 0.5, -0.25)
# Likewise, after a copy in C order.
cdef Rates PUTTING = Rates(0.4, 0, -0.3, 8, 1.5, -1.4)
cdef Rates PLACING = Rates(0.4, 0, 1, 8, 1.5, -1.7)
# It passes quickly over false bools of one axis, and takes by index from a copy in C order.
cdef Rates LISTING = Rates(0.08, 0, 0.4, 2, 0.6, 0)
cdef Rates TAKING = Rates(-0.2, -0.2, 1, 0, 0.5, 0)


# The same for a call by integer indices.
cdef struct Picking:
    # For each place that they name, each further array of them, and each place that is a row.
    double place, array, row
    # For each element, each of its bytes, and each element of a row that is not dense.
    double element, byte, strided
    # For each place, or each such element, in an array beyond the cache.
    double uncached


# NumPy's loop for one array of intp is as fast as ours, so only our threads gain on it.
cdef Picking GATHERING = Picking(0.3, 2.5, 5, 0, 0.006, -0.5, 1.5)
cdef Picking SCATTERING = Picking(-3, 5, 9, 0, 0, -4, 0)
cdef Picking ACCUMULATING = Picking(0, 0, 0, 4, 0, 0, 0)
cdef Picking TAKING_BY_INDEX = Picking(0.15, 2.5, 1, 0, 0.006, -3, 0.8)
# What a single element costs more where there is only one thread.
cdef double ALONE = 1.2
# Indices that NumPy must convert count as this share of a further array.
cdef double CONVERTED = 0.25
# For each element of an array that `take` first copies into C order.
cdef double COPIED = 0.7
cdef Py_ssize_t DISTANT_PICKS_BYTES = 24 << 20
# Converting a longer list takes most of the call, whoever does the rest.
cdef Py_ssize_t MOST_LISTED = 64
LONGEST_LIST = MOST_LISTED

# An awkward operand costs as if this share more were selected.
cdef double AWKWARD_SHARE = 0.125
# For an element of a condition that NumPy lists and is not bool, a record, and other odd widths.
cdef double NOT_BOOL = 2
cdef double RECORD = 2
cdef double ODD_WIDTH = -1
# What our threads save on a byte that NumPy too copies or counts in bulk.
cdef double BULK_BYTE = 0.006
# An operand smaller than this stays in the cache, so its layout does not matter.
cdef Py_ssize_t CACHED = 4096
# NumPy joins rows shorter than this an element at a time.
cdef Py_ssize_t SHORT_ROW = 16
cdef double SHORT_ROW_ELEMENT = 0.5
# What a piece of a join costs us, and an element of an awkward one.
cdef double PIECE = 4000
cdef double AWKWARD_PIECE_ELEMENT = -0.6
# Past these, a join is looked at only while it gains.
cdef Py_ssize_t FEW_PIECES = 32
# Beyond any memory. NumPy has its own errors for such results.
cdef double MOST_ELEMENTS = 1e13


# `size` elements of an array under a mask, whose first axis is the array's axis `first`.
cdef struct Masked:
    Array* array
    PyObject* mask
    Py_ssize_t size
    int first, awkward
    # The nanoseconds saved on each element beyond the rates.
    double bonus


# `places` rows of `row` elements, by so many further `arrays` of indices.
cdef struct Picked:
    Array* array
    double places, row, arrays
    bint is_strided


cdef inline Py_ssize_t _elements(Array* array) noexcept:
    cdef Py_ssize_t size = 1
    for axis in range(PyArray_NDIM(array)):
        size *= PyArray_DIMS(array)[axis]
    return size


cdef inline Py_ssize_t _size(PyObject* item) noexcept:
    return _elements(<Array*>item) if PyArray_Check(item) else OTHER


cdef inline bint _is_mask(PyObject* item) noexcept:
    if PyLong_CheckExact(item) or PySlice_Check(item) or not PyArray_Check(item):
        return False
    return PyArray_TYPE(<Array*>item) == cnp.NPY_BOOL and PyArray_NDIM(<Array*>item) > 0


cdef inline Py_ssize_t _within(double size, double saving) noexcept:
    return <Py_ssize_t>min(size, max(saving, 0)) if 0 <= size < MOST_ELEMENTS else OTHER


cdef inline Py_ssize_t _step(Array* array, int axis) noexcept:
    """The bytes between neighbours along it, and the most there is if it has none."""
    cdef Py_ssize_t step = PyArray_STRIDES(array)[axis] if PyArray_DIMS(array)[axis] > 1 else 0
    return max(step, -step) or PY_SSIZE_T_MAX


cdef int _fastest(Array* array) noexcept:
    """The axis along which its memory runs, or 0."""
    cdef int best = 0, axis
    for axis in range(1, PyArray_NDIM(array)):
        if _step(array, axis) <= _step(array, best):
            best = axis
    return best


cdef int _awkwardness(PyObject* item, Array* beside, bint is_value) noexcept:
    cdef Array* own = <Array*>item
    if not item or _size(item) < CACHED:
        return 0
    if PyArray_NDIM(own) == PyArray_NDIM(beside) and _fastest(own) != _fastest(beside):
        return CROSSED
    is_cast = is_value and PyArray_TYPE(own) != PyArray_TYPE(beside)
    return STAGED * (is_cast or PyArray_STRIDES(own)[_fastest(own)] != PyArray_ITEMSIZE(own))


cdef (double, double) _probed(Array* mask) noexcept:
    """The shares of its elements that are true, and that start a run."""
    cdef uint64_t state = 0
    cdef Py_ssize_t hits = 0, starts = 0, index, back = 0, last = PyArray_ITEMSIZE(mask) - 1
    cdef int fastest = _fastest(mask)
    cdef Py_ssize_t probes = min(LEAST_PROBES + _size(<PyObject*>mask) // PROBED_EVERY, MOST_PROBES)
    cdef char* place
    # Scattered by Knuth's generator, since even steps would keep time with a pattern.
    for _ in range(probes):
        place = PyArray_BYTES(mask)
        for axis in range(PyArray_NDIM(mask)):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            index = <Py_ssize_t>((state >> 32) / 4294967296.0 * PyArray_DIMS(mask)[axis])
            place += index * PyArray_STRIDES(mask)[axis]
            if axis == fastest and PyArray_DIMS(mask)[axis] > 1:
                back = PyArray_STRIDES(mask)[axis] * (1 if index else -1)
        # A number that is not zero seldom has zero bytes at both ends.
        if place[0] | place[last]:
            hits, starts = hits + 1, starts + (place[-back] | place[last - back] == 0)
    return hits / <double>probes, max(starts - LUCKY_STARTS, 0) / <double>probes


cdef Py_ssize_t _saving_under(Masked job, Rates rates, PyObject* value, bint is_indexed) noexcept:
    cdef Array* x = job.array
    cdef Array* mask = <Array*>job.mask
    cdef Py_ssize_t length = _size(job.mask), width = PyArray_ITEMSIZE(x), step = PY_SSIZE_T_MAX
    if job.size < FIXED_COST or length < 1 or not PyArray_NDIM(x) or not PyArray_ITEMSIZE(mask):
        return _within(job.size, 0)
    for axis in range(max(-job.first, 0), min(PyArray_NDIM(mask), PyArray_NDIM(x) - job.first)):
        if PyArray_DIMS(mask)[axis] > 1:
            step = min(step, _step(x, job.first + axis))
    cdef double row = max(min(step / <double>_step(x, _fastest(x)), job.size / <double>length), 1)
    cdef bint is_odd = width not in (1, 2, 4, 8, 16)
    job.awkward += SCATTERED * (_awkwardness(<PyObject*>x, x, False) + (is_odd and value != NULL))
    job.awkward += CROSSED * (not is_indexed and _awkwardness(job.mask, x, False) == CROSSED)
    job.awkward += _awkwardness(value, x, True)
    cdef double share, runs, each, listing
    share, runs = _probed(mask)
    each = (rates.row if row > 1 else rates.element) + share * rates.selected + runs * rates.run
    each = each / row + job.bonus + rates.disordered * (not PyArray_IS_C_CONTIGUOUS(x))
    each += rates.awkward * job.awkward * (share + AWKWARD_SHARE)
    each += share * BULK_BYTE * width * (not value and (row > 1 or not is_indexed))
    each += share * (RECORD if PyArray_TYPE(x) == cnp.NPY_VOID else ODD_WIDTH * is_odd / row)
    listing = is_indexed * (INDEXED.element + share * INDEXED.selected + runs * INDEXED.run)
    listing += NOT_BOOL * (not value and not _is_mask(job.mask))
    return _within(job.size, job.size * each + length * listing)


cdef inline bint _scatters_across(PyObject* array, PyObject* values) noexcept:
    """Values for the selected places go in C order, whatever the order of the array."""
    return _size(values) > 1 and _fastest(<Array*>array) < PyArray_NDIM(<Array*>array) - 1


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


cdef inline Py_ssize_t _count_of(PyObject* indices) noexcept:
    """How many integers an array with axes has, or at a guess a short list. Otherwise 0."""
    cdef Array* own = <Array*>indices
    if PyList_CheckExact(indices):
        count = PySequence_Fast_GET_SIZE(indices)
        return count * (count <= MOST_LISTED)
    if PyArray_Check(indices) and cnp.NPY_BYTE <= PyArray_TYPE(own) <= cnp.NPY_ULONGLONG:
        return _elements(own) if PyArray_NDIM(own) else 0
    return 0


cdef inline double _conversion(PyObject* indices) noexcept:
    return CONVERTED * (PyArray_Check(indices) and PyArray_ITEMSIZE(<Array*>indices) != 8)


cdef inline bint _has_array(PyObject* key) noexcept:
    """Or a list. Of what NumPy takes as an index, only those can be assigned to."""
    cdef bint is_tuple = PyTuple_CheckExact(key)
    for index in range(PySequence_Fast_GET_SIZE(key) if is_tuple else 1):
        slots = Py_TYPE(PyTuple_GET_ITEM(key, index) if is_tuple else key).tp_as_mapping
        if slots and slots.mp_ass_subscript:
            return True
    return False


cdef inline bint _may_reach(Array* array, PyObject* key, Py_ssize_t least) noexcept:
    """Whether the key may name so many elements, by a bound that costs a loop next to nothing."""
    cdef bint is_tuple = PyTuple_CheckExact(key), is_in_step = True
    cdef Py_ssize_t axis = 0, count
    # If it wraps round, NumPy refuses the call or merely keeps it.
    cdef size_t most = 1
    for index in range(PySequence_Fast_GET_SIZE(key) if is_tuple else 1):
        item = PyTuple_GET_ITEM(key, index) if is_tuple else key
        count = 0 if PySlice_Check(item) else 1 if PyLong_CheckExact(item) else _count_of(item)
        # After a mask, None or an ellipsis, all further axes count whole.
        is_in_step = is_in_step and axis < PyArray_NDIM(array) and (count or PySlice_Check(item))
        count = count or (PyArray_DIMS(array)[axis] if is_in_step else 1)
        most, axis = most * count, axis + is_in_step
    for axis in range(axis, PyArray_NDIM(array)):
        most *= PyArray_DIMS(array)[axis]
    return most >= <size_t>least


cdef Py_ssize_t _saving_by(
    Picked job, const Picking* rates, PyObject* value, double saving
) noexcept:
    """On top of a `saving` that the rates do not cover."""
    cdef double width = PyArray_ITEMSIZE(job.array), size = job.places * job.row
    cdef double weight = max(size * max(rates.element, 1), saving)
    saving += job.places * (rates.place + job.arrays * rates.array)
    if job.row > 1:
        saving += job.places * rates.row
        if value and _size(value) > 1:
            job.is_strided |= _size(value) not in (job.row, size)
            job.is_strided |= _awkwardness(value, job.array, True) > 0
    if _size(<PyObject*>job.array) * width >= DISTANT_PICKS_BYTES:
        saving += rates.uncached * (size if job.is_strided else job.places)
    saving += size * (rates.element + width * rates.byte + job.is_strided * rates.strided)
    if saving >= FIXED_COST and job.row == 1 and get_limit() == 1:
        saving -= ALONE * job.places
    return _within(weight, saving)


cdef Py_ssize_t _indexing_saving(
    PyObject* array, PyObject* key, PyObject* value, const Picking* rates
) noexcept:
    """For a key of one mask or of indices, among integers, slices, None and an ellipsis."""
    cdef bint is_tuple = PyTuple_CheckExact(key), is_strided = False
    cdef PyObject** items = PySequence_Fast_ITEMS(key) if is_tuple else &key
    cdef Py_ssize_t count = PySequence_Fast_GET_SIZE(key) if is_tuple else 1, size = 1, length
    cdef Py_ssize_t ndim = PyArray_NDIM(<Array*>array), spare = ndim, axis = 0, covered, places = 0
    cdef PyObject* mask = NULL
    cdef cnp.npy_intp* lengths = PyArray_DIMS(<Array*>array)
    cdef int first = 0, skips = 0, fastest = _fastest(<Array*>array)
    cdef double arrays = -1
    for item in items[:count]:
        if _is_mask(item):
            if mask:
                return OTHER
            mask, spare = item, spare - PyArray_NDIM(<Array*>item)
        elif item != Py_None and item != Py_Ellipsis:
            spare -= 1
    if spare < 0:
        return OTHER
    for item in items[:count]:
        if item == mask or item == Py_Ellipsis:
            covered = PyArray_NDIM(<Array*>mask) if item == mask else spare
            first = axis if item == mask else first
            spare = spare if item == mask else 0
            size *= PyArray_MultiplyList(lengths + axis, covered)
            axis += covered
        elif PySlice_Check(item) or _is_integer(item):
            length = _sliced_length(item, lengths[axis]) if PySlice_Check(item) else 1
            if length == OTHER:
                return OTHER
            # It may step over elements, or leave short rows.
            skips += axis == fastest and length < lengths[axis]
            size, axis = size * length, axis + 1
        elif not mask and (length := _count_of(item)):
            places, arrays = max(places, length), arrays + 1 + _conversion(item)
            is_strided, axis = is_strided or axis == fastest, axis + 1
        elif item != Py_None:
            return OTHER
    size *= PyArray_MultiplyList(lengths + axis, ndim - axis)
    if places:
        places = max(places, _broadcast_size(items, count))
        is_strided = size > 1 and (is_strided or skips or _awkwardness(array, <Array*>array, False))
        return _saving_by(Picked(<Array*>array, places, size, arrays, is_strided), rates, value, 0)
    if not mask or rates == &ACCUMULATING:
        return OTHER
    cdef Masked job = Masked(<Array*>array, mask, size, first, SCATTERED * skips, 0)
    cdef bint is_part = count > 1 or PyArray_NDIM(<Array*>mask) < ndim
    if not value:
        return _saving_under(job, READING_PART if is_part else READING, NULL, is_part)
    job.awkward += CROSSED * _scatters_across(array, value)
    return _saving_under(job, WRITING_PART if is_part else WRITING, value, is_part)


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
    return _within(size, size)


cdef Py_ssize_t _joining_saving(PyObject* pieces, bint is_inner_axis) noexcept:
    cdef double size = 0, saving = 0, rate
    cdef PyObject* first = NULL
    if not PyTuple_CheckExact(pieces) and not PyList_CheckExact(pieces):
        return OTHER
    for index in range(PySequence_Fast_GET_SIZE(pieces)):
        # Without the GIL, another thread may be shortening the list.
        piece = PySequence_GetItem(pieces, index) if index < FEW_PIECES or saving > 0 else NULL
        if not piece:
            PyErr_Clear()
            break
        array, length, saving = <Array*>piece, _size(piece), saving - PIECE
        if length >= CACHED:
            first = first if first else Py_NewRef(piece)
            rate = BULK_BYTE * PyArray_ITEMSIZE(array)
            if _awkwardness(piece, <Array*>first, True):
                rate = AWKWARD_PIECE_ELEMENT
            elif is_inner_axis and PyArray_IS_C_CONTIGUOUS(array):
                row = PyArray_DIMS(array)[PyArray_NDIM(array) - 1]
                rate += SHORT_ROW_ELEMENT * (row < SHORT_ROW)
            rate += RECORD * (PyArray_TYPE(array) == cnp.NPY_VOID)
            size, saving = size + length, saving + rate * length
        Py_XDECREF(piece)
    Py_XDECREF(first)
    return _within(size, saving)


cdef inline Py_ssize_t _taking_saving(Array* x, PyObject** rest, Py_ssize_t count) noexcept:
    """The first integer after the indices is taken for the axis."""
    cdef Picked job = Picked(x, _count_of(rest[0]), 1, 0, not PyArray_IS_C_CONTIGUOUS(x))
    cdef int is_huge
    for item in rest[1:count]:
        if PyLong_CheckExact(item):
            axis = PyLong_AsLongAndOverflow(item, &is_huge)
            axis += PyArray_NDIM(x) if axis < 0 else 0
            for own in range(PyArray_NDIM(x)):
                job.places *= PyArray_DIMS(x)[own] if own < axis else 1
                job.row *= PyArray_DIMS(x)[own] if own > axis else 1
            break
    if job.places * job.row < hooks[<int>TAKE].gate and not job.is_strided:
        return 0
    job.arrays = _conversion(rest[0])
    return _saving_by(job, &TAKING_BY_INDEX, NULL, COPIED * job.is_strided * _elements(x))


cdef Py_ssize_t _at_saving(PyObject* array, PyObject* key, PyObject* value) noexcept:
    """NumPy has a fast loop for one axis and one dtype, which also names its errors otherwise."""
    cdef int own = PyArray_TYPE(<Array*>array), theirs = own
    if PyArray_Check(value):
        theirs = PyArray_TYPE(<Array*>value) if PyArray_NDIM(<Array*>value) < 2 else -1
    elif PyLong_CheckExact(value) or PyFloat_CheckExact(value):
        theirs = cnp.NPY_INTP if PyLong_CheckExact(value) else cnp.NPY_DOUBLE
    is_small = not _may_reach(<Array*>array, key, hooks[<int>AT].gate // <int>ACCUMULATING.element)
    if is_small or (PyArray_NDIM(<Array*>array) == 1 and own == theirs):
        return OTHER
    return _indexing_saving(array, key, value, &ACCUMULATING)


cdef inline Py_ssize_t _saving(
    Kind kind, PyObject* first, PyObject** rest, Py_ssize_t count
) noexcept:
    """From a function's first argument and the rest, keywords' values too, or from a method's."""
    if NANSUM <= kind <= NANMAX or kind == REDUCE:
        return _reducing_saving(kind, first, rest, count)
    if kind == TAKE:
        return _taking_saving(<Array*>first, rest, count) if count else OTHER
    if kind == AT:
        return _at_saving(rest[0], rest[1], rest[2]) if count == 3 and _size(rest[0]) > 0 else OTHER
    if kind != PANDAS_TAKE:
        return _masking_saving(kind, first, rest, count)
    if count < 4 or _size(rest[0]) < 1:
        return OTHER
    if _size(rest[1]) < CACHED:
        # Whole long rows, or a few places of each short one: pandas' loops are as fast.
        return 0
    return _saving_by(Picked(<Array*>rest[0], _size(rest[2]), 1, 0, 0), &TAKING_BY_INDEX, NULL, 0)


cdef Py_ssize_t _masking_saving(
    Kind kind, PyObject* first, PyObject** rest, Py_ssize_t count
) noexcept:
    cdef PyObject* second = rest[0] if count else Py_None
    cdef PyObject* third = rest[1] if count > 1 else Py_None
    cdef Masked job = Masked(<Array*>first, second, _size(first), 0, 0, 0)
    if kind == CONCATENATE:
        return _joining_saving(first, PyLong_CheckExact(second) and PyObject_IsTrue(second))
    if kind == WHERE and count:
        size = _broadcast_size(rest - 1, 3) if count == 2 else OTHER
        if _size(second) < _size(third):
            second, third = third, second
        if size < FIXED_COST or job.size < 1:
            return _within(size, size * CHOSEN_ELEMENT)
        array = <Array*>(second if _size(second) == size else first)
        awkward = _awkwardness(second, array, False) + _awkwardness(third, array, True)
        extra_axes = PyArray_NDIM(array) - PyArray_NDIM(<Array*>first)
        job = Masked(array, first, size, extra_axes, 0, CHOSEN_ELEMENT + AWKWARD_CHOICE * awkward)
        return _saving_under(job, CHOOSING, third, False)
    if job.size < 0:
        return OTHER
    if kind == COPYTO:
        for item in rest[1:max(count, 1)]:
            if _is_mask(item):
                job.mask, job.first = item, PyArray_NDIM(job.array) - PyArray_NDIM(<Array*>item)
                job.awkward = STAGED * (1 < _size(second) < job.size)
                return _saving_under(job, COPYING, second, False)
        return OTHER
    if kind == WHERE or kind == NONZERO:
        job.mask, is_flat = first, PyArray_NDIM(job.array) < 2
        return _saving_under(job, LISTING if is_flat else UNRAVELLING, NULL, False)
    if kind == EXTRACT and _size(second) > 0:
        return _saving_under(Masked(<Array*>second, first, job.size, 0, 0, 0), LISTING, NULL, False)
    if kind == COMPRESS:
        # Unless the mask is as long as the array, take it to be over the first axis of its length.
        for axis in reversed(range(PyArray_NDIM(job.array))):
            job.first = axis if PyArray_DIMS(job.array)[axis] == _size(second) else job.first
        return _saving_under(job, LISTING if _size(second) == job.size else TAKING, NULL, False)
    if kind == PUTMASK or kind == PLACE:
        job.awkward = CROSSED * (kind == PLACE and _scatters_across(first, third))
        return _saving_under(job, PLACING if kind == PLACE else PUTTING, third, False)
    if kind == COUNT_NONZERO and second == Py_None and PyArray_TYPE(job.array) <= cnp.NPY_ULONGLONG:
        return _within(job.size, BULK_BYTE * job.size * PyArray_ITEMSIZE(job.array))
    return _within(job.size, job.size)


# NumPy's time less ours in a reduction: for each element, each run of its inner loop, and each
# result. Only an extreme, `any` and `all` have vector loops there, which may also stop early.
cdef struct ReducingRates:
    double element, run, result

cdef ReducingRates SKIPPING_NAN = ReducingRates(0.7, 12, -2)
cdef ReducingRates EXTREME = ReducingRates(-0.1, 14, -3)
cdef ReducingRates COUNTING = ReducingRates(0.15, 12, -1)
cdef ReducingRates TESTING = ReducingRates(-0.3, 14, -1)
# On an element of an extreme that is strided, or that comes from beyond the cache.
cdef double STRIDED_EXTREME = 1, DISTANT_EXTREME = 0.13
cdef Py_ssize_t DISTANT_BYTES = 16 << 20
cdef object ADD = np.add, OR = np.logical_or, AND = np.logical_and, FIRST_AXIS = 0


cdef bint _is_reduced(PyObject* axes, int axis, int ndim) noexcept:
    """Anything but an int or a tuple of them is taken to mean all."""
    cdef int overflows
    if PyLong_CheckExact(axes):
        return PyLong_AsLongAndOverflow(axes, &overflows) in (axis, axis - ndim)
    for index in range(PySequence_Fast_GET_SIZE(axes) if PyTuple_CheckExact(axes) else 0):
        item = PySequence_Fast_ITEMS(axes)[index]
        if not PyTuple_CheckExact(item) and _is_reduced(item, axis, ndim):
            return True
    return not PyTuple_CheckExact(axes)


cdef Py_ssize_t _reducing_saving(
    Kind kind, PyObject* first, PyObject** rest, Py_ssize_t count
) noexcept:
    cdef PyObject* axes = rest[0] if count else Py_None
    cdef ReducingRates rates = EXTREME if kind >= NANMIN else SKIPPING_NAN
    if kind == REDUCE:
        if not count or Py_TYPE(rest[0]) != <Type*>cnp.ndarray:
            return OTHER
        if first != <PyObject*>ADD and first != <PyObject*>OR and first != <PyObject*>AND:
            return OTHER
        rates = COUNTING if first == <PyObject*>ADD else TESTING
        first, axes = rest[0], rest[1] if count > 1 else <PyObject*>FIRST_AXIS
    cdef Array* x = <Array*>first
    cdef Py_ssize_t size = _size(first), results = 1, run = 1, end = PY_SSIZE_T_MAX
    if size < 0 or kind == REDUCE and PyArray_TYPE(x) != cnp.NPY_BOOL:
        return OTHER
    if kind != REDUCE and PyArray_TYPE(x) not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        return OTHER
    if size < FIXED_COST:
        return 0
    cdef int ndim = PyArray_NDIM(x), fastest = _fastest(x), axis
    cdef bint is_along = _is_reduced(axes, fastest, ndim)
    # A run goes through memory up to the first axis of the other kind.
    for axis in range(ndim):
        results *= 1 if _is_reduced(axes, axis, ndim) else PyArray_DIMS(x)[axis]
        end = end if _is_reduced(axes, axis, ndim) == is_along else min(end, _step(x, axis))
    for axis in range(ndim):
        run *= PyArray_DIMS(x)[axis] if axis == fastest or _step(x, axis) < end else 1
    if kind == NANMIN or kind == NANMAX:
        rates.element += STRIDED_EXTREME * (_step(x, fastest) > PyArray_ITEMSIZE(x))
        rates.element += DISTANT_EXTREME * (size * PyArray_ITEMSIZE(x) >= DISTANT_BYTES)
    return _within(size, size * rates.element + size // run * rates.run + results * rates.result)
