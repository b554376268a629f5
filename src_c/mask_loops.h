/* The loops over the words of a condition, written once over the vector steps on 64 elements:
 * copy_word, blend_word, compress_word and expand_word. Runs are dense or constant. */

/* A uniform word reads one side only, and in place it touches nothing. */
PX_INLINE void blend_or_copy(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    if ((width == 1 && out != x) || word + 1 > 1)
        blend_word(out, word, x, y, width);
    else if ((word ? x : y) != out)
        copy_word(out, word ? x : y, width);
}

PX_INLINE void blend_words(char *out, px_bits chosen, px_run x, px_run y, size_t width) {
    for (ptrdiff_t i = 0; i < chosen.n; i += 64, out += 64 * width) {
        const char *a = x.data + i * x.stride, *b = y.data + i * y.stride;
        if (i + 64 <= chosen.n)
            blend_or_copy(out, *chosen.words++, a, b, width);
        else
            blend_tail(out, *chosen.words, a, b, chosen.n - i, width);
    }
}

/* Reading the condition amid the operands beats packing a block first: on Zen 3 by 5% for elements
 * of 4 bytes, and by 15 to 25% for those of 1. */
PX_INLINE void blend_bytes(char *out, const char *bytes, px_run x, px_run y, size_t n,
                           size_t width) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)n; i += 64, out += 64 * width)
        blend_or_copy(out, pack_word(bytes + i, PX_ONES, 1), x.data + i * x.stride,
                      y.data + i * y.stride, width);
}

/* Masked steps are as fast as a copy, and asking costs them 30 to 60% at 99 set bits in 100. */
PX_INLINE bool is_copied(uint64_t word) {
    return !HAS_MASKED_STEPS && word == PX_ONES;
}

PX_INLINE void compress_words(char *out, px_bits chosen, const char *source, size_t width) {
    size_t left = chosen.count * width;
    for (size_t i = 0; left; i += 64, source += 64 * width) {
        uint64_t word = px_word_at(chosen.words, i, chosen.n);
        size_t bytes = popcount(word) * width;
        if (is_copied(word))
            copy_word(out, source, width);
        else if (bytes + OVERRUN_BYTES > left)
            compress_tail(out, word, source, width);
        else if (word)
            compress_word(out, word, source, width);
        out += bytes;
        left -= bytes;
    }
}

PX_INLINE void expand_words(char *out, px_bits chosen, const char *source, px_run background,
                            size_t width) {
    size_t left = chosen.count * width;
    for (ptrdiff_t i = 0; i < chosen.n; i += 64, out += 64 * width) {
        const char *behind = background.data + i * background.stride;
        uint64_t word = px_word_at(chosen.words, i, chosen.n);
        size_t bytes = popcount(word) * width;
        if (is_copied(word) || (!word && i + 64 <= chosen.n))
            copy_word(out, word ? source : behind, width);
        else if (bytes + OVERRUN_BYTES <= left)
            expand_word(out, word, source, behind, width);
        else
            expand_tail(out, word, source, behind, px_min(chosen.n - i, 64), width);
        source += bytes;
        left -= bytes;
    }
}
