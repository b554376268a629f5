/* The kernels for x86-64 with AVX2. They may run only after dispatch.c's check. */
#include "kernels.h"
#include "shuffles.h"

#ifdef PX_HAS_AVX2
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

#include "x86_steps.h"

PX_INLINE __m256i equal_lanes(__m256i a, __m256i b, size_t width) {
    return width == 1   ? _mm256_cmpeq_epi8(a, b)
           : width == 2 ? _mm256_cmpeq_epi16(a, b)
           : width == 4 ? _mm256_cmpeq_epi32(a, b)
                        : _mm256_cmpeq_epi64(a, b);
}

/* Integers count as signed. */
PX_INLINE __m256i holding(__m256i a, __m256i b, px_relation relation, bool is_float, size_t width) {
    if (is_float && width == 4) {
        __m256 x = _mm256_castsi256_ps(a), y = _mm256_castsi256_ps(b);
        return _mm256_castps_si256(relation == PX_LESS      ? _mm256_cmp_ps(x, y, _CMP_LT_OQ)
                                   : relation == PX_AT_MOST ? _mm256_cmp_ps(x, y, _CMP_LE_OQ)
                                                            : _mm256_cmp_ps(x, y, _CMP_EQ_OQ));
    }
    if (is_float) {
        __m256d x = _mm256_castsi256_pd(a), y = _mm256_castsi256_pd(b);
        return _mm256_castpd_si256(relation == PX_LESS      ? _mm256_cmp_pd(x, y, _CMP_LT_OQ)
                                   : relation == PX_AT_MOST ? _mm256_cmp_pd(x, y, _CMP_LE_OQ)
                                                            : _mm256_cmp_pd(x, y, _CMP_EQ_OQ));
    }
    if (relation == PX_LESS)
        return width == 1   ? _mm256_cmpgt_epi8(b, a)
               : width == 2 ? _mm256_cmpgt_epi16(b, a)
               : width == 4 ? _mm256_cmpgt_epi32(b, a)
                            : _mm256_cmpgt_epi64(b, a);
    return equal_lanes(a, b, width);
}

/* The bits of 32 elements, each all ones or all zeros, in `width` vectors. Narrowing them to bytes
 * first is 10 to 20% faster in cache than a movemask for each vector. */
PX_INLINE uint32_t narrowed_bits(__m256i *v, size_t width) {
    PX_UNROLL
    for (size_t count = width / 2; count; count /= 2) {
        PX_UNROLL
        for (size_t i = 0; i < count; i++)
            v[i] = _mm256_packs_epi16(v[2 * i], v[2 * i + 1]);
    }
    /* Each half now has a half of every vector's bytes. */
    __m256i low = width > 1 ? _mm256_permute4x64_epi64(v[0], 0xd8) : v[0];
    const __m256i high = _mm256_bsrli_epi128(low, 8);
    low = width == 4    ? _mm256_unpacklo_epi32(low, high)
          : width == 8  ? _mm256_unpacklo_epi16(low, high)
          : width == 16 ? _mm256_unpacklo_epi8(low, high)
                        : low;
    return (uint32_t)_mm256_movemask_epi8(low);
}

PX_INLINE uint64_t compare_word(const char *a, size_t a_step, const char *b, size_t b_step,
                                px_relation relation, px_numbers numbers, size_t width) {
    /* Flipping the top bits puts unsigned integers in signed order. */
    uint64_t tops = PX_ONES / px_low_bits(8 * width) << (8 * width - 1), word = 0;
    const __m256i bias = _mm256_set1_epi64x(numbers == PX_UNSIGNED ? (int64_t)tops : 0);
    PX_UNROLL
    for (size_t half = 0; half < 64; half += 32) {
        __m256i holds[8];
        PX_UNROLL
        for (size_t i = 0; i < width; i++) {
            __m256i x = _mm256_xor_si256(load_wide(a + (half * width + 32 * i) * a_step), bias);
            __m256i y = _mm256_xor_si256(load_wide(b + (half * width + 32 * i) * b_step), bias);
            holds[i] = holding(x, y, relation, numbers == PX_FLOAT, width);
        }
        word |= (uint64_t)narrowed_bits(holds, width) << half;
    }
    return word;
}

#include "compare_loops.h"

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    const __m256i keep = _mm256_set1_epi64x((int64_t)significant);
    uint64_t zeros = 0;
    PX_UNROLL
    for (size_t half = 0; half < 64; half += 32) {
        __m256i are_zero[16];
        PX_UNROLL
        for (size_t i = 0; i < width; i++) {
            __m256i v = _mm256_and_si256(load_wide(source + half * width + 32 * i), keep);
            /* The widest elements are two halves, which must both be zero. */
            v = width == 16 ? _mm256_or_si256(v, _mm256_shuffle_epi32(v, 0x4e)) : v;
            are_zero[i] = equal_lanes(v, _mm256_setzero_si256(), width);
        }
        zeros |= (uint64_t)narrowed_bits(are_zero, width) << half;
    }
    return ~zeros;
}

