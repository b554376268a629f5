/* The kernels on rows of any size. A short row moves as two overlapping parts of a constant size,
 * which is several times faster than a call of memcpy. */

#define LONG_ROW 0

PX_INLINE void copy_row(char *out, const char *source, size_t bytes, size_t part) {
    if (part == LONG_ROW) {
        memcpy(out, source, bytes);
        return;
    }
    for (size_t at = 0; at < part; at += 16) {
        size_t last = bytes - part + at;
        memcpy(out + at, source + at, px_min(part, 16));
        memcpy(out + last, source + last, px_min(part, 16));
    }
}

/* All rows if there are no bits, else the selected ones. */
PX_INLINE void move_rows(char *out, ptrdiff_t out_stride, const uint64_t *bits, const char *source,
                         ptrdiff_t stride, size_t bytes, size_t n, size_t part) {
    if (!bits) {
        for (ptrdiff_t i = 0; i < (ptrdiff_t)n; i++)
            copy_row(out + i * out_stride, source + i * stride, bytes, part);
        return;
    }
    for (size_t i = 0; i < n; i += 64) {
        const char *rows = source + (ptrdiff_t)i * stride;
        for (uint64_t word = px_word_at(bits, i, n); word; word &= word - 1, out += out_stride)
            copy_row(out, rows + (ptrdiff_t)px_lowest(word) * stride, bytes, part);
    }
}

PX_INLINE void move_sized_rows(char *out, ptrdiff_t out_stride, const uint64_t *bits,
                               const char *source, ptrdiff_t stride, size_t bytes, size_t n) {
#define MOVE(bytes, part) move_rows(out, out_stride, bits, source, stride, bytes, n, part)
#define MOVE_IN_PARTS(part) (bytes == part ? MOVE(part, part) : MOVE(bytes, part))
    if (bytes >= 128)
        MOVE(bytes, LONG_ROW);
    else if (bytes >= 64)
        MOVE_IN_PARTS(64);
    else if (bytes >= 32)
        MOVE_IN_PARTS(32);
    else if (bytes >= 16)
        MOVE_IN_PARTS(16);
    else if (bytes >= 8)
        MOVE_IN_PARTS(8);
    else if (bytes >= 4)
        MOVE_IN_PARTS(4);
    else if (bytes >= 2)
        MOVE_IN_PARTS(2);
    else if (bytes)
        MOVE(1, 1);
}

static void copy_rows(char *out, ptrdiff_t out_stride, const char *source, ptrdiff_t stride,
                      size_t row_bytes, size_t n) {
    move_sized_rows(out, out_stride, NULL, source, stride, row_bytes, n);
}

static void compress_rows(char *out, const uint64_t *bits, const char *source, ptrdiff_t stride,
                          size_t row_bytes, size_t n) {
    if (bits)
        move_sized_rows(out, (ptrdiff_t)row_bytes, bits, source, stride, row_bytes, n);
}
