# Which dtypes have kernels, how they promote, and how Python values become elements.

cdef extern from "numpy/arrayobject.h":
    int PyArray_Pack(DType, void*, object) except -1
    bint PyArray_CanCastTypeTo(DType, DType, cnp.NPY_CASTING)
    bint PyDataType_ISLEGACY(DType)
    bint PyDataType_REFCHK(DType)

# Adapters describe a framework's bfloat16 with this, so that they need no ml_dtypes.
RAW_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

cdef enum:
    # NumPy's type numbers of plain numbers are below this. Python's four follow them.
    NUMBERS = 24

cdef object _result_type = np.result_type, _asarray = np.asarray, _BOOL = np.dtype(bool)
cdef list _BUILTIN = [None] * NUMBERS
for _code in "?bBhHiIlLqQefdFD":
    _BUILTIN[np.dtype(_code).num] = np.dtype(_code)
# What `np.result_type` has answered, since asking takes as long as a small call.
cdef list _promotions = [None] * (NUMBERS + 4) ** 2
# The number that each dtype last stored, and its array, since a loop repeats its constants.
cdef dict _last_elements = {}


class NoKernel(Exception):
    """A rule raises it for a valid call that NumPy has to do. It holds a dtype or a reason."""


cpdef void leave_to_numpy(function, reason) except *:
    """Announce that NumPy is about to do a kernel's work."""
    cdef const char* setting = getenv("PXOPS_STRICT")
    if setting and <bytes>setting not in (b"", b"0"):
        subject = f"dtype {reason}" if isinstance(reason, DType) else reason
        raise NotImplementedError(f"{function}: no kernel for {subject} (PXOPS_STRICT is set)")


cpdef bint is_bfloat16(DType dtype):
    if dtype.itemsize != 2:
        return False
    if dtype.type_num == cnp.NPY_VOID:
        return dtype is RAW_BFLOAT16 or dtype == RAW_BFLOAT16
    return strstr(dtype.typeobj.tp_name, b"bfloat16") != NULL


cdef Kind kind_of(DType dtype) noexcept:
    cdef int number = dtype.type_num
    if not cnp.PyArray_ISNBO(dtype.byteorder):
        return OPAQUE if dtype.itemsize else NO_KERNEL
    if number in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        return FLOAT
    if number == cnp.NPY_BOOL:
        return BOOL
    if 0 < number <= cnp.NPY_ULONGLONG:
        return SIGNED if cnp.PyTypeNum_ISSIGNED(number) else UNSIGNED
    if number == cnp.NPY_FLOAT16:
        return HALF
    if number in (cnp.NPY_CFLOAT, cnp.NPY_CDOUBLE):
        return COMPLEX
    if number in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA):
        return TIME
    if PyDataType_REFCHK(dtype) or not PyDataType_ISLEGACY(dtype) or not dtype.itemsize:
        return NO_KERNEL
    return BFLOAT if is_bfloat16(dtype) else OPAQUE


cpdef inline bint has_truth(DType dtype) noexcept:
    """Whether the kernels tell its true elements. A record's depend on its fields."""
    return kind_of(dtype) != NO_KERNEL and (dtype.type_num != cnp.NPY_VOID or is_bfloat16(dtype))


cpdef DType native(DType dtype):
    return dtype if cnp.PyArray_ISNBO(dtype.byteorder) else (<object>dtype).newbyteorder("=")


def has_kernel(DType dtype not None):
    return kind_of(dtype) != NO_KERNEL


cpdef void require_kernel(DType dtype) except *:
    if kind_of(dtype) == NO_KERNEL:
        raise NoKernel(dtype)


cdef str _shown(DType dtype):
    return "bfloat16" if is_bfloat16(dtype) else str(dtype)


cpdef inline bint is_number(value) noexcept:
    """Whether it is one of Python's own, which promote weakly."""
    if type(value) is float or type(value) is int:
        return True
    return type(value) is bool or type(value) is complex


