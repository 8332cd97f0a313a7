// The CPU kernels as `torch.ops.onnx_eta`.
#include <functional>

#include "arithmetic_probes.h"
#include "cache_benchmarks.h"
#include "memory_probes.h"
#include "sums.h"
#include "tensors.h"

namespace onnx_eta {
namespace {

// Waking a second thread costs about as much as adding this many floats.
constexpr int64_t kScalarGrain = 1 << 13, kSimdGrain = 1 << 16;

template <class Add>
Tensor added(const Tensor& v1, const Tensor& v2, Add add) {
  require_alike(v1, v2);
  const Tensor left = contiguous_floats(v1), right = contiguous_floats(v2);
  Tensor result = torch::stable::new_empty(left, left.sizes());
  add(left.const_data_ptr<float>(), right.const_data_ptr<float>(), result.mutable_data_ptr<float>(),
      result.numel());
  return result;
}

Tensor vector_add(const Tensor& v1, const Tensor& v2) {
  return added(v1, v2, [](const float* left, const float* right, float* result, int64_t count) {
    torch::stable::parallel_for(0, count, kSimdGrain, [=](int64_t begin, int64_t end) {
      std::transform(left + begin, left + end, right + begin, result + begin, std::plus<>());
    });
  });
}

Tensor vector_add_c(const Tensor& v1, const Tensor& v2) {
  return added(v1, v2, [](const float* left, const float* right, float* result, int64_t count) {
    for (int64_t i = 0; i < count; ++i) result[i] = left[i] + right[i];
  });
}

// The values as a matrix, whose lines are its rows or its columns.
class Matrix {
 public:
  Matrix(int64_t n_columns, const Tensor& values, bool by_rows = true) : owner_(contiguous_floats(values)) {
    require_range("n_columns", n_columns, 1, int64_t{1} << 40);
    data = static_cast<const float*>(owner_.const_data_ptr());
    size = owner_.numel();
    require(size % n_columns == 0, "n_columns does not divide the number of values. Give one that does.");
    lines = by_rows || size == 0 ? size / n_columns : n_columns;
    length = by_rows ? n_columns : size / n_columns;
    line_step_ = by_rows ? n_columns : 1;
    value_step_ = by_rows ? 1 : n_columns;
  }

  double sum(int64_t first_line, int64_t end_line) const {
    double total = 0;
    for (int64_t line = first_line; line < end_line; ++line) {
      total += strided_sum(data + line * line_step_, length, value_step_);
    }
    return total;
  }

  const float* data;
  int64_t size, lines, length;

 private:
  Tensor owner_;
  int64_t line_step_, value_step_;
};

// Parts are added in the order of their places, not of their ends, so that a sum repeats exactly.
template <class Sum>
double parallel_sum(int64_t count, int64_t grain, Sum sum) {
  const int64_t parts = std::min<int64_t>(torch::stable::get_num_threads(), count / grain);
  if (parts < 2) return sum(0, count);
  std::vector<double> totals(parts);
  torch::stable::parallel_for(0, parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      totals[part] = sum(count * part / parts, count * (part + 1) / parts);
    }
  });
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

double vector_sum(int64_t n_columns, const Tensor& values, bool by_rows) {
  Matrix matrix(n_columns, values, by_rows);
  const std::vector<float> copy(matrix.data, matrix.data + matrix.size);
  matrix.data = copy.data();
  return matrix.sum(0, matrix.lines);
}

double vector_sum_array(int64_t n_columns, const Tensor& values, bool by_rows) {
  const Matrix matrix(n_columns, values, by_rows);
  return matrix.sum(0, matrix.lines);
}

double vector_sum_array_parallel(int64_t n_columns, const Tensor& values, bool by_rows) {
  const Matrix matrix(n_columns, values, by_rows);
  return parallel_sum(matrix.lines, 1 + kScalarGrain / (matrix.length + 1),
                      [&](int64_t begin, int64_t end) { return matrix.sum(begin, end); });
}

// Rows follow each other in memory, so the vector loops run across their ends.
double vector_sum_array_avx(int64_t n_columns, const Tensor& values) {
  const Matrix matrix(n_columns, values);
  return simd_sum(matrix.data, matrix.size);
}

double vector_sum_array_avx_parallel(int64_t n_columns, const Tensor& values) {
  const Matrix matrix(n_columns, values);
  return parallel_sum(matrix.size, kSimdGrain,
                      [&](int64_t begin, int64_t end) { return simd_sum(matrix.data + begin, end - begin); });
}

int64_t vector_bits() { return 128 << static_cast<int>(best_simd()); }

}  // namespace

STABLE_TORCH_LIBRARY(onnx_eta, m) {
  m.def("vector_add(Tensor v1, Tensor v2) -> Tensor");
  m.def("vector_add_c(Tensor v1, Tensor v2) -> Tensor");
  m.def("vector_sum(int n_columns, Tensor values, bool by_rows) -> float");
  m.def("vector_sum_array(int n_columns, Tensor values, bool by_rows) -> float");
  m.def("vector_sum_array_parallel(int n_columns, Tensor values, bool by_rows) -> float");
  m.def("vector_sum_array_avx(int n_columns, Tensor values) -> float");
  m.def("vector_sum_array_avx_parallel(int n_columns, Tensor values) -> float");
  m.def("vector_sum0(Tensor vect, int max_threads) -> Tensor");
  m.def("vector_sum6(Tensor vect, int max_threads) -> Tensor");
  m.def("benchmark_cache(int size) -> float");
  m.def(
      "benchmark_cache_tree(int n_rows, int n_features, int n_trees, int tree_size, int max_depth, "
      "int search_step) -> float[]");
  m.def("load_latency(int size, int threads, float seconds) -> float");
  m.def("read_bandwidth(int size, int threads, float seconds) -> float");
  m.def("triad_bandwidth(int size, int threads, float seconds) -> float");
  m.def("float32_rate(int threads, float seconds) -> float");
  m.def("int8_rate(int threads, float seconds) -> float");
  m.def("vector_bits() -> int");
}

STABLE_TORCH_LIBRARY_IMPL(onnx_eta, CPU, m) {
  m.impl("vector_add", TORCH_BOX(&vector_add));
  m.impl("vector_add_c", TORCH_BOX(&vector_add_c));
  m.impl("vector_sum", TORCH_BOX(&vector_sum));
  m.impl("vector_sum_array", TORCH_BOX(&vector_sum_array));
  m.impl("vector_sum_array_parallel", TORCH_BOX(&vector_sum_array_parallel));
  m.impl("vector_sum_array_avx", TORCH_BOX(&vector_sum_array_avx));
  m.impl("vector_sum_array_avx_parallel", TORCH_BOX(&vector_sum_array_avx_parallel));
}

// These take no tensor, so there is no device to dispatch on.
STABLE_TORCH_LIBRARY_IMPL(onnx_eta, CompositeExplicitAutograd, m) {
  m.impl("benchmark_cache", TORCH_BOX(&benchmark_cache));
  m.impl("benchmark_cache_tree", TORCH_BOX(&benchmark_cache_tree));
  m.impl("load_latency", TORCH_BOX(&load_latency));
  m.impl("read_bandwidth", TORCH_BOX(&read_bandwidth));
  m.impl("triad_bandwidth", TORCH_BOX(&triad_bandwidth));
  m.impl("float32_rate", TORCH_BOX(&multiply_add_rate<float32_chains>));
  m.impl("int8_rate", TORCH_BOX(&multiply_add_rate<int8_chains>));
  m.impl("vector_bits", TORCH_BOX(&vector_bits));
}

}  // namespace onnx_eta
