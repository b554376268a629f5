# Telling kinds of argument apart by their type, and making operands of them.

cdef enum:
    # Converting or reading it may run the caller's code.
    FOREIGN = 1
    # NumPy's own functions treat it specially: a subclass, or a type with `__array_function__`.
    CUSTOM = 2
    PADDLE = 4
    TORCH = 8
    CUPY = 16
    DASK = 32
    AUTOGRAD = 64
    # It looks like an array, and may mean more than its values.
    ARRAY_LIKE = 128
    # A NumPy array whose dtype has no kernel, and that is not broadcast.
    OBJECTS = 256
    # Its axes may have names or an index.
    LABELLED = 512

cdef dict _ADAPTERS = {TORCH: "torch", CUPY: "cupy", DASK: "dask", AUTOGRAD: "autograd"}
# By name, so that none of these libraries is imported.
cdef dict _BASE_CLASSES = {
    ("torch", "Tensor"): TORCH,
    ("cupy", "ndarray"): CUPY,
    ("dask", "Array"): DASK,
    ("autograd", "Box"): AUTOGRAD,
    ("paddle", "Tensor"): PADDLE,
}
cdef dict _known_types = {}


class PythonNumber(np.ndarray):
    """A piece of a join that was a Python number, and so may promote weakly."""


class CarriesMore(TypeError):
    """Converting an argument would lose something. The dispatcher turns to its own spelling."""


cdef int _kind_of_type(cls) except -1:
    if issubclass(cls, np.generic) and not cls.__flags__ & Py_TPFLAGS_HEAPTYPE:
        return 0
    for base in cls.__mro__:
        kind = _BASE_CLASSES.get((str(base.__module__).partition(".")[0], base.__name__))
        if kind:
            return kind | FOREIGN
    if cls is np.memmap:
        return FOREIGN
    if hasattr(cls, "__array_function__"):
        return FOREIGN | CUSTOM | ARRAY_LIKE
    if hasattr(cls, "dims") or hasattr(cls, "iloc") or hasattr(cls, "columns"):
        return FOREIGN | ARRAY_LIKE | LABELLED
    is_like = hasattr(cls, "__array__") or hasattr(cls, "shape") or hasattr(cls, "as_py")
    return FOREIGN | ARRAY_LIKE if is_like else FOREIGN


cdef int _kinds_of(value) except -1:
    if type(value) is ndarray:
        if kind_of((<ndarray>value).descr):
            return 0
        return FOREIGN if _repeats(value) else FOREIGN | OBJECTS
    if value is None or is_number(value) or isinstance(value, (DeviceArray, PackedMask)):
        return 0
    if isinstance(value, MaskBase):
        adapter = (<PackedMask?>(<MaskBase>value)._bits).adapter
        return 0 if adapter is None else TORCH if adapter == "torch" else CUPY
    kind = _known_types.get(type(value))
    if kind is None:
        if len(_known_types) > 256:
            _known_types.clear()
        kind = _known_types[type(value)] = _kind_of_type(type(value))
    return kind


def is_custom(value, /):
    return _kinds_of(value) & CUSTOM != 0


cdef bint _is_masked(value) except -1:
    masked = sys.modules.get("numpy.ma")
    return masked is not None and isinstance(value, masked.MaskedArray)


cdef int _check_paddle(function, name, tensor) except -1:
    dtype = str(tensor.dtype).lower().rpartition(".")[2]
    if "bfloat16" in dtype or "float8" in dtype:
        raise TypeError(
            f"{function}: {name} is a Paddle tensor of {dtype}, which converts to raw integers; "
            "cast it with astype first"
        )
    if not tensor.stop_gradient:
        raise TypeError(f"{function}: a Paddle tensor that needs a gradient would lose it")
    if tensor.place.is_gpu_place():
        raise TypeError(f"{function}: move the Paddle tensor to the CPU first")
    return 0


cdef int _kinds_within(function, name, value, int depth=0) except -1:
    """Of a value, or of all the items of nested lists. Paddle's tensors are checked on the way."""
    cdef int kinds = 0
    if not isinstance(value, (list, tuple)):
        kinds = _kinds_of(value)
        if kinds & PADDLE:
            _check_paddle(function, name, value)
        return kinds
    _require_axes(depth + 1)
    PyErr_CheckSignals()
    for item in value:
        if not is_number(item):
            kinds |= _kinds_within(function, name, item, depth + 1)
    return kinds


