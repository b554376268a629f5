cimport cython
from numpy cimport dtype as DType, ndarray

from pxops._cpu._core cimport Bits
from pxops._cpu._operands cimport Operand
from pxops._cpu._tasks cimport Reduction
from pxops._cpu._team cimport Block
from pxops._cpu._traversal cimport Traversal


# A target that adds up what is written to it.
@cython.no_gc
cdef class Sums(Reduction):
    # A dense input, whose next block is asked for while this one is added.
    cdef Operand ahead

    cdef void tally(self, Block* block, Bits chosen) noexcept nogil


cdef DType term_dtype(DType source, DType result)
cdef Sums sums_into(ndarray out, const Traversal* order, DType terms, counts=*, double repeats=*)
