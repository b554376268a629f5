# Reading an operand in another dtype, a block at a time.
#
# NumPy's casting loops are public only inside its buffered iterator. Ours range over an array that
# spans the whole address space, so that one serves any dense block, and is kept for later calls.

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
        int, void*, unsigned, cnp.NPY_ORDER, cnp.NPY_CASTING, unsigned*, void*, int, void*, void*,
        npy_intp,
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

cdef extern from "atomics.h" nogil:
    int64_t px_exchange(int64_t* place, int64_t value)

cdef extern from "numpy/ufuncobject.h":
    enum:
        NPY_FPE_OVERFLOW, NPY_FPE_UNDERFLOW, NPY_FPE_INVALID
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1

cdef extern from "<fenv.h>" nogil:
    enum:
        FE_ALL_EXCEPT, FE_OVERFLOW, FE_UNDERFLOW, FE_INVALID
    int feclearexcept(int)
    int fetestexcept(int)


cdef enum:
    IDLE_ITERATORS = 32


@cython.final
cdef class Caster:
    """Iterators from one dtype to another: a model, and copies that no thread is using."""

    cdef NpyIter* model
    cdef bint may_overflow
    cdef int64_t[IDLE_ITERATORS] idle

    def __cinit__(self, DType source, DType dtype):
        cdef npy_intp width = source.itemsize, length = (1LL << 60) // width
        cdef unsigned reading = NPY_ITER_READONLY | NPY_ITER_CONTIG
        cdef unsigned flags = NPY_ITER_BUFFERED | NPY_ITER_DELAY_BUFALLOC | NPY_ITER_RANGED
        self.may_overflow = dtype.kind != b"b" and not cnp.PyArray_CanCastTo(source, dtype)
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


cdef object _kept_caster = lru_cache(maxsize=64)(Caster)


cdef object plan_cast(Cast* cast, DType source, DType dtype):
    """Keep what it returns alive, and call `report_errors` after the job."""
    cast.is_needed = source is not dtype and (
        source.itemsize != dtype.itemsize or not cnp.PyArray_EquivTypes(source, dtype)
    )
    cast.source_width, cast.width = source.itemsize, dtype.itemsize
    cast.needs_gil, cast.errors, cast.failure = False, 0, NULL
    if not cast.is_needed:
        return None
    cast.loop, cast.swapped_unit, cast.may_overflow = NULL, 0, False
    if source.type_num == dtype.type_num and source.kind in b"iufcmM":
        unit = dtype.itemsize // 2 if dtype.kind == b"c" else dtype.itemsize
        cast.swapped_unit = unit if unit <= 8 and native(source) == native(dtype) else 0
    elif kind_of(source) in (HALF, BFLOAT) and kind_of(dtype) == FLOAT and cast.width == 4:
        cast.loop = _widen_half if kind_of(source) == HALF else _widen_bfloat
    if cast.loop or cast.swapped_unit:
        return None
    # NumPy warns of a dropped imaginary part only as it makes an iterator.
    cdef bint warns = source.kind == b"c" and dtype.kind not in b"bc"
    cdef Caster caster = Caster(source, dtype) if warns else _kept_caster(source, dtype)
    cast.model, cast.idle = caster.model, caster.idle
    cast.needs_gil, cast.may_overflow = NpyIter_IterationNeedsAPI(caster.model), caster.may_overflow
    return caster


cdef int report_errors(Cast* cast) except -1:
    if cast.failure:
        failure, cast.failure = <object>cast.failure, NULL
        Py_DECREF(failure)
        raise failure
    return PyUFunc_GiveFloatingpointErrors("cast", cast.errors) if cast.errors else 0


cdef bint _iterate(
    const Cast* cast, NpyIter* iterator, char* out, const char* values, Py_ssize_t n
) noexcept nogil:
    """Whether it succeeded."""
    cdef char* error = NULL
    cdef npy_intp first = <size_t>values // cast.source_width - 1, done = 0, count
    cdef NextBuffer next_buffer = NpyIter_GetIterNext(iterator, &error)
    if not NpyIter_ResetToIterIndexRange(iterator, first, first + n, &error):
        return False
    while True:
        count = NpyIter_GetInnerLoopSizePtr(iterator)[0]
        memcpy(out + done * cast.width, NpyIter_GetDataPtrArray(iterator)[0], count * cast.width)
        done += count
        if not next_buffer(iterator):
            return done == n


