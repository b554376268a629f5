/* Reductions that skip NaN and add in NumPy's order, as plain loops that the compiler vectorises.
 */
#include <math.h>

#include "kernels.h"

/* NumPy adds a row as a tree. A leaf has at most so many terms, in so many partial sums. */
#define PX_LEAF 128
#define PX_LANES 8

/* How many of n terms its left branch has. */
PX_INLINE size_t px_left_branch(size_t n) {
    return n <= PX_LEAF ? n : n / 2 - n / 2 % PX_LANES;
}

/* GCC vectorises a loop over lanes only if it has not unrolled it first. */
#if defined(__GNUC__) && !defined(__clang__)
#define EACH_LANE _Pragma("GCC unroll 1") for (size_t j = 0; j < PX_LANES; j++)
#else
#define EACH_LANE for (size_t j = 0; j < PX_LANES; j++)
#endif

/* Each use of `step` sees `fold` as a constant. */
#define FOR_FOLD(step, ...)                                                                        \
    (fold == PX_SUM              ? step(PX_SUM, __VA_ARGS__)                                       \
     : fold == PX_SQUARES        ? step(PX_SQUARES, __VA_ARGS__)                                   \
     : fold == PX_NARROW_SQUARES ? step(PX_NARROW_SQUARES, __VA_ARGS__)                            \
     : fold == PX_MIN            ? step(PX_MIN, __VA_ARGS__)                                       \
                                 : step(PX_MAX, __VA_ARGS__))

PX_INLINE bool px_is_counted(px_fold fold) {
    return fold != PX_SQUARES && fold != PX_NARROW_SQUARES;
}

PX_INLINE double px_identity(px_fold fold) {
    return fold == PX_MIN ? INFINITY : fold == PX_MAX ? -INFINITY : 0;
}

