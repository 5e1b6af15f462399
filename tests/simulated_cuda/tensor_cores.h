// Stands in for cuda_fp16.h and mma.h, by the chapter "Warp Matrix Functions" of the CUDA C++ Programming Guide.
//
// Which thread holds which element of a fragment is unspecified, so here the last thread of each warp holds them all.
// It runs after the others, which therefore read a stored fragment too early unless a barrier comes between.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include <type_traits>

#include "launch.h"

using __half = _Float16;
struct alignas(4) __half2 {
    __half x, y;
};
inline __half __float2half(float x) { return x; }
inline __half2 __floats2half2_rn(float x, float y) { return {__half(x), __half(y)}; }

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

constexpr int SIDE = 16, WARP = 32;

template <class Use, int M, int N, int K, class Element, class Layout = void> struct fragment {
    static_assert(M == SIDE && N == SIDE && K == SIDE);
    static_assert(std::is_same_v<Element, std::conditional_t<std::is_same_v<Use, accumulator>, float, __half>>);
    float elements[SIDE][SIDE];

    fragment() {}
    fragment(const fragment &other) { *this = other; }
    void operator=(const fragment &other) {
        if (threadIdx.x % WARP == WARP - 1) memcpy(elements, other.elements, sizeof elements);
    }
};

inline bool holds_fragments() { return threadIdx.x % WARP == WARP - 1; }

// A matrix starts on 32 bytes, and its lines are a multiple of 16 bytes apart.
template <class Element> void check_layout(const Element *start, unsigned stride) {
    if (reinterpret_cast<uintptr_t>(start) % 32 || stride * sizeof(Element) % 16 || blockDim.x % WARP) abort();
}

template <class Use, class Element, class Layout>
void fill_fragment(fragment<Use, SIDE, SIDE, SIDE, Element, Layout> &to, float value) {
    for (int at = 0; holds_fragments() && at < SIDE * SIDE; at++) to.elements[at / SIDE][at % SIDE] = value;
}

template <class Use, class Layout>
__attribute__((noinline, target("f16c"))) void load_matrix_sync(fragment<Use, SIDE, SIDE, SIDE, __half, Layout> &to,
                                                                const __half *from, unsigned stride) {
    if (!holds_fragments()) return;
    check_layout(from, stride);
    for (int line = 0; line < SIDE; line++) {
        for (int at = 0; at < SIDE; at++) {
            float &element = std::is_same_v<Layout, row_major> ? to.elements[line][at] : to.elements[at][line];
            element = from[line * stride + at];
        }
    }
}

using Sums = fragment<accumulator, SIDE, SIDE, SIDE, float>;

inline void store_matrix_sync(float *to, const Sums &from, unsigned stride, layout_t layout) {
    if (!holds_fragments()) return;
    check_layout(to, stride);
    for (int line = 0; line < SIDE; line++) {
        for (int at = 0; at < SIDE; at++) {
            to[line * stride + at] = layout == mem_row_major ? from.elements[line][at] : from.elements[at][line];
        }
    }
}

template <class A, class B> __attribute__((noinline)) void mma_sync(Sums &to, const A &a, const B &b, const Sums &from) {
    if (!holds_fragments()) return;
    typedef float Row __attribute__((vector_size(SIDE * sizeof(float)), aligned(4)));
    for (int row = 0; row < SIDE; row++) {
        Row sums = *reinterpret_cast<const Row *>(from.elements[row]);
        for (int at = 0; at < SIDE; at++) sums += a.elements[row][at] * *reinterpret_cast<const Row *>(b.elements[at]);
        *reinterpret_cast<Row *>(to.elements[row]) = sums;
    }
    multiply_adds += SIDE * SIDE * SIDE;
}

}  // namespace nvcuda::wmma
