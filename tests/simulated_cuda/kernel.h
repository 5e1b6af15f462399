// The part of CUDA C++ that our kernels use, for the host's compiler. Anything else, such as a warp shuffle, fails to
// compile, so no kernel runs with a wrong meaning.
#pragma once

#include <math.h>
#include <string.h>

#include <tuple>

#include "launch.h"
#include "tensor_cores.h"

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __forceinline__ inline

inline void __syncthreads() { wait_at_barrier(); }

template <class T> T __ldg(const T *from) { return *from; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long>(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

// Kernels are compiled inside this namespace, so these hide the library's.
namespace kernel {
// As coarse as WGSL allows, so that no kernel can rely on them.
inline float sin(float x) { return roundf(::sinf(x) * 1024) / 1024; }
inline float cos(float x) { return roundf(::cosf(x) * 1024) / 1024; }
inline float sinf(float x) { return sin(x); }
inline float cosf(float x) { return cos(x); }
// Unfused, it needs no special instruction.
inline float fma(float a, float b, float c) { return multiply_adds++, a * b + c; }
}  // namespace kernel

// `arguments` point to the values, as cuLaunchKernel takes them.
template <class... Parameters> Thread bind_arguments(void (*kernel)(Parameters...), void **arguments) {
    std::tuple<Parameters...> values;
    std::apply([&](auto &...value) { (memcpy(static_cast<void *>(&value), *arguments++, sizeof value), ...); }, values);
    return [=] { std::apply(kernel, values); };
}
