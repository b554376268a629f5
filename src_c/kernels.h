/* The kernels: loops over pointers and counts, in one table per instruction set.
 *
 * A kernel touches only the bytes that its arguments describe, at any alignment. Bits lie least
 * first in 64-bit words; those beyond `n` in the last word are ignored. A slot with five entries
 * is indexed by px_width_index: elements of 1, 2, 4, 8 and 16 bytes.
 */
#ifndef PX_KERNELS_H
#define PX_KERNELS_H

#include "portable.h"

/* Elements that lie `step` bytes further for each 64 of them. A step of 0 repeats the first 64. */
typedef struct {
    const char *data;
    size_t step;
} px_operand;

typedef enum { PX_LESS, PX_AT_MOST, PX_EQUAL, PX_UNEQUAL } px_relation;
typedef enum { PX_SIGNED, PX_UNSIGNED, PX_FLOAT } px_numbers;

/* What a sum adds. Totals are wrapping 64-bit integers, timedelta64, double or long double; only
 * those of PX_BYTE are bytes. */
// clang-format off
typedef enum {
    PX_I8, PX_I16, PX_I32, PX_U8, PX_U16, PX_U32, PX_U64, PX_TIME, PX_F32, PX_F64, PX_LONG, PX_BYTE,
    PX_TERMS
} px_term;
// clang-format on

/* The flat indices that `unravel` takes are below this. */
#define PX_UNRAVEL_LIMIT 16384

/* The most pieces that `weave` takes. Each costs a shuffle for every vector of the whole. */
#define PX_MAX_WOVEN 4

typedef struct {
    const char *name;

    size_t (*count)(const uint64_t *bits, size_t n);

    /* An element is true if it shares a bit with `significant`, a pattern that repeats every
     * 8 bytes. Clears the rest of the last word. */
    void (*pack[5])(uint64_t *bits, const char *source, size_t n, uint64_t significant);

    /* `count` is the number of set bits. */
    void (*indices)(int64_t *out, const uint64_t *bits, int64_t first, size_t count, size_t n);

    /* Adds `start` (below `length`) to each flat index and divides by `length`. The remainder
     * goes to `coordinates`, and the quotient replaces the index. */
    void (*unravel)(int64_t *coordinates, int64_t *flat, int64_t start, int64_t length, size_t n);

    /* Rows of any size: all n of them, or the selected ones into or out of a dense run. */
    void (*copy_rows)(char *out, ptrdiff_t out_stride, const char *source, ptrdiff_t stride,
                      size_t row_bytes, size_t n);
    void (*compress_rows)(char *out, const uint64_t *bits, const char *source, ptrdiff_t stride,
                          size_t row_bytes, size_t n);
    /* It stores nothing else. `stride` is `row_bytes`, or 0 for 64 equal rows. */
    void (*expand_rows)(char *out, const uint64_t *bits, const char *source, ptrdiff_t stride,
                        size_t row_bytes, size_t n);
    void (*blend_rows)(char *out, const uint64_t *bits, const char *x, const char *y,
                       size_t row_bytes, size_t n);

    /* Adds dense rows, `stride` bytes apart, to aligned totals that lie `down` bytes apart: a total
     * for each column if `across`, else one. The order of the additions is the same in each table.
     * A call has at most 16384 terms for one integer total, and asks for the memory `ahead` bytes
     * from each term.
     */
    void (*add[PX_TERMS])(char *totals, ptrdiff_t down, int across, const char *terms,
                          ptrdiff_t stride, size_t rows, size_t columns, ptrdiff_t ahead);

    /* Reverses each `unit` of 2, 4 or 8 bytes. `out` may be exactly `source`. */
    void (*swap)(char *out, const char *source, size_t unit, size_t bytes);

    /* The rest are vector steps. Where one is NULL, the caller's own loop does the work. */

    /* Picks x where the bit is set, or the byte is not zero. `out` may be exactly x or y. */
    void (*blend[5])(char *out, const uint64_t *bits, px_operand x, px_operand y, size_t n);
    void (*blend_by_bytes[5])(char *out, const char *bytes, px_operand x, px_operand y, size_t n);

    /* In these, `count` is the number of set bits. `out` may be exactly `background`. */
    void (*compress[5])(char *out, const uint64_t *bits, const char *source, size_t count,
                        size_t n);
    void (*expand[5])(char *out, const uint64_t *bits, const char *source, px_operand background,
                      size_t count, size_t n);

    /* Between k dense columns of n elements and n rows of k elements, `stride` bytes apart. */
    void (*interleave[5])(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n);
    void (*deinterleave[5])(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n);

    /* Whole words of bits from integers of 1 to 8 bytes, or floats of 4 or 8. */
    void (*compare)(uint64_t *bits, px_operand a, px_operand b, size_t words, px_relation relation,
                    px_numbers numbers, size_t width);

    /* Makes elements dense that lie `stride` bytes apart, four or more of them to 16 bytes. It also
     * reads the gaps, leaves the last few, and returns how many it took. */
    size_t (*gather)(char *out, const char *source, ptrdiff_t stride, size_t width, size_t n);

    /* A copy whose stores bypass the cache. */
    void (*stream)(char *out, const char *source, size_t bytes);

    /* Between k (2 or more) dense pieces, whose rows have these widths in bytes, and their rows
     * side by side, which take at most `strip_bytes`. It leaves the last few rows, which it may
     * have overwritten, and returns how many it moved. */
    size_t (*weave)(char *rows, char *const *columns, const size_t *widths, size_t k, size_t n,
                    bool to_rows);
    ptrdiff_t strip_bytes;
} px_kernels;

/* Fills `tables` with those that this CPU can run, the portable one first and the best last, and
 * returns their number. Call it once, before any kernel. */
#define PX_MAX_ISAS 3
size_t px_available_kernels(const px_kernels **tables);

/* Set by that call. It picks how loops that only read (packing, counting and comparing) go through
 * memory, which no feature flag tells: on 96 MB, four streams with prefetching are 1.3 times as
 * fast as one plain stream on Ice Lake, and 0.8 times as fast on Zen 4. It never changes a result.
 */
extern bool px_is_intel;

#endif
