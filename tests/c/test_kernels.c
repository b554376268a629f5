/* Each instruction set's kernels against the portable ones and plain loops, at every tail length
 * and many densities. Whole buffers are compared, so a write past the end shows. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

enum { MAX_N = 8500, MAX_COLUMNS = 35, BYTES = 1024 * 1024 };

static const px_kernels *tables[PX_MAX_ISAS];
static uint64_t bits[MAX_N / 64 + 1];
static char x[BYTES], y[BYTES];
static int64_t outs[2][BYTES / 8];
static long checks;

static uint64_t random_word(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* The portable table, with plain loops for the steps under a condition and for those that it lacks.
 */
static px_kernels plain;
static size_t plain_width;

static char *element(px_run run, ptrdiff_t i) {
    return run.data + i * run.stride;
}

static bool is_set(px_bits set, ptrdiff_t i) {
    return set.words[i / 64] >> i % 64 & 1;
}

static ptrdiff_t blend(px_run out, px_bits set, px_run a, px_run b, size_t width, bool leaves) {
    (void)leaves;
    for (ptrdiff_t i = 0; i < set.n; i++)
        memmove(element(out, i), element(is_set(set, i) ? a : b, i), width);
    return set.n;
}

static void blend_by_bytes(char *out, const char *bytes, px_run a, px_run b, size_t n,
                           size_t width) {
    for (size_t i = 0; i < n; i++)
        memmove(out + i * width, element(bytes[i] ? a : b, (ptrdiff_t)i), width);
}

static px_done compress(px_run out, px_bits set, px_run source, size_t width, bool leaves) {
    (void)leaves;
    for (ptrdiff_t i = 0, rank = 0; i < set.n; i++)
        if (is_set(set, i))
            memcpy(element(out, rank++), element(source, i), width);
    return (px_done){set.n, set.count};
}

static px_done expand(px_run out, px_bits set, px_run source, px_run background, size_t width,
                      bool leaves) {
    (void)leaves;
    for (ptrdiff_t i = 0, rank = 0; i < set.n; i++)
        memmove(element(out, i), is_set(set, i) ? element(source, rank++) : element(background, i),
                width);
    return (px_done){set.n, set.count};
}

static void copy_rows(px_run out, px_run source, size_t width, size_t n) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)n; i++)
        memcpy(element(out, i), element(source, i), width);
}

static void interleave(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n) {
    for (size_t j = 0; j < k; j++)
        copy_rows((px_run){rows + j * plain_width, stride}, (px_run){columns[j], plain_width},
                  plain_width, n);
}

static void deinterleave(char *rows, ptrdiff_t stride, char *const *columns, size_t k, size_t n) {
    for (size_t j = 0; j < k; j++)
        copy_rows((px_run){columns[j], plain_width}, (px_run){rows + j * plain_width, stride},
                  plain_width, n);
}

static void use_plain_loops(size_t w) {
    plain = *tables[0];
    plain_width = (size_t)1 << w;
    plain.blend = blend;
    plain.blend_by_bytes = blend_by_bytes;
    plain.compress = compress;
    plain.expand = expand;
    plain.copy_rows = copy_rows;
    plain.interleave[w] = interleave;
    plain.deinterleave[w] = deinterleave;
}

