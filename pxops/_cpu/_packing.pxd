cimport cython

from pxops._cpu._masks cimport HostMask
from pxops._cpu._operands cimport BlockJob
from pxops._cpu._team cimport Kernel
from pxops._cpu._traversal cimport Traversal

cdef enum:
    # Smaller masks are gathered faster than they are packed and reordered.
    REORDERED_SIZE = 512


# A job that writes the bits of a new mask, and has it `note` each block.
@cython.no_gc
cdef class Packing(BlockJob):
    cdef HostMask mask

    cdef HostMask packed(self, tuple shape, const Traversal* order, tuple operands, Kernel kernel=*)


cpdef HostMask pack(condition, bint is_whole=*)
cdef HostMask laid_along(HostMask mask, const Traversal* order)
cdef HostMask in_c_order_of(HostMask mask, tuple shape)
cdef object prepared(condition, const Traversal* order, bint has_tiles)
cdef Py_ssize_t count_all(condition) except -1
