"""Running a job: its threads, their buffers, and which turn each takes next."""

import os
from sys import is_finalizing, modules, platform

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from pxops._cpu._system import cpu_limit, may_be_forked, openmp_stack_bytes

cdef extern from "threads.h" nogil:
    enum:
        PX_OPENMP
        PX_MAX_TEAM
    ctypedef struct px_float_mode:
        pass
    bint px_stays_serial
    int px_pool
    int64_t px_team_lock
    int px_openmp_threads()
    int px_thread_limit()
    int px_allowed_cpus()
    int px_team_size()
    double px_now()
    double px_thread_seconds()
    void px_yield()
    bint px_owns_pool()
    void px_watch_threads(bint may_be_forked)
    void px_allow_teams(bint allowed)
    int px_room_for(int threads, size_t stack_bytes)
    void px_save_mode(px_float_mode* mode)
    bint px_enter_mode(const px_float_mode* mode, px_float_mode* previous)

cdef extern from "Python.h":
    void* PyInterpreterState_Get()
    void* PyInterpreterState_Main()
    unsigned long PyThread_start_new_thread(void (*routine)(void*) noexcept nogil, void* argument)

# Threads that take the GIL by themselves get the main interpreter's, and would wait for ever.
if PyInterpreterState_Get() != PyInterpreterState_Main():
    raise ImportError(
        "pxops runs only in the main interpreter; under mod_wsgi, set "
        "WSGIApplicationGroup %{GLOBAL}"
    )

cnp.import_array()

include "governor.pxi"
include "pages.pxi"

# In bytes moved. A region costs 2 microseconds at best, and a turn 0.1.
cdef double THREADED_BYTES = 384 << 10, TURN_BYTES = 96 << 10
# Such a job can afford system calls.
cdef double LONG_JOB_BYTES = 16 << 20
# A new pool costs hundreds of microseconds, and a plain thread as much as waking a worker.
cdef double NEW_THREADS_BYTES = LONG_JOB_BYTES if PX_OPENMP else LONE_JOB_BYTES
# New threads cost more, so there are as many as for this part of the job.
cdef double NEW_THREADS_PART = 0.125
# In seconds: from a refused thread to the next trial, and until the workers that sit a job out
# join in after all.
cdef double RETRY_SECONDS = 1, SIT_OUT_SECONDS = 5e-3
cdef Py_ssize_t TURNS_PER_THREAD = 32
# Staggers the buffers over the cache's sets.
cdef Py_ssize_t BUFFER_GAP = 320
# Buffers of up to this size are kept, since asking for them costs a tenth of a small call.
cdef Py_ssize_t SPARE_BYTES = 10 * BLOCK_BYTES

HAS_OPENMP = bool(PX_OPENMP)

cdef Py_ssize_t _override = 0, _regions = 0
cdef int _cpu_limit = min(cpu_limit(HAS_OPENMP), PX_MAX_TEAM), _last_team_size = 0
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
    Py_ssize_t own_turns, turns
    # When its first turn began and its last one ended, and how long its thread ran in between.
    double start, finish, ran_before, ran
    # The thread's own floating-point mode, if it is in the caller's for a turn.
    bint is_in_other_mode
    px_float_mode mode
    # What a thread that was started for this lane releases at its end.
    PyThread_type_lock done
    char padding[128]


cdef struct Region:
    Kernel kernel
    # The job, and a list for the exceptions of its threads.
    void* job
    void* errors
    Team team
    Lane* lanes
    # How many of the team are to work, and how many threads it has got.
    int workers, threads
    Py_ssize_t total, turns, turn_length
    double start
    bint is_timed
    px_float_mode mode
    int64_t is_spent


@cython.no_gc
cdef class Job:
    cdef Py_ssize_t reserve(self, Py_ssize_t size) noexcept:
        """A buffer of so many bytes for each thread, which `buffer` finds."""
        cdef Py_ssize_t start = self.memory_bytes
        self.memory_bytes += (size + 63) // 64 * 64 + BUFFER_GAP
        return start

    cdef void work(self, Block* block) noexcept nogil:
        """One turn of a job that has no kernel, since it holds no elements."""

    cdef int run(self, Kernel kernel=NULL) except -1:
        cdef double start
        if self.total == 0:
            return 0
        kernel = kernel if kernel else _each_turn
        if (
            (self.traffic < THREADED_BYTES and not is_forced)
            or self.total <= self.grain
            or self.is_serial
            or px_stays_serial
            or _override == 1
            or not (is_forced or self.traffic >= NEW_THREADS_BYTES or px_owns_pool())
            or exchange(&px_team_lock, 1)
        ):
            return _run_alone(kernel, self)
        try:
            start = px_now()
            if not _run_on_team(kernel, self, start):
                _run_alone(kernel, self)
                record_serial(start, px_now())
            return 0
        finally:
            exchange(&px_team_lock, 0)


