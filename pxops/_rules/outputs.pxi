# The arrays that results go to: new ones, or `out=` and what it must be.

cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to the dtype.
    object PyArray_Zeros(int, const npy_intp*, DType, int)

# From this size malloc may take fresh pages.
cdef Py_ssize_t _MAPPED_BYTES = 128 << 10
# The most of an expansion that may be set if it starts as zeros, on fresh pages and on others.
cdef double _SET_IN_FRESH = 0.75, _SET_IN_REUSED = 1 / 16.0


cdef ndarray new_zeros(int ndim, const npy_intp* shape, DType dtype):
    Py_INCREF(dtype)
    return <ndarray>PyArray_Zeros(ndim, shape, dtype, 0)


cdef _writable(CallBase call, out):
    if not _is_array(out):
        raise TypeError(f"{call}: out must be an array, got {type(out).__name__}")
    if isinstance(out, ndarray):
        if not call.is_on_host:
            raise TypeError(f"{call}: out is on the host, and other arguments are on a GPU")
        if not cnp.PyArray_ISWRITEABLE(<ndarray>out):
            raise ValueError(f"{call}: out is read-only")
    if _overlaps_itself(out):
        raise ValueError(f"{call}: out overlaps itself (shape {out.shape}, strides {out.strides})")
    return out


cdef int _check_output(CallBase call, out, const Dims* shape, DType dtype) except -1:
    cdef Dims own
    read_dims(&own, _writable(call, out))
    if not _are_equal(&own, shape):
        refuse_shape(call, "out", shape_of(out), _as_tuple(shape.ndim, shape.lengths))
    seen = _dtype_of(out)
    if seen is not dtype and seen != dtype:
        raise TypeError(f"{call}: out has dtype {_shown(seen)}, expected {_shown(dtype)}")
    return 0


cdef _new(CallBase call, const Dims* shape, DType dtype, list order):
    cdef npy_intp[MAX_AXES] strides
    cdef size_t step = dtype.itemsize
    cdef ndarray array
    cdef int axis
    if order is None or not _size(shape):
        array = new_array(shape.ndim, shape.lengths, dtype)
    else:
        for axis in reversed(order):
            strides[axis] = step
            step *= shape.lengths[axis]
        array = new_array(shape.ndim, shape.lengths, dtype, strides)
    if _size(shape) * dtype.itemsize >= PREFAULTED_BYTES:
        call.backend.prefault(array)
    return array


cdef inline int _require_movable(CallBase call, out, DType dtype) except -1:
    cdef Kind kind = kind_of(dtype)
    if kind == NO_KERNEL or (kind == OPAQUE and not call.is_on_host):
        raise NoKernel(dtype)
    if dtype.type_num == cnp.NPY_VOID and isinstance(out, ndarray) and has_gaps(dtype):
        # Unless its memory was made for this dtype, other fields may lie in the gaps.
        owner = out if out.base is None else out.base
        if not (type(owner) is ndarray and owner.flags.owndata and owner.dtype == dtype):
            raise NoKernel("a view of records with gaps")
    return 0


cdef _output(CallBase call, out, const Dims* shape, DType dtype, list order):
    if out is not None:
        _check_output(call, out, shape, dtype)
    _require_movable(call, out, dtype)
    if out is not None:
        return out
    if call.is_on_host:
        return _new(call, shape, dtype, order)
    return call.backend.empty(_as_tuple(shape.ndim, shape.lengths), dtype, order)


cpdef output(CallBase call, out, shaped, like, list order=None):
    """The array for a kernel to write: `out` if it is fit, or a new one for None."""
    cdef DType dtype = _dtype_of(like)
    cdef Dims shape
    if out is None and not call.is_on_host:
        # The very lengths, since a device's back end knows those that follow a mask's count.
        _require_movable(call, out, dtype)
        return call.backend.empty(shape_of(shaped), dtype, order)
    read_dims(&shape, shaped)
    return _output(call, out, &shape, dtype, order)


