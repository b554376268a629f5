/* The portable kernels. */
#include "kernels.h"
#include "elementwise.h"

#define EACH_BYTE 0x0101010101010101u

PX_INLINE size_t popcount(uint64_t word) {
    word -= word >> 1 & 0x55 * EACH_BYTE;
    word = (word & 0x33 * EACH_BYTE) + (word >> 2 & 0x33 * EACH_BYTE);
    return ((word + (word >> 4)) & 0x0f * EACH_BYTE) * EACH_BYTE >> 56;
}

PX_INLINE void copy_word(char *out, const char *source, size_t width) {
    memcpy(out, source, 64 * width);
}

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    if (width > 1)
        return pack_each(source, 64, significant, width);
    uint64_t word = 0;
    for (size_t i = 0; i < 64; i += 8) {
        uint64_t bytes;
        memcpy(&bytes, source + i, 8);
        bytes &= significant;
        /* The sum carries any low bit into its byte's top bit; the product gathers those eight. */
        bytes |= (bytes & 0x7f * EACH_BYTE) + 0x7f * EACH_BYTE;
        word |= ((bytes >> 7 & EACH_BYTE) * 0x0102040810204080u >> 56) << i;
    }
    return word;
}

PX_INLINE void blend_word(char *out, uint64_t word, const char *x, const char *y, size_t width) {
    blend_each(out, word, x, y, 64, width);
}

PX_INLINE void compress_word(char *out, uint64_t word, const char *source, size_t width) {
    for (size_t i = 0; i < 64; i++, word >>= 1) {
        memcpy(out, source + i * width, width);
        out += (word & 1) * width;
    }
}

PX_INLINE void expand_word(char *out, uint64_t word, const char *source, const char *background,
                           size_t width) {
    expand_each(out, word, source, background, 64, width);
}

PX_INLINE void index_word(int64_t *out, uint64_t word, int64_t first) {
    index_each(out, word, first);
}

PX_INLINE void transpose(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n,
                         size_t width, bool to_rows) {
    transpose_each(rows, stride, columns, k, 0, n, width, to_rows);
}

#define TABLE px_scalar_kernels
#define ISA_NAME "scalar"
#define COMPARE NULL
#define GATHER NULL
#define STREAM NULL
#include "table.h"
