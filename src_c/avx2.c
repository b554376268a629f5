/* The kernels for x86-64 with AVX2. Only this file may use it, and only after dispatch.c's check.
 */
#include "kernels.h"
#include "shuffles.h"

#ifdef PX_HAS_AVX2
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

#include "elementwise.h"

typedef __m128i vector;

PX_INLINE size_t popcount(uint64_t word) {
    return (size_t)_mm_popcnt_u64(word);
}

PX_INLINE vector load(const void *source) {
    return _mm_loadu_si128((const __m128i *)source);
}

PX_INLINE vector load_low(const void *source, size_t bytes) {
    int64_t low = 0;
    if (bytes == 16)
        return load(source);
    memcpy(&low, source, bytes);
    return bytes == 8 ? _mm_cvtsi64_si128(low) : _mm_cvtsi32_si128((int)low);
}

PX_INLINE void store(void *out, vector v) {
    _mm_storeu_si128((__m128i *)out, v);
}

PX_INLINE vector either(vector a, vector b) {
    return _mm_or_si128(a, b);
}

PX_INLINE vector lookup(vector v, vector shuffle) {
    return _mm_shuffle_epi8(v, shuffle);
}

PX_INLINE vector lookup_over(vector background, vector v, vector shuffle) {
    return _mm_blendv_epi8(lookup(v, shuffle), background, shuffle);
}

PX_INLINE vector zip_low(vector a, vector b, size_t width) {
    return width == 1   ? _mm_unpacklo_epi8(a, b)
           : width == 2 ? _mm_unpacklo_epi16(a, b)
           : width == 4 ? _mm_unpacklo_epi32(a, b)
                        : _mm_unpacklo_epi64(a, b);
}

PX_INLINE vector zip_high(vector a, vector b, size_t width) {
    return width == 1   ? _mm_unpackhi_epi8(a, b)
           : width == 2 ? _mm_unpackhi_epi16(a, b)
           : width == 4 ? _mm_unpackhi_epi32(a, b)
                        : _mm_unpackhi_epi64(a, b);
}

#include "vector_steps.h"

PX_INLINE __m256i load_wide(const void *source) {
    return _mm256_loadu_si256((const __m256i *)source);
}

PX_INLINE void store_wide(void *out, __m256i v) {
    _mm256_storeu_si256((__m256i *)out, v);
}

PX_INLINE void copy_word(char *out, const char *source, size_t width) {
    PX_UNROLL
    for (size_t at = 0; at < 64 * width; at += 32)
        store_wide(out + at, load_wide(source + at));
}

PX_INLINE __m256i equal_lanes(__m256i a, __m256i b, size_t width) {
    return width == 1   ? _mm256_cmpeq_epi8(a, b)
           : width == 2 ? _mm256_cmpeq_epi16(a, b)
           : width == 4 ? _mm256_cmpeq_epi32(a, b)
                        : _mm256_cmpeq_epi64(a, b);
}

/* A bit for each element of v, which is all ones or all zeros. */
PX_INLINE uint32_t lane_bits(__m256i v, size_t width) {
    if (width == 1)
        return (uint32_t)_mm256_movemask_epi8(v);
    if (width == 2)
        return (uint32_t)_mm_movemask_epi8(
            _mm_packs_epi16(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
    if (width == 4)
        return (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(v));
    uint32_t bits = (uint32_t)_mm256_movemask_pd(_mm256_castsi256_pd(v));
    /* The widest elements are two halves, which must both be ones. */
    bits &= width == 8 ? bits : bits >> 1;
    return width == 8 ? bits : (bits & 1) | (bits >> 1 & 2);
}

#include "avx2_compare.h"

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    const __m256i keep = _mm256_set1_epi64x((int64_t)significant);
    uint64_t zeros = 0;
    PX_UNROLL
    for (size_t i = 0; i < 64; i += 32 / width) {
        __m256i v = _mm256_and_si256(load_wide(source + i * width), keep);
        zeros |= (uint64_t)lane_bits(equal_lanes(v, _mm256_setzero_si256(), width), width) << i;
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

static void stream(char *out, const char *source, size_t bytes) {
    size_t at = px_min((0 - (uintptr_t)out) % 64, bytes);
    memcpy(out, source, at);
    for (; at + 64 <= bytes; at += 64) {
        _mm256_stream_si256((__m256i *)(out + at), load_wide(source + at));
        _mm256_stream_si256((__m256i *)(out + at + 32), load_wide(source + at + 32));
    }
    memcpy(out + at, source + at, bytes - at);
    _mm_sfence();
}

#define TABLE px_avx2_kernels
#define ISA_NAME "avx2"
#define COMPARE compare
#define GATHER gather
#define STREAM stream
#include "table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
