from numpy cimport ndarray

from pxops._cpu._bits cimport Packed
from pxops._cpu._box cimport Box
from pxops._cpu._selector cimport Spread


cpdef void compress(Packed bits, ndarray source, ndarray out, ndarray fill=*) except *
cdef int write_indices(Spread selector, const Box* box, outs) except -1
