# Values that are stored into a result: `value`, `fill_value` and `source`.

cdef ndarray _assigned(value, DType dtype):
    """`value` as `array[...] = value` would store it, but None and text are not numbers."""
    if is_number(value) or isinstance(value, cnp.number):
        return _element(value, dtype)
    seen = _asarray(value)
    if seen.dtype.kind in "OSUT" and (dtype.kind in b"biufc" or is_bfloat16(dtype)):
        for item in seen.flat:
            if item is None or isinstance(item, (str, bytes)):
                raise TypeError(f"{item!r} is not a number")
    is_record = (<object>dtype).names is not None and isinstance(value, tuple)
    converted = np.empty(() if is_record else seen.shape, dtype)
    converted[...] = value
    return converted


cpdef stored(CallBase call, name, value, DType dtype, shaped=None):
    """An argument that is stored into an array of that dtype and shape, as by assignment."""
    try:
        is_cast = _is_array(value) and kind_of(_dtype_of(value))
        value = cast(value, dtype) if is_cast else _assigned(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        kind = [k for k in (TypeError, ValueError, OverflowError) if isinstance(error, k)][0]
        raise kind(f"{call}: cannot store {name} as {dtype}: {error}") from None
    if shaped is not None:
        require_broadcast_to(call, name, value, shaped)
    return as_array(call, name, value)


cpdef fill_of(CallBase call, value, DType dtype, shaped=None):
    """A `fill_value`, where 0 means the zero of any dtype."""
    if type(value) is not int or value != 0:
        return stored(call, "fill_value", value, dtype, shaped)
    if not kind_of(dtype):
        return np.zeros((), dtype)
    cdef ndarray zero = new_array(0, NULL, dtype)
    memset(cnp.PyArray_BYTES(zero), 0, dtype.itemsize)
    return zero


def padding(CallBase call, size, fill_value, DType dtype, /):
    """`size=`, and the `fill_value` that goes with it."""
    size, fill = fixed_size(call, size), fill_of(call, fill_value, dtype)
    if fill.ndim:
        raise ValueError(f"{call}: fill_value must be a scalar, got shape {fill.shape}")
    return size, fill


def source_of(CallBase call, source, DType dtype, /):
    """The `source` of `masked_scatter`, as an array that may be cast to `dtype`."""
    require_cast(call, "source", _dtype_of(source), dtype)
    return source