/* Runs `call` with each table as `k`, on equal noise in `out`. */
#define SAME(call, bytes)                                                                          \
    do {                                                                                           \
        for (int side = 0; side < 2; side++) {                                                     \
            const px_kernels *k = side ? tested : &plain;                                          \
            char *out = memcpy(outs[side], y + 1, (bytes) + 128);                                  \
            call;                                                                                  \
        }                                                                                          \
        checks++;                                                                                  \
        if (memcmp(outs[0], outs[1], (bytes) + 128)) {                                             \
            printf("%s differs: %s, width %zu, n %zu\n", tested->name, #call, width, n);           \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define AT(data)                                                                                   \
    (px_run) {                                                                                     \
        data, stride                                                                               \
    }

static void test_moves(const px_kernels *tested, px_bits set, size_t width, ptrdiff_t stride) {
    static char copies[64 * 80];
    const size_t n = set.n, bytes = n * stride;
    const px_run constant = {copies, 0};
    for (size_t i = 0; i < 64; i++)
        memcpy(copies + i * width, y, width);
    SAME(k->blend(AT(out + 1), set, AT(x + 3), AT(y + 5), width, false), bytes);
    SAME(k->blend(AT(out), set, AT(x + 3), constant, width, false), bytes);
    SAME(k->blend(AT(out), set, constant, AT(out), width, false), bytes);
    SAME(k->blend(AT(out), set, AT(out), AT(x), width, false), bytes);
    SAME(k->compress(AT(out + 1), set, AT(x + 3), width, false), bytes);
    SAME(k->expand(AT(out + 1), set, AT(x + 3), constant, width, false), bytes);
    SAME(k->expand(AT(out + 1), set, AT(x + 3), AT(y + 5), width, false), bytes);
    SAME(k->expand(AT(out), set, AT(x + 3), AT(out), width, false), bytes);
    SAME(k->copy_rows(AT(out), (px_run){x, 90}, width, n), bytes);
}

static void test_masked(const px_kernels *tested, size_t w, size_t n, unsigned percent) {
    size_t width = (size_t)1 << w, bytes = n * width;
    static char truths[MAX_N * 16];
    memset(bits, 0, sizeof bits);
    memset(truths, 0, sizeof truths);
    for (size_t i = 0; i < px_min(n + 64, MAX_N); i++) {
        if (random_word() % 100 < percent) {
            bits[i / 64] |= (uint64_t)1 << i % 64;
            truths[i * width + random_word() % width] = (char)(1 << random_word() % 8);
        }
    }
    px_bits set = {bits, (ptrdiff_t)n, tables[0]->count(bits, n)};
    SAME(*out = (char)k->count(bits, n), 1);
    SAME(k->pack[w]((uint64_t *)out, truths, n, PX_ONES), n);
    SAME(k->pack[w]((uint64_t *)out, truths, n, 0x7f7f7f7f7f7f7f7fu), n);
    SAME(k->indices((int64_t *)out, bits, (int64_t)1 << 40, set.count, n), 8 * n);
    SAME(k->stream ? k->stream(out + n % 64, x, bytes) : (void)memcpy(out + n % 64, x, bytes),
         bytes);
    if (tested->blend_by_bytes) {
        px_run a = {x + 3, width}, b = {y + 5, width};
        SAME(k->blend_by_bytes(out + 1, truths, a, b, n - n % 64, width), bytes);
    }
    test_moves(tested, set, width, width);
    if (!w)
        test_moves(tested, set, 1 + n % 80, 1 + n % 80 + n % 3);
}

static void test_transposes(const px_kernels *tested, size_t w, size_t count, size_t n) {
    size_t width = (size_t)1 << w, column_bytes = n * width + 1;
    char *columns[MAX_COLUMNS];
    for (size_t stride = count * width; stride <= count * width + 3; stride += 3) {
        for (size_t j = 0; j < count; j++)
            columns[j] = x + j * column_bytes;
        SAME(k->interleave[w](out, (ptrdiff_t)stride, columns, count, n), n * stride);
        SAME(for (size_t j = 0; j < count; j++) columns[j] = out + j * column_bytes;
             k->deinterleave[w](x, (ptrdiff_t)stride, columns, count, n), count * column_bytes);
    }
}

/* The portable table does not weave, so rows are copied instead, as are those that it leaves. */
static void woven(const px_kernels *k, char *rows, char *pieces, const size_t *widths, size_t count,
                  size_t n, bool to_rows) {
    char *columns[PX_MAX_WOVEN];
    size_t row_bytes = 0;
    for (size_t j = 0; j < count; row_bytes += widths[j++])
        columns[j] = pieces + n * row_bytes;
    size_t done = k->weave ? k->weave(rows, columns, widths, count, n, to_rows) : 0;
    for (size_t j = 0; j < count; rows += widths[j++]) {
        for (size_t i = done; i < n; i++) {
            char *in_rows = rows + i * row_bytes, *in_piece = columns[j] + i * widths[j];
            memcpy(to_rows ? in_rows : in_piece, to_rows ? in_piece : in_rows, widths[j]);
        }
    }
}

static void test_weave(const px_kernels *tested, size_t count, size_t width, size_t n) {
    size_t widths[PX_MAX_WOVEN] = {1, 1, 1, 1};
    for (size_t byte = count; byte < width; byte++)
        widths[random_word() % count]++;
    SAME(woven(k, out + 1, x, widths, count, n, true), n * width);
    SAME(woven(k, x, out + 1, widths, count, n, false), n * width);
}

/* The portable table has no gather, so rows of one element stand in for it. */
static void test_gather(const px_kernels *tested, size_t width, ptrdiff_t stride, size_t n) {
    char *source = x + BYTES / 2;
    SAME(size_t done = k->gather ? k->gather(out, source, stride, width, n) : 0;
         copy_rows((px_run){out + done * width, width},
                   (px_run){source + (ptrdiff_t)done * stride, stride}, width, n - done),
         n * width);
}

static void test_unravel(const px_kernels *tested, int64_t length) {
    int64_t flat[] = {0, 1, length / 2 % PX_UNRAVEL_LIMIT, 8191, PX_UNRAVEL_LIMIT - 1};
    int64_t quotients[5], remainders[5];
    memcpy(quotients, flat, sizeof flat);
    tested->unravel(remainders, quotients, length - 1, length, 5);
    for (int i = 0; i < 5; i++, checks++) {
        int64_t value = flat[i] + length - 1;
        if (quotients[i] != value / length || remainders[i] != value % length) {
            printf("%s: unravel is wrong for length %lld\n", tested->name, (long long)length);
            exit(1);
        }
    }
}

int main(void) {
    static const unsigned percents[] = {0, 2, 10, 50, 98, 100};
    size_t available = px_available_kernels(tables);
    for (size_t i = 0; i < BYTES; i++) {
        x[i] = (char)random_word();
        y[i] = (char)random_word();
    }
    for (size_t isa = 0; isa < available; isa++) {
        for (int64_t length = 1; length < 2 * PX_UNRAVEL_LIMIT; length++)
            test_unravel(tables[isa], length);
        for (size_t w = 0; w < 5; w++) {
            use_plain_loops(w);
            for (size_t n = 0; n < MAX_N; n += n < 200 ? 1 : n < 700 ? 29 : 1111)
                for (size_t p = 0; p < sizeof percents / sizeof *percents; p++)
                    test_masked(tables[isa], w, n, percents[p]);
            for (size_t count = 1; isa && count <= MAX_COLUMNS; count++)
                for (size_t n = 0; n << w < 400; n += n < 34 ? 1 : 37)
                    test_transposes(tables[isa], w, count, n);
        }
        for (size_t width = 1; isa && width <= 4; width *= 2)
            for (ptrdiff_t step = (ptrdiff_t)width; step <= 8; step++)
                for (size_t n = 0; n < 200; n++)
                    test_gather(tables[isa], width, n % 2 ? step : -step, n / 2);
        for (size_t count = 2; count <= PX_MAX_WOVEN; count++)
            for (size_t width = count; (ptrdiff_t)width <= tables[isa]->strip_bytes; width++)
                for (size_t n = 0; n < 150; n++)
                    test_weave(tables[isa], count, width, n);
        printf("%s: %ld checks passed\n", tables[isa]->name, checks);
        checks = 0;
    }
    return 0;
}
