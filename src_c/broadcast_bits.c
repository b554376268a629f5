#include "broadcast_bits.h"

/* Bits are or-ed into zeroed words, one stretch after another. */
typedef struct {
    uint64_t *words;
    size_t length;
} writer;

PX_INLINE uint64_t take(const uint64_t *words, size_t first, size_t n) {
    const uint64_t *at = words + first / 64;
    return (at[0] >> first % 64 | at[1] << 1 << (63 - first % 64)) & px_low_bits(n);
}

PX_INLINE void put(writer *out, uint64_t bits, size_t n) {
    uint64_t *at = out->words + out->length / 64;
    at[0] |= bits << out->length % 64;
    at[1] = bits >> 1 >> (63 - out->length % 64);
    out->length += n;
}

static writer put_copy(writer out, const uint64_t *words, size_t first, size_t n) {
    for (size_t done = 0; done < n; done += 64)
        put(&out, take(words, first + done, px_min(n - done, 64)), px_min(n - done, 64));
    return out;
}

static writer put_constant(writer out, bool bit, size_t n) {
    size_t head = px_min(n, 64 - out.length % 64);
    if (!bit) {
        out.length += n;
        return out;
    }
    put(&out, px_low_bits(head), head);
    memset(out.words + out.length / 64, 0xff, (n - head) / 64 * 8);
    out.length += (n - head) / 64 * 64;
    put(&out, px_low_bits((n - head) % 64), (n - head) % 64);
    return out;
}

/* How many bits an entry of `repeated` stands for; 0 if the table does not apply. */
static size_t group_size(const px_broadcast_bits *mask) {
    int last = mask->ndim - 1;
    return last > 0 && !mask->stride[last] ? px_min(8, 64 / mask->shape[last]) : 0;
}

static writer put_repeated(writer out, const px_broadcast_bits *mask, size_t first, size_t n) {
    size_t group = group_size(mask), times = mask->shape[mask->ndim - 1];
    for (size_t done = 0; !group && done < n; done++)
        out = put_constant(out, take(mask->words, first + done, 1), times);
    for (size_t done = 0, count; group && done < n; done += count) {
        /* Single bits lead to the start of a byte. From there, eight bits make whole bytes. */
        count = out.length % 8 && done < 8 ? 1 : px_min(group, n - done);
        if (group < 8 || out.length % 8 || n - done < 64) {
            put(&out, mask->repeated[take(mask->words, first + done, count)], count * times);
            continue;
        }
        count = 64;
        uint64_t own = take(mask->words, first + done, count);
        /* Each store ends in zeros, which the next one overwrites. */
        char *bytes = (char *)out.words + out.length / 8;
        PX_UNROLL
        for (size_t i = 0; i < 8; i++)
            memcpy(bytes + i * times, &mask->repeated[own >> 8 * i & 255], 8);
        out.length += count * times;
    }
    return out;
}

/* Places `first` up to `first + n` within the box of `axis` and all later axes, whose own bits
 * start at `offset`. */
static writer put_box(writer out, const px_broadcast_bits *mask, int axis, size_t offset,
                      size_t first, size_t n) {
    size_t inner = mask->inner[axis], stride = mask->stride[axis], start = out.length;
    if (axis == mask->ndim - 1)
        return stride ? put_copy(out, mask->words, offset + first, n)
                      : put_constant(out, take(mask->words, offset, 1), n);
    size_t index = first / inner, within = first % inner;
    while (out.length - start < n) {
        size_t done = out.length - start, left = n - done;
        if (!stride && done >= inner) {
            /* Doubling what is written serves a short period in a few copies. */
            size_t periods = done - done % inner;
            out = put_copy(out, out.words, out.length - periods, px_min(left, periods));
        } else if (axis == mask->ndim - 2 && stride && !within && left >= inner) {
            out = put_repeated(out, mask, offset + index, left / inner);
            index += left / inner;
        } else {
            size_t part = px_min(left, inner - within);
            out = put_box(out, mask, axis + 1, offset + index++ * stride, within, part);
            within = 0;
        }
    }
    return out;
}

void px_prepare_bits(px_broadcast_bits *mask) {
    size_t inner = 1, times = mask->shape[mask->ndim - 1];
    for (int axis = mask->ndim - 1; axis >= 0; axis--) {
        mask->inner[axis] = inner;
        inner *= mask->shape[axis];
    }
    mask->repeated[0] = 0;
    for (size_t bit = 0, group = group_size(mask); bit < group; bit++) {
        size_t known = (size_t)1 << bit;
        for (size_t lower = 0; lower < known; lower++)
            mask->repeated[known + lower] = mask->repeated[lower] | px_low_bits(times)
                                                                        << bit * times;
    }
}

void px_read_bits(uint64_t *out, const px_broadcast_bits *mask, size_t first, size_t n) {
    memset(out, 0, (n / 64 + 2) * sizeof *out);
    put_box((writer){out, 0}, mask, 0, 0, first, n);
}
