/* The kernels on rows of any size. A short row moves as two overlapping parts of a constant size,
 * which is several times faster than a call of memcpy. */

/* The part of a row that is long enough for memcpy. */
#define BY_MEMCPY 0
/* How far scattered stores ask for their lines ahead. */
#define STORES_AHEAD 2048
/* Rows this long leave a gap of most of a cache line wherever one is left out. */
#define WIDE_ROW 48

/* From a little over this size glibc copies by `rep movsb`. On Zen 3 that takes five times as long
 * if the target lies 1 to 31 bytes above the source modulo 4096, as malloc often has it. */
#define VECTOR_COPY 2048

PX_INLINE void copy_row(char *out, const char *source, size_t bytes, size_t part) {
    if (part == BY_MEMCPY) {
        const bool is_close = ((uintptr_t)out - (uintptr_t)source - 1) % 4096 < 31;
        for (size_t at = 0, step = is_close ? VECTOR_COPY : bytes; at < bytes; at += step)
            memcpy(out + at, source + at, px_min(step, bytes - at));
        return;
    }
    for (size_t at = 0; at < part; at += 16) {
        size_t last = bytes - part + at;
        memcpy(out + at, source + at, px_min(part, 16));
        memcpy(out + last, source + last, px_min(part, 16));
    }
}

/* Where one side of a move has its rows: so many bytes further with each place, and with each
 * selected one. */
typedef struct {
    char *data;
    ptrdiff_t per_place, per_rank;
} side;

PX_INLINE side by_place(px_run run) {
    return (side){run.data, run.stride, 0};
}

PX_INLINE side by_rank(px_run run) {
    return (side){run.data, 0, run.stride};
}

PX_INLINE void move_row(side *out, side *source, size_t place, size_t bytes, size_t part) {
    copy_row(out->data + (ptrdiff_t)place * out->per_place,
             source->data + (ptrdiff_t)place * source->per_place, bytes, part);
    out->data += out->per_rank;
    source->data += source->per_rank;
}

PX_INLINE void ask_for_row(side own, size_t place, size_t bytes) {
    if (own.per_place)
        px_prefetch_run(own.data, (ptrdiff_t)place * own.per_place, px_min(bytes, PX_ROW_START));
}

PX_INLINE void move_listed(side out, side source, px_bits chosen, size_t bytes, size_t part) {
    /* So many rows keep about 32 cache lines in flight. */
    const size_t ahead = bytes < 64 ? 32 : bytes < 256 ? 16 : 4;
    batch_places places;
    for (ptrdiff_t first = 0; first < chosen.n; first += BATCH) {
        size_t found = list_places(places, chosen.words + first / 64, chosen.n - first), asked = 0;
        for (size_t i = 0; i < found; i++) {
            for (; asked < px_min(i + ahead, found); asked++)
                ask_for_row(source.per_place ? source : out, first + places[asked], bytes);
            move_row(&out, &source, first + places[i], bytes, part);
        }
    }
}

PX_INLINE void move_by_words(side out, side source, px_bits chosen, uint64_t flip, size_t bytes,
                             size_t part) {
    const ptrdiff_t step = source.per_place + source.per_rank, dense = (ptrdiff_t)bytes;
    const bool has_runs = out.per_place + out.per_rank == dense &&
                          (step == dense || (!step && px_is_vector_width(bytes)));
    for (ptrdiff_t i = 0; i < chosen.n; i += 64) {
        uint64_t word = (chosen.words[i / 64] ^ flip) & px_low_bits(chosen.n - i);
        /* Scattered stores wait for their lines, which the hardware does not foresee. */
        if (out.per_place == dense && bytes <= 16 && popcount(word) * 2 >= bytes)
            px_prefetch_run(out.data, (ptrdiff_t)(i * bytes) + STORES_AHEAD, 64 * bytes);
        if (word == PX_ONES && has_runs) {
            move_row(&out, &source, i, 64 * bytes, BY_MEMCPY);
            out.data += 63 * out.per_rank;
            source.data += 63 * source.per_rank;
            continue;
        }
        /* A constant stays in a register, so that no load waits for a store's address. */
        if (!step && bytes == part && part != BY_MEMCPY && part <= 16 && !out.per_rank) {
            char value[16];
            memcpy(value, source.data, part);
            for (; word; word &= word - 1)
                memcpy(out.data + (ptrdiff_t)(i + px_lowest(word)) * out.per_place, value, part);
        }
        for (; word; word &= word - 1)
            move_row(&out, &source, i + px_lowest(word), bytes, part);
    }
}

