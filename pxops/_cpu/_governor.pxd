# Call these only while holding the team lock.
cdef bint is_worth_threads(double traffic, double now) noexcept
cpdef int affordable(int limit, double now) except -1
cpdef void record_serial(double start, double end) noexcept
cpdef void record_region(double start, double end, double serial_seconds) noexcept
