from libc.stdint cimport uint64_t
from numpy cimport dtype as DType, ndarray

cimport pxops._cpu._team as _team
from pxops._cpu._core cimport Run
from pxops._cpu._traversal cimport Traversal

cdef enum:
    ONE_BLOCK = 16384
    # Its bits, and the spare words that making them takes.
    BLOCK_WORDS = ONE_BLOCK // 64 + 2
    # Smaller masks are gathered faster than they are packed and reordered.
    REORDERED_SIZE = 512

# What each of a thread's buffers is for.
cdef enum Side:
    CHOSEN, BACKGROUND, CONDITION

# These give NULL for what needs a plan.
cdef Run dense_run(ndarray array, DType dtype, const Traversal*, Side, bint may_repeat) noexcept
cdef const uint64_t* dense_bits(condition, const Traversal* order, uint64_t* spare) except? NULL


cdef inline bint is_one_block(const Traversal* order) noexcept:
    return 0 < order.size <= ONE_BLOCK and not _team.is_forced
