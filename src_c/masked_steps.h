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
    return px_is_vector_width(width) && run.stride == (ptrdiff_t)width;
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
    const ptrdiff_t n = HAS_VECTORS && apply ? all.n - all.n % 64 : 0;
    if (n)
        *rest = (px_bits){all.words + n / 64, all.n - n, count_bits(all.words + n / 64, all.n - n)};
    return (px_bits){all.words, n, all.count - rest->count};
}

/* The background, and the selected places over it. A dense background is faster to copy whole. */
static void overlay(px_run out, px_bits chosen, side source, px_run background, size_t width) {
    const bool is_whole =
        out.data != source.data && is_dense(out, width) && is_dense_or_constant(background, width);
    if (out.data != background.data && !is_whole)
        move_selected(by_place(out), by_place(background), chosen, PX_ONES, width);
    else if (out.data != background.data)
        for (ptrdiff_t i = 0, n = background.stride ? chosen.n : 64; i < chosen.n; i += n)
            memcpy(after(out, i).data, background.data, px_min(n, chosen.n - i) * width);
    if (out.data != source.data)
        move_selected(by_place(out), source, chosen, 0, width);
}

/* Whether only the selected places are to be visited, and so vectors and typed loops do nothing. */
PX_INLINE bool visits(px_run out, px_bits chosen, px_run source, px_run background, size_t width) {
    return out.data == background.data || !px_is_vector_width(width) ||
           (chosen.count && is_sparse(chosen) && out.data != source.data && is_dense(out, width) &&
            is_dense_or_constant(background, width));
}

static ptrdiff_t blend(px_run out, px_bits chosen, px_run x, px_run y, size_t width,
                       bool leaves_rest) {
    const bool are_dense =
        is_dense(out, width) && is_dense_or_constant(x, width) && is_dense_or_constant(y, width);
    const bool is_visited = visits(out, chosen, x, y, width);
    const px_bits words = whole_words(&chosen, are_dense && !is_visited);
    if (words.n)
        BY_VECTORS(blend_words, out.data, words, x, y);
    if (!chosen.n || (leaves_rest && !is_visited))
        return words.n;
    overlay(after(out, words.n), chosen, by_place(after(x, words.n)), after(y, words.n), width);
    return words.n + chosen.n;
}

static px_done compress(px_run out, px_bits chosen, px_run source, size_t width, bool leaves_rest) {
    const bool is_visited = is_sparse(chosen) || !px_is_vector_width(width);
    const px_bits words =
        whole_words(&chosen, !is_visited && is_dense(out, width) && is_dense(source, width));
    if (words.n)
        BY_VECTORS(compress_words, out.data, words, source.data);
    if (!chosen.n || (leaves_rest && !is_visited))
        return (px_done){words.n, words.count};
    move_selected(by_rank(after(out, words.count)), by_place(after(source, words.n)), chosen, 0,
                  width);
    return (px_done){words.n + chosen.n, words.count + chosen.count};
}

static px_done expand(px_run out, px_bits chosen, px_run source, px_run background, size_t width,
                      bool leaves_rest) {
    const bool are_dense =
        is_dense(out, width) && is_dense(source, width) && is_dense_or_constant(background, width);
    const bool is_visited = visits(out, chosen, source, background, width);
    const px_bits words = whole_words(&chosen, are_dense && !is_visited);
    if (words.n)
        BY_VECTORS(expand_words, out.data, words, source.data, background);
    if (!chosen.n || (leaves_rest && !is_visited))
        return (px_done){words.n, words.count};
    overlay(after(out, words.n), chosen, by_rank(after(source, words.count)),
            after(background, words.n), width);
    return (px_done){words.n + chosen.n, words.count + chosen.count};
}
