"""Reading a block in another dtype, and the floating-point errors that a job meets.

The usual promotions, and changes of byte order, are steps of the C core. NumPy's loops do the rest,
and are public only inside its buffered iterator. Ours range over an array that spans the whole
address space, so that one serves any dense block, and is kept for later calls.
"""

from functools import lru_cache

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset
from numpy cimport ndarray, npy_intp, npy_uint32

from pxops._cpu._core cimport float64, kernels, uint16, uint32, uint64
from pxops._cpu._layout cimport dense_at, gather
from pxops._cpu._team cimport BLOCK_BYTES, exchange, fetch_or
from pxops._rules._compiled cimport BFLOAT, FLOAT, HALF, OPAQUE, kind_of, native

cnp.import_array()
cnp.import_umath()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct NpyIter

ctypedef int (*NextBuffer)(NpyIter*) noexcept nogil

cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_ITER_READONLY, NPY_ITER_CONTIG, NPY_ITER_BUFFERED, NPY_ITER_DELAY_BUFALLOC
        NPY_ITER_EXTERNAL_LOOP, NPY_ITER_RANGED
    object PyArray_NewFromDescr(
        PyTypeObject*, DType, int, const npy_intp*, const npy_intp*, void*, int, PyObject*
    )
    NpyIter* NpyIter_AdvancedNew(
        int, void*, npy_uint32, cnp.NPY_ORDER, cnp.NPY_CASTING, npy_uint32*, void*, int, void*,
        void*, npy_intp,
    ) except NULL
    NpyIter* NpyIter_Copy(NpyIter*) except NULL
    int NpyIter_Deallocate(NpyIter*)
    bint NpyIter_IterationNeedsAPI(NpyIter*)
    bint NpyIter_ResetToIterIndexRange(NpyIter*, npy_intp, npy_intp, char** error) nogil
    NextBuffer NpyIter_GetIterNext(NpyIter*, char** error) nogil
    char** NpyIter_GetDataPtrArray(NpyIter*) nogil
    npy_intp* NpyIter_GetInnerLoopSizePtr(NpyIter*) nogil

cdef extern from "Python.h":
    void* _raise_pending "PyErr_Occurred"() except *

cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_DIVBYZERO, FE_OVERFLOW, FE_UNDERFLOW, FE_INVALID
    int feclearexcept(int)
    int feraiseexcept(int)
    int fetestexcept(int)

cdef enum:
    IDLE_ITERATORS = 32

# The order of `kernels.widen`, by kind and width.
cdef dict WIDEN_TARGETS = _numbered("i2 i4 i8 f4 f8 c8 c16")
cdef dict WIDEN_SOURCES = _numbered("i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 b1")


cdef dict _numbered(str codes):
    return {(ord(code[0]), int(code[1:])): place for place, code in enumerate(codes.split())}


cdef int taken_errors() noexcept nogil:
    """NumPy's flags for the errors that this thread has met since it last asked."""
    cdef int met = fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID)
    if met:
        feclearexcept(met)
    return (
        (NPY_FPE_DIVIDEBYZERO if met & FE_DIVBYZERO else 0)
        | (NPY_FPE_OVERFLOW if met & FE_OVERFLOW else 0)
        | (NPY_FPE_UNDERFLOW if met & FE_UNDERFLOW else 0)
        | (NPY_FPE_INVALID if met & FE_INVALID else 0)
    )


cdef int report_errors(const char* operation, int errors) except -1:
    """As `np.errstate` says."""
    return PyUFunc_GiveFloatingpointErrors(operation, errors) if errors else 0


