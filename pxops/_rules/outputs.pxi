# The arrays that results go to: new ones, or `out=` and what it must be.

cdef object _INDEX = np.dtype(np.intp)


cdef _writable(Call call, out):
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


cpdef void require_output(Call call, out, shaped, DType dtype) except *:
    require_shape(call, "out", _writable(call, out), shaped)
    own = _dtype_of(out)
    if own is not dtype and own != dtype:
        raise TypeError(f"{call}: out has dtype {_shown(own)}, expected {_shown(dtype)}")


cdef _empty(Call call, shaped, DType dtype, list order):
    cdef npy_intp[MAX_AXES] strides
    cdef size_t step = dtype.itemsize
    cdef ndarray array
    cdef Dims dims
    cdef int axis
    if not call.is_on_host:
        return call.backend.empty(shape_of(shaped), dtype, order)
    read_dims(&dims, shaped)
    if order is None or not _size(&dims):
        array = new_array(dims.ndim, dims.lengths, dtype)
    else:
        for axis in reversed(order):
            strides[axis] = step
            step *= dims.lengths[axis]
        array = new_array(dims.ndim, dims.lengths, dtype, strides)
    if _size(&dims) * dtype.itemsize >= PREFAULTED_BYTES:
        call.backend.prefault(array)
    return array


cpdef output(Call call, out, shaped, DType dtype, list order=None):
    """The array for a kernel to write: `out` if it is fit, or a new one for None."""
    if out is not None:
        require_output(call, out, shaped, dtype)
    require_kernel(dtype)
    return _empty(call, shaped, dtype, order) if out is None else out


def outputs(Call call, out, tuple shapes, DType dtype, needs, /):
    """As `output` for several results, with None for those that are not needed."""
    cdef tuple flags = wanted(call, needs, len(shapes))
    cdef list results = [None] * len(shapes), written = []
    cdef Py_ssize_t index
    if out is not None:
        if not isinstance(out, (list, tuple)):
            raise TypeError(
                f"{call}: out must be a list or tuple with an array or None for each result, got "
                f"{type(out).__name__}"
            )
        if len(out) != len(shapes):
            raise ValueError(f"{call}: out has {len(out)} entries for {len(shapes)} results")
        for index in range(len(shapes)):
            if flags[index] and out[index] is not None:
                require_output(call, out[index], shapes[index], dtype)
                results[index] = out[index]
                if size_of(shapes[index]):
                    written.append(out[index])
        if _any_overlap(written):
            raise ValueError(f"{call}: the arrays in out overlap each other")
    require_kernel(dtype)
    for index in range(len(shapes)):
        if flags[index] and results[index] is None:
            results[index] = _empty(call, shapes[index], dtype, None)
    return tuple(results)


def counts_output(Call call, condition, axis, bint keepdims, /):
    """A new result of `count_nonzero`, and the same with the counted axes kept at length 1."""
    cdef tuple shape = shape_of(condition), counted = reduced_axes(call, len(shape), axis)
    cdef list kept = [a for a in range(len(shape)) if keepdims or a not in counted]
    cdef list reduced = [1 if a in counted else shape[a] for a in range(len(shape))]
    cdef list order = _counted_order(condition) if len(kept) > 1 else None
    if order is not None:
        order = [kept.index(a) for a in order if a in kept]
    result = _empty(call, tuple([reduced[a] for a in kept]), _INDEX, order)
    steps = result.strides
    strides = [steps[kept.index(a)] if a in kept else 0 for a in range(len(shape))]
    return result, view(result, tuple(reduced), tuple(strides))


cpdef listed(out):
    """The arrays in an `out=` or a result, of which there may be several."""
    return out if isinstance(out, (list, tuple)) else (out,)


cdef _safe_from(Call call, out, operand, bint in_place):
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
            copy = _empty(call, small, _dtype_of(small), None)
            call.backend.copy(small, copy)
            return _broadcast_like(copy, operand)
    return operand


cdef _delivered(Call call, result, out):
    """What NumPy made, moved into `out` if there is one."""
    if out is None:
        return result
    if isinstance(result, tuple):
        return tuple([own if own is None else _delivered(call, own, o) for own, o in zip(result, out)])
    _refuse_masked(call, "out", out)
    require_output(call, out, result.shape, result.dtype)
    out[...] = result
    return out