cdef _lossless(function, name, value, bint is_condition=False):
    """`value` itself if `np.asarray` would keep all that it means, else an array that does."""
    if not _kinds_within(function, name, value) & ARRAY_LIKE:
        return value
    found = meaning(value)
    is_plain = not found.lost and type(found.array) is ndarray
    array = truths(found) if is_condition else found.array if is_plain else None
    if array is None:
        raise CarriesMore(refusal(function, name, value, found.lost))
    return array


cpdef as_array(CallBase call, name, value, bint is_condition=False):
    """An argument whose data is read, or only its truthiness."""
    if type(value) is not ndarray:
        if isinstance(value, DeviceArray):
            return value
        value = _asarray(_lossless(call, name, value, is_condition))
    if (<ndarray>value).ndim and not call.is_on_host:
        raise TypeError(f"{call}: {name} is on the host, and other arguments are on a GPU")
    return value


cdef _listed_truths(list rows):
    """Nested lists of bools as an array, ten times as fast as NumPy. Any others as they are."""
    cdef npy_intp[MAX_AXES] lengths
    cdef int ndim = 0
    item = rows
    while type(item) is list and ndim < MAX_AXES:
        lengths[ndim], ndim, item = len(item), ndim + 1, next(iter(item), None)
    if type(item) is not bool or not _is_possible(ndim, lengths):
        return rows
    cdef ndarray truths = new_array(ndim, lengths, _BOOL)
    return truths if _put_truths(cnp.PyArray_BYTES(truths), rows, ndim, lengths) else rows


cdef char* _put_truths(char* out, list rows, int ndim, const npy_intp* lengths) except? NULL:
    """Returns where they end, or NULL. Another thread may be changing the lists."""
    cdef Py_ssize_t left = lengths[0]
    PyErr_CheckSignals()
    for item in rows:
        left -= 1
        if left < 0 or not (type(item) is list if ndim > 1 else type(item) is bool):
            return NULL
        if ndim == 1:
            out[0] = item is True
            out += 1
        elif not (out := _put_truths(out, item, ndim - 1, lengths + 1)):
            return NULL
    return NULL if left else out


cdef _as_condition(CallBase call, name, value):
    if isinstance(value, MaskBase):
        value = (<MaskBase>value)._bits
    if type(value) is list:
        value = _listed_truths(value)
    if not isinstance(value, PackedMask):
        return as_array(call, name, value, True)
    if (<PackedMask>value).adapter is None and not call.is_on_host:
        raise TypeError(f"{call}: {name} is a host Mask, and the data is on a GPU")
    return value


cpdef as_shaped(function, name, value):
    """An argument of the forward call, of which a gradient reads only the shape."""
    if type(value) is ndarray or is_number(value) or isinstance(value, DeviceArray):
        return value
    if isinstance(value, ndarray):
        return shape_of(value)
    if (shape := getattr(value, "shape", None)) is not None:
        return valid_shape(function, name, shape)
    if isinstance(value, tuple):
        raise TypeError(
            f"{function}: {name} is a tuple, which could be data or a shape; pass an array, or any "
            "object with a .shape"
        )
    return _asarray(value).shape


cdef tuple _as_sequence(function, name, arrays):
    if type(arrays) is list or type(arrays) is tuple:
        return tuple(arrays)
    # Iterating over a table or a mapping gives its labels or its columns, not its rows.
    is_mapping = hasattr(arrays, "keys") and getattr(arrays, "ndim", 2) != 1
    if is_mapping or hasattr(type(arrays), "columns") or not hasattr(arrays, "__getitem__"):
        raise TypeError(
            f'{function}: {name} to {function} must be passed as a "sequence" type such as list or '
            f"tuple (the first input argument needs to be a sequence), got {type(arrays).__name__}"
        )
    if isinstance(arrays, ndarray) and (<ndarray>arrays).ndim and len(arrays) >= MANY:
        require_memory(function, len(arrays), 0)
    return tuple([item for item in arrays if not PyErr_CheckSignals()])
