# The operands of a back end, and making and viewing arrays wherever they live.

cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to the dtype.
    object PyArray_NewFromDescr(
        PyTypeObject*, DType, int, const npy_intp*, const npy_intp*, void*, int, PyObject*
    )
    object PyArray_View(ndarray, PyObject*, PyTypeObject*)


cdef class CallBase:
    cdef readonly str name
    cdef readonly bint is_on_host

    def __init__(self, str name, backend=None, bint is_on_host=True):
        self.name, self.backend, self.is_on_host = name, backend, is_on_host

    def __str__(self):
        return self.name


class Call(CallBase):
    """A function's name, and the back end that works for it."""

    # The interpreter reads a slot ten times as fast as a compiled attribute.
    __slots__ = ("backend",)


cdef class DeviceArray:
    """An unwrapped array outside host memory, described as NumPy would: strides are in bytes."""


@cython.no_gc
cdef class PackedMask:
    """A bit for each element, in C order. A back end's subclass holds them, and has `count`."""

    def __init__(self, tuple shape, adapter):
        self.shape, self.size, self.adapter = shape, size_of(shape), adapter


cdef class MaskBase:
    """What the layers below `Mask` need of it. On the host, it stands for its bits anywhere."""


def mask_of(cls, PackedMask bits not None, a=None, b=None, c=None, /):
    """As `MaskBase.__new__(cls)`, which takes a twentieth of a small comparison.

    It gets the labels of the arguments that it was made of.
    """
    if not issubclass(cls, MaskBase) or (<PyTypeObject*>cls).tp_flags & Py_TPFLAGS_IS_ABSTRACT:
        raise TypeError(f"Can't instantiate abstract class {cls.__name__}")
    cdef MaskBase mask = (<PyTypeObject*>MaskBase).tp_new(<type>cls, <PyObject*>_NOTHING, NULL)
    mask._bits = bits
    if _is_labelled(a) or _is_labelled(b) or _is_labelled(c):
        mask._labels = mask._common_labels(a, b, c)
    return mask


cdef inline bint _is_labelled(value) except -1:
    if isinstance(value, MaskBase):
        return bool((<MaskBase>value)._labels)
    is_plain = type(value) is ndarray or value is None or is_number(value)
    return not is_plain and _kinds_of(value) & LABELLED


cdef tuple _NOTHING = ()

cdef extern from "Python.h":
    const long Py_TPFLAGS_HEAPTYPE, Py_TPFLAGS_IS_ABSTRACT


cdef inline bint _is_array(value) noexcept:
    return isinstance(value, (ndarray, DeviceArray))


cdef inline DType _dtype_of(like):
    """A wrapper that reads an array's dtype spends a twentieth of a small call on that."""
    if type(like) is ndarray:
        return (<ndarray>like).descr
    return <DType>like if isinstance(like, DType) else like.dtype


cdef ndarray new_array(int ndim, const npy_intp* shape, DType dtype, const npy_intp* strides=NULL):
    """NumPy's allocator asks for huge pages, which makes a large result's page faults few."""
    Py_INCREF(dtype)
    return <ndarray>PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, dtype, ndim, shape, strides, NULL, 0, NULL
    )


cdef ndarray new_view(ndarray array, int ndim, npy_intp* shape, npy_intp* strides, npy_intp offset):
    cdef int flags = cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE
    cdef char* data = cnp.PyArray_BYTES(array) + offset
    Py_INCREF(array.descr)
    cdef ndarray result = <ndarray>PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, array.descr, ndim, shape, strides, data, flags, NULL
    )
    cnp.set_array_base(result, array)
    return result


cpdef view(array, tuple shape, tuple strides, npy_intp offset=0):
    """The same memory under another layout, starting `offset` bytes further."""
    cdef Dims lengths, steps
    if not isinstance(array, ndarray):
        return array.backend.view(array, shape, strides, offset)
    read_dims(&lengths, shape)
    read_dims(&steps, strides)
    return new_view(array, lengths.ndim, lengths.lengths, steps.lengths, offset)


cdef bint _repeats(array) except -1:
    if not isinstance(array, ndarray):
        return 0 in array.strides
    for axis in range((<ndarray>array).ndim):
        if (<ndarray>array).shape[axis] > 1 and not (<ndarray>array).strides[axis]:
            return True
    return False


cpdef compact(array):
    """`array` with its broadcast axes cut to length 1, so that work on it is not repeated."""
    cdef npy_intp[MAX_AXES] lengths
    cdef Memory memory
    if not _repeats(array):
        return array
    _read_memory(&memory, array)
    for axis in range(memory.shape.ndim):
        length = memory.shape.lengths[axis]
        lengths[axis] = length if memory.strides.lengths[axis] else min(length, 1)
    if isinstance(array, ndarray):
        return new_view(array, memory.shape.ndim, lengths, memory.strides.lengths, 0)
    return view(array, _as_tuple(memory.shape.ndim, lengths), array.strides)


cdef _broadcast_like(copy, array):
    """A copy of `compact(array)`, broadcast as `array` is."""
    if _have_one_shape(copy, array):
        return copy
    strides = tuple([new if old else 0 for new, old in zip(copy.strides, array.strides)])
    return view(copy, array.shape, strides)
