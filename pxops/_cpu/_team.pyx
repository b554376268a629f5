"""How many of OpenMP's threads a job gets, their buffers, and which turn each takes next."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from pxops._cpu._system import quota, spare_seconds, was_forked

cnp.import_array()


cdef extern from "threads.h" nogil:
    enum:
        PX_OPENMP
        PX_MAX_TEAM
    bint px_stays_serial
    bint px_has_stale_pool()
    int64_t px_team_lock
    int px_openmp_threads()
    int px_allowed_cpus()
    int px_team_size()
    int64_t px_fetch_add(int64_t* place, int64_t value)
    int64_t px_exchange(int64_t* place, int64_t value)
    double px_now()
    double px_thread_seconds()
    void px_watch_forks(bint was_forked)
    int px_startable(int team)
    bint px_on_new_thread(void* (*routine)(void*) noexcept nogil, void* argument)


include "governor.pxi"
include "pages.pxi"

# In bytes moved. A region costs 2 microseconds at best, and a turn 0.1.
cdef double GIL_FREE_BYTES = 128 << 10, THREADED_BYTES = 384 << 10, TURN_BYTES = 96 << 10
# A thread that starts a new pool costs hundreds of microseconds.
cdef double NEW_POOL_BYTES = 16 << 20
# Asking how long a thread has run is a system call.
cdef double TIMED_BYTES = 16 << 20
cdef Py_ssize_t TURNS_PER_THREAD = 32

HAS_OPENMP = bool(PX_OPENMP)

cdef Py_ssize_t _override = 0, _regions = 0
cdef int _quota = min(quota() or PX_MAX_TEAM, PX_MAX_TEAM), _last_team_size = 0
# The buffers of the last small job, since asking for them costs a tenth of a small call.
cdef int64_t _spare_memory = 0


# A thread's own stretch of turns. Neighbouring turns share pages and prefetched lines, so it takes
# from other stretches only when its own is done, and from their far end: two threads that fault in
# one huge page both zero it.
cdef struct Lane:
    int64_t begin, length, taken, stolen
    char gap[96]
    Block block
    Py_ssize_t own_turns, turns
    # When its first turn began and its last one ended, and how long its thread ran in between.
    double start, finish, ran_before, ran
    bint is_timed
    char padding[108]


cdef struct Region:
    Kernel kernel
    void* job
    Team* team
    bint is_done


cdef int run(Kernel kernel, void* job, Work work) except -1:
    cdef int size
    cdef double start
    if work.total == 0:
        return 0
    if (
        not PX_OPENMP
        or (not is_forced and (work.traffic < THREADED_BYTES or work.total <= work.grain))
        or px_stays_serial
        or _override == 1
        or px_exchange(&px_team_lock, 1)
    ):
        return _run_alone(kernel, job, work)
    try:
        start = px_now()
        size = _team_for(work.traffic, start)
        if size == 1 or not _run_on_team(kernel, job, work, size, start):
            _run_alone(kernel, job, work)
            record_serial(start, px_now())
        return 0
    finally:
        px_exchange(&px_team_lock, 0)


cdef struct Turns:
    Turn turn
    void* job


cdef int run_turns(Turn turn, void* job, Work work) except -1:
    """For a job that holds no memoryviews."""
    cdef Turns turns = Turns(turn, job)
    return run(<Kernel>_each_turn, &turns, work)


cdef int _each_turn(void* _kind, Turns* turns, Team* team) except -1 nogil:
    cdef Py_ssize_t _turn
    if team.size == 1:
        turns.turn(turns.job, &team.alone)
    else:
        for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
            turns.turn(turns.job, next_turn(team, threadid()))
    return 0


cdef Block* next_turn(Team* team, int thread) noexcept nogil:
    """OpenMP deals out as many calls as there are turns, and this picks the turn for each."""
    global _last_team_size
    cdef Lane* lanes = <Lane*>team.lanes
    cdef Lane* own = &lanes[thread]
    cdef Lane* lane = own
    cdef Py_ssize_t turn
    if not own.turns:
        own.start, own.ran_before = px_now(), px_thread_seconds() if own.is_timed else 0
        _last_team_size = px_team_size()
    while px_fetch_add(&lane.taken, 1) >= lane.length:
        lane = &lanes[(lane - lanes + 1) % team.size]
    if lane == own:
        turn, own.own_turns = lane.begin + own.own_turns, own.own_turns + 1
    else:
        turn = lane.begin + lane.length - 1 - px_fetch_add(&lane.stolen, 1)
    own.turns += 1
    own.block.first, own.block.n, own.block.end_task = turn * team.turn_length, 0, 0
    own.block.end = min(own.block.first + team.turn_length, team.total)
    return &own.block


cdef bint end_turn(Block* block) noexcept nogil:
    cdef Lane* lane = <Lane*>block.lane
    lane.finish = px_now()
    if lane.is_timed and px_fetch_add(&lane.taken, 0) >= lane.length:
        lane.ran = px_thread_seconds() - lane.ran_before
    return False


cdef void fetch_add(Py_ssize_t* total, Py_ssize_t value) noexcept nogil:
    px_fetch_add(<int64_t*>total, value)


cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept:
    """The grain of a job that can start anywhere, but does best on whole blocks."""
    return min(block, 64) if is_forced else block


cdef int _limit() noexcept:
    if not PX_OPENMP:
        return 1
    if _override:
        return min(_override, PX_MAX_TEAM)
    return min(px_openmp_threads(), px_allowed_cpus(), _quota)


cdef int _team_for(double traffic, double now) except -1:
    """Never sized to the job: libgomp ends and restarts workers whenever the size changes."""
    cdef int size
    if is_forced:
        size = _limit()
    elif _is_worth_threads(traffic, now) and (traffic >= NEW_POOL_BYTES or not px_has_stale_pool()):
        size = affordable(_limit(), now)
    else:
        return 1
    return px_startable(size) if size > 1 else 1


cdef inline char* _aligned(char* memory) noexcept nogil:
    return <char*>((<uintptr_t>memory + 63) // 64 * 64)


cdef int _run_alone(Kernel kernel, void* job, Work work) except -1:
    cdef bint is_usual = work.buffer_bytes == BLOCK_BYTES
    cdef char* memory = <char*>px_exchange(&_spare_memory, 0) if is_usual else NULL
    cdef Team team
    team.size, team.memory_bytes = 1, <int>SLOTS * (work.buffer_bytes + BUFFER_GAP)
    if not memory:
        memory = <char*>PyMem_RawMalloc(team.memory_bytes + 64)
        if not memory:
            raise MemoryError("pxops cannot allocate its buffers")
    team.memory = _aligned(memory)
    team.alone = Block(0, 0, work.total, team.memory, 0, work.buffer_bytes, 0, 0, 0, 0, 0, NULL)
    try:
        if work.traffic < GIL_FREE_BYTES:
            return kernel(NULL, job, &team)
        with nogil:
            kernel(NULL, job, &team)
        return 0
    finally:
        if is_usual:
            memory = <char*>px_exchange(&_spare_memory, <int64_t>memory)
        if memory:
            PyMem_RawFree(memory)


cdef bint _run_on_team(Kernel kernel, void* job, Work work, int size, double start) except -1:
    """Whether it could."""
    global _regions
    cdef Team team
    cdef Region region = Region(kernel, job, &team, False)
    cdef Py_ssize_t own_bytes = <int>SLOTS * (work.buffer_bytes + BUFFER_GAP)
    cdef Py_ssize_t turns = TURNS_PER_THREAD * size, index
    if not is_forced:
        turns = <Py_ssize_t>min(turns, work.traffic / TURN_BYTES)
    team.size, team.total, team.memory_bytes = size, work.total, size * own_bytes
    team.turn_length = ((work.total - 1) // work.grain // turns + 1) * work.grain
    team.turns = (work.total - 1) // team.turn_length + 1
    cdef char* memory = <char*>PyMem_RawMalloc(size * sizeof(Lane) + team.memory_bytes + 64)
    if not memory:
        return False
    cdef Lane* lanes = <Lane*>memset(_aligned(memory), 0, size * sizeof(Lane))
    cdef Lane* lane
    team.lanes, team.memory = lanes, <char*>(lanes + size)
    for index in range(size):
        lane = &lanes[index]
        lane.begin = team.turns * index // size
        lane.length = team.turns * (index + 1) // size - lane.begin
        lane.is_timed = work.traffic >= TIMED_BYTES
        lane.block.offset, lane.block.memory = index * own_bytes, team.memory + index * own_bytes
        lane.block.buffer_bytes, lane.block.lane = work.buffer_bytes, lane
    try:
        with nogil:
            if px_has_stale_pool():
                px_on_new_thread(_lead, &region)
            else:
                region.is_done = kernel(NULL, job, &team) == 0
        _regions += region.is_done
        if region.is_done and not is_forced:
            record_region(start, px_now(), _serial_seconds(&team))
        return region.is_done
    finally:
        PyMem_RawFree(memory)


cdef void* _lead(void* argument) noexcept nogil:
    cdef Region* region = <Region*>argument
    region.is_done = region.kernel(NULL, region.job, region.team) == 0
    return NULL


cdef double _serial_seconds(const Team* team) noexcept:
    """What one thread would have taken: the first one's pace, unless others had slower work. On a
    virtual machine, a turn that touches new memory can take many milliseconds."""
    cdef const Lane* lanes = <Lane*>team.lanes
    cdef double total = 0
    for index in range(team.size):
        total += lanes[index].ran
    return max(total, (lanes[0].finish - lanes[0].start) * team.turns / max(lanes[0].turns, 1))


def set_limit(Py_ssize_t limit):
    """Override every other limit; 0 lifts the override."""
    global _override
    _override = limit


def get_limit():
    return _override if PX_OPENMP and _override else _limit()


def set_serial(bint stays_serial):
    """Whether the calling thread starts no threads. Returns the previous setting."""
    global px_stays_serial
    previous, px_stays_serial = px_stays_serial, stays_serial
    return previous


def force(bint forced):
    global is_forced
    is_forced = forced


def regions():
    return _regions


def last_team_size():
    return _last_team_size


px_watch_forks(was_forked())
