// Sums along some axes. The order of the additions depends only on the shapes.
#include "derived.cuh"

// `lanes` threads of a block share each output. With several `splits`, as many blocks share it
// too, and each writes its own row of partial sums. With ALONG the fastest axis is summed, and a
// pack holds terms of one output; without it, a pack holds one term each of V outputs.
template <class Terms, class Out, class Kept, class Summed, class Counts, class Stored, class Total,
          class Result, int V, bool ALONG, bool DIVIDES>
struct Sum {
    Terms terms;
    Out out;
    Kept kept;     // From an output's index to its first term's,
    Summed summed; // and on to its n-th term's.
    Counts counts;
    i64 outputs, length, lanes, splits, repeats;

    void run() const {
        constexpr int OWN = ALONG ? 1 : V, STEP = ALONG ? V : 1;
        u32 sharing = u32(lanes), slots = THREADS / sharing, blocks = gridDim.x / u32(splits);
        u32 rank = ALONG ? threadIdx.x % sharing : threadIdx.x / slots;
        u32 slot = ALONG ? threadIdx.x / sharing : threadIdx.x % slots;
        i64 split = blockIdx.x / blocks, output = (i64(blockIdx.x % blocks) * slots + slot) * OWN;

        Total totals[OWN] = {};
        if (output < outputs) {
            i64 first = kept.locate(output).offset;
            for (i64 n = (split * lanes + rank) * STEP; n < length; n += splits * lanes * STEP) {
                int count = ALONG ? within<V>(n, length) : V;
                auto pack = terms.template load<V>(first + summed.locate(n).offset, count);
#pragma unroll
                for (int k = 0; k < V; k++) {
                    Total &total = totals[ALONG ? 0 : k];
                    if (k < count)
                        total = total + convert<Total>(bit_cast<Stored>(pack.get(k)));
                }
            }
        }

        __shared__ Total shared[THREADS];
#pragma unroll
        for (int k = 0; k < OWN; k++) {
            Total total = totals[k];
            for (u32 half = sharing / 2; half; half /= 2) {
                if (rank >= half && rank < 2 * half)
                    shared[threadIdx.x] = total;
                __syncthreads();
                if (rank < half)
                    total = total + shared[threadIdx.x + half * (ALONG ? 1 : slots)];
            }
            __syncthreads();
            if (rank || output >= outputs)
                continue;
            if constexpr (DIVIDES)
                total = total / (double(element(counts, output + k)) * double(repeats));
            put(out, split * outputs + output + k,
                bit_cast<Word<Out::WIDTH>>(convert<Result>(total)));
        }
    }
};
