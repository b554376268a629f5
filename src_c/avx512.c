/* The kernels for x86-64 with AVX-512. They may run only after dispatch.c's check.
 *
 * In cache on Zen 4, they compress and expand elements of 1, 2 and 4 bytes about 3, 2 and 1.2 times
 * as fast as AVX2's tables. */
#include "kernels.h"
#include "shuffles.h"

#ifdef PX_HAS_AVX2
#include <immintrin.h>

#if defined(__clang__)
/* These releases have a feature for the full width of the vectors, which -march can turn off. */
#if __clang_major__ >= 18 && __clang_major__ < 22
#define FULL_WIDTH ",evex512"
#else
#define FULL_WIDTH ""
#endif
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq,"     \
                          "bmi,bmi2,popcnt" FULL_WIDTH))),                                         \
    apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq")
#pragma GCC target("bmi,bmi2,popcnt")
#endif

#define HAS_MASKED_STEPS true
#define READS_BY_TURNS px_is_intel
#include "x86_steps.h"

/* The intrinsic for lanes of `width` bytes. The widest elements are two lanes of 8. */
#define SIZED(prefix, suffix, ...)                                                                 \
    (width == 1   ? prefix##_epi8##suffix(__VA_ARGS__)                                             \
     : width == 2 ? prefix##_epi16##suffix(__VA_ARGS__)                                            \
     : width == 4 ? prefix##_epi32##suffix(__VA_ARGS__)                                            \
                  : prefix##_epi64##suffix(__VA_ARGS__))

/* The lanes of the word's elements that lie in vector i of their `width` vectors. */
PX_INLINE uint64_t lanes_of(uint64_t word, size_t i, size_t width) {
    uint64_t bits = word >> i * (64 / width) & px_low_bits(64 / width);
    return width == 16 ? 3 * _pdep_u64(bits, 0x55) : bits;
}

PX_INLINE size_t bytes_in(uint64_t lanes, size_t width) {
    return popcount(lanes) * px_min(width, 8);
}

/* A masked load or store cannot fault in the lanes that it leaves out. */
PX_INLINE __m512i load_part(const char *source, size_t bytes) {
    return bytes >= 64 ? _mm512_loadu_si512(source)
                       : _mm512_maskz_loadu_epi8(px_low_bits(bytes), source);
}

PX_INLINE void store_part(char *out, __m512i v, size_t bytes) {
    if (bytes >= 64)
        _mm512_storeu_si512(out, v);
    else
        _mm512_mask_storeu_epi8(out, px_low_bits(bytes), v);
}

PX_INLINE uint64_t holding(__m512i a, __m512i b, px_relation relation, px_numbers numbers,
                           size_t width) {
    if (numbers == PX_FLOAT && width == 4) {
        __m512 x = _mm512_castsi512_ps(a), y = _mm512_castsi512_ps(b);
        return relation == PX_LESS      ? _mm512_cmp_ps_mask(x, y, _CMP_LT_OQ)
               : relation == PX_AT_MOST ? _mm512_cmp_ps_mask(x, y, _CMP_LE_OQ)
                                        : _mm512_cmp_ps_mask(x, y, _CMP_EQ_OQ);
    }
    if (numbers == PX_FLOAT) {
        __m512d x = _mm512_castsi512_pd(a), y = _mm512_castsi512_pd(b);
        return relation == PX_LESS      ? _mm512_cmp_pd_mask(x, y, _CMP_LT_OQ)
               : relation == PX_AT_MOST ? _mm512_cmp_pd_mask(x, y, _CMP_LE_OQ)
                                        : _mm512_cmp_pd_mask(x, y, _CMP_EQ_OQ);
    }
    if (numbers == PX_UNSIGNED)
        return width == 1   ? _mm512_cmplt_epu8_mask(a, b)
               : width == 2 ? _mm512_cmplt_epu16_mask(a, b)
               : width == 4 ? _mm512_cmplt_epu32_mask(a, b)
                            : _mm512_cmplt_epu64_mask(a, b);
    return relation == PX_LESS ? SIZED(_mm512_cmplt, _mask, a, b)
                               : SIZED(_mm512_cmpeq, _mask, a, b);
}

PX_INLINE uint64_t compare_word(const char *a, size_t a_step, const char *b, size_t b_step,
                                px_relation relation, px_numbers numbers, size_t width) {
    uint64_t word = 0;
    PX_UNROLL
    for (size_t i = 0; i < width; i++) {
        __m512i x = load_part(a + 64 * i * a_step, 64), y = load_part(b + 64 * i * b_step, 64);
        word |= holding(x, y, relation, numbers, width) << i * (64 / width);
    }
    return word;
}

#include "compare_loops.h"

/* The tails loop a constant number of times and skip past the end, so that clang can unroll. */
PX_INLINE uint64_t pack_tail(const char *source, size_t n, uint64_t significant, size_t width) {
    const __m512i keep = _mm512_set1_epi64((int64_t)significant);
    uint64_t word = 0;
    PX_UNROLL
    for (size_t i = 0; i < width; i++) {
        if (64 * i >= n * width)
            continue;
        __m512i v = load_part(source + 64 * i, n * width - 64 * i);
        uint64_t bits = SIZED(_mm512_test, _mask, v, keep);
        word |= (width == 16 ? _pext_u64(bits | bits >> 1, 0x55) : bits) << i * (64 / width);
    }
    return word;
}

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    return pack_tail(source, 64, significant, width);
}

