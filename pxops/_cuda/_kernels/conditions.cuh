// Sequences of truth values.
//
// test<V>(i, count) answers for 1 <= `count` <= V elements from a multiple of V, least bit first.
// The higher bits are zero. SIMPLE is as for views.
#pragma once
#include "numbers.cuh"
#include "views.cuh"

// Whether any of the bits in `magnitude` is set: all but the signs of floats.
template <class View> struct Truth {
    static constexpr bool SIMPLE = View::SIMPLE;
    View view;
    u64 magnitude;

    template <int V> u32 test(i64 i, int count) const {
        auto pack = view.template load<V>(i, count);
        u32 bits = 0;
        if constexpr (View::WIDTH == 1) {
#pragma unroll
            for (int k = 0; k < V; k += 4) {
                // Carry each byte's truth to its top bit; the product gathers the four.
                u32 part = pack.parts[k / 4];
                u32 tops = (((part & 0x7f7f7f7f) + 0x7f7f7f7f) | part) & 0x80808080;
                bits |= tops * 0x00204081 >> 28 << k;
            }
        } else {
#pragma unroll
            for (int k = 0; k < V; k++)
                bits |= u32((folded(pack.get(k)) & magnitude) != 0) << k;
        }
        return bits & low_bits(count);
    }

  private:
    static u64 folded(u64 word) {
        return word;
    }
    static u64 folded(u128 word) {
        return word.low | word.high;
    }
};

// A view's elements, read as Stored and compared as Common.
template <class View, class Stored, class Common> struct Side {
    static constexpr bool SIMPLE = View::SIMPLE;
    View view;

    static Common number(Word<View::WIDTH> word) {
        return convert<Common>(bit_cast<Stored>(word));
    }
};

template <class Left, class Right> struct Compare {
    static constexpr bool SIMPLE = Left::SIMPLE && Right::SIMPLE;
    Left left;
    Right right;
    u64 outcomes;

    template <int V> u32 test(i64 i, int count) const {
        auto a = left.view.template load<V>(i, count);
        auto b = right.view.template load<V>(i, count);
        u32 bits = 0;
#pragma unroll
        for (int k = 0; k < V; k++) {
            Outcome outcome = relate(Left::number(a.get(k)), Right::number(b.get(k)));
            bits |= u32((outcome & u32(outcomes)) != 0) << k;
        }
        return bits & low_bits(count);
    }
};

// PackedBits bits in their own order.
struct PackedBits {
    static constexpr bool SIMPLE = true;
    const u32 *words;

    template <int V> u32 test(i64 i, int count) const {
        return words[i >> 5] >> (i & 31) & low_bits(count);
    }
};

// PackedBits bits that are broadcast or transposed. Strides are in bits.
template <int CAPACITY> struct BroadcastBits {
    static constexpr bool SIMPLE = false;
    const u32 *words;
    Layout<CAPACITY> layout;

    template <int V> u32 test(i64 i, int count) const {
        u32 bits = 0;
#pragma unroll 1
        for (int k = 0; k < count;) {
            Place place = layout.locate(i + k);
            int run = layout.step() > 1 ? 1 : int(least<i64>(place.left, count - k));
            int shift = place.offset & 31;
            const u32 *word = words + (place.offset >> 5);
            u32 piece = word[0] >> shift;
            if (layout.step() == 0) {
                piece = 0 - (piece & 1);
            } else if (shift + run > 32) {
                piece |= word[1] << (32 - shift);
            }
            bits |= (piece & low_bits(run)) << k;
            k += run;
        }
        return bits;
    }
};

// The bits of a view of bytes.
template <class View> struct Bytes {
    static constexpr bool SIMPLE = View::SIMPLE;
    View view;

    template <int V> u32 test(i64 i, int count) const {
        static_assert(V == 8);
        return element(view, i >> 3) & low_bits(count);
    }
};

// False from `end` on.
template <class Condition> struct Until {
    static constexpr bool SIMPLE = false;
    Condition condition;
    i64 end;

    template <int V> u32 test(i64 i, int count) const {
        count = least(count, within<V>(i, end));
        return count ? condition.template test<V>(i, count) : 0;
    }
};

template <class Condition> struct Not {
    static constexpr bool SIMPLE = Condition::SIMPLE;
    Condition condition;

    template <int V> u32 test(i64 i, int count) const {
        return condition.template test<V>(i, count) ^ low_bits(count);
    }
};

template <class Left, class Right, char OPERATOR> struct Combine {
    static constexpr bool SIMPLE = Left::SIMPLE && Right::SIMPLE;
    Left left;
    Right right;

    template <int V> u32 test(i64 i, int count) const {
        u32 a = left.template test<V>(i, count), b = right.template test<V>(i, count);
        return OPERATOR == '&' ? a & b : OPERATOR == '|' ? a | b : a ^ b;
    }
};

// How many elements are true before each SEGMENT, which is one word for each lane of a warp.
struct Ranks {
    u64 *groups;   // Before each GROUP of segments, and at the end the total.
    u16 *segments; // Since the start of the group.

    i64 before(i64 segment) const {
        return groups[u64(segment) / GROUP] + segments[segment];
    }
};
static_assert(SEGMENT == 32 * WARP && GROUP <= WARP);
