# Where a diagonal lies.

cdef class Diagonal:
    """One diagonal of an array of `shape`; a positive offset moves along `axis2`."""

    def __init__(self, tuple shape, offset, int axis1, int axis2):
        self.shape, self.offset, self.axis1, self.axis2 = shape, offset, axis1, axis2

    def __reduce__(self):
        return Diagonal, (self.shape, *self.arguments)

    @property
    def arguments(self):
        """Those of `numpy.diagonal`."""
        return self.offset, self.axis1, self.axis2

    @property
    def view_shape(self):
        """The other axes, then the diagonal."""
        rows, columns, offset = self.shape[self.axis1], self.shape[self.axis2], self.offset
        length = min(rows + offset, columns) if offset < 0 else min(rows, columns - offset)
        return _without_square(self, self.shape, max(length, 0))

    def view_layout(self, tuple strides):
        """The arguments of `view` that show it within an array of these strides."""
        cdef tuple shape = self.view_shape
        down, across = strides[self.axis1], strides[self.axis2]
        start = self.offset * (across if self.offset > 0 else -down) if shape[len(shape) - 1] else 0
        return shape, _without_square(self, strides, down + across), start

    def others(self, tuple values):
        """Of one value for each axis, those outside the square."""
        return _without_square(self, values, None)[: len(values) - 2]


cdef tuple _without_square(Diagonal place, tuple values, last):
    cdef Py_ssize_t axis
    kept = [values[axis] for axis in range(len(values)) if place.axis1 != axis != place.axis2]
    kept.append(last)
    return tuple(kept)


cdef Diagonal _diagonal(function, int ndim, offset, axis1, axis2, name1, name2):
    cdef Diagonal place = Diagonal.__new__(Diagonal)
    place.offset = integer(function, "offset", offset)
    place.axis1 = axis_index(function, axis1, ndim, name1)
    place.axis2 = axis_index(function, axis2, ndim, name2)
    if place.axis1 == place.axis2:
        raise ValueError(
            f"{function}: {name1} and {name2} cannot be the same, both are {place.axis1}"
        )
    return place


cpdef Diagonal diagonal_of(function, shaped, offset, axis1, axis2, name1="axis1", name2="axis2"):
    """A diagonal of an existing array."""
    shape = shape_of(shaped)
    if len(shape) < 2:
        raise ValueError(
            f"{function}: diag requires an array of at least two dimensions, got shape {shape}"
        )
    place = _diagonal(function, len(shape), offset, axis1, axis2, name1, name2)
    place.shape = shape
    return place


def embedding(function, shaped, offset, dim1, dim2, /):
    """The diagonal that an array of this shape becomes."""
    cdef npy_intp[MAX_AXES + 1] lengths
    cdef Dims own
    read_dims(&own, shaped)
    if not own.ndim:
        raise ValueError(f"{function}: x must have at least one dimension, got shape ()")
    place = _diagonal(function, own.ndim + 1, offset, dim1, dim2, "dim1", "dim2")
    side = own.lengths[own.ndim - 1] + abs(place.offset)
    if side > PY_SSIZE_T_MAX:
        possible(function, (side, side))
    for axis in range(own.ndim + 1):
        if axis == place.axis1 or axis == place.axis2:
            lengths[axis] = side
        else:
            lengths[axis] = own.lengths[axis - (axis > place.axis1) - (axis > place.axis2)]
    place.shape = _new_shape(function, own.ndim + 1, lengths)
    return place


def embedded(function, shaped, offset, dim1, dim2, /):
    """The diagonal of an array that `diag_embed` could have made."""
    place = diagonal_of(function, shaped, offset, dim1, dim2, "dim1", "dim2")
    side = place.shape[place.axis1]
    if side != place.shape[place.axis2] or side < abs(place.offset):
        raise ValueError(
            f"{function}: out_grad of shape {place.shape} must be square in dim1 and dim2, with a "
            f"side of at least abs(offset) = {abs(place.offset)}"
        )
    return place
