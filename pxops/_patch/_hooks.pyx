"""The C functions that stand in for NumPy's, and the pointers that lead to them.

NumPy's objects stay, and only what they call is swapped: libraries key their `__array_function__`
tables by those objects. A hook passes a call on with no frame of Python's or Cython's in between,
so that NumPy's errors and warnings name the caller's line.
"""

import operator
import sys
from _thread import _local
from contextvars import Context
from time import perf_counter
from types import MethodDescriptorType, WrapperDescriptorType

import numpy as np

from pxops._cpu._team import get_limit

cimport numpy as cnp
from cpython.ref cimport PyObject, Py_XDECREF
from libc.stdint cimport uint64_t

cnp.import_array()
cnp.import_umath()

include "cpython.pxi"

# NumPy's functions, then from `NONZERO` the methods of its arrays and ufuncs, then the slots.
cpdef enum Kind:
    WHERE, CONCATENATE, COPYTO, COUNT_NONZERO, PUTMASK, PLACE, EXTRACT, PANDAS_TAKE
    NANSUM, NANMEAN, NANVAR, NANSTD, NANMIN, NANMAX
    NONZERO, CHOOSE, COMPRESS, TAKE, AT
    REDUCE
    GETITEM, SETITEM
    KINDS

# How an entry is called. Those of a method are the columns of `method_hooks`, and may differ
# between releases of NumPy.
cdef enum Convention:
    BY_TUPLE, BY_TUPLE_AND_DICT, BY_VECTOR
    AS_FUNCTION, AS_SLOT

ctypedef PyObject* (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*) noexcept
ctypedef PyObject* (*FastMethod)(PyObject*, PyObject**, Py_ssize_t, PyObject*) noexcept
ctypedef PyObject* (*Binary)(PyObject*, PyObject*) noexcept
ctypedef PyObject* (*Ternary)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef int (*Assignment)(PyObject*, PyObject*, PyObject*) noexcept


# Only `gate` changes once it is set: a thread may be inside a hook while the patch is undone.
cdef struct Hook:
    # Calls that would save less go straight to NumPy.
    Py_ssize_t gate
    void* original
    Convention convention
    PyObject* function
    PyObject* entry


# The arguments are `first` to `third`. With a vector, `first` is the function or the method's
# object, and `third` has the keywords' names.
cdef struct Call:
    PyObject* first
    PyObject* second
    PyObject* third
    PyObject** vector
    size_t length


cdef Hook[<int>KINDS] hooks
cdef dict CONVENTIONS = {
    # It ignores its second argument, which may as well be a tuple.
    METH_NOARGS: BY_TUPLE,
    METH_VARARGS: BY_TUPLE,
    METH_VARARGS | METH_KEYWORDS: BY_TUPLE_AND_DICT,
    METH_FASTCALL | METH_KEYWORDS: BY_VECTOR,
}
cdef tuple NO_ARGUMENTS = ()
cdef list entries = []
cdef object observer = None
# Makes each call from a hook into Python.
cdef object untraced = operator.call
# NumPy keeps the calls that pxops makes while it serves one.
cdef object serving = _local()
cdef object is_finalizing = sys.is_finalizing
# NumPy's error state is a context variable, so a context of our own leaves the program's alone.
cdef object raising = Context()
raising.run(np.seterr, all="raise")
# Nearer to the recursion limit than this, our frames might raise where NumPy does not.
cdef int FRAMES_NEEDED = 50

include "costs.pxi"


class Declined(Exception):
    """The call is left to NumPy, for the reason given. Nothing has been done."""


def probe(function, /, *arguments, **keywords):
    """Call one of NumPy's that has no effects. Decline on any error, a floating-point one too."""
    function = getattr(function, "_implementation", function)
    return _or_declined(raising.copy().run, (function, *arguments), keywords)


