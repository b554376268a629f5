/* Joining and splitting narrow pieces of any widths, several rows to a vector. The including file
 * defines the type `strip` of STRIP_BYTES, load_strip, store_strip, merged, kept and taken. */

PX_INLINE size_t weave_steps(char *rows, char *const *columns, const size_t *widths, size_t k,
                             size_t n, bool to_rows) {
    uint8_t places[PX_MAX_WOVEN][STRIP_BYTES];
    size_t row_bytes = 0, narrowest = STRIP_BYTES, own_bytes[PX_MAX_WOVEN];
    char *own[PX_MAX_WOVEN];
    for (size_t j = 0; j < k; j++) {
        row_bytes += widths[j];
        narrowest = px_min(narrowest, widths[j]);
    }
    /* Whole strips are read and written, so the last rows are left. */
    const size_t step = STRIP_BYTES / row_bytes, left = (STRIP_BYTES - 1) / narrowest;
    for (size_t j = 0, start = 0; j < k; start += widths[j++]) {
        own[j] = columns[j];
        own_bytes[j] = step * widths[j];
        for (size_t byte = 0; byte < STRIP_BYTES; byte++)
            places[j][byte] = kept(byte);
        for (size_t row = 0, in_piece = 0; row < step; row++) {
            for (size_t part = 0; part < widths[j]; part++, in_piece++) {
                size_t in_rows = row * row_bytes + start + part;
                places[j][to_rows ? in_rows : in_piece] = taken(to_rows ? in_piece : in_rows);
            }
        }
    }
    size_t i = 0;
    for (size_t done = 0; i + left < n; i += step, done++, rows += step * row_bytes) {
        strip v = load_strip(to_rows ? (const char *)places : rows, STRIP_BYTES);
        PX_UNROLL
        for (size_t j = 0; j < k; j++) {
            strip shuffle = load_strip((const char *)places[j], STRIP_BYTES);
            char *piece = own[j] + done * own_bytes[j];
            if (to_rows)
                v = merged(v, load_strip(piece, own_bytes[j]), shuffle);
            else
                store_strip(piece, merged(v, v, shuffle), own_bytes[j]);
        }
        if (to_rows)
            store_strip(rows, v, STRIP_BYTES);
    }
    return i;
}

static size_t weave(char *rows, char *const *columns, const size_t *widths, size_t k, size_t n,
                    bool to_rows) {
#define WEAVE(k)                                                                                   \
    (to_rows ? weave_steps(rows, columns, widths, k, n, true)                                      \
             : weave_steps(rows, columns, widths, k, n, false))
    return k == 2 ? WEAVE(2) : k == 3 ? WEAVE(3) : WEAVE(4);
}
