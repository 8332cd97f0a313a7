// Sums of floats. Totals are doubles: a float stops growing at 2^24 times what is added to it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "simd.h"

namespace onnx_eta {

inline double strided_sum(const float* values, int64_t count, int64_t stride) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += values[i * stride];
  return total;
}

// Reads the two halves side by side: two streams keep more loads from memory in flight than one.
inline double simd_sum(const float* values, int64_t count) {
  return vectorised([=](auto floats) INLINED {
    using F = decltype(floats);
    constexpr int kChains = 4;  // for each half; eight hide the latency of two adders
    constexpr int kDepth = 64;  // additions in float before a total moves to the doubles
    constexpr int kStep = kChains * F::lanes, kLine = 16, kPrefetched = 256;
    // A load across two cache lines costs two, and NumPy aligns its arrays to a quarter of a line.
    const int64_t head = std::min<int64_t>(count, -reinterpret_cast<uintptr_t>(values) % 64 / sizeof(float));
    const int64_t half = (count - head) / (2 * kStep) * kStep;
    const float *at = values + head, *middle = at + half;
    double lanes[F::lanes] = {};
    while (at < middle) {
      typename F::Vector chains[2 * kChains] = {};
      for (const float* end = at + std::min<int64_t>(kDepth * kStep, middle - at); at < end; at += kStep) {
#pragma GCC unroll 8
        for (int chain = 0; chain < 2 * kChains; ++chain) {
          const int offset = chain % kChains * F::lanes;
          const float* next = at + chain / kChains * half + offset;
          if (offset % kLine == 0) __builtin_prefetch(next + kPrefetched);
          chains[chain] += *reinterpret_cast<const typename F::Unaligned*>(next);
        }
      }
#pragma GCC unroll 8
      for (int chain = 1; chain < 2 * kChains; ++chain) chains[0] += chains[chain];
      for (int lane = 0; lane < F::lanes; ++lane) lanes[lane] += chains[0][lane];
    }
    double total = strided_sum(values, head, 1) + strided_sum(middle + half, count - head - 2 * half, 1);
    for (double lane : lanes) total += lane;
    return total;
  });
}

}  // namespace onnx_eta
