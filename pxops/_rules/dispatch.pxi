# From a call's arguments to its wrapper's operands, by the role of each argument.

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


cdef inline bint _is_kernel_array(value) noexcept:
    return type(value) is ndarray and kind_of((<ndarray>value).descr)


cdef bint _is_plain_setting(value) noexcept:
    if type(value) is not tuple:
        return value is None or type(value) is int or type(value) is bool or type(value) is str
    for item in <tuple>value:
        if type(item) is not int and type(item) is not bool:
            return False
    return True


cdef inline bint _is_operand(Role role, value) noexcept:
    """Whether it is on the host, and conversion would leave it as it is."""
    if role == SETTING:
        return _is_plain_setting(value)
    if role == OUT:
        return value is None
    if role < PIECES:
        return _is_kernel_array(value) or (role not in (DATA, MASK, SEARCHED) and is_number(value))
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
        return tuple([_as_out(call, each) if isinstance(each, ndarray) else each for each in out])
    if type(out) is ndarray or not isinstance(out, ndarray):
        return out
    _refuse_masked(call, "out", out)
    return _asarray(out)


cdef _converted(CallBase call, Role role, name, value):
    if role == DATA or (role in (PROMOTED, COMPARED) and not is_number(value)):
        return as_array(call, name, value)
    if role == VALUE:
        _refuse_lossy(call, name, value)
    elif role == MASK or role == SEARCHED:
        value = _as_condition(call, name, value)
        if type(value) is ndarray and not _is_kernel_array(value):
            if role == SEARCHED:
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
    cdef bint is_numpys, casts_to_out

    def __init__(self, call, wrapper, names, roles, in_place, is_numpys, casts_to_out):
        self.call, self.wrapper, self.names, self.roles = call, wrapper, names, bytes(roles)
        assert len(names) <= 7, "`are_operands` takes no more"
        self.in_place = bytes([name in in_place for name in names])
        self.out_at = names.index("out") if "out" in names else -1
        self.copy_at = names.index("copy") if "copy" in names else -1
        self.is_numpys, self.casts_to_out = is_numpys, casts_to_out

    def are_operands(self, a, b=None, c=None, d=None, e=None, f=None, g=None, /):
        """Whether `dispatch` would hand them to the wrapper unchanged. `*args` would be slower."""
        cdef PyObject** arguments = [
            <PyObject*>a, <PyObject*>b, <PyObject*>c, <PyObject*>d, <PyObject*>e, <PyObject*>f,
            <PyObject*>g,
        ]
        for index in range(len(self.roles)):
            if not _is_operand(<Role>(<char*>self.roles)[index], <object>arguments[index]):
                return False
        return True

    cpdef bint gives_view(self, arguments):
        return self.copy_at >= 0 and not arguments[self.copy_at]

    def dispatch(self, *given):
        """Serve a call, whose arguments are all here in the order of `names`."""
        cdef list arguments = list(given)
        for index in range(len(given)):
            if self.roles[index] >= PIECES:
                arguments[index] = _as_sequence(self.call, self.names[index], given[index])
        cdef int kinds = self._kinds(arguments), adapted = kinds & (TORCH | CUPY | DASK | AUTOGRAD)
        if adapted & (adapted - 1):
            names = sorted([name for kind, name in _ADAPTERS.items() if kind & adapted])
            raise TypeError(f"{self.call}: cannot mix {' and '.join(names)} arrays")
        if adapted:
            return self.adapter(_ADAPTERS[adapted]).run(self, arguments)
        return self._apply(self.call, arguments, kinds, given)

    def apply(self, CallBase call not None, list arguments not None):
        """Serve a call for an adapter, which has unwrapped its arrays."""
        return self._apply(call, list(arguments), self._kinds(arguments), tuple(arguments))

    cdef int _kinds(self, list arguments) except -1:
        """All the kinds among them. Only what NumPy's function would see counts as CUSTOM."""
        cdef int kinds = 0, own
        cdef Role role
        for index in range(len(arguments)):
            role, value, own = <Role>self.roles[index], arguments[index], 0
            if role == SETTING:
                own = 0 if _is_plain_setting(value) else FOREIGN
            elif role >= PIECES or (role == OUT and isinstance(value, (list, tuple))):
                for item in value:
                    own |= _kinds_of(item)
            else:
                own = _kinds_of(value)
            if role == SHAPED or role == SHAPES:
                own &= FOREIGN
            elif role == VALUE or (role == OUT and not self.casts_to_out):
                own &= ~CUSTOM
            kinds |= own
        return kinds

    cdef _apply(self, CallBase call, list operands, int kinds, tuple given):
        cdef const char* roles = self.roles
        cdef Py_ssize_t count = len(operands), index
        out = given[self.out_at] if self.out_at >= 0 else None
        if self.gives_view(given):
            if kinds & CUSTOM:
                return self.reference(given)
            # A view keeps its array's type, as in NumPy.
            if isinstance(given[0], ndarray):
                return self.wrapper(call, *given)
        elif kinds & CUSTOM and self.is_numpys:
            items = [item for value in operands for item in listed(value) if is_custom(item)]
            return self._by_numpy(call, given, out, f"type {type(items[0]).__name__}")
        try:
            for index in range(count):
                name = self.names[index]
                operands[index] = _converted(call, <Role>roles[index], name, operands[index])
            for index in range(count if kinds & FOREIGN else 0):
                operands[index] = _private(<Role>roles[index], operands[index])
            if out is not None:
                self._protect_from_out(call, operands)
            result = self.wrapper(call, *operands)
        except NoKernel as refusal:
            reason = refusal.args[0]
        else:
            if out is None or type(result) is not tuple:
                return result if out is None else out
            return tuple([own if own is None or o is None else o for own, o in zip(result, out)])
        return self._by_numpy(call, given, out, reason)

    cdef int _protect_from_out(self, CallBase call, list operands) except -1:
        out = operands[self.out_at]
        for index in range(len(operands)):
            if self.roles[index] in (PIECES, GAPPED):
                operands[index] = tuple([_safe_from(call, out, a, False) for a in operands[index]])
            elif SETTING < self.roles[index] < SHAPED:
                operands[index] = _safe_from(call, out, operands[index], self.in_place[index])
        return 0

    cdef _by_numpy(self, CallBase call, tuple given, out, reason):
        if out is not None and self.casts_to_out:
            _writable(call, out)
        leave_to_numpy(call, reason)
        result = self.reference(given)
        return result if self.casts_to_out else _delivered(call, result, out)
