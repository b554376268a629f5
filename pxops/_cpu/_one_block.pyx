"""A job of one block goes straight to its step in the C core: a plan would treble its time.

Its operands are whole: dense where they lie, or else copied.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memmove

from pxops._cpu._bits cimport BitLayout, describe_bits, read_bits
from pxops._cpu._casts cimport Cast, cast_between
from pxops._cpu._core cimport kernels, width_index
from pxops._cpu._layout cimport Layout, describe, gather, is_dense, move_selected, scatter
from pxops._cpu._masks cimport HostMask
from pxops._cpu._operands cimport are_few, buffer_for, copies_of
from pxops._cpu._selectors cimport significant_bits
from pxops._rules._compiled cimport OPAQUE, kind_of

cnp.import_array()


cdef object copy_whole(
    Run* run, ndarray array, DType dtype, const Traversal* order, Py_ssize_t n, const Bits* only
):
    cdef Layout layout
    cdef Cast cast = cast_between(array.descr, dtype)
    describe(&layout, array, order)
    if cast is None and is_dense(&layout):
        return None
    cdef Py_ssize_t size = n * run.stride
    spare = 0 if cast is None else min(buffer_for(layout.width), (n + 1) * layout.width)
    copy = PyBytes_FromStringAndSize(NULL, size + spare)
    run.data = PyBytes_AS_STRING(copy)
    if only and not only.count:
        pass
    elif cast is not None:
        cast.read(&layout, 0, n, run.data, run.data + size, spare)
        cast.report()
    elif only and are_few(only, layout.width):
        move_selected(&layout, 0, only[0], run.data, False)
    else:
        gather(&layout, 0, n, run.data)
    return copy


cdef object constant(Run* run, ndarray value, DType dtype, Py_ssize_t n):
    """None is zero."""
    run.data = NULL
    _kept_alive = None if value is None else dense(run, value, dtype, NULL, 1, NULL)
    copies = copies_of(run.data, dtype.itemsize, dtype.itemsize, n)
    run[0] = Run(PyBytes_AS_STRING(copies), 0)
    return copies


cdef void deliver(
    Run run, ndarray out, const Traversal* order, Py_ssize_t n, const Bits* only=NULL
) noexcept:
    """Once the step has filled the room, or `only` its selected places."""
    cdef Layout layout
    if run.data == cnp.PyArray_BYTES(out):
        return
    describe(&layout, out, order)
    if only and only.count < n:
        move_selected(&layout, 0, only[0], run.data, True)
    else:
        scatter(&layout, 0, n, run.data)


cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL:
    """A condition's bits: where they lie, or made in `spare`. NULL for a rare dtype."""
    cdef Run values
    if type(condition) is HostMask:
        mask = <HostMask>condition
        is_same = mask.size == order.size and order.is_c_order
        return mask.words if is_same else _reordered(mask, order, spare)
    cdef DType dtype = (<ndarray>condition).descr
    if kind_of(dtype) == OPAQUE:
        return NULL
    _kept_alive = dense(&values, <ndarray>condition, dtype, order, order.size, NULL)
    step = kernels.pack[width_index(dtype.itemsize)]
    step(spare, values.data, order.size, significant_bits(dtype))
    return spare


cdef uint64_t* _reordered(HostMask mask, const Traversal* order, uint64_t* spare) except NULL:
    cdef BitLayout bits
    _kept_alive = describe_bits(&bits, mask, order)
    words = read_bits(&bits, 0, order.size, spare)
    return <uint64_t*>memmove(spare, words, (order.size + 63) // 64 * 8)
