// Runs the CUDA kernels' own source on CPU threads, a block at a time, and exits 1 on a wrong result.
#include <barrier>
#include <cstdio>
#include <deque>
#include <numeric>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

struct Index {
  unsigned x;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
thread_local Index threadIdx, blockIdx;
Index blockDim, gridDim;
std::deque<std::barrier<>> barriers;  // the block's, then one for each warp
int failures = 0;

void __syncthreads() { barriers[0].arrive_and_wait(); }

double __shfl_down_sync(unsigned mask, double value, unsigned offset, unsigned width) {
  static double registers[1024];
  if (__builtin_popcount(mask) != std::min(blockDim.x, 32u)) std::terminate();
  auto& warp = barriers[1 + threadIdx.x / 32];
  registers[threadIdx.x] = value;
  warp.arrive_and_wait();
  if (threadIdx.x % width + offset < width) value = registers[threadIdx.x + offset];
  warp.arrive_and_wait();
  return value;
}

#include "gpu_kernels.cuh"

template <class Kernel>
void launch(unsigned blocks, unsigned threads, Kernel kernel) {
  gridDim.x = blocks, blockDim.x = threads;
  barriers.clear();
  barriers.emplace_back(threads);
  for (unsigned first = 0; first < threads; first += 32) barriers.emplace_back(std::min(threads, 32u));
  std::vector<std::jthread> running;
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([=] {
      threadIdx.x = thread;
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) kernel(), __syncthreads();
    });
  }
}

template <class Value>
void expect(const char* kernel, const std::vector<Value>& results, double expected) {
  const double total = std::accumulate(results.begin(), results.end(), 0.0);
  if (total != expected) ++failures, std::printf("%s, %u threads: %g, not %g\n", kernel, blockDim.x, total, expected);
}

template <class Value>
void check_sums(const Value* values, int count, unsigned threads) {
  const double expected = std::accumulate(values, values + count, 0.0);
  std::vector<double> totals(count / threads + 1, -1);
  launch(totals.size(), threads, [&] { onnx_eta::sum0(values, count, totals.data()); });
  expect("sum0", totals, expected);
  totals.assign(3, -1);
  launch(totals.size(), threads, [&] { onnx_eta::sum6(values, count, totals.data()); });
  expect("sum6", totals, expected);
}

int main() {
  std::vector<float> floats(2000);
  std::iota(floats.begin(), floats.end(), 1);
  const std::vector<double> doubles(floats.begin(), floats.end());
  for (unsigned threads : {1, 2, 16, 32, 64, 128}) {
    for (int count : {0, 1, 2, 5, 33, 1999}) {
      for (int start : {0, 1}) check_sums(floats.data() + start, count, threads);
      check_sums(doubles.data(), count, threads);
      std::vector<float> sums(count);
      launch(2, threads, [&] { onnx_eta::add(floats.data(), floats.data() + 1, sums.data(), count); });
      expect("add", sums, count * (count + 2.0));
    }
  }
  return failures > 0;
}
