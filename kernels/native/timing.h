// Time a piece of work on several threads at once.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

#include "checks.h"

namespace onnx_eta {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Makes the compiler compute `value`, and forget what it knew of memory.
template <class T>
void keep(const T& value) {
  asm volatile("" : : "g"(&value) : "memory");
}

// Units of work a second, over all threads. Each thread calls `prepare`, so that its memory lies near it,
// and then repeats what that returned: a function that does a little work and says how much.
template <class Prepare>
double rate(int64_t threads, double seconds, Prepare prepare) {
  require_range("threads", threads, 1, 1024);
  require(seconds > 0 && seconds <= 60, "seconds is out of range. Give more than 0, and at most 60.");
  std::atomic<int64_t> preparing = threads;
  auto measure = [&] {
    auto work = [&] {
      try {
        auto prepared = prepare();
        prepared();  // fills the caches
        return prepared;
      } catch (...) {
        preparing = 0;
        throw;
      }
    }();
    for (--preparing; preparing > 0;) std::this_thread::yield();
    const double start = now();
    double units = 0, elapsed = 0;
    for (; elapsed < seconds; elapsed = now() - start) units += work();
    return units / elapsed;
  };
  std::vector<std::future<double>> rates;
  try {
    while (std::ssize(rates) < threads) rates.push_back(std::async(std::launch::async, measure));
  } catch (...) {
    preparing = 0;  // or the threads that did start would wait for the rest for ever
    throw;
  }
  double total = 0;
  for (auto& each : rates) total += each.get();
  return total;
}

}  // namespace onnx_eta
