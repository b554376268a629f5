/* Byte shuffles for 16-byte vectors. They stand in for pext and pdep, which take hundreds of
 * cycles on AMD before Zen 3 and do not exist on ARM. */
#ifndef PX_SHUFFLES_H
#define PX_SHUFFLES_H

#include "portable.h"

/* Entry i names the source byte of byte i, or is PX_NO_BYTE. */
typedef uint8_t px_shuffle[16];
#define PX_NO_BYTE 0x80

/* Elements per shuffle: at most 8, so that a table is indexed by one byte of the mask. */
PX_INLINE size_t px_shuffle_lanes(size_t width) {
    return px_min(8, 16 / width);
}

/* Indexed by width index and mask bits. */
extern px_shuffle px_compress_shuffles[4][256], px_expand_shuffles[4][256];

/* For three columns. Indexed by whether rows are made, width index, vector made, vector read. */
extern px_shuffle px_three_way_shuffles[2][4][3][3];

void px_build_shuffles(void);

#endif
