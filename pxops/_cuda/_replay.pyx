"""Launching kernels, and finding and repeating plans. `_plans` says what a plan is.

This is compiled because a small call is over in about ten microseconds, and the interpreter
added five to them. It reaches the driver through addresses, so building it needs no CUDA.
"""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy

ctypedef int (*GetContext)(void **context) noexcept nogil
ctypedef int (*LaunchKernel)(
    void *function,
    unsigned grid_x, unsigned grid_y, unsigned grid_z,
    unsigned block_x, unsigned block_y, unsigned block_z,
    unsigned shared_bytes, void *stream, void **parameters, void **extra,
) noexcept nogil

cdef enum:
    # A launch has 4 KiB of parameters.
    CAPACITY = 512
    MAX_PLANS = 1024
    # Longer sequences would make large keys and plans, and seldom come twice.
    MAX_ITEMS = 256

MAX_FIELDS = CAPACITY


@cython.final
cdef class Context:
    """Built from a CUcontext, the addresses of two driver functions, and what raises an error."""

    cdef void *handle
    cdef GetContext get_context
    cdef LaunchKernel launch_kernel
    cdef object fail

    def __init__(self, uintptr_t handle, uintptr_t get_context, uintptr_t launch_kernel, fail):
        self.handle, self.fail = <void *>handle, fail
        self.get_context, self.launch_kernel = <GetContext>get_context, <LaunchKernel>launch_kernel

    cpdef bint is_current(self):
        cdef void *current = NULL
        return self.get_context(&current) == 0 and current == self.handle


@cython.final
cdef class Launch:
    """A kernel with its fields, each an int or a (slot, offset) pointer."""

    cdef Context context
    cdef void *function
    cdef unsigned blocks, threads
    cdef bytes constants
    # The (index, slot) of each pointer, and the (index, value) of each multiple of a count.
    cdef list pointers, counted

    def __init__(
        self, Context context not None, uintptr_t function, blocks, threads, fields, type counted
    ):
        cdef uint64_t[CAPACITY] constants
        cdef Py_ssize_t index = 0
        self.context, self.function = context, <void *>function
        self.blocks, self.threads, self.pointers, self.counted = blocks, threads, [], []
        for field in fields:
            if index == CAPACITY:
                raise ValueError("too many fields for a launch")
            if type(field) is tuple:
                self.pointers.append((index, field[0]))
                constants[index] = <uint64_t><int64_t>field[1]
            else:
                if type(field) is counted:
                    self.counted.append((index, int(field)))
                constants[index] = field
            index += 1
        self.constants = (<char *>constants)[:8 * index]

    @cython.boundscheck(True)
    cpdef run(self, list addresses, uintptr_t stream, old_count=1, new_count=1):
        cdef uint64_t[CAPACITY] fields
        cdef void *parameter = fields
        cdef Py_ssize_t index, slot
        cdef int status
        memcpy(fields, <char *>self.constants, len(self.constants))
        for index, slot in self.pointers:
            fields[index] += <uint64_t>addresses[slot]
        if self.counted and new_count != old_count:
            for index, value in self.counted:
                fields[index] = value * new_count // old_count
        with nogil:
            status = self.context.launch_kernel(
                self.function, self.blocks, 1, 1, self.threads, 1, 1, 0, <void *>stream,
                &parameter, NULL,
            )
        if status:
            self.context.fail(status)


@cython.final
cdef class Plan:
    """`allocations` holds (maker, shape, the axes of that shape that are multiples of the count).

    `distances` holds what `_plans._distance` returns.
    """

    cdef Context context
    cdef list allocations, distances, launches
    cdef object device, address, finish, rows, count
    cdef bint is_scalable

    def __init__(self, queue, list allocations, list distances, finish, rows, is_scalable):
        self.context, self.device, self.launches = queue.gpu.context, queue.device, queue.launches
        self.address, self.count = queue.allocator.address, queue.used_count
        self.allocations, self.finish, self.rows = allocations, finish, rows
        self.distances, self.is_scalable = distances, is_scalable

    cdef repeat(self, list owners, list addresses, stream, bits, rows):
        if not self.context.is_current() or (self.count is None and rows != self.rows):
            return None
        for first, second, low, high, is_inside in self.distances:
            if (low <= addresses[second] - addresses[first] <= high) != is_inside:
                return None
        cdef Py_ssize_t slot, first_new = len(owners)
        # The GPU is idle from a count to the next launch, so whatever can come before does.
        for make, shape, axes in self.allocations:
            owners.append(None if axes else make(shape))
        old = new = self.count
        if old is not None:
            new = bits.count
            if new != old or rows != self.rows:
                if not self.is_scalable or rows * old != self.rows * new:
                    return None
        for slot in range(first_new, len(owners)):
            if owners[slot] is None:
                make, shape, axes = self.allocations[slot - first_new]
                lengths = list(shape)
                for axis in axes:
                    lengths[axis] = lengths[axis] if new == old else lengths[axis] * new // old
                owners[slot] = make(tuple(lengths))
            addresses.append(self.address(owners[slot]))
        for launch in self.launches:
            (<Launch?>launch).run(addresses, stream, old, new)
        return self.finish(owners)


@cython.final
cdef class Plans:
    """A library's plans, under keys that hold all that a wrapper can see of its arguments."""

    cdef dict plans
    cdef object array_type, signature, identify_other, stream

    def __init__(self, library):
        self.plans, self.array_type, self.stream = {}, library.array_type, library.stream
        self.signature, self.identify_other = library.signature, library.identify

    cpdef key(self, function, list args, list owners, list addresses):
        """None if the arguments cannot have a plan. Both lists get an entry for each slot."""
        cdef list key = [function]
        for value in args:
            if not self.identify(value, key, owners, addresses):
                return None
        return tuple(key)

    def repeat(self, function, list args, bits=None, rows=0):
        """The call's result if a plan fits it, and otherwise None.

        `rows` is the length of the argument that has a row for each element that `bits` selects.
        """
        cdef list owners = [], addresses = []
        cdef Plan plan = self.plans.get(self.key(function, args, owners, addresses))
        if plan is None:
            return None
        return plan.repeat(owners, addresses, self.stream(plan.device), bits, rows)

    def keep(self, tuple key not None, Plan plan not None):
        if len(self.plans) >= MAX_PLANS:
            self.plans.clear()
        self.plans[key] = plan

    cdef bint identify(self, value, list key, list owners, list addresses) except -1:
        kind = type(value)
        if value is None or kind is int or kind is str:
            key.append(value)
        elif PyObject_TypeCheck(value, <PyTypeObject *>self.array_type):
            signature = self.signature(value, addresses)
            key.append(signature)
            owners.append(value)
            return signature is not None
        elif kind is list or kind is tuple:
            key.append(kind)
            key.append(len(value))
            if len(value) > MAX_ITEMS:
                return False
            for item in value:
                is_nested = type(item) is list or type(item) is tuple
                if is_nested or not self.identify(item, key, owners, addresses):
                    return False
        else:
            identity = self.identify_other(value, addresses)
            key.append(identity)
            if len(owners) < len(addresses):
                owners.append(None)
            return identity is not None
        return True
