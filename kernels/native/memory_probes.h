// The latency and bandwidth of a working set. `size` is in bytes, for each thread.
#pragma once

#include <numeric>
#include <random>
#include <vector>

#include "sums.h"
#include "timing.h"

namespace onnx_eta {

struct alignas(64) Line {
  float values[16];
};

struct alignas(64) Link {
  const Link* next;
};

inline int64_t lines_in(int64_t size, int64_t threads) {
  constexpr int64_t kMostBytes = int64_t{4} << 30;
  require_range("size", size, 1024, kMostBytes / std::max<int64_t>(threads, 1));
  return size / sizeof(Line);
}

// So many passes over a small working set that reading the clock between them costs nothing.
inline int64_t passes_over(int64_t lines) { return std::max<int64_t>(1, (1 << 16) / lines); }

// Seconds for a load whose address comes from the load before it.
inline double load_latency(int64_t size, int64_t threads, double seconds) {
  const int64_t lines = lines_in(size, threads);
  return threads / rate(threads, seconds, [=] {
    // Sattolo's shuffle makes one cycle through every line, in an order that no prefetcher can guess.
    std::vector<Link> links(lines);
    for (Link& link : links) link.next = &link;
    std::mt19937_64 random;
    for (int64_t i = lines - 1; i > 0; --i) std::swap(links[i].next, links[random() % i].next);
    const Link* first = links.data();
    return [at = first, links = std::move(links)]() mutable {
      constexpr int kLoads = 1 << 14;
      const Link* link = at;
      for (int i = 0; i < kLoads; ++i) link = link->next;
      keep(at = link);
      return kLoads;
    };
  });
}

inline double read_bandwidth(int64_t size, int64_t threads, double seconds) {
  const int64_t lines = lines_in(size, threads), passes = passes_over(lines);
  return rate(threads, seconds, [=] {
    return [=, data = std::vector<Line>(lines, Line{1})] {
      for (int64_t pass = 0; pass < passes; ++pass) keep(simd_sum(data[0].values, 16 * lines));
      return passes * lines * sizeof(Line);
    };
  });
}

// a = b + 3c. As in STREAM, the bytes are those of the three arrays, each counted once.
inline double triad_bandwidth(int64_t size, int64_t threads, double seconds) {
  const int64_t third = lines_in(size, threads) / 3, passes = passes_over(3 * third);
  return rate(threads, seconds, [=] {
    return [=, data = std::vector<Line>(3 * third, Line{1})]() mutable {
      vectorised([=, start = data.data()](auto floats) INLINED {
        using F = decltype(floats);
        const int64_t count = 16 * third / F::lanes;
        auto *a = reinterpret_cast<typename F::Unaligned*>(start), *b = a + count, *c = b + count;
        for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 4
          for (int64_t i = 0; i < count; ++i) a[i] = b[i] + 3 * c[i];
          keep(pass);
        }
      });
      return passes * 3 * third * sizeof(Line);
    };
  });
}

}  // namespace onnx_eta
