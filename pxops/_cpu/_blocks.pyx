"""What the kernels share: reading arrays and masks in blocks, and writing or summing blocks."""

from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne

import numpy as np

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF, PyTypeObject
from libc.math cimport NAN
from libc.stdint cimport INT64_MIN, int32_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from pxops._cpu._team cimport (
    BITS, BUFFER_GAP, CONDITION, FIRST, LARGE_BLOCK_BYTES, SECOND, SLOTS, TARGET, Turn, Work,
    buffer, end_turn, fetch_add, grain_for, populate, run, run_turns,
)
from pxops._cpu.core cimport (
    PX_AT_MOST, PX_BYTE, PX_EQUAL, PX_F32, PX_F64, PX_FLOAT, PX_I8, PX_LESS, PX_LONG, PX_MAX_ISAS,
    PX_SIGNED, PX_TIME, PX_U8, PX_U64, PX_UNEQUAL, PX_UNSIGNED, Numbers, Relation, bool8,
    complex128, element, float16, float32, float64, int8, int16, int32, int64, is_kernel_width,
    low_bits, lowest_bit, px_available_kernels, uint8, uint16, uint32, uint64, width_index, word_at,
)
from pxops._rules._compiled cimport (
    bare, BFLOAT, BOOL, COMPLEX, FLOAT, HALF, OPAQUE, PREFAULTED_BYTES, SIGNED, UNSIGNED, compact,
    kind_of, native, new_array, new_view, result_type, shape_of, size_of,
)

cnp.import_array()
cnp.import_umath()

include "layouts.pxi"
include "tiles.pxi"
include "strided_copy.pxi"
include "halves.pxi"
include "casts.pxi"
include "views.pxi"
include "targets.pxi"
include "sums.pxi"
include "masks.pxi"
include "broadcast_bits.pxi"
include "transposed_bits.pxi"
include "selectors.pxi"
include "selections.pxi"
include "comparisons.pxi"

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
