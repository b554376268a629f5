# Call these only while holding the team lock.
cdef bint is_worth_threads(double traffic, double now) noexcept
cdef int affordable(int limit, double now) except -1
cdef void record_serial(double start, double end) noexcept
cdef void record_region(double start, double end, double serial_seconds) noexcept
