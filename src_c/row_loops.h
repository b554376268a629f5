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

/* Asking for the rows to come is up to twice as fast where the selected ones leave gaps of whole
 * cache lines. Elsewhere listing them costs more than it saves. */
PX_INLINE void compress_listed(char *out, const uint64_t *bits, const char *source,
                               ptrdiff_t stride, size_t bytes, size_t n, size_t part) {
    const size_t ahead = bytes < 64 ? 32 : bytes < 256 ? 16 : 4;
    batch_places places;
    for (size_t first = 0; first < n; first += BATCH) {
        size_t found = list_places(places, bits + first / 64, n - first), asked = 0;
        for (size_t i = 0; i < found; i++, out += bytes) {
            for (; asked < px_min(i + ahead, found); asked++)
                px_prefetch_run(source, (ptrdiff_t)(first + places[asked]) * stride,
                                px_min(bytes, 1024));
            copy_row(out, source + (ptrdiff_t)(first + places[i]) * stride, bytes, part);
        }
    }
}

typedef enum { COPY, COMPRESS, EXPAND, BLEND } row_move;

PX_INLINE void move_rows(row_move move, char *out, ptrdiff_t out_stride, const uint64_t *bits,
                         const char *source, ptrdiff_t stride, size_t bytes, size_t n,
                         size_t part) {
    ptrdiff_t rank = 0;
    /* A blend's `stride` leads from its first side to its second. */
    for (size_t i = 0; move == BLEND && i < n; i++) {
        uintptr_t other = (uintptr_t)stride & ((bits[i / 64] >> i % 64 & 1) - 1);
        copy_row(out + i * bytes, (const char *)((uintptr_t)source + other) + i * bytes, bytes,
                 part);
    }
    if (move == COMPRESS && (bytes >= 48 || count_bits(bits, n) * 64 < n * bytes)) {
        compress_listed(out, bits, source, stride, bytes, n, part);
        return;
    }
    for (; move == COPY && part != LONG_ROW && part <= 16 && rank + 4 <= (ptrdiff_t)n; rank += 4) {
        PX_UNROLL
        for (ptrdiff_t i = 0; i < 4; i++)
            copy_row(out + (rank + i) * out_stride, source + (rank + i) * stride, bytes, part);
    }
    for (; move == COPY && rank < (ptrdiff_t)n; rank++)
        copy_row(out + rank * out_stride, source + rank * stride, bytes, part);
    for (size_t i = 0; (move == COMPRESS || move == EXPAND) && i < n; i += 64) {
        /* Scattered stores wait for their lines, which the hardware does not foresee. */
        if (move == EXPAND && bytes <= 16 && popcount(px_word_at(bits, i, n)) * 2 >= bytes)
            px_prefetch_run(out, (ptrdiff_t)(i * bytes) + 2048, 64 * bytes);
        if (move == EXPAND && px_word_at(bits, i, n) == PX_ONES) {
            memcpy(out + i * bytes, source + rank * stride, 64 * bytes);
            rank += 64;
            continue;
        }
        for (uint64_t word = px_word_at(bits, i, n); word; word &= word - 1, rank++) {
            ptrdiff_t place = (ptrdiff_t)(i + px_lowest(word));
            copy_row(out + (move == EXPAND ? place : rank) * out_stride,
                     source + (move == EXPAND ? rank : place) * stride, bytes, part);
        }
    }
}

PX_INLINE void move_sized_rows(row_move move, char *out, ptrdiff_t out_stride, const uint64_t *bits,
                               const char *source, ptrdiff_t stride, size_t bytes, size_t n) {
#define MOVE(bytes, part) move_rows(move, out, out_stride, bits, source, stride, bytes, n, part)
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
    move_sized_rows(COPY, out, out_stride, NULL, source, stride, row_bytes, n);
}

static void compress_rows(char *out, const uint64_t *bits, const char *source, ptrdiff_t stride,
                          size_t row_bytes, size_t n) {
    move_sized_rows(COMPRESS, out, (ptrdiff_t)row_bytes, bits, source, stride, row_bytes, n);
}

static void blend_rows(char *out, const uint64_t *bits, const char *x, const char *y,
                       size_t row_bytes, size_t n) {
    move_sized_rows(BLEND, out, 0, bits, x, (ptrdiff_t)((uintptr_t)y - (uintptr_t)x), row_bytes, n);
}

static void expand_rows(char *out, const uint64_t *bits, const char *source, ptrdiff_t stride,
                        size_t row_bytes, size_t n) {
    move_sized_rows(EXPAND, out, (ptrdiff_t)row_bytes, bits, source, stride, row_bytes, n);
}
