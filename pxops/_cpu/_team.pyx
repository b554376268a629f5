"""Running a job: its threads, their buffers, which turn each takes next, and Ctrl-C."""

import os
import sys

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from pxops._cpu._system import openmp_stack_bytes, quota, spare_seconds

cnp.import_array()


cdef extern from "threads.h" nogil:
    enum:
        PX_OPENMP
        PX_MAX_TEAM
    bint px_stays_serial
    int px_openmp_threads()
    int px_thread_limit()
    int px_allowed_cpus()
    int px_team_size()
    int64_t px_fetch_add(int64_t* place, int64_t value)
    int64_t px_exchange(int64_t* place, int64_t value)
    double px_now()
    double px_thread_seconds()


include "governor.pxi"
include "leader.pxi"
include "pages.pxi"

# In bytes moved. A region costs 2 microseconds at best, and a turn 0.1.
cdef double GIL_FREE_BYTES = 128 << 10, THREADED_BYTES = 384 << 10, TURN_BYTES = 96 << 10
# Such a job heeds signals, and can afford the system call that tells how long a thread has run.
cdef double LONG_JOB_BYTES = 16 << 20
cdef double SIGNAL_SECONDS = 0.1
cdef Py_ssize_t TURNS_PER_THREAD = 32

HAS_OPENMP = bool(PX_OPENMP)

cdef Py_ssize_t _override = 0, _regions = 0, _helped_turns = 0
cdef int _quota = min(quota() or PX_MAX_TEAM, PX_MAX_TEAM), _last_team_size = 0
# The buffers of the last small job, since asking for them costs a tenth of a small call.
cdef int64_t _spare_memory = 0
# Held by the one caller that has the leader's help.
cdef int64_t _team_lock = 0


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


# A job in progress. The first lane is the caller's, and the rest are the leader's team's.
cdef struct Region:
    Kernel kernel
    void* job
    Lane* lanes
    # Of `pool` lanes, the first `size` work.
    int size, pool
    Py_ssize_t total, turns, turn_length, own_bytes
    bint is_timed
    double signals_due
    # A list of one item: the exception that has stopped it.
    void* error
    int64_t calls, is_spent, is_stopped
    bint is_posted


cdef int run(Kernel kernel, void* job, Work work) except -1:
    cdef int limit, size = 1, pool = 1
    cdef double start
    if work.total == 0:
        return 0
    if work.traffic < THREADED_BYTES and not is_forced:
        return _run_briefly(kernel, job, work)
    if (
        not PX_OPENMP
        or (work.total <= work.grain and not is_forced)
        or px_stays_serial
        or _override == 1
        or px_exchange(&_team_lock, 1)
    ):
        return _run_region(kernel, job, work, 1, 1)
    try:
        start = px_now()
        if is_forced or _is_worth_threads(work.traffic, start):
            limit = _limit() if is_forced else affordable(_limit(), start)
            if limit > 1 and has_leader():
                size = limit if is_forced else worthwhile(work.traffic, limit)
                pool = pool_for(size, limit)
        # The leader needs no team to be the second thread.
        _run_region(kernel, job, work, size, pool if size > 2 else size)
        if size == 1:
            record_serial(start, px_now())
        return 0
    finally:
        px_exchange(&_team_lock, 0)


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
    """A thread's first turn. `advance` takes it on to the others."""
    global _threads
    cdef Lane* own = <Lane*>team.lanes + thread
    cdef Region* region = own.region
    if team.size > 1:
        px_fetch_add(&region.calls, 1)
        if _threads != px_team_size():
            _threads = px_team_size()
    if own >= region.lanes + region.size:
        # OpenMP deals a call to whoever is free, and this thread must leave the others theirs.
        while px_fetch_add(&region.calls, 0) < team.turns:
            px_yield()
    elif _take_turn(own, &own.block):
        return &own.block
    # The kernel expects a turn. `goes_on` ends this one before its first block.
    own.is_idle = True
    own.block.first, own.block.n, own.block.end, own.block.end_task = 0, 0, 1, 1
    return &own.block


cdef bint _take_turn(Lane* own, Block* block) noexcept nogil:
    cdef Region* region = own.region
    cdef Lane* lane = own
    cdef Py_ssize_t turn
    cdef bint is_timed = region.is_timed
    if not own.turns:
        own.start, own.ran_before = px_now(), px_thread_seconds() if is_timed else 0
    while px_fetch_add(&lane.taken, 1) >= lane.length:
        # In tests the helpers must get their turns, however short the job.
        if is_forced and own == region.lanes:
            wait_for_leader(region)
        lane = &region.lanes[(lane - region.lanes + 1) % region.size]
        if lane == own or region.is_spent:
            px_exchange(&region.is_spent, True)
            own.finish, own.ran = px_now(), px_thread_seconds() - own.ran_before if is_timed else 0
            return False
    if lane == own:
        turn, own.own_turns = lane.begin + own.own_turns, own.own_turns + 1
    else:
        turn = lane.begin + lane.length - 1 - px_fetch_add(&lane.stolen, 1)
    own.turns += 1
    block.first, block.n, block.end_task = turn * region.turn_length, 0, 0
    block.end = block.first + min(region.turn_length, region.total - block.first)
    return True


