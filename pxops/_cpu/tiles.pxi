# Taking a traversal in tiles, so that an operand in another order follows its memory too.

cdef Py_ssize_t TILE_BYTES = 128 << 10


cdef void plan_tiles(Tiling* tiling, const Traversal* order, ndarray array) noexcept:
    """Tiles are made if `array` needs them, and no earlier call has. `tiling` starts as zeros."""
    cdef int[MAX_AXES] own, theirs
    cdef Py_ssize_t size = 1, inner = 1
    cdef int count = 0, moving = 0, index
    if tiling.is_tiled or array is None or array.ndim < 2:
        return
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(array), most = TILE_BYTES // width
    if _team.is_forced:
        most = 256
    # Both lists start with the fastest axis.
    for index in reversed(range(order.ndim if order.size > most else 0)):
        tiling.extent[index], stride = 1, llabs(stride_along(array, order, index))
        if order.shape[index] > 1:
            own[count], count = index, count + 1
        if order.shape[index] > 1 and stride:
            place, moving = moving, moving + 1
            while place and llabs(stride_along(array, order, theirs[place - 1])) > stride:
                theirs[place], place = theirs[place - 1], place - 1
            theirs[place] = index
    if moving < 2 or llabs(stride_along(array, order, theirs[0])) >= 64:
        return
    for index in range(theirs[0] + 1, order.ndim):
        inner *= order.shape[index] if stride_along(array, order, index) else 1
    # A plain block may hold enough of its fastest axis already.
    if inner == 1 or inner * min(order.shape[theirs[0]], max(2, 256 // width)) <= most:
        return
    tiling.is_tiled, tiling.whole = True, order[0]
    while True:
        index, run = _open_axis(tiling, own, count)
        other, their_run = _open_axis(tiling, theirs, moving)
        index = other if other >= 0 and their_run < run else index
        rest = size // tiling.extent[index]
        extent = min(2 * tiling.extent[index], order.shape[index])
        if rest * extent > most:
            return
        tiling.extent[index], size = extent, rest * extent


cdef (int, Py_ssize_t) _open_axis(const Tiling* tiling, const int* axes, int count) noexcept:
    """The first of them that a tile does not cover, and the run that a tile has up to there."""
    cdef Py_ssize_t run = 1
    for place in range(count):
        run *= tiling.extent[axes[place]]
        if tiling.extent[axes[place]] < tiling.whole.shape[axes[place]]:
            return axes[place], run
    return -1, run


cdef bint next_tiled_part(Tiling* tiling, Traversal* order) noexcept:
    cdef const Traversal* whole = &tiling.whole
    cdef int ends
    while tiling.part < 4:
        order.ndim, order.size, order.tile, order.is_c_order = 0, 1, 1, False
        # The axes that count tiles, then those within one.
        for is_within in range(2):
            ends = tiling.part
            for index in range(whole.ndim):
                extent, tiles = tiling.extent[index], whole.shape[index] // tiling.extent[index]
                start = tiles * extent if 1 < extent < whole.shape[index] and ends & 1 else 0
                ends >>= 1 < extent < whole.shape[index]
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
        tiling.part += 1
        if order.size and not ends:
            return True
    return False
