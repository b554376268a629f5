// Elements as bits, and the packs of them that one thread moves at once.
//
// A kernel is a struct of 8-byte fields with a run() method. _compiler.py wraps one instantiation
// in an entry point, and defines THREADS, VECTOR, SEGMENT and GROUP before it.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
struct alignas(16) u128 {
    u64 low, high;
};

constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;
constexpr u32 ALL_LANES = ~0u;

template <int W> struct WordOf;
template <> struct WordOf<1> {
    using Type = u8;
};
template <> struct WordOf<2> {
    using Type = u16;
};
template <> struct WordOf<4> {
    using Type = u32;
};
template <> struct WordOf<8> {
    using Type = u64;
};
template <> struct WordOf<16> {
    using Type = u128;
};
// An element of W bytes.
template <int W> using Word = typename WordOf<W>::Type;

template <class To, class From> To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> constexpr T least(T a, T b) {
    return a < b ? a : b;
}

// `count` is from 0 to 32.
inline u32 low_bits(int count) {
    return u32((1ull << count) - 1);
}

// How many of the V elements from `index` on lie before `end`.
template <int V> int within(i64 index, i64 end) {
    return index < end ? int(least<i64>(V, end - index)) : 0;
}

inline int lane() {
    return threadIdx.x % WARP;
}
inline int warp() {
    return threadIdx.x / WARP;
}
inline i64 thread() {
    return i64(blockIdx.x) * THREADS + threadIdx.x;
}

// The sum over this lane and those before it.
template <class T> T running_sum(T value) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (lane() >= step)
            value += earlier;
    }
    return value;
}

// V neighbouring elements. Whole registers hold them, so that a load need not be waited for
// until an element is used. Indices must be known at compile time, or the pack leaves them.
template <int W, int V> struct Pack {
    static constexpr int BYTES = W * V;
    u32 parts[(BYTES + 3) / 4] = {};

    Word<W> get(int k) const {
        if constexpr (W < 4) {
            return Word<W>(parts[k * W / 4] >> (k * W % 4 * 8));
        } else {
            Word<W> word;
            memcpy(&word, parts + k * (W / 4), W);
            return word;
        }
    }

    // Each element is set at most once.
    void set(int k, Word<W> word) {
        if constexpr (W < 4) {
            parts[k * W / 4] |= u32(word) << (k * W % 4 * 8);
        } else {
            memcpy(parts + k * (W / 4), &word, W);
        }
    }

    // Drops the first element and appends `word`. Loops that are not unrolled need this.
    void shift_in(Word<W> word) {
        Pack next;
#pragma unroll
        for (int k = 1; k < V; k++)
            next.set(k - 1, get(k));
        next.set(V - 1, word);
        *this = next;
    }

    static Pack repeat(Word<W> word) {
        Pack pack;
#pragma unroll
        for (int k = 0; k < V; k++)
            pack.set(k, word);
        return pack;
    }

    // Addresses are multiples of BYTES.
    static Pack read(const void *address) {
        Pack pack;
        if constexpr (BYTES == 16) {
            uint4 all = *static_cast<const uint4 *>(address);
            pack = {{all.x, all.y, all.z, all.w}};
        } else {
            u64 all = *static_cast<const Word<BYTES> *>(address);
            pack.parts[0] = u32(all);
            if constexpr (BYTES == 8)
                pack.parts[1] = u32(all >> 32);
        }
        return pack;
    }

    void write(void *address) const {
        if constexpr (BYTES == 16) {
            *static_cast<uint4 *>(address) = {parts[0], parts[1], parts[2], parts[3]};
        } else if constexpr (BYTES == 8) {
            *static_cast<uint2 *>(address) = {parts[0], parts[1]};
        } else {
            *static_cast<Word<BYTES> *>(address) = Word<BYTES>(parts[0]);
        }
    }

    // The compiler splits a plain vector store when a branch beside it stores the same elements.
    void write_global(void *address) const {
        if constexpr (BYTES == 16) {
            __stwb(static_cast<uint4 *>(address), uint4{parts[0], parts[1], parts[2], parts[3]});
        } else {
            write(address);
        }
    }
};
