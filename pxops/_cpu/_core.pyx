"""The C core, which is linked into this module, and the choice of its table."""

cdef const Kernels* _tables[PX_MAX_ISAS]
cdef size_t _table_count = px_available_kernels(_tables)
kernels = _tables[_table_count - 1]


def available_isas():
    return [_tables[index].name.decode() for index in range(_table_count)]


def current_isa():
    return kernels.name.decode()


def use_isa(name):
    global kernels
    kernels = _tables[<size_t>available_isas().index(name)]
