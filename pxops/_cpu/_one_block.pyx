"""A job of one block goes straight to its step in the C core: a plan would double its time."""

cimport numpy as cnp
from libc.string cimport memcpy, memmove

from pxops._cpu._bits cimport BitLayout, describe_bits, read_bits
from pxops._cpu._core cimport is_vector_width, kernels, width_index
from pxops._cpu._layout cimport Layout, describe, gather, is_dense
from pxops._cpu._masks cimport HostMask
from pxops._cpu._selectors cimport significant_bits
from pxops._rules._compiled cimport OPAQUE, kind_of, size_of

cnp.import_array()

cdef extern from "atomics.h":
    """
    /* Not on the stack, of which a thread may have only 32 KiB. */
    static PX_THREAD_LOCAL uint64_t px_gathered[3][512];
    """
    uint64_t gathered "px_gathered"[3][512]


cdef Run dense_run(
    ndarray array, DType dtype, const Traversal* order, Side side, bint may_repeat
) noexcept:
    """All places of an array of this very dtype: where they lie, or gathered if they are few.

    If it `may_repeat`, one value, or zero for None, has a stride of 0.
    """
    cdef Py_ssize_t width = dtype.itemsize
    cdef Layout layout
    if array is not None and array.descr is not dtype:
        return Run(NULL, 0)
    if array is None or (may_repeat and not array.ndim):
        return Run(_repeated(array, width, order.size, gathered[<int>side]), 0)
    if order.is_c_order and cnp.PyArray_IS_C_CONTIGUOUS(array) and size_of(array) == order.size:
        return Run(cnp.PyArray_BYTES(array), width)
    describe(&layout, array, order)
    if is_dense(&layout):
        return Run(layout.data, width)
    if <size_t>(order.size * width) > sizeof(gathered[0]):
        return Run(NULL, 0)
    return Run(gather(&layout, 0, order.size, <char*>gathered[<int>side]), width)


cdef char* _repeated(ndarray value, Py_ssize_t width, Py_ssize_t n, uint64_t* out) noexcept:
    cdef Py_ssize_t filled = width, index
    cdef uint64_t[2] halves = [0, 0]
    if not is_vector_width(width):
        return NULL if value is None else cnp.PyArray_BYTES(value)
    if value is not None:
        memcpy(halves, cnp.PyArray_BYTES(value), width)
    while filled < 8:
        halves[0] |= halves[0] << 8 * filled
        filled *= 2
    for index in range((min(n, 64) * width + 15) // 16):
        out[2 * index], out[2 * index + 1] = halves[0], halves[width == 16]
    return <char*>out


cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL:
    """A condition's bits: where they lie, or made in `spare`."""
    if type(condition) is HostMask:
        mask = <HostMask>condition
        if mask.size == order.size and order.is_c_order:
            return mask.words
        return _reordered(mask, order, spare) if order.size < REORDERED_SIZE else NULL
    cdef DType dtype = (<ndarray>condition).descr
    if kind_of(dtype) == OPAQUE:
        return NULL
    cdef char* values = dense_run(<ndarray>condition, dtype, order, CONDITION, False).data
    if not values:
        return NULL
    kernels.pack[width_index(dtype.itemsize)](spare, values, order.size, significant_bits(dtype))
    return spare


cdef uint64_t* _reordered(HostMask mask, const Traversal* order, uint64_t* spare) except NULL:
    cdef BitLayout bits
    _kept_alive = describe_bits(&bits, mask, order)
    words = read_bits(&bits, 0, order.size, spare)
    return <uint64_t*>memmove(spare, words, (order.size + 63) // 64 * 8)
