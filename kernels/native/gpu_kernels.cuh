// The CUDA kernels. A block's size is a power of two, and each block of a sum writes one total.
#pragma once

#include <cstdint>

namespace onnx_eta {

constexpr int kWarp = 32, kMostThreads = 1024;

__device__ inline int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t thread_count() { return int64_t{gridDim.x} * blockDim.x; }

__global__ void add(const float* left, const float* right, float* result, int64_t count) {
  for (int64_t i = thread_index(); i < count; i += thread_count()) result[i] = left[i] + right[i];
}

// The naive reduction: one value a thread, and a tree in which most threads of each warp idle.
template <class Value>
__global__ void sum0(const Value* values, int64_t count, double* totals) {
  __shared__ double partial[kMostThreads];
  partial[threadIdx.x] = thread_index() < count ? values[thread_index()] : 0;
  for (unsigned stride = 1; stride < blockDim.x; stride *= 2) {
    __syncthreads();
    if (threadIdx.x % (2 * stride) == 0) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) totals[blockIdx.x] = partial[0];
}

// One thread's share, in 16-byte loads. `values` may start anywhere in such a group.
__device__ inline double thread_sum(const float* values, int64_t count) {
  const int64_t unaligned = (16 - reinterpret_cast<uintptr_t>(values) % 16) % 16 / sizeof(float);
  const int64_t head = unaligned < count ? unaligned : count, groups = (count - head) / 4;
  const float4* grouped = reinterpret_cast<const float4*>(values + head);
  double total = 0;
#pragma unroll 4
  for (int64_t i = thread_index(); i < groups; i += thread_count()) {
    const float4 group = grouped[i];
    total += (group.x + group.y) + (group.z + group.w);  // most GPUs add doubles slowly: one in four is
  }
  if (thread_index() == 0) {
    for (int64_t i = 0; i < head; ++i) total += values[i];
    for (int64_t i = head + 4 * groups; i < count; ++i) total += values[i];
  }
  return total;
}

__device__ inline double thread_sum(const double* values, int64_t count) {
  double total = 0;
  for (int64_t i = thread_index(); i < count; i += thread_count()) total += values[i];
  return total;
}

// The tuned reduction: many values a thread, shuffles within a warp, shared memory between warps.
template <class Value>
__global__ void sum6(const Value* values, int64_t count, double* totals) {
  __shared__ double of_warp[kMostThreads / kWarp];
  const unsigned lanes = blockDim.x < kWarp ? blockDim.x : kWarp, mask = 0xffffffffu >> (kWarp - lanes);
  double total = thread_sum(values, count);
  for (unsigned offset = lanes / 2; offset > 0; offset /= 2) {
    total += __shfl_down_sync(mask, total, offset, lanes);
  }
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) total += of_warp[warp];
    totals[blockIdx.x] = total;
  }
}

}  // namespace onnx_eta