cdef bint _is_exact_float(value) noexcept:
    """Beyond this, NumPy's ways from an int to a float round differently."""
    cdef int overflow = 0
    return llabs(PyLong_AsLongLongAndOverflow(value, &overflow) // 2) < 1LL << 52 and not overflow


cdef int _promotion_code(operand) except -2:
    """Its row in `_promotions`, or -1."""
    if type(operand) is int:
        return NUMBERS if _is_exact_float(operand) else -1
    if is_number(operand):
        return NUMBERS + (1 if type(operand) is float else 2 if type(operand) is bool else 3)
    cdef DType dtype = _dtype_of(operand)
    return dtype.type_num if _is_builtin(dtype) else -1


cdef inline bint _is_builtin(DType dtype) noexcept:
    return 0 <= dtype.type_num < NUMBERS and dtype is _BUILTIN[dtype.type_num]


cdef inline bint _is_canonical(DType dtype) except -1:
    """Whether promotion with itself leaves it as it is."""
    if _is_builtin(dtype):
        return True
    if dtype.kind not in b"fcmMSU" or not 0 < dtype.type_num < NUMBERS or not dtype.itemsize:
        return False
    return cnp.PyArray_ISNBO(dtype.byteorder) and (<object>dtype).metadata is None


cpdef DType result_type(first, second):
    """Of two arrays, dtypes or Python numbers."""
    if not (is_number(first) or is_number(second)) and _dtype_of(first) is _dtype_of(second):
        if _is_canonical(_dtype_of(first)):
            return _dtype_of(first)
    cdef int row = _promotion_code(first), column = _promotion_code(second)
    if row < 0 or column < 0:
        return _result_type(_promotable(first), _promotable(second))
    cdef Py_ssize_t place = row * (NUMBERS + 4) + column
    if _promotions[place] is None:
        _promotions[place] = _result_type(_promotable(first), _promotable(second))
    return <DType>_promotions[place]


cdef inline _promotable(operand):
    # With ml_dtypes, NumPy's answer for an array can differ from that for its dtype.
    return operand if is_number(operand) or type(operand) is ndarray else _dtype_of(operand)


cpdef cast(array, DType dtype):
    """The array itself or a converted copy, by unsafe casting. Broadcast axes stay broadcast."""
    own = _dtype_of(array)
    if own is dtype or own == dtype:
        return array
    small = compact(array)
    copy = small.astype(dtype) if isinstance(small, ndarray) else small.backend.cast(small, dtype)
    return copy if small is array else _broadcast_like(copy, array)


cdef ndarray _element(value, DType dtype):
    """As `array[()] = value` stores it. It may be shared, and is then read-only."""
    cdef tuple last = _last_elements.get(dtype.type_num) if _is_builtin(dtype) else None
    if last is not None and last[0] is value:
        return <ndarray>last[1]
    cdef ndarray element = new_array(0, NULL, dtype)
    PyArray_Pack(dtype, cnp.PyArray_BYTES(element), value)
    if _is_builtin(dtype) and _cannot_warn(value, dtype):
        cnp.PyArray_CLEARFLAGS(element, cnp.NPY_ARRAY_WRITEABLE)
        _last_elements[dtype.type_num] = value, element
    return element


cdef bint _cannot_warn(value, DType dtype) except -1:
    if dtype.kind in b"biu":
        return type(value) is int or type(value) is bool
    if type(value) is not float and not (type(value) is int and _is_exact_float(value)):
        return False
    cdef double size = abs(<double>value)
    return not isfinite(size) or not size or 1e-4 < size < (6e4 if dtype.itemsize == 2 else 3e38)


cpdef weak_number(function, name, value, DType dtype):
    """A Python number in the dtype that promotion chose; an int that does not fit is refused."""
    try:
        if dtype.kind in b"fc" and type(value) is int and not _is_exact_float(value):
            # NumPy's releases round a large int differently, so ask the installed one.
            return np.where(False, np.zeros((), dtype), value)
        return _element(value, dtype) if dtype.kind in b"biufc" else _asarray(value).astype(dtype)
    except OverflowError as error:
        raise OverflowError(f"{function}: {name} does not fit {dtype}: {error}") from None


def promoted(function, x, y, /):
    """Two arrays or Python numbers as arrays, and their common dtype. A back end casts them."""
    cdef DType dtype = result_type(x, y)
    if is_number(x):
        x = weak_number(function, "x", x, dtype)
    if is_number(y):
        y = weak_number(function, "y", y, dtype)
    require_kernel(dtype)
    return _readable(x, dtype), _readable(y, dtype), dtype


cdef bint _is_cast_first(DType source, DType dtype) except -1:
    """Whether the kernels cannot make this cast as they go, or it could stop them halfway."""
    if source is dtype or cnp.PyTypeNum_ISNUMBER(source.type_num):
        return False
    if kind_of(source) == NO_KERNEL:
        return True
    if source.type_num == cnp.NPY_VOID and source != dtype:
        return not PyArray_CanCastTypeTo(source, dtype, cnp.NPY_EQUIV_CASTING) or has_gaps(dtype)
    return source.kind in b"SU" and source.kind != dtype.kind


cdef inline _readable(array, DType dtype):
    """An operand that a back end can read in this dtype. A scalar is cast only once."""
    if _dtype_of(array) is dtype:
        return array
    cdef bint is_scalar = isinstance(array, ndarray) and not (<ndarray>array).ndim
    return cast(array, dtype) if is_scalar or _is_cast_first(_dtype_of(array), dtype) else array


cpdef bint has_gaps(dtype) except -1:
    """Whether its fields leave bytes of an element uncovered."""
    if dtype.base.names is None:
        return False
    cdef Py_ssize_t end = 0
    fields = [dtype.base.fields[name] for name in dtype.base.names]
    for offset, _, own in sorted([(field[1], i, field[0]) for i, field in enumerate(fields)]):
        if offset != end or has_gaps(own):
            return True
        end += own.itemsize
    return end != dtype.base.itemsize


cdef str _SAME_KIND = sys.intern("same_kind")


cpdef int require_cast(function, name, DType source, DType target, casting=_SAME_KIND) except -1:
    if casting is _SAME_KIND:
        if source is target or PyArray_CanCastTypeTo(source, target, cnp.NPY_SAME_KIND_CASTING):
            return 0
    elif np.can_cast(source, target, casting):
        return 0
    raise TypeError(
        f"{function}: Cannot cast {name} from {source!r} to {target!r} according to the rule "
        f"{casting!r}"
    )


cpdef DType joined_dtype(function, tuple pieces, out=None, dtype=None, casting=_SAME_KIND):
    """The dtype that is asked for, to which the pieces can be cast, else their common one."""
    cdef DType target, own, first = _dtype_of(pieces[0]), last = first
    cdef list others = None
    for piece in pieces:
        own = _dtype_of(piece)
        if own is not first and own is not last and (others is None or own not in others):
            others, last = [*(others or ()), own], own
    if others is out is dtype is None and casting is _SAME_KIND and _is_builtin(first):
        return first
    if out is not None:
        if dtype is not None:
            raise TypeError(f"{function}: only takes `out` or `dtype` as an argument, not both")
        target = _dtype_of(_writable(function, out))
    elif dtype is not None:
        target = np.dtype(dtype)
        # NumPy finds a missing time unit from the data, and words the error for a subarray.
        if (target.kind in b"mM" and "[" not in (<object>target).name) or target.subdtype:
            raise NoKernel(target)
    elif others is None or len(others) == 1:
        target = result_type(first, last)
    else:
        target = _result_type(first, *others)
    require_kernel(target)
    for own in (first, *(others or ())):
        require_cast(function, "array data", own, target, casting)
        if _is_cast_first(own, target):
            raise NoKernel(f"a cast from {own}")
    return target


cdef bint _can_sum(DType dtype) except -1:
    if dtype.type_num == cnp.NPY_VOID:
        return is_bfloat16(dtype)
    return dtype.kind not in b"MSUT"


cpdef DType summed_dtype(function, DType dtype, bint is_mean, wanted=None):
    """The `dtype=` that is wanted, else that of `np.sum` or `np.mean`."""
    if not _can_sum(dtype):
        raise TypeError(f"{function}: dtype {dtype} cannot be summed")
    cdef bint is_integer = cnp.PyTypeNum_ISINTEGER(dtype.type_num)
    cdef DType usual = native(dtype), own
    if is_integer or dtype.kind == b"b":
        usual = np.dtype(float if is_mean else np.uint64 if dtype.kind == b"u" else np.int64)
    if wanted is None:
        return usual
    own = np.dtype(wanted)
    if own.kind == b"m" == dtype.kind and np.datetime_data(own)[0] == "generic":
        return usual
    # Integers wrap in any width. Nothing else may lose its kind, as a mean would in an integer.
    source = _kind_for_casts(usual if is_mean else dtype)
    is_kept = PyArray_CanCastTypeTo(source, _kind_for_casts(own), cnp.NPY_SAME_KIND_CASTING)
    if not _can_sum(own) or not (is_kept or (source.kind == b"i" and own.kind == b"u")):
        raise TypeError(
            f"{function}: Cannot cast a {'mean' if is_mean else 'sum'} of {_shown(dtype)} to "
            f"dtype {_shown(own)}; cast x or the result yourself"
        )
    return own


cdef DType _kind_for_casts(DType dtype):
    return np.dtype(float) if is_bfloat16(dtype) or _is_small_float(dtype) else dtype


def require_summable(function, DType dtype, tuple inputs, tuple needs, whole, /):
    """For the gradients of inputs of these shapes, which were broadcast to `whole`."""
    for shaped, need in () if _can_sum(dtype) else zip(inputs, needs):
        if need and size_of(shaped) != size_of(whole):
            raise TypeError(
                f"{function}: a broadcast input's gradient is a sum, and {dtype} has none"
            )
