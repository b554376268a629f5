/* The kernels that make, count and list bits, written once. The including file defines `popcount`
 * and the steps on 64 elements pack_word and index_word. With HAS_MASKED_STEPS, it also defines
 * the five that are named below. */

/* How far those steps may write (compress, index) or read (expand) past their last element. */
#define OVERRUN_BYTES 64

/* Steps that gain from vectors only with a mask of lanes. Tails touch nothing beyond their end. */
#ifndef HAS_MASKED_STEPS
#define places_word places_each
#define blend_tail blend_each
#define compress_tail compress_each
#define expand_tail expand_each
#define HAS_MASKED_STEPS false

PX_INLINE uint64_t pack_tail(const char *source, size_t n, uint64_t significant, size_t width) {
    char padded[64 * 16];
    memset(padded, 0, 64 * width);
    return pack_word(memcpy(padded, source, n * width), significant, width);
}
#endif

static ptrdiff_t count_bits(const uint64_t *bits, size_t n) {
    size_t count = 0, i = 0;
    for (; i + 4 <= n / 64; i += 4)
        count += popcount(bits[i]) + popcount(bits[i + 1]) + popcount(bits[i + 2]) +
                 popcount(bits[i + 3]);
    for (i *= 64; i < n; i += 64)
        count += popcount(px_word_at(bits, i, n));
    return (ptrdiff_t)count;
}

#define BATCH 4096
typedef uint16_t batch_places[BATCH + 64];

/* Where the set bits lie among the first BATCH of n. Listing them before any element is touched
 * avoids missed branches between the loads: 1 in 100 is selected twice as fast. */
static size_t list_places(batch_places places, const uint64_t *bits, size_t n) {
    size_t found = 0, i = 0;
    for (n = px_min(n, BATCH); i + 64 <= n; i += 64) {
        places_word(places + found, bits[i / 64], i);
        found += popcount(bits[i / 64]);
    }
    if (i == n)
        return found;
    places_word(places + found, px_word_at(bits, i, n), i);
    return found + popcount(px_word_at(bits, i, n));
}

PX_INLINE void pack(uint64_t *bits, const char *source, size_t n, uint64_t significant,
                    size_t width) {
    for (size_t step = 0; step < n / 64; step++) {
        size_t word = by_turns(step, n / 64, width);
        read_ahead(source + word * 64 * width, width);
        bits[word] = pack_word(source + word * 64 * width, significant, width);
    }
    if (n % 64)
        bits[n / 64] = pack_tail(source + n / 64 * 64 * width, n % 64, significant, width);
}

static void indices(int64_t *out, const uint64_t *bits, int64_t first, size_t count, size_t n) {
    batch_places places;
    /* A listed index is cheaper than a listed element, so listing pays at higher densities. */
    bool lists = HAS_MASKED_STEPS || count * (PX_SPARSE / 2) < n;
    for (size_t i = 0; lists && i < n; i += BATCH) {
        size_t found = list_places(places, bits + i / 64, n - i);
        for (size_t j = 0; j < found; j++)
            *out++ = first + (int64_t)(i + places[j]);
    }
    for (size_t i = 0; !lists && count; i += 64) {
        uint64_t word = px_word_at(bits, i, n);
        size_t found = popcount(word);
        if (word && found + OVERRUN_BYTES / sizeof *out <= count)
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
