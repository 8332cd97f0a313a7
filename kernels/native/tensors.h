// From PyTorch's tensors to flat floats, on either device.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "checks.h"

namespace onnx_eta {

using torch::stable::Tensor;

inline Tensor contiguous_floats(const Tensor& tensor) {
  require(tensor.scalar_type() == torch::headeronly::ScalarType::Float,
          "The values are not float32. Convert them with .float() or .astype('float32').");
  return tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor);
}

inline void require_alike(const Tensor& v1, const Tensor& v2) {
  require(v1.sizes().equals(v2.sizes()), "The shapes differ, and nothing is broadcast. Give equal shapes.");
  require(v1.device() == v2.device(), "The values are on two devices. Move them to one.");
}

}  // namespace onnx_eta
