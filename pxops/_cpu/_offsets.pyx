"""Blocks of indices become checked byte offsets.

A pick is `(indices, length, stride)`: integers that broadcast to a job's shape, and the axis along
which they move. Its length is not 0. A lone pick whose stride is None counts the array's elements
in C order.
"""

cimport cython
cimport numpy as cnp
from numpy cimport dtype as DType

from pxops._cpu._casts cimport Cast, cast_between
from pxops._cpu._core cimport (
    int8, int16, int32, int64, uint8, uint16, uint32, uint64, width_index,
)
from pxops._cpu._layout cimport Axis, dense_at, describe, gather, last_axis, offset_of, walk
from pxops._cpu._planes cimport Plane
from pxops._cpu._team cimport buffer
from pxops._cpu._traversal cimport stride_along
from pxops._rules._compiled cimport native

cnp.import_array()

cdef enum Mode:
    RAISE, WRAP, CLIP, FILL

# Shorter ones cost more to find than to locate.
cdef Py_ssize_t SHORTEST_LINE = 32
cdef dict MODES = {"raise": RAISE, "wrap": WRAP, "clip": CLIP, "fill": FILL}

ctypedef fused integer:
    uint8
    uint16
    uint32
    uint64
    int8
    int16
    int32
    int64


cdef class Pick
ctypedef void (*Step)(const char*, Pick, Py_ssize_t, Located*) noexcept nogil


@cython.final
@cython.no_gc
cdef class Pick:
    cdef Layout layout
    cdef Cast cast
    cdef Step step
    cdef Mode mode
    cdef Py_ssize_t length, stride
    cdef Pick previous


cdef void _step(integer* indices, Pick pick, Py_ssize_t n, Located* located) noexcept nogil:
    # Each is read once, since another thread may rewrite it between its check and its use.
    cdef volatile integer* unsteady = indices
    cdef Py_ssize_t* offsets = located.offsets
    cdef Py_ssize_t stride = pick.stride, k = 0
    cdef size_t length = pick.length, place
    cdef bint adds = pick.previous is not None
    cdef integer index
    while k < n:
        # Eight at a time, as long as nothing is odd. That halves the cost of an index.
        while k + 8 <= n and not adds:
            for ahead in range(8):
                place = unsteady[k + ahead]
                if cython.unlikely(place >= length):
                    break
                offsets[k + ahead] = <Py_ssize_t>place * stride
            else:
                k += 8
                continue
            break
        for k in range(k, min(k + 64, n)):
            index = unsteady[k]
            place = index
            if cython.unlikely(place >= length):
                place = _brought_inside(place, index < 0, length, pick.mode)
                if place >= length:
                    located.strays[located.stray_count], place = k, 0
                    located.stray_count += 1
            offsets[k] = (offsets[k] if adds else 0) + <Py_ssize_t>place * stride
        k += 1


cdef inline size_t _brought_inside(
    size_t index, bint is_negative, size_t length, Mode mode
) noexcept nogil:
    if mode == CLIP:
        return 0 if is_negative else length - 1
    if mode == WRAP:
        return length - 1 - ~index % length if is_negative else index % length
    return index + length if is_negative and mode == RAISE else length


cdef Step[8] STEPS = [
    <Step>_step[uint8], <Step>_step[uint16], <Step>_step[uint32], <Step>_step[uint64],
    <Step>_step[int8], <Step>_step[int16], <Step>_step[int32], <Step>_step[int64],
]


cdef void _add_plane(
    Plane own, Plane block, Py_ssize_t rows, Py_ssize_t columns, const void* origin
) noexcept nogil:
    cdef Py_ssize_t start = own.data - <char*>origin
    for row in range(rows):
        offsets = <Py_ssize_t*>(block.data + row * block.down)
        for column in range(columns):
            offsets[column] += start + row * own.down + column * own.across


cdef void _follow(
    Offsets own, Pick pick, Py_ssize_t first, Py_ssize_t n, Block* block, Located* located
) noexcept nogil:
    if pick.previous is not None:
        _follow(own, pick.previous, first, n, block, located)
    cdef char* gathered = buffer(block, own.gathered)
    cdef char* indices = dense_at(&pick.layout, first, n)
    indices = indices or gather(&pick.layout, first, n, gathered)
    if pick.cast is not None:
        pick.cast.convert(buffer(block, own.converted), indices, n, gathered)
        indices = buffer(block, own.converted)
    pick.step(indices, pick, n, located)


