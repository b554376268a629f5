# What the kernels' typed memoryviews look at, through the buffer protocol.
#
# NumPy's own export refuses bfloat16 and datetime64, knows nothing of merged axes, and takes twice
# as long. An array whose axes merge into one is seen where it lies, whatever its stride. For any
# other, the view spans the team's buffers, and each block is staged in its thread's.

# In the order of `element`.
cdef const char** FORMATS = ["B", "H", "f", "d", "i", "q", "ff", "dd"]
cdef Py_ssize_t* WIDTHS = [1, 2, 4, 8, 4, 8, 8, 16]


cdef int member_for(Py_ssize_t width, Kind kind) noexcept:
    """Which specialisation over `element` moves values of this width and kind."""
    if width == 4:
        return 2 if kind == FLOAT else 4
    if width == 8:
        return 3 if kind == FLOAT else 6 if kind == COMPLEX else 5
    return 7 if width == 16 else width - 1


cdef bint suits_loop(const Layout* layout) noexcept:
    """Whether a typed loop should take it where it lies. Vectors gather narrow elements faster."""
    return layout.ndim == 1 and layout.width >= 4 and layout.axes[0].stride not in (0, layout.width)


@cython.final
@cython.freelist(4)
cdef class Export:
    cdef char* data
    cdef Py_ssize_t[2] shape, strides
    cdef int member, ndim

    def __getbuffer__(self, Py_buffer* view, int _flags):
        view.buf, view.obj, view.readonly, view.ndim = self.data, self, False, self.ndim
        view.format, view.itemsize = <char*>FORMATS[self.member], WIDTHS[self.member]
        view.shape, view.strides = &self.shape[2 - self.ndim], &self.strides[2 - self.ndim]
        view.len = self.shape[0] * self.shape[1] * view.itemsize
        view.suboffsets = view.internal = NULL


cdef object exported(Plane plane, Py_ssize_t rows, Py_ssize_t columns, int member, int ndim):
    cdef Export export = Export.__new__(Export)
    export.data, export.member, export.ndim = plane.data, member, ndim
    export.shape[0], export.strides[0] = rows, plane.down
    export.shape[1], export.strides[1] = columns, plane.across
    return export


cdef object line_of(const Layout* layout, Slot slot, const Team* team, int member):
    """For a view with one axis. Without a layout, it is always of the buffers."""
    if layout and layout.ndim == 1:
        return exported(Plane(layout.data, 0, layout.axes[0].stride), 1, layout.axes[0].length, member, 1)
    cdef Py_ssize_t start = <int>slot * (team.memory_bytes // team.size // <int>SLOTS)
    cdef Py_ssize_t width = WIDTHS[member]
    return exported(Plane(team.memory + start, 0, width), 1, (team.memory_bytes - start) // width, member, 1)


cdef Py_ssize_t staged(
    const Layout* layout, Py_ssize_t first, Py_ssize_t n, Slot slot, Block* block
) noexcept nogil:
    """The index at which the view from `line_of` shows these places."""
    if layout.ndim == 1:
        return first
    walk(layout, layout.data, first, n, buffer(block, slot), layout.width, _gather)
    return block.offset // layout.width
