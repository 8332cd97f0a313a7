// One loop, compiled for each vector width, and the choice among them at run time.
#pragma once

#include <cstdlib>
#include <string_view>

#define INLINED __attribute__((always_inline))

namespace onnx_eta {

template <int Lanes>
struct Floats {
  static constexpr int lanes = Lanes;
  typedef float Vector __attribute__((vector_size(4 * Lanes)));
  // The same, at any float's address.
  typedef float Unaligned __attribute__((vector_size(4 * Lanes), aligned(4), may_alias));
};

enum class Simd { portable, avx2, avx512 };

// ATEN_CPU_CAPABILITY lowers the choice, as it does PyTorch's own.
inline Simd best_simd() {
  static const Simd best = [] {
#if defined(__x86_64__)
    const char* setting = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view limit = setting ? setting : "";
    if (limit == "default") return Simd::portable;
    if (limit != "avx2" && __builtin_cpu_supports("avx512bw")) return Simd::avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Simd::avx2;
#endif
    return Simd::portable;
  }();
  return best;
}

#if defined(__x86_64__)
template <class Loop>
__attribute__((target("avx512f,avx512bw"))) auto with_avx512(Loop loop) {
  return loop(Floats<16>{});
}

template <class Loop>
__attribute__((target("avx2,fma"))) auto with_avx2(Loop loop) {
  return loop(Floats<8>{});
}
#endif

// `loop` takes a `Floats`, and must be INLINED to get the instructions of the function that calls it.
template <class Loop>
auto vectorised(Loop loop) {
#if defined(__x86_64__)
  if (best_simd() == Simd::avx512) return with_avx512(loop);
  if (best_simd() == Simd::avx2) return with_avx2(loop);
#endif
  return loop(Floats<4>{});  // SSE2 or NEON
}

}  // namespace onnx_eta
