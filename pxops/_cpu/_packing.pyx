"""Making masks: from an array's truthiness, from other masks, and only to count them."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from numpy cimport dtype as DType, ndarray, npy_intp

from pxops._cpu._core cimport kernels
from pxops._cpu._masks cimport SPAN, unwritten
from pxops._cpu._one_block cimport BLOCK_WORDS, dense_bits, is_one_block
from pxops._cpu._operands cimport BY_WORDS
from pxops._cpu._selectors cimport MaskSelector, Selector, selector_of
from pxops._cpu._team cimport Block, advance, fetch_add
from pxops._cpu._traversal cimport in_c_order, in_memory_order, stride_along
from pxops._rules._compiled cimport MAX_AXES, bare, compact, new_view, shape_of, size_of

cnp.import_array()

cdef DType BYTE = np.dtype(np.uint8)
# Up to this size, gathering a condition in any layout takes less time than a plan.
cdef Py_ssize_t GATHERED_SIZE = 4096


@cython.no_gc
cdef class Packing(BlockJob):
    cdef HostMask packed(
        self, tuple shape, const Traversal* order, tuple operands, Kernel kernel=NULL
    ):
        """Plan and run it. The bits follow the traversal."""
        self.mask = unwritten(shape, order.size)
        self.plan(order, operands, BY_WORDS)
        # One thread counts a span.
        self.grain = (self.grain + SPAN - 1) // SPAN * SPAN
        self.traffic += order.size / 4.0
        self.run(kernel)
        return self.mask.finished()


@cython.final
@cython.no_gc
cdef class Combination(Packing):
    """The bits of `left`, as they are or with an operator."""

    cdef Selector left, right
    cdef char operator

    cdef void work(self, Block* block) noexcept nogil:
        cdef Py_ssize_t words, i
        cdef const uint64_t* a
        cdef const uint64_t* b
        while advance(block):
            out, words = self.mask.words + block.first // 64, (block.n + 63) // 64
            a = self.left.words_of(block, NULL if self.operator else out)
            b = a if self.right is None else self.right.words_of(block)
            if self.operator == c"&":
                for i in range(words):
                    out[i] = a[i] & b[i]
            elif self.operator == c"|":
                for i in range(words):
                    out[i] = a[i] | b[i]
            elif self.operator == c"^":
                for i in range(words):
                    out[i] = a[i] ^ b[i]
            elif self.operator == c"~":
                for i in range(words):
                    out[i] = ~a[i]
            self.mask.note(block.first, block.n)


cdef HostMask _bits_of(
    Selector left, tuple shape, const Traversal* order, char operator=0, Selector right=None
):
    cdef Combination job = Combination.__new__(Combination)
    job.left, job.operator, job.right = left, operator, right
    job.sees(BYTE)
    return job.packed(shape, order, (left,) if right is None else (left, right))


cdef HostMask laid_along(HostMask mask, const Traversal* order):
    """Note that its bits follow this traversal."""
    cdef Py_ssize_t step = 1
    if not order.is_c_order and 0 < mask.host_count < mask.size:
        mask.strides = [0] * order.ndim
        for index in reversed(range(order.ndim)):
            mask.strides[order.axis[index]], step = step, step * order.shape[index]
    return mask


cdef HostMask _pack_in_own_order(ndarray array):
    cdef Traversal order
    if size_of(array) < REORDERED_SIZE:
        in_c_order(&order, array)
    else:
        in_memory_order(&order, array, array)
    return laid_along(_bits_of(selector_of(array, &order), shape_of(array), &order), &order)


cdef HostMask in_c_order_of(HostMask mask, tuple shape):
    """Its bits in C order, broadcast to `shape`."""
    cdef Traversal order
    if mask.strides is None and mask.shape == shape:
        return mask
    in_c_order(&order, shape)
    cdef MaskSelector selector = <MaskSelector>selector_of(mask, &order)
    if selector.mask is not mask and selector.mask.shape == shape:
        return selector.mask
    return _bits_of(selector, shape, &order)


cpdef HostMask pack(condition, bint is_whole=False):
    cdef Traversal order
    if type(condition) is not ndarray:
        return <HostMask?>bare(condition)
    in_c_order(&order, condition)
    is_run = cnp.PyArray_IS_C_CONTIGUOUS(<ndarray>condition)
    if is_one_block(&order) and (is_run or order.size < GATHERED_SIZE):
        mask = unwritten(shape_of(condition), order.size)
        if dense_bits(condition, &order, mask.words):
            mask.note(0, order.size)
            return mask.finished()
    mask = _pack_in_own_order(<ndarray>compact(condition))
    return in_c_order_of(mask, shape_of(condition) if is_whole else mask.shape)


cdef object prepared(condition, const Traversal* order, bint has_tiles):
    """An array is packed first if it is broadcast, or is in another order and gets no tiles."""
    cdef Py_ssize_t fastest = 0
    if type(condition) is HostMask or not order.size:
        return condition
    for index in reversed(range(order.ndim)):
        stride = llabs(stride_along(<ndarray?>condition, order, index))
        if order.shape[index] > 1:
            if not stride or (stride < fastest and order.size >= REORDERED_SIZE and not has_tiles):
                return _pack_in_own_order(<ndarray>compact(condition))
            fastest = fastest or stride
    return condition


def combine(str operator, left, right, shape, /):
    cdef Traversal order
    in_c_order(&order, shape)
    first = selector_of(pack(left), &order)
    second = None if operator == "~" else selector_of(pack(right), &order)
    return _bits_of(first, shape_of(shape), &order, ord(operator), second)


def window(condition, tuple slices, /):
    """The bits of these slices of a condition, which is not cut along axes that it broadcasts."""
    cdef Traversal order
    cdef tuple own = shape_of(condition)
    slices = slices[len(slices) - len(own) :]
    slices = tuple([slice(1) if length == 1 else cut for length, cut in zip(own, slices)])
    if type(condition) is ndarray:
        return pack(condition[(*slices, ...)])
    ranges = [range(length)[cut] for length, cut in zip(own, slices)]
    shape = tuple([len(each) for each in ranges])
    in_c_order(&order, shape)
    order.tile, order.is_c_order = order.size, False
    for axis in range(order.ndim):
        order.start[axis], order.step[axis] = ranges[axis].start, 1
    selector = selector_of(pack(condition), &order)
    # The start of a tile has moved the selector, and the new bits need none.
    order.tile = 0
    return _bits_of(selector, shape, &order)


@cython.final
@cython.no_gc
cdef class Count(BlockJob):
    cdef Selector selector
    cdef int64_t found

    cdef void work(self, Block* block) noexcept nogil:
        cdef Py_ssize_t found = 0
        while advance(block):
            found += self.selector.bits_of(block).count
        fetch_add(&self.found, found)


cdef ndarray _forwards(ndarray array):
    """The same elements, with no axis reversed."""
    cdef npy_intp[MAX_AXES] strides
    cdef npy_intp start = 0
    for axis in range(array.ndim):
        strides[axis] = llabs(array.strides[axis])
        start += min(array.strides[axis], 0) * max(array.shape[axis] - 1, 0)
    return new_view(array, array.ndim, array.shape, strides, start) if start else array


cdef Py_ssize_t count_all(condition) except -1:
    cdef Traversal order
    cdef uint64_t[BLOCK_WORDS] words
    if type(condition) is HostMask:
        return (<HostMask>condition).host_count
    cdef ndarray array = _forwards(compact(condition))
    in_memory_order(&order, array, array)
    if is_one_block(&order) and dense_bits(array, &order, words):
        return kernels.count(words, order.size) * (size_of(condition) // order.size)
    cdef Count job = Count.__new__(Count)
    job.selector = selector_of(array, &order)
    job.sees(BYTE)
    job.plan(&order, (job.selector,), BY_WORDS)
    job.run()
    return job.found * (size_of(condition) // order.size) if job.found else 0
