# How many threads a job is worth, and whether threads pay at the moment.
#
# A region ends at a barrier. If another process holds a worker's core, that costs a time slice of
# milliseconds, however short the job. So each region is timed against what one thread would have
# taken, and after a net loss calls stay serial until the loss is small beside the work done since,
# or until the cores are seen to be free.
#
# Only the thread that holds the team lock calls these.

# Every thread adds to the cost of starting and ending a job, so the best number grows as the root
# of the work: each of n threads gets at least n times this many bytes.
cdef double SHARE_BYTES = 192 << 10
# libgomp ends the workers that a smaller team leaves out, and starts new ones for a larger. So
# those that any of this many jobs has wanted stay in the team, and sit the smaller jobs out.
cdef int POOL_JOBS = 1024
# Waking a sleeping worker takes 50 to 100 microseconds. A job that moves fewer bytes than this
# gains only amid a streak of calls, which keeps the workers awake.
cdef double LONE_JOB_BYTES = 4 << 20
cdef double STREAK_GAP = 100e-6, STREAK_LENGTH = 500e-6
# Each trial may lose this many seconds: its first regions wake the workers and fill their caches.
cdef double TRIAL_CREDIT = 0.5e-3
# Past gains excuse up to this much, so that a stray delay does not end the threading.
cdef double MAX_CREDIT = 5e-3
# A loss is repaid by this many times as much serial work, and by twice more if it comes again.
cdef double REPAYMENT = 20
cdef double MAX_BACKOFF = 32
# An idle virtual machine also stalls now and then, for up to this long. The first such loss is
# excused, and another whenever gains have filled the credit again, at most once a second.
cdef double PARDON = 15e-3, PARDON_INTERVAL = 1
# Linux counts idle time in ticks of 10 ms.
cdef double LOOK_INTERVAL = 0.1

cdef double _last_end = 0, _streak_start = 0
cdef double _credit = TRIAL_CREDIT, _debt = 0, _backoff = 0.5
cdef double _pardoned_at = -PARDON_INTERVAL
cdef bint _has_pardon = True
cdef double _looked_at = 0, _spare_then = 0
cdef int _free_cpus = 1, _pool = 0, _recent_most = 0, _recent_jobs = 0


cpdef int worthwhile(double traffic, int limit) noexcept:
    return <int>min(limit, max(2, sqrt(traffic / SHARE_BYTES)))


cpdef int pool_for(int size, int limit) noexcept:
    """How many threads to keep, counting the `size` that work on this job."""
    global _pool, _recent_most, _recent_jobs
    _pool, _recent_most = min(max(_pool, size), limit), max(_recent_most, size)
    _recent_jobs += 1
    if _recent_jobs == POOL_JOBS:
        _pool, _recent_most, _recent_jobs = min(_pool, _recent_most), 0, 0
    return _pool


cdef bint _is_worth_threads(double traffic, double now) noexcept:
    global _streak_start
    if now - _last_end > STREAK_GAP:
        _streak_start = now
    return traffic >= LONE_JOB_BYTES or now - _streak_start >= STREAK_LENGTH


def spare_seconds():
    """A running total of the time that other processes leave unused on the CPUs that are ours.

    Python code would run signal handlers between two jobs that write one array.
    """
    cdef double ticks = 0
    if platform != "linux":
        return 0.0
    ours = os.sched_getaffinity(0)
    try:
        with open("/proc/stat", "rb", 0) as file:
            lines = file.read().partition(b"\nintr")[0].splitlines()
    except OSError:
        lines = []
    for line in lines[1:]:
        fields = line.split()
        if len(fields) > 5 and fields[0].startswith(b"cpu") and int(fields[0][3:]) in ours:
            ticks += float(fields[4]) + float(fields[5])
    return ticks / os.sysconf("SC_CLK_TCK") + sum(os.times()[:2])


cpdef int affordable(int limit, double now) except -1:
    global _looked_at, _spare_then, _free_cpus
    cdef double spare
    if _debt <= 0 or _free_cpus >= limit:
        return limit
    if not _looked_at or now - _looked_at > LOOK_INTERVAL * min(_backoff, 4):
        spare = spare_seconds()
        if _looked_at:
            _free_cpus = max(1, <int>((spare - _spare_then) / (now - _looked_at) + 0.25))
        _looked_at, _spare_then = now, spare
    return min(limit, _free_cpus)


cpdef void record_serial(double start, double end) noexcept:
    global _last_end, _debt
    _last_end = end
    _debt = max(0, _debt - (end - start))


cpdef void record_region(double start, double end, double serial_seconds) noexcept:
    global _credit, _debt, _backoff, _has_pardon, _pardoned_at, _looked_at, _free_cpus
    record_serial(start, end)
    _credit += serial_seconds - (end - start)
    if _credit >= MAX_CREDIT:
        _credit, _backoff, _has_pardon = MAX_CREDIT, 0.5, True
    elif -PARDON < _credit < 0 and _has_pardon and end - _pardoned_at >= PARDON_INTERVAL:
        _credit, _has_pardon, _pardoned_at = TRIAL_CREDIT, False, end
    elif _credit < 0:
        _backoff = min(2 * _backoff, MAX_BACKOFF)
        _debt = (TRIAL_CREDIT - _credit) * REPAYMENT * _backoff
        _credit, _has_pardon, _looked_at, _free_cpus = TRIAL_CREDIT, False, 0, 1
