#include "shuffles.h"

px_shuffle px_compress_shuffles[4][256], px_expand_shuffles[4][256];
px_shuffle px_three_way_shuffles[2][4][3][3];

static void build_selection(size_t width, size_t bits) {
    uint8_t *compress = px_compress_shuffles[px_width_index(width)][bits];
    uint8_t *expand = px_expand_shuffles[px_width_index(width)][bits];
    uint8_t packed = 0;
    memset(expand, PX_NO_BYTE, sizeof(px_shuffle));
    for (uint8_t byte = 0; byte < px_shuffle_lanes(width) * width; byte++) {
        if (bits >> (byte / width) & 1) {
            compress[packed] = byte;
            expand[byte] = packed++;
        }
    }
}

static void build_three_way(size_t width) {
    size_t index = px_width_index(width);
    for (size_t byte = 0; byte < 48; byte++) {
        size_t column = byte / width % 3, place = byte / width / 3 * width + byte % width;
        px_three_way_shuffles[true][index][byte / 16][column][byte % 16] = (uint8_t)place;
        px_three_way_shuffles[false][index][column][byte / 16][place] = (uint8_t)(byte % 16);
    }
}

void px_build_shuffles(void) {
    memset(px_three_way_shuffles, PX_NO_BYTE, sizeof px_three_way_shuffles);
    for (size_t width = 1; width <= 8; width *= 2) {
        for (size_t bits = 0; bits < (size_t)1 << px_shuffle_lanes(width); bits++)
            build_selection(width, bits);
        build_three_way(width);
    }
}
