"""Running a job's chunks on OpenMP's threads, and the limits on their number."""

from cython.parallel cimport prange
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t

cimport pxops._cpu._governor as _governor

from pxops._cpu import _system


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


# In bytes moved. A region costs 2 microseconds at best, and a chunk 0.1.
cdef double GIL_FREE_BYTES = 128 << 10, THREADED_BYTES = 384 << 10, CHUNK_BYTES = 96 << 10
# A thread that starts a new pool costs hundreds of microseconds.
cdef double NEW_POOL_BYTES = 16 << 20
# Asking how long a thread has run is a system call.
cdef double TIMED_BYTES = 16 << 20
cdef Py_ssize_t CHUNKS_PER_THREAD = 32

HAS_OPENMP = bool(PX_OPENMP)

cdef Py_ssize_t _override = 0, _regions = 0
cdef int _quota = min(_system.quota() or PX_MAX_TEAM, PX_MAX_TEAM), _last_team_size = 0


# A thread's own stretch of chunks. Neighbouring chunks share pages and prefetched lines, so it
# takes from other stretches only when its own is done, and from their far end: two threads that
# fault in one huge page both zero it.
cdef struct Stretch:
    int64_t begin, end, taken, stolen
    # The time for which its thread ran, if the job is timed so.
    double seconds
    char padding[88]


cdef struct Region:
    PyObject* job
    Py_ssize_t total, chunk, chunks, scratch_bytes
    int team
    bint times_threads
    Stretch* stretches
    char* memory
    # What the first thread did, and in what time.
    Py_ssize_t own_chunks
    double own_seconds


cdef class Job:
    """Work on places 0 to `total`, in any order and on any threads."""

    cdef void work(self, Py_ssize_t begin, Py_ssize_t end, Scratch* scratch) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t total, Py_ssize_t grain, double traffic) except -1:
        """Chunks start at multiples of `grain`. `traffic` is about the number of bytes moved."""
        cdef int team = 1
        cdef double start
        if total == 0:
            return 0
        if (
            not PX_OPENMP
            or (not is_forced and (traffic < THREADED_BYTES or total <= grain))
            or px_stays_serial
            or _override == 1
            or px_exchange(&px_team_lock, 1)
        ):
            return _run_serial(self, total, traffic)
        try:
            start = px_now()
            team = _team_for(traffic, start)
            if team > 1:
                return _run_threaded(self, total, grain, traffic, team, start)
            _run_serial(self, total, traffic)
            _governor.record_serial(start, px_now())
            return 0
        finally:
            px_exchange(&px_team_lock, 0)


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
    cdef int team
    if is_forced:
        team = _limit()
    elif _governor.is_worth_threads(traffic, now) and (
        traffic >= NEW_POOL_BYTES or not px_has_stale_pool()
    ):
        team = _governor.affordable(_limit(), now)
    else:
        return 1
    return px_startable(team) if team > 1 else 1


cdef Py_ssize_t _scratch_bytes(Job job) noexcept:
    return job.block_bytes and <int>SLOTS * (job.block_bytes + BUFFER_GAP)


cdef inline char* _aligned(char* memory) noexcept nogil:
    return <char*>((<uintptr_t>memory + 63) // 64 * 64)


cdef int _run_serial(Job job, Py_ssize_t total, double traffic) except -1:
    cdef char* memory = NULL
    if job.block_bytes:
        memory = <char*>PyMem_RawMalloc(_scratch_bytes(job) + 64)
        if not memory:
            raise MemoryError("pxops cannot allocate its scratch buffers")
    cdef Scratch scratch = Scratch(_aligned(memory), job.block_bytes, 0, 0)
    if traffic < GIL_FREE_BYTES:
        job.work(0, total, &scratch)
    else:
        with nogil:
            job.work(0, total, &scratch)
    PyMem_RawFree(memory)
    return 0


cdef int _run_threaded(
    Job job, Py_ssize_t total, Py_ssize_t grain, double traffic, int team, double start
) except -1:
    global _regions
    cdef Region region
    cdef Py_ssize_t grains = (total - 1) // grain + 1, chunks = CHUNKS_PER_THREAD * team
    cdef int lane
    if not is_forced:
        chunks = <Py_ssize_t>min(chunks, traffic / CHUNK_BYTES)
    region.job, region.total, region.team = <PyObject*>job, total, team
    region.times_threads = traffic >= TIMED_BYTES
    region.chunk = ((grains - 1) // chunks + 1) * grain
    region.chunks = (total - 1) // region.chunk + 1
    region.scratch_bytes = _scratch_bytes(job)
    cdef char* memory = <char*>PyMem_RawMalloc(team * (sizeof(Stretch) + region.scratch_bytes) + 64)
    if not memory:
        return _run_serial(job, total, traffic)
    region.stretches = <Stretch*>_aligned(memory)
    region.memory = <char*>(region.stretches + team)
    for lane in range(team):
        region.stretches[lane].begin = region.chunks * lane // team
        region.stretches[lane].taken = region.stretches[lane].stolen = 0
        region.stretches[lane].seconds = 0
        region.stretches[lane].end = region.chunks * (lane + 1) // team
    with nogil:
        if not px_has_stale_pool():
            _run_region(&region)
        elif not px_on_new_thread(_run_region, &region):
            _run_lane(&region, 0)
    if not is_forced:
        _governor.record_region(start, px_now(), _serial_seconds(&region))
    PyMem_RawFree(memory)
    _regions += 1
    return 0


cdef double _serial_seconds(const Region* region) noexcept:
    """What one thread would have taken: the first one's pace, unless others had slower work. On a
    virtual machine, a chunk that touches new memory can take many milliseconds."""
    cdef double total = 0
    cdef int lane
    for lane in range(region.team if region.times_threads else 0):
        total += region.stretches[lane].seconds
    return max(total, region.own_seconds * region.chunks / max(region.own_chunks, 1))


cdef void* _run_region(void* argument) noexcept nogil:
    cdef Region* region = <Region*>argument
    cdef int lane
    for lane in prange(region.team, num_threads=region.team, schedule="static"):
        _run_lane(region, lane)
    return NULL


cdef void _run_lane(Region* region, int lane) noexcept nogil:
    global _last_team_size
    cdef Scratch scratch = Scratch(
        region.memory + lane * region.scratch_bytes, (<Job>region.job).block_bytes, 0, 0
    )
    cdef double start = px_now() if lane == 0 else 0
    cdef double ran_before = px_thread_seconds() if region.times_threads else 0
    cdef Py_ssize_t begin, done = 0
    cdef int64_t index
    cdef Stretch* stretch
    cdef int other
    for other in range(region.team):
        stretch = &region.stretches[(lane + other) % region.team]
        while px_fetch_add(&stretch.taken, 1) < stretch.end - stretch.begin:
            if other:
                index = stretch.end - 1 - px_fetch_add(&stretch.stolen, 1)
            else:
                index = stretch.begin + done
            begin = index * region.chunk
            (<Job>region.job).work(begin, min(begin + region.chunk, region.total), &scratch)
            done += 1
    if region.times_threads:
        region.stretches[lane].seconds = px_thread_seconds() - ran_before
    if lane == 0:
        region.own_chunks, region.own_seconds = done, px_now() - start
        _last_team_size = px_team_size()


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


px_watch_forks(_system.was_forked())
