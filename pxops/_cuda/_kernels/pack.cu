// A condition to bits and ranks.
#include "conditions.cuh"

// A block takes a group. It leaves the group's own count in the next group's place, for Scan.
template <class Condition, int V> struct PackBits {
    Condition condition;
    u32 *words; // Null where only the ranks are wanted.
    Ranks ranks;
    i64 size;

    void run() const {
        constexpr int TURNS = GROUP / WARPS;
        __shared__ int counts[GROUP];
        i64 first = i64(blockIdx.x) * GROUP;
#pragma unroll 1
        for (int turn = 0; turn < TURNS; turn++) {
            int segment = turn * WARPS + warp();
            i64 start = (first + segment) * SEGMENT;
            u32 answers = read(start);
            if (words)
                write(start, answers);
            int count = running_sum(__popc(answers));
            if (lane() == WARP - 1)
                counts[segment] = count;
        }
        __syncthreads();
        if (warp() != 0)
            return;
        int own = lane() < GROUP ? counts[lane()] : 0, sum = running_sum(own);
        if (lane() < GROUP)
            ranks.segments[first + lane()] = u16(sum - own);
        if (lane() == WARP - 1)
            ranks.groups[blockIdx.x + 1] = sum;
        if (thread() == 0)
            ranks.groups[0] = 0;
    }

  private:
    // In each round the lanes read neighbouring packs, so that the loads coalesce.
    static constexpr int ROUNDS = 32 / V;

    u32 read(i64 start) const {
        i64 i = start + lane() * V;
        u32 answers = 0;
        if (Condition::SIMPLE && start + SEGMENT <= size) {
#pragma unroll 8
            for (int round = 0; round < ROUNDS; round++)
                answers |= condition.template test<V>(i + round * WARP * V, V) << round * V;
            return answers;
        }
#pragma unroll 1
        for (int round = 0; round < ROUNDS && i < size; round++, i += WARP * V)
            answers |= condition.template test<V>(i, within<V>(i, size)) << round * V;
        return answers;
    }

    // A transpose among the ROUNDS lanes that share words leaves each with one round's word.
    void write(i64 start, u32 answers) const {
#pragma unroll
        for (int step = 1; step < ROUNDS; step *= 2) {
            int shift = step * V;
            u32 even = ~0u / ((1u << shift) + 1), other = __shfl_xor_sync(ALL_LANES, answers, step);
            answers = lane() & step ? (answers & ~even) | (other >> shift & even)
                                    : (answers & even) | (other << shift & ~even);
        }
        i64 word = (start >> 5) + lane() % ROUNDS * V + lane() / ROUNDS;
        if (word * 32 < size)
            words[word] = answers;
    }
};

// Running sums in place, by one block.
struct Scan {
    u64 *counts;
    i64 length;

    void run() const {
        constexpr int ROUNDS = 8;
        __shared__ u32 sums[WARPS];
        u64 carried = 0;
        for (i64 start = 0; start < length; start += THREADS * ROUNDS) {
            i64 first = start + warp() * WARP * ROUNDS + lane();
            u32 own[ROUNDS], sum = 0;
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                own[round] = first + round * WARP < length ? u32(counts[first + round * WARP]) : 0;
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                own[round] = sum + running_sum(own[round]);
                sum = __shfl_sync(ALL_LANES, own[round], WARP - 1);
            }
            if (lane() == 0)
                sums[warp()] = sum;
            __syncthreads();
            u32 through = running_sum(lane() < WARPS ? sums[lane()] : 0);
            u64 before = carried + __shfl_sync(ALL_LANES, through, warp()) - sum;
            carried += __shfl_sync(ALL_LANES, through, WARP - 1);
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                if (first + round * WARP < length)
                    counts[first + round * WARP] = before + own[round];
            __syncthreads();
        }
    }
};
