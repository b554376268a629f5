"""Small or contiguous calls, straight to a C kernel: little to set up, and no scratch."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from numpy cimport PyArray_BYTES, PyArray_IS_C_CONTIGUOUS, PyArray_ITEMSIZE, PyArray_SIZE
from numpy cimport PyArray_NBYTES, import_array, npy_intp

cimport pxops._cpu._team as _team
from pxops._cpu._arrays cimport new_array, significant_bits
from pxops._cpu._bits cimport combine_words, unwritten
from pxops._cpu._box cimport Box
from pxops._cpu._isa cimport kernels, width_index
from pxops._cpu._layout cimport Layout, describe_flat, fetch
from pxops._cpu._team cimport Job, Scratch, grain_for

import_array()

cdef enum:
    # Two threads could gain on a longer copy.
    JOINED_BYTES = 192 << 10
    # Beyond this, moving short rows one by one costs more than setting up a job.
    FEW_ROWS = 1024


cdef bint _is_flat(Py_ssize_t n, operand) noexcept:
    """Whether an array or bits are n contiguous elements."""
    if type(operand) is ndarray:
        return PyArray_IS_C_CONTIGUOUS(<ndarray>operand) and PyArray_SIZE(<ndarray>operand) == n
    return (<Packed>operand).size == n


cdef bint is_small(Py_ssize_t n, operand) noexcept:
    return n <= SMALL and not _team.is_forced and _is_flat(n, operand)


cdef bint is_small_or_scalar(Py_ssize_t n, ndarray operand) noexcept:
    return PyArray_SIZE(operand) == 1 or is_small(n, operand)


cdef const uint64_t* _bits(condition, Py_ssize_t n, uint64_t* spare) noexcept:
    if type(condition) is not ndarray:
        return (<Packed>condition).words
    cdef ndarray array = <ndarray>condition
    kernels.pack[width_index(PyArray_ITEMSIZE(array))](
        spare, PyArray_BYTES(array), n, significant_bits(array)
    )
    return spare


cdef Operand flat_operand(ndarray array, Py_ssize_t n, uint64_t* spare) noexcept:
    """n elements where they lie, or a scalar repeated in `spare`, which has CONSTANT_WORDS."""
    cdef Py_ssize_t width = PyArray_ITEMSIZE(array), filled = width, index
    cdef uint64_t[2] halves = [0, 0]
    if PyArray_SIZE(array) == n:
        return Operand(PyArray_BYTES(array), 64 * width)
    memcpy(halves, PyArray_BYTES(array), width)
    while filled < 8:
        halves[0] |= halves[0] << 8 * filled
        filled *= 2
    for index in range(4 * width):
        spare[2 * index], spare[2 * index + 1] = halves[0], halves[width == 16]
    return Operand(<char*>spare, 0)


@cython.final
cdef class FlatBlend(Job):
    """A blend of contiguous operands and scalars.

    It has no layouts to set up or to pass to the workers' caches, which saves over a microsecond.
    """

    cdef char* out
    cdef const char* bytes
    cdef const uint64_t* bits
    cdef Operand x, y
    cdef Py_ssize_t width

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        cdef Operand x = Operand(self.x.data + begin // 64 * self.x.step, self.x.step)
        cdef Operand y = Operand(self.y.data + begin // 64 * self.y.step, self.y.step)
        cdef char* out = self.out + begin * self.width
        cdef size_t width = width_index(self.width)
        if self.bytes:
            kernels.blend_by_bytes[width](out, self.bytes + begin, x, y, end - begin)
        else:
            kernels.blend[width](out, self.bits + begin // 64, x, y, end - begin)


cdef bint can_blend(Py_ssize_t n, condition, ndarray x, ndarray y) noexcept:
    if type(condition) is ndarray and PyArray_ITEMSIZE(<ndarray>condition) > 1 and n > SMALL:
        return False
    return (
        _is_flat(n, condition)
        and (PyArray_SIZE(x) == 1 or _is_flat(n, x))
        and (PyArray_SIZE(y) == 1 or _is_flat(n, y))
    )


cdef int blend(condition, ndarray x, ndarray y, ndarray out) except -1:
    cdef uint64_t[WORDS] spare
    cdef uint64_t[CONSTANT_WORDS] first, second
    cdef Py_ssize_t n = PyArray_SIZE(out), width = PyArray_ITEMSIZE(out)
    cdef Operand a = flat_operand(x, n, first), b = flat_operand(y, n, second)
    if is_small(n, out):
        kernels.blend[width_index(width)](PyArray_BYTES(out), _bits(condition, n, spare), a, b, n)
        return 0
    cdef FlatBlend job = FlatBlend.__new__(FlatBlend)
    job.out, job.x, job.y, job.width = PyArray_BYTES(out), a, b, width
    if type(condition) is ndarray and PyArray_ITEMSIZE(<ndarray>condition) == 1:
        job.bytes = PyArray_BYTES(<ndarray>condition)
    else:
        job.bits = _bits(condition, n, spare)
    return job.run(n, grain_for(4096), n * (1 + width + (a.step + b.step) / 64.0))


cdef ndarray compress(condition, ndarray source):
    cdef uint64_t[WORDS] spare
    cdef Py_ssize_t n = PyArray_SIZE(source)
    cdef const uint64_t* bits = _bits(condition, n, spare)
    cdef npy_intp found = kernels.count(bits, n)
    cdef ndarray out = new_array(1, &found, source.descr)
    kernels.compress[width_index(PyArray_ITEMSIZE(out))](
        PyArray_BYTES(out), bits, PyArray_BYTES(source), found, n
    )
    return out


cdef bint expand(
    condition, ndarray source, ndarray background, ndarray out, bint is_exact
) noexcept:
    """Writes nothing and returns False if `source` is too short or, with `is_exact`, too long."""
    cdef uint64_t[WORDS] spare
    cdef uint64_t[CONSTANT_WORDS] constant
    cdef Py_ssize_t n = PyArray_SIZE(out)
    cdef const uint64_t* bits = _bits(condition, n, spare)
    cdef Py_ssize_t found = kernels.count(bits, n)
    if PyArray_SIZE(source) < found or (is_exact and PyArray_SIZE(source) > found):
        return False
    cdef Operand rest = flat_operand(background, n, constant)
    kernels.expand[width_index(PyArray_ITEMSIZE(out))](
        PyArray_BYTES(out), bits, PyArray_BYTES(source), rest, found, n
    )
    return True


cdef bint has_few_rows(Packed bits, ndarray array) noexcept:
    """Whether `compress_rows` and `expand_rows` suit an array whose leading axes the bits cover."""
    return 0 < bits.size <= FEW_ROWS and is_small(PyArray_SIZE(array), array)


cdef void compress_rows(Packed bits, ndarray source, ndarray out) noexcept:
    cdef Py_ssize_t row = PyArray_NBYTES(source) // bits.size
    kernels.compress_rows(
        PyArray_BYTES(out), bits.words, PyArray_BYTES(source), row, row, bits.size
    )


cdef void expand_rows(Packed bits, ndarray source, ndarray out) noexcept:
    """`source` is contiguous. Unselected rows become zero."""
    cdef Py_ssize_t row = PyArray_NBYTES(out) // bits.size
    memset(PyArray_BYTES(out), 0, PyArray_NBYTES(out))
    kernels.expand_rows(PyArray_BYTES(out), bits.words, PyArray_BYTES(source), row, bits.size)


cdef tuple indices(condition, const Box* box, int results, DType dtype):
    """One result holds flat indices. More hold one for each axis."""
    cdef uint64_t[WORDS] spare
    cdef const uint64_t* bits = _bits(condition, box.size, spare)
    cdef npy_intp found = kernels.count(bits, box.size)
    cdef tuple outs = (new_array(1, &found, dtype),)
    cdef int64_t* flat = <int64_t*>PyArray_BYTES(<ndarray>outs[0])
    cdef int axis
    while len(outs) < results:
        outs += (new_array(1, &found, dtype),)
    kernels.indices(flat, bits, 0, found, box.size)
    for axis in range(results - 1 if found else 0, 0, -1):
        kernels.unravel(
            <int64_t*>PyArray_BYTES(<ndarray>outs[axis]), flat, 0, box.shape[axis], found
        )
    return outs


cdef void copy(ndarray source, ndarray out) noexcept:
    """Into a contiguous `out` of the same shape."""
    cdef Layout layout
    describe_flat(&layout, source)
    cdef char* values = fetch(&layout, 0, PyArray_SIZE(out), PyArray_BYTES(out))
    if values != PyArray_BYTES(out):
        memcpy(PyArray_BYTES(out), values, PyArray_NBYTES(out))


cdef bint join(tuple pieces, ndarray out) noexcept:
    """Pieces one after another. Writes nothing and returns False if they are large or strided."""
    cdef char* end = PyArray_BYTES(out)
    if PyArray_NBYTES(out) > JOINED_BYTES or _team.is_forced:
        return False
    for piece in pieces:
        if not PyArray_IS_C_CONTIGUOUS(<ndarray>piece):
            return False
    for piece in pieces:
        memcpy(end, PyArray_BYTES(<ndarray>piece), PyArray_NBYTES(<ndarray>piece))
        end += PyArray_NBYTES(<ndarray>piece)
    return True


cdef Packed pack(ndarray array):
    cdef Packed bits = unwritten((<object>array).shape, PyArray_SIZE(array))
    _bits(array, bits.size, bits.words)
    bits.count_spans(0, bits.size)
    return bits.finished()


cdef Packed combine(char operator, left, right, Py_ssize_t n, tuple shape):
    cdef uint64_t[WORDS] first, second
    cdef Packed bits = unwritten(shape, n)
    combine_words(operator, bits.words, _bits(left, n, first), _bits(right, n, second), n)
    bits.count_spans(0, n)
    return bits.finished()


cdef Py_ssize_t count(ndarray array) noexcept:
    cdef uint64_t[WORDS] spare
    cdef Py_ssize_t n = PyArray_SIZE(array)
    return kernels.count(_bits(array, n, spare), n)
