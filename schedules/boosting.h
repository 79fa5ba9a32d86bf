// Fits the cost model's trees by gradient boosting.
#pragma once

#include "schedules/cost_model.h"

namespace stride0 {

struct Example {
  std::vector<std::pair<size_t, float>> features;  // by their places; the others are 0
  double effect;
  double predicted;  // by the trees so far
};

/// A group is one problem's schedules. Only the differences within it are fitted, and its faster
/// schedules count most.
std::vector<CostModel::Tree> boost(const std::vector<std::vector<Example>>& groups, size_t features,
                                   int rounds);

}  // namespace stride0
