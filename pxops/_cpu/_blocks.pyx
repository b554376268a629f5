"""What the kernels share: reading arrays of any layout in blocks, and writing or summing blocks."""

cimport cython
from libc.stdint cimport INT64_MIN, int32_t, uint32_t
from libc.string cimport memcpy, memset

from pxops._cpu._team cimport BLOCK_BYTES, FIRST, LARGE_BLOCK_BYTES, SLOTS, TARGET, Turn, Work
from pxops._cpu._team cimport buffer, end_turn, grain_for, run, run_turns
from pxops._cpu.core cimport PX_MAX_ISAS, bool8, complex128, element, float16, float32, float64
from pxops._cpu.core cimport int32, int64, px_available_kernels, uint8, uint16, uint32, uint64
from pxops._cpu.core cimport width_index
from pxops._rules._compiled cimport BFLOAT, BOOL, COMPLEX, FLOAT, HALF, TIME, kind_of

cnp.import_array()

# Takes a part of an array, the same part of a dense block, rows, columns and the block's width.
ctypedef void (*Visit)(Plane, Plane, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil

include "layouts.pxi"
include "strided_copy.pxi"
include "views.pxi"
include "targets.pxi"
include "halves.pxi"
include "additions.pxi"
include "sums.pxi"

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
