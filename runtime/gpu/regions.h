// The stages of kernels with several ops (program/gpu/). Each function is false, and plans nothing,
// where the ops had better run one by one.
#pragma once

#include "runtime/shapes/views.h"

namespace stride0::runtime {

/// Gives each view the domain's shape.
bool add_row_region(Planner& planner, const Stage& stage, List domain, std::span<View> views);

/// Its step has one position, and its operands are tables. All lists have the outermost axis first.
struct StencilPlan {
  List extents;  // that hold the boxes of the ops that it stores
  List strides;  // of each operand, in elements
  List boxes;    // of each op: its corner, and then its shape
};

/// `boxes` has two lists for each op. The stage's number is that of its first op that it stores.
bool add_stencil(Planner& planner, const Stage& stage, std::span<const List> boxes,
                 std::span<View> views);

}  // namespace stride0::runtime
