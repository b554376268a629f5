"""Running a job: its threads, their buffers, which turn each takes next, and Ctrl-C."""

from sys import is_finalizing, modules

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from pxops._cpu._system import may_be_forked, openmp_stack_bytes, quota, spare_seconds

cnp.import_array()


cdef extern from "threads.h" nogil:
    enum:
        PX_OPENMP
        PX_MAX_TEAM
    bint px_stays_serial
    int px_pool, px_forks
    int64_t px_team_lock
    int px_openmp_threads()
    int px_thread_limit()
    int px_allowed_cpus()
    int px_team_size()
    int64_t px_fetch_add(int64_t* place, int64_t value)
    int64_t px_exchange(int64_t* place, int64_t value)
    double px_now()
    double px_thread_seconds()
    void px_yield()
    bint px_is_main_thread()
    bint px_owns_pool()
    void px_watch_forks(bint may_be_forked)
    void px_allow_teams(bint allowed)
    int px_room_for(int threads, size_t stack_bytes)


cdef extern from "pythread.h" nogil:
    void* PyThread_allocate_lock()
    void PyThread_free_lock(void* lock)
    bint PyThread_acquire_lock_timed(void* lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(void* lock)
    unsigned long PyThread_start_new_thread(void (*routine)(void*) noexcept nogil, void* argument)


include "governor.pxi"
include "pages.pxi"

# In bytes moved. A region costs 2 microseconds at best, and a turn 0.1.
cdef double GIL_FREE_BYTES = 128 << 10, THREADED_BYTES = 384 << 10, TURN_BYTES = 96 << 10
# Such a job can afford system calls, and a new pool, which costs hundreds of microseconds.
cdef double LONG_JOB_BYTES = 16 << 20
# A new pool's threads cost more, so it is sized as for this part of the job.
cdef double NEW_POOL_PART = 0.125
# The main thread leaves the team of such a job to a new thread, and heeds signals meanwhile. In a
# team it would be deaf at the barrier, and a child that a handler forks would never pass that.
cdef double HUGE_JOB_BYTES = 2.0 * (1 << 30)
# In seconds: between looks for signals, from a refused thread to the next trial, and until the
# workers that sit a job out join in after all.
cdef double SIGNAL_SECONDS = 0.1, RETRY_SECONDS = 1, SIT_OUT_SECONDS = 5e-3
cdef Py_ssize_t TURNS_PER_THREAD = 32

HAS_OPENMP = bool(PX_OPENMP)

cdef Py_ssize_t _override = 0, _regions = 0
cdef int _quota = min(quota() or PX_MAX_TEAM, PX_MAX_TEAM), _last_team_size = 0
# The buffers of the last small job, since asking for them costs a tenth of a small call.
cdef int64_t _spare_memory = 0
cdef size_t _stack_bytes = openmp_stack_bytes()
cdef double _refused_at = -RETRY_SECONDS


# A thread's own stretch of turns. Neighbouring turns share pages and prefetched lines, so it takes
# from other stretches only when its own is done, and from their far end: two threads that fault in
# one huge page both zero it.
cdef struct Lane:
    int64_t begin, length, taken, stolen
    char gap[96]
    Block block
    Region* region
    Py_ssize_t own_turns, turns, blocks
    # When its first turn began and its last one ended, and how long its thread ran in between.
    double start, finish, ran_before, ran
    bint is_idle
    char padding[92]


cdef struct Region:
    Kernel kernel
    void* job
    Team* team
    # How many of the team are to work, and how many threads OpenMP has given it.
    int workers, threads
    Py_ssize_t total, turns, turn_length
    double start, signals_due
    bint is_timed, heeds_signals
    # A list for the exception that stops it, and the lock that a new thread releases at its end.
    void* errors
    void* done
    int64_t is_spent, is_stopped


cdef int run(Kernel kernel, void* job, Work work) except -1:
    cdef double start
    if work.total == 0:
        return 0
    if (
        not PX_OPENMP
        or (work.traffic < THREADED_BYTES and not is_forced)
        or work.total <= work.grain
        or px_stays_serial
        or _override == 1
        or not (is_forced or work.traffic >= LONG_JOB_BYTES or px_owns_pool())
        or px_exchange(&px_team_lock, 1)
    ):
        return _run_alone(kernel, job, work)
    try:
        start = px_now()
        if not _run_on_team(kernel, job, work, start):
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
    """OpenMP deals out at least as many calls as there are turns, and this picks each one's."""
    cdef Lane* lanes = <Lane*>team.lanes
    cdef Lane* own = &lanes[thread]
    cdef Lane* lane = own
    cdef Region* region = own.region
    cdef Py_ssize_t turn
    while thread >= region.workers and not region.is_spent:
        if px_now() > region.start + SIT_OUT_SECONDS:
            break
        px_yield()
    if not own.start:
        own.start, own.ran_before = px_now(), px_thread_seconds() if region.is_timed else 0
        region.threads = px_team_size()
    while region.is_spent or px_fetch_add(&lane.taken, 1) >= lane.length:
        lane = &lanes[(lane - lanes + 1) % team.size]
        if lane == own or region.is_spent:
            # The kernel expects a turn. `goes_on` ends this one before its first block.
            region.is_spent = own.is_idle = True
            own.block.first, own.block.n, own.block.end, own.block.end_task = 0, 0, 1, 1
            return &own.block
    if lane == own:
        turn, own.own_turns = lane.begin + own.own_turns, own.own_turns + 1
    else:
        turn = lane.begin + lane.length - 1 - px_fetch_add(&lane.stolen, 1)
    own.turns += 1
    own.block.first, own.block.n, own.block.end_task = turn * region.turn_length, 0, 0
    own.block.end = own.block.first + min(region.turn_length, region.total - own.block.first)
    return &own.block


cdef bint end_turn(Block* block) noexcept nogil:
    cdef Lane* lane = <Lane*>block.lane
    lane.finish = px_now()
    if lane.region.is_timed and px_fetch_add(&lane.taken, 0) >= lane.length:
        lane.ran = px_thread_seconds() - lane.ran_before
    return False


cdef bint goes_on(Block* block) noexcept nogil:
    """Called before each block."""
    cdef Lane* lane = <Lane*>block.lane
    lane.blocks += 1
    if lane.region.heeds_signals and lane.blocks % 64 == 0 and px_now() > lane.region.signals_due:
        _heed_signals(lane.region)
    return not (lane.is_idle or lane.region.is_stopped)


cdef void _heed_signals(Region* region) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        _stop(region, error)
    region.signals_due = px_now() + SIGNAL_SECONDS


cdef void _stop(Region* region, error) noexcept:
    (<list>region.errors).append(error)
    region.is_stopped = True


cdef void fetch_add(Py_ssize_t* total, Py_ssize_t value) noexcept nogil:
    px_fetch_add(<int64_t*>total, value)


cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept:
    """The grain of a job that can start anywhere, but does best on whole blocks."""
    return min(block, 64) if is_forced else block


cdef int _limit() noexcept:
    cdef Py_ssize_t wish = _override or min(px_openmp_threads(), px_allowed_cpus(), _quota)
    return min(wish, px_thread_limit(), <int>PX_MAX_TEAM) if PX_OPENMP else 1


cdef inline char* _aligned(char* memory) noexcept nogil:
    return <char*>((<uintptr_t>memory + 63) // 64 * 64)


cdef int _run_alone(Kernel kernel, void* job, Work work) except -1:
    if work.traffic >= LONG_JOB_BYTES and px_is_main_thread():
        if _run_region(kernel, job, work, 1, 1, False, px_now()):
            return 0
    cdef bint is_usual = work.buffer_bytes == BLOCK_BYTES
    cdef char* memory = <char*>px_exchange(&_spare_memory, 0) if is_usual else NULL
    cdef Team team
    team.size, team.memory_bytes = 1, <int>SLOTS * (work.buffer_bytes + BUFFER_GAP)
    if not memory:
        memory = <char*>PyMem_RawMalloc(team.memory_bytes + 64)
        if not memory:
            raise MemoryError("pxops cannot allocate its buffers")
    team.memory = _aligned(memory)
    team.alone = Block(0, 0, work.total, team.memory, 0, work.buffer_bytes, 0, 0, 0, 0, 0, 0, NULL)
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


cdef bint _run_on_team(Kernel kernel, void* job, Work work, double start) except -1:
    """Whether it did. OpenMP ends the process if a thread cannot start, so they are tried first."""
    global _refused_at
    # Once Python is finalizing, no other thread can take the GIL, and the governor cannot read.
    if not (is_forced or _is_worth_threads(work.traffic, start)) or is_finalizing():
        return False
    cdef int limit = _limit() if is_forced else affordable(_limit(), start)
    if limit == 1:
        return False
    cdef bint is_new = not px_owns_pool() or work.traffic >= HUGE_JOB_BYTES and px_is_main_thread()
    cdef double traffic = work.traffic * (NEW_POOL_PART if is_new else 1)
    cdef int workers = limit if is_forced else worthwhile(traffic, limit)
    # torch's regions take the whole pool, and would restart the workers that ours had ended.
    cdef int size = workers if is_new else limit if "torch" in modules else pool_for(workers, limit)
    cdef int threads = 0 if is_new else px_pool
    if threads < size and start - _refused_at >= RETRY_SECONDS:
        with nogil:
            threads += px_room_for(size - threads, _stack_bytes)
        if threads < size:
            _refused_at = start
    size = min(size, threads)
    return size > 1 and _run_region(kernel, job, work, min(workers, size), size, is_new, start)


cdef bint _run_region(
    Kernel kernel, void* job, Work work, int workers, int size, bint is_new, double start
) except -1:
    """Whether it could."""
    global _regions, _last_team_size, px_pool
    cdef Py_ssize_t own_bytes = <int>SLOTS * (work.buffer_bytes + BUFFER_GAP), index
    cdef Py_ssize_t turns = TURNS_PER_THREAD * workers if size > 1 else 1
    if not is_forced:
        turns = <Py_ssize_t>min(turns, work.traffic / TURN_BYTES)
    cdef Py_ssize_t length = ((work.total - 1) // work.grain // turns + 1) * work.grain
    turns = (work.total - 1) // length + 1
    cdef list errors = []
    cdef Team team
    cdef Region region = Region(
        kernel, job, &team, workers, 1, work.total, turns, length, px_now(), start + SIGNAL_SECONDS,
        work.traffic >= LONG_JOB_BYTES, size == 1, <void*>errors, NULL, False, False,
    )
    cdef char* memory = <char*>PyMem_RawMalloc(size * (sizeof(Lane) + own_bytes) + 64)
    if not memory:
        return False
    cdef Lane* lanes = <Lane*>memset(_aligned(memory), 0, size * sizeof(Lane))
    cdef Lane* lane
    team.size, team.lanes = size, lanes
    team.memory, team.memory_bytes = <char*>(lanes + size), size * own_bytes
    # Each thread that sits out holds one call, until a last one has found no turn left.
    team.turns = turns + size - workers + (size > workers)
    for index in range(size):
        lane = &lanes[index]
        lane.region, lane.begin = &region, turns * index // workers
        lane.length = turns * (index + 1) // workers - lane.begin if index < workers else 0
        lane.block.offset, lane.block.memory = index * own_bytes, team.memory + index * own_bytes
        lane.block.buffer_bytes, lane.block.lane = work.buffer_bytes, lane
    if size == 1:
        team.alone = next_turn(&team, 0)[0]
    try:
        if not is_new:
            _work_on(&region)
        elif not _on_new_thread(&region):
            return False
        if errors:
            raise errors.pop()
        if size > 1:
            px_pool = px_pool if is_new else region.threads
            _regions, _last_team_size = _regions + 1, min(workers, region.threads)
            if not is_forced:
                record_region(start, px_now(), _serial_seconds(&region, lanes))
        return True
    finally:
        PyMem_RawFree(memory)


cdef void _work_on(Region* region) noexcept with gil:
    try:
        with nogil:
            if region.team.size > 1:
                px_allow_teams(True)
            region.kernel(NULL, region.job, region.team)
    except BaseException as error:
        _stop(region, error)
    if region.team.size > 1:
        px_allow_teams(False)


cdef void _lead(void* region) noexcept nogil:
    _work_on(<Region*>region)
    PyThread_release_lock((<Region*>region).done)


cdef bint _on_new_thread(Region* region) except -1:
    """Whether one could start. It has a pool of its own, whose workers end with it."""
    cdef int forks = px_forks
    region.done = PyThread_allocate_lock()
    if not region.done:
        return False
    PyThread_acquire_lock_timed(region.done, 0, False)
    cdef bint has_started = PyThread_start_new_thread(_lead, region) != <unsigned long>-1
    with nogil:
        while has_started and forks == px_forks and not PyThread_acquire_lock_timed(
            region.done, <long long>(SIGNAL_SECONDS * 1e6) if px_is_main_thread() else -1, False
        ):
            _heed_signals(region)
    if forks != px_forks:
        raise RuntimeError("pxops: a signal handler forked, and this child cannot end the call")
    PyThread_free_lock(region.done)
    return has_started


cdef double _serial_seconds(const Region* region, const Lane* lanes) noexcept:
    """What one thread would have taken: the first one's pace, unless others had slower work. On a
    virtual machine, a turn that touches new memory can take many milliseconds."""
    cdef double total = 0
    for index in range(region.team.size):
        total += lanes[index].ran
    return max(total, (lanes.finish - lanes.start) * region.turns / max(lanes.turns, 1))


def set_limit(Py_ssize_t limit):
    """Override every other limit; 0 lifts the override."""
    global _override
    _override = limit


def get_limit():
    return _limit()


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


px_watch_forks(may_be_forked())
