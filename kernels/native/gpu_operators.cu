// The CUDA implementations of the operators that cpu_operators.cpp declares.
#include <cuda_runtime.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/csrc/stable/accelerator.h>

#include <algorithm>

#include "gpu_kernels.cuh"
#include "tensors.h"

namespace onnx_eta {
namespace {

constexpr int64_t kAddThreads = 256, kMostBlocks = 0x7fffffff;
constexpr int64_t kResidentThreads = 1 << 18;  // about what the largest GPUs run at once

int64_t blocks_for(int64_t count, int64_t per_block) {
  return std::max<int64_t>(1, (count + per_block - 1) / per_block);
}

// On the tensor's device, and in PyTorch's current stream there.
template <class Kernel, class... Arguments>
void launch(Kernel kernel, const Tensor& on, int64_t blocks, int64_t threads, Arguments... arguments) {
  require(blocks <= kMostBlocks, "There are too many values for so few threads. Raise max_threads.");
  const torch::stable::accelerator::DeviceGuard guard(on.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(on.get_device_index(), &stream));
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(arguments...);
  const cudaError_t error = cudaGetLastError();
  STD_TORCH_CHECK(error == cudaSuccess, cudaGetErrorString(error));
}

// One pass of a reduction: a total for each block.
template <class Value>
Tensor totals_of(void (*kernel)(const Value*, int64_t, double*), const Tensor& values, int64_t blocks,
                 int64_t threads) {
  Tensor totals = torch::stable::new_empty(values, {blocks}, torch::headeronly::ScalarType::Double);
  launch(kernel, values, blocks, threads, values.const_data_ptr<Value>(), values.numel(),
         totals.mutable_data_ptr<double>());
  return totals;
}

void require_block_size(int64_t threads) {
  require_range("max_threads", threads, 1, kMostThreads);
  require((threads & (threads - 1)) == 0, "max_threads is not a power of two. Give one, such as 256.");
}

Tensor vector_add(const Tensor& v1, const Tensor& v2) {
  require_alike(v1, v2);
  const Tensor left = contiguous_floats(v1), right = contiguous_floats(v2);
  Tensor result = torch::stable::new_empty(left, left.sizes());
  launch(add, result, std::min(blocks_for(result.numel(), kAddThreads), kMostBlocks), kAddThreads,
         left.const_data_ptr<float>(), right.const_data_ptr<float>(), result.mutable_data_ptr<float>(),
         result.numel());
  return result;
}

Tensor vector_sum0(const Tensor& vect, int64_t max_threads) {
  require_block_size(max_threads);
  const Tensor values = contiguous_floats(vect);
  Tensor totals = totals_of(sum0<float>, values, blocks_for(values.numel(), max_threads), max_threads);
  const int64_t threads = std::max<int64_t>(max_threads, 2);  // blocks of one would never finish
  while (totals.numel() > 1) {
    totals = totals_of(sum0<double>, totals, blocks_for(totals.numel(), threads), threads);
  }
  return totals;
}

Tensor vector_sum6(const Tensor& vect, int64_t max_threads) {
  require_block_size(max_threads);
  const Tensor values = contiguous_floats(vect);
  const int64_t blocks = std::min(blocks_for(values.numel(), 16 * max_threads), kResidentThreads / max_threads);
  const Tensor totals = totals_of(sum6<float>, values, blocks, max_threads);
  return blocks == 1 ? totals : totals_of(sum6<double>, totals, 1, max_threads);
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(onnx_eta, CUDA, m) {
  m.impl("vector_add", TORCH_BOX(&vector_add));
  m.impl("vector_sum0", TORCH_BOX(&vector_sum0));
  m.impl("vector_sum6", TORCH_BOX(&vector_sum6));
}

}  // namespace onnx_eta