cdef int _each_turn(void* _kind, Job job, Team* team) except -1:
    cdef Py_ssize_t _turn
    with nogil:
        if team.alone:
            job.work(team.alone)
        else:
            for _turn in prange(team.turns, num_threads=team.size, schedule="dynamic"):
                job.work(next_turn(team, threadid()))
    return 0


cdef Block* next_turn(Team* team, int thread) noexcept nogil:
    """A range makes at least as many calls as there are turns, and this picks each one's."""
    cdef Lane* own = <Lane*>team.lane + thread
    cdef Lane* lane = own
    cdef Region* region = own.region
    cdef Py_ssize_t turn
    while thread >= region.workers and not region.is_spent:
        if px_now() > region.start + SIT_OUT_SECONDS:
            break
        px_yield()
    if not own.start:
        own.start, own.ran_before = px_now(), px_thread_seconds() if region.is_timed else 0
        if PX_OPENMP:
            region.threads = px_team_size()
    while region.is_spent or fetch_add(&lane.taken, 1) >= lane.length:
        lane = &region.lanes[(lane - region.lanes + 1) % team.size]
        if lane == own or region.is_spent:
            # The kernel expects a turn, and gets an empty one.
            region.is_spent, own.block.lane = True, NULL
            own.block.first = own.block.n = own.block.end = own.block.end_task = 0
            return &own.block
    if lane == own:
        turn, own.own_turns = lane.begin + own.own_turns, own.own_turns + 1
    else:
        turn = lane.begin + lane.length - 1 - fetch_add(&lane.stolen, 1)
    own.turns += 1
    own.is_in_other_mode = px_enter_mode(&region.mode, &own.mode)
    own.block.first, own.block.n, own.block.end_task = turn * region.turn_length, 0, 0
    own.block.end = own.block.first + min(region.turn_length, region.total - own.block.first)
    return &own.block


cdef bint end_turn(Block* block) noexcept nogil:
    """Always false, as the answer to whether there is another block."""
    cdef Lane* lane = <Lane*>block.lane
    if not lane:
        return False
    if lane.is_in_other_mode:
        # Other libraries use these threads too.
        px_enter_mode(&lane.mode, NULL)
    lane.finish = px_now()
    if lane.region.is_timed and fetch_add(&lane.taken, 0) >= lane.length:
        lane.ran = px_thread_seconds() - lane.ran_before
    return False


cdef Py_ssize_t grain_for(Py_ssize_t block) noexcept:
    """The grain of a job that can start anywhere, but does best on whole blocks."""
    return min(block, 64) if is_forced else block


cdef int _limit() noexcept:
    cdef Py_ssize_t wish = _override or min(px_openmp_threads(), px_allowed_cpus(), _cpu_limit)
    return min(wish, px_thread_limit(), <int>PX_MAX_TEAM)


