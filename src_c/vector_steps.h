/* Steps on 16-byte vectors, written once. The including file defines the type `vector` and load,
 * load_low, store, either, lookup, lookup_over, zip_low and zip_high. */

PX_INLINE void shuffled_compress(char *out, uint64_t word, const char *source, size_t width) {
    const size_t lanes = px_shuffle_lanes(width), bytes = lanes * width;
    PX_UNROLL
    for (size_t i = 0; i < 64; i += lanes) {
        uint64_t bits = word >> i & px_low_bits(lanes);
        vector shuffle = load(px_compress_shuffles[px_width_index(width)][bits]);
        vector packed = lookup(load_low(source + i * width, bytes), shuffle);
        memcpy(out, &packed, bytes);
        out += popcount(bits) * width;
    }
}

PX_INLINE void shuffled_expand(char *out, uint64_t word, const char *source, const char *background,
                               size_t width) {
    const size_t lanes = px_shuffle_lanes(width), bytes = lanes * width;
    PX_UNROLL
    for (size_t i = 0; i < 64; i += lanes) {
        uint64_t bits = word >> i & px_low_bits(lanes);
        vector shuffle = load(px_expand_shuffles[px_width_index(width)][bits]);
        vector merged = lookup_over(load_low(background + i * width, bytes), load(source), shuffle);
        memcpy(out + i * width, &merged, bytes);
        source += popcount(bits) * width;
    }
}

/* Without wider shuffles, a strip of weave.h is one vector. */
#ifndef HAS_MASKED_STEPS
typedef vector strip;
#define STRIP_BYTES 16
#define load_strip(source, bytes) load(source)
#define store_strip(out, v, bytes) store(out, v)
#define merged lookup_over
#define kept(byte) PX_NO_BYTE
#define taken(byte) (uint8_t)(byte)
#endif

static size_t gather(char *out, const char *source, ptrdiff_t stride, size_t width, size_t n) {
    const size_t step = (size_t)(stride < 0 ? -stride : stride), lanes = (16 - width) / step + 1;
    /* Going down, a vector ends with the first element that it holds. */
    const ptrdiff_t start = stride < 0 ? 16 - (ptrdiff_t)width : 0;
    px_shuffle places = {0};
    size_t i = 0, byte = 0;
    for (ptrdiff_t lane = 0; lane < (ptrdiff_t)lanes; lane++)
        for (size_t part = 0; part < width; part++)
            places[byte++] = (uint8_t)(start + lane * stride + (ptrdiff_t)part);
    const vector shuffle = load(places);
    for (; i + 17 <= n; i += lanes)
        store(out + i * width, lookup(load(source + ((ptrdiff_t)i * stride - start)), shuffle));
    return i;
}

/* Seen as one sequence, each round rotates the bits of every element's index by one place. So
 * log2(factor) rounds interleave `factor` equal stretches. */
PX_INLINE void zip_rounds(vector *v, size_t count, size_t factor, size_t width) {
    PX_UNROLL
    for (size_t round = 0; round < px_lowest(factor); round++) {
        vector zipped[16];
        PX_UNROLL
        for (size_t j = 0; j < count / 2; j++) {
            zipped[2 * j] = zip_low(v[j], v[j + count / 2], width);
            zipped[2 * j + 1] = zip_high(v[j], v[j + count / 2], width);
        }
        PX_UNROLL
        for (size_t j = 0; j < count; j++)
            v[j] = zipped[j];
    }
}

PX_INLINE void three_way(vector *v, size_t width, bool to_rows) {
    vector a = v[0], b = v[1], c = v[2];
    PX_UNROLL
    for (size_t j = 0; j < 3; j++) {
        px_shuffle *from = px_three_way_shuffles[to_rows][px_width_index(width)][j];
        v[j] = either(either(lookup(a, load(from[0])), lookup(b, load(from[1]))),
                      lookup(c, load(from[2])));
    }
}

/* A tile is one vector from each of `group` columns, `at` bytes into them. Its rows are dense if
 * they follow each other without a gap; a group of 3 always is. */
