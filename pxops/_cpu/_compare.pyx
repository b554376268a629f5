"""Comparisons of real operands of one dtype, straight to bits."""

cimport cython
from libc.stdint cimport uint64_t
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, import_array

from pxops._cpu._arrays cimport BFLOAT, FLOAT, HALF, SIGNED, UNSIGNED, Kind, kind_of
from pxops._cpu._bits cimport combine_words, unwritten
from pxops._cpu._box cimport Box, box_of_shape
from pxops._cpu._direct cimport CONSTANT_WORDS, WORDS, flat_operand, is_small, is_small_or_scalar
from pxops._cpu._halves cimport widened
from pxops._cpu._isa cimport PX_AT_MOST, PX_EQUAL, PX_FLOAT, PX_LESS, PX_SIGNED, PX_UNEQUAL
from pxops._cpu._isa cimport PX_UNSIGNED, Numbers, Operand, Relation, kernels
from pxops._cpu._layout cimport Layout, block_bytes_for, describe, is_constant, is_dense, operand
from pxops._cpu._selector cimport Selector, pack_all
from pxops._cpu._team cimport BITS, CONDITION, FIRST, SECOND, TARGET, Scratch, Slot, buffer
from pxops._cpu._views cimport f32, f64, i8, i16, i32, i64, number, numbers, u8, u16, u32, u64

import_array()

# Each operator as a relation, and whether the operands swap.
cdef dict OPERATORS = {
    "<": (PX_LESS, False),
    "<=": (PX_AT_MOST, False),
    "==": (PX_EQUAL, False),
    "!=": (PX_UNEQUAL, False),
    ">=": (PX_AT_MOST, True),
    ">": (PX_LESS, True),
}


# Part of a comparison, as rows of at most 64 elements.
cdef struct Block:
    u8* truths
    Operand a, b
    Py_ssize_t rows, columns
    Relation relation


cdef inline bint _holds(number a, Relation relation, number b) noexcept nogil:
    if relation == PX_LESS:
        return a < b
    if relation == PX_AT_MOST:
        return a <= b
    return a == b if relation == PX_EQUAL else a != b


cdef inline void _loop(number* data, const Block* block, Relation relation) noexcept nogil:
    cdef Py_ssize_t rows = block.rows, columns = block.columns, row, column
    cdef u8[:, ::1] truths = numbers(block.truths, rows, columns, 64)
    cdef number[:, ::1] a = numbers(data, rows, columns, block.a.step)
    cdef number[:, ::1] b = numbers(<number*>block.b.data, rows, columns, block.b.step)
    for row in range(rows):
        for column in range(columns):
            truths[row, column] = _holds(a[row, column], relation, b[row, column])


cdef void _test(number* data, const Block* block) noexcept nogil:
    """A constant relation lets the compiler vectorise each loop."""
    if block.relation == PX_LESS:
        _loop(data, block, PX_LESS)
    elif block.relation == PX_AT_MOST:
        _loop(data, block, PX_AT_MOST)
    elif block.relation == PX_EQUAL:
        _loop(data, block, PX_EQUAL)
    else:
        _loop(data, block, PX_UNEQUAL)


cdef void _pack_block(
    uint64_t* bits, const Block* block, Numbers kind, Py_ssize_t width
) noexcept nogil:
    cdef const char* data = block.a.data
    if kernels.compare and block.columns == 64:
        kernels.compare(bits, block.a, block.b, block.rows, block.relation, kind, width)
        return
    if kind == PX_FLOAT and width == 4:
        _test(<f32*>data, block)
    elif kind == PX_FLOAT:
        _test(<f64*>data, block)
    elif kind == PX_SIGNED and width == 1:
        _test(<i8*>data, block)
    elif kind == PX_SIGNED and width == 2:
        _test(<i16*>data, block)
    elif kind == PX_SIGNED and width == 4:
        _test(<i32*>data, block)
    elif kind == PX_SIGNED:
        _test(<i64*>data, block)
    elif width == 1:
        _test(<u8*>data, block)
    elif width == 2:
        _test(<u16*>data, block)
    elif width == 4:
        _test(<u32*>data, block)
    else:
        _test(<u64*>data, block)
    kernels.pack[0](bits, <char*>block.truths, block.rows * block.columns, ~0ULL)


