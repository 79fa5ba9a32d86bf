// Copies a graph node by node, for a pass that changes their order or adds to them.
#pragma once

#include "graph/builder/builder.h"

namespace stride0 {

class GraphCopy {
 public:
  explicit GraphCopy(const Graph& old)
      : old_(old),
        new_{old.signature, {}, {}, old.locations, old.reductions, old.notes},
        b_(new_),
        renamed_(old.nodes.size(), no_value) {}

  [[nodiscard]] Builder& builder() { return b_; }
  /// What later copies take for an old value.
  Value& renamed(Value old) { return renamed_[old]; }
  /// What they take for an old loop, or for no_value.
  Value& renamed_loop(Value old) { return loops_.try_emplace(old, no_value).first->second; }

  Value copy(Value value) { return copy(value, old_.nodes[value].loop); }
  /// Into another old loop.
  Value copy(Value value, Value loop) {
    Node node = old_.nodes[value];
    if (loop == value) renamed_loop(loop) = b_.next_value();
    node.loop = renamed_loop(loop);
    for (Value& input : node.inputs) input = renamed_[input];
    if (node.guard != no_value) node.guard = renamed_[node.guard];
    node.definition.reset();
    return renamed_[value] = b_.adopt(std::move(node));
  }

  Graph finish() && {
    for (const Value result : old_.results) new_.results.push_back(renamed_[result]);
    return std::move(new_);
  }

 private:
  const Graph& old_;
  Graph new_;
  Builder b_;
  Values renamed_;
  std::map<Value, Value> loops_;
};

}  // namespace stride0
