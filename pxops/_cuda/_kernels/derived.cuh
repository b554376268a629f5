// Views whose elements are worked out from other views and conditions.
#pragma once
#include "conditions.cuh"

template <class Condition, class X, class Y> struct Blend {
    static constexpr int WIDTH = X::WIDTH;
    Condition condition;
    X x;
    Y y;

    template <int V> Pack<WIDTH, V> load(i64 i, int count) const {
        auto a = x.template load<V>(i, count), b = y.template load<V>(i, count);
        u32 bits = condition.template test<V>(i, count);
        Pack<WIDTH, V> pack;
#pragma unroll
        for (int k = 0; k < V; k++)
            pack.set(k, bits >> k & 1 ? a.get(k) : b.get(k));
        return pack;
    }
};

template <class View, class From, class To> struct Cast {
    static constexpr int WIDTH = sizeof(To);
    View view;

    template <int V> Pack<WIDTH, V> load(i64 i, int count) const {
        auto from = view.template load<V>(i, count);
        Pack<WIDTH, V> pack;
#pragma unroll
        for (int k = 0; k < V; k++)
            pack.set(k, bit_cast<Word<WIDTH>>(convert<To>(bit_cast<From>(from.get(k)))));
        return pack;
    }
};

// Each element's index along an axis of `length`, whose step is `inner` elements.
template <bool FIRST, bool LAST> struct Coordinate {
    static constexpr int WIDTH = 8;
    Divider inner, length;

    template <int V> Pack<WIDTH, V> load(i64 i, int) const {
        Pack<WIDTH, V> pack;
#pragma unroll
        for (int k = 0; k < V; k++) {
            u64 steps = LAST ? i + k : inner.quotient(i + k);
            pack.set(k, FIRST ? steps : length.remainder(steps));
        }
        return pack;
    }
};

// A byte of 1 for each true element.
template <class Condition> struct Ones {
    static constexpr int WIDTH = 1;
    Condition condition;

    template <int V> Pack<WIDTH, V> load(i64 i, int count) const {
        u32 bits = condition.template test<V>(i, count);
        Pack<WIDTH, V> pack;
#pragma unroll
        for (int k = 0; k < V; k++)
            pack.set(k, bits >> k & 1);
        return pack;
    }
};

// What Expand would write over zeros, for readers that do not go through it in order.
template <class Condition, class Source> struct Expanded {
    static constexpr int WIDTH = Source::WIDTH;
    Condition condition;
    Ranks ranks;
    Source source;
    i64 length;

    template <int V> Pack<WIDTH, V> load(i64 i, int count) const {
        Pack<WIDTH, V> pack;
        u32 bits = condition.template test<V>(i, count);
        if (!bits)
            return pack;
        i64 segment = u64(i) / SEGMENT;
        int into = u64(i) % SEGMENT, earlier = 0;
#pragma unroll 4
        for (int word = 0; word < into / 32; word++)
            earlier += __popc(condition.template test<32>(segment * SEGMENT + word * 32, 32));
        if (into % 32)
            earlier += __popc(condition.template test<32>(i - into % 32, into % 32));
        i64 rank = ranks.before(segment) + earlier;
#pragma unroll
        for (int k = 0; k < V; k++)
            if (bits >> k & 1 && rank < length)
                pack.set(k, element(source, rank++));
        return pack;
    }
};