cdef inline char* _aligned(char* memory) noexcept nogil:
    return <char*>((<uintptr_t>memory + 63) // 64 * 64)


cdef void _begin_block(Block* block, Job job, char* memory, Py_ssize_t thread) noexcept:
    memset(block, 0, sizeof(Block))
    block.end, block.length, block.row = job.total, job.length, job.row
    block.memory, block.own = memory, thread * job.memory_bytes


cdef int _run_alone(Kernel kernel, Job job) except -1:
    """Without OpenMP, whose region would cost a microsecond even so."""
    cdef bint is_usual = job.memory_bytes <= SPARE_BYTES
    cdef char* memory = <char*>exchange(&_spare_memory, 0) if is_usual else NULL
    cdef Block block
    if not memory:
        memory = <char*>PyMem_RawMalloc(max(job.memory_bytes, SPARE_BYTES) + 64)
        if not memory:
            raise MemoryError("pxops cannot allocate its buffers")
    cdef Team team = Team(1, 1, _aligned(memory), job.memory_bytes, &block, NULL)
    _begin_block(&block, job, team.memory, 0)
    try:
        return kernel(NULL, job, &team)
    finally:
        PyMem_RawFree(<char*>exchange(&_spare_memory, <int64_t>memory) if is_usual else memory)


cdef bint _run_on_team(Kernel kernel, Job job, double start) except -1:
    """Whether it did. OpenMP ends the process if a thread cannot start, so they are tried first."""
    global _refused_at
    # Once Python is finalizing, no other thread can take the GIL, and the governor cannot read.
    if not (is_forced or _is_worth_threads(job.traffic, start)) or is_finalizing():
        return False
    cdef int limit = _limit() if is_forced else affordable(_limit(), start)
    if limit == 1:
        return False
    cdef bint is_new = not px_owns_pool()
    cdef double traffic = job.traffic * (NEW_THREADS_PART if is_new else 1)
    cdef int workers = limit if is_forced else worthwhile(traffic, limit)
    # torch's regions take the whole pool, and would restart the workers that ours had ended.
    cdef int size = workers if is_new else limit if "torch" in modules else pool_for(workers, limit)
    cdef int threads = size if not PX_OPENMP else 0 if is_new else px_pool
    if threads < size and start - _refused_at >= RETRY_SECONDS:
        with nogil:
            threads += px_room_for(size - threads, _stack_bytes)
        if threads < size:
            _refused_at = start
    size = min(size, threads)
    return size > 1 and _run_region(kernel, job, min(workers, size), size, is_new, start)


cdef bint _run_region(
    Kernel kernel, Job job, int workers, int size, bint is_new, double start
) except -1:
    """Whether it could."""
    global _regions, _last_team_size, px_pool
    cdef char* memory = <char*>PyMem_RawMalloc(size * (sizeof(Lane) + job.memory_bytes) + 128)
    if not memory:
        return False
    cdef list errors = []
    cdef Region region
    region.kernel, region.job, region.errors = kernel, <void*>job, <void*>errors
    _plan_region(&region, job, memory, workers, size)
    try:
        if not _works_through(&region, is_new):
            return False
        if errors:
            raise errors.pop()
        px_pool = px_pool if is_new else region.threads
        _regions, _last_team_size = _regions + 1, min(workers, region.threads)
        if not is_forced:
            record_region(start, px_now(), _serial_seconds(&region))
        return True
    finally:
        PyMem_RawFree(memory)


cdef void _plan_region(Region* region, Job job, char* memory, int workers, int size) noexcept:
    cdef Py_ssize_t turns = TURNS_PER_THREAD * workers, index
    if not is_forced:
        turns = <Py_ssize_t>min(turns, job.traffic / TURN_BYTES)
    region.turn_length = ((job.total - 1) // job.grain // turns + 1) * job.grain
    region.turns = turns = (job.total - 1) // region.turn_length + 1
    region.total, region.workers, region.threads, region.is_spent = job.total, workers, 1, False
    region.start, region.is_timed = px_now(), job.traffic >= LONG_JOB_BYTES
    region.lanes = <Lane*>memset(_aligned(memory), 0, size * sizeof(Lane))
    px_save_mode(&region.mode)
    memory = _aligned(<char*>(region.lanes + size))
    # Each thread that sits out holds one call, until a last one has found no turn left.
    calls = turns + size - workers + (size > workers)
    region.team = Team(size, calls, memory, size * job.memory_bytes, NULL, NULL)
    for index in range(size):
        lane = &region.lanes[index]
        lane.region, lane.begin = region, turns * index // workers
        lane.length = turns * (index + 1) // workers - lane.begin if index < workers else 0
        _begin_block(&lane.block, job, memory, index)
        lane.block.lane = lane


cdef bint _works_through(Region* region, bint is_new) noexcept:
    """Whether it could. With OpenMP, one thread calls the kernel, and its range brings in the pool:
    a new thread if the caller may have none, whose workers end with it. Without OpenMP every thread
    calls the kernel, where the range is a plain loop."""
    cdef Lane* lanes = region.lanes
    cdef int index
    if PX_OPENMP and is_new:
        if not _starts_thread(lanes):
            return False
    else:
        for index in range(1, 1 if PX_OPENMP else region.team.size):
            region.threads += _starts_thread(&lanes[index])
        _work_on(lanes)
    for index in range(region.team.size):
        if lanes[index].done:
            with nogil:
                PyThread_acquire_lock(lanes[index].done, WAIT_LOCK)
            PyThread_free_lock(lanes[index].done)
    return True


cdef bint _starts_thread(Lane* lane) noexcept:
    lane.done = PyThread_allocate_lock()
    if lane.done:
        PyThread_acquire_lock(lane.done, WAIT_LOCK)
        if PyThread_start_new_thread(_work_and_end, lane) == <unsigned long>-1:
            PyThread_free_lock(lane.done)
            lane.done = NULL
    return lane.done != NULL


cdef void _work_and_end(void* lane) noexcept nogil:
    _work_on(<Lane*>lane)
    PyThread_release_lock((<Lane*>lane).done)


cdef void _work_on(Lane* lane) noexcept with gil:
    cdef Team team = lane.region.team
    team.lane = lane
    px_allow_teams(True)
    try:
        lane.region.kernel(NULL, <Job>lane.region.job, &team)
    except BaseException as error:
        (<list>lane.region.errors).append(error)
    px_allow_teams(False)


cdef double _serial_seconds(const Region* region) noexcept:
    """What one thread would have taken: the first one's pace, unless others had slower work. On a
    virtual machine, a turn that touches new memory can take many milliseconds."""
    cdef const Lane* lanes = region.lanes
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


def owns_pool():
    return px_owns_pool()


def regions():
    return _regions


def last_team_size():
    return _last_team_size


px_watch_threads(may_be_forked())