PX_INLINE void tile_to_rows(char *rows, ptrdiff_t stride, char *const *columns, size_t at,
                            size_t group, size_t width, bool is_dense) {
    vector v[16];
    PX_UNROLL
    for (size_t j = 0; j < group; j++)
        v[j] = load(columns[j] + at);
    if (group == 3)
        three_way(v, width, true);
    else
        zip_rounds(v, group, group, width);
    if (is_dense) {
        PX_UNROLL
        for (size_t j = 0; j < group; j++)
            store(rows + 16 * j, v[j]);
        return;
    }
    PX_UNROLL
    for (size_t i = 0; i < 16 / width; i++)
        memcpy(rows + (ptrdiff_t)i * stride, (char *)v + i * group * width, group * width);
}

PX_INLINE void tile_to_columns(const char *rows, ptrdiff_t stride, char *const *columns, size_t at,
                               size_t group, size_t width, bool is_dense) {
    const size_t lanes = 16 / width, count = is_dense ? group : lanes;
    vector v[16];
    PX_UNROLL
    for (size_t i = 0; i < count; i++)
        v[i] =
            is_dense ? load(rows + 16 * i) : load_low(rows + (ptrdiff_t)i * stride, group * width);
    if (group == 3)
        three_way(v, width, false);
    else
        zip_rounds(v, count, lanes, width);
    PX_UNROLL
    for (size_t j = 0; j < group; j++)
        store(columns[j] + at, v[j]);
}

PX_INLINE void tiles(char *rows, ptrdiff_t stride, char *const *columns, size_t first, size_t last,
                     size_t group, size_t width, bool to_rows, bool is_dense) {
    /* A store through char* could change `columns`, which would have them reloaded. */
    char *own[16];
    PX_UNROLL
    for (size_t j = 0; j < group; j++)
        own[j] = columns[j];
    for (size_t i = first; i < last; i += 16 / width) {
        char *row = rows + (ptrdiff_t)i * stride;
        if (to_rows)
            tile_to_rows(row, stride, own, i * width, group, width, is_dense);
        else
            tile_to_columns(row, stride, own, i * width, group, width, is_dense);
    }
}

/* The last group of columns overlaps the one before, so any number of columns has whole tiles. */
PX_INLINE void tiled(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n,
                     size_t group, size_t width, bool to_rows) {
    if (stride == (ptrdiff_t)(group * width) && k == group) {
        tiles(rows, stride, columns, 0, n, group, width, to_rows, true);
        return;
    }
    const lookahead plan = plan_lookahead(stride, k, n, width);
    for (size_t first = 0; first < n; first += band(width)) {
        size_t last = px_min(first + band(width), n);
        for (size_t j = 0; j < k; j += group) {
            size_t start = px_min(j, k - group);
            look_ahead(plan, rows, stride, columns, k, first, j, px_min(j + group, k), width);
            tiles(rows + start * width, stride, columns + start, first, last, group, width, to_rows,
                  false);
        }
    }
}

PX_INLINE void transpose(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n,
                         size_t width, bool to_rows) {
    const size_t lanes = 16 / width, whole = lanes > 1 && k > 1 ? n - n % lanes : 0;
    if (width <= 4 && k == 3 && stride == (ptrdiff_t)(3 * width))
        tiles(rows, stride, columns, 0, whole, 3, width, to_rows, true);
    else if (lanes >= 16 && k >= 16)
        tiled(rows, stride, columns, k, whole, 16, width, to_rows);
    else if (lanes >= 8 && k >= 8)
        tiled(rows, stride, columns, k, whole, 8, width, to_rows);
    else if (lanes >= 4 && k >= 4)
        tiled(rows, stride, columns, k, whole, 4, width, to_rows);
    else if (lanes >= 2 && k >= 2)
        tiled(rows, stride, columns, k, whole, 2, width, to_rows);
    transpose_each(rows, stride, columns, k, whole, n, width, to_rows);
}
