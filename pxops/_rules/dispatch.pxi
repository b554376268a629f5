# From a call's arguments to its wrapper's operands, by the role of each argument.

cdef extern from "Python.h":
    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    const int METH_FASTCALL
    object PyCFunction_New(PyMethodDef*, object)

cpdef enum Role:
    # An axis, a size or another option.
    SETTING
    # An array that is read.
    DATA
    # Data for which a Python number stays one, to be promoted weakly or compared.
    PROMOTED
    COMPARED
    # What is stored into the result, which the wrapper converts once it knows the dtype.
    VALUE
    # Integers that say where to read. The wrapper converts a list or a number.
    INDICES
    # A condition or a Mask. NumPy searches one whose dtype has no kernel.
    MASK
    SEARCHED
    # Only its shape is read.
    SHAPED
    OUT
    # Sequences: of data, of data or None, and of arguments whose shape is read.
    PIECES
    GAPPED
    SHAPES

cdef frozenset _NUMPY_NUMBERS = frozenset([np.dtype(code).type for code in "?bBhHiIlLqQefdFD"])


cdef inline bint _is_kernel_array(value) noexcept:
    return type(value) is ndarray and (_is_numeric(value) or kind_of((<ndarray>value).descr))


cdef inline bint _is_numeric(array) noexcept:
    return 0 <= (<ndarray>array).descr.type_num <= cnp.NPY_CLONGDOUBLE


cdef inline bint _is_plain_setting(value) noexcept:
    if type(value) is not tuple:
        return value is None or type(value) is int or type(value) is bool or type(value) is str
    for item in <tuple>value:
        if type(item) is not int and type(item) is not bool:
            return False
    return True


cdef inline bint _is_on_host(PackedMask bits) noexcept:
    return bits is not None and bits.adapter is None


cdef inline bint _is_operand(Role role, value) noexcept:
    """Whether it is on the host, and conversion would leave it as it is."""
    if role == SETTING:
        return _is_plain_setting(value)
    if role == OUT:
        return value is None or _is_kernel_array(value)
    if role == MASK or role == SEARCHED:
        if type(value) is ndarray:
            return _is_numeric(value) or has_truth((<ndarray>value).descr)
        return isinstance(value, MaskBase) and _is_on_host((<MaskBase>value)._bits)
    if role < PIECES:
        if _is_kernel_array(value) or (role != DATA and is_number(value)):
            return True
        return role == VALUE and type(value) in _NUMPY_NUMBERS
    if type(value) is not list and type(value) is not tuple:
        return False
    for item in value:
        if not _is_kernel_array(item):
            return False
    return True


cdef _as_piece(CallBase call, name, item):
    array = as_array(call, name, item)
    return array.view(PythonNumber) if is_number(item) else array


cdef _as_out(CallBase call, out):
    if isinstance(out, (list, tuple)):
        return tuple([a if isinstance(a, (list, tuple)) else _as_out(call, a) for a in out])
    if type(out) is ndarray or not (isinstance(out, ndarray) or _kinds_of(out) & CUSTOM):
        return out
    return _asarray(_lossless(call, "out", out))


cdef _converted(CallBase call, Role role, name, value):
    if role == DATA or (role in (PROMOTED, COMPARED) and not is_number(value)):
        return as_array(call, name, value)
    if role == INDICES:
        value = _lossless(call, name, value)
        is_listed = isinstance(value, (list, tuple, int, float))
        return value if is_listed else as_array(call, name, value)
    if role == VALUE:
        value = _lossless(call, name, value)
        return _asarray(value) if isinstance(value, ndarray) else value
    if role == MASK or role == SEARCHED:
        value = _as_condition(call, name, value)
        if type(value) is ndarray and not has_truth((<ndarray>value).descr):
            if role == SEARCHED and not _repeats(value):
                raise NoKernel(value.dtype)
            return cast(value, _BOOL)
    elif role == SHAPED:
        return as_shaped(call, name, value)
    elif role == OUT:
        return _as_out(call, value)
    elif role == PIECES:
        return tuple([_as_piece(call, name, item) for item in value])
    elif role == GAPPED:
        return tuple([item if item is None else as_array(call, name, item) for item in value])
    elif role == SHAPES:
        return tuple([as_shaped(call, name, item) for item in value])
    return value


