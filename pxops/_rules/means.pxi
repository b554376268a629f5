# What a mean divides by, and the shares of its gradient.

# The most counts and shares that the host holds at a time.
cdef Py_ssize_t MOST_COUNTS = 1 << 15
cdef object _TRUE = np.ones((), bool)


cpdef tuple kept_shape(tuple shape, tuple axes):
    return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])


cdef tuple _padded(shaped, tuple shape):
    own = shape_of(shaped)
    return (1,) * (len(shape) - len(own)) + own


def has_few_counts(mask, tuple shape, tuple axes, /):
    """Whether it is broadcast, and its counts along these axes take little memory."""
    own = _padded(mask, shape)
    return own != shape and size_of(kept_shape(own, axes)) <= MOST_COUNTS


cpdef tuple counts_of(CallBase call, bits, tuple shape, tuple axes):
    """How many `bits` has along the axes, and how often broadcasting repeats each of them."""
    own = _padded(bits, shape)
    # The narrowest type keeps the counts smaller than the result.
    most = size_of(tuple([own[axis] for axis in axes]))
    dtype = np.dtype("u1" if most < 1 << 8 else "u2" if most < 1 << 16 else "u8")
    counts = output(call, None, kept_shape(own, axes), dtype)
    call.backend.count(call.backend.resize(bits, own), counts)
    return counts, size_of(tuple([shape[axis] for axis in axes if own[axis] == 1]))


cpdef shares_of(CallBase call, bits, grad, tuple shape, tuple axes, DType dtype):
    shares = output(call, None, grad, dtype)
    call.backend.total(_TRUE, grad, grad, shares, *counts_of(call, bits, shape, axes))
    return shares


def spread_shares(CallBase call, mask, grad, tuple shape, tuple axes, DType dtype, out, /):
    """Slab by slab if they are many. Being compiled, the loop runs no signal handler halfway."""
    backend = call.backend
    if size_of(grad) <= MOST_COUNTS or not call.is_on_host:
        bits = backend.pack(mask)
        backend.blend(bits, shares_of(call, bits, grad, shape, axes, dtype), None, shape, out)
        return
    for slab in slabs(grad.shape, MOST_COUNTS):
        whole = tuple([slice(None) if axis in axes else own for axis, own in enumerate(slab)])
        bits, part = backend.window(mask, whole), out[whole[len(shape) - out.ndim :]]
        own = _padded(part, shape)
        backend.blend(bits, shares_of(call, bits, grad[slab], own, axes, dtype), None, own, part)
