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


cdef int _kind_of_type(cls) except -1:
    for base in cls.__mro__:
        kind = _BASE_CLASSES.get((str(base.__module__).partition(".")[0], base.__name__))
        if kind:
            return kind | FOREIGN
    is_custom = cls is not np.memmap and hasattr(cls, "__array_function__")
    return FOREIGN | CUSTOM if is_custom else FOREIGN


cdef int _kinds_of(value) except -1:
    if type(value) is ndarray:
        return 0 if kind_of((<ndarray>value).descr) else FOREIGN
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


cdef int _refuse_masked(function, name, value) except -1:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(value, masked.MaskedArray):
        raise TypeError(
            f"{function}: {name} is a MaskedArray, whose mask would be lost; "
            "pass its .data or .filled()"
        )
    return 0


cdef int _check_paddle(function, tensor) except -1:
    if "bfloat16" in str(tensor.dtype).lower():
        raise TypeError(f"{function}: a bfloat16 Paddle tensor converts to raw uint16")
    if not tensor.stop_gradient:
        raise TypeError(f"{function}: a Paddle tensor that needs a gradient would lose it")
    if tensor.place.is_gpu_place():
        raise TypeError(f"{function}: move the Paddle tensor to the CPU first")
    return 0


cdef int _refuse_lossy(function, name, value) except -1:
    cdef int kinds = _kinds_of(value)
    if kinds & CUSTOM:
        _refuse_masked(function, name, value)
    return _check_paddle(function, value) if kinds & PADDLE else 0


cpdef as_array(CallBase call, name, value):
    """An argument whose data is read."""
    if isinstance(value, DeviceArray):
        return value
    if type(value) is not ndarray:
        _refuse_lossy(call, name, value)
        value = _asarray(value)
    if (<ndarray>value).ndim and not call.is_on_host:
        raise TypeError(f"{call}: {name} is on the host, and other arguments are on a GPU")
    return value


cdef _as_condition(CallBase call, name, value):
    """An argument that is read by truthiness."""
    if isinstance(value, MaskBase):
        value = (<MaskBase>value)._bits
    if not isinstance(value, PackedMask):
        return as_array(call, name, value)
    if (<PackedMask>value).adapter is None and not call.is_on_host:
        raise TypeError(f"{call}: {name} is a host Mask, and the data is on a GPU")
    return value


cpdef as_shaped(function, name, value):
    """An argument of the forward call, of which a gradient reads only the shape."""
    if type(value) is ndarray or is_number(value) or isinstance(value, DeviceArray):
        return value
    _refuse_masked(function, name, value)
    if isinstance(value, ndarray):
        return shape_of(value)
    if hasattr(value, "shape"):
        return valid_shape(function, name, value.shape)
    if isinstance(value, tuple):
        raise TypeError(
            f"{function}: {name} is a tuple, which could be data or a shape; pass an array, or any "
            "object with a .shape"
        )
    return np.shape(value)


cdef tuple _as_sequence(function, name, arrays):
    if type(arrays) is not list and (not hasattr(arrays, "__getitem__") or isinstance(arrays, dict)):
        raise TypeError(
            f'{function}: {name} to {function} must be passed as a "sequence" type such as list or '
            f"tuple (the first input argument needs to be a sequence), got {type(arrays).__name__}"
        )
    return tuple(arrays)
