"""The C functions that stand in for NumPy's, and the pointers that lead to them.

NumPy's objects stay, and only what they call is swapped: libraries key their `__array_function__`
tables by those objects. A hook passes a call on with no frame of Python's or Cython's in between,
so that NumPy's errors and warnings name the caller's line.
"""

import sys
import threading
from time import perf_counter
from types import MethodDescriptorType, WrapperDescriptorType

import numpy as np

cimport numpy as cnp
from cpython.ref cimport PyObject, Py_XDECREF

cnp.import_array()

include "cpython.pxi"

cdef enum Kind:
    WHERE, CONCATENATE, COPYTO, COUNT_NONZERO, PUTMASK, PLACE, EXTRACT
    NONZERO, CHOOSE, COMPRESS
    GETITEM, SETITEM
    KINDS

cdef list NAMES = """
    where concatenate copyto count_nonzero putmask place extract
    nonzero choose compress
    __getitem__ __setitem__
""".split()

ctypedef PyObject* (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*) noexcept
ctypedef PyObject* (*Binary)(PyObject*, PyObject*) noexcept
ctypedef PyObject* (*Ternary)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef int (*Assignment)(PyObject*, PyObject*, PyObject*) noexcept


# Only `gate` changes once it is set: a thread may be inside a hook while the patch is undone.
cdef struct Hook:
    # Calls with less work go straight to NumPy.
    Py_ssize_t gate
    void* original
    PyObject* function
    PyObject* entry


# The arguments of a slot or method are `first` to `third`. A function is `first`, with keywords'
# names in `third`.
cdef struct Call:
    PyObject* first
    PyObject* second
    PyObject* third
    PyObject** vector
    size_t length


cdef Hook[<int>KINDS] hooks
cdef list entries = []
cdef object observer = None
# NumPy keeps the calls that pxops makes while it serves one.
cdef object serving = threading.local()
cdef object is_finalizing = sys.is_finalizing

include "work.pxi"


class Declined(Exception):
    """The call is left to NumPy, for the reason given. Nothing has been written."""


# pxops raises these before it writes, and NumPy then has its own say. Others come from signals.
REFUSALS = (
    Declined, ArithmeticError, IndexError, MemoryError, NotImplementedError, RecursionError,
    TypeError, ValueError,
)


cdef class Entry:
    """One of NumPy's entry points. `serve` gets its calls from `least` elements of work on.

    It raises LookupError where NumPy or the interpreter is not built as the hooks assume.
    """

    cdef readonly str name
    cdef readonly object serve, numpys
    cdef readonly Py_ssize_t taken
    cdef public Py_ssize_t least
    cdef Kind kind
    cdef void** pointer

    def __init__(self, str name, serve, Py_ssize_t least):
        self.name, self.serve, self.least = name, serve, least
        self.kind = <Kind><int>NAMES.index(name)
        if self.kind < NONZERO:
            # What is behind the dispatch to `__array_function__`.
            self.numpys = getattr(getattr(np, name), "_implementation", None)
        else:
            self.numpys = np.ndarray.__dict__.get(name)
        self.pointer = _pointer_in(self.kind, <PyObject*>self.numpys)
        if not self.pointer or not self.pointer[0] or hooks[<int>self.kind].entry:
            raise LookupError("it is not built as expected")
        entries.append(self)
        hooks[<int>self.kind] = Hook(
            PY_SSIZE_T_MAX, self.pointer[0], <PyObject*>self.numpys, <PyObject*>self
        )

    def switch(self, bint is_on):
        """Returns False, and leaves the pointer alone, if someone else has swapped it."""
        cdef Hook* hook = &hooks[<int>self.kind]
        cdef void* ours = _hook_of(self.kind)
        cdef void* wanted = ours if is_on else hook.original
        cdef void* unwanted = hook.original if is_on else ours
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
    """From the next switch on, call `report(entry, reason, seconds, arguments, keywords)`.

    It hears of small calls too. `reason` is None for a call that was taken over.
    """
    global observer
    observer = report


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
        if method.ml_flags == METH_VARARGS | (0 if kind == NONZERO else METH_KEYWORDS):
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


cdef void* _hook_of(Kind kind) noexcept:
    cdef void** own = [<void*>_nonzero, <void*>_choose, <void*>_compress, <void*>_get, <void*>_set]
    return <void*>_function if kind < NONZERO else own[<int>kind - <int>NONZERO]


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
    return _route(<Kind>kind, &call, _function_work(<Kind>kind, vector, count))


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


cdef PyObject* _nonzero(PyObject* array, PyObject* arguments) noexcept:
    cdef Call call = Call(array, arguments, NULL, NULL, 0)
    return _route(NONZERO, &call, _work_under(array, _size(array), hooks[<int>NONZERO].gate))


cdef PyObject* _choose(PyObject* array, PyObject* arguments, PyObject* keywords) noexcept:
    cdef Call call = Call(array, arguments, keywords, NULL, 0)
    return _route(CHOOSE, &call, _size(array))


