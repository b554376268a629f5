/* The kernels: loops over pointers and counts, in one table per instruction set.
 *
 * A kernel touches only the bytes that its arguments describe, at any alignment. Bits lie least
 * first in 64-bit words; those beyond `n` in the last word are ignored. A slot with five entries
 * is indexed by px_width_index: elements of 1, 2, 4, 8 and 16 bytes.
 */
#ifndef PX_KERNELS_H
#define PX_KERNELS_H

#include "portable.h"

/* Elements that lie `stride` bytes apart. With a stride of 0 they are all the first one, of which a
 * vector step reads 64 copies. */
typedef struct {
    char *data;
    ptrdiff_t stride;
} px_run;

/* A condition on n places, which selects `count` of them. `blend` only asks whether they are few,
 * so its caller may give n rather than count them. */
typedef struct {
    const uint64_t *words;
    ptrdiff_t n, count;
} px_bits;

/* How far a step got: over so many places, of which so many are selected. */
typedef struct {
    ptrdiff_t places, selected;
} px_done;

/* Below one selected place in this many, visiting those beats shuffling every element, and most
 * cache lines need not be read. */
#define PX_SPARSE 32

PX_INLINE bool px_is_sparse(ptrdiff_t count, ptrdiff_t n) {
    return count < n / PX_SPARSE;
}

/* The sizes of element that vectors take. Any other is a row of bytes. */
PX_INLINE bool px_is_vector_width(size_t width) {
    return width && width <= 16 && !(width & (width - 1));
}

typedef enum { PX_LESS, PX_AT_MOST, PX_EQUAL, PX_UNEQUAL } px_relation;
typedef enum { PX_SIGNED, PX_UNSIGNED, PX_FLOAT } px_numbers;

/* What a sum adds. Totals are wrapping 64-bit integers, double or long double; those of durations
 * are px_wide, and those of PX_BYTE are bytes. */
// clang-format off
typedef enum {
    PX_I8, PX_I16, PX_I32, PX_U8, PX_U16, PX_U32, PX_U64, PX_TIME, PX_WIDE, PX_F32, PX_F64, PX_LONG,
    PX_BYTE, PX_TERMS
} px_term;
// clang-format on

/* An integer of 128 bits, which no sum of durations overflows. NaT has a `high` of INT64_MIN. */
typedef struct {
    uint64_t low;
    int64_t high;
} px_wide;

/* What a reduction that skips NaN does with the other values. Squares are those of the deviations
 * from a mean, and narrow ones are taken in float. */
typedef enum { PX_SUM, PX_SQUARES, PX_NARROW_SQUARES, PX_MIN, PX_MAX } px_fold;

/* For each result of one: its total and mean in the values' type, and how many are not NaN. */
typedef struct {
    void *totals, *means;
    double *counts;
} px_slices;

/* So much of a row that will be read is asked for ahead, and the hardware follows the rest. */
#define PX_ROW_START 1024

/* The flat indices that `unravel` takes are below this. */
#define PX_UNRAVEL_LIMIT 16384

/* The most pieces that `weave` takes. Each costs a shuffle for every vector of the whole. */
#define PX_MAX_WOVEN 4

typedef struct {
    const char *name;

    ptrdiff_t (*count)(const uint64_t *bits, size_t n);

    /* An element is true if it shares a bit with `significant`, a pattern that repeats every
     * 8 bytes. Clears the rest of the last word. */
    void (*pack[5])(uint64_t *bits, const char *source, size_t n, uint64_t significant);

    /* `count` is the number of set bits. */
    void (*indices)(int64_t *out, const uint64_t *bits, int64_t first, size_t count, size_t n);

    /* Adds `start` (below `length`) to each flat index and divides by `length`. The remainder
     * goes to `coordinates`, and the quotient replaces the index. */
    void (*unravel)(int64_t *coordinates, int64_t *flat, int64_t start, int64_t length, size_t n);

    /* n rows of any size. */
    void (*copy_rows)(px_run out, px_run source, size_t row_bytes, size_t n);

    /* The steps under a condition, for any width and strides. With `leaves_rest`, the caller's own
     * loop does what vectors cannot: a last word that is not whole, strides, or all without
     * vectors. Rows of other widths are never left.
     *
     * `out` may be exactly x, y or `background`. If it is one of the last two, only selected places
     * are stored, since other threads may be writing to the rest. */
    ptrdiff_t (*blend)(px_run out, px_bits chosen, px_run x, px_run y, size_t width,
                       bool leaves_rest);
    px_done (*compress)(px_run out, px_bits chosen, px_run source, size_t width, bool leaves_rest);
    px_done (*expand)(px_run out, px_bits chosen, px_run source, px_run background, size_t width,
                      bool leaves_rest);

    /* Adds dense rows, `stride` bytes apart, to aligned totals that lie `down` bytes apart: a total
     * for each column if `across`, else one. The order of the additions is the same in each table.
     * A call has at most 16384 terms for one integer total, and asks for the memory `ahead` bytes
     * from each term.
     */
    void (*add[PX_TERMS])(char *totals, ptrdiff_t down, int across, const char *terms,
                          ptrdiff_t stride, size_t rows, size_t columns, ptrdiff_t ahead);

    /* Folds dense rows of n floats or doubles, `stride` bytes apart, in NumPy's order: into a slice
     * for each column if `across`, else for each row. Squares are not counted. */
    void (*fold[2])(px_fold fold, px_slices to, bool across, const char *x, ptrdiff_t stride,
                    size_t rows, size_t n);

    /* Safe casts of n numbers. For each target (int16, int32, int64, float, double and their two
     * complex types) the sources are int8 to int64, uint8 to uint64, float, double and bool.
     * `out` may be exactly `source`. */
    void (*widen[7 * 11])(char *out, const char *source, size_t n);

    /* Reverses each `unit` of 2, 4 or 8 bytes. `out` may be exactly `source`. */
    void (*swap)(char *out, const char *source, size_t unit, size_t bytes);

    /* The rest are vector steps. Where one is NULL, the caller's own loop does the work. */

    /* As `blend` of whole words and dense runs, for a condition with a byte for each place. */
    void (*blend_by_bytes)(char *out, const char *bytes, px_run x, px_run y, size_t n,
                           size_t width);

    /* Between k dense columns of n elements and n rows of k elements, `stride` bytes apart. */
    void (*interleave[5])(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n);
    void (*deinterleave[5])(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n);

    /* Whole words of bits from integers of 1 to 8 bytes, or floats of 4 or 8. */
    void (*compare)(uint64_t *bits, px_run a, px_run b, size_t words, px_relation relation,
                    px_numbers numbers, size_t width);

    /* Makes elements dense that lie `stride` bytes apart, two or more of them to 16 bytes. It also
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