cdef _private(Role role, operand):
    """With views in place of arrays, whose shapes the caller's code cannot change any more."""
    if role >= OUT and type(operand) is tuple:
        return tuple([_private(DATA, item) for item in <tuple>operand])
    if role != SETTING and type(operand) is ndarray:
        return PyArray_View(<ndarray>operand, NULL, NULL)
    return operand


cdef class Dispatcher:
    """The part of a declaration that runs on every call. `_ops.Operation` documents the fields."""

    cdef readonly CallBase call
    cdef readonly tuple names
    cdef readonly object wrapper
    cdef bytes roles, in_place
    cdef readonly int out_at, copy_at
    cdef int source_at
    cdef readonly bint is_numpys, casts_to_out

    def __init__(self, call, wrapper, names, roles, in_place, is_numpys, casts_to_out):
        self.call, self.wrapper, self.names, self.roles = call, wrapper, names, bytes(roles)
        self.in_place = bytes([name in in_place for name in names])
        self.out_at = names.index("out") if "out" in names else -1
        self.copy_at = names.index("copy") if "copy" in names else -1
        is_stored = "source" in names and roles[names.index("source")] == DATA
        self.source_at = names.index("source") if is_stored else -1
        self.is_numpys, self.casts_to_out = is_numpys, casts_to_out

    @property
    def are_operands(self):
        """Tells whether `dispatch` would hand its arguments to the wrapper unchanged."""
        return PyCFunction_New(&_ARE_OPERANDS, self)

    cpdef bint gives_view(self, arguments):
        return self.copy_at >= 0 and not arguments[self.copy_at]

    def dispatch(self, *given):
        """Serve a call, whose arguments are all here in the order of `names`."""
        cdef list arguments = list(given)
        cdef Py_ssize_t index
        for index in range(len(given)):
            if (<char*>self.roles)[index] >= PIECES:
                arguments[index] = _as_sequence(self.call, self.names[index], given[index])
        cdef int kinds = self._kinds(arguments), adapted = kinds & (TORCH | CUPY | DASK | AUTOGRAD)
        if adapted & (adapted - 1):
            names = sorted([name for kind, name in _ADAPTERS.items() if kind & adapted])
            raise TypeError(f"{self.call}: cannot mix {' and '.join(names)} arrays")
        if kinds & LABELLED and not self.is_numpys:
            self.adapter("labels").require_agreement(self, arguments)
        if adapted:
            return self.adapter(_ADAPTERS[adapted]).run(self, arguments)
        if kinds & ARRAY_LIKE and self.compared_at:
            # Values that convert without loss may still compare by rules of their own.
            return self.adapter("own").run(self, arguments)
        try:
            return self._apply(self.call, list(arguments), kinds, given)
        except CarriesMore:
            pass
        return self.adapter("own").run(self, arguments)

    def apply(self, CallBase call not None, list arguments not None):
        """Serve a call for an adapter, which has unwrapped its arrays."""
        return self._apply(call, list(arguments), self._kinds(arguments), tuple(arguments))

    cdef int _kinds(self, list arguments) except -1:
        """All the kinds among them. Only what NumPy's function would see counts as CUSTOM."""
        cdef int kinds = 0, own
        cdef Py_ssize_t index
        cdef Role role
        for index in range(len(arguments)):
            role, value, own = <Role>(<char*>self.roles)[index], arguments[index], 0
            if role == SETTING:
                own = 0 if _is_plain_setting(value) else FOREIGN
            elif role >= PIECES or (role == OUT and isinstance(value, (list, tuple))):
                for item in value:
                    own |= _kinds_of(item)
            else:
                own = _kinds_of(value)
            if role == SHAPED or role == SHAPES:
                own &= FOREIGN | LABELLED
            elif role == VALUE or (role == OUT and not self.casts_to_out):
                own &= ~CUSTOM
            elif role == MASK:
                own &= ~OBJECTS
            kinds |= own
        return kinds

    cdef _apply(self, CallBase call, list operands, int kinds, tuple given):
        cdef const char* roles = self.roles
        cdef Py_ssize_t count = len(operands), index
        cdef Role role
        out = given[self.out_at] if self.out_at >= 0 else None
        if self.copy_at >= 0 and not isinstance(given[self.copy_at], bool):
            # Asked once, so that every layer sees one answer.
            operands[self.copy_at] = bool(given[self.copy_at])
            given = tuple(operands)
        if self.gives_view(given):
            if kinds & CUSTOM:
                return self._by_twin(given)
            # A view keeps its array's type, as in NumPy.
            if isinstance(given[0], ndarray):
                return self.wrapper(call, given[0].view(), *given[1:])
        elif kinds & CUSTOM and self.is_numpys:
            for index in range(count):
                role = <Role>roles[index]
                # NumPy's functions that move or search elements overlook a MaskedArray's mask.
                drops_mask = role == SEARCHED or (role != OUT and self.transpose is not None)
                for item in listed(operands[index]):
                    if is_custom(item) and not (drops_mask and _is_masked(item)):
                        reason = f"type {type(item).__name__}"
                    elif role != SETTING:
                        _lossless(call, self.names[index], item)
            return self._by_numpy(call, given, out, reason)
        elif kinds == FOREIGN | OBJECTS and self.is_numpys and out is None:
            # NumPy checks its own arguments. The wrapper only has to word an error.
            try:
                result = self._by_twin(given)
            except (TypeError, ValueError, IndexError, OverflowError):
                pass
            else:
                leave_to_numpy(call, "objects or variable-width strings")
                return result
        try:
            for index in range(count):
                role = <Role>roles[index]
                if index == self.source_at and isinstance(operands[index], (list, tuple)):
                    # It is converted once the dtype is known.
                    role = VALUE
                if role != SETTING:
                    operands[index] = _converted(call, role, self.names[index], operands[index])
            for index in range(count if kinds & FOREIGN else 0):
                operands[index] = _private(<Role>roles[index], operands[index])
            if out is not None:
                self._protect_from_out(call, operands)
            result = self.wrapper(call, *operands)
        except NoKernel as error:
            reason = error.args[0]
        else:
            if out is None or type(result) is not tuple:
                return result if out is None else out
            return tuple([own if own is None or o is None else o for own, o in zip(result, out)])
        operands = list(given)
        for index in range(count if kinds & ARRAY_LIKE else 0):
            # NumPy would convert these anew, without regard to what they mean.
            role = <Role>roles[index]
            if role in (DATA, INDICES, MASK, SEARCHED):
                operands[index] = _lossless(call, self.names[index], given[index], role >= MASK)
        return self._by_numpy(call, tuple(operands), out, reason)

    cdef int _protect_from_out(self, CallBase call, list operands) except -1:
        cdef Py_ssize_t index
        cdef Role role
        out = operands[self.out_at]
        for index in range(len(operands)):
            role = <Role>(<char*>self.roles)[index]
            if role == PIECES or role == GAPPED:
                operands[index] = tuple([_safe_from(call, out, a, False) for a in operands[index]])
            elif SETTING < role < SHAPED:
                in_place = (<char*>self.in_place)[index]
                operands[index] = _safe_from(call, out, operands[index], in_place)
        return 0

    cdef _by_twin(self, tuple given, bint with_out=False):
        cdef dict named = {}
        cdef Py_ssize_t index
        for index in range(len(given)):
            if index != self.out_at or with_out or self.casts_to_out:
                named[self.names[index]] = given[index]
        return self._twin(**named)

    cdef _by_numpy(self, CallBase call, tuple given, out, reason):
        if out is not None and self.casts_to_out:
            _writable(call, out)
        leave_to_numpy(call, reason)
        if out is given[0] and (<char*>self.in_place)[0] and not self.is_numpys:
            return self._by_twin(given, True)
        result = self._by_twin(given)
        return result if self.casts_to_out else delivered(call, result, out)


cdef _are_operands(Dispatcher self, PyObject** arguments, Py_ssize_t count):
    cdef const char* roles = self.roles
    if count != len(self.roles):
        raise TypeError(f"{self.call} has {len(self.roles)} arguments")
    for index in range(count):
        if not _is_operand(<Role>roles[index], <object>arguments[index]):
            return False
    if self.out_at < 0 or arguments[self.out_at] == <PyObject*>None:
        return True
    out = <object>arguments[self.out_at]
    for index in range(count):
        value, role = <object>arguments[index], roles[index]
        if role == OUT or role == SETTING or (value is out and (<char*>self.in_place)[index]):
            continue
        for item in value if role >= PIECES else (value,):
            if type(item) is ndarray and _bounds_meet(item, out):
                return False
    return True


# Cython's own way to take any number of arguments costs a twentieth of a small call.
cdef PyMethodDef _ARE_OPERANDS = PyMethodDef(
    "are_operands", <PyCFunction><void*>_are_operands, METH_FASTCALL, NULL
)
