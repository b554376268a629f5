cimport cython
from libc.stdint cimport int64_t

cdef extern from "atomics.h" nogil:
    int64_t fetch_add "px_fetch_add"(int64_t* place, int64_t value)
    int64_t fetch_or "px_fetch_or"(int64_t* place, int64_t value)
    int64_t exchange "px_exchange"(int64_t* place, int64_t value)

cdef enum:
    # Buffers of this size keep a job's blocks in the first two levels of cache.
    BLOCK_BYTES = 16 << 10
    CACHE_LINE = 64
    PAGE_BYTES = 4096


# What one thread is working on.
cdef struct Block:
    # The places `first` to `first + n`, in a turn that goes on to `end`.
    Py_ssize_t first, n, end
    # The job's.
    Py_ssize_t length, row
    # The team's memory, and where this thread's buffers start in it.
    char* memory
    Py_ssize_t own
    # How many bits are set before place `rank_at`, as left by the previous block.
    Py_ssize_t rank_at, rank
    # A reduction's turn is made of tasks, and a task of stretches in successive rows.
    Py_ssize_t task, end_task, task_row, first_result
    # Whether most of the block's input was left unread, as the next one's may be.
    bint is_sparse
    void* lane


cdef struct Team:
    # The threads of one call of a kernel, and how many times they must call `next_turn`.
    int size
    Py_ssize_t turns
    char* memory
    Py_ssize_t memory_bytes
    # A team of one has a single turn, which is this.
    Block* alone
    void* lane


cdef class Job

# Does every turn of a job. The first argument only picks a fused function's specialisation.
ctypedef int (*Kernel)(void*, Job job, Team* team) except -1


@cython.no_gc
cdef class Job:
    # Work on the places 0 to `total`, in any order and on any threads. Turns start at multiples of
    # `grain`. A block has at most `length` places, and lies within one `row` unless that is 0.
    cdef Py_ssize_t total, grain, length, row
    # About the number of bytes moved, and those of each thread's buffers.
    cdef double traffic
    cdef Py_ssize_t memory_bytes
    # Whether it has to stay on the calling thread.
    cdef bint is_serial

    cdef Py_ssize_t reserve(self, Py_ssize_t size) noexcept
    cdef void work(self, Block* block) noexcept nogil
    cdef int run(self, Kernel kernel=*) except -1


# For tests: every job takes the whole team and the shortest turns.
cdef bint is_forced

cdef Block* next_turn(Team* team, int thread) noexcept nogil
cdef bint end_turn(Block* block) noexcept nogil
cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept
cdef bint is_resident(const char* place) noexcept
cdef int populate(char* data, Py_ssize_t size) except -1


cdef inline bint advance(Block* block) noexcept nogil:
    """Go on to the turn's next block."""
    block.first += block.n
    if block.first >= block.end:
        return end_turn(block)
    block.n = min(block.end - block.first, block.length)
    if block.row:
        block.n = min(block.n, block.row - block.first % block.row)
    return True


cdef inline char* buffer(const Block* block, Py_ssize_t reserved) noexcept nogil:
    """This thread's copy of what `Job.reserve` gave."""
    return block.memory + block.own + reserved
