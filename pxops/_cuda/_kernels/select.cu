// Compress and expand. A warp takes a segment and passes the selected elements through shared
// memory, so that both sides of the move use whole vectors.
#include "derived.cuh"

// One warp's view of its segment, a chunk at a time. Every lane calls every method.
template <int W> struct Segment {
    static constexpr int V = VECTOR / W;
    static constexpr int ROUNDS = least(4, SEGMENT / (WARP * V));
    static constexpr int CHUNK = ROUNDS * WARP * V;
    // Packs of shared memory: the selected elements may start inside one.
    static constexpr int STAGE = CHUNK / V + 1;

    // The chunk's selected elements go from `from` to `to`, counted from a multiple of V.
    struct Span {
        i64 origin;
        int from, to;
    };
    // One lane's pack in one round, and where its first selected element lies in the span.
    struct Share {
        i64 index;
        u32 bits;
        int place;
    };

    i64 start, rank;
    u32 word;
    int before;

    static i64 number() {
        return i64(blockIdx.x) * WARPS + warp();
    }

    template <class Condition> Segment(const Condition &condition, Ranks ranks, i64 size) {
        start = number() * SEGMENT;
        rank = ranks.before(number());
        i64 i = start + lane() * 32;
        word = i < size ? condition.template test<32>(i, within<32>(i, size)) : 0;
        before = running_sum(__popc(word)) - __popc(word);
    }

    Span span(int chunk) const {
        i64 from = rank + __shfl_sync(ALL_LANES, before, chunk / 32);
        i64 to = rank + __shfl_sync(ALL_LANES, before + __popc(word), (chunk + CHUNK) / 32 - 1);
        i64 origin = from & -i64(V);
        return {origin, int(from - origin), int(to - origin)};
    }

    Share share(int chunk, int round, Span span) const {
        u32 local = chunk + (round * WARP + lane()) * V;
        u32 bits = __shfl_sync(ALL_LANES, word, local / 32);
        int earlier =
            __shfl_sync(ALL_LANES, before, local / 32) + __popc(bits & low_bits(local % 32));
        return {start + local, bits >> local % 32 & low_bits(V), int(rank - span.origin) + earlier};
    }
};

template <class Condition, class Source, class Out> struct Compress {
    Condition condition;
    Ranks ranks;
    Source source;
    Out out;
    i64 size, length; // Of `source` and of `out`.

    static constexpr int W = Out::WIDTH;
    using Part = Segment<W>;
    static constexpr int V = Part::V;

    void run() const {
        __shared__ u128 stages[WARPS][Part::STAGE];
        Word<W> *stage = reinterpret_cast<Word<W> *>(stages[warp()]);
        if (Part::number() * SEGMENT >= size)
            return;
        Part segment(condition, ranks, size);
#pragma unroll 1
        for (int chunk = 0; chunk < SEGMENT; chunk += Part::CHUNK) {
            auto span = segment.span(chunk);
            span.to = least(span.to, within<2 * SEGMENT>(span.origin, length));
            if (span.from >= span.to)
                continue;
            gather(segment, chunk, span, stage);
            __syncwarp();
            flush(span, stage);
            __syncwarp();
        }
    }

  private:
    void gather(const Part &segment, int chunk, typename Part::Span span, Word<W> *stage) const {
        typename Part::Share shares[Part::ROUNDS];
        Pack<W, V> packs[Part::ROUNDS];
#pragma unroll
        for (int round = 0; round < Part::ROUNDS; round++) {
            auto share = shares[round] = segment.share(chunk, round, span);
            if (share.bits)
                packs[round] = source.template load<V>(share.index, within<V>(share.index, size));
        }
#pragma unroll
        for (int round = 0; round < Part::ROUNDS; round++) {
            Word<W> *next = stage + shares[round].place;
#pragma unroll
            for (int k = 0; k < V; k++)
                if (shares[round].bits >> k & 1)
                    *next++ = packs[round].get(k);
        }
    }

    void flush(typename Part::Span span, const Word<W> *stage) const {
        int head = span.from ? V : 0, tail = span.to / V * V;
#pragma unroll 1
        for (int at = head + lane() * V; at < tail; at += WARP * V)
            out.template store<V>(span.origin + at, V, Pack<W, V>::read(stage + at));
        // The packs at the two ends are shared with other warps: half of the lanes take each.
        bool at_head = lane() < WARP / 2;
        int at = at_head ? span.from + lane() : tail + lane() - WARP / 2;
        if (at < span.to && at_head == (at < head))
            put(out, span.origin + at, stage[at]);
    }
};

// Fills `out` beyond the selected elements.
template <class Fill, class Out> struct Pad {
    Fill fill;
    Out out;
    const u64 *total;
    i64 length;

    void run() const {
        constexpr int V = VECTOR / Out::WIDTH;
        i64 i = thread() * V, from = *total, end = least(i + V, length);
        if (i >= from && i + V <= length)
            return out.template store<V>(i, V, fill.template load<V>(i, V));
#pragma unroll 1
        for (i = i < from ? from : i; i < end; i++)
            put(out, i, element(fill, i));
    }
};

template <class Condition, class Source, class Background, class Out> struct Expand {
    Condition condition;
    Ranks ranks;
    Source source;
    Background background;
    Out out;
    i64 size, length; // Of `out` and of `source`.

    static constexpr int W = Out::WIDTH;
    using Part = Segment<W>;
    static constexpr int V = Part::V;

    void run() const {
        __shared__ u128 stages[WARPS][Part::STAGE];
        Word<W> *stage = reinterpret_cast<Word<W> *>(stages[warp()]);
        if (Part::number() * SEGMENT >= size)
            return;
        Part segment(condition, ranks, size);
#pragma unroll 1
        for (int chunk = 0; chunk < SEGMENT; chunk += Part::CHUNK) {
            auto span = segment.span(chunk);
            if (span.from < span.to)
                fetch(span, stage);
            __syncwarp();
#pragma unroll UNROLLED
            for (int round = 0; round < Part::ROUNDS; round++)
                scatter(segment.share(chunk, round, span), stage);
            __syncwarp();
        }
    }

  private:
    static constexpr int UNROLLED = Background::SIMPLE && Out::SIMPLE ? Part::ROUNDS : 1;

    void fetch(typename Part::Span span, Word<W> *stage) const {
        int available = least(span.to, within<2 * SEGMENT>(span.origin, length));
        int whole = available / V * V;
        Pack<W, V> packs[Part::ROUNDS];
#pragma unroll
        for (int round = 0; round < Part::ROUNDS; round++) {
            int at = (round * WARP + lane()) * V;
            if (at < whole)
                packs[round] = source.template load<V>(span.origin + at, V);
        }
        Word<W> last = {};
        int tail = whole + lane();
        if (tail < available)
            last = element(source, span.origin + tail);
#pragma unroll
        for (int round = 0; round < Part::ROUNDS; round++) {
            int at = (round * WARP + lane()) * V;
            if (at < whole)
                packs[round].write(stage + at);
        }
        // Zeros follow a source that has run out.
        for (; tail < span.to; tail += WARP, last = {})
            stage[tail] = last;
    }

    void scatter(typename Part::Share share, const Word<W> *stage) const {
        int count = within<V>(share.index, size);
        if (!count)
            return;
        Pack<W, V> rest, pack;
        if (share.bits != low_bits(V))
            rest = background.template load<V>(share.index, count);
        const Word<W> *next = stage + share.place;
#pragma unroll
        for (int k = 0; k < V; k++)
            pack.set(k, share.bits >> k & 1 ? *next++ : rest.get(k));
        out.template store<V>(share.index, count, pack);
    }
};
