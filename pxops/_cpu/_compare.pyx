"""Comparisons of real operands of one dtype, straight to bits."""

cimport cython
from libc.stdint cimport uint64_t
from numpy cimport import_array, ndarray

from pxops._cpu._arrays cimport BFLOAT, FLOAT, HALF, SIGNED, UNSIGNED, Kind, kind_of
from pxops._cpu._box cimport Box, box_of_shape
from pxops._cpu._halves cimport widened
from pxops._cpu._isa cimport kernels
from pxops._cpu._layout cimport Layout, block_bytes_for, describe, fetch, is_constant
from pxops._cpu._selector cimport Selector, pack_all
from pxops._cpu._team cimport BITS, CONDITION, FIRST, SECOND, TARGET, Scratch, buffer
from pxops._cpu._views cimport f32, f64, i8, i16, i32, i64, number, numbers, u8, u16, u32, u64

import_array()

cdef enum Operator:
    LESS, AT_MOST, EQUAL, UNEQUAL, AT_LEAST, GREATER

OPERATORS = ("<", "<=", "==", "!=", ">=", ">")


# One block of one comparison. A constant has a single value.
cdef struct Block:
    u8* truths
    const char* x
    const char* values
    Py_ssize_t n
    Operator operator
    bint is_constant


cdef inline bint _holds(number x, Operator operator, number value) noexcept nogil:
    if operator == LESS:
        return x < value
    if operator == AT_MOST:
        return x <= value
    if operator == EQUAL:
        return x == value
    if operator == UNEQUAL:
        return x != value
    return x >= value if operator == AT_LEAST else x > value


cdef inline void _loop(number* data, const Block* block, Operator operator) noexcept nogil:
    cdef Py_ssize_t n = block.n, i
    cdef u8[:, ::1] truths = numbers(block.truths, 1, n, 0)
    cdef number[:, ::1] x = numbers(data, 1, n, 0)
    cdef number[:, ::1] values = numbers(<number*>block.values, 1, 1 if block.is_constant else n, 0)
    cdef number value = values[0, 0]
    if block.is_constant:
        for i in range(n):
            truths[0, i] = _holds(x[0, i], operator, value)
    else:
        for i in range(n):
            truths[0, i] = _holds(x[0, i], operator, values[0, i])


cdef void _test(number* data, const Block* block) noexcept nogil:
    """A constant operator lets the compiler vectorise each loop."""
    if block.operator == LESS:
        _loop(data, block, LESS)
    elif block.operator == AT_MOST:
        _loop(data, block, AT_MOST)
    elif block.operator == EQUAL:
        _loop(data, block, EQUAL)
    elif block.operator == UNEQUAL:
        _loop(data, block, UNEQUAL)
    elif block.operator == AT_LEAST:
        _loop(data, block, AT_LEAST)
    else:
        _loop(data, block, GREATER)


cdef void _test_as(Kind kind, Py_ssize_t width, const Block* block) noexcept nogil:
    if kind == SIGNED and width == 1:
        _test(<i8*>block.x, block)
    elif kind == SIGNED and width == 2:
        _test(<i16*>block.x, block)
    elif kind == SIGNED and width == 4:
        _test(<i32*>block.x, block)
    elif kind == SIGNED:
        _test(<i64*>block.x, block)
    elif kind == UNSIGNED and width == 1:
        _test(<u8*>block.x, block)
    elif kind == UNSIGNED and width == 2:
        _test(<u16*>block.x, block)
    elif kind == UNSIGNED and width == 4:
        _test(<u32*>block.x, block)
    elif kind == UNSIGNED:
        _test(<u64*>block.x, block)
    elif width == 8:
        _test(<f64*>block.x, block)
    else:
        _test(<f32*>block.x, block)


@cython.final
cdef class Comparison(Selector):
    """Where x passes each of one or two tests."""

    cdef Layout x
    cdef Layout values[2]
    cdef Operator operators[2]
    cdef int tests
    cdef Kind kind

    cdef const char* _numbers(
        self, const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        if self.kind in (HALF, BFLOAT):
            return widened(fetch(layout, first, n, buffer(scratch, CONDITION)), n, self.kind, spare)
        return fetch(layout, first, n, spare)

    cdef const uint64_t* read(
        self, Py_ssize_t first, Py_ssize_t n, uint64_t* spare, Scratch* scratch
    ) noexcept nogil:
        cdef Py_ssize_t step = scratch.block_bytes // max(self.x.width, 4), done = 0, i
        cdef uint64_t* more = <uint64_t*>buffer(scratch, BITS)
        cdef Block block
        cdef int test
        block.truths = <u8*>buffer(scratch, TARGET)
        while done < n:
            block.n = min(n - done, step)
            block.x = self._numbers(&self.x, first + done, block.n, buffer(scratch, FIRST), scratch)
            for test in range(self.tests):
                block.operator = self.operators[test]
                block.is_constant = is_constant(&self.values[test])
                block.values = self._numbers(
                    &self.values[test],
                    first + done,
                    1 if block.is_constant else block.n,
                    buffer(scratch, SECOND),
                    scratch,
                )
                _test_as(self.kind, self.x.width, &block)
                kernels.pack[0](
                    (more if test else spare) + done // 64, <char*>block.truths, block.n, ~0ULL
                )
            done += block.n
        if self.tests == 2:
            for i in range((n + 63) // 64):
                spare[i] &= more[i]
        return spare


def has_loop(dtype):
    return kind_of(dtype) in (SIGNED, UNSIGNED, HALF, BFLOAT, FLOAT)


def compare_alike(ndarray x, tests, tuple shape):
    """`tests` holds one or two pairs of an operator and an array of x's dtype."""
    cdef Comparison self = Comparison.__new__(Comparison)
    cdef Layout* values
    cdef Box box
    box_of_shape(&box, shape)
    describe(&self.x, x, &box)
    self.kind, self.traffic = kind_of(x.descr), self.x.width + 1
    self.block_bytes = block_bytes_for(&self.x)
    for operator, value in tests:
        values = &self.values[self.tests]
        describe(values, value, &box)
        self.block_bytes = max(self.block_bytes, block_bytes_for(values))
        self.operators[self.tests] = OPERATORS.index(operator)
        self.tests += 1
    return pack_all(self, shape, box.size)
