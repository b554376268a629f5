// Zeros with a diagonal, in one pass: a block composes a tile of the result in shared memory.
#include "views.cuh"

// `source` lists the diagonal's elements in the order of their places in `out`.
template <class Source, int AXES, int TILE> struct Embed {
    static constexpr int W = Source::WIDTH, V = VECTOR / W;
    Source source;
    Dense<W> out;
    i64 size, start; // Of `out`, and the diagonal's first place in it.
    struct {
        Divider stride, inner; // Places in `out` and elements of `source` for each step.
        i64 length;
    } axes[AXES]; // The slowest first.

    void run() const {
        constexpr int ROUNDS = TILE / V / THREADS, BATCH = 4;
        __shared__ u128 packs[TILE / V];
        __shared__ i64 ends[2];
        Word<W> *tile = reinterpret_cast<Word<W> *>(packs);
        i64 first = i64(blockIdx.x) * TILE;
        if (threadIdx.x < 2)
            ends[threadIdx.x] = elements_before(first + threadIdx.x * TILE);
#pragma unroll
        for (int round = 0; round < ROUNDS; round++)
            packs[round * THREADS + threadIdx.x] = {};
        __syncthreads();

        for (i64 i = ends[0] + threadIdx.x, end = ends[1]; i < end; i += BATCH * THREADS) {
            Word<W> words[BATCH];
#pragma unroll
            for (int n = 0; n < BATCH; n++)
                if (i + n * THREADS < end)
                    words[n] = element(source, i + n * THREADS);
#pragma unroll
            for (int n = 0; n < BATCH; n++)
                if (i + n * THREADS < end)
                    tile[int(place(i + n * THREADS) - first)] = words[n];
        }
        __syncthreads();

        if (first + TILE > size) {
            for (int at = threadIdx.x; first + at < size; at += THREADS)
                put(out, first + at, tile[at]);
            return;
        }
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            int at = (round * THREADS + threadIdx.x) * V;
            out.template store<V>(first + at, V, Pack<W, V>::read(tile + at));
        }
    }

  private:
    i64 place(i64 i) const {
        i64 offset = start;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            i64 steps = axis == AXES - 1 ? i : axes[axis].inner.quotient(i);
            offset += steps * axes[axis].stride.divisor;
            i -= steps * axes[axis].inner.divisor;
        }
        return offset;
    }

    i64 elements_before(i64 offset) const {
        i64 rest = offset - start, count = 0;
        if (rest <= 0)
            return 0;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            i64 steps = least<i64>(axes[axis].stride.quotient(rest), axes[axis].length);
            count += steps * axes[axis].inner.divisor;
            if (steps == axes[axis].length)
                return count;
            rest -= steps * axes[axis].stride.divisor;
        }
        return count + (rest > 0);
    }
};