cpdef void require_output(CallBase call, out, shaped, like) except *:
    """As `output`, for a kernel that makes its own array."""
    if out is None:
        _require_movable(call, out, _dtype_of(like))
    else:
        output(call, out, shaped, like)


def selection_output(CallBase call, out, PackedMask bits, shaped, size, like, /):
    """With an element for each that is selected, unless there is a `size`."""
    cdef Dims shape
    length = selected(bits, shaped) if size is None else size
    if not call.is_on_host:
        return output(call, out, (length,), like)
    shape.ndim, shape.lengths, shape.own[0] = 1, shape.own, length
    return _output(call, out, &shape, _dtype_of(like), None)


def expansion_output(CallBase call, out, PackedMask bits, shaped, like, fill=None, /):
    """The result of an expansion over `fill`, and the background to give with it.

    A new one that stays mostly zero is its own background, so that its pages are left untouched.
    Unless they are fresh, the allocator has to zero them first, which pays only if few are set.
    """
    cdef Dims shape
    cdef DType dtype = _dtype_of(like)
    if out is None and call.is_on_host and kind_of(dtype):
        read_dims(&shape, shaped)
        size = _size(&shape) * <double>dtype.itemsize
        share = _SET_IN_FRESH if size >= <int>FRESH_BYTES else _SET_IN_REUSED
        if size >= _MAPPED_BYTES and bits.host_count <= share * bits.size:
            is_zero = fill is None or (fill.size == 1 and not any(fill.tobytes()))
            if is_zero and (<object>bits).spares_pages(size):
                zeros = new_zeros(shape.ndim, shape.lengths, dtype)
                return zeros, zeros
    return output(call, out, shaped, like), fill


def elementwise_output(CallBase call, out, shaped, DType dtype, condition, x, y, /):
    """Laid out as NumPy's iterator would."""
    cdef Dims shape
    read_dims(&shape, shaped)
    if isinstance(out, ndarray) and not cnp.PyArray_ISNOTSWAPPED(<ndarray>out):
        # Promotion gives the native byte order, and `out=x` has x's.
        if native(out.dtype) == dtype and out.dtype in (_dtype_of(x), _dtype_of(y)):
            dtype = out.dtype
    order = _vote((condition, x, y), shape.ndim, ELEMENTWISE) if shape.ndim > 1 else None
    return _output(call, out, &shape, dtype, order)


def joined_output(CallBase call, out, tuple pieces, axis, bint is_stack, dtype, casting, /):
    """In the dtype and order of `np.concatenate` and `np.stack`."""
    cdef Dims shape
    dtype = joined_dtype(call, pieces, out, dtype, casting)
    _join_dims(call, &shape, pieces, axis, is_stack)
    order = _vote(pieces, shape.ndim, axis) if shape.ndim > 1 + is_stack else None
    return _output(call, out, &shape, <DType>dtype, order)


cpdef tuple outputs(CallBase call, out, tuple shapes, DType dtype, needs):
    """As `output` for several results, with None for those that are not needed."""
    cdef tuple flags = wanted(call, needs, len(shapes))
    cdef list results = [None] * len(shapes), written
    cdef Py_ssize_t index
    cdef Dims shape
    if out is not None:
        if not isinstance(out, (list, tuple)):
            raise TypeError(
                f"{call}: out must be a list or tuple with an array or None for each result, got "
                f"{type(out).__name__}"
            )
        if len(out) != len(shapes):
            raise ValueError(f"{call}: out has {len(out)} entries for {len(shapes)} results")
        written = []
        for index in range(len(shapes)):
            if flags[index] and out[index] is not None:
                read_dims(&shape, shapes[index])
                _check_output(call, out[index], &shape, dtype)
                results[index] = out[index]
                if size_of(shapes[index]):
                    written.append(out[index])
        if _any_overlap(written):
            raise ValueError(f"{call}: the arrays in out overlap each other")
    for index in range(len(shapes)):
        _require_movable(call, results[index], dtype)
        if flags[index] and results[index] is None:
            results[index] = output(call, None, shapes[index], dtype)
    return tuple(results)


