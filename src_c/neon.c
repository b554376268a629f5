/* The kernels for AArch64, where NEON is always present. */
#include "kernels.h"
#include "shuffles.h"

#ifdef PX_HAS_NEON
#include <arm_neon.h>

#include "elementwise.h"

typedef uint8x16_t vector;

PX_INLINE size_t popcount(uint64_t word) {
    return vaddv_u8(vcnt_u8(vcreate_u8(word)));
}

PX_INLINE vector load(const void *source) {
    return vld1q_u8((const uint8_t *)source);
}

PX_INLINE vector load_low(const void *source, size_t bytes) {
    uint64_t low = 0;
    if (bytes == 16)
        return load(source);
    memcpy(&low, source, bytes);
    return vcombine_u8(vcreate_u8(low), vcreate_u8(0));
}

PX_INLINE void store(void *out, vector v) {
    vst1q_u8((uint8_t *)out, v);
}

PX_INLINE vector either(vector a, vector b) {
    return vorrq_u8(a, b);
}

PX_INLINE vector lookup(vector v, vector shuffle) {
    return vqtbl1q_u8(v, shuffle);
}

PX_INLINE vector lookup_over(vector background, vector v, vector shuffle) {
    return vqtbx1q_u8(background, v, shuffle);
}

/* An operation on two vectors of bytes, seen as elements of so many bits. */
#define AS(bits, operation, a, b)                                                                  \
    vreinterpretq_u8_u##bits(                                                                      \
        operation##_u##bits(vreinterpretq_u##bits##_u8(a), vreinterpretq_u##bits##_u8(b)))
#define AT_WIDTH(width, operation, a, b)                                                           \
    (width == 1   ? operation##_u8(a, b)                                                           \
     : width == 2 ? AS(16, operation, a, b)                                                        \
     : width == 4 ? AS(32, operation, a, b)                                                        \
                  : AS(64, operation, a, b))

PX_INLINE vector zip_low(vector a, vector b, size_t width) {
    return AT_WIDTH(width, vzip1q, a, b);
}

PX_INLINE vector zip_high(vector a, vector b, size_t width) {
    return AT_WIDTH(width, vzip2q, a, b);
}

#include "vector_steps.h"

PX_INLINE void copy_word(char *out, const char *source, size_t width) {
    memcpy(out, source, 64 * width);
}

/* In each byte, the bit that stands for it among eight. */
PX_INLINE vector own_bits(void) {
    return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201u));
}

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    const vector keep = vreinterpretq_u8_u64(vdupq_n_u64(significant));
    vector quarters[4];
    PX_UNROLL
    for (size_t quarter = 0; quarter < 4; quarter++) {
        vector v[16];
        PX_UNROLL
        for (size_t j = 0; j < width; j++)
            v[j] = vandq_u8(load(source + 16 * (quarter * width + j)), keep);
        /* Pairwise maxima fold each element into one byte. */
        PX_UNROLL
        for (size_t j = 0; j + 1 < width; j++)
            v[j] = vpmaxq_u8(v[2 * j % width], v[(2 * j + 1) % width]);
        vector folded = v[width > 1 ? width - 2 : 0];
        quarters[quarter] = vandq_u8(vtstq_u8(folded, folded), own_bits());
    }
    vector sums =
        vpaddq_u8(vpaddq_u8(quarters[0], quarters[1]), vpaddq_u8(quarters[2], quarters[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

PX_INLINE void blend_word(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    static const uint8_t places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vector bits = vreinterpretq_u8_u64(vdupq_n_u64(word));
    const vector lanes = vshlq_u8(load(places), vdupq_n_s8((int8_t)-(int)px_width_index(width)));
    PX_UNROLL
    for (size_t i = 0; i < 64; i += 16 / width) {
        vector element = vaddq_u8(lanes, vdupq_n_u8((uint8_t)i));
        vector own = lookup(own_bits(), vandq_u8(element, vdupq_n_u8(7)));
        vector mask = vtstq_u8(lookup(bits, vshrq_n_u8(element, 3)), own);
        store(out + i * width, vbslq_u8(mask, load(x + i * width), load(y + i * width)));
    }
}

/* With two elements or fewer to a vector, a shuffle does no more than a plain move. */
PX_INLINE void compress_word(char *out, uint64_t word, const char *source, size_t width) {
    if (width <= 4)
        shuffled_compress(out, word, source, width);
    else
        compress_each(out, word, source, width);
}

PX_INLINE void expand_word(char *out, uint64_t word, const char *source, const char *background,
                           size_t width) {
    if (width <= 4)
        shuffled_expand(out, word, source, background, width);
    else
        expand_each(out, word, source, background, 64, width);
}

PX_INLINE void index_word(int64_t *out, uint64_t word, int64_t first) {
    index_each(out, word, first);
}

#define TABLE px_neon_kernels
#define ISA_NAME "neon"
#define OWN_KERNELS
#include "table.h"
#endif