@cython.final
@cython.no_gc
cdef class Offsets:
    cdef Located locate(self, Py_ssize_t first, Py_ssize_t n, Block* block) noexcept nogil:
        """At most `MOST_LOCATED` places. The answer holds until this thread asks again."""
        cdef Located located = Located(
            <Py_ssize_t*>buffer(block, self.offsets), <uint16_t*>buffer(block, self.strays), 0
        )
        _follow(self, <Pick>self.last_pick, first, n, block, &located)
        if self.is_flat:
            for k in range(n if self.layout.ndim > 1 else 0):
                located.offsets[k] = offset_of(&self.layout, located.offsets[k])
        elif self.layout.ndim > 1 or self.layout.axes[0].stride:
            data = self.layout.data
            walk(&self.layout, data, first, n, <char*>located.offsets, 8, _add_plane, data)
        if located.stray_count and not self.has_strays:
            self.has_strays = True
        return located

    cdef Line line_from(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """As many of these places as make a line. It is empty if that is not worth a loop."""
        cdef Line line = Line(NULL, 8, 0, self.length, 0, 0)
        if not self.length:
            return line
        cdef const Layout* own = &(<Pick>self.last_pick).layout
        cdef Axis run = last_axis(own), moving = last_axis(&self.layout)
        line.indices, line.width = own.data + offset_of(own, first), own.width
        line.n = min(n, run.length - first % run.length)
        if not self.is_flat:
            line.n = min(line.n, moving.length - first % moving.length)
            line.base, line.step = offset_of(&self.layout, first), moving.stride
        return line


cdef Offsets offsets_into(Job job, ndarray array, tuple picks, str mode, const Traversal* order):
    """`array` broadcasts to the traversal, and shows what indices of 0 would find."""
    cdef Offsets own = Offsets.__new__(Offsets)
    cdef Pick pick = None
    cdef ndarray indices = None
    own.is_flat = picks[0][2] is None
    describe(&own.layout, array, <const Traversal*>NULL if own.is_flat else order)
    for axis in range(own.layout.ndim):
        _extend(own, own.layout.axes[axis].length, own.layout.axes[axis].stride)
    own.period = own.layout.axes[0].inner if own.layout.ndim == 2 and not own.is_flat else 0
    for indices, length, stride in picks:
        pick = Pick.__new__(Pick)
        pick.previous, own.last_pick = own.last_pick, pick
        pick.length, pick.mode = length, MODES[mode]
        if own.is_flat:
            pick.stride = own.layout.axes[0].stride if own.layout.ndim == 1 else 1
        else:
            pick.stride = stride
            _extend(own, length, stride)
        describe(&pick.layout, indices, order)
        if pick.layout.axes[0].stride or own.period % pick.layout.axes[0].inner:
            own.period = 0
        pick.step = STEPS[width_index(pick.layout.width) + 4 * (indices.descr.kind == b"i")]
        # A bool may hold any byte.
        is_bool = indices.descr.kind == b"b"
        dtype = cnp.PyArray_DescrFromType(cnp.NPY_UINT8) if is_bool else native(indices.descr)
        pick.cast = cast_between(indices.descr, dtype)
        job.traffic += order.size * <double>pick.layout.width
    if len(picks) == 1 and _makes_lines(own, pick, indices.descr):
        own.length, own.stride = pick.length, pick.stride
    own.offsets = job.reserve(8 * MOST_LOCATED)
    own.strays = job.reserve(2 * MOST_LOCATED * len(picks))
    own.gathered, own.converted = job.reserve(8 * MOST_LOCATED + 8), job.reserve(8 * MOST_LOCATED)
    return own


cdef bint _makes_lines(Offsets own, Pick pick, DType dtype) noexcept:
    cdef Axis run = last_axis(&pick.layout)
    if pick.cast is not None or run.stride != dtype.itemsize or run.length < SHORTEST_LINE:
        return False
    if own.layout.ndim > 1 and (own.is_flat or last_axis(&own.layout).length < SHORTEST_LINE):
        return False
    return dtype.itemsize >= 4 or dtype.type_num == cnp.NPY_UINT8


cdef void _extend(Offsets own, Py_ssize_t length, Py_ssize_t stride) noexcept:
    own.lowest += min(stride, 0) * (length - 1)
    own.highest += max(stride, 0) * (length - 1)


cdef Py_ssize_t fold_picked_rows(
    Traversal* order, tuple picks, ndarray a, ndarray b, Py_ssize_t most
) except -1:
    """Drop the fastest axes along which no index changes, as far as they are dense in `a` and `b`
    and have at most so many elements. Returns how many they have."""
    cdef Py_ssize_t size = 1
    while order.ndim and picks[0][2] is not None:
        last, length = order.ndim - 1, order.shape[order.ndim - 1]
        if length > 1 and (
            size * length > most
            or stride_along(a, order, last) != size * cnp.PyArray_ITEMSIZE(a)
            or stride_along(b, order, last) != size * cnp.PyArray_ITEMSIZE(b)
            or any([stride_along(pick[0], order, last) for pick in picks])
        ):
            break
        order.ndim, order.size, size = last, order.size // length, size * length
    return size
