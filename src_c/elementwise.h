/* Branch-free steps on up to 64 elements, one at a time: every instruction set's tails. */
#ifndef PX_ELEMENTWISE_H
#define PX_ELEMENTWISE_H

#include "kernels.h"

/* Beyond the cache, four streams read 13% faster than one on Zen 3 and 20% faster on Ice Lake, but
 * 20% slower on Zen 4. Within it they cost up to 15%. */
#ifndef READS_BY_TURNS
#define READS_BY_TURNS true
#endif

/* The order in which a loop that only reads takes its words: four stretches by turns. */
PX_INLINE size_t by_turns(size_t step, size_t words, size_t width) {
    const size_t stretch = READS_BY_TURNS && width >= 4 ? words / 4 : 0;
    return step < stretch * 4 ? step % 4 * stretch + step / 4 : step;
}

/* Such a loop gains another 10% on Ice Lake by asking for a later word. Zen 4 gains nothing. */
PX_INLINE void read_ahead(const char *word, size_t width) {
    if (px_is_intel)
        for (size_t line = 0; line < width; line++)
            PX_PREFETCH(word, 1024 + 64 * line, 1);
}

/* By an index, since compilers turn `bit ? x : y` into a branch. */
PX_INLINE void blend_each(char *out, uint64_t word, const char *x, const char *y, size_t n,
                          size_t width) {
    const char *sides[2] = {y, x};
    for (size_t at = 0; at < n * width; at += width, word >>= 1)
        memmove(out + at, sides[word & 1] + at, width);
}

/* The next three visit only the set bits. */
PX_INLINE void compress_each(char *out, uint64_t word, const char *source, size_t width) {
    for (; word; word &= word - 1, out += width)
        memcpy(out, source + px_lowest(word) * width, width);
}

PX_INLINE void expand_each(char *out, uint64_t word, const char *source, const char *background,
                           size_t n, size_t width) {
    if (out != background)
        memcpy(out, background, n * width);
    for (; word; word &= word - 1, source += width)
        memcpy(out + px_lowest(word) * width, source, width);
}

PX_INLINE void index_each(int64_t *out, uint64_t word, int64_t first) {
    for (; word; word &= word - 1)
        *out++ = first + (int64_t)px_lowest(word);
}

/* Three at a time whether or not the word has them, since a branch for each is often missed. */
PX_INLINE void places_each(uint16_t *out, uint64_t word, size_t first) {
    do {
        for (size_t i = 0; i < 3; i++, word &= word - 1)
            *out++ = (uint16_t)(first + px_lowest(word | (uint64_t)1 << 63));
    } while (word);
}

/* A transpose takes this many rows of one column before the next, to use whole cache lines. */
PX_INLINE size_t band(size_t width) {
    return width < 4 ? 128 / width : 32;
}

/* The hardware follows neither many columns nor rows far apart. So a transpose asks for what comes
 * next, a little with each column. Beyond the cache that is 2 to 3 times as fast, and within it up
 * to a quarter slower. */
typedef struct {
    bool for_rows, for_columns;
    size_t rows_per_column;
} lookahead;

PX_INLINE lookahead plan_lookahead(ptrdiff_t stride, size_t k, size_t n, size_t width) {
    bool for_columns = (k > 16 || k * width >= 64) && n >= band(width);
    bool for_rows = for_columns || (k && n > band(width) && (stride > 128 || stride < -128));
    return (lookahead){for_rows, for_columns, for_rows ? (band(width) - 1) / k + 1 : 0};
}

/* For columns j to `end` of the band that starts at row `first`. */
PX_INLINE void look_ahead(lookahead plan, const char *rows, ptrdiff_t stride, char *const *columns,
                          size_t k, size_t first, size_t j, size_t end, size_t width) {
    const size_t next = first + band(width), share = plan.rows_per_column;
    for (size_t i = j * share; plan.for_rows && i < px_min(end * share, band(width)); i++)
        px_prefetch_run(rows, (ptrdiff_t)(next + i) * stride, k * width);
    for (; plan.for_columns && j < end; j++)
        for (size_t at = 0; at < band(width) * width; at += 64)
            px_prefetch(columns[j], (ptrdiff_t)((next + band(width)) * width + at));
}

PX_INLINE void move(char *row, char *column, size_t bytes, bool to_rows) {
    memcpy(to_rows ? row : column, to_rows ? column : row, bytes);
}

/* An interleave or a deinterleave, from row `first` on. */
PX_INLINE void transpose_each(char *rows, ptrdiff_t stride, char *const *columns, size_t k,
                              size_t first, size_t n, size_t width, bool to_rows) {
    const lookahead plan = plan_lookahead(stride, k, n - first, width);
    for (; first < n; first += band(width)) {
        size_t last = px_min(first + band(width), n);
        for (size_t j = 0; j < k; j++) {
            char *column = columns[j];
            look_ahead(plan, rows, stride, columns, k, first, j, j + 1, width);
            for (size_t i = first; i < last; i++)
                move(rows + (ptrdiff_t)i * stride + j * width, column + i * width, width, to_rows);
        }
    }
}

#endif