def slice_outputs(CallBase call, out, array, int axis, needs, /):
    """One for each slice of `array` along `axis`."""
    cdef Dims whole, own
    read_dims(&whole, array)
    for other in range(whole.ndim - 1):
        own.own[other] = whole.lengths[other + (other >= axis)]
    if out is None and needs is None and _size(&whole) >= MANY:
        count = whole.lengths[axis]
        require_memory(call, count, _size(&whole) // count * <object>_dtype_of(array).itemsize)
    own.ndim, own.lengths, dtype = whole.ndim - 1, own.own, _dtype_of(array)
    if out is None and needs is None and whole.lengths[axis]:
        return tuple([_output(call, None, &own, dtype, None) for _ in range(whole.lengths[axis])])
    shapes = (_as_tuple(own.ndim, own.own),) * whole.lengths[axis]
    return outputs(call, out, shapes, dtype, needs)


def reduction_output(CallBase call, array, axis, bint keepdims, dtype, bint is_in_place=False, /):
    """A new result laid out as NumPy's, and the same with the reduced axes kept at length 1."""
    if axis is not None and not isinstance(axis, tuple):
        # NumPy takes no other sequence.
        axis = integer(call, "axis", axis)
    cdef tuple shape = shape_of(array), counted = reduced_axes(call, len(shape), axis)
    cdef list kept = [a for a in range(len(shape)) if keepdims or a not in counted]
    cdef list reduced = [1 if a in counted else shape[a] for a in range(len(shape))]
    cdef list order = _reduced_order(array, is_in_place) if len(kept) > 1 else None
    if order is not None:
        order = [kept.index(a) for a in order if a in kept]
    result = output(call, None, tuple([reduced[a] for a in kept]), dtype, order)
    steps = result.strides
    strides = [steps[kept.index(a)] if a in kept else 0 for a in range(len(shape))]
    return result, view(result, tuple(reduced), tuple(strides))


cpdef listed(out):
    """The arrays in an `out=` or a result, of which there may be several."""
    return out if isinstance(out, (list, tuple)) else (out,)


cdef _safe_from(CallBase call, out, operand, bint in_place):
    """`operand`, or a copy of it if writing `out` could change it.

    With `in_place`, each element is read before its own place is written, so `out` may be the
    operand itself.
    """
    if not _is_array(operand):
        return operand
    for array in listed(out):
        if not _is_array(array) or (in_place and _are_same_elements(operand, array)):
            continue
        if _overlap(operand, array):
            if not kind_of(_dtype_of(operand)):
                return operand.copy()
            small = compact(operand)
            copy = output(call, None, small, _dtype_of(small))
            call.backend.copy(small, copy)
            return _broadcast_like(copy, operand)
    return operand


cpdef delivered(CallBase call, result, out):
    """What NumPy or another library made, moved into `out` by that one's own assignment."""
    cdef Dims shape
    if out is None or result is None:
        return result
    if isinstance(result, tuple):
        if not isinstance(out, (list, tuple)) or len(out) != len(result):
            raise ValueError(f"{call}: out must have an array or None for each result")
        return tuple([delivered(call, own, to) for own, to in zip(result, out)])
    if _kinds_of(result) & ARRAY_LIKE:
        array, lost, _ = meaning(result)
        loses_gaps = np.ma.is_masked(array) and not hasattr(out, "mask")
        if loses_gaps or (lost and not meaning(out).lost):
            raise TypeError(refusal(call, "the result for a plain out", result, lost))
    if is_custom(out) and not isinstance(out, ndarray):
        require_shape(call, "out", np.shape(out), np.shape(result))
    else:
        read_dims(&shape, np.shape(result))
        # A total of objects is no array.
        _check_output(call, out, &shape, getattr(result, "dtype", np.dtype(object)))
    out[...] = result
    return out
