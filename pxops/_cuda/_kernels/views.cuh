// Operands as sequences: element i is the i-th in C order, whatever the layout.
//
// A view has WIDTH and load<V>(i, count), which reads `count` <= V elements from a multiple of V
// and leaves the rest of the pack unspecified. Views of memory have store<V>() too. SIMPLE says
// that a whole pack is loaded without a branch, so that unrolling overlaps several loads.
#pragma once
#include "words.cuh"

// Division by a multiplication and a shift (Granlund and Montgomery), for dividends below 2**63.
struct Divider {
    u64 divisor, multiplier;

    u64 quotient(u64 n) const {
        return (__umul64hi(n, multiplier) + n) >> (64 - __clzll(divisor - 1));
    }
    u64 remainder(u64 n) const {
        return n - quotient(n) * divisor;
    }
};

struct Place {
    i64 offset;
    i64 left; // Elements from here to the end of the fastest axis.
};

template <int CAPACITY> struct Layout {
    i64 ndim;
    struct {
        Divider length;
        i64 stride;
    } axes[CAPACITY]; // The fastest first.

    i64 step() const {
        return axes[0].stride;
    }

    Place locate(i64 i) const {
        i64 length = axes[0].length.divisor;
        if (ndim == 1)
            return {i * step(), length - i};
        i64 rest = axes[0].length.quotient(i), along = i - rest * length;
        i64 offset = along * step();
        int last = int(ndim) - 1;
#pragma unroll 1
        for (int axis = 1; axis < last; axis++) {
            i64 outer = axes[axis].length.quotient(rest);
            offset += (rest - outer * i64(axes[axis].length.divisor)) * axes[axis].stride;
            rest = outer;
        }
        return {offset + rest * axes[last].stride, length - along};
    }
};

// Contiguous from a multiple of VECTOR bytes.
template <int W> struct Dense {
    static constexpr int WIDTH = W;
    static constexpr bool SIMPLE = true;
    Word<W> *data;

    template <int V> Pack<W, V> load(i64 i, int count) const {
        if (count == V)
            return Pack<W, V>::read(data + i);
        Pack<W, V> pack;
#pragma unroll
        for (int k = 0; k < V - 1; k++)
            if (k < count)
                pack.set(k, data[i + k]);
        return pack;
    }

    template <int V> void store(i64 i, int count, Pack<W, V> pack) const {
        if (count == V)
            return pack.write_global(data + i);
#pragma unroll
        for (int k = 0; k < V - 1; k++)
            if (k < count)
                data[i + k] = pack.get(k);
    }
};

// Any layout, with strides in bytes. Without ALIGNED, elements are moved a byte at a time.
template <int W, int CAPACITY, bool ALIGNED> struct Strided {
    static constexpr int WIDTH = W;
    static constexpr bool SIMPLE = false;
    char *data;
    Layout<CAPACITY> layout;

    template <int V> Pack<W, V> load(i64 i, int count) const {
        Place place = layout.locate(i);
        if (is_vector<V>(place, count))
            return Pack<W, V>::read(data + place.offset);
        Pack<W, V> pack;
        if (V == 1 || (count == V && place.left >= V)) {
            if (layout.step() == 0)
                return Pack<W, V>::repeat(read(place.offset));
#pragma unroll
            for (int k = 0; k < V; k++)
                pack.set(k, read(place.offset + k * layout.step()));
            return pack;
        }
        // Unrolling the packs that cross rows too makes kernels several times slower to compile.
#pragma unroll 1
        for (int k = 0; k < V; advance(place, i + ++k))
            pack.shift_in(k < count ? read(place.offset) : Word<W>{});
        return pack;
    }

    template <int V> void store(i64 i, int count, Pack<W, V> pack) const {
        Place place = layout.locate(i);
        if (is_vector<V>(place, count))
            return pack.write_global(data + place.offset);
        if (V == 1)
            return write(place.offset, pack.get(0));
#pragma unroll 1
        for (int k = 0; k < count; advance(place, i + ++k)) {
            write(place.offset, pack.get(0));
            pack.shift_in({});
        }
    }

  private:
    struct Element {
        Word<ALIGNED ? W : 1> parts[ALIGNED ? 1 : W];
    };

    Word<W> read(i64 offset) const {
        return bit_cast<Word<W>>(*reinterpret_cast<const Element *>(data + offset));
    }

    void write(i64 offset, Word<W> word) const {
        *reinterpret_cast<Element *>(data + offset) = bit_cast<Element>(word);
    }

    template <int V> bool is_vector(Place place, int count) const {
        return V > 1 && count == V && place.left >= V && layout.step() == W &&
               u64(data + place.offset) % (W * V) == 0;
    }

    void advance(Place &place, i64 next) const {
        place.offset += layout.step();
        if (--place.left == 0)
            place = layout.locate(next);
    }
};

// A value from the host.
template <int W> struct Constant {
    static constexpr int WIDTH = W;
    static constexpr bool SIMPLE = true;
    u64 bytes[2];

    template <int V> Pack<W, V> load(i64, int) const {
        Word<W> word;
        memcpy(&word, bytes, W);
        return Pack<W, V>::repeat(word);
    }
};

template <class View> Word<View::WIDTH> element(const View &view, i64 i) {
    return view.template load<1>(i, 1).get(0);
}

template <class View> void put(const View &view, i64 i, Word<View::WIDTH> word) {
    view.template store<1>(i, 1, Pack<View::WIDTH, 1>::repeat(word));
}
