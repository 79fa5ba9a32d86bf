// Intermediate values that only one region uses. Each shrinks to the size of a block, and becomes
// local to a task.
#pragma once

#include "runtime/plan/cutting.h"

namespace stride0::runtime {

class Locals {
 public:
  /// A block takes `tile` positions of the innermost cut.
  Locals(Planner& planner, const Cutting& cutting, int64_t tile);

  /// If the operand's memory is local, changes its offset and its first `axes` strides to match.
  void compact(Operand& operand, int axes) const;

 private:
  struct Layout {
    Layout* next;
    Memory* memory;
    int64_t strides[most_cuts];  // of the cuts, in the whole value
  };
  [[nodiscard]] bool stays_in_its_blocks(const Layout& layout) const;
  [[nodiscard]] int64_t compacted(const Layout& layout, int64_t bytes, bool is_size) const;

  const Cutting& cutting_;
  int64_t tile_;
  Layout* layouts_ = nullptr;
};

}  // namespace stride0::runtime
