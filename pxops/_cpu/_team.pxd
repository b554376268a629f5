cdef enum:
    # Buffers of this size keep a job's blocks in the first two levels of cache.
    BLOCK_BYTES = 16 << 10
    # A transposed operand needs many rows in a block to use whole cache lines. All of a thread's
    # buffers together stay under 1 MiB.
    LARGE_BLOCK_BYTES = 192 << 10
    # Staggers the buffers over the cache's sets, and is room for a stray word of bits.
    BUFFER_GAP = 320

cdef enum Slot:
    TARGET, FIRST, SECOND, CONDITION, BITS, SLOTS


# What one thread is working on.
cdef struct Block:
    # The places `first` to `first + n`, in a turn that goes on to `end`.
    Py_ssize_t first, n, end
    # Its buffers, which start `offset` bytes into the team's.
    char* memory
    Py_ssize_t offset, buffer_bytes
    # How many bits are set before place `rank_at`, as left by the previous block.
    Py_ssize_t rank_at, rank
    # A sum's turn is made of tasks, and a task of stretches in successive rows.
    Py_ssize_t task, end_task, row
    # Whether most of the block's input was left unread, as the next one's may be.
    bint is_sparse
    void* lane


cdef struct Team:
    # The threads of one call of a kernel, and how many times they must call `next_turn`.
    int size
    Py_ssize_t turns
    char* memory
    Py_ssize_t memory_bytes
    void* lanes
    Block alone


# Does every turn of a job. The first argument only picks a
# fused function's specialisation.
ctypedef int (*Kernel)(void*, void* job, Team* team) except -1 nogil
# Works on blocks for as long as `advance` gives any, and on nothing else.
ctypedef void (*Turn)(void* job, Block* block) noexcept nogil


# Work on the places 0 to `total`, in any order and on any threads.
cdef struct Work:
    Py_ssize_t total
    # Turns start at multiples of this.
    Py_ssize_t grain
    Py_ssize_t buffer_bytes
    # About the number of bytes moved.
    double traffic


# For tests: every job takes the whole team and the shortest turns.
cdef bint is_forced

cdef int run(Kernel kernel, void* job, Work work) except -1
cdef int run_turns(Turn turn, void* job, Work work) except -1
cdef Block* next_turn(Team* team, int thread) noexcept nogil
cdef bint end_turn(Block* block) noexcept nogil
cdef bint goes_on(Block* block) noexcept nogil
cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept
cdef void fetch_add(Py_ssize_t* total, Py_ssize_t value) noexcept nogil
cdef bint is_resident(const char* place) noexcept
cdef int populate(char* data, Py_ssize_t size) except -1


cdef inline bint advance(Block* block, Py_ssize_t length, Py_ssize_t row=0) noexcept nogil:
    """Go on to the turn's next block, of at most `length` places that lie within one `row`."""
    block.first += block.n
    if block.first >= block.end and not (block.lane != NULL and end_turn(block)):
        return False
    block.n = min(block.end - block.first, length, row - block.first % row if row else length)
    return block.lane == NULL or goes_on(block)


cdef inline char* buffer(const Block* block, Slot slot) noexcept nogil:
    return block.memory + <int>slot * (block.buffer_bytes + BUFFER_GAP)
