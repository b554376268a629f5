cimport numpy as cnp
from libc.stdint cimport uint64_t
from numpy cimport dtype as DType, ndarray

cimport pxops._cpu._team as _team
from pxops._cpu._core cimport Bits, Run
from pxops._cpu._traversal cimport Traversal
from pxops._rules._compiled cimport size_of

cdef enum:
    # It has at most so many places, and bytes. Beyond that a plan costs less than it gains.
    ONE_BLOCK = 16384
    ONE_BLOCK_BYTES = 64 << 10
    # Its bits, and the spare words that making them takes.
    BLOCK_WORDS = ONE_BLOCK // 64 + 2

cdef object copy_whole(Run*, ndarray, DType, const Traversal*, Py_ssize_t n, const Bits* only)
cdef object constant(Run* run, ndarray value, DType dtype, Py_ssize_t n)
cdef void deliver(Run run, ndarray out, const Traversal*, Py_ssize_t n, const Bits* only=*) noexcept
cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL


cdef inline bint is_one_block(const Traversal* order, Py_ssize_t width=1) noexcept:
    fits = 0 < order.size <= ONE_BLOCK and order.size * width <= ONE_BLOCK_BYTES
    return fits and not _team.is_forced


# These set `run` to an array's first n places, and return what must be kept alive for it.
cdef inline object dense(
    Run* run, ndarray array, DType dtype, const Traversal* order, Py_ssize_t n, const Bits* only
):
    """Without `order` they are its own, in C order. The step may use `only` the selected ones."""
    run[0] = Run(cnp.PyArray_BYTES(array), dtype.itemsize)
    if array.descr is dtype and cnp.PyArray_IS_C_CONTIGUOUS(array):
        if not order or (order.is_c_order and size_of(array) == n):
            return None
    return copy_whole(run, array, dtype, order, n, only)


cdef inline object dense_or_constant(
    Run* run, ndarray array, DType dtype, const Traversal* order, const Bits* only
):
    if array is None or not array.ndim:
        return constant(run, array, dtype, order.size)
    return dense(run, array, dtype, order, order.size, only)


cdef inline object dense_room(Run* run, ndarray out, const Traversal* order, Py_ssize_t n):
    cdef Bits nothing = Bits(NULL, 0, 0)
    return dense(run, out, out.descr, order, n, &nothing)