cdef PyObject* _compress(PyObject* array, PyObject* arguments, PyObject* keywords) noexcept:
    cdef Call call = Call(array, arguments, keywords, NULL, 0)
    cdef Py_ssize_t work = _size(array)
    if PySequence_Fast_GET_SIZE(arguments):
        work = _work_under(PySequence_Fast_ITEMS(arguments)[0], work, hooks[<int>COMPRESS].gate)
    return _route(COMPRESS, &call, work)


cdef PyObject* _get(PyObject* array, PyObject* key) noexcept:
    cdef Call call = Call(array, key, NULL, NULL, 0)
    cdef Py_ssize_t gate = hooks[<int>GETITEM].gate
    if _size(array) < gate:
        return (<Binary>hooks[<int>GETITEM].original)(array, key)
    return _route(GETITEM, &call, _indexing_work(array, key, gate))


cdef int _set(PyObject* array, PyObject* key, PyObject* value) noexcept:
    cdef Call call = Call(array, key, value, NULL, 0)
    cdef Py_ssize_t gate = hooks[<int>SETITEM].gate
    cdef Py_ssize_t work = _indexing_work(array, key, gate) if _size(array) >= gate else OTHER
    if work < gate or not value:
        return (<Assignment>hooks[<int>SETITEM].original)(array, key, value)
    result = _offer(SETITEM, &call, work)
    Py_XDECREF(result)
    return 0 if result else -1


cdef inline PyObject* _route(Kind kind, const Call* call, Py_ssize_t work) noexcept:
    return _by_numpy(kind, call) if work < hooks[<int>kind].gate else _offer(kind, call, work)


cdef inline PyObject* _by_numpy(Kind kind, const Call* call) noexcept:
    cdef void* original = hooks[<int>kind].original
    if kind < NONZERO:
        return (<Vectorcall>original)(call.first, call.vector, call.length, call.third)
    if kind == NONZERO or kind == GETITEM:
        return (<Binary>original)(call.first, call.second)
    if kind != SETITEM:
        return (<Ternary>original)(call.first, call.second, call.third)
    if (<Assignment>original)(call.first, call.second, call.third) < 0:
        return NULL
    return Py_NewRef(Py_None)


cdef class _Left:
    """A call that goes to NumPy, for the observer to hear of afterwards."""

    cdef object entry, reason, start

    def __init__(self, entry, reason, start):
        self.entry, self.reason, self.start = entry, reason, start


cdef _Left UNOBSERVED = _Left(None, None, None)
# Through these types, an exception is a NULL that the hook hands on.
ctypedef PyObject* (*RawAttempt)(Kind, const Call*, Py_ssize_t) noexcept
ctypedef PyObject* (*RawReport)(PyObject*, PyObject*) noexcept


cdef PyObject* _offer(Kind kind, const Call* call, Py_ssize_t work) noexcept:
    cdef PyObject* left = (<RawAttempt><void*>_attempt)(kind, call, work)
    if not left or Py_TYPE(left) != <Type*>_Left:
        return left
    cdef PyObject* result = _by_numpy(kind, call)
    if result and left != <PyObject*>UNOBSERVED:
        reported = (<RawReport><void*>_report)(left, result)
        Py_XDECREF(result)
        result = reported
    Py_XDECREF(left)
    return result


cdef _attempt(Kind kind, const Call* call, Py_ssize_t work):
    """The result, or a `_Left`."""
    cdef Entry entry = <Entry>hooks[<int>kind].entry
    if is_finalizing() or getattr(serving, "is_busy", False):
        return UNOBSERVED
    report, reason = observer, "small"
    start = None if report is None else perf_counter()
    if work >= entry.least:
        arguments, keywords = _unpacked(kind, call)
        serving.is_busy = True
        try:
            result = entry.serve(*arguments, **keywords)
        except REFUSALS as error:
            reason = error.args[0] if type(error) is Declined else type(error).__name__
        else:
            entry.taken += 1
            if report is not None:
                report(entry, None, perf_counter() - start, arguments, keywords)
            return result
        finally:
            serving.is_busy = False
    return UNOBSERVED if report is None else _Left(entry, reason, start)


cdef _report(call, result):
    report, left = observer, <_Left>call
    if report is not None:
        report(left.entry, left.reason, perf_counter() - left.start, (), {})
    return result


cdef tuple _unpacked(Kind kind, const Call* call):
    cdef Py_ssize_t count = PyVectorcall_NARGS(call.length)
    if kind < NONZERO:
        names = <tuple>call.third if call.third else ()
        values = [<object>call.vector[index] for index in range(count + len(names))]
        return values[:count], dict(zip(names, values[count:]))
    array, second = <object>call.first, <object>call.second
    if kind < GETITEM:
        return (array, *second), <dict>call.third if call.third else {}
    return (array, second, <object>call.third) if call.third else (array, second), {}
