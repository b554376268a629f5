# CPython's and NumPy's public API on borrowed pointers, which Cython neither counts nor checks.

cdef extern from "Python.h":
    ctypedef struct PyMappingMethods:
        void* mp_subscript
        void* mp_ass_subscript
    ctypedef struct Type "PyTypeObject":
        PyMappingMethods* tp_as_mapping
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags
    ctypedef struct PyMethodDef:
        void* ml_meth
        int ml_flags
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
    ctypedef struct PyWrapperDescrObject:
        void* d_wrapped
    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

    enum:
        METH_VARARGS, METH_KEYWORDS, Py_TPFLAGS_HAVE_VECTORCALL, Py_TPFLAGS_HEAPTYPE
    const Py_ssize_t PY_SSIZE_T_MAX
    PyObject* Py_None
    PyObject* Py_Ellipsis

    Type* Py_TYPE(PyObject*)
    bint PyObject_TypeCheck(PyObject*, Type*)
    bint PyLong_CheckExact(PyObject*)
    bint PyList_CheckExact(PyObject*)
    bint PyTuple_CheckExact(PyObject*)
    bint PySlice_Check(PyObject*)
    int PySlice_Unpack(PyObject*, Py_ssize_t*, Py_ssize_t*, Py_ssize_t*)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t, Py_ssize_t*, Py_ssize_t*, Py_ssize_t)
    PyObject** PySequence_Fast_ITEMS(PyObject*)
    Py_ssize_t PySequence_Fast_GET_SIZE(PyObject*)
    PyObject* PySequence_GetItem(PyObject*, Py_ssize_t)
    Py_ssize_t PyVectorcall_NARGS(size_t)
    PyObject* Py_NewRef(PyObject*)
    bint PyObject_IsTrue(PyObject*)
    void PyErr_Clear()

cdef extern from *:
    """
    #if PY_VERSION_HEX < 0x030C0000
    #define py_recursion_remaining recursion_remaining
    #endif
    #define frames_left() (PyThreadState_Get()->py_recursion_remaining)
    """
    int frames_left()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct Array "PyArrayObject":
        pass
    Type PyIntegerArrType_Type

    bint PyArray_Check(PyObject*)
    bint PyArray_IsAnyScalar(PyObject*)
    bint PyArray_IS_C_CONTIGUOUS(Array*)
    int PyArray_NDIM(Array*)
    int PyArray_TYPE(Array*)
    char* PyArray_BYTES(Array*)
    cnp.npy_intp* PyArray_DIMS(Array*)
    cnp.npy_intp* PyArray_STRIDES(Array*)
    cnp.npy_intp PyArray_ITEMSIZE(Array*)
    cnp.npy_intp PyArray_MultiplyList(cnp.npy_intp*, int)
    PyObject* PyArray_FROM_O(PyObject*)
