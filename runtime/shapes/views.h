// Data movement as changes of views. Where strides cannot say a change, the functions here first
// plan a copy into scratch memory.
#pragma once

#include <optional>

#include "runtime/plan/planner.h"

namespace stride0::runtime {

/// Part of an axis. Repeating or tiling a tensor gives an axis of several factors.
struct Factor {
  int64_t extent;
  int64_t stride;  // in bytes
  int axis;
};

/// Where each element of a tensor lies.
struct View {
  Memory* memory;
  int bytes;      // of an element
  int component;  // bytes of its real part
  int64_t offset;
  List shape;
  int64_t count;
  std::span<Factor> factors;  // outermost first; none has extent 1; none at all if count is 0
  Spread spread;
};

/// Takes a view's positions innermost first, in the longest runs that have one stride.
class Runs {
 public:
  Runs() = default;
  explicit Runs(std::span<const Factor> factors) : left_(factors) {}

  /// What is left of the current run.
  const Factor& current() {
    if (run_.extent > 1) return run_;
    run_ = {1, left_.back().stride, 0};
    for (; !left_.empty() && left_.back().stride == run_.stride * run_.extent;
         left_ = left_.first(left_.size() - 1))
      run_.extent *= left_.back().extent;
    return run_;
  }
  /// False unless `extent` divides the current run.
  bool take(int64_t extent) {
    if (run_.extent % extent != 0) return false;
    run_ = {run_.extent / extent, run_.stride * extent, 0};
    return true;
  }

 private:
  std::span<const Factor> left_;
  Factor run_{1, 0, 0};
};

Memory& new_scratch(Planner& planner, int64_t bytes);

View dense_view(Planner& planner, Memory* memory, int64_t offset, int bytes, List shape);
View tensor_view(Planner& planner, int index);
View scratch_view(Planner& planner, int bytes, List shape);
/// Not dense: rows of so many bytes or more start on cache lines.
constexpr int64_t shortest_padded_row = 256;
View aligned_view(Planner& planner, int bytes, List shape);
View counter_view(Planner& planner, List shape, int axis);

View component_view(View view, int part);
View broadcast_view(Planner& planner, const View& view, List shape, const List* axes);
View reshape_view(Planner& planner, const View& view, List shape);
/// None where reshape_view would copy.
std::optional<View> reshape_in_place(Planner& planner, const View& view, List shape);
View slice_view(Planner& planner, View view, List starts, List shape, List steps);
/// A slice of extents `sizes` at each of the offsets that `starts` gives.
View slices_at(Planner& planner, const View& view, const View& starts, List sizes);
View windows_view(Planner& planner, const View& view, List shape, List steps, List dilations);
View plain_view(Planner& planner, const View& view, bool dense);
View table_view(Planner& planner, const View& plain, List window);
View densify(Planner& planner, const View& view);

bool is_dense(const View& view);
bool has_split_axis(const View& view);
/// Of an axis that is not split.
int64_t stride_of(const View& view, int64_t axis);
/// The byte offset of the element with this row-major index.
int64_t offset_of(const View& view, int64_t index);

}  // namespace stride0::runtime
