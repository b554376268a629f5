// Elementwise work: copies, blends and casts.
#include "derived.cuh"

template <class Source, class Out, int V> struct Assign {
    Source source;
    Out out;
    i64 size;

    void run() const {
        i64 i = thread() * V;
        // A constant count lets the compiler issue all the loads before it waits for one.
        if (i + V <= size) {
            out.template store<V>(i, V, source.template load<V>(i, V));
        } else {
#pragma unroll 1
            for (; i < size; i++)
                put(out, i, element(source, i));
        }
    }
};
