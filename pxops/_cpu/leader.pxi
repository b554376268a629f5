# The one thread that starts OpenMP teams. It helps a caller with a job, and so does its team.
#
# libgomp keeps workers for each thread that starts a team, shares them among all libraries, and
# waits for them for ever in a forked child. Teams on callers' threads would multiply with the
# callers, and could be made safe to fork only by ending other libraries' workers too.
#
# The caller works on the job itself, so no core is spent on waiting. A kernel takes the GIL to make
# and to drop its views, and a thread that finds the GIL taken goes to sleep. So the job is posted
# at the caller's first block, and the caller waits for the leader after its last.

cdef extern from "threads.h" nogil:
    void px_yield()
    void px_unbind()
    long px_thread_id()
    bint px_is_counted(long thread)
    int px_room_for(int threads, size_t stack_bytes)


cdef extern from "pythread.h" nogil:
    void* PyThread_allocate_lock()
    void PyThread_free_lock(void* lock)
    bint PyThread_acquire_lock_timed(void* lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(void* lock)
    unsigned long PyThread_start_new_thread(void (*routine)(void*) noexcept nogil, void* argument)


# The leader, or a caller that waits for it, polls this long before it sleeps, as workers do.
cdef double POLL_SECONDS = 0 if os.getenv("OMP_WAIT_POLICY", "").lower() == "passive" else 1e-3
# After the system has refused a thread, none is asked for during this time.
cdef double RETRY_SECONDS = 1

# Locks that serve as signals. Whoever acquires `_posted` owns the job in `_post`.
cdef void* _posted = NULL
cdef void* _done = NULL
cdef Region* _post = NULL
cdef long _leader_id = 0
# The size of the leader's last team, whose threads exist. 0 while there is no leader.
cdef int _threads = 0
cdef double _refused_at = -RETRY_SECONDS
cdef size_t _stack_bytes = openmp_stack_bytes()
cdef object _is_finalizing = sys.is_finalizing


cdef int _startable(int wanted, size_t stack_bytes) noexcept nogil:
    global _refused_at
    if px_now() - _refused_at < RETRY_SECONDS:
        return 0
    cdef int count = px_room_for(wanted, stack_bytes)
    if count < wanted:
        _refused_at = px_now()
    return count


cdef bint has_leader() except -1:
    """Starts it if need be. Once Python is finalizing, only one thread can take the GIL."""
    global _posted, _done, _threads
    if _is_finalizing():
        return False
    if not _threads and _startable(1, 0):
        _posted, _done = _renewed(_posted), _renewed(_done)
        if _posted and _done:
            _threads = PyThread_start_new_thread(_lead, NULL) != <unsigned long>-1
    return _threads > 0


cdef void* _renewed(void* lock) noexcept:
    """A lock that is held. One from before a fork may be in any state."""
    if lock:
        PyThread_free_lock(lock)
    lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock_timed(lock, 0, False)
    return lock


cdef void _lead(void* _nothing) noexcept nogil:
    global _leader_id
    _leader_id = px_thread_id()
    px_unbind()
    _serve_past_errors()
    PyThread_release_lock(_done)


cdef void _serve_past_errors() noexcept with gil:
    """This makes the leader's thread state once, where each kernel would make its own."""
    while True:
        try:
            with nogil:
                _serve()
            return
        except Exception as error:
            stop(_post, error)
            PyThread_release_lock(_done)


cdef inline bint _is_signalled(void* lock, double polls_until, long long nap) noexcept nogil:
    return PyThread_acquire_lock_timed(lock, 0 if px_now() < polls_until else nap, False)


cdef int _serve() except -1 nogil:
    cdef double until
    cdef int size
    while True:
        until = px_now() + POLL_SECONDS
        while not _is_signalled(_posted, until, -1):
            px_yield()
        if not _post:
            return 0
        size = _post.pool - 1
        if size > _threads:
            size = _threads + _startable(size - _threads, _stack_bytes)
        work_on(_post, _post.lanes + 1, size)
        PyThread_release_lock(_done)


cdef void post(Region* region) noexcept nogil:
    global _post
    _post, region.is_posted = region, True
    PyThread_release_lock(_posted)


cdef void wait_for_leader(Region* region) noexcept nogil:
    """A job that the leader has not begun is taken back."""
    cdef double until = px_now() + POLL_SECONDS
    cdef long long nap = <long long>(SIGNAL_SECONDS * 1e6)
    if region.is_posted and (is_forced or not PyThread_acquire_lock_timed(_posted, 0, False)):
        while region.is_posted and not _is_signalled(_done, until, nap):
            heed_signals(region)
    region.is_posted = False


def _end_leader():
    """Its workers end with it. Python warns of a fork in a process that has threads."""
    global _post, _threads
    if px_exchange(&_team_lock, 1):
        return
    if _threads and not _is_finalizing():
        _post, _threads = NULL, 0
        with nogil:
            PyThread_release_lock(_posted)
            PyThread_acquire_lock_timed(_done, -1, False)
            while px_is_counted(_leader_id):
                px_yield()
    px_exchange(&_team_lock, 0)


def _forget_leader():
    global _threads, _team_lock
    _threads = _team_lock = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_leader, after_in_child=_forget_leader)
