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
        METH_NOARGS, METH_VARARGS, METH_KEYWORDS, METH_FASTCALL
        Py_TPFLAGS_HAVE_VECTORCALL, Py_TPFLAGS_HEAPTYPE
    const Py_ssize_t PY_SSIZE_T_MAX
    long PyLong_AsLongAndOverflow(PyObject*, int* overflows)
    PyObject* Py_None
    PyObject* Py_Ellipsis

    Type* Py_TYPE(PyObject*)
    bint PyObject_TypeCheck(PyObject*, Type*)
    bint PyLong_CheckExact(PyObject*)
    long PyLong_AsLong(PyObject*)
    PyObject* PyTuple_GET_ITEM(PyObject*, Py_ssize_t)
    bint PyFloat_CheckExact(PyObject*)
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

# A method is not told which one it is, so each needs a function of its own for each convention.
cdef extern from *:
    """
    static PyObject *by_tuple(int, PyObject *, PyObject *, PyObject *);
    static PyObject *by_vector(int, PyObject *, PyObject **, Py_ssize_t, PyObject *);
    #define DEFINE_HOOKS(n)                                                                    \
        static PyObject *tuple_##n(PyObject *o, PyObject *a) { return by_tuple(n, o, a, 0); }  \
        static PyObject *dict_##n(PyObject *o, PyObject *a, PyObject *k) {                     \
            return by_tuple(n, o, a, k);                                                       \
        }                                                                                      \
        static PyObject *vector_##n(PyObject *o, PyObject **a, Py_ssize_t c, PyObject *k) {    \
            return by_vector(n, o, a, c, k);                                                   \
        }
    #define LIST_HOOKS(n) {(void *)tuple_##n, (void *)dict_##n, (void *)vector_##n},
    #define EACH_METHOD(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9)
    EACH_METHOD(DEFINE_HOOKS)
    static void *method_hooks[][3] = {EACH_METHOD(LIST_HOOKS)};
    #define MOST_METHODS ((int)Py_ARRAY_LENGTH(method_hooks))
    """
    void* method_hooks[][3]
    const int MOST_METHODS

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

cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors)
