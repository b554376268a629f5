"""Which table of C kernels is in force."""

cdef const Kernels* _tables[PX_MAX_ISAS]
cdef size_t _count = px_available_kernels(_tables)
kernels = _tables[_count - 1]


def available():
    return [_tables[index].name.decode() for index in range(_count)]


def current():
    return kernels.name.decode()


def use(name):
    global kernels
    kernels = _tables[<size_t>available().index(name)]
