from numpy cimport ndarray

from pxops._cpu._box cimport Box
from pxops._cpu._produce cimport Producer


cdef int sum_into(ndarray out, Producer producer, const Box* box) except -1
cpdef void count(condition, ndarray out) except *
