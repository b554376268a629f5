# The C core, and the element types of the loops above it.

from libc.stdint cimport int64_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        PX_MAX_ISAS
        PX_MAX_WOVEN
        PX_UNRAVEL_LIMIT

    ctypedef struct Operand "px_operand":
        const char* data
        size_t step

    ctypedef enum Relation "px_relation":
        PX_LESS, PX_AT_MOST, PX_EQUAL, PX_UNEQUAL

    ctypedef enum Numbers "px_numbers":
        PX_SIGNED, PX_UNSIGNED, PX_FLOAT

    ctypedef enum Term "px_term":
        PX_I8, PX_U8, PX_U64, PX_TIME, PX_F32, PX_F64, PX_LONG, PX_BYTE

    ctypedef struct Kernels "px_kernels":
        const char* name
        size_t (*count)(const uint64_t*, size_t) noexcept nogil
        void (*pack[5])(uint64_t*, const char*, size_t, uint64_t) noexcept nogil
        void (*blend[5])(char*, const uint64_t*, Operand, Operand, size_t) noexcept nogil
        void (*blend_by_bytes[5])(char*, const char*, Operand, Operand, size_t) noexcept nogil
        void (*compress[5])(char*, const uint64_t*, const char*, size_t, size_t) noexcept nogil
        void (*expand[5])(
            char*, const uint64_t*, const char*, Operand, size_t, size_t
        ) noexcept nogil
        void (*indices)(int64_t*, const uint64_t*, int64_t, size_t, size_t) noexcept nogil
        void (*unravel)(int64_t*, int64_t*, int64_t, int64_t, size_t) noexcept nogil
        void (*copy_rows)(char*, ptrdiff_t, const char*, ptrdiff_t, size_t, size_t) noexcept nogil
        void (*compress_rows)(
            char*, const uint64_t*, const char*, ptrdiff_t, size_t, size_t
        ) noexcept nogil
        void (*expand_rows)(
            char*, const uint64_t*, const char*, ptrdiff_t, size_t, size_t
        ) noexcept nogil
        void (*blend_rows)(
            char*, const uint64_t*, const char*, const char*, size_t, size_t
        ) noexcept nogil
        void (*add[12])(
            char*, ptrdiff_t, bint, const char*, ptrdiff_t, size_t, size_t, ptrdiff_t
        ) noexcept nogil
        void (*swap)(char*, const char*, size_t, size_t) noexcept nogil
        void (*interleave[5])(char*, ptrdiff_t, char**, size_t, size_t) noexcept nogil
        void (*deinterleave[5])(char*, ptrdiff_t, char**, size_t, size_t) noexcept nogil
        void (*compare)(
            uint64_t*, Operand, Operand, size_t, Relation, Numbers, size_t
        ) noexcept nogil
        size_t (*gather)(char*, const char*, ptrdiff_t, size_t, size_t) noexcept nogil
        void (*stream)(char*, const char*, size_t) noexcept nogil
        size_t (*weave)(char*, char**, const size_t*, size_t, size_t, bint) noexcept nogil
        Py_ssize_t strip_bytes

    size_t px_available_kernels(const Kernels** tables)
    void prefetch "px_prefetch_run"(const char* base, ptrdiff_t offset, size_t bytes)
    size_t width_index "px_width_index"(size_t width)
    size_t lowest_bit "px_lowest"(uint64_t word)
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

# Any other dtype rides on the member of its width, so that values move as bits.
ctypedef fused element:
    bool8
    float16
    float32
    float64
    int32
    int64
    complex64
    complex128


cdef inline bint is_kernel_width(Py_ssize_t width) noexcept nogil:
    return 0 < width <= 16 and not width & (width - 1)