cdef NpyIter* _copy_model(Cast* cast) noexcept with gil:
    try:
        return NpyIter_Copy(<NpyIter*>cast.model)
    except MemoryError:
        return NULL


cdef void _fail(Cast* cast) noexcept with gil:
    try:
        _raise_pending()
        raise MemoryError("pxops cannot allocate the buffer for a cast")
    except BaseException as failure:
        Py_INCREF(failure)
        cast.failure = <PyObject*>failure


cdef void _by_iterator(Cast* cast, char* out, const char* values, Py_ssize_t n) noexcept nogil:
    cdef int64_t own = 0
    for index in range(IDLE_ITERATORS):
        own = own or px_exchange(&cast.idle[index], 0)
    own = own or <int64_t>_copy_model(cast)
    if not own or not _iterate(cast, <NpyIter*>own, out, values, n):
        _fail(cast)
    for index in range(0 if cast.failure else IDLE_ITERATORS):
        own = own and px_exchange(&cast.idle[index], own)
    if own:
        with gil:
            NpyIter_Deallocate(<NpyIter*>own)


cdef void convert(
    Cast* cast, char* out, const char* values, Py_ssize_t n, char* spare
) noexcept nogil:
    """`spare` has room for one value more than these, which may lie at its start."""
    cdef Py_ssize_t width = cast.source_width
    if cast.loop:
        cast.loop(out, values, n)
        return
    if cast.swapped_unit:
        kernels.swap(out, values, cast.swapped_unit, n * width)
        return
    if <size_t>values % width:
        values = <char*>memmove(spare + (width - <size_t>spare % width) % width, values, n * width)
    if cast.may_overflow:
        feclearexcept(FE_ALL_EXCEPT)
    if cast.failure:
        memset(out, 0, n * cast.width)
    elif cast.needs_gil:
        with gil:
            _by_iterator(cast, out, values, n)
    else:
        _by_iterator(cast, out, values, n)
    cdef int met = fetestexcept(FE_ALL_EXCEPT) if cast.may_overflow else 0
    if met & (FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID):
        cast.errors |= NPY_FPE_OVERFLOW if met & FE_OVERFLOW else 0
        cast.errors |= NPY_FPE_UNDERFLOW if met & FE_UNDERFLOW else 0
        cast.errors |= NPY_FPE_INVALID if met & FE_INVALID else 0


cdef void read_into(
    const Layout* layout, const Cast* cast, Py_ssize_t first, Py_ssize_t n, char* out, Block* block
) noexcept nogil:
    cdef char* spare = buffer(block, CONDITION)
    if not layout.data:
        memset(out, 0, n * cast.width)
    elif not cast.is_needed:
        walk(layout, layout.data, first, n, out, layout.width, _gather, NULL)
    else:
        while n:
            part = min(n, (block.buffer_bytes + BUFFER_GAP) // layout.width - 1)
            part -= part % 64 if 64 < part < n else 0
            convert(<Cast*>cast, out, fetch(layout, first, part, spare), part, spare)
            first, n, out = first + part, n - part, out + part * cast.width


cdef char* read(
    const Layout* layout, const Cast* cast, Py_ssize_t first, Py_ssize_t n, char* out, Block* block
) noexcept nogil:
    """These places as a dense block: where they lie, or gathered and cast into `out`."""
    cdef char* own = NULL if cast.is_needed or not layout.data else room(layout, first, n, NULL)
    if own:
        return own
    read_into(layout, cast, first, n, out, block)
    return out


cdef void transfer(
    const Layout* out,
    const Layout* source,
    const Cast* cast,
    Py_ssize_t first,
    Py_ssize_t end,
    Block* block,
) noexcept nogil:
    """Copy these places from one operand to the other."""
    cdef Py_ssize_t length = block.buffer_bytes // out.width
    if not cast.is_needed and source.data and (is_dense(out) or is_dense(source)):
        length = LARGE_BLOCK_BYTES // out.width + 1 if source.ndim + out.ndim == 2 else length
    while first < end:
        n, spare = min(end - first, length), buffer(block, TARGET)
        store(out, first, n, read(source, cast, first, n, room(out, first, n, spare), block))
        first += n
