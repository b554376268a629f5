/* Specialises the loops for each width and fills the table TABLE, named ISA_NAME. A file with
 * vector steps defines OWN_KERNELS, as the slots that not all such files fill. */
#include "bit_loops.h"
#include "row_loops.h"
#include "value_loops.h"

#define EACH_WIDTH(define) define(1) define(2) define(4) define(8) define(16)
#define BY_WIDTH(name) {name##_1, name##_2, name##_4, name##_8, name##_16}

#define DEFINE_PACK(W)                                                                             \
    static void pack_##W(uint64_t *bits, const char *source, size_t n, uint64_t significant) {     \
        pack(bits, source, n, significant, W);                                                     \
    }
EACH_WIDTH(DEFINE_PACK)

#ifdef OWN_KERNELS
#include "mask_loops.h"
#include "weave.h"

#define DEFINE_MOVES(W)                                                                            \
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
EACH_WIDTH(DEFINE_MOVES)
#endif

const px_kernels TABLE = {.name = ISA_NAME,
                          .count = count_bits,
                          .pack = BY_WIDTH(pack),
                          .indices = indices,
                          .unravel = unravel,
                          .copy_rows = copy_rows,
                          .compress_rows = compress_rows,
                          .expand_rows = expand_rows,
                          .blend_rows = blend_rows,
                          .add = ADDERS,
                          .swap = swap,
#ifdef OWN_KERNELS
                          .blend = BY_WIDTH(blend),
                          .blend_by_bytes = BY_WIDTH(blend_by_bytes),
                          .compress = BY_WIDTH(compress),
                          .expand = BY_WIDTH(expand),
                          .interleave = BY_WIDTH(interleave),
                          .deinterleave = BY_WIDTH(deinterleave),
                          .gather = gather,
                          .weave = weave,
                          .strip_bytes = STRIP_BYTES,
                          OWN_KERNELS
#endif
};