#define DEFINE_FOLDS(name, Real, Word)                                                             \
    PX_INLINE Real name##_joined(px_fold fold, Real total, Real x) {                               \
        return fold == PX_MIN   ? (x < total ? x : total)                                          \
               : fold == PX_MAX ? (x > total ? x : total)                                          \
                                : total + x;                                                       \
    }                                                                                              \
    /* Clearing a NaN's bits takes no branch. It comes between the product and the sum, so that    \
     * they cannot be fused, which would round once where NumPy rounds twice. */                   \
    PX_INLINE Real name##_with(px_fold fold, Real total, Real x, Real mean) {                      \
        const Real wide = x - mean;                                                                \
        const float narrow = (float)wide;                                                          \
        Real term = px_is_counted(fold) ? x : fold == PX_SQUARES ? wide * wide : narrow * narrow;  \
        Word bits;                                                                                 \
        memcpy(&bits, &term, sizeof bits);                                                         \
        bits &= -(Word)(x == x || fold >= PX_MIN);                                                 \
        memcpy(&term, &bits, sizeof bits);                                                         \
        return name##_joined(fold, total, term);                                                   \
    }                                                                                              \
    PX_INLINE Real name##_at(const char *x, size_t i) {                                            \
        Real value;                                                                                \
        memcpy(&value, x + i * sizeof value, sizeof value);                                        \
        return value;                                                                              \
    }                                                                                              \
    PX_INLINE Real name##_four(px_fold fold, const Real *lanes) {                                  \
        return name##_joined(fold, name##_joined(fold, lanes[0], lanes[1]),                        \
                             name##_joined(fold, lanes[2], lanes[3]));                             \
    }                                                                                              \
    PX_INLINE Real name##_leaf(px_fold fold, const char *x, size_t n, Real mean, double *count) {  \
        Real lanes[PX_LANES];                                                                      \
        Word counts[PX_LANES] = {0}, found = 0;                                                    \
        size_t i = 0;                                                                              \
        EACH_LANE lanes[j] = (Real)px_identity(fold);                                              \
        for (; i + PX_LANES <= n; i += PX_LANES) {                                                 \
            px_prefetch(x + i * sizeof(Real), 2048);                                               \
            EACH_LANE {                                                                            \
                const Real value = name##_at(x, i + j);                                            \
                lanes[j] = name##_with(fold, lanes[j], value, mean);                               \
                counts[j] += value == value;                                                       \
            }                                                                                      \
        }                                                                                          \
        EACH_LANE found += counts[j];                                                              \
        Real total = name##_joined(fold, name##_four(fold, lanes), name##_four(fold, lanes + 4));  \
        for (size_t rest = n % PX_LANES; rest; rest--, i++) {                                      \
            const Real value = name##_at(x, i);                                                    \
            total = name##_with(fold, total, value, mean);                                         \
            found += value == value;                                                               \
        }                                                                                          \
        if (px_is_counted(fold))                                                                   \
            *count += (double)found;                                                               \
        return total;                                                                              \
    }                                                                                              \
    static inline Real name##_tree(px_fold fold, const char *x, size_t n, Real mean,               \
                                   double *count) {                                                \
        const size_t left = px_left_branch(n);                                                     \
        if (left == n || fold >= PX_MIN)                                                           \
            return FOR_FOLD(name##_leaf, x, n, mean, count);                                       \
        const Real first = name##_tree(fold, x, left, mean, count);                                \
        return first + name##_tree(fold, x + left * sizeof(Real), n - left, mean, count);          \
    }                                                                                              \
    PX_INLINE void name##_along(px_fold fold, px_slices to, const char *x, ptrdiff_t stride,       \
                                size_t rows, size_t n) {                                           \
        Real *totals = to.totals, *means = to.means;                                               \
        for (size_t i = 0; i < rows; i++, x += stride) {                                           \
            const Real own = n <= PX_LEAF ? name##_leaf(fold, x, n, means[i], to.counts + i)       \
                                          : name##_tree(fold, x, n, means[i], to.counts + i);      \
            totals[i] = name##_joined(fold, totals[i], own);                                       \
        }                                                                                          \
    }                                                                                              \
    PX_INLINE void name##_rows(px_fold fold, Real *restrict totals, double *restrict counts,       \
                               const Real *means, const char *x, ptrdiff_t stride, size_t rows,    \
                               size_t n) {                                                         \
        for (size_t i = 0; i < n; i++) {                                                           \
            Real total = totals[i];                                                                \
            Word found = 0;                                                                        \
            for (size_t row = 0; row < rows; row++) {                                              \
                const Real value = name##_at(x + (ptrdiff_t)row * stride, i);                      \
                total = name##_with(fold, total, value, means[i]);                                 \
                found += value == value;                                                           \
            }                                                                                      \
            totals[i] = total;                                                                     \
            if (px_is_counted(fold))                                                               \
                counts[i] += (int32_t)found;                                                       \
        }                                                                                          \
    }                                                                                              \
    PX_INLINE void name##_across(px_fold fold, px_slices to, const char *x, ptrdiff_t stride,      \
                                 size_t rows, size_t n) {                                          \
        for (; rows >= 4; rows -= 4, x += 4 * stride)                                              \
            name##_rows(fold, to.totals, to.counts, to.means, x, stride, 4, n);                    \
        for (; rows; rows--, x += stride)                                                          \
            name##_rows(fold, to.totals, to.counts, to.means, x, stride, 1, n);                    \
    }                                                                                              \
    static inline void name(px_fold fold, px_slices to, bool across, const char *x,                \
                            ptrdiff_t stride, size_t rows, size_t n) {                             \
        across ? FOR_FOLD(name##_across, to, x, stride, rows, n)                                   \
               : FOR_FOLD(name##_along, to, x, stride, rows, n);                                   \
    }

DEFINE_FOLDS(px_fold_f32, float, int32_t)
DEFINE_FOLDS(px_fold_f64, double, int64_t)
