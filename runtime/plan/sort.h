// The step of a sort. It sorts words that hold a key above its position, so no two are equal.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

struct SortPlan {
  static constexpr int64_t most_parts = 16;

  int64_t length;  // of a row
  int64_t count;   // of the smallest keys, which are wanted
  /// The words that a task holds. If a row has more, it keeps only the smallest so far.
  int64_t room;
  /// With few rows, each is shared out by ranges of keys. Each row then has its own room.
  int64_t parts;
};

void add_sort(Planner& planner, const Stage& stage, std::span<View> views);
double sort_ns(const Step& step);
void launch_sort(Planner& planner, Step& step, int threads);

}  // namespace stride0::runtime
