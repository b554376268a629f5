/* Plain loops that the compiler vectorises for each instruction set: adding, and swapping bytes. */

/* Terms are taken so many at a time. Adding reads only the cache, so it asks for the next
 * block meanwhile. */
#define BETWEEN_ASKS 128

/* A row of floats has 16 partial sums, which hide the latency of an addition. */
#define DEFINE_ADD(name, Term, Partial, PARTIALS, Total)                                           \
    PX_INLINE Partial name##_at(const char *terms, size_t i) {                                     \
        Term term;                                                                                 \
        memcpy(&term, terms + i * sizeof term, sizeof term);                                       \
        return (Partial)term;                                                                      \
    }                                                                                              \
    PX_INLINE Total name##_row(const char *terms, size_t n, ptrdiff_t ahead) {                     \
        const size_t step = PARTIALS > 1 ? PARTIALS : BETWEEN_ASKS;                                \
        Partial partial[PARTIALS] = {0};                                                           \
        Total total = 0;                                                                           \
        size_t i = 0;                                                                              \
        for (; i + step <= n; i += step) {                                                         \
            for (size_t at = 0; at < step * sizeof(Term); at += 64)                                \
                px_prefetch(terms + i * sizeof(Term) + at, ahead);                                 \
            for (size_t j = 0; j < step; j++)                                                      \
                partial[j % PARTIALS] += name##_at(terms, i + j);                                  \
        }                                                                                          \
        for (size_t lane = 0; i && lane < PARTIALS; lane++)                                        \
            total += (Total)partial[lane];                                                         \
        for (; i < n; i++)                                                                         \
            total += (Total)name##_at(terms, i);                                                   \
        return total;                                                                              \
    }                                                                                              \
    PX_INLINE void name##_rows(Total *restrict out, const char *terms, ptrdiff_t stride,           \
                               size_t rows, size_t first, size_t end) {                            \
        for (size_t i = first; i < end; i++) {                                                     \
            Partial sum = name##_at(terms, i);                                                     \
            for (size_t row = 1; row < rows; row++)                                                \
                sum += name##_at(terms + (ptrdiff_t)row * stride, i);                              \
            out[i] += (Total)sum;                                                                  \
        }                                                                                          \
    }                                                                                              \
    static void name(char *totals, ptrdiff_t down, int across, const char *terms,                  \
                     ptrdiff_t stride, size_t rows, size_t columns, ptrdiff_t ahead) {             \
        for (size_t row = 0, count; row < rows; row += count) {                                    \
            Total *out = (Total *)(totals + (ptrdiff_t)row * down);                                \
            const char *own = terms + (ptrdiff_t)row * stride;                                     \
            count = across && !down && row + 4 <= rows ? 4 : 1;                                    \
            if (!across)                                                                           \
                *out += name##_row(own, columns, ahead);                                           \
            for (size_t i = 0, end; across && i < columns; i = end) {                              \
                end = px_min(i + BETWEEN_ASKS, columns);                                           \
                for (size_t line = 0; ahead && line < count; line++)                               \
                    px_prefetch_run(own + (ptrdiff_t)line * stride + i * sizeof(Term), ahead,      \
                                    (end - i) * sizeof(Term));                                     \
                count == 4 ? name##_rows(out, own, stride, 4, i, end)                              \
                           : name##_rows(out, own, stride, 1, i, end);                             \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_ADD(add_i8, int8_t, int32_t, 1, uint64_t)
DEFINE_ADD(add_i16, int16_t, int32_t, 1, uint64_t)
DEFINE_ADD(add_i32, int32_t, int64_t, 1, uint64_t)
DEFINE_ADD(add_u8, uint8_t, uint32_t, 1, uint64_t)
DEFINE_ADD(add_u16, uint16_t, uint32_t, 1, uint64_t)
DEFINE_ADD(add_u32, uint32_t, uint64_t, 1, uint64_t)
DEFINE_ADD(add_u64, uint64_t, uint64_t, 1, uint64_t)
DEFINE_ADD(add_f32, float, double, 16, double)
DEFINE_ADD(add_f64, double, double, 16, double)
DEFINE_ADD(add_long, long double, long double, 1, long double)
DEFINE_ADD(add_byte, uint8_t, uint8_t, 1, uint8_t)

PX_INLINE px_wide wide_sum(px_wide total, const char *terms, size_t n, size_t width) {
    bool is_nat = total.high == INT64_MIN;
    for (size_t i = 0; i < n; i++) {
        int64_t halves[2];
        memcpy(halves, terms + i * width, width);
        is_nat |= halves[width == 16] == INT64_MIN;
        total.low += (uint64_t)halves[0];
        uint64_t high = (uint64_t)(width == 16 ? halves[1] : -(halves[0] < 0));
        total.high = (int64_t)((uint64_t)total.high + high + (total.low < (uint64_t)halves[0]));
    }
    return (px_wide){total.low, is_nat ? INT64_MIN : total.high};
}

#define DEFINE_ADD_WIDE(name, width)                                                               \
    static void name(char *totals, ptrdiff_t down, int across, const char *terms,                  \
                     ptrdiff_t stride, size_t rows, size_t columns, ptrdiff_t ahead) {             \
        (void)ahead;                                                                               \
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {                                    \
            px_wide *out = (px_wide *)(totals + row * down);                                       \
            for (size_t i = 0, n = across ? 1 : columns; i < columns; i += n)                      \
                out[i] = wide_sum(out[i], terms + row * stride + i * width, n, width);             \
        }                                                                                          \
    }
DEFINE_ADD_WIDE(add_time, 8)
DEFINE_ADD_WIDE(add_wide, 16)

#define ADDERS                                                                                     \
    {add_i8,   add_i16,  add_i32, add_u8,  add_u16,  add_u32, add_u64,                             \
     add_time, add_wide, add_f32, add_f64, add_long, add_byte}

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
