/* What differs between GCC, Clang and MSVC, and small helpers on words of bits. */
#ifndef PX_PORTABLE_H
#define PX_PORTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if SIZE_MAX != UINT64_MAX || (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
#error "pxops needs a 64-bit little-endian machine"
#endif

#if defined(__x86_64__) || defined(_M_X64)
#define PX_HAS_AVX2
#elif defined(__aarch64__) || defined(_M_ARM64)
#define PX_HAS_NEON
#endif

/* Kernels take their element width as an argument and rely on inlining to make it a constant. */
#ifdef __GNUC__
#define PX_INLINE static inline __attribute__((always_inline))
#else
#include <intrin.h>
#define PX_INLINE static __forceinline
#endif

#if defined(__clang__)
#define PX_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define PX_UNROLL _Pragma("GCC unroll 32")
#else
#define PX_UNROLL
#endif

#define PX_ONES (~(uint64_t)0)

PX_INLINE size_t px_min(size_t a, size_t b) {
    return a < b ? a : b;
}

/* The lowest n bits set, for n up to 64. */
PX_INLINE uint64_t px_low_bits(size_t n) {
    return n < 64 ? ((uint64_t)1 << n) - 1 : PX_ONES;
}

/* The word that starts at bit `first` of n bits, without those beyond n. */
PX_INLINE uint64_t px_word_at(const uint64_t *bits, size_t first, size_t n) {
    return bits[first / 64] & px_low_bits(n - first);
}

/* The place of the lowest set bit of a word that has one. */
PX_INLINE size_t px_lowest(uint64_t word) {
#ifdef __GNUC__
    return (size_t)(unsigned)__builtin_ctzll(word);
#else
    unsigned long place;
    _BitScanForward64(&place, word);
    return place;
#endif
}

/* Asks for the line `offset` bytes from `base`, which need not exist. It is a macro because the
 * level of cache must be a constant even without optimisation. */
#ifdef __GNUC__
#define PX_PREFETCH(base, offset, level)                                                           \
    __builtin_prefetch((const void *)((uintptr_t)(base) + (uintptr_t)(offset)), 0, 4 - (level))
#else
#define PX_PREFETCH(base, offset, level) ((void)(base), (void)(offset))
#endif

/* Into the second level: on Zen 4, asking for the first gains nothing. */
PX_INLINE void px_prefetch(const char *base, ptrdiff_t offset) {
    PX_PREFETCH(base, offset, 2);
}

/* `bytes` is at least 1. The last line counts too: one line left out undoes the whole gain. */
PX_INLINE void px_prefetch_run(const char *base, ptrdiff_t offset, size_t bytes) {
    for (size_t at = 0; at < bytes - 1; at += 64)
        px_prefetch(base, offset + (ptrdiff_t)at);
    px_prefetch(base, offset + (ptrdiff_t)bytes - 1);
}

/* Fills `size` bytes with a value, by doubling what is written while that stays in the cache. */
static inline void px_repeat(char *out, const char *value, size_t width, size_t size) {
    const size_t cached_bytes = 4096;
    memcpy(out, value, width);
    for (size_t done = width, period = width; done < size;) {
        memcpy(out + done, out, px_min(period, size - done));
        done += period;
        period = done <= cached_bytes ? done : period;
    }
}

PX_INLINE size_t px_width_index(size_t width) {
    return px_lowest(width);
}

#endif
