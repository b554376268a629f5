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
    return 7 if width == 16 else 1 if width == 2 else 0


cdef bint suits_loop(const Layout* layout) noexcept:
    """Whether a typed loop should take it where it lies. Vectors gather narrow elements faster."""
    if layout.ndim > 1 or layout.width < 4 or not repays_views(layout.axes[0].length):
        return False
    # The strided copy also vectorises every other float32, as of a complex array's real part.
    return layout.axes[0].stride not in (0, layout.width, 8)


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


cdef object _line(const Layout* layout, bint is_plain, Slot slot, const Team* team, int member):
    """For a view with one axis. Unless the operand `is_plain`, it is of the buffers."""
    if is_plain and layout.ndim == 1:
        own = Plane(layout.data, 0, layout.axes[0].stride)
        return exported(own, 1, layout.axes[0].length, member, 1)
    cdef Py_ssize_t start = <int>slot * (team.memory_bytes // team.size // <int>SLOTS)
    cdef Py_ssize_t width = WIDTHS[member], length = (team.memory_bytes - start) // width
    return exported(Plane(team.memory + start, 0, width), 1, length, member, 1)


cdef object line_of(const Input* source, const Team* team, int member):
    return _line(&source.layout, not source.cast.is_needed, source.slot, team, member)


cdef Py_ssize_t staged(
    const Input* source, Py_ssize_t first, Py_ssize_t n, Block* block
) noexcept nogil:
    """The index at which the view from `line_of` shows these places."""
    if source.layout.ndim == 1 and not source.cast.is_needed:
        return first
    read_into(&source.layout, &source.cast, first, n, buffer(block, source.slot), block)
    return block.offset // source.cast.width


cdef object line_of_target(const Target* target, const Team* team):
    return _line(&target.layout, not target.is_sum, TARGET, team, target.member)


cdef Py_ssize_t index_in(const Target* target, Py_ssize_t place, const Block* block) noexcept nogil:
    """Where a typed loop should make the values from `place` on, before `deliver_line`."""
    return block.offset // target.width if target.is_sum or target.layout.ndim > 1 else place


cdef void deliver_line(const Target* target, Block* block) noexcept nogil:
    if target.is_sum or target.layout.ndim > 1:
        deliver(target, block, buffer(block, TARGET))