PX_INLINE void copy_each_row(px_run out, px_run source, size_t n, size_t bytes, size_t part) {
    ptrdiff_t row = 0;
    for (; part != BY_MEMCPY && part <= 16 && row + 4 <= (ptrdiff_t)n; row += 4) {
        PX_UNROLL
        for (ptrdiff_t i = row; i < row + 4; i++)
            copy_row(out.data + i * out.stride, source.data + i * source.stride, bytes, part);
    }
    for (; row < (ptrdiff_t)n; row++)
        copy_row(out.data + row * out.stride, source.data + row * source.stride, bytes, part);
}

/* The loops for rows of one to two such parts. Each is a function of its own: within one large
 * function, GCC keeps their counters in memory, which takes eight times as long. */
#define IN_PARTS(part, loop, ...)                                                                  \
    (bytes == part ? loop(__VA_ARGS__, part, part) : loop(__VA_ARGS__, bytes, part))
#define DEFINE_ROW_LOOPS(part)                                                                     \
    static void copy_##part(px_run out, px_run source, size_t n, size_t bytes) {                   \
        IN_PARTS(part, copy_each_row, out, source, n);                                             \
    }                                                                                              \
    static void listed_##part(side out, side source, px_bits chosen, size_t bytes) {               \
        IN_PARTS(part, move_listed, out, source, chosen);                                          \
    }                                                                                              \
    static void by_words_##part(side out, side source, px_bits chosen, uint64_t flip,              \
                                size_t bytes) {                                                    \
        if (bytes == part && out.per_place == part && !out.per_rank)                               \
            move_by_words((side){out.data, part, 0}, source, chosen, flip, part, part);            \
        else                                                                                       \
            move_by_words(out, source, chosen, flip, bytes, part);                                 \
    }
#define EACH_PART(define)                                                                          \
    define(1) define(2) define(4) define(8) define(16) define(32) define(64) define(BY_MEMCPY)
#define ROW_LOOPS(part) {copy_##part, listed_##part, by_words_##part},
EACH_PART(DEFINE_ROW_LOOPS)

static const struct row_loops {
    void (*copy)(px_run, px_run, size_t, size_t);
    void (*listed)(side, side, px_bits, size_t);
    void (*by_words)(side, side, px_bits, uint64_t, size_t);
} row_loops[] = {EACH_PART(ROW_LOOPS)};

PX_INLINE const struct row_loops *loops_for(size_t bytes) {
    size_t power = 0;
    while (power < 7 && bytes >> (power + 1))
        power++;
    return &row_loops[power];
}

static void copy_rows(px_run out, px_run source, size_t bytes, size_t n) {
    if (bytes)
        loops_for(bytes)->copy(out, source, n, bytes);
}

/* Moves the rows whose bit is set, or with a `flip` of all ones the others.
 *
 * Listing them first, to ask for those to come, is up to twice as fast where they leave gaps of
 * whole cache lines in what is read. Elsewhere it costs more than it saves. */
static void move_selected(side out, side source, px_bits chosen, uint64_t flip, size_t bytes) {
    const bool skips_lines = bytes >= WIDE_ROW || chosen.count * 64 < chosen.n * (ptrdiff_t)bytes;
    if (!flip && (px_is_sparse(chosen.count, chosen.n) || (source.per_place && skips_lines)))
        loops_for(bytes)->listed(out, source, chosen, bytes);
    else
        loops_for(bytes)->by_words(out, source, chosen, flip, bytes);
}
