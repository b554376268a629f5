# The operands of a comparison.

# Each operator, and the one that holds once the sides swap.
cdef dict _MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!=", ">=": "<=", ">": "<"}


def comparison(function, x, operator, name, value, /):
    """Two arrays with an operator between them, which give the answers of `x operator value`."""
    if not isinstance(operator, str) or operator not in _MIRRORED:
        raise ValueError(f"{function}: the operator is one of {tuple(_MIRRORED)}, got {operator!r}")
    if is_number(x) and not is_number(value):
        # A Python number is weak on either side.
        x, operator, name, value = value, _MIRRORED[operator], "x", x
    elif is_number(x):
        x = _asarray(x)
    cdef DType dtype = native(_dtype_of(x))
    if is_number(value):
        operator, value = _against_number(function, name, dtype, operator, value)
    elif dtype.kind in b"mM":
        value = _against_times(function, name, dtype, value)
    elif _dtype_of(value).kind in b"mM":
        x = _against_times(function, "x", _dtype_of(value), x)
    if type(value) is ndarray and not (<ndarray>value).ndim and _dtype_of(value) is not dtype:
        value = _narrowed(value, dtype)
    if not kind_of(dtype) or not kind_of(_dtype_of(value)):
        leave_to_numpy(function, _dtype_of(value if kind_of(dtype) else x))
    return x, operator, value


cdef tuple _against_number(function, name, DType dtype, str operator, value):
    # Every integer dtype holds the small ones, which are the usual ones.
    if type(value) is int and dtype.kind in b"iu" and not 0 <= value < 128:
        low = -(<object>1 << 8 * dtype.itemsize - 1) if dtype.kind == b"i" else 0
        high = low + (<object>1 << 8 * dtype.itemsize) - 1
        if not low <= value <= high:
            holds = operator == "!=" or operator[0] == ("<" if value > 0 else ">")
            return "<=" if holds else ">", _element(high, dtype)
    if type(value) is int and dtype.kind in b"fc" and kind_of(native(dtype)) != OPAQUE:
        # As in NumPy's comparisons, which can round twice.
        value = float(value)
    if dtype.kind in b"biufc" and not cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        return operator, weak_number(function, name, value, result_type(dtype, value))
    if cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        # ml_dtypes' comparisons promote differently from np.result_type.
        own = _BOOL if type(value) is bool else type(value)
        dtypes = np.equal.resolve_dtypes((dtype, own, None))
        return operator, weak_number(function, name, value, dtypes[1])
    return operator, _asarray(value)


cdef _against_times(function, name, DType dtype, other):
    """NumPy finds times unequal to all text, and to objects unlike those that it makes of them."""
    if _dtype_of(other).kind not in b"OSUT":
        return other
    if not other.ndim and hasattr(other.item(), "to_numpy"):
        # pandas' scalars take the comparison over.
        return other
    model = np.zeros((), dtype).item()
    for item in compact(other).flat:
        is_alike = isinstance(item, type(model)) and hasattr(item, "hour") == hasattr(model, "hour")
        if isinstance(item, (str, bytes, date, timedelta)) and (
            not is_alike or getattr(item, "tzinfo", None) is not None
        ):
            raise TypeError(
                f"{function}: {name} holds {item!r}, which NumPy cannot compare with {dtype}; "
                f"convert it with np.{(<object>dtype).type.__name__}"
            )
    if other.ndim or not isinstance(other.item(), (date, timedelta)):
        return other
    # As an object, NaT is None, which has no order.
    times = other.astype(dtype.char + "8")
    return times if times.item() == other.item() else other


cdef _narrowed(ndarray value, DType dtype):
    """A real scalar in `dtype` if that changes no answer, since a kernel then applies."""
    if value.descr.kind not in b"biuf" or dtype.kind not in b"iuf":
        return value
    if value.descr.kind == b"f" and dtype.kind != b"f" and dtype.itemsize == 8:
        # NumPy rounds these integers to float64 before it compares them.
        return value
    with np.errstate(all="ignore"):
        narrow = value.astype(dtype)
    return narrow if narrow.item() == value.item() else value
