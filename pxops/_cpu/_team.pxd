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


# One thread's own memory while it works on a job.
cdef struct Scratch:
    char* memory
    Py_ssize_t block_bytes
    # How many bits are set before place `rank_at`, as left by the previous block.
    Py_ssize_t rank_at, rank


cdef inline char* buffer(Scratch* scratch, Slot slot) noexcept nogil:
    return <char*>(<size_t>scratch.memory + <int>slot * (scratch.block_bytes + BUFFER_GAP))


cdef class Job:
    # The size of each scratch buffer; 0 for none.
    cdef Py_ssize_t block_bytes

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil
    cdef int run(self, Py_ssize_t total, Py_ssize_t grain, double traffic) except -1


cdef void fetch_add(Py_ssize_t* total, Py_ssize_t value) noexcept nogil

# For tests: every job takes the whole team and the smallest chunks.
cdef bint is_forced


cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept
