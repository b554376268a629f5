/* Specialises the loops for each width and fills the table TABLE, named ISA_NAME. COMPARE,
 * GATHER and STREAM are its optional kernels. */
#include "mask_loops.h"
#include "row_loops.h"

#ifdef STRIP_BYTES
#include "weave.h"
#define WEAVER weave
#else
#define STRIP_BYTES 0
#define WEAVER NULL
#endif

#define DEFINE_KERNELS(W)                                                                          \
    static void pack_##W(uint64_t *bits, const char *source, size_t n, uint64_t significant) {     \
        pack(bits, source, n, significant, W);                                                     \
    }                                                                                              \
    static void blend_##W(char *out, const uint64_t *bits, px_operand x, px_operand y, size_t n) { \
        blend(out, bits, x, y, n, W);                                                              \
    }                                                                                              \
    static void blend_by_bytes_##W(char *out, const char *bytes, px_operand x, px_operand y,       \
                                   size_t n) {                                                     \
        blend_by_bytes(out, bytes, x, y, n, W);                                                    \
    }                                                                                              \
    static void compress_##W(char *out, const uint64_t *bits, const char *source, size_t count,    \
                             size_t n) {                                                           \
        compress(out, bits, source, count, n, W);                                                  \
    }                                                                                              \
    static void expand_##W(char *out, const uint64_t *bits, const char *source,                    \
                           px_operand background, size_t count, size_t n) {                        \
        expand(out, bits, source, background, count, n, W);                                        \
    }                                                                                              \
    static void interleave_##W(char *rows, ptrdiff_t stride, char *const *columns, size_t k,       \
                               size_t n) {                                                         \
        transpose(rows, stride, columns, k, n, W, true);                                           \
    }                                                                                              \
    static void deinterleave_##W(char *rows, ptrdiff_t stride, char *const *columns, size_t k,     \
                                 size_t n) {                                                       \
        transpose(rows, stride, columns, k, n, W, false);                                          \
    }

DEFINE_KERNELS(1)
DEFINE_KERNELS(2)
DEFINE_KERNELS(4)
DEFINE_KERNELS(8)
DEFINE_KERNELS(16)

#define BY_WIDTH(name) {name##_1, name##_2, name##_4, name##_8, name##_16}

const px_kernels TABLE = {
    .name = ISA_NAME,
    .count = count_bits,
    .pack = BY_WIDTH(pack),
    .blend = BY_WIDTH(blend),
    .blend_by_bytes = BY_WIDTH(blend_by_bytes),
    .compress = BY_WIDTH(compress),
    .expand = BY_WIDTH(expand),
    .indices = indices,
    .unravel = unravel,
    .copy_rows = copy_rows,
    .compress_rows = compress_rows,
    .expand_rows = expand_rows,
    .interleave = BY_WIDTH(interleave),
    .deinterleave = BY_WIDTH(deinterleave),
    .compare = COMPARE,
    .gather = GATHER,
    .stream = STREAM,
    .strip_bytes = STRIP_BYTES,
    .weave = WEAVER,
};
