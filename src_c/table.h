/* Specialises the loops for each width and fills the table TABLE, named ISA_NAME. A file with
 * vector steps defines OWN_KERNELS, as the slots that not all such files fill. */
#include "bit_loops.h"
#include "row_loops.h"
#include "masked_steps.h"
#include "value_loops.h"
#include "widen_loops.h"
#include "nan_loops.h"

#define EACH_WIDTH(define) define(1) define(2) define(4) define(8) define(16)
#define BY_WIDTH(name) {name##_1, name##_2, name##_4, name##_8, name##_16}

#define DEFINE_PACK(W)                                                                             \
    static void pack_##W(uint64_t *bits, const char *source, size_t n, uint64_t significant) {     \
        pack(bits, source, n, significant, W);                                                     \
    }
EACH_WIDTH(DEFINE_PACK)

#ifdef OWN_KERNELS
#include "weave.h"

#define DEFINE_TRANSPOSES(W)                                                                       \
    static void interleave_##W(char *rows, ptrdiff_t stride, char *const *columns, size_t k,       \
                               size_t n) {                                                         \
        transpose(rows, stride, columns, k, n, W, true);                                           \
    }                                                                                              \
    static void deinterleave_##W(char *rows, ptrdiff_t stride, char *const *columns, size_t k,     \
                                 size_t n) {                                                       \
        transpose(rows, stride, columns, k, n, W, false);                                          \
    }
EACH_WIDTH(DEFINE_TRANSPOSES)
#endif

const px_kernels TABLE = {.name = ISA_NAME,
                          .count = count_bits,
                          .pack = BY_WIDTH(pack),
                          .indices = indices,
                          .unravel = unravel,
                          .copy_rows = copy_rows,
                          .blend = blend,
                          .compress = compress,
                          .expand = expand,
                          .add = ADDERS,
                          .fold = {px_fold_f32, px_fold_f64},
                          .widen = {EACH_PAIR(NAME_WIDEN)},
                          .swap = swap,
#ifdef OWN_KERNELS
                          .blend_by_bytes = blend_by_bytes,
                          .interleave = BY_WIDTH(interleave),
                          .deinterleave = BY_WIDTH(deinterleave),
                          .gather = gather,
                          .weave = weave,
                          .strip_bytes = STRIP_BYTES,
                          OWN_KERNELS
#endif
};
