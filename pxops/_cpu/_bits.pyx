"""A packed mask in host memory: a bit for each element, and a running count for each span."""

import sys

import numpy as np

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyObject, PyTypeObject
from libc.string cimport memcpy, memset
from numpy cimport PyArray_BYTES, PyArray_GETCONTIGUOUS, PyArray_SIZE, import_array, ndarray
from numpy cimport npy_intp

from pxops._cpu._arrays cimport new_array
from pxops._cpu._box cimport Box, box_of_shape
from pxops._cpu._isa cimport kernels, low_bits
from pxops._cpu._pages cimport POPULATED_BYTES

from pxops._backend import Bits

import_array()

cdef object WORD = np.dtype(np.uint64), BYTE = np.dtype(np.uint8)


cdef class Packed:
    @cython.final
    cdef Py_ssize_t rank(self, Py_ssize_t place) noexcept nogil:
        """How many bits are set before `place`."""
        cdef Py_ssize_t span = place // SPAN
        return self.ranks[span] + kernels.count(self.words + span * (SPAN // 64), place % SPAN)

    @cython.final
    cdef void count_spans(self, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
        """Take note of newly written bits. `begin` starts a span, and `end` ends one."""
        if end % 64:
            self.words[end // 64] &= low_bits(end % 64)
        while begin < end:
            self.ranks[begin // SPAN + 1] = kernels.count(
                self.words + begin // 64, min(end - begin, SPAN)
            )
            begin += SPAN

    @cython.final
    cdef Packed finished(self):
        """Once every span is counted."""
        cdef Py_ssize_t spans = (self.size + SPAN - 1) // SPAN, span
        for span in range(spans):
            self.ranks[span + 1] += self.ranks[span]
        self.count = self.ranks[spans]
        return self

    @property
    def nbytes(self):
        return memoryview(self.storage).nbytes


class HostBits(Packed, Bits):
    __slots__ = ()
    adapter = None
    backend = sys.modules["pxops._cpu"]


cdef type HOST_BITS = HostBits


cdef inline Packed _blank():
    """`Packed.__new__(HostBits)`, without looking the method up."""
    return <Packed>(<PyTypeObject*>HOST_BITS).tp_new(HOST_BITS, <PyObject*>(), NULL)


cdef Packed unwritten(tuple shape, Py_ssize_t size):
    cdef Packed bits = _blank()
    cdef npy_intp words = size // 64 + 2, length = words + size // SPAN + 2
    bits.shape, bits.size = shape, size
    # A bytes object is quicker to make than an array, but gets no huge or populated pages.
    if length < POPULATED_BYTES // 8:
        bits.storage = PyBytes_FromStringAndSize(NULL, 8 * length)
        bits.words = <uint64_t*>PyBytes_AS_STRING(bits.storage)
    else:
        bits.storage = new_array(1, &length, WORD)
        bits.words = <uint64_t*>PyArray_BYTES(<ndarray>bits.storage)
    bits.ranks = <int64_t*>bits.words + words
    bits.words[words - 2] = bits.words[words - 1] = bits.ranks[0] = 0
    return bits


cdef void combine_words(
    char operator, uint64_t* out, const uint64_t* a, const uint64_t* b, Py_ssize_t n
) noexcept nogil:
    """`&`, `|` or `^` on the words that hold n bits, or `~` on those of `a`."""
    cdef Py_ssize_t words = (n + 63) // 64, i
    if operator == c"&":
        for i in range(words):
            out[i] = a[i] & b[i]
    elif operator == c"|":
        for i in range(words):
            out[i] = a[i] | b[i]
    elif operator == c"^":
        for i in range(words):
            out[i] = a[i] ^ b[i]
    else:
        for i in range(words):
            out[i] = ~a[i]


cdef Packed _copied(const char* source, Py_ssize_t available, tuple shape):
    """From so many bytes, cut or padded with zeros."""
    cdef Box box
    box_of_shape(&box, shape)
    cdef Packed bits = unwritten(shape, box.size)
    cdef Py_ssize_t needed = box.size // 8 + (box.size % 8 > 0)
    available = min(available, needed)
    with nogil:
        memcpy(bits.words, source, available)
        memset(<char*>bits.words + available, 0, needed - available)
        bits.count_spans(0, box.size)
    return bits.finished()


cdef Packed all_false(tuple shape):
    return _copied("", 0, shape)


def from_bytes(ndarray array, tuple shape):
    cdef ndarray dense = PyArray_GETCONTIGUOUS(array)
    return _copied(PyArray_BYTES(dense), PyArray_SIZE(dense), shape)


def to_bytes(Packed bits):
    cdef npy_intp length = (bits.size + 7) // 8
    cdef ndarray out = new_array(1, &length, BYTE)
    memcpy(PyArray_BYTES(out), bits.words, length)
    return out


def resize(Packed bits, tuple shape):
    cdef Box box
    box_of_shape(&box, shape)
    if box.size == bits.size:
        return reshaped(bits, shape)
    return _copied(<char*>bits.words, (bits.size + 7) // 8, shape)


cdef Packed reshaped(Packed bits, tuple shape):
    cdef Packed same = _blank()
    same.shape, same.size, same.count = shape, bits.size, bits.count
    same.storage, same.words, same.ranks = bits.storage, bits.words, bits.ranks
    return same


def from_blocks(blocks, tuple shape):
    """From 1-D bool arrays that together hold every element."""
    cdef Box box
    box_of_shape(&box, shape)
    cdef Packed bits = unwritten(shape, box.size)
    cdef ndarray pending = np.empty(0, bool)
    cdef Py_ssize_t done = 0, n
    for block in blocks:
        # A word that is not yet full is packed again with the next block.
        pending = np.concatenate([pending, block])
        n = min(len(pending), box.size - done)
        kernels.pack[0](bits.words + done // 64, PyArray_BYTES(pending), n, ~0ULL)
        done, pending = done + n - n % 64, pending[n - n % 64 :]
    bits.count_spans(0, box.size)
    return bits.finished()
