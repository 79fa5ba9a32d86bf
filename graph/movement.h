// Data movement that is built from the graph's few primitive kinds.
#pragma once

#include "graph/builder.h"

namespace stride0 {

/// 0, 1, ... count - 1, each plus `first`.
Axes axis_range(int64_t count, int64_t first = 0);

/// A rank-0 value at every position of a shape.
Value fill(Builder& builder, Value scalar, const Values& extents);
Value iota_along(Builder& builder, const Values& extents, int64_t axis, Element type);
Value transpose(Builder& builder, Value value, const Axes& permutation);
Value reshape_to(Builder& builder, Value value, const Values& extents);
/// `starts`, `limits` and `steps` have a scalar for each axis.
Value slice_by(Builder& builder, Value value, const Values& starts, const Values& limits,
               const Values& steps);
Value slice_axis(Builder& builder, Value value, int64_t axis, Value start, Value limit);

constexpr const char* not_broadcastable = "the shapes [{0}] and [{1}] do not broadcast";
constexpr const char* unequal_shapes = "the shapes [{0}] and [{1}] must be equal";

/// Broadcasts the operands against each other as NumPy does.
Values broadcast_together(Builder& builder, Values operands);

struct Padding {
  Value low;
  Value high;
  Value interior;  // no_value: none
  bool may_crop;   // low or high may be negative
};
Value pad_axis(Builder& builder, Value value, Value filler, int64_t axis, const Padding& padding);

struct GatherDimensions {
  Axes offset_dims;
  Axes collapsed_slice_dims;
  Axes start_index_map;
  int64_t index_vector_dim = 0;
};
Value gather_slices(Builder& builder, Value value, Value indices, Value slice_shape,
                    const GatherDimensions& dimensions);

/// Also between widths, which adds or removes the last axis.
Value bitcast(Builder& builder, Value value, Element type);

}  // namespace stride0
