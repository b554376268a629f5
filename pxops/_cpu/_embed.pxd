from numpy cimport ndarray

from pxops._cpu._box cimport Box


cdef ndarray on_diagonal(
    ndarray source, Box* box, Py_ssize_t offset, int axis1, int axis2, ndarray out
)