@cython.no_gc
cdef class Cast:
    cdef void convert(
        self, char* out, const char* values, Py_ssize_t n, char* spare
    ) noexcept nogil:
        """`spare` has room for one value more than these, which may lie at its start."""

    cdef void read(
        self, const Layout* layout, Py_ssize_t first, Py_ssize_t n, char* out, char* spare,
        Py_ssize_t spare_bytes,
    ) noexcept nogil:
        """Gather and convert these places. `spare` has room for two values or more."""
        while n:
            part = min(n, spare_bytes // layout.width - 1)
            part -= part % 64 if 64 < part < n else 0
            values = dense_at(layout, first, part)
            self.convert(out, values if values else gather(layout, first, part, spare), part, spare)
            first, n, out = first + part, n - part, out + part * self.width

    cdef int report(self) except -1:
        """Raise or warn of what the job has met."""
        return 0


@cython.final
@cython.no_gc
cdef class Swap(Cast):
    cdef Py_ssize_t unit

    cdef void convert(self, char* out, const char* values, Py_ssize_t n, char* _) noexcept nogil:
        kernels.swap(out, values, self.unit, n * self.width)


@cython.final
@cython.no_gc
cdef class Widened(Cast):
    cdef Py_ssize_t pair, parts

    cdef void convert(self, char* out, const char* values, Py_ssize_t n, char* _) noexcept nogil:
        kernels.widen[self.pair](out, values, n * self.parts)


@cython.final
@cython.no_gc
cdef class WidenedHalves(Cast):
    """float16 or bfloat16 to float32. NumPy's own loop does not vectorise."""

    cdef bint is_bfloat

    cdef void convert(self, char* out, const char* values, Py_ssize_t n, char* _) noexcept nogil:
        if self.is_bfloat:
            for i in range(n):
                (<uint32*>out)[i] = <uint32_t>(<uint16*>values)[i] << 16
        else:
            for i in range(n):
                (<uint32*>out)[i] = _from_half((<uint16*>values)[i])


cdef inline uint32_t _from_half(uint32_t half) noexcept nogil:
    """Without branches, and without subnormal floats, which are slow or flushed to zero."""
    cdef int32_t magnitude = half & 0x7FFF
    cdef float tiny = <float>magnitude * <float>(1.0 / (1 << 24))
    cdef uint32_t tiny_bits = 0, is_tiny = -<int32_t>(magnitude < 0x400)
    cdef uint32_t bias = (127 - 15) << 23, is_special = -<int32_t>(magnitude >= 0x7C00)
    cdef uint32_t normal = (magnitude << 13) + bias + (bias & is_special)
    memcpy(&tiny_bits, &tiny, 4)
    return (half & 0x8000) << 16 | (tiny_bits & is_tiny) | (normal & ~is_tiny)


@cython.final
@cython.no_gc
cdef class NarrowedToBfloat(Cast):
    """From float64, rounding once: to the nearest, then to even. ml_dtypes goes through float32."""

    cdef void convert(self, char* out, const char* values, Py_ssize_t n, char* _) noexcept nogil:
        cdef uint64_t infinity = 0xFF << 7, bits = 0, one = 1, sign, significand
        cdef int exponent, dropped
        for i in range(n):
            bits, value = (<uint64*>values)[i], (<float64*>values)[i]
            sign, significand = bits >> 63 << 15, bits & ((one << 52) - 1) | one << 52
            exponent = <int>(bits >> 52 & 0x7FF) - 1023 + 127
            dropped = min(52 - 7 + max(0, 1 - exponent), 63)
            significand += (one << (dropped - 1)) - 1 + (significand >> dropped & 1)
            # The leading bit, and any carry from rounding, add to the exponent.
            bits = min((<uint64_t>max(0, exponent - 1) << 7) + (significand >> dropped), infinity)
            (<uint16*>out)[i] = sign | (infinity | one << 6 if value != value else bits)
            if bits == infinity and isfinite(value):
                feraiseexcept(FE_OVERFLOW)


@cython.final
cdef class Iterators:
    """From one dtype to another: a model, and copies that no thread is using."""

    cdef NpyIter* model
    cdef int64_t[IDLE_ITERATORS] idle

    def __cinit__(self, DType source, DType dtype):
        cdef npy_intp width = source.itemsize, length = (1LL << 60) // width
        cdef npy_uint32 reading = NPY_ITER_READONLY | NPY_ITER_CONTIG
        cdef npy_uint32 flags = NPY_ITER_BUFFERED | NPY_ITER_DELAY_BUFALLOC | NPY_ITER_RANGED
        Py_INCREF(source)
        # Element i is at the address (i + 1) * width.
        span = PyArray_NewFromDescr(
            <PyTypeObject*>ndarray, source, 1, &length, NULL, <void*>width, 0, NULL
        )
        cdef PyObject** operands = [<PyObject*>span, <PyObject*>dtype]
        self.model = NpyIter_AdvancedNew(
            1, <void*>operands, flags | NPY_ITER_EXTERNAL_LOOP, cnp.NPY_CORDER,
            cnp.NPY_UNSAFE_CASTING, &reading, <void*>(operands + 1), -1, NULL, NULL,
            BLOCK_BYTES // 2 // dtype.itemsize + 1,
        )

    def __dealloc__(self):
        for index in range(IDLE_ITERATORS):
            NpyIter_Deallocate(<NpyIter*>self.idle[index])
        NpyIter_Deallocate(self.model)

    cdef NpyIter* copy(self) noexcept with gil:
        try:
            return NpyIter_Copy(self.model)
        except MemoryError:
            return NULL


cdef object _kept_iterators = lru_cache(maxsize=64)(Iterators)


@cython.final
@cython.no_gc
cdef class NumPyCast(Cast):
    cdef Iterators iterators
    cdef bint reports_errors
    cdef int64_t errors
    cdef object failure

    cdef void convert(
        self, char* out, const char* values, Py_ssize_t n, char* spare
    ) noexcept nogil:
        cdef Py_ssize_t width = self.source_width
        if <size_t>values % width:
            spare += (width - <size_t>spare % width) % width
            values = <char*>memmove(spare, values, n * width)
        if self.reports_errors:
            taken_errors()
        if self.failure is not None:
            memset(out, 0, n * self.width)
        elif self.needs_gil:
            with gil:
                self.by_any_iterator(out, values, n)
        else:
            self.by_any_iterator(out, values, n)
        if self.reports_errors and (errors := taken_errors()):
            fetch_or(&self.errors, errors)

    cdef void by_any_iterator(self, char* out, const char* values, Py_ssize_t n) noexcept nogil:
        cdef int64_t own = 0
        for index in range(IDLE_ITERATORS):
            own = own or exchange(&self.iterators.idle[index], 0)
        own = own or <int64_t>self.iterators.copy()
        if not own or not self.iterate(<NpyIter*>own, out, values, n):
            self.fail()
        for index in range(IDLE_ITERATORS if self.failure is None else 0):
            own = own and exchange(&self.iterators.idle[index], own)
        if own:
            with gil:
                NpyIter_Deallocate(<NpyIter*>own)

    cdef bint iterate(
        self, NpyIter* iterator, char* out, const char* values, Py_ssize_t n
    ) noexcept nogil:
        """Whether it succeeded."""
        cdef char* error = NULL
        cdef npy_intp first = <size_t>values // self.source_width - 1, done = 0, count
        cdef NextBuffer next_buffer = NpyIter_GetIterNext(iterator, &error)
        if not NpyIter_ResetToIterIndexRange(iterator, first, first + n, &error):
            return False
        while True:
            count = NpyIter_GetInnerLoopSizePtr(iterator)[0]
            ready = NpyIter_GetDataPtrArray(iterator)
            memcpy(out + done * self.width, ready[0], count * self.width)
            done += count
            if not next_buffer(iterator):
                return done == n

    cdef void fail(self) noexcept with gil:
        try:
            _raise_pending()
            raise MemoryError("pxops cannot allocate the buffer for a cast")
        except BaseException as failure:
            self.failure = failure

    cdef int report(self) except -1:
        if self.failure is not None:
            failure, self.failure = self.failure, None
            raise failure
        return report_errors("cast", self.errors)


cdef Cast cast_between(DType source, DType dtype):
    cdef Cast cast
    if source is dtype or (
        source.itemsize == dtype.itemsize and cnp.PyArray_EquivTypes(source, dtype)
    ):
        return None
    unit = dtype.itemsize // 2 if dtype.kind == b"c" else dtype.itemsize
    is_swap = source.type_num == dtype.type_num and source.kind in b"iufcmM" and unit <= 8
    if is_swap and native(source) == native(dtype):
        cast = Swap.__new__(Swap)
        (<Swap>cast).unit = unit
    elif kind_of(source) in (HALF, BFLOAT) and kind_of(dtype) == FLOAT and unit == 4:
        cast = WidenedHalves.__new__(WidenedHalves)
        (<WidenedHalves>cast).is_bfloat = kind_of(source) == BFLOAT
    elif (cast := _widened(source, dtype)) is None:
        cast = _by_numpy(source, dtype)
    cast.source_width, cast.width = source.itemsize, dtype.itemsize
    return cast


cdef Widened _widened(DType source, DType dtype):
    """None unless the C core has that cast. A complex number counts as two real ones."""
    cdef int parts = 2 if source.kind == b"c" else 1
    own = _place_in(WIDEN_SOURCES, b"f" if parts == 2 else source.kind, source, parts)
    wide = _place_in(WIDEN_TARGETS, b"f" if parts == 2 else dtype.kind, dtype, parts)
    if own < 0 or wide < 0 or not cnp.PyArray_CanCastSafely(source.type_num, dtype.type_num):
        return None
    cdef Widened cast = Widened.__new__(Widened)
    cast.pair, cast.parts = len(WIDEN_SOURCES) * wide + own, parts
    return cast


cdef Py_ssize_t _place_in(dict places, char kind, DType dtype, int parts) except -2:
    return -1 if kind_of(dtype) == OPAQUE else places.get((kind, dtype.itemsize // parts), -1)


cdef NumPyCast _by_numpy(DType source, DType dtype):
    cdef NumPyCast cast = NumPyCast.__new__(NumPyCast)
    # NumPy warns of a dropped imaginary part only as it makes an iterator.
    cdef bint warns = source.kind == b"c" and dtype.kind not in b"bc"
    cast.iterators = Iterators(source, dtype) if warns else _kept_iterators(source, dtype)
    cast.needs_gil = NpyIter_IterationNeedsAPI(cast.iterators.model)
    cast.reports_errors = dtype.kind != b"b" and not cnp.PyArray_CanCastTo(source, dtype)
    return cast


cdef Cast rounding_between(DType totals, DType dtype):
    """Its errors are left for the sum to take as its own."""
    if kind_of(dtype) == BFLOAT:
        return NarrowedToBfloat.__new__(NarrowedToBfloat)
    cdef Cast cast = cast_between(totals, dtype)
    if type(cast) is NumPyCast:
        (<NumPyCast>cast).reports_errors = False
    return cast
