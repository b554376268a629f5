"""Shortcuts for joining, splitting and diagonals; see `_plain` for their rules."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from numpy cimport (
    PyArray_DIM,
    PyArray_Diagonal,
    PyArray_NDIM,
    PyArray_SIZE,
    dtype as DType,
    import_array,
    ndarray,
    npy_intp,
)

cimport pxops._cpu._direct as _direct
from pxops._cpu._arrays cimport new_array, new_like
from pxops._cpu._box cimport MAX_AXES, Box, box_of
from pxops._cpu._embed cimport on_diagonal
from pxops._cpu._join cimport move_pieces
from pxops._cpu._plain cimport (
    as_axis,
    fills,
    is_apart,
    is_fit_out,
    is_like,
    is_plain,
    is_possible,
    runs_in_c_order,
)
from pxops._cpu._produce cimport copy

import_array()


cdef void _insert(Box* box, int axis, npy_intp length) noexcept:
    cdef int later
    for later in range(box.ndim, axis, -1):
        box.shape[later] = box.shape[later - 1]
    box.shape[axis] = length
    box.ndim += 1


cdef tuple _pieces(arrays):
    """A copy of the list, which no other thread can change. Empty if it is not plain."""
    return tuple(arrays) if type(arrays) is list or type(arrays) is tuple else ()


cdef bint _as_joined(tuple pieces, axis, bint is_stack, Box* box, int* index) noexcept:
    """Whether these are arrays that join. If so, this finds the result's shape and the axis."""
    cdef double total = 0
    cdef int other
    if not pieces or type(pieces[0]) is not ndarray:
        return False
    box_of(box, <ndarray>pieces[0])
    if box.ndim + is_stack > MAX_AXES or not as_axis(axis, box.ndim + is_stack, index):
        return False
    for piece in pieces:
        if type(piece) is not ndarray or PyArray_NDIM(<ndarray>piece) != box.ndim:
            return False
        for other in range(box.ndim):
            if PyArray_DIM(<ndarray>piece, other) != box.shape[other]:
                if is_stack or other != index[0]:
                    return False
        total += 1 if is_stack else PyArray_DIM(<ndarray>piece, index[0])
    if is_stack:
        _insert(box, index[0], 0)
    box.shape[index[0]] = <npy_intp>min(total, 2.0**60)
    return total < 2.0**52 and is_possible(box)


cdef bint _leads(const Box* box, int axis) noexcept:
    """Whether every earlier axis has length 1."""
    while axis and box.shape[axis - 1] == 1:
        axis -= 1
    return axis == 0


def join(arrays, axis, out, bint is_stack, /):
    cdef Box box
    cdef int index = 0
    cdef tuple pieces = _pieces(arrays)
    if not (_as_joined(pieces, axis, is_stack, &box, &index) and is_plain(pieces[0])):
        return None
    cdef DType dtype = (<ndarray>pieces[0]).descr
    for piece in pieces:
        if not is_like(piece, dtype) or (out is None and not runs_in_c_order(piece)):
            return None
    if out is None:
        out = new_array(box.ndim, box.shape, dtype)
    elif not (is_fit_out(out, &box, dtype) and all([is_apart(out, piece) for piece in pieces])):
        return None
    if not (_leads(&box, index) and _direct.join(pieces, <ndarray>out)):
        move_pieces(<ndarray>out, index, pieces, None, True)
    return out


def concatenate_grad(arrays, out_grad, axis, /):
    cdef Box box
    cdef int index = 0
    cdef tuple pieces = _pieces(arrays)
    if not (is_plain(out_grad) and _as_joined(pieces, axis, False, &box, &index)):
        return None
    if not fills(&box, out_grad):
        return None
    cdef tuple outs = tuple([new_like(piece, (<ndarray>out_grad).descr) for piece in pieces])
    move_pieces(<ndarray>out_grad, index, outs, None, False)
    return outs


