// Contiguous pieces side by side in the rows of a contiguous whole, moved in words of W bytes.
// JOIN moves them into the whole, and otherwise they are moved out of it.
#include "views.cuh"

template <bool JOIN, class T> void move(T &piece, T &whole) {
    (JOIN ? whole : piece) = JOIN ? piece : whole;
}

// Rows of a few words. A thread rearranges V rows in its registers, and a warp passes them through
// shared memory so that the whole is accessed in order too. Null pieces are not written.
template <int W, bool JOIN, int... LENGTHS> struct Interleave {
    static constexpr int V = VECTOR / W, PIECES = sizeof...(LENGTHS), ROW = (LENGTHS + ...);
    Word<W> *whole;
    Word<W> *pieces[PIECES];
    i64 rows;

    void run() const {
        // An odd pitch keeps the lanes' vectors in different banks.
        __shared__ u128 stages[WARPS][WARP][ROW | 1];
        i64 first = (thread() - lane()) * V;
        if (first + WARP * V > rows)
            return finish(first);
        auto &stage = stages[warp()];
        u128 *vectors = reinterpret_cast<u128 *>(whole + first * ROW);
        Pack<W, V> apart[ROW], woven[ROW];
        if constexpr (JOIN) {
            each_pack([&](int n, Word<W> *address) { apart[n] = Pack<W, V>::read(address); });
            each_word([&](int a, int w) { woven[w / V].set(w % V, apart[a / V].get(a % V)); });
#pragma unroll
            for (int n = 0; n < ROW; n++)
                woven[n].write(&stage[lane()][n]);
            __syncwarp();
        }
#pragma unroll
        for (int round = 0; round < ROW; round++) {
            u32 n = round * WARP + lane();
            move<JOIN>(stage[n / ROW][n % ROW], vectors[n]);
        }
        if constexpr (!JOIN) {
            __syncwarp();
#pragma unroll
            for (int n = 0; n < ROW; n++)
                woven[n] = Pack<W, V>::read(&stage[lane()][n]);
            each_word([&](int a, int w) { apart[a / V].set(a % V, woven[w / V].get(w % V)); });
            each_pack([&](int n, Word<W> *address) { apart[n].write(address); });
        }
    }

  private:
    // Calls visit(piece, its first column, its length).
    template <class Visit> static void each_piece(Visit visit) {
        int piece = 0, start = 0;
        ((visit(piece++, start, LENGTHS), start += LENGTHS), ...);
    }

    template <class Visit> void each_pack(Visit visit) const {
        each_piece([&](int piece, int start, int length) {
            if (!JOIN && !pieces[piece])
                return;
#pragma unroll
            for (int n = 0; n < ROW; n++)
                if (n < length)
                    visit(start + n, pieces[piece] + (thread() * length + n) * V);
        });
    }

    // Calls visit(place among the thread's packs of the pieces, place among those of the whole).
    template <class Visit> static void each_word(Visit visit) {
        each_piece([&](int, int start, int length) {
#pragma unroll
            for (int column = 0; column < ROW; column++) {
                if (column >= length)
                    break;
#pragma unroll
                for (int row = 0; row < V; row++)
                    visit(start * V + row * length + column, row * ROW + start + column);
            }
        });
    }

    // The rows that do not fill a warp.
    void finish(i64 first) const {
#pragma unroll 1
        for (i64 row = first + lane(); row < rows; row += WARP) {
            each_piece([&](int piece, int start, int length) {
                if (!pieces[piece])
                    return;
                for (int n = 0; n < length; n++)
                    move<JOIN>(pieces[piece][row * length + n], whole[row * ROW + start + n]);
            });
        }
    }
};

// Many narrow pieces: a transpose in tiles of WARP columns. Null columns are not written.
template <int W, bool JOIN, int CAPACITY, int HEIGHT> struct Columns {
    Word<W> *whole;
    i64 rows, pitch, count;
    struct {
        Word<W> *data;
        i64 pitch;
    } columns[CAPACITY];

    void run() const {
        constexpr int PADDING = W < 4 ? 4 / W : 1;
        __shared__ Word<W> tile[WARP][HEIGHT + PADDING];
        u32 across = (u32(count) + WARP - 1) / WARP;
        int left = blockIdx.x % across * WARP, width = within<WARP>(left, count);
        i64 top = i64(blockIdx.x / across) * HEIGHT;
        int height = within<HEIGHT>(top, rows);

        auto down_the_pieces = [&](auto visit) {
#pragma unroll
            for (int n = 0; n < EACH; n++) {
                int x = n / (HEIGHT / WARP) * WARPS + warp();
                int y = n % (HEIGHT / WARP) * WARP + lane();
                if (x >= width || y >= height)
                    continue;
                auto column = columns[left + x];
                if (JOIN || column.data)
                    visit(n, column.data[(top + y) * column.pitch], tile[x][y]);
            }
        };
        auto along_the_whole = [&](auto visit) {
            Word<W> *corner = whole + (top + warp()) * pitch + left + lane();
#pragma unroll
            for (int n = 0; n < EACH; n++) {
                int y = n * WARPS + warp();
                if (lane() < width && y < height)
                    visit(n, corner[n * WARPS * pitch], tile[lane()][y]);
            }
        };
        if constexpr (JOIN) {
            transpose(down_the_pieces, along_the_whole);
        } else {
            transpose(along_the_whole, down_the_pieces);
        }
    }

  private:
    static constexpr int EACH = HEIGHT / WARPS;

    template <class From, class To> static void transpose(From from, To to) {
        Word<W> words[EACH];
        from([&](int n, Word<W> &memory, Word<W> &) { words[n] = memory; });
        from([&](int n, Word<W> &, Word<W> &staged) { staged = words[n]; });
        __syncthreads();
        to([&](int, Word<W> &memory, Word<W> &staged) { memory = staged; });
    }
};

// Pieces with long rows, or with one. Each has its own blocks, whose threads move EACH words.
template <int W, bool JOIN, int CAPACITY, int EACH> struct Slabs {
    Word<W> *whole;
    i64 rows, pitch, count;
    struct {
        Word<W> *data;
        i64 start, first_block;
        Divider length;
    } slabs[CAPACITY];

    void run() const {
        int found = 0;
        for (int end = int(count); end - found > 1;) {
            int middle = (found + end) / 2;
            (slabs[middle].first_block <= blockIdx.x ? found : end) = middle;
        }
        auto slab = slabs[found];
        i64 length = slab.length.divisor, size = rows * length;
        i64 first = (blockIdx.x - slab.first_block) * EACH * THREADS + threadIdx.x;
        auto address = [&](int n, bool in_whole) {
            i64 i = first + n * THREADS;
            if (!in_whole)
                return slab.data + i;
            i64 row = rows == 1 ? 0 : slab.length.quotient(i);
            return whole + slab.start + i + row * (pitch - length);
        };
        Word<W> words[EACH];
#pragma unroll
        for (int n = 0; n < EACH; n++)
            if (first + n * THREADS < size)
                words[n] = *address(n, !JOIN);
#pragma unroll
        for (int n = 0; n < EACH; n++)
            if (first + n * THREADS < size)
                *address(n, JOIN) = words[n];
    }
};