PX_INLINE void blend_tail(char *out, uint64_t word, const char *x, const char *y, size_t n,
                          size_t width) {
    PX_UNROLL
    for (size_t i = 0; i < width; i++) {
        if (64 * i >= n * width)
            continue;
        size_t at = 64 * i, bytes = n * width - at;
        __m512i set = load_part(x + at, bytes), clear = load_part(y + at, bytes);
        store_part(out + at, SIZED(_mm512_mask_blend, , lanes_of(word, i, width), clear, set),
                   bytes);
    }
}

/* On Zen 4, half vectors are 3 to 8% faster here. */
PX_INLINE void blend_word(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    PX_UNROLL
    for (size_t at = 0; at < 64 * width; at += 32) {
        uint64_t lanes = lanes_of(word, at / 64, width) >> at % 64 / px_min(width, 8);
        store_wide(out + at,
                   SIZED(_mm256_mask_blend, , lanes, load_wide(y + at), load_wide(x + at)));
    }
}

/* In a register, since compressing straight to memory is microcoded on Zen 4. */
PX_INLINE void compress_word(char *out, uint64_t word, const char *source, size_t width) {
    PX_UNROLL
    for (size_t i = 0; i < width; i++) {
        uint64_t lanes = lanes_of(word, i, width);
        __m512i v = load_part(source + 64 * i, 64);
        store_part(out, SIZED(_mm512_mask_compress, , v, lanes, v), 64);
        out += bytes_in(lanes, width);
    }
}

PX_INLINE void compress_tail(char *out, uint64_t word, const char *source, size_t width) {
    for (; word; word = width > 1 ? word >> 64 / width : 0, source += 64) {
        uint64_t lanes = lanes_of(word, 0, width);
        __m512i v = SIZED(_mm512_maskz_loadu, , lanes, source);
        store_part(out, SIZED(_mm512_mask_compress, , v, lanes, v), bytes_in(lanes, width));
        out += bytes_in(lanes, width);
    }
}

PX_INLINE void expand_vectors(char *out, uint64_t word, const char *source, const char *background,
                              size_t n, size_t width, bool overruns) {
    PX_UNROLL
    for (size_t i = 0; i < width; i++) {
        if (64 * i >= n * width)
            continue;
        uint64_t lanes = lanes_of(word, i, width);
        size_t at = 64 * i, bytes = n * width - at, taken = bytes_in(lanes, width);
        __m512i v = load_part(source, overruns ? 64 : taken);
        v = SIZED(_mm512_mask_expand, , load_part(background + at, bytes), lanes, v);
        store_part(out + at, v, bytes);
        source += taken;
    }
}

PX_INLINE void expand_word(char *out, uint64_t word, const char *source, const char *background,
                           size_t width) {
    expand_vectors(out, word, source, background, 64, width, true);
}

PX_INLINE void expand_tail(char *out, uint64_t word, const char *source, const char *background,
                           size_t n, size_t width) {
    expand_vectors(out, word, source, background, n, width, false);
}

PX_INLINE void index_word(int64_t *out, uint64_t word, int64_t first) {
    index_each(out, word, first);
}

PX_INLINE void places_word(uint16_t *out, uint64_t word, size_t first) {
    const int64_t each = 0x0808080808080808, low = 0x0706050403020100;
    __m512i v = _mm512_setr_epi64(low, low + each, low + 2 * each, low + 3 * each, low + 4 * each,
                                  low + 5 * each, low + 6 * each, low + 7 * each);
    const __m512i base = _mm512_set1_epi16((short)first);
    v = _mm512_mask_compress_epi8(v, word, v);
    _mm512_storeu_si512(out,
                        _mm512_add_epi16(base, _mm512_cvtepu8_epi16(_mm512_castsi512_si256(v))));
    if (popcount(word) > 32) {
        v = _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(v, 1));
        _mm512_storeu_si512(out + 32, _mm512_add_epi16(base, v));
    }
}

typedef __m512i strip;
#define STRIP_BYTES 64
#define kept(byte) (uint8_t)(byte)
#define taken(byte) (uint8_t)(64 + (byte))

/* At least `bytes`. The shorter a move, the less often it straddles two cache lines. */
PX_INLINE strip load_strip(const char *source, size_t bytes) {
    return bytes <= 16   ? _mm512_castsi128_si512(load(source))
           : bytes <= 32 ? _mm512_castsi256_si512(load_wide(source))
                         : _mm512_loadu_si512(source);
}

PX_INLINE void store_strip(char *out, strip v, size_t bytes) {
    if (bytes <= 16)
        store(out, _mm512_castsi512_si128(v));
    else if (bytes <= 32)
        store_wide(out, _mm512_castsi512_si256(v));
    else
        _mm512_storeu_si512(out, v);
}

PX_INLINE strip merged(strip background, strip v, strip shuffle) {
    return _mm512_permutex2var_epi8(background, shuffle, v);
}

#define TABLE px_avx512_kernels
#define ISA_NAME "avx512"
#define OWN_KERNELS .compare = compare, .stream = stream
#include "table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