def slices(a, axis, /):
    cdef Box box
    cdef int index = 0, later
    if not (is_plain(a) and as_axis(axis, PyArray_NDIM(<ndarray>a), &index)):
        return None
    cdef ndarray source = <ndarray>a
    cdef Py_ssize_t count = PyArray_DIM(source, index)
    box_of(&box, source)
    for later in range(index + 1, box.ndim):
        box.shape[later - 1] = box.shape[later]
    cdef list made = [None] * count
    for count in range(len(made)):
        made[count] = new_array(box.ndim - 1, box.shape, source.descr)
    cdef tuple outs = tuple(made)
    move_pieces(source, index, outs, None, False)
    return outs


cdef bint _as_offset(value, Py_ssize_t* offset) noexcept:
    cdef int overflow = 0
    if type(value) is not int:
        return False
    offset[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow and -(1 << 30) < offset[0] < 1 << 30


cdef bint _as_axes(first, second, int ndim, int* axes) noexcept:
    return as_axis(first, ndim, axes) and as_axis(second, ndim, axes + 1) and axes[0] != axes[1]


def diag_embed(x, offset, dim1, dim2, /):
    cdef Box box
    cdef Py_ssize_t shift = 0
    cdef int[2] axes
    if not (is_plain(x) and _as_offset(offset, &shift)):
        return None
    box_of(&box, <ndarray>x)
    if not (0 < box.ndim < MAX_AXES and _as_axes(dim1, dim2, box.ndim + 1, axes)):
        return None
    if not is_possible(&box):
        return None
    box.ndim -= 1
    cdef npy_intp side = box.shape[box.ndim] + abs(shift)
    _insert(&box, min(axes[0], axes[1]), side)
    _insert(&box, max(axes[0], axes[1]), side)
    if not is_possible(&box):
        return None
    return on_diagonal(<ndarray>x, &box, shift, axes[0], axes[1], None)


cdef ndarray _diagonal(a, offset, axis1, axis2, Py_ssize_t* shift, int* axes):
    """The view, or None."""
    if type(a) is not ndarray or not _as_offset(offset, shift):
        return None
    if not _as_axes(axis1, axis2, PyArray_NDIM(<ndarray>a), axes):
        return None
    return <ndarray>PyArray_Diagonal(<ndarray>a, shift[0], axes[0], axes[1])


cdef ndarray _copied(ndarray view):
    if view is None or not is_plain(view):
        return None
    cdef ndarray out = new_like(view, view.descr)
    if _direct.is_small(PyArray_SIZE(out), out):
        _direct.copy(view, out)
    else:
        copy(view, out)
    return out


def diagonal(a, offset, axis1, axis2, copies, /):
    cdef Py_ssize_t shift = 0
    cdef int[2] axes
    cdef ndarray view = _diagonal(a, offset, axis1, axis2, &shift, axes)
    return _copied(view) if copies else view


def diag_embed_grad(out_grad, offset, dim1, dim2, /):
    cdef Py_ssize_t shift = 0
    cdef int[2] axes
    cdef ndarray view = _diagonal(out_grad, offset, dim1, dim2, &shift, axes)
    if view is None:
        return None
    cdef npy_intp side = PyArray_DIM(<ndarray>out_grad, axes[0])
    return _copied(view) if PyArray_DIM(<ndarray>out_grad, axes[1]) == side >= abs(shift) else None


def diagonal_grad(a, out_grad, offset, axis1, axis2, /):
    cdef Box box
    cdef Py_ssize_t shift = 0
    cdef int[2] axes
    cdef ndarray view = _diagonal(a, offset, axis1, axis2, &shift, axes)
    if view is None or not is_plain(out_grad):
        return None
    box_of(&box, view)
    if not fills(&box, out_grad):
        return None
    box_of(&box, <ndarray>a)
    return on_diagonal(<ndarray>out_grad, &box, shift, axes[0], axes[1], None)
