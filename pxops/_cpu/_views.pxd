# Fused element types, and typed memoryviews of them over a block's memory.

cdef extern from "views.h" nogil:
    ctypedef signed char i8 "px_i8"
    ctypedef short i16 "px_i16"
    ctypedef int i32 "px_i32"
    ctypedef long long i64 "px_i64"
    ctypedef unsigned char u8 "px_u8"
    ctypedef unsigned short u16 "px_u16"
    ctypedef unsigned int u32 "px_u32"
    ctypedef unsigned long long u64 "px_u64"
    ctypedef float f32 "px_f32"
    ctypedef double f64 "px_f64"
    ctypedef struct u128 "px_u128":
        char bytes[16]

    # An external function cannot be fused, so the one macro is declared for each type.
    u8[:, :] _words_u8 "PX_VIEW"(const char*, ssize_t, ssize_t, ssize_t, ssize_t)
    u16[:, :] _words_u16 "PX_VIEW"(const char*, ssize_t, ssize_t, ssize_t, ssize_t)
    u32[:, :] _words_u32 "PX_VIEW"(const char*, ssize_t, ssize_t, ssize_t, ssize_t)
    u64[:, :] _words_u64 "PX_VIEW"(const char*, ssize_t, ssize_t, ssize_t, ssize_t)
    u128[:, :] _words_u128 "PX_VIEW"(const char*, ssize_t, ssize_t, ssize_t, ssize_t)
    i8[:, ::1] _rows_i8 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    i16[:, ::1] _rows_i16 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    i32[:, ::1] _rows_i32 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    i64[:, ::1] _rows_i64 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    u8[:, ::1] _rows_u8 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    u16[:, ::1] _rows_u16 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    u32[:, ::1] _rows_u32 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    u64[:, ::1] _rows_u64 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    f32[:, ::1] _rows_f32 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)
    f64[:, ::1] _rows_f64 "PX_VIEW"(const void*, ssize_t, ssize_t, ssize_t, ssize_t)

# Loops that only move data know an element by its width.
ctypedef fused word:
    u8
    u16
    u32
    u64
    u128

ctypedef fused number:
    i8
    i16
    i32
    i64
    u8
    u16
    u32
    u64
    f32
    f64


cdef inline word[:, :] words(
    word* data, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t down, Py_ssize_t across
) noexcept nogil:
    """Strides are in bytes."""
    if word is u8:
        return _words_u8(<char*>data, rows, columns, down, across)
    elif word is u16:
        return _words_u16(<char*>data, rows, columns, down, across)
    elif word is u32:
        return _words_u32(<char*>data, rows, columns, down, across)
    elif word is u64:
        return _words_u64(<char*>data, rows, columns, down, across)
    else:
        return _words_u128(<char*>data, rows, columns, down, across)


cdef inline number[:, ::1] numbers(
    number* data, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t down
) noexcept nogil:
    """Dense rows that lie `down` bytes apart."""
    if number is i8:
        return _rows_i8(data, rows, columns, down, 1)
    elif number is i16:
        return _rows_i16(data, rows, columns, down, 2)
    elif number is i32:
        return _rows_i32(data, rows, columns, down, 4)
    elif number is i64:
        return _rows_i64(data, rows, columns, down, 8)
    elif number is u8:
        return _rows_u8(data, rows, columns, down, 1)
    elif number is u16:
        return _rows_u16(data, rows, columns, down, 2)
    elif number is u32:
        return _rows_u32(data, rows, columns, down, 4)
    elif number is u64:
        return _rows_u64(data, rows, columns, down, 8)
    elif number is f32:
        return _rows_f32(data, rows, columns, down, 4)
    else:
        return _rows_f64(data, rows, columns, down, 8)
