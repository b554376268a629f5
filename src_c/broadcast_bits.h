/* Reading any stretch of a packed mask as if it had been broadcast to a larger shape. */
#ifndef PX_BROADCAST_BITS_H
#define PX_BROADCAST_BITS_H

#include "portable.h"

/* Axes alternate between the mask's own and broadcast ones, which have a stride of 0. */
typedef struct {
    /* A readable word follows the last one. */
    const uint64_t *words;
    int ndim;
    size_t shape[64];
    /* Per step along each axis: bits of the mask, and elements of the broadcast shape. */
    size_t stride[64], inner[64];
    /* If the last axis repeats each bit at most 64 times: a few bits so repeated, by value. */
    uint64_t repeated[256];
} px_broadcast_bits;

/* Fills `inner` and `repeated` from the other fields. */
void px_prepare_bits(px_broadcast_bits *mask);

/* Writes n bits from place `first` to `out`, which needs room for n / 64 + 2 words. */
void px_read_bits(uint64_t *out, const px_broadcast_bits *mask, size_t first, size_t n);

#endif