/* x where bit `first` of the word, and each next one, is set, else y. A blend and a whole store,
 * because masked stores are very slow on Zen 1 to 3. */
PX_INLINE __m256i blended(uint64_t word, size_t first, __m256i x, __m256i y, size_t width) {
    __m256i v = _mm256_set1_epi32((int)(uint32_t)(word >> first / 32 * 32)), own;
    if (width >= 4) {
        /* Moves each element's bit to its sign. */
        own = width == 4   ? _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)
              : width == 8 ? _mm256_setr_epi32(3, 3, 2, 2, 1, 1, 0, 0)
                           : _mm256_setr_epi32(1, 1, 1, 1, 0, 0, 0, 0);
        v = _mm256_slli_epi32(_mm256_sllv_epi32(v, own), (int)(32 - 32 / width - first % 32));
        return _mm256_castps_si256(_mm256_blendv_ps(_mm256_castsi256_ps(y), _mm256_castsi256_ps(x),
                                                    _mm256_castsi256_ps(v)));
    }
    if (width == 1) {
        const int64_t each = 0x0101010101010101;
        v = _mm256_shuffle_epi8(v, _mm256_setr_epi64x(0, each, 2 * each, 3 * each));
        own = _mm256_set1_epi64x((int64_t)0x8040201008040201);
    } else {
        v = _mm256_set1_epi16((short)(word >> first));
        own = _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192,
                                16384, INT16_MIN);
    }
    return _mm256_blendv_epi8(y, x, equal_lanes(_mm256_and_si256(v, own), own, width));
}

PX_INLINE void blend_word(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    PX_UNROLL
    for (size_t i = 0; i < 64; i += 32 / width) {
        size_t at = i * width;
        store_wide(out + at, blended(word, i, load_wide(x + at), load_wide(y + at), width));
    }
}

/* A shuffle of 8 bytes, widened to move the 32-bit parts of elements of 4 or 8 bytes. */
PX_INLINE __m256i permutation(px_shuffle *byte_shuffles, uint64_t bits, size_t width) {
    static const uint8_t doubled[16] = {0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
                                        0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff};
    return _mm256_cvtepi8_epi32(load(byte_shuffles[width == 4 ? bits : doubled[bits]]));
}

PX_INLINE void compress_word(char *out, uint64_t word, const char *source, size_t width) {
    if (width <= 2) {
        shuffled_compress(out, word, source, width);
    } else if (width == 16) {
        compress_each(out, word, source, width);
    } else {
        PX_UNROLL
        for (size_t i = 0; i < 64; i += 32 / width) {
            uint64_t bits = word >> i & px_low_bits(32 / width);
            __m256i from = permutation(px_compress_shuffles[0], bits, width);
            store_wide(out, _mm256_permutevar8x32_epi32(load_wide(source + i * width), from));
            out += popcount(bits) * width;
        }
    }
}

PX_INLINE void expand_word(char *out, uint64_t word, const char *source, const char *background,
                           size_t width) {
    if (width <= 2) {
        shuffled_expand(out, word, source, background, width);
    } else if (width == 16) {
        if (out != background)
            copy_word(out, background, width);
        expand_each(out, word, source, out, 64, width);
    } else {
        PX_UNROLL
        for (size_t i = 0; i < 64; i += 32 / width) {
            uint64_t bits = word >> i & px_low_bits(32 / width);
            __m256i from = permutation(px_expand_shuffles[0], bits, width);
            __m256 v = _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(load_wide(source), from));
            v = _mm256_blendv_ps(v, _mm256_castsi256_ps(load_wide(background + i * width)),
                                 _mm256_castsi256_ps(from));
            store_wide(out + i * width, _mm256_castps_si256(v));
            source += popcount(bits) * width;
        }
    }
}

PX_INLINE void index_word(int64_t *out, uint64_t word, int64_t first) {
    __m256i base = _mm256_set1_epi64x(first);
    PX_UNROLL
    for (size_t i = 0; i < 64; i += 8) {
        const uint8_t *places = px_compress_shuffles[0][word >> i & 255];
        store_wide(out, _mm256_add_epi64(base, _mm256_cvtepu8_epi64(load_low(places, 4))));
        store_wide(out + 4, _mm256_add_epi64(base, _mm256_cvtepu8_epi64(load_low(places + 4, 4))));
        out += popcount(word >> i & 255);
        base = _mm256_add_epi64(base, _mm256_set1_epi64x(8));
    }
}

#define TABLE px_avx2_kernels
#define ISA_NAME "avx2"
#define OWN_KERNELS .compare = compare, .stream = stream
#include "table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
