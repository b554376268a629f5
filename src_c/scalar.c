/* The table without vectors. It has the steps on bits and rows; the kernels' loops do the rest. */
#include "kernels.h"
#include "elementwise.h"

#define EACH_BYTE 0x0101010101010101u

PX_INLINE size_t popcount(uint64_t word) {
    word -= word >> 1 & 0x55 * EACH_BYTE;
    word = (word & 0x33 * EACH_BYTE) + (word >> 2 & 0x33 * EACH_BYTE);
    return ((word + (word >> 4)) & 0x0f * EACH_BYTE) * EACH_BYTE >> 56;
}

PX_INLINE uint64_t pack_word(const char *source, uint64_t significant, size_t width) {
    uint64_t word = 0;
    for (size_t i = 0; width > 1 && i < 64; i++) {
        uint64_t halves[2] = {0, 0};
        memcpy(halves, source + i * width, width);
        word |= (uint64_t)(((halves[0] | halves[1]) & significant) != 0) << i;
    }
    for (size_t i = 0; width == 1 && i < 64; i += 8) {
        uint64_t bytes;
        memcpy(&bytes, source + i, 8);
        bytes &= significant;
        /* The sum carries any low bit into its byte's top bit; the product gathers those eight. */
        bytes |= (bytes & 0x7f * EACH_BYTE) + 0x7f * EACH_BYTE;
        word |= ((bytes >> 7 & EACH_BYTE) * 0x0102040810204080u >> 56) << i;
    }
    return word;
}

PX_INLINE void index_word(int64_t *out, uint64_t word, int64_t first) {
    index_each(out, word, first);
}

#define TABLE px_scalar_kernels
#define ISA_NAME "scalar"
#include "table.h"
