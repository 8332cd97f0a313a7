// Two patterns of scattered access: random copies, and the walks of a random forest.
#pragma once

#include <vector>

#include "timing.h"

namespace onnx_eta {

constexpr int64_t kMostElements = 1 << 28;

// A linear congruential generator: one multiplication, so that the memory is what gets timed.
class Random {
 public:
  uint32_t below(uint64_t bound) {
    state_ = state_ * 6364136223846793005u + 1442695040888963407u;
    return (state_ >> 32) * bound >> 32;
  }

 private:
  uint64_t state_ = 1;
};

inline double benchmark_cache(int64_t size) {
  require_range("size", size, 1, kMostElements);
  std::vector<float> source(size, 1), destination(size);
  keep(source);
  keep(destination);
  // A small array is gone over many times, or the clock's own cost would be most of the result.
  const int64_t moves = size * std::max<int64_t>(1, (1 << 18) / size);
  Random random;
  const double start = now();
  for (int64_t move = 0; move < moves; ++move) destination[random.below(size)] = source[random.below(size)];
  keep(destination);
  return (now() - start) / moves;
}

struct TreeNode {
  uint32_t feature;
  float threshold;
  uint32_t children[2];
};

// The seconds that each batch of `search_step` rows took to go through every tree.
inline std::vector<double> benchmark_cache_tree(int64_t n_rows, int64_t n_features, int64_t n_trees,
                                                int64_t tree_size, int64_t max_depth, int64_t search_step) {
  constexpr int64_t kMostNodes = kMostElements / 4, kMostVisits = 10'000'000'000;
  require_range("n_rows", n_rows, 1, 10'000'000);
  require_range("n_features", n_features, 1, kMostElements / n_rows);
  require_range("n_trees", n_trees, 1, std::min(kMostNodes, kMostVisits / n_rows));
  require_range("tree_size", tree_size, 1, kMostNodes / n_trees);
  require_range("max_depth", max_depth, 1, kMostVisits / (n_rows * n_trees));
  require_range("search_step", search_step, 1, kMostElements);

  Random random;
  std::vector<float> features(n_rows * n_features);
  for (float& feature : features) feature = random.below(1000);
  std::vector<TreeNode> forest(n_trees * tree_size);
  for (TreeNode& node : forest) {
    node = {random.below(n_features), float(random.below(1000)),
            {random.below(tree_size), random.below(tree_size)}};
  }

  std::vector<double> seconds;
  for (int64_t first = 0; first < n_rows; first += search_step) {
    const double start = now();
    float votes = 0;
    for (int64_t tree = 0; tree < n_trees; ++tree) {
      const TreeNode* root = &forest[tree * tree_size];
      for (int64_t row = first; row < std::min(first + search_step, n_rows); ++row) {
        const TreeNode* node = root;
        for (int64_t depth = 0; depth < max_depth; ++depth) {
          node = root + node->children[features[row * n_features + node->feature] > node->threshold];
        }
        votes += node->threshold;
      }
    }
    keep(votes);
    seconds.push_back(now() - start);
  }
  return seconds;
}

}  // namespace onnx_eta
