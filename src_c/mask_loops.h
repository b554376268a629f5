/* The kernels that move elements under a mask, written once over the vector steps on 64 elements:
 * copy_word, blend_word, compress_word and expand_word. */

/* A uniform word reads one side only, and in place it touches nothing. */
PX_INLINE void blend_or_copy(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    if ((width == 1 && out != x && out != y) || word + 1 > 1)
        blend_word(out, word, x, y, width);
    else if ((word ? x : y) != out)
        copy_word(out, word ? x : y, width);
}

PX_INLINE void blend(char *out, const uint64_t *bits, px_operand x, px_operand y, size_t n,
                     size_t width) {
    for (; n >= 64; n -= 64, bits++, out += 64 * width, x.data += x.step, y.data += y.step)
        blend_or_copy(out, *bits, x.data, y.data, width);
    if (n)
        blend_tail(out, *bits, x.data, y.data, n, width);
}

/* Reading the condition amid the operands beats packing a block first: on Zen 3 by 5% for elements
 * of 4 bytes, and by 15 to 25% for those of 1. */
PX_INLINE void blend_by_bytes(char *out, const char *bytes, px_operand x, px_operand y, size_t n,
                              size_t width) {
    for (; n >= 64; n -= 64, bytes += 64, out += 64 * width, x.data += x.step, y.data += y.step)
        blend_or_copy(out, pack_word(bytes, PX_ONES, 1), x.data, y.data, width);
    if (n)
        blend_tail(out, pack_tail(bytes, n, PX_ONES, 1), x.data, y.data, n, width);
}

/* Masked steps are as fast as a copy, and asking costs them 30 to 60% at 99 set bits in 100. */
PX_INLINE bool is_copied(uint64_t word) {
    return !HAS_MASKED_STEPS && word == PX_ONES;
}

PX_INLINE void compress_sparse(char *out, const uint64_t *bits, const char *source, size_t n,
                               size_t width) {
    batch_places places;
    for (size_t first = 0; first < n; first += BATCH) {
        size_t found = list_places(places, bits + first / 64, n - first);
        for (size_t i = 0; i < found; i++)
            px_prefetch(source, (ptrdiff_t)((first + places[i]) * width));
        for (size_t i = 0; i < found; i++, out += width)
            memcpy(out, source + (first + places[i]) * width, width);
    }
}

PX_INLINE void compress(char *out, const uint64_t *bits, const char *source, size_t count, size_t n,
                        size_t width) {
    size_t i = 0, left = count * width;
    if (count * SPARSE < n) {
        compress_sparse(out, bits, source, n, width);
        return;
    }
    for (; i + 64 <= n; i += 64) {
        uint64_t word = bits[i / 64];
        size_t bytes = popcount(word) * width;
        if (is_copied(word))
            copy_word(out, source + i * width, width);
        else if (bytes + OVERRUN_BYTES > left)
            break;
        else if (word)
            compress_word(out, word, source + i * width, width);
        out += bytes;
        left -= bytes;
    }
    for (; left; i += 64) {
        uint64_t word = px_word_at(bits, i, n);
        compress_tail(out, word, source + i * width, width);
        out += popcount(word) * width;
        left -= popcount(word) * width;
    }
}

/* In place, this leaves most cache lines alone. */
PX_INLINE void expand_sparse(char *out, const uint64_t *bits, const char *source,
                             px_operand background, size_t n, size_t width) {
    batch_places places;
    for (size_t first = 0; first < n; first += BATCH) {
        size_t i = first, end = out == background.data ? first : px_min(first + BATCH, n);
        for (; i + 64 <= end; i += 64)
            copy_word(out + i * width, background.data + i / 64 * background.step, width);
        if (i < end)
            memcpy(out + i * width, background.data + i / 64 * background.step, (end - i) * width);
        size_t found = list_places(places, bits + first / 64, n - first);
        for (i = 0; i < found; i++, source += width)
            memcpy(out + (first + places[i]) * width, source, width);
    }
}

PX_INLINE void expand(char *out, const uint64_t *bits, const char *source, px_operand background,
                      size_t count, size_t n, size_t width) {
    size_t left = count * width;
    if (count * SPARSE < n) {
        expand_sparse(out, bits, source, background, n, width);
        return;
    }
    for (; n >= 64; n -= 64, bits++, out += 64 * width, background.data += background.step) {
        uint64_t word = *bits;
        size_t bytes = popcount(word) * width;
        if (is_copied(word))
            copy_word(out, source, width);
        else if (word && bytes + OVERRUN_BYTES <= left)
            expand_word(out, word, source, background.data, width);
        else if (word)
            expand_tail(out, word, source, background.data, 64, width);
        else if (out != background.data)
            copy_word(out, background.data, width);
        source += bytes;
        left -= bytes;
    }
    if (n)
        expand_tail(out, *bits & px_low_bits(n), source, background.data, n, width);
}
