from libc.stdint cimport int64_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        PX_MAX_ISAS, PX_MAX_WOVEN, PX_ROW_START

    ctypedef struct Run "px_run":
        char* data
        Py_ssize_t stride

    ctypedef struct Bits "px_bits":
        const uint64_t* words
        Py_ssize_t n, count

    ctypedef struct Done "px_done":
        Py_ssize_t places, selected

    ctypedef struct Wide "px_wide":
        uint64_t low
        int64_t high

    ctypedef enum Relation "px_relation":
        PX_LESS, PX_AT_MOST, PX_EQUAL, PX_UNEQUAL

    ctypedef enum Numbers "px_numbers":
        PX_SIGNED, PX_UNSIGNED, PX_FLOAT

    ctypedef enum Term "px_term":
        PX_I8, PX_U8, PX_U64, PX_TIME, PX_WIDE, PX_F32, PX_F64, PX_LONG, PX_BYTE

    ctypedef enum Fold "px_fold":
        PX_SUM, PX_SQUARES, PX_NARROW_SQUARES, PX_MIN, PX_MAX

    ctypedef struct Slices "px_slices":
        void* totals
        void* means
        double* counts

    ctypedef struct Kernels "px_kernels":
        const char* name
        Py_ssize_t (*count)(const uint64_t*, size_t) noexcept nogil
        void (*pack[5])(uint64_t*, const char*, size_t, uint64_t) noexcept nogil
        void (*indices)(int64_t*, const uint64_t*, int64_t, size_t, size_t) noexcept nogil
        void (*unravel)(int64_t*, int64_t*, int64_t, int64_t, size_t) noexcept nogil
        void (*copy_rows)(Run, Run, size_t, size_t) noexcept nogil
        Py_ssize_t (*blend)(Run, Bits, Run, Run, size_t, bint) noexcept nogil
        Done (*compress)(Run, Bits, Run, size_t, bint) noexcept nogil
        Done (*expand)(Run, Bits, Run, Run, size_t, bint) noexcept nogil
        void (*add[13])(
            char*, ptrdiff_t, bint, const char*, ptrdiff_t, size_t, size_t, ptrdiff_t
        ) noexcept nogil
        void (*fold[2])(Fold, Slices, bint, const char*, ptrdiff_t, size_t, size_t) noexcept nogil
        void (*widen[77])(char*, const char*, size_t) noexcept nogil
        void (*swap)(char*, const char*, size_t, size_t) noexcept nogil
        void (*blend_by_bytes)(char*, const char*, Run, Run, size_t, size_t) noexcept nogil
        void (*interleave[5])(char*, ptrdiff_t, char**, size_t, size_t) noexcept nogil
        void (*deinterleave[5])(char*, ptrdiff_t, char**, size_t, size_t) noexcept nogil
        void (*compare)(uint64_t*, Run, Run, size_t, Relation, Numbers, size_t) noexcept nogil
        size_t (*gather)(char*, const char*, ptrdiff_t, size_t, size_t) noexcept nogil
        void (*stream)(char*, const char*, size_t) noexcept nogil
        size_t (*weave)(char*, char**, const size_t*, size_t, size_t, bint) noexcept nogil
        Py_ssize_t strip_bytes

    size_t px_available_kernels(const Kernels** tables)
    void prefetch "px_prefetch_run"(const char* base, ptrdiff_t offset, size_t bytes)
    void repeat "px_repeat"(char* out, const char* value, size_t width, size_t size)
    bint is_sparse "px_is_sparse"(Py_ssize_t count, Py_ssize_t n)
    bint is_vector_width "px_is_vector_width"(size_t width)
    size_t width_index "px_width_index"(size_t width)
    Py_ssize_t lowest_bit "px_lowest"(uint64_t word)
    uint64_t low_bits "px_low_bits"(size_t n)
    uint64_t word_at "px_word_at"(const uint64_t* bits, size_t first, size_t n)


cdef extern from "elements.h" nogil:
    ctypedef unsigned char bool8 "px_u8"
    # C has no half type, and these loops only move it.
    ctypedef unsigned short float16 "px_u16"
    ctypedef float float32 "px_f32"
    ctypedef double float64 "px_f64"
    ctypedef signed char int8 "px_i8"
    ctypedef short int16 "px_i16"
    ctypedef int int32 "px_i32"
    ctypedef long long int64 "px_i64"
    ctypedef unsigned char uint8 "px_u8"
    ctypedef unsigned short uint16 "px_u16"
    ctypedef unsigned int uint32 "px_u32"
    ctypedef unsigned long long uint64 "px_u64"
    ctypedef struct complex64 "px_c64":
        float real, imag
    ctypedef struct complex128 "px_c128":
        double real, imag

# Any other dtype rides on the member of its width, so that values move as bits. One of an odd width
# is a row of bytes.
ctypedef fused element:
    bool8
    float16
    float32
    float64
    int32
    int64
    complex64
    complex128

cdef enum:
    # How many members `element` has.
    MEMBERS = 8
    # What a step under a condition does with the places that vectors cannot take.
    DOES_ALL = 0
    LEAVES_REST = 1

# The table of the C core that is in force.
cdef const Kernels* kernels
