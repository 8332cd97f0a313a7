// Argument checks. PyTorch turns what they throw into a ValueError.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace onnx_eta {

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

inline void require_range(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    throw std::invalid_argument(std::string(name) + " is " + std::to_string(value) + ". Give a number from " +
                                std::to_string(least) + " to " + std::to_string(most) + ".");
  }
}

}  // namespace onnx_eta
