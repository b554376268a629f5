from numpy cimport ndarray

from pxops._cpu._bits cimport Packed


cpdef void expand(Packed bits, ndarray source, ndarray background, ndarray out) except *
