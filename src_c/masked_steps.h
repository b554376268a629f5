/* The table's steps under a condition: whole words by vectors, and the rest as rows. */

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
    return HAS_VECTORS && px_is_vector_width(width) && run.stride == (ptrdiff_t)width;
}

PX_INLINE bool is_dense_or_constant(px_run run, size_t width) {
    return !run.stride || is_dense(run, width);
}

PX_INLINE px_run after(px_run run, ptrdiff_t n) {
    return (px_run){run.data + n * run.stride, run.stride};
}

/* Cuts the whole words off the front of `rest`, or nothing unless vectors `apply`. */
PX_INLINE px_bits whole_words(px_bits *rest, bool apply) {
    const px_bits all = *rest;
    const ptrdiff_t n = apply ? all.n - all.n % 64 : 0;
    if (n)
        *rest = (px_bits){all.words + n / 64, all.n - n, count_bits(all.words + n / 64, all.n - n)};
    return (px_bits){all.words, n, all.count - rest->count};
}

/* Whether `out` holds the background, so that only selected places remain. Where those are few, it
 * pays to make it so. */
PX_INLINE bool holds_background(px_run out, px_bits chosen, px_run background, size_t width) {
    if (out.data == background.data)
        return true;
    if (!is_sparse(chosen) || !is_dense(out, width) || !is_dense_or_constant(background, width))
        return false;
    for (ptrdiff_t i = 0, n = background.stride ? chosen.n : 64; i < chosen.n; i += n)
        memcpy(after(out, i).data, background.data, px_min(n, chosen.n - i) * width);
    return true;
}

static ptrdiff_t blend(px_run out, px_bits chosen, px_run x, px_run y, size_t width,
                       bool leaves_rest) {
    const bool spares_x = x.stride && x.data != out.data;
    if ((spares_x || out.data == y.data) && holds_background(out, chosen, y, width)) {
        if (x.data != out.data)
            move_selected(by_place(out), by_place(x), chosen, 0, width);
        return chosen.n;
    }
    const px_bits words =
        whole_words(&chosen, is_dense(out, width) && is_dense_or_constant(x, width) &&
                                 is_dense_or_constant(y, width));
    if (words.n)
        BY_VECTORS(blend_words, out.data, words, x, y);
    if (!chosen.n || (leaves_rest && px_is_vector_width(width)))
        return words.n;
    const side rest = by_place(after(out, words.n));
    if (x.data != out.data)
        move_selected(rest, by_place(after(x, words.n)), chosen, 0, width);
    move_selected(rest, by_place(after(y, words.n)), chosen, PX_ONES, width);
    return words.n + chosen.n;
}

static px_done compress(px_run out, px_bits chosen, px_run source, size_t width, bool leaves_rest) {
    const bool visits = is_sparse(chosen) || !px_is_vector_width(width);
    const px_bits words =
        whole_words(&chosen, !visits && is_dense(out, width) && is_dense(source, width));
    if (words.n)
        BY_VECTORS(compress_words, out.data, words, source.data);
    if (!chosen.n || (leaves_rest && !visits))
        return (px_done){words.n, words.count};
    move_selected(by_rank(after(out, words.count)), by_place(after(source, words.n)), chosen, 0,
                  width);
    return (px_done){words.n + chosen.n, words.count + chosen.count};
}

static px_done expand(px_run out, px_bits chosen, px_run source, px_run background, size_t width,
                      bool leaves_rest) {
    if (holds_background(out, chosen, background, width)) {
        move_selected(by_place(out), by_rank(source), chosen, 0, width);
        return (px_done){chosen.n, chosen.count};
    }
    const px_bits words = whole_words(&chosen, is_dense(out, width) && is_dense(source, width) &&
                                                   is_dense_or_constant(background, width));
    if (words.n)
        BY_VECTORS(expand_words, out.data, words, source.data, background);
    if (!chosen.n || (leaves_rest && px_is_vector_width(width)))
        return (px_done){words.n, words.count};
    const side rest = by_place(after(out, words.n));
    move_selected(rest, by_rank(after(source, words.count)), chosen, 0, width);
    move_selected(rest, by_place(after(background, words.n)), chosen, PX_ONES, width);
    return (px_done){words.n + chosen.n, words.count + chosen.count};
}
