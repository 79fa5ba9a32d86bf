// Takes a batch of small tensors apart, as `jax.vmap` makes them. A *component* is what is left of
// a value when each of its short static axes has one position, so it has only the long ones. A loop
// on components is elementwise along the batch.
#pragma once

#include <map>
#include <set>

#include "graph/builder/builder.h"

namespace stride0 {

class Components {
 public:
  /// It follows the nodes from `first` on that depend on `states`.
  Components(Builder& builder, Value first, const Values& states);

  /// Whether a value has long axes, and from 2 to a few components.
  static bool is_a_batch(const Builder& builder, Value value);
  /// In row-major order, cut out of the value itself.
  static Values cut(Builder& builder, Value value);
  /// Undoes that, for a value with the shape of `like`.
  static Value join(Builder& builder, std::span<const Value> components, Value like);

  /// The same as cut(), but computed from those of the states.
  Values of(Value value);
  /// The same value, computed that way.
  Value whole(Value value);
  /// Whether they all were, and none had to be cut out of a batch that depends on the states.
  [[nodiscard]] bool are_apart() const { return are_apart_; }

 private:
  /// For each axis, a position; -1 for a long one.
  using Place = std::vector<int64_t>;

  [[nodiscard]] bool follows(Value value) const {
    return value >= first_ && dependants_.contains(value);
  }
  /// It has rank 0 where it does not vary along the long axes.
  Value at(Value value, const Place& place);
  // Each gives no_value if it cannot tell.
  Value compute(Value value, const Place& place);
  Value broadcast(Value value, const Place& place);
  Value reshape(Value value, const Place& place);
  Value slice(Value value, Place place);
  Value concatenate(const Node& node, Place place);
  Value reduce(const Node& node, const Place& place);

  Builder& b_;
  Value first_;
  std::set<Value> dependants_;
  std::map<std::pair<Value, Place>, Value> components_;
  std::map<Value, Value> wholes_;
  bool are_apart_ = true;
};

}  // namespace stride0