cdef bint end_turn(Block* block) noexcept nogil:
    """Whether the block is now at the start of another turn. A sum's turn returns to `work_on`."""
    cdef Lane* lane = <Lane*>block.lane
    if block.end_task:
        return False
    if _take_turn(lane, block):
        return True
    if lane == lane.region.lanes:
        wait_for_leader(lane.region)
    return False


cdef bint goes_on(Block* block) noexcept nogil:
    """Called before each block."""
    cdef Lane* lane = <Lane*>block.lane
    lane.blocks += 1
    if lane == lane.region.lanes:
        if lane.blocks == 1 and lane.region.size > 1:
            post(lane.region)
        elif lane.blocks % 64 == 0:
            heed_signals(lane.region)
    return not (lane.is_idle or lane.region.is_stopped)


cdef void heed_signals(Region* region) noexcept nogil:
    if px_now() >= region.signals_due and not region.is_stopped:
        _run_handlers(region)
        region.signals_due = px_now() + SIGNAL_SECONDS


cdef void _run_handlers(Region* region) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if region.is_posted and not _threads:
            region.is_posted = False
            raise RuntimeError("pxops: a signal handler forked, and this child cannot end the call")
    except BaseException as error:
        stop(region, error)


cdef void stop(Region* region, error) noexcept:
    (<list>region.error)[0] = error
    region.is_stopped = True


cdef int work_on(Region* region, Lane* lanes, int size) except -1 nogil:
    """Take turns on this thread, or with `size` above 1 on its team, until none is left."""
    cdef Team team
    team.size, team.turns, team.lanes = size, size, lanes
    team.memory, team.memory_bytes = lanes.block.memory, size * region.own_bytes
    team.alone = lanes.block
    while not (region.is_spent or region.is_stopped):
        if size > 1:
            region.calls = 0
        if size > 1 or _take_turn(lanes, &team.alone):
            region.kernel(NULL, region.job, &team)
    return 0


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


cdef int _run_briefly(Kernel kernel, void* job, Work work) except -1:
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


cdef int _run_region(Kernel kernel, void* job, Work work, int size, int pool) except -1:
    global _regions, _helped_turns, _last_team_size
    if size == 1 and work.traffic < LONG_JOB_BYTES:
        return _run_briefly(kernel, job, work)
    cdef Py_ssize_t own_bytes = <int>SLOTS * (work.buffer_bytes + BUFFER_GAP), index
    cdef Py_ssize_t turns = TURNS_PER_THREAD * size if size > 1 else 1
    if not is_forced:
        turns = <Py_ssize_t>min(turns, work.traffic / TURN_BYTES)
    cdef Py_ssize_t length = ((work.total - 1) // work.grain // turns + 1) * work.grain
    turns = (work.total - 1) // length + 1
    cdef list error = [None]
    cdef char* memory = <char*>PyMem_RawMalloc(pool * (sizeof(Lane) + own_bytes) + 64)
    if not memory:
        return _run_briefly(kernel, job, work)
    cdef Lane* lanes = <Lane*>memset(_aligned(memory), 0, pool * sizeof(Lane))
    cdef Lane* lane
    cdef double start = px_now()
    cdef Region region = Region(
        kernel, job, lanes, size, pool, work.total, turns, length, own_bytes,
        work.traffic >= LONG_JOB_BYTES, start + SIGNAL_SECONDS, <void*>error, 0, 0, 0, False,
    )
    for index in range(pool):
        lane = &lanes[index]
        lane.region, lane.begin = &region, turns * index // size
        lane.length = turns * (index + 1) // size - lane.begin
        lane.block.memory = <char*>(lanes + pool) + index * own_bytes
        lane.block.offset = max(index - 1, 0) * own_bytes
        lane.block.buffer_bytes, lane.block.lane = work.buffer_bytes, lane
    try:
        with nogil:
            try:
                work_on(&region, lanes, 1)
                lanes.finish = lanes.finish or px_now()
            finally:
                wait_for_leader(&region)
        if region.is_stopped:
            raise error.pop()
        if size > 1:
            _regions, _last_team_size = _regions + 1, min(size, _threads + 1)
            _helped_turns += turns - lanes.turns
            if not is_forced:
                record_region(start, px_now(), _serial_seconds(&region))
        return 0
    finally:
        PyMem_RawFree(memory)


cdef double _serial_seconds(const Region* region) noexcept:
    """What one thread would have taken: the caller's pace, unless others had slower work. On a
    virtual machine, a turn that touches new memory can take many milliseconds."""
    cdef const Lane* lanes = region.lanes
    cdef double total = 0
    for index in range(region.size):
        total += lanes[index].ran
    return max(total, (lanes.finish - lanes.start) * region.turns / lanes.turns)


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


def helped_turns():
    return _helped_turns


def last_team_size():
    return _last_team_size
