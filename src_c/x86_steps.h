/* What avx2.c and avx512.c share: the 16-byte vectors of vector_steps.h, and copying. */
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
