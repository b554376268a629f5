# Values that are stored into a result: `value`, `fill_value` and `source`.

cdef extern from "numpy/arrayobject.h":
    const int NPY_USERDEF


cdef bint _is_small_float(DType dtype) except -1:
    """One of ml_dtypes', whose casts neither warn nor refuse text."""
    return dtype.type_num >= NPY_USERDEF and strstr(dtype.typeobj.tp_name, b"float") != NULL


cdef ndarray _as_small_float(value, DType dtype):
    if type(value) is float:
        result = _element(value, dtype)
        if isfinite(float(result)) or not isfinite(value):
            return result
    wide = _assigned(value, np.dtype(float))
    with np.errstate(all="ignore"):
        result = wide.astype(dtype)
        overflows = np.isfinite(wide) > np.isfinite(result)
    warn_of_overflow(overflows)
    return result


def warn_of_overflow(places, /):
    """By NumPy's own report, which follows `np.errstate`."""
    if places.any():
        np.array(np.finfo(float).max).astype(np.float32)


cdef _as_raw_bfloat16(single):
    """NumPy cannot convert to it. From float32, rounded to the nearest, ties to even."""
    bits = single.view(np.uint32).astype(np.uint64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    warn_of_overflow(np.isfinite(single) & (rounded & 0x7FFF == 0x7F80))
    return np.where(np.isnan(single), 0x7FC0, rounded).astype(np.uint16).view(RAW_BFLOAT16)


cdef ndarray _assigned(value, DType dtype):
    """As `array[...] = value` stores Python's numbers, however they arrive.

    None and text are not numbers.
    """
    if is_number(value):
        return _as_small_float(value, dtype) if _is_small_float(dtype) else _element(value, dtype)
    if type(value) is ndarray and (<ndarray>value).descr is dtype:
        return <ndarray>value
    if type(value) is <object>dtype.typeobj and cnp.PyTypeNum_ISNUMBER(dtype.type_num):
        return _element(value, dtype)
    if isinstance(value, (ndarray, cnp.generic)) and value.dtype == dtype:
        return _asarray(value)
    if _is_small_float(dtype):
        return _as_small_float(value, dtype)
    cdef ndarray seen = _asarray(value)
    cdef char kind = seen.descr.kind
    if _is_small_float(seen.descr):
        seen, kind = seen.astype(float), b"f"
    if kind in b"OSUT" and (dtype.kind in b"biufc" or is_bfloat16(dtype)):
        for item in compact(seen).flat:
            if item is None or isinstance(item, (str, bytes)):
                raise TypeError(f"{item!r} is not a number")
    elif kind == b"c" and dtype.kind in b"iuf" and cnp.PyArray_SIZE(seen):
        raise TypeError("a complex number is not a real one")
    elif kind in b"iuf" and dtype.kind in b"iu" and cnp.PyArray_SIZE(seen):
        # NumPy would let its own numbers wrap.
        for extreme in (seen.min(), seen.max()) if seen.ndim else (seen,):
            _element(int(extreme), dtype)
    is_record = (<object>dtype).names is not None and isinstance(value, tuple)
    cdef ndarray converted = new_array(0 if is_record else seen.ndim, seen.shape, dtype)
    converted[...] = value
    return converted


cdef bint _is_whole_array(value) except -1:
    """An array with axes, of numbers, which is cast as a whole."""
    if not isinstance(value, ndarray) or not (<ndarray>value).ndim:
        return False
    return (<ndarray>value).descr.kind not in b"OSUT"


cdef inline bint _is_integer(DType dtype) noexcept:
    return cnp.PyTypeNum_ISINTEGER(dtype.type_num)


cdef bint _is_cast_later(CallBase call, array, DType dtype) except -1:
    """Whether the kernels may cast it as they go, since that cannot stop them halfway."""
    if not call.is_on_host or dtype.kind not in b"biufc":
        return False
    if _is_integer(dtype) and _is_integer(_dtype_of(array)):
        # They may not fit, which `_require_fitting` tells once it is known which are selected.
        return True
    if call.backend is None:
        return False
    return cnp.PyArray_CanCastTo(_dtype_of(array), dtype) and has_truth(_dtype_of(array))


cdef _integers_as_array(value, DType dtype):
    """So that of a list, too, only the selected ones have to fit."""
    if isinstance(value, (list, tuple)) and _is_integer(dtype):
        seen = _asarray(value)
        return seen if _is_integer(seen.dtype) else value
    return value


def wraps(times, DType dtype, /):
    """Whether some of these dates or durations lie beyond the range of a finer unit."""
    own = times.dtype
    if own.kind not in "mM" or own == dtype or not times.size or not np.can_cast(own, dtype):
        return False
    ends = np.array([np.fmin.reduce(times, None), np.fmax.reduce(times, None)])
    try:
        back = ends.astype(dtype).astype(ends.dtype)
    except OverflowError:
        return True
    # A month may begin in a week that began in the month before.
    return bool((abs(back.view(np.int64) - ends.view(np.int64)) > 1).any())


cdef _as_times(value, DType dtype):
    """NumPy would drop the nanoseconds of pandas' scalars, and let a distant time wrap."""
    if isinstance(value, DeviceArray):
        return value
    seen = _asarray(value)
    if seen.dtype.kind in "OSUT":
        items = [_from_pandas(item) for item in seen.flat]
        value = np.array(items, dtype).reshape(seen.shape)
        # Any time fits seconds, and a bare number counts in the dtype's own unit.
        seconds = np.dtype(f"{(<object>dtype).char}8[s]")
        timed = [item for item in items if np.dtype(type(item)).kind not in "biu"]
        seen = np.array(timed if np.can_cast(seconds, dtype) else [], seconds)
    if wraps(seen, dtype):
        raise OverflowError("a time is out of bounds")
    return value


cdef _from_pandas(item):
    if not hasattr(item, "to_numpy") or getattr(item, "tzinfo", None) is not None:
        return item
    return item.to_numpy() if item == item else None


cdef bint _may_not_convert(CallBase call, value, DType dtype) except -1:
    """None, NaN or a distant time, for which that dtype has no place."""
    if type(value) is not ndarray or not (<ndarray>value).ndim or not call.is_on_host:
        return False
    cdef char kind = (<ndarray>value).descr.kind
    if kind in b"mM":
        return wraps(value, dtype)
    return (kind == b"O" and dtype.kind in b"biufc") or (kind == b"f" and _is_integer(dtype))


cpdef stored(CallBase call, name, value, like, shaped=None, mask=None, bint when=True):
    """An argument that is stored into an array of that dtype and shape, as by assignment.

    A null, or a value that does not fit, has no say unless `mask` equals `when` at its place.
    """
    cdef DType dtype = _dtype_of(like)
    if mask is not None and _may_not_convert(call, value, dtype):
        require_broadcast_to(call, name, value, shaped)
        used = output(call, None, value, _BOOL)
        call.backend.blend(mask, _TRUE if when else None, None if when else _TRUE, shaped, used)
        value = np.where(used, value, np.zeros((), value.dtype))
    if dtype is RAW_BFLOAT16 and not isinstance(value, DeviceArray):
        if type(value) is not ndarray or not is_bfloat16(value.dtype):
            value = _as_raw_bfloat16(stored(Call(call.name), name, value, np.dtype(np.float32)))
        value = value.view(dtype)
    if not (is_number(value) or type(value) is ndarray or type(value) in _NUMPY_NUMBERS):
        value = _lossless(call, name, value)
    try:
        value = _as_times(value, dtype) if dtype.kind in b"mM" else _integers_as_array(value, dtype)
        if isinstance(value, DeviceArray) or _is_whole_array(value):
            value = value if _is_cast_later(call, value, dtype) else cast(value, dtype)
        else:
            value = _assigned(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        kind = [k for k in (TypeError, ValueError, OverflowError) if isinstance(error, k)][0]
        raise kind(f"{call}: cannot store {name} as {dtype}: {error}") from None
    if shaped is not None and not (type(value) is ndarray and not (<ndarray>value).ndim):
        require_broadcast_to(call, name, value, shaped)
    if mask is not None and _may_overflow(value, dtype) and size_of(shaped):
        selection = mask if when else call.backend.combine("~", mask, mask, mask)
        _require_fitting(call, name, value, dtype, selection)
    return as_array(call, name, value)


cdef bint _may_overflow(values, DType dtype) except -1:
    """Whether they are integers on the host, of which some may not fit that dtype."""
    if type(values) is not ndarray or (<ndarray>values).descr is dtype:
        return False
    cdef DType own = (<ndarray>values).descr
    return _is_integer(own) and _is_integer(dtype) and not cnp.PyArray_CanCastTo(own, dtype)


cdef void _require_fitting(CallBase call, name, ndarray values, DType dtype, selection) except *:
    """Those that a condition selects, or the first so many."""
    backend = call.backend
    own, room, small = np.iinfo(values.descr), np.iinfo(dtype), compact(values)
    low = np.array(max(own.min, room.min), native(values.descr))
    high = np.array(min(own.max, room.max), native(values.descr))
    bits = backend.compare(((small, ">=", low), (small, "<=", high)), small)
    if bits.count == bits.size:
        return
    if type(selection) is int:
        shape, bits = values, backend.combine("~", bits, bits, values)
        bits = backend.resize(backend.resize(bits, (selection,)), shape_of(values))
    else:
        shape = broadcast(call, f"{name} mask", values, selection)
        bits = backend.combine("&", backend.combine("~", bits, bits, bits), selection, shape)
    if bits.count:
        first = np.empty(1, values.descr)
        backend.compress(bits, values, shape, first, first[0, ...])
        raise OverflowError(
            f"{call}: cannot store {name} as {dtype}: integer {first[0]} out of bounds for {dtype}"
        )


cpdef fill_of(CallBase call, value, DType dtype, shaped=None, mask=None):
    """A `fill_value`, where 0 means the zero of any dtype."""
    if type(value) is not int or value != 0:
        return stored(call, "fill_value", value, dtype, shaped, mask, False)
    if _is_builtin(dtype):
        return _element(value, dtype)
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


cpdef source_of(CallBase call, source, DType dtype):
    """The `source` of `masked_scatter`, as an array that may be cast to `dtype`."""
    if isinstance(source, DeviceArray) or (isinstance(source, ndarray) and (<ndarray>source).ndim):
        require_cast(call, "source", _dtype_of(source), dtype)
        return _readable(source, dtype)
    # Scalars and lists are weak: only their kind counts, and each value has to fit.
    cdef ndarray seen = as_array(call, "source", source)
    target = np.dtype(float) if _is_small_float(dtype) else dtype
    is_integer = seen.descr.kind in b"iu" or (
        seen.descr.kind == b"O" and all([type(item) is int for item in seen.flat])
    )
    if cnp.PyArray_SIZE(seen) and not (is_integer and target.kind in "iufc"):
        require_cast(call, "source", seen.descr, target)
    if seen.descr is dtype:
        return seen
    return stored(call, "source", source if isinstance(source, (list, tuple)) else seen, dtype)


def scattered(CallBase call, source, DType dtype, PackedMask bits, shaped, /):
    """As `source_of`, with enough for `bits` to select. `np.errstate` raises here or never."""
    source = source_of(call, source, dtype)
    require_enough(call, source, bits, shaped)
    if _dtype_of(source) is dtype:
        pass
    elif _may_overflow(source, dtype):
        _require_fitting(call, "source", source, dtype, selected(bits, shaped))
    elif call.is_on_host and wraps(source, dtype):
        return stored(call, "source", source.flat[: selected(bits, shaped)], dtype)
    elif call.is_on_host and not cnp.PyArray_CanCastTo(_dtype_of(source), dtype):
        if "raise" in np.geterr().values():
            return cast(source.flat[: selected(bits, shaped)], dtype)
    return source
