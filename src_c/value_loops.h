/* Plain loops that the compiler vectorises for each instruction set: adding, and swapping bytes. */

/* Independent partial sums of a row hide the latency of an addition. */
#define PARTIALS 16

#define PLUS(a, b) ((a) + (b))
#define PLUS_TIME(a, b)                                                                            \
    ((a) == INT64_MIN || (b) == INT64_MIN ? INT64_MIN : (int64_t)((uint64_t)(a) + (uint64_t)(b)))

#define DEFINE_ADD(name, Term, Total, plus)                                                        \
    PX_INLINE Total name##_at(const char *terms, size_t i) {                                       \
        Term term;                                                                                 \
        memcpy(&term, terms + i * sizeof term, sizeof term);                                       \
        return (Total)term;                                                                        \
    }                                                                                              \
    PX_INLINE Total name##_plus(Total a, Total b) {                                                \
        return plus(a, b);                                                                         \
    }                                                                                              \
    PX_INLINE Total name##_pair(const char *terms, ptrdiff_t stride, size_t i) {                   \
        return name##_plus(name##_at(terms, i), name##_at(terms + stride, i));                     \
    }                                                                                              \
    PX_INLINE Total name##_row(const char *terms, size_t n) {                                      \
        Total partial[PARTIALS] = {0}, total = 0;                                                  \
        size_t i = 0;                                                                              \
        for (; i + PARTIALS <= n; i += PARTIALS)                                                   \
            for (size_t lane = 0; lane < PARTIALS; lane++)                                         \
                partial[lane] = name##_plus(partial[lane], name##_at(terms, i + lane));            \
        for (size_t lane = 0; i && lane < PARTIALS; lane++)                                        \
            total = name##_plus(total, partial[lane]);                                             \
        for (; i < n; i++)                                                                         \
            total = name##_plus(total, name##_at(terms, i));                                       \
        return total;                                                                              \
    }                                                                                              \
    static void name(char *totals, ptrdiff_t down, int across, const char *terms,                  \
                     ptrdiff_t stride, size_t rows, size_t columns) {                              \
        for (size_t row = 0; row < rows; row++) {                                                  \
            Total *restrict out = (Total *)(totals + (ptrdiff_t)row * down);                       \
            const char *own = terms + (ptrdiff_t)row * stride;                                     \
            if (!across) {                                                                         \
                *out = name##_plus(*out, name##_row(own, columns));                                \
            } else if (!down && row + 4 <= rows) {                                                 \
                for (size_t i = 0; i < columns; i++)                                               \
                    out[i] = name##_plus(out[i],                                                   \
                                         name##_plus(name##_pair(own, stride, i),                  \
                                                     name##_pair(own + 2 * stride, stride, i)));   \
                row += 3;                                                                          \
            } else {                                                                               \
                for (size_t i = 0; i < columns; i++)                                               \
                    out[i] = name##_plus(out[i], name##_at(own, i));                               \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_ADD(add_i8, int8_t, uint64_t, PLUS)
DEFINE_ADD(add_i16, int16_t, uint64_t, PLUS)
DEFINE_ADD(add_i32, int32_t, uint64_t, PLUS)
DEFINE_ADD(add_u8, uint8_t, uint64_t, PLUS)
DEFINE_ADD(add_u16, uint16_t, uint64_t, PLUS)
DEFINE_ADD(add_u32, uint32_t, uint64_t, PLUS)
DEFINE_ADD(add_u64, uint64_t, uint64_t, PLUS)
DEFINE_ADD(add_time, int64_t, int64_t, PLUS_TIME)
DEFINE_ADD(add_f32, float, double, PLUS)
DEFINE_ADD(add_f64, double, double, PLUS)
DEFINE_ADD(add_long, long double, long double, PLUS)
#define ADDERS                                                                                     \
    {add_i8,  add_i16,  add_i32, add_u8,  add_u16, add_u32,                                        \
     add_u64, add_time, add_f32, add_f64, add_long}

PX_INLINE void swap_run(char *out, const char *source, size_t unit, size_t bytes) {
    char own[32], swapped[32];
    memcpy(own, source, bytes);
    for (size_t i = 0; i < bytes; i += unit) {
        PX_UNROLL
        for (size_t j = 0; j < unit; j++)
            swapped[i + j] = own[i + unit - 1 - j];
    }
    memcpy(out, swapped, bytes);
}

PX_INLINE void swap_units(char *out, const char *source, size_t unit, size_t bytes) {
    size_t at = 0;
    for (; at + 32 <= bytes; at += 32)
        swap_run(out + at, source + at, unit, 32);
    for (; at < bytes; at += unit)
        swap_run(out + at, source + at, unit, unit);
}

static void swap(char *out, const char *source, size_t unit, size_t bytes) {
    if (unit == 2)
        swap_units(out, source, 2, bytes);
    else if (unit == 4)
        swap_units(out, source, 4, bytes);
    else
        swap_units(out, source, 8, bytes);
}
