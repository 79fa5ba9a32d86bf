#include "program/loops/small_gathers.h"

#include "graph/builder/known.h"
#include "graph/builder/movement.h"
#include "program/loops/graph_copy.h"

namespace stride0 {
namespace {

constexpr int64_t most_indices = 256;
constexpr size_t most_indexed_axes = 4;

/// More than one, which is a slice.
bool has_few_indices(const Builder& b, Value indices) {
  int64_t count = 1;
  for (int axis = 0; axis + 1 < b.rank(indices); ++axis) {
    const int64_t extent = known_extent(b, indices, axis).constant().value_or(INT64_MAX);
    count *= std::min(extent, most_indices + 1);
    if (count > most_indices) return false;
  }
  return count > 1;
}

Value as_look_up(Builder& b, Value value) {
  const Node gather = b.node(value);
  const Value indices = gather.inputs[1];
  const int rows = b.rank(indices) - 1;
  const Values extents = b.extents(value);
  Values starts;
  for (int64_t i = 0; i < std::ssize(gather.axes); ++i) {
    const Value column = slice_axis(b, indices, rows, b.integer(i), b.integer(i + 1));
    starts.push_back(b.broadcast(reshape_to(b, column, {extents.begin(), extents.begin() + rows}),
                                 b.vector(extents), gather.rank, axis_range(rows),
                                 {AxisRule::Checked}));
  }
  return b.look_up(gather.inputs[0], starts, gather.axes, axis_range(gather.rank - rows, rows),
                   extents, false);
}

}  // namespace

Graph with_small_gathers_as_look_ups(const Graph& graph) {
  GraphCopy copy(graph);
  Builder& b = copy.builder();
  for (Value value = 0; value < std::ssize(graph.nodes); ++value) {
    const Value own = copy.copy(value);
    const Node& node = graph.nodes[value];
    if (node.kind == NodeKind::Gather && node.loop != no_value &&
        node.axes.size() <= most_indexed_axes && has_few_indices(b, b.node(own).inputs[1]))
      copy.renamed(value) = as_look_up(b, own);
  }
  return std::move(copy).finish();
}

}  // namespace stride0
