/* The table's steps under a condition: dense runs by vectors, and any others as rows. */

#ifdef OWN_KERNELS
#include "mask_loops.h"
#define HAS_VECTORS true
/* Calls a loop with `width`, which is a constant. */
#define BY_VECTORS(loop, ...)                                                                      \
    (width == 1   ? loop(__VA_ARGS__, 1)                                                           \
     : width == 2 ? loop(__VA_ARGS__, 2)                                                           \
     : width == 4 ? loop(__VA_ARGS__, 4)                                                           \
     : width == 8 ? loop(__VA_ARGS__, 8)                                                           \
                  : loop(__VA_ARGS__, 16))

static void blend_by_bytes(char *out, const char *bytes, px_run x, px_run y, size_t n,
                           size_t width) {
    BY_VECTORS(blend_bytes, out, bytes, x, y, n);
}
#else
#define HAS_VECTORS false
#define BY_VECTORS(loop, ...) ((void)0)
#endif

PX_INLINE bool is_dense(px_run run, size_t width) {
    return px_is_vector_width(width) && run.stride == (ptrdiff_t)width;
}

PX_INLINE bool is_dense_or_constant(px_run run, size_t width) {
    return !run.stride || is_dense(run, width);
}

/* All of it, or its whole words if the caller does the rest. */
PX_INLINE px_bits for_vectors(px_bits chosen, bool leaves_rest) {
    const ptrdiff_t rest = leaves_rest ? chosen.n % 64 : 0, n = chosen.n - rest;
    return (px_bits){chosen.words, n, chosen.count - count_bits(chosen.words + n / 64, rest)};
}

/* The background, and the selected places over it. Short rows of it are faster to copy all. */
static void overlay(px_run out, px_bits chosen, side source, px_run background, size_t width) {
    const ptrdiff_t dense = (ptrdiff_t)width;
    const bool is_in_place = out.data == background.data;
    const bool is_whole = !is_in_place && out.data != source.data && out.stride == dense &&
                          (width < WIDE_ROW || px_is_sparse(chosen.count, chosen.n));
    if (is_whole && background.stride == dense)
        copy_row(out.data, background.data, chosen.n * width, BY_MEMCPY);
    else if (is_whole && !background.stride && chosen.n)
        px_repeat(out.data, background.data, width, chosen.n * width);
    else if (!is_in_place)
        move_selected(by_place(out), by_place(background), chosen, PX_ONES, width);
    if (out.data != source.data && chosen.count)
        move_selected(by_place(out), source, chosen, 0, width);
}

/* Each step `visits` only the selected places if it works in place, on rows, or on few of them. */

static ptrdiff_t blend(px_run out, px_bits chosen, px_run x, px_run y, size_t width,
                       bool leaves_rest) {
    const bool are_dense = is_dense(out, width) && is_dense_or_constant(y, width);
    const bool visits = out.data == y.data || !px_is_vector_width(width) ||
                        (are_dense && px_is_sparse(chosen.count, chosen.n) && out.data != x.data);
    if (HAS_VECTORS && !visits && are_dense && is_dense_or_constant(x, width)) {
        chosen = for_vectors(chosen, leaves_rest);
        BY_VECTORS(blend_words, out.data, chosen, x, y);
    } else if (visits || !leaves_rest) {
        overlay(out, chosen, by_place(x), y, width);
    } else {
        return 0;
    }
    return chosen.n;
}

static px_done compress(px_run out, px_bits chosen, px_run source, size_t width, bool leaves_rest) {
    const bool visits = px_is_sparse(chosen.count, chosen.n) || !px_is_vector_width(width);
    if (HAS_VECTORS && !visits && is_dense(out, width) && is_dense(source, width)) {
        chosen = for_vectors(chosen, leaves_rest);
        BY_VECTORS(compress_words, out.data, chosen, source.data);
    } else if (visits || !leaves_rest) {
        move_selected(by_rank(out), by_place(source), chosen, 0, width);
    } else {
        return (px_done){0, 0};
    }
    return (px_done){chosen.n, chosen.count};
}

static px_done expand(px_run out, px_bits chosen, px_run source, px_run background, size_t width,
                      bool leaves_rest) {
    const bool are_dense = is_dense(out, width) && is_dense_or_constant(background, width);
    const bool visits = out.data == background.data || !px_is_vector_width(width) ||
                        (are_dense && px_is_sparse(chosen.count, chosen.n));
    if (HAS_VECTORS && !visits && are_dense && is_dense(source, width)) {
        chosen = for_vectors(chosen, leaves_rest);
        BY_VECTORS(expand_words, out.data, chosen, source.data, background);
    } else if (visits || !leaves_rest) {
        overlay(out, chosen, by_rank(source), background, width);
    } else {
        return (px_done){0, 0};
    }
    return (px_done){chosen.n, chosen.count};
}
