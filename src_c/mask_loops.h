/* The kernels that follow a mask, written once. The including file defines `popcount` and the
 * steps on 64 elements: copy_word, pack_word, blend_word, compress_word, expand_word, index_word.
 */

/* How far those steps may write (compress, index) or read (expand) past their last element. */
#define OVERRUN_BYTES 64

/* Below one set bit in this many, visiting the set bits beats shuffling every element. */
#define SPARSE 16

static size_t count_bits(const uint64_t *bits, size_t n) {
    size_t count = 0, i = 0;
    for (; i + 4 <= n / 64; i += 4)
        count += popcount(bits[i]) + popcount(bits[i + 1]) + popcount(bits[i + 2]) +
                 popcount(bits[i + 3]);
    for (i *= 64; i < n; i += 64)
        count += popcount(px_word_at(bits, i, n));
    return count;
}

PX_INLINE void pack(uint64_t *bits, const char *source, size_t n, uint64_t significant,
                    size_t width) {
    for (size_t step = 0; step < n / 64; step++) {
        size_t word = width < 4 ? step : px_by_turns(step, n / 64);
        bits[word] = pack_word(source + word * 64 * width, significant, width);
    }
    if (n % 64)
        bits[n / 64] = pack_each(source + n / 64 * 64 * width, n % 64, significant, width);
}

/* A uniform word reads one side only, and in place it touches nothing. */
PX_INLINE void blend_or_copy(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    const char *side = word ? x : y;
    if (word + 1 > 1 || (width == 1 && side != out))
        blend_word(out, word, x, y, width);
    else if (side != out)
        copy_word(out, side, width);
}

PX_INLINE void blend(char *out, const uint64_t *bits, px_operand x, px_operand y, size_t n,
                     size_t width) {
    for (; n >= 64; n -= 64, bits++, out += 64 * width, x.data += x.step, y.data += y.step)
        blend_or_copy(out, *bits, x.data, y.data, width);
    if (n)
        blend_each(out, *bits, x.data, y.data, n, width);
}

/* Reading the condition amid the operands beats packing a block first: on Zen 3 by 5% for elements
 * of 4 bytes, and by 15 to 25% for those of 1. */
PX_INLINE void blend_by_bytes(char *out, const char *bytes, px_operand x, px_operand y, size_t n,
                              size_t width) {
    for (; n >= 64; n -= 64, bytes += 64, out += 64 * width, x.data += x.step, y.data += y.step)
        blend_or_copy(out, pack_word(bytes, PX_ONES, 1), x.data, y.data, width);
    if (n)
        blend_each(out, pack_each(bytes, n, PX_ONES, 1), x.data, y.data, n, width);
}

PX_INLINE void compress(char *out, const uint64_t *bits, const char *source, size_t count, size_t n,
                        size_t width) {
    size_t i = 0, left = count * width;
    for (; i + 64 <= n && count * SPARSE >= n; i += 64) {
        uint64_t word = bits[i / 64];
        size_t bytes = popcount(word) * width;
        if (word == PX_ONES)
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
        compress_each(out, word, source + i * width, width);
        out += popcount(word) * width;
        left -= popcount(word) * width;
    }
}

PX_INLINE void expand(char *out, const uint64_t *bits, const char *source, px_operand background,
                      size_t count, size_t n, size_t width) {
    size_t left = count * width;
    /* In place, a sparse mask leaves most cache lines alone. */
    bool visits = out == background.data && count * SPARSE < n;
    for (; n >= 64; n -= 64, bits++, out += 64 * width, background.data += background.step) {
        uint64_t word = *bits;
        size_t bytes = popcount(word) * width;
        if (word == PX_ONES) {
            copy_word(out, source, width);
        } else if (word && !visits && bytes + OVERRUN_BYTES <= left) {
            expand_word(out, word, source, background.data, width);
        } else {
            if (out != background.data)
                copy_word(out, background.data, width);
            expand_each(out, word, source, out, 64, width);
        }
        source += bytes;
        left -= bytes;
    }
    if (n)
        expand_each(out, *bits & px_low_bits(n), source, background.data, n, width);
}

static void indices(int64_t *out, const uint64_t *bits, int64_t first, size_t count, size_t n) {
    bool is_dense = count * SPARSE >= n;
    for (size_t i = 0; count; i += 64) {
        uint64_t word = px_word_at(bits, i, n);
        size_t found = popcount(word);
        if (is_dense && word && found + OVERRUN_BYTES / sizeof *out <= count)
            index_word(out, word, first + (int64_t)i);
        else
            index_each(out, word, first + (int64_t)i);
        out += found;
        count -= found;
    }
}

static void unravel(int64_t *coordinates, int64_t *flat, int64_t start, int64_t length, size_t n) {
    if (length >= PX_UNRAVEL_LIMIT) {
        for (size_t i = 0; i < n; i++) {
            int64_t carry = flat[i] + start >= length;
            coordinates[i] = flat[i] + start - (length & -carry);
            flat[i] = carry;
        }
        return;
    }
    /* Exact while the dividend times the length is below 2**31. */
    uint32_t reciprocal = (uint32_t)(((int64_t)1 << 31) / length + 1);
    for (size_t i = 0; i < n; i++) {
        uint64_t value = (uint64_t)(flat[i] + start);
        uint64_t quotient = (uint64_t)(uint32_t)value * reciprocal >> 31;
        coordinates[i] = (int64_t)(value - (uint64_t)(uint32_t)quotient * (uint32_t)length);
        flat[i] = (int64_t)quotient;
    }
}