def _or_declined(function, arguments, dict keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        # From any frame but NumPy's, it may be the program's or a signal handler's.
        trace = error.__traceback__
        while trace := trace.tb_next:
            if not str(trace.tb_frame.f_globals.get("__name__")).startswith("numpy."):
                raise
        raise Declined(type(error).__name__) from None


def unravel(cnp.ndarray table not None, cnp.ndarray mask not None):
    """Fill the table with the coordinates of the rising flat indices that lie at its end."""
    cdef Py_ssize_t count = table.shape[0], ndim = mask.ndim, previous = 0, row, axis, carry
    cdef cnp.npy_intp* out = <cnp.npy_intp*>table.data
    cdef cnp.npy_intp* flat = out + count * (ndim - 1)
    cdef cnp.npy_intp* lengths = mask.shape
    cdef cnp.npy_intp[64] at = [0] * 64
    with nogil:
        for row in range(count):
            axis = ndim - 1
            at[axis], previous = at[axis] + flat[row] - previous, flat[row]
            while axis and at[axis] >= lengths[axis]:
                carry = 1 if at[axis] < 2 * lengths[axis] else at[axis] // lengths[axis]
                at[axis] -= carry * lengths[axis]
                at[axis - 1] += carry
                axis -= 1
            for axis in range(ndim):
                out[row * ndim + axis] = at[axis]


cdef class Entry:
    """One of NumPy's entry points. `serve` gets the calls that would save `least` or more.

    The `function` of another library may take the place of NumPy's. Unless it `fits`, NumPy or the
    interpreter is not built as the hooks assume.
    """

    cdef readonly str name
    cdef readonly object serve, numpys
    cdef readonly bint fits
    cdef readonly Py_ssize_t taken
    cdef public Py_ssize_t least
    cdef Kind kind
    cdef void** pointer
    cdef void* ours

    def __init__(self, str name, serve, function=None):
        self.name, self.serve, self.least = name, serve, FIXED_COST
        self.kind = (<object>Kind)[name.strip("_").upper()]
        cdef Convention convention = AS_FUNCTION if self.kind < NONZERO else AS_SLOT
        if self.kind < NONZERO:
            # What is behind the dispatch to `__array_function__`.
            self.numpys = function or getattr(getattr(np, name), "_implementation", None)
            self.ours = <void*>_function
        else:
            self.numpys = np.ndarray.__dict__.get(name) or np.ufunc.__dict__.get(name)
            self.ours = <void*>_get if self.kind == GETITEM else <void*>_set
        self.pointer = _pointer_in(self.kind, <PyObject*>self.numpys)
        if self.pointer and NONZERO <= self.kind < GETITEM:
            convention = CONVENTIONS[(<PyMethodDescrObject*>self.numpys).d_method.ml_flags]
            self.ours = method_hooks[<int>self.kind - <int>NONZERO][<int>convention]
        self.fits = self.pointer != NULL and self.pointer[0] not in (NULL, self.ours)
        if self.fits:
            entries.append(self)
            hooks[<int>self.kind] = Hook(
                PY_SSIZE_T_MAX, self.pointer[0], convention, <PyObject*>self.numpys, <PyObject*>self
            )

    def switch(self, bint is_on):
        """Returns False, and leaves the pointer alone, if someone else has swapped it."""
        cdef Hook* hook = &hooks[<int>self.kind]
        cdef void* wanted = self.ours if is_on else hook.original
        cdef void* unwanted = hook.original if is_on else self.ours
        cdef bint is_free = self.pointer[0] == wanted or self.pointer[0] == unwanted
        hook.gate = PY_SSIZE_T_MAX
        if is_on and is_free:
            hook.gate = self.least if observer is None else 0
        if is_free:
            self.pointer[0] = wanted
        if is_free and self.kind == SETITEM:
            # A new subclass inherits the slot only if both of its wrappers agree.
            deletion = np.ndarray.__delitem__
            (<PyWrapperDescrObject*>deletion).d_wrapped = wanted
        if is_free and self.kind >= GETITEM:
            _swap_slots(np.ndarray, self.kind, unwanted, wanted)
        return is_free


def observe(report):
    """From the next switch on, call `report(entry, reason, seconds, call)`.

    It hears of small calls too. `call` holds the arguments and the keywords. For one that was taken
    over it also has the result, and `reason` is None.
    """
    global observer
    observer = report


def hide_from_torch():
    """Once torch's compiler is loaded, it may take any new frame for one to compile."""
    global untraced
    untraced = sys.modules["torch._dynamo"].disable(operator.call)


def unhooked(function, *arguments):
    """Call it with all of this thread's calls left to NumPy."""
    before, serving.is_busy = getattr(serving, "is_busy", False), True
    try:
        return function(*arguments)
    finally:
        serving.is_busy = before


cdef void** _pointer_in(Kind kind, PyObject* owner) except? NULL:
    cdef Type* own = Py_TYPE(owner)
    cdef void** slot
    if kind < NONZERO:
        if own.tp_flags & Py_TPFLAGS_HAVE_VECTORCALL:
            return <void**>(<char*>owner + own.tp_vectorcall_offset)
    elif kind < GETITEM and <object>own is MethodDescriptorType:
        method = (<PyMethodDescrObject*>owner).d_method
        if method.ml_flags in CONVENTIONS and <int>kind - <int>NONZERO < MOST_METHODS:
            return <void**>&method.ml_meth
    elif kind >= GETITEM and <object>own is WrapperDescriptorType:
        # `x.__getitem__` and `super()` call this copy of the slot.
        slot = _slot_of(np.ndarray, kind)
        can_delete = type(np.ndarray.__delitem__) is WrapperDescriptorType
        if can_delete and slot and slot[0] == (<PyWrapperDescrObject*>owner).d_wrapped:
            return &(<PyWrapperDescrObject*>owner).d_wrapped
    return NULL


cdef void** _slot_of(cls, Kind kind) noexcept:
    cdef PyMappingMethods* slots = (<Type*>cls).tp_as_mapping
    if not slots:
        return NULL
    return <void**>&slots.mp_subscript if kind == GETITEM else <void**>&slots.mp_ass_subscript


cdef int _swap_slots(cls, Kind kind, void* unwanted, void* wanted) except -1:
    """A subclass copied the slot when it was made."""
    cdef void** slot = _slot_of(cls, kind)
    if slot and slot[0] == unwanted:
        slot[0] = wanted
    for subclass in type.__subclasses__(cls):
        _swap_slots(subclass, kind, unwanted, wanted)
    return 0


cdef PyObject* _function(
    PyObject* function, PyObject** vector, size_t length, PyObject* names
) noexcept:
    cdef int kind = 0
    cdef Py_ssize_t count = PyVectorcall_NARGS(length)
    cdef Call call = Call(function, NULL, names, vector, length)
    while hooks[kind].function != function:
        kind += 1
    if names:
        count += PySequence_Fast_GET_SIZE(names)
    elif kind == WHERE and count == 3:
        if _is_foreign(vector[0]) or _is_foreign(vector[1]) or _is_foreign(vector[2]):
            return _where_converted(function, vector)
    saving = _saving(<Kind>kind, vector[0], vector + 1, count - 1) if count else OTHER
    return _route(<Kind>kind, &call, saving)


cdef inline bint _is_foreign(PyObject* item) noexcept:
    return Py_TYPE(item).tp_flags & Py_TPFLAGS_HEAPTYPE and _needs_converting(item)


cdef inline bint _needs_converting(PyObject* item) noexcept:
    return not PyArray_Check(item) and not PyArray_IsAnyScalar(item)


cdef PyObject* _where_converted(PyObject* function, PyObject** vector) noexcept:
    """Converts a Series and its like as NumPy would, once, whoever does the rest."""
    cdef PyObject** arrays = [NULL, NULL, NULL]
    cdef PyObject* result = NULL
    for index in range(3):
        item = vector[index]
        arrays[index] = PyArray_FROM_O(item) if _needs_converting(item) else Py_NewRef(item)
        if not arrays[index]:
            break
    else:
        result = _function(function, arrays, 3, NULL)
    for item in arrays[:3]:
        Py_XDECREF(item)
    return result


cdef PyObject* _by_tuple "by_tuple" (
    int method, PyObject* owner, PyObject* given, PyObject* keywords
) noexcept:
    cdef Kind kind = <Kind>(<int>NONZERO + method)
    given = given if given else <PyObject*>NO_ARGUMENTS
    cdef Call call = Call(owner, given, keywords, NULL, 0)
    saving = _saving(kind, owner, PySequence_Fast_ITEMS(given), PySequence_Fast_GET_SIZE(given))
    return _route(kind, &call, saving)


cdef PyObject* _by_vector "by_vector" (
    int method, PyObject* owner, PyObject** vector, Py_ssize_t count, PyObject* names
) noexcept:
    cdef Kind kind = <Kind>(<int>NONZERO + method)
    cdef Call call = Call(owner, NULL, names, vector, count)
    count += PySequence_Fast_GET_SIZE(names) if names else 0
    return _route(kind, &call, _saving(kind, owner, vector, count))


cdef PyObject* _get(PyObject* array, PyObject* key) noexcept:
    if not (_has_array(key) and _may_reach(<Array*>array, key, hooks[<int>GETITEM].gate)):
        return (<Binary>hooks[<int>GETITEM].original)(array, key)
    cdef Call call = Call(array, key, NULL, NULL, 0)
    return _route(GETITEM, &call, _indexing_saving(array, key, NULL, &GATHERING))


cdef int _set(PyObject* array, PyObject* key, PyObject* value) noexcept:
    cdef Py_ssize_t gate = hooks[<int>SETITEM].gate, saving = OTHER
    if _has_array(key) and value and _may_reach(<Array*>array, key, gate):
        saving = _indexing_saving(array, key, value, &SCATTERING)
    if saving < gate:
        return (<Assignment>hooks[<int>SETITEM].original)(array, key, value)
    cdef Call call = Call(array, key, value, NULL, 0)
    result = _offer(SETITEM, &call, saving)
    Py_XDECREF(result)
    return 0 if result else -1


cdef inline PyObject* _route(Kind kind, const Call* call, Py_ssize_t saving) noexcept:
    return _by_numpy(kind, call) if saving < hooks[<int>kind].gate else _offer(kind, call, saving)


cdef inline PyObject* _by_numpy(Kind kind, const Call* call) noexcept:
    cdef void* original = hooks[<int>kind].original
    cdef Convention convention = hooks[<int>kind].convention
    if convention == AS_FUNCTION:
        return (<Vectorcall>original)(call.first, call.vector, call.length, call.third)
    if convention == BY_VECTOR:
        return (<FastMethod>original)(call.first, call.vector, call.length, call.third)
    if convention == BY_TUPLE or kind == GETITEM:
        return (<Binary>original)(call.first, call.second)
    if kind != SETITEM:
        return (<Ternary>original)(call.first, call.second, call.third)
    if (<Assignment>original)(call.first, call.second, call.third) < 0:
        return NULL
    return Py_NewRef(Py_None)


cdef class _Left:
    """A call that goes to NumPy, for the observer to hear of afterwards."""

    cdef object entry, reason, start, call

    def __init__(self, entry, reason, start, call):
        self.entry, self.reason, self.start, self.call = entry, reason, start, call


cdef _Left UNOBSERVED = _Left(None, None, None, None)
# Through these types, an exception is a NULL that the hook hands on.
ctypedef PyObject* (*RawAttempt)(Kind, const Call*, Py_ssize_t) noexcept
ctypedef PyObject* (*RawReport)(PyObject*, PyObject*) noexcept


cdef PyObject* _offer(Kind kind, const Call* call, Py_ssize_t saving) noexcept:
    cdef PyObject* left = (<RawAttempt><void*>_attempt)(kind, call, saving)
    if left and kind == AT and PyLong_CheckExact(left):
        errors = <int>PyLong_AsLong(left)
        Py_XDECREF(left)
        return NULL if PyUFunc_GiveFloatingpointErrors("at", errors) < 0 else Py_NewRef(Py_None)
    if not left or Py_TYPE(left) != <Type*>_Left:
        return left
    cdef PyObject* result = _by_numpy(kind, call)
    if result and left != <PyObject*>UNOBSERVED:
        reported = (<RawReport><void*>_report)(left, result)
        Py_XDECREF(result)
        result = reported
    Py_XDECREF(left)
    return result


cdef _attempt(Kind kind, const Call* call, Py_ssize_t saving):
    """The result, or a `_Left`."""
    cdef Entry entry = <Entry>hooks[<int>kind].entry
    if is_finalizing() or frames_left() < FRAMES_NEEDED or getattr(serving, "is_busy", False):
        return UNOBSERVED
    report, reason = observer, "small"
    start = None if report is None else perf_counter()
    arguments, keywords = _unpacked(kind, call)
    if saving >= entry.least:
        serving.is_busy = True
        try:
            # Arguments that do not fit the signature fail before there is a frame.
            result = untraced(_or_declined, entry.serve, arguments, keywords)
        except Declined as declined:
            reason = declined.args[0]
        else:
            entry.taken += 1
            if report is not None:
                untraced(report, entry, None, perf_counter() - start, (arguments, keywords, result))
            return result
        finally:
            serving.is_busy = False
    return UNOBSERVED if report is None else _Left(entry, reason, start, (arguments, keywords))


cdef _report(call, result):
    report, left = observer, <_Left>call
    if report is not None:
        untraced(report, left.entry, left.reason, perf_counter() - left.start, left.call)
    return result


cdef tuple _unpacked(Kind kind, const Call* call):
    cdef Py_ssize_t count = PyVectorcall_NARGS(call.length)
    if not call.second:
        names = <tuple>call.third if call.third else ()
        values = [<object>call.vector[index] for index in range(count + len(names))]
        owner = [] if kind < NONZERO else [<object>call.first]
        return owner + values[:count], dict(zip(names, values[count:]))
    array, second = <object>call.first, <object>call.second
    if kind < GETITEM:
        return (array, *second), <dict>call.third if call.third else {}
    return (array, second, <object>call.third) if call.third else (array, second), {}