cdef void _pack(
    uint64_t* bits, Block block, Py_ssize_t n, Numbers kind, Py_ssize_t width
) noexcept nogil:
    block.rows, block.columns = n // 64, 64
    _pack_block(bits, &block, kind, width)
    if n % 64:
        block.a.data += n // 64 * block.a.step
        block.b.data += n // 64 * block.b.step
        block.rows, block.columns = 1, n % 64
        _pack_block(bits + n // 64, &block, kind, width)


cdef inline Numbers _seen_as(Kind kind) noexcept:
    return PX_SIGNED if kind == SIGNED else PX_UNSIGNED if kind == UNSIGNED else PX_FLOAT


cdef struct Test:
    Layout values
    Relation relation
    bint swaps


@cython.final
cdef class Comparison(Selector):
    """Where x passes each of one or two tests."""

    cdef Layout x
    cdef Test tests[2]
    cdef int count
    cdef Kind kind
    # What the loops see, once halves are widened.
    cdef Numbers seen
    cdef Py_ssize_t width
    # The bytes of a buffer that an element takes.
    cdef Py_ssize_t buffered

    cdef Operand _operand(
        self, const Layout* layout, Py_ssize_t first, Py_ssize_t n, Slot slot, Scratch* scratch
    ) noexcept nogil:
        if self.kind not in (HALF, BFLOAT):
            return operand(layout, first, n, buffer(scratch, slot))
        cdef Operand halves = operand(layout, first, n, buffer(scratch, CONDITION))
        n = n if halves.step else min(n, 64)
        return Operand(widened(halves.data, n, self.kind, buffer(scratch, slot)), 2 * halves.step)

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        cdef uint64_t* more = <uint64_t*>buffer(scratch, BITS)
        cdef Py_ssize_t done = 0, part, i
        cdef Operand x, values
        cdef Block block
        block.truths = <u8*>buffer(scratch, TARGET)
        while done < n:
            part = min(n - done, scratch.block_bytes // self.buffered)
            x = self._operand(&self.x, first + done, part, FIRST, scratch)
            for i in range(self.count):
                values = self._operand(&self.tests[i].values, first + done, part, SECOND, scratch)
                block.a = values if self.tests[i].swaps else x
                block.b = x if self.tests[i].swaps else values
                block.relation = self.tests[i].relation
                _pack((more if i else spare) + done // 64, block, part, self.seen, self.width)
            done += part
        if self.count == 2:
            combine_words(c"&", spare, spare, more, n)
        return spare


cpdef bint has_loop(DType dtype) noexcept:
    return kind_of(dtype) in (SIGNED, UNSIGNED, HALF, BFLOAT, FLOAT)


cdef bint _needs_no_scratch(ndarray x, list tests, Py_ssize_t n) except -1:
    if not (kernels.compare and is_small(n, x)) or kind_of(x.descr) in (HALF, BFLOAT):
        return False
    for _, value in tests:
        if not is_small_or_scalar(n, value):
            return False
    return True


cdef Packed _compare_directly(ndarray x, list tests, tuple shape):
    cdef Packed bits = unwritten(shape, PyArray_SIZE(x))
    cdef uint64_t[CONSTANT_WORDS] constant
    cdef uint64_t[WORDS] more
    # Enough for the tail, since `kernels.compare` takes the whole words.
    cdef u8[64] truths
    cdef Py_ssize_t n = bits.size, i
    cdef Operand own = flat_operand(x, n, NULL), values
    cdef Block block
    cdef Numbers seen = _seen_as(kind_of(x.descr))
    cdef bint swaps
    block.truths = truths
    for i in range(len(tests)):
        operator, value = <tuple>tests[i]
        block.relation, swaps = <tuple>OPERATORS[operator]
        values = flat_operand(value, n, constant)
        block.a, block.b = (values if swaps else own), (own if swaps else values)
        _pack(&more[0] if i else bits.words, block, n, seen, PyArray_ITEMSIZE(x))
    if len(tests) == 2:
        combine_words(c"&", bits.words, bits.words, more, n)
    bits.count_spans(0, n)
    return bits.finished()


cpdef Packed compare_alike(ndarray x, list tests, tuple shape):
    """`tests` holds one or two pairs of an operator and an array of x's dtype."""
    cdef Test* test
    cdef Box box
    box_of_shape(&box, shape)
    if _needs_no_scratch(x, tests, box.size):
        return _compare_directly(x, tests, shape)
    cdef Comparison self = Comparison.__new__(Comparison)
    describe(&self.x, x, &box)
    self.kind, self.traffic = kind_of(x.descr), self.x.width
    self.seen = _seen_as(self.kind)
    self.width = 4 if self.kind in (HALF, BFLOAT) else self.x.width
    self.block_bytes = block_bytes_for(&self.x)
    self.buffered = 1 if is_dense(&self.x) and self.width == self.x.width else self.width
    for operator, value in tests:
        test = &self.tests[self.count]
        describe(&test.values, value, &box)
        test.relation, test.swaps = <tuple>OPERATORS[operator]
        self.block_bytes = max(self.block_bytes, block_bytes_for(&test.values))
        if not (is_dense(&test.values) or is_constant(&test.values)):
            self.buffered = self.width
        self.count += 1
    return pack_all(self, shape, box.size)
