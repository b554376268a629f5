"""The order in which a job takes its places: axis by axis, in tiles, or as whole rows."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport llabs

cimport pxops._cpu._team as _team
from pxops._rules._compiled cimport Dims, read_dims, size_of

cnp.import_array()

cdef enum:
    # A tile of each operand fits in the second level of cache.
    TILE_BYTES = 128 << 10
    # An operand needs runs of a few cache lines.
    RUN_BYTES = 256


cdef int in_c_order(Traversal* order, shaped) except -1:
    cdef Dims dims
    read_dims(&dims, shaped)
    order.ndim = order.all_axes = dims.ndim
    order.size, order.tile, order.is_c_order = 1, 0, True
    for index in range(dims.ndim):
        order.shape[index], order.axis[index] = dims.lengths[index], index
        order.size *= dims.lengths[index]
    return 0


cdef int in_memory_order(Traversal* order, shaped, ndarray array) except -1:
    """That of `array`, unless it is broadcast to the shape."""
    in_c_order(order, shaped)
    if array.ndim != order.ndim or cnp.PyArray_IS_C_CONTIGUOUS(array):
        return 0
    for index in range(order.ndim):
        if order.shape[index] > 1 and not stride_along(array, order, index):
            return 0
    for index in range(order.ndim):
        place, length = index, order.shape[index]
        while place and llabs(array.strides[order.axis[place - 1]]) < llabs(array.strides[index]):
            order.axis[place], order.shape[place] = order.axis[place - 1], order.shape[place - 1]
            place, order.is_c_order = place - 1, False
        order.axis[place], order.shape[place] = index, length
    return 0


cdef Py_ssize_t fold_rows(Traversal* order, tuple mask_shape, ndarray a, ndarray b) except -1:
    """Drop the trailing axes that a mask takes whole, as far as they are dense in `a` and `b`.

    Returns how many elements they have. `b` may also be None, or a single value.
    """
    cdef Py_ssize_t size = 1, width = cnp.PyArray_ITEMSIZE(a)
    b = a if b is None or size_of(b) == 1 else b
    while order.ndim:
        last = order.ndim - 1
        own, length = last - (order.all_axes - len(mask_shape)), order.shape[last]
        if length > 1 and not (
            (own < 0 or mask_shape[own] == 1)
            and stride_along(a, order, last) == size * width == stride_along(b, order, last)
            and size * width * length <= MAX_ROW_BYTES
        ):
            break
        order.ndim, order.size, size = last, order.size // length, size * length
    return size


@cython.final
@cython.freelist(2)
cdef class Part:
    pass


cdef list parts_of(const Traversal* order, tuple arrays):
    """The traversal itself, or tiles of it in which an array of another order has long runs.

    Then there are up to four parts: whole tiles, and those cut short on either axis or both.
    """
    cdef npy_intp[MAX_AXES] extents
    for array in arrays:
        if type(array) is ndarray and _needs_tiles(extents, order, <ndarray>array):
            return [part for ends in range(4) if (part := _tiles(order, extents, ends))]
    cdef Part whole = Part.__new__(Part)
    whole.order = order[0]
    return [whole]


cdef bint _needs_tiles(npy_intp* extents, const Traversal* order, ndarray array) noexcept:
    """If so, gives a tile's length along each axis."""
    cdef int[MAX_AXES] own, theirs
    cdef Py_ssize_t size = 1, inner = 1, width = cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t most = 256 if _team.is_forced else TILE_BYTES // max(width, 1)
    cdef int count = 0, moving = 0, index
    if array.ndim < 2 or order.size <= most:
        return False
    # Both lists start with the fastest axis.
    for index in reversed(range(order.ndim)):
        extents[index], stride = 1, llabs(stride_along(array, order, index))
        if order.shape[index] > 1:
            own[count], count = index, count + 1
        if order.shape[index] > 1 and stride:
            place, moving = moving, moving + 1
            while place and llabs(stride_along(array, order, theirs[place - 1])) > stride:
                theirs[place], place = theirs[place - 1], place - 1
            theirs[place] = index
    if moving < 2 or llabs(stride_along(array, order, theirs[0])) >= _team.CACHE_LINE:
        return False
    for index in range(theirs[0] + 1, order.ndim):
        inner *= order.shape[index] if stride_along(array, order, index) else 1
    # A plain block may hold enough of its fastest axis already.
    if inner == 1 or inner * min(order.shape[theirs[0]], max(2, RUN_BYTES // width)) <= most:
        return False
    while True:
        index, run = _open_axis(extents, order, own, count)
        other, their_run = _open_axis(extents, order, theirs, moving)
        index = other if other >= 0 and their_run < run else index
        rest, extent = size // extents[index], min(2 * extents[index], order.shape[index])
        if rest * extent > most:
            return True
        extents[index], size = extent, rest * extent


cdef (int, Py_ssize_t) _open_axis(
    const npy_intp* extents, const Traversal* order, const int* axes, int count
) noexcept:
    """The first of them that a tile does not cover, and the run that a tile has up to there."""
    cdef Py_ssize_t run = 1
    for place in range(count):
        run *= extents[axes[place]]
        if extents[axes[place]] < order.shape[axes[place]]:
            return axes[place], run
    return -1, run


cdef Part _tiles(const Traversal* whole, const npy_intp* extents, int ends):
    """`ends` has a bit for each axis that tiles cut, set for its remainder. It may be None."""
    cdef Part part = Part.__new__(Part)
    cdef Traversal* order = &part.order
    cdef int left = 0
    order.all_axes, order.size, order.tile = whole.all_axes, 1, 1
    # The axes that count tiles, then those within one.
    for is_within in range(2):
        left = ends
        for index in range(whole.ndim):
            extent, tiles = extents[index], whole.shape[index] // extents[index]
            start = tiles * extent if 1 < extent < whole.shape[index] and left & 1 else 0
            left >>= 1 < extent < whole.shape[index]
            if start:
                tiles, extent = 1, whole.shape[index] - start
            length = extent if is_within else tiles
            if length != 1 or (is_within and start):
                own, order.ndim = order.ndim, order.ndim + 1
                order.axis[own], order.shape[own] = whole.axis[index], length
                order.start[own] = start if is_within else 0
                order.step[own] = 1 if is_within else extent
                order.size *= length
                order.tile *= length if is_within else 1
    return part if order.size and not left else None
