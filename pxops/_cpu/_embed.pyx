"""Zeros with values on a diagonal, in one pass over the result."""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from libc.string cimport memset
from numpy cimport (
    PyArray_BYTES,
    PyArray_DIM,
    PyArray_ITEMSIZE,
    PyArray_NDIM,
    PyArray_SIZE,
    PyArray_STRIDE,
    dtype as DType,
    import_array,
    npy_intp,
)

from pxops._cpu._arrays cimport new_array
from pxops._cpu._box cimport MAX_AXES, box_of_shape, in_memory_order
from pxops._cpu._layout cimport Layout, add_axis, begin, fetch, walk
from pxops._cpu._pages cimport populate
from pxops._cpu._plane cimport copy_plane
from pxops._cpu._produce cimport Producer, write
from pxops._cpu._team cimport BLOCK_BYTES, Scratch

import_array()


cdef extern from "numpy/arrayobject.h":
    # Takes over a reference to the dtype.
    object PyArray_Zeros(int, const npy_intp*, DType, int)


# From this size malloc always takes fresh pages, which the system has zeroed already.
cdef double FRESH_BYTES = 32 << 20
# Values that lie further apart leave small pages untouched, and those cost nothing.
cdef double PAGE_BYTES = 4096


@cython.final
cdef class Embed(Producer):
    cdef Layout source
    # Where each value goes, in rising order, as bytes after `start` in a dense box.
    cdef Layout places
    cdef Py_ssize_t start
    cdef bint is_empty, is_zeroed

    cdef const char* make(
        self, Py_ssize_t first, Py_ssize_t n, char* spare, Scratch* scratch
    ) noexcept nogil:
        cdef Py_ssize_t low = first * self.width - self.start
        cdef Py_ssize_t rank = self._before(low), end = self._before(low + n * self.width), count
        # Not scratch, which an unbuffered producer lacks.
        cdef uint64_t[1024] values
        if not self.is_zeroed:
            memset(spare, 0, n * self.width)
        while rank < end:
            count = min(end - rank, <Py_ssize_t>sizeof(values) // self.width)
            walk(
                &self.places,
                <char*>(<size_t>spare - <size_t>low),
                rank,
                count,
                fetch(&self.source, rank, count, <char*>values),
                self.width,
                copy_plane,
            )
            rank += count
        return spare

    cdef Py_ssize_t _before(self, Py_ssize_t place) noexcept nogil:
        """How many values go before this byte."""
        cdef Py_ssize_t count = 0, steps
        cdef int axis
        if place <= 0 or self.is_empty:
            return 0
        for axis in range(self.places.ndim):
            steps = place // self.places.stride[axis]
            if steps >= self.places.shape[axis]:
                return count + self.places.shape[axis] * self.places.inner[axis]
            count += steps * self.places.inner[axis]
            place -= steps * self.places.stride[axis]
        return count + (place > 0)


cdef Embed _embedding(ndarray source, const Box* box, Py_ssize_t offset, int axis1, int axis2):
    cdef Embed self = Embed.__new__(Embed)
    cdef Py_ssize_t[MAX_AXES] steps
    cdef Py_ssize_t step = PyArray_ITEMSIZE(source)
    cdef int index, axis, own
    cdef bint has_diagonal = False
    self.width, self.block_bytes, self.is_empty = step, BLOCK_BYTES, PyArray_SIZE(source) == 0
    if self.is_empty:
        return self
    for index in reversed(range(box.ndim)):
        steps[box.axis[index]] = step
        step *= box.shape[index]
    self.start = offset * steps[axis2] if offset > 0 else -offset * steps[axis1]
    self.arrays = source
    begin(&self.source, PyArray_BYTES(source), self.width)
    begin(&self.places, NULL, self.width)
    for index in range(box.ndim):
        axis = box.axis[index]
        if axis != axis1 and axis != axis2:
            own, step = axis - (axis > axis1) - (axis > axis2), steps[axis]
        elif not has_diagonal:
            own, step, has_diagonal = PyArray_NDIM(source) - 1, steps[axis1] + steps[axis2], True
        else:
            continue
        add_axis(&self.source, PyArray_DIM(source, own), PyArray_STRIDE(source, own))
        add_axis(&self.places, PyArray_DIM(source, own), step)
    # Zeroing long stretches is 15 to 25% faster, but leaves them out of the cache for the values.
    self.is_unbuffered = box.size >= 16 * PyArray_SIZE(source)
    return self


cdef ndarray on_diagonal(
    ndarray source, Box* box, Py_ssize_t offset, int axis1, int axis2, ndarray out
):
    """`box` is the result's shape in C order, and `out` is None for a new result."""
    cdef double size = box.size * <double>PyArray_ITEMSIZE(source)
    cdef bint is_zeroed = out is None and size >= FRESH_BYTES
    if is_zeroed:
        Py_INCREF(source.descr)
        out = PyArray_Zeros(box.ndim, box.shape, source.descr, 0)
        if size <= PAGE_BYTES * PyArray_SIZE(source):
            populate(PyArray_BYTES(out), <Py_ssize_t>size)
    elif out is None:
        out = new_array(box.ndim, box.shape, source.descr)
    else:
        in_memory_order(box, out)
    cdef Embed producer = _embedding(source, box, offset, axis1, axis2)
    producer.is_zeroed = is_zeroed
    write(producer, out, box)
    return out


def embed(ndarray source, diagonal, ndarray out):
    cdef Box box
    box_of_shape(&box, diagonal.shape)
    offset = diagonal.offset if PyArray_SIZE(source) else 0
    return on_diagonal(source, &box, offset, diagonal.axis1, diagonal.axis2, out)
